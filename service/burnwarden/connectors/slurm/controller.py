"""The operations that Burnwarden needs from slurmctld, independent of the transport."""

from typing import Literal, Protocol

from msgspec import Struct

from burnwarden.domain.nodes.fleet import Workload

State = Literal["DRAIN", "UNDRAIN", "RESUME"]


class NodeRecord(Struct, frozen=True, gc=False):
    name: str
    states: frozenset[str]  # the base state and its flags, in capitals
    gres: str
    features: tuple[str, ...]
    partitions: tuple[str, ...]
    addresses: tuple[str, ...]
    reason: str
    reason_by: str
    reason_at: int
    booted_at: int = 0  # 0 until slurmd has registered
    comment: str = ""

    @property
    def has_jobs(self) -> bool:
        return not self.states.isdisjoint(("ALLOCATED", "MIXED", "COMPLETING"))


class JobRecord(Struct, frozen=True):
    id: str  # identifies only this job: `7_3` for an array task, where `7` would be the whole array
    name: str
    user: str
    gpus: int
    nodes: int
    started_at: int
    ending: bool
    requeue: bool
    hostlist: str
    comment: str

    @property
    def description(self) -> str:
        return f"{self.id} ({self.name[:60]}, {self.user})"

    def to_workload(self) -> Workload:
        return Workload("Slurm job", self.description, self.gpus, self.nodes, self.started_at or None)


class Controller(Protocol):
    """Slurm expands host lists and `ALL` wherever a node is named, so callers pass only plain names."""

    async def list_nodes(self, name: str | None = None) -> list[NodeRecord]:
        """Return all nodes, or only the node `name` if it exists."""

    async def update(self, name: str, state: State, reason: str = "") -> None: ...

    async def list_jobs(self, name: str | None = None) -> list[JobRecord]:
        """Return the jobs that have resources allocated on any node, or only on the node `name`."""

    async def stop(self, job: JobRecord) -> None:
        """Requeue `job` if possible, or else cancel it."""

    async def read_comment(self, job_id: str) -> str:
        """Return the job's comment, or an empty string if the job has finished."""

    async def set_comment(self, job_id: str, comment: str) -> None: ...

    async def send_signal(self, job_id: str, signal_name: str, *, is_batch_only: bool) -> None:
        """Signal the job's steps, or with `is_batch_only` only its batch script."""

    async def close(self) -> None: ...


def is_permission_error(message: str) -> bool:
    return "Invalid user id" in message or "Access/permission denied" in message
