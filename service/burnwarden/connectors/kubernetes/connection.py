"""Configures the official Kubernetes client for the cluster in the settings."""

import asyncio
from typing import Any

from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration

from burnwarden.config.backends import KubernetesSettings
from burnwarden.connectors.errors import TemporaryError


class Connection:
    """Opens on first use, so that the service can start and report the error if credentials are invalid."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._context = settings.context or None
        self._api: Any = None
        self._lock = asyncio.Lock()

    async def open(self) -> Any:
        if self._api is None:
            async with self._lock:
                self._api = self._api or await self._load_api_client()
        return self._api

    async def reload_credentials(self, rejected_header: str | None) -> None:
        """Reload the credentials after the server has rejected `rejected_header`."""
        async with self._lock:
            if await get_authorization_header(self._api) != rejected_header:
                return  # a concurrent request has already reloaded them
            new_api = await self._load_api_client()
            if new_api.configuration.host != self._api.configuration.host:
                raise TemporaryError("the kubeconfig now names another server; restart to use it")
            if rejected_header:
                self._api.configuration.api_key = new_api.configuration.api_key
            else:  # a client certificate is part of each open connection
                old_api, self._api = self._api, new_api
                await old_api.close()

    async def close(self) -> None:
        if self._api is not None:
            await self._api.close()

    async def _load_api_client(self) -> Any:
        configuration = Configuration()
        # Looking up proxies in the environment would cost every request a thread switch.
        configuration.client_session_kwargs = {"trust_env": False, "read_bufsize": 2**18}
        configuration.proxy = None
        # Python's strict mode rejects a CA without key identifiers, which older clusters have and kubectl
        # accepts. The chain and the host name are still verified.
        configuration.disable_strict_ssl_verification = True
        path = self._settings.kubeconfig
        if path is not None and not path.is_file():
            raise TemporaryError(f"the kubeconfig {path} does not exist")
        try:
            if path is None:
                config.load_incluster_config(configuration)
            else:
                async with asyncio.timeout(self._settings.timeout):
                    loader = await config.load_kube_config(
                        str(path), self._context, configuration, persist_config=False
                    )
                # A later `kubectl config use-context` must not switch the service to another cluster.
                self._context = loader.current_context["name"]
                # The loader only logs this, and requests would be anonymous until a restart.
                if "exec" in (loader._user or ()) and not (configuration.api_key or configuration.cert_file):
                    raise config.ConfigException("its plugin gave no credentials; the log says why")
            api = ApiClient(configuration)
        except Exception as error:
            # An invalid file raises arbitrary exceptions, whose messages quote the credentials.
            is_config_error = isinstance(error, config.ConfigException)
            cause = str(error).partition(" in ")[0] if is_config_error else type(error).__name__
            raise TemporaryError(f"cannot use {path or 'the service account'}: {cause}") from None
        api.user_agent = "burnwarden"
        return api


async def get_authorization_header(api: Any) -> str | None:
    header: str | None = await api.configuration.get_api_key_with_prefix("BearerToken")
    return header
