"""A simulated ledger source: each SLO's counts come from the faults and cordons, plus noise."""

import math
from collections.abc import Iterator
from functools import cache
from random import Random
from typing import NamedTuple

from burnwarden.demo import fleet
from burnwarden.demo.cluster import SimulatedCluster
from burnwarden.domain.budgets.ledger import Grid, IntervalCount, floor_to
from burnwarden.domain.units import HOUR, MINUTE
from burnwarden.slo.model import Slo


class Traffic(NamedTuple):
    per_minute: float
    noise: float  # the fraction of the budget that background noise spends


_TRAFFIC = {
    "gpu-allocatable": Traffic(fleet.SIZE * fleet.GPUS, 0.05),
    "node-readiness": Traffic(fleet.SIZE, 0.12),
    "fabric-health": Traffic(fleet.SIZE * fleet.GPUS, 0.04),
    "thermal-headroom": Traffic(fleet.SIZE * fleet.GPUS, 0.2),
    "checkpoint-success": Traffic(2, 0.3),
    "queue-wait": Traffic(0.05, 0.55),
    "mfu": Traffic(33, 0.4),
}
_DEFAULT_TRAFFIC = Traffic(10, 0.1)
_FAULT_TYPE_BY_SLO = {
    "node-readiness": fleet.DOWN,
    "fabric-health": fleet.LINK,
    "thermal-headroom": fleet.HEAT,
}


class SimulatedLedgerSource:
    reread = 0.0

    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster = cluster

    async def ping(self) -> None:
        """The simulated source is always reachable."""

    async def count(self, slo: Slo, grid: Grid, last_data: float | None) -> list[IntervalCount]:
        traffic = _TRAFFIC.get(slo.name, _DEFAULT_TRAFFIC)
        total = traffic.per_minute * grid.step / MINUTE
        ends = grid.list_end_times()
        noise = total * (1 - slo.target) * traffic.noise
        bad = [noise * _compute_noise_factor(slo.name, floor_to(end - grid.step, 4 * HOUR)) for end in ends]
        for starts_at, ends_at, weight in self._iter_bad_intervals(slo):
            start, end = max(starts_at, grid.start), min(ends_at or grid.end, grid.end)
            first, last = int((start - grid.start) // grid.step), math.ceil((end - grid.start) / grid.step)
            for index in range(first, min(last, grid.size)) if start < end else ():
                bad[index] += weight * (min(end, ends[index]) - max(start, ends[index] - grid.step)) / MINUTE
        return [
            IntervalCount(end - grid.step, end, total - bad_count, total)
            for end, bad_count in zip(ends, bad, strict=True)
        ]

    def _iter_bad_intervals(self, slo: Slo) -> Iterator[tuple[float, float | None, int]]:
        if slo.cordons_spend:
            # The real SLI excludes a drill's cordon, and only drills cordon the canaries.
            intervals = (
                interval for interval in self._cluster.cordon_intervals if interval.node not in fleet.CANARIES
            )
            yield from ((interval.starts_at, interval.ends_at, fleet.GPUS) for interval in intervals)
        for fault in self._cluster.faults:
            if fault.fault_type is _FAULT_TYPE_BY_SLO.get(slo.name):
                yield fault.starts_at, fault.ends_at, fault.links


@cache
def _compute_noise_factor(slo: str, period_start: float) -> float:
    """Return a bursty factor with mean 1, which is deterministic for `slo` and `period_start`."""
    return Random(f"{slo} {period_start}").expovariate(1) ** 2 / 2
