"""Applies concurrent task events in shared transactions, so that a fleet-wide repair needs few commits."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from burnwarden.domain.audit import AuditEntry
from burnwarden.domain.errors import NotFoundError, RejectedError
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.events import Event
from burnwarden.domain.incidents.model import Incident
from burnwarden.runtime.batcher import Batcher
from burnwarden.store import audit
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork


class _PendingEvent(NamedTuple):
    incident_id: int
    event: Event
    audit_record: audit.RequestRecord | None  # of the request that reported the event


class EventBatcher:
    def __init__(self, incident_service: IncidentService) -> None:
        self._incident_service = incident_service
        self._batcher = Batcher(
            self._commit_events, is_item_error=lambda error: isinstance(error, RejectedError)
        )

    async def apply_event(self, incident_id: int, event: Event) -> Incident:
        """Return the incident after the commit, which also stores the current request's audit entry."""
        pending_event = _PendingEvent(incident_id, event, audit.get_current_record())
        if (incident := await self._batcher.submit_item(pending_event)) is None:
            raise NotFoundError(f"there is no incident {incident_id}")
        return incident

    async def _commit_events(self, pending_events: list[_PendingEvent]) -> list[Incident | None]:
        decisions_by_id, audit_entries = await self._incident_service.run_in_transaction(
            partial(_apply_events, pending_events)
        )
        for record, entry in audit_entries:
            record.committed_entry = entry
        return [
            decision.incident if (decision := decisions_by_id.get(pending.incident_id)) else None
            for pending in pending_events
        ]


async def _apply_events(
    pending_events: list[_PendingEvent], unit_of_work: UnitOfWork
) -> tuple[dict[int, Decision], list[tuple[audit.RequestRecord, AuditEntry]]]:
    events_by_incident_id: dict[int, list[Event]] = defaultdict(list)
    for pending in pending_events:
        events_by_incident_id[pending.incident_id].append(pending.event)
    decisions = await unit_of_work.apply_to_incidents(events_by_incident_id)
    decisions_by_id = {decision.incident.id: decision for decision in decisions}
    records = []
    for incident_id, _, record in pending_events:
        if record and (decision := decisions_by_id.get(incident_id)):
            record.note_decisions([decision])
            records.append(record)
    entries = await audit.save_entries(
        unit_of_work.connection, [(record.build_entry(), record.committed_entry) for record in records]
    )
    return decisions_by_id, list(zip(records, entries, strict=True))
