"""Sums a period's lost GPU time by pool, for pricing. Drills and dry runs are excluded."""

from collections import defaultdict
from typing import Any

from sqlalchemy import case, func, select

from burnwarden.domain.scorecard.costs import PoolUsage
from burnwarden.domain.scorecard.fleet import PLANNED
from burnwarden.domain.scorecard.workload import Work
from burnwarden.store.database import Connection
from burnwarden.store.job_tables import job_runs
from burnwarden.store.jobs import IS_INFRA
from burnwarden.store.scorecard import IS_REAL_OUTAGE, build_overlap_filter, build_pool_filter
from burnwarden.store.tables import outages

_WASTE_COLUMNS = ("restart", "checkpoint", "lost", "other", "cost")


async def sum_pool_usage(
    connection: Connection, since: float, until: float, pool: str | None
) -> dict[str, PoolUsage]:
    o, r = outages.c, job_runs.c
    usage: dict[str, PoolUsage] = defaultdict(PoolUsage)

    def sum_gpu_seconds(start: Any) -> Any:
        seconds = case((o.ended_at < until, o.ended_at), else_=until) - case(
            (start > since, start), else_=since
        )
        return func.sum(case((seconds > 0, o.gpus * seconds), else_=0))

    outage_query = select(
        o.pool,
        o.cause,
        sum_gpu_seconds(o.started_at),
        sum_gpu_seconds(func.coalesce(o.drained_at, o.started_at)),
    ).where(*IS_REAL_OUTAGE, *build_overlap_filter(outages, since, until), *build_pool_filter(outages, pool))
    for name, cause, cordoned, idle in await connection.execute(outage_query.group_by(o.pool, o.cause)):
        usage[name].cordoned += cordoned
        if cause != PLANNED:
            usage[name].idle_by_cause[cause] = idle

    in_period = (r.ended_at >= since, r.ended_at < until, *build_pool_filter(job_runs, pool))
    infra_query = select(r.pool, r.fault, func.sum(r.cost)).where(*in_period, IS_INFRA)
    infra_costs: dict[str, dict[str, float]] = defaultdict(dict)
    for name, fault, seconds in await connection.execute(infra_query.group_by(r.pool, r.fault)):
        infra_costs[name][fault] = seconds
    waste_query = select(r.pool, *(func.sum(r[column]) for column in _WASTE_COLUMNS)).where(*in_period)
    for name, *sums in await connection.execute(waste_query.group_by(r.pool)):
        usage[name].work = Work(infra_cost=infra_costs[name], **dict(zip(_WASTE_COLUMNS, sums, strict=True)))
    return dict(usage)
