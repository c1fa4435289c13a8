"""The task operations of the API and the console."""

import hmac

from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.incidents.events import RunTaskCommand, TaskReported
from burnwarden.domain.repairs.tasks import TaskResult
from burnwarden.runtime.batcher import Batcher
from burnwarden.store import tasks
from burnwarden.store.database import Database
from burnwarden.store.tasks import TaskFilter, TaskRecord
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.repairs.credentials import hash_credential
from burnwarden.workflows.repairs.event_batcher import EventBatcher

__all__ = ["TaskFilter", "TaskRecord", "TaskService"]


class TaskService:
    def __init__(self, db: Database, incident_service: IncidentService, commands: OperatorCommands) -> None:
        self._db = db
        self._event_batcher = EventBatcher(incident_service)
        self._task_loader = Batcher(self._load_tasks)
        self._commands = commands

    async def run_task(
        self, name: str, node: str, actor: str, reason: str = "", *, override_guards: bool = True
    ) -> TaskRecord:
        """Cordon `node` if necessary, and queue the task, which starts once the node is empty."""
        command = RunTaskCommand(by=actor, reason=reason, task=name, override_guards=override_guards)
        incident = await self._commands.send_to_node(node, command)
        run = incident.task_runs[-1]
        async with self._db.read() as connection:
            task_id = (await tasks.load_task_ids(connection, [incident.id]))[incident.id, run.number]
        return TaskRecord(task_id, incident.subject, incident.id, run)

    async def record_result(self, task_id: int, result: TaskResult, actor: str) -> TaskRecord:
        """Only the first result before the deadline counts. A later one returns the unchanged task."""
        record = await self.get_task(task_id)
        if not record.run.is_active:
            return record
        event = TaskReported(record.run.number, result, actor)
        incident = await self._event_batcher.apply_event(record.incident_id, event)
        return record._replace(run=next(run for run in incident.task_runs if run.number == event.number))

    async def verify_credential(self, task_id: int, credential: str) -> bool:
        """Whether `credential` was sent with the request that started this task."""
        record = await self._task_loader.submit_item(task_id)
        return record is not None and hmac.compare_digest(
            record.run.credential_hash, hash_credential(credential)
        )

    async def get_task(self, task_id: int) -> TaskRecord:
        if (record := await self._task_loader.submit_item(task_id)) is None:
            raise NotFoundError(f"there is no task {task_id}; `burnwarden task list` lists the runs")
        return record

    async def _load_tasks(self, task_ids: list[int]) -> list[TaskRecord | None]:
        async with self._db.read() as connection:
            records_by_id = await tasks.load_tasks(connection, task_ids)
        return [records_by_id.get(task_id) for task_id in task_ids]

    async def list_tasks(
        self, filters: TaskFilter, before: int | None = None, limit: int = 100
    ) -> tuple[list[TaskRecord], int]:
        async with self._db.read_snapshot() as connection:
            return await tasks.list_tasks(connection, filters, before, limit)
