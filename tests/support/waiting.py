"""Waits on conditions, so that tests need no sleeps."""

import asyncio
import inspect
import time


def wait_until(condition, timeout=60, *, description="", ignore=(), interval=0.05):
    """Return the first true value of `condition`. Exceptions of the types in `ignore` count as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last_result := condition():
                return last_result
        except ignore as error:
            last_result = error
        _raise_if_timed_out(deadline, condition, description, last_result)
        time.sleep(interval)
        interval = _increase_interval(interval)


async def async_wait_until(condition, timeout=60, *, description="", ignore=(), interval=0.02):
    """As `wait_until`, for a condition that may return an awaitable."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last_result = condition()
            if last_result := (await last_result if inspect.isawaitable(last_result) else last_result):
                return last_result
        except ignore as error:
            last_result = error
        _raise_if_timed_out(deadline, condition, description, last_result)
        await asyncio.sleep(interval)
        interval = _increase_interval(interval)


def _increase_interval(interval):
    # Back off, so that polling does not take CPU time from the process under test.
    return max(interval, min(interval * 1.2, 0.25))


def _raise_if_timed_out(deadline, condition, description, last_result):
    if time.monotonic() > deadline:
        raise AssertionError(
            f"timed out waiting for {description or condition}; last result: {last_result!r}"
        )
