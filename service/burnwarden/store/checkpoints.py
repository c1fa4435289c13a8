"""Reads and writes job checkpoints, the drains that wait for them, and evictions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import structs
from sqlalchemy import exists, func, select

from burnwarden.domain.incidents.checkpoints import CheckpointState, Confirmation
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.scorecard.fleet import SILENT_CORRUPTION
from burnwarden.domain.scorecard.workload import Work
from burnwarden.store import dialect
from burnwarden.store.checkpoint_tables import checkpoint_waits, drain_evictions, job_checkpoints
from burnwarden.store.database import Connection
from burnwarden.store.incidents import LIVE, NOT_AN_ALERT, decode_rows
from burnwarden.store.tables import faults, incidents

_c, _waits = job_checkpoints.c, checkpoint_waits.c


class Eviction(NamedTuple):
    """A row of `drain_evictions`."""

    job: str
    node: str
    pool: str
    incident_id: int
    cause: str
    gpus: int
    evicted_at: float
    lost_seconds: float
    is_after_checkpoint: bool


async def lock_state(connection: Connection, job: str) -> CheckpointState:
    """Lock the row of `job`, and create it if necessary. Lock several jobs in sorted order."""
    empty = dialect.build_upsert(connection, job_checkpoints).values(
        job=job, confirmed_by="", is_signalled=False
    )
    locked = empty.on_conflict_do_update(index_elements=["job"], set_={"job": job}).returning(job_checkpoints)
    row = (await connection.execute(locked)).one()
    return CheckpointState(
        job=job,
        confirmation=None
        if row.completed_after is None
        else Confirmation(row.completed_after, row.completed_before, row.confirmed_by),
        requested_at=row.requested_at,
        is_signalled=row.is_signalled,
        evicted_at=row.evicted_at,
    )


async def save_state(connection: Connection, state: CheckpointState) -> None:
    earliest, latest, source = state.confirmation or (None, None, "")
    await connection.execute(
        job_checkpoints.update()
        .where(_c.job == state.job)
        .values(
            completed_after=earliest,
            completed_before=latest,
            confirmed_by=source,
            requested_at=state.requested_at,
            is_signalled=state.is_signalled,
            evicted_at=state.evicted_at,
        )
    )


async def list_wait_messages(connection: Connection, incident_id: int) -> dict[str, str]:
    """Return the latest timeline message for each job that the incident's drain waits for."""
    query = select(_waits.job, _waits.message).where(_waits.incident_id == incident_id)
    return {row.job: row.message for row in await connection.execute(query)}


async def save_wait(connection: Connection, job: str, incident_id: int, *, is_active: bool) -> None:
    row = dialect.build_upsert(connection, checkpoint_waits).values(
        job=job, incident_id=incident_id, is_active=is_active, message=""
    )
    await connection.execute(
        row.on_conflict_do_update(index_elements=["job", "incident_id"], set_={"is_active": is_active})
    )


async def save_wait_message(connection: Connection, job: str, incident_id: int, message: str) -> None:
    await connection.execute(
        checkpoint_waits.update()
        .where(_waits.job == job, _waits.incident_id == incident_id)
        .values(message=message.replace("\0", ""))
    )


async def delete_waits(connection: Connection, incident_id: int, keep: Collection[str] = ()) -> None:
    """Delete the incident's waits, except those for the jobs in `keep`."""
    await connection.execute(
        checkpoint_waits.delete().where(_waits.incident_id == incident_id, _waits.job.not_in(keep))
    )


async def list_waiting_incident_ids(connection: Connection, job: str | None = None) -> list[int]:
    query = select(_waits.incident_id).distinct()
    return list(
        await connection.scalars(query if job is None else query.where(_waits.job == job, _waits.is_active))
    )


async def list_abandoned_requests(connection: Connection) -> list[tuple[str, float]]:
    """Return the job and time of each request that no drain waits for."""
    query = select(_c.job, _c.requested_at).where(
        _c.requested_at.is_not(None), ~exists().where(_waits.job == _c.job, _waits.is_active)
    )
    return [(row.job, row.requested_at) for row in await connection.execute(query)]


async def list_corruption_incidents(connection: Connection) -> list[Incident]:
    """Return the open incidents of the nodes that are suspected of silent corruption, cordoned or not."""
    columns = incidents.c
    has_fault = exists().where(faults.c.incident_id == columns.id, faults.c.cause == SILENT_CORRUPTION)
    query = select(columns.id, columns.state).where(
        LIVE, NOT_AN_ALERT, columns.kind == IncidentKind.NODE, columns.closed_at.is_(None), has_fault
    )
    return decode_rows((await connection.execute(query)).all())


async def add_evictions(connection: Connection, evictions: Sequence[Eviction]) -> None:
    await dialect.insert_many(connection, drain_evictions, Eviction._fields, evictions)


async def add_eviction_totals(
    connection: Connection, work: Work, since: float, until: float, pool: str | None
) -> Work:
    """Return `work` with the totals of the period's evictions."""
    columns = drain_evictions.c
    query = select(
        func.count(),
        func.count().filter(columns.is_after_checkpoint),
        func.sum(columns.gpus * columns.lost_seconds),
    ).where(columns.evicted_at >= since, columns.evicted_at < until)
    if pool is not None:
        query = query.where(columns.pool == pool)
    total_count, checkpointed_count, gpu_seconds = (await connection.execute(query)).one()
    return structs.replace(
        work,
        eviction_count=total_count,
        checkpointed_eviction_count=checkpointed_count,
        lost_to_drains=gpu_seconds or 0,
    )


async def delete_expired(connection: Connection, before: float) -> None:
    await connection.execute(drain_evictions.delete().where(drain_evictions.c.evicted_at < before))
    await connection.execute(
        job_checkpoints.delete().where(
            _c.requested_at.is_(None),
            func.coalesce(_c.completed_before, 0) < before,
            func.coalesce(_c.evicted_at, 0) < before,
        )
    )
