"""Drill runs, their leases, each drill's status, and the incident queries that a run needs."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, exists, func, select

from burnwarden.domain.drills.effects import Attempt
from burnwarden.domain.drills.runs import Run, State
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.store import dialect, incidents, outbox, tables
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.drill_tables import drill_runs, drill_standings
from burnwarden.store.undecodable import decode_row, fetch_decodable

CODEC = Codec("drill_run", Run)
_c, _s = drill_runs.c, drill_standings.c
_RUNNING = _c.ended_at.is_(None)


class Record(NamedTuple):
    known_since: float
    proven_at: float | None
    failures: int


def _decode_or_skip(run_id: int, data: bytes) -> Run | None:
    if (run := decode_row(CODEC, drill_runs.name, run_id, data)) is not None:
        run.id = run_id
    return run


async def _load_runs(
    connection: Connection, *where: ColumnElement[bool], limit: int | None = None
) -> list[Run]:
    query = select(_c.id, _c.run).where(*where).order_by(_c.id.desc())
    return await fetch_decodable(connection, query, limit, _decode_or_skip)


async def acquire_write_lock(connection: Connection) -> None:
    """Serialize the start of runs, so that two cannot choose one canary and their ids commit in order."""
    await dialect.acquire_lock(connection, "drills")


async def insert_run(connection: Connection, run: Run, leased_until: float) -> None:
    """Insert `run` with claim number 1, and set its `id`."""
    values = {"drill": run.drill, "subject": run.subject, "started_at": run.started_at, "claims": 1}
    statement = drill_runs.insert().values(**values, **_build_mutable_values(run), leased_until=leased_until)
    run.id = (await connection.execute(statement.returning(_c.id))).scalar_one()


def _build_mutable_values(run: Run) -> dict[str, object]:
    return {"state": run.state, "ended_at": run.ended_at, "run": CODEC.encode(run)}


async def save_run(connection: Connection, run: Run, claim: int) -> bool:
    """Return False if another replica has claimed the run since `claim`."""
    return await _update_claimed_run(connection, run.id, claim, _build_mutable_values(run))


async def renew_lease(connection: Connection, run_id: int, claim: int, until: float) -> bool:
    return await _update_claimed_run(connection, run_id, claim, {"leased_until": until})


async def _update_claimed_run(
    connection: Connection, run_id: int, claim: int, values: dict[str, object]
) -> bool:
    statement = drill_runs.update().where(_c.id == run_id, _c.claims == claim, _RUNNING).values(values)
    return await connection.scalar(statement.returning(_c.id)) is not None


async def has_abandoned_runs(connection: Connection, now: float) -> bool:
    return bool(await connection.scalar(select(exists().where(_RUNNING, _c.leased_until < now))))


async def claim_abandoned_runs(connection: Connection, now: float, until: float) -> list[tuple[Run, int]]:
    """Claim the runs whose lease has expired, and return each with its new claim number."""
    statement = drill_runs.update().where(_RUNNING, _c.leased_until < now)
    statement = statement.values(leased_until=until, claims=_c.claims + 1)
    rows = await connection.execute(statement.returning(_c.id, _c.run, _c.claims))
    return [(run, claim) for run_id, data, claim in rows if (run := _decode_or_skip(run_id, data))]


async def list_running(connection: Connection) -> list[Run]:
    return await _load_runs(connection, _RUNNING)


async def list_runs_after(connection: Connection, after: int, also: Collection[int], limit: int) -> list[Run]:
    """Return the newest `limit` runs with an id above `after` that have a subject, and those in `also`."""
    return [
        *await _load_runs(connection, _c.id > after, _c.subject != "", limit=limit),
        *(await _load_runs(connection, dialect.build_in_clause(connection, _c.id, also)) if also else ()),
    ]


async def find_run(connection: Connection, run_id: int) -> Run | None:
    return next(iter(await _load_runs(connection, _c.id == run_id)), None)


async def list_runs(
    connection: Connection, drill: str | None, state: State | None, before: int | None, limit: int
) -> tuple[list[Run], int]:
    where = dialect.build_equality_conditions({_c.drill: drill, _c.state: state})
    total = await connection.scalar(select(func.count()).select_from(drill_runs).where(*where))
    page_conditions = [] if before is None else [_c.id < before]
    return await _load_runs(connection, *where, *page_conditions, limit=limit), total or 0


async def list_last_runs(connection: Connection) -> dict[str, Run]:
    last_run_id = select(func.max(_c.id)).where(_c.drill == _s.drill).scalar_subquery()
    ids = list(await connection.scalars(select(last_run_id).select_from(drill_standings)))
    return {run.drill: run for run in await _load_runs(connection, _c.id.in_(filter(None, ids)))}


async def delete_expired(connection: Connection, before: float) -> int:
    return (await connection.execute(drill_runs.delete().where(_c.ended_at < before))).rowcount


async def register_drills(connection: Connection, drills: Collection[str], now: float) -> None:
    for drill in sorted(drills):
        statement = dialect.build_upsert(connection, drill_standings).values(
            drill=drill, known_since=now, failures=0
        )
        await connection.execute(statement.on_conflict_do_nothing())


async def list_records(connection: Connection) -> dict[str, Record]:
    rows = await connection.execute(select(_s.drill, _s.known_since, _s.proven_at, _s.failures))
    return {row[0]: Record(*row[1:]) for row in rows}


async def record_run_result(connection: Connection, run: Run) -> int:
    """Update the drill's status for an ended `run`. Return the failure count since it last passed."""
    values = (
        {"proven_at": run.ended_at, "failures": 0}
        if run.state == "passed"
        else {"failures": _s.failures + int(run.state == "failed")}
    )
    statement = drill_standings.update().where(_s.drill == run.drill).values(values)
    return await connection.scalar(statement.returning(_s.failures)) or 0


async def list_drill_incidents(connection: Connection) -> list[Incident]:
    """Return the live incidents that contain only drill alerts, whatever their subject."""
    i = tables.incidents.c
    rows = await connection.execute(select(i.id, i.state).where(incidents.LIVE, i.drill))
    return incidents.decode_rows(rows)


async def list_attempts(connection: Connection, incident_id: int) -> list[Attempt]:
    a = tables.actions.c
    query = select(a.id, a.action, a.state, a.result, a.finished_at).where(a.incident_id == incident_id)
    return [
        Attempt(action_id, action, state, result, finished_at is not None)
        for action_id, data, state, result, finished_at in await connection.execute(query.order_by(a.id))
        if (action := outbox.decode_or_skip(action_id, data)) is not None
    ]


async def is_storm(connection: Connection, since: float) -> bool:
    """Whether an open storm or group has opened or grown after `since`. Either can stay open for days."""
    i, a = tables.incidents.c, tables.actions.c
    has_grown = exists().where(a.folded_into.is_not(None), a.folded_into == i.id, a.created_at > since)
    is_open_aggregate = (
        incidents.NOT_AN_ALERT,
        i.kind.in_((IncidentKind.STORM, IncidentKind.GROUP)),
        i.closed_at.is_(None),
    )
    query = select(i.id).where(*is_open_aggregate, (i.opened_at > since) | has_grown).limit(1)
    return await connection.scalar(query) is not None
