"""Each defect in the alert path fails the thermal drill at the matching hop, and leaves no state.

A drill that must time out has a short deadline for that hop only, so a slow machine fails no other hop.
"""

import json
from contextlib import contextmanager

import pytest

from tests.support.alertmanager import build_routing_config
from tests.support.service import TOKENS
from tests.support.waiting import wait_until
from tests.workflows.drills.harness import (
    CANARY,
    EXPORTED_METRICS,
    THERMAL,
    DrillHarness,
    edit_rule,
    get_hop,
    summarize_run,
)

GATE = {"kind": "gate", "alert": THERMAL, "expect": ["cordon", "page"]}
FILES = {
    f"short-{name}": GATE | {"deadlines": {name: "4s"}}
    for name in ("rule", "scrape", "alert", "delivery", "notification", "dip")
}
ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/default-drills"


def build_rbac_rules(*verbs):
    return [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch", *verbs]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    ]


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    kubernetes_server.add_node("canary", labels=CANARY)
    kubernetes_server.add_nodes(9)
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def harness(cluster, postgres, start_shared):
    kubeconfig = cluster.create_service_account("drills", rules=build_rbac_rules("patch"))
    config = {
        "kubernetes": {"kubeconfig": kubeconfig, "exporter_pods": []},
        "budgets": {"admission": {"enabled": False}},
        "database_url": start_shared(postgres.create_temporary_database()),
        "outbox": {"longest_retry": "1s"},
    }
    return start_shared(DrillHarness(config, files=FILES, drills={"production": True, "page_after": 100}))


@pytest.fixture(autouse=True)
def restore_environment(harness, cluster):
    yield
    if (harness.prometheus.rules, harness.prometheus.targets) != ([harness.rules], harness.targets):
        harness.prometheus.targets = harness.targets
        harness.prometheus.set_rules(harness.rules)
    if harness.alertmanager.config != harness.routing:
        harness.alertmanager.reload(harness.routing)
    harness.pager.clear_failure()
    wait_until(lambda: not harness.pager.open_pages, description="the drill's page to be resolved")
    harness.assert_nothing_is_left(cluster.list_cordoned)
    assert harness.service.list_items("actions", state="failed") == []
    assert not {
        key for key in cluster.get_node("canary")["metadata"].get("annotations", {}) if "burnwarden" in key
    }
    assert all("[DRILL]" in page.title and page.severity == "info" for page in harness.pager.pages)


def assert_drill_fails(harness, drill, hop_name, expected_reason, expected_fix):
    run = harness.run(drill)
    assert summarize_run(run).startswith(f"failed {hop_name} ")
    assert expected_reason in run["reason"]
    assert expected_fix in run["mend"]
    assert [hop["name"] for hop in run["hops"] if hop["state"] == "failed"] == [hop_name]
    return run


def test_deleted_rule_fails_rule_hop(harness):
    harness.prometheus.set_rules(edit_rule(harness.rules, THERMAL))
    result = harness.service.run_cli("drill", "run", "thermal-gate", check=False)
    assert result.returncode == 1
    assert f"Failed at rule: Prometheus has no rule {THERMAL}\nSuggested fix: Load" in result.stdout
    (ticket,) = wait_until(lambda: harness.jira.open_tickets)
    assert "Drill thermal-gate failed at the hop rule" in ticket.title
    assert "burnwarden rules" in ticket.text


def test_removed_scrape_job_fails_scrape_hop(harness):
    harness.prometheus.targets = {name: harness.targets[name] for name in ("burnwarden", "exporter")}
    harness.prometheus.reload()
    assert_drill_fails(harness, "short-scrape", "scrape", "has no DCGM_FI_DEV_GPU_TEMP", "/metrics/drills")


@contextmanager
def export_metrics(harness, text, marker_query):
    """Replaces the real node's metrics with `text`, which `marker_query` selects."""
    harness.exporter.text = text
    try:
        wait_until(lambda: harness.prometheus.query(marker_query))
        yield
    finally:
        harness.exporter.text = EXPORTED_METRICS
        wait_until(lambda: not harness.prometheus.query(marker_query))


def test_no_valid_real_temperature_fails_rule_hop(harness):
    harness.prometheus.set_rules(
        edit_rule(harness.rules, "GpuMetricsMissing")
    )  # it would open a real incident
    sentinel = 'DCGM_FI_DEV_GPU_TEMP_CELSIUS{hostname="real",gpu="0"} 2147483632'
    with export_metrics(harness, sentinel, "DCGM_FI_DEV_GPU_TEMP_CELSIUS > 1000"):
        assert_drill_fails(
            harness, "short-rule", "rule", "no real node exports DCGM_FI_DEV_GPU_TEMP or", "doctor"
        )


def test_rule_that_ignores_metric_name_in_use_fails_alert_hop(harness):
    outdated = edit_rule(
        harness.rules, THERMAL, expr=lambda expr: expr.replace("GPU_TEMP_CELSIUS", "GPU_TEMP")
    )
    harness.prometheus.set_rules(outdated)
    mixed_metrics = EXPORTED_METRICS + 'DCGM_FI_DEV_GPU_TEMP{Hostname="old",gpu="0"} 60'
    with export_metrics(harness, mixed_metrics, 'DCGM_FI_DEV_GPU_TEMP{Hostname="old"}'):
        assert_drill_fails(
            harness, "short-alert", "alert", "DCGM_FI_DEV_GPU_TEMP_CELSIUS at 95", "burnwarden rules"
        )


def test_threshold_too_high_fails_alert_hop(harness):
    harness.prometheus.set_rules(
        edit_rule(harness.rules, THERMAL, expr=lambda expr: expr.replace("> 87", "> 187"))
    )
    assert_drill_fails(
        harness, "short-alert", "alert", "does not react to DCGM_FI_DEV_GPU_TEMP_CELSIUS at 95", "threshold"
    )


def test_threshold_too_low_fails_quiet_hop(harness):
    harness.prometheus.set_rules(
        edit_rule(harness.rules, THERMAL, expr=lambda expr: expr.replace("> 87", "> 78"))
    )
    assert_drill_fails(harness, "thermal-gate", "quiet", "harmless input (87)", "too low")


def test_dropped_node_label_fails_alert_hop(harness):
    harness.prometheus.set_rules(
        edit_rule(harness.rules, THERMAL, expr=lambda expr: f"max without (node) ({expr})")
    )
    assert_drill_fails(harness, "thermal-gate", "alert", "lost its node label", "`by`")


def test_rule_that_drops_drill_label_fails_before_series_are_served(harness):
    harness.prometheus.set_rules(
        edit_rule(harness.rules, THERMAL, expr=lambda expr: f"max by (node) ({expr})")
    )
    run = assert_drill_fails(harness, "thermal-gate", "rule", "drop its label", "burnwarden_drill")
    assert harness.prometheus.query(f'{{burnwarden_drill=~"{run["label"]}.*"}}[5m]') == []


def build_rerouted_config(harness, *routes, **receiver):
    return {
        "route": harness.routing["route"] | {"receiver": "others", "routes": list(routes)},
        "receivers": [*harness.routing["receivers"], {"name": "others", **receiver}],
    }


def test_removed_route_fails_route_hop(harness):
    harness.alertmanager.reload(build_rerouted_config(harness))
    assert_drill_fails(harness, "thermal-gate", "route", "goes to others alone", "Add a route")


def test_drill_only_route_fails_route_hop(harness):
    harness.alertmanager.reload(
        build_rerouted_config(harness, {"matchers": ['burnwarden_drill!=""'], "receiver": "burnwarden"})
    )
    assert_drill_fails(
        harness, "thermal-gate", "route", "a real alert like it would go to others", "Add a route"
    )


def test_alert_routed_to_other_pager_is_not_fired(harness):
    pager = {"pagerduty_configs": [{"routing_key": "key", "url": harness.pager.url}]}
    harness.alertmanager.reload(build_rerouted_config(harness, **pager))
    assert_drill_fails(
        harness, "thermal-gate", "isolation", "would go to others and not to Burnwarden", "first route"
    )
    pair = ({"receiver": "burnwarden", "continue": True}, {"receiver": "others"})
    harness.alertmanager.reload(build_rerouted_config(harness, *pair, **pager))
    assert summarize_run(harness.run("thermal-gate")).startswith(
        "skipped the drill's alert would also go to others"
    )


def test_silenced_alert_fails_route_hop(harness):
    silence = harness.alertmanager.add_silence(alertname=THERMAL)
    assert_drill_fails(harness, "thermal-gate", "route", "a silence", f"amtool silence expire {silence}")
    harness.alertmanager.delete_silence(silence)


def test_wrong_webhook_token_fails_delivery_hop(harness):
    """The reconciler, which polls Alertmanager every second here, must not mask the webhook failure."""
    harness.alertmanager.reload(
        build_routing_config(harness.service.webhook_url, token=TOKENS["webhook"][::-1])
    )
    assert_drill_fails(harness, "short-delivery", "delivery", "no webhook", "token")


def test_runbook_without_cordon_fails_runbook_hop(harness):
    runbook = harness.directory / "runbooks/gpu-thermal.md"
    front = {"title": "Hot", "match": f'{{alertname="{THERMAL}"}}', "steps": [{"do": "page"}]}
    runbook.write_text(f"---\n{json.dumps(front)}\n---\n")
    harness.service.request("POST", "/api/v1/reload")
    try:
        assert_drill_fails(
            harness, "thermal-gate", "runbook", "gpu-thermal, which has no cordon step", "burnwarden explain"
        )
    finally:
        runbook.unlink()
        harness.service.request("POST", "/api/v1/reload")


def test_revoked_rbac_fails_cordon_hop(harness, cluster):
    cluster.patch_object(ROLE, {"rules": build_rbac_rules()})
    try:
        assert_drill_fails(harness, "thermal-gate", "cordon", "cannot patch", "patch nodes")
    finally:
        cluster.patch_object(ROLE, {"rules": build_rbac_rules("patch")})


@pytest.mark.parametrize(("status", "drill"), [(403, "thermal-gate"), (500, "short-notification")])
def test_pager_error_fails_notification_hop(harness, status, drill):
    harness.pager.inject_failure(status)
    run = assert_drill_fails(
        harness, drill, "notification", "oncall has not accepted the page", "destination oncall"
    )
    assert get_hop(run, "cordon")["state"] == get_hop(run, "release")["state"] == "passed"


def test_stuck_allocatable_ratio_fails_dip_hop(harness):
    harness.prometheus.set_rules(
        edit_rule(harness.rules, "slo:gpu_allocatable:ratio", expr=lambda _: "vector(1)")
    )
    assert_drill_fails(harness, "short-dip", "dip", "does not show canary out", "scrape /metrics")


def test_fixed_drill_passes_with_production_key_and_closes_its_ticket(harness):
    def list_failure_tickets():
        return [ticket for ticket in harness.jira.tickets if "Drill thermal-gate failed" in ticket.title]

    harness.prometheus.set_rules(edit_rule(harness.rules, THERMAL))
    assert_drill_fails(harness, "thermal-gate", "rule", "no rule", "burnwarden rules")
    harness.prometheus.set_rules(harness.rules)
    run = harness.run("thermal-gate")
    assert summarize_run(run) == "passed"
    assert "oncall accepted the page" in get_hop(run, "notification")["detail"]
    assert harness.pager.open_pages == []
    wait_until(
        lambda: [ticket.open for ticket in list_failure_tickets()] == [False],
        description="the one ticket to close",
    )
