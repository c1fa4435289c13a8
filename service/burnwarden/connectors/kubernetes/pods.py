"""Lists and evicts the pods of a node that is being drained."""

import time
from collections.abc import Mapping

from msgspec import field

from burnwarden.connectors.errors import ConflictError
from burnwarden.connectors.kubernetes import gpus
from burnwarden.connectors.kubernetes.client import BusyError, Client, NotFoundError, RequestRejectedError
from burnwarden.connectors.kubernetes.objects import TASK_LABEL, ApiStruct, Metadata, Status
from burnwarden.domain.units import format_duration

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
STUCK_AFTER_SECONDS = 60.0  # past the end of the grace period
SLINKY_HOSTNAME_LABEL = "nodeset.slinky.slurm.net/pod-hostname"


class _Resources(ApiStruct, frozen=True):
    limits: Mapping[str, str] = {}  # GPUs cannot be requested without a limit


class _Container(ApiStruct, frozen=True):
    resources: _Resources = field(default_factory=_Resources)


class _ClaimReference(ApiStruct, frozen=True):
    name: str
    resource_claim_name: str = ""


class PodSpec(ApiStruct, frozen=True):
    node_name: str = ""
    restart_policy: str = "Always"
    host_network: bool = False
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resource_claims: tuple[_ClaimReference, ...] = ()

    def count_container_gpus(self, resource_names: tuple[str, ...]) -> int:
        limits = (container.resources.limits for container in self.containers)
        return sum(gpus.count_schedulable_units(limit, resource_names) for limit in limits)


class _Address(ApiStruct, frozen=True):
    ip: str


class StatusCondition(ApiStruct, frozen=True):
    type: str
    status: str = ""


class PodStatus(ApiStruct, frozen=True):
    phase: str = ""
    addresses: tuple[_Address, ...] = field(name="podIPs", default=())
    conditions: tuple[StatusCondition, ...] = ()
    resource_claim_statuses: tuple[_ClaimReference, ...] = ()


class Pod(ApiStruct, frozen=True):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus = PodStatus()

    def __str__(self) -> str:
        return f"pod {self.metadata.namespace}/{self.metadata.name}"

    @property
    def claim_names(self) -> tuple[str, ...]:
        """The pod's ResourceClaims. The name of one that comes from a template is in the status."""
        generated = {claim.name: claim.resource_claim_name for claim in self.status.resource_claim_statuses}
        names = (
            claim.resource_claim_name or generated.get(claim.name, f"{self.metadata.name}/{claim.name}")
            for claim in self.spec.resource_claims
        )
        return tuple(filter(None, names))

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_task(self) -> bool:
        owner = self.metadata.controller
        return (
            TASK_LABEL in self.metadata.labels and owner is not None and owner.name.startswith("burnwarden-")
        )

    @property
    def is_drained_slurm_node(self) -> bool:
        """Whether this is a Slinky worker whose Slurm node accepts no job and runs none."""
        states = {condition.type for condition in self.status.conditions if condition.status == "True"}
        return (
            "SlurmNodeStateDrain" in states
            and "SlurmNodeStateCompleting" not in states
            and not states.isdisjoint(("SlurmNodeStateIdle", "SlurmNodeStateDown"))
        )

    def count_gpus(self, resource_names: tuple[str, ...]) -> int:
        init_counts = (
            gpus.count_schedulable_units(container.resources.limits, resource_names)
            for container in self.spec.init_containers
        )
        return max([self.spec.count_container_gpus(resource_names), *init_counts])


async def list_pods_to_drain(client: Client, node: str) -> list[Pod]:
    """Omit DaemonSet pods, which would be recreated, mirror pods, which cannot be stopped, and task pods."""
    pods: list[Pod] = (
        await client.list("/api/v1/pods", Pod, fieldSelector=f"spec.nodeName={node},{UNFINISHED}")
    ).items
    return [
        pod
        for pod in pods
        if "kubernetes.io/config.mirror" not in pod.metadata.annotations
        and not ((owner := pod.metadata.controller) and owner.kind == "DaemonSet")
        and not pod.is_task
    ]


async def evict_pod(client: Client, pod: Pod) -> str | None:
    """Request the eviction of `pod`. Return the reason if it is blocked, or else None."""
    metadata = pod.metadata
    if metadata.deletion_timestamp:
        if (overdue_seconds := time.time() - metadata.deletion_timestamp.timestamp()) < STUCK_AFTER_SECONDS:
            return None
        blocker = f"finalizer {', '.join(metadata.finalizers)}" if metadata.finalizers else "its kubelet"
        overdue = format_duration(overdue_seconds)
        return f"{pod} is stuck terminating, {overdue} past its grace period: it waits for {blocker}"
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": metadata.name, "namespace": metadata.namespace},
        # A replacement pod with the same name may be on a healthy node.
        "deleteOptions": {"preconditions": {"uid": metadata.uid}},
    }
    path = f"/api/v1/namespaces/{metadata.namespace}/pods/{metadata.name}/eviction"
    try:
        await client.request("POST", path, Status, eviction)
    except NotFoundError, ConflictError:
        return None
    except (BusyError, RequestRejectedError) as error:
        budgets = [
            cause.message for cause in error.status.details.causes if cause.reason == "DisruptionBudget"
        ]
        if isinstance(error, BusyError) and not budgets and "PodDisruptionBudget" not in error.status.message:
            raise
        return f"{pod} cannot be evicted: {'; '.join(budgets) or error.status.message}"
    return None
