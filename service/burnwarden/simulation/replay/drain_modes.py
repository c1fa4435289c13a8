"""Compares the expected cost of the drain modes over the drains of a replay.

A recording contains no jobs, so each drained node is assumed to run one job with a `JobProfile`. The drain
begins at a uniformly distributed point of that job's duration and of its checkpoint interval.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.incidents.model import FaultSpan, Outage
from burnwarden.domain.runbooks.model import DEFAULT_DRAIN_DEADLINE
from burnwarden.domain.scorecard.fleet import SILENT_CORRUPTION
from burnwarden.domain.scorecard.tables import ReportTable
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.units import HOUR, format_duration
from burnwarden.simulation.replay.playback import Playback

type DrainMode = Literal["evict", "wait", "checkpoint"]
_MODES: tuple[DrainMode, ...] = ("evict", "wait", "checkpoint")


class ReplayedDrain(NamedTuple):
    cordon_seconds: float  # from the start of the drain until the node's release
    deadline_seconds: float
    is_corruption_suspected: bool


class JobProfile(Struct, frozen=True, kw_only=True):
    gpus: int
    duration: float
    checkpoint_interval: float
    checkpoint_time: float

    def list_assumptions(self) -> list[str]:
        return [
            f"Drain modes: each drained node runs its own job of {self.gpus:,} GPUs and "
            f"{format_duration(self.duration)}, which checkpoints every "
            f"{format_duration(self.checkpoint_interval)} in {format_duration(self.checkpoint_time)}.",
            "Drain modes: the values are expectations. Job-killing faults and restart time are left out. "
            "An operator approves an eviction after a missed deadline, and releases keep their times.",
        ]


class ModeTotals(Struct, frozen=True, kw_only=True):
    """The field names are keys of the JSON report."""

    evictions: float
    lost_gpu_hours: float  # work since the last checkpoint
    checkpoint_gpu_hours: float  # spent on requested checkpoints
    waiting_node_hours: float  # a job still runs on the cordoned node
    missed_deadlines: float


def list_replayed_drains(playback: Playback) -> list[ReplayedDrain]:
    """Return the first drain of each outage, unless a fault had already killed the node's jobs."""
    periods_by_incident: dict[int, list[Outage | FaultSpan]] = defaultdict(list)
    for (incident_id, _), period in playback.periods.items():
        periods_by_incident[incident_id].append(period)
    drains, drained_outages = [], set()
    for started_at, incident, action, _ in playback.recorded_actions:
        if action.kind != ActionKind.DRAIN or action.skipped:
            continue
        active_periods = [
            period
            for period in periods_by_incident[incident.id]
            if (period.started_at or 0) <= started_at <= (period.ended_at or math.inf)
        ]
        outage = next((period for period in active_periods if isinstance(period, Outage)), None)
        if outage is None or (incident.id, outage.number) in drained_outages:
            continue
        drained_outages.add((incident.id, outage.number))
        faults = [period for period in active_periods if isinstance(period, FaultSpan)]
        if any(fault.kills_jobs for fault in faults):
            continue
        runbooks = filter(None, (playback.context.runbooks.get(fault.runbook) for fault in faults))
        deadlines = (
            step.deadline for runbook in runbooks for step in runbook.steps if step.do == StepKind.DRAIN
        )
        drains.append(
            ReplayedDrain(
                cordon_seconds=(outage.ended_at or playback.context.now) - started_at,
                deadline_seconds=min(deadlines, default=DEFAULT_DRAIN_DEADLINE),
                is_corruption_suspected=any(fault.cause == SILENT_CORRUPTION for fault in faults),
            )
        )
    return drains


def compare_modes(
    drains: Sequence[ReplayedDrain], job: JobProfile, approval_seconds: float
) -> dict[DrainMode, ModeTotals]:
    return {mode: _compute_totals(mode, drains, job, approval_seconds) for mode in _MODES}


def _compute_totals(
    mode: DrainMode, drains: Sequence[ReplayedDrain], job: JobProfile, approval_seconds: float
) -> ModeTotals:
    def compute_running_probability(seconds: float) -> float:
        return max(1 - seconds / job.duration, 0)

    evictions = lost_seconds = checkpoint_seconds = waiting_seconds = missed_deadlines = 0.0
    for drain in drains:
        uses_checkpoint = mode == "checkpoint" and not drain.is_corruption_suspected
        eviction_delay = drain.deadline_seconds + approval_seconds
        if mode == "evict":
            eviction_delay = 0
        elif uses_checkpoint:
            eviction_delay = job.checkpoint_time
            checkpoint_seconds += job.checkpoint_time
        wait_seconds = min(eviction_delay, drain.cordon_seconds, job.duration)
        waiting_seconds += wait_seconds * (1 + compute_running_probability(wait_seconds)) / 2
        if mode != "evict" and drain.deadline_seconds <= min(eviction_delay, drain.cordon_seconds):
            missed_deadlines += compute_running_probability(drain.deadline_seconds)
        if eviction_delay <= drain.cordon_seconds:
            probability = compute_running_probability(eviction_delay)
            evictions += probability
            if not uses_checkpoint:
                lost_seconds += probability * min(job.checkpoint_interval, job.duration) / 2
    return ModeTotals(
        evictions=round(evictions, 2),
        lost_gpu_hours=round(lost_seconds * job.gpus / HOUR, 2),
        checkpoint_gpu_hours=round(checkpoint_seconds * job.gpus / HOUR, 2),
        waiting_node_hours=round(waiting_seconds / HOUR, 2),
        missed_deadlines=round(missed_deadlines, 2),
    )


def build_table(totals_by_mode: dict[DrainMode, ModeTotals]) -> ReportTable:
    headings = (
        "Mode",
        "Evictions",
        "GPU-h lost",
        "GPU-h checkpointing",
        "Node-h waiting",
        "Missed deadlines",
    )
    rows = [
        (mode, *(f"{value:,.2f}" for value in astuple(totals))) for mode, totals in totals_by_mode.items()
    ]
    return ReportTable("Drain modes", headings, rows)
