"""The doctor on a real Prometheus, kube-apiserver and Slurm."""

import json
import time

import pytest

from tests.slo.samples import OPENSLO
from tests.support.alertmanager import Alertmanager
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.waiting import wait_until
from tests.workflows.doctor.helpers import DoctorReport, run_command

EXPORTED = """\
DCGM_FI_DEV_GPU_TEMP{Hostname="gpu-0000",gpu="0"} 60
DCGM_FI_DEV_GPU_TEMP{Hostname="dcgm-exporter-x7k2p",gpu="0"} 60
DCGM_FI_DEV_XID_ERRORS{Hostname="gpu-0000",gpu="0"} 0
DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{Hostname="gpu-0000",gpu="0"} 0
DCGM_FI_DEV_ROW_REMAP_FAILURE{Hostname="gpu-0000",gpu="0"} 0
burnwarden_runbooks_reload_ok 1
"""
SLOS = {"rules": {"interval": "1h"}}  # loaded, and seldom run


def build_pull_history(hours):
    """Return `hours` of samples in which 97 pulls succeed and 3 fail each minute."""
    now = int(time.time())
    times = range(now - hours * 3600, now, 60)
    return "\n".join(
        f'pulls_total{{result="{result}"}} {item * minute} {timestamp}'
        for result, item in (("ok", 97), ("error", 3))
        for minute, timestamp in enumerate(times)
    )


def generate_rules():
    return json.loads(run_command("rules", {"slos": SLOS}, "--json").stdout)


@pytest.fixture(scope="module")
def prometheus(start_shared):
    exporter, drills = start_shared(ScrapeTarget(EXPORTED)), start_shared(ScrapeTarget())
    server = Prometheus(
        targets={"exporters": exporter.url, "drills": f"{drills.url}/drills"},
        rules=generate_rules(),
        alertmanagers=[start_shared(Alertmanager()).url],
        history=build_pull_history(50),
        external_labels={"cluster": "prod-a"},
    )
    start_shared(server)
    wait_until(lambda: server.query_value("sum(up)") == 2)
    wait_until(lambda: server.request("GET", "/api/v1/alertmanagers")["data"]["activeAlertmanagers"])
    return server


def run_doctor(prometheus, *args, **config):
    return DoctorReport(*args, **{"prometheus": {"url": prometheus.url}, "slos": SLOS} | config)


def test_a_stock_exporter_and_the_generated_rules_pass_with_notes_on_what_is_optional(prometheus):
    report = run_doctor(prometheus)
    assert (report.exit_code, report.list_problems("metrics", "rules", "slos")) == (0, [])
    assert "loaded and current" in report.get_messages("ok", "rules")
    assert "Add DCGM_FI_DEV_SLOWDOWN_TEMP to" in report.get_messages("note", "gates")
    assert "Scrape Kueue" in report.get_messages("note", "queue-wait")
    assert "no data" not in json.dumps(
        [finding for finding in report.findings if "thermal-headroom" in str(finding)]
    )
    assert "burnwarden_node_drilling" not in report.get_messages("note", "gpu-allocatable")


def test_missing_outdated_failing_and_clashing_rules_are_named(prometheus):
    rules = generate_rules()
    gates = rules["groups"][0]["rules"]
    gates.remove(next(rule for rule in gates if rule.get("alert") == "GpuMissing"))
    thermal = next(rule for rule in gates if rule.get("alert") == "GpuThermalHeadroomCritical")
    thermal["expr"] = thermal["expr"].replace("> 87", "> 97")
    self_rules = rules["groups"][-1]
    self_rules["interval"] = "1s"
    self_rules["rules"][0]["expr"] = "up + on () up"
    published = [
        {
            "alert": "GpuThermalHeadroomCritical",
            "expr": "DCGM_FI_DEV_GPU_TEMP_SLOWDOWN - DCGM_FI_DEV_GPU_TEMP < 2",
        },
        {"alert": "OurXid", "expr": "vector(1)", "labels": {"xid": "79", "node": "gpu-0000"}},
    ]
    rules["groups"].append({"name": "published", "rules": published})
    prometheus.set_rules(rules)
    try:
        wait_until(prometheus.list_alerts)
        wait_until(lambda: "duplicate" in json.dumps(prometheus.request("GET", "/api/v1/rules")))
        report = run_doctor(prometheus, "--no-history")
    finally:
        prometheus.set_rules(generate_rules())
    assert "not loaded: GpuMissing in burnwarden-gates Load" in report.get_messages("failed", "rules")
    assert "BurnwardenDown in burnwarden-self fails: " in report.get_messages("failed", "rules")
    assert "burnwarden-self, GpuThermalHeadroomCritical in burnwarden-gates Load" in report.get_messages(
        "warning", "rules"
    )
    assert "replace GpuThermalHeadroomCritical in published" in report.get_messages("warning", "other rules")
    assert "no DCGM field has that name" in report.get_messages("warning", "other rules")
    assert "gpu-0000 (OurXid)" in report.get_messages("warning", "firing now")


@pytest.mark.parametrize(
    ("edits", "state", "expected_text"),
    [
        ({"0.999": "0.9"}, "ok", "97% over 2d"),
        (
            {},
            "failed",
            "It freezes images at once Fix the cause of the bad events, or exclude a past outage, or set",
        ),
        ({"0.999": "0.99"}, "warning", "At this rate it will freeze images"),
        ({"scope: images": "consequence: ticket"}, "warning", "it opens a ticket"),
        ({'"ok"': '"okay"'}, "failed", 'nothing matches pulls_total{result="okay"}'),
        ({"pulls_total": "puls_total"}, "warning", "there is no puls_total"),
    ],
)
def test_a_target_is_tested_against_history(prometheus, tmp_path, edits, state, expected_text):
    text = OPENSLO
    for old, new in edits.items():
        text = text.replace(old, new)
    (tmp_path / "pulls.yaml").write_text(text)
    report = run_doctor(prometheus, slos={"dir": str(tmp_path), "bundled": False})
    assert expected_text in report.get_messages(state, "image-pulls"), report.findings


def test_a_cluster_label_that_disagrees_with_prometheus_fails(prometheus):
    assert "cluster=prod-a" in run_doctor(
        prometheus, "--no-history", cluster={"value": "prod-b"}
    ).get_messages("failed", "cluster label")


def test_empty_prometheus_reports_every_missing_component(start):
    report = run_doctor(start(Prometheus()))
    assert report.list_problems("metrics", "rules") == [
        ("failed", "alerting"),
        ("failed", "dcgm-exporter"),
        ("failed", "rules"),
        ("warning", "drill series"),
        ("warning", "own metrics"),
    ]


def test_a_server_that_is_down_is_one_finding_and_shows_no_secret():
    result = run_command(
        "doctor", {"prometheus": {"url": "http://127.0.0.1:1", "bearer_token": "hunter2-hunter2"}}
    )
    assert (result.exit_code, "1 failed" in result.stdout, "hunter2" in result.output) == (1, True, False)


def test_strict_fails_on_a_warning():
    assert (DoctorReport().exit_code, DoctorReport("--strict").exit_code) == (0, 1)


def test_exporters_are_checked_against_the_clusters_nodes(kubernetes, prometheus):
    kubernetes.add_nodes(3, labels={"burnwarden/canary": "true"})
    report = run_doctor(prometheus, "--no-history", kubernetes=kubernetes.config)
    assert report.list_problems("cluster") == []
    assert "3 GPU nodes with 24 GPUs" in report.get_messages("ok", "nodes")
    assert "no single node matches dcgm-exporter-x7k2p," in report.get_messages("failed", "node names")
    assert "come from gpu-0001, gpu-0002 " in report.get_messages("warning", "dcgm-exporter")


def test_each_missing_permission_is_named_and_a_dry_run_needs_none_to_write(kubernetes):
    kubernetes.add_nodes(3)
    kubernetes.cordon("gpu-0001")
    reading = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "watch"]}]
    access = {"kubeconfig": str(kubernetes.create_service_account("reader", rules=reading))}
    report = DoctorReport(kubernetes=access)
    assert report.get_messages("failed", "permissions").splitlines() == [
        "it may not cordon Grant it: patch nodes.",
        "it may not drain Grant it: create pods/eviction.",
    ]
    assert "update configmaps burnwarden-freezes in burnwarden" in report.get_messages(
        "warning", "permissions"
    )
    assert "request checkpoints Grant it: patch pods." in report.get_messages("warning", "permissions")
    assert "every automatic cordon would be blocked" in report.get_messages("warning", "guards")
    assert "kubectl label node NODE burnwarden/canary=true" in report.get_messages("warning", "canary")
    assert DoctorReport(kubernetes=access, dry_run=True).exit_code == 0
    no_access_report = DoctorReport(
        kubernetes={"kubeconfig": str(kubernetes.create_service_account("nobody"))}
    )
    assert "get nodes; list nodes; watch nodes" in no_access_report.get_messages("failed", "permissions")


def test_slurm_nodes_are_counted_and_missing_commands_fail(slurm):
    assert "12 GPU nodes" in DoctorReport(slurm=slurm.config).get_messages("ok", "nodes")
    assert DoctorReport(slurm=slurm.config | {"bin_dir": "/nonexistent"}).list_problems("cluster") == [
        ("failed", "server")
    ]
