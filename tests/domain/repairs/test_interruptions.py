"""Faults and operator commands that arrive while a task may be running."""

import pytest

from burnwarden.domain.incidents import events
from burnwarden.domain.units import DAY, HOUR
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL
from tests.domain.repairs.harness import NODE, RepairCluster


def start_firmware_rollout(executor="webhook"):
    cluster = RepairCluster(tasks=("firmware", "reboot", "load-test"), executor=executor)
    cluster.send_command(NODE, events.RolloutStepRequested, rollout=7, task="firmware")
    return cluster


@pytest.mark.parametrize("interruption", ["fault", "hold"])
def test_a_fault_or_a_hold_does_not_stop_a_running_rollout_task(interruption):
    cluster = start_firmware_rollout("kubernetes_job")
    run = cluster.get_run()
    if interruption == "fault":
        cluster.fire_alerts(THERMAL, NODE)
    else:
        cluster.send_command(NODE, events.CordonCommand, hold=True)
    assert run.state == "running"

    cluster.report_result()

    assert run.has_succeeded and cluster.cordoned == {NODE}


def test_a_fault_repair_does_not_release_a_node_whose_rollout_task_failed():
    cluster = start_firmware_rollout()
    cluster.report_result("failed")
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot", "load-test")
    cluster.wait(HOUR)

    assert cluster.cordoned == {NODE}
    assert "repair failed" in cluster.get_incident(NODE).pending_approvals["release"]


def test_an_operator_task_keeps_the_approval_that_a_repeated_fault_requires():
    cluster = RepairCluster()
    for _ in range(2):
        cluster.wait(DAY)
        cluster.fire_alerts(OFF_THE_BUS, NODE)
        cluster.pass_tasks("collect-logs", "reboot", "load-test")

    cluster.send_command(NODE, events.RunTaskCommand, task="collect-logs")
    cluster.pass_tasks("collect-logs")

    assert "repaired before" in cluster.get_incident(NODE).pending_approvals["release"]


def test_a_failed_start_is_not_retried_after_its_repair_was_cancelled():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    cluster.tasks.execute_action = lambda incident, action: None
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    incident, run = cluster.get_incident(NODE), cluster.get_run()
    cluster.send_to_incident(incident, events.TaskStartAttempted(run.number, "first hash", "first"))
    cluster.send_command(NODE, events.MarkRepairedCommand)

    cluster.send_to_incident(incident, events.TaskNotStarted(run.number, "first hash", "connection refused"))
    cluster.send_to_incident(incident, events.TaskStartAttempted(run.number, "second hash", "first"))

    assert (run.state, run.started_at) == ("cancelled", None)


def test_a_load_test_that_fails_after_its_repair_was_cancelled_prevents_the_release():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    alerts = cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot")
    cluster.resolve(alerts)
    cluster.send_command(NODE, events.MarkRepairedCommand)

    cluster.report_result("failed")
    cluster.wait(2 * HOUR)

    assert cluster.cordoned == {NODE}
    assert "a load test to pass" in cluster.get_incident(NODE).wait_reasons


def test_an_uncordon_pages_once_if_a_disruptive_task_cannot_be_stopped():
    cluster = start_firmware_rollout()

    cluster.change_node(NODE, cordoned=False, owner=None)
    cluster.wait(60)
    cluster.report_result()

    (page,) = cluster.list_actions("page", verb="raise")
    assert "task firmware may still be running" in page.reason
    assert not cluster.cordoned and cluster.get_incident(NODE).closed_at is not None
