"""An in-memory cluster backend that rejects the same writes as a real one."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from burnwarden.connectors.checkpoints import CheckpointConnector
from burnwarden.connectors.node_cache import (
    NodeCacheWriter,
    build_conflict_error,
    reject_external_cordon,
    require_same_cordon,
)
from burnwarden.demo.fleet import Fault, build_nodes
from burnwarden.demo.jobs import Job
from burnwarden.domain.jobs.runs import Outcome, RunTermination
from burnwarden.domain.nodes.fleet import Node, Workload


@dataclass
class CordonInterval:
    """An interval during which a node was cordoned."""

    node: str
    starts_at: float
    ends_at: float | None = None


class SimulatedCluster:
    def __init__(self) -> None:
        self._cache_writer = NodeCacheWriter()
        self._cache_writer.replace(build_nodes(), keep=())
        self.fleet = self._cache_writer.fleet
        self.checkpoints: CheckpointConnector | None = None
        self.faults: list[Fault] = []
        self.cordon_intervals: list[CordonInterval] = []
        self.jobs: list[Job] = []  # running jobs
        self.terminations: list[RunTermination] = []  # not yet reported to the service

    def list_jobs_on(self, names: Iterable[str]) -> list[Job]:
        node_names = set(names)
        return [job for job in self.jobs if node_names.intersection(job.nodes)]

    def list_faulty_nodes(self) -> set[str]:
        return {fault.node for fault in self.faults if fault.ends_at is None}

    def end_job(self, job: Job, outcome: Outcome, reason: str = "") -> None:
        self.jobs.remove(job)
        self.terminations.append(job.build_termination(outcome, time.time(), reason=reason))

    def shut_down_node(self, name: str) -> None:
        self._update_node(self.fleet.nodes[name], ready=False)

    def boot_node(self, name: str, *, boot_id: str) -> None:
        self._update_node(self.fleet.nodes[name], ready=True, boot_id=boot_id)

    async def run(self, changed: Callable[[str], None], emptied: Callable[[str], None] | None = None) -> None:
        self._cache_writer.changed = changed
        for name in list(self.fleet.nodes):
            changed(name)
        await asyncio.Event().wait()

    async def close(self) -> None:
        """There is no connection."""

    async def refresh(self, name: str) -> Node | None:
        return self.fleet.nodes.get(name)

    async def cordon(self, node: Node, incident: int, reason: str) -> Node:
        reject_external_cordon(node)
        updated_node = self._update_node(node, cordoned=True, owner=incident, marked=True, reason=reason)
        if not node.cordoned:
            self.cordon_intervals.append(CordonInterval(node.name, time.time()))
        return updated_node

    async def uncordon(self, node: Node) -> Node:
        reject_external_cordon(node)
        updated_node = self._update_node(node, cordoned=False, owner=None, marked=False, reason="")
        for interval in self.cordon_intervals:
            if interval.node == node.name and interval.ends_at is None:
                interval.ends_at = time.time()
        return updated_node

    async def remove_marks(self, node: Node) -> Node:
        return self._update_node(node, owner=None, marked=False)

    async def record_event(self, node: Node, reason: str, message: str) -> None:
        """The simulated cluster stores no events."""

    async def list_workloads(self, node: Node) -> list[Workload]:
        return [job.workload for job in self.list_jobs_on([node.name])]

    async def list_all_workloads(self) -> dict[str, list[Workload]]:
        return {name: await self.list_workloads(node) for name, node in self.fleet.nodes.items()}

    async def evict(self, node: Node) -> list[str]:
        require_same_cordon(node, self.fleet.nodes.get(node.name))
        for job in self.list_jobs_on([node.name]):
            self.end_job(job, "preempted", "evicted")
        return []

    def _update_node(self, node: Node, **changes: Any) -> Node:
        if self.fleet.nodes[node.name].version != node.version:
            raise build_conflict_error(node)
        return self._cache_writer.put(
            structs.replace(node, version=str(int(node.version or 0) + 1), **changes)
        )
