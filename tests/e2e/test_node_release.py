"""A release needs health data from a real Prometheus or an operator's command, not just a resolution."""

from datetime import datetime

import pytest

from tests.e2e.harness import (
    SOAK_SECONDS,
    ServiceHarness,
    build_thermal_alert,
    build_xid_79_alert,
    get_timeline_text,
)
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

COOL = [60] * 8
RACK = "topology.kubernetes.io/rack"


@pytest.fixture(scope="module")
def harness(kubernetes_server, postgres):
    config = {"kubernetes": kubernetes_server.config, "database_url": postgres.create_database()}
    with ServiceHarness(kubernetes_server, monitored=True, **config) as harness:
        yield harness
    kubernetes_server.reset()


def wait_for_health(harness, node, expected_text):
    return harness.wait_for_incident(
        node, lambda incident: expected_text in incident["cordon"]["health"]["detail"], expected_text
    )


def wait_for_soak(harness, node):
    """Wait until the soak has passed, so that only an approval or another node can delay the release."""

    def is_soaked(incident):
        waits = " ".join(incident["waits"])
        return incident["cordon"]["health"]["healthy_since"] and "soak" not in waits and "fresh" not in waits

    return harness.wait_for_incident(node, is_soaked)


def test_a_node_returns_only_when_every_gpu_has_stayed_healthy(harness):
    node = harness.add_node()
    before = harness.cluster.get_node(node)["metadata"]["annotations"]
    harness.cordon_by_alert(firing := build_thermal_alert(node))
    page, ticket = harness.wait_for_page(node), harness.wait_for_ticket(node)
    harness.resolve(firing)

    wait_for_health(harness, node, "no fresh data")
    harness.set_gpu_temperatures(node, *COOL[:7])
    wait_for_health(harness, node, "covers 7 of 8 GPUs")
    harness.set_gpu_temperatures(node, *COOL[:7], 88)
    wait_for_health(harness, node, "fails for GPU 7")
    assert harness.is_cordoned(node)
    assert page.open

    harness.set_gpu_temperatures(node, *COOL)
    assert "healthy for" in harness.wait_for_close(node)["detail"]
    assert not harness.is_cordoned(node)
    assert harness.cluster.get_node(node)["metadata"]["annotations"] == before
    wait_until(lambda: not page.open and not ticket.open, description="the page and the ticket to close")
    wait_until(
        lambda: [event["reason"] for event in harness.cluster.list_events(node)] == ["Cordoned", "Released"]
    )


def test_each_relapse_doubles_the_soak(harness):
    node, soaks = harness.add_node(), []
    for _ in range(3):
        harness.cordon_by_alert(firing := build_thermal_alert(node))
        harness.resolve(firing)
        soaks.append(
            harness.wait_for_incident(node, lambda i: i["cordon"]["health"])["cordon"]["health"][
                "soak_seconds"
            ]
        )
    assert soaks == [SOAK_SECONDS, 2 * SOAK_SECONDS, 4 * SOAK_SECONDS]
    assert len(harness.list_incidents(node)) == 1


def test_health_is_found_under_the_exporters_new_pod_name(harness):
    node, exporter = harness.add_node(), {"app": "nvidia-dcgm-exporter"}
    harness.cluster.add_pod("dcgm-old", node, labels=exporter, gpus=0, restart="Always")
    harness.service.send(firing := build_thermal_alert("dcgm-old"))
    harness.wait_for_phase(node, "out")
    harness.cluster.delete("/api/v1/namespaces/default/pods/dcgm-old")
    harness.cluster.add_pod("dcgm-new", node, labels=exporter, gpus=0, restart="Always")
    harness.set_gpu_temperatures(node, *COOL, label="dcgm-new")
    wait_until(lambda: harness.service.http.get("/api/v1/nodes/dcgm-new").is_success)
    harness.resolve(firing)
    harness.wait_for_close(node)
    assert not harness.is_cordoned(node)


def test_resolution_ends_alert_after_its_label_maps_to_different_subject(harness):
    node, exporter = harness.add_node(), {"app": "nvidia-dcgm-exporter"}
    harness.service.send(
        firing := build_thermal_alert("dcgm-late"), vague := build_alert("Vague", instance="dcgm-late")
    )
    harness.wait_for_page("dcgm-late")
    harness.cluster.add_pod("dcgm-late", node, labels=exporter, gpus=0, restart="Always")
    wait_until(lambda: harness.service.http.get("/api/v1/nodes/dcgm-late").is_success)
    harness.resolve(firing, vague)
    harness.wait_for_close("Vague")
    harness.wait_for_incident(
        "dcgm-late", lambda incident: all(alert["ended_at"] for alert in incident["alerts"])
    )


def test_hardware_fault_release_needs_approval_and_records_approver(harness):
    node = harness.add_node()
    harness.set_gpu_temperatures(node, *COOL)
    harness.cordon_by_alert(firing := build_xid_79_alert(node))
    harness.resolve(firing)
    incident = wait_for_soak(harness, node)
    assert "hardware fault" in incident["asks"]["release"]
    assert harness.is_cordoned(node)

    harness.service.run_cli("incident", "approve", incident["id"])
    assert "approved by admin" in harness.wait_for_close(node)["detail"]
    assert not harness.is_cordoned(node)


def test_silent_corruption_also_needs_a_load_test_to_pass(harness):
    node = harness.add_node()
    harness.set_gpu_temperatures(node, *COOL)
    harness.cordon_by_alert(
        firing := build_alert("GpuSilentDataCorruption", Hostname=node, severity="critical")
    )
    harness.resolve(firing)
    harness.post(f"incidents/{harness.wait_for_timeline_entry(node, 'to service?')['id']}/approve")
    harness.post(f"nodes/{node}/load-test", passed=False)
    assert "a load test to pass" in wait_for_soak(harness, node)["waits"]
    assert harness.is_cordoned(node)

    harness.post(f"nodes/{node}/load-test", passed=True)
    assert "load test passed" in harness.wait_for_close(node)["detail"]


def test_three_faults_make_lemon_that_stays_cordoned_until_repair(harness):
    node = harness.add_node()
    harness.set_gpu_temperatures(node, *COOL)
    for index in range(2):
        harness.cordon_by_alert(firing := build_xid_79_alert(node, UUID=f"GPU-strike-{index}"))
        harness.resolve(firing)
        harness.post(f"nodes/{node}/release")
        harness.wait_for_close(node)
    harness.cordon_by_alert(firing := build_thermal_alert(node, UUID="GPU-strike-2"))
    harness.resolve(firing)

    ticket = harness.wait_for_ticket(node, "3 separate faults")
    ticket_text = "\n".join([ticket.text, *map(str, ticket.comments)])
    assert all(part in ticket_text for part in ("GPU-strike-0", "GPU-strike-1", "GPU-strike-2", "xid 79"))
    wait_until(lambda: [ticket for ticket in harness.list_tickets(node) if ticket.open] == [ticket])
    assert "lemon" in harness.wait_for_incident(node, lambda incident: incident["asks"])["asks"]["release"]
    assert harness.is_cordoned(node)

    harness.service.run_cli("node", "repaired", node)
    harness.wait_for_close(node)
    assert not harness.cordon_by_alert(build_thermal_alert(node))["cordon"]["lemon"]


def test_a_rack_that_fails_together_pages_once_and_returns_together(harness):
    nodes = [harness.add_node(labels={RACK: "rack-9"}) for _ in range(3)]
    harness.service.send(*(firing := [build_thermal_alert(node) for node in nodes]))
    (group,) = {harness.wait_for_phase(node, "out")["group"] for node in nodes}
    page = harness.wait_for_page("rack-9")
    assert all(node in page.text for node in nodes)

    for node in nodes[:2]:
        harness.set_gpu_temperatures(node, *COOL)
    harness.resolve(*firing)
    for node in nodes[:2]:
        harness.wait_for_timeline_entry(node, f"the other nodes of incident {group}")
    assert harness.cluster.list_cordoned() >= set(nodes)

    harness.set_gpu_temperatures(nodes[2], *COOL)
    harness.wait_for_close("rack-9")
    assert not harness.cluster.list_cordoned() & set(nodes)
    assert [page for node in nodes for page in harness.list_pages(node)] == []
    assert [harness.service.get(f"nodes/{node}")["strikes"] for node in nodes] == [0, 0, 0]
    wait_until(lambda: not page.open)


def test_held_node_stays_cordoned_when_healthy(harness):
    held, other = harness.add_node(), harness.add_node()
    for node in (held, other):
        harness.set_gpu_temperatures(node, *COOL)
        harness.cordon_by_alert(build_thermal_alert(node))
    harness.service.run_cli("node", "hold", held, "--reason", "noisy fan")
    harness.resolve(build_thermal_alert(held), build_thermal_alert(other))
    harness.wait_for_close(other)
    assert harness.is_cordoned(held)

    harness.service.run_cli("node", "release", held)
    assert "admin: Held out: noisy fan" in get_timeline_text(harness.wait_for_close(held))
    assert not harness.is_cordoned(held)


def test_release_never_removes_foreign_cordon(harness):
    before, taken_over, owned_node = nodes = [harness.add_node() for _ in range(3)]
    harness.cluster.run_kubectl("cordon", before)
    harness.service.send(*(firing := [build_thermal_alert(node) for node in nodes]))
    harness.wait_for_phase(before, "foreign")
    harness.wait_for_phase(taken_over, "out")
    harness.wait_for_phase(owned_node, "out")
    harness.service.suspend()  # it sees neither write as it happens
    harness.cluster.uncordon(taken_over)
    harness.cluster.cordon(taken_over)
    harness.service.resume()

    for node in nodes:
        harness.set_gpu_temperatures(node, *COOL)
    harness.resolve(*firing)
    for node in nodes:
        harness.wait_for_close(node)
    assert harness.cluster.list_cordoned() & set(nodes) == {before, taken_over}
    wait_until(
        lambda: "burnwarden/" not in str(harness.cluster.get_node(taken_over)["metadata"]["annotations"])
    )


def test_no_node_is_released_while_prometheus_is_down(harness):
    nodes = [harness.add_node() for _ in range(3)]
    for node in nodes:
        harness.set_gpu_temperatures(node, *COOL)
        harness.cordon_by_alert(build_thermal_alert(node))
    wait_until(lambda: harness.prometheus.query(f'DCGM_FI_DEV_GPU_TEMP{{Hostname="{nodes[-1]}"}}'))
    harness.prometheus.kill()
    try:
        harness.resolve(*map(build_thermal_alert, nodes))
        for node in nodes:
            since = wait_for_health(harness, node, "cannot be reached")["cordon"]["health"]["checked_at"]
        harness.wait_for_incident(
            node,
            lambda incident: (
                compute_elapsed_seconds(since, incident["cordon"]["health"]["checked_at"]) > 2 * SOAK_SECONDS
            ),
        )
        assert harness.cluster.list_cordoned() >= set(nodes)
    finally:
        harness.prometheus.start()
    for node in nodes:
        harness.wait_for_close(node)


def compute_elapsed_seconds(since, until):
    return (datetime.fromisoformat(until) - datetime.fromisoformat(since)).total_seconds()
