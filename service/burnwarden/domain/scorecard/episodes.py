"""Fault episodes: overlapping faults on one node are merged, so that their time is counted once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

Period = tuple[float, float]
Episodes = Mapping[str, Sequence[Period]]  # by node, sorted and disjoint


def merge_periods(periods: Iterable[Period]) -> list[Period]:
    """Merge overlapping periods. A zero-length period is kept as a zero-length episode."""
    merged: list[Period] = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def merge_episodes(faults: Iterable[tuple[str, float, float]]) -> Episodes:
    by_node: dict[str, list[Period]] = defaultdict(list)
    for node, start, end in faults:
        by_node[node].append((start, end))
    return {node: merge_periods(periods) for node, periods in by_node.items()}


def compute_overlap(start: float, end: float, since: float, until: float) -> float:
    # Called for every fault and node of a scorecard, where `min` and `max` would take a fifth of its time.
    length = (end if end < until else until) - (start if start > since else since)
    return length if length > 0 else 0


def sum_seconds(episodes: Episodes, since: float = -math.inf, until: float = math.inf) -> float:
    return math.fsum(
        compute_overlap(start, end, since, until) for periods in episodes.values() for start, end in periods
    )


def count_started(episodes: Episodes, since: float = -math.inf, until: float = math.inf) -> int:
    return sum(since <= start < until for periods in episodes.values() for start, _ in periods)


def find_peak(episodes: Episodes) -> int:
    """Return the peak number of faulty nodes. A recovery is ordered before a simultaneous failure."""
    steps = []
    for periods in episodes.values():
        for start, end in periods:
            steps += [(start, 1, 1), (end, 0 if end > start else 2, -1)]
    return max(accumulate(step for _, _, step in sorted(steps)), default=0)


def find_repeat_offenders(
    episodes: Episodes, strikes: int, window: float, since: float, until: float
) -> dict[str, int]:
    """Return each node's peak episode count per `window` within the period, if at least `strikes`."""
    lemons = {}
    for node, periods in episodes.items():
        first = peak_count = 0
        for last, (start, _) in enumerate(periods if len(periods) >= strikes else ()):
            while first < last and start - periods[first][0] >= window:
                first += 1
            if since <= start < until:
                peak_count = max(peak_count, last - first + 1)
        if peak_count >= strikes:
            lemons[node] = peak_count
    return lemons
