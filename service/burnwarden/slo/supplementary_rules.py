"""Rules that supplement the bundled SLOs with what a fleet-wide ratio cannot show."""

from burnwarden.domain.units import MINUTE
from burnwarden.slo.options import SELF_LABEL
from burnwarden.slo.rules import Alert, Group, Record

# A training loop's own `job` label collides with the scrape's, and arrives as `exported_job`.
_JOB = "namespace, job, exported_job, training_job"
_JOB_NAME = "{{ or $labels.training_job $labels.exported_job $labels.job }}"


def build_training_group() -> Group:
    # Count the peak FLOPs only of processes that also report realized FLOPs.
    realized = "rate(training_realized_flops_total[30m]) and training_peak_flops"
    peak = "training_peak_flops > 0 and training_realized_flops_total"
    mfu = "slo:job_mfu:ratio"
    regressed = f"{mfu} < 0.9 * quantile_over_time(0.5, {mfu}[1d:10m] offset 30m)"
    admitted = "sum by (cluster_queue) (increase(kueue_admission_wait_time_seconds_count[30m])) > 0"
    waiting = "sum by (cluster_queue) (max by (cluster_queue, status) (kueue_pending_workloads)) > 0"
    started, succeeded = (f"checkpoint_write_{kind}_total" for kind in ("attempt", "success"))
    stuck = (
        f"sum by ({_JOB}) (increase({started}[1h] offset 1h) and {started}) > 0"
        f"\nunless sum by ({_JOB}) (increase({succeeded}[2h]) > 0"
        f" or ({succeeded} > 0 unless {succeeded} offset 2h))"
    )
    return Group(
        "burnwarden-training",
        [
            Record(mfu, f"sum by ({_JOB}) ({realized})\n/ sum by ({_JOB}) ({peak})"),
            Record("slo:mfu:ratio", f"sum({realized}) / sum({peak})"),
            Record("slo:queue_depth:max", "max by (queue_name) (volcano_queue_pod_group_pending_count)"),
            Alert(
                "MfuRegression",
                regressed,
                30 * MINUTE,
                {"severity": "warning", "slo": "mfu", "owner": "efficiency"},
                {"summary": f"{_JOB_NAME} is down to an MFU of {{{{ $value | humanizePercentage }}}}"},
            ),
            Alert(
                "SchedulerQueueStarved",
                f"{waiting}\nunless {admitted}",
                30 * MINUTE,
                {"severity": "warning", "slo": "queue-wait", "owner": "capacity"},
                {"summary": "{{ $value }} pending in {{ $labels.cluster_queue }}, and none is admitted"},
            ),
            Alert(
                "CheckpointsNotCompleting",
                stuck,
                5 * MINUTE,
                {"severity": "warning", "owner": "reliability"},
                {"summary": f"{_JOB_NAME} began a checkpoint over an hour ago, and has finished none"},
            ),
        ],
    )


def build_self_group() -> Group:
    """Burnwarden may be unable to deliver these alerts, so `SELF_LABEL` lets Alertmanager bypass it."""

    def build_alert(
        name: str, expr: str, minutes: int, severity: str, summary: str, suggested_fix: str
    ) -> Alert:
        labels = {"severity": severity, SELF_LABEL: "true"}
        return Alert(
            f"Burnwarden{name}",
            expr,
            minutes * MINUTE,
            labels,
            {"summary": summary, "description": suggested_fix},
        )

    liveness_metric = "burnwarden_runbooks_reload_ok"
    return Group(
        "burnwarden-self",
        [
            build_alert(
                "Down",
                f"count(last_over_time({liveness_metric}[7d])) unless count({liveness_metric})",
                5,
                "critical",
                "No Burnwarden replica is being scraped",
                "Alerts may be causing no cordon, page or ticket. Check its pods, its logs and its database.",
            ),
            build_alert(
                "DatabaseDown",
                "max(burnwarden_database_up) == 0",
                2,
                "critical",
                "No replica can reach Burnwarden's database",
                "Webhooks are rejected until it is reachable. Alertmanager retries; no restart is needed.",
            ),
            build_alert(
                "ActionsFailed",
                "max(burnwarden_actions_failed) > 0",
                5,
                "critical",
                "{{ $value }} actions have failed permanently",
                "`burnwarden actions` lists them with their causes, and retries them.",
            ),
            build_alert(
                "OutboxStuck",
                "max(burnwarden_outbox_oldest_seconds) > 600",
                5,
                "critical",
                "An action has waited {{ $value | humanizeDuration }}",
                "A destination or the cluster is failing or unreachable. `burnwarden actions` shows which.",
            ),
            build_alert(
                "FleetNotSynced",
                "max(burnwarden_fleet_synced) == 0",
                5,
                "critical",
                "No replica can see the cluster's nodes",
                "No node is cordoned until one can. `burnwarden doctor` checks access and permissions.",
            ),
            build_alert(
                "RunbooksNotReloaded",
                f"min({liveness_metric}) == 0",
                10,
                "warning",
                "A configuration file is invalid, and the last valid configuration is still in use",
                "The next restart will fail. `burnwarden check` gives the file and line.",
            ),
            build_alert(
                "DrillOverdue",
                "min by (drill) (burnwarden_drill_overdue) > 0",
                10,
                "warning",
                "The drill {{ $labels.drill }} has not passed for too long",
                "Its gate may be broken. Run it with `burnwarden drill run` to see which hop fails.",
            ),
        ],
    )
