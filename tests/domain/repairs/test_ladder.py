"""The order of a repair's tasks, and the evidence that returns a node."""

import pytest

from burnwarden.domain.incidents import events
from burnwarden.domain.units import DAY, HOUR
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL
from tests.domain.repairs.harness import GSP_TIMEOUT, NODE, TASK_TIMEOUT, RepairCluster


def test_xid_79_returns_with_no_manual_step_although_its_alert_keeps_firing():
    cluster = RepairCluster()
    alerts = cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("collect-logs", "reboot")
    assert cluster.cordoned == {NODE}
    cluster.pass_tasks("load-test")
    assert cluster.get_incident(NODE).closed_at is not None

    cluster.wait(4 * HOUR)
    cluster.receive(alerts)

    assert not cluster.cordoned
    assert not cluster.list_opened("page")
    assert cluster.list_started() == ["collect-logs", "reboot", "load-test"]


def test_without_tasks_the_repair_is_skipped_and_an_operator_approves():
    cluster = RepairCluster(tasks=())
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, NODE))
    cluster.wait(HOUR)

    assert [action.skipped for action in cluster.list_actions("repair")] == [
        "no task named reboot is configured"
    ]
    assert list(cluster.get_incident(NODE).pending_approvals) == ["release"]


def test_a_rung_that_is_not_configured_is_skipped():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.pass_tasks("reboot", "load-test")

    assert {action.skipped for action in cluster.list_actions("repair")} - {""} == {
        "no task named collect-logs is configured",
        "no task named gpu-reset is configured",
    }
    assert not cluster.cordoned


def test_logs_are_collected_even_if_no_rung_is_configured():
    cluster = RepairCluster(tasks=("collect-logs", "load-test"))
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.report_result(output="NVRM: Xid 79")

    assert cluster.list_started() == ["collect-logs"]
    assert "NVRM: Xid 79" in cluster.list_ticket_texts()[-1]
    assert not cluster.get_incident(NODE).escalations


@pytest.mark.parametrize("outcome", ["failed", "inconclusive", "timeout"])
def test_only_a_pass_counts_and_the_ticket_has_every_result(outcome):
    cluster = RepairCluster()
    alerts = cluster.fire_alerts(GSP_TIMEOUT, NODE)

    def end_task():
        if outcome == "timeout":
            cluster.wait(TASK_TIMEOUT)
        else:
            cluster.report_result(outcome, output=f"output {len(cluster.list_started())}")

    end_task()  # collect-logs
    end_task()  # gpu-reset
    cluster.pass_tasks("reboot")
    cluster.resolve(alerts)
    end_task()
    cluster.wait(HOUR)

    assert cluster.list_started() == ["collect-logs", "gpu-reset", "reboot", "load-test"]
    assert cluster.cordoned == {NODE}
    (report,) = [text for text in cluster.list_ticket_texts() if "stays cordoned" in text]
    assert "reboot succeeded" in report
    expected = ["gpu-reset timed out"] if outcome == "timeout" else ["output 1", "output 2", "output 4"]
    assert all(text in report for text in expected)
    assert not cluster.list_opened("page")


def test_a_failed_load_test_moves_to_the_next_rung():
    cluster = RepairCluster()
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.pass_tasks("collect-logs", "gpu-reset")
    cluster.report_result("failed")
    cluster.pass_tasks("reboot", "load-test")

    assert not cluster.cordoned


def test_an_operator_returns_a_node_after_its_ladder_has_failed():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    alerts = cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot")
    cluster.report_result("failed")
    cluster.resolve(alerts)

    cluster.send_command(NODE, events.MarkRepairedCommand)
    cluster.wait(HOUR)

    assert not cluster.cordoned


@pytest.mark.parametrize(
    ("options", "approval_reason"),
    [({"tasks": ("reboot",)}, "hardware fault"), ({"can_verify": False}, "No Prometheus")],
)
def test_the_approval_stays_without_a_load_test_or_without_readings(options, approval_reason):
    cluster = RepairCluster(**{"tasks": ("reboot", "load-test")} | options)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks(*cluster.context.tasks)
    cluster.wait(HOUR)

    assert approval_reason in cluster.get_incident(NODE).pending_approvals["release"]
    cluster.send_command(NODE, events.ApprovalCommand, approved=True)
    assert not cluster.cordoned


@pytest.mark.parametrize(
    "other_labels",
    [
        {"alertname": "GpuRowRemapFailure"},
        {"alertname": "GpuSilentDataCorruption"},
        {"alertname": "GpuXidFatal", "xid": "54"},
        {"alertname": "GpuXidFatal", "xid": "64"},
    ],
    ids=str,
)
def test_a_fault_that_needs_a_part_needs_an_operator_after_a_passed_test(other_labels):
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    alerts = cluster.fire_alerts(other_labels, NODE) + cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot", "load-test")
    cluster.resolve(alerts)
    cluster.wait(2 * HOUR)

    assert "release" in cluster.get_incident(NODE).pending_approvals


def test_xid_54_starts_no_task():
    cluster = RepairCluster()
    cluster.fire_alerts(OFF_THE_BUS, NODE, xid="54")

    assert cluster.cordoned == {NODE}
    assert not cluster.list_started()


def test_another_fault_keeps_its_own_soak():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    thermal_alerts = cluster.fire_alerts(THERMAL, NODE)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.resolve(thermal_alerts)
    cluster.pass_tasks("reboot", "load-test")
    assert cluster.cordoned == {NODE}

    cluster.wait(HOUR)

    assert not cluster.cordoned


def test_a_repeat_of_a_repaired_fault_needs_an_operator():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    for _ in range(2):
        cluster.wait(DAY)
        cluster.fire_alerts(OFF_THE_BUS, NODE)
        cluster.pass_tasks("reboot", "load-test")

    assert "repaired before" in cluster.get_incident(NODE).pending_approvals["release"]


def test_a_lemon_needs_an_operator():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    for _ in range(2):
        cluster.resolve(cluster.fire_alerts(THERMAL, NODE))
        cluster.wait(DAY)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot", "load-test")

    assert "lemon" in cluster.get_incident(NODE).pending_approvals["release"]


@pytest.mark.parametrize("code", ["119", "95"])
def test_a_stale_xid_hides_no_new_xid(code):
    cluster = RepairCluster(tasks=("gpu-reset", "load-test"))
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.pass_tasks("gpu-reset", "load-test")

    cluster.wait(1)
    cluster.fire_alerts(GSP_TIMEOUT, NODE, xid=code)

    assert cluster.cordoned == {NODE}


def test_a_further_fault_removes_the_rungs_that_cannot_cure_it():
    cluster = RepairCluster()
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("collect-logs", "reboot", "load-test")

    assert not cluster.cordoned


def test_a_fault_that_arrives_during_the_load_test_gets_its_own_repair():
    cluster = RepairCluster(tasks=("gpu-reset", "reboot", "load-test"))
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.pass_tasks("gpu-reset")
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("load-test")
    assert cluster.cordoned == {NODE}

    cluster.pass_tasks("reboot", "load-test")

    assert not cluster.cordoned


def test_an_alert_about_a_lasting_condition_has_to_end():
    cluster = RepairCluster(tasks=("gpu-reset", "reboot", "load-test"))
    alerts = cluster.fire_alerts({"alertname": "AmdGpuUnhealthy"}, NODE)
    cluster.pass_tasks("gpu-reset", "load-test")
    cluster.wait(cluster.context.policy.repairs.recovery_timeout)
    cluster.pass_tasks("reboot", "load-test")
    assert cluster.cordoned == {NODE}

    cluster.resolve(alerts)

    assert not cluster.cordoned


def test_unhealthy_readings_fail_the_rung():
    class UnhealthyCluster(RepairCluster):
        def execute_action(self, incident, action):
            if action.kind != "verify":
                return super().execute_action(incident, action)
            return self.apply_event(incident, events.HealthObserved(int(action.topic), False, "7 of 8 GPUs"))

    cluster = UnhealthyCluster(tasks=("reboot", "load-test"))
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot", "load-test")
    cluster.wait(HOUR)

    assert cluster.cordoned == {NODE}
    assert "7 of 8 GPUs" in cluster.get_incident(NODE).escalations["unrepaired"]


def test_the_load_test_waits_for_every_gpu_to_be_allocatable():
    cluster = RepairCluster(tasks=("gpu-reset", "reboot", "load-test"))
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.change_node(NODE, allocatable_gpus=7)
    cluster.pass_tasks("gpu-reset")
    cluster.wait(cluster.context.policy.repairs.recovery_timeout + 30)
    cluster.pass_tasks("reboot")
    assert cluster.list_started() == ["gpu-reset", "reboot"]

    cluster.change_node(NODE, allocatable_gpus=8)
    cluster.pass_tasks("load-test")

    assert not cluster.cordoned
