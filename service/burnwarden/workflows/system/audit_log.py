"""Completes, limits, lists and expires the entries of the audit log.

`Database.write` stores a request's entry in the transaction of its change. This module adds the response
status afterwards, and stores the entries of requests that committed nothing.
"""

import asyncio
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

import structlog
from msgspec import structs

from burnwarden.domain.audit import (
    ANONYMOUS,
    AuditEntry,
    AuditFilter,
    AuditOutcome,
    RefusalLimiter,
)
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.units import HOUR
from burnwarden.runtime.batcher import Batcher
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import audit
from burnwarden.store.audit import RequestRecord, use_record
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

__all__ = ["AuditLog", "RequestRecord", "use_record"]

log = structlog.get_logger()
# For each actor, replica and hour. Further refusals share one entry.
MAX_PERSONAL_REFUSALS = 1000
MAX_UNATTENDED_REFUSALS = 100  # of anonymous clients, and of the tokens that programs use
MAX_STORED_ANONYMOUS_REFUSALS = 20_000
_PROGRAM_ROLES = ("webhook", "jobs")
_MAX_NODES_OF_REFUSAL = 100
_WRITE_TIMEOUT_SECONDS = 2.0  # after this time the response is sent, and the write continues
_FLUSH_INTERVAL_SECONDS = 10.0


class _PendingEntry(NamedTuple):
    entry: AuditEntry
    committed_entry: AuditEntry | None
    incident_id: int | None


class AuditLog:
    def __init__(
        self, db: Database, context_provider: DecisionContextProvider, supervisor: TaskSupervisor
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._supervisor = supervisor
        self._limiter = RefusalLimiter()
        self._unflushed_counts: Counter[str] = Counter()  # of refusals above the limit, by actor
        self._summaries_by_actor: dict[str, AuditEntry] = {}
        self._flush_lock = asyncio.Lock()
        # Refusals need no credential, so they may use only one connection, and delay no command's entry.
        self._command_batcher, self._refusal_batcher = (
            Batcher(self._save_entries, is_item_error=_is_content_error) for _ in range(2)
        )

    def start(self, scheduler: Scheduler) -> None:
        self._supervisor.run_on_wakeup("audit", self.flush_summaries, poll_seconds=_FLUSH_INTERVAL_SECONDS)
        self._supervisor.add_shutdown_hook(self._flush_before_shutdown)
        every = self._context_provider.settings.retention.every
        scheduler.schedule_periodic("audit retention", every, self.delete_expired)

    async def finish_entry(
        self, entry: AuditEntry, committed_entry: AuditEntry | None = None, incident_id: int | None = None
    ) -> None:
        """Store the final `entry`, with the node of `incident_id`. A database outage raises no error."""
        batcher = self._command_batcher
        if entry.outcome in (AuditOutcome.REFUSED, AuditOutcome.FAILED) and committed_entry is None:
            is_personal = entry.actor != ANONYMOUS and entry.role not in _PROGRAM_ROLES
            limit = MAX_PERSONAL_REFUSALS if is_personal else MAX_UNATTENDED_REFUSALS
            if not self._limiter.admit_refusal(entry.actor, entry.at, limit):
                self._unflushed_counts[entry.actor] += 1
                return
            entry = structs.replace(entry, nodes=frozenset(sorted(entry.nodes)[:_MAX_NODES_OF_REFUSAL]))
            batcher = self._refusal_batcher
        pending_entry = _PendingEntry(entry, committed_entry, incident_id)
        write = self._supervisor.spawn_task("audit", partial(_write_entry, batcher, pending_entry))
        await asyncio.wait([write], timeout=_WRITE_TIMEOUT_SECONDS)

    async def _save_entries(self, pending_entries: list[_PendingEntry]) -> list[AuditEntry]:
        async def save_entries(connection: Connection) -> list[AuditEntry]:
            changes = []
            for entry, committed_entry, incident_id in pending_entries:
                nodes = await audit.list_incident_nodes(connection, incident_id) if incident_id else ()
                changes.append((structs.replace(entry, nodes=entry.nodes.union(nodes)), committed_entry))
            return await audit.save_entries(connection, changes)

        return await self._db.write(save_entries)

    async def flush_summaries(self) -> None:
        """Add the refusals above the limit to their actor's summary entry, of which there is one per hour."""
        async with self._flush_lock:
            now = time.time()
            for actor, count in list(self._unflushed_counts.items()):
                previous = self._summaries_by_actor.get(actor)
                if previous and previous.at // HOUR == now // HOUR:
                    summary = structs.replace(previous, request_count=previous.request_count + count)
                else:
                    previous, summary = None, _build_summary(actor, now, count)
                self._summaries_by_actor[actor] = await self._db.write(
                    partial(audit.save_entry, entry=summary, previous=previous)
                )
                self._unflushed_counts -= Counter({actor: count})

    async def _flush_before_shutdown(self) -> None:
        flush = self._supervisor.spawn_task("audit", self.flush_summaries)
        await asyncio.wait([flush], timeout=_WRITE_TIMEOUT_SECONDS)

    async def find_entries(
        self, filters: AuditFilter, before: int | None, limit: int
    ) -> tuple[list[AuditEntry], int]:
        """Return one page, newest first, and the total number of matches."""
        if filters.node:
            filters = structs.replace(filters, node=self.resolve_node_name(filters.node))
        async with self._db.read() as connection:
            return await audit.list_entries(connection, filters, before, limit)

    def resolve_node_name(self, name: str) -> str:
        """Return the cluster's name for the node that `name` identifies, or else `name`."""
        fleet = self._context_provider.fleet
        candidates = fleet.find_candidates(name) if fleet else ()
        return candidates[0] if len(candidates) == 1 else name

    async def delete_expired(self) -> None:
        before = time.time() - self._context_provider.settings.retention.audit
        delete_batch = partial(
            audit.delete_expired_batch, before=before, anonymous_limit=MAX_STORED_ANONYMOUS_REFUSALS
        )
        while await self._db.write(delete_batch):
            pass


async def _write_entry(batcher: Batcher[_PendingEntry, AuditEntry], pending_entry: _PendingEntry) -> None:
    try:
        await batcher.submit_item(pending_entry)
    except UnavailableError as error:
        fields = structs.asdict(pending_entry.entry) | {"nodes": sorted(pending_entry.entry.nodes)}
        log.warning("an audit entry could not be stored", error=str(error), entry=fields)


def _is_content_error(error: Exception) -> bool:
    """Whether one entry can have caused `error`, as opposed to a database outage."""
    return not isinstance(error, UnavailableError) or error.by_content


def _build_summary(actor: str, now: float, count: int) -> AuditEntry:
    detail = "the refused requests above this hour's limit, which have no entries of their own"
    return AuditEntry(at=now, actor=actor, outcome=AuditOutcome.REFUSED, detail=detail, request_count=count)
