"""The ways in which the repair loops of other controllers have failed in production."""

import pytest

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import events
from burnwarden.domain.nodes.fleet import Workload
from burnwarden.domain.units import DAY, HOUR, MINUTE, Share
from tests.domain.incidents.harness import MISSING, OFF_THE_BUS
from tests.domain.repairs.harness import GSP_TIMEOUT, NODE, NOT_READY, TASK_TIMEOUT, RepairCluster


def start_reboot(**options):
    cluster = RepairCluster(tasks=("reboot", "load-test"), **options)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    return cluster


def admit_reboot():
    """Return a cluster whose reboot is admitted, and whose worker has not yet written the attempt marker."""
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    cluster.tasks.execute_action = lambda incident, action: None
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    assert cluster.get_run().state == "admitted"
    return cluster


def send_task_event(cluster, event_type, *arguments, **fields):
    cluster.send_to_incident(
        cluster.get_incident(NODE), event_type(cluster.get_run().number, *arguments, **fields)
    )


def test_a_monitor_that_raises_the_same_fault_after_each_repair_causes_no_loop():
    cluster = RepairCluster(tasks=("gpu-reset", "reboot", "load-test"))
    alerts = cluster.fire_alerts(GSP_TIMEOUT, NODE)
    for _ in range(5):
        if cluster.get_run().is_active:
            cluster.pass_tasks(cluster.get_run().task)
        cluster.resolve(alerts)
        cluster.wait(MINUTE)
        alerts = cluster.fire_alerts(GSP_TIMEOUT, NODE)

    assert cluster.list_started() == ["gpu-reset", "load-test", "reboot", "load-test"]
    assert cluster.cordoned == {NODE}


def test_a_gpu_that_is_healthy_only_while_idle_is_not_released():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    alerts = cluster.fire_alerts({"alertname": "GpuRowRemapPending"}, NODE)
    cluster.pass_tasks("reboot")
    cluster.resolve(alerts)
    cluster.report_result("failed")
    cluster.wait(HOUR)
    cluster.send_command(NODE, events.ApprovalCommand, approved=True)

    assert cluster.cordoned == {NODE}
    assert "a load test to pass" in cluster.get_incident(NODE).wait_reasons


def test_a_rejected_request_fails_its_rung_at_once():
    cluster = admit_reboot()
    send_task_event(cluster, events.TaskStartAttempted, "hash", "first")
    send_task_event(cluster, events.TaskNotStarted, "hash", "HTTP 403", is_permanent=True)

    assert "HTTP 403" in cluster.get_incident(NODE).escalations["unrepaired"]


def test_a_request_that_keeps_failing_does_not_stay_in_progress():
    cluster = admit_reboot()
    for _ in range(int(TASK_TIMEOUT / MINUTE)):
        send_task_event(cluster, events.TaskStartAttempted, "hash", "first")
        send_task_event(cluster, events.TaskNotStarted, "hash", "connection refused")
        cluster.wait(MINUTE)

    assert (
        cluster.get_run().describe_outcome() == "reboot failed: it could not be started. connection refused"
    )


def test_a_fault_between_the_boot_and_the_result_is_not_dropped():
    cluster = start_reboot()
    cluster.reboot_node()
    cluster.wait(1)
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, NODE, gpu="5"))
    cluster.report_result()

    assert "fired after task reboot" in cluster.get_incident(NODE).escalations["unrepaired"]


def test_a_fault_that_arrives_before_the_boot_is_cured_by_it():
    cluster = start_reboot()
    cluster.wait(1)
    cluster.fire_alerts(OFF_THE_BUS, NODE, gpu="5")
    cluster.pass_tasks("reboot", "load-test")

    assert not cluster.cordoned


@pytest.mark.parametrize("change", ["release", "uncordon", "hold", "pause", "takeover"])
def test_a_waiting_request_does_not_start_after_its_preconditions_have_changed(change):
    cluster = admit_reboot()
    if change == "release":
        cluster.send_command(NODE, events.ReleaseCommand)
    elif change == "hold":
        cluster.send_command(NODE, events.CordonCommand, hold=True)
    elif change == "pause":
        cluster.context.controls.paused_by = "sre"
    else:
        cluster.change_node(NODE, cordoned=change == "takeover", owner=None)

    send_task_event(cluster, events.TaskStartAttempted, "hash", "first")

    assert cluster.get_run().started_at is None
    assert cluster.get_run().state == ("queued" if change in ("hold", "pause") else "cancelled")


@pytest.mark.parametrize(
    ("workload", "evicts"),
    [
        (Workload("Job", "ml/train", gpus=8), False),
        (Workload("Deployment", "dns", gpus=0, batch=False), True),
    ],
)
def test_a_workload_found_just_before_the_start_is_drained_first(workload, evicts):
    cluster = admit_reboot()
    incident = cluster.get_incident(NODE)

    cluster.apply_event(incident, events.TaskNotStarted(cluster.get_run().number, workloads=[workload]))

    assert (cluster.get_run().state, cluster.get_run().is_ready) == ("queued", False)
    assert (incident.cordon.drain.done, incident.cordon.drain.evict) == (False, evicts)


def test_a_second_worker_cannot_replace_the_attempt_marker():
    cluster = admit_reboot()
    send_task_event(cluster, events.TaskStartAttempted, "first worker", "first")
    send_task_event(cluster, events.TaskStartAttempted, "second worker", "first")
    send_task_event(cluster, events.TaskNotStarted, "second worker", "connection refused")

    assert (cluster.get_run().state, cluster.get_run().credential_hash) == ("running", "first worker")


def test_the_next_rung_waits_until_a_timed_out_job_is_deleted():
    cluster = RepairCluster(tasks=("gpu-reset", "reboot"), executor="kubernetes_job")
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.wait(2 * TASK_TIMEOUT)
    assert (cluster.get_run().task, cluster.get_run().state) == ("gpu-reset", "stopping")

    send_task_event(cluster, events.TaskStopped)

    assert cluster.list_started() == ["gpu-reset", "reboot"]


def test_a_reboot_job_may_fail_before_the_new_boot_id_arrives():
    cluster = start_reboot(executor="kubernetes_job")
    cluster.report_result("failed")
    cluster.reboot_node()

    assert cluster.get_run().outcome == "succeeded"


@pytest.mark.parametrize("missing_evidence", ["a new boot", "a ready node", "its result"])
def test_a_reboot_needs_its_result_a_new_boot_and_a_ready_node(missing_evidence):
    cluster = start_reboot()
    if missing_evidence != "a new boot":
        cluster.reboot_node(ready=missing_evidence != "a ready node")
    if missing_evidence != "its result":
        cluster.report_result()
    cluster.wait(TASK_TIMEOUT)

    assert cluster.get_run().describe_outcome() == f"reboot timed out: it waited 30m for {missing_evidence}"
    assert cluster.cordoned == {NODE}


def test_a_slurm_reboot_needs_a_boot_time_after_the_request():
    cluster = RepairCluster(tasks=("reboot",), executor="slurm")
    boot_time = cluster.context.now - DAY
    cluster.change_node(NODE, boot_id=str(boot_time), booted_at=boot_time)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.change_node(
        NODE, boot_id=str(boot_time + 1), booted_at=boot_time + 1, planned_work="a Slurm reboot"
    )
    cluster.wait(MINUTE)
    assert cluster.get_run().outcome is None

    now = cluster.context.now
    cluster.change_node(NODE, boot_id=str(now), booted_at=now, planned_work="")

    assert cluster.get_run().outcome == "succeeded"
    assert not cluster.get_incident(NODE).node.controller_left_at


@pytest.mark.parametrize("first_outcome", ["failed", "timeout"])
def test_a_late_or_repeated_result_changes_nothing(first_outcome):
    cluster = RepairCluster(tasks=("gpu-reset", "reboot", "load-test"))
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    reset = cluster.get_run()
    cluster.wait(TASK_TIMEOUT) if first_outcome == "timeout" else cluster.report_result("failed")
    timeline = list(cluster.timeline)

    cluster.report_result("succeeded", run=reset)

    assert not reset.has_succeeded
    assert cluster.timeline == timeline
    assert (cluster.get_run().task, cluster.get_run().outcome) == ("reboot", None)


def test_a_result_before_the_start_is_rejected():
    with pytest.raises(RejectedError, match="has not started"):
        admit_reboot().report_result()


@pytest.mark.parametrize("change", ["deleted", "held"])
def test_a_deleted_or_blocked_node_does_not_keep_the_only_slot(change):
    cluster = RepairCluster(tasks=("reboot", "load-test"), limits={"max_concurrent": Share(1)})
    cluster.fire_alerts(OFF_THE_BUS, NODE, "gpu-2")
    assert cluster.list_running_nodes() == [NODE]

    if change == "deleted":
        cluster.delete_node(NODE)
    else:
        cluster.send_command(NODE, events.CordonCommand, hold=True)
        cluster.pass_tasks("reboot")

    assert cluster.list_running_nodes() == ["gpu-2"]


def test_a_repair_continues_after_a_controller_has_uncordoned_the_rebooted_node():
    cluster = start_reboot()
    cluster.reboot_node()
    cluster.change_node(NODE, cordoned=False, owner=None)
    assert cluster.cordoned == {NODE}

    cluster.report_result()
    cluster.pass_tasks("load-test")

    assert cluster.list_started() == ["reboot", "load-test"]
    assert not cluster.cordoned


def test_an_operators_release_waits_for_a_task_that_may_still_run():
    cluster = start_reboot()
    cluster.send_command(NODE, events.ReleaseCommand)
    assert cluster.cordoned == {NODE}

    cluster.pass_tasks("reboot")

    assert not cluster.cordoned
    assert cluster.list_started() == ["reboot"]


def test_an_uncordon_stops_the_running_job():
    cluster = start_reboot(executor="kubernetes_job")
    cluster.change_node(NODE, cordoned=False, owner=None)

    assert (cluster.get_run().state, cluster.get_run().outcome) == ("stopping", "inconclusive")


def test_the_outage_of_a_reboot_is_no_new_fault_strike_or_page():
    cluster = start_reboot()
    cluster.change_node(NODE, ready=False)
    cluster.wait(10 * MINUTE)
    alerts = cluster.fire_alerts(NOT_READY, NODE) + cluster.fire_alerts(MISSING, NODE)
    late_alert = cluster.build_alert(NOT_READY, NODE, replica="b")
    cluster.pass_tasks("reboot", "load-test")
    cluster.resolve(alerts)
    assert not cluster.cordoned

    cluster.receive([late_alert])
    cluster.wait(MINUTE)
    cluster.resolve([late_alert])
    cluster.wait(HOUR)

    assert len(cluster.list_actions("cordon")) == len(cluster.list_opened("ticket")) == 1
    assert not cluster.list_opened("page")
    (strike,) = cluster.get_incident(NODE).node.strikes
    assert not strike.later_faults


def test_an_outage_that_starts_after_the_release_is_a_fault():
    cluster = start_reboot()
    cluster.pass_tasks("reboot", "load-test")
    cluster.wait(1)

    cluster.fire_alerts(NOT_READY, NODE)

    assert cluster.cordoned == {NODE}


def test_an_earlier_boot_id_in_a_stale_cache_proves_no_reboot():
    cluster = admit_reboot()
    cluster.change_node(NODE, boot_id="second")
    send_task_event(cluster, events.TaskStartAttempted, "hash", "second")
    cluster.change_node(NODE, boot_id="first")  # as another replica's cache has it
    cluster.report_result()
    assert (cluster.get_run().task, cluster.get_run().state) == ("reboot", "running")
    cluster.reboot_node()
    assert cluster.get_incident(NODE).task_runs[0].has_succeeded


def test_a_machine_that_has_another_name_is_not_rebooted_under_its_previous_one():
    cluster = admit_reboot()
    cluster.send_to_incident(cluster.get_incident(NODE), events.MachineRenamed("renamed"))
    assert cluster.get_run().state == "cancelled"
