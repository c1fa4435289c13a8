"""Finds the top-level workloads that have pods on a node, and their size across the cluster."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from itertools import batched

from cachetools import LRUCache
from msgspec import Struct

from burnwarden.connectors.kubernetes import dra
from burnwarden.connectors.kubernetes.client import Client, RequestRejectedError
from burnwarden.connectors.kubernetes.objects import Metadata, Object, Owner
from burnwarden.connectors.kubernetes.pods import SLINKY_HOSTNAME_LABEL, UNFINISHED, Pod
from burnwarden.domain.incidents.checkpoints import OPT_IN_KEY, REQUEST_KEY, SIGNAL_KEY
from burnwarden.domain.nodes.fleet import Workload

# The (API group, kind) pairs that can be owned by a larger workload.
_NESTED_KINDS = {
    ("batch", "Job"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("jobset.x-k8s.io", "JobSet"),
    ("kubeflow.org", "MPIJob"),
    ("kubeflow.org", "PyTorchJob"),
    ("ray.io", "RayCluster"),
}
# These start independent jobs, so an eviction affects only one of them.
_LAUNCHER_KINDS = ("CronJob", "ScaledJob", "Trial")
_SERVICE_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
_POD_GROUP_KEY = "kueue.x-k8s.io/pod-group-name"
_MAX_OWNER_DEPTH = 5
_SNAPSHOT_TTL_SECONDS = 15.0  # lets the nodes of a failed rack share one listing of a namespace
_MAX_CACHED_OWNERS = 20_000
_MAX_CONCURRENT_OWNER_READS = 8


class Member(Struct, frozen=True, gc=False):
    """The fields of a pod that a namespace snapshot retains."""

    uid: str
    name: str
    namespace: str
    owner: Owner
    node: str
    gpus: int  # without those of its claims
    claim_names: tuple[str, ...]
    created_at: float
    runs_to_completion: bool
    is_terminating: bool
    is_opted_in: bool  # to eviction after a checkpoint
    checkpoint_request: str
    checkpoint_signal: str


class _NamespaceSnapshot(Struct):
    taken_at: float
    owners: dict[str, Owner]  # of every pod, by its uid
    members: dict[Owner, list[Member]]  # those that hold GPUs
    pods: list[Member]
    gpus_by_claim: dict[str, int] = {}
    pods_by_root: dict[Owner, list[Member]] | None = None  # computed on demand

    def count_gpus(self, members: Iterable[Member]) -> int:
        """A shared claim counts once. An unreadable one counts as one GPU, so that a drain waits for it."""
        claim_names: set[str] = set()
        gpu_count = 0
        for member in members:
            gpu_count += member.gpus
            claim_names.update(member.claim_names)
        return gpu_count + sum(self.gpus_by_claim.get(name, 1) for name in claim_names)


class PodCache:
    """The unfinished pods on nodes. The job watch fills it, which saves a rollout a listing of all pods."""

    def __init__(self, gpu_resources: tuple[str, ...]) -> None:
        self._gpu_resources = gpu_resources
        self._members_by_uid: dict[str, Member] | None = None

    def list_members(self) -> list[Member] | None:
        """Return None unless a watch keeps the cache current."""
        return None if self._members_by_uid is None else list(self._members_by_uid.values())

    def build_member(self, pod: Pod) -> Member | None:
        """Return None for a pod that is not cached."""
        member = None if pod.is_finished else _summarize_pod(pod, self._gpu_resources)
        return member if member and member.owner.kind != "DaemonSet" else None

    def replace_members(self, members: Iterable[Member | None]) -> None:
        self._members_by_uid = {member.uid: member for member in members if member}

    def update_member(self, uid: str, member: Member | None) -> None:
        assert self._members_by_uid is not None  # a watch starts with a list
        if member:
            self._members_by_uid[uid] = member
        else:
            self._members_by_uid.pop(uid, None)

    def invalidate(self) -> None:
        self._members_by_uid = None


class WorkloadResolver:
    def __init__(self, client: Client, gpu_resources: tuple[str, ...]) -> None:
        self._client = client
        self._summarize_pod = partial(_summarize_pod, gpu_resources=gpu_resources)
        self.pod_cache = PodCache(gpu_resources)
        self._root_owners = LRUCache[Owner, Owner](_MAX_CACHED_OWNERS)
        self._snapshots: dict[str, _NamespaceSnapshot] = {}
        self._snapshot_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve(self, pods: Iterable[Pod]) -> list[Workload]:
        """Return the workloads of `pods`, in descending order of GPU count."""
        workloads = [
            await self.build_workload(namespace, root, local_members)
            for (namespace, root), local_members in (await self.group_by_job(pods)).items()
        ]
        return sorted(workloads, key=lambda workload: (-workload.gpus, workload.name))

    async def resolve_cluster(self) -> dict[str, list[Workload]]:
        """Return the workloads that hold GPUs, by node name. It lists the cluster's pods at most once."""
        if (all_pods := self.pod_cache.list_members()) is None:
            listing = await self._client.list(
                "/api/v1/pods", Pod, self._summarize_pod, fieldSelector=UNFINISHED
            )
            all_pods = listing.items
        pods_by_namespace: dict[str, list[Member]] = defaultdict(list)
        for member in all_pods:
            if member.node and member.owner.kind != "DaemonSet":
                pods_by_namespace[member.namespace].append(member)
        owners = {(item.namespace, item.owner) for item in all_pods if item.gpus or item.claim_names}
        for chunk in batched(owners, _MAX_CONCURRENT_OWNER_READS, strict=False):
            await asyncio.gather(*(self._find_root_owner(*owner) for owner in chunk))  # fills the cache
        workloads_by_node: dict[str, list[Workload]] = defaultdict(list)
        for namespace, pods in pods_by_namespace.items():
            snapshot = await self._build_snapshot(namespace, pods)
            for root, members in snapshot.members.items():
                workload = _to_workload(namespace, root, members, snapshot.count_gpus(members), members)
                for node in {member.node for member in members}:
                    workloads_by_node[node].append(workload)
                await asyncio.sleep(0)  # a large namespace would otherwise delay a cordon
        return workloads_by_node

    async def group_by_job(self, pods: Iterable[Pod]) -> dict[tuple[str, Owner], list[Member]]:
        """Group `pods` by their namespace and top-level owner."""
        members_by_root: dict[tuple[str, Owner], list[Member]] = defaultdict(list)
        for member in map(self._summarize_pod, pods):
            root = await self._find_root_owner(member.namespace, member.owner)
            if root.kind == "Pod" and root.uid:
                root = await self._find_job_owner(
                    member, await self._load_snapshot(member.namespace, {member.uid})
                )
            members_by_root[member.namespace, root].append(member)
        return members_by_root

    async def group_namespace(self, namespace: str) -> dict[Owner, list[Member]]:
        """Group all unfinished pods of `namespace`, with or without GPUs, by their top-level owner."""
        snapshot = await self._load_snapshot(namespace, set())
        if snapshot.pods_by_root is None:
            pods_by_root: dict[Owner, list[Member]] = {}
            for member in snapshot.pods:
                pods_by_root.setdefault(await self._find_job_owner(member, snapshot), []).append(member)
            snapshot.pods_by_root = pods_by_root
        return snapshot.pods_by_root

    async def list_members(self, namespace: str, root: Owner, local_members: list[Member]) -> list[Member]:
        """Return all pods of the job `root`. `local_members` replace their cached copies."""
        cached_members = (await self.group_namespace(namespace)).get(root, [])
        return list({member.uid: member for member in (*cached_members, *local_members)}.values())

    def invalidate_snapshot(self, namespace: str) -> None:
        self._snapshots.pop(namespace, None)

    async def build_workload(self, namespace: str, root: Owner, local_members: list[Member]) -> Workload:
        members = {member.uid: member for member in local_members}
        # Evicting a head or launcher pod fails its job even without a GPU, unlike a service's replica.
        gpu_count = 0
        if root.kind not in _SERVICE_KINDS or any(
            member.gpus or member.claim_names for member in local_members
        ):
            snapshot = await self._load_snapshot(namespace, set(members))
            members = {member.uid: member for member in snapshot.members.get(root, ())} | members
            gpu_count = snapshot.count_gpus(members.values())
        return _to_workload(namespace, root, members.values(), gpu_count, local_members)

    async def _load_snapshot(self, namespace: str, uids: set[str]) -> _NamespaceSnapshot:
        async with self._snapshot_locks[namespace]:
            cutoff = time.monotonic() - _SNAPSHOT_TTL_SECONDS
            self._snapshots = {
                name: cached for name, cached in self._snapshots.items() if cached.taken_at > cutoff
            }
            if (snapshot := self._snapshots.get(namespace)) and uids <= snapshot.owners.keys():
                return snapshot
            path = f"/api/v1/namespaces/{namespace}/pods"
            listing = await self._client.list(path, Pod, self._summarize_pod, fieldSelector=UNFINISHED)
            snapshot = await self._build_snapshot(namespace, listing.items)
            snapshot.taken_at = time.monotonic()
            self._snapshots[namespace] = snapshot
            return snapshot

    async def _build_snapshot(self, namespace: str, pods: list[Member]) -> _NamespaceSnapshot:
        snapshot = _NamespaceSnapshot(0, {member.uid: member.owner for member in pods}, {}, pods)
        if any(member.claim_names for member in pods):
            snapshot.gpus_by_claim = await dra.list_claimed_gpus(self._client, namespace)
        for member in pods:
            if member.node and snapshot.count_gpus([member]):
                snapshot.members.setdefault(await self._find_job_owner(member, snapshot), []).append(member)
        return snapshot

    async def _find_job_owner(self, member: Member, snapshot: _NamespaceSnapshot) -> Owner:
        """Also follow pod owners: a Spark driver's executors belong to the driver's job."""
        root = await self._find_root_owner(member.namespace, member.owner)
        leader = snapshot.owners.get(root.uid)
        return await self._find_root_owner(member.namespace, leader) if leader else root

    async def _find_root_owner(self, namespace: str, owner: Owner, depth: int = 0) -> Owner:
        """Return the top-level owner of `owner`, or the highest one that can be read."""
        if (
            owner.api_version.partition("/")[0],
            owner.kind,
        ) not in _NESTED_KINDS or depth == _MAX_OWNER_DEPTH:
            return owner
        if root := self._root_owners.get(owner):
            return root
        try:
            owner_object = await self._client.get(build_owner_path(namespace, owner), Object)
        except RequestRejectedError:
            return owner
        parent = (
            owner_object.metadata.controller
            if owner_object and owner_object.metadata.uid == owner.uid
            else None
        )
        root = (
            await self._find_root_owner(namespace, parent, depth + 1)
            if parent and parent.kind not in _LAUNCHER_KINDS
            else owner
        )
        self._root_owners[owner] = root
        return root


def _summarize_pod(pod: Pod, gpu_resources: tuple[str, ...]) -> Member:
    metadata = pod.metadata
    group = metadata.annotations.get(_POD_GROUP_KEY) or metadata.labels.get(_POD_GROUP_KEY)
    default_owner = Owner("v1", "PodGroup", group) if group else Owner("v1", "Pod", metadata.name)
    owner = metadata.controller or default_owner
    if owner.api_version.startswith("slinky.slurm.net/"):
        # The pods of a NodeSet are independent Slurm nodes, not parts of one job.
        owner = Owner("v1", "SlurmNode", metadata.labels.get(SLINKY_HOSTNAME_LABEL) or metadata.name)
    # A Slinky worker never exits, so its GPUs count only until Slurm has drained it.
    is_idle = pod.is_drained_slurm_node
    return Member(
        uid=metadata.uid,
        name=metadata.name,
        namespace=metadata.namespace,
        owner=owner,
        node=pod.spec.node_name,
        gpus=0 if is_idle else pod.count_gpus(gpu_resources),
        claim_names=() if is_idle else pod.claim_names,
        created_at=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0,
        runs_to_completion=pod.spec.restart_policy != "Always",
        is_terminating=metadata.deletion_timestamp is not None,
        is_opted_in=is_opted_in(metadata),
        checkpoint_request=metadata.annotations.get(REQUEST_KEY, ""),
        checkpoint_signal=metadata.annotations.get(SIGNAL_KEY, ""),
    )


def get_workload_kind(owner: Owner) -> str:
    return "VolcanoJob" if owner.api_version.startswith("batch.volcano.sh/") else owner.kind


def build_owner_path(namespace: str, owner: Owner) -> str:
    return f"/apis/{owner.api_version}/namespaces/{namespace}/{owner.kind.lower()}s/{owner.name}"


def is_opted_in(metadata: Metadata) -> bool:
    return metadata.annotations.get(OPT_IN_KEY, "").strip().lower() == "true"


def _to_workload(
    namespace: str, root: Owner, members: Collection[Member], gpu_count: int, local_members: Iterable[Member]
) -> Workload:
    return Workload(
        kind=get_workload_kind(root),
        name=f"{namespace}/{root.name}",
        gpus=gpu_count,
        nodes=len({member.node for member in members}),
        started_at=min(member.created_at for member in members),
        batch=root.kind.endswith(("Job", "JobSet"))
        or any(member.runs_to_completion for member in local_members),
    )
