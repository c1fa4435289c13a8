"""Rollouts on a real API server and PostgreSQL, with the site's automation behind webhook tasks."""

import json
import re

import pytest

from tests.e2e.harness import ServiceHarness, build_xid_79_alert
from tests.support.automation import NO_RESULT, SiteAutomation
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert


@pytest.fixture(scope="module")
def automation(kubernetes_server):
    with SiteAutomation(kubernetes_server) as automation:
        yield automation


@pytest.fixture(scope="module")
def harness(kubernetes_server, automation, postgres):
    """Each test has nodes of its own. `max_new` admits only the two faults of this file."""
    kubernetes_server.add_nodes(20, "spare")
    with (
        postgres.create_temporary_database() as database_url,
        ServiceHarness(
            kubernetes_server,
            kubernetes=kubernetes_server.config,
            database_url=database_url,
            tasks=automation.build_task_configs("firmware", "load-test", "reboot"),
            guards={"max_out": 12, "max_new": 2},
        ) as harness,
    ):
        yield harness
    kubernetes_server.reset()


def add_nodes(harness, prefix, count):
    names = harness.cluster.add_nodes(count, prefix, labels={"batch": prefix})
    wait_until(lambda: harness.service.get("nodes", label=f"batch={prefix}")["total"] == count)
    return names


def start_rollout(harness, prefix, **options):
    body = {"labels": {"batch": prefix}, "task": "firmware", "reason": "BMC 2.1"} | options
    return harness.post("rollouts", **body)["id"]


def wait_for_rollout(harness, rollout_id, **expected):
    def find_match():
        rollout = harness.service.get(f"rollouts/{rollout_id}")
        assert expected.items() <= rollout.items(), rollout
        return rollout

    return wait_until(find_match, ignore=(AssertionError,), interval=0.1)


def list_details(harness, rollout_id, state):
    return {
        node["node"]: node["detail"]
        for node in harness.service.list_items(f"rollouts/{rollout_id}/nodes", state=state)
    }


def test_a_rollout_survives_a_crash_and_runs_each_task_once_on_two_replicas(harness, automation):
    names, service, cluster = add_nodes(harness, "fw", 5), harness.service, harness.cluster
    cluster.add_job("pretrain", names[:2])
    arguments = ("rollout", "start", "--nodes", "fw-[0000-0004]", "--task", "firmware")
    arguments += ("--max-unavailable", "2", "--reason", "BMC 2.1", "--drain", "evict")
    # The plan comes from the pod watch, which may not have seen both pods yet.
    body = {"nodes": "fw-[0000-0001]", "task": "firmware", "reason": "BMC 2.1"}
    wait_until(lambda: [job["nodes"] for job in harness.post("rollouts/plan", **body)["jobs"]] == [2])
    plan = service.run_cli(*arguments, "--dry-run").stdout
    assert re.search(r"fw-\[0002-0004\] +idle\n2 +fw-\[0000-0001\] +default/pretrain", plan), plan
    assert "GPU-hours" in plan and service.get("rollouts")["total"] == 0

    automation.set_outcomes(names[2], "firmware", NO_RESULT)
    rollout_id = json.loads(service.run_cli(*arguments, "--json", role="operator").stdout)["id"]
    canary_run = automation.wait_for_run(names[2], "firmware")
    service.kill()
    service.restart()
    assert cluster.list_cordoned() == {names[2]}
    assert "task firmware" in service.run_cli("rollout", "status").stdout
    shared = {key: value for key, value in service.config.items() if key not in ("listen", "state_dir")}
    with Service(shared) as replica:
        automation.callback_origins = [service.url]
        automation.send_result(canary_run, "succeeded").raise_for_status()
        wait_until(lambda: cluster.list_terminating() == {"pretrain-0", "pretrain-1"})
        cluster.finish_deletions()
        assert "5 passed" in replica.run_cli("rollout", "status", "--watch").stdout

    wait_for_rollout(harness, rollout_id, state="completed", passed=5)
    assert [automation.list_task_names(name) for name in names] == [["firmware", "load-test"]] * 5
    assert cluster.list_cordoned() == set()
    wait_until(lambda: harness.post("rollouts/plan", **body)["jobs"] == [])
    assert [service.get(f"nodes/{name}")["strikes"] for name in names] == [0] * 5
    assert (harness.pager.pages, harness.tracker.tickets) == ([], [])


def test_a_failed_node_halts_it_with_a_ticket_and_stays_out(harness, automation):
    names = add_nodes(harness, "bad", 4)
    harness.cluster.add_job("finetune", names[2:3])
    harness.cluster.cordon(names[3])
    automation.set_outcomes(names[0], "load-test", "failed")
    rollout_id = start_rollout(harness, "bad")

    assert names[0] in wait_for_rollout(harness, rollout_id, state="halted", pending=3)["state_reason"]
    harness.wait_for_ticket(names[0], f"rollout resume {rollout_id}")
    conflict = harness.service.http.post(
        "/api/v1/rollouts", json={"nodes": names[1], "task": "firmware", "reason": "again"}
    )
    assert conflict.status_code == 409 and f"rollout status {rollout_id}" in conflict.text

    harness.service.run_cli("rollout", "resume")
    wait_until(lambda: "drain" in list_details(harness, rollout_id, "active").get(names[2], ""))
    harness.cluster.delete_node(names[2])
    wait_for_rollout(harness, rollout_id, state="completed", passed=1, failed=1, skipped=2)
    assert "has it cordoned" in list_details(harness, rollout_id, "skipped")[names[3]]
    assert harness.cluster.list_cordoned() == {names[0], names[3]}
    assert (len(harness.list_tickets("bad-")), harness.list_pages("bad-")) == (1, [])
    harness.post(f"nodes/{names[0]}/repaired")
    harness.wait_for_close(names[0])
    harness.cluster.uncordon(names[3])


def test_a_reboot_is_no_fault_but_a_node_that_is_deleted_during_its_task_halts_it(harness, automation):
    names = add_nodes(harness, "boot", 3)
    automation.set_outcomes(names[0], "load-test", NO_RESULT)
    automation.set_outcomes(names[1], "reboot", NO_RESULT)
    outage = build_alert("GpuNodeNotReady", node=names[0], severity="critical")
    automation.on_start = lambda run: (
        (run.node, run.task) == (names[0], "reboot") and harness.service.send(outage)
    )
    rollout_id = start_rollout(harness, "boot", task="reboot")
    load_test = automation.wait_for_run(names[0], "load-test")
    harness.resolve(outage)
    automation.send_result(load_test, "succeeded").raise_for_status()
    automation.wait_for_run(names[1], "reboot")
    assert harness.service.get(f"nodes/{names[0]}")["strikes"] == 0
    harness.cluster.delete_node(names[1])

    wait_for_rollout(harness, rollout_id, state="halted", passed=1, failed=1, pending=1)
    harness.wait_for_ticket(f"Rollout {rollout_id} has halted", "deleted")
    harness.post(f"rollouts/{rollout_id}/abort")
    harness.wait_for_close(f"rollout/{rollout_id}")
    assert harness.list_pages("boot-") == []


def test_it_waits_for_a_freeze_and_a_pause_and_returns_nodes_when_stopped(harness, automation):
    (name,) = add_nodes(harness, "wait", 1)
    harness.cluster.add_job("endless", [name])
    harness.service.run_cli("freeze", "cluster", "--reason", "launch")
    harness.post("pause")
    rollout_id = start_rollout(harness, "wait")
    wait_for_rollout(harness, rollout_id, wait_reason="node actions are paused")
    harness.post("resume")
    wait_until(lambda: "cluster is frozen" in harness.service.get(f"rollouts/{rollout_id}")["wait_reason"])
    assert not harness.is_cordoned(name)
    harness.service.run_cli("thaw", "cluster", "--reason", "launched")

    for command, expected in (("pause", {"pending": 1}), ("abort", {"skipped": 1, "state": "aborted"})):
        wait_until(lambda: harness.is_cordoned(name))
        harness.post(f"rollouts/{rollout_id}/{command}")
        wait_for_rollout(harness, rollout_id, **expected)
        assert not harness.is_cordoned(name)
        resumed = harness.service.http.post(f"/api/v1/rollouts/{rollout_id}/resume")
        assert resumed.status_code == (200 if command == "pause" else 409)
    assert automation.list_task_names(name) == [] and harness.cluster.list_terminating(name) == set()


def test_a_fault_during_its_task_is_a_fault_and_the_console_shows_the_halt(harness, automation):
    names = add_nodes(harness, "xid", 2)
    automation.set_outcomes(names[0], "load-test", NO_RESULT)
    rollout_id = start_rollout(harness, "xid", reason="<b>BMC</b>")
    automation.wait_for_run(names[0], "load-test")
    harness.service.send(build_xid_79_alert(names[0]))

    wait_for_rollout(harness, rollout_id, state="halted", failed=1, pending=1)
    node = harness.service.get(f"nodes/{names[0]}")
    assert (node["strikes"], node["state"]) == (1, "cordoned")
    with harness.service.create_client(None) as browser:
        browser.post("/login", data={"token": TOKENS["operator"]})
        assert f"rollouts/{rollout_id}" in browser.get("/rollouts").text
        page = browser.get(f"/rollouts/{rollout_id}").text
        assert f"{names[0]} failed" in page and "&lt;b&gt;BMC" in page
        csrf = re.search(r'name="csrf" value="([^"]+)"', page)[1]
        assert not browser.post(f"/rollouts/{rollout_id}/abort", data={"csrf": csrf}).is_error
    wait_for_rollout(harness, rollout_id, state="aborted", skipped=1)
    assert harness.is_cordoned(names[0])


def test_a_fault_is_cordoned_while_a_rollout_uses_all_its_capacity(harness, automation):
    names = add_nodes(harness, "wide", 12)
    for name in names[1:]:
        automation.set_outcomes(name, "firmware", NO_RESULT)
    rollout_id = start_rollout(harness, "wide", max_unavailable=12)
    wait_until(lambda: "guards.max_out" in harness.service.get(f"rollouts/{rollout_id}")["wait_reason"])
    wait_until(lambda: len(harness.cluster.list_cordoned()) == 9)

    harness.cordon_by_alert(build_xid_79_alert("spare-0000"))
    assert harness.service.list_items("incidents", kind="blocked") == []


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"task": "firmwar"}, 400, "the tasks are: firmware, load-test, reboot"),
        ({"nodes": "spare-0001,no-[1-3]"}, 404, "there is no node no-[1-3]"),
        ({"scope": "clutser"}, 404, "there is no scope"),
        ({"ignore_budget": True}, 403, "needs admin"),
    ],
)
def test_an_invalid_request_is_rejected_with_its_cause(harness, options, status, message):
    body = {"nodes": "spare-0001", "task": "firmware", "reason": "test"} | options
    with harness.service.create_client("operator") as client:
        response = client.post("/api/v1/rollouts", json=body)
    assert (response.status_code, message in response.json()["detail"]) == (status, True), response.text
