"""Queries a period's history for the scorecard. Drills and dry runs are excluded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, case, exists, func, literal, null, or_, select, union_all

from burnwarden.domain.scorecard.fleet import FaultRow, FleetRecord, Member, OutageRow
from burnwarden.domain.scorecard.workload import Work
from burnwarden.store import dialect
from burnwarden.store.budget_tables import ledgers, tallies
from burnwarden.store.database import Connection
from burnwarden.store.job_tables import job_runs
from burnwarden.store.jobs import IS_INFRA
from burnwarden.store.tables import faults, inventory, outages

_OUTAGE_COLUMNS = (  # in the order of `OutageRow`
    *("node", "incident_id", "gpus", "cause", "overruled_by", "fault_at"),
    *("detected_at", "started_at", "drained_at", "repaired_at", "ended_at"),
    *("validation_seconds", "operator_seconds"),
)
IS_REAL_OUTAGE = (~outages.c.drill, ~outages.c.dry_run, outages.c.started_at.is_not(None))
_SUMMED_COLUMNS = (
    "queue",
    "productive",
    "restart",
    "checkpoint",
    "lost",
    "other",
    "reported",
    "measured",
    "useful",
    "cost",
)


def build_pool_filter(table: Table, pool: str | None) -> list[Any]:
    return [] if pool is None else [table.c.pool == pool]


def build_overlap_filter(table: Table, since: float, until: float) -> list[Any]:
    return [table.c.started_at < until, or_(table.c.ended_at.is_(None), table.c.ended_at >= since)]


async def list_pools(connection: Connection) -> list[str]:
    return sorted(await connection.scalars(select(inventory.c.pool).distinct()))


async def has_job_runs(connection: Connection, pool: str) -> bool:
    return bool(await connection.scalar(select(exists().where(job_runs.c.pool == pool))))


async def load_fleet_record(
    connection: Connection, since: float, until: float, pool: str | None
) -> FleetRecord:
    i, f, o = inventory.c, faults.c, outages.c
    members = select(i.gpus, i.first_seen_at, i.gone_at).where(*build_pool_filter(inventory, pool))
    fault_query = select(f.node, f.cause, f.started_at, f.ended_at)
    outage_query = select(*(o[name] for name in _OUTAGE_COLUMNS)).where(*IS_REAL_OUTAGE)

    async def fetch_period_rows(query: Select[Any], table: Table) -> Sequence[Any]:
        return (
            await connection.execute(
                query.where(*build_overlap_filter(table, since, until), *build_pool_filter(table, pool))
            )
        ).all()

    return FleetRecord(
        list(map(Member._make, (await connection.execute(members)).all())),
        list(map(FaultRow._make, await fetch_period_rows(fault_query, faults))),
        list(map(OutageRow._make, await fetch_period_rows(outage_query, outages))),
        await connection.scalar(select(func.min(i.first_seen_at))) or 0,
    )


async def sum_workload(connection: Connection, since: float, until: float, pool: str | None) -> Work:
    r = job_runs.c
    in_period = (r.ended_at >= since, r.ended_at < until, *build_pool_filter(job_runs, pool))
    job_count = func.count().filter(r.final)
    interrupted = func.sum(case((r.cause.in_(("infra", "preempted")), r.gpus)))
    totals_query = select(
        func.count(), job_count, interrupted, *(func.sum(r[name]) for name in _SUMMED_COLUMNS)
    ).where(*in_period)
    runs, jobs, gpus, *sums = (await connection.execute(totals_query)).one()
    by_fault = (
        select(r.fault, func.count(), job_count, func.sum(r.cost))
        .where(*in_period, IS_INFRA)
        .group_by(r.fault)
    )
    infra = (await connection.execute(by_fault)).all()
    return Work(
        runs=runs,
        jobs=jobs,
        interrupted_gpus=gpus or 0,
        infra_runs=sum(row[1] for row in infra),
        infra_jobs=sum(row[2] for row in infra),
        infra_cost={row[0]: row[3] for row in infra},
        **{name: total or 0 for name, total in zip(_SUMMED_COLUMNS, sums, strict=True)},
    )


async def sum_slo_events(
    connection: Connection, slo: str, definition: str, since: float, until: float
) -> tuple[float, float]:
    """Return an SLO's good and total event counts for the intervals that ended in (since, until]."""
    t = tallies.c
    ledger = select(ledgers.c.id).where(ledgers.c.slo == slo, ledgers.c.definition == definition)
    query = select(func.sum(t.good), func.sum(t.total)).where(
        t.ledger_id == ledger.scalar_subquery(), t.ends_at > since, t.ends_at <= until
    )
    good, total = (await connection.execute(query)).one()
    return good or 0, total or 0


class Downtime(NamedTuple):
    """A cordon, or a fault that caused no cordon."""

    node: str
    pool: str
    gpus: int
    incident: int
    cause: str
    fault_at: float
    fault_ended_at: float | None
    cordoned_at: float | None
    returned_at: float | None
    overruled_by: str


def _select_downtimes(since: float, until: float, node: str | None, pool: str | None) -> Any:
    f, o = faults.c, outages.c
    overlaps_outage = (
        f.incident_id == o.incident_id,
        f.started_at <= func.coalesce(o.ended_at, f.started_at),
    )
    last_end = case((func.count() == func.count(f.ended_at), func.max(f.ended_at)))
    fault_end = select(last_end).where(*overlaps_outage).scalar_subquery()
    cordons = select(
        *(o.node, o.pool, o.gpus, o.incident_id, o.cause, o.fault_at, fault_end),
        *(o.started_at, o.ended_at, o.overruled_by, o.number),
    ).where(*IS_REAL_OUTAGE, o.fault_at < until, or_(o.ended_at.is_(None), o.ended_at >= since))
    uncordoned = select(
        *(f.node, f.pool, f.gpus, f.incident_id, f.cause, f.started_at, f.ended_at),
        *(null(), null(), literal(""), f.number),
    ).where(*build_overlap_filter(faults, since, until), ~exists().where(*overlaps_outage, *IS_REAL_OUTAGE))

    def apply_filters(query: Any, table: Table) -> Any:
        return query.where(*dialect.build_equality_conditions({table.c.node: node, table.c.pool: pool}))

    return union_all(apply_filters(cordons, outages), apply_filters(uncordoned, faults)).subquery()


async def list_downtimes(
    connection: Connection,
    since: float,
    until: float,
    *,
    node: str | None = None,
    pool: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> tuple[list[Downtime], int]:
    """Return one page, ordered by node and fault time, and the total count."""
    downtimes = _select_downtimes(since, until, node, pool)
    order = (downtimes.c.node, downtimes.c.fault_at, downtimes.c.incident_id, downtimes.c.number)
    rows = await connection.execute(select(downtimes).order_by(*order).offset(offset).limit(limit))
    total = await connection.scalar(select(func.count()).select_from(downtimes))
    return [Downtime._make(row[:-1]) for row in rows], total or 0


async def list_incident_outages(connection: Connection, incident_id: int) -> list[OutageRow]:
    o = outages.c
    query = select(*(o[name] for name in _OUTAGE_COLUMNS))
    rows = await connection.execute(
        query.where(*IS_REAL_OUTAGE, o.incident_id == incident_id).order_by(o.number)
    )
    return list(map(OutageRow._make, rows))
