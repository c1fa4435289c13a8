"""Admits queued tasks within the concurrency limits, under a lock that all replicas share."""

import asyncio

from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.events import SystemIncidentRaised, TaskAdmission
from burnwarden.domain.repairs import admissions
from burnwarden.domain.repairs.admissions import STOPPED_REPAIRS
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import incidents, tasks
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import TASKS_CHANNEL, UnitOfWork

_POLL_INTERVAL_SECONDS = 1.0  # for a lost wake-up, changed limits and resumed repairs
_THROTTLE_SECONDS = 0.1  # each pass reads every active task, so a burst of changes shares one


class TaskAdmitter:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        cordon_gate: PriorityGate,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._cordon_gate = cordon_gate

    def start(self, supervisor: TaskSupervisor) -> None:
        supervisor.run_on_wakeup(
            "task admissions",
            self._admit_tasks,
            channels=[TASKS_CHANNEL],
            poll_seconds=_POLL_INTERVAL_SECONDS,
        )

    async def _admit_tasks(self) -> None:
        """Plan without the lock first, because most wake-ups change nothing."""
        await self._cordon_gate.wait_until_idle()
        context = self._context_provider.build_context()
        if self._context_provider.is_standby or not context.tasks:
            return
        async with self._db.read() as connection:
            stop_report, admissions_by_incident_id = await _plan_admissions(connection, context)
        if stop_report or admissions_by_incident_id:
            await self._incident_service.run_in_transaction(_apply_admissions)
        await asyncio.sleep(_THROTTLE_SECONDS)


async def _apply_admissions(unit_of_work: UnitOfWork) -> None:
    await tasks.lock_admissions(unit_of_work.connection)
    stop_report, admissions_by_incident_id = await _plan_admissions(
        unit_of_work.connection, unit_of_work.context
    )
    await unit_of_work.apply_to_incidents(
        {incident_id: [admission] for incident_id, admission in admissions_by_incident_id.items()}
    )
    if stop_report:
        await unit_of_work.apply_to_subjects({STOPPED_REPAIRS: [stop_report]})


async def _plan_admissions(
    connection: Connection, context: DecisionContext
) -> tuple[SystemIncidentRaised | None, dict[int, TaskAdmission]]:
    loaded = (await incidents.load_latest(connection, [STOPPED_REPAIRS.key])).get(STOPPED_REPAIRS.key)
    stop_incident, stop_report = loaded.incident if loaded else None, None
    is_stopped = stop_incident is not None and stop_incident.closed_at is None
    if not is_stopped:
        since = admissions.get_failure_window_start(stop_incident, context)
        stop_report = admissions.plan_stop(await tasks.list_ended_repairs(connection, since), context)
    return stop_report, admissions.plan_task_admissions(
        await tasks.list_active_tasks(connection), context, is_stopped=is_stopped or stop_report is not None
    )
