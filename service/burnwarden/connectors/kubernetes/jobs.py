"""Watches top-level jobs and their pods, and reports each run that terminates.

A pod belongs to the Kueue Workload of any of its owners, or else to its highest watched owner.
Deleted pods are retained until their job is deleted, because they identify the job's nodes.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from typing import NamedTuple

import structlog

from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.kubernetes.client import (
    Client,
    NotFoundError,
    RequestRejectedError,
    WatchChanged,
    WatchListed,
)
from burnwarden.connectors.kubernetes.job_objects import (
    JobObject,
    PodObject,
    SeenJob,
    SeenPod,
    read_job,
    read_pod,
)
from burnwarden.connectors.kubernetes.objects import TASK_LABEL, ApiStruct
from burnwarden.connectors.kubernetes.workloads import Member, PodCache
from burnwarden.domain.jobs.pod_intervals import Interruption, Job, PodInterval, list_terminations
from burnwarden.domain.jobs.runs import RunTermination

# Watched if the cluster serves them.
_OPTIONAL_KINDS = (
    ("kueue.x-k8s.io", "Workload"),
    ("jobset.x-k8s.io", "JobSet"),
    ("kubeflow.org", "PyTorchJob"),
    ("kubeflow.org", "MPIJob"),
)
_DISCOVERY_INTERVAL_SECONDS = 60.0
_DELETED_RETENTION_SECONDS = (
    60.0  # a deleted object is retained until the events of related objects have arrived
)
_MAX_OWNER_DEPTH = 5
_WITHOUT_TASKS = f"!{TASK_LABEL}"
log = structlog.get_logger()


class _Version(ApiStruct, frozen=True):
    group_version: str


class _Group(ApiStruct, frozen=True):
    versions: tuple[_Version, ...] = ()  # the preferred one first


class _ParsedPod(NamedTuple):
    uid: str
    started_pod: SeenPod | None
    member: Member | None


class JobWatch:
    def __init__(self, client: Client, gpu_resources: tuple[str, ...], pod_cache: PodCache) -> None:
        self._pod_cache = pod_cache
        self._client, self._gpu_resources = client, gpu_resources
        self._on_change: Callable[[], None] = lambda: None
        self._unlisted_kinds = {"Pod", "Job", *(kind for _, kind in _OPTIONAL_KINDS)}
        self._objects: dict[str, dict[str, SeenJob]] = defaultdict(dict)  # by kind and own uid
        self._pods: dict[str, SeenPod] = {}
        self._deleted_at: dict[str, float] = {}  # when each deletion was observed, by uid
        self._dirty: set[str] = set()  # the uids of changed objects
        self._reported: dict[str, list[RunTermination]] = {}
        self._pruned_at = time.monotonic()

    @property
    def synced(self) -> bool:
        return not self._unlisted_kinds

    async def run(self, changed: Callable[[], None], pod_changed: Callable[[str], None]) -> None:
        self._on_change = changed
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch_pods(pod_changed))
                tasks.create_task(self._watch_kind("/apis/batch/v1/jobs", "Job"))
                for group, kind in _OPTIONAL_KINDS:
                    tasks.create_task(self._watch_kind_if_served(group, kind))
        finally:
            self._pod_cache.invalidate()

    def pop_terminations(self) -> list[RunTermination]:
        if not self._dirty and time.monotonic() < self._pruned_at + _DELETED_RETENTION_SECONDS:
            return []
        owners = _OwnerIndex(self._objects)
        dirty = {owners.find_root(uid) for uid in self._dirty}
        members: dict[str | None, list[SeenPod]] = defaultdict(list)
        for pod in self._pods.values():
            root = owners.roots_by_workload.get(pod.workload) or owners.find_root(pod.owner)
            members[root].append(pod)
            if pod.uid in self._dirty:
                dirty.add(root)
        self._dirty = set()
        terminations: list[RunTermination] = []
        for root in filter(None, dirty):
            reported = self._reported.get(root, [])
            self._reported[root] = list_terminations(owners.jobs[root], [pod.stay for pod in members[root]])
            terminations += [
                termination for termination in self._reported[root] if termination not in reported
            ]
        self._prune_deleted(owners, members)
        return terminations

    def _prune_deleted(self, owners: _OwnerIndex, members: dict[str | None, list[SeenPod]]) -> None:
        self._pruned_at = time.monotonic()
        cutoff = self._pruned_at - _DELETED_RETENTION_SECONDS
        expired_uids = {uid for uid, deleted_at in self._deleted_at.items() if deleted_at < cutoff}
        for objects in self._objects.values():
            for uid in expired_uids & objects.keys():
                # A JobSet's earlier Jobs link their pods to it, so they are retained while it exists.
                if (
                    (root := owners.find_root(uid)) is None
                    or root == uid
                    or root in expired_uids
                    or objects[uid].workload
                ):
                    del objects[uid], self._deleted_at[uid]
        for pod in members[None]:
            if pod.uid in expired_uids:
                del self._pods[pod.uid], self._deleted_at[pod.uid]
        self._reported = {root: reported for root, reported in self._reported.items() if root in owners.jobs}

    async def _watch_pods(self, pod_changed: Callable[[str], None]) -> None:
        def parse_object(pod: PodObject) -> _ParsedPod:
            return _ParsedPod(
                pod.metadata.uid, read_pod(pod, self._gpu_resources), self._pod_cache.build_member(pod)
            )

        async for change in self._client.watch(
            "/api/v1/pods",
            PodObject,
            parse_object,
            fieldSelector="spec.nodeName!=",
            labelSelector=_WITHOUT_TASKS,
        ):
            if isinstance(change, WatchListed):
                self._pod_cache.replace_members(item.member for item in change.items)
                listed_pods = {uid: pod for uid, pod, _ in change.items if pod}
                for uid in self._pods.keys() - listed_pods.keys() - self._deleted_at.keys():
                    self._put_pod(self._pods[uid], deleted=True)
                for pod in listed_pods.values():
                    self._put_pod(pod, deleted=False)
                self._mark_listed("Pod")
            elif isinstance(change, WatchChanged):
                uid, started_pod, member = change.item
                self._pod_cache.update_member(uid, None if change.deleted else member)
                if started_pod:
                    self._put_pod(started_pod, deleted=change.deleted)
                if node_name := started_pod.stay.node if started_pod else member and member.node:
                    pod_changed(node_name)
            else:
                self._pod_cache.invalidate()

    def _put_pod(self, pod: SeenPod, *, deleted: bool) -> None:
        previous = self._pods.get(pod.uid)
        interval = _merge_intervals(previous.stay, pod.stay) if previous else pod.stay
        if deleted:
            self._deleted_at[pod.uid] = time.monotonic()
            interval = interval._replace(ended_at=interval.ended_at or time.time())
        self._pods[pod.uid] = pod._replace(stay=interval)
        if interval.interruptions and (previous is None or previous.stay != interval):
            self._mark_dirty(pod.uid)

    async def _watch_kind(self, path: str, kind: str) -> None:
        """Return when the cluster no longer serves `kind`."""

        def parse_object(job_object: JobObject) -> tuple[str, SeenJob | None]:
            return job_object.metadata.uid, read_job(job_object, kind, self._gpu_resources)

        objects = self._objects[kind]
        async with aclosing(
            self._client.watch(path, JobObject, parse_object, labelSelector=_WITHOUT_TASKS)
        ) as changes:
            async for change in changes:
                if isinstance(change, WatchListed):
                    for uid in objects.keys() - dict(change.items).keys() - self._deleted_at.keys():
                        self._put_job(objects, uid, objects[uid], deleted=True)
                    for uid, observed in change.items:
                        self._put_job(objects, uid, observed, deleted=False)
                    self._mark_listed(kind)
                elif isinstance(change, WatchChanged):
                    self._put_job(objects, *change.item, deleted=change.deleted)
                elif isinstance(change.error, NotFoundError):
                    return

    def _put_job(
        self, objects: dict[str, SeenJob], uid: str, observed: SeenJob | None, *, deleted: bool
    ) -> None:
        if observed is None:
            return
        previous, job = objects.get(uid), observed.job
        if previous:
            job = job._replace(stops=job.stops | previous.job.stops, end=previous.job.end or job.end)
        if deleted:
            self._deleted_at[uid] = time.monotonic()
            job = job._replace(end=job.end or Interruption(int(time.time()), "cancelled", reason="deleted"))
        objects[uid] = observed._replace(job=job)
        if (job.end or job.stops) and objects[uid] != previous:
            self._mark_dirty(uid)

    async def _watch_kind_if_served(self, group: str, kind: str) -> None:
        last_error = ""
        while True:
            try:
                if path := await self._discover_path(group, kind):
                    await self._watch_kind(path, kind)
            except RequestRejectedError as error:
                if last_error != str(error):
                    last_error = str(error)
                    log.warning("cannot watch jobs of this kind", kind=kind, error=last_error)
            except ConnectorError:
                await asyncio.sleep(2)  # the node watch reports a cluster that is down
                continue
            self._mark_listed(kind)
            await asyncio.sleep(_DISCOVERY_INTERVAL_SECONDS)

    async def _discover_path(self, group: str, kind: str) -> str | None:
        api_group = await self._client.get(f"/apis/{group}", _Group)
        for version in api_group.versions if api_group else ():
            path = f"/apis/{version.group_version}/{kind.lower()}s"
            with suppress(NotFoundError):
                await self._client.request("GET", path, ApiStruct, limit=1)
                return path
        return None

    def _mark_listed(self, kind: str) -> None:
        self._unlisted_kinds.discard(kind)
        self._on_change()

    def _mark_dirty(self, uid: str) -> None:
        self._dirty.add(uid)
        self._on_change()


def _merge_intervals(previous: PodInterval, new: PodInterval) -> PodInterval:
    """A pod reports only its last restart, so interruptions accumulate. Its first observed end is final."""
    if previous.ended_at is not None:
        return previous
    return new._replace(interruptions=previous.interruptions | new.interruptions)


class _OwnerIndex:
    """Maps each object's uid to the uid of its top-level job."""

    def __init__(self, objects: dict[str, dict[str, SeenJob]]) -> None:
        self.jobs: dict[str, Job] = {}
        self.roots_by_workload: dict[str, str] = {}  # by the name of its Workload
        self._roots_by_workload_owner: dict[str, str] = {}
        self._parents: dict[str, tuple[str, ...]] = {}
        self._roots: dict[str, str | None] = {}
        for kind, objects_by_uid in objects.items():
            if kind != "Workload":
                self.jobs |= {uid: observed.job for uid, observed in objects_by_uid.items()}
                self._parents |= {uid: observed.parents for uid, observed in objects_by_uid.items()}
        self._add_workloads(objects.get("Workload", {}).items())

    def _add_workloads(self, workloads: Iterable[tuple[str, SeenJob]]) -> None:
        jobs_by_uid = dict(self.jobs)
        for uid, observed in sorted(workloads, key=lambda item: item[1].job.created_at):
            job = observed.job
            # A Workload is recreated when its job is edited, so the job's own status takes precedence.
            if owner := jobs_by_uid.get(job.uid):
                workload_end = job.end if job.end and job.end.outcome != "cancelled" else None
                job = job._replace(end=owner.end or workload_end, created_at=owner.created_at)
            self.jobs[job.uid] = job
            self.roots_by_workload[observed.workload] = job.uid
            self._roots_by_workload_owner |= dict.fromkeys((uid, *observed.parents), job.uid)

    def find_root(self, uid: str) -> str | None:
        if uid not in self._roots:
            self._roots[uid] = self._walk_owners(uid)
        return self._roots[uid]

    def _walk_owners(self, uid: str) -> str | None:
        highest = None
        for _ in range(_MAX_OWNER_DEPTH):
            if uid in self._roots_by_workload_owner:
                return self._roots_by_workload_owner[uid]
            if uid not in self._parents:
                break
            highest = uid
            if not self._parents[uid]:
                break
            uid = self._parents[uid][0]
        return highest
