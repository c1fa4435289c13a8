"""The service on the chart's configuration, with no rights but those of the chart's ServiceAccount."""

import json
import re

import pytest

from tests.deploy.chart import CHART, NAMESPACE, build_service_from_pod, install_chart, read_secret
from tests.deploy.prometheus_operator import build_alertmanager_config
from tests.support.alertmanager import Alertmanager
from tests.support.destinations import FakePagerDuty
from tests.support.manifests import build_pod_template
from tests.support.programs import run_program
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.service import BURNWARDEN, TOKENS, clean_environment
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

RUNBOOK = """---
title: A fan has stopped
match: '{alertname="FanStopped"}'
steps:
  - do: cordon
  - {do: drain, mode: evict}
  - do: page
---
Replace the fan.
"""


@pytest.fixture(scope="module")
def pager(start_shared):
    return start_shared(FakePagerDuty())


@pytest.fixture(scope="module")
def values(cluster, postgres, pager):
    oncall = pager.build_config()
    secrets = {
        "database-url": postgres.create_database(),
        "webhook-token": TOKENS["webhook"],
        "admin-token": TOKENS["admin"] + "\n",
        "pagerduty-key": oncall.pop("routing_key"),
    }
    metadata = {"name": "burnwarden", "namespace": NAMESPACE}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": secrets})
    cluster.add_nodes(120)
    cluster.add_node("canary", labels={"burnwarden/canary": "true"})
    oncall["routing_key_file"] = "/etc/burnwarden/secrets/pagerduty-key"
    return {
        "config": {"destinations": [oncall]},
        "runbooks": {"files": {"fan-stopped.md": RUNBOOK}},
        "admissionPolicy": {"enabled": True},
    }


def list_audited_requests(cluster):
    """Return (verb, resource, status) for each request of the ServiceAccount."""
    lines = (cluster.directory / "audit.log").read_text().split("\n")[:-1]
    return {
        (event["verb"], event.get("objectRef", {}).get("resource"), event["responseStatus"]["code"])
        for event in map(json.loads, lines)
    }


def test_from_dry_run_to_cordon_drain_release_and_freeze(cluster, values, start, pager):
    install_chart(cluster, **values)
    service = start(build_service_from_pod(cluster))

    service.send(build_alert("FanStopped", node="gpu-0001"))

    [incident] = service.list_items("incidents", node="gpu-0001")
    assert incident["runbook"] == "fan-stopped"

    def are_actions_finished():
        actions = service.list_items("actions", incident=incident["id"])
        return actions and all(action["state"] not in ("pending", "running") for action in actions)

    wait_until(are_actions_finished)
    assert "dry run" in service.run_cli("incidents", incident["id"]).stdout.lower()
    assert cluster.list_cordoned() == set()
    assert pager.pages == []
    assert {verb for verb, _, _ in list_audited_requests(cluster)} <= {"get", "list", "watch"}
    assert not [request for request in list_audited_requests(cluster) if request[2] == 403]

    # Leaving dry run is a rolling update: replicas in both modes run, and either may get a webhook.
    install_chart(cluster, **values, dryRun=False)
    old, service = service, start(build_service_from_pod(cluster))
    old.send(build_alert("FanStopped", node="gpu-0004"))
    service.send(build_alert("FanStopped", node="gpu-0005"))
    wait_until(lambda: cluster.list_cordoned() == {"gpu-0001", "gpu-0004", "gpu-0005"})
    wait_until(lambda: len(pager.pages) == 3)
    assert old.stop() == 0

    cluster.add_job("train", ["gpu-0002", "gpu-0003"])

    service.send(build_alert("FanStopped", node="gpu-0002"))
    wait_until(lambda: "gpu-0002" in cluster.list_cordoned())
    wait_until(lambda: cluster.list_events("gpu-0002"))
    assert wait_until(cluster.list_terminating) == {"train-0"}
    cluster.finish_deletions()

    service.run_cli("node", "release", "gpu-0002", "--reason", "new fan")
    assert "gpu-0002" not in cluster.list_cordoned()

    roll_out = create_rollout(cluster, scope="training-platform")
    service.run_cli("freeze", "training-platform", "--reason", "the big run")
    wait_until(lambda: "the big run" in roll_out().text)
    assert roll_out().status_code == 403
    service.run_cli("thaw", "training-platform", "--reason", "it has ended")
    wait_until(lambda: roll_out().is_success)

    assert not [request for request in list_audited_requests(cluster) if request[2] == 403]


def create_rollout(cluster, scope):
    """A Deployment in that scope, and a function that tries a change to its pod template."""
    cluster.add_namespace("launchers")
    cluster.patch_object(
        "/api/v1/namespaces/launchers", {"metadata": {"labels": {"burnwarden/scope": scope}}}
    )
    labels = {"app": "launcher"}
    spec = {
        "selector": {"matchLabels": labels},
        "template": build_pod_template(labels=labels, restart="Always"),
    }
    metadata = {"name": "launcher", "namespace": "launchers"}
    stored = cluster.create(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
    )
    stored["spec"]["template"]["spec"]["containers"][0]["image"] = "images.example/launcher:v2"
    return lambda: cluster.http.put(cluster.get_object_path(stored), json=stored, params={"dryRun": "All"})


def test_two_replicas_pass_a_drill_through_the_charts_monitoring_objects(cluster, values, start, pager):
    # A gate's drill fails unless a real node exports the gate's signal.
    exporter = start(ScrapeTarget('DCGM_FI_DEV_GPU_TEMP_CELSIUS{hostname="gpu-0100",gpu="0"} 60\n'))
    prometheus = start(Prometheus(targets={"dcgm": exporter.url}, interval="3s"))  # it evaluates every rule
    alertmanager = start(Alertmanager())
    at_once = clean_environment(BURNWARDEN_SLOS="{rules: {for: 0s}}")
    servers = {"prometheus": {"url": prometheus.url}, "alertmanager": {"urls": [alertmanager.url]}}
    monitoring = {
        "config": values["config"] | servers,
        "serviceMonitor": {"enabled": True},
        "prometheusRule": {"enabled": True, "rules": run_program(*BURNWARDEN, "rules", env=at_once).stdout},
        "alertmanagerConfig": {"enabled": True, "groupInterval": "1s"},
    }
    install_chart(cluster, **values | monitoring, dryRun=False)
    replicas = [start(build_service_from_pod(cluster).start(wait=False)) for _ in range(2)]
    for replica in replicas:
        replica.wait_ready()
    configure_monitoring(cluster, replicas, prometheus, alertmanager)

    result = replicas[1].run_cli("drill", "run", "thermal-gate", timeout=240)

    assert "canary" in result.stdout
    assert "canary" not in cluster.list_cordoned()
    assert len(cluster.list_events("canary")) >= 2
    # Not a count, because nodes that an earlier test left cordoned raise real pages at about this time.
    assert not [page for page in pager.pages if re.search("DRILL|GpuThermal", str(page))]

    doctor = replicas[0].run_cli(
        "doctor", "--json", "--no-history", "-c", replicas[0].config_file, check=False
    )
    states = {(finding["check"], finding["state"]) for finding in json.loads(doctor.stdout)["findings"]}
    checks = {"permissions", "receiver", "routes", "drill route", "drill series", "heartbeat"}
    assert {state for state in states if state[0] in checks} == {(check, "ok") for check in checks}

    exported = set(re.findall(r"(?m)^# TYPE (\w+)", replicas[0].get("/metrics")))
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel["targets"]):
        assert {name.removesuffix("_bucket") for name in re.findall(r"burnwarden_\w+", query)} <= exported
        prometheus.query(query.replace("$job", "burnwarden").replace("$__rate_interval", "1m"))


def configure_monitoring(cluster, replicas, prometheus, alertmanager):
    """Configure both servers from the objects that Helm installed."""

    def list_installed(version, resource):
        return cluster.list(f"/apis/monitoring.coreos.com/{version}/namespaces/{NAMESPACE}/{resource}")

    def convert_webhook(hook):
        token = hook["httpConfig"]["authorization"]["credentials"]
        return {
            "url": hook["url"].replace(f"http://burnwarden.{NAMESPACE}.svc:9810", replicas[0].url),
            "send_resolved": hook["sendResolved"],
            "http_config": {
                "authorization": {"credentials": read_secret(cluster, token["name"])[token["key"]]}
            },
        }

    config = build_alertmanager_config(list_installed("v1alpha1", "alertmanagerconfigs"), convert_webhook)
    hooks = [hook for receiver in config["receivers"] for hook in receiver.get("webhook_configs", ())]
    assert {hook["url"] for hook in hooks} == {replicas[0].webhook_url}
    alertmanager.reload(config)
    [monitor] = list_installed("v1", "servicemonitors")
    for endpoint in monitor["spec"]["endpoints"]:
        assert endpoint["honorLabels"]
        [job] = endpoint["relabelings"]
        prometheus.targets[job["replacement"]] = [replica.url + endpoint["path"] for replica in replicas]
    prometheus.alertmanagers = [alertmanager.url]
    prometheus.set_rules(*(rule["spec"] for rule in list_installed("v1", "prometheusrules")))
    wait_until(lambda: prometheus.query_value("sum(up)") == 5)
