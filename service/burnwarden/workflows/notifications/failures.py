"""Opens an incident for a failing destination, notifies the others, and closes it after a delivery."""

from collections.abc import Sequence

from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentCleared, SystemIncidentRaised
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.notifications.model import Channel, Section
from burnwarden.store import incidents, notification_actions, outbox
from burnwarden.store.database import Connection
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

_SUBJECT_PREFIX = "destination/"
_MAX_LISTED_ACTIONS = 50
# By the failing channel, in order of preference. The pager is last, unless pages are failing.
_FALLBACK_CHANNELS: dict[Channel, Sequence[Channel]] = {
    "page": ("page", "notify", "ticket"),
    "ticket": ("ticket", "notify", "page"),
    "notify": ("notify", "ticket", "page"),
}


def _build_subject(destination: str) -> Subject:
    return Subject(IncidentKind.SYSTEM, _SUBJECT_PREFIX + destination)


async def report_failure(unit_of_work: UnitOfWork, destination: str, channel: Channel, error: str) -> None:
    detail = f"{error}. Run `burnwarden actions --state pending` to list the waiting deliveries."
    await _raise_incident(
        unit_of_work, destination, channel, f"Deliveries to {destination} are failing", detail
    )


async def report_removal(unit_of_work: UnitOfWork, destination: str) -> None:
    title = f"Destination {destination} is not configured, so its pages and tickets stay open"
    detail = (
        f"Resolve everything that Burnwarden opened in {destination} manually. "
        "If you add it to `destinations` again, Burnwarden resolves its pages."
    )
    await _raise_incident(unit_of_work, destination, "ticket", title, detail)


async def _raise_incident(
    unit_of_work: UnitOfWork, destination: str, channel: Channel, title: str, detail: str
) -> None:
    """Notify the other destinations, on `channel` or else on the first fallback that one of them handles."""
    others = NotificationRoutes(
        [route for route in unit_of_work.context.routes.all if route.name != destination]
    )
    channel = next(
        (fallback for fallback in _FALLBACK_CHANNELS[channel] if others.choose_destinations(fallback)),
        channel,
    )
    event = SystemIncidentRaised(
        title=title,
        detail=detail,
        channel=channel,
        severity="critical",
        to=others.choose_destinations(channel),
    )
    await unit_of_work.apply_to_subjects({_build_subject(destination): [event]})


async def clear_failure(unit_of_work: UnitOfWork, destination: str, previous_names: Sequence[str]) -> None:
    """Closes the failure incident after a successful delivery, unless another delivery is still failing."""
    connection, queue = unit_of_work.connection, outbox.get_destination_queue(destination)
    subjects = {subject.key: subject for subject in map(_build_subject, (destination, *previous_names))}
    for key, loaded in (await incidents.load_latest(connection, subjects.keys())).items():
        if loaded.incident.closed_at is not None or await notification_actions.has_retrying_actions(
            connection, queue, except_incident_id=loaded.incident.id
        ):
            continue
        undelivered = await _list_undelivered(connection, destination)
        if not any(row.failures and incident.closed_at is None for row, incident in undelivered):
            await unit_of_work.apply_to_subjects(
                {subjects[key]: [SystemIncidentCleared(f"{destination} accepts deliveries again")]}
            )


def is_delivery_failure(incident: Incident) -> bool:
    return incident.kind == IncidentKind.SYSTEM and incident.subject.startswith(_SUBJECT_PREFIX)


async def list_undelivered_section(connection: Connection, failure: Incident) -> Section:
    undelivered = await _list_undelivered(connection, failure.subject.removeprefix(_SUBJECT_PREFIX))
    lines = [
        f"{row.action.kind}: {incident.title} (incident {incident.id}, action {row.id})"
        for row, incident in undelivered
    ]
    hint = "Pages, tickets and resolutions are retried. Retry others with: burnwarden actions --retry ACTION"
    return Section("Not delivered", [*lines, hint] if lines else [])


async def _list_undelivered(
    connection: Connection, destination: str
) -> list[tuple[outbox.ActionRecord, Incident]]:
    rows = await outbox.list_undelivered(
        connection, outbox.get_destination_queue(destination), _MAX_LISTED_ACTIONS
    )
    incidents_by_id = await incidents.load_by_id(connection, {row.incident_id for row in rows})
    pairs = [
        (row, incidents_by_id[row.incident_id].incident) for row in rows if row.incident_id in incidents_by_id
    ]
    return [
        (row, incident) for row, incident in pairs if not (row.action.drill or is_delivery_failure(incident))
    ]
