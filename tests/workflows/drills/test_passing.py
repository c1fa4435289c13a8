"""Drills pass on real Prometheus, Alertmanager, kube-apiserver and PostgreSQL, with two replicas."""

import json
import time

import pytest
import yaml

from burnwarden.slo.signals import GATES
from tests.support.waiting import wait_until
from tests.workflows.budgets import cluster as admission
from tests.workflows.drills.harness import CANARY, DrillHarness, get_hop, summarize_run

OWN_RULE = {
    "alert": "CoolantLeak",
    "expr": "max by (Hostname, burnwarden_drill) (cdu_leak_ml) > 50",
    "labels": {"severity": "critical"},
}
OWN_RUNBOOK = """---
title: Coolant leak
match: '{alertname="CoolantLeak"}'
steps: [{do: cordon}, {do: drain, mode: evict}, {do: page}]
---
"""
FILES = {name: {"kind": "gate", "alert": name} for name in GATES} | {
    "leak": {
        "kind": "gate",
        "alert": "CoolantLeak",
        "node_label": "Hostname",
        "series": [{"metric": "cdu_leak_ml", "labels": {"loop": 'a "b"'}, "firing": 80, "below": 50}],
    },
    "job-burn": {"kind": "burn", "slo": "job-success"},
}


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    admission.install_policy(kubernetes_server)
    for manifest in yaml.safe_load_all((admission.GATES / "drill-probe.yaml").read_text()):
        if manifest["kind"] != "Namespace" or not kubernetes_server.get(
            kubernetes_server.get_object_path(manifest)
        ):
            kubernetes_server.request("POST", kubernetes_server.get_collection_path(manifest), json=manifest)
    canaries = kubernetes_server.add_nodes(len(GATES) + 1, "canary", labels=CANARY)
    kubernetes_server.add_nodes(40 - len(canaries))
    kubernetes_server.add_job("training", canaries)
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def harness(cluster, postgres, start_shared):
    config = {
        "kubernetes": cluster.config,
        "database_url": start_shared(postgres.create_temporary_database()),
        "guards": {"max_out": "50%", "max_new": "50%"},
    }
    harness = DrillHarness(
        config,
        files=FILES,
        drills={"destinations": ["hook"]},
        programs=[None, None],
        more_rules=[OWN_RULE],
        slos=["checkpoint-success", "job-success"],
    )
    (harness.directory / "runbooks/leak.md").write_text(OWN_RUNBOOK)
    return start_shared(harness)


@pytest.fixture(autouse=True)
def no_harm(harness, cluster):
    yield
    harness.assert_nothing_is_left(cluster.list_cordoned)
    assert harness.pager.requests == []
    assert harness.jira.tickets == []
    assert cluster.list_terminating() == set()


def test_thermal_gate_drill_passes_every_hop(harness, cluster):
    started_at = time.time()
    printed = harness.service.run_cli("drill", "run", "thermal-gate").stdout
    status = harness.services[1].get("drills/thermal-gate")
    run = status["last_run"]

    assert [(hop["name"], hop["state"]) for hop in run["hops"]] == [
        (name, "passed")
        for name in "rule isolation scrape baseline alert quiet route delivery runbook cordon notification"  # noqa: SIM905
        " dip release recovery resolution cleanup".split()
    ]
    assert all(f"passed   {hop['name']}" in printed and hop["seconds"] >= 0 for hop in run["hops"])
    assert get_hop(run, "scrape")["detail"] == "DCGM_FI_DEV_GPU_TEMP_CELSIUS"
    assert printed.endswith("Passed.\n")
    assert status["last_proven_at"] == run["ended_at"]
    assert {event["reason"] for event in cluster.list_events(run["subject"])} == {"Cordoned", "Released"}
    assert harness.prometheus.query_value("min_over_time(slo:gpu_allocatable:ratio[5m])") == 39 / 40
    assert (
        harness.prometheus.query_value('max_over_time(slo:bad_events:rate{slo="gpu-allocatable"}[5m])') == 0
    )
    assert harness.sink.events
    assert all(event["drill"] and event["severity"] == "info" for event in harness.sink.events)
    assert harness.service.get("spend")["gpu_hours"] == 0
    assert harness.service.get(f"nodes/{run['subject']}")["strikes"] == 0
    assert harness.service.list_items("outages") == []
    proven = 'min(burnwarden_drill_last_proven_timestamp_seconds{drill="thermal-gate"})'
    assert wait_until(lambda: harness.prometheus.query_value(proven)) > started_at


def test_a_cordon_shows_in_the_allocatable_ratio(harness):
    run = json.loads(harness.services[1].run_cli("drill", "run", "capacity", "--json").stdout)
    assert summarize_run(run) == "passed"
    assert (get_hop(run, "dip")["detail"], get_hop(run, "recovery")["detail"]) == (
        "down to 0.975",
        "back to 1",
    )


def test_a_burn_pages_and_freezes_only_the_drills_scope(harness):
    run = harness.start_run("budget-burn")
    assert harness.services[1].request("POST", "/api/v1/drills/budget-burn/runs")["id"] == run["id"]
    harness.wait_for_hop(run, "alert")
    series = [service.http.get("/metrics/drills").text for service in harness.services]
    run = harness.wait_for_run(run)

    assert summarize_run(run) == "passed"
    assert series[0] == series[1] and run["label"] in series[0]
    assert {hop["state"] for hop in run["hops"]} == {"passed"}
    assert "is refused" in get_hop(run, "admission")["detail"]
    assert [freeze["scope"] for freeze in harness.service.list_items("freezes", active=False)] == ["drill"]
    assert harness.prometheus.query('slo:events:rate{slo="checkpoint-success",burnwarden_drill=""}[5m]') == []


def test_all_bundled_gates_custom_gate_and_second_slo_pass_concurrently(harness):
    runs = [harness.wait_for_run(run) for run in [harness.start_run(name) for name in FILES]]
    assert {run["drill"]: summarize_run(run) for run in runs} == dict.fromkeys(FILES, "passed")
    assert len({run["subject"] for run in runs}) == len(runs)
