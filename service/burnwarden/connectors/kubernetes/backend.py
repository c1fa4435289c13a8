"""The Kubernetes backend: a node cache that a watch updates, and writes conditional on `resourceVersion`.

Watch events and responses to the backend's own requests arrive in any order. Versions increase, so the
cache keeps the snapshot with the higher version.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from msgspec import structs

from burnwarden.config.backends import KubernetesSettings
from burnwarden.connectors.checkpoints import CheckpointConnector
from burnwarden.connectors.errors import ConflictError, PermanentError
from burnwarden.connectors.kubernetes import nodes, pods
from burnwarden.connectors.kubernetes.checkpoints import KubernetesCheckpoints
from burnwarden.connectors.kubernetes.client import Client, NotFoundError, WatchChanged, WatchListed
from burnwarden.connectors.kubernetes.dra import DeviceCache
from burnwarden.connectors.kubernetes.exporters import ExporterPodWatcher
from burnwarden.connectors.kubernetes.nodes import NodeObject, NodeSnapshot
from burnwarden.connectors.kubernetes.objects import ApiStruct
from burnwarden.connectors.kubernetes.workloads import WorkloadResolver
from burnwarden.connectors.node_cache import (
    NodeCacheWriter,
    build_conflict_error,
    reject_external_cordon,
    require_same_cordon,
)
from burnwarden.connectors.text import format_printable_line
from burnwarden.domain.nodes.fleet import Node, Workload
from burnwarden.domain.units import to_datetime

_NODES_PATH = "/api/v1/nodes"
_MAX_EVENT_LENGTH = 1024
STARTUP_CHECK_INTERVAL_SECONDS = 10.0


class KubernetesBackend:
    def __init__(self, settings: KubernetesSettings) -> None:
        if settings.kubeconfig and not settings.kubeconfig.is_file():
            raise ValueError(f"kubernetes.kubeconfig: {settings.kubeconfig} does not exist")
        self.client = Client(settings)
        self._settings = settings
        self._cache = NodeCacheWriter()
        self.fleet = self._cache.fleet
        self._workloads = WorkloadResolver(self.client, settings.gpu_resources)
        self.pod_cache = self._workloads.pod_cache
        self.checkpoints: CheckpointConnector | None = KubernetesCheckpoints(
            self.client, self._workloads, self.refresh
        )
        self._devices = DeviceCache(self.client, self._update_node)
        self._snapshots: dict[str, NodeSnapshot] = {}
        self._starting_names: set[str] = set()  # nodes whose planned work ends with a timeout
        self._watched_version = 0  # the cache contains every change up to this version
        self._names_read_during_list: set[str] = (
            set()
        )  # nodes that were read or written during a list request
        self._deleted_uids: set[str] = set()  # a request returned 404, and the watch has not caught up

    async def run(self, changed: Callable[[str], None], emptied: Callable[[str], None] | None = None) -> None:
        self._cache.changed = changed
        exporters = ExporterPodWatcher(self.client, self.fleet)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._devices.watch_slices())
                tasks.create_task(self._watch_nodes())
                tasks.create_task(self._expire_startup_work())
                for selector in self._settings.exporter_pods:
                    tasks.create_task(exporters.watch(selector))
        finally:
            self.fleet.mark_synced(False)

    async def close(self) -> None:
        await self.client.close()

    async def refresh(self, name: str) -> Node | None:
        if not name:
            return None
        cached = self.fleet.nodes.get(name)
        if node_object := await self.client.get(_build_node_path(name), NodeObject):
            self._apply_response(self._parse_node(node_object))
        elif cached:
            self._mark_deleted(cached)
        return self.fleet.nodes.get(name)

    async def cordon(self, node: Node, incident: int, reason: str) -> Node:
        reject_external_cordon(node)
        return await self._patch_node(
            node, nodes.build_cordon_patch(self._require_snapshot(node), incident, reason)
        )

    async def uncordon(self, node: Node) -> Node:
        reject_external_cordon(node)
        return await self._patch_node(
            node, nodes.build_unmark_patch(self._require_snapshot(node)) | {"spec": {"unschedulable": None}}
        )

    async def remove_marks(self, node: Node) -> Node:
        if not node.marked:
            # A no-op patch keeps the version, so a delayed cordon request could still take effect.
            node = await self._patch_node(node, {"metadata": {"annotations": {nodes.FENCE: node.version}}})
        return await self._patch_node(node, nodes.build_unmark_patch(self._require_snapshot(node)))

    async def record_event(self, node: Node, reason: str, message: str) -> None:
        now = to_datetime(int(time.time())).isoformat()
        event = {
            "metadata": {"name": f"{node.name[:200].rstrip('.-')}.{time.time_ns():x}"},
            # Like the kubelet, use the name as the uid, because `kubectl describe` selects events by it.
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.name},
            "reason": reason,
            "message": format_printable_line(message, _MAX_EVENT_LENGTH),
            "type": "Warning" if node.cordoned else "Normal",
            "source": {"component": nodes.MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        await self.client.request("POST", "/api/v1/namespaces/default/events", ApiStruct, event)

    async def list_workloads(self, node: Node) -> list[Workload]:
        return await self._workloads.resolve(await pods.list_pods_to_drain(self.client, node.name))

    async def list_all_workloads(self) -> dict[str, list[Workload]]:
        return await self._workloads.resolve_cluster()

    async def evict(self, node: Node) -> list[str]:
        node_pods = await pods.list_pods_to_drain(self.client, node.name)
        require_same_cordon(node, await self.refresh(node.name))
        return [rejection for pod in node_pods if (rejection := await pods.evict_pod(self.client, pod))]

    async def _expire_startup_work(self) -> None:
        while True:
            await asyncio.sleep(STARTUP_CHECK_INTERVAL_SECONDS)
            names, self._starting_names = self._starting_names, set()
            for name in names:
                self._update_node(name)

    def _update_node(self, name: str) -> None:
        if snapshot := self._snapshots.get(name):
            self._cache.put(self._build_node(snapshot))

    def _build_node(self, snapshot: NodeSnapshot) -> Node:
        """Adds what the Node object alone does not determine: DRA devices, and the time since its start."""
        name = snapshot.node.name
        dra_count = self._devices.count_gpus(name)
        node = nodes.apply_dra_count(snapshot, dra_count, is_dra_readable=self._devices.is_loaded)
        is_gpu_node = node.gpus > 0 or snapshot.has_device_plugin or name in self.fleet.eligible
        is_waiting_for_gpus = is_gpu_node and dra_count is None and not node.planned_work
        if is_waiting_for_gpus and (work := nodes.find_startup_work(snapshot, time.time())):
            self._starting_names.add(name)
            return structs.replace(node, planned_work=work)
        return node

    async def _watch_nodes(self) -> None:
        await self._devices.first_attempt_done.wait()  # or DRA nodes would briefly have no GPUs
        async with aclosing(self.client.watch(_NODES_PATH, NodeObject, self._parse_node)) as changes:
            async for change in changes:
                if isinstance(change, WatchChanged):
                    self._apply_change(change.item, deleted=change.deleted)
                elif isinstance(change, WatchListed):
                    self._apply_list(change)
                else:
                    self.fleet.mark_synced(False)
                    self._names_read_during_list.clear()

    def _apply_list(self, listing: WatchListed[NodeSnapshot]) -> None:
        # Only a snapshot from during this list can supersede it: an etcd restore lowers all versions.
        self._watched_version = int(listing.version)
        newer = {
            name: self._snapshots[name]
            for name in self._names_read_during_list
            if self._get_cached_version(name) > self._watched_version
        }
        existing = [snapshot for snapshot in listing.items if snapshot.node.uid not in self._deleted_uids]
        self._snapshots = {snapshot.node.name: snapshot for snapshot in existing} | newer
        self._names_read_during_list.clear()
        self._deleted_uids &= {snapshot.node.uid for snapshot in listing.items}
        self._cache.replace(map(self._build_node, existing), keep=newer)

    def _apply_change(self, snapshot: NodeSnapshot, *, deleted: bool) -> None:
        node = snapshot.node
        self._watched_version = int(node.version)
        if deleted:
            self._deleted_uids.discard(node.uid)
            if self._watched_version >= self._get_cached_version(node.name):
                self._remove_node(node.name)
        else:
            self._keep_if_newer(snapshot)

    def _apply_response(self, snapshot: NodeSnapshot) -> None:
        if int(snapshot.node.version) > self._watched_version:
            if not self.fleet.synced:
                self._names_read_during_list.add(snapshot.node.name)
            self._keep_if_newer(snapshot)

    def _keep_if_newer(self, snapshot: NodeSnapshot) -> None:
        node = snapshot.node
        if int(node.version) > self._get_cached_version(node.name) and node.uid not in self._deleted_uids:
            self._snapshots[node.name] = snapshot
            self._update_node(node.name)

    def _mark_deleted(self, node: Node) -> None:
        if (cached := self.fleet.nodes.get(node.name)) and cached.uid == node.uid:
            self._deleted_uids.add(node.uid)
            self._remove_node(node.name)

    def _remove_node(self, name: str) -> None:
        self._snapshots.pop(name, None)
        self._cache.remove(name)

    def _get_cached_version(self, name: str) -> int:
        return int(snapshot.node.version) if (snapshot := self._snapshots.get(name)) else 0

    def _parse_node(self, node_object: NodeObject) -> NodeSnapshot:
        return nodes.parse_node(node_object, self._settings.gpu_resources)

    def _require_snapshot(self, node: Node) -> NodeSnapshot:
        snapshot = self._snapshots.get(node.name)
        if snapshot is None or snapshot.node.version != node.version:
            raise build_conflict_error(node)
        return snapshot

    async def _patch_node(self, node: Node, patch: dict[str, Any]) -> Node:
        if not node.version:
            raise PermanentError(f"{node.name} was not read from the cluster")
        patch["metadata"]["resourceVersion"] = node.version
        try:
            node_object = await self.client.request(
                "PATCH", _build_node_path(node.name), NodeObject, patch, fieldManager=nodes.MANAGER
            )
        except NotFoundError:
            self._mark_deleted(node)
            raise build_conflict_error(node) from None
        except ConflictError:
            raise build_conflict_error(node) from None
        patched = self._parse_node(node_object)
        self._apply_response(patched)
        cached = self.fleet.nodes.get(node.name)
        return cached if cached and cached.version == patched.node.version else patched.node


def _build_node_path(name: str) -> str:
    return f"{_NODES_PATH}/{quote(name, safe='')}"
