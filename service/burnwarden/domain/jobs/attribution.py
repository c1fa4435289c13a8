"""Attributes a run's termination to a cause, from the faults and evictions on its nodes at that time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from burnwarden.domain.jobs.runs import Attribution, RunTermination, Sign, Timing
from burnwarden.domain.units import MINUTE, format_duration

EVICTION_TOLERANCE_SECONDS = 2 * MINUTE  # allows for the delay in recording an eviction, and for clock skew
_MAX_LISTED_NODES = 5


class FaultInterval(NamedTuple):
    """A job-killing fault on a node, or Burnwarden's eviction of the node's jobs."""

    node: str
    incident: int
    cause: str
    started_at: float
    ended_at: float | None
    eviction: bool = False
    job: str = ""  # set if only this job was evicted, after its checkpoint at `checkpoint_at`
    checkpoint_at: float | None = None


def attribute_termination(
    termination: RunTermination, faults_by_node: Mapping[str, Sequence[FaultInterval]], timing: Timing
) -> Attribution:
    reason_suffix = f" ({termination.reason})" if termination.reason else ""
    if termination.outcome == "succeeded":
        return Attribution(cause="succeeded", evidence="It ran to completion")
    candidates = [
        interval
        for node in {*termination.nodes, *termination.failed_on}
        for interval in faults_by_node.get(node, ())
    ]
    candidates.sort(
        key=lambda interval: (
            interval.node not in termination.failed_on,
            abs(interval.started_at - termination.ended_at),
        )
    )
    faults = [
        interval
        for interval in candidates
        if not interval.eviction and _matches_fault(interval, termination, timing)
    ]
    evictions = [
        interval for interval in candidates if interval.eviction and _matches_eviction(interval, termination)
    ]
    # Slurm shows an eviction as a requeue or a cancellation, so it explains any outcome.
    if faults and (evictions or (termination.outcome == "failed" and termination.sign != "out-of-memory")):
        return _build_infra_attribution(faults, _describe_fault(faults[0], termination))
    if evictions:
        first = evictions[0]
        return _build_infra_attribution(
            evictions, f"Burnwarden evicted it from {first.node} (incident {first.incident})"
        )
    if termination.sign == "node-lost" and termination.planned:
        return Attribution(
            cause="preempted", evidence=f"It lost a node to {termination.planned}{reason_suffix}"
        )
    if termination.sign == "node-lost":
        lost_nodes = termination.failed_on or (termination.nodes if len(termination.nodes) == 1 else ())
        evidence = f"It lost {', '.join(lost_nodes[:_MAX_LISTED_NODES]) or 'a node'}{reason_suffix}"
        return Attribution(cause="infra", evidence=evidence, fault="node", nodes=lost_nodes)
    if termination.outcome != "failed":
        return Attribution(cause=termination.outcome, evidence=f"It was {termination.outcome}{reason_suffix}")
    return Attribution(
        cause="user",
        evidence=f"{_describe_user_failure(termination.sign, len(termination.nodes))}{reason_suffix}",
    )


def _matches_fault(fault: FaultInterval, termination: RunTermination, timing: Timing) -> bool:
    earliest = max(termination.started_at, termination.ended_at - timing.fault_before)
    return fault.started_at <= termination.ended_at + timing.attribution_delay and (
        fault.ended_at is None or fault.ended_at >= earliest
    )


def _matches_eviction(eviction: FaultInterval, termination: RunTermination) -> bool:
    ended_before = (
        eviction.ended_at is not None
        and termination.ended_at > eviction.ended_at + EVICTION_TOLERANCE_SECONDS
    )
    return (
        eviction.job in ("", termination.job)
        and termination.started_at <= eviction.started_at <= termination.ended_at + EVICTION_TOLERANCE_SECONDS
        and not ended_before
    )


def _build_infra_attribution(intervals: Sequence[FaultInterval], evidence: str) -> Attribution:
    nodes = sorted({interval.node for interval in intervals})
    first = intervals[0]
    return Attribution(
        cause="infra",
        evidence=evidence
        + (f", and {len(nodes) - 1} more of its nodes were faulty" if len(nodes) > 1 else ""),
        fault=first.cause,
        nodes=nodes,
        incident=first.incident,
        evicted=first.eviction,
        checkpoint_at=first.checkpoint_at,
    )


def _describe_fault(fault: FaultInterval, termination: RunTermination) -> str:
    lead_seconds = termination.ended_at - fault.started_at
    duration = format_duration(abs(lead_seconds)) if abs(lead_seconds) >= 1 else "less than 1s"
    time_offset = f"{duration} {'before' if lead_seconds >= 0 else 'after'} the run ended"
    return (
        f"A job-killing {fault.cause} fault on {fault.node} "
        f"was alerted {time_offset} (incident {fault.incident})"
    )


def _describe_user_failure(sign: Sign, node_count: int) -> str:
    if sign == "out-of-memory":
        return "It ran out of memory"
    if not node_count:
        return "It failed, and its nodes are not known"
    return (
        f"It failed with no job-killing fault on its {'node' if node_count == 1 else f'{node_count} nodes'}"
    )


def group_by_node(intervals: Iterable[FaultInterval]) -> dict[str, list[FaultInterval]]:
    intervals_by_node: dict[str, list[FaultInterval]] = {}
    for interval in intervals:
        intervals_by_node.setdefault(interval.node, []).append(interval)
    return intervals_by_node
