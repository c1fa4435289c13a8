"""Operators and other controllers share the cluster with Burnwarden, and operators take precedence."""

import pytest

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert, get_timeline_text
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

UPGRADE = "nvidia.com/gpu-driver-upgrade-state"


@pytest.fixture(scope="module")
def harness(kubernetes_server):
    config = {"kubernetes": kubernetes_server.config, "cluster": {"value": "prod-a"}}
    with ServiceHarness(kubernetes_server, **config) as harness:
        yield harness
    kubernetes_server.reset()


def build_not_ready_alert(node):
    return build_alert("GpuNodeNotReady", Hostname=node, severity="critical")


def test_release_needs_operator_approval_without_prometheus(harness):
    node = harness.add_node()
    harness.cordon_by_alert(firing := build_thermal_alert(node))
    harness.resolve(firing)
    harness.wait_for_ticket(node, "No Prometheus")
    assert harness.is_cordoned(node)
    harness.post(f"incidents/{harness.get_incident(node)['id']}/approve")
    harness.wait_for_close(node)
    assert not harness.is_cordoned(node)


def test_a_rejected_release_keeps_the_node_out(harness):
    node = harness.add_node()
    harness.cordon_by_alert(firing := build_thermal_alert(node))
    harness.resolve(firing)
    incident = harness.post(
        f"incidents/{harness.get_incident(node)['id']}/reject", reason="it smells of smoke"
    )
    assert incident["cordon"]["kept_by"] == "admin"
    harness.wait_for_node_workers()
    assert harness.is_cordoned(node)


def test_a_release_overrides_the_alerts_then_firing_but_not_a_new_fault(harness):
    node = harness.add_node()
    harness.cordon_by_alert(firing := build_thermal_alert(node))
    harness.post(f"nodes/{node}/release", reason="a broken sensor")
    harness.wait_for_close(node)
    harness.service.send(firing)
    harness.wait_for_node_workers()
    assert not harness.is_cordoned(node)
    harness.cordon_by_alert(build_xid_79_alert(node))


def test_pause_blocks_cordons_and_drains_until_resumed(harness):
    node, by_hand = harness.add_node(), harness.add_node()
    harness.cluster.add_job("spared", [node])
    harness.service.run_cli("pause", "--reason", "network work")
    try:
        harness.service.send(build_xid_79_alert(node))
        assert "paused" in harness.wait_for_phase(node, "blocked")["cordon"]["blocked_reason"]
        harness.wait_for_page("cordons are blocked", node)
        harness.post(f"nodes/{by_hand}/cordon", reason="people's own commands still work")
        harness.wait_for_phase(by_hand, "out")
        assert (harness.is_cordoned(node), harness.cluster.list_terminating(node)) == (False, set())
    finally:
        harness.service.run_cli("resume")
    wait_until(lambda: harness.is_cordoned(node) and harness.cluster.list_terminating(node))
    assert [
        line["actor"] for line in harness.service.list_items("log") if "network work" in line["text"]
    ] == ["admin"]


def test_maintenance_window_suppresses_outage_but_not_real_fault(harness):
    rebooted, burning = (harness.add_node(labels={"row": "7"}) for _ in range(2))
    window = harness.post("maintenance", reason="firmware", duration="1h", labels={"row": "7"})
    harness.service.send(build_not_ready_alert(rebooted))
    harness.cordon_by_alert(build_thermal_alert(burning))
    harness.wait_for_timeline_entry(rebooted, "firmware")
    assert (harness.is_cordoned(rebooted), harness.list_tickets(rebooted)) == (False, [])
    assert harness.service.get(f"nodes/{rebooted}")["strikes"] == 0

    harness.service.request("DELETE", f"/api/v1/maintenance/{window['id']}")
    harness.wait_for_phase(rebooted, "out")  # it is still down, and that is no longer expected


def test_a_driver_upgrade_causes_no_action(harness):
    node = harness.add_node(labels={UPGRADE: "pod-restart-required"})
    harness.service.send(firing := build_alert("GpuMissing", Hostname=node, severity="critical"))
    harness.wait_for_timeline_entry(node, "driver upgrade")
    harness.wait_for_node_workers()
    harness.resolve(firing)
    assert harness.wait_for_close(node)["actions"] == []
    assert harness.service.get(f"nodes/{node}")["strikes"] == 0


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ({"labels": {UPGRADE: "drain-required"}}, {"labels": {UPGRADE: "upgrade-done"}}),
        tuple(
            {"annotations": {"weave.works/kured-reboot-in-progress": timestamp}}
            for timestamp in ("now", None)
        ),
    ],
    ids=["gpu-operator", "kured"],
)
def test_controller_uncordon_is_reverted_while_fault_is_active(harness, begin, end):
    node = harness.add_node()
    harness.cordon_by_alert(build_thermal_alert(node))
    harness.cluster.patch_node(node, {"metadata": begin})
    harness.wait_for_node_workers()
    harness.cluster.uncordon(node, by="controller")
    harness.cluster.patch_node(node, {"metadata": end})
    harness.wait_for_timeline_entry(node, "not by an operator")
    wait_until(lambda: harness.is_cordoned(node))
    assert harness.wait_for_phase(node, "out")["alerts"][0]["overridden_by"] is None


def test_a_node_that_another_controller_reboots_and_returns_with_its_fault_is_cordoned(harness):
    node = harness.add_node()
    harness.cluster.cordon(node, by="remediator")
    harness.service.send(build_xid_79_alert(node))
    harness.wait_for_phase(node, "foreign")
    harness.wait_for_ticket(node)
    harness.cluster.set_ready(node, False)
    harness.wait_for_node_workers()
    harness.cluster.set_ready(node, True)
    harness.cluster.uncordon(node, by="remediator")
    harness.wait_for_phase(node, "out")


def test_owned_cordon_missing_from_database_is_adopted(harness):
    node = harness.add_node()
    marks = {"annotations": {"burnwarden/incident": "9999", "burnwarden/reason": "from before a restore"}}
    harness.cluster.patch_node(node, {"metadata": marks, "spec": {"unschedulable": True}}, "burnwarden")
    assert harness.wait_for_phase(node, "out")["cordon"]["reason"] == "from before a restore"
    harness.wait_for_ticket(node, "Approval needed")
    assert harness.is_cordoned(node)


def test_replaced_node_with_same_name_has_no_fault_history(harness):
    node = harness.add_node()
    harness.cordon_by_alert(firing := build_xid_79_alert(node))
    ticket = harness.wait_for_ticket(node)
    harness.service.suspend()  # so that it sees no moment without the node
    harness.cluster.delete_node(node)
    harness.cluster.add_node(node, providerID="another-machine")
    harness.service.resume()
    assert "replaced" in harness.wait_for_close(node)["detail"]

    harness.service.send(firing)  # the old machine's alert outlives it
    harness.wait_for_node_workers()
    assert not harness.is_cordoned(node)
    assert harness.service.get(f"nodes/{node}")["strikes"] == 0
    wait_until(lambda: not ticket.open)


def test_only_label_that_resolves_to_one_local_gpu_node_cordons(harness):
    cpu = harness.add_node(gpus=0)
    master = harness.add_node(labels={"node-role.kubernetes.io/control-plane": ""})
    same_address_nodes = [harness.add_node(address="10.9.9.9") for _ in range(2)]
    same_name_node, by_address = harness.add_node(), harness.add_node(address="10.9.9.1")
    before = harness.cluster.list_cordoned()
    unusable = (
        cpu,
        master,
        "10.9.9.9",
        "ALL",
        "gpu[1-99]",
        "a,b",
        f"{same_address_nodes[0]},{same_address_nodes[1]}",
    )
    harness.service.send(
        *map(build_thermal_alert, unusable),
        build_thermal_alert(same_name_node, cluster="prod-b"),
        build_thermal_alert("10.9.9.1:9400"),
    )
    harness.wait_for_phase(by_address, "out")
    for label in unusable:
        harness.wait_for_page(label, "Nothing was cordoned")
    assert "cluster prod-b" in get_timeline_text(harness.get_incident(same_name_node))
    assert harness.cluster.list_cordoned() - before == {by_address}


def test_changes_during_downtime_are_respected_and_old_alerts_are_not_replayed(harness):
    repaired, lifted, retaken, deleted, retained = nodes = [harness.add_node() for _ in range(5)]
    firing = [build_xid_79_alert(node) for node in nodes]
    for item in firing:
        harness.cordon_by_alert(item)
    harness.resolve(firing[0])
    harness.post(f"nodes/{repaired}/release")
    harness.wait_for_close(repaired)

    harness.service.kill()
    harness.cluster.uncordon(lifted)
    harness.cluster.uncordon(retaken)
    harness.cluster.cordon(retaken)
    harness.cluster.delete_node(deleted)
    harness.service.start()
    harness.service.send(*firing)

    assert "Uncordoned manually" in get_timeline_text(harness.wait_for_phase(lifted, "uncordoned"))
    assert "deleted" in get_timeline_text(harness.wait_for_phase(deleted, "absent"))
    harness.wait_for_phase(retaken, "foreign")
    assert harness.service.http.post(f"/api/v1/nodes/{retaken}/release").status_code == 409
    harness.wait_for_node_workers()
    assert harness.cluster.list_cordoned() & set(nodes) == {retaken, retained}
    assert [len(harness.list_incidents(node)) for node in nodes] == [1] * 5
