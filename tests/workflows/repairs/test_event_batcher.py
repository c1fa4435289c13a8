"""Concurrent task events share a transaction, and each request keeps its own error and audit entry."""

import asyncio
from types import SimpleNamespace

from burnwarden.domain.audit import AuditEntry, AuditFilter
from burnwarden.domain.errors import RejectedError
from burnwarden.store import audit
from burnwarden.workflows.repairs.event_batcher import EventBatcher


class RecordingService:
    def __init__(self, db):
        self._db = db
        self.committed_batches = []

    async def run_in_transaction(self, operation):
        return await self._db.write(
            lambda connection: operation(
                SimpleNamespace(connection=connection, apply_to_incidents=self._apply_to_incidents)
            )
        )

    async def _apply_to_incidents(self, events_by_incident_id):
        if ["invalid"] in events_by_incident_id.values():
            raise RejectedError("invalid")
        self.committed_batches.append(list(events_by_incident_id))
        return [
            SimpleNamespace(
                incident=SimpleNamespace(id=incident_id, node=True, subject=f"gpu-{incident_id}"),
                entries=[SimpleNamespace(actor="")],
            )
            for incident_id in events_by_incident_id
        ]


async def apply_concurrently(db, *events):
    """Return each request's committed audit entry or its error, and the incident IDs of each commit."""

    async def serve_request(incident_id, event):
        record = audit.RequestRecord(lambda: AuditEntry(at=0, actor=f"task {incident_id}"))
        with audit.use_record(record):
            assert (await batcher.apply_event(incident_id, event)).id == incident_id
        return record.committed_entry

    batcher = EventBatcher(service := RecordingService(db))
    calls = (serve_request(index, event) for index, event in enumerate(events))
    return await asyncio.gather(*calls, return_exceptions=True), service.committed_batches


async def test_concurrent_events_share_a_commit_that_has_an_audit_entry_for_each_request(db):
    entries, batches = await apply_concurrently(db, *["valid"] * 3)

    assert batches == [[0, 1, 2]]
    assert [(entry.actor, entry.nodes) for entry in entries] == [
        (f"task {index}", {f"gpu-{index}"}) for index in range(3)
    ]
    async with db.read() as connection:
        assert await audit.list_entries(connection, AuditFilter(), None, 10) == (entries[::-1], 3)


async def test_a_rejected_event_fails_only_its_own_caller(db):
    results, batches = await apply_concurrently(db, "valid", "valid", "invalid", "valid")

    assert isinstance(results[2], RejectedError)
    assert batches == [[0], [1], [3]]
