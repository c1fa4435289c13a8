"""The manifests that the chart renders, and the values that it rejects."""

import json
import tomllib

import msgspec
import pytest
import yaml

from burnwarden.config.secret import Secret
from burnwarden.config.settings import Settings
from tests.deploy.chart import CHART, filter_by_kind, get_render_error, render_chart, run_helm
from tests.deploy.prometheus_operator import build_alertmanager_config
from tests.slo.samples import PYRRA
from tests.support.alertmanager import run_amtool
from tests.support.programs import ROOT, run_program
from tests.support.service import BURNWARDEN

PAGER = {"pagerdutyConfigs": [{"routingKey": {"name": "burnwarden", "key": "pagerduty-key"}}]}


def list_grants(**values):
    """Every (verb, resource) that the ServiceAccount is given."""
    objects = render_chart(**values)
    rules = [
        rule
        for role in filter_by_kind(objects, "Role") + filter_by_kind(objects, "ClusterRole")
        for rule in role["rules"]
    ]
    return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


def list_write_grants(**values):
    return {grant for grant in list_grants(**values) if grant[0] not in ("get", "list", "watch")}


def test_the_chart_passes_lint_and_has_the_packages_version():
    run_helm("lint", "--strict")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["version"]


def test_rbac_grants_follow_enabled_features():
    cordon = {("patch", "nodes"), ("create", "events")}
    assert list_write_grants(admissionPolicy={"enabled": True}) == set()
    assert list_write_grants(dryRun=False, rbac={"drain": False}) == cordon
    drain = cordon | {("create", "pods/eviction")}
    assert list_write_grants(dryRun=False, rbac={"checkpoints": False}) == drain
    assert list_write_grants(dryRun=False) == drain | {("patch", "pods")}
    minimal_grants = list_grants(config={"kubernetes": {"exporter_pods": []}, "jobs": {"watch": False}})
    assert {resource for verb, resource in minimal_grants if verb == "watch"} == {"nodes", "resourceslices"}
    all_grants = list_grants(dryRun=False, admissionPolicy={"enabled": True})
    assert not {resource for _, resource in all_grants} & {"secrets", "*"}


def test_single_sign_on_gets_its_secret_file_and_the_ingress_as_its_redirect_origin():
    oidc = {
        "issuer": "https://id.example.com",
        "client_id": "burnwarden",
        "client_secret_file": "/etc/burnwarden/secrets/oidc-client-secret",
        "roles": {"operator": ["sre"]},
    }
    objects = render_chart(config={"oidc": oidc}, ingress={"enabled": True, "host": "burnwarden.example.com"})
    files = {
        name: text for item in filter_by_kind(objects, "ConfigMap") for name, text in item["data"].items()
    }
    config = yaml.safe_load(files["burnwarden.yaml"])
    assert (config["oidc"], config["external_url"]) == (oidc, "https://burnwarden.example.com")


def iter_secret_keys(node, path=()):
    """(path, key, type tag) for each key of the configuration that holds a secret."""
    if isinstance(node, msgspec.inspect.StructType):
        for field in node.fields:
            options = getattr(field.type, "types", [field.type])
            if any(getattr(option, "cls", None) is Secret for option in options):
                yield path, field.encode_name, node.tag
            else:
                yield from iter_secret_keys(field.type, (*path, field.encode_name))
    elif hasattr(node, "item_type"):
        yield from iter_secret_keys(node.item_type, (*path, 0))
    else:
        for option in getattr(node, "types", ()):
            yield from iter_secret_keys(option, path)


def test_no_secret_of_the_configuration_can_reach_a_config_map():
    secret_paths = list(iter_secret_keys(msgspec.inspect.type_info(Settings)))
    assert (("destinations", 0), "url", "slack") in secret_paths
    for path, key, tag in secret_paths:
        config = {key: "hunter2", "name": "a", "role": "read", "type": tag}
        for step in reversed(path):
            config = [config] if step == 0 else {step: config}
        message = get_render_error(config=config)
        assert f"{key}_file" in message
        assert "hunter2" not in message


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"dryrun": False}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"config": {"dry_run": False}}, "Set dryRun"),
        ({"config": {"listen": "127.0.0.1:9810"}}, "listen"),
        ({"config": {"tokens": []}}, "tokens"),
        ({"runbooks": {"files": {"hot-gpu": "text"}}}, "hot-gpu"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"prometheusRule": {"enabled": True}, "slos": {"configMaps": ["mine"]}}, "burnwarden rules"),
        ({"prometheusRule": {"enabled": True, "rules": "not: rules"}}, "rule file"),
    ],
)
def test_invalid_value_is_rejected_by_name(values, cause):
    assert cause in get_render_error(**values)


def test_rules_of_200_slos_are_split_into_resources_that_the_operator_accepts(tmp_path):
    slo_file = tmp_path / "slos.yaml"
    slo_file.write_text("---\n".join(PYRRA.replace("dataset-reads", f"slo-{index}") for index in range(200)))
    command = (*BURNWARDEN, "rules", "--json", slo_file)
    rules = run_program(*command).stdout
    from_chart = filter_by_kind(
        render_chart(prometheusRule={"enabled": True, "rules": rules}), "PrometheusRule"
    )
    from_cli = json.loads(run_program(*command, "--format", "operator").stdout)["items"]
    for resources in (from_chart, from_cli):
        assert len({resource["metadata"]["name"] for resource in resources}) == len(resources)
        assert max(len(json.dumps(resource)) for resource in resources) < 256 * 1024
        groups = [group for resource in resources for group in resource["spec"]["groups"]]
        assert groups == json.loads(rules)["groups"]


def test_files_from_values_arrive_as_written():
    text = '  ---\r\ntitle: Température {{ .node }} "quoted"\r\n---\n\n'
    maps = filter_by_kind(render_chart(runbooks={"files": {"hot.md": text}}), "ConfigMap")
    assert {"hot.md": text} in [item["data"] for item in maps]


@pytest.mark.parametrize("part", ["self", "gates", "slos"])
def test_the_charts_rules_are_the_ones_that_burnwarden_writes(part):
    written = yaml.safe_load(run_program(*BURNWARDEN, "rules", "--only", part).stdout)
    parts = {name: name == part for name in ("self", "gates", "slos")}
    [rule] = filter_by_kind(render_chart(prometheusRule={"enabled": True} | parts), "PrometheusRule")
    stale = rule["spec"] != written
    assert not stale, "run `make chart-rules`"


def test_documented_routes_send_self_alerts_to_on_call_but_not_drill_alerts(tmp_path):
    objects = render_chart(alertmanagerConfig={"enabled": True, "selfReceiver": PAGER, "pageReceiver": PAGER})
    file = tmp_path / "alertmanager.yml"
    file.write_text(json.dumps(build_alertmanager_config(filter_by_kind(objects, "AlertmanagerConfig"))))

    def list_receivers(**labels):
        pairs = [f"{name}={value}" for name, value in labels.items()]
        output = run_amtool("config", "routes", "test", f"--config.file={file}", *pairs).stdout.strip()
        return {name.rpartition("/")[2] for name in output.split(",")} - {"null"}

    assert list_receivers(alertname="GpuThermalHeadroomCritical") == {"burnwarden", "oncall"}
    assert list_receivers(alertname="GpuThermalHeadroomCritical", burnwarden_drill="run-1") == {"burnwarden"}
    assert list_receivers(alertname="DiskFull", burnwarden_notification="key") == {"pages", "oncall"}
    assert list_receivers(alertname="Watchdog") == {"burnwarden"}
    assert list_receivers(burnwarden_self="true", burnwarden_drill="run-1") == {"burnwarden"}
    groups = yaml.safe_load((CHART / "files/rules-self.yaml").read_text())["groups"]
    self_rules = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    assert self_rules
    for rule in self_rules:
        assert list_receivers(alertname=rule["alert"], **rule["labels"]) == {"people", "oncall"}
