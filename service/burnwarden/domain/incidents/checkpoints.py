"""Decides when a waiting drain requests a checkpoint from a job, and when it evicts that job.

All drains that wait for one job share its `CheckpointState`, so the job gets one request.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from burnwarden.domain.incidents.enums import ApprovalName, CordonPhase
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.nodes.fleet import Workload
from burnwarden.domain.units import MINUTE

OPT_IN_KEY = "burnwarden/evict-after-checkpoint"
SIGNAL_KEY = "burnwarden/checkpoint-signal"
REQUEST_KEY = "burnwarden/checkpoint-requested"
# An eviction that a pause or a disruption budget has delayed for longer needs a new checkpoint.
MAX_CHECKPOINT_AGE_SECONDS = 10 * MINUTE

type Samples = Sequence[tuple[float, float]]  # a counter's times and values, oldest first


class CheckpointJob(Struct, frozen=True, kw_only=True):
    """A job on a node that has opted in to eviction after a checkpoint."""

    workload: Workload
    node_names: frozenset[str]  # all nodes of the job
    signal: str = ""  # empty unless the job names one
    # The request that the whole job can read: empty if there is none, or if some of its pods lack it.
    published_request: str = ""
    is_ending: bool = False
    warning: str = ""  # a sentence about a setting of the job that has no effect

    @property
    def id(self) -> str:
        return self.workload.job_id


class Confirmation(NamedTuple):
    """A checkpoint completed between these times. They differ by a scrape interval for the counter."""

    earliest: float
    latest: float
    source: str


class CheckpointState(Struct, kw_only=True):
    job: str
    confirmation: Confirmation | None = None  # of the latest checkpoint
    requested_at: float | None = None  # set until the request has been removed from the job
    is_signalled: bool = False  # the signal for this request was sent, or may have been
    evicted_at: float | None = None

    def add_confirmation(self, confirmation: Confirmation) -> None:
        if self.confirmation is None or confirmation.earliest > self.confirmation.earliest:
            self.confirmation = confirmation


class CheckpointStep(Enum):
    REQUEST = auto()  # make a new request
    WAIT = auto()  # for the answer to the existing request
    EVICT = auto()


def plan_checkpoint_step(state: CheckpointState, cordoned_at: float, now: float) -> CheckpointStep:
    confirmation = state.confirmation
    if confirmation and confirmation.earliest > max(cordoned_at, now - MAX_CHECKPOINT_AGE_SECONDS):
        return CheckpointStep.EVICT
    # A job answers each request once, so an answer that this drain cannot use needs another request.
    if state.requested_at is None or (confirmation and confirmation.latest > state.requested_at):
        return CheckpointStep.REQUEST
    return CheckpointStep.WAIT


def get_wait_start(incident: Incident) -> float | None:
    """Return the time of the cordon if its drain is waiting for jobs, or else None."""
    cordon = incident.cordon
    if cordon is None or cordon.phase not in (CordonPhase.CORDONED, CordonPhase.RELEASING):
        return None
    drain = cordon.drain
    return cordon.since if drain and not drain.done and not drain.evict else None


def is_eviction_denied(incident: Incident) -> bool:
    approval = incident.approvals.get(ApprovalName.EVICT)
    return approval is not None and not approval.approved


def find_counter_confirmation(writers: Sequence[Samples], cordoned_at: float) -> Confirmation | None:
    """Return when the checkpoint counter of every writer last increased, or None if one has not.

    A sharded checkpoint is complete only when all of its shards are. A series with no sample since
    `cordoned_at` belongs to an earlier run.
    """
    increases = []
    for samples in writers:
        if samples and samples[-1][0] > cordoned_at:
            intervals = [(start, end) for (start, old), (end, new) in pairwise(samples) if new > old]
            if not intervals:
                return None
            increases.append(intervals[-1])
    return Confirmation(*min(increases), "the checkpoint counter") if increases else None


def compute_lost_seconds(
    workload: Workload, state: CheckpointState, now: float, assumed_seconds: float
) -> float:
    """Return the training time that an eviction at `now` discards. `assumed_seconds` applies if unknown."""
    # Starting at the previous eviction counts a job once when several of its nodes are drained together.
    run_start = max(workload.started_at or 0, state.evicted_at or 0)
    if state.confirmation and state.confirmation.earliest >= run_start:
        return max(now - state.confirmation.earliest, 0)
    return max(min(now - run_start, assumed_seconds), 0)
