"""The interface through which a drain requests a job's checkpoint and then evicts that job."""

from typing import Protocol

from burnwarden.domain.incidents.checkpoints import CheckpointJob
from burnwarden.domain.nodes.fleet import Node


class CheckpointConnector(Protocol):
    """Raises only `ConnectorError`.

    A write that takes a `node` reads it again first, and raises `ConflictError` if its cordon has changed.
    """

    async def list_jobs(self, node: Node) -> list[CheckpointJob]:
        """Return the jobs on `node` that have opted in."""

    async def publish_request(self, node: Node, job: CheckpointJob, request: str) -> None:
        """Store `request` where every process of `job` can read it. Idempotent."""

    async def send_signal(self, node: Node, job: CheckpointJob) -> None:
        """Send `job.signal`. Raise `PermanentError` if the cluster cannot send that signal."""

    async def clear_request(self, job_id: str) -> None:
        """Remove the request. It is no error if the job or the request does not exist."""

    async def evict_job(self, node: Node, job: CheckpointJob) -> list[str]:
        """Evict only `job` from `node`. Return a message for each rejected eviction."""
