"""The node, thermal, fabric and XID rules avoid the defects of commonly published rules."""

import pytest

from tests.slo.promtool import (
    BUNDLED,
    build_gpu_series,
    build_kube_node_series,
    build_own_node_series,
    build_series,
    expect_firing,
    expect_never_fired,
    expect_sli,
    expect_value,
    run_rule_tests,
)

TEMPERATURE, SLOWDOWN = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_SLOWDOWN_TEMP"
CRC, XID = "DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "DCGM_FI_DEV_XID_ERRORS"
HOT = "GpuThermalHeadroomCritical"


def expect_allocatable(at, expected):
    return expect_value("slo:gpu_allocatable:ratio", at, expected), expect_sli(
        "gpu-allocatable", at, expected
    )


def test_without_exporters_nothing_fires_and_no_sli_has_data():
    run_rule_tests(
        [build_series("up", 1)],
        expect_never_fired("20m"),
        expect_value('{__name__=~"slo:.*ratio.*",__name__!="slo:target:ratio"}', "20m", None),
        slos=BUNDLED.slos,
        trends=BUNDLED.trends,
        parts=("gates", "slos", "self"),
    )


@pytest.mark.parametrize(("ready", "expected"), [(1, 1), (0, 0.5)])
def test_readiness_counts_each_gpu_node_once_and_no_cpu_node(ready, expected):
    run_rule_tests(
        [
            build_kube_node_series("a"),
            build_kube_node_series("b", ready=ready),
            build_kube_node_series("cpu", gpus=0, ready=0),
        ],
        expect_value("slo:node_ready:ratio", "6m", expected),
        expect_sli("node-readiness", "6m", expected),
        expect_firing(
            "6m", *[{"alertname": "GpuNodeNotReady", "node": "b"}][ready:], among="GpuNodeNotReady"
        ),
        slos=["node-readiness"],
    )


@pytest.mark.parametrize(
    "lost", [{"ready": 0}, {"cordoned": 1}, {"gpus": "8 8 0+0x99", "allocatable": "8 8 0+0x99"}], ids=str
)
def test_half_fleet_loss_reads_half_and_pages_with_duplicate_kube_state_metrics(lost):
    nodes = [
        build_kube_node_series(name, instance=copy, **state)
        for copy in "12"
        for name, state in (("a", {}), ("b", lost))
    ]
    page = {"alertname": "GpuAllocatableBelowSLO", "severity": "critical", "slo": "gpu-allocatable"}
    run_rule_tests(
        nodes,
        *expect_allocatable("15m", 0.5),
        *expect_allocatable("70m", 0.5),
        expect_firing("15m", page, among="GpuAllocatableBelowSLO"),
        slos=["gpu-allocatable"],
    )


def test_fully_unavailable_fleet_reads_zero_instead_of_no_data():
    run_rule_tests(
        [build_kube_node_series("a", ready=0)], *expect_allocatable("1m", 0), slos=["gpu-allocatable"]
    )


def test_a_deleted_node_leaves_the_inventory():
    deleted_series = [
        entry | {"values": entry["values"].replace("x240", "x3 stale")}
        for entry in build_kube_node_series("b")
    ]
    run_rule_tests(
        [build_kube_node_series("a"), deleted_series],
        *expect_allocatable("11m", 1),
        expect_never_fired("11m"),
        slos=["gpu-allocatable"],
    )


def test_slurm_nodes_are_weighted_by_gpus_and_deduplicated_across_replicas():
    run_rule_tests(
        [build_own_node_series("big"), build_own_node_series("small", gpus=2, allocatable=2, schedulable=0)],
        *expect_allocatable("1m", 0.8),
        expect_sli("node-readiness", "1m", 1),
        slos=["gpu-allocatable", "node-readiness"],
    )


def test_both_sources_together_count_a_node_once():
    nodes = [
        build_own_node_series("a"),
        build_kube_node_series("a"),
        build_own_node_series("b", schedulable=0),
        build_kube_node_series("b", cordoned=1),
    ]
    run_rule_tests(nodes, *expect_allocatable("1m", 0.5), slos=["gpu-allocatable"])


def test_drill_cordon_lowers_live_ratio_and_spends_no_budget():
    run_rule_tests(
        [
            build_own_node_series("a"),
            build_own_node_series("canary", schedulable=0),
            build_series("burnwarden_node_drilling", 1, node="canary"),
        ],
        expect_value("slo:gpu_allocatable:ratio", "15m", 0.5),
        expect_sli("gpu-allocatable", "15m", 1),
        expect_never_fired("15m"),
        slos=["gpu-allocatable"],
    )


def test_planned_work_spends_no_node_budget():
    planned = build_series("burnwarden_node_planned", 1, node="b")
    run_rule_tests(
        [
            build_own_node_series("a"),
            build_own_node_series("b", ready=0),
            planned,
            build_gpu_series(CRC, 0),
            build_gpu_series(CRC, "0+1x9", "b"),
        ],
        expect_sli("node-readiness", "6m", 1),
        expect_sli("fabric-health", "6m", 1),
        expect_sli("gpu-allocatable", "6m", 1),
        slos=["node-readiness", "fabric-health", "gpu-allocatable"],
    )


@pytest.mark.parametrize(
    ("host", "spends"),
    [("a.example.net:9100", 0), ("a:9100", 0), ("ab:9100", 1), ("10.0.0.1:9100", 0), ("10.0.0.12:9100", 1)],
)
def test_link_error_from_planned_work_spends_no_budget_after_work_ends(host, spends):
    port = {"instance": host, "device": "mlx5_0", "port": 1}
    inputs = [
        build_series("node_infiniband_state_id", 4, **port),
        build_series("node_infiniband_link_downed_total", "0 0 0 1+0x9", **port),
        build_series("burnwarden_node_planned", "1 1 1 1 stale", node="a"),
        build_series("burnwarden_planned_alias", "1 1 1 1 stale", alias="10.0.0.1"),
    ]
    errors = 'slo:error:ratio_rate5m{slo="fabric-health"} > bool 0'
    run_rule_tests(inputs, expect_value(errors, "7m", spends), slos=["fabric-health"])


def test_a_healthy_fabric_reads_one_and_unobserved_gpus_are_counted_apart():
    run_rule_tests(
        [
            build_gpu_series(CRC, 7),
            build_gpu_series(TEMPERATURE, 60),
            build_gpu_series(TEMPERATURE, 60, index=1),
        ],
        expect_sli("fabric-health", "6m", 1),
        expect_value("slo:fabric_unobserved_gpus:count", "6m", 1),
        slos=["fabric-health"],
    )


@pytest.mark.parametrize("spelling", ["Hostname", "hostname"])
def test_one_failing_gpu_of_four_reads_three_quarters_for_either_hostname_label(spelling):
    counters = [
        build_gpu_series(CRC, "0+5x20" if index == 0 else 0, index=index, spelling=spelling)
        for index in range(4)
    ]
    run_rule_tests(
        counters,
        expect_sli("fabric-health", "10m", 0.75),
        expect_never_fired("10m", "Gpu.*"),
        slos=["fabric-health"],
    )


def test_infiniband_counts_and_uncabled_ports_do_not():
    def build_port_series(device, state, errors):
        labels = {"instance": "10.0.0.1:9100", "device": device, "port": 1}
        return [
            build_series("node_infiniband_state_id", state, **labels),
            build_series("node_infiniband_symbol_error_total", errors, **labels),
        ]

    run_rule_tests(
        [
            build_port_series("good", 4, 0),
            build_port_series("noisy", "4+0x10 1+0x20", "0+3x30"),
            build_port_series("uncabled", 1, 0),
        ],
        expect_sli("fabric-health", "10m", 0.5),
        expect_firing(
            "15m",
            {"alertname": "InfinibandLinkDown", "node": "10.0.0.1:9100", "device": "noisy"},
            among="Inf.*",
        ),
        slos=["fabric-health"],
    )


@pytest.mark.parametrize(
    ("temperatures", "slowdowns", "expected"),
    [
        pytest.param((60, 60), (90,), 1, id="two cool GPUs and one threshold"),
        pytest.param((60, 99), (90,), 1, id="a GPU without a threshold is left out"),
        pytest.param((88, 95), (90, 90), 0, id="all hot"),
        pytest.param((85, 86), (90, 90), 0.5, id="exactly five degrees is enough"),
        pytest.param((84, 85), (), 0.5, id="a stock exporter has no threshold at all"),
    ],
)
def test_thermal_headroom(temperatures, slowdowns, expected):
    readings = [
        build_gpu_series(TEMPERATURE, degrees, index=index) for index, degrees in enumerate(temperatures)
    ]
    readings += [build_gpu_series(SLOWDOWN, degrees, index=index) for index, degrees in enumerate(slowdowns)]
    run_rule_tests(readings, expect_sli("thermal-headroom", "1m", expected), slos=["thermal-headroom"])


def test_the_thermal_gate_fires_once_for_each_hot_gpu_whatever_the_exporter():
    def build_thermal_series(node, degrees, slowdown=SLOWDOWN, **labels):
        return [
            build_gpu_series(TEMPERATURE, degrees, node, **labels),
            build_gpu_series(slowdown, 92, node, **labels),
        ]

    fleet = [
        build_thermal_series("old", 90),
        build_thermal_series("new", 95, "DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS", spelling="hostname"),
        build_thermal_series("mig", 95, GPU_I_ID=1),
        build_thermal_series("mig", 95, GPU_I_ID=2),
        build_thermal_series("within-its-limit", 89),
        build_gpu_series(TEMPERATURE, 88, "stock"),
        build_gpu_series(TEMPERATURE, 87, "stock-and-cool"),
        build_gpu_series(TEMPERATURE, "60 99 60+0x9", "a-brief-spike"),
        # Without NODE_NAME, Hostname is the pod's; a `node` label from the scrape wins over it.
        build_series(TEMPERATURE, 95, node="relabelled", Hostname="dcgm-exporter-x7k2p", gpu=0),
        build_series(TEMPERATURE, 95, Hostname="relabelled", gpu=0),
        build_series(TEMPERATURE, 95, Hostname="a,b", gpu=0),
    ]
    hot = ("old", "new", "mig", "stock", "relabelled", "a,b")
    run_rule_tests(
        fleet, expect_firing("1m"), expect_firing("3m", *({"alertname": HOT, "node": node} for node in hot))
    )


def test_a_gate_keeps_the_clusters_label():
    run_rule_tests(
        [build_gpu_series(TEMPERATURE, 95, cluster="other")],
        expect_firing("3m", {"alertname": HOT, "cluster": "other"}),
    )


def build_xid_alert(node, code, name="GpuXidFatal"):
    return {"alertname": name, "node": node, "xid": code}


def test_xids_are_chosen_by_code_from_every_form_of_the_exporter():
    run_rule_tests(
        [
            build_gpu_series(XID, "0+0x19 79+0x99", "old"),
            build_gpu_series(XID, "0+0x19 stale", "labelled", err_code=0),
            build_gpu_series(XID, "_x20 79+0x99", "labelled", err_code=79),
            build_gpu_series(XID, "0+0x19 13+0x99", "application"),
            build_gpu_series(XID, "0+0x19 145+0x99", "nvlink5"),
            build_gpu_series("DCGM_EXP_XID_ERRORS_COUNT", "_x20 1+0x4 0+0x99", "windowed", xid=48),
            build_gpu_series(
                "DCGM_EXP_XID_ERRORS_TOTAL", "_x20 1+0x99", "counted", xid=119, spelling="hostname"
            ),
        ],
        expect_firing("19m"),
        expect_firing(
            "21m",
            build_xid_alert("old", 79),
            build_xid_alert("labelled", 79),
            build_xid_alert("windowed", 48),
            build_xid_alert("counted", 119),
            build_xid_alert("nvlink5", 145, "GpuXidNeedsReview"),
        ),
        expect_firing("60m", build_xid_alert("old", 79), build_xid_alert("labelled", 79)),
    )


def test_a_fatal_xid_lasts_until_the_gauge_clears_and_can_come_again():
    run_rule_tests(
        [build_gpu_series(XID, "0 79+0x30 0+0x20 79+0x20")],
        expect_firing("30m", build_xid_alert("a", 79)),
        expect_firing("40m"),
        expect_firing("55m", build_xid_alert("a", 79)),
    )


def test_an_old_xid_does_not_look_new_after_a_gap_or_under_new_pod_labels():
    # The gauge showed 79 from the start, and its alert has been lost in the gap.
    run_rule_tests(
        [
            build_gpu_series(XID, "79+0x5 stale _x30 79+0x9 stale", pod="first"),
            build_gpu_series(XID, "_x47 79+0x30", pod="second"),
        ],
        expect_firing("40m"),
        expect_firing("50m"),
    )


def test_a_memory_error_is_seen_although_it_changes_the_pod_labels():
    rows = "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS"
    run_rule_tests(
        [
            build_gpu_series(rows, "2+0x9 stale", pod="job"),
            build_gpu_series(rows, "_x10 3+0x30"),
            build_gpu_series(rows, 5, "scarred-long-ago"),
        ],
        expect_firing("9m"),
        expect_firing("11m", {"alertname": "GpuUncorrectableEcc", "node": "a"}),
    )


def test_a_gpu_whose_series_vanish_is_missing_but_time_slicing_and_a_new_node_are_not():
    run_rule_tests(
        [
            build_gpu_series(TEMPERATURE, 60),
            build_gpu_series(TEMPERATURE, "60+0x4 stale", index=1),
            build_gpu_series(TEMPERATURE, 60, "sliced"),
            build_kube_node_series("sliced", gpus=4),
            build_kube_node_series("unhealthy", allocatable=7),
            build_own_node_series("joining", allocatable=0),
        ],
        expect_firing("70m", *({"alertname": "GpuMissing", "node": node} for node in ("a", "unhealthy"))),
    )


def test_metrics_that_stop_raise_an_alert_for_the_node_and_then_for_the_fleet():
    run_rule_tests(
        [
            build_kube_node_series("a"),
            build_kube_node_series("b"),
            build_gpu_series(TEMPERATURE, "60+0x4 stale"),
            build_gpu_series(TEMPERATURE, "60+0x24 stale", "b"),
        ],
        expect_firing(
            "22m", *({"alertname": name, "node": "a"} for name in ("GpuMetricsMissing", "GpuExporterSilent"))
        ),
        expect_firing(
            "42m", "GpuExporterMissing", {"alertname": "SloDataMissing", "slo": "thermal-headroom"}
        ),
        slos=["thermal-headroom"],
    )
