"""Runs the health queries that a cordoned node must pass before its release."""

import asyncio
import time
from collections.abc import Sequence
from typing import override

from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.prometheus import Prometheus, Series
from burnwarden.domain.incidents import releases
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.events import HealthObserved
from burnwarden.domain.incidents.model import HealthVerification
from burnwarden.domain.incidents.subjects import find_node_label
from burnwarden.domain.repairs.evidence import find_repair_time
from burnwarden.domain.runbooks.health_query import build_health_query, evaluate_health, list_node_aliases
from burnwarden.domain.runbooks.model import Release
from burnwarden.store import outbox
from burnwarden.workflows.incidents.clusters import ClusterNameRecorder
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.nodes.series_discovery import SeriesDiscovery
from burnwarden.workflows.outbox.handler import ActionHandler, ActionResult, ClaimedAction, QueueOptions

HEALTH_QUEUE = QueueOptions(outbox.HEALTH, concurrency=48)  # concurrent checks share one discovery query
_MAX_CONCURRENT_QUERIES = 16  # Prometheus runs at most 20 by default
_MIN_RECOVERY_INTERVAL_SECONDS = 0.5
_AMBIGUOUS_CLUSTER_DETAIL = (
    "the health query uses $node, which can select a node of the same name in another cluster; "
    "set cluster.value"
)


class HealthCheckHandler(ActionHandler):
    def __init__(
        self,
        prometheus: Prometheus,
        cluster_names: ClusterNameRecorder,
        context_provider: DecisionContextProvider,
    ) -> None:
        self._prometheus = prometheus
        self._cluster_names = cluster_names
        self._context_provider = context_provider
        self._discovery = SeriesDiscovery(prometheus, cluster_names, context_provider)
        self._query_slots = asyncio.Semaphore(_MAX_CONCURRENT_QUERIES)

    @override
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        if (verification := releases.get_current_verification(claimed.incident, claimed.action)) is None:
            cordon = claimed.incident.cordon
            if cordon is not None and cordon.phase != CordonPhase.RELEASING:
                return ActionResult("skipped", "the health verification was restarted or cancelled")
            return ActionResult("done", "no longer needed")
        health = await self.read_health(claimed, verification)
        poll_seconds: float = self._context_provider.settings.releases.check_every
        if claimed.incident.is_repairing and not health.healthy:
            # The exporter has just restarted, so the interval grows from a short one.
            backoff_seconds = max(_MIN_RECOVERY_INTERVAL_SECONDS, (time.time() - verification.since) / 4)
            poll_seconds = min(poll_seconds, backoff_seconds)
        return ActionResult("pending", health.detail, poll_seconds, [health])

    async def read_health(self, claimed: ClaimedAction, verification: HealthVerification) -> HealthObserved:
        """A query that fails counts as an unhealthy reading."""
        try:
            is_healthy, detail = await self._evaluate_rules(claimed, verification)
        except ConnectorError as error:
            is_healthy, detail = False, str(error)
        return HealthObserved(verification.sequence_number, is_healthy, detail)

    async def _evaluate_rules(
        self, claimed: ClaimedAction, verification: HealthVerification
    ) -> tuple[bool, str]:
        context, incident, node = self._context_provider.build_context(), claimed.incident, claimed.node
        if node is None or not node.ready or not (context.fleet and context.fleet.synced):
            return False, "the cluster does not report the node as ready"
        assert incident.cordon is not None
        node_labels = (find_node_label(alert.labels, context) for alert in incident.alerts.values())
        aliases = list_node_aliases(context.fleet, node, (label[1] for label in node_labels if label))
        # `verification.since` is the earlier time only after a backward clock step.
        repaired_at = find_repair_time(incident)
        not_before = repaired_at and min(repaired_at, verification.since)
        details = []
        for rule in releases.list_health_rules(incident.cordon, context.runbooks):
            result = await self._query_local_series(rule, aliases, not_before)
            # Only `on_node` can exclude labelled series before an aggregation drops the cluster label.
            if "$node" in rule.health and self._is_cluster_ambiguous():
                return False, _AMBIGUOUS_CLUSTER_DETAIL
            samples = [(series.labels, series.value) for series in result]
            is_healthy, detail = evaluate_health(rule, samples, node.gpus)
            if not is_healthy:
                return False, detail
            details.append(detail)
        return bool(details), "; ".join(
            dict.fromkeys(details)
        ) or "its runbooks no longer have a health query"

    async def _query_local_series(
        self, rule: Release, aliases: Sequence[str], not_before: float | None
    ) -> list[Series]:
        """Run the health query of `rule`, and drop the series that may belong to another cluster."""
        cluster = self._context_provider.build_context().policy.cluster
        sources = await self._discovery.find_sources(rule, aliases)
        query = build_health_query(
            rule,
            aliases,
            cluster,
            unlabelled_only=self._is_cluster_ambiguous(),
            existing_sources=sources or None,  # the exporter's first scrape may complete meanwhile
            not_before=not_before,
        )
        async with self._query_slots:
            result = await self._prometheus.query(query)
        await self._cluster_names.record_names([series.labels for series in result])
        if self._is_cluster_ambiguous():
            return [series for series in result if not series.labels.get(cluster.label)]
        return result

    def _is_cluster_ambiguous(self) -> bool:
        return self._context_provider.build_context().is_cluster_ambiguous
