"""Tasks that an operator or a rollout requests."""

import pytest

from burnwarden.domain.errors import NotFoundError, RejectedError
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.units import HOUR, Share
from tests.domain.incidents.harness import OFF_THE_BUS
from tests.domain.repairs.harness import NODE, RepairCluster


def start_rollout_step(**options):
    cluster = RepairCluster(**options)
    cluster.send_command(NODE, events.RolloutStepRequested, rollout=7, task="reboot")
    return cluster


def test_an_operators_task_runs_alone_and_the_node_waits_for_an_approval():
    cluster = RepairCluster()
    cluster.send_command(NODE, events.RunTaskCommand, task="reboot")
    assert not cluster.get_incident(NODE).pending_approvals
    with pytest.raises(RejectedError, match="task reboot is running"):
        cluster.send_command(NODE, events.RunTaskCommand, task="gpu-reset")
    cluster.pass_tasks("reboot")
    assert (cluster.list_started(), cluster.cordoned) == (["reboot"], {NODE})

    cluster.send_command(NODE, events.ApprovalCommand, approved=True)

    assert not cluster.cordoned


def test_an_unknown_task_cordons_nothing():
    cluster = RepairCluster(tasks=("reboot",))
    with pytest.raises(NotFoundError, match="the tasks are reboot"):
        cluster.send_command(NODE, events.RunTaskCommand, task="rebot")

    assert not cluster.cordoned


def test_an_operator_can_run_a_task_on_a_node_that_is_already_held():
    cluster = RepairCluster()
    cluster.send_command(NODE, events.CordonCommand, hold=True)
    cluster.send_command(NODE, events.RunTaskCommand, task="reboot")
    cluster.pass_tasks("reboot")

    assert cluster.get_incident(NODE).cordon.held_by == "sre"


def test_an_operators_load_test_clears_a_failed_one():
    cluster = RepairCluster(tasks=("reboot", "load-test"))
    alerts = cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.pass_tasks("reboot")
    cluster.report_result("failed")
    cluster.resolve(alerts)

    cluster.send_command(NODE, events.RunTaskCommand, task="load-test")
    cluster.pass_tasks("load-test")
    cluster.send_command(NODE, events.ApprovalCommand, approved=True)
    cluster.wait(HOUR)

    assert not cluster.cordoned


@pytest.mark.parametrize("can_verify", [True, False])
def test_a_rollout_step_returns_its_node_without_a_strike_or_a_notification(can_verify):
    cluster = start_rollout_step(can_verify=can_verify)
    cluster.pass_tasks("reboot", "load-test")

    incident = cluster.get_incident(NODE)
    assert (incident.repair.rollout, incident.repair.stage) == (7, "succeeded")
    assert bool(cluster.list_actions("verify")) == can_verify
    assert not (cluster.cordoned or incident.node.strikes or cluster.openings)


def test_a_failed_rollout_step_keeps_its_node_out_and_opens_a_ticket():
    cluster = start_rollout_step()
    cluster.report_result("failed")
    cluster.wait(HOUR)

    assert cluster.get_incident(NODE).repair.stage == "failed"
    assert cluster.cordoned == {NODE}
    assert cluster.list_opened("ticket") and not cluster.list_opened("page")


def test_a_fault_fails_a_rollout_step_and_is_repaired_after_its_task():
    cluster = start_rollout_step()
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    assert cluster.list_started() == ["reboot"]

    cluster.pass_tasks("reboot", "collect-logs", "reboot", "load-test")

    assert [repair.stage for repair in cluster.get_incident(NODE).repairs] == ["failed", "succeeded"]
    assert cluster.cordoned == {NODE}
    cluster.send_command(NODE, events.ApprovalCommand, approved=True)
    assert not cluster.cordoned


def test_an_abort_returns_only_a_node_whose_task_has_not_started():
    cluster = start_rollout_step(limits={"max_concurrent": Share(1)})
    cluster.send_command("gpu-2", events.RolloutStepRequested, rollout=7, task="reboot")
    for node in (NODE, "gpu-2"):
        cluster.send(Subject("node", node), events.RolloutStepCancelled(7))
    assert cluster.cordoned == {NODE}

    cluster.pass_tasks("reboot", "load-test")

    assert not cluster.cordoned and not cluster.list_started("gpu-2")
