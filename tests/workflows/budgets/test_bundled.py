"""The bundled SLOs and rules on the service's own metrics, as a real Prometheus scrapes them."""

import time

from pytest import approx

from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.promql import extract_metric_names
from burnwarden.slo.timing import Timing
from tests.e2e.harness import build_thermal_alert
from tests.slo.promtool import BUNDLED, SLOS
from tests.support.prometheus import Prometheus
from tests.support.waiting import wait_until
from tests.support.webhooks import to_rfc3339

SERVICE_METRIC_PREFIXES = ("burnwarden_", "job_", "gpu_busy_")
DRILL_ONLY_METRICS = {"burnwarden_node_drilling", "burnwarden_drill_events_per_second"}
REPAIR_ONLY_METRICS = {"burnwarden_node_repaired_timestamp_seconds"}
UPGRADING = {"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"}


def test_rules_read_exported_metrics_and_planned_work_spends_no_budget(start, serve, kubernetes):
    def query_ratio(good, total):
        return prometheus.query_value(f"({good}) / ({total})")

    def query_current_sli(name):
        return query_ratio(SLOS[name].sli.part, SLOS[name].sli.total)

    kubernetes.add_nodes(20)
    kubernetes.add_node("upgrading", ready=False, labels=UPGRADING)
    for node in ("in-a-window", "dead"):
        kubernetes.add_node(node, ready=False)
    service = serve(kubernetes=kubernetes.config, guards={"max_out": "50%"}, jobs={"attribution_delay": "0s"})
    prometheus = start(Prometheus(targets={"burnwarden": f"{service.url}/metrics"}))
    wait_until(lambda: query_current_sli("node-readiness"))
    service.run_cli("maintenance", "add", "in-a-window", "--for", "1h", "--reason", "recabling")
    service.send(build_thermal_alert("gpu-0000"))
    for node in ("upgrading", "in-a-window", "dead"):
        report = {
            "job": node,
            "state": "NODE_FAIL",
            "nodes": [node],
            "started_at": to_rfc3339(time.time() - 60),
        }
        service.request("POST", "/api/v1/jobs", json=report)

    wait_until(lambda: query_current_sli("node-readiness") == approx(20 / 21))
    wait_until(lambda: query_current_sli("gpu-allocatable") == approx(19 / 21))
    jobs = SLOS["job-success"].build_queries(300)
    wait_until(lambda: query_ratio(jobs.good, jobs.total) == approx(2 / 3))

    rules = [
        rule
        for group in build_rule_groups(BUNDLED, Timing(), parts=("gates", "slos", "self"))
        for rule in group.rules
    ]
    read = {
        name
        for rule in rules
        for name in extract_metric_names(rule.expr)
        if name.startswith(SERVICE_METRIC_PREFIXES)
    }
    assert {"burnwarden_database_up", "job_interruptions_total", "burnwarden_drill_overdue"} <= read
    assert {name for name in read if not prometheus.query(name)} == DRILL_ONLY_METRICS | REPAIR_ONLY_METRICS
