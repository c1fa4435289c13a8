"""The node safety rules against a real API server and Prometheus: retries, machines, versions, clusters."""

import re
import shlex
from datetime import UTC, datetime

import pytest

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert, get_timeline_text
from tests.support import manifests
from tests.support.service import TOKENS
from tests.support.waiting import wait_until
from tests.support.write_failures import install_failing_webhook, reject_writes

COOL = [60] * 8


@pytest.fixture(scope="module")
def harness(kubernetes_server):
    config = {
        "kubernetes": kubernetes_server.config,
        "guards": {"max_out": "100%", "max_new": "100%", "pools": {"small": {"max_out": 1}}},
        "outbox": {"first_retry": "100ms", "longest_retry": "300ms"},
    }
    with ServiceHarness(kubernetes_server, monitored=True, **config) as harness:
        webhook_path = install_failing_webhook(kubernetes_server, harness.service.url, harness.add_node())
        yield harness
        kubernetes_server.delete(webhook_path)
    kubernetes_server.reset()


def wait_for_failed_attempt(harness, node, kind):
    def has_failed(incident):
        return any(action["kind"] == kind and "webhook" in str(action) for action in incident["actions"])

    harness.wait_for_incident(node, has_failed, f"a failed {kind}")


def test_a_retried_cordon_is_blocked_when_the_guards_have_filled(harness):
    faulty, other, _ = (harness.add_node(labels={"nvidia.com/gpu.product": "small"}) for _ in range(3))
    reject_writes(harness.cluster, faulty, True)
    harness.service.send(build_thermal_alert(faulty))
    wait_for_failed_attempt(harness, faulty, "cordon")
    harness.cluster.cordon(other)
    wait_until(lambda: harness.service.get(f"nodes/{other}")["cordoned"])
    reject_writes(harness.cluster, faulty, False)
    harness.wait_for_phase(faulty, "blocked")
    assert not harness.is_cordoned(faulty)

    page = harness.wait_for_page("cordons are blocked", faulty)
    harness.service.run_cli(*find_approve_command(page.text))
    harness.wait_for_phase(faulty, "out")


def test_a_retried_release_proceeds_only_if_the_node_has_stayed_healthy(harness):
    healthy, overheating, unready = nodes = [harness.add_node() for _ in range(3)]
    for node in nodes:
        harness.set_gpu_temperatures(node, *COOL)
        harness.cordon_by_alert(firing := build_thermal_alert(node))
        reject_writes(harness.cluster, node, True)
        harness.resolve(firing)
    for node in nodes:
        wait_for_failed_attempt(harness, node, "uncordon")
    harness.set_gpu_temperatures(overheating, *COOL[:7], 95)
    harness.cluster.set_ready(unready, False)
    harness.wait_for_timeline_entry(overheating, "fails for GPU 7")
    harness.wait_for_timeline_entry(unready, "does not report the node as ready")
    for node in nodes:
        reject_writes(harness.cluster, node, False)
    harness.wait_for_close(healthy)
    for node in (overheating, unready):
        harness.wait_for_phase(node, "out")
        assert harness.is_cordoned(node)
    harness.set_gpu_temperatures(overheating, *COOL)
    harness.wait_for_close(overheating)


def test_a_hardware_fault_outlives_the_node_object_and_a_controllers_uncordon(harness):
    node = harness.add_node()
    harness.cordon_by_alert(firing := build_xid_79_alert(node))
    ticket = harness.wait_for_ticket(node)
    harness.resolve(firing)
    harness.cluster.delete_node(node)
    harness.wait_for_phase(node, "absent")
    harness.cluster.add_node(node)
    harness.wait_for_phase(node, "out")

    status = {"conditions": manifests.build_conditions(), "nodeInfo": {"bootID": "second"}}
    harness.cluster.patch_node(node, {"status": status}, "kubelet")
    harness.cluster.uncordon(node, by="driver-manager")
    harness.wait_for_timeline_entry(node, "not by an operator")
    harness.wait_for_phase(node, "out")
    harness.cluster.uncordon(node)
    harness.wait_for_page(node, "unrepaired hardware fault")
    assert ticket.open
    assert not harness.is_cordoned(node)


@pytest.mark.parametrize("is_name_reused", [False, True])
def test_a_hardware_fault_follows_its_machine_to_another_node_name(harness, is_name_reused):
    node = harness.add_node()
    harness.cordon_by_alert(build_xid_79_alert(node))
    node_info = harness.cluster.get_node(node)["status"]["nodeInfo"]

    def register_machine(name, machine_id):
        manifest = manifests.build_node(name)
        manifest["status"]["nodeInfo"]["machineID"] = machine_id
        harness.cluster.create(manifest)

    harness.cluster.delete_node(node)
    if is_name_reused:
        register_machine(node, "replacement")
        harness.wait_for_close(node)
    register_machine(new_name := f"renamed-{node}", node_info["machineID"])
    harness.wait_for_phase(new_name, "out")
    harness.wait_for_close(node)
    harness.wait_for_ticket(new_name, node)
    assert harness.cluster.list_cordoned() & {node, new_name} == {new_name}


def find_approve_command(text):
    return shlex.split(re.search(r"burnwarden (incident approve \d+ --ask \w+ --version \d+)", text)[1])


def test_a_printed_approval_answers_only_its_own_question(harness):
    node = harness.add_node()
    harness.cordon_by_alert(firing := build_xid_79_alert(node))
    harness.resolve(firing)
    ticket = harness.wait_for_ticket(node, "--ask release")
    command = find_approve_command("\n".join([ticket.text, *map(str, ticket.comments)]))
    harness.cluster.add_job("bystander", [node])
    harness.service.send(build_thermal_alert(node))
    harness.wait_for_incident(node, lambda incident: list(incident["asks"]) == ["evict"])
    rejection = harness.service.run_cli(*command, check=False)
    assert rejection.returncode
    assert "--ask evict" in rejection.stderr
    assert not harness.cluster.list_terminating(node)
    harness.service.run_cli(*find_approve_command(rejection.stderr))
    wait_until(lambda: harness.cluster.list_terminating(node))


def load_form(harness, page_path, form_id):
    """Loads a console page now. Returns a function that submits the form as it was then."""
    client = harness.service.create_client(None)
    client.post("/login", data={"token": TOKENS["admin"]})
    action, body = re.search(
        rf'<form id="{form_id}.*?action="(.*?)"(.*?)</form>', client.get(page_path).text, re.S
    ).groups()
    fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', body))
    return lambda: client.post("/" + action.lstrip("./"), data=fields | {"reason": "from the console"})


def test_a_console_form_is_rejected_after_another_operators_decision(harness):
    node = harness.add_node()
    incident = harness.cordon_by_alert(build_thermal_alert(node))
    stale_forms = [
        load_form(harness, path, "release") for path in (f"/nodes/{node}", f"/incidents/{incident['id']}")
    ]
    harness.post(f"nodes/{node}/hold", reason="burnt cable")
    for submit in stale_forms:
        assert ((response := submit()).status_code, "burnt cable" in response.text) == (409, True)
    assert load_form(harness, f"/nodes/{node}", "release")().status_code == 303
    harness.wait_for_close(node)

    submit_pause = load_form(harness, "/", "pause")
    harness.post("pause", reason="first")
    submit_resume = load_form(harness, "/", "resume")
    harness.post("pause", reason="network work")
    for submit in (submit_pause, submit_resume):
        assert ((response := submit()).status_code, "network work" in response.text) == (409, True)
    assert load_form(harness, "/", "resume")().status_code == 303

    submit_freeze = load_form(harness, "/budgets", "freeze-")
    assert submit_freeze().status_code == 303
    assert ((response := submit_freeze()).status_code, "frozen by admin" in response.text) == (409, True)


def test_a_second_cluster_name_isolates_labelled_alerts_and_series_until_the_name_is_set(harness):
    first, second, third, unlabelled, after_restart = (harness.add_node() for _ in range(5))
    harness.cordon_by_alert(firing := build_thermal_alert(first, cluster="prod-a"))
    harness.set_gpu_temperatures(first, *COOL)
    harness.exporter.text = harness.exporter.text.replace("{", '{cluster="prod-b",')
    harness.resolve(firing)
    page = harness.wait_for_page("set cluster.value", "prod-b")
    checked_after = datetime.now(UTC)

    harness.service.send(
        build_thermal_alert(second, cluster="prod-b"), build_thermal_alert(third, cluster="prod-a")
    )
    harness.cordon_by_alert(build_thermal_alert(unlabelled))
    harness.service.stop()
    harness.service.start()
    harness.service.send(build_thermal_alert(after_restart, cluster="prod-b"))
    assert "cluster.value" in get_timeline_text(harness.get_incident(after_restart))
    harness.wait_for_incident(
        first,
        lambda incident: datetime.fromisoformat(incident["cordon"]["health"]["checked_at"]) > checked_after,
    )
    assert harness.get_incident(first)["cordon"]["health"]["healthy_since"] is None
    assert harness.cluster.list_cordoned() & {first, second, third, unlabelled, after_restart} == {
        first,
        unlabelled,
    }

    harness.service.config["cluster"] = {"value": "prod-a"}
    harness.service.stop()
    harness.service.start()
    harness.cordon_by_alert(build_thermal_alert(third, cluster="prod-a"))
    wait_until(lambda: not page.open)
