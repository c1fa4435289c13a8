"""The ConfigMap from which the admission policy reads the frozen scopes and their reasons."""

from collections.abc import Awaitable, Callable
from typing import Any

from burnwarden.config.budgets import AdmissionSettings
from burnwarden.connectors.kubernetes.client import Client, NotFoundError


class FreezeMap:
    def __init__(self, client: Client, settings: AdmissionSettings) -> None:
        self._client = client
        self._name = settings.config_map
        self._collection = f"/api/v1/namespaces/{settings.namespace}/configmaps"

    async def publish(self, load_frozen_scopes: Callable[[], Awaitable[dict[str, str]]]) -> bool:
        """Set the data to the result of `load_frozen_scopes`. Return False if the namespace is missing.

        The scopes are loaded after the ConfigMap is read, and the write is conditional on the version read.
        A slow replica therefore gets a `ConflictError` and cannot restore outdated data.
        """
        path = f"{self._collection}/{self._name}"
        config_map: dict[str, Any] | None = await self._client.get(path, dict)
        data = await load_frozen_scopes()
        if config_map is None:
            metadata = {"name": self._name, "labels": {"app.kubernetes.io/managed-by": "burnwarden"}}
            new_config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            try:
                await self._client.request("POST", self._collection, dict, new_config_map)
            except NotFoundError:
                return False
        elif config_map.get("data", {}) != data:
            await self._client.request("PUT", path, dict, config_map | {"data": data})
        return True
