"""The scorecard's cost layer: lost GPU-hours, multiplied by the price of their pool."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field, structs

from burnwarden.domain.scorecard.metrics import Figure, Figures, Layer, add_previous_values, clear_values
from burnwarden.domain.scorecard.model import Scorecard
from burnwarden.domain.scorecard.workload import Work
from burnwarden.domain.units import HOUR

_MAX_LISTED_POOLS = 10


class Prices(NamedTuple):
    """Prices per GPU-hour."""

    default: float | None
    by_pool: Mapping[str, float]
    currency: str

    @property
    def is_configured(self) -> bool:
        return self.default is not None or bool(self.by_pool)

    def get_price(self, pool: str) -> float | None:
        return self.by_pool.get(pool, self.default)

    def compute_cost(self, gpu_seconds_by_pool: Iterable[tuple[str, float]]) -> float | None:
        """Return the cost in the pools that have a price, or None if all the GPU time is in other pools."""
        used = [(self.get_price(pool), seconds) for pool, seconds in gpu_seconds_by_pool if seconds > 0]
        costs = [price * seconds / HOUR for price, seconds in used if price is not None]
        return None if used and not costs else sum(costs, 0.0)


class PoolUsage(Struct):
    """A pool's GPU-seconds in one period."""

    cordoned: float = 0
    idle_by_cause: dict[str, float] = {}  # cordoned and empty
    work: Work = field(default_factory=Work)


def add_costs(
    card: Scorecard, usage: Mapping[str, PoolUsage], previous_usage: Mapping[str, PoolUsage], prices: Prices
) -> Scorecard:
    """`usage` and `previous_usage` are keyed by pool."""
    current, previous = _compute_metrics(usage, prices), _compute_metrics(previous_usage, prices)
    in_service = card.fleet.figures["in_service"]
    is_unpriced = card.pool is not None and prices.get_price(card.pool) is None
    if is_unpriced or (not usage and in_service.value is None):
        current = clear_values(current)
    if is_unpriced or (not previous_usage and in_service.previous is None):
        previous = clear_values(previous)
    pools = sorted({*usage, *previous_usage} if card.pool is None else {card.pool})
    unpriced_pools = [pool or "(no pool)" for pool in pools if prices.get_price(pool) is None]
    note = (
        f"Pools without a price are left out: {', '.join(unpriced_pools[:_MAX_LISTED_POOLS])}."
        if unpriced_pools
        else "All periods use the current prices."
    )
    losses = _list_losses(usage)
    return structs.replace(
        card,
        currency=prices.currency,
        cost=Layer(add_previous_values(current, previous), note),
        causes=[structs.replace(loss, cost=prices.compute_cost(losses[loss.cause])) for loss in card.causes],
    )


def _list_losses(usage: Mapping[str, PoolUsage]) -> dict[str, list[tuple[str, float]]]:
    """Return the (pool, GPU-seconds) pairs of each recoverable cause."""
    losses = defaultdict(list)
    for pool, pool_usage in usage.items():
        for cause, seconds in (*pool_usage.idle_by_cause.items(), *pool_usage.work.wasted_by_cause.items()):
            losses[cause].append((pool, seconds))
    return losses


def _compute_metrics(usage: Mapping[str, PoolUsage], prices: Prices) -> Figures:
    def build_metric(label: str, gpu_seconds_by_pool: list[tuple[str, float]], description: str) -> Figure:
        priced_seconds = sum(
            max(seconds, 0) for pool, seconds in gpu_seconds_by_pool if prices.get_price(pool) is not None
        )
        basis = f"{priced_seconds / HOUR:,.0f} priced GPU-h {description}"
        return Figure(label, prices.compute_cost(gpu_seconds_by_pool), prices.currency, basis)

    return {
        "recoverable_cost": build_metric(
            "Recoverable losses",
            [pair for pairs in _list_losses(usage).values() for pair in pairs],
            "of all causes, each counted once",
        ),
        "cordon_cost": build_metric(
            "Cordons",
            [(pool, pool_usage.cordoned) for pool, pool_usage in usage.items()],
            "cordoned by Burnwarden, including drains and planned work",
        ),
        "infra_failure_cost": build_metric(
            "Infra failures of jobs",
            [(pool, sum(pool_usage.work.infra_cost.values())) for pool, pool_usage in usage.items()],
            "of lost work and restarts",
        ),
    }
