"""A drill's series trigger the production rules without affecting real SLIs."""

import pytest

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings
from burnwarden.slo.gates import build_gate_group
from burnwarden.slo.rules import Alert
from burnwarden.slo.signals import GATES, build_gate_signals, build_slo_signals
from burnwarden.slo.timing import Timing
from tests.slo.promtool import (
    SLOS,
    build_gpu_series,
    build_own_node_series,
    build_series,
    expect_firing,
    expect_never_fired,
    expect_sli,
    expect_value,
    run_rule_tests,
)


def build_signal_series(signals):
    """Return the series of `signals` as two replicas export them for ten minutes."""
    return [
        build_series(
            signal.metric,
            f"{signal.value if signal.before is None else signal.before} {signal.value}+0x9 stale",
            instance=replica,
            **signal.labels,
        )
        for signal in signals
        for replica in ("one", "two")
    ]


def test_every_gate_that_can_cordon_has_signals():
    library = load_library(RunbookSettings(), ())
    alerts = {rule.name for rule in build_gate_group().rules if isinstance(rule, Alert)}
    cordoning = {name for name in alerts if library.match({"alertname": name}).cordons}
    # A drill publishes series, so it cannot imitate their absence.
    assert cordoning - {"GpuExporterSilent"} < set(GATES) <= alerts


def test_each_metric_of_a_gate_fires_it_once_and_leaves_the_real_slis_unchanged():
    real = [build_own_node_series("canary"), build_gpu_series("DCGM_FI_DEV_GPU_TEMP", 60, "canary")]
    real.append(build_gpu_series("DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", 0, "canary"))
    slos = ["gpu-allocatable", "node-readiness", "fabric-health", "thermal-headroom"]
    expected = {
        (gate, signal.labels.get("gpu", signal.labels.get("gpu_id")))
        for gate in GATES
        for signal in build_gate_signals(gate, "canary", "run")
    }
    run_rule_tests(
        [real, *(build_signal_series(build_gate_signals(gate, "canary", f"run-{gate}")) for gate in GATES)],
        expect_firing(
            "8m",
            *(
                {"alertname": gate, "node": "canary", "burnwarden_drill": f"run-{gate}"}
                | ({"gpu": index} if index else {})
                for gate, index in expected
            ),
        ),
        expect_firing("11m"),
        expect_firing("30m"),
        *(expect_sli(name, "4m", 1) for name in slos),
        expect_value("slo:gpu_allocatable:ratio * slo:node_ready:ratio", "8m", 1),
        slos=slos,
    )


def test_signals_below_threshold_fire_nothing():
    gates = [
        build_signal_series(build_gate_signals(gate, "canary", f"run-{gate}", firing=False)) for gate in GATES
    ]
    slos = [
        build_signal_series(build_slo_signals(slo, Timing(), "run", firing=False)) for slo in SLOS.values()
    ]
    burning = expect_value('count(slo:error:ratio_rate1h{burnwarden_drill="run"} > 0)', "9m", len(SLOS))
    run_rule_tests(
        gates + slos, expect_never_fired("10m"), burning, slos=SLOS, parts=("gates", "slos", "self")
    )


@pytest.mark.parametrize("kind", ["page", "ticket"])
def test_any_slos_signals_fire_its_burn_alerts_which_end_with_the_drill(kind):
    expected = [
        {
            "alertname": getattr(slo, kind).name or f"ErrorBudgetBurn{'Fast' if kind == 'page' else 'Slow'}",
            "slo": slo.name,
            "burnwarden_drill": "run",
            "burnwarden_burn": kind,
        }
        for slo in SLOS.values()
        if slo.may_page or kind == "ticket"
    ]
    run_rule_tests(
        [build_signal_series(build_slo_signals(slo, Timing(), "run")) for slo in SLOS.values()],
        expect_firing("3m", *expected, among="|".join(alert["alertname"] for alert in expected)),
        expect_firing("11m"),
        expect_value('slo:events:rate{burnwarden_drill=""}', "5m", None),
        slos=SLOS,
        parts=("slos", "self"),
    )
