"""Incidents that contain no alerts: system incidents and aggregate incidents."""

from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import MemberCountUpdated, SystemIncidentRaised
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.steps.kinds import StepKey, StepKind
from burnwarden.domain.units import HOUR

_STEP_GROUP = "report"  # stored in `Incident.steps`; these incidents have no alert group
MEMBER_COUNT_INTERVAL_SECONDS = 300.0  # each update is a comment or a chat message
GATHER_SECONDS = 3.0  # an aggregate incident's first notification waits this long for more members
_COMMIT_MARGIN_SECONDS = 1.0  # a member that joins later may commit after that notification is built
_REPAGE_AFTER_SECONDS = (
    HOUR  # after this, the page for blocked cordons has been handled, and updates go unseen
)


def apply_system_incident(decision: Decision, event: SystemIncidentRaised) -> None:
    incident = decision.incident
    has_changed = incident.title != event.title
    incident.title, incident.detail, incident.severity = event.title, event.detail, event.severity
    message = f"{event.title}. {event.detail}" if event.detail else event.title
    if has_changed:
        decision.add_timeline_entry("reported", message)
    if (step := StepKey(_STEP_GROUP, StepKind(event.channel), 1).encode()) not in incident.steps:
        incident.steps.append(step)
        decision.notify(
            event.channel,
            message,
            to=event.to,
            owner=event.owner,
            include=event.include,
            keep_open=event.keep_open,
        )
    elif (
        incident.kind == IncidentKind.GROUP
        and decision.now - incident.grew_at >= decision.context.policy.groups.window
    ):
        decision.notify("page", f"The problem has recurred. {message}", topic=f"page-{decision.now:.0f}")
    elif incident.kind == IncidentKind.STORM:
        if decision.now >= incident.opened_at + GATHER_SECONDS - _COMMIT_MARGIN_SECONDS:
            incident.grew_at = decision.now  # reset to 0 when the growth has been notified
    elif has_changed:
        decision.update_notifications(message)
    if incident.kind == IncidentKind.GROUP:
        incident.grew_at = decision.now
    for notification in incident.open_notifications:
        notification.keep_open |= event.keep_open
    _notify_added_pagers(decision)


def _notify_added_pagers(decision: Decision) -> None:
    """An aggregate page replaces its members' pages, so a newly configured pager needs it too."""
    incident, context = decision.incident, decision.context
    if incident.kind not in (IncidentKind.GROUP, IncidentKind.BLOCKED) or context.policy.dry_run:
        return
    paged = {
        notification.destination
        for notification in incident.open_notifications
        if notification.channel == "page"
    }
    if added := [
        destination for destination in context.routes.choose_destinations("page") if destination not in paged
    ]:
        decision.notify("page", f"{incident.title}. {incident.detail}", to=added)


def is_member_count_due(incident: Incident, now: float) -> bool:
    return now - incident.counted_at >= MEMBER_COUNT_INTERVAL_SECONDS or _is_storm_growth_due(incident, now)


def _is_storm_growth_due(incident: Incident, now: float) -> bool:
    """The interval doubles up to `MEMBER_COUNT_INTERVAL_SECONDS`, to stay within rate limits."""
    interval = min(
        max(incident.counted_at - incident.opened_at, GATHER_SECONDS), MEMBER_COUNT_INTERVAL_SECONDS
    )
    return (
        incident.kind == IncidentKind.STORM and incident.grew_at > 0 and now - incident.counted_at >= interval
    )


def _notify_storm_growth(decision: Decision, member_count: int) -> None:
    """Send the update as `ActionVerb.OPEN`, because a pager does not support `UPDATE`."""
    incident = decision.incident
    message = f"More alerts joined the storm. Open incidents: {member_count}."
    for notification in list(incident.open_notifications):
        decision.notify(
            notification.channel, message, to=(notification.destination,), topic=notification.topic
        )
    incident.members, incident.counted_at, incident.grew_at = member_count, decision.now, 0


def apply_member_count(decision: Decision, event: MemberCountUpdated) -> None:
    incident = decision.incident
    if event.members == 0:
        incident.members = 0
        decision.close_incident(
            "No cordon is blocked any more"
            if incident.kind == IncidentKind.BLOCKED
            else "All of its member incidents have closed"
        )
    elif _is_storm_growth_due(incident, decision.now):
        _notify_storm_growth(decision, event.members)
    elif decision.now - incident.counted_at >= MEMBER_COUNT_INTERVAL_SECONDS:
        _notify_added_pagers(decision)
        has_grown = incident.kind == IncidentKind.BLOCKED and event.members > incident.members
        if has_grown and incident.members and decision.now - incident.grew_at >= _REPAGE_AFTER_SECONDS:
            message = f"More cordons are blocked, {event.members} in all. {incident.detail}"
            decision.add_timeline_entry("reported", message)
            decision.notify("page", message, topic=f"page-{decision.now:.0f}")
        elif incident.members not in (0, event.members):
            decision.update_notifications(f"Open member incidents: {event.members}")
        if has_grown:
            incident.grew_at = decision.now
        incident.members, incident.counted_at = event.members, decision.now
