"""Derives the progress of a rollout from the incidents of its active nodes."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.enums import OWNED_PHASES, CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.repairs.model import Repair, RepairStage
from burnwarden.domain.rollouts.model import Rollout, RolloutNode, RolloutNodeState, RolloutState
from burnwarden.domain.units import HOUR, format_duration

LONG_WAIT_SECONDS = HOUR  # a rollout that makes no progress for this long opens a ticket
ABORTED = "the rollout was aborted"
_WITHDRAWING = "returning to service before its task has started"  # the `detail` of such an active node
_MAX_DETAIL_LENGTH = 1000


class ProgressUpdate(Struct, kw_only=True):
    nodes: list[RolloutNode] = []  # those that changed
    events_by_incident_id: dict[int, list[events.Event]] = {}
    halt_report: events.SystemIncidentRaised | None = None  # for `build_halt_subject`


def build_halt_subject(rollout_id: int) -> Subject:
    """Return the subject of the incident about a rollout that has halted or waits for long."""
    return Subject(IncidentKind.SYSTEM, f"rollout/{rollout_id}")


def apply_wait_reason(
    rollout: Rollout, wait_reason: str, now: float
) -> events.SystemIncidentRaised | events.SystemIncidentCleared | None:
    """Record why the running `rollout` starts no node. Return the event for `build_halt_subject`, if any."""
    rollout.wait_reason = wait_reason
    if not wait_reason or rollout.count_nodes(RolloutNodeState.ACTIVE):
        was_reported, rollout.is_wait_reported, rollout.waiting_since = rollout.is_wait_reported, False, None
        return events.SystemIncidentCleared(f"Rollout {rollout.id} no longer waits") if was_reported else None
    if rollout.waiting_since is None:
        rollout.waiting_since = now
    if rollout.is_wait_reported or now - rollout.waiting_since < LONG_WAIT_SECONDS:
        return None
    rollout.is_wait_reported = True
    return events.SystemIncidentRaised(
        title=f"Rollout {rollout.id} has started no node for {format_duration(LONG_WAIT_SECONDS)}",
        detail=f"Rollout {rollout.id} ({rollout.reason}) has {rollout.count_nodes(RolloutNodeState.PENDING)} "
        f"of {rollout.count_nodes()} nodes left, and waits because {wait_reason}. It continues as soon as "
        f"that ends. To stop it, run `burnwarden rollout pause {rollout.id}` or "
        f"`burnwarden rollout abort {rollout.id}`.",
        channel="ticket",
    )


def has_updates(rollout: Rollout, nodes: Iterable[RolloutNode], incidents: Mapping[int, Incident]) -> bool:
    """Whether `apply_results` would change anything."""
    for node in nodes:
        incident = incidents.get(node.incident_id or 0)
        if _find_result(rollout, node, incident) or (incident and _should_withdraw(rollout, node, incident)):
            return True
    return False


def apply_results(
    rollout: Rollout, nodes: Iterable[RolloutNode], incidents: Mapping[int, Incident], now: float
) -> ProgressUpdate:
    """Modify `rollout` and its active `nodes` in place. `incidents` has their incidents by ID."""
    update, unfinished = ProgressUpdate(), []
    for node in nodes:
        if (result := _find_result(rollout, node, incidents.get(node.incident_id or 0))) is None:
            unfinished.append(node)
            continue
        node.state, node.detail, node.ended_at = result[0], result[1][:_MAX_DETAIL_LENGTH], now
        rollout.move_nodes(RolloutNodeState.ACTIVE, node.state)
        update.nodes.append(node)
        if node.state == RolloutNodeState.PASSED:
            rollout.passed_seconds += max(now - (node.started_at or now), 0)
        elif node.state == RolloutNodeState.PENDING:
            node.incident_id = node.started_at = node.ended_at = None
        elif node.state == RolloutNodeState.FAILED and _should_halt(rollout):
            _halt_rollout(rollout, node, incidents[node.incident_id or 0], update)
    for node in unfinished:
        if _should_withdraw(rollout, node, incident := incidents[node.incident_id or 0]):
            node.detail = _WITHDRAWING
            update.nodes.append(node)
            update.events_by_incident_id[incident.id] = [events.RolloutStepCancelled(rollout=rollout.id)]
    finish_if_done(rollout, now)
    return update


def finish_if_done(rollout: Rollout, now: float) -> None:
    if rollout.ended_at is None and not rollout.count_nodes(
        RolloutNodeState.PENDING, RolloutNodeState.ACTIVE
    ):
        if rollout.state == RolloutState.HALTED:
            return  # an operator has yet to see the failure, and to resume or abort
        rollout.ended_at, rollout.wait_reason = now, ""
        if rollout.state != RolloutState.ABORTED:
            rollout.state, rollout.state_reason = RolloutState.COMPLETED, ""


def describe_stage(incident: Incident) -> str:
    repair, cordon = incident.repair, incident.cordon
    if cordon is None or repair is None or not repair.is_active:
        stage = "release"
    elif cordon.phase != CordonPhase.CORDONED:
        stage = "cordon"
    else:
        stage = f"task {repair.rung}" if repair.stage == RepairStage.REPAIR else repair.stage.value
    return f"{stage}: waiting for {'; '.join(incident.wait_reasons)}" if incident.wait_reasons else stage


def _find_repair(rollout: Rollout, incident: Incident) -> Repair | None:
    return next((repair for repair in reversed(incident.repairs) if repair.rollout == rollout.id), None)


def _find_result(
    rollout: Rollout, node: RolloutNode, incident: Incident | None
) -> tuple[RolloutNodeState, str] | None:
    """Return the next state of the active `node` with its detail, or None while it stays active."""
    if incident is None or (repair := _find_repair(rollout, incident)) is None:
        return RolloutNodeState.SKIPPED, "its incident no longer has a record of the task"
    cordon = incident.cordon
    if repair.stage == RepairStage.FAILED:
        return RolloutNodeState.FAILED, repair.detail
    if repair.is_active or (cordon and cordon.rollout == rollout.id and cordon.phase in OWNED_PHASES):
        return None
    if repair.stage == RepairStage.SUCCEEDED:
        if cordon and cordon.runbooks:
            return RolloutNodeState.FAILED, f"A fault appeared before its release: {cordon.reason}"
        return RolloutNodeState.PASSED, repair.detail
    if _has_task_started(incident, repair) and not (incident.node and incident.node.uid):
        # The task may be the cause, and would then destroy one node after another.
        return RolloutNodeState.FAILED, "The node was deleted after its task had started"
    if node.detail != _WITHDRAWING:
        return RolloutNodeState.SKIPPED, repair.detail
    if rollout.state == RolloutState.ABORTED:
        return RolloutNodeState.SKIPPED, ABORTED
    return RolloutNodeState.PENDING, ""


def _has_task_started(incident: Incident, repair: Repair) -> bool:
    return any(run.number > repair.number and run.started_at is not None for run in incident.task_runs)


def _should_withdraw(rollout: Rollout, node: RolloutNode, incident: Incident) -> bool:
    """A stopped rollout starts no further task. A blocked cordon is withdrawn so that it is planned again."""
    repair, cordon = _find_repair(rollout, incident), incident.cordon
    if node.detail == _WITHDRAWING or cordon is None or repair is None or not repair.is_active:
        return False
    if _has_task_started(incident, repair):
        return False
    return rollout.state != RolloutState.RUNNING or cordon.phase == CordonPhase.BLOCKED


def _should_halt(rollout: Rollout) -> bool:
    failure_count = rollout.count_nodes(RolloutNodeState.FAILED) - rollout.accepted_failures
    is_stoppable = rollout.state in (RolloutState.RUNNING, RolloutState.PAUSED)
    return is_stoppable and failure_count > rollout.max_failures


def _halt_rollout(rollout: Rollout, node: RolloutNode, incident: Incident, update: ProgressUpdate) -> None:
    """Add the halt to the ticket of `node`. If it has none, open one for the rollout."""
    rollout.state, rollout.wait_reason = RolloutState.HALTED, ""
    rollout.state_reason = f"{node.name} failed: {node.detail}"
    comment = (
        f"Rollout {rollout.id} ({rollout.reason}) has halted because of {node.name}. Run "
        f"`burnwarden rollout resume {rollout.id}` to continue without it, or "
        f"`burnwarden rollout abort {rollout.id}`."
    )
    if any(notification.channel == "ticket" for notification in incident.open_notifications):
        update.events_by_incident_id[incident.id] = [events.CommentCommand(reason=comment)]
    else:
        update.halt_report = events.SystemIncidentRaised(
            title=f"Rollout {rollout.id} has halted, because {node.name} failed",
            detail=f"{node.detail}. {comment}",
            channel="ticket",
        )
