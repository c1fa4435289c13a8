"""The audit log's queries, and the request-scoped record that `Database.write` adds to its transactions."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import msgspec
from msgspec import structs
from sqlalchemy import ColumnElement, Row, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from burnwarden.domain.audit import ANONYMOUS, AuditEntry, AuditFilter, AuditOutcome
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import SYSTEM
from burnwarden.store import dialect
from burnwarden.store.audit_tables import audit_entries, audit_nodes
from burnwarden.store.tables import incidents

_DELETE_BATCH_SIZE = 500
_c = audit_entries.c
_VALUE_COLUMNS = tuple(column.name for column in _c if column is not _c.id)
_INSERT = audit_entries.insert().returning(_c.id, sort_by_parameter_order=True)


class RequestRecord:
    """The audit entry of the request that the current task is serving."""

    def __init__(self, describe_request: Callable[[], AuditEntry]) -> None:
        """`describe_request` is called at each write, because the caller is identified after this call."""
        self._describe_request = describe_request
        self.task = asyncio.current_task()
        self.changed_nodes: set[str] = set()
        self.timeline_actor = ANONYMOUS  # names the caller of a route that verifies its own credential
        self.committed_entry: AuditEntry | None = None

    def note_decisions(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            if decision.entries and decision.incident.node:
                self.changed_nodes.add(decision.incident.subject)
            actors = (entry.actor for entry in decision.entries if entry.actor != SYSTEM)
            self.timeline_actor = next(actors, self.timeline_actor)

    def build_entry(self) -> AuditEntry:
        entry = self._describe_request()
        return structs.replace(
            entry, actor=entry.actor or self.timeline_actor, nodes=entry.nodes | self.changed_nodes
        )

    async def save_entry(self, connection: AsyncConnection) -> AuditEntry:
        """Assign the result to `committed_entry` once the transaction has committed."""
        return await save_entry(connection, self.build_entry(), self.committed_entry)


_current_record: ContextVar[RequestRecord | None] = ContextVar("audit record", default=None)


@contextmanager
def use_record(record: RequestRecord) -> Iterator[None]:
    """Add `record` to this task's write transactions."""
    with _current_record.set(record):
        yield


def get_current_record() -> RequestRecord | None:
    # A background task inherits the context of the request that started it, but is no part of it.
    record = _current_record.get()
    return record if record is not None and record.task is asyncio.current_task() else None


async def save_entry(
    connection: AsyncConnection, entry: AuditEntry, previous: AuditEntry | None = None
) -> AuditEntry:
    """Insert `entry`, or replace the stored entry `previous` with it. Nodes are only ever added."""
    return (await save_entries(connection, [(entry, previous)]))[0]


async def save_entries(
    connection: AsyncConnection, changes: Sequence[tuple[AuditEntry, AuditEntry | None]]
) -> list[AuditEntry]:
    """Like `save_entry` for each (entry, previous) pair, in at most three statements."""
    new_rows = [_build_values(entry) for entry, previous in changes if previous is None]
    new_ids = iter((await connection.scalars(_INSERT, new_rows)).all() if new_rows else ())
    updated_rows = [(previous.id, *_build_values(entry).values()) for entry, previous in changes if previous]
    await dialect.update_many(connection, audit_entries, ("id", *_VALUE_COLUMNS), updated_rows)
    saved_entries, node_rows = [], []
    for entry, previous in changes:
        entry_id, stored_nodes = (previous.id, previous.nodes) if previous else (next(new_ids), frozenset())
        node_rows += [(entry_id, node) for node in entry.nodes - stored_nodes]
        saved_entries.append(structs.replace(entry, id=entry_id, nodes=entry.nodes | stored_nodes))
    await dialect.insert_many(connection, audit_nodes, ("entry_id", "node"), node_rows)
    return saved_entries


def _build_values(entry: AuditEntry) -> dict[str, Any]:
    values = structs.asdict(entry) | {"parameters": msgspec.json.encode(entry.parameters).decode()}
    return {name: values[name] for name in _VALUE_COLUMNS}


async def list_incident_nodes(connection: AsyncConnection, incident_id: int) -> list[str]:
    """Return the node of the incident, or an empty list if it has none."""
    columns = incidents.c
    query = select(columns.subject).where(columns.id == incident_id, columns.kind == IncidentKind.NODE)
    return list(await connection.scalars(query))


async def list_entries(
    connection: AsyncConnection, filters: AuditFilter, before: int | None, limit: int
) -> tuple[list[AuditEntry], int]:
    """Return up to `limit` entries with an id below `before`, newest first, and the count of all matches."""
    conditions = list(_build_conditions(filters))
    total = await connection.scalar(select(func.count()).select_from(audit_entries).where(*conditions))
    query = select(audit_entries).where(*conditions).order_by(_c.id.desc()).limit(limit)
    rows = (await connection.execute(query.where(_c.id < before) if before else query)).all()
    nodes_by_id = defaultdict(list)
    is_listed = dialect.build_in_clause(connection, audit_nodes.c.entry_id, [row.id for row in rows])
    for entry_id, node in await connection.execute(select(audit_nodes).where(is_listed)):
        nodes_by_id[entry_id].append(node)
    return [_to_entry(row, nodes_by_id[row.id]) for row in rows], total or 0


def _to_entry(row: Row[Any], nodes: list[str]) -> AuditEntry:
    values = {str(column): value for column, value in row._asdict().items()}
    values |= {"parameters": msgspec.json.decode(values["parameters"]), "nodes": nodes}
    return msgspec.convert(values, AuditEntry)


def _build_conditions(filters: AuditFilter) -> Iterator[ColumnElement[bool]]:
    if filters.actor is not None:
        yield _c.actor == filters.actor
    if filters.node is not None:
        yield _c.id.in_(select(audit_nodes.c.entry_id).where(audit_nodes.c.node == filters.node))
    if filters.outcome is not None:
        yield _c.outcome == filters.outcome
    if filters.since is not None:
        yield _c.at >= filters.since
    if filters.until is not None:
        yield _c.at < filters.until


async def delete_expired_batch(connection: AsyncConnection, before: float, anonymous_limit: int) -> int:
    """Delete some entries older than `before`, and the oldest anonymous refusals above the limit.

    Return the number of deleted entries.
    """
    expired = select(_c.id).where(_c.at < before)
    surplus = (
        select(_c.id)
        .where(_c.actor == ANONYMOUS, _c.outcome.in_((AuditOutcome.REFUSED, AuditOutcome.FAILED)))
        .order_by(_c.id.desc())
        .offset(anonymous_limit)
    )
    entry_ids = [
        *await connection.scalars(expired.limit(_DELETE_BATCH_SIZE)),
        *await connection.scalars(surplus.limit(_DELETE_BATCH_SIZE)),
    ]
    for table, column in ((audit_nodes, audit_nodes.c.entry_id), (audit_entries, _c.id)):
        await connection.execute(table.delete().where(dialect.build_in_clause(connection, column, entry_ids)))
    return len(entry_ids)
