"""Each alert group has its own page, and only a fault belongs to its node's incident."""

import pytest
from msgspec import structs

from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.context import MaintenanceWindow, NotificationRoutes
from burnwarden.domain.incidents.subjects import BLOCKED_CORDONS, Subject
from burnwarden.domain.matchers import Matchers
from burnwarden.domain.policy import ClusterName, Route
from burnwarden.domain.runbooks.model import Runbook, RunbookSet, Step
from burnwarden.domain.units import HOUR, MINUTE
from tests.domain.incidents.harness import OFF_THE_BUS, START, THERMAL, Cluster

LATENCY = {"alertname": "LatencyHigh", "severity": "critical", "slo": "latency"}
DISK = {"alertname": "DiskFull", "severity": "critical", "node": "gpu-1"}
HOT_GPU = THERMAL | {"node": "gpu-1"}


def list_new_pages(cluster):
    return [taken.action.grouping_key for taken in cluster.openings if taken.action.kind == "page"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DISK, DISK | {"alertname": "KubeletDown"}),
        (HOT_GPU, DISK),
        (HOT_GPU, HOT_GPU | {"alertname": "GpuSilentDataCorruption"}),
        (LATENCY, LATENCY | {"alertname": "ErrorsHigh"}),
        (LATENCY | {"sloth_severity": "page"}, LATENCY | {"alertname": "Other", "sloth_severity": "page"}),
    ],
)
def test_a_second_alert_name_gets_a_new_page(first, second):
    cluster = Cluster()
    alerts = cluster.fire_alerts(first) + cluster.fire_alerts(second)
    cluster.receive(alerts)
    assert list_new_pages(cluster) == [first["alertname"], second["alertname"]]
    assert len(cluster.list_actions("page", verb="raise")) == 2


def test_a_second_fault_pages_although_the_first_faults_cordon_is_blocked():
    cluster = Cluster()
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.fire_alerts(HOT_GPU)
    assert THERMAL["alertname"] in list_new_pages(cluster)
    assert OFF_THE_BUS["alertname"] not in list_new_pages(cluster)


@pytest.mark.parametrize("labels", [DISK, LATENCY, HOT_GPU, DISK | {"severity": "warning"}])
def test_growth_is_announced_once_on_the_groups_open_notifications(labels):
    cluster = Cluster()
    cluster.fire_alerts(labels, shard="a")
    openings = list(cluster.openings)
    cluster.receive(cluster.fire_alerts(labels, shard="b"))
    assert cluster.openings == openings
    announcements = [taken.action for taken in cluster.recorded_actions if "shard=b" in taken.action.reason]
    assert announcements
    assert [(action.kind, action.topic, action.verb) for action in announcements] == [
        (taken.action.kind, taken.action.topic, "raise") for taken in openings
    ]


def test_fast_growth_is_rate_limited_and_its_last_alert_is_still_announced():
    cluster = Cluster()
    for index in range(15):
        cluster.fire_alerts(DISK, mountpoint=f"/{index}")
    assert len(cluster.list_actions("page")) == 9
    cluster.wait(MINUTE)
    assert len(cluster.list_actions("page")) == 10
    assert "mountpoint=/14" in cluster.list_actions("page")[-1].reason


def test_an_alert_with_another_owner_reaches_that_owners_pager():
    cluster = Cluster()
    cluster.context.routes = NotificationRoutes(
        [Route(name=owner, handles=("page",), owners=(owner,)) for owner in "ab"]
    )
    cluster.fire_alerts(DISK, owner="a")
    cluster.fire_alerts(DISK, owner="b")
    assert [action.destination for action in cluster.list_actions("page")] == ["a", "b"]


@pytest.mark.parametrize("severity", ["info", "warning", "critical"])
def test_pod_alert_neither_joins_node_incident_nor_delays_release(severity):
    cluster = Cluster()
    fault = cluster.fire_alerts(HOT_GPU)
    cluster.fire_alerts({"alertname": "CPUThrottlingHigh", "severity": severity, "pod": "p"}, "gpu-1")
    cluster.resolve(fault)
    assert list(cluster.get_incident("gpu-1").alerts) == [fault[0].fingerprint]
    cluster.wait(HOUR)
    assert not cluster.cordoned


def test_an_alert_that_format_1_left_in_a_nodes_incident_does_not_delay_its_release():
    cluster = Cluster()
    cluster.send(Subject("node", "gpu-1"), cluster.build_alert(DISK))
    cluster.resolve(cluster.fire_alerts(HOT_GPU))
    cluster.wait(HOUR)
    assert not cluster.cordoned
    assert [action.alert_group for action in cluster.list_actions("page", verb="resolve")] == ["gpu-thermal"]


def test_full_incident_pages_for_another_alert_name():
    cluster = Cluster()
    cluster.receive([cluster.build_alert(LATENCY, shard=str(index)) for index in range(2000)])
    cluster.fire_alerts(LATENCY | {"alertname": "ErrorsHigh"})
    assert list_new_pages(cluster) == ["LatencyHigh", "ErrorsHigh"]


@pytest.mark.parametrize("work", ["window", "controller"])
def test_planned_work_suppresses_only_the_alerts_that_it_explains(work):
    cluster = Cluster()
    if work == "window":
        window = MaintenanceWindow(id=1, starts_at=START, ends_at=START + HOUR, reason="firmware", by="sre")
        cluster.context.controls.windows.append(window)
    else:
        cluster.change_node("gpu-1", planned_work="a driver upgrade")
    cluster.fire_alerts({"alertname": "GpuMetricsMissing", "severity": "warning"}, "gpu-1")
    cluster.fire_alerts({"alertname": "EtcdNoLeader", "severity": "critical"}, "gpu-1")
    assert [taken.action.grouping_key for taken in cluster.openings] == ["EtcdNoLeader"]
    cluster.change_node("gpu-1", planned_work="")
    cluster.wait(2 * HOUR)
    assert [taken.action.grouping_key for taken in cluster.openings] == ["EtcdNoLeader", "GpuMetricsMissing"]


@pytest.mark.parametrize("batches", [["r"], ["fr"], ["rf"], ["r", "f"], ["r", "r"]], ids="-".join)
def test_a_hardware_fault_that_arrives_resolved_gets_one_ticket_that_stays_open(batches):
    cluster = Cluster()
    firing = cluster.build_alert(OFF_THE_BUS, "gpu-1")
    cluster.wait(5)
    copies = {"f": firing, "r": structs.replace(firing, ends_at=cluster.context.now)}
    for batch in batches:
        cluster.receive([copies[kind] for kind in batch])
    assert len(cluster.list_actions("ticket", verb="raise")) == 1
    assert not cluster.list_actions("ticket", verb="resolve")


@pytest.mark.parametrize("labels", [DISK, LATENCY, HOT_GPU, THERMAL | {"node": "unknown"}])
@pytest.mark.parametrize("initial_pagers", [[], ["first"]])
def test_an_added_pager_is_paged_for_what_is_firing(labels, initial_pagers):
    cluster = Cluster()
    cluster.context.routes = NotificationRoutes(
        [Route(name=name, handles=("page",)) for name in initial_pagers]
    )
    alerts = cluster.fire_alerts(labels)
    pagers = [*initial_pagers, "added"]
    cluster.context.routes = NotificationRoutes([Route(name=name, handles=("page",)) for name in pagers])
    cluster.receive(alerts)
    cluster.receive(alerts)
    assert [action.destination for action in cluster.list_actions("page", skipped="")] == pagers
    cluster.resolve(alerts)
    cluster.wait(HOUR)
    assert [action.destination for action in cluster.list_actions("page", verb="resolve")] == pagers


def test_an_added_pager_gets_the_page_that_lists_the_blocked_cordons():
    cluster = Cluster(10)
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1", "gpu-2")
    cluster.context.routes = NotificationRoutes(
        [Route(name=name, handles=("page",)) for name in ("pager", "added")]
    )
    cluster.send(BLOCKED_CORDONS, events.MemberCountUpdated(1))
    cluster.wait(10 * MINUTE - 1)
    cluster.send(BLOCKED_CORDONS, events.MemberCountUpdated(1))
    assert [action.grouping_key for action in cluster.list_actions("page", destination="added")] == ["hold"]


def test_a_page_that_the_blocked_cordons_page_covered_is_not_sent_once_the_cordon_proceeds():
    cluster = Cluster()
    cluster.context.controls.paused_by = "sre"
    alerts = cluster.fire_alerts(HOT_GPU)
    cluster.context.controls.paused_by = ""
    cluster.send_command("gpu-1", events.CommentCommand, reason="resumed")
    cluster.receive(alerts)
    assert cluster.cordoned
    assert THERMAL["alertname"] not in list_new_pages(cluster)


@pytest.mark.parametrize("labels", [DISK, LATENCY, HOT_GPU])
def test_a_previous_cluster_name_still_identifies_this_cluster(labels):
    cluster = Cluster(cluster=ClusterName(value="eu-1"))
    alerts = cluster.fire_alerts(labels, cluster="eu-1")
    renamed = ClusterName(value="eu-west-1", previous_values=("eu-1",))
    cluster.context.policy = structs.replace(cluster.context.policy, cluster=renamed)
    cluster.resolve(alerts)
    cluster.wait(HOUR)
    assert (len(cluster.incidents), len(cluster.open)) == (1, 0)


@pytest.mark.parametrize("subject_labels", [{}, {"slo": "storage-latency"}, {"node": "gpu-1"}])
@pytest.mark.parametrize(("cluster_name", "is_frozen"), [("us-2", False), ("eu-1", True), ("", True)])
def test_only_this_clusters_alert_freezes_a_scope(subject_labels, cluster_name, is_frozen):
    steps = (Step(do="freeze", scope="storage"),)
    runbook = Runbook(name="burn", title="Burn", match=(Matchers('{alertname="Burn"}'),), steps=steps)
    cluster = Cluster(library=RunbookSet([runbook]), cluster=ClusterName(value="eu-1"))
    cluster.fire_alerts({"alertname": "Burn", "cluster": cluster_name} | subject_labels)
    assert bool(cluster.list_actions("freeze", skipped="")) == is_frozen
