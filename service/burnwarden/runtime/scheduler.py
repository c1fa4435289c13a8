"""Run jobs at fixed intervals or on calendar schedules."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from burnwarden.runtime.supervisor import AsyncTask, TaskSupervisor


class Scheduler:
    """No job runs before `start`."""

    def __init__(
        self,
        supervisor: TaskSupervisor,
        claim_tick: Callable[[str, float], Awaitable[bool]],
        observe_utilisation: Callable[[str, float], None],
    ) -> None:
        """`claim_tick(name, tick)` returns true on one replica only, for each job and interval.

        `observe_utilisation(name, ratio)` receives each run's duration divided by the job's interval.
        """
        self._supervisor = supervisor
        self._claim_tick = claim_tick
        self._observe_utilisation = observe_utilisation
        self._started = asyncio.Event()
        self._calendar = AsyncIOScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )

    def schedule_periodic(
        self, name: str, interval_seconds: float, task: AsyncTask, *, on_every_replica: bool = False
    ) -> asyncio.Task[None]:
        """Run `task` at startup, and then once per interval: on one replica, unless `on_every_replica`.

        Runs on two replicas can still overlap, so `task` must be idempotent. Cancel the result to stop.
        """

        async def run_tick(*, is_first: bool) -> None:
            tick = time.time() // interval_seconds * interval_seconds
            if on_every_replica or await self._claim_tick(name, tick) or is_first:
                started_at = time.monotonic()
                await task()
                self._observe_utilisation(name, (time.monotonic() - started_at) / interval_seconds)

        async def run_forever() -> None:
            await self._started.wait()
            # Intervals use the monotonic clock, so that a step of the system clock stalls no job.
            started_at = time.monotonic()
            await self._supervisor.run_logged(name, partial(run_tick, is_first=True))
            while True:
                await asyncio.sleep(interval_seconds - (time.monotonic() - started_at) % interval_seconds)
                await self._supervisor.run_logged(name, partial(run_tick, is_first=False))

        return self._supervisor.spawn_task(name, run_forever)

    def schedule_calendar(self, name: str, trigger: BaseTrigger, task: AsyncTask) -> None:
        """Run `task` on every replica whenever the APScheduler `trigger` fires."""
        self._calendar.add_job(self._supervisor.run_logged, trigger, (name, task), id=name)

    def remove_calendar_job(self, name: str) -> None:
        if self._calendar.get_job(name):  # it is removed when its trigger has no next time
            self._calendar.remove_job(name)

    def reschedule_calendar_jobs(self) -> None:
        """Recompute each calendar job's next run from the current system time."""
        for job in self._calendar.get_jobs():
            job.reschedule(job.trigger)

    def start(self) -> None:
        self._calendar.start()
        self._started.set()

    def stop(self) -> None:
        """Stop the calendar jobs. The supervisor cancels the periodic jobs."""
        if self._calendar.running:
            self._calendar.pause()
            self._calendar.shutdown(wait=False)
