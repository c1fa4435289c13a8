"""A hardware fault belongs to the machine, whoever cordons, uncordons, reboots or deletes its node."""

import pytest

from burnwarden.connectors.slurm.controller import NodeRecord
from burnwarden.connectors.slurm.nodes import parse_node
from burnwarden.domain.incidents import events, lemons, registrations
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.units import DAY, HOUR
from tests.domain.incidents.harness import OFF_THE_BUS, START, THERMAL, Cluster

NOT_READY = {"alertname": "GpuNodeNotReady", "severity": "critical"}
CORRUPTION = {"alertname": "GpuSilentDataCorruption", "severity": "critical"}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.change_node("gpu-1", machine_id="machine-1", boot_id="first")
    return cluster


def uncordon_node(cluster, **fields):
    cluster.change_node("gpu-1", cordoned=False, owner=None, **fields)


def reboot_node(cluster):
    alerts = cluster.fire_alerts(NOT_READY, "gpu-1")
    cluster.wait(120)
    cluster.change_node("gpu-1", boot_id=str(cluster.context.now), booted_at=cluster.context.now)
    cluster.resolve(alerts)
    cluster.wait(120)


@pytest.mark.parametrize("is_resolved", [True, False])
def test_the_node_is_cordoned_when_another_cordon_is_lifted(cluster, is_resolved):
    cluster.change_node("gpu-1", cordoned=True)
    alerts = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    if is_resolved:
        cluster.resolve(alerts)
    cluster.wait(DAY)
    uncordon_node(cluster)
    assert cluster.fleet.nodes["gpu-1"].owner == 1
    assert not cluster.list_actions("ticket", verb="resolve")


@pytest.mark.parametrize("is_resolved", [True, False])
def test_the_same_machine_is_cordoned_when_it_registers_again_and_has_gpus(cluster, is_resolved):
    alerts = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    if is_resolved:
        cluster.resolve(alerts)
    node = cluster.delete_node("gpu-1")
    cluster.wait(DAY)
    cluster.register_node(node, gpus=0, ready=False, machine_id="")
    cluster.change_node("gpu-1", machine_id="machine-1", ready=True)
    cluster.change_node("gpu-1", gpus=8)
    assert cluster.cordoned == {"gpu-1"}
    assert not cluster.list_actions("ticket", verb="resolve")
    assert not cluster.list_opened("page")


def test_a_slurm_node_that_is_deleted_and_created_again_keeps_its_fault(cluster):
    node = parse_node(NodeRecord("dynamic", frozenset({"IDLE"}), "gpu:8", (), (), (), "", "", 0), ("gpu",))
    cluster.fleet.put(node)
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, node.name))
    cluster.delete_node(node.name)
    cluster.register_node(node, uid=node.uid)
    assert cluster.cordoned == {node.name}
    assert not cluster.list_actions("ticket", verb="resolve")


def test_different_machine_with_same_name_has_no_fault_history(cluster):
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.register_node(cluster.delete_node("gpu-1"), machine_id="machine-2")
    assert not (cluster.cordoned or cluster.open or cluster.get_incident("gpu-1").node.strikes)


@pytest.mark.parametrize(
    "cause",
    [
        lambda cluster: cluster.change_node("gpu-1", planned_work="a driver upgrade"),
        lambda cluster: cluster.change_node("gpu-1", uncordoned_by_controller="driver-manager"),
        reboot_node,
    ],
    ids=["planned work", "known controller", "boot"],
)
def test_an_automatic_uncordon_is_reverted_once_and_the_second_pages(cluster, cause):
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cause(cluster)
    uncordon_node(cluster)
    assert cluster.cordoned
    assert not cluster.list_opened("page")
    uncordon_node(cluster)
    assert not cluster.cordoned
    assert "unrepaired hardware fault" in cluster.list_actions("page", verb="raise")[0].reason
    assert not cluster.list_actions("ticket", verb="resolve")


@pytest.mark.parametrize("command", [events.ReleaseCommand, events.MarkRepairedCommand, events.CloseCommand])
def test_operator_uncordon_is_kept_and_pages_until_fault_is_cleared(cluster, command):
    alerts = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    uncordon_node(cluster)
    cluster.resolve(alerts)
    cluster.wait(DAY)
    assert not (
        cluster.cordoned
        or cluster.list_actions("page", verb="resolve")
        or cluster.list_actions("ticket", verb="resolve")
    )
    assert len(cluster.list_opened("page")) == 1
    cluster.send_command("gpu-1", command)
    assert not cluster.open
    assert cluster.list_actions("page", verb="resolve")


def test_a_later_fault_does_not_release_an_uncordoned_hardware_fault_automatically(cluster):
    alerts = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    uncordon_node(cluster)
    cluster.resolve(alerts + cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(12 * HOUR)
    assert list(cluster.get_incident("gpu-1").pending_approvals) == ["release"]


@pytest.mark.parametrize("fault", [OFF_THE_BUS, NOT_READY], ids=["xid", "not ready"])
def test_a_reboot_is_no_relapse_and_keeps_the_repair(cluster, fault):
    cluster.resolve(cluster.fire_alerts(fault, "gpu-1"))
    cluster.send_command("gpu-1", events.MarkRepairedCommand)
    cluster.wait(120)
    reboot_node(cluster)
    reboot_node(cluster)
    assert cluster.get_incident("gpu-1").cordon.relapses == 0
    cluster.wait(HOUR)
    assert not cluster.cordoned


def test_an_outage_that_returns_without_a_reboot_is_a_relapse(cluster):
    for _ in range(2):
        cluster.resolve(cluster.fire_alerts(NOT_READY, "gpu-1"))
        cluster.wait(300)
    assert cluster.get_incident("gpu-1").cordon.relapses == 1


def test_a_second_kind_of_fault_is_recorded_under_its_own_cause_within_one_strike(cluster):
    cluster.fire_alerts(THERMAL, "gpu-1")
    cluster.fire_alerts(CORRUPTION, "gpu-1")
    incident = cluster.get_incident("gpu-1")
    expected_cause = cluster.context.runbooks.get("silent-corruption").fault.cause
    assert incident.cordon.cause == incident.cordon.outage.cause == expected_cause
    assert [fault.cause for fault in lemons.list_faults(incident.node.strikes)] == ["thermal", expected_cause]
    assert len(incident.node.strikes) == 1


def find_transfer(cluster, node_name):
    fault = registrations.build_machine_fault(cluster.get_incident(node_name))
    return fault, fault and registrations.find_new_name(fault, cluster.fleet)


@pytest.mark.parametrize("is_deleted", [True, False])
def test_the_fault_follows_the_machine_to_another_node_name(cluster, is_deleted):
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, "gpu-1"))
    cluster.fleet.put(Node("renamed", uid="new", gpus=8, machine_id="machine-1"))
    assert find_transfer(cluster, "gpu-1")[1] is None, "two ready nodes are two machines"
    if is_deleted:
        cluster.delete_node("gpu-1")
    else:
        cluster.change_node("gpu-1", ready=False)
    fault, new_name = find_transfer(cluster, "gpu-1")
    cluster.send(Subject("node", "gpu-1"), events.MachineRenamed(new_name))
    cluster.send(Subject("node", new_name), events.MachineFaultInherited(fault))
    if not is_deleted:
        assert find_transfer(cluster, "gpu-1") == (None, None)
        cluster.delete_node("gpu-1")
    cluster.wait(12 * HOUR)

    incident = cluster.get_incident("renamed")
    assert cluster.cordoned == {"renamed"}
    assert cluster.get_incident("gpu-1").closed_at is not None
    assert (list(incident.pending_approvals), len(incident.node.strikes)) == (["release"], 1)
    assert incident in cluster.list_opened("ticket")
    assert not cluster.list_actions("ticket", verb="resolve")
    cluster.send_command("renamed", events.ApprovalCommand, approved=True)
    assert not cluster.cordoned


def test_a_machine_id_that_several_machines_report_identifies_none(cluster):
    cluster.change_node("gpu-2", machine_id="machine-1")
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.delete_node("gpu-1")
    assert find_transfer(cluster, "gpu-1") == (None, None)


def test_a_stale_cache_does_not_repeat_a_reboot(cluster):
    alerts = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    facts = cluster.get_incident("gpu-1").node
    for boot_id in ("second", "first", "second"):
        cluster.change_node("gpu-1", boot_id=boot_id)
        cluster.receive(alerts)
        cluster.wait(60)
    assert (facts.boot_id, facts.boot_seen_at) == ("second", START)


def test_a_slurm_boot_time_that_varies_by_a_second_is_no_reboot(cluster):
    cluster.change_node("gpu-1", boot_id="1000", booted_at=1000)
    alerts = cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    seen_times = []
    for boot_time in (1001, 999, 5000):
        cluster.change_node("gpu-1", boot_id=str(boot_time), booted_at=boot_time)
        cluster.receive(alerts)
        seen_times.append(cluster.get_incident("gpu-1").node.boot_seen_at)
    assert seen_times == [None, None, 5000]
