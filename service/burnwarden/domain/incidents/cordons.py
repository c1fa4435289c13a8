"""The cordon state machine: request, guard decision, write and end. `CordonPhase` lists the states."""

from collections.abc import Collection

from burnwarden.domain.incidents import alert_groups, alert_state, lemons
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import DRY_RUN, RETRY_HINT, Decision
from burnwarden.domain.incidents.enums import (
    ActionKind,
    ApprovalName,
    CordonPhase,
    EscalationName,
    GuardOutcome,
    ResultState,
)
from burnwarden.domain.incidents.events import ActionFinished, Grouped, GuardDecision
from burnwarden.domain.incidents.model import OPERATOR_URGENCY, AlertRecord, Cordon, Incident, Outage
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.runbooks.model import Fault, Runbook
from burnwarden.domain.steps.kinds import NODE_STEP_KINDS, StepKind

_UNADMITTED_PHASES = (CordonPhase.REQUESTED, CordonPhase.BLOCKED, CordonPhase.FAILED, CordonPhase.EXTERNAL)


def set_phase(decision: Decision, phase: CordonPhase) -> None:
    cordon = decision.incident.cordon
    assert cordon is not None
    cordon.phase, cordon.since = phase, decision.now


def request_cordon(decision: Decision, runbook: Runbook, alert: AlertRecord) -> None:
    """Request a cordon for `alert`, or add its runbook to the incident's existing cordon."""
    incident, fault = decision.incident, runbook.fault
    cause = fault.cause if fault else runbook.name
    reason = f"{alert_state.describe_alert(alert)}: {runbook.title}"
    if (cordon := incident.cordon) is None:
        cordon = incident.cordon = Cordon(
            phase=CordonPhase.REQUESTED, since=decision.now, reason=reason, cause=cause, drill=alert.drill
        )
    if alert.drill:
        return
    convert_drill_cordon(decision, reason, cause)
    if cordon.phase == CordonPhase.UNCORDONED:
        request_again(decision)
    if cordon.runbooks and runbook.name not in cordon.runbooks and _is_more_severe(fault, cordon):
        cordon.cause, cordon.reason = cause, reason
        if cordon.outage is not None:
            cordon.outage.cause = cause
            decision.record_period(cordon.outage)
    # A dry run never cordons, so its simulated cordon must end with the alert.
    cordon.hardware |= bool(fault and fault.hardware) and not decision.context.policy.dry_run
    cordon.kills_jobs |= bool(fault and fault.kills_jobs)
    cordon.released_by = ""  # a release covers the faults that were known when it was given
    if runbook.name not in cordon.runbooks:
        cordon.runbooks.append(runbook.name)
    lemons.add_strike(decision, cause, alert_state.describe_alert(alert))


def _is_more_severe(fault: Fault | None, cordon: Cordon) -> bool:
    """Whether a further `fault` becomes the cause of `cordon`. One that a reboot can explain never does."""
    if fault is None or fault.during_planned_work == "expected":
        return False
    return (fault.hardware, fault.kills_jobs) > (cordon.hardware, cordon.kills_jobs)


def convert_drill_cordon(decision: Decision, reason: str, cause: str) -> None:
    """Convert a drill's or rollout's cordon to a real one, so that their end does not release the node."""
    cordon = decision.incident.cordon
    assert cordon is not None
    decision.incident.drill = ""
    if cordon.drill or cordon.rollout:
        cordon.rollout = 0
        cordon.drill, cordon.released_by, cordon.reason, cordon.cause = "", "", reason, cause
        if (outage := cordon.outage) is not None:
            _end_outage(decision, cordon)
            _begin_outage(decision, cordon, is_cordoned=outage.started_at is not None)


def join_group(decision: Decision, event: Grouped) -> None:
    incident = decision.incident
    incident.group = event.group
    message = f"Other nodes of {event.domain} failed at the same time: see incident {event.group}"
    decision.add_timeline_entry("group", message)
    covered_steps = {
        name
        for runbook in (incident.cordon.runbooks if incident.cordon else ())
        for name, step in decision.context.runbooks.list_named_steps(runbook, runbook)
        if not (step.include or step.to)
    }
    decision.resolve_notifications(
        message,
        [
            notification
            for notification in incident.open_notifications
            if notification.topic == "page" and covered_steps.issuperset(notification.causes)
        ],
    )
    if incident.cordon and incident.cordon.lemon:
        alert_names = (alert.name for alert in incident.alerts.values() if alert.runbook == incident.runbook)
        incident.title = f"{next(alert_names, 'A fault')} on {incident.subject}"[:300]
        decision.update_notifications(f"This fault no longer counts as a strike. {message}")
    lemons.clear_strikes(decision, all_strikes=False)


def apply_guard_decision(decision: Decision, event: GuardDecision) -> None:
    if (cordon := decision.incident.cordon) is None or cordon.phase not in (
        CordonPhase.REQUESTED,
        CordonPhase.BLOCKED,
    ):
        return
    cordon.asked_at = cordon.since if cordon.phase == CordonPhase.REQUESTED else 0
    if event.outcome == GuardOutcome.BLOCK:
        if cordon.phase != CordonPhase.BLOCKED:
            decision.add_timeline_entry("blocked", f"The cordon is blocked: {event.reason}")
            set_phase(decision, CordonPhase.BLOCKED)
        cordon.blocked_reason = event.reason
        return
    if event.outcome == GuardOutcome.EXTERNAL:
        set_phase(decision, CordonPhase.EXTERNAL)
        decision.add_action(ActionKind.CORDON, cordon.reason, skipped=event.reason)
    elif not _is_cordon_required(decision, cordon):
        return
    elif decision.context.policy.dry_run:
        set_phase(decision, CordonPhase.SIMULATED)
        _begin_outage(decision, cordon, is_cordoned=True)
        decision.add_action(ActionKind.CORDON, cordon.reason, skipped=DRY_RUN)
    else:
        set_phase(decision, CordonPhase.CORDONING)
        _begin_outage(decision, cordon, is_cordoned=False)
        decision.add_action(ActionKind.CORDON, cordon.reason)
    cordon.blocked_reason = ""


def is_still_required(incident: Incident, *, paused: bool, context: DecisionContext) -> bool:
    """Whether an admitted cordon may still be written. Evaluated just before each attempt."""
    cordon = incident.cordon
    if cordon is None or cordon.phase != CordonPhase.CORDONING or cordon.released_by:
        return False
    if _has_only_nonlocal_causes(incident, cordon, context):
        return False
    return _has_active_cause(incident, cordon) and (incident.urgency == OPERATOR_URGENCY or not paused)


def _has_active_cause(incident: Incident, cordon: Cordon) -> bool:
    # After a node has been cordoned for a fault, the end of the alerts does not cancel the cordon.
    if cordon.requested_by or cordon.was_cordoned or cordon.drill or cordon.rollout or cordon.hardware:
        return True
    return any(
        alert.live and not alert.silenced and alert.runbook in cordon.runbooks
        for alert in incident.alerts.values()
    )


def _has_only_nonlocal_causes(incident: Incident, cordon: Cordon, context: DecisionContext) -> bool:
    """Whether the alerts that requested `cordon` can no longer be attributed to this cluster."""
    if cordon.was_cordoned or cordon.drill or incident.urgency == OPERATOR_URGENCY:
        return False
    causes = [
        alert
        for alert in incident.alerts.values()
        if alert.runbook in cordon.runbooks and (alert.live or cordon.hardware)
    ]
    return bool(causes) and not any(context.is_local_alert(alert.labels) for alert in causes)


def _is_cordon_required(decision: Decision, cordon: Cordon) -> bool:
    incident = decision.incident
    return (
        not cordon.released_by
        and _has_active_cause(incident, cordon)
        and not _has_only_nonlocal_causes(incident, cordon, decision.context)
    )


def apply_cordon_result(decision: Decision, event: ActionFinished) -> None:
    if (cordon := decision.incident.cordon) is None or cordon.phase != CordonPhase.CORDONING:
        return
    decision.incident.escalations.pop(EscalationName.CORDON, None)
    if event.owns_cordon:
        _mark_cordoned(decision, cordon)
        return
    _end_outage(decision, cordon)
    if event.state == ResultState.FAILED:
        set_phase(decision, CordonPhase.FAILED)
        decision.escalate_problem(
            EscalationName.CORDON,
            f"The cordon failed, and the node is still in service: {event.detail}. {RETRY_HINT}",
        )
    else:
        set_phase(decision, CordonPhase.REQUESTED)


def _mark_cordoned(decision: Decision, cordon: Cordon) -> None:
    set_phase(decision, CordonPhase.CORDONED)
    cordon.last_activity_at, cordon.was_cordoned = decision.now, True
    decision.incident.approvals.pop(ApprovalName.CORDON, None)  # an approval overrides the guards only once
    assert cordon.outage is not None
    cordon.outage.started_at = decision.now
    decision.record_period(cordon.outage)


def adopt_cordon(decision: Decision, node: Node) -> None:
    """Adopt Burnwarden's cordon on `node`, which the incident lacks after a late write or a restore."""
    if decision.context.policy.dry_run:
        return
    incident = decision.incident
    if (cordon := incident.cordon) is None:
        reason = node.reason or "Found cordoned by Burnwarden"
        cordon = incident.cordon = Cordon(
            phase=CordonPhase.CORDONED, since=decision.now, reason=reason, cause="unknown"
        )
        incident.title = incident.title or f"{node.name} is cordoned by Burnwarden but had no incident"
    incident.escalations.pop(EscalationName.CORDON, None)
    incident.escalations.pop(EscalationName.SCHEDULABLE, None)
    cordon.blocked_reason = ""
    decision.add_timeline_entry("node", f"Adopted the existing cordon of incident {node.owner}")
    _end_outage(decision, cordon)
    _begin_outage(decision, cordon, is_cordoned=True)
    _mark_cordoned(decision, cordon)


def transfer_cordon(decision: Decision, owner: str) -> None:
    cordon = decision.incident.cordon
    assert cordon is not None
    decision.add_timeline_entry(
        "node", f"The cordon now belongs to {owner}, so Burnwarden will not remove it"
    )
    _cancel_cordon_work(decision, cordon)
    set_phase(decision, CordonPhase.EXTERNAL)


def request_again(decision: Decision) -> None:
    cordon = decision.incident.cordon
    assert cordon is not None
    _cancel_cordon_work(decision, cordon)
    cordon.released_by, cordon.was_down = "", False
    decision.incident.escalations.pop(EscalationName.SCHEDULABLE, None)
    reset_node_steps(decision.incident, NODE_STEP_KINDS - {StepKind.CORDON})
    set_phase(decision, CordonPhase.REQUESTED)


def accept_uncordon(decision: Decision, actor: str) -> None:
    """Accept an external uncordon, which overrides the firing alerts but clears no hardware fault."""
    incident, cordon = decision.incident, decision.incident.cordon
    assert cordon is not None
    alert_state.override_firing_alerts(decision, actor)
    message = "Uncordoned manually; the alerts now firing will not cordon it again"
    if not cordon.hardware or cordon.released_by:
        finish_cordon(decision, message, overruled_by=actor)
        return
    if cordon.outage:
        cordon.outage.overruled_by = actor
    _cancel_cordon_work(decision, cordon)
    cordon.requested_by = cordon.held_by = ""
    incident.approvals.clear()
    incident.escalations.clear()
    reset_node_steps(incident)
    set_phase(decision, CordonPhase.UNCORDONED)
    decision.add_timeline_entry("node", message)
    decision.update_notifications(message)
    decision.escalate_problem(
        EscalationName.SCHEDULABLE,
        f"{incident.subject} is schedulable with an unrepaired hardware fault ({cordon.reason}). "
        f"Run `burnwarden node hold {incident.subject}` to cordon it again, "
        f"or `burnwarden node release {incident.subject}` to clear the fault.",
    )


def mark_absent(decision: Decision) -> None:
    incident, cordon = decision.incident, decision.incident.cordon
    assert cordon is not None
    _cancel_cordon_work(decision, cordon)
    for name in (EscalationName.SCHEDULABLE, EscalationName.CORDON, EscalationName.IDLE):
        incident.escalations.pop(name, None)
    set_phase(decision, CordonPhase.ABSENT)
    message = (
        "The node was deleted. It will be cordoned if the same machine registers again. "
        f"If the machine is retired, run `burnwarden incident close {incident.id}`."
    )
    decision.add_timeline_entry("node", message)
    decision.update_notifications(message)


def reconcile_cordon(decision: Decision) -> None:
    """Apply the transitions that depend on the incident's state and not on an event."""
    incident, cordon, facts = decision.incident, decision.incident.cordon, decision.incident.node
    assert cordon is not None and facts is not None
    if not decision.context.policy.dry_run:
        if cordon.phase == CordonPhase.SIMULATED:
            request_again(decision)
        # A dry run and storage format 1 leave the flag unset.
        cordon.hardware = cordon.hardware or _has_hardware_runbook(decision, cordon)
    if cordon.phase == CordonPhase.ABSENT:
        decision.add_wait_reason("the machine to register again")
    if cordon.phase == CordonPhase.EXTERNAL and cordon.was_cordoned:
        # A controller uncordons without checking the fault. An operator who takes over is responsible for it.
        cordon.was_cordoned = facts.is_with_controller(decision.now)
        decision.schedule_recheck("planned work to uncordon the node")
    if facts.problem and cordon.phase in _UNADMITTED_PHASES:
        incident.cordon = None  # it was requested before the nodes had been listed
        reset_node_steps(incident)
    elif cordon.phase in (*_UNADMITTED_PHASES, CordonPhase.SIMULATED) and not _is_cordon_required(
        decision, cordon
    ):
        _withdraw_cordon(decision, cordon)
    elif cordon.rollout and cordon.phase in (CordonPhase.EXTERNAL, CordonPhase.FAILED):
        finish_cordon(decision, f"Rollout {cordon.rollout} could not cordon the node")
    elif cordon.phase == CordonPhase.BLOCKED and not (cordon.drill or cordon.rollout):
        _request_guard_override(decision, cordon)
    elif cordon.phase in (CordonPhase.CORDONED, CordonPhase.SIMULATED) and not cordon.drill:
        lemons.check_lemon(decision, cordon)


def _has_hardware_runbook(decision: Decision, cordon: Cordon) -> bool:
    runbooks = map(decision.context.runbooks.get, cordon.runbooks)
    return any(runbook and runbook.fault and runbook.fault.hardware for runbook in runbooks)


def _withdraw_cordon(decision: Decision, cordon: Cordon) -> None:
    incident = decision.incident
    lemons.mark_strike_uncontained(decision)
    if _has_only_nonlocal_causes(incident, cordon, decision.context):
        keep_hardware_tickets_open(incident, cordon)
        # The aggregate page that covered this fault no longer lists it.
        alert_groups.reset_steps(decision, set(incident.suppressed_steps))
        finish_cordon(
            decision, "The cordon was withdrawn, because cluster.value does not name its alerts' cluster"
        )
    elif any(
        alert.live and alert.silenced and alert.runbook in cordon.runbooks
        for alert in incident.alerts.values()
    ):
        finish_cordon(decision, "No cordon is requested while the alert is silenced")
    elif cordon.contains:
        finish_cordon(decision, "The fault has ended")
    else:
        finish_cordon(decision, "The fault ended before the node was cordoned")


def _request_guard_override(decision: Decision, cordon: Cordon) -> None:
    # No notification is sent here: the aggregate incident pages once for all blocked cordons.
    if (
        decision.request_approval(
            ApprovalName.CORDON, f"Cordon {decision.incident.subject} although {cordon.blocked_reason}?", None
        )
        is False
    ):
        actor = decision.incident.approvals[ApprovalName.CORDON].by
        alert_state.override_firing_alerts(decision, actor)
        keep_hardware_tickets_open(decision.incident, cordon)
        finish_cordon(decision, f"{actor} rejected the cordon")


def keep_hardware_tickets_open(incident: Incident, cordon: Cordon) -> None:
    """Ending a cordon request does not repair the hardware, so the tickets must outlive the incident."""
    for notification in incident.open_notifications:
        notification.keep_open |= cordon.hardware and notification.channel == "ticket"


def finish_cordon(decision: Decision, message: str, *, overruled_by: str = "") -> None:
    """Remove the incident's cordon, with its drain, health verification, approvals and escalations."""
    incident = decision.incident
    if (cordon := incident.cordon) is not None:
        if cordon.outage and overruled_by:
            cordon.outage.overruled_by = overruled_by
        _cancel_cordon_work(decision, cordon)
    incident.cordon = None
    incident.approvals.clear()
    incident.escalations.clear()
    reset_node_steps(incident)
    incident.detail = message
    decision.add_timeline_entry("node", message)


def reset_node_steps(incident: Incident, kinds: Collection[StepKind] = NODE_STEP_KINDS) -> None:
    """Allow the steps of `kinds` to run again for a fault that persists or returns."""
    reset_names = {key.encode() for key in incident.step_keys if key.kind in kinds}
    incident.steps = [name for name in incident.steps if name not in reset_names]


def _cancel_cordon_work(decision: Decision, cordon: Cordon) -> None:
    _end_outage(decision, cordon)
    decision.reschedule_now = bool(cordon.drain or cordon.verification)
    cordon.drain = cordon.verification = None
    decision.incident.escalations.pop(EscalationName.DRAIN, None)
    for name in (ApprovalName.DRAIN, ApprovalName.EVICT):  # the next drain affects different jobs
        decision.incident.approvals.pop(name, None)


def _begin_outage(decision: Decision, cordon: Cordon, *, is_cordoned: bool) -> None:
    alerts = [
        alert
        for alert in decision.incident.alerts.values()
        if alert.live and alert.runbook in cordon.runbooks
    ]
    cordon.outage = Outage(
        number=decision.allocate_sequence_number(),
        cause=cordon.cause,
        drill=bool(cordon.drill),
        dry_run=cordon.phase == CordonPhase.SIMULATED,
        fault_at=min((alert.starts_at for alert in alerts), default=decision.now),
        detected_at=min((alert.since for alert in alerts), default=decision.now),
        admitted_at=decision.now,
        started_at=decision.now if is_cordoned else None,
    )
    decision.record_period(cordon.outage)


def _end_outage(decision: Decision, cordon: Cordon) -> None:
    if cordon.outage is not None:
        cordon.outage.ended_at = decision.now
        decision.record_period(cordon.outage)
        cordon.outage = None
