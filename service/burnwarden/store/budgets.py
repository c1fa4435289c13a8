"""The last evaluation of each budget, and the GPU time that cordons consumed."""

from typing import Any

from sqlalchemy import case, func, or_, select

from burnwarden.domain.budgets.spend import PoolTime, SpendKey
from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.errors import UnavailableError
from burnwarden.store import dialect
from burnwarden.store.budget_tables import budgets
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.tables import outages
from burnwarden.store.undecodable import decode_row

CODEC = Codec("budget", Budget)


async def list_budgets(connection: Connection) -> dict[str, Budget]:
    return {
        slo: budget
        for slo, state in await connection.execute(select(budgets))
        if (budget := decode_row(CODEC, budgets.name, slo, state)) is not None
    }


async def lock_budget(connection: Connection, slo: str) -> Budget | None:
    """Read the budget of `slo`, and block its evaluation elsewhere until this transaction ends."""
    await dialect.acquire_lock(connection, f"budget {slo}")
    state = await connection.scalar(select(budgets.c.state).where(budgets.c.slo == slo))
    if state is None:
        return None
    if (budget := decode_row(CODEC, budgets.name, slo, state)) is None:
        raise UnavailableError(f"the stored budget of {slo} cannot be decoded")  # None would overwrite it
    return budget


async def save_budget(connection: Connection, budget: Budget) -> None:
    row = (budget.objective.name, CODEC.encode(budget))
    await dialect.insert_many(connection, budgets, ("slo", "state"), [row], replace=True)


async def delete_budget(connection: Connection, slo: str) -> None:
    await connection.execute(budgets.delete().where(budgets.c.slo == slo))


async def sum_cordon_time(connection: Connection, by: SpendKey, start: float, end: float) -> list[PoolTime]:
    """Sum the GPU time of real cordons, clipped to [start, end] and grouped by `by` and pool."""
    key: Any = outages.c.incident_id if by == "incident" else outages.c[by]
    clipped_start = case((outages.c.started_at > start, outages.c.started_at), else_=start)
    clipped_end = case((outages.c.ended_at < end, outages.c.ended_at), else_=end)
    query = (
        select(
            key,
            outages.c.pool.label("of_pool"),
            func.count(),
            func.sum(outages.c.gpus * (clipped_end - clipped_start)),
        )
        .where(~outages.c.drill, ~outages.c.dry_run, outages.c.started_at < end)
        .where(or_(outages.c.ended_at.is_(None), outages.c.ended_at > start))
        .group_by(key, outages.c.pool)
    )
    return [PoolTime(str(name), *rest) for name, *rest in await connection.execute(query)]
