"""The `tasks` table: a copy of each task run in the incidents, for lists and for the concurrency limits."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import bindparam, func, select, text

from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.repairs.admissions import ActiveTask, EndedRepair
from burnwarden.domain.repairs.model import RepairOrigin, RepairStage, TaskRun, TaskState
from burnwarden.domain.repairs.tasks import GPU_RESET, REBOOT, TaskOutcome
from burnwarden.store import dialect
from burnwarden.store.codec import Codec
from burnwarden.store.database import Connection
from burnwarden.store.task_tables import tasks
from burnwarden.store.undecodable import decode_row

CODEC = Codec("task_run", TaskRun)
_c = tasks.c
_UNFINISHED = text("tasks.finished_at IS NULL")  # repeats the condition of the partial index
_RECORDS = select(_c.id, _c.node, _c.incident_id, _c.run)
_UPDATE = tasks.update().where(
    _c.incident_id == bindparam("key_incident_id"), _c.number == bindparam("key_number")
)


class TaskRecord(NamedTuple):
    id: int
    node: str
    incident_id: int
    run: TaskRun


class TaskFilter(Struct, kw_only=True):
    node: str | None = None
    task: str | None = None
    state: TaskState | None = None
    outcome: TaskOutcome | None = None
    incident_id: int | None = None


async def save_runs(connection: Connection, decisions: Iterable[Decision]) -> None:
    """Updates come first, because a node can have only one unfinished run."""
    new_rows, updated_rows = [], []
    for decision in decisions:
        incident = decision.incident
        for number, run in decision.task_runs.items():
            if number in decision.new_task_numbers:
                key = {"incident_id": incident.id, "number": number, "node": incident.subject}
                new_rows.append(key | _build_values(run))
            else:
                updated_rows.append(
                    {"key_incident_id": incident.id, "key_number": number} | _build_values(run)
                )
    if updated_rows:
        await connection.execute(_UPDATE, updated_rows)
    if new_rows:
        await connection.execute(tasks.insert(), new_rows)


def _build_values(run: TaskRun) -> dict[str, Any]:
    return {
        "task": run.task,
        "origin": run.origin,
        "stage": run.stage,
        "state": run.state,
        "outcome": run.outcome,
        "ready": run.is_ready,
        "blocked_reason": run.blocked_reason,
        "requested_at": run.requested_at,
        "started_at": run.started_at,
        "finished_at": run.finished_at,
        "repair_outcome": run.repair_outcome,
        "repair_ended_at": run.repair_ended_at,
        "run": CODEC.encode(run),
    }


def _decode_records(rows: Iterable[Sequence[Any]]) -> list[TaskRecord]:
    return [
        TaskRecord(task_id, node, incident_id, run)
        for task_id, node, incident_id, data in rows
        if (run := decode_row(CODEC, tasks.name, task_id, data)) is not None
    ]


async def load_tasks(connection: Connection, task_ids: Collection[int]) -> dict[int, TaskRecord]:
    query = _RECORDS.where(dialect.build_in_clause(connection, _c.id, task_ids))
    return {record.id: record for record in _decode_records(await connection.execute(query))}


async def load_task_ids(connection: Connection, incident_ids: Collection[int]) -> dict[tuple[int, int], int]:
    """Return the ID of each run of `incident_ids`, by incident ID and run number."""
    query = select(_c.incident_id, _c.number, _c.id)
    rows = await connection.execute(
        query.where(dialect.build_in_clause(connection, _c.incident_id, incident_ids))
    )
    return {(incident_id, number): task_id for incident_id, number, task_id in rows}


async def list_tasks(
    connection: Connection, filters: TaskFilter, before: int | None, limit: int
) -> tuple[list[TaskRecord], int]:
    """Return one page, newest first, and the number of all matching tasks."""
    conditions = dialect.build_equality_conditions(
        {
            _c.node: filters.node,
            _c.task: filters.task,
            _c.state: filters.state,
            _c.outcome: filters.outcome,
            _c.incident_id: filters.incident_id,
        }
    )
    total = await connection.scalar(select(func.count()).select_from(tasks).where(*conditions))
    if before is not None:
        conditions.append(_c.id < before)
    rows = await connection.execute(_RECORDS.where(*conditions).order_by(_c.id.desc()).limit(limit))
    return _decode_records(rows), total or 0


async def lock_admissions(connection: Connection) -> None:
    """Serialize admissions across replicas, until this transaction ends."""
    await dialect.acquire_lock(connection, "task admissions")


async def list_active_tasks(connection: Connection) -> list[ActiveTask]:
    query = select(_c.incident_id, _c.number, _c.node, _c.origin, _c.state, _c.ready, _c.blocked_reason)
    return [ActiveTask(*row) for row in await connection.execute(query.where(_UNFINISHED))]


async def list_repair_times(connection: Connection, since: float) -> dict[str, float]:
    """Return, by node, the start of the latest rung, reset or reboot that succeeded after `since`."""
    query = select(_c.node, func.max(_c.started_at)).where(
        *(_c.finished_at.is_not(None), _c.finished_at > since),
        *(_c.stage == RepairStage.REPAIR, _c.outcome == TaskOutcome.SUCCEEDED),
        (_c.origin == RepairOrigin.FAULT) | _c.task.in_((GPU_RESET, REBOOT)),
    )
    return {row[0]: row[1] for row in await connection.execute(query.group_by(_c.node))}


async def list_ended_repairs(connection: Connection, since: float) -> list[EndedRepair]:
    """Return the repairs of faults that ended after `since`, oldest first."""
    query = select(_c.node, _c.repair_outcome).where(
        _c.repair_ended_at.is_not(None), _c.repair_ended_at > since
    )
    return [EndedRepair(*row) for row in await connection.execute(query.order_by(_c.repair_ended_at))]
