"""Simulated training jobs, both finished and running."""

from collections.abc import Collection, Sequence
from random import Random
from typing import NamedTuple

from msgspec import structs

from burnwarden.demo.fleet import GPUS, Fault, Slot
from burnwarden.domain.jobs.runs import Outcome, RunTermination, Times
from burnwarden.domain.nodes.fleet import Workload
from burnwarden.domain.units import DAY, HOUR, MINUTE

_NCCL_TIMEOUT_SECONDS = 40.0  # the time until a job's collectives detect a failed node
_OUTCOME_WEIGHTS: dict[tuple[Outcome, str], int] = {
    ("succeeded", ""): 84,
    ("failed", "exit code 1"): 7,
    ("failed", "the loss diverged"): 2,
    ("cancelled", ""): 5,
    ("preempted", "a higher priority"): 2,
}


class Job(NamedTuple):
    name: str
    slot: Slot
    nodes: list[str]
    started_at: float
    queue_seconds: float
    mfu: float

    @property
    def workload(self) -> Workload:
        kind = "JobSet" if self.slot.requeues else "PyTorchJob"
        return Workload(kind, self.name, GPUS * len(self.nodes), len(self.nodes), self.started_at)

    def build_termination(
        self, outcome: Outcome, ended_at: float, *, reason: str = "", requeued: bool = False
    ) -> RunTermination:
        duration = ended_at - self.started_at
        restart, checkpoint = min((4 + len(self.nodes) / 4) * MINUTE, duration / 4), duration / 40
        lost = 0 if outcome in ("succeeded", "cancelled") else min(duration % HOUR, duration / 2)
        times = Times(
            queue=self.queue_seconds,
            restart=restart,
            checkpoint=checkpoint,
            lost=lost,
            productive=duration - restart - checkpoint - lost,
            mfu=self.mfu,
        )
        return RunTermination(
            job=self.name,
            kind=self.workload.kind,
            outcome=outcome,
            started_at=self.started_at,
            ended_at=ended_at,
            nodes=self.nodes,
            requeued=requeued,
            reason=reason,
            times=times,
        )


class JobQueue:
    """An unbounded source of jobs."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._job_count = 0

    def start_job(
        self, slot: Slot, started_at: float, unavailable_nodes: Collection[str], name: str = ""
    ) -> Job:
        self._job_count += 1
        nodes = [node for node in slot.nodes if node not in unavailable_nodes]
        queue_seconds, mfu = self._rng.expovariate(1 / (12 * MINUTE)), self._rng.uniform(0.36, 0.46)
        return Job(
            name or f"{slot.project}-{self._job_count:04}",
            slot,
            nodes,
            started_at,
            queue_seconds,
            round(mfu, 3),
        )

    def simulate_slot(
        self,
        slot: Slot,
        faults: Sequence[Fault],
        outages: Sequence[tuple[str, float, float]],
        since: float,
        now: float,
    ) -> tuple[list[RunTermination], Job]:
        """Return the slot's finished runs and its running job. `faults` must be sorted by start time."""
        rng, started_at, retry_name = self._rng, since, ""
        terminations: list[RunTermination] = []
        fatal_faults = [fault for fault in faults if fault.fault_type.kills_jobs and fault.node in slot.nodes]
        outages = [outage for outage in outages if outage[0] in slot.nodes]
        while True:
            job = self.start_job(
                slot,
                started_at,
                {node for node, start, end in outages if start <= started_at < end},
                retry_name,
            )
            end = started_at + slot.mean_job_seconds * rng.uniform(0.3, 1.7)
            fatal_fault = next(
                (f for f in fatal_faults if started_at < f.starts_at < end and f.node in job.nodes), None
            )
            end = fatal_fault.starts_at + _NCCL_TIMEOUT_SECONDS if fatal_fault else end
            if end > now - HOUR:
                return terminations, job
            ((outcome, reason),) = rng.choices(list(_OUTCOME_WEIGHTS), list(_OUTCOME_WEIGHTS.values()))
            retry_name = job.name if fatal_fault and slot.requeues else ""
            if fatal_fault:
                outcome, reason = "failed", "NCCL timeout"
            if job.nodes:
                terminations.append(
                    job.build_termination(outcome, end, reason=reason, requeued=bool(retry_name))
                )
            started_at = end + rng.uniform(2, 40) * MINUTE


def add_failures_near_budget(
    terminations: list[RunTermination], since: float, now: float, allowed_failure_ratio: float, rng: Random
) -> None:
    """Turn successful runs into node failures until 90% of the job-success budget is spent."""
    final_indexes = [
        index
        for index, termination in enumerate(terminations)
        if termination.ended_at > since and not termination.requeued
    ]
    killed_count = sum(terminations[index].reason == "NCCL timeout" for index in final_indexes)
    # Avoid the start of the window, and runs recent enough to count as a strike against a node.
    candidates = [
        index
        for index in final_indexes
        if terminations[index].outcome == "succeeded"
        and since + DAY < terminations[index].ended_at < now - 2 * DAY
    ]
    for index in rng.sample(
        candidates, max(int(0.9 * allowed_failure_ratio * len(final_indexes)) - killed_count, 0)
    ):
        terminations[index] = structs.replace(
            terminations[index], outcome="failed", sign="node-lost", reason="kubelet restart"
        )
