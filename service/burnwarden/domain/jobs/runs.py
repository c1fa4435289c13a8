"""A run is one attempt of a job. A job consists of its runs, and ends with the run that is `final`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct, structs

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, MINUTE, Duration, format_duration

Outcome = Literal["succeeded", "failed", "preempted", "cancelled"]
Cause = Literal["succeeded", "infra", "user", "preempted", "cancelled"]
# The failure reason that the scheduler itself reports.
Sign = Literal["", "node-lost", "out-of-memory"]

RETRY_WINDOW_SECONDS = 7 * DAY  # after a longer gap, a job's id belongs to a new job
FAILURE_WINDOW_SECONDS = (
    30 * MINUTE
)  # the ranks of a job fail one after another, until their collectives time out
_CLOCK_SKEW_SECONDS = 5 * MINUTE
_MAX_RUN_SECONDS = 3650 * DAY


class Timing(StrictStruct, frozen=True, kw_only=True):
    attribution_delay: Duration = Duration(10 * MINUTE)
    """How long after a job's failure the alert that explains it may begin."""
    fault_before: Duration = Duration(30 * MINUTE)
    """How long a job may outlive the fault that killed it."""
    assume_lost: Duration = Duration(30 * MINUTE)
    """The lost work of an interrupted run that reports none. Set it to half of your checkpoint interval."""


class Times(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Wall-clock seconds that the job reports. All except `queue` are disjoint parts of the run."""

    queue: float | None = None
    restart: float | None = None
    checkpoint: float | None = None
    lost: float | None = None
    productive: float | None = None
    mfu: float | None = None  # during the productive time

    @property
    def run_parts(self) -> tuple[float | None, ...]:
        return self.productive, self.restart, self.checkpoint, self.lost


class RunTermination(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The end of a run, as the cluster watch or a report describes it."""

    job: str
    outcome: Outcome
    started_at: float
    ended_at: float
    gpus: int = 0
    nodes: Sequence[str] = ()
    pool: str = ""
    uid: str = ""  # set only by the cluster watch, whose data takes precedence over a report's
    kind: str = ""
    requeued: bool = False
    sign: Sign = ""
    failed_on: Sequence[str] = ()  # the nodes where it failed first, if known
    reason: str = ""
    planned: str = ""  # the planned work that explains its loss of a node
    times: Times = Times()


class Attribution(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    cause: Cause
    evidence: str
    fault: str = ""  # for `infra`: the fault's cause
    nodes: Sequence[str] = ()
    incident: int | None = None
    evicted: bool = False
    checkpoint_at: float | None = None  # of the confirmed checkpoint that the eviction followed
    by: str = ""  # the operator who corrected the attribution


class GpuTimeBreakdown(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """GPU-seconds. The last five add up to the run."""

    queue: float = 0
    productive: float = 0
    restart: float = 0
    checkpoint: float = 0
    lost: float = 0
    other: float = 0


class Run(Struct, kw_only=True, forbid_unknown_fields=True):
    """It is stored as JSON: a new field needs a default."""

    id: int = 0  # 0 until stored
    ending: RunTermination
    verdict: Attribution
    final: bool = False
    account: GpuTimeBreakdown = GpuTimeBreakdown()
    cost: float = 0  # GPU-seconds: the work that its end lost, and the restart after it
    settle_at: float | None = None  # when the run is next added to the exported counters
    counted: bool = False
    counted_final: bool = False
    blamed: bool = False


def validate_termination(termination: RunTermination, now: float) -> None:
    duration = termination.ended_at - termination.started_at
    if not 0 <= duration <= _MAX_RUN_SECONDS:
        raise InvalidError("a run must start before it ends, and within ten years of that")
    if termination.ended_at > now + _CLOCK_SKEW_SECONDS:
        raise InvalidError(
            f"the run ends {format_duration(termination.ended_at - now)} from now; a time with no zone is UTC"
        )
    if not termination.gpus:
        raise InvalidError("only GPU jobs are recorded: give `gpus`, or `nodes` that are known GPU nodes")
    if termination.requeued and termination.outcome == "succeeded":
        raise InvalidError("a run that succeeded is not requeued")
    reported = sum(part or 0 for part in termination.times.run_parts)
    if reported > duration * 1.01 + 2:
        raise InvalidError(
            f"productive, restart, checkpoint and lost time add up to {format_duration(reported)}, "
            f"and the run lasted {format_duration(duration)}: count each second once"
        )


def merge_termination(runs: list[Run], termination: RunTermination) -> Run:
    """Merge `termination` into the matching entry of `runs`, or append a new run. Return that run."""
    related = [run for run in runs if _is_same_job(run.ending, termination)]
    if matching_runs := [run for run in related if _is_same_run(run.ending, termination)]:
        run = min(matching_runs, key=lambda candidate: abs(candidate.ending.ended_at - termination.ended_at))
        run.ending = _merge_terminations(run.ending, termination)
        return run
    # A watch that started late missed the earlier interruptions, whose time is already counted.
    ends = [run.ending.ended_at for run in related if run.ending.ended_at <= termination.ended_at]
    termination = structs.replace(termination, started_at=max([termination.started_at, *ends]))
    runs.append(Run(ending=termination, verdict=Attribution(cause="user", evidence="")))
    return runs[-1]


def _is_same_job(first: RunTermination, second: RunTermination) -> bool:
    return first.uid == second.uid or not (first.uid and second.uid)


def _is_same_run(existing: RunTermination, new: RunTermination) -> bool:
    # Because of clock skew, a run that starts just before the previous one ended is still a different run.
    overlap = min(existing.ended_at, new.ended_at) - max(existing.started_at, new.started_at)
    shorter = min(candidate.ended_at - candidate.started_at for candidate in (existing, new))
    if existing.started_at != new.started_at and (overlap <= 0 or overlap < shorter / 2):
        return False
    if existing.uid and new.uid:
        same_result = (existing.outcome == "succeeded") == (new.outcome == "succeeded")
        return same_result and abs(existing.ended_at - new.ended_at) <= FAILURE_WINDOW_SECONDS
    return True


def _merge_terminations(existing: RunTermination, new: RunTermination) -> RunTermination:
    # Every node of a job may report it, and a reported failure takes precedence over a success.
    prefer_existing = (
        existing.uid or new.outcome == "succeeded" or existing.sign == "node-lost"
    ) and not new.uid
    first, second = (existing, new) if prefer_existing else (new, existing)
    period = existing if existing.uid or not new.uid else new
    reported = {name: value for name, value in structs.asdict(new.times).items() if value is not None}
    return structs.replace(
        first,
        started_at=period.started_at,
        ended_at=period.ended_at,
        gpus=period.gpus if period.uid else max(existing.gpus, new.gpus),
        nodes=sorted({*existing.nodes, *new.nodes}),
        pool=first.pool or second.pool,
        requeued=first.requeued if first.uid else existing.requeued or new.requeued,
        sign=first.sign or second.sign,
        failed_on=first.failed_on or second.failed_on,
        reason=first.reason or second.reason,
        planned=first.planned or second.planned,
        times=structs.replace(existing.times, **reported),
    )


def compute_gpu_time(runs: Sequence[Run], timing: Timing) -> None:
    """Set `final`, `account` and `cost` on `runs`, which all have the same job name."""
    ordered = sorted(runs, key=lambda run: (run.ending.ended_at, run.ending.started_at))
    previous: Run | None = None
    for run, following in pairwise([*ordered, None]):
        assert run is not None
        retried = following is not None and _is_retry(run.ending, following.ending)
        run.final = not (run.ending.requeued or retried)
        wait_seconds = run.ending.started_at - previous.ending.ended_at if previous else None
        run.account = _compute_breakdown(run, wait_seconds, timing)
        run.cost = run.account.lost
        if previous:
            previous.cost += run.account.restart
        previous = run if retried else None


def _is_retry(earlier: RunTermination, later: RunTermination) -> bool:
    if not _is_same_job(earlier, later) or later.started_at - earlier.ended_at > RETRY_WINDOW_SECONDS:
        return False
    # The watch knows whether a job is over. Slurm's NODE_FAIL does not say whether it will be requeued.
    return earlier.requeued or (not earlier.uid and earlier.outcome in ("failed", "preempted"))


def _compute_breakdown(run: Run, wait_seconds: float | None, timing: Timing) -> GpuTimeBreakdown:
    termination, times = run.ending, run.ending.times
    assumed = times.productive is None and run.verdict.cause in ("infra", "preempted")
    lost = timing.assume_lost if assumed and times.lost is None else times.lost
    if assumed and times.lost is None and run.verdict.checkpoint_at is not None:
        lost = max(termination.ended_at - run.verdict.checkpoint_at, 0)
    remaining, parts = termination.ended_at - termination.started_at, []
    for part in (times.productive, times.restart, times.checkpoint, lost):
        parts.append(min(part or 0, remaining))
        remaining -= parts[-1]
    if times.productive is None:
        parts[0], remaining = remaining, 0
    queue = times.queue or 0
    if wait_seconds is not None:  # time since submission would count the earlier runs as queueing
        queue = max(wait_seconds if times.queue is None else min(queue, wait_seconds), 0)
    productive, restart, checkpoint, lost = (part * termination.gpus for part in parts)
    return GpuTimeBreakdown(
        queue=queue * termination.gpus,
        productive=productive,
        restart=restart,
        checkpoint=checkpoint,
        lost=lost,
        other=remaining * termination.gpus,
    )


class Totals(Struct, kw_only=True, forbid_unknown_fields=True):
    """The monotonic counters that every replica exports."""

    terminations: dict[Cause, int] = {}
    interruptions: dict[Cause, int] = {}
    busy: float = 0  # GPU-seconds
    since: float | None = None  # the time from which terminations are recorded
    watched_since: float | None = None
    looked_at: float = 0  # faults detected before this time have been matched against the runs

    def count(self, run: Run) -> None:
        cause, termination = run.verdict.cause, run.ending
        if not run.counted:
            self.busy += termination.gpus * (termination.ended_at - termination.started_at)
            if cause != "succeeded":
                self.interruptions[cause] = self.interruptions.get(cause, 0) + 1
        if run.final and not run.counted_final:
            self.terminations[cause] = self.terminations.get(cause, 0) + 1
