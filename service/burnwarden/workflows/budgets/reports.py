"""The details of one budget: data gaps, history, exclusions, and the GPU time that cordons used."""

import math
import time
from collections.abc import Callable

from msgspec import Struct

from burnwarden.config.budgets import BudgetSettings
from burnwarden.domain.budgets import ledger as arithmetic
from burnwarden.domain.budgets.ledger import Exclusion, Grid, IntervalCount, Period, Point
from burnwarden.domain.budgets.spend import Charge, SpendKey, compute_charges
from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.errors import InvalidError, NotFoundError
from burnwarden.domain.units import DAY, HOUR, format_duration
from burnwarden.slo.model import Slo
from burnwarden.store import budget_groups, budget_ledger, budgets
from burnwarden.store.database import Database
from burnwarden.workflows.budgets.cache import BUDGETS_CHANNEL, PolicyCache
from burnwarden.workflows.budgets.evaluator import BudgetEvaluator
from burnwarden.workflows.budgets.sources import get_interval_seconds

DEFAULT_SPEND_SECONDS = 28 * DAY
_MAX_POINTS = 2500


class BudgetDetail(Struct, frozen=True):
    budget: Budget
    description: str
    gaps: list[Period]
    exclusions: list[Exclusion]
    causes: list[Charge] | None  # None for an SLO that cordons do not spend


class BudgetReports:
    def __init__(
        self,
        db: Database,
        settings: BudgetSettings,
        evaluator: BudgetEvaluator,
        cache: PolicyCache,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._db, self.settings, self._evaluator, self._cache, self._clock = (
            db,
            settings,
            evaluator,
            cache,
            clock,
        )

    async def get_detail(self, name: str) -> BudgetDetail:
        slo, budget = self._get_slo(name), self._cache.budgets[name]
        now, reading = self._clock(), budget.reading
        start, until = (reading.start, reading.until) if reading else (slo.window.get_bounds(now)[0], now)
        counts, exclusions = await self._read_counts(slo, start, until, budget.group)
        causes = await self.get_spend("cause", start, until) if slo.cordons_spend else None
        return BudgetDetail(
            budget, slo.description, arithmetic.find_gaps(counts, start, until), exclusions, causes
        )

    async def get_history(
        self,
        name: str,
        since: float | None = None,
        until: float | None = None,
        step: float | None = None,
        group: str = "",
    ) -> list[Point]:
        """Default to the current window, a step that suits its length, and the sum of all groups."""
        slo = self._get_slo(name)
        if group and all(group != budget_group.name for budget_group in self._cache.budgets[name].groups):
            raise NotFoundError(f"{name} has no group {group[:100]!r}; `burnwarden budget {name}` lists them")
        until = self._clock() if until is None else until
        since = slo.window.get_bounds(until)[0] if since is None else since
        if since >= until:
            raise InvalidError("`since` must be before `until`")
        interval = get_interval_seconds(slo)
        if step is None:
            default_step = HOUR * math.ceil((until - since) / HOUR / 750) if until - since > DAY else interval
            step = interval * math.ceil(default_step / interval)
        if step < interval or step % interval or (until - since) / step > _MAX_POINTS:
            raise InvalidError(
                f"`step` must be a multiple of {format_duration(interval)} "
                f"that gives at most {_MAX_POINTS} points"
            )
        grid_start = arithmetic.floor_to(since, step)
        grid = Grid(grid_start, step, math.ceil((until - grid_start) / step))

        def get_window_start(point_time: float) -> float:
            # The last point is as of `until`, and a calendar period's end belongs to that period.
            return slo.window.get_bounds(
                min(point_time - 1e-3 if slo.window.calendar else point_time, until)
            )[0]

        counts, exclusions = await self._read_counts(
            slo, min(get_window_start(grid_start + step), grid_start), until, group
        )
        return arithmetic.compute_history(
            arithmetic.apply_exclusions(counts, exclusions), grid, slo.target, get_window_start
        )

    async def get_spend(
        self, by: SpendKey, since: float | None = None, until: float | None = None
    ) -> list[Charge]:
        until = self._clock() if until is None else min(until, self._clock())
        since = until - DEFAULT_SPEND_SECONDS if since is None else since
        if since > until:
            raise InvalidError("`since` must be before `until`, and in the past")
        async with self._db.read() as connection:
            cordon_times = await budgets.sum_cordon_time(connection, by, since, until)
        return compute_charges(cordon_times, self.settings.gpu_hour_price, self.settings.pool_prices)

    async def add_exclusion(self, name: str, start: float, end: float, reason: str, author: str) -> Exclusion:
        slo, now = self._get_slo(name), self._clock()
        if start >= end:
            raise InvalidError("the period must start before it ends")
        if end > now + self.settings.longest_waiver:
            raise InvalidError(
                f"the period must end within {format_duration(self.settings.longest_waiver)} from now"
            )
        exclusion = await self._db.write(
            lambda connection: budget_ledger.add_exclusion(connection, name, start, end, reason, author, now)
        )
        await self._reevaluate_budget(slo)
        return exclusion

    async def withdraw_exclusion(self, name: str, exclusion_id: int, author: str) -> Exclusion:
        slo = self._get_slo(name)
        exclusion = await self._db.write(
            lambda connection: budget_ledger.withdraw_exclusion(
                connection, name, exclusion_id, author, self._clock()
            )
        )
        if exclusion is None:
            raise NotFoundError(
                f"{name} has no exclusion with the ID {exclusion_id}; `burnwarden budget {name}` lists them"
            )
        await self._reevaluate_budget(slo)
        return exclusion

    async def _reevaluate_budget(self, slo: Slo) -> None:
        await self._evaluator.evaluate(slo)
        self._db.wake_listeners([BUDGETS_CHANNEL])
        await self._cache.load()

    async def _read_counts(
        self, slo: Slo, start: float, end: float, group: str
    ) -> tuple[list[IntervalCount], list[Exclusion]]:
        async with self._db.read() as connection:
            definition = (
                budget_groups.build_definition(slo.group_definition, group) if group else slo.definition
            )
            ledger = await budget_ledger.find_ledger(connection, slo.name, definition)
            counts = await budget_ledger.list_counts(connection, ledger, start, end) if ledger else []
            return counts, await budget_ledger.list_exclusions(connection, slo.name, start)

    def _get_slo(self, name: str) -> Slo:
        if name not in self._evaluator.slos:
            raise NotFoundError(f"there is no SLO {name!r}; `burnwarden budgets` lists them")
        return self._evaluator.slos[name]
