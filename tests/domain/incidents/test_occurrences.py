"""Each occurrence of an alert pages once, in any order and any batching of its copies."""

import random
from collections import Counter

import pytest
from msgspec import structs

from burnwarden.domain.policy import Storms
from burnwarden.domain.units import DAY, HOUR, MINUTE
from tests.domain.incidents.harness import START, THERMAL, Cluster

CACHE = {"alertname": "CacheDown", "severity": "critical"}
SUBJECTS = [CACHE, CACHE | {"node": "gpu-1"}, CACHE | {"slo": "cache"}, THERMAL | {"node": "gpu-1"}]


def build_alert(cluster, labels, starts_at, ends_at=None):
    return structs.replace(cluster.build_alert(labels), starts_at=starts_at, ends_at=ends_at)


def count_open_notifications(cluster, channel="page"):
    return sum(
        open_notification.channel == channel
        for incident in cluster.open.values()
        for open_notification in incident.open_notifications
    )


@pytest.mark.parametrize("labels", SUBJECTS)
@pytest.mark.parametrize("offset", [-20, 0, 0.5, 5])
@pytest.mark.parametrize("batches", [["r", "f"], ["f", "r"], ["rf"], ["fr"], ["f"]], ids="-".join)
def test_a_later_start_is_a_new_page_whenever_the_resolution_arrives(labels, offset, batches):
    cluster = Cluster()
    cluster.receive([build_alert(cluster, labels, START - 10 * MINUTE)])
    copies = {
        "r": build_alert(cluster, labels, START - 10 * MINUTE, START),
        "f": build_alert(cluster, labels, START + offset),
    }
    for batch in batches * 2:
        cluster.wait(1)
        cluster.receive([copies[kind] for kind in batch])
    assert (len(cluster.list_opened("page")), count_open_notifications(cluster)) == (2, 1)
    assert any(alert.live for incident in cluster.open.values() for alert in incident.alerts.values())


@pytest.mark.parametrize("labels", SUBJECTS)
def test_replicas_whose_starts_differ_by_an_evaluation_interval_page_once(labels):
    cluster = Cluster()
    for starts_at in (START - 60, START, START - 60):
        cluster.receive([build_alert(cluster, labels, starts_at)])
    assert len(cluster.list_actions("page")) == 1
    cluster.wait(5)
    cluster.receive([build_alert(cluster, labels, START - 60, cluster.context.now)])
    assert not any(alert.live for alert in cluster.incidents[1].alerts.values())


def test_a_whole_group_whose_resolutions_were_lost_gets_one_new_page():
    cluster = Cluster()
    for _ in range(2):
        cluster.receive([cluster.build_alert(THERMAL, "gpu-1", gpu=str(index)) for index in range(8)])
        cluster.wait(2 * HOUR)
    assert (len(cluster.list_opened("page")), count_open_notifications(cluster)) == (2, 1)


def test_an_alert_without_a_start_time_pages_once_however_often_it_is_sent():
    cluster = Cluster()
    for _ in range(3):
        cluster.receive([structs.replace(cluster.build_alert(CACHE), has_start=False)])
        cluster.wait(HOUR)
    assert len(cluster.list_actions("page")) == 1


@pytest.mark.parametrize(("severity", "channel"), [("warning", "ticket"), ("critical", "page")])
@pytest.mark.parametrize("labels", SUBJECTS[:3])
def test_a_flapping_alert_keeps_its_third_notification_open_until_it_stops(labels, severity, channel):
    cluster = Cluster()
    for _ in range(8):
        alerts = cluster.fire_alerts(labels, severity=severity)
        assert count_open_notifications(cluster, channel) == 1
        cluster.wait(0.5)
        cluster.resolve(alerts)
        cluster.wait(2.5)
    assert [taken.action.grouping_key for taken in cluster.openings] == ["CacheDown"] * 3
    assert "flapping" in cluster.openings[-1].action.reason
    cluster.wait(9 * MINUTE)
    assert count_open_notifications(cluster, channel) == 1
    cluster.wait(MINUTE)
    assert not cluster.open
    cluster.resolve(cluster.fire_alerts(labels, severity=severity))
    assert (len(cluster.openings), len(cluster.open)) == (4, 0)


def test_an_implausibly_old_start_is_replaced_by_the_arrival_time():
    cluster = Cluster()
    for _ in range(2):
        cluster.receive([build_alert(cluster, THERMAL | {"node": "gpu-1"}, 1.0)])
    assert cluster.get_incident("gpu-1").cordon.outage.fault_at == START
    assert len(cluster.list_actions("page")) == 1


def test_a_copy_with_a_future_start_is_stale_after_its_resolution():
    cluster = Cluster()
    alerts = [build_alert(cluster, CACHE, START + DAY)]
    cluster.receive(alerts)
    cluster.wait(5)
    cluster.resolve(alerts)
    cluster.wait(5)
    cluster.receive(alerts)
    assert (len(cluster.incidents), len(cluster.open)) == (1, 0)


@pytest.mark.parametrize("seed", range(150))
def test_any_order_and_batching_gives_one_page_for_each_occurrence(seed):
    generator = random.Random(seed)
    cluster = Cluster(10, storms=Storms(alike=100, total=100))
    subjects = [{}, {"node": "gpu-1"}, {"slo": "cache"}]
    label_sets = [CACHE | {"alertname": f"Alert{index}"} | generator.choice(subjects) for index in range(5)]
    label_sets.append(THERMAL | {"node": "gpu-1"})
    expected_pages, starts, firing_names = Counter(), {}, set()
    for _ in range(4):
        now, copies = cluster.context.now, []
        for labels in generator.sample(label_sets, 4):
            name = labels["alertname"]
            if name in firing_names and generator.random() < 0.7:  # otherwise the resolution is lost
                copies.append(build_alert(cluster, labels, starts[name], now - 2 * MINUTE))
            starts[name] = now - MINUTE
            expected_pages[name] += 1
            firing_names.add(name)
            copies += [
                build_alert(cluster, labels, starts[name] + lag) for lag in (0, generator.uniform(0, 30))
            ]
            if generator.random() < 0.4:
                copies.append(build_alert(cluster, labels, starts[name], now))
                firing_names.remove(name)
        copies += generator.choices(copies, k=5)
        generator.shuffle(copies)
        while copies:
            batch_size = generator.randint(1, 6)
            cluster.receive(copies[:batch_size])
            copies = copies[batch_size:]
            cluster.wait(generator.random())
        cluster.wait(HOUR)
        assert (
            Counter(t.action.grouping_key for t in cluster.openings if t.action.kind == "page")
            == expected_pages
        )
        live_alerts = [a for i in cluster.open.values() for a in i.alerts.values() if a.live]
        assert {alert.name for alert in live_alerts} == firing_names
        paged_groups = {(i.id, t.alert_group) for i in cluster.open.values() for t in i.open_notifications}
        for incident in cluster.open.values():
            assert all((incident.id, a.group) in paged_groups for a in incident.alerts.values() if a.live)
