"""Advances rollouts: it records the results of their nodes, and hands the next nodes to the repair loop.

Every replica runs it. A pass reads without a lock, and writes only if the rollout's `revision` is unchanged,
so each node starts once and an idle pass writes nothing.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.rollouts import progress
from burnwarden.domain.rollouts.model import Rollout, RolloutNode, RolloutNodeState, RolloutState
from burnwarden.domain.rollouts.planner import Batch
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import incidents, rollouts
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import CONTROLS_CHANNEL, ROLLOUTS_CHANNEL, UnitOfWork
from burnwarden.workflows.maintenance.planning import RolloutPlanner

_POLL_SECONDS = 2.0  # for changes that no channel announces, such as a thaw or a node that becomes ready
_PLAN_TTL_SECONDS = 60.0  # jobs start and end while a rollout runs
# A delay between the starts of nodes leaves the database and the cluster's API free for faults.
_START_INTERVAL_SECONDS = 0.3
# Results are recorded between passes, so a longer pass would delay a halt. Each start wakes the next pass.
_MAX_STARTS_PER_PASS = 3
_THROTTLE_SECONDS = 0.1
_THROTTLE_PER_NODE_SECONDS = 0.0001


class _CachedPlan(NamedTuple):
    batches: list[Batch]
    node_names: frozenset[str]
    expires_at: float  # monotonic time


@dataclass(slots=True)
class _PendingNodes:
    """The pending nodes at one revision of a rollout. Reading 10,000 of them in each pass delays cordons."""

    revision: int
    positions: dict[str, int]  # by node name


class RolloutDriver:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        planner: RolloutPlanner,
        cordon_gate: PriorityGate,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._planner = planner
        self._cordon_gate = cordon_gate
        self._plans: dict[int, _CachedPlan] = {}  # by rollout ID
        self._pending_nodes: dict[int, _PendingNodes] = {}  # by rollout ID

    def start(self, supervisor: TaskSupervisor) -> None:
        supervisor.run_on_wakeup(
            "rollouts",
            partial(self._advance_rollouts, supervisor),
            channels=[ROLLOUTS_CHANNEL, CONTROLS_CHANNEL],
            poll_seconds=_POLL_SECONDS,
        )

    async def _advance_rollouts(self, supervisor: TaskSupervisor) -> None:
        fleet = self._context_provider.fleet
        if self._context_provider.settings.dry_run or fleet is None or not fleet.loaded:
            return
        await self._cordon_gate.wait_until_idle()
        async with self._db.read() as connection:
            unfinished = await rollouts.list_unfinished(connection)
        self._plans = {item.id: self._plans[item.id] for item in unfinished if item.id in self._plans}
        self._pending_nodes = {key: item for key, item in self._pending_nodes.items() if key in self._plans}
        for rollout in unfinished:
            await supervisor.run_logged(f"rollout {rollout.id}", partial(self._advance_rollout, rollout))
            await asyncio.sleep(_THROTTLE_SECONDS + rollout.count_nodes() * _THROTTLE_PER_NODE_SECONDS)

    async def _advance_rollout(self, rollout: Rollout) -> None:
        async with self._db.read() as connection:
            nodes, incidents_by_id = await _read_active_nodes(connection, rollout.id, lock=False)
        if progress.has_updates(rollout, nodes, incidents_by_id):
            rollout = await self._incident_service.run_in_transaction(partial(_record_progress, rollout.id))
            # Recording results can only add pending nodes.
            cached = self._pending_nodes.get(rollout.id)
            if cached and len(cached.positions) == rollout.count_nodes(RolloutNodeState.PENDING):
                self._advance_cached_revision(rollout)
        if rollout.state == RolloutState.RUNNING:
            await self._start_next_nodes(rollout)

    async def _start_next_nodes(self, rollout: Rollout) -> None:
        free_count = rollout.width - rollout.count_nodes(RolloutNodeState.ACTIVE)
        if free_count <= 0 or not rollout.count_nodes(RolloutNodeState.PENDING):
            await self._save_wait_reason(rollout, "")
            return
        if wait_reason := self._planner.find_wait_reason(rollout):
            await self._save_wait_reason(rollout, wait_reason)
            return
        positions = await self._load_pending_positions(rollout)
        try:
            batches = await self._load_plan(rollout, positions)
        except ConnectorError as error:
            await self._save_wait_reason(rollout, f"the cluster's jobs cannot be listed: {error}")
            return
        await self._cordon_gate.wait_until_idle()
        selection = await self._planner.select_nodes(rollout, batches, positions)
        if selection.skip and not await self._write_if_unchanged(
            rollout, partial(_skip_nodes, selection.skip, positions)
        ):
            return
        for name in selection.skip:
            del positions[name]
        for name in selection.start[:_MAX_STARTS_PER_PASS]:
            await self._cordon_gate.wait_until_idle()
            if self._planner.find_wait_reason(rollout) or not await self._write_if_unchanged(
                rollout, partial(_start_node, name, positions[name])
            ):
                return
            del positions[name]
            await asyncio.sleep(_START_INTERVAL_SECONDS)
        await self._save_wait_reason(rollout, selection.wait_reason)

    async def _load_pending_positions(self, rollout: Rollout) -> dict[str, int]:
        """Return the cached mapping itself. The caller deletes each node that it starts or skips."""
        cached = self._pending_nodes.get(rollout.id)
        if cached is None or cached.revision != rollout.revision:
            async with self._db.read() as connection:
                positions = await rollouts.list_pending_positions(connection, rollout.id)
            cached = self._pending_nodes[rollout.id] = _PendingNodes(rollout.revision, positions)
        return cached.positions

    def _advance_cached_revision(self, rollout: Rollout) -> None:
        """Call after this replica's write. The cache stays valid unless another write preceded it."""
        if (cached := self._pending_nodes.get(rollout.id)) and cached.revision == rollout.revision - 1:
            cached.revision = rollout.revision

    async def _load_plan(self, rollout: Rollout, positions: Mapping[str, int]) -> list[Batch]:
        plan = self._plans.get(rollout.id)
        if plan is None or plan.expires_at < time.monotonic() or not plan.node_names.issuperset(positions):
            batches = await self._planner.plan_batches(rollout, positions)
            plan = _CachedPlan(batches, frozenset(positions), time.monotonic() + _PLAN_TTL_SECONDS)
            self._plans[rollout.id] = plan
        return plan.batches

    async def _save_wait_reason(self, rollout: Rollout, wait_reason: str) -> None:
        progress.apply_wait_reason(updated := copy(rollout), wait_reason, time.time())
        if updated != rollout:
            await self._write_if_unchanged(rollout, partial(_record_wait_reason, wait_reason))

    async def _write_if_unchanged(
        self, rollout: Rollout, apply_change: Callable[[UnitOfWork, Rollout], Awaitable[None]]
    ) -> bool:
        """Return False if another writer has changed `rollout`. Otherwise its `revision` is kept current."""

        async def write_rollout(unit_of_work: UnitOfWork) -> int | None:
            current = await rollouts.get_rollout(unit_of_work.connection, rollout.id, lock=True)
            if current.revision != rollout.revision:
                unit_of_work.notify_channels(ROLLOUTS_CHANNEL)
                return None
            await apply_change(unit_of_work, current)
            progress.finish_if_done(current, unit_of_work.context.now)
            await rollouts.save_rollout(unit_of_work.connection, current)
            return current.revision

        revision = await self._incident_service.run_in_transaction(write_rollout)
        if revision is not None:
            rollout.revision = revision
            self._advance_cached_revision(rollout)
        return revision is not None


async def _read_active_nodes(
    connection: Connection, rollout_id: int, *, lock: bool
) -> tuple[list[RolloutNode], dict[int, Incident]]:
    nodes = await rollouts.list_nodes(connection, rollout_id, RolloutNodeState.ACTIVE)
    loaded_by_id = await incidents.load_by_id(
        connection, [node.incident_id or 0 for node in nodes], lock=lock
    )
    return nodes, {incident_id: loaded.incident for incident_id, loaded in loaded_by_id.items()}


async def _record_progress(rollout_id: int, unit_of_work: UnitOfWork) -> Rollout:
    connection = unit_of_work.connection
    rollout = await rollouts.get_rollout(connection, rollout_id, lock=True)
    nodes, incidents_by_id = await _read_active_nodes(connection, rollout_id, lock=True)
    update = progress.apply_results(rollout, nodes, incidents_by_id, unit_of_work.context.now)
    await unit_of_work.apply_to_incidents(update.events_by_incident_id)
    if update.halt_report:
        await unit_of_work.apply_to_subjects({progress.build_halt_subject(rollout_id): [update.halt_report]})
    await rollouts.save_nodes(connection, rollout_id, update.nodes)
    await rollouts.save_rollout(connection, rollout)
    return rollout


async def _record_wait_reason(wait_reason: str, unit_of_work: UnitOfWork, rollout: Rollout) -> None:
    if event := progress.apply_wait_reason(rollout, wait_reason, unit_of_work.context.now):
        await unit_of_work.apply_to_subjects({progress.build_halt_subject(rollout.id): [event]})


async def _start_node(name: str, position: int, unit_of_work: UnitOfWork, rollout: Rollout) -> None:
    event = events.RolloutStepRequested(
        rollout=rollout.id, task=rollout.task, by=rollout.by, reason=rollout.reason, evict=rollout.evict
    )
    node = RolloutNode(name=name, position=position)
    try:
        decisions = await unit_of_work.apply_to_subjects({Subject(IncidentKind.NODE, name): [event]})
        if not decisions or decisions[-1].incident.subject != name:
            raise RejectedError("its latest incident cannot be decoded")
    except RejectedError as error:
        node.state, node.detail = RolloutNodeState.SKIPPED, str(error)
        node.ended_at = unit_of_work.context.now
        unit_of_work.notify_channels(ROLLOUTS_CHANNEL)
    else:
        node.state, node.incident_id = RolloutNodeState.ACTIVE, decisions[-1].incident.id
        node.started_at = unit_of_work.context.now
    rollout.move_nodes(RolloutNodeState.PENDING, node.state)
    await rollouts.save_nodes(unit_of_work.connection, rollout.id, [node])
    if rollout.waiting_since is not None:
        await _record_wait_reason("", unit_of_work, rollout)


async def _skip_nodes(
    reasons: Mapping[str, str], positions: Mapping[str, int], unit_of_work: UnitOfWork, rollout: Rollout
) -> None:
    state, now = RolloutNodeState.SKIPPED, unit_of_work.context.now
    nodes = (
        RolloutNode(name=name, position=positions[name], state=state, detail=reason, ended_at=now)
        for name, reason in reasons.items()
    )
    await rollouts.save_nodes(unit_of_work.connection, rollout.id, nodes)
    rollout.move_nodes(RolloutNodeState.PENDING, state, len(reasons))
    await _record_wait_reason("", unit_of_work, rollout)
