"""The interface to a system that runs tasks on nodes."""

import time
from typing import Protocol

from burnwarden.connectors.errors import PermanentError
from burnwarden.domain.repairs.tasks import TaskRequest, TaskResult

NOT_EXECUTED_EXIT_CODES = (126, 127)  # a shell could not run the command


class TaskExecutor(Protocol):
    """Runs one configured task. Every method raises only `ConnectorError`.

    The caller commits an attempt marker, verifies that the node is cordoned and empty, and then calls
    `start_task`. It enforces the deadline, and calls `clean_up_task` after it has stored the outcome.
    """

    async def start_task(self, request: TaskRequest) -> None:
        """Start the task and return as soon as it is accepted.

        After a `TemporaryError` without `unknown`, nothing has started and the call can be repeated.
        After one with `unknown`, or after a crash during the call, `is_task_started` must be called first.
        A `PermanentError` means that nothing has started and that the task has failed.
        """

    async def is_task_started(self, request: TaskRequest) -> bool:
        """Search for the task. Return False only if it is safe to call `start_task` again."""

    async def wait_for_result(self, request: TaskRequest) -> TaskResult | None:
        """Wait for a started task to end, through any outage, until the caller cancels the call.

        Any replica can call this, also after a restart. Returns None at once if this process cannot
        observe the result, as for a webhook, whose result arrives through the callback.
        """

    async def clean_up_task(self, request: TaskRequest) -> None:
        """Cancel the task if it has not ended, and delete what it created. Idempotent."""

    async def close(self) -> None: ...


def reject_expired_request(request: TaskRequest) -> None:
    if time.time() >= request.deadline:
        raise PermanentError(f"task {request.task} on {request.node} was not started before its deadline")
