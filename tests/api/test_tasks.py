"""Task runs through the API, the CLI, the console and the metrics, with a site's automation behind them."""

import json
import re

import pytest

from tests.e2e.harness import ServiceHarness, build_xid_79_alert
from tests.support.automation import NO_RESULT, SiteAutomation
from tests.support.service import TOKENS, build_auth_header


@pytest.fixture(scope="module")
def harness(kubernetes_server):
    with (
        SiteAutomation(kubernetes_server) as automation,
        ServiceHarness(
            kubernetes_server,
            kubernetes=kubernetes_server.config,
            tasks=automation.build_task_configs(),
            repairs={"max_concurrent": "100%"},
        ) as harness,
    ):
        harness.automation = automation
        yield harness
    kubernetes_server.reset()


def start_task(harness, name="load-test"):
    """Return the automation's run of a task whose result the test sends."""
    harness.automation.set_outcomes(node := harness.add_node(), name, NO_RESULT)
    harness.post("tasks", task=name, node=node)
    return harness.automation.wait_for_run(node, name)


def test_only_the_first_result_counts(harness):
    run = start_task(harness)
    first = harness.automation.send_result(run, "failed", "GPU 3 is slow")
    assert (first.status_code, first.json()["outcome"]) == (200, "failed")
    repeated = harness.automation.send_result(run, "succeeded", "all is well")
    assert (repeated.status_code, repeated.json()) == (200, first.json())
    assert harness.service.get(f"tasks/{run.id}") == first.json()


def test_a_credential_authorizes_only_the_result_of_its_own_task_and_is_not_stored(harness):
    run, other_run, service = start_task(harness), start_task(harness), harness.service
    credential, body = run.body["callback_token"], {"outcome": "succeeded"}
    with service.create_client(None) as client:
        client.headers["Authorization"] = f"Bearer {credential}"
        for task_id in (other_run.id, 0, 10**6, 10**30):
            assert client.post(f"/api/v1/tasks/{task_id}/result", json=body).status_code == 401
        assert client.get(f"/api/v1/tasks/{run.id}").status_code == 401
        assert client.post("/api/v1/jobs", json={}).status_code == 401
        assert client.post(f"/api/v1/tasks/{run.id}/result", json={"outcome": "passed"}).status_code == 400
        assert client.post(f"/api/v1/tasks/{run.id}/result", json=body).status_code == 200
    assert service.get(f"tasks/{other_run.id}")["state"] == "running"
    stored = b"".join(path.read_bytes() for path in service.config["state_dir"].glob("burnwarden.db*"))
    assert run.node.encode() in stored
    assert credential.encode() not in stored and credential not in service.read_log()


def test_a_jobs_token_reports_a_result_and_long_text_is_truncated(harness):
    run, body = (
        start_task(harness),
        {"outcome": "inconclusive", "message": "m" * 5000, "output": "o" * 9000 + "end"},
    )
    path = f"/api/v1/tasks/{run.id}/result"
    task = harness.service.request("POST", path, json=body, headers=build_auth_header("jobs"))
    assert (task["outcome"], task["message"], task["output"][-3:]) == ("inconclusive", "m" * 1000, "end")
    harness.wait_for_timeline_entry(run.node, "jobs: Reported the result of task load-test")


def test_a_repair_appears_in_the_lists_the_incident_and_the_metrics(harness):
    node, service = harness.add_node(), harness.service
    harness.automation.set_outcomes(node, "load-test", NO_RESULT)
    service.send(build_xid_79_alert(node))
    harness.automation.wait_for_run(node, "load-test")

    incident = harness.get_incident(node)
    assert (incident["stage"], incident["repair"]["stage"]) == ("test", "load-test")
    assert [task["task"] for task in incident["tasks"]] == ["collect-logs", "reboot", "load-test"]
    assert service.list_items("tasks", incident=incident["id"], limit=2) == incident["tasks"][::-1]
    for filters, expected in (
        ({"task": "reboot"}, ["reboot"]),
        ({"state": "running"}, ["load-test"]),
        ({"outcome": "failed"}, []),
    ):
        assert [task["task"] for task in service.list_items("tasks", node=node, **filters)] == expected
    metrics = service.get("/metrics")
    assert 'burnwarden_tasks_ended_last_hour{outcome="succeeded",task="reboot"} 1.0' in metrics
    assert 'burnwarden_tasks_unfinished{state="running",task="load-test"}' in metrics
    assert re.search(
        rf"reboot +{node} +{incident['id']} +succeeded", service.run_cli("incident", incident["id"]).stdout
    )


def test_the_cli_runs_a_task_and_exits_with_its_outcome(harness):
    node, run_cli = harness.add_node(), harness.service.run_cli
    harness.automation.set_outcomes(node, "load-test", "failed")
    result = run_cli("task", "run", "load-test", node, "--wait", role="operator", check=False)
    assert (result.returncode, f"load-test failed on {node}" in result.stdout) == (1, True)
    assert harness.is_cordoned(node)
    (task,) = json.loads(run_cli("task", "list", "--node", node, "--json", role="read").stdout)["items"]
    assert (task["requested_by"], task["origin"]) == ("operator", "operator")
    misspelt = run_cli("task", "run", "rebot", node, check=False)
    assert misspelt.returncode == 2 and "the tasks are collect-logs" in misspelt.stderr


def test_the_node_page_runs_a_task_and_shows_the_stage_and_escaped_output(harness):
    node, service = harness.add_node(), harness.service
    harness.automation.set_outcomes(node, "gpu-reset", NO_RESULT)
    with service.create_client(None) as browser:
        login = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', browser.get("/login").text))
        browser.post("/login", data=login | {"token": TOKENS["operator"]})
        csrf = re.search(r'name="csrf" value="([^"]+)"', browser.get(f"/nodes/{node}").text)[1]
        assert (
            browser.post(f"/nodes/{node}/tasks", data={"csrf": csrf, "task": "gpu-reset"}).status_code == 303
        )
        run = harness.automation.wait_for_run(node, "gpu-reset")
        page = browser.get(f"/nodes/{node}").text
        assert '<li aria-current="step">Repair</li>' in page and "gpu-reset: its result" in page
        harness.automation.send_result(run, "failed", "<b>busy</b>")
        for path in (f"/nodes/{node}", f"/incidents/{run.body['incident']}"):
            page = browser.get(path).text
            assert "&lt;b&gt;busy" in page and "<b>busy" not in page
