"""Storm aggregation never withholds the first notification for an alert name, and bounds the rest."""

import random
from collections import Counter

import pytest

from burnwarden.domain.notifications.storms import StormWindow
from burnwarden.domain.policy import Storms


@pytest.mark.parametrize("seed", range(20))
def test_each_name_opens_between_one_and_alike_plus_one_notifications_in_a_window(seed):
    rng = random.Random(seed)
    limits = Storms(alike=rng.randint(1, 5), total=rng.randint(1, 30))
    window, arrival_counts, single_counts, storm_subjects = StormWindow(), Counter(), Counter(), {}
    for now in range(200):
        counts = {f"Alert{rng.randrange(40)}": rng.choice([1, 1, 2, 9]) for _ in range(rng.randint(1, 3))}
        aggregated_names = window.add_notifications(counts, now, limits)
        for name, count in counts.items():
            if name in aggregated_names:
                assert arrival_counts[name] > 0 or count > limits.alike
                subject = window.get_subject(name, "oncall", "page")
                assert subject.name == name
                assert storm_subjects.setdefault(name, subject) == subject
            else:
                single_counts[name] += count
            arrival_counts[name] += count

    assert single_counts.keys() | storm_subjects.keys() == arrival_counts.keys()
    assert max(single_counts.values()) <= limits.alike


def test_past_the_total_a_name_is_aggregated_from_its_third_notification():
    window, limits = StormWindow(), Storms(alike=3, total=2)
    assert window.add_notifications({"NodeDown": 2}, 0, limits) == set()
    assert window.add_notifications({"DatabaseDown": 1}, 1, limits) == set()
    assert window.add_notifications({"DatabaseDown": 1}, 2, limits) == set()
    assert window.add_notifications({"DatabaseDown": 1}, 2, limits) == {"DatabaseDown"}
    assert window.add_notifications({"DatabaseDown": 1}, 3 + limits.window, limits) == set()
