"""The gates and SLIs on old and current dcgm-exporter, AMD's exporter, and misleading readings.

Metric names are written out here, so that a wrong name in the signal table fails a test.
"""

from tests.slo.promtool import (
    build_gpu_series,
    build_own_node_series,
    build_series,
    expect_firing,
    expect_never_fired,
    expect_sli,
    expect_value,
    run_rule_tests,
)

PREFIX = "DCGM_FI_DEV_"
OLD_TEMPERATURE, TEMPERATURE = f"{PREFIX}GPU_TEMP", f"{PREFIX}GPU_TEMP_CELSIUS"
OLD_XID, XID = f"{PREFIX}XID_ERRORS", f"{PREFIX}XID_ERROR"
THERMAL_ALERT = "GpuThermalHeadroomCritical"
SENTINELS = (0x7FFFFFF0, 0x7FFFFFF2, 2**47, 0x7FFFFFFFFFFFFFF0)
NVLINK_COUNTERS = [
    f"{PREFIX}NVLINK_{suffix}"
    for suffix in (
        *(f"{kind}_ERROR_COUNT_TOTAL" for kind in ("CRC_FLIT", "CRC_DATA", "REPLAY", "RECOVERY")),
        *(f"{kind}_ERROR_TOTAL" for kind in ("CRC_FLIT", "CRC_DATA", "REPLAY", "RECOVERY")),
        *("ERROR_DL_CRC", "ERROR_DL_RECOVERY", "ERROR_DL_REPLAY"),
        *("CRC_ERROR_TOTAL", "RECOVERY_TOTAL", "REPLAY_TOTAL"),
        *("COUNT_LINK_RECOVERY_EVENTS", "RECOVERY_EVENT_TOTAL"),
    )
]


def build_amd_series(metric, values, node, index=0, partition=0):
    return build_series(
        metric, values, hostname=node, gpu_id=index, gpu_partition_id=partition, serial_number="s"
    )


def build_alert(name, node, **labels):
    return {"alertname": name, "node": node, **labels}


def test_gates_fire_on_the_current_names():
    run_rule_tests(
        [
            build_gpu_series(TEMPERATURE, 52, spelling="hostname"),
            build_gpu_series(TEMPERATURE, 96, index=1, spelling="hostname"),
            build_gpu_series(XID, 0, err_code=0, spelling="hostname"),
            build_gpu_series(XID, 79, index=1, err_code=79, spelling="hostname"),
            build_gpu_series(f"{PREFIX}ROW_REMAP_FAILED", 1, index=1, spelling="hostname"),
            build_gpu_series(
                f"{PREFIX}ROW_REMAP_UNCORRECTABLE_TOTAL", "0+0x9 1+0x20", index=1, spelling="hostname"
            ),
        ],
        expect_firing(
            "20m",
            *(
                build_alert(name, "a", gpu=1)
                for name in (THERMAL_ALERT, "GpuXidFatal", "GpuRowRemapFailure", "GpuUncorrectableEcc")
            ),
        ),
    )


def test_a_gpu_under_both_names_counts_once():
    run_rule_tests(
        [
            build_gpu_series(OLD_TEMPERATURE, 95),
            build_gpu_series(TEMPERATURE, 95, spelling="hostname", instance="second-exporter"),
            build_gpu_series(OLD_TEMPERATURE, 60, index=1),
            build_gpu_series(TEMPERATURE, 60, index=1),
            build_gpu_series(TEMPERATURE, 60, index=2),
            build_gpu_series(OLD_TEMPERATURE, 60, index=3),
        ],
        expect_firing("3m", build_alert(THERMAL_ALERT, "a", gpu=0), among="Gpu.*"),
        expect_value("burnwarden:node_reporting_gpus:count", "3m", 4),
        expect_sli("thermal-headroom", "3m", 0.75),
        slos=["thermal-headroom"],
    )


def test_an_exporter_upgrade_raises_no_alert():
    renames = [
        (OLD_TEMPERATURE, TEMPERATURE, 60),
        (f"{PREFIX}UNCORRECTABLE_REMAPPED_ROWS", f"{PREFIX}ROW_REMAP_UNCORRECTABLE_TOTAL", 3),
        (OLD_XID, XID, 154),
    ]
    inputs = [
        [
            build_gpu_series(old, f"{reading}+0x29 stale"),
            build_gpu_series(new, f"_x31 {reading}+0x40", spelling="hostname"),
        ]
        for old, new, reading in renames
    ]
    # XID 154 is new for the first 15 minutes, as Prometheus has no earlier history.
    alert_samples = 'count_over_time(ALERTS{alertstate="firing"}[40m])'
    run_rule_tests([build_own_node_series("a"), inputs], expect_value(alert_samples, "60m", None))


def test_every_nvlink_counter_is_read_beside_an_unchanged_one():
    growing = [build_gpu_series(name, "0+500x20", name) for name in NVLINK_COUNTERS]
    unchanged = [build_gpu_series(NVLINK_COUNTERS[4], 7, name) for name in (*NVLINK_COUNTERS[8:], "healthy")]
    run_rule_tests(
        [growing, unchanged],
        expect_firing(
            "10m", *(build_alert("GpuNvlinkErrors", name) for name in NVLINK_COUNTERS), among="Gpu.*"
        ),
        expect_sli("fabric-health", "10m", 1 / (len(NVLINK_COUNTERS) + 1)),
        slos=["fabric-health"],
    )


def test_amd_gpus_are_gated_with_and_without_the_prefix():
    run_rule_tests(
        [
            build_amd_series("amd_gpu_junction_temperature", 99, "hot", index=3),
            build_amd_series("gpu_edge_temperature", 99, "hot-mi250"),
            build_amd_series("gpu_junction_temperature", 92, "busy"),
            build_amd_series("gpu_junction_temperature", 0, "busy", index=1, partition=1),
            build_amd_series("amd_gpu_health", 1, "busy"),
            build_amd_series("gpu_health", 0, "unhealthy"),
            build_amd_series("amd_gpu_ecc_uncorrect_total", "0+0x9 2+0x20", "ecc"),
            build_amd_series("gpu_junction_temperature", 60, "lost"),
            build_amd_series("gpu_junction_temperature", "60 60 stale", "lost", index=1),
            build_series("gpu_health", 0, node="unrelated-metric"),
        ],
        expect_firing(
            "20m",
            build_alert(THERMAL_ALERT, "hot", gpu=3),
            build_alert(THERMAL_ALERT, "hot-mi250", gpu=0),
            build_alert("AmdGpuUnhealthy", "unhealthy", gpu=0),
            build_alert("GpuUncorrectableEcc", "ecc", gpu=0),
            build_alert("GpuMissing", "lost"),
            among=".*Gpu.*",
        ),
        expect_sli("thermal-headroom", "20m", 0.5),
        slos=["thermal-headroom"],
    )


def test_sentinel_and_impossible_readings_are_missing_data():
    temperatures = (0, 345, 82505, 644245923, *SENTINELS)
    metrics = (
        "ROW_REMAP_FAILED",
        "ROW_REMAP_PENDING",
        "XID_ERROR",
        "ECC_DBE_VOL_TOTAL",
        "NVLINK_REPLAY_TOTAL",
    )
    run_rule_tests(
        [
            [
                build_gpu_series(TEMPERATURE, f"50x4 {reading}x30", f"at-{reading}")
                for reading in temperatures
            ],
            [build_gpu_series(TEMPERATURE, 50, f"at-{reading}", index=1) for reading in temperatures],
            [
                build_gpu_series(PREFIX + metric, f"0x4 {sentinel}x5 0x30", index=index)
                for metric in metrics
                for index, sentinel in enumerate(SENTINELS)
            ],
            build_gpu_series(f"{PREFIX}NVLINK_REPLAY_TOTAL", 0, "healthy"),
        ],
        expect_never_fired("19m"),
        expect_firing(
            "21m", *(build_alert("GpuMetricsMissing", f"at-{reading}") for reading in temperatures)
        ),
        expect_sli("thermal-headroom", "12m", 1),
        expect_sli("fabric-health", "12m", 1),
        slos=["thermal-headroom", "fabric-health"],
    )


def test_a_sentinel_slowdown_temperature_does_not_hide_heat():
    inputs = [build_gpu_series(TEMPERATURE, 95), build_gpu_series(f"{PREFIX}SLOWDOWN_TEMP", SENTINELS[0])]
    run_rule_tests(inputs, expect_firing("3m", build_alert(THERMAL_ALERT, "a")))


def test_a_fatal_xid_that_is_overwritten_between_evaluations_fires():
    run_rule_tests(
        [
            build_gpu_series(XID, "_x81 62 stale", "labeled", err_code=62),
            build_gpu_series(XID, "_x82 45x60", "labeled", err_code=45),
            # Neither the minimum nor the maximum of the series is the fatal code.
            build_gpu_series(OLD_XID, "0x80 48 94x60", "unlabeled"),
            build_gpu_series(OLD_XID, "0x80 45 94x60", "harmless"),
        ],
        expect_never_fired("20m"),
        expect_firing(
            "24m",
            build_alert("GpuXidFatal", "labeled", xid=62),
            build_alert("GpuXidFatal", "unlabeled", xid=48),
        ),
        expect_firing("30m"),
        interval="15s",
        every="1m",
    )


def test_a_driver_install_after_a_reboot_has_25_minutes():
    def build_rebooted_node(name, allocatable):
        readings = {"gpus": 8, "ready": "1x9 0x2 1x60", "allocatable_gpus": allocatable}
        return [build_series(f"burnwarden_node_{key}", values, node=name) for key, values in readings.items()]

    run_rule_tests(
        [
            build_rebooted_node("installed", "8x9 0x23 8x40"),
            build_gpu_series(TEMPERATURE, "60x9 stale _x23 60x40", "installed"),
            build_gpu_series(TEMPERATURE, 60, "other"),
            build_rebooted_node("stuck", "8x9 0x70"),
            build_rebooted_node("one-lost", "8x9 0x2 7x60"),
        ],
        expect_firing("30m", build_alert("GpuMissing", "one-lost")),
        expect_firing("38m", build_alert("GpuMissing", "one-lost"), build_alert("GpuMissing", "stuck")),
        expect_value('count_over_time(ALERTS{node="installed",alertstate="firing"}[60m])', "60m", None),
    )


def test_one_silent_exporter_fires_until_it_reports_again_unless_the_silence_is_explained():
    nodes = [build_own_node_series(name) for name in ("silent", "reporting", "planned")] + [
        build_own_node_series("down", ready=0)
    ]
    inputs = [entry | {"values": entry["values"].replace("x240", "x420")} for node in nodes for entry in node]
    inputs += [build_gpu_series(TEMPERATURE, "60 stale", name) for name in ("planned", "down")]
    inputs += [
        build_gpu_series(TEMPERATURE, "60 stale _x397 60x20", "silent"),
        build_gpu_series(TEMPERATURE, "60x420", "reporting"),
    ]
    inputs.append(build_series("burnwarden_node_planned", "1x420", node="planned"))
    expected = [build_alert(name, "silent") for name in ("GpuExporterSilent", "GpuMetricsMissing")]
    among = "GpuExporterSilent|GpuMetricsMissing"
    run_rule_tests(
        inputs,
        expect_firing("20m", *expected, among=among),
        expect_firing("26h", *expected, among=among),
        expect_firing("27h", among=among),
        interval="4m",  # within the lookback of 5m, which excludes its start since Prometheus 3
    )


def test_many_silent_exporters_open_tickets_and_cordon_nothing():
    run_rule_tests(
        [
            [
                build_own_node_series(name),
                build_gpu_series(TEMPERATURE, 60 if name in "ab" else "60 stale", name),
            ]
            for name in "abcd"
        ],
        expect_firing("20m", build_alert("GpuMetricsMissing", "c"), build_alert("GpuMetricsMissing", "d")),
    )


def test_a_fleet_that_is_powered_down_raises_no_alert():
    powered_down = [
        build_series("burnwarden_node_gpus", 8, node="a"),
        build_series("burnwarden_node_planned", 1, node="a"),
    ]
    run_rule_tests([powered_down, build_gpu_series(TEMPERATURE, "60 60 stale")], expect_never_fired("30m"))
