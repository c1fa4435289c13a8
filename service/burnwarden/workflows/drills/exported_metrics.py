"""Find the metrics that the fleet's real nodes export."""

import asyncio
from collections.abc import Iterable

from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.gpu_signals import SIGNALS_BY_METRIC
from burnwarden.slo.promql import REAL, quote_string


async def find_exported_metrics(prometheus: Prometheus, metric_names: Iterable[str]) -> set[str]:
    """The `metric_names` that have a series outside drills. A GPU signal's series needs a valid value."""
    names = sorted(set(metric_names))
    results = await asyncio.gather(*(prometheus.query(build_count_query(name)) for name in names))
    return {name for name, series in zip(names, results, strict=True) if series}


def build_count_query(metric_name: str) -> str:
    if signal := SIGNALS_BY_METRIC.get(metric_name):
        return f"count{signal.filter_by_metric(metric_name).select_readings(REAL)}"
    return f"count({{__name__={quote_string(metric_name)},{REAL}}})"
