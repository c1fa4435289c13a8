"""Finds the metric names and node labels under which nodes have series, with one query for many nodes.

A bundled health query covers every exporter and label spelling, so nearly all of its selectors match
nothing. Omitting them makes each node's query about ten times cheaper for Prometheus.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.runbooks.health_query import (
    SOURCE_LABEL,
    SeriesSource,
    build_source_query,
    list_series_sources,
)
from burnwarden.domain.runbooks.model import Release
from burnwarden.runtime.batcher import Batcher
from burnwarden.workflows.incidents.clusters import ClusterNameRecorder
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

_MAX_NODES_PER_QUERY = 64


class _Request(NamedTuple):
    rule: Release
    node_aliases: Sequence[str]


class SeriesDiscovery:
    def __init__(
        self,
        prometheus: Prometheus,
        cluster_names: ClusterNameRecorder,
        context_provider: DecisionContextProvider,
    ) -> None:
        self._prometheus = prometheus
        self._cluster_names = cluster_names
        self._context_provider = context_provider
        self._batcher = Batcher(
            self._process_requests,
            is_item_error=lambda error: isinstance(error, PermanentError),
            max_size=_MAX_NODES_PER_QUERY,
        )

    async def find_sources(self, rule: Release, node_aliases: Sequence[str]) -> set[SeriesSource]:
        """Return a superset of the sources of `rule` that the node has now. Nothing is cached.

        It also records the series' cluster names, which a health query usually aggregates away.
        """
        return await self._batcher.submit_item(_Request(rule, node_aliases))

    async def _process_requests(self, requests: list[_Request]) -> list[set[SeriesSource]]:
        requests_by_query: dict[str, list[_Request]] = defaultdict(list)
        for request in requests:
            requests_by_query[request.rule.health].append(request)
        sources_by_query = {
            query: await self._query_sources(group) for query, group in requests_by_query.items()
        }
        return [sources_by_query[request.rule.health] for request in requests]

    async def _query_sources(self, requests: list[_Request]) -> set[SeriesSource]:
        if not (sources := list_series_sources(requests[0].rule)):
            return set()
        aliases = [alias for request in requests for alias in request.node_aliases]
        cluster_label = self._context_provider.policy.cluster.label
        result = await self._prometheus.query(build_source_query(sources, aliases, cluster_label))
        await self._cluster_names.record_names([series.labels for series in result])
        indexes = {series.labels.get(SOURCE_LABEL) for series in result}
        return {source for index, source in enumerate(sources) if str(index) in indexes}
