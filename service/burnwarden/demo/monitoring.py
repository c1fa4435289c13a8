"""Simulate Prometheus and Alertmanager. Only the queries of drills and health checks are recognized."""

import re
import time
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from burnwarden.config.monitoring import PrometheusSettings
from burnwarden.connectors.prometheus import Prometheus, Rule, Series
from burnwarden.demo import fleet
from burnwarden.demo.cluster import SimulatedCluster
from burnwarden.domain.alerts import Alert, compute_fingerprint
from burnwarden.domain.drills.canaries import Allocatable
from burnwarden.domain.gpu_signals import TEMPERATURE, Vendor
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.slo.burn import BURN_LABEL, DRILL_EVENTS
from burnwarden.slo.gates import THERMAL_LIMIT_CELSIUS
from burnwarden.workflows.drills.exported_metrics import build_count_query
from burnwarden.workflows.drills.monitoring_hops import RATIO

SETTINGS = PrometheusSettings(url="http://simulated.invalid")  # never connected to
GROUP = "simulated"
_TEMPERATURE, _MAX_CELSIUS = TEMPERATURE.metric_names[0], THERMAL_LIMIT_CELSIUS[Vendor.NVIDIA]
_MAX_BAD_RATIO = 0.5
_BURN_LABELS = {
    "alertname": "ErrorBudgetBurnFast",
    "severity": "critical",
    BURN_LABEL: "page",
    "slo": "checkpoint-success",
}
_RUN_QUERY = re.compile(rf'([\w:]+)\{{{DRILL_LABEL}="([^"]+)"\}}(\[\w+\])?')
_NODE_MATCHER = re.compile(r'node=~"([^"|]+)')


class SimulatedMonitoring(Prometheus):
    def __init__(self, cluster: SimulatedCluster) -> None:
        super().__init__(SETTINGS)
        self._cluster = cluster
        self._scraped: list[tuple[str, dict[str, str], float]] = []
        self._firing: dict[str, Alert] = {}
        self._ratio: float | None = None

    def scrape_and_evaluate(self, drill_series: str) -> list[Alert]:
        """Scrape `drill_series`, evaluate the rules, and return the alerts that started or ended."""
        now = time.time()
        samples = (s for family in text_string_to_metric_families(drill_series) for s in family.samples)
        self._scraped = [(sample.name, sample.labels, sample.value) for sample in samples]
        self._ratio = Allocatable(self._cluster.fleet, "").without
        active_alerts = {
            compute_fingerprint(labels): (labels, summary) for labels, summary in self._evaluate_rules()
        }
        ended = [self._firing.pop(key) for key in self._firing.keys() - active_alerts.keys()]
        for alert in ended:
            alert.ends_at = now
        started = {
            key: fleet.build_alert(*alert_fields, now)
            for key, alert_fields in active_alerts.items()
            if key not in self._firing
        }
        self._firing |= started
        return [*ended, *started.values()]

    def _evaluate_rules(self) -> Iterator[tuple[dict[str, str], str]]:
        events = {
            (labels[DRILL_LABEL], labels["outcome"]): value
            for metric, labels, value in self._scraped
            if metric == DRILL_EVENTS
        }
        for metric, labels, value in self._scraped:
            run = labels[DRILL_LABEL]
            if metric == _TEMPERATURE and value > _MAX_CELSIUS:
                yield (
                    {**fleet.HEAT.labels, **labels},
                    f"A synthetic GPU on {labels['node']} is at {value:g} °C",
                )
            elif labels.get("outcome") == "bad" and value > _MAX_BAD_RATIO * events[run, "all"]:
                yield (
                    {**_BURN_LABELS, DRILL_LABEL: run},
                    "Synthetic checkpoint failures are burning the budget",
                )

    async def list_rules(self) -> list[Rule]:
        rules = ((dict(fleet.HEAT.labels), f"{_TEMPERATURE} > {_MAX_CELSIUS}"), (_BURN_LABELS, DRILL_EVENTS))
        return [
            Rule(labels["alertname"], "alerting", query, "ok", labels=labels, group=GROUP)
            for labels, query in rules
        ]

    async def query(self, expr: str, at: float | None = None) -> list[Series]:
        return [Series(labels, [(time.time(), value)]) for labels, value in self._evaluate_query(expr)]

    def _evaluate_query(self, expr: str) -> list[tuple[dict[str, str], float]]:
        if expr == RATIO:
            return [] if self._ratio is None else [({}, self._ratio)]
        if expr == build_count_query(_TEMPERATURE):
            return [({}, fleet.SIZE * fleet.GPUS)]
        if match := _RUN_QUERY.fullmatch(expr):
            alerts = [
                ("ALERTS", alert.labels | {"alertstate": "firing"}, 1.0) for alert in self._firing.values()
            ]
            return [
                (labels, value)
                for metric, labels, value in (*self._scraped, *alerts)
                if (metric, labels[DRILL_LABEL]) == (match[1], match[2])
            ]
        if match := _NODE_MATCHER.search(expr):
            faulty_gpus = {
                fault.gpu
                for fault in self._cluster.faults
                if fault.node == match[1] and fault.ends_at is None
            }
            return [({"gpu": str(gpu)}, float(gpu not in faulty_gpus)) for gpu in range(fleet.GPUS)]
        return []

    async def query_range(self, expr: str, start: float, end: float, step: float) -> list[Series]:
        return []
