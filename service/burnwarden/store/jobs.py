"""Reads and writes job runs. Every writer first locks `TOTALS`."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Select, func, literal, or_, select, text

from burnwarden.domain.filters import RunFilter
from burnwarden.domain.jobs.attribution import FaultInterval
from burnwarden.domain.jobs.runs import Run, Totals
from burnwarden.store import dialect, retention
from burnwarden.store.checkpoint_tables import drain_evictions
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.job_tables import INFRA, job_runs, job_states
from burnwarden.store.named_documents import NamedDocument
from burnwarden.store.tables import faults, outages
from burnwarden.store.undecodable import decode_row, fetch_decodable

TOTALS = NamedDocument("jobs", Totals)
IS_INFRA = text(f"job_runs.{INFRA}")  # repeats the condition of the partial index
_c = job_runs.c
_COLUMNS = tuple(name for name in _c.keys() if name != "id")  # noqa: SIM118
CODEC = Codec("job_run", Run)
_RUNS = select(job_states.c.id, job_states.c.state).join_from(job_runs, job_states, _c.id == job_states.c.id)
_NEWEST_FIRST = (_c.ended_at.desc(), _c.id.desc())


def _build_conditions(run_filter: RunFilter) -> list[Any]:
    conditions = dialect.build_equality_conditions(
        {
            _c.job: run_filter.job,
            _c.pool: run_filter.pool,
            _c.incident_id: run_filter.incident,
            _c.final: run_filter.final,
        }
    )
    if run_filter.cause:
        conditions.append(IS_INFRA if run_filter.cause == "infra" else _c.cause == run_filter.cause)
    if run_filter.since is not None:
        conditions.append(_c.ended_at >= run_filter.since)
    if run_filter.until is not None:
        conditions.append(_c.ended_at < run_filter.until)
    if run_filter.node:
        conditions.append(job_states.c.nodes.contains(f"\n{run_filter.node}\n", autoescape=True))
    return conditions


async def _load_runs(connection: Connection, query: Select[Any, Any], limit: int | None = None) -> list[Run]:
    return await fetch_decodable(connection, query, limit, partial(decode_row, CODEC, job_states.name))


async def find_run(connection: Connection, run_id: int) -> Run | None:
    return next(iter(await _load_runs(connection, _RUNS.where(_c.id == run_id))), None)


async def list_runs_of_jobs(connection: Connection, jobs: Collection[str]) -> list[Run]:
    return await _load_runs(connection, _RUNS.where(dialect.build_in_clause(connection, _c.job, jobs)))


async def list_runs(
    connection: Connection, run_filter: RunFilter, limit: int, before: int | None = None
) -> list[Run]:
    """Return runs, newest first. `before` is the id of the last run of the previous page."""
    query = _RUNS.where(*_build_conditions(run_filter))
    if before is not None:
        ended_at = await connection.scalar(select(_c.ended_at).where(_c.id == before)) or 0
        query = query.where(_c.ended_at <= ended_at, or_(_c.ended_at < ended_at, _c.id < before))
    return await _load_runs(connection, query.order_by(*_NEWEST_FIRST), limit)


async def count_runs(connection: Connection, run_filter: RunFilter) -> int:
    rows = job_runs.join(job_states, _c.id == job_states.c.id) if run_filter.node else job_runs
    return (
        await connection.scalar(select(func.count()).select_from(rows).where(*_build_conditions(run_filter)))
        or 0
    )


async def list_due_runs(connection: Connection, now: float, limit: int) -> list[Run]:
    unsettled = _RUNS.where(_c.settle_at.is_not(None), _c.settle_at <= now)
    return await _load_runs(connection, unsettled.order_by(_c.settle_at), limit)


async def list_unattributed_runs(connection: Connection, since: float) -> list[Run]:
    """Return the unsuccessful runs that ended at or after `since` and whose cause is not `infra`."""
    return await _load_runs(
        connection, _RUNS.where(_c.ended_at >= since, _c.cause.not_in(("succeeded", "infra")))
    )


async def save_runs(connection: Connection, runs: Sequence[Run]) -> None:
    """Insert or update `runs`, and set the `id` of each new run."""
    await dialect.update_many(
        connection, job_runs, ("id", *_COLUMNS), [(r.id, *_build_row(r)) for r in runs if r.id]
    )
    new_runs = [run for run in runs if not run.id]
    id_rows = await dialect.insert_many(
        connection, job_runs, _COLUMNS, list(map(_build_row, new_runs)), returning=("id",)
    )
    # The lock on `TOTALS` is held, so ids ascend in row order.
    for run, (run_id,) in zip(new_runs, sorted(id_rows), strict=True):
        run.id = run_id
    states = [(r.id, "\n".join(("", *r.ending.nodes, "")), CODEC.encode(r)) for r in runs]
    await dialect.insert_many(connection, job_states, ("id", "nodes", "state"), states, replace=True)


def _build_row(run: Run) -> tuple[Any, ...]:
    termination, attribution, times, gpu_time = run.ending, run.verdict, run.ending.times, run.account
    has_reported_times = any(part is not None for part in times.run_parts)
    return (
        *(termination.job, termination.pool, termination.gpus, termination.ended_at, run.final),
        *(attribution.cause, attribution.fault, attribution.incident, run.settle_at),
        *(
            gpu_time.queue,
            gpu_time.productive,
            gpu_time.restart,
            gpu_time.checkpoint,
            gpu_time.lost,
            gpu_time.other,
            run.cost,
        ),
        termination.gpus * (termination.ended_at - termination.started_at) if has_reported_times else None,
        *((None, None) if times.mfu is None else (gpu_time.productive, gpu_time.productive * times.mfu)),
    )


async def list_job_ends(connection: Connection, start: float, end: float) -> list[tuple[float, bool]]:
    """Return the end time of each job that ended in (start, end], and whether its cause is `infra`."""
    query = select(_c.ended_at, _c.cause == "infra").where(_c.final, _c.ended_at > start, _c.ended_at <= end)
    return [(ended_at, bool(is_infra)) for ended_at, is_infra in await connection.execute(query)]


async def delete_expired(connection: Connection, before: float, limit: int) -> int:
    expired = select(_c.id, _c.ended_at).where(_c.ended_at < before, _c.settle_at.is_(None)).limit(limit)
    end_times_by_id = dict((await connection.execute(expired)).all())
    for table in (job_runs, job_states):
        await connection.execute(
            table.delete().where(dialect.build_in_clause(connection, table.c.id, end_times_by_id))
        )
    await retention.record_deleted_history(connection, end_times_by_id.values())
    return len(end_times_by_id)


async def list_fault_intervals(
    connection: Connection, nodes: Collection[str], since: float
) -> list[FaultInterval]:
    """Return the fault intervals of `nodes` that had not ended before `since`."""
    f, o = faults.c, outages.c
    return await _query_fault_intervals(
        connection,
        dialect.build_in_clause(connection, f.node, nodes) & (func.coalesce(f.ended_at, since) >= since),
        dialect.build_in_clause(connection, o.node, nodes) & (func.coalesce(o.ended_at, since) >= since),
        dialect.build_in_clause(connection, drain_evictions.c.node, nodes)
        & (drain_evictions.c.evicted_at >= since),
    )


async def list_new_fault_intervals(connection: Connection, since: float) -> list[FaultInterval]:
    return await _query_fault_intervals(
        connection,
        faults.c.detected_at > since,
        outages.c.evicted_at > since,
        drain_evictions.c.evicted_at > since,
    )


async def _query_fault_intervals(
    connection: Connection,
    fault_condition: ColumnElement[bool],
    outage_condition: ColumnElement[bool],
    job_eviction_condition: ColumnElement[bool],
) -> list[FaultInterval]:
    f, o = faults.c, outages.c
    fatal_faults = select(f.node, f.incident_id, f.cause, f.started_at, f.ended_at, literal(0))
    eviction_end = func.coalesce(o.drained_at, o.ended_at)
    evictions = select(o.node, o.incident_id, o.cause, o.evicted_at, eviction_end, literal(1))
    query = fatal_faults.where(fault_condition, f.kills_jobs).union_all(
        evictions.where(outage_condition, o.evicted_at.is_not(None), ~o.drill, ~o.dry_run)
    )
    intervals = [
        FaultInterval(node, incident_id, cause, started_at, ended_at, bool(is_eviction))
        for node, incident_id, cause, started_at, ended_at, is_eviction in await connection.execute(query)
    ]
    job_evictions = select(drain_evictions).where(
        job_eviction_condition, drain_evictions.c.is_after_checkpoint
    )
    return intervals + [
        FaultInterval(
            row.node,
            row.incident_id,
            row.cause,
            started_at=row.evicted_at,
            ended_at=row.evicted_at,
            eviction=True,
            job=row.job,
            checkpoint_at=row.evicted_at - row.lost_seconds,
        )
        for row in await connection.execute(job_evictions)
    ]
