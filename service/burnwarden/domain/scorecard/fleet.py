"""Fleet metrics: node failure rates, and the duration of each phase of recovery."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from burnwarden.domain.policy import Lemons
from burnwarden.domain.scorecard import episodes
from burnwarden.domain.scorecard.episodes import compute_overlap
from burnwarden.domain.scorecard.metrics import (
    Figure,
    Figures,
    clear_values,
    compute_checkpoint_interval,
    compute_job_mttf,
    compute_joint_availability,
    compute_ratio,
)
from burnwarden.domain.units import DAY, HOUR, MINUTE, format_duration

SILENT_CORRUPTION = "silent-corruption"
PLANNED = "planned"
PHASES = {
    "detect": "from the alert's start until it arrived",
    "cordon": "from the alert's arrival until the node was cordoned",
    "drain": "from the cordon until its jobs had ended",
    "repair": "resets, reboots and manual work, until a test began or it read healthy",
    "validation": "load tests, health checks and soaks",
    "operator": "waiting only for an operator: an approval, a hold, a pause or a failed repair",
}
_INITIAL_LIST_SECONDS = 10 * MINUTE


class Member(NamedTuple):
    """A node's time in the fleet."""

    gpus: int
    first_seen_at: float
    gone_at: float | None


class FaultRow(NamedTuple):
    node: str
    cause: str
    started_at: float
    ended_at: float | None


class OutageRow(NamedTuple):
    node: str
    incident: int
    gpus: int
    cause: str
    overruled_by: str
    fault_at: float
    detected_at: float
    started_at: float
    drained_at: float | None
    repaired_at: float | None
    ended_at: float | None
    # Both are None if the outage has reached neither stage, or was recorded before they were measured.
    validation_seconds: float | None = None
    operator_seconds: float | None = None

    def compute_phase_seconds(self, end: float) -> list[float]:
        """Return the seconds in each of `PHASES`. They sum to the outage, even if phases were skipped."""
        boundaries = [self.fault_at]
        for timestamp in (self.detected_at, self.started_at, self.drained_at or 0, end):
            boundaries.append(max(min(timestamp, end), boundaries[-1]))
        *seconds_until_empty, remaining = (later - earlier for earlier, later in pairwise(boundaries))
        # Repair, validation and waiting can alternate, so they are totals instead of intervals.
        validation = self.validation_seconds
        if validation is None:
            validation = max(end - (self.repaired_at or end), 0)
        operator = min(self.operator_seconds or 0, remaining)
        validation = min(validation, remaining - operator)
        return [*seconds_until_empty, remaining - operator - validation, validation, operator]


class Forecast(NamedTuple):
    nodes: int
    checkpoint_time: float


class FleetRecord:
    def __init__(
        self,
        members: Sequence[Member],
        faults: Sequence[FaultRow],
        outages: Sequence[OutageRow],
        began_at: float,
    ) -> None:
        """`began_at` is when the cluster's nodes were first listed."""
        self._members, self._faults, self.outages, self._began_at = members, faults, outages, began_at
        self.episodes = episodes.merge_episodes(
            (fault.node, fault.started_at, fault.ended_at or math.inf) for fault in faults
        )

    def has_imported(self, since: float, until: float) -> bool:
        """Whether the period has imported faults, which ended before the nodes were first listed."""
        return since < self._began_at and any(
            fault.ended_at and since <= fault.ended_at < self._began_at and fault.started_at < until
            for fault in self._faults
        )

    def describe_coverage(self, since: float, until: float) -> str:
        if not self._compute_exposure(since, until)[0]:
            return "No GPU node is recorded in this period."
        if self.has_imported(since, until):
            return (
                "Some faults predate the first recorded node list, so that list is assumed for the "
                "earlier time."
            )
        missing = self._began_at - since
        return (
            f"The recorded history begins {format_duration(missing)} into the period."
            if missing > _INITIAL_LIST_SECONDS
            else ""
        )

    def find_lemons(self, rule: Lemons, since: float, until: float) -> dict[str, int]:
        return episodes.find_repeat_offenders(self.episodes, rule.strikes, rule.window, since, until)

    def compute_metrics(self, since: float, until: float, rule: Lemons, job: Forecast) -> Figures:
        node_time, gpu_time, nodes = self._compute_exposure(since, until)
        # Fault time starts no earlier than the node time that it is divided by.
        start = since if self.has_imported(since, until) else max(since, self._began_at)
        fault_seconds = min(episodes.sum_seconds(self.episodes, start, until), node_time)
        failures = episodes.count_started(self.episodes, since, until)
        cordoned_gpu_seconds = math.fsum(
            outage.gpus * compute_overlap(outage.started_at, outage.ended_at or until, since, until)
            for outage in self.outages
        )
        corruption_count = sum(
            fault.cause == SILENT_CORRUPTION and since <= fault.started_at < until for fault in self._faults
        )
        lemons = len(self.find_lemons(rule, since, until))
        availability, rate = (
            compute_ratio(node_time - fault_seconds, node_time),
            compute_ratio(failures, node_time / DAY),
        )
        days_text, failures_text = f"{node_time / DAY:,.1f} node-days", f"{failures:,} failures"
        lemon_text = f"{rule.strikes} failures within {format_duration(rule.window)}"
        metrics = {
            "availability": Figure(
                "Availability by fault time", availability, "ratio", f"no fault / {days_text}"
            ),
            "in_service": Figure(
                "Availability by cordon time",
                compute_ratio(max(gpu_time - cordoned_gpu_seconds, 0), gpu_time),
                "ratio",
                f"not cordoned by Burnwarden / {gpu_time / HOUR:,.0f} GPU-h owned",
            ),
            "faulty_node_days": Figure("Fault time", fault_seconds / DAY, "node-days", f"of {days_text}"),
            "failures": Figure("Failures", failures, "", f"on {nodes:,} nodes; overlapping faults are one"),
            "failures_per_1000_node_days": Figure(
                "Failure rate", compute_ratio(rate, 1, 1000), "", f"for each 1,000 of {days_text}"
            ),
            "mtbf_hours": Figure(
                "MTBF",
                compute_ratio((node_time - fault_seconds) / HOUR, failures),
                "h",
                f"node time without a fault / {failures_text}",
            ),
            "mttr_hours": Figure(
                "MTTR by fault time",
                compute_ratio(fault_seconds / HOUR, failures),
                "h",
                f"fault time / {failures_text}",
            ),
            **self._compute_recovery_metrics(since, until),
            "lemons": Figure("Lemons", lemons, "", f"nodes with {lemon_text}"),
            "lemon_rate": Figure(
                "Lemon rate", compute_ratio(lemons, nodes), "ratio", f"lemons / {nodes:,} nodes"
            ),
            "silent_corruptions": Figure(
                "Silent-corruption detections", corruption_count, "", f"in {days_text}"
            ),
            **_compute_job_forecast(job, rate, availability),
        }
        return metrics if node_time else clear_values(metrics)

    def _compute_exposure(self, since: float, until: float) -> tuple[float, float, int]:
        """Return the node-seconds, GPU-seconds and node count of the period."""
        initial_list_until = self._began_at + _INITIAL_LIST_SECONDS if self.has_imported(since, until) else 0
        times = [
            (time, gpus)
            for gpus, first_seen_at, gone_at in self._members
            if (
                time := compute_overlap(
                    since if first_seen_at <= initial_list_until else first_seen_at,
                    gone_at or until,
                    since,
                    until,
                )
            )
        ]
        return (
            math.fsum(time for time, _ in times),
            math.fsum(time * gpus for time, gpus in times),
            len(times),
        )

    def _compute_recovery_metrics(self, since: float, until: float) -> Figures:
        phase_seconds = [
            outage.compute_phase_seconds(outage.ended_at)
            for outage in self.outages
            if outage.ended_at
            and since <= outage.ended_at < until
            and outage.cause not in (PLANNED, "manual")
        ]
        sums = [math.fsum(phases[index] for phases in phase_seconds) for index in range(len(PHASES))]
        basis = f"from fault until back in service / {len(phase_seconds):,} cordons that ended"
        return {
            "restore_hours": Figure(
                "MTTR until back in service", compute_ratio(sum(sums) / HOUR, len(phase_seconds)), "h", basis
            ),
            **{
                f"{name}_minutes": Figure(
                    f"MTTR: {name}", compute_ratio(total / MINUTE, len(phase_seconds)), "min", meaning
                )
                for (name, meaning), total in zip(PHASES.items(), sums, strict=True)
            },
            "return_minutes": Figure(
                "MTTR: return",
                compute_ratio(sum(sums[-2:]) / MINUTE, len(phase_seconds)),
                "min",
                "the sum of validation and operator",
            ),
        }


def _compute_job_forecast(job: Forecast, rate: float | None, availability: float | None) -> Figures:
    mttf = compute_job_mttf(job.nodes, rate)
    interval = compute_checkpoint_interval(job.checkpoint_time, mttf * HOUR) / MINUTE if mttf else None
    size = f"a job on {job.nodes:,} nodes"
    return {
        "job_mttf_hours": Figure("Expected job MTTF", mttf, "h", f"of {size}, if every failure stops it"),
        "checkpoint_interval_minutes": Figure(
            "Best checkpoint interval",
            interval,
            "min",
            f"for {size} whose checkpoints take {format_duration(job.checkpoint_time)}",
        ),
        "job_availability": Figure(
            "All nodes up",
            compute_joint_availability(job.nodes, availability),
            "ratio",
            f"for {size} with no spares, if failures are independent",
        ),
    }
