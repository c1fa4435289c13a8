"""Detect a step of the system clock, and correct everything that the old clock timed."""

import time
from collections.abc import Callable
from functools import partial

import structlog

from burnwarden.domain.incidents.clock_steps import clamp_timer_starts, exclude_step_from_soak
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store.clock_steps import clamp_action_times, find_latest_time
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

log = structlog.get_logger()
_MIN_STEP_SECONDS = 5


class ClockMonitor:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        scheduler: Scheduler,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._scheduler = scheduler
        self._previous_offset = _read_clock_offset()
        self._is_first_check = True

    def start(self, supervisor: TaskSupervisor) -> None:
        supervisor.run_on_wakeup("clock monitor", self.check_clock, poll_seconds=1)

    async def check_clock(self) -> None:
        offset = _read_clock_offset()
        step_seconds = offset - self._previous_offset
        if self._is_first_check:  # the clock may have been stepped back while no replica was running
            async with self._db.read() as connection:
                step_seconds = min(step_seconds, time.time() - await find_latest_time(connection))
        if step_seconds < -_MIN_STEP_SECONDS:
            log.warning("the system clock was stepped back", seconds=round(-step_seconds))
            self._scheduler.reschedule_calendar_jobs()
            await self._correct_stored_times()
        elif step_seconds > _MIN_STEP_SECONDS:
            log.warning("the system clock was stepped forward", seconds=round(step_seconds))
            await self._correct_incidents(
                lambda incident, now: exclude_step_from_soak(incident, step_seconds, now), IncidentKind.NODE
            )
        # Last, so that the next check repeats a correction that failed.
        self._previous_offset, self._is_first_check = offset, False

    async def _correct_stored_times(self) -> None:
        lease_seconds = self._context_provider.settings.outbox.lease
        await self._db.write(lambda connection: clamp_action_times(connection, time.time(), lease_seconds))
        await self._correct_incidents(clamp_timer_starts)

    async def _correct_incidents(
        self, correct: Callable[[Incident, float], None], kind: IncidentKind | None = None
    ) -> None:
        async for page in self._incident_service.iter_live_incidents(kind):
            incident_ids = [incident.id for incident in page]
            await self._incident_service.run_in_transaction(
                partial(UnitOfWork.correct_timers, incident_ids=incident_ids, correct=correct)
            )


def _read_clock_offset() -> float:
    return time.time() - time.monotonic()
