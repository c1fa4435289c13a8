"""Asks Prometheus how many physical GPUs a node has, if its labels and capacity do not determine that."""

import math
import time
from collections.abc import Callable, Sequence

import structlog

from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.prometheus import Prometheus, Series
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.units import MINUTE
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.slo.gates import build_gpu_count_query
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

log = structlog.get_logger()
_RECOUNT_INTERVAL_SECONDS = 5 * MINUTE


class GpuCounter:
    def __init__(
        self,
        prometheus: Prometheus,
        fleet: Fleet,
        context_provider: DecisionContextProvider,
        on_node_changed: Callable[[str], None],
    ) -> None:
        self._prometheus = prometheus
        self._fleet = fleet
        self._context_provider = context_provider
        self._on_node_changed = on_node_changed
        self._counted_at = -math.inf

    def start(self, supervisor: TaskSupervisor) -> None:
        supervisor.run_on_wakeup("GPU counts", self._count_if_due, poll_seconds=1)

    async def _count_if_due(self) -> None:
        settings, elapsed_seconds = self._context_provider.settings, time.monotonic() - self._counted_at
        if elapsed_seconds < settings.releases.check_every:
            return
        names = self._fleet.list_uncertain_nodes()
        is_any_unreported = not all(map(self._fleet.get_reported_gpus, names))
        if not names or not (is_any_unreported or elapsed_seconds >= _RECOUNT_INTERVAL_SECONDS):
            return
        self._counted_at = time.monotonic()
        try:
            result = await self._prometheus.query(build_gpu_count_query(settings.cluster.label))
        except ConnectorError as error:
            log.warning("cannot count the GPUs that the exporters report", error=str(error))
            return
        for series in self._filter_local_series(result):
            match self._fleet.find_candidates(series.labels.get("node", "")):
                case [name] if self._fleet.record_reported_gpus(name, int(series.value)):
                    self._on_node_changed(name)
                case _:
                    pass

    def _filter_local_series(self, result: Sequence[Series]) -> list[Series]:
        context = self._context_provider.build_context()
        cluster = context.policy.cluster
        result = [series for series in result if DRILL_LABEL not in series.labels]
        cluster_names = {series.labels.get(cluster.label, "") for series in result} - {""}
        if len(cluster_names) > 1 and not cluster.value:
            return [series for series in result if not series.labels.get(cluster.label)]
        return [series for series in result if context.is_local_alert(series.labels)]
