"""Release conditions, and how operators and other controllers affect them."""

import pytest

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.context import DrillRun, MaintenanceWindow
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.units import DAY, HOUR
from tests.domain.incidents.harness import MISSING, OFF_THE_BUS, START, THERMAL, Cluster

SOAK_SECONDS = 1800


def test_node_is_released_after_soak_and_its_page_is_resolved():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(SOAK_SECONDS - 1)
    assert cluster.cordoned
    assert not cluster.list_actions("page", verb="resolve")
    cluster.wait(2)
    assert not cluster.cordoned
    assert len(cluster.list_actions("page", verb="resolve")) == 1


def test_a_relapse_stays_in_the_incident_and_doubles_the_soak():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(600)
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(2 * SOAK_SECONDS - 1)
    assert cluster.cordoned
    cluster.wait(2)
    assert not cluster.cordoned
    assert (len(cluster.incidents), len(cluster.list_opened("ticket")), len(cluster.list_opened("page"))) == (
        1,
        1,
        2,
    )


def test_an_unhealthy_reading_starts_the_soak_again():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(900)
    cluster.send(
        Subject("node", "gpu-1"),
        events.HealthObserved(
            cluster.get_incident("gpu-1").cordon.verification.sequence_number, False, "hot"
        ),
    )
    cluster.wait(1000)
    assert cluster.cordoned


def test_second_fault_blocks_release():
    cluster = Cluster()
    cluster.fire_alerts({"alertname": "KubeNodeNotReady"}, "gpu-1")
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(10 * SOAK_SECONDS)
    assert cluster.cordoned


@pytest.mark.parametrize(("labels", "can_verify"), [(OFF_THE_BUS, True), (THERMAL, False)])
def test_release_needs_attributed_approval_for_hardware_fault_or_without_prometheus(labels, can_verify):
    cluster = Cluster(can_verify=can_verify)
    cluster.resolve(cluster.fire_alerts(labels, "gpu-1"))
    cluster.wait(12 * HOUR)
    assert list(cluster.get_incident("gpu-1").pending_approvals) == ["release"]
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True)
    assert not cluster.cordoned
    assert "approved by sre" in cluster.list_actions("uncordon")[0].reason


def test_relapse_invalidates_approval():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, "gpu-1"))
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True)
    cluster.wait(200)
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, "gpu-1"))
    cluster.wait(12 * HOUR)
    assert cluster.cordoned


def inject_faults(cluster, count, interval_seconds):
    for _ in range(count):
        cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1", UUID="GPU-abc"))
        cluster.wait(interval_seconds)


def test_a_third_fault_makes_a_lemon_until_it_is_repaired():
    cluster = Cluster()
    inject_faults(cluster, 3, DAY / 2)
    assert cluster.cordoned
    assert cluster.get_incident("gpu-1").escalations["lemon"].count("GPU-abc") == 3
    assert cluster.list_opened("ticket").count(cluster.get_incident("gpu-1")) == 1
    cluster.send_command("gpu-1", events.MarkRepairedCommand)
    cluster.wait(SOAK_SECONDS + 1)
    inject_faults(cluster, 2, DAY)
    assert not cluster.cordoned


def test_faults_outside_the_window_or_on_a_replaced_node_make_no_lemon():
    cluster = Cluster()
    inject_faults(cluster, 4, 15 * DAY)
    assert not cluster.cordoned
    inject_faults(cluster, 1, DAY)
    cluster.change_node("gpu-1", uid="another")
    inject_faults(cluster, 2, DAY)
    assert not cluster.cordoned


def test_a_failed_job_is_a_strike_unless_a_fault_explains_it():
    cluster = Cluster()
    node = Subject("node", "gpu-1")
    cluster.send(node, events.JobFailureAttributed("one", cluster.context.now))
    cluster.wait(DAY)
    cluster.send(node, events.JobFailureAttributed("two", cluster.context.now))
    cluster.wait(60)
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.send(node, events.JobFailureAttributed("three", cluster.context.now))
    assert [strike.cause for strike in cluster.get_incident("gpu-1").node.strikes] == ["job", "xid"]


@pytest.mark.parametrize("method", ["uncordon", "release"])
def test_an_override_covers_only_the_occurrence_that_was_firing(method):
    cluster = Cluster()
    alerts = cluster.fire_alerts(THERMAL, "gpu-1")
    if method == "release":
        cluster.send_command("gpu-1", events.ReleaseCommand)
    else:
        cluster.change_node("gpu-1", cordoned=False, owner=None)
    assert not cluster.fleet.nodes["gpu-1"].marked
    cluster.wait(DAY)
    cluster.receive(alerts)
    cluster.resolve(alerts)
    cluster.wait(600)
    cluster.receive(alerts)
    cluster.resolve(alerts)
    assert len(cluster.list_actions("cordon")) == 1
    cluster.wait(3)
    cluster.fire_alerts(THERMAL, "gpu-1")
    assert cluster.cordoned


def test_a_new_fault_after_an_override_cordons_and_the_stale_alert_blocks_no_release():
    cluster = Cluster()
    stale = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.send_command("gpu-1", events.ReleaseCommand)
    hot = cluster.fire_alerts(THERMAL, "gpu-1")
    assert cluster.cordoned
    cluster.receive(stale)
    cluster.resolve(hot)
    cluster.wait(2 * SOAK_SECONDS + 1)
    assert not cluster.cordoned


def test_foreign_cordon_is_never_removed_or_drained():
    cluster = Cluster()
    cluster.change_node("gpu-1", cordoned=True)
    alerts = cluster.fire_alerts(THERMAL, "gpu-1")
    with pytest.raises(RejectedError, match="someone else"):
        cluster.send_command("gpu-1", events.ReleaseCommand)
    cluster.resolve(alerts)
    cluster.wait(DAY)
    assert cluster.cordoned == {"gpu-1"}
    assert not cluster.open
    assert not cluster.list_actions("drain")


def test_operator_hold_keeps_node_cordoned_without_daily_reminders():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1") + cluster.fire_alerts(OFF_THE_BUS, "gpu-2"))
    cluster.send_command("gpu-1", events.CordonCommand, hold=True)
    cluster.wait(3 * DAY + 1)
    assert [incident.subject for incident, entry in cluster.timeline if entry.kind == "chased"] == [
        "gpu-2"
    ] * 3
    cluster.send_command("gpu-1", events.ReleaseCommand)
    assert cluster.cordoned == {"gpu-2"}


def test_expected_outage_causes_no_action_until_planned_work_ends():
    cluster = Cluster()
    cluster.context.controls.windows = [
        MaintenanceWindow(
            id=1,
            starts_at=START,
            ends_at=START + HOUR,
            reason="firmware",
            by="sre",
            nodes=frozenset(["gpu-1"]),
        )
    ]
    cluster.change_node("gpu-2", planned_work="GPU Operator")
    cluster.fire_alerts(MISSING, "gpu-1", "gpu-2")
    cluster.wait(HOUR - 1)
    assert not cluster.recorded_actions
    assert not cluster.periods
    cluster.wait(20)
    assert cluster.cordoned == {"gpu-1"}


def test_controller_uncordon_is_reverted_without_new_strike():
    cluster = Cluster()
    cluster.fire_alerts(THERMAL, "gpu-1")
    cluster.change_node("gpu-1", planned_work="kured")
    cluster.change_node("gpu-1", planned_work="", cordoned=False, owner=None)
    assert cluster.cordoned == {"gpu-1"}
    assert len(cluster.get_incident("gpu-1").node.strikes) == 1


def test_recovered_node_is_cordoned_for_active_fault():
    cluster = Cluster()
    cluster.change_node("gpu-1", cordoned=True, ready=False)
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.change_node("gpu-1", cordoned=False, ready=True)
    assert cluster.fleet.nodes["gpu-1"].owner


def test_owned_cordon_without_incident_is_adopted_and_needs_approval():
    cluster = Cluster()
    cluster.change_node("gpu-1", cordoned=True, owner=999, marked=True)
    cluster.wait(12 * HOUR)
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True)
    assert not cluster.cordoned


def start_drill():
    cluster = Cluster()
    cluster.context.drills = {"7": DrillRun(subject="gpu-1", started_at=START, destinations=("chat",))}
    cluster.fire_alerts(THERMAL, "gpu-1", burnwarden_drill="7")
    return cluster


def test_drill_sends_no_page_drains_nothing_and_leaves_no_state():
    cluster = start_drill()
    assert cluster.cordoned
    cluster.send(Subject("node", "gpu-1"), events.DrillEnded("7"))
    assert not (cluster.cordoned or cluster.open or cluster.get_incident("gpu-1").node.strikes)
    assert {taken.action.destination for taken in cluster.recorded_actions} == {"", "chat"}
    assert all(action.skipped for action in cluster.list_actions("drain"))


def test_real_fault_during_drill_keeps_canary_cordoned_and_pages():
    cluster = start_drill()
    cluster.fire_alerts(THERMAL, "gpu-1", gpu="0")
    cluster.send(Subject("node", "gpu-1"), events.DrillEnded("7"))
    assert cluster.cordoned
    assert len(cluster.list_actions("page", destination="pager", verb="raise")) == 1
    assert not cluster.list_actions("page", destination="pager", verb="resolve")


def test_a_drills_label_on_another_node_is_a_real_alert():
    cluster = start_drill()
    cluster.fire_alerts(THERMAL, "gpu-2", burnwarden_drill="7")
    assert cluster.get_incident("gpu-2").node.strikes
    assert cluster.list_actions("page", destination="pager")
