"""The queue, job, checkpoint and MFU rules avoid the defects of commonly published rules."""

import pytest

from burnwarden.slo.burn import build_tiers
from burnwarden.slo.timing import Timing
from tests.slo.promtool import (
    BUNDLED,
    SLOS,
    build_series,
    expect_firing,
    expect_never_fired,
    expect_sli,
    expect_value,
    run_rule_tests,
)

WAITS = "kueue_admission_wait_time_seconds"
ATTEMPTS, SUCCESSES = "checkpoint_write_attempt_total", "checkpoint_write_success_total"
ONLY_SLOS = {"parts": ["slos"]}


def build_termination_series(**by_cause):
    """Return `job_terminations_total` series as two replicas export them."""
    return [
        build_series("job_terminations_total", values, cause=cause, instance=replica)
        for cause, values in by_cause.items()
        for replica in ("one", "two")
    ]


@pytest.mark.parametrize("bound", ["640", "640.0"])
def test_waits_of_330_seconds_are_good_on_prometheus_2_and_3(bound):
    waits = [
        build_series(f"{WAITS}_bucket", 0, le="320"),
        build_series(f"{WAITS}_bucket", "0+10x30", le=bound),
        build_series(f"{WAITS}_bucket", "0+10x30", le="6400"),
        build_series(f"{WAITS}_count", "0+10x30"),
    ]
    run_rule_tests(waits, expect_sli("queue-wait", "15m", 1), expect_never_fired("15m"), slos=["queue-wait"])


def test_long_waits_open_a_ticket_and_never_page():
    ticket = {"alertname": "SchedulerQueueWaitHigh", "severity": "warning", "burnwarden_burn": "ticket"}
    run_rule_tests(
        [build_series(f"{WAITS}_bucket", 0, le="640"), build_series(f"{WAITS}_count", "0+10x30")],
        expect_firing("15m", ticket | {"owner": "capacity"}),
        slos=["queue-wait"],
    )


def test_a_queue_that_admits_nothing_is_starved():
    def build_queue_series(name, admitted):
        return [
            build_series("kueue_pending_workloads", 500, cluster_queue=name, status="active"),
            build_series(f"{WAITS}_count", admitted, cluster_queue=name),
        ]

    run_rule_tests(
        [build_queue_series("stuck", 3), build_queue_series("moving", "0+1x60")],
        expect_firing("35m", {"alertname": "SchedulerQueueStarved", "cluster_queue": "stuck"}),
    )


def test_volcano_gives_a_depth_and_no_wait():
    run_rule_tests(
        [build_series("volcano_queue_pod_group_pending_count", 12, queue_name="default")],
        expect_value("slo:queue_depth:max", "5m", 12),
        expect_sli("queue-wait", "5m", None),
        slos=["queue-wait"],
    )


def test_job_success_counts_the_platforms_failures_only_and_replicas_once():
    run_rule_tests(
        build_termination_series(success="0+2x20", user="0+1x20", infra="0+1x20"),
        expect_sli("job-success", "10m", 0.75),
        expect_value('slo:events:rate{slo="job-success"} * 60', "10m", 4),
        slos=["job-success"],
        **ONLY_SLOS,
    )


def test_successful_retries_and_user_failures_spend_no_budget():
    pods = build_series("kube_job_status_failed", "0+1x20", job_name="retried")
    run_rule_tests(
        [pods, build_termination_series(success="0+1x20", user="0+9x20")],
        expect_sli("job-success", "15m", 1),
        expect_never_fired("15m"),
        slos=["job-success"],
        **ONLY_SLOS,
    )


def test_the_burn_factors_of_28_days():
    assert [
        (tier.alert, tier.long, tier.short, tier.factor)
        for tier in build_tiers(SLOS["job-success"], Timing())
    ] == [
        ("page", 3600, 300, 13.44),
        ("page", 21600, 1800, 5.6),
        ("ticket", 86400, 7200, 2.8),
        ("ticket", 259200, 21600, 0.9333),
    ]


def test_one_failure_among_sixteen_jobs_fires_no_alert():
    jobs = build_termination_series(success="0+1x15 15+0x30", infra="0+0x7 1+0x40")
    run_rule_tests(jobs, expect_never_fired("30m"), slos=["job-success"], **ONLY_SLOS)


def test_a_fast_burn_pages_within_minutes_and_ends_with_its_short_windows():
    page = {
        "alertname": "TrainingJobSuccessFastBurn",
        "slo": "job-success",
        "scope": "training-platform",
        "owner": "reliability",
        "severity": "critical",
    }
    run_rule_tests(
        build_termination_series(success="0+10x120", infra="0+0x30 10+10x14 150+0x80"),
        expect_firing("30m"),
        expect_firing("40m", page, among="Training.*"),
        expect_firing("82m", among="Training.*"),
        slos=["job-success"],
        **ONLY_SLOS,
    )


def test_a_slow_burn_opens_a_ticket_and_does_not_page():
    run_rule_tests(
        build_termination_series(success="0+97x60", infra="0+3x60"),
        expect_firing("30m", {"alertname": "ErrorBudgetBurnSlow", "severity": "warning"}),
        slos=["job-success"],
        **ONLY_SLOS,
    )


def test_error_ratio_is_weighted_by_events_and_ignores_idle_periods():
    # Ten jobs that all failed, then none, then 990 that did not.
    run_rule_tests(
        build_termination_series(infra="0+0x5 1+1x9 10+0x50", success="0+0x30 99+99x9 990+0x30"),
        expect_value("slo:error:ratio_rate1h", "55m", 0.01),
        slos=["job-success"],
        **ONLY_SLOS,
    )


@pytest.mark.parametrize(
    "writers",
    [
        pytest.param([(5, 5)], id="idle"),
        pytest.param([("3+0x4 4+0x60", "3+0x24 4+0x40")] * 12, id="twelve writes of twenty minutes"),
        pytest.param([("0+0x4 1+0x60", "_x25 1+0x40")] * 12, id="the first writes of twelve jobs"),
        pytest.param([("1+1x60", "0+1x60")] * 12, id="writers that are always busy"),
        pytest.param([("0+1x20 0+1x40", "0+1x20 0+1x40")], id="a restart"),
    ],
)
def test_successful_checkpoints_spend_no_budget(writers):
    counters = [
        [build_series(ATTEMPTS, started, run=run), build_series(SUCCESSES, done, run=run)]
        for run, (started, done) in enumerate(writers)
    ]
    spent = expect_value('max_over_time(slo:bad_events:rate{slo="checkpoint-success"}[50m])', "50m", 0)
    run_rule_tests(counters, spent, expect_never_fired("50m"), slos=["checkpoint-success"], **ONLY_SLOS)


@pytest.mark.parametrize(
    ("successes", "expected"),
    [
        pytest.param([], 0, id="no success series"),
        pytest.param([build_series(SUCCESSES, "0+1x30")], 0.5, id="half"),
    ],
)
def test_failing_checkpoints_page(successes, expected):
    run_rule_tests(
        [build_series(ATTEMPTS, "0+2x30"), successes],
        expect_sli("checkpoint-success", "10m", expected),
        expect_firing(
            "10m", {"alertname": "CheckpointSuccessLow", "severity": "critical"}, among="Checkpoint.*"
        ),
        slos=["checkpoint-success"],
        **ONLY_SLOS,
    )


def test_rare_checkpoints_that_all_fail_page_and_a_stuck_one_is_noticed():
    run_rule_tests(
        [
            build_series(ATTEMPTS, "0+0x4 1+0x19 2+0x19 3+0x19 4+0x19 5+0x49", training_job="failing"),
            build_series(ATTEMPTS, "0+0x4 1+0x150", training_job="fine"),
            build_series(SUCCESSES, "_x10 1+0x150", training_job="fine"),
        ],
        expect_firing(
            "80m", {"alertname": "CheckpointsNotCompleting", "training_job": "failing"}, among="Checkpoints.*"
        ),
        expect_firing("100m", "CheckpointSuccessLow", among="CheckpointSuccessLow"),
        slos=["checkpoint-success"],
        every="5m",
    )


@pytest.mark.parametrize("label", ["training_job", "exported_job"])
def test_mfu_divides_by_each_running_jobs_own_peak_under_either_label(label):
    def build_job_series(name, peak):
        labels = {"job": "scrape", label: name}
        flops = build_series("training_realized_flops_total", f"0+{0.4 * peak * 60}x40", **labels)
        return [flops, build_series("training_peak_flops", peak, **labels)]

    run_rule_tests(
        [
            build_job_series("small", 100),
            build_job_series("large", 300),
            build_series("training_peak_flops", 999, **{label: "not-started"}),
        ],
        expect_value("slo:mfu:ratio", "35m", 0.4),
        expect_value(f'slo:job_mfu:ratio{{{label}="large"}}', "35m", 0.4),
    )


def test_a_job_that_falls_below_its_own_mfu_opens_a_ticket():
    def build_job_series(name, flops):
        return [
            build_series("training_realized_flops_total", flops, training_job=name),
            build_series("training_peak_flops", 1, training_job=name),
        ]

    run_rule_tests(
        [build_job_series("slowed", "0+240x18 4470+150x20"), build_job_series("always-low", "0+60x40")],
        expect_sli("mfu", "240m", 0.5),
        expect_firing("260m", {"alertname": "MfuRegression", "training_job": "slowed"}, "MfuRegression"),
        expect_value('ALERTS{severity="critical"}', "260m", None),
        slos=["mfu"],
        interval="10m",
    )


@pytest.mark.parametrize(("failures", "expected"), [({}, 0), ({"infra": "0+1x20"}, 1)])
def test_the_infra_failure_rate_exists_before_the_first_failure(failures, expected):
    # 1,000 GPU-hours a minute, from each of two replicas.
    busy = [
        build_series("gpu_busy_seconds_total", "0+3600000x20", instance=replica) for replica in ("one", "two")
    ]
    run_rule_tests(
        [busy, build_termination_series(success="0+1x20", **failures)],
        expect_value("slo:infra_failures:per_1000_gpu_hours", "10m", expected),
        trends=BUNDLED.trends,
        **ONLY_SLOS,
    )


def test_the_infra_failure_rate_counts_runs_that_were_retried():
    run_rule_tests(
        [
            build_series("gpu_busy_seconds_total", "0+3600000x20"),
            build_series("job_interruptions_total", "0+3x20", cause="infra"),
            build_termination_series(infra="0+1x20"),
        ],
        expect_value("slo:infra_failures:per_1000_gpu_hours", "10m", 3),
        trends=BUNDLED.trends,
        **ONLY_SLOS,
    )


def test_self_monitoring_alerts_have_bypass_label():
    def build_self_alert(name):
        return {"alertname": name, "burnwarden_self": "true"}

    def build_gauge_series(name, *replicas, **labels):
        return [
            build_series(f"burnwarden_{name}", f"{v}+0x15 stale", instance=index, **labels)
            for index, v in enumerate(replicas)
        ]

    broken = ("DatabaseDown", "ActionsFailed", "OutboxStuck", "RunbooksNotReloaded", "DrillOverdue")
    run_rule_tests(
        [
            build_gauge_series("database_up", 0, 0),
            build_gauge_series("actions_failed", 1, 1),
            build_gauge_series("outbox_oldest_seconds", 900, 900),
            build_gauge_series("runbooks_reload_ok", 1, 0),
            build_gauge_series("fleet_synced", 1, 0),
            build_gauge_series("drill_overdue", 1, 1, drill="thermal-gate"),
            build_series("burnwarden_cordon_latency_seconds_bucket", 0, le="5.0"),
            build_series("burnwarden_cordon_latency_seconds_count", "0+3x15"),
        ],
        expect_firing(
            "12m", *(build_self_alert(f"Burnwarden{name}") for name in broken), among="Burnwarden.*"
        ),
        expect_firing(
            "12m",
            build_self_alert("ErrorBudgetBurnFast"),
            build_self_alert("ErrorBudgetBurnSlow"),
            among="Error.*",
        ),
        expect_firing("22m", build_self_alert("BurnwardenDown"), among="Burnwarden.*"),
        slos=["burnwarden-cordon-fast"],
        parts=["self"],
    )
