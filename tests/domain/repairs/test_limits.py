"""The limits on concurrency and attempts, and the controls that delay a repair."""

import random
from contextlib import suppress

import pytest
from msgspec import structs

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import events
from burnwarden.domain.repairs.admissions import STOPPED_REPAIRS
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.units import DAY, HOUR, MINUTE, Share
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL, list_gpu_nodes, load_bundled_runbooks
from tests.domain.repairs.harness import GSP_TIMEOUT, NODE, NOT_READY, RepairCluster

TASKS = ("reboot", "load-test")


def test_five_percent_of_the_fleet_run_tasks_and_started_repairs_go_first():
    cluster = RepairCluster(tasks=TASKS)
    cluster.fire_alerts(OFF_THE_BUS, *list_gpu_nodes(7))
    assert cluster.list_running_nodes() == list_gpu_nodes(5)
    assert "at most 5 tasks may run in the fleet" in cluster.get_incident("gpu-6").wait_reasons[0]

    cluster.pass_tasks("reboot", "load-test", node="gpu-0")

    assert cluster.list_running_nodes() == list_gpu_nodes(1, 6)


def test_a_full_rack_does_not_delay_another_rack():
    cluster = RepairCluster(tasks=TASKS, per_rack=4)
    cluster.fire_alerts(OFF_THE_BUS, "gpu-0", "gpu-1", "gpu-4")

    assert cluster.list_running_nodes() == ["gpu-0", "gpu-4"]


def test_attempts_are_counted_for_each_node_and_day_across_incidents():
    cluster = RepairCluster(tasks=("gpu-reset", "reboot", "load-test"), limits={"max_attempts": 2})
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot", "load-test")
    cluster.wait(HOUR)
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    cluster.report_result("failed")
    assert "repairs.max_attempts" in cluster.get_incident(NODE).escalations["unrepaired"]

    cluster.send_command(NODE, events.ReleaseCommand)
    cluster.wait(DAY)
    cluster.fire_alerts(GSP_TIMEOUT, NODE)

    assert cluster.list_started() == ["reboot", "load-test", "gpu-reset", "gpu-reset"]


def test_repairs_that_keep_failing_stop_and_page_until_they_are_resumed():
    cluster = RepairCluster(tasks=TASKS, limits={"max_concurrent": Share(1)})
    cluster.fire_alerts(OFF_THE_BUS, *list_gpu_nodes(5))
    for node in list_gpu_nodes(3):
        cluster.report_result("failed", node)
    cluster.wait(12 * HOUR)
    assert not cluster.list_running_nodes()
    assert [incident.key for incident in cluster.list_opened("page")] == [STOPPED_REPAIRS.key]

    cluster.send(STOPPED_REPAIRS, events.CloseCommand(by="sre"))
    cluster.report_result("failed", "gpu-3")

    assert cluster.list_running_nodes() == ["gpu-4"]


def test_a_few_failures_among_more_successes_stop_nothing():
    cluster = RepairCluster(tasks=TASKS, limits={"max_concurrent": Share(7)})
    cluster.fire_alerts(OFF_THE_BUS, *list_gpu_nodes(8))
    for node in list_gpu_nodes(4):
        cluster.pass_tasks(*TASKS, node=node)
    for node in list_gpu_nodes(4, 7):
        cluster.report_result("failed", node)

    assert STOPPED_REPAIRS.key not in cluster.latest


def test_a_pause_delays_the_next_task():
    cluster = RepairCluster(tasks=TASKS)
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.context.controls.paused_by = "sre"
    cluster.pass_tasks("reboot")
    cluster.wait(2 * HOUR)
    assert cluster.list_started() == ["reboot"]

    cluster.context.controls.paused_by = ""
    cluster.wait(15)
    cluster.pass_tasks("load-test")

    assert not cluster.cordoned


def test_a_dry_run_records_the_repair_and_starts_no_task():
    cluster = RepairCluster(dry_run=True)
    cluster.fire_alerts(OFF_THE_BUS, NODE)

    assert [action.skipped for action in cluster.list_actions("repair")] == ["this is a dry run"]
    with pytest.raises(RejectedError, match="dry run"):
        cluster.send_command(NODE, events.RunTaskCommand, task="reboot")


def test_a_repair_step_can_require_an_approval():
    runbook = load_bundled_runbooks().get("xid-fallen-off-bus")
    steps = tuple(structs.replace(step, approval=step.do == "repair") for step in runbook.steps)
    cluster = RepairCluster(library=RunbookSet([structs.replace(runbook, steps=steps)]))
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    assert not cluster.list_started()

    cluster.send_command(NODE, events.ApprovalCommand, approved=True)
    cluster.pass_tasks("collect-logs", "reboot", "load-test")

    assert not cluster.cordoned


def test_no_task_runs_under_another_cordon():
    cluster = RepairCluster()
    cluster.change_node(NODE, cordoned=True, cordoned_by="kured")
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.wait(HOUR)

    assert not cluster.list_started()


@pytest.mark.parametrize("seed", range(40))
def test_the_invariants_are_true_for_any_order_of_events(seed):
    generator, nodes = random.Random(seed), list_gpu_nodes(3)
    executor = generator.choice(["webhook", "kubernetes_job"])
    cluster = RepairCluster(gpu_nodes=8, executor=executor, limits={"max_concurrent": Share(2)})
    alerts = []

    def check_start(incident, run):
        assert cluster.fleet.nodes[incident.subject].owner is not None and incident.cordon.drain.done
        assert not cluster.context.controls.paused_by
        assert len(cluster.list_running_nodes()) <= 2

    def check_decision(decision):
        incident = decision.incident
        assert not (incident.closed_at and incident.is_repairing)
        if any(action.kind == "uncordon" for action in decision.actions):
            cordon = incident.cordon
            assert incident.active_task is None
            if cordon.hardware and not (cordon.released_by or "release" in incident.approvals):
                assert (incident.task_runs[-1].task, incident.task_runs[-1].outcome) == (
                    "load-test",
                    "succeeded",
                )

    def end_task(node):
        if (run := cluster.get_incident(node).active_task) and run.started_at:
            if run.reboots:
                cluster.reboot_node(node)
            cluster.report_result(generator.choice(["succeeded"] * 6 + ["failed"]), node, run=run)
            cluster.send_to_incident(cluster.get_incident(node), events.TaskStopped(run.number))

    def fire_alert(node):
        alerts.extend(
            cluster.fire_alerts(generator.choice([OFF_THE_BUS, GSP_TIMEOUT, THERMAL, NOT_READY]), node)
        )

    def send_command(node):
        command, fields = generator.choice(
            [
                (events.ReleaseCommand, {}),
                (events.MarkRepairedCommand, {}),
                (events.CloseCommand, {}),
                (events.CordonCommand, {"hold": True}),
                (events.RunTaskCommand, {"task": generator.choice(list(cluster.context.tasks))}),
                (events.RolloutStepRequested, {"task": "reboot", "rollout": 1}),
            ]
        )
        with suppress(RejectedError):
            cluster.send_command(node, command, **fields)

    def set_pause(_):
        cluster.context.controls.paused_by = generator.choice(["", "", "sre"])

    cluster.tasks.on_start, cluster.on_decision = check_start, check_decision
    alerts.extend(cluster.fire_alerts(GSP_TIMEOUT, *nodes))
    operations = [
        *[end_task] * 10,
        *[fire_alert, send_command] * 2,
        set_pause,
        lambda _: cluster.resolve(alerts[-3:]),
        lambda _: cluster.wait(generator.choice([1, MINUTE, 31 * MINUTE])),
        lambda node: cluster.change_node(node, cordoned=False, owner=None),
    ]
    for _ in range(120):
        generator.choice(operations)(generator.choice(nodes))

    started = [(incident.id, run.number) for incident, run in cluster.tasks.started_runs]
    assert started and len(started) == len(set(started))
