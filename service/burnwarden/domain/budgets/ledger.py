"""Event counts by interval, and the calculations on a sequence of them."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from burnwarden.domain.units import MINUTE

INTERVAL_SECONDS = 5 * MINUTE


class IntervalCount(NamedTuple):
    """The counts of one interval. An interval without data has no entry; an idle one has zero counts.

    `good` may exceed `total`: an event can be counted in them in different intervals, which sums cancel.
    """

    start: float
    end: float
    good: float
    total: float


class Grid(Struct, frozen=True):
    """`size` consecutive intervals of `step` seconds."""

    start: float
    step: float
    size: int

    @property
    def end(self) -> float:
        return self.start + self.step * self.size

    def list_end_times(self) -> list[float]:
        return [self.start + self.step * index for index in range(1, self.size + 1)]


class Period(NamedTuple):
    start: float
    end: float


class Exclusion(Struct, frozen=True, kw_only=True):
    """A period that an operator excluded from a budget. It excludes every interval that it overlaps."""

    id: int
    slo: str
    start: float
    end: float
    reason: str
    author: str
    made_at: float


class Point(Struct, frozen=True):
    at: float  # the end of the step
    good: float | None  # None: no data in this step
    total: float | None
    remaining: float | None  # the remaining budget fraction of the window that ends at `at`


def floor_to(timestamp: float, step: float) -> float:
    return math.floor(timestamp / step) * step


def plan_next_grid(start: float, until: float, interval: float, max_size: int) -> Grid:
    """Return up to `max_size` complete intervals, or else the elapsed part of the current interval."""
    complete_count = min(int((until - start) // interval), max_size)
    return Grid(start, interval, complete_count) if complete_count else Grid(start, until - start, 1)


def apply_exclusions(counts: Iterable[IntervalCount], exclusions: Sequence[Exclusion]) -> list[IntervalCount]:
    """Zero the counts of excluded intervals. They are kept, so that they still count as covered."""
    return [
        IntervalCount(count.start, count.end, 0, 0)
        if any(count.start < exclusion.end and count.end > exclusion.start for exclusion in exclusions)
        else count
        for count in counts
    ]


def find_gaps(counts: Iterable[IntervalCount], start: float, end: float) -> list[Period]:
    gaps, covered_until = [], start
    for count in counts:
        if count.start > covered_until:
            gaps.append(Period(covered_until, count.start))
        covered_until = max(covered_until, count.end)
    return [*gaps, Period(covered_until, end)] if covered_until < end else gaps


def estimate_in_flight(recent: Sequence[IntervalCount]) -> float:
    """Return the part of `total - good` that arose within `recent`. Those events may still succeed."""
    return max(accumulate((count.total - count.good for count in reversed(recent)), initial=0.0))


def compute_spent_fraction(bad: float, total: float, target: float) -> float | None:
    """Return the spent fraction, where 1 is the whole budget. Over a short period it is the burn rate."""
    if total <= 0:
        return None
    # Rounded, because 1 - 0.99 is not exactly 0.01, and an exactly exhausted budget must give 1.
    return round(min(max(bad, 0), total) / (total * (1 - target)), 9)


def compute_history(
    counts: Sequence[IntervalCount], grid: Grid, target: float, window_start: Callable[[float], float]
) -> list[Point]:
    """`counts` must be in time order, and start one window before `grid`."""
    ends = [count.end for count in counts]
    good_sums = [*accumulate((count.good for count in counts), initial=0.0)]
    total_sums = [*accumulate((count.total for count in counts), initial=0.0)]
    points = []
    for timestamp in grid.list_end_times():
        end_index = bisect_right(ends, timestamp)
        step_index, window_index = (
            bisect_right(ends, timestamp - grid.step),
            bisect_right(ends, window_start(timestamp)),
        )
        if step_index == end_index:
            points.append(Point(timestamp, None, None, None))
            continue
        total = total_sums[end_index] - total_sums[window_index]
        spent = compute_spent_fraction(
            total - (good_sums[end_index] - good_sums[window_index]), total, target
        )
        remaining = None if spent is None else 1 - spent
        points.append(
            Point(
                timestamp,
                good_sums[end_index] - good_sums[step_index],
                total_sums[end_index] - total_sums[step_index],
                remaining,
            )
        )
    return points
