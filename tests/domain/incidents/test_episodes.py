"""Duplicate, reordered and oddly labelled alerts give at most one incident, on the correct node."""

import pytest
from msgspec import structs

from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.decide import apply_events
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import ClusterName
from tests.domain.incidents.harness import THERMAL, Cluster

DISK = {"alertname": "DiskFull", "severity": "critical"}


def test_eight_gpus_delivered_three_times_are_one_incident_cordon_and_page():
    cluster = Cluster()
    alerts = [cluster.build_alert(THERMAL, Hostname="gpu-1", gpu=str(gpu)) for gpu in range(8)]
    for _ in range(3):
        cluster.receive(alerts)
    assert (
        len(cluster.incidents)
        == len(cluster.list_actions("cordon"))
        == len(cluster.list_actions("page"))
        == 1
    )
    assert cluster.cordoned == {"gpu-1"}


@pytest.mark.parametrize(
    ("severity", "pages", "tickets"), [("critical", 1, 0), ("warning", 0, 1), ("info", 0, 0)]
)
def test_alert_without_runbook_is_routed_by_severity(severity, pages, tickets):
    cluster = Cluster()
    cluster.fire_alerts(DISK, severity=severity)
    assert (len(cluster.incidents), len(cluster.list_opened("page")), len(cluster.list_opened("ticket"))) == (
        1,
        pages,
        tickets,
    )


def test_an_annotation_never_cordons():
    cluster = Cluster()
    cluster.receive(
        [structs.replace(cluster.build_alert(DISK, "gpu-1"), annotations={"runbook": "gpu-thermal"})]
    )
    assert not cluster.cordoned
    assert cluster.list_opened("page")


def test_firing_copy_after_resolution_is_stale_at_first_and_later_a_relapse():
    cluster = Cluster()
    alerts = cluster.fire_alerts(DISK)
    cluster.wait(60)
    cluster.resolve(alerts)
    cluster.wait(29)
    cluster.receive(alerts)
    assert not cluster.open
    cluster.wait(2)
    cluster.receive(alerts)
    assert len(cluster.open) == 1
    assert len(cluster.incidents) == 2


def test_a_copy_that_alertmanager_still_lists_is_not_stale():
    cluster = Cluster()
    (alert,) = cluster.fire_alerts(DISK)
    cluster.wait(10)
    listed_before = structs.replace(alert, listed_at=cluster.context.now - 1)
    cluster.resolve([alert])
    cluster.wait(10)
    cluster.receive([listed_before])
    assert not cluster.open
    cluster.receive([structs.replace(alert, listed_at=cluster.context.now)])
    assert cluster.open


def test_resolution_before_its_alert_cordons_nothing_and_leaves_no_page_open():
    cluster = Cluster()
    alert = cluster.build_alert(THERMAL, "gpu-1")
    cluster.wait(30)
    cluster.resolve([alert])
    assert not cluster.recorded_actions
    cluster.receive([alert])
    cluster.receive([alert])
    assert [action.verb for action in cluster.list_actions("page")] == ["raise", "resolve"]
    assert not cluster.list_actions("cordon")
    assert not cluster.open


def test_old_resolution_does_not_end_new_occurrence():
    cluster = Cluster()
    (first,) = cluster.fire_alerts(DISK)
    cluster.wait(10)
    ended = structs.replace(first, ends_at=cluster.context.now)
    cluster.receive([ended])
    cluster.wait(30)
    cluster.fire_alerts(DISK)
    cluster.receive([ended])
    assert len(cluster.open) == 1


def test_alert_ends_only_after_two_consecutive_absences():
    cluster = Cluster()
    (alert,) = cluster.fire_alerts(DISK)
    subject = Subject("alert", alert.fingerprint)
    cluster.wait(60)
    omitted = events.AlertsMissing([alert.fingerprint], cluster.context.now)
    cluster.send(subject, omitted)
    cluster.receive([alert])
    cluster.send(subject, omitted)
    assert cluster.open
    cluster.send(subject, omitted)
    assert not cluster.open


@pytest.mark.parametrize(
    "name", ["cpu-0", "master", "nowhere", "ALL", "gpu-[1-9]", "gpu-1,gpu-2", "localhost"]
)
def test_a_label_that_is_not_one_gpu_node_cordons_nothing_and_pages_once(name):
    cluster = Cluster()
    cluster.fire_alerts(THERMAL, name)
    assert not cluster.cordoned
    assert len(cluster.list_opened("page")) == 1
    assert name in cluster.list_actions("cordon")[0].skipped


def test_first_node_label_takes_precedence_over_later_matching_label():
    cluster = Cluster()
    cluster.fire_alerts(THERMAL, "nowhere", Hostname="gpu-1")
    assert not cluster.cordoned


def test_another_clusters_alert_touches_no_node_and_an_unlabelled_one_does():
    cluster = Cluster(cluster=ClusterName(value="a"))
    cluster.fire_alerts(THERMAL, "gpu-1", cluster="b")
    assert not cluster.cordoned
    cluster.fire_alerts(THERMAL, "gpu-1")
    assert cluster.cordoned == {"gpu-1"}
    assert len(cluster.incidents) == 2


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("a", ["a"]),
        ("A.example.org", ["a"]),
        ("10.0.0.1:9400", ["a"]),
        ("[fd00::1]:9400", ["a"]),
        ("fd00::1", ["a"]),
        ("10.0.0.9", []),
        ("b", ["b.east.example", "b.west.example"]),
        ("c", ["c.east.example"]),
        ("c.west.example", []),
        ("exporter-x7", ["c.east.example"]),
    ],
)
def test_node_label_resolves_to_candidate_nodes(label, expected):
    names = ("b.east.example", "b.west.example", "c.east.example", "10")
    fleet = Fleet([Node("a", addresses=("10.0.0.1", "fd00::1")), *map(Node, names)])
    fleet.pods["exporter-x7"] = {"c.east.example"}
    assert fleet.find_candidates(label) == expected


def test_an_alert_that_came_before_the_node_list_moves_to_its_node():
    cluster = Cluster()
    cluster.fleet.synced = cluster.fleet.loaded = False
    node = cluster.fleet.nodes["gpu-1"]
    cluster.fleet.remove(node.name)
    cluster.fire_alerts(THERMAL, "gpu-1.example.org")
    cluster.fleet.put(node)
    cluster.fleet.mark_synced(True)
    decision = apply_events(cluster.get_incident("gpu-1.example.org"), [events.Tick()], cluster.context)
    assert decision.incident.closed_at is not None
    cluster.receive(decision.reassigned_alerts)
    assert cluster.cordoned == {"gpu-1"}


def test_a_node_keeps_its_gpu_count_when_they_vanish_but_its_replacement_does_not():
    fleet = Fleet([Node("a", uid="1", gpus=8)])
    assert fleet.put(Node("a", uid="1")).gpus == 8
    assert fleet.put(Node("a", uid="2")).gpus == 0
    assert not fleet.eligible
