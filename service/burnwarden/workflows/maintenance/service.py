"""Starts, steers and lists rollouts. `driver.py` advances them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.errors import InvalidError, NotFoundError, RejectedError, UnavailableError
from burnwarden.domain.hostlists import format_hostlist
from burnwarden.domain.incidents.decision import DRY_RUN
from burnwarden.domain.incidents.events import SystemIncidentCleared
from burnwarden.domain.incidents.model import TimelineEntry
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.nodes.selection import require_loaded_fleet, select_node_names
from burnwarden.domain.rollouts import progress
from burnwarden.domain.rollouts.model import Rollout, RolloutNode, RolloutNodeState, RolloutState
from burnwarden.domain.rollouts.planner import Batch
from burnwarden.domain.rollouts.selection import RemainingBudget, find_unavailable_reason
from burnwarden.domain.units import HOUR
from burnwarden.store import incidents, rollouts
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import ROLLOUTS_CHANNEL, UnitOfWork
from burnwarden.workflows.maintenance.planning import RolloutPlanner

_MAX_HOSTLIST_IN_MESSAGE = 300


@dataclass(frozen=True, slots=True)
class RolloutPreview:
    batches: list[Batch]
    max_width: int
    node_seconds: float
    gpu_hours: float
    remaining_budget: RemainingBudget | None
    unavailable: dict[str, str]  # the reason, by node name
    wait_reason: str


class RolloutService:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        planner: RolloutPlanner,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._planner = planner

    async def preview_rollout(self, rollout: Rollout, labels: Mapping[str, str]) -> RolloutPreview:
        """Return what `start_rollout` would do, and record nothing."""
        fleet, names = self._resolve_request(rollout, labels)
        async with self._db.read() as connection:
            await _reject_claimed_nodes(connection, names)
        batches = await self._plan_batches(rollout, names)
        node_seconds = self._planner.estimate_node_seconds(rollout)
        gpu_count = sum(node.gpus for name in names if (node := fleet.nodes.get(name)))
        next_nodes = await self._planner.select_nodes(rollout, batches, dict.fromkeys(names, 0))
        return RolloutPreview(
            batches=batches,
            max_width=self._planner.compute_max_width(rollout),
            node_seconds=node_seconds,
            gpu_hours=gpu_count * node_seconds / HOUR,
            remaining_budget=self._planner.compute_remaining_budget(),
            unavailable={
                name: reason for name in names if (reason := find_unavailable_reason(name, fleet, ()))
            },
            wait_reason=self._planner.find_wait_reason(rollout) or next_nodes.wait_reason,
        )

    async def start_rollout(self, rollout: Rollout, labels: Mapping[str, str]) -> Rollout:
        """Record `rollout`, for the nodes of its `hostlist` or else those that now have `labels`."""
        if self._context_provider.settings.dry_run:
            raise RejectedError(f"cannot start a rollout: {DRY_RUN}")
        _, names = self._resolve_request(rollout, labels)
        ordered_names = [name for batch in await self._plan_batches(rollout, names) for name in batch.nodes]
        rollout.hostlist, rollout.node_counts = format_hostlist(names), {RolloutNodeState.PENDING: len(names)}

        async def insert_rollout(connection: Connection) -> None:
            await rollouts.acquire_start_lock(connection)
            await _reject_claimed_nodes(connection, names)
            await rollouts.insert_rollout(connection, rollout)
            nodes = (RolloutNode(name=name, position=index) for index, name in enumerate(ordered_names))
            await rollouts.save_nodes(connection, rollout.id, nodes)
            text = f"Started rollout {rollout.id} of {rollout.task} on {len(names)} nodes: {rollout.reason}"
            await self._record_command(connection, rollout.by, text)

        await self._db.write(insert_rollout)
        return rollout

    def _resolve_request(self, rollout: Rollout, labels: Mapping[str, str]) -> tuple[Fleet, list[str]]:
        """Validate `rollout`, fill in its scope, and return its nodes."""
        fleet = require_loaded_fleet(self._context_provider.fleet)
        self._planner.require_task(rollout.task)
        rollout.scope = self._planner.resolve_scope(rollout.scope)
        names = select_node_names(fleet, rollout.hostlist, labels)
        if unknown_names := [name for name in names if name not in fleet.nodes]:
            raise NotFoundError(f"there is no node {_format_names(unknown_names)}")
        if ineligible_names := [name for name in names if name not in fleet.eligible]:
            raise InvalidError(f"a rollout takes only GPU nodes, and not {_format_names(ineligible_names)}")
        return fleet, names

    async def _plan_batches(self, rollout: Rollout, names: Sequence[str]) -> list[Batch]:
        try:
            return await self._planner.plan_batches(rollout, names)
        except ConnectorError as error:
            raise UnavailableError(f"the cluster's jobs cannot be listed: {error}") from error

    async def pause_rollout(self, rollout_id: int, by: str, reason: str = "") -> Rollout:
        description = _describe_command("paused", by, reason)
        return await self._update_rollout(rollout_id, by, description, lambda item: item.pause(description))

    async def resume_rollout(self, rollout_id: int, by: str, reason: str = "") -> Rollout:
        description = _describe_command("resumed", by, reason)
        return await self._update_rollout(rollout_id, by, description, Rollout.resume)

    async def abort_rollout(self, rollout_id: int, by: str, reason: str = "") -> Rollout:
        description = _describe_command("aborted", by, reason)
        return await self._update_rollout(rollout_id, by, description, lambda item: item.abort(description))

    async def _update_rollout(
        self, rollout_id: int, by: str, description: str, apply_change: Callable[[Rollout], None]
    ) -> Rollout:
        async def update_rollout(unit_of_work: UnitOfWork) -> Rollout:
            connection = unit_of_work.connection
            rollout, now = await rollouts.get_rollout(connection, rollout_id, lock=True), time.time()
            apply_change(rollout)
            if rollout.state == RolloutState.ABORTED:
                pending_count = rollout.count_nodes(RolloutNodeState.PENDING)
                rollout.move_nodes(RolloutNodeState.PENDING, RolloutNodeState.SKIPPED, pending_count)
                await rollouts.skip_pending_nodes(connection, rollout_id, progress.ABORTED, now)
            progress.finish_if_done(rollout, now)
            await rollouts.save_rollout(connection, rollout)
            text = f"Rollout {rollout_id} was {description}"
            await self._record_command(connection, by, text)
            halt_subject = progress.build_halt_subject(rollout_id)
            await unit_of_work.apply_to_subjects({halt_subject: [SystemIncidentCleared(text)]})
            return rollout

        return await self._incident_service.run_in_transaction(update_rollout)

    async def _record_command(self, connection: Connection, by: str, text: str) -> None:
        entry = TimelineEntry(time.time(), by, "rollout", text)
        await incidents.add_timeline_entries(connection, [(None, entry)])
        self._db.notify(connection, ROLLOUTS_CHANNEL)

    async def get_rollout(self, rollout_id: int) -> Rollout:
        async with self._db.read() as connection:
            return await rollouts.get_rollout(connection, rollout_id)

    async def list_rollouts(
        self, state: RolloutState | None, before: int | None, limit: int
    ) -> tuple[list[Rollout], int]:
        async with self._db.read() as connection:
            return await rollouts.list_rollouts(connection, state, before, limit)

    async def list_nodes(
        self, rollout_id: int, state: RolloutNodeState | None, after: int | None, limit: int
    ) -> tuple[list[RolloutNode], int]:
        """Return a page of nodes and their total. An active node's `detail` is its current stage."""
        async with self._db.read_snapshot() as connection:
            rollout = await rollouts.get_rollout(connection, rollout_id)
            nodes = await rollouts.list_nodes(connection, rollout_id, state, after=after, limit=limit)
            active_nodes = {
                node.incident_id: node
                for node in nodes
                if node.incident_id and node.state == RolloutNodeState.ACTIVE
            }
            incidents_by_id = await incidents.load_by_id(connection, active_nodes.keys())
        for incident_id, loaded in incidents_by_id.items():
            active_nodes[incident_id].detail = progress.describe_stage(loaded.incident)
        return nodes, rollout.count_nodes(*filter(None, [state]))


async def _reject_claimed_nodes(connection: Connection, names: Sequence[str]) -> None:
    rollout_ids = await rollouts.list_claimed_nodes(connection)
    if claimed_names := [name for name in names if name in rollout_ids]:
        rollout_id = rollout_ids[claimed_names[0]]
        raise RejectedError(
            f"another rollout has not finished with {_format_names(claimed_names)}; "
            f"see `burnwarden rollout status {rollout_id}`"
        )


def _format_names(names: Sequence[str]) -> str:
    hostlist = format_hostlist(names)
    return hostlist if len(hostlist) <= _MAX_HOSTLIST_IN_MESSAGE else f"{names[0]} and {len(names) - 1} more"


def _describe_command(verb: str, by: str, reason: str) -> str:
    return f"{verb} by {by}: {reason}" if reason else f"{verb} by {by}"
