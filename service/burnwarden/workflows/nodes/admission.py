"""Evaluates the guards for requested cordons, under a lock that all replicas share."""

import math
import time
from collections.abc import Callable, Iterable

from burnwarden.domain.errors import RejectedError, UnavailableError
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import RESERVING_PHASES, CordonPhase
from burnwarden.domain.incidents.events import Event, Grouped
from burnwarden.domain.incidents.model import KILLS_JOBS_URGENCY, OPERATOR_URGENCY, Incident
from burnwarden.domain.incidents.subjects import BLOCKED_CORDONS
from burnwarden.domain.nodes import guards
from burnwarden.domain.nodes.admissions import plan_admissions
from burnwarden.domain.nodes.groups import plan_groups
from burnwarden.store import incidents
from burnwarden.store.database import Connection, Database
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.unit_of_work import CONTROLS_CHANNEL, UnitOfWork

_POLL_INTERVAL_SECONDS = 0.5  # for changes that no notification announces, such as the guards' window
# An evaluation reads every blocked cordon, so its rate is limited to leave database time for intake.
_INTERVAL_PER_BLOCKED_CORDON_SECONDS, _MAX_INTERVAL_SECONDS = 0.0001, 0.1


class Admission:
    def __init__(self, enqueue_node: Callable[[str], None]) -> None:
        self._enqueue_node = enqueue_node
        # By incident ID. A blocked incident is rewritten only when its reason changes.
        self._blocked_reasons: dict[int, str] = {}
        self._evaluated_at = -math.inf  # monotonic time of the latest committed evaluation
        self._is_requested = False
        self._is_deferred = False  # the current batch postponed a requested evaluation
        self._is_uncommitted = False  # so a transaction that is repeated evaluates again

    def request_evaluation(self) -> None:
        self._is_requested = True

    def is_evaluation_due(self) -> bool:
        if self._is_uncommitted or time.monotonic() - self._evaluated_at >= _POLL_INTERVAL_SECONDS:
            return True
        self._is_deferred = self._is_requested and self._compute_delay() > 0
        return self._is_requested and not self._is_deferred

    def finish_batch(self) -> float | None:
        """Call after each commit. Returns the seconds until a postponed evaluation is due, if any."""
        if self._is_uncommitted:
            self._evaluated_at = time.monotonic()
        is_deferred, self._is_deferred, self._is_uncommitted = self._is_deferred, False, False
        return max(self._compute_delay(), 0) if is_deferred else None

    def _compute_delay(self) -> float:
        interval = len(self._blocked_reasons) * _INTERVAL_PER_BLOCKED_CORDON_SECONDS
        return self._evaluated_at + min(interval, _MAX_INTERVAL_SECONDS) - time.monotonic()

    async def admit_cordons(self, unit_of_work: UnitOfWork) -> set[int]:
        """Return the IDs of the admitted incidents. The caller must hold the lock on the controls."""
        self._is_requested, self._is_uncommitted = False, True
        context, connection = unit_of_work.context, unit_of_work.connection
        fleet, controls = context.fleet, context.controls
        if fleet is None or not fleet.synced:
            return set()
        reservations, usage = await _read_guard_usage(connection, context)
        requests = [
            guards.CordonRequest(
                incident_id,
                node_name,
                urgency,
                is_blocked=phase == CordonPhase.BLOCKED,
                blocked_reason=self._blocked_reasons.get(incident_id, ""),
            )
            for incident_id, node_name, phase, urgency in reservations
            if phase in (CordonPhase.REQUESTED, CordonPhase.BLOCKED)
        ]
        new_nodes = [
            node
            for request in requests
            if not request.is_blocked and (node := fleet.nodes.get(request.node_name))
        ]
        for node in new_nodes:
            if node.owner is not None:  # as after a database restore; the node watcher adopts the cordon
                self._enqueue_node(node.name)
        events_by_incident_id: dict[int, list[Event]] = {}
        if any(context.policy.nodes.domain_label in node.labels for node in new_nodes):
            events_by_incident_id = await _open_groups(unit_of_work)
        plan = plan_admissions(requests, usage, context)
        if controls.has_blocked_cordons != plan.has_blocked_cordons:
            controls.has_blocked_cordons = plan.has_blocked_cordons
            await CONTROLS.write(connection, controls)
            unit_of_work.notify_channels(CONTROLS_CHANNEL)
        for incident_id, decision in plan.decisions.items():
            events_by_incident_id.setdefault(incident_id, []).append(decision)
        self._blocked_reasons = plan.blocked_reasons
        await unit_of_work.apply_to_incidents(events_by_incident_id)
        if plan.blocked_report:
            await unit_of_work.apply_to_subjects({BLOCKED_CORDONS: [plan.blocked_report]})
        return plan.admitted_ids


async def recheck_guards(unit_of_work: UnitOfWork, admitted: Iterable[Incident]) -> dict[int, str]:
    """Evaluate the guards again for cordons that an earlier transaction admitted.

    Returns the blocked reason for each incident ID, which is empty if the cordon may be written.
    """
    context = unit_of_work.context
    _, usage = await _read_guard_usage(unit_of_work.connection, context)
    if context.fleet is None or not context.fleet.synced:
        return {}
    return guards.recheck_admitted(admitted, context.fleet, context.policy, context.controls, usage)


async def require_guard_capacity(unit_of_work: UnitOfWork, node_name: str) -> None:
    """Raise RejectedError if a manual cordon of `node_name` would exceed a guard's limit.

    Call it before any incident is locked, and request the cordon in the same transaction: the lock on the
    controls serializes it with admission and with other callers.
    """
    context = unit_of_work.context
    await CONTROLS.lock(unit_of_work.connection)
    if context.fleet is None or not context.fleet.synced:
        raise UnavailableError("the guards cannot be evaluated, because the node list is out of sync")
    reservations, usage = await _read_guard_usage(unit_of_work.connection, context)
    pending_nodes, kills_jobs = [], False
    for _, reserved_name, phase, urgency in reservations:
        if urgency >= OPERATOR_URGENCY and phase in (CordonPhase.REQUESTED, CordonPhase.BLOCKED):
            pending_nodes.append(reserved_name)  # the next evaluation admits it unconditionally
        elif reserved_name == node_name:
            kills_jobs = urgency >= KILLS_JOBS_URGENCY
    usage = guards.GuardUsage({*usage.reserved_nodes, *pending_nodes}, {*usage.recent_nodes, *pending_nodes})
    if limit := guards.find_exceeded_limit(
        node_name, context.fleet, context.policy, usage, kills_jobs=kills_jobs
    ):
        raise RejectedError(
            f"the guards block the cordon of {node_name}: {limit}. Overriding them needs the admin role"
        )


async def read_guard_capacities(
    db: Database, context_provider: DecisionContextProvider
) -> list[guards.GuardCapacity]:
    """Return the capacity of the fleet, followed by that of each pool."""
    context = context_provider.build_context()
    if context.fleet is None or not context.fleet.loaded:
        return []
    async with db.read() as connection:
        _, usage = await _read_guard_usage(connection, context)
    return list(guards.compute_capacities(context.fleet, context.policy, usage).values())


async def _open_groups(unit_of_work: UnitOfWork) -> dict[int, list[Event]]:
    """Open or update the group incidents, and return the events for their new members."""
    context = unit_of_work.context
    recent_faults = await incidents.list_recent_faults(
        unit_of_work.connection, context.now - context.policy.groups.window
    )
    plans = plan_groups(recent_faults, context.policy)
    decisions = await unit_of_work.apply_to_subjects({plan.subject: [plan.report] for plan in plans})
    group_ids_by_key = {decision.incident.key: decision.incident.id for decision in decisions}
    return {
        member_id: [Grouped(group_ids_by_key[plan.subject.key], plan.subject.name)]
        for plan in plans
        for member_id in plan.new_member_ids
    }


async def _read_guard_usage(
    connection: Connection, context: DecisionContext
) -> tuple[list[incidents.CordonReservation], guards.GuardUsage]:
    policy = context.policy
    reservations, recent_nodes = await incidents.read_guard_usage(
        connection, context.now - policy.guards.window, dry_run=policy.dry_run
    )
    reserved_nodes = [node_name for _, node_name, phase, _ in reservations if phase in RESERVING_PHASES]
    return reservations, guards.GuardUsage(reserved_nodes, recent_nodes)
