"""The sources of a ledger's good and total event counts."""

import math
from bisect import bisect_right
from collections import defaultdict
from itertools import batched
from typing import Protocol, runtime_checkable

from burnwarden.connectors.errors import TemporaryError
from burnwarden.connectors.prometheus import Prometheus, Series
from burnwarden.domain.budgets.ledger import INTERVAL_SECONDS, Grid, IntervalCount
from burnwarden.domain.policy import ClusterName
from burnwarden.domain.units import HOUR, MINUTE
from burnwarden.slo import counter_increase
from burnwarden.slo.cluster_scope import restrict_sli
from burnwarden.slo.grouping import format_group_name
from burnwarden.slo.model import Counter, Events, Sampled, Sli, Slo
from burnwarden.slo.promql import extract_metric_names, format_range

_MAX_SERIES_GAP_SECONDS = (
    6 * HOUR
)  # one series may be absent for this long, while others report, without losing events
LATE_DATA_SECONDS = 15 * MINUTE  # after a gap in all series, they return within this time of each other
_RESOLUTION_SECONDS = 5.0
_SERIES_PER_QUERY = 500
Values = dict[tuple[str, float], float]  # by group name (empty if ungrouped) and the end of the interval


class Source(Protocol):
    reread: float  # seconds of the newest data that each interval counts again, to include late samples

    async def ping(self) -> None:
        """Raise `ConnectorError` if the source is unavailable."""

    async def count(self, slo: Slo, grid: Grid, last_data: float | None) -> list[IntervalCount]:
        """Return the intervals of `grid` that have data.

        `last_data` is the end of the newest interval with data, at least `LATE_DATA_SECONDS` before `grid`.
        """


@runtime_checkable
class GroupSource(Protocol):
    async def count_groups(
        self, sli: Sli, grid: Grid, last_data: float | None
    ) -> dict[str, list[IntervalCount]]:
        """As `Source.count`, by group name."""


def get_interval_seconds(slo: Slo) -> float:
    """Return the length of a ledger interval, which is a multiple of the SLI's step."""
    return (
        math.ceil(INTERVAL_SECONDS / slo.sli.step) * slo.sli.step
        if isinstance(slo.sli, Sampled)
        else INTERVAL_SECONDS
    )


def get_resolution_seconds(slo: Slo) -> float:
    """Return the smallest part of an unfinished interval that can be counted."""
    if isinstance(slo.sli, Sampled):
        return slo.sli.step
    return _RESOLUTION_SECONDS if slo.counters or slo.ledger != "prometheus" else INTERVAL_SECONDS


class PrometheusSource:
    reread = 10 * MINUTE

    def __init__(self, prometheus: Prometheus, cluster: ClusterName | None = None) -> None:
        """With `cluster.value`, the bundled SLOs count no series that names another cluster."""
        self._prometheus = prometheus
        self._cluster = cluster

    async def ping(self) -> None:
        await self._prometheus.query("1")

    async def count(self, slo: Slo, grid: Grid, last_data: float | None) -> list[IntervalCount]:
        sli = restrict_sli(slo.sli, self._cluster) if self._cluster and slo.source == "bundled" else slo.sli
        return (await self.count_groups(sli, grid, last_data)).get("", [])

    async def count_groups(
        self, sli: Sli, grid: Grid, last_data: float | None
    ) -> dict[str, list[IntervalCount]]:
        if isinstance(sli, Events) and sli.part.counters and sli.total.counters:
            good, total = await self._count_from_counters(sli, grid, last_data)
        else:
            queries = sli.build_queries(grid.step)
            total = await self._query_values(queries.total, grid, sli.group_by)
            good = await self._query_values(queries.good, grid, sli.group_by) if total else {}
        counts_by_group: dict[str, list[IntervalCount]] = defaultdict(list)
        for group, end in sorted(total.keys() & good.keys()):
            counts_by_group[group].append(
                IntervalCount(end - grid.step, end, good[group, end], total[group, end])
            )
        return dict(counts_by_group)

    async def _count_from_counters(
        self, sli: Events, grid: Grid, last_data: float | None
    ) -> tuple[Values, Values]:
        increases: dict[Counter, Values] = {}

        async def sum_increases(counters: tuple[Counter, ...]) -> Values:
            sums: Values = {}
            for counter in counters:
                series = Counter(counter.selector, 1, counter.same_by)
                if series not in increases:
                    increases[series] = await self._query_increases(series, grid, last_data, sli.group_by)
                for key, value in increases[series].items():
                    sums[key] = sums.get(key, 0) + counter.sign * value
            return sums

        total = await sum_increases(sli.total.counters)
        part = await sum_increases(sli.part.counters) if total else {}
        if sli.part_is == "bad":
            return {key: count - part.get(key, 0) for key, count in total.items()}, total
        # No good series at all means that all failed only where they are picked from the total's metric,
        # or appear with the first success. Otherwise an exporter is down or a name is wrong.
        if sli.in_flight or _extract_counter_names(sli.part.counters) <= _extract_counter_names(
            sli.total.counters
        ):
            return dict.fromkeys(total, 0.0) | part, total
        # A group without good series has failed entirely if that metric exists for another group.
        ends_with_data = {end for _, end in part}
        return {(group, end): 0.0 for group, end in total if end in ends_with_data} | part, total

    async def _query_increases(
        self, counter: Counter, grid: Grid, last_data: float | None, group_by: tuple[str, ...]
    ) -> Values:
        last_data_time = grid.start if last_data is None else last_data
        if counter.same_by is not None:
            query = counter_increase.build_replicated_increase_query(
                counter, grid.step, _MAX_SERIES_GAP_SECONDS + grid.end - last_data_time, group_by
            )
            return await self._query_values(query, grid, group_by)
        increases = await self._query_values(
            counter_increase.build_steady_increase_query(counter.selector, grid.step, group_by),
            grid,
            group_by,
        )
        reset_series_by_end: dict[float, list[dict[str, str]]] = defaultdict(list)
        for series in (
            await self._query_range(
                counter_increase.build_reset_series_query(counter.selector, grid.step), grid
            )
            if increases
            else ()
        ):
            for end, _ in series.samples:
                reset_series_by_end[end].append(series.labels)
        ends = sorted({end for _, end in increases})
        for end in ends:
            if settled_count := bisect_right(ends, end - grid.step - LATE_DATA_SECONDS):
                last_data_time = ends[settled_count - 1]
            reset_series, lookback_seconds = (
                reset_series_by_end[end],
                _MAX_SERIES_GAP_SECONDS + end - grid.step - last_data_time,
            )
            for batch in batched(reset_series, _SERIES_PER_QUERY, strict=False):
                for labels, value in await self._compute_increases_from_samples(
                    list(batch), end, grid.step, lookback_seconds
                ):
                    key = format_group_name(labels, group_by), end
                    increases[key] = increases.get(key, 0) + value
        return increases

    async def _compute_increases_from_samples(
        self, label_sets: list[dict[str, str]], end: float, seconds: float, lookback_seconds: float
    ) -> list[tuple[dict[str, str], float]]:
        """Return the labels of each series and its increase in one interval, computed from raw samples."""
        selector, start = counter_increase.build_series_selector(label_sets), end - seconds
        keys = {frozenset(labels.items()) for labels in label_sets}
        values_by_series: dict[frozenset[tuple[str, str]], list[float]] = {}
        absent_series = {}  # series with no sample shortly before the interval
        for series in await self._prometheus.query(
            f"{selector}[{format_range(seconds + counter_increase.LOOKBACK_SECONDS)}]", end
        ):
            if (key := frozenset(series.labels.items())) in keys:
                before = [value for sample_time, value in series.samples if sample_time <= start][-1:]
                values_by_series[key] = before + [
                    value for sample_time, value in series.samples if sample_time > start
                ]
                if not before:
                    absent_series[key] = series.labels
        if absent_series:
            query = counter_increase.build_last_value_query(
                counter_increase.build_series_selector(list(absent_series.values())),
                lookback_seconds,
                seconds,
            )
            for series in await self._prometheus.query(query, end):
                if (key := frozenset(series.labels.items())) in absent_series:
                    values_by_series[key].insert(0, series.value)
        return [
            (dict(key), counter_increase.compute_increase(filter(math.isfinite, path)))
            for key, path in values_by_series.items()
        ]

    async def _query_range(self, query: str, grid: Grid) -> list[Series]:
        result = await self._prometheus.query_range(query, grid.start + grid.step, grid.end, grid.step)
        # A sample between the requested steps would be stored as an interval that overlaps its neighbours.
        if shifted := {sample_time for series in result for sample_time, _ in series.samples} - set(
            grid.list_end_times()
        ):
            raise TemporaryError(
                f"Prometheus returned a sample at {min(shifted):.3f}, which is not a step of the query "
                f"(start={grid.start + grid.step:.0f}, step={grid.step:g}s); check proxies in front of it"
            )
        return result

    async def _query_values(self, query: str, grid: Grid, group_by: tuple[str, ...]) -> Values:
        values: Values = {}
        for series in await self._query_range(query, grid):
            group = format_group_name(series.labels, group_by)
            values.update(
                {(group, sample_time): value for sample_time, value in series.samples if math.isfinite(value)}
            )
        return values


def _extract_counter_names(counters: tuple[Counter, ...]) -> set[str]:
    return {name for counter in counters for name in extract_metric_names(counter.selector)}
