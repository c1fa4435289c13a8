"""Workload metrics: how productively jobs used their GPUs. Every ratio is weighted by GPU count."""

from msgspec import Struct

from burnwarden.domain.scorecard.metrics import (
    Figure,
    Figures,
    clear_values,
    compute_ratio,
    compute_restart_time,
)
from burnwarden.domain.units import HOUR, MINUTE

MFU_STEP = 0.02


class Work(Struct, frozen=True, kw_only=True):
    """Sums over the runs that ended in a period. Times are GPU-seconds."""

    runs: int = 0
    jobs: int = 0
    interrupted_gpus: int = 0  # of the runs that the platform or a preemption stopped
    queue: float = 0
    productive: float = 0
    restart: float = 0
    checkpoint: float = 0
    lost: float = 0
    other: float = 0
    reported: float = 0
    measured: float = 0  # productive time whose MFU is known
    useful: float = 0
    cost: float = 0  # lost work, and the restarts that followed an interruption
    infra_runs: int = 0
    infra_jobs: int = 0
    infra_cost: dict[str, float] = {}  # by fault
    # Of the evictions in the period, whether or not their runs were recorded.
    eviction_count: int = 0
    checkpointed_eviction_count: int = 0
    lost_to_drains: float = 0

    @property
    def allocated_gpu_seconds(self) -> float:
        return self.productive + self.restart + self.checkpoint + self.lost + self.other

    @property
    def wasted_by_cause(self) -> dict[str, float]:
        return self.infra_cost | {
            "checkpoint writes": self.checkpoint,
            "preemptions and user errors": self.cost - sum(self.infra_cost.values()),
            "start-up": self.lost + self.restart - self.cost,
            "unexplained": self.other,
        }

    @property
    def mfu(self) -> float | None:
        return compute_ratio(self.useful, self.measured)


def compute_metrics(work: Work) -> Figures:
    allocated, allocated_or_queued, mfu = (
        work.allocated_gpu_seconds,
        work.allocated_gpu_seconds + work.queue,
        work.mfu,
    )
    uptime = compute_ratio(allocated - work.restart, allocated_or_queued)
    seconds_to_interrupt = compute_ratio(allocated - work.restart, work.interrupted_gpus)
    gain = work.measured / HOUR * MFU_STEP if mfu else None
    allocated_text, total_text = (
        f"{allocated / HOUR:,.0f} GPU-h allocated",
        f"{allocated_or_queued / HOUR:,.0f} GPU-h allocated or queued",
    )
    measured_text = f"{work.measured / HOUR:,.0f} productive GPU-h whose MFU is known"

    def build_hours_metric(label: str, seconds: float) -> Figure:
        return Figure(label, seconds / HOUR, "GPU-h", f"of {total_text}")

    metrics = {
        "ettr": Figure(
            "ETTR", compute_ratio(work.productive, allocated_or_queued), "ratio", f"productive / {total_text}"
        ),
        "goodput": Figure(
            "Goodput", compute_ratio(work.productive, allocated), "ratio", f"productive / {allocated_text}"
        ),
        "job_uptime": Figure("Job uptime", uptime, "ratio", f"neither queued nor restarting / {total_text}"),
        "mfu": Figure("MFU", mfu, "ratio", f"over {measured_text}"),
        "useful_gpu_hours": Figure(
            "Useful output",
            None if mfu is None else work.useful / HOUR,
            "GPU-h",
            f"MFU times {measured_text}",
        ),
        "productive_gpu_hours": build_hours_metric("Productive", work.productive),
        "queue_gpu_hours": build_hours_metric("Lost to the queue", work.queue),
        "restart_gpu_hours": build_hours_metric("Lost to restarts", work.restart),
        "checkpoint_gpu_hours": build_hours_metric("Lost to checkpoints", work.checkpoint),
        "lost_gpu_hours": build_hours_metric("Lost work", work.lost),
        "other_gpu_hours": build_hours_metric("Lost, unexplained", work.other),
        "job_success": Figure(
            "Job success",
            compute_ratio(work.jobs - work.infra_jobs, work.jobs),
            "ratio",
            f"not ended by the platform / {work.jobs:,} jobs ended",
        ),
        "infra_failures": Figure(
            "Infra failures", work.infra_runs, "", f"of {work.runs:,} runs, retries included"
        ),
        "infra_failures_per_1000_gpu_hours": Figure(
            "Infra failure rate",
            compute_ratio(work.infra_runs, allocated / HOUR, 1000),
            "",
            f"for each 1,000 of {allocated_text}",
        ),
        "hours_to_interrupt": Figure(
            "Mean time to interrupt",
            compute_ratio(seconds_to_interrupt, HOUR),
            "h",
            "running / infra failures and preemptions",
        ),
        "restart_minutes": Figure(
            "Downtime per interruption",
            compute_ratio(compute_restart_time(uptime, seconds_to_interrupt), MINUTE),
            "min",
            "queued or restarting / infra failures and preemptions",
        ),
        "mfu_gain_useful_gpu_hours": Figure(
            f"Gain from {MFU_STEP * 100:g} points of MFU",
            gain,
            "GPU-h",
            f"useful output, over {measured_text}",
        ),
        "mfu_gain_break_even_gpu_hours": Figure(
            "Lost time of equal value",
            compute_ratio(gain, mfu),
            "GPU-h",
            "to be recovered at the present MFU",
        ),
        "reported_share": Figure(
            "Self-reported",
            compute_ratio(work.reported, allocated),
            "ratio",
            f"in runs that gave their times / {allocated_text}",
        ),
    }
    drain_loss = Figure(
        "Lost to drains",
        work.lost_to_drains / HOUR if work.runs or work.eviction_count else None,
        "GPU-h",
        f"work since the last checkpoint, in {work.eviction_count:,} evictions, "
        f"{work.checkpointed_eviction_count:,} of them after a requested checkpoint",
    )
    return (metrics if work.runs else clear_values(metrics)) | {"drain_lost_gpu_hours": drain_loss}


def describe_coverage(work: Work) -> str:
    if not work.runs:
        return "No job's end was recorded in this period."
    if work.reported < work.allocated_gpu_seconds * 0.999:
        return (
            "Runs that did not report their times count as productive, less the work that an interruption is "
            "assumed to lose. ETTR and goodput leave out their checkpoints and restarts."
        )
    return ""
