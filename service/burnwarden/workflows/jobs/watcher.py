"""Record the job terminations that the cluster watch reports. Every replica does, and duplicates merge."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import structlog

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.jobs import runs
from burnwarden.domain.jobs.runs import RunTermination
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.workflows.jobs.recorder import JobRecorder

_BATCH_DELAY_SECONDS = 1.0  # a job, its Workload and its pods arrive on separate streams
_BATCH_SIZE = 200
log = structlog.get_logger()


class Watch(Protocol):
    @property
    def synced(self) -> bool: ...

    def run(
        self, changed: Callable[[], None], pod_changed: Callable[[str], None]
    ) -> Coroutine[Any, Any, None]:
        """`pod_changed` is called with the node's name for each change of a started pod."""

    def pop_terminations(self) -> list[RunTermination]:
        """Return the runs that have ended or changed since the last call."""


class JobWatcher:
    def __init__(self, watch: Watch, recorder: JobRecorder) -> None:
        self._watch, self._recorder = watch, recorder
        self._watched_since: float | None = None
        self._unsaved: list[RunTermination] = []

    def start(self, supervisor: TaskSupervisor, pod_changed: Callable[[str], None]) -> None:
        wakeup = supervisor.run_on_wakeup("job ends", self._record_terminations, poll_seconds=10)
        supervisor.run_with_restart("job watch", lambda: self._watch.run(wakeup.set, pod_changed))

    async def _record_terminations(self) -> None:
        await asyncio.sleep(_BATCH_DELAY_SECONDS)
        if not self._watch.synced:
            return
        if self._watched_since is None:
            self._watched_since = await self._recorder.begin_watching()
        # The older jobs that remain in a cluster are a biased sample, and no faults were recorded for them.
        earliest = max(
            self._watched_since - 10 * _BATCH_DELAY_SECONDS, time.time() - runs.RETRY_WINDOW_SECONDS
        )
        self._unsaved += [
            termination
            for termination in self._watch.pop_terminations()
            if termination.ended_at >= earliest and _is_valid(termination)
        ]
        while batch := self._unsaved[:_BATCH_SIZE]:
            await self._recorder.record(batch)
            del self._unsaved[: len(batch)]


def _is_valid(termination: RunTermination) -> bool:
    try:
        runs.validate_termination(termination, time.time())
    except InvalidError as error:
        log.warning("a job's end was not recorded", job=termination.job, cause=str(error))
        return False
    return True
