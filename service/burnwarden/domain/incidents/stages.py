"""The stage that a cordoned node has reached on its way back to service, and the time spent in each."""

from enum import StrEnum

from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ApprovalName, CordonPhase
from burnwarden.domain.incidents.model import HealthVerification, Incident, Outage
from burnwarden.domain.repairs.model import STARTED_STATES, RepairStage

# The values of `Outage.stage`. It is empty for the time that the scorecard counts as drain or repair.
_VALIDATION, _OPERATOR = "validation", "operator"


class RecoveryStage(StrEnum):
    CORDON = "cordon"
    DRAIN = "drain"
    REPAIR = "repair"
    TEST = "test"
    RETURN = "return"


_STAGES_BY_REPAIR_STAGE = {
    RepairStage.DRAIN: RecoveryStage.DRAIN,
    RepairStage.COLLECT_LOGS: RecoveryStage.REPAIR,
    RepairStage.REPAIR: RecoveryStage.REPAIR,
    RepairStage.LOAD_TEST: RecoveryStage.TEST,
    RepairStage.HEALTH_CHECK: RecoveryStage.TEST,
    RepairStage.FAILED: RecoveryStage.REPAIR,
}


def get_stage(incident: Incident) -> RecoveryStage | None:
    """Return None if the incident has no cordon."""
    cordon, repair = incident.cordon, incident.current_repair
    if cordon is None:
        return None
    if cordon.phase == CordonPhase.RELEASING or cordon.released_by:
        return RecoveryStage.RETURN
    if cordon.phase != CordonPhase.CORDONED:
        return RecoveryStage.CORDON
    if cordon.drain is None and ApprovalName.DRAIN in incident.pending_approvals:
        return RecoveryStage.DRAIN
    is_drained = cordon.drain is None or cordon.drain.done
    if repair and repair.stage == RepairStage.DRAIN and cordon.drain and is_drained:
        return RecoveryStage.REPAIR  # the first task waits for something else, such as a hold
    if repair and (stage := _STAGES_BY_REPAIR_STAGE.get(repair.stage)):
        return stage
    verification = cordon.verification
    if verification is None or (verification.checking and verification.healthy_since is None):
        return RecoveryStage.REPAIR if is_drained else RecoveryStage.DRAIN
    return RecoveryStage.RETURN if _has_soak_ended(verification) else RecoveryStage.TEST


def _has_soak_ended(verification: HealthVerification) -> bool:
    if verification.healthy_since is None or verification.checked_at is None:
        return not verification.checking
    return verification.checked_at - verification.healthy_since >= verification.soak


def _classify_time(decision: Decision) -> str:
    """Time counts as waiting for an operator only while no task, drain or soak is in progress."""
    incident, cordon, stage = decision.incident, decision.incident.cordon, get_stage(decision.incident)
    if cordon is None or stage == RecoveryStage.CORDON:
        return ""
    if stage == RecoveryStage.DRAIN:
        return _OPERATOR if cordon.drain is None and ApprovalName.DRAIN in incident.pending_approvals else ""
    task, repair, approvals = incident.active_task, incident.current_repair, incident.pending_approvals
    is_paused = bool(decision.context.controls.paused_by) and (task or stage == RecoveryStage.RETURN)
    is_blocked_by_operator = (
        cordon.held_by
        or is_paused
        or (repair and repair.stage == RepairStage.FAILED)
        or (stage == RecoveryStage.RETURN and approvals)
        or (stage == RecoveryStage.REPAIR and not task and approvals.keys() - {ApprovalName.RELEASE})
    )
    if is_blocked_by_operator and not (task and task.state in STARTED_STATES):
        return _OPERATOR
    return "" if stage == RecoveryStage.REPAIR else _VALIDATION


def track_outage_time(decision: Decision) -> None:
    """Update the outage's totals if its stage has changed, or if this decision has ended it."""
    for period in decision.periods.values():
        if isinstance(period, Outage) and period.ended_at is not None and period.stage:
            _switch_stage(period, "", period.ended_at)
    outage = decision.incident.cordon.outage if decision.incident.cordon else None
    if outage is None or outage.started_at is None or outage.ended_at is not None:
        return
    if (stage := _classify_time(decision)) != outage.stage:
        _switch_stage(outage, stage, decision.now)
        decision.record_period(outage)


def compute_stage_totals(outage: Outage, now: float) -> tuple[float, float]:
    """Return the seconds of validation and of waiting for an operator, including the current stage."""
    elapsed_seconds = max(now - outage.stage_since, 0)
    return (
        (outage.validation_seconds or 0) + (elapsed_seconds if outage.stage == _VALIDATION else 0),
        (outage.operator_seconds or 0) + (elapsed_seconds if outage.stage == _OPERATOR else 0),
    )


def _switch_stage(outage: Outage, stage: str, now: float) -> None:
    outage.validation_seconds, outage.operator_seconds = compute_stage_totals(outage, now)
    outage.stage, outage.stage_since = stage, now
