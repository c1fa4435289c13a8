"""Metrics for when each drill last passed, and whether it is overdue."""

from collections.abc import Callable, Iterable

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from burnwarden.domain.drills.status import DrillStatus

_GAUGES: tuple[tuple[str, str, Callable[[DrillStatus], float | None]], ...] = (
    ("overdue", "Whether the drill has not passed for too long", lambda status: status.overdue),
    ("last_proven_timestamp_seconds", "When the drill last passed", lambda status: status.proven_at),
    ("failures", "Failed runs since the drill last passed", lambda status: status.failures),
)


class DrillMetrics(Collector):
    def __init__(self, list_statuses: Callable[[], list[DrillStatus]]) -> None:
        self._list_statuses = list_statuses

    def collect(self) -> Iterable[Metric]:
        statuses = self._list_statuses()
        for name, help_text, get_value in _GAUGES:
            family = GaugeMetricFamily(f"burnwarden_drill_{name}", help_text, labels=["drill"])
            for status in statuses:
                if (value := get_value(status)) is not None:
                    family.add_metric([status.name], float(value))
            yield family
