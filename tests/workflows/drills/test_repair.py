"""The repair drill, on a real API server with a site's automation behind its tasks."""

import json

import pytest

from tests.e2e.harness import ServiceHarness
from tests.support.automation import SiteAutomation
from tests.support.processes import create_temporary_directory
from tests.support.waiting import wait_until

CANARY = {"burnwarden/canary": "true"}


@pytest.fixture(scope="module")
def harness(kubernetes_server):
    directory = create_temporary_directory("drills")
    (directory / "reboot.yaml").write_text(json.dumps({"kind": "repair", "task": "reboot"}))
    (directory / "power.yaml").write_text(json.dumps({"kind": "repair", "task": "power-cycle"}))
    with (
        SiteAutomation(kubernetes_server, reboot_seconds=0.5) as automation,
        ServiceHarness(
            kubernetes_server,
            monitored=True,
            kubernetes=kubernetes_server.config,
            tasks=automation.build_task_configs(),
            drills={"dir": directory},
        ) as harness,
    ):
        harness.automation = automation
        yield harness
    kubernetes_server.reset()


@pytest.fixture
def canary(harness):
    harness.set_gpu_temperatures(node := harness.add_node(labels=CANARY), *[40] * 8)
    yield node
    harness.cluster.patch_node(node, {"metadata": {"labels": dict.fromkeys(CANARY)}})


def run_drill(harness, name):
    run_id = harness.post(f"drills/{name}/runs")["id"]
    return wait_until(
        lambda: (run := harness.service.get(f"drill-runs/{run_id}"))["state"] != "running" and run
    )


@pytest.mark.parametrize(
    ("drill", "tasks"),
    [("repair", ["collect-logs", "load-test"]), ("reboot", ["collect-logs", "reboot", "load-test"])],
)
def test_a_drill_reboots_its_canary_only_if_its_file_enables_it(harness, canary, drill, tasks):
    run = run_drill(harness, drill)
    assert {hop["state"] for hop in run["hops"]} == {"passed"}, run
    assert harness.automation.list_task_names(canary) == tasks
    assert not harness.is_cordoned(canary)
    assert harness.service.get(f"nodes/{canary}")["strikes"] == 0


def test_a_canary_with_a_job_is_released_without_a_task_or_an_eviction(harness, canary):
    harness.cluster.add_job("train", [canary])
    run = run_drill(harness, "reboot")
    assert (run["state"], "train" in run["reason"]) == ("skipped", True)
    assert harness.automation.list_task_names(canary) == []
    assert not harness.is_cordoned(canary) and not harness.cluster.list_terminating(canary)


def test_a_canary_that_fails_its_load_test_stays_cordoned(harness, canary):
    harness.automation.set_outcomes(canary, "load-test", "failed")
    run = run_drill(harness, "repair")
    assert (run["state"], run["broken_hop"]) == ("failed", "load-test")
    harness.wait_for_ticket(canary, "stays cordoned")
    assert harness.is_cordoned(canary)


def test_a_drill_cannot_run_without_its_task(harness):
    assert run_drill(harness, "power")["reason"] == "no task named power-cycle is configured"
