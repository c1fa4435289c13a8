"""Checkpoint requests as an annotation on every pod of a job, which the downward API shows in a file."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import batched

from burnwarden.connectors.errors import ConflictError, PermanentError
from burnwarden.connectors.kubernetes import pods
from burnwarden.connectors.kubernetes.client import Client, NotFoundError, RequestRejectedError
from burnwarden.connectors.kubernetes.objects import Metadata, Object, Owner
from burnwarden.connectors.kubernetes.workloads import (
    Member,
    WorkloadResolver,
    build_owner_path,
    get_workload_kind,
    is_opted_in,
)
from burnwarden.connectors.node_cache import require_same_cordon
from burnwarden.domain.incidents.checkpoints import REQUEST_KEY, SIGNAL_KEY, CheckpointJob
from burnwarden.domain.nodes.fleet import Node

_MAX_CONCURRENT_PATCHES = 16
_SIGNAL_WARNING = (
    f"Its annotation {SIGNAL_KEY} has no effect, because Kubernetes has no API that signals a pod: "
    f"the job must read the annotation {REQUEST_KEY}"
)


class KubernetesCheckpoints:
    def __init__(
        self,
        client: Client,
        resolver: WorkloadResolver,
        refresh_node: Callable[[str], Awaitable[Node | None]],
    ) -> None:
        self._client = client
        self._resolver = resolver
        self._refresh_node = refresh_node

    async def list_jobs(self, node: Node) -> list[CheckpointJob]:
        jobs = []
        node_pods = await pods.list_pods_to_drain(self._client, node.name)
        for (namespace, root), local_members in (await self._resolver.group_by_job(node_pods)).items():
            workload = await self._resolver.build_workload(namespace, root, local_members)
            if not (workload.batch or workload.gpus):
                continue  # a waiting drain ignores it
            members = await self._resolver.list_members(namespace, root, local_members)
            owners = {root, *(member.owner for member in local_members)}
            owner_metadata = await self._read_owner_metadata(namespace, owners)
            if any(member.is_opted_in for member in members) or any(map(is_opted_in, owner_metadata)):
                names_signal = any(member.checkpoint_signal for member in members) or any(
                    metadata.annotations.get(SIGNAL_KEY) for metadata in owner_metadata
                )
                requests = {member.checkpoint_request for member in members}
                job = CheckpointJob(
                    workload=workload,
                    node_names=frozenset(member.node for member in members),
                    published_request=requests.pop() if len(requests) == 1 else "",
                    warning=_SIGNAL_WARNING if names_signal else "",
                    is_ending=all(member.is_terminating for member in local_members),
                )
                jobs.append(job)
        return jobs

    async def publish_request(self, node: Node, job: CheckpointJob, request: str) -> None:
        members = await self._list_current_members(job.id)
        require_same_cordon(node, await self._refresh_node(node.name))
        await self._annotate_pods([pod for pod in members if pod.checkpoint_request != request], request)

    async def send_signal(self, node: Node, job: CheckpointJob) -> None:
        raise PermanentError("Kubernetes has no API that signals a pod")

    async def clear_request(self, job_id: str) -> None:
        members = await self._list_current_members(job_id)
        await self._annotate_pods([member for member in members if member.checkpoint_request], None)

    async def evict_job(self, node: Node, job: CheckpointJob) -> list[str]:
        node_pods = await pods.list_pods_to_drain(self._client, node.name)
        uids = {
            member.uid
            for (namespace, root), members in (await self._resolver.group_by_job(node_pods)).items()
            if (f"{namespace}/{root.name}", get_workload_kind(root)) == (job.id, job.workload.kind)
            for member in members
        }
        require_same_cordon(node, await self._refresh_node(node.name))
        job_pods = (pod for pod in node_pods if pod.metadata.uid in uids)
        return [rejection for pod in job_pods if (rejection := await pods.evict_pod(self._client, pod))]

    async def _read_owner_metadata(self, namespace: str, owners: set[Owner]) -> list[Metadata]:
        """An owner that may not be read is omitted, so it counts as not opted in."""
        owner_objects = []
        for owner in owners:
            if owner.uid and "/" in owner.api_version:
                with suppress(RequestRejectedError):
                    owner_objects.append(await self._client.get(build_owner_path(namespace, owner), Object))
        return [owner_object.metadata for owner_object in owner_objects if owner_object]

    async def _list_current_members(self, job_id: str) -> list[Member]:
        namespace, _, name = job_id.partition("/")
        self._resolver.invalidate_snapshot(namespace)
        members_by_root = await self._resolver.group_namespace(namespace)
        return [
            member for root, members in members_by_root.items() if root.name == name for member in members
        ]

    async def _annotate_pods(self, members: Sequence[Member], request: str | None) -> None:
        try:
            for batch in batched(members, _MAX_CONCURRENT_PATCHES, strict=False):
                await asyncio.gather(*(self._annotate_pod(member, request) for member in batch))
        finally:
            if members:
                self._resolver.invalidate_snapshot(members[0].namespace)

    async def _annotate_pod(self, member: Member, request: str | None) -> None:
        # With the uid, the API server rejects the patch for a replacement pod of the same name.
        patch = {"metadata": {"uid": member.uid, "annotations": {REQUEST_KEY: request}}}
        path = f"/api/v1/namespaces/{member.namespace}/pods/{member.name}"
        try:
            await self._client.request("PATCH", path, Object, patch)
        except NotFoundError, ConflictError:
            return
