"""Maps exporter pods to their nodes, for alerts that identify only the pod or its address."""

from collections.abc import Iterable

from burnwarden.connectors.kubernetes.client import Client, WatchChanged, WatchListed
from burnwarden.connectors.kubernetes.pods import SLINKY_HOSTNAME_LABEL, UNFINISHED, Pod
from burnwarden.domain.nodes.fleet import Fleet

_PodLocation = tuple[str, str, tuple[str, ...]]  # the pod's uid, its node, and its names and addresses


class ExporterPodWatcher:
    """Writes `fleet.pods`."""

    def __init__(self, client: Client, fleet: Fleet) -> None:
        self._client = client
        self._fleet = fleet
        self._pods_by_alias: dict[str, dict[tuple[str, str], str]] = {}  # alias -> (selector, uid) -> node

    async def watch(self, selector: str) -> None:
        aliases_by_uid: dict[str, tuple[str, ...]] = {}
        query = {"labelSelector": selector, "fieldSelector": UNFINISHED}
        async for change in self._client.watch("/api/v1/pods", Pod, _locate_pod, **query):
            locations: Iterable[_PodLocation]
            if isinstance(change, WatchChanged):
                stale_uids, locations = [change.item[0]], () if change.deleted else [change.item]
            else:
                # Addresses are reused, so a stale one could resolve to the wrong node.
                stale_uids, locations = (
                    list(aliases_by_uid),
                    change.items if isinstance(change, WatchListed) else (),
                )
            for uid in stale_uids:
                for alias in aliases_by_uid.pop(uid, ()):
                    self._update_alias(alias, (selector, uid), None)
            for uid, node, aliases in locations:
                aliases_by_uid[uid] = aliases
                for alias in aliases:
                    self._update_alias(alias, (selector, uid), node)

    def _update_alias(self, alias: str, pod_key: tuple[str, str], node: str | None) -> None:
        nodes_by_pod = self._pods_by_alias.setdefault(alias, {})
        if node:
            nodes_by_pod[pod_key] = node
        else:
            nodes_by_pod.pop(pod_key, None)
        if nodes_by_pod:
            self._fleet.pods[alias] = set(nodes_by_pod.values())
        else:
            del self._pods_by_alias[alias]
            self._fleet.pods.pop(alias, None)


def _locate_pod(pod: Pod) -> _PodLocation:
    # A pod on the host network has its node's address, which needs no alias.
    addresses = () if pod.spec.host_network else (address.ip for address in pod.status.addresses)
    aliases = (pod.metadata.name, pod.metadata.labels.get(SLINKY_HOSTNAME_LABEL), *addresses)
    return pod.metadata.uid, pod.spec.node_name, tuple(dict.fromkeys(filter(None, aliases)))
