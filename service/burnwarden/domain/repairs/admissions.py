"""Limits concurrent tasks, and stops repairs that keep failing, for the service and the simulator."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentRaised, TaskAdmission
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.repairs.model import RepairOrigin, RepairStage, TaskState
from burnwarden.domain.units import format_duration

# While this incident is open, no task starts for a fault. Closing it resumes the repairs.
STOPPED_REPAIRS = Subject(IncidentKind.SYSTEM, "repairs")
STOPPED_REASON = "repairs are stopped, because they keep failing"
_MAX_LISTED_NODES = 20


class ActiveTask(NamedTuple):
    incident_id: int
    number: int
    node: str
    origin: str
    state: str
    is_ready: bool
    blocked_reason: str


class EndedRepair(NamedTuple):
    node: str
    outcome: str


def plan_task_admissions(
    tasks: Collection[ActiveTask], context: DecisionContext, *, is_stopped: bool
) -> dict[int, TaskAdmission]:
    """Return the admissions that change an incident, by its ID. Operators go first, and rollouts last."""
    fleet, limits, rack_label = context.fleet, context.policy.repairs, context.policy.nodes.domain_label
    if fleet is None or not fleet.synced:
        return {}

    def get_rack(task: ActiveTask) -> str:
        return node.labels.get(rack_label, "") if (node := fleet.nodes.get(task.node)) else ""

    counts_by_rack = Counter(get_rack(task) for task in tasks if task.state != TaskState.QUEUED)
    fleet_count, fleet_limit = counts_by_rack.total(), limits.max_concurrent.to_count(len(fleet.eligible))
    admissions: dict[int, TaskAdmission] = {}
    for task in sorted(
        (task for task in tasks if task.state == TaskState.QUEUED and task.is_ready),
        key=lambda task: (
            task.origin != RepairOrigin.OPERATOR,
            task.origin == RepairOrigin.ROLLOUT,
            task.incident_id,
        ),
    ):
        rack = get_rack(task)
        rack_size = len(fleet.find_eligible_nodes(rack_label, rack)) if rack else 0
        rack_limit = limits.max_concurrent_per_rack.to_count(rack_size)
        if is_stopped and task.origin == RepairOrigin.FAULT:
            blocked_reason = STOPPED_REASON
        elif fleet_count >= fleet_limit:
            blocked_reason = f"at most {fleet_limit} tasks may run in the fleet"
        elif rack and counts_by_rack[rack] >= rack_limit:
            blocked_reason = f"at most {rack_limit} tasks may run in {rack}"
        else:
            blocked_reason = ""
            fleet_count += 1
            counts_by_rack[rack] += 1
        if not blocked_reason or blocked_reason != task.blocked_reason:
            admissions[task.incident_id] = TaskAdmission(task.number, blocked_reason)
    return admissions


def get_failure_window_start(stop_incident: Incident | None, context: DecisionContext) -> float:
    """Failures from before the repairs were resumed do not count again."""
    resumed_at = stop_incident.closed_at if stop_incident else None
    return max(context.now - context.policy.repairs.failure_window, resumed_at or 0)


def plan_stop(repairs: Iterable[EndedRepair], context: DecisionContext) -> SystemIncidentRaised | None:
    """`repairs` ended in the failure window. In a large fleet, a few failures among successes are normal."""
    limits, outcomes_by_node = context.policy.repairs, dict(repairs)
    failed_nodes = sorted(node for node, outcome in outcomes_by_node.items() if outcome == RepairStage.FAILED)
    if len(failed_nodes) < limits.max_failures or 2 * len(failed_nodes) < len(outcomes_by_node):
        return None
    window = format_duration(limits.failure_window)
    return SystemIncidentRaised(
        title="Repairs are stopped, because they keep failing",
        detail=f"The repairs of {len(failed_nodes)} nodes failed within {window}: "
        f"{', '.join(failed_nodes[:_MAX_LISTED_NODES])}. A task may be broken, or the faults may have a "
        "common cause. Read the results with `burnwarden task list`. "
        "To resume the repairs, close this incident or run `burnwarden resume`.",
        channel="page",
        severity="critical",
    )
