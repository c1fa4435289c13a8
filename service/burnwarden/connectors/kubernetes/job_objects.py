"""Parses how jobs, Kueue Workloads and pods terminated."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from burnwarden.connectors.kubernetes.objects import ApiStruct, Metadata
from burnwarden.connectors.kubernetes.pods import Pod, PodSpec, PodStatus, StatusCondition
from burnwarden.domain.jobs.pod_intervals import Interruption, Job, PodInterval
from burnwarden.domain.jobs.runs import Outcome, Sign

_MAX_REASON_LENGTH = 300
LAUNCHERS = ("CronJob", "ScaledJob", "Trial")  # they start jobs that are independent of one another
_SERVICE_KINDS = ("Deployment", "StatefulSet", "LeaderWorkerSet")  # long-running, so they have no outcome
# A pod's DisruptionTarget condition, and a Workload's Evicted condition, by reason.
_DISRUPTIONS: dict[str, tuple[Outcome, Sign]] = {
    **dict.fromkeys(("PreemptionByScheduler", "Preempted"), ("preempted", "")),
    **dict.fromkeys(("DeletionByTaintManager", "DeletionByPodGC", "NodeFailures"), ("failed", "node-lost")),
    "EvictionByEvictionAPI": ("preempted", ""),  # any drain; the database shows whether it was Burnwarden's
    "PodsReadyTimeout": ("failed", ""),
}
# A pod's `status.reason` after a node failure. `Evicted` is omitted: it means excess resource use.
_NODE_REASONS = ("NodeLost", "NodeShutdown", "Shutdown", "Terminated", "UnexpectedAdmissionError")
_OUTCOME_BY_CONDITION: dict[str, Outcome] = {
    **dict.fromkeys(("Complete", "Completed", "Succeeded"), "succeeded"),
    **dict.fromkeys(("Failed", "FailureTarget"), "failed"),
}


class _Condition(StatusCondition, frozen=True):
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None

    @property
    def at(self) -> float:
        return _to_timestamp(self.last_transition_time) or time.time()

    @property
    def text(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message)))[:_MAX_REASON_LENGTH].replace("\0", "")


class _Template(ApiStruct, frozen=True):
    spec: PodSpec = PodSpec()


class _PodSet(ApiStruct, frozen=True):
    count: int = 1
    template: _Template = _Template()


class _JobSpec(ApiStruct, frozen=True):
    parallelism: int = 1
    template: _Template = _Template()
    pod_sets: tuple[_PodSet, ...] = ()  # a Workload's


class _JobStatus(ApiStruct, frozen=True):
    conditions: tuple[_Condition, ...] | None = None
    start_time: datetime | None = None


class JobObject(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()


class _Exit(ApiStruct, frozen=True):
    exit_code: int = 0
    reason: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _State(ApiStruct, frozen=True):
    terminated: _Exit | None = None


class _ContainerStatus(ApiStruct, frozen=True):
    state: _State = _State()
    last_state: _State = _State()


class _PodStatus(PodStatus, frozen=True):
    reason: str = ""
    start_time: datetime | None = None
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class _PodMetadata(Metadata, frozen=True):
    deletion_grace_period_seconds: int = 0


class PodObject(Pod, frozen=True):
    metadata: _PodMetadata
    status: _PodStatus = _PodStatus()


class SeenJob(NamedTuple):
    job: Job
    parents: tuple[str, ...]  # the controller's uid; for a Workload, the uids of all its owners
    workload: str = ""  # namespace/name, if it is one


class SeenPod(NamedTuple):
    uid: str
    owner: str  # its controller's uid, or its own
    workload: str  # namespace/name of the pod's Kueue Workload
    stay: PodInterval


def read_job(job_object: JobObject, kind: str, gpu_resources: tuple[str, ...]) -> SeenJob | None:
    metadata, spec = job_object.metadata, job_object.spec
    true_conditions = {
        entry.type: entry for entry in job_object.status.conditions or () if entry.status == "True"
    }
    pod_sets = spec.pod_sets or (_PodSet(spec.parallelism, spec.template),)
    job = Job(
        uid=metadata.uid,
        name=f"{metadata.namespace}/{metadata.name}",
        kind=kind,
        created_at=_to_timestamp(metadata.creation_timestamp) or 0,
        gpus=sum(entry.count * entry.template.spec.count_container_gpus(gpu_resources) for entry in pod_sets),
        started_at=true_conditions["Admitted"].at
        if "Admitted" in true_conditions
        else _to_timestamp(job_object.status.start_time),
        end=_find_job_end(true_conditions, metadata),
        stops=frozenset(
            _parse_disruption(true_conditions[name])
            for name in ("Evicted", "Suspended")
            if name in true_conditions
        ),
    )
    owner = metadata.controller
    if kind != "Workload":
        return SeenJob(job, (owner.uid,) if owner and owner.kind not in LAUNCHERS else ())
    if any(entry.kind in _SERVICE_KINDS for entry in metadata.owner_references):
        return None
    if owner:  # use the owner's name, and one identity across successive Workloads
        job = job._replace(uid=owner.uid, name=f"{metadata.namespace}/{owner.name}", kind=owner.kind)
    owner_uids = tuple(entry.uid for entry in metadata.owner_references)
    return SeenJob(job, owner_uids, f"{metadata.namespace}/{metadata.name}")


def _find_job_end(true_conditions: Mapping[str, _Condition], metadata: Metadata) -> Interruption | None:
    if finished := true_conditions.get("Finished"):
        if finished.reason not in _OUTCOME_BY_CONDITION:
            return None  # outdated or resized: another Workload replaces it
        return Interruption(finished.at, _OUTCOME_BY_CONDITION[finished.reason], reason=finished.text)
    if end_conditions := sorted(
        (true_conditions[name].at, name) for name in _OUTCOME_BY_CONDITION if name in true_conditions
    ):
        ended_at, name = end_conditions[0]
        return Interruption(ended_at, _OUTCOME_BY_CONDITION[name], reason=true_conditions[name].text)
    if metadata.deletion_timestamp:
        return Interruption(metadata.deletion_timestamp.timestamp(), "cancelled", reason="deleted")
    return None


def _parse_disruption(condition: _Condition) -> Interruption:
    outcome, sign = _DISRUPTIONS.get(condition.reason, ("cancelled", ""))
    return Interruption(condition.at, outcome, sign, condition.text)


def read_pod(pod: PodObject, gpu_resources: tuple[str, ...]) -> SeenPod | None:
    """Return None for a pod that has not started."""
    metadata, status, node = pod.metadata, pod.status, pod.spec.node_name
    started_at = _to_timestamp(status.start_time)
    if started_at is None and status.phase != "Failed":
        return None
    started_at = started_at or _to_timestamp(metadata.creation_timestamp) or 0
    exits = [
        container.state.terminated for container in status.container_statuses if container.state.terminated
    ]
    restarts = [
        container.last_state.terminated
        for container in status.container_statuses
        if container.last_state.terminated
    ]
    interruptions = [_parse_crash(container, started_at) for container in restarts if container.exit_code]
    ended_at = None
    if status.phase == "Succeeded":
        ended_at = max(
            (_to_timestamp(container.finished_at) or started_at for container in exits), default=None
        )
    elif final_interruption := _find_final_interruption(pod, exits, started_at):
        interruptions.append(final_interruption)
        ended_at = final_interruption.at
    owner = metadata.controller
    workload = metadata.annotations.get("kueue.x-k8s.io/workload")
    interval = PodInterval(
        node,
        pod.spec.count_container_gpus(gpu_resources),
        started_at,
        ended_at,
        frozenset(interruption._replace(node=node) for interruption in interruptions),
    )
    return SeenPod(
        metadata.uid,
        owner.uid if owner else metadata.uid,
        f"{metadata.namespace}/{workload}" if workload else "",
        interval,
    )


def _find_final_interruption(pod: PodObject, exits: list[_Exit], started_at: float) -> Interruption | None:
    metadata, status = pod.metadata, pod.status
    crashes = [_parse_crash(entry, started_at) for entry in exits if entry.exit_code]
    deleted_at = _to_timestamp(metadata.deletion_timestamp)
    if deleted_at is None and status.phase != "Failed":
        return None  # an announced disruption can still be cancelled
    deletion_requested_at = (
        None if deleted_at is None else deleted_at - metadata.deletion_grace_period_seconds
    )
    if (
        crashes
        and deletion_requested_at is not None
        and (first_crash := min(crashes)).at < deletion_requested_at - 1
        and not _find_disruption_condition(status)
    ):
        return first_crash  # it failed before it was deleted
    if target := _find_disruption_condition(status):
        return _parse_disruption(target)._replace(since=started_at)
    changed_at = max(
        (_to_timestamp(entry.last_transition_time) or started_at for entry in status.conditions),
        default=started_at,
    )
    if status.reason in _NODE_REASONS:
        return Interruption(
            min(crashes).at if crashes else changed_at, "failed", "node-lost", status.reason, since=started_at
        )
    if deletion_requested_at is not None:
        return Interruption(
            max(deletion_requested_at, started_at),
            "cancelled",
            reason="its pod was deleted",
            since=started_at,
        )
    return (
        min(crashes)
        if crashes
        else Interruption(changed_at, "failed", reason=status.reason, since=started_at)
    )


def _find_disruption_condition(status: _PodStatus) -> _Condition | None:
    conditions = (
        condition
        for condition in status.conditions
        if condition.type == "DisruptionTarget" and condition.status == "True"
    )
    return next((condition for condition in conditions if condition.reason in _DISRUPTIONS), None)


def _parse_crash(exit_: _Exit, pod_started: float) -> Interruption:
    since = _to_timestamp(exit_.started_at) or pod_started
    sign: Sign = "out-of-memory" if exit_.reason == "OOMKilled" else ""
    reason = f"{exit_.reason[:_MAX_REASON_LENGTH] or 'Error'}, exit code {exit_.exit_code}"
    return Interruption(_to_timestamp(exit_.finished_at) or since, "failed", sign, reason, since=since)


def _to_timestamp(value: datetime | None) -> float | None:
    """Return None for the epoch, which is the time of a container that never started."""
    return (value.timestamp() or None) if value else None
