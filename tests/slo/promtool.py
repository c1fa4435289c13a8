"""Runs the generated rules over synthetic series, with `promtool test rules`."""

import json

from burnwarden.config.slos import SloSettings, load_slos
from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.model import Catalog
from burnwarden.slo.rules import as_yaml, build_rule_file
from burnwarden.slo.timing import Timing
from tests.support.processes import create_temporary_directory
from tests.support.prometheus import run_promtool

BUNDLED = load_slos(SloSettings())
SLOS = {slo.name: slo for slo in BUNDLED.slos}


def build_series(metric, values, **labels):
    """`values` is in promtool's notation, one a minute; a number stays for four hours."""
    return {
        "series": metric + _format_labels(labels),
        "values": values if isinstance(values, str) else f"{values}+0x240",
    }


def build_gpu_series(metric, values, node="a", index=0, spelling="Hostname", **labels):
    identity = {spelling: node, "gpu": index, "UUID": f"GPU-{node}-{index}", "instance": f"pod-{node}:9400"}
    return build_series(metric, values, **identity | labels)


def build_kube_node_series(node, *, gpus=8, allocatable=None, ready=1, cordoned=0, **labels):
    """Return the series that kube-state-metrics exports for one node."""
    labels["node"] = node
    series = [
        build_series("kube_node_status_condition", ready, condition="Ready", status="true", **labels),
        build_series("kube_node_status_condition", 0, condition="Ready", status="false", **labels),
        build_series(
            "kube_node_status_condition", int(ready == 0), condition="Ready", status="unknown", **labels
        ),
        build_series("kube_node_status_capacity", 64, resource="cpu", **labels),
        build_series("kube_node_spec_unschedulable", cordoned, **labels),
    ]
    if gpus:
        labels["resource"] = "nvidia_com_gpu"
        series.append(build_series("kube_node_status_capacity", gpus, **labels))
        series.append(
            build_series(
                "kube_node_status_allocatable", gpus if allocatable is None else allocatable, **labels
            )
        )
    return series


def build_own_node_series(node, *, gpus=8, allocatable=8, ready=1, schedulable=1):
    """Return the series that two Burnwarden replicas export for one node."""
    values = {"gpus": gpus, "allocatable_gpus": allocatable, "ready": ready, "schedulable": schedulable}
    return [
        build_series(f"burnwarden_node_{name}", value, node=node, instance=replica)
        for name, value in values.items()
        for replica in ("one", "two")
    ]


def expect_value(expr, at, expected):
    """Expect `expr` to sum to `expected`, or to be empty if `expected` is None."""
    samples = [] if expected is None else [{"labels": "{}", "value": round(expected * 1e4)}]
    return {"expr": f"round(sum({expr}) * 1e4)", "eval_time": at, "exp_samples": samples}


def expect_sli(name, at, expected):
    return expect_value(f'1 - slo:error:ratio_rate5m{{slo="{name}",burnwarden_drill=""}}', at, expected)


def expect_firing(at, *alerts, among=".+"):
    """Expect exactly `alerts` to fire, once each. Each is an alert name or a dict of labels to compare."""
    expected = [{"alertname": alert} if isinstance(alert, str) else alert for alert in alerts]
    by = ", ".join(sorted({"alertname"}.union(*expected)))
    return {
        "expr": f'count by ({by}) (ALERTS{{alertstate="firing",alertname=~"{among}"}})',
        "eval_time": at,
        "exp_samples": [{"labels": _format_labels(labels), "value": 1} for labels in expected],
    }


def expect_never_fired(until, among=".+"):
    return expect_value(
        f'count_over_time(ALERTS{{alertstate="firing",alertname=~"{among}"}}[{until}])', until, None
    )


def run_rule_tests(
    inputs, *expectations, slos=(), parts=("gates", "slos"), trends=(), interval="1m", every=None, alerts=()
):
    """`slos` contains bundled SLO names or `Slo` objects.

    Rules run at interval `every`, or at each sample.
    """
    catalog = Catalog(tuple(SLOS[slo] if isinstance(slo, str) else slo for slo in slos), tuple(trends))
    directory = create_temporary_directory("promtool")
    (directory / "rules.yml").write_text(
        as_yaml(build_rule_file(build_rule_groups(catalog, Timing(), parts=parts), Timing()))
    )
    case = {
        "interval": interval,
        "input_series": _flatten_inputs(inputs),
        "promql_expr_test": expectations,
        "alert_rule_test": alerts,
    }
    suite = {"rule_files": ["rules.yml"], "evaluation_interval": every or interval, "tests": [case]}
    (directory / "test.yml").write_text(json.dumps(suite))
    run_promtool("test", "rules", directory / "test.yml")


def _flatten_inputs(nested):
    return (
        [item for entry in nested for item in _flatten_inputs(entry)]
        if isinstance(nested, list)
        else [nested]
    )


def _format_labels(labels):
    return "{" + ",".join(f"{name}={json.dumps(str(text))}" for name, text in labels.items()) + "}"
