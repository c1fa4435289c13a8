"""The simulator's in-memory incident store, with the indexes that the service has in its database."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from burnwarden.domain.incidents.enums import RESERVING_PHASES, CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import BLOCKED_CORDONS
from burnwarden.domain.nodes.groups import RecentFault
from burnwarden.domain.nodes.guards import CordonRequest


class IncidentStore:
    """The indexes make the cost of one event independent of the number of open incidents."""

    def __init__(self) -> None:
        self.by_id: dict[int, Incident] = {}
        self.open_by_id: dict[int, Incident] = {}
        self.latest_by_key: dict[str, Incident] = {}
        self.cordon_requests: dict[int, CordonRequest] = {}  # by incident ID, as are the next two
        self.reserved_nodes: dict[int, str] = {}
        self.unwritten_nodes: dict[int, str] = {}  # admitted, and not yet cordoned
        self.guard_revision = 0  # incremented when one of those three changes
        self._blocked: dict[int, Incident] = {}
        self._recently_faulty: dict[int, Incident] = {}
        self._members_by_aggregate_id: dict[int, dict[int, Incident]] = defaultdict(dict)
        self._storm_ids_by_member_id: dict[int, set[int]] = defaultdict(set)
        self._group_id_by_member_id: dict[int, int] = {}
        self._changed_aggregate_ids: set[int] = set()

    def save_incident(self, incident: Incident) -> None:
        """Assign an ID to `incident` if it is new, and update every index."""
        if not incident.id:
            incident.id = len(self.by_id) + 1
            self.by_id[incident.id] = self.open_by_id[incident.id] = incident
            self.latest_by_key[incident.key] = incident
        if incident.closed_at is not None:
            self.open_by_id.pop(incident.id, None)
            for storm_id in self._storm_ids_by_member_id.pop(incident.id, ()):
                self._remove_member(storm_id, incident)
        if incident.node is None:
            return
        self._index_cordon(incident)
        if incident.node.domain and incident.node.faults:
            self._recently_faulty[incident.id] = incident
        if group_id := self._group_id_by_member_id.pop(incident.id, None):
            self._remove_member(group_id, incident)
        if incident.group and incident.closed_at is None:
            self._group_id_by_member_id[incident.id] = incident.group
            self._members_by_aggregate_id[incident.group][incident.id] = incident
            self._changed_aggregate_ids.add(incident.group)

    def add_storm_members(self, storm_id: int, member_ids: Iterable[int]) -> None:
        self._changed_aggregate_ids.add(storm_id)
        for member_id in member_ids:
            if member := self.open_by_id.get(member_id):
                self._members_by_aggregate_id[storm_id][member_id] = member
                self._storm_ids_by_member_id[member_id].add(storm_id)

    def list_members(self, aggregate: Incident) -> Collection[Incident]:
        members = (
            self._blocked
            if aggregate.kind == IncidentKind.BLOCKED
            else self._members_by_aggregate_id[aggregate.id]
        )
        return members.values()

    def pop_changed_aggregates(self) -> list[Incident]:
        """Return the open aggregate incidents whose members may have changed since the previous call."""
        blocked_incident = self.latest_by_key.get(BLOCKED_CORDONS.key)
        if blocked_incident and blocked_incident.closed_at is None:
            self._changed_aggregate_ids.add(blocked_incident.id)
        if not self._changed_aggregate_ids:
            return []
        incident_ids, self._changed_aggregate_ids = sorted(self._changed_aggregate_ids), set()
        return [
            self.open_by_id[incident_id] for incident_id in incident_ids if incident_id in self.open_by_id
        ]

    def list_recent_faults(self, since: float) -> list[RecentFault]:
        """`since` must never decrease, because older faults are dropped from the index."""
        self._recently_faulty = {
            incident_id: incident
            for incident_id, incident in self._recently_faulty.items()
            if incident.node and any(fault.detected_at > since for fault in incident.node.faults)
        }
        return [
            RecentFault(incident.id, incident.node.domain, incident.group)
            for incident in self._recently_faulty.values()
            if incident.node and incident.cordon and not incident.cordon.drill
        ]

    def _remove_member(self, aggregate_id: int, member: Incident) -> None:
        del self._members_by_aggregate_id[aggregate_id][member.id]
        self._changed_aggregate_ids.add(aggregate_id)

    def _index_cordon(self, incident: Incident) -> None:
        cordon, request = incident.cordon, None
        phase = cordon.phase if cordon else None
        is_blocked = phase == CordonPhase.BLOCKED
        if cordon and (is_blocked or phase == CordonPhase.REQUESTED):
            request = CordonRequest(
                incident.id, incident.subject, incident.urgency, is_blocked, cordon.blocked_reason
            )
        _update_index(self._blocked, incident.id, incident if is_blocked and not incident.drill else None)
        self.guard_revision += (
            _update_index(self.cordon_requests, incident.id, request)
            | _update_index(
                self.reserved_nodes, incident.id, incident.subject if phase in RESERVING_PHASES else None
            )
            | _update_index(
                self.unwritten_nodes,
                incident.id,
                incident.subject if phase == CordonPhase.CORDONING else None,
            )
        )


def _update_index[T](index: dict[int, T], incident_id: int, value: T | None) -> bool:
    """Store `value`, or delete the entry if it is None. Return whether `index` changed."""
    if index.get(incident_id) == value:
        return False
    if value is None:
        del index[incident_id]
    else:
        index[incident_id] = value
    return True
