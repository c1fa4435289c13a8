"""Runs a database operation for a public route, with a deadline that a hung server cannot extend."""

import asyncio
from collections.abc import Awaitable, Callable

from burnwarden.domain.errors import UnavailableError

PROBE_TIMEOUT_SECONDS = 3


class DatabaseProbe:
    """Concurrent callers share one run, so a flood of requests uses one connection."""

    def __init__(self, operation: Callable[[], Awaitable[None]]) -> None:
        self._operation = operation
        self._current_run: asyncio.Task[bool] | None = None

    async def run(self) -> bool:
        """Return whether the operation succeeded within PROBE_TIMEOUT_SECONDS."""
        if self._current_run is None or self._current_run.done():
            self._current_run = asyncio.create_task(self._run_with_deadline())
        return await asyncio.shield(self._current_run)

    async def _run_with_deadline(self) -> bool:
        task = asyncio.create_task(self._run_operation())
        await asyncio.wait([task], timeout=PROBE_TIMEOUT_SECONDS)
        # Not awaited: cancelling a statement also waits for the server.
        return not task.cancel() and task.result()

    async def _run_operation(self) -> bool:
        try:
            await self._operation()
        except UnavailableError:
            return False
        return True
