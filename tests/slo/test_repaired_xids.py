"""An XID gauge that a reset does not clear neither keeps its alert firing nor hides a new XID."""

from tests.slo.promtool import (
    build_gpu_series,
    build_own_node_series,
    build_series,
    expect_firing,
    run_rule_tests,
)

XID, TEMPERATURE = "DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_GPU_TEMP"
REPAIRED_AT = 25 * 60


def build_repaired_node(node, temperatures="50+0x120"):
    """The node's XID appears at 20m, and its repair starts at 25m and succeeds at 27m."""
    return [
        build_own_node_series(node),
        build_gpu_series(TEMPERATURE, temperatures, node),
        build_series("burnwarden_node_repaired_timestamp_seconds", f"_x27 {REPAIRED_AT}+0x90", node=node),
    ]


def expect_xids(at, *nodes, code=119, **labels):
    alerts = ({"alertname": "GpuXidFatal", "node": node, "xid": code} | labels for node in nodes)
    return expect_firing(at, *alerts, among="GpuXidFatal")


def test_the_alert_ends_with_the_repair_and_a_restart_of_the_exporter_does_not_raise_it_again():
    run_rule_tests(
        [
            build_repaired_node("stale"),
            build_gpu_series(XID, "0+0x19 119+0x99", "stale"),
            build_repaired_node("restarted", "50+0x24 stale _x7 50+0x90"),
            build_gpu_series(XID, "0+0x19 119+0x4 stale _x7 119+0x90", "restarted"),
            build_repaired_node("counted"),
            build_gpu_series("DCGM_EXP_XID_ERRORS_TOTAL", "_x20 1+0x99", "counted", xid=119),
        ],
        expect_xids("22m", "stale", "restarted", "counted"),
        *(expect_xids(at) for at in ("28m", "34m", "46m", "50m", "90m")),
    )


def test_the_same_code_after_the_repair_is_a_new_alert():
    run_rule_tests(
        [
            build_repaired_node("cleared"),
            build_gpu_series(XID, "0+0x19 119+0x5 0+0x3 119+0x90", "cleared"),
            build_repaired_node("counted"),
            build_gpu_series(XID, "0+0x19 119+0x99", "counted"),
            build_gpu_series("DCGM_EXP_XID_ERRORS_TOTAL", "_x20 1+0x9 2+0x90", "counted", xid=119),
        ],
        expect_xids("29m"),
        *(expect_xids(at, "cleared", "counted", repaired_at=REPAIRED_AT) for at in ("31m", "100m")),
    )


def test_another_code_fires_long_after_the_repair():
    run_rule_tests(
        [build_repaired_node("a"), build_gpu_series(XID, "0+0x19 119+0x74 79+0x20")],
        expect_xids("90m"),
        expect_xids("97m", "a", code=79, repaired_at=REPAIRED_AT),
    )
