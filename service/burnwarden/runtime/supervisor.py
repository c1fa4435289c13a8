"""Run background tasks, log their failures, and cancel them at shutdown."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import structlog

log = structlog.get_logger()
_RESTART_DELAY_SECONDS = 1.0

type AsyncTask = Callable[[], Awaitable[object]]


class TaskSupervisor:
    def __init__(
        self,
        subscribe: Callable[[str, Callable[[], None]], object],
        transient_errors: tuple[type[Exception], ...] = (),
    ) -> None:
        """`subscribe(channel, callback)` registers a callback for a wake-up channel.

        Exceptions in `transient_errors` are logged as warnings, without a traceback.
        """
        self._subscribe = subscribe
        self._transient_errors = transient_errors
        self._tasks: set[asyncio.Task[None]] = set()
        self._shutdown_hooks: list[AsyncTask] = []

    async def run_logged(self, name: str, task: AsyncTask) -> bool:
        """Await `task` and return whether it succeeded. An exception is logged and not propagated."""
        try:
            await task()
        except self._transient_errors as error:
            log.warning("background task failed and will be retried", work=name, error=str(error))
        except Exception:
            log.exception("background task failed", work=name)
        else:
            return True
        return False

    def spawn_task(self, name: str, task: AsyncTask) -> asyncio.Task[None]:
        """Run `task` once in the background, until it returns or the supervisor stops."""

        async def run_once() -> None:
            await self.run_logged(name, task)

        running_task = asyncio.create_task(run_once(), name=name)
        self._tasks.add(running_task)
        running_task.add_done_callback(self._tasks.discard)
        return running_task

    def run_with_restart(self, name: str, task: AsyncTask) -> None:
        """Run `task` in the background, and restart it after each failure until it succeeds."""

        async def run_until_success() -> None:
            while not await self.run_logged(name, task):
                await asyncio.sleep(_RESTART_DELAY_SECONDS)

        self.spawn_task(name, run_until_success)

    def run_on_wakeup(
        self,
        name: str,
        task: AsyncTask,
        *,
        channels: Sequence[str] = (),
        poll_seconds: float,
        is_finished: Callable[[], bool] = lambda: False,
    ) -> asyncio.Event:
        """Run `task` now, and again `poll_seconds` after each run, until `is_finished` returns true.

        It runs earlier if one of `channels` is notified or the returned event is set.
        """
        wakeup = asyncio.Event()
        for channel in channels:
            self._subscribe(channel, wakeup.set)

        async def run_forever() -> None:
            while not is_finished():
                wakeup.clear()
                if not await self.run_logged(name, task):
                    await asyncio.sleep(min(poll_seconds, _RESTART_DELAY_SECONDS))
                    continue
                poll_timer = asyncio.get_running_loop().call_later(poll_seconds, wakeup.set)
                await wakeup.wait()
                poll_timer.cancel()

        self.spawn_task(name, run_forever)
        return wakeup

    def add_shutdown_hook(self, hook: AsyncTask) -> None:
        """`stop` awaits all hooks concurrently, before it cancels the background tasks."""
        self._shutdown_hooks.append(hook)

    async def stop(self) -> None:
        await asyncio.gather(*(self.run_logged("stop", hook) for hook in self._shutdown_hooks))
        # A cancellation is lost if an `asyncio.timeout` expires at the same moment, so it is repeated.
        while self._tasks:
            for running_task in self._tasks:
                running_task.cancel()
            await asyncio.wait(self._tasks, timeout=1)
