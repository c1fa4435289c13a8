"""Exact counter increases, from differences of stored samples. `increase()` extrapolates.

Each query covers the `seconds` before the evaluation time, and subtracts the sample that ended the previous
interval, so no event is lost or counted twice. Prometheus computes that for most series. Series that were
reset, are new or resume after a gap are fetched and summed by `compute_increase`.

The first sample of a series is not an increase: a renamed label would otherwise recount its whole history.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from burnwarden.domain.units import MINUTE
from burnwarden.slo.model import Counter
from burnwarden.slo.promql import aggregate, format_range, quote_label_name, quote_string

LOOKBACK_SECONDS = 5 * MINUTE


def build_steady_increase_query(selector: str, seconds: float, group_by: tuple[str, ...] = ()) -> str:
    """Sum the increase of the series that `build_reset_series_query` omits. Empty if there is no data."""
    current, previous = (
        _select_current(selector, seconds),
        build_last_value_query(selector, LOOKBACK_SECONDS, seconds),
    )
    return aggregate(
        "sum",
        f"(({current} - {previous}) unless {_select_resets(selector, seconds)}) or 0 * {current}",
        group_by,
    )


def build_reset_series_query(selector: str, seconds: float) -> str:
    current = _select_current(selector, seconds)
    previous = build_last_value_query(selector, LOOKBACK_SECONDS, seconds)
    return f"({current} unless {previous}) or ({current} and {_select_resets(selector, seconds)})"


def build_replicated_increase_query(
    counter: Counter, seconds: float, max_gap_seconds: float, group_by: tuple[str, ...] = ()
) -> str:
    """Sum the increase of totals that several replicas export, across gaps of up to `reach` seconds."""
    max_clause = f"max by ({', '.join(counter.same_by or ())})"
    current = f"{max_clause} {_select_current(counter.selector, seconds)}"
    previous = " or ".join(
        f"{max_clause} ({build_last_value_query(counter.selector, lookback, seconds)})"
        for lookback in (LOOKBACK_SECONDS, max_gap_seconds)
    )
    return aggregate("sum", f"clamp_min({current} - ({previous}), 0) or 0 * {current}", group_by)


def build_last_value_query(selector: str, range_seconds: float, offset_seconds: float) -> str:
    return f"last_over_time({selector}[{format_range(range_seconds)}] offset {format_range(offset_seconds)})"


def build_series_selector(series: Sequence[Mapping[str, str]]) -> str:
    """Return a selector that matches all of `series`. It may also match other series."""
    matchers = []
    for name in sorted({name for labels in series for name in labels if quote_label_name(name) == name}):
        values = sorted({labels.get(name, "") for labels in series})
        pattern = "|".join(map(re.escape, values))
        matchers.append(
            f"{name}={quote_string(values[0])}" if len(values) == 1 else f"{name}=~{quote_string(pattern)}"
        )
    return f"{{{', '.join(matchers)}}}"


def compute_increase(values: Iterable[float]) -> float:
    """Sum the differences of `values`. A decrease is treated as a counter reset to zero."""
    return sum(
        current - previous if current >= previous else current for previous, current in pairwise(values)
    )


def _select_current(selector: str, seconds: float) -> str:
    return f"(last_over_time({selector}[{format_range(seconds)}]) or {selector})"


def _select_resets(selector: str, seconds: float) -> str:
    return f"(resets({selector}[{format_range(seconds + LOOKBACK_SECONDS)}]) > 0)"
