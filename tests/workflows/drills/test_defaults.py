"""With an incomplete setup, a drill is skipped with a reason. Drills also work on Slurm and SQLite."""

import pytest

from tests.support.slurm import Slurm, build_nodes
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert
from tests.workflows.drills.harness import THERMAL, DrillHarness, edit_rule, get_hop, summarize_run


def test_drills_are_skipped_with_reason_without_prometheus(serve):
    service = serve()
    skipped = service.run_cli("drill", "run", "thermal-gate", check=False)
    assert (skipped.returncode, skipped.stdout) == (3, "Skipped: no Prometheus is configured\n")
    unknown_name = service.run_cli("drill", "run", "thermal", check=False)
    assert unknown_name.returncode == 2 and "thermal-gate" in unknown_name.stderr
    assert service.run_cli("drill", "list").stdout.count("no Prometheus is configured") == 3
    assert "started by admin" in service.run_cli("drill", "show", "thermal-gate").stdout
    assert "thermal-gate" in service.run_cli("drill", "runs", "--state", "skipped").stdout
    assert {(item["next_run_at"], item["overdue"]) for item in service.list_items("drills")} == {
        (None, False)
    }
    assert service.create_client("read").post("/api/v1/drills/capacity/runs").status_code == 403
    assert service.create_client(None).get("/metrics/drills").status_code == 200
    assert service.http.get("/api/v1/drill-runs/99").status_code == 404


@pytest.fixture(scope="module")
def slurm(start_shared):
    slurm = start_shared(Slurm(build_nodes(1, "canary", features=["burnwarden/canary"]) | build_nodes(3)))
    slurm.start_daemons(*slurm.inventory)  # a release makes slurmctld ping every node
    return slurm


@pytest.fixture(scope="module")
def harness(slurm, start_shared):
    return start_shared(DrillHarness({"slurm": slurm.config}, drills={"scheduled": "auto"}))


def test_bundled_drill_is_unscheduled_and_does_not_page_before_first_pass(harness):
    harness.prometheus.set_rules(edit_rule(harness.rules, THERMAL))
    assert [harness.run("thermal-gate")["broken_hop"] for _ in range(3)] == ["rule"] * 3
    harness.prometheus.set_rules(harness.rules)
    wait_until(lambda: harness.jira.tickets)
    assert harness.service.list_items("actions", kind="page") == []
    assert harness.service.get("drills/thermal-gate")["next_run_at"] is None


def test_slurm_drill_without_destination_passes_and_lists_unproven_hops(harness, slurm):
    printed = harness.service.run_cli("drill", "run", "thermal-gate").stdout
    status = harness.service.get("drills/thermal-gate")

    assert printed.endswith("Passed. Not tested: notification.\n")
    assert "no drill destination is set" in printed
    assert get_hop(status["last_run"], "dip")["detail"] == "down to 0.75"
    assert status["next_run_at"]
    assert harness.prometheus.query_value("min(min_over_time(burnwarden_node_ready[1h]))") == 1
    assert harness.pager.requests == harness.sink.requests == []
    harness.assert_nothing_is_left(slurm.list_cordoned)


def test_finished_drill_frees_guard_capacity_for_real_fault(harness, slurm):
    """A fleet of four nodes allows one cordon per ten minutes."""
    harness.service.send(build_alert("GpuXidFatal", node="gpu-0000", xid="79"))
    wait_until(lambda: slurm.list_cordoned() == {"gpu-0000"})
    assert harness.service.list_items("incidents", kind="blocked") == []
    assert summarize_run(harness.run("capacity")).startswith(
        "skipped no canary is usable: the guards block the cordon of"
    )


def test_no_drill_runs_in_a_dry_run(harness, serve):
    service = serve(dry_run=True, prometheus={"url": harness.prometheus.url})
    assert (
        summarize_run(service.request("POST", "/api/v1/drills/budget-burn/runs"))
        == "skipped this is a dry run"
    )


def test_no_drill_runs_in_a_storm(harness):
    harness.service.send(
        *(build_alert("DiskFull", volume=str(index), severity="critical") for index in range(10))
    )
    wait_until(lambda: harness.service.list_items("incidents", kind="storm"))
    assert summarize_run(harness.run("budget-burn")) == "skipped an alert storm is in progress"
