"""The audit entry's transaction, the limit on refusals, and retention, on both databases."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from burnwarden.config.settings import Settings
from burnwarden.domain.audit import AuditEntry, AuditFilter, AuditOutcome
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.units import DAY
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store.schedule_ticks import claim_tick
from burnwarden.workflows.system import audit_log as audit_log_module
from burnwarden.workflows.system.audit_log import AuditLog, RequestRecord, use_record


@pytest.fixture
def audit_log(db):
    return AuditLog(db, SimpleNamespace(settings=Settings(), fleet=None), TaskSupervisor(db.listen))


async def list_entries(audit_log, **filters):
    return (await audit_log.find_entries(AuditFilter(**filters), None, 1000))[0]


async def test_entry_commits_and_rolls_back_with_the_change(db, audit_log):
    async def write_change(connection):
        await claim_tick(connection, "example", 1)

    async def reject_change(connection):
        await write_change(connection)
        raise RejectedError("no")

    with use_record(RequestRecord(lambda: AuditEntry(at=1, actor="sre", nodes=frozenset({"gpu-1"})))):
        with pytest.raises(RejectedError):
            await db.write(reject_change)
        await asyncio.create_task(db.write(write_change))  # background work is not the request's change
        assert await list_entries(audit_log) == []
        await db.write(write_change)
        await db.write(write_change)
    assert [entry.actor for entry in await list_entries(audit_log, node="gpu-1")] == ["sre"]


async def test_anonymous_refusals_above_the_limit_share_one_entry(audit_log, monkeypatch):
    monkeypatch.setattr(audit_log_module, "MAX_UNATTENDED_REFUSALS", 3)
    for _ in range(1000):
        await audit_log.finish_entry(AuditEntry(at=1, outcome=AuditOutcome.REFUSED))
    await audit_log.finish_entry(AuditEntry(at=1, actor="sre", outcome=AuditOutcome.REFUSED))
    await audit_log.flush_summaries()
    counts = [(entry.actor, entry.request_count) for entry in await list_entries(audit_log)]
    assert counts == [("", 997), ("sre", 1), ("", 1), ("", 1), ("", 1)]


async def test_retention_deletes_old_entries_and_surplus_anonymous_refusals(audit_log, monkeypatch):
    monkeypatch.setattr(audit_log_module, "MAX_STORED_ANONYMOUS_REFUSALS", 1)
    for reason, age_days in (("expired", 401), ("kept", 399)):
        await audit_log.finish_entry(AuditEntry(at=time.time() - age_days * DAY, actor="sre", reason=reason))
    for reason in ("surplus", "newest"):
        await audit_log.finish_entry(AuditEntry(at=time.time(), reason=reason, outcome=AuditOutcome.REFUSED))
    await audit_log.delete_expired()
    assert [entry.reason for entry in await list_entries(audit_log)] == ["newest", "kept"]
