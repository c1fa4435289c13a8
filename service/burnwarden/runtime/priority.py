"""Delay low-priority work, for a bounded time, while high-priority operations are in flight."""

import asyncio
import time
from collections.abc import Hashable
from contextlib import suppress


class PriorityGate:
    """Counts the operations in flight, and releases its waiters when the count reaches zero.

    The timeout starts when the count becomes positive, not when a waiter arrives. A continuous stream of
    operations therefore delays other work once, by `timeout_seconds`, and cannot starve it.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._in_flight: set[Hashable] = set()
        self._deadline = 0.0
        self._idle = asyncio.Event()

    def begin_operation(self, key: Hashable) -> None:
        """Count the operation `key` as in flight. A key that is already in flight counts once."""
        if not self._in_flight:
            self._deadline = time.monotonic() + self._timeout_seconds
            self._idle.clear()
        self._in_flight.add(key)

    def end_operation(self, key: Hashable) -> None:
        """A key that is not in flight is ignored."""
        self._in_flight.discard(key)
        if not self._in_flight:
            self._idle.set()

    async def wait_until_idle(self) -> None:
        if self._in_flight and (remaining_seconds := self._deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), remaining_seconds)
