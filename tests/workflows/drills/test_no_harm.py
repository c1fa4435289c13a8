"""A drill yields to real faults and operators, and runs once across replicas."""

from datetime import datetime

import pytest

from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert
from tests.workflows.drills.harness import CANARY, THERMAL, DrillHarness, edit_rule, summarize_run

GATE = {"kind": "gate", "alert": THERMAL, "expect": ["cordon", "page"]}
STUCK = {"alert": "Stuck", "expr": "stuck > 1", "for": "1h", "labels": {"severity": "critical"}}
FILES = {
    "pending": {"kind": "gate", "alert": "Stuck", "series": [{"metric": "stuck", "firing": 2, "below": 0}]},
    "ticking": {
        "kind": "capacity",
        "canary": {"pool": "none"},
        "schedule": "*/3 * * * * *",
        "overdue_after": "2s",
    },
    "broken": {"kind": "gate", "alert": "Gone", "series": [{"metric": "gone", "firing": 2, "below": 0}]},
}


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    kubernetes_server.add_nodes(5, "canary", labels=CANARY)
    kubernetes_server.add_nodes(15)
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def harness(cluster, postgres, start_shared):
    config = {
        "kubernetes": cluster.config,
        "database_url": start_shared(postgres.create_temporary_database()),
        "guards": {"max_out": "50%", "max_new": "50%"},
        "outbox": {"longest_retry": "1s"},
    }
    drills = {"destinations": ["hook"], "scheduled": "auto"}
    # The bundled drills under their own names, without schedules.
    files = FILES | {"thermal-gate": GATE, "capacity": {"kind": "capacity"}, "budget-burn": {"kind": "burn"}}
    return start_shared(
        DrillHarness(config, files=files, drills=drills, programs=[None, None], more_rules=[STUCK])
    )


@pytest.fixture(autouse=True)
def nothing_left(harness, cluster):
    yield
    harness.sink.clear_failure()
    wait_until(lambda: not cluster.list_cordoned(), description="every node to be back")
    wait_until(
        lambda: harness.assert_nothing_is_left(cluster.list_cordoned) is None, ignore=(AssertionError,)
    )


def test_real_fault_on_canary_keeps_it_cordoned(harness, cluster):
    harness.sink.inject_failure(503)
    run = harness.wait_for_hop(harness.start_run("thermal-gate"), "notification", detail="503")
    node = run["subject"]
    fault = build_alert("GpuXidFatal", node=node, xid="79")
    harness.service.send(fault)

    assert (
        summarize_run(harness.wait_for_run(run))
        == f"skipped a real fault or an operator now keeps {node} out of service"
    )
    assert cluster.list_cordoned() == {node}
    wait_until(lambda: [t for t in harness.jira.open_tickets if node in t.title and "[DRILL]" not in t.title])
    harness.service.send(as_resolved(fault))
    harness.service.run_cli("node", "release", node, "--reason", "mended")


def test_external_cordon_after_canary_release_skips_run(harness, cluster):
    harness.sink.inject_failure(503)
    run = harness.wait_for_hop(harness.start_run("thermal-gate"), "notification")
    # The ratio keeps showing the canary out, so that the run waits at its recovery.
    harness.prometheus.set_rules(
        edit_rule(harness.rules, "slo:gpu_allocatable:ratio", expr=lambda _: "vector(0.95)")
    )
    harness.sink.clear_failure()
    harness.wait_for_hop(run, "recovery")
    cluster.cordon(node := run["subject"])

    assert (
        summarize_run(harness.wait_for_run(run))
        == f"skipped a real fault or an operator now keeps {node} out of service"
    )
    assert cluster.list_cordoned() == {node}
    cluster.uncordon(node)
    harness.prometheus.set_rules(harness.rules)


def test_drill_label_on_other_node_is_real_and_late_drill_alert_is_ignored(harness, cluster):
    run = harness.wait_for_hop(harness.start_run("pending"), "alert")
    mislabelled_alert = build_alert("GpuXidFatal", node="gpu-0000", xid="79", burnwarden_drill=run["label"])
    harness.service.send(mislabelled_alert)
    wait_until(lambda: cluster.list_cordoned() == {"gpu-0000"})
    assert not harness.service.list_items("incidents", node="gpu-0000")[0]["drill"]

    harness.service.request("POST", "/api/v1/pause", json={"reason": "an upgrade"})
    assert summarize_run(harness.wait_for_run(run)) == "skipped admin has paused node actions"
    assert summarize_run(harness.run("budget-burn")) == "skipped admin has paused node actions"
    harness.service.request("POST", "/api/v1/resume")
    harness.service.send(as_resolved(mislabelled_alert))
    harness.service.request("POST", "/api/v1/nodes/gpu-0000/release", json={"reason": "mended"})

    harness.services[1].send(build_alert(THERMAL, node=run["subject"], burnwarden_drill=run["label"]))
    late = harness.service.get(
        f"incidents/{harness.service.list_items('incidents', node=run['subject'])[0]['id']}"
    )
    assert (late["state"], late["title"], late["actions"]) == ("closed", f"{THERMAL} on {run['subject']}", [])


def test_each_scheduled_time_gives_one_run_and_skipped_runs_leave_the_gate_overdue(harness):
    runs = wait_until(
        lambda: len(listed := harness.service.list_items("drill-runs", drill="ticking")) >= 6 and listed
    )
    last, first = (datetime.fromisoformat(run["started_at"]) for run in (runs[0], runs[-1]))
    # Two replicas that both took each tick would make twice as many. The slack is for a late first run.
    assert len(runs) <= (last - first).total_seconds() / 3 + 3
    assert {(run["by"], run["state"]) for run in runs} == {("schedule", "skipped")}
    assert any(run["reason"].startswith("there is no canary") for run in runs)
    assert [item["name"] for item in harness.service.list_items("drills", overdue=True)] == ["ticking"]
    wait_until(lambda: harness.prometheus.query_value('min(burnwarden_drill_overdue{drill="ticking"})') == 1)


def test_a_failure_opens_one_ticket_and_pages_when_it_repeats(harness):
    def filter_drill_failures(notifications):
        return [notification for notification in notifications if "Drill broken failed" in notification.title]

    harness.run("broken")
    wait_until(lambda: filter_drill_failures(harness.jira.tickets))
    assert filter_drill_failures(harness.pager.pages) == []
    for _ in range(2):
        harness.run("broken")
    (page,) = wait_until(lambda: filter_drill_failures(harness.pager.open_pages))
    assert page.severity == "critical" and "no rule Gone" in page.text
    assert len(filter_drill_failures(harness.jira.tickets)) == 1
    assert harness.service.get("drills/broken")["failures"] == 3
