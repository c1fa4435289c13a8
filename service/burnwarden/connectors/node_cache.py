"""Updates a backend's node cache, and notifies its listener of each changed node."""

from collections.abc import Callable, Collection, Iterable

from msgspec import structs

from burnwarden.connectors.errors import ConflictError, PermanentError
from burnwarden.domain.nodes.fleet import Fleet, Node


class NodeCacheWriter:
    def __init__(self) -> None:
        self.fleet = Fleet()
        self.changed: Callable[[str], None] = lambda name: None

    def put(self, node: Node) -> Node:
        if self._store_node(node):
            self.changed(node.name)
        return self.fleet.nodes[node.name]

    def remove(self, name: str) -> None:
        if name in self.fleet.nodes:
            self.fleet.remove(name)
            self.changed(name)

    def replace(self, nodes: Iterable[Node], *, keep: Collection[str]) -> None:
        """Replace the cache with `nodes`, except for the names in `keep`, whose cached state is newer."""
        nodes_by_name = {node.name: node for node in nodes}
        removed_names = [name for name in self.fleet.nodes if name not in nodes_by_name and name not in keep]
        for name in removed_names:
            self.fleet.remove(name)
        changed_names = [
            name for name, node in nodes_by_name.items() if name not in keep and self._store_node(node)
        ]
        self.fleet.mark_synced(True)
        for name in (*removed_names, *changed_names):
            self.changed(name)

    def _store_node(self, node: Node) -> bool:
        previous = self.fleet.nodes.get(node.name)
        if previous == node:
            return False
        stored = self.fleet.put(node)
        return previous is None or structs.replace(previous, version=stored.version) != stored


def reject_external_cordon(node: Node) -> None:
    if node.cordoned and node.owner is None:
        raise PermanentError(
            f"{node.name} was cordoned by {node.cordoned_by or 'someone else'}, not by Burnwarden"
        )


def require_same_cordon(expected: Node, current: Node | None) -> None:
    """Raise unless `current` has the cordon of `expected`, so that no eviction runs under another cordon."""
    if not expected.cordoned:
        raise PermanentError(
            f"{expected.name} is not cordoned, so evicted workloads could be scheduled on it again"
        )
    if current is None or (current.uid, current.cordoned, current.owner) != (
        expected.uid,
        True,
        expected.owner,
    ):
        raise build_conflict_error(expected)


def build_conflict_error(node: Node) -> ConflictError:
    return ConflictError(f"{node.name} has changed since it was read")
