"""Associates notifications with alert groups: an incident's alerts that have the same name and runbook.

Each group runs its runbook's steps independently and has its own page. A node's groups share one ticket,
which tracks the node's repair.
"""

import zlib
from collections.abc import Collection, Sequence

from burnwarden.domain.incidents import occurrences
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import AlertRecord, GroupUpdates, Incident
from burnwarden.domain.steps.kinds import NOTIFICATION_STEP_KINDS, StepKind
from burnwarden.domain.units import MINUTE, format_duration

# Without a limit, one growing group could use up a pager's rate limit and delay every other page.
_UPDATE_BURST, _UPDATE_INTERVAL_SECONDS = 8, MINUTE
_MAX_NAME_LENGTH = 100
_MAX_LISTED_ALERTS = 10


def assign_group(incident: Incident, record: AlertRecord) -> None:
    """Set `record.step_prefix`. The first alert name that uses a runbook needs none."""
    name, is_runbook_used = record.name, False
    for other in incident.alerts.values():
        if other.runbook == record.runbook and other.drill == record.drill:
            if other.name == name:
                record.step_prefix = other.step_prefix
                return
            is_runbook_used = True
    if is_runbook_used:
        checksum = f"{zlib.crc32(name.encode()):08x}" if len(name) > _MAX_NAME_LENGTH else ""
        record.step_prefix = f"{name[:_MAX_NAME_LENGTH]}{checksum}/"


def add_firing_alert(decision: Decision, record: AlertRecord, *, was_flapping: bool) -> None:
    """Make `record` grow its group's open notifications, or replace them if the group had ended."""
    incident, group = decision.incident, record.group
    record.awaits_steps = True
    if not (step_keys := [key for key in incident.step_keys if key.group == group]):
        return
    record.awaits_update = True
    if was_flapping or any(
        other is not record and other.group == group and is_active(decision, other)
        for other in incident.alerts.values()
    ):
        return
    # The previous page may have been acknowledged, so a trigger on its key would alert nobody.
    kinds = {StepKind.PAGE} if incident.kind == IncidentKind.NODE else set(NOTIFICATION_STEP_KINDS)
    if incident.cordon is None:
        kinds.add(StepKind.CORDON)  # it pages if the alert identifies no node
    reset_steps(decision, {key.encode() for key in step_keys if key.kind in kinds})
    resolve_ended_notifications(decision, f"{record.name} ended, and has a new notification for its return")


def is_active(decision: Decision, record: AlertRecord) -> bool:
    """Whether `record` keeps its group's notifications open."""
    return record.live or occurrences.is_flapping(record, decision.context)


def reset_steps(decision: Decision, steps: Collection[str]) -> None:
    """Allow `steps` to be taken again."""
    incident = decision.incident
    incident.steps = [step for step in incident.steps if step not in steps]
    incident.suppressed_steps = [step for step in incident.suppressed_steps if step not in steps]


def resolve_ended_notifications(decision: Decision, message: str) -> None:
    """Resolve each notification whose causes are no longer a taken step or an escalation."""
    incident = decision.incident
    for notification in tuple(incident.open_notifications):
        if not notification.causes:
            continue
        notification.causes = [
            cause for cause in notification.causes if cause in incident.steps or cause in incident.escalations
        ]
        if not notification.causes:
            decision.resolve_notifications(message, [notification])


def take_unannounced_alerts(decision: Decision, alerts: Sequence[AlertRecord]) -> list[AlertRecord]:
    """Return the firing `alerts` that joined their group since its last update, if the rate limit allows."""
    if not (unannounced := [alert for alert in alerts if alert.awaits_update and alert.live]):
        return []
    updates = decision.incident.group_updates.setdefault(unannounced[0].group, GroupUpdates())
    if updates.count >= _UPDATE_BURST and decision.now < updates.sent_at + _UPDATE_INTERVAL_SECONDS:
        decision.schedule_wakeup(updates.sent_at + _UPDATE_INTERVAL_SECONDS)
        return []
    updates.count, updates.sent_at = updates.count + 1, decision.now
    for alert in unannounced:
        alert.awaits_update = False
    return unannounced


def describe_growth(alerts: Sequence[AlertRecord]) -> str:
    listed = "; ".join(format_labels(alert) for alert in alerts[:_MAX_LISTED_ALERTS])
    omitted_count = len(alerts) - _MAX_LISTED_ALERTS
    remainder = f"; and {omitted_count} more" if omitted_count > 0 else ""
    verb = "is firing again" if all(alert.occurrence_count > 1 for alert in alerts) else "is also firing"
    return f"{alerts[0].name[:200]} {verb}{f' for {listed}' if listed else ''}{remainder}"


def describe_flapping(decision: Decision, record: AlertRecord) -> str:
    """Return a sentence to append to a notification's reason, or "" if `record` is not flapping."""
    if not occurrences.is_flapping(record, decision.context):
        return ""
    quiet_for = format_duration(decision.context.policy.flapping.quiet_for)
    return (
        f". The alert is flapping ({record.occurrence_count} occurrences), "
        f"so its notifications stay open until it has not fired for {quiet_for}"
    )


def format_labels(record: AlertRecord) -> str:
    return ", ".join(f"{name}={value[:200]}" for name, value in record.labels.items() if name != "alertname")
