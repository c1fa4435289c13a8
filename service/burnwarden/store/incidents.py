"""Loads incidents and saves decisions, with one statement per batch."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Executable,
    bindparam,
    func,
    literal_column,
    null,
    select,
    text,
    true,
)

from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import AGGREGATE_KINDS, CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import ROLLOUT_URGENCY, Incident, Outage, TimelineEntry
from burnwarden.domain.nodes.groups import RecentFault
from burnwarden.domain.repairs.requests import ROLLOUT_CAUSE
from burnwarden.store import dialect, tasks
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.engines import is_postgres
from burnwarden.store.tables import actions, faults, incidents, outages, placements, timeline
from burnwarden.store.undecodable import decode_row

CODEC = Codec("incident", Incident)
_COLUMNS = (
    *("latest_of", "kind", "subject", "severity", "runbook", "opened_at", "closed_at", "due_at"),
    *("live", "attention", "drill", "phase", "urgency", "group_id", "state"),
)
_PERIOD_COLUMNS = (
    *("incident_id", "number", "node", "pool", "gpus", "cause"),
    *("detected_at", "started_at", "ended_at"),
)
_OUTAGE_COLUMNS = (
    *(*_PERIOD_COLUMNS, "drill", "dry_run", "fault_at", "admitted_at"),
    *("evicted_at", "drained_at", "repaired_at", "overruled_by", "validation_seconds", "operator_seconds"),
)
_FAULT_COLUMNS = (*_PERIOD_COLUMNS, "domain", "runbook", "kills_jobs")
_c = incidents.c
NOT_AN_ALERT = text("incidents.kind <> 'alert'")  # repeats the condition of the partial index
LIVE = text("incidents.live")


class LoadedIncident(NamedTuple):
    incident: Incident
    stored: bytes  # the document as read; an unchanged incident is not written again
    latest: bool
    due_at: float | None


class CordonReservation(NamedTuple):
    """An incident's cordon, as the guards count it."""

    incident: int
    node: str
    phase: str
    urgency: int


def decode_incident(incident_id: int, state: bytes) -> Incident:
    incident = CODEC.decode(state)
    incident.id = incident_id
    return incident


def decode_rows(rows: Iterable[Sequence[Any]]) -> list[Incident]:
    """Decode rows that start with `id` and `state`, and omit the undecodable ones."""
    return [incident for row in rows if (incident := decode_or_skip(row[0], row[1])) is not None]


def decode_or_skip(incident_id: int, state: bytes) -> Incident | None:
    if (incident := decode_row(CODEC, incidents.name, incident_id, state)) is not None:
        incident.id = incident_id
    return incident


@cache
def _build_load_query(for_postgres: bool, column: str, lock: bool, is_single_key: bool) -> Executable:
    # PostgreSQL caches the plan for a single key, but plans again for each array.
    matches_key = (
        _c[column] == bindparam("keys")
        if is_single_key
        else dialect.build_in_parameter(for_postgres, _c[column])
    )
    query = select(_c.id, _c.state, _c.latest_of, _c.due_at).where(matches_key)
    # Locking in id order prevents deadlocks between batches. `+ 0` prevents a scan of the primary key.
    return query.order_by(_c.id + literal_column("0")).with_for_update() if lock else query


async def _load_incidents(
    connection: Connection, column: str, values: Collection[Any], lock: bool
) -> tuple[list[LoadedIncident], dict[str, int]]:
    """Return the decoded rows, and by subject key the id of each latest incident that is undecodable."""
    if not values:
        return [], {}
    keys, is_single_key = list(values), len(values) == 1
    query = _build_load_query(is_postgres(connection), column, lock, is_single_key)
    rows = await dialect.execute_prepared(connection, query, {"keys": keys[0] if is_single_key else keys})
    decoded, undecodable_ids = [], {}
    for incident_id, state, key, due_at in rows:
        if (incident := decode_or_skip(incident_id, state)) is not None:
            decoded.append(LoadedIncident(incident, state, key is not None, due_at))
        elif key is not None:
            undecodable_ids[key] = incident_id
    return decoded, undecodable_ids


async def lock_latest(
    connection: Connection, keys: Collection[str]
) -> tuple[dict[str, LoadedIncident], dict[str, int]]:
    """Return, by subject key, the latest incidents and the ids of those that are undecodable."""
    decoded, undecodable_ids = await _load_incidents(connection, "latest_of", keys, lock=True)
    return {loaded.incident.key: loaded for loaded in decoded}, undecodable_ids


async def load_latest(
    connection: Connection, keys: Collection[str], *, lock: bool = False
) -> dict[str, LoadedIncident]:
    decoded, _ = await _load_incidents(connection, "latest_of", keys, lock)
    return {loaded.incident.key: loaded for loaded in decoded}


async def load_by_id(
    connection: Connection, ids: Collection[int], *, lock: bool = False
) -> dict[int, LoadedIncident]:
    decoded, _ = await _load_incidents(connection, "id", ids, lock)
    return {loaded.incident.id: loaded for loaded in decoded}


async def save_decisions(
    connection: Connection, decisions: Sequence[tuple[Decision, LoadedIncident | None]]
) -> None:
    """Write incidents, timeline entries, outages and faults, and set the `id` of each new incident."""
    updated_rows, new_incidents, entries = [], [], []
    for decision, loaded in decisions:
        incident = decision.incident
        if loaded is None:
            incident.initial_entries = decision.entries
            if decision.superseded:  # opened and closed within one batch
                row = _build_row(incident, None, CODEC.encode(incident))
                id_rows = await dialect.insert_many(connection, incidents, _COLUMNS, [row], returning=("id",))
                incident.id = id_rows[0][0]
            else:
                new_incidents.append(incident)
            continue
        incident_id, incident.id = incident.id, 0  # the row's key is not repeated in its state
        state, incident.id = CODEC.encode(incident), incident_id
        if state != loaded.stored or decision.superseded or incident.due_at != loaded.due_at:
            key = incident.key if loaded.latest and not decision.superseded else None
            updated_rows.append((incident_id, *_build_row(incident, key, state)))
        entries += [(incident_id, entry) for entry in decision.entries]
    await dialect.update_many(connection, incidents, ("id", *_COLUMNS), updated_rows)
    new_incidents.sort(key=lambda incident: incident.key)
    rows = [_build_row(incident, incident.key, CODEC.encode(incident)) for incident in new_incidents]
    ids = dict(
        await dialect.insert_many(connection, incidents, _COLUMNS, rows, returning=("latest_of", "id"))
    )
    for incident in new_incidents:
        incident.id = ids[incident.key]
    await add_timeline_entries(connection, entries)
    await _save_periods(connection, [decision for decision, _ in decisions if decision.periods])
    await tasks.save_runs(connection, [decision for decision, _ in decisions if decision.task_runs])


def _build_row(incident: Incident, key: str | None, state: bytes) -> tuple[Any, ...]:
    i = incident
    return (
        *(key, i.kind, i.subject, i.severity, i.runbook, i.opened_at, i.closed_at, i.due_at),
        *(
            i.live,
            i.attention,
            bool(i.drill),
            i.cordon.phase if i.cordon else None,
            i.urgency,
            i.group,
            state,
        ),
    )


async def add_timeline_entries(
    connection: Connection, entries: Iterable[tuple[int | None, TimelineEntry]]
) -> None:
    rows = [(incident_id, entry.at, entry.actor, entry.kind, entry.text) for incident_id, entry in entries]
    await dialect.insert_many(connection, timeline, ("incident_id", "at", "actor", "kind", "text"), rows)


async def _save_periods(connection: Connection, decisions: Iterable[Decision]) -> None:
    outage_rows, fault_rows = [], []
    for decision in decisions:
        incident, node = decision.incident, decision.incident.node
        assert node is not None
        for period in decision.periods.values():
            common_values = (incident.id, period.number, incident.subject, node.pool, node.gpus, period.cause)
            times = (period.detected_at, period.started_at, period.ended_at)
            if isinstance(period, Outage):
                outage_rows.append(
                    (
                        *(
                            *common_values,
                            *times,
                            period.drill,
                            period.dry_run,
                            period.fault_at,
                            period.admitted_at,
                        ),
                        *(period.evicted_at, period.drained_at, period.repaired_at, period.overruled_by),
                        *(period.validation_seconds, period.operator_seconds),
                    )
                )
            else:
                fault_rows.append((*common_values, *times, node.domain, period.runbook, period.kills_jobs))
    await dialect.insert_many(connection, outages, _OUTAGE_COLUMNS, outage_rows, replace=True)
    await dialect.insert_many(connection, faults, _FAULT_COLUMNS, fault_rows, replace=True)


async def list_due_ids(connection: Connection, now: float, limit: int) -> list[int]:
    query = select(_c.id).where(_c.due_at.is_not(None), _c.due_at <= now).order_by(_c.due_at).limit(limit)
    return list(await connection.scalars(query))


async def postpone_timer(connection: Connection, incident_id: int, due_at: float) -> None:
    """Change only the column, so that an undecodable incident does not stay first in `list_due_ids`."""
    await connection.execute(
        incidents.update().where(_c.id == incident_id, _c.due_at < due_at).values(due_at=due_at)
    )


async def reschedule_node_timers(connection: Connection, now: float) -> None:
    """Make the timer of every node incident that has one due at `now`."""
    timer_ids = (
        select(_c.id)
        .where(_c.due_at.is_not(None), _c.kind == IncidentKind.NODE)
        .with_for_update(skip_locked=True)
    )
    await connection.execute(incidents.update().where(_c.id.in_(timer_ids)).values(due_at=now))


async def list_live_after(
    connection: Connection, after: int, limit: int, kind: IncidentKind | None = None
) -> list[Incident]:
    """Return one page of the incidents that are open or whose alerts still fire."""
    query = select(_c.id, _c.state).where(LIVE).order_by(_c.id).limit(limit)
    if kind is not None:
        query = query.where(_c.kind == kind)
    while rows := (await connection.execute(query.where(_c.id > after))).all():
        if page := decode_rows(rows):  # an empty page would end the caller's iteration
            return page
        after = rows[-1].id
    return []


# Until it has analysed the table, PostgreSQL estimates that IS NOT NULL matches nearly every row.
_HAS_CORDON = _c.phase.is_not(None) & _c.phase.in_([literal_column(f"'{phase}'") for phase in CordonPhase])
_RESERVATIONS = select(_c.id, _c.subject, _c.phase, _c.urgency).where(_HAS_CORDON)
_ADMITTED = select(null(), outages.c.node, null(), null()).where(
    (outages.c.started_at > bindparam("since"))
    | (outages.c.started_at.is_(None) & outages.c.ended_at.is_(None)),
    outages.c.ended_at.is_(None) | ~outages.c.drill,
    outages.c.cause != literal_column(f"'{ROLLOUT_CAUSE}'"),  # `max_new` limits only reactions to faults
    ~outages.c.dry_run | bindparam("dry_run", type_=Boolean),
)
_GUARD_USAGE = _RESERVATIONS.union_all(_ADMITTED)  # one round trip, since every cordon waits for it


async def list_reservations(connection: Connection) -> list[CordonReservation]:
    return list(map(CordonReservation._make, (await connection.execute(_RESERVATIONS)).all()))


async def read_guard_usage(
    connection: Connection, since: float, *, dry_run: bool
) -> tuple[list[CordonReservation], set[str]]:
    """Return the reservations, and the nodes whose cordon took effect after `since` or still may."""
    rows = await dialect.execute_prepared(connection, _GUARD_USAGE, {"since": since, "dry_run": dry_run})
    return [CordonReservation(*row) for row in rows if row[0]], {row[1] for row in rows if not row[0]}


async def list_recent_faults(connection: Connection, since: float) -> list[RecentFault]:
    query = (
        select(_c.id, faults.c.domain, _c.group_id)
        .join_from(faults, incidents, _c.id == faults.c.incident_id)
        .where(faults.c.detected_at > since, faults.c.domain != "", faults.c.ended_at.is_(None))
        .where(_HAS_CORDON)
    )
    return [RecentFault(*row) for row in await connection.execute(query)]


async def list_open_aggregates(connection: Connection) -> list[Incident]:
    is_open_aggregate = (NOT_AN_ALERT, _c.kind.in_(AGGREGATE_KINDS), _c.closed_at.is_(None))
    return decode_rows(await connection.execute(select(_c.id, _c.state).where(*is_open_aggregate)))


async def list_open_system_subjects(connection: Connection, prefix: str) -> list[str]:
    query = select(_c.subject).where(NOT_AN_ALERT, _c.kind == IncidentKind.SYSTEM, _c.closed_at.is_(None))
    return list(await connection.scalars(query.where(_c.subject.startswith(prefix, autoescape=True))))


def build_member_filter(aggregate: Incident, *, include_closed: bool = False) -> ColumnElement[bool]:
    """Match the open members of the `aggregate` incident: a group, a storm or the blocked cordons."""
    state_filter = true() if include_closed else _c.closed_at.is_(None)
    if aggregate.kind == IncidentKind.BLOCKED:
        return (
            _c.phase.is_not(None)
            & (_c.phase == CordonPhase.BLOCKED)
            & ~_c.drill
            & (_c.urgency != ROLLOUT_URGENCY)
        )
    if aggregate.kind == IncidentKind.GROUP:
        return _c.group_id.is_not(None) & (_c.group_id == aggregate.id) & state_filter
    member_ids = select(actions.c.incident_id).where(actions.c.folded_into == aggregate.id)
    return _c.id.in_(member_ids) & state_filter


async def list_members(
    connection: Connection, aggregate: Incident, limit: int | None = None, *, include_closed: bool = False
) -> list[Incident]:
    member_filter = build_member_filter(aggregate, include_closed=include_closed)
    query = select(_c.id, _c.state).where(member_filter).limit(limit)
    return sorted(decode_rows(await connection.execute(query)), key=lambda member: member.id)


async def load_group_members(
    connection: Connection, group_ids: Collection[int]
) -> dict[int, Iterator[Incident]]:
    """Return the open members of each group, newest first. Each is decoded only when it is consumed."""
    rows_by_group_id: dict[int, list[tuple[int, bytes]]] = {group_id: [] for group_id in group_ids}
    if group_ids:
        query = select(_c.group_id, _c.id, _c.state).where(
            _c.group_id.is_not(None),
            dialect.build_in_clause(connection, _c.group_id, group_ids),
            _c.closed_at.is_(None),
        )
        for group_id, incident_id, state in await connection.execute(query):
            rows_by_group_id[group_id].append((incident_id, state))
    return {
        group_id: filter(None, starmap(decode_or_skip, sorted(rows, reverse=True)))
        for group_id, rows in rows_by_group_id.items()
    }


async def count_members(connection: Connection, aggregate: Incident) -> int:
    return (
        await connection.scalar(
            select(func.count()).select_from(incidents).where(build_member_filter(aggregate))
        )
        or 0
    )


async def list_earlier_incidents(connection: Connection, incident: Incident, limit: int) -> list[Incident]:
    """Return the earlier incidents of the same node, newest first."""
    query = select(_c.id, _c.state).where(
        NOT_AN_ALERT,
        _c.kind == IncidentKind.NODE,
        _c.subject == incident.subject,
        _c.id < incident.id,
        ~_c.drill,
    )
    return decode_rows(await connection.execute(query.order_by(_c.id.desc()).limit(limit)))


async def save_alert_nodes(connection: Connection, nodes: dict[str, str], now: float) -> None:
    rows = sorted((fingerprint, node, now) for fingerprint, node in nodes.items())
    await dialect.insert_many(connection, placements, ("fingerprint", "node", "at"), rows, replace=True)


async def find_alert_nodes(connection: Connection, fingerprints: Collection[str]) -> dict[str, str]:
    p = placements.c
    query = select(p.fingerprint, p.node).where(
        dialect.build_in_clause(connection, p.fingerprint, fingerprints)
    )
    return {row.fingerprint: row.node for row in await connection.execute(query)}
