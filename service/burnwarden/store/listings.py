"""Queries for the API and the console: filtered lists, newest first, each with its total count."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from msgspec import structs
from sqlalchemy import Select, Table, and_, func, or_, select, text

from burnwarden.domain.filters import ActionFilter, IncidentFilter
from burnwarden.domain.incidents.enums import CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import Action, Incident, TimelineEntry
from burnwarden.store import dialect, outbox
from burnwarden.store.database import Connection
from burnwarden.store.incidents import LIVE, NOT_AN_ALERT, build_member_filter, decode_or_skip
from burnwarden.store.tables import actions, incidents, outages, threads, timeline

_MAX_SORTED_ROWS = 20_000
_i, _a = incidents.c, actions.c
_INCIDENT_COLUMNS = ("id", "state", "kind", "subject", "severity", "runbook", "opened_at", "closed_at")
_ACTION_COLUMNS = (  # those of `ActionRow`, then `kind`
    *("id", "incident_id", "state", "created_at", "due_at", "finished_at"),
    *("failures", "result", "folded_into", "action", "kind"),
)
_TIMELINE_COLUMNS = ("id", "at", "actor", "kind", "text")


class ActionRow(NamedTuple):
    id: int
    incident_id: int
    state: outbox.State
    created_at: float
    due_at: float
    finished_at: float | None
    failures: int
    result: str
    folded_into: int | None
    action: Action


class OpenNodeIncident(NamedTuple):
    id: int
    phase: CordonPhase | None
    attention: bool


async def find_incidents(
    connection: Connection, filters: IncidentFilter, before: int | None, limit: int
) -> tuple[list[Incident], int]:
    total = await count_incidents(connection, filters)
    rows = await _fetch_page(
        connection, incidents, _INCIDENT_COLUMNS, _build_incident_conditions(filters), before, limit, total
    )
    return [decode_or_skip(row.id, row.state) or _build_placeholder(row) for row in rows], total


def _build_placeholder(row: Any) -> Incident:
    """List an undecodable incident by its columns, so that the page and its total stay complete."""
    return Incident(
        id=row.id,
        key=f"{row.kind}/{row.subject}",
        kind=row.kind,
        subject=row.subject,
        title="This incident cannot be decoded",
        severity=row.severity,
        runbook=row.runbook,
        opened_at=row.opened_at,
        closed_at=row.closed_at,
    )


async def count_incidents(connection: Connection, filters: IncidentFilter) -> int:
    if filters.state != "closed":
        return await _count_rows(connection, incidents, _build_incident_conditions(filters))
    # No index covers closed incidents, which are nearly all rows. One statement counts from one snapshot.
    all_count, open_count = (
        _select_count(
            incidents, _build_incident_conditions(structs.replace(filters, state=state))
        ).scalar_subquery()
        for state in (None, "open")
    )
    return await connection.scalar(select(all_count - open_count)) or 0


async def find_actions(
    connection: Connection, filters: ActionFilter, before: int | None, limit: int
) -> tuple[list[ActionRow], int]:
    # Finished and unfinished actions have separate indexes, and no index covers both.
    conditions, partitions = (
        _build_action_conditions(filters),
        (_a.finished_at.is_(None), _a.finished_at.is_not(None)),
    )
    unfinished, finished = (
        _select_count(actions, [*conditions, partition]).scalar_subquery() for partition in partitions
    )
    total = await connection.scalar(select(unfinished + finished)) or 0
    if total <= _MAX_SORTED_ROWS:
        conditions.append(or_(*partitions))
    rows = await _fetch_page(connection, actions, _ACTION_COLUMNS, conditions, before, limit, total)
    return [ActionRow._make((*row[:-2], _decode_listed_action(row))) for row in rows], total


def _decode_listed_action(row: Any) -> Action:
    return outbox.decode_or_skip(row.id, row.action) or Action(
        kind=row.kind, reason="Unknown: it cannot be decoded"
    )


async def find_timeline_entries(
    connection: Connection, incident_id: int | None, before: int | None, limit: int
) -> tuple[list[tuple[int, TimelineEntry]], int]:
    """Return an incident's timeline without its initial entries, or the fleet's if `incident_id` is None."""
    conditions = [timeline.c.incident_id == incident_id]
    total = await _count_rows(connection, timeline, conditions)
    rows = await _fetch_page(connection, timeline, _TIMELINE_COLUMNS, conditions, before, limit, total)
    return [(row.id, TimelineEntry(*row[1:])) for row in rows], total


async def list_links(connection: Connection, incident_id: int) -> Sequence[Any]:
    """Return the queue, topic, ref and URL of each page or ticket that was opened."""
    t = threads.c
    query = select(t.lane, t.topic, t.ref, t.url).where(t.incident_id == incident_id, t.ref.is_not(None))
    return (await connection.execute(query.order_by(t.lane, t.topic))).all()


async def list_open_node_incidents(connection: Connection) -> dict[str, OpenNodeIncident]:
    # This range of subject keys contains one row per node, however long the history is.
    query = select(_i.subject, _i.id, _i.phase, _i.attention).where(
        _i.latest_of.is_not(None), _i.latest_of > "node/", _i.latest_of < "node0", _i.closed_at.is_(None)
    )
    return {row[0]: OpenNodeIncident(*row[1:]) for row in await connection.execute(query)}


async def list_outages(connection: Connection, incident_ids: Collection[int]) -> Sequence[Any]:
    """Return the cordons of `incident_ids` that took effect, newest first."""
    o = outages.c
    query = select(o.incident_id, o.cause, o.drill, o.started_at, o.ended_at).where(
        dialect.build_in_clause(connection, o.incident_id, incident_ids),
        o.started_at.is_not(None),
        ~o.dry_run,
    )
    return (await connection.execute(query.order_by(o.started_at.desc()))).all()


def _build_incident_conditions(filters: IncidentFilter) -> list[Any]:
    """A condition that has a partial index repeats the index's condition, so that SQLite uses it."""
    conditions = dialect.build_equality_conditions(
        {
            _i.kind: filters.kind,
            _i.subject: filters.subject,
            _i.severity: filters.severity,
            _i.runbook: filters.runbook,
        }
    )
    if filters.state:
        conditions.append(
            and_(LIVE, _i.closed_at.is_(None)) if filters.state == "open" else _i.closed_at.is_not(None)
        )
    if filters.kind not in (None, IncidentKind.ALERT):
        conditions.append(NOT_AN_ALERT)
    if filters.node is not None:
        conditions += [NOT_AN_ALERT, _i.kind == IncidentKind.NODE, _i.subject == filters.node]
    if filters.cordon:
        conditions += [_i.phase.is_not(None), _i.phase == filters.cordon]
    if filters.attention is not None:
        conditions.append(text("incidents.attention") if filters.attention else ~_i.attention)
    if filters.drill is not None:
        conditions.append(_i.drill if filters.drill else ~_i.drill)
    if filters.since is not None:
        conditions.append(_i.opened_at >= filters.since)
    if filters.until is not None:
        conditions.append(_i.opened_at < filters.until)
    if filters.aggregate is not None:
        conditions.append(build_member_filter(filters.aggregate))
    return conditions


def _build_action_conditions(filters: ActionFilter) -> list[Any]:
    conditions: list[Any] = []
    if filters.state == "failed":
        conditions.append(outbox.FAILED)
    elif filters.state in ("pending", "running"):
        states = ("new", "pending") if filters.state == "pending" else ("running",)
        conditions += [_a.finished_at.is_(None), _a.state.in_(states)]
    elif filters.state:
        conditions.append(_a.state == filters.state)
    if filters.kind:
        conditions.append(_a.kind == filters.kind)
    if filters.incident is not None:
        conditions.append(_a.incident_id == filters.incident)
    if filters.destination is not None:
        conditions.append(_a.lane == outbox.get_destination_queue(filters.destination))
    return conditions


async def _fetch_page(
    connection: Connection,
    table: Table,
    column_names: Sequence[str],
    conditions: list[Any],
    before: int | None,
    limit: int,
    total: int,
) -> Sequence[Any]:
    """Page by id, so that concurrent inserts cause no repeated or skipped row."""
    if not total:
        return []
    # When few rows match, a backward scan of the primary key could read the whole table. `+ 0` makes both
    # databases find the rows with another index and sort them.
    key = table.c.id + 0 if total <= _MAX_SORTED_ROWS else table.c.id
    ids = select(table.c.id).where(*conditions).order_by(key.desc()).limit(limit).correlate(None)
    is_on_page = table.c.id.in_(ids if before is None else ids.where(key < before))
    query = select(*(table.c[name] for name in column_names)).where(is_on_page).order_by(table.c.id.desc())
    return (await connection.execute(query)).all()


def _select_count(table: Table, conditions: list[Any]) -> Select[Any]:
    return select(func.count()).select_from(table).where(*conditions)


async def _count_rows(connection: Connection, table: Table, conditions: list[Any]) -> int:
    return await connection.scalar(_select_count(table, conditions)) or 0
