"""Restricts an SLI to the series of one cluster, for a Prometheus that stores several."""

import re

from msgspec import structs

from burnwarden.domain.policy import ClusterName
from burnwarden.slo.model import Count, Sampled, Sli
from burnwarden.slo.promql import add_matcher, extract_metric_names, quote_string


def restrict_sli(sli: Sli, cluster: ClusterName) -> Sli:
    """Make `sli` select only the series that name `cluster`, or no cluster."""
    if not cluster.value:
        return sli
    local_names = "|".join(map(re.escape, (cluster.value, *cluster.previous_values, "")))
    matcher = f"{cluster.label}=~{quote_string(local_names)}"
    if isinstance(sli, Sampled):
        return structs.replace(
            sli, part=_add_matcher(sli.part, matcher), total=_add_matcher(sli.total, matcher)
        )
    return structs.replace(
        sli, part=_restrict_count(sli.part, matcher), total=_restrict_count(sli.total, matcher)
    )


def _restrict_count(count: Count, matcher: str) -> Count:
    counters = (
        structs.replace(each, selector=_add_matcher(each.selector, matcher)) for each in count.counters
    )
    return structs.replace(count, query=_add_matcher(count.query, matcher), counters=tuple(counters))


def _add_matcher(template: str, matcher: str) -> str:
    return add_matcher(template, matcher, extract_metric_names(template))
