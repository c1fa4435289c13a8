"""In a long-lived incident, each page resolves with its cause, and each new cause pages."""

from burnwarden.domain.incidents import alert_state, events, system_incidents
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.incidents.subjects import BLOCKED_CORDONS, Subject
from burnwarden.domain.policy import Route
from burnwarden.domain.units import DAY, HOUR
from tests.domain.incidents.harness import MISSING, OFF_THE_BUS, THERMAL, Cluster, list_gpu_nodes

SKEW = {"alertname": "ClockSkew", "severity": "warning"}
DISK = {"alertname": "DiskFull", "severity": "critical"}
RAID = {"alertname": "RaidDegraded", "severity": "critical"}
BURN = {"alertname": "Burn", "sloth_id": "api"}


def list_page_verbs(cluster):
    return [action.verb for action in cluster.list_actions("page", skipped="") if action.verb != "update"]


def test_a_fast_burn_pages_each_time_although_the_slow_one_keeps_the_incident_open():
    cluster = Cluster()
    cluster.fire_alerts(BURN, sloth_severity="ticket")
    for _ in range(2):
        cluster.resolve(cluster.fire_alerts(BURN, sloth_severity="page"))
        cluster.wait(DAY)
    assert list_page_verbs(cluster) == ["raise", "resolve"] * 2
    assert [taken.action.kind for taken in cluster.openings] == ["ticket", "page", "page"]
    assert len(cluster.open) == 1


def test_each_alert_with_no_runbook_has_its_own_page_until_its_whole_group_has_ended():
    cluster = Cluster()
    cluster.fire_alerts(SKEW, "gpu-1")
    disk, raid = cluster.fire_alerts(DISK, "gpu-1"), cluster.fire_alerts(RAID, "gpu-1")
    cluster.resolve(disk + cluster.fire_alerts(RAID, "gpu-1", device="md1"))
    assert [page.title for page in cluster.list_opened("page")] == [
        "DiskFull on gpu-1",
        "RaidDegraded on gpu-1",
    ]
    assert list_page_verbs(cluster) == ["raise", "raise", "raise", "resolve"]
    cluster.resolve(raid)
    assert list_page_verbs(cluster)[4:] == ["resolve"]


def test_stalled_drain_page_resolves_with_drain_and_fault_page_stays_open():
    cluster = Cluster()
    cluster.fire_alerts(THERMAL, "gpu-1")
    drain = cluster.list_actions("drain")[0]
    cluster.send_to_incident(cluster.get_incident("gpu-1"), events.ActionStalled(drain, "no answer"))
    cluster.send_to_incident(cluster.get_incident("gpu-1"), events.ActionFinished(drain, "done"))
    assert [action.topic for action in cluster.list_actions("page", verb="resolve")] == ["page-drain"]


def test_blocked_incident_pages_again_when_it_grows_after_quiet_period():
    cluster = Cluster(10)
    cluster.fire_alerts(THERMAL, "gpu-0", "gpu-1")
    for quiet, nodes, paged in ((HOUR / 2, ["gpu-2"], 1), (HOUR, list_gpu_nodes(3, 10), 2)):
        cluster.wait(quiet)
        cluster.fire_alerts(THERMAL, *nodes)
        cluster.wait(system_incidents.MEMBER_COUNT_INTERVAL_SECONDS + 20)
        assert cluster.list_opened("page").count(cluster.latest[BLOCKED_CORDONS.key]) == paged


def test_a_node_that_has_left_its_group_pages_for_itself():
    cluster = Cluster(per_rack=4)
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts({"alertname": "KubeNodeNotReady"}, "gpu-0")
    cluster.resolve(cluster.fire_alerts(THERMAL, *list_gpu_nodes(3)))
    cluster.context.controls.paused_by = ""
    assert list(cluster.open.values()) == [cluster.get_incident("gpu-0")]
    cluster.wait(DAY)
    cluster.fire_alerts(THERMAL, "gpu-0")
    assert cluster.get_incident("gpu-0") in cluster.list_opened("page")


def test_group_resolves_only_member_pages_that_it_replaces():
    cluster = Cluster(per_rack=4)
    cluster.fire_alerts({"alertname": "GpuSilentCorruption"}, "gpu-0")
    cluster.fire_alerts(THERMAL, "gpu-1")
    cluster.fire_alerts(THERMAL, "gpu-2")
    resolved = [
        t.incident for t in cluster.recorded_actions if (t.action.kind, t.action.verb) == ("page", "resolve")
    ]
    assert resolved == [cluster.get_incident("gpu-1")]


def test_endless_planned_work_opens_reminder_ticket():
    cluster = Cluster()
    cluster.context.recheck_every = HOUR
    cluster.change_node("gpu-1", planned_work="a GPU Operator driver upgrade")
    cluster.fire_alerts(MISSING, "gpu-1")
    cluster.wait(3 * DAY)
    (ticket,) = cluster.list_actions("ticket")
    assert "driver upgrade" in ticket.reason
    assert not cluster.cordoned


def test_a_blocked_hardware_cordon_proceeds_after_its_alert_has_ended():
    cluster = Cluster()
    cluster.context.controls.paused_by = "sre"
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, "gpu-1"))
    assert not cluster.cordoned
    cluster.context.controls.paused_by = ""
    cluster.run_due_work()
    assert cluster.cordoned == {"gpu-1"}
    assert len(cluster.list_opened("ticket")) == 1
    assert not cluster.list_actions("ticket", verb="resolve")


def test_an_alert_whose_resolution_was_lost_ends_and_can_page_again():
    cluster = Cluster()
    (lost,), (repeated,) = cluster.fire_alerts(DISK), cluster.fire_alerts(RAID)
    cluster.send(Subject("alert", lost.fingerprint), events.CloseCommand(by="sre"))
    for _ in range(2):
        cluster.wait(5 * DAY)
        for alert in (lost, repeated):
            cluster.send(Subject("alert", alert.fingerprint), events.AlertsExpired([alert.fingerprint]))
        cluster.receive([repeated])
    assert [incident.subject for incident in cluster.incidents.values() if incident.live] == ["RaidDegraded"]
    assert not alert_state.list_expired_alerts(
        cluster.incidents[2], cluster.context.now + 7 * DAY, listed=True
    )
    cluster.wait(DAY)
    cluster.fire_alerts(DISK)
    assert len(cluster.list_opened("page")) == 3


def test_reminder_goes_to_pager_without_tracker_until_acknowledged():
    cluster = Cluster()
    cluster.context.routes = NotificationRoutes([Route(name="pager", handles=("page",))])
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, "gpu-1"))
    cluster.wait(DAY + 1)
    cluster.send_command("gpu-1", events.AcknowledgeCommand)
    cluster.wait(8 * DAY)
    assert list_page_verbs(cluster) == ["raise", "resolve"]
