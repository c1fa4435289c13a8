"""Expires the steps of alert groups that have ended while their incident stays open.

One alert can keep an incident open for weeks. The notifications of the other alerts must resolve with
those alerts, and must open again if they return.
"""

from burnwarden.domain.incidents import alert_groups, occurrences
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import CordonPhase, EscalationName
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.units import format_duration


def expire_steps(decision: Decision) -> None:
    incident = decision.incident
    if incident.cordon is None:
        incident.group = None  # the node's next fault is independent of that shared cause
    elif incident.cordon.phase == CordonPhase.RELEASING:
        for alert in incident.alerts.values():
            if alert.ended_at is not None:
                alert.occurrence_count = 0  # the release is stronger evidence than a period without alerts
    for alert in incident.alerts.values():
        if not alert.live:
            _expire_inactive_groups(decision)
            break
    alert_groups.resolve_ended_notifications(
        decision, "The cause of this notification has ended; the incident stays open"
    )


def wait_for_flapping_alerts(decision: Decision) -> bool:
    """Schedule the end of flap damping. Return whether an ended alert still keeps the incident open."""
    incident, quiet_for = decision.incident, decision.context.policy.flapping.quiet_for
    end_times = [
        alert.ended_at
        for alert in incident.alerts.values()
        if alert.ended_at is not None and occurrences.is_flapping(alert, decision.context)
        if any(key.group == alert.group for key in incident.step_keys)
    ]
    if end_times:
        decision.add_wait_reason(
            f"a flapping alert to stay resolved for {format_duration(quiet_for)}", min(end_times) + quiet_for
        )
    return bool(end_times)


def _expire_inactive_groups(decision: Decision) -> None:
    incident = decision.incident
    cordon_runbooks = incident.cordon.runbooks if incident.cordon else ()
    active_groups = {
        alert.group
        for alert in incident.alerts.values()
        if alert.runbook in cordon_runbooks or alert_groups.is_active(decision, alert)
    }.union(cordon_runbooks)
    alert_groups.reset_steps(
        decision, {key.encode() for key in incident.step_keys if key.group not in active_groups}
    )
    for group in incident.group_updates.keys() - active_groups:
        del incident.group_updates[group]
    if not any(key.kind == StepKind.CORDON for key in incident.step_keys):
        incident.escalations.pop(EscalationName.UNIDENTIFIED_NODE, None)
