"""Find the health queries that no node passes, which would keep a cordoned node out permanently."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import ClusterName
from burnwarden.domain.runbooks.health_query import build_health_query, evaluate_health, list_node_aliases
from burnwarden.domain.runbooks.model import Release, Runbook, RunbookSet
from burnwarden.workflows.doctor.findings import Finding, format_names

MAX_SAMPLED_NODES = 20


async def check_health_queries(
    prometheus: Prometheus, fleet: Fleet | None, runbook_set: RunbookSet, cluster: ClusterName
) -> AsyncIterator[Finding]:
    if fleet is None or not (names := sorted(fleet.eligible - fleet.out)):
        return
    stride = -(-len(names) // MAX_SAMPLED_NODES)
    nodes = [fleet.nodes[name] for name in names[::stride]]
    runbooks_by_query: dict[Release, list[Runbook]] = defaultdict(list)
    for runbook in runbook_set.runbooks:
        if runbook.cordons and runbook.release.health:
            runbooks_by_query[Release(health=runbook.release.health, per=runbook.release.per)].append(runbook)
    for release, runbooks in runbooks_by_query.items():
        yield await _check_query(prometheus, fleet, nodes, release, runbooks, cluster)


async def _check_query(
    prometheus: Prometheus,
    fleet: Fleet,
    nodes: Sequence[Node],
    release: Release,
    runbooks: Sequence[Runbook],
    cluster: ClusterName,
) -> Finding:
    subject = f"the query of {format_names(runbook.name for runbook in runbooks)}"
    suggested_fix = "Correct `release.health`, or export its metrics."
    has_data, detail = False, ""
    for node in nodes:
        try:
            series = await prometheus.query(
                build_health_query(release, list_node_aliases(fleet, node), cluster)
            )
        except PermanentError as error:
            return Finding("failed", "health query", f"{subject} is rejected: {error}", suggested_fix)
        is_healthy, detail = evaluate_health(
            release, [(result.labels, result.value) for result in series], node.gpus
        )
        if is_healthy:
            return Finding("ok", "health query", f"{subject} passes on {node.name}")
        has_data = has_data or bool(series)
    detail = f"{subject} passes on none of {len(nodes)} nodes in service; on {nodes[-1].name}, {detail}"
    # A bundled runbook for hardware that the fleet lacks has no data, and its alert cannot fire either.
    is_unused = not has_data and all(runbook.source == "bundled" for runbook in runbooks)
    return Finding("note" if is_unused else "warning", "health query", detail, suggested_fix)
