import pytest
import yaml
from click.testing import CliRunner

from burnwarden.cli.main import main
from burnwarden.slo.signals import build_gate_signals, build_slo_signals
from burnwarden.slo.timing import Timing
from tests.slo.promtool import SLOS
from tests.slo.samples import ALPHA, OPENSLO, SLOTH, THRESHOLD
from tests.support.programs import ROOT
from tests.support.prometheus import Prometheus, run_promtool
from tests.support.waiting import wait_until


def run_rules(*args):
    return CliRunner().invoke(main, ["rules", *map(str, args)], catch_exceptions=False)


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_file


def test_every_format_in_one_file_gives_rules_that_promtool_accepts(write_file):
    special_text = OPENSLO.replace("Téléchargements", '"{{ 50% }"').replace(
        "team: [registry]", 'a.b/c: ["{{", "no"]'
    )
    printed = run_rules(
        write_file("all.yaml", "---\n".join([special_text, THRESHOLD, ALPHA, SLOTH])), ROOT / "slos"
    )
    run_promtool("check", "rules", "--lint-fatal", write_file("rules.yml", printed.stdout))
    names = {group["name"] for group in yaml.safe_load(printed.stdout)["groups"]}
    assert {"burnwarden-gates", "burnwarden-slo-store-cache", "burnwarden-slo-job-success"} < names


def test_a_prometheus_rule_holds_the_same_groups():
    resource = run_rules("--format", "operator", "--namespace", "monitoring", "--label", "release=1e3")
    assert yaml.safe_load(resource.stdout) == {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "burnwarden", "namespace": "monitoring", "labels": {"release": "1e3"}},
        "spec": yaml.safe_load(run_rules("--json").stdout),
    }
    assert "'1e3'" in resource.stdout


def test_rule_parts_sum_to_full_output_and_self_alerts_are_labelled():
    def list_groups(*args):
        return yaml.safe_load(run_rules(*args).stdout)["groups"]

    gates, slos, self_rules = (list_groups("--only", part) for part in ("gates", "slos", "self"))
    assert sorted(gates + slos + self_rules, key=str) == sorted(list_groups(), key=str)
    alerts = [rule for group in self_rules for rule in group["rules"] if "alert" in rule]
    assert {rule["labels"].get("burnwarden_self") for rule in alerts} == {"true"}


def test_invalid_slo_prints_no_rules_and_unused_policy_warns(write_file):
    refused = run_rules(write_file("bad.yaml", SLOTH.replace("99.9", "high")))
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "bad.yaml:6: " in refused.stderr
    warned = run_rules(write_file("slo.yaml", OPENSLO + "  alertPolicies: [{alertPolicyRef: mine}]\n"))
    assert warned.exit_code == 0
    assert "slo.yaml:43: alertPolicies are not used" in warned.stderr


def test_with_short_timings_a_real_prometheus_fires_and_resolves_in_seconds(write_file, start, scrape_target):
    windows = "[{alert: page, long: 20s, short: 5s, factor: 14}]"
    config = write_file(
        "burnwarden.yaml", f"slos: {{rules: {{for: 0s, interval: 1s, burn_windows: {windows}}}}}"
    )
    signals = build_gate_signals("GpuThermalHeadroomCritical", "canary", "7")
    gpu_count = len(signals)  # one GPU for each metric name of the temperature
    signals += build_slo_signals(SLOS["checkpoint-success"], Timing(), "7")
    scrape_target.text = "\n".join(
        signal.metric + "{" + ",".join(f'{k}="{v}"' for k, v in signal.labels.items()) + f"}} {signal.value}"
        for signal in signals
    )
    prometheus = start(
        Prometheus(targets={"drills": scrape_target.url}, rules=run_rules("--config", config).stdout)
    )

    def list_alert_names():
        return sorted(alert["labels"]["alertname"] for alert in prometheus.list_alerts())

    expected_names = ["CheckpointSuccessLow", *["GpuThermalHeadroomCritical"] * gpu_count]
    wait_until(lambda: list_alert_names() == expected_names)
    scrape_target.text = ""
    wait_until(lambda: not list_alert_names())
