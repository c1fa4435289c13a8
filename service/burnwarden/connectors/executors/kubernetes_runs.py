"""Labels the objects of a task's run, and waits for their changes with one watch for each collection."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import structlog

from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.executors.parameters import compute_run_key
from burnwarden.connectors.kubernetes.client import Client, WatchChanged, WatchListed
from burnwarden.connectors.kubernetes.objects import TASK_LABEL, ApiStruct, Object
from burnwarden.domain.repairs.tasks import TaskRequest, TaskResult

RUN_LABEL = "burnwarden/task-run"
_RETRY_DELAY_SECONDS = 1.0
_RESYNC_INTERVAL_SECONDS = 60.0  # finds the result even if watching is forbidden
log = structlog.get_logger()


class Condition(ApiStruct, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (f"{self.type}={self.status}", self.reason, self.message)))


def build_object_name(request: TaskRequest) -> str:
    """The same name for every attempt to start a run, so that the API server rejects a second object."""
    task = request.task.lower().replace("_", "-").replace(".", "-")[:24]
    return f"burnwarden-{task}-{compute_run_key(request)}"


def build_run_metadata(request: TaskRequest) -> dict[str, Any]:
    return {
        "labels": {TASK_LABEL: request.task, RUN_LABEL: compute_run_key(request)},
        "annotations": {"burnwarden/task-id": request.id, "burnwarden/task-node": request.node},
    }


class RunWatcher:
    """The watches start with the first wait, and end with `close`."""

    def __init__(self, client: Client, task_name: str) -> None:
        self._client, self._task_name = client, task_name
        self._watches_by_path: dict[str, asyncio.Task[None]] = {}
        self._events_by_run_key: dict[str, set[asyncio.Event]] = defaultdict(set)

    def watch_collections(self, paths: Sequence[str]) -> None:
        for path in paths:
            if path not in self._watches_by_path:
                self._watches_by_path[path] = asyncio.create_task(self._watch_collection(path))

    async def wait_for_result(
        self, request: TaskRequest, read_result: Callable[[TaskRequest], Awaitable[TaskResult | None]]
    ) -> TaskResult:
        """Call `read_result` now and after each change to the run's objects, until it returns a result."""
        run_key, changed, last_error = compute_run_key(request), asyncio.Event(), ""
        self._events_by_run_key[run_key].add(changed)
        try:
            while True:
                changed.clear()
                timeout = _RESYNC_INTERVAL_SECONDS
                try:
                    if result := await read_result(request):
                        return result
                except ConnectorError as error:
                    timeout = _RETRY_DELAY_SECONDS
                    if last_error != (last_error := str(error)):
                        log.warning("cannot read a task's result", task_id=request.id, error=last_error)
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), timeout)
        finally:
            self._events_by_run_key[run_key].remove(changed)
            if not self._events_by_run_key[run_key]:
                del self._events_by_run_key[run_key]

    async def close(self) -> None:
        for watch in self._watches_by_path.values():
            watch.cancel()
        await asyncio.gather(*self._watches_by_path.values(), return_exceptions=True)
        self._watches_by_path.clear()

    async def _watch_collection(self, path: str) -> None:
        def get_run_key(item: Object) -> str:
            return item.metadata.labels.get(RUN_LABEL, "")

        selector = f"{TASK_LABEL}={self._task_name}"
        async for change in self._client.watch(path, Object, get_run_key, labelSelector=selector):
            if isinstance(change, WatchChanged):
                self._notify_waiters([change.item])
            elif isinstance(change, WatchListed):  # any run may have changed while there was no watch
                self._notify_waiters(list(self._events_by_run_key))

    def _notify_waiters(self, run_keys: Sequence[str]) -> None:
        for run_key in run_keys:
            for event in self._events_by_run_key.get(run_key, ()):
                event.set()
