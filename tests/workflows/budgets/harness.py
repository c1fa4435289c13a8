"""A replica's budget components on a manual clock, and generated sample histories."""

import random
from itertools import pairwise

from burnwarden.config.budgets import BudgetSettings
from burnwarden.connectors.errors import TemporaryError
from burnwarden.domain.budgets.ledger import IntervalCount
from burnwarden.domain.units import DAY, HOUR
from burnwarden.slo.model import Count, Counter, Events, Slo
from burnwarden.slo.windows import Window
from burnwarden.workflows.budgets.cache import PolicyCache
from burnwarden.workflows.budgets.evaluator import BudgetEvaluator, to_objective
from burnwarden.workflows.budgets.freeze_commands import FreezeCommands
from burnwarden.workflows.budgets.reports import BudgetReports

T0 = 19_000 * DAY  # a midnight in the past


def build_count(selector, same_by=None):
    return Count(f"sum(rate({selector}[{{{{.window}}}}]))", True, (Counter(selector, same_by=same_by),))


def build_slo(
    name="launches",
    part='launches_total{outcome="failed"}',
    total="launches_total",
    part_is="bad",
    **overrides,
):
    defaults = {"target": 0.99, "window": Window(DAY), "scope": "platform"}
    return Slo(
        name=name, **defaults | {"sli": Events(build_count(part), part_is, build_count(total))} | overrides
    )


class ScriptedSource:
    """A source of 100 events per interval. `bad` maps an interval's start to its failure count."""

    reread = 600

    def __init__(self):
        self.bad = {}
        self.missing = lambda start: False
        self.down = False

    async def ping(self):
        if self.down:
            raise TemporaryError("Prometheus is down")

    async def count(self, slo, grid, last_data):
        total = grid.step / 3
        starts = [end - grid.step for end in grid.list_end_times() if not self.missing(end - grid.step)]
        return [
            IntervalCount(start, start + grid.step, total - self.bad.get(start, 0), total) for start in starts
        ]


class Replica:
    def __init__(self, db, source, *slos, now=T0, **settings):
        self.now = now
        self.tickets = set()
        self.announcements = 0
        settings = BudgetSettings(delay=0, **settings)
        sources = {"prometheus": source, "jobs": source}
        self.evaluator = BudgetEvaluator(
            db, settings, slos, sources, self._record_announcement, self.get_time
        )
        objectives = map(to_objective, slos)
        self.policy = PolicyCache(
            db, objectives, tuple, trust_for=settings.trust_cache_for, clock=self.get_time
        )
        self.controls = FreezeCommands(db, settings, self.policy, self.get_time)
        self.reports = BudgetReports(db, settings, self.evaluator, self.policy, self.get_time)

    def get_time(self):
        return self.now

    async def _record_announcement(self, budget, concern, is_required):
        self.announcements += 1
        (self.tickets.add if is_required else self.tickets.discard)((budget.objective.name, concern))

    async def sync(self, later=0):
        """Advance the clock by `later` seconds, sync, and return the first budget."""
        self.now += later
        await self.evaluator.sync()
        await self.policy.load()
        return next(iter(self.policy.budgets.values()), None)

    def get_decision(self, scope="platform"):
        return self.policy.evaluate_scope(scope)


def generate_uneven_traffic(start, end, gap, *, failing=0.004, step=60, seed=7):
    """Samples of `launches_total` by (pod, outcome): bursts, idle nights, restarts and one gap."""
    rng = random.Random(seed)
    series = {}
    for pod in ("a", "b"):
        counts = {"ok": rng.randrange(10**6), "failed": rng.randrange(1000)}
        timestamp = start + rng.randrange(1, step)
        while timestamp < end:
            if rng.random() < step / (2 * DAY):
                counts = {"ok": 0, "failed": 0}
            idle = (timestamp - start) % DAY < 5 * HOUR
            launched = 0 if idle else int(rng.paretovariate(1.5) * 3)
            counts["ok"] += launched
            counts["failed"] += launched * 4 if rng.random() < failing / 4 else 0
            if not gap[0] < timestamp < gap[1]:
                for outcome, value in counts.items():
                    series.setdefault((pod, outcome), []).append((timestamp, value))
            timestamp += step
    return series


def build_grouped_series(end, duration):
    """`small` fails 60 of 60 events a minute during the hour before `end`. `large` never fails."""
    timestamps = range(int(end - 3 * HOUR), int(end + duration), 15)
    start = timestamps[0]
    return {
        'admissions_total{queue="large",result="ok"}': [
            (timestamp, (timestamp - start) * 1000) for timestamp in timestamps
        ],
        'admissions_total{queue="small",result="error"}': [
            (timestamp, min(max(timestamp - (end - HOUR), 0), HOUR)) for timestamp in timestamps
        ],
        'admissions_total{queue="deleted",result="ok"}': [
            (timestamp, (timestamp - start) % 3000) for timestamp in timestamps if timestamp <= end - HOUR
        ],
    }


def compute_increase(samples, start, end):
    """Sum the reset-adjusted differences of the samples whose timestamps are in (`start`, `end`]."""
    steps = pairwise(samples)
    return sum(
        now - before if now >= before else now
        for (_, before), (timestamp, now) in steps
        if start < timestamp <= end
    )


def render_openmetrics(series):
    """Render `series`, a map of `name{labels}` to samples."""
    return "".join(
        f"{name} {value} {timestamp:.3f}\n"
        for name, samples in series.items()
        for timestamp, value in samples
    )
