"""Requests to an OpenID Connect provider. `auth/oidc.py` verifies what they return."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, override
from urllib.parse import quote_plus

import httpx
import msgspec
from msgspec import Struct

from burnwarden.config.oidc import OidcSettings, check_provider_url
from burnwarden.connectors.errors import ConnectorError, PermanentError
from burnwarden.connectors.http import Endpoint, build_basic_auth

_NAME = "the identity provider"


class ProviderMetadata(Struct, frozen=True, kw_only=True):
    issuer: str
    jwks_uri: str
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    userinfo_endpoint: str = ""
    device_authorization_endpoint: str = ""
    revocation_endpoint: str = ""
    scopes_supported: tuple[str, ...] = ()
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class ProviderTokens(Struct, kw_only=True):
    access_token: str = ""
    id_token: str = ""
    refresh_token: str | None = None


class DeviceAuthorization(Struct, kw_only=True):
    device_code: str
    user_code: str
    expires_in: int
    verification_uri: str = ""
    verification_url: str = ""  # Google's name for `verification_uri`
    verification_uri_complete: str = ""
    interval: int = 5


class OAuthError(PermanentError):
    """An error response of RFC 6749. `code` is its `error` field."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class _ErrorBody(Struct):
    error: str
    error_description: str | None = None


class _KeySet(Struct):
    keys: list[dict[str, Any]]


class _ProviderEndpoint(Endpoint):
    @override
    def classify_response(self, response: httpx.Response) -> ConnectorError:
        if response.is_client_error:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                body = msgspec.json.decode(response.content, type=_ErrorBody)
                cause = self.redact_text(f"{body.error}: {body.error_description or ''}").rstrip(":")
                return OAuthError(f"{self.name} answered {cause}", body.error)
        return super().classify_response(response)


async def fetch_metadata(settings: OidcSettings) -> ProviderMetadata:
    url = f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration"
    metadata = await _fetch_json(ProviderMetadata, settings, "GET", url)
    if metadata.issuer != settings.issuer:
        raise PermanentError(
            f"oidc.issuer is {settings.issuer!r}, but {_NAME} reports {metadata.issuer[:200]!r}; "
            "they must be equal"
        )
    for key, value in msgspec.structs.asdict(metadata).items():
        if value and key.endswith(("_endpoint", "_uri")):
            try:
                check_provider_url(f"the {key} of {_NAME}", value)
            except ValueError as error:
                raise PermanentError(str(error)) from None
    return metadata


async def fetch_keys(settings: OidcSettings, metadata: ProviderMetadata) -> list[dict[str, Any]]:
    return (await _fetch_json(_KeySet, settings, "GET", metadata.jwks_uri)).keys


class ProviderClient:
    """The requests that Burnwarden makes as the provider's registered client."""

    def __init__(self, settings: OidcSettings, metadata: ProviderMetadata) -> None:
        self._settings, self.metadata = settings, metadata

    def build_scope(self, *optional_scopes: str) -> str:
        """Some providers reject an unknown scope, so the defaults are limited to the advertised ones."""
        defaults = ("profile", "email", "groups", *optional_scopes)
        scopes = self._settings.scopes or [
            scope for scope in defaults if scope in self.metadata.scopes_supported
        ]
        return " ".join(dict.fromkeys(("openid", *scopes)))

    async def request_tokens(self, **grant: str) -> ProviderTokens:
        return await self._post(ProviderTokens, self.metadata.token_endpoint, grant)

    async def authorize_device(self) -> DeviceAuthorization:
        form = {"scope": self.build_scope("offline_access")}
        return await self._post(DeviceAuthorization, self.metadata.device_authorization_endpoint, form)

    async def revoke_refresh_token(self, refresh_token: str) -> None:
        endpoint, form = self._authenticate_client(
            self.metadata.revocation_endpoint, {"token": refresh_token}
        )
        try:
            await endpoint.send("POST", data=form)
        finally:
            await endpoint.close()

    async def fetch_user_claims(self, access_token: str) -> dict[str, Any]:
        url, headers = self.metadata.userinfo_endpoint, {"Authorization": f"Bearer {access_token}"}
        return await _fetch_json(dict[str, Any], self._settings, "GET", url, headers)

    async def _post[T](self, response_type: type[T], url: str, form: Mapping[str, str]) -> T:
        endpoint, form = self._authenticate_client(url, form)
        try:
            return await endpoint.fetch(response_type, "POST", data=form)
        finally:
            await endpoint.close()

    def _authenticate_client(self, url: str, form: Mapping[str, str]) -> tuple[Endpoint, dict[str, str]]:
        """Return the endpoint at `url` and `form`, with the client's credentials added to one of them."""
        client_id, headers = self._settings.client_id, {}
        form = {**form, "client_id": client_id}
        secret = self._settings.client_secret.get_value() if self._settings.client_secret else ""
        if secret and "client_secret_basic" in self.metadata.token_endpoint_auth_methods_supported:
            headers["Authorization"] = build_basic_auth(quote_plus(client_id), quote_plus(secret))
        elif secret:
            form["client_secret"] = secret
        secrets = [secret, *(form.get(key, "") for key in ("code", "device_code", "refresh_token", "token"))]
        return _ProviderEndpoint(_NAME, url, self._settings, headers=headers, secrets=secrets), form


async def _fetch_json[T](
    response_type: type[T],
    settings: OidcSettings,
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
) -> T:
    """Requests are rare and the settings can be reloaded, so no connection is kept."""
    endpoint = _ProviderEndpoint(_NAME, url, settings, headers=headers)
    try:
        return await endpoint.fetch(response_type, method)
    finally:
        await endpoint.close()
