"""Derives a job's runs from the cluster's state of the job and its pods."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from burnwarden.domain.jobs.runs import FAILURE_WINDOW_SECONDS, Outcome, RunTermination, Sign, Times

_SIMULTANEOUS_SECONDS = 60.0


class Interruption(NamedTuple):
    """The failure, restart or deletion of a pod, or the scheduler's eviction of the whole job."""

    at: float
    outcome: Outcome
    sign: Sign = ""
    reason: str = ""
    node: str = ""
    since: float = 0  # when the interrupted pod or container had started


class PodInterval(NamedTuple):
    """A pod's time on its node."""

    node: str
    gpus: int
    started_at: float
    ended_at: float | None = None
    interruptions: frozenset[Interruption] = frozenset()


class Job(NamedTuple):
    uid: str
    name: str
    kind: str
    created_at: float
    gpus: int = 0  # requested
    started_at: float | None = None
    end: Interruption | None = None
    stops: frozenset[Interruption] = frozenset()  # evictions by the scheduler, after which it may run again


def list_terminations(job: Job, pods: Collection[PodInterval]) -> list[RunTermination]:
    """Return the terminations of all ended runs in time order. A job that never ran has none."""
    if not pods:
        return _list_unobserved_terminations(job)
    if not any(pod.gpus for pod in pods):
        return []
    terminations: list[RunTermination] = []
    start = min(pod.started_at for pod in pods)
    for interruption in _merge_interruptions(job, pods):
        if interruption.at >= start:
            terminations.append(
                _build_termination(job, pods, start, interruption, requeued=True, first=not terminations)
            )
            start = _find_resume_time(pods, interruption.at)
    if job.end is None:
        return terminations
    if (
        terminations
        and job.end.outcome != "succeeded"
        and _is_final_interruption(terminations[-1], job.end, pods)
    ):
        terminations[-1] = _merge_job_end(terminations[-1], job.end)
    else:
        start = min(start, job.end.at)
        terminations.append(
            _build_termination(job, pods, start, job.end, requeued=False, first=not terminations)
        )
    return terminations


def _merge_interruptions(job: Job, pods: Collection[PodInterval]) -> list[Interruption]:
    """Return one interruption for each failure, regardless of how many pods it affects."""
    interruptions = sorted(
        {*job.stops, *(interruption for pod in pods for interruption in pod.interruptions)}
    )
    if job.end:
        # Pods that stop after the job has ended are only being cleaned up.
        interruptions = [
            interruption
            for interruption in interruptions
            if interruption.at < job.end.at or _is_failure_cause(interruption, job.end)
        ]
    failures: list[list[Interruption]] = []
    for interruption in interruptions:
        first = failures[-1][0] if failures else None
        if (
            first
            and interruption.since <= first.at
            and interruption.at - first.at
            <= (FAILURE_WINDOW_SECONDS if interruption.node else _SIMULTANEOUS_SECONDS)
        ):
            failures[-1].append(interruption)
        else:
            failures.append([interruption])
    return [_find_root_cause(failure) for failure in failures]


def _find_root_cause(failure: list[Interruption]) -> Interruption:
    first = failure[0]
    return max(failure, key=lambda interruption: _rank_cause(interruption, first))._replace(at=first.at)


def _is_failure_cause(interruption: Interruption, end: Interruption) -> bool:
    return end.outcome == "failed" and interruption.outcome != "cancelled" and interruption.at <= end.at + 1


def _rank_cause(interruption: Interruption, first: Interruption) -> tuple[bool, bool, bool, float]:
    """Rank root causes. A lost node ranks first although it is reported last, after its peers fail."""
    is_simultaneous = interruption.at - first.at <= _SIMULTANEOUS_SECONDS
    has_reason = is_simultaneous and (interruption.outcome == "preempted" or bool(interruption.sign))
    return (
        interruption.sign == "node-lost",
        has_reason,
        interruption.outcome != "cancelled" and is_simultaneous,
        -interruption.at,
    )


def _find_resume_time(pods: Collection[PodInterval], after: float) -> float:
    """Return the first time from `after` at which a pod of the job had GPUs allocated."""
    if any(pod.started_at < after and _is_running_after(pod, after) for pod in pods):
        return after
    return min((pod.started_at for pod in pods if pod.started_at >= after), default=after)


def _is_running_after(pod: PodInterval, timestamp: float) -> bool:
    return (
        pod.ended_at is None
        or (pod.ended_at > timestamp and not pod.interruptions)
        or pod.ended_at > timestamp + FAILURE_WINDOW_SECONDS
    )


def _is_final_interruption(last: RunTermination, end: Interruption, pods: Collection[PodInterval]) -> bool:
    """Whether the job's `end` belongs to the termination `last`, and not to a later run."""
    if any(pod.started_at > last.ended_at for pod in pods):
        return False
    return end.at - last.ended_at <= FAILURE_WINDOW_SECONDS or not any(
        _is_running_after(pod, last.ended_at) for pod in pods
    )


def _merge_job_end(last: RunTermination, end: Interruption) -> RunTermination:
    # A pod that its controller deleted has no failure reason, so the job's own condition is used.
    has_no_reason = last.outcome == "cancelled"
    return replace(
        last,
        requeued=False,
        outcome=end.outcome if has_no_reason else last.outcome,
        sign=last.sign or end.sign,
        reason=end.reason if has_no_reason else last.reason,
    )


def _build_termination(
    job: Job, pods: Collection[PodInterval], start: float, end: Interruption, *, requeued: bool, first: bool
) -> RunTermination:
    # Timestamps are whole seconds. A pod that starts in the second of an interruption belongs to the next
    # run, unless it is interrupted too.
    started_pods = [pod for pod in pods if pod.started_at <= end.at]
    if requeued:
        started_pods = [
            pod for pod in started_pods if pod.started_at < end.at or _is_interrupted_with(pod, end)
        ] or started_pods
    run_pods = (
        [pod for pod in started_pods if first or _is_in_run(pod, start)]
        or [pod for pod in started_pods if pod.started_at >= start]  # started and ended in one second
        or pods
    )
    gpu_seconds = sum(
        pod.gpus * max(min(pod.ended_at or end.at, end.at) - max(pod.started_at, start), 0)
        for pod in run_pods
    )
    gpus = round(gpu_seconds / (end.at - start)) if end.at > start else sum(pod.gpus for pod in run_pods)
    return RunTermination(
        job=job.name,
        uid=job.uid,
        kind=job.kind,
        outcome=end.outcome,
        started_at=start,
        ended_at=end.at,
        gpus=max(gpus, 1),
        nodes=sorted({pod.node for pod in run_pods}),
        requeued=requeued,
        sign=end.sign,
        failed_on=[end.node] if end.node else (),
        reason=end.reason,
        times=Times(queue=max(start - job.created_at, 0) if first else None),
    )


def _is_interrupted_with(pod: PodInterval, end: Interruption) -> bool:
    return any(interruption.at - end.at <= FAILURE_WINDOW_SECONDS for interruption in pod.interruptions)


def _is_in_run(pod: PodInterval, start: float) -> bool:
    # A pod can end in the second that it starts. If it was interrupted, it belongs to the previous run.
    return pod.ended_at is None or pod.ended_at > start or (pod.started_at >= start and not pod.interruptions)


def _list_unobserved_terminations(job: Job) -> list[RunTermination]:
    """Return the termination of a job whose pods were deleted before they were observed."""
    if job.end is None or job.started_at is None or not job.gpus or job.end.outcome == "cancelled":
        return []
    start = min(job.started_at, job.end.at)
    termination = _build_termination(
        job, [PodInterval("", job.gpus, start)], start, job.end, requeued=False, first=True
    )
    return [replace(termination, nodes=())]
