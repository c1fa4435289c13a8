"""Read models for task runs and repairs."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from burnwarden.domain.repairs.model import Repair, RepairOrigin, RepairStage, TaskState
from burnwarden.domain.repairs.tasks import TaskOutcome
from burnwarden.domain.units import to_datetime
from burnwarden.store.tasks import TaskRecord
from burnwarden.workflows.queries.actions import to_optional_datetime


class TaskView(Struct, kw_only=True):
    id: int
    task: str
    node: str
    incident: int
    origin: RepairOrigin
    state: TaskState
    outcome: Annotated[TaskOutcome | None, Meta(description="Null until it ends, and if it was cancelled.")]
    reported_outcome: Annotated[
        TaskOutcome | None, Meta(description="The first result received. A reboot must also be observed.")
    ]
    timed_out: bool
    message: str
    output: str
    blocked_reason: Annotated[str | None, Meta(description="The limit that delays its start.")]
    requested_by: str
    reason: str
    requested_at: datetime
    started_at: datetime | None
    deadline: datetime | None
    rebooted_at: Annotated[datetime | None, Meta(description="When the new boot was observed.")]
    finished_at: datetime | None


class RepairView(Struct, kw_only=True):
    origin: RepairOrigin
    stage: RepairStage
    since: Annotated[datetime, Meta(description="When the stage began.")]
    tasks: Annotated[list[str], Meta(description="The escalation ladder, in order.")]
    tried_tasks: list[str]
    detail: Annotated[str, Meta(description="Why it ended.")]


def to_task_view(record: TaskRecord) -> TaskView:
    run = record.run
    return TaskView(
        id=record.id,
        task=run.task,
        node=record.node,
        incident=record.incident_id,
        origin=run.origin,
        state=run.state,
        outcome=run.outcome,
        reported_outcome=run.reported_outcome,
        timed_out=run.timed_out,
        message=run.message,
        output=run.output,
        blocked_reason=run.blocked_reason or None,
        requested_by=run.requested_by,
        reason=run.reason,
        requested_at=to_datetime(run.requested_at),
        started_at=to_optional_datetime(run.started_at),
        deadline=to_optional_datetime(run.deadline),
        rebooted_at=to_optional_datetime(run.rebooted_at),
        finished_at=to_optional_datetime(run.finished_at),
    )


def to_repair_view(repair: Repair) -> RepairView:
    return RepairView(
        origin=repair.origin,
        stage=repair.stage,
        since=to_datetime(repair.stage_since),
        tasks=repair.tasks,
        tried_tasks=repair.tried_tasks,
        detail=repair.detail,
    )
