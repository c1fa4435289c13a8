"""Starts a repair for a fault, an operator, a rollout or a drill. `ladder.py` continues from there."""

from collections.abc import Sequence

from burnwarden.domain.errors import NotFoundError, RejectedError
from burnwarden.domain.incidents import drains, events, nodes
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import DRY_RUN, Decision
from burnwarden.domain.incidents.enums import CordonPhase, EscalationName
from burnwarden.domain.incidents.model import SYSTEM, Cordon
from burnwarden.domain.repairs import ladder
from burnwarden.domain.repairs.model import STARTED_STATES, Repair, RepairOrigin, RepairStage
from burnwarden.domain.runbooks.model import DEFAULT_DRAIN_DEADLINE

ROLLOUT_CAUSE = "rollout"
_MAX_RETAINED_REPAIRS = 10


def start_repair(
    decision: Decision,
    *,
    origin: RepairOrigin,
    tasks: Sequence[str],
    reason: str,
    requested_by: str = SYSTEM,
) -> Repair:
    """The incident must have a cordon, and neither an active repair nor an active task."""
    incident, cordon = decision.incident, decision.incident.cordon
    assert cordon is not None and not incident.is_repairing
    repair = Repair(
        number=decision.allocate_sequence_number(),
        origin=origin,
        tasks=list(tasks),
        requested_by=requested_by,
        reason=reason,
        requested_at=decision.now,
        stage_since=decision.now,
    )
    if previous := incident.current_repair:  # a later task does not remove the need for an approval
        repair.is_repeat = previous.is_repeat
        repair.follows_failure = previous.follows_failure or previous.stage == RepairStage.FAILED
    incident.repairs = [*incident.repairs[1 - _MAX_RETAINED_REPAIRS :], repair]
    incident.escalations.pop(EscalationName.REPAIR_FAILED, None)
    cordon.repair_number = repair.number
    ladder.reset_release_evidence(decision)
    return repair


def request_fault_repair(decision: Decision, runbook: str, tasks: Sequence[str], reason: str) -> bool:
    """Start a repair for the fault of `runbook`, or add it to the current one. Return false to wait."""
    incident, repair = decision.incident, decision.incident.current_repair
    if repair and repair.origin == RepairOrigin.FAULT:
        if runbook in repair.runbooks:
            return True  # the step runs again when a controller's uncordon is reverted
        if repair.stage == RepairStage.FAILED and set(tasks) <= set(repair.tried_tasks):
            return True
        common_tasks = [task for task in repair.tasks if task in tasks]
        if repair.is_active and common_tasks and not repair.has_validation_started:
            repair.tasks = common_tasks
            _add_runbook(decision, repair, runbook)
            return True
    if incident.is_repairing:
        return False
    new_repair = start_repair(decision, origin=RepairOrigin.FAULT, tasks=tasks, reason=reason)
    _add_runbook(decision, new_repair, runbook)
    if repair and repair.stage == RepairStage.SUCCEEDED:
        new_repair.runbooks += repair.runbooks
    return True


def _add_runbook(decision: Decision, repair: Repair, runbook: str) -> None:
    facts = decision.incident.node
    assert facts is not None
    repaired_at = facts.get_repair_history().repaired_at_by_runbook.get(runbook)
    repair.runbooks.append(runbook)
    if repaired_at is not None and decision.now - repaired_at < decision.context.policy.lemons.window:
        repair.is_repeat = True


def check_task_request(decision: Decision, task: str) -> None:
    """Raise an error if `task` cannot be requested for the incident's node now."""
    incident = decision.incident
    check_task_name(decision.context, task)
    node = nodes.identify_node(decision)
    if decision.context.policy.dry_run:
        problem = DRY_RUN
    elif node is None or nodes.get_node_problem(incident):
        problem = nodes.get_node_problem(incident) or "the nodes have not been listed yet"
    elif node.cordoned and node.owner is None:
        problem = node.describe_external_cordon()
    elif incident.cordon and (incident.cordon.phase == CordonPhase.RELEASING or incident.cordon.released_by):
        problem = "it is being released; retry in a moment"
    elif (run := incident.active_task) and run.state in STARTED_STATES:
        problem = f"task {run.task} is running there"
    else:
        return
    raise RejectedError(f"cannot run {task} on {incident.subject}: {problem}")


def check_task_name(context: DecisionContext, task: str) -> None:
    if task not in context.tasks:
        raise NotFoundError(
            f"no task named {task!r} is configured; the tasks are {', '.join(context.tasks) or 'none'}"
        )


def start_operator_task(decision: Decision, command: events.RunTaskCommand, reason: str) -> None:
    """The operator's task replaces a repair that is not running a task."""
    cordon = decision.incident.cordon
    assert cordon is not None
    ladder.cancel_repair(decision, f"{command.by} requested task {command.task} instead")
    repair = start_repair(
        decision, origin=RepairOrigin.OPERATOR, tasks=[command.task], reason=reason, requested_by=command.by
    )
    repair.ignores_hold = bool(cordon.held_by)


def start_rollout_step(decision: Decision, event: events.RolloutStepRequested) -> None:
    incident = decision.incident
    check_task_request(decision, event.task)
    if incident.cordon is not None or incident.is_repairing:
        raise RejectedError(f"cannot run {event.task} on {incident.subject}: it is already out of service")
    reason = f"Rollout {event.rollout} by {event.by}{f': {event.reason}' if event.reason else ''}"
    decision.add_timeline_entry("rollout", f"{reason} (task {event.task})", event.by)
    incident.title = incident.title or f"{incident.subject}: {reason}"[:300]
    incident.cordon = Cordon(
        phase=CordonPhase.REQUESTED,
        since=decision.now,
        reason=reason,
        cause=ROLLOUT_CAUSE,
        rollout=event.rollout,
    )
    repair = start_repair(
        decision, origin=RepairOrigin.ROLLOUT, tasks=[event.task], reason=reason, requested_by=event.by
    )
    repair.rollout = event.rollout
    if event.evict:
        drains.start_drain(decision, evict=True, deadline=DEFAULT_DRAIN_DEADLINE, reason=reason)


def cancel_rollout_step(decision: Decision, event: events.RolloutStepCancelled) -> None:
    """Return the node unchanged. A node whose task may have started still gets its validation."""
    incident, cordon, repair = decision.incident, decision.incident.cordon, decision.incident.current_repair
    if cordon is None or repair is None or not repair.is_active or cordon.rollout != event.rollout:
        return
    if not any(run.number > repair.number and run.started_at is not None for run in incident.task_runs):
        ladder.cancel_repair(decision, f"Rollout {event.rollout} stopped before the task")
        cordon.released_by = SYSTEM
