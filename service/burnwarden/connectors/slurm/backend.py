"""The Slurm backend: a polled node cache, and writes that are verified before and after.

Slurm has no conditional write. Each write follows a read that must match the caller's version of the node.
A second read, not the command's exit status, determines whether the write succeeded.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import structlog
from msgspec import structs

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.checkpoints import CheckpointConnector
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.node_cache import (
    NodeCacheWriter,
    build_conflict_error,
    reject_external_cordon,
    require_same_cordon,
)
from burnwarden.connectors.slurm import nodes, notation, reasons
from burnwarden.connectors.slurm.checkpoints import SlurmCheckpoints
from burnwarden.connectors.slurm.commands import CommandController
from burnwarden.connectors.slurm.controller import Controller, NodeRecord, State
from burnwarden.connectors.slurm.rest import RestController
from burnwarden.domain.hostlists import expand_hostlist
from burnwarden.domain.nodes.fleet import Node, Workload

DRAIN_POLL_SECONDS = 2.0  # between reads of one draining node, however many are draining
log = structlog.get_logger()


class SlurmBackend:
    def __init__(self, settings: SlurmSettings) -> None:
        self.controller: Controller = (
            RestController(settings) if settings.url else CommandController(settings)
        )
        self.checkpoints: CheckpointConnector | None = SlurmCheckpoints(self.controller, self.refresh)
        self.settings = settings
        self._cache = NodeCacheWriter()
        self.fleet = self._cache.fleet
        self._releases = nodes.RecentReleases(settings.poll_every)
        self._edit_detector = reasons.EditDetector()
        self._node_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._names_read_during_poll: set[str] = set()  # nodes that were read since the current poll began
        # The nodes with Burnwarden's cordon and with jobs. The one that was read longest ago is first.
        self._draining_names: dict[str, None] = {}
        self._emptied: Callable[[str], None] | None = None

    async def run(self, changed: Callable[[str], None], emptied: Callable[[str], None] | None = None) -> None:
        self._cache.changed, self._emptied = changed, emptied
        last_error = ""
        try:
            while True:
                self._names_read_during_poll.clear()
                try:
                    records = await self.controller.list_nodes()
                except ConnectorError as error:
                    self.fleet.mark_synced(False)
                    if last_error != (last_error := str(error)):
                        log.warning("cannot read Slurm's nodes", error=last_error)
                else:
                    last_error = ""
                    # In a thread, so that parsing thousands of nodes does not block intake.
                    parsed_nodes = await asyncio.to_thread(
                        list, map(self._parse_node, filter(_is_usable, records))
                    )
                    self._cache.replace(parsed_nodes, keep=self._names_read_during_poll)
                    self._track_drains(
                        record for record in records if record.name not in self._names_read_during_poll
                    )
                await self._poll_draining_nodes(time.monotonic() + self.settings.poll_every)
        finally:
            self.fleet.mark_synced(False)

    async def _poll_draining_nodes(self, deadline: float) -> None:
        """Until the monotonic time `deadline`, read the draining nodes in rotation."""
        while (remaining_seconds := deadline - time.monotonic()) > DRAIN_POLL_SECONDS:
            await asyncio.sleep(DRAIN_POLL_SECONDS)
            if name := next(iter(self._draining_names), None):
                with suppress(ConnectorError):  # the next poll of all nodes reports an outage
                    await self.refresh(name)
        await asyncio.sleep(remaining_seconds)

    def _track_drains(self, records: Iterable[NodeRecord]) -> None:
        for record in records:
            node = self.fleet.nodes.get(record.name)
            if node and node.owner is not None and record.has_jobs:
                self._draining_names[record.name] = None
            elif record.name in self._draining_names:
                del self._draining_names[record.name]
                if self._emptied:
                    self._emptied(record.name)

    async def close(self) -> None:
        await self.controller.close()

    def create_command_controller(self) -> CommandController:
        """For the operations that slurmrestd lacks. Separate, so that they cannot delay a drain."""
        return CommandController(self.settings)

    async def refresh(self, name: str) -> Node | None:
        if not notation.is_single_node_name(name):
            return None
        async with self._node_locks[name]:
            await self._read_node(name)
        return self.fleet.nodes.get(name)

    async def cordon(self, node: Node, incident: int, reason: str) -> Node:
        reject_external_cordon(node)
        text = reasons.format_marked_reason(incident, reason)
        return await self._write_state(node, "DRAIN", text, lambda updated: updated.owner == incident)

    async def uncordon(self, node: Node) -> Node:
        reject_external_cordon(node)
        if not node.cordoned:
            return await self.remove_marks(node)
        return await self._write_state(node, "UNDRAIN", "", lambda updated: not updated.cordoned)

    async def remove_marks(self, node: Node) -> Node:
        if node.marked:
            return await self._write_state(
                node, "DRAIN", reasons.format_unmarked_reason(node.reason), lambda updated: not updated.marked
            )
        async with self._node_locks[self._validate_name(node)]:
            await self._require_unchanged(node)
        return self.fleet.nodes[node.name]

    async def record_event(self, node: Node, reason: str, message: str) -> None:
        """Do nothing: Slurm has no events, and the drain reason already contains the message."""

    async def list_workloads(self, node: Node) -> list[Workload]:
        workloads = [job.to_workload() for job in await self.controller.list_jobs(self._validate_name(node))]
        return sorted(workloads, key=lambda workload: (-workload.gpus, workload.name))

    async def list_all_workloads(self) -> dict[str, list[Workload]]:
        workloads_by_node: dict[str, list[Workload]] = defaultdict(list)
        for job in await self.controller.list_jobs():
            workload = job.to_workload()
            for name in expand_hostlist(job.hostlist) if job.gpus else ():
                workloads_by_node[name].append(workload)
        return workloads_by_node

    async def evict(self, node: Node) -> list[str]:
        jobs = await self.controller.list_jobs(self._validate_name(node))
        require_same_cordon(node, await self.refresh(node.name))
        rejections = []
        for job in jobs:
            if not job.ending:
                try:
                    await self.controller.stop(job)
                except PermanentError as error:
                    rejections.append(f"job {job.description} cannot be stopped: {error}")
        return rejections

    async def _write_state(
        self, node: Node, state: State, reason: str, is_applied: Callable[[Node], bool]
    ) -> Node:
        name = self._validate_name(node)
        async with self._node_locks[name]:
            if "DOWN" in (await self._require_unchanged(node)).states and state == "UNDRAIN":
                state = "RESUME"  # it went down while drained, as it does when it is rebooted for repair
            failure = None
            try:
                await self.controller.update(name, state, reason)
            except TemporaryError as error:
                failure = error  # the write may have succeeded, with only the reply lost
            try:
                await self._read_node(name)
            except ConnectorError as error:
                raise TemporaryError(f"cannot read {name} back: {error}", unknown=True) from None
            if (updated := self.fleet.nodes.get(name)) and is_applied(updated):
                return updated
            raise failure or build_conflict_error(node)

    async def _require_unchanged(self, node: Node) -> NodeRecord:
        record = await self._read_node(node.name)
        if record is None or self.fleet.nodes[node.name].version != node.version:
            raise build_conflict_error(node)
        return record

    async def _read_node(self, name: str) -> NodeRecord | None:
        record = next(filter(_is_usable, await self.controller.list_nodes(name)), None)
        self._names_read_during_poll.add(name)
        if record:
            node, cached = self._parse_node(record), self.fleet.nodes.get(name)
            # In a single-node response, slurmrestd may omit some of the node's partitions.
            self._cache.put(structs.replace(node, labels=cached.labels) if cached else node)
            self._track_drains([record])
        else:
            self._cache.remove(name)
        if name in self._draining_names:
            del self._draining_names[name]
            if record:
                self._draining_names[name] = None
        return record

    def _validate_name(self, node: Node) -> str:
        """Return the node's name if it is safe to pass to Slurm. Every write must get its name here."""
        if not notation.is_single_node_name(node.name):
            raise PermanentError(f"{node.name!r} is not the name of one Slurm node")
        if node.name not in self.fleet.nodes:
            raise build_conflict_error(node)
        return node.name

    def _parse_node(self, record: NodeRecord) -> Node:
        node = nodes.parse_node(self._releases.mask_not_responding(record), self.settings.gpu_gres)
        if self._edit_detector.is_edited(record):
            # It stays marked, so that `remove_marks` stores the new owner in Slurm, which survives a restart.
            return structs.replace(node, owner=None, cordoned_by=record.reason_by)
        return node


def _is_usable(record: NodeRecord) -> bool:
    return "FUTURE" not in record.states and notation.is_single_node_name(record.name)
