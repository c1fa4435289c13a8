"""GPU time and cost of cordons. They explain a budget's measured spend, and are never added to it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from burnwarden.domain.units import HOUR

SpendKey = Literal["cause", "node", "incident", "pool"]


class PoolTime(NamedTuple):
    name: str
    pool: str
    cordons: int
    gpu_seconds: float


class Charge(Struct):
    name: str
    cordons: int = 0
    gpu_hours: float = 0
    cost: float | None = None  # of the GPUs that have a price


def compute_charges(
    times: Iterable[PoolTime], price: float | None, pool_prices: Mapping[str, float]
) -> list[Charge]:
    """Return one charge for each name, sorted by descending GPU-hours."""
    by_name: dict[str, list[PoolTime]] = defaultdict(list)
    for pool_time in times:
        by_name[pool_time.name].append(pool_time)
    charges = []
    for name, parts in by_name.items():
        costs = [
            p.gpu_seconds / HOUR * rate for p in parts if (rate := pool_prices.get(p.pool, price)) is not None
        ]
        hours = sum(part.gpu_seconds for part in parts) / HOUR
        charges.append(
            Charge(name, sum(part.cordons for part in parts), hours, sum(costs) if costs else None)
        )
    return sorted(charges, key=lambda charge: (-charge.gpu_hours, charge.name))
