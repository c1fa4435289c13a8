"""Plans the updates of an aggregate incident from the state of its members."""

from collections.abc import Collection

from burnwarden.domain.incidents import releases
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import Event, GroupReady, MemberCountUpdated
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.system_incidents import is_member_count_due


def plan_aggregate_updates(
    aggregate: Incident, members: Collection[Incident], member_count: int, now: float
) -> dict[int, list[Event]]:
    """Return the events to apply, by incident ID.

    `members` is read only for a group. Unless `is_member_count_due`, only whether `member_count` is zero
    matters, so a caller can skip an expensive count.
    """
    events_by_incident_id: dict[int, list[Event]] = {}
    if aggregate.kind == IncidentKind.GROUP and releases.is_group_ready(members):
        events_by_incident_id = {member.id: [GroupReady()] for member in members if releases.is_ready(member)}
    if member_count == 0 or is_member_count_due(aggregate, now):
        events_by_incident_id[aggregate.id] = [MemberCountUpdated(member_count)]
    return events_by_incident_id
