"""Checkpoint requests as a word in a job's comment, and as the signal that the comment names."""

import re
from collections.abc import Awaitable, Callable

from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.node_cache import require_same_cordon
from burnwarden.connectors.slurm.controller import Controller, JobRecord
from burnwarden.domain.hostlists import expand_hostlist
from burnwarden.domain.incidents.checkpoints import OPT_IN_KEY, REQUEST_KEY, SIGNAL_KEY, CheckpointJob
from burnwarden.domain.nodes.fleet import Node

_SIGNAL_NAMES = ("USR1", "USR2", "TERM", "INT", "HUP", "QUIT", "URG")
_REQUEST_WORD = re.compile(rf" ?{REQUEST_KEY}=[\w:.+-]*")


class SlurmCheckpoints:
    def __init__(self, controller: Controller, refresh_node: Callable[[str], Awaitable[Node | None]]) -> None:
        self._controller = controller
        self._refresh_node = refresh_node

    async def list_jobs(self, node: Node) -> list[CheckpointJob]:
        jobs = {
            record.id: CheckpointJob(
                workload=record.to_workload(),
                node_names=frozenset(expand_hostlist(record.hostlist)),
                signal=_find_setting(record.comment, SIGNAL_KEY),
                published_request=_find_setting(record.comment, REQUEST_KEY),
                is_ending=record.ending,
            )
            for record in await self._controller.list_jobs(node.name)
            if _find_setting(record.comment, OPT_IN_KEY).lower() == "true"
        }
        return list(jobs.values())

    async def publish_request(self, node: Node, job: CheckpointJob, request: str) -> None:
        if record := await self._recheck_job(node, job):
            comment = f"{_REQUEST_WORD.sub('', record.comment)} {REQUEST_KEY}={request}"
            await self._controller.set_comment(record.id, comment)

    async def send_signal(self, node: Node, job: CheckpointJob) -> None:
        signal = job.signal.upper()
        name = signal.removeprefix("B:").removeprefix("SIG")
        if name not in _SIGNAL_NAMES:
            raise PermanentError(
                f"{SIGNAL_KEY} is {job.signal[:40]!r}; use one of {', '.join(_SIGNAL_NAMES)}"
            )
        if record := await self._recheck_job(node, job):
            await self._controller.send_signal(record.id, name, is_batch_only=signal.startswith("B:"))

    async def clear_request(self, job_id: str) -> None:
        comment = await self._controller.read_comment(job_id)
        if _REQUEST_WORD.search(comment):
            await self._controller.set_comment(job_id, _REQUEST_WORD.sub("", comment))

    async def evict_job(self, node: Node, job: CheckpointJob) -> list[str]:
        if record := await self._recheck_job(node, job):
            await self._controller.stop(record)
        return []

    async def _recheck_job(self, node: Node, job: CheckpointJob) -> JobRecord | None:
        """Return the job if it still runs on `node`. After a requeue, the same ID runs on other nodes."""
        records = await self._controller.list_jobs(node.name)
        require_same_cordon(node, await self._refresh_node(node.name))
        return next((record for record in records if record.id == job.id and not record.ending), None)


def _find_setting(comment: str, key: str) -> str:
    """Return the value of `key=value` in `comment`, or an empty string."""
    match = re.search(rf"""(?<![\w/.-]){key}=["']?([\w:.+-]*)""", comment)
    return match[1] if match else ""
