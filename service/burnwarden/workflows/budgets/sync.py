"""Update a ledger from its source: at first start, after an outage, and each minute.

Counts are committed together with the ledger's `synced_until`, so a sync can stop at any point. If two
replicas sync the same ledger, the slower one writes nothing.
"""

import math
from collections.abc import Collection

import structlog

from burnwarden.connectors.errors import ConnectorError, PermanentError
from burnwarden.domain.budgets.ledger import Grid, IntervalCount, floor_to, plan_next_grid
from burnwarden.slo.model import Sli, Slo
from burnwarden.store import budget_groups, budget_ledger
from burnwarden.store.budget_ledger import Ledger
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.budgets.sources import (
    LATE_DATA_SECONDS,
    GroupSource,
    Source,
    get_interval_seconds,
    get_resolution_seconds,
)

_MAX_INTERVALS_PER_QUERY = 288  # one day, so that a backfill does not overload Prometheus
log = structlog.get_logger()

type CountsByGroup = dict[str, list[IntervalCount]]


class ConcurrentUpdateError(Exception):
    """Another sync, or a correction, changed the ledger first."""


class GroupLimitError(Exception):
    """An SLO has more groups than `budgets.max_groups` allows."""


async def sync_ledgers(db: Database, source: Source, slo: Slo, until: float, max_groups: int) -> None:
    """Sync the ledger of the whole SLO, and then the ledgers of its groups."""
    await _sync_ledger(db, _OverallCounts(source, slo), slo, until, source.reread)
    if slo.group_sli and isinstance(source, GroupSource):
        counts = _GroupCounts(source, slo, slo.group_sli, slo.window.get_bounds(until)[0], max_groups)
        await _sync_ledger(db, counts, slo, until, source.reread)


class _OverallCounts:
    """Fetches and stores the counts of all groups together, under the empty group name."""

    def __init__(self, source: Source, slo: Slo) -> None:
        self._source, self._slo = source, slo
        self.definition = slo.definition

    async def fetch_counts(self, grid: Grid, last_data: float | None) -> CountsByGroup:
        return {"": await self._source.count(self._slo, grid, last_data)}

    async def store_counts(
        self, connection: Connection, ledger: Ledger, counts_by_group: CountsByGroup, **bounds: float
    ) -> Ledger | None:
        return await budget_ledger.record_counts(connection, ledger, counts_by_group.get("", []), **bounds)


class _GroupCounts:
    """Fetches the counts of all groups with one set of queries, and stores each in its own ledger."""

    def __init__(self, source: GroupSource, slo: Slo, sli: Sli, window_start: float, max_groups: int) -> None:
        self._source, self._slo, self._sli = source, slo, sli
        self._window_start, self._max_groups = window_start, max_groups
        self.definition = slo.group_definition

    async def fetch_counts(self, grid: Grid, last_data: float | None) -> CountsByGroup:
        return await self._source.count_groups(self._sli, grid, last_data)

    async def store_counts(
        self, connection: Connection, ledger: Ledger, counts_by_group: CountsByGroup, **bounds: float
    ) -> Ledger | None:
        existing = await budget_groups.list_ledgers(connection, ledger, self._window_start)
        self._check_limit(counts_by_group.keys() | {group_ledger.group for group_ledger in existing})
        return await budget_groups.record_group_counts(connection, ledger, counts_by_group, **bounds)

    def _check_limit(self, groups: Collection[str]) -> None:
        if len(groups) > self._max_groups:
            raise GroupLimitError(
                f"SLO {self._slo.name} has {len(groups):,} groups by ({', '.join(self._sli.group_by)}), and "
                f"budgets.max_groups is {self._max_groups:,}, so only its overall budget is counted; "
                "group by fewer labels, narrow its selectors, or raise the limit"
            )


type _Counts = _OverallCounts | _GroupCounts


async def _sync_ledger(db: Database, counts: _Counts, slo: Slo, until: float, reread: float) -> None:
    step, until = get_interval_seconds(slo), floor_to(until, get_resolution_seconds(slo))
    window_start = floor_to(slo.window.get_bounds(until)[0], step)
    async with db.read() as connection:
        existing_ledger = await budget_ledger.find_ledger(connection, slo.name, counts.definition)
    ledger = existing_ledger or await db.write(
        lambda writer: budget_ledger.create_ledger(writer, slo.name, counts.definition, window_start)
    )
    sync = _LedgerSync(db, counts, ledger, Grid(floor_to(until, step) - step, step, 1))

    if window_start < ledger.synced_from:  # its window has been made longer
        await sync.fill_range(window_start, ledger.synced_from)
        await sync.write({}, synced_from=window_start)
    if until > ledger.synced_until:
        start = floor_to(ledger.synced_until, step)
        if until >= start + step:
            start = floor_to(start - reread, step)
        await sync.fill_range(
            max(start, window_start, math.ceil(ledger.compacted_until / step) * step), until
        )


class _LedgerSync:
    def __init__(self, db: Database, counts: _Counts, ledger: Ledger, newest: Grid) -> None:
        self._db, self._counts, self._ledger = db, counts, ledger
        self._newest = newest
        self._query_works = False

    async def fill_range(self, start: float, until: float) -> None:
        interval_limit = _MAX_INTERVALS_PER_QUERY
        while start < until:
            async with self._db.read() as connection:
                last_data = await budget_ledger.find_latest_data_time(
                    connection, self._ledger, start - LATE_DATA_SECONDS
                )
            grid = plan_next_grid(start, until, self._newest.step, interval_limit)
            try:
                counts_by_group = await self._counts.fetch_counts(grid, last_data)
            except ConnectorError as error:
                if grid.size > 1:  # the query may have exceeded a server limit
                    interval_limit = max(grid.size // 4, 1)
                    continue
                await self._accept_gap_or_raise(grid, error)
                counts_by_group = {}
            else:
                interval_limit = min(interval_limit + interval_limit // 4 + 1, _MAX_INTERVALS_PER_QUERY)
            await self.write(counts_by_group, synced_until=max(grid.end, self._ledger.synced_until))
            start = grid.end

    async def _accept_gap_or_raise(self, grid: Grid, error: ConnectorError) -> None:
        """Treat a past interval as a gap if the query fails there and works on the newest interval."""
        if not isinstance(error, PermanentError) or grid.start >= self._newest.start:
            raise error
        if not self._query_works:
            await self._counts.fetch_counts(self._newest, None)
            self._query_works = True
            log.warning("part of an SLO's history cannot be counted", slo=self._ledger.slo, error=str(error))

    async def write(self, counts_by_group: CountsByGroup, **bounds: float) -> None:
        updated_ledger = await self._db.write(
            lambda connection: self._counts.store_counts(connection, self._ledger, counts_by_group, **bounds)
        )
        if updated_ledger is None:
            raise ConcurrentUpdateError
        self._ledger = updated_ledger
