"""Aggregates the `tasks` table for the metrics."""

from typing import NamedTuple

from sqlalchemy import func, select

from burnwarden.store.database import Connection
from burnwarden.store.task_tables import tasks

_c = tasks.c


class TaskTotals(NamedTuple):
    unfinished: list[tuple[str, str, int]]  # task, state, count
    ended: list[tuple[str, str, int]]  # task, outcome, count
    mean_seconds: list[tuple[str, float]]  # by task, of the runs that started
    repairs: list[tuple[str, int]]  # outcome, count


async def read_task_totals(connection: Connection, since: float) -> TaskTotals:
    """Count the unfinished runs, and the runs and repairs that ended after `since`."""
    has_ended = _c.finished_at.is_not(None), _c.finished_at > since, _c.outcome.is_not(None)
    queries = (
        select(_c.task, _c.state, func.count()).where(_c.finished_at.is_(None)).group_by(_c.task, _c.state),
        select(_c.task, _c.outcome, func.count()).where(*has_ended).group_by(_c.task, _c.outcome),
        select(_c.task, func.avg(_c.finished_at - _c.started_at))
        .where(*has_ended, _c.started_at.is_not(None))
        .group_by(_c.task),
        select(_c.repair_outcome, func.count())
        .where(_c.repair_ended_at.is_not(None), _c.repair_ended_at > since)
        .group_by(_c.repair_outcome),
    )
    return TaskTotals._make([list(await connection.execute(query)) for query in queries])
