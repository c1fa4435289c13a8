"""Metrics for tasks and repairs. They are read from the database, so every replica reports the same."""

from collections.abc import Iterable, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Gauge

from burnwarden.domain.repairs.admissions import STOPPED_REPAIRS
from burnwarden.domain.units import HOUR
from burnwarden.store import incidents
from burnwarden.store.database import Connection
from burnwarden.store.task_totals import read_task_totals


class TaskMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def create_gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"burnwarden_{name}", description, labels, registry=registry)

        self._unfinished = create_gauge("tasks_unfinished", "Task runs that have not ended", "task", "state")
        self._ended = create_gauge(
            "tasks_ended_last_hour", "Task runs that ended in the last hour", "task", "outcome"
        )
        self._mean_duration = create_gauge(
            "task_mean_duration_seconds", "Mean run time of the tasks that ended in the last hour", "task"
        )
        self._repairs = create_gauge(
            "repairs_ended_last_hour", "Repairs of faults that ended in the last hour", "outcome"
        )
        self._stopped = create_gauge("repairs_stopped", "Whether repairs are stopped after repeated failures")

    async def update_gauges(self, connection: Connection, now: float) -> None:
        totals = await read_task_totals(connection, now - HOUR)
        stop = (await incidents.load_latest(connection, [STOPPED_REPAIRS.key])).get(STOPPED_REPAIRS.key)
        _replace_samples(self._unfinished, totals.unfinished)
        _replace_samples(self._ended, totals.ended)
        _replace_samples(self._mean_duration, totals.mean_seconds)
        _replace_samples(self._repairs, totals.repairs)
        self._stopped.set(stop is not None and stop.incident.closed_at is None)


def _replace_samples(gauge: Gauge, rows: Iterable[Sequence[Any]]) -> None:
    gauge.clear()
    for *label_values, value in rows:
        gauge.labels(*label_values).set(value)
