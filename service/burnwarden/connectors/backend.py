"""The interface to a cluster manager, which the Kubernetes and Slurm connectors implement."""

from collections.abc import Callable
from typing import Protocol

from burnwarden.connectors.checkpoints import CheckpointConnector
from burnwarden.domain.nodes.fleet import Fleet, Node, Workload


class Backend(Protocol):
    """Every call has a timeout and raises only `ConnectorError`.

    A write takes the `Node` that the caller's decision was based on, and raises `ConflictError` if the node
    has changed since. The result of the write is in `fleet` before the call returns.
    """

    fleet: Fleet
    checkpoints: CheckpointConnector | None  # None if the jobs cannot be asked for a checkpoint

    async def run(self, changed: Callable[[str], None], emptied: Callable[[str], None] | None = None) -> None:
        """Keep `fleet` current until cancelled, through any outage.

        `changed` is called with the name of each node that is added, removed, or changed beyond `version`.
        `emptied` is called when the last job on a node with Burnwarden's cordon ends, if the backend can
        see that in the node's state. On Kubernetes, the job watch reports it instead.
        """

    async def close(self) -> None: ...

    async def refresh(self, name: str) -> Node | None:
        """Read the node `name` from the cluster, bypassing the cache, and update `fleet`."""

    async def cordon(self, node: Node, incident: int, reason: str) -> Node:
        """Cordon a schedulable `node`, mark it as owned by `incident`, and protect it from autoscalers."""

    async def uncordon(self, node: Node) -> Node:
        """Remove Burnwarden's cordon and marks. Raise `PermanentError` for an external cordon."""

    async def remove_marks(self, node: Node) -> Node:
        """Remove Burnwarden's marks and leave the cordon unchanged.

        Changes `version` where the backend can, so that no earlier write can still take effect.
        """

    async def record_event(self, node: Node, reason: str, message: str) -> None:
        """Record an event on `node` for the cluster's users. `reason` is one CamelCase word."""

    async def list_workloads(self, node: Node) -> list[Workload]:
        """Return the workloads that a drain must wait for or evict, including terminating ones."""

    async def list_all_workloads(self) -> dict[str, list[Workload]]:
        """Return the workloads that hold GPUs, by node name, from one listing of the whole cluster."""

    async def evict(self, node: Node) -> list[str]:
        """Request the eviction of each workload once. Return a message for each rejected eviction."""
