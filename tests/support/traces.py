"""Seeded fault traces, and reference results computed by brute force, hour by hour."""

import random
from collections import Counter

from burnwarden.domain.units import DAY, HOUR

T0 = 19_000 * DAY


def generate_trace(seed, *, nodes=30, faults=120, days=60):
    """Return (node, start, end) tuples on whole hours, including overlapping and zero-length faults."""
    rng, fault_set = random.Random(seed), set()
    while len(fault_set) < faults:
        start = rng.randrange(days * 24)
        end = min(start + rng.choice((0, 1, 2, 5, 30, 200)), days * 24)
        fault_set.add((f"gpu-{rng.randrange(nodes)}", T0 + start * HOUR, T0 + end * HOUR))
    return sorted(fault_set)


def _list_faulty_hours(faults):
    return {
        (node, timestamp)
        for node, start, end in faults
        for timestamp in range(int(start), int(end), int(HOUR))
    }


def count_node_days(faults):
    return len(_list_faulty_hours(faults)) / 24


def count_episodes(faults):
    faulty_hours = _list_faulty_hours(faults)
    return len({(node, start) for node, start, _ in faults if (node, start - HOUR) not in faulty_hours})


def find_peak(faults):
    faulty_hours = _list_faulty_hours(faults)
    instants = {(node, start) for node, start, _ in faults if (node, start - HOUR) not in faulty_hours}
    return max(Counter(timestamp for _, timestamp in faulty_hours | instants).values())
