"""Builds a runbook's health query, and evaluates its result to verify that a node can be released."""

import json
import re
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from burnwarden.domain.gpu_signals import SIGNALS_BY_METRIC, VARIABLE_PATTERN, GpuSignal, resolve_variable
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import ClusterName
from burnwarden.domain.promql import DRILL_LABEL, NODE_LABELS, STRING, parse_query
from burnwarden.domain.runbooks.model import Release

FRESH_SECONDS = 120  # Prometheus's own lookback returns a silent target's last sample for five minutes

_PLACEHOLDER = re.compile(
    rf"""{STRING}|\#[^\n]*|(?P<operator>=~?\s*)?(?P<node>\$node\b)"""
    rf"""|\bon_node\(\s*(?P<metric>[a-zA-Z_:][\w:]*|{VARIABLE_PATTERN})\s*"""
    rf"""(?:\{{(?P<matchers>(?:{STRING}|[^"'`}}])*+)\}})?\s*\)"""
)
_GPU_LABELS = ("UUID", "uuid", "gpu")
_IGNORED_TEXT = re.compile(rf"{STRING}|\#[^\n]*")
_PAST_READING = re.compile(r"[\[@]|\boffset\b", re.IGNORECASE)
_EMPTY_VECTOR = "(vector(0) > 0)"
SOURCE_LABEL = "burnwarden_source"  # in the result of `build_source_query`: an index into its `sources`


class SeriesSource(NamedTuple):
    """One of the selectors that `on_node` expands to, without the node's names."""

    metric: str
    matchers: tuple[str, ...]
    node_label: str

    def build_selector(self, node_pattern: str, cluster_matcher: str = "") -> str:
        """As for alerts, the first of `NODE_LABELS` that a series has identifies its node."""
        names = f"({node_pattern})(:[0-9]+)?" if self.node_label == "instance" else node_pattern
        absent_labels = (*NODE_LABELS[: NODE_LABELS.index(self.node_label)], DRILL_LABEL)
        matchers = [
            *(*self.matchers, cluster_matcher, f"{self.node_label}=~{_quote_string(names)}"),
            *(f'{label}=""' for label in absent_labels),
        ]
        return f"{self.metric}{{{','.join(filter(None, matchers))}}}"


type _SourceFilter = Callable[[SeriesSource], str]  # returns PromQL, or an empty string to omit the source


def list_node_aliases(fleet: Fleet, node: Node, alert_label_values: Iterable[str] = ()) -> list[str]:
    """Return the node's name, then the other label values that identify it and no other node."""
    # An exporter's pod has a new name after a reboot, so the alert's own label is not enough.
    exporter_aliases = (alias for alias, node_names in fleet.pods.items() if node.name in node_names)
    aliases = dict.fromkeys([node.name, *node.addresses, *exporter_aliases, *alert_label_values])
    return [alias for alias in aliases if fleet.find_candidates(alias) == [node.name]] or [node.name]


def build_health_query(
    release: Release,
    node_names: Sequence[str],
    cluster: ClusterName | None = None,
    *,
    unlabelled_only: bool = False,
    existing_sources: Container[SeriesSource] | None = None,
    not_before: float | None = None,
) -> str:
    """`node_names` are the node's own name, then any others that its metrics may carry.

    With `unlabelled_only`, `on_node` selects no series that has a cluster label. Sources that are not in
    `existing_sources` are omitted where that cannot change the result. With `not_before`, the result is
    empty while the latest sample of any selected series is older than that Unix time.
    """
    pattern = _build_node_pattern(node_names)
    # If several clusters share a Prometheus, a node with the same name in another one must not match.
    cluster_matcher = ""
    if cluster and cluster.value:
        local_names = "|".join(map(_escape_regex, (cluster.value, *cluster.previous_values, "")))
        cluster_matcher = f"{cluster.label}=~{_quote_string(local_names)}"
    if cluster and unlabelled_only:
        cluster_matcher = f'{cluster.label}=""'
    # A range can contain a series that no longer exists.
    reads_past = bool(_PAST_READING.search(_IGNORED_TEXT.sub("", release.health)))
    current_selectors: dict[str, None] = {}

    def select_fresh_samples(source: SeriesSource) -> str:
        selector = source.build_selector(pattern, cluster_matcher)
        if existing_sources is None or source in existing_sources:
            current_selectors[selector] = None
        elif not reads_past:
            return ""
        # timestamp() gives a sample's own time only when it is applied to a bare selector.
        return f"({selector} and time() - timestamp({selector}) < {FRESH_SECONDS})"

    def expand_placeholder(match: re.Match[str]) -> str:
        if match["node"]:
            # After an operator, `$node` ends a label matcher, so another matcher can follow it.
            suffix = f",{cluster_matcher}" if match["operator"] and cluster_matcher else ""
            return f"{match['operator'] or ''}{_quote_string(node_names[0])}{suffix}"
        return _expand_on_node(match, select_fresh_samples) if match["metric"] else match[0]

    query = _PLACEHOLDER.sub(expand_placeholder, release.health)
    if not_before is None or not current_selectors:
        return query
    # Dropping only the outdated samples could hide a bad reading whose exporter is scraped later.
    outdated_samples = " or ".join(
        f"timestamp({selector}) < {not_before:.3f} > time() - {FRESH_SECONDS}"
        for selector in current_selectors
    )
    return f"({query}\n) unless on () ({outdated_samples})"


def list_series_sources(release: Release) -> list[SeriesSource]:
    """Return every combination of metric name and node label that `on_node` can select in `release`."""
    sources: dict[SeriesSource, None] = {}

    def add_source(source: SeriesSource) -> str:
        sources[source] = None
        return ""

    for match in _PLACEHOLDER.finditer(release.health):
        if match["metric"]:
            _expand_on_node(match, add_source)
    return list(sources)


def build_source_query(
    sources: Sequence[SeriesSource], node_names: Collection[str], cluster_label: str
) -> str:
    """Lists the `sources` that have series for any of `node_names`, with their `cluster_label` values."""
    pattern = _build_node_pattern(node_names)
    return " or ".join(
        f"label_replace(group by ({cluster_label}) ({source.build_selector(pattern)}), "
        f'"{SOURCE_LABEL}", "{index}", "", "")'
        for index, source in enumerate(sources)
    )


def validate_health_query(release: Release) -> None:
    """Raises ValueError if the query is invalid, or does not select by node and could match another."""
    query = build_health_query(release, ["a"])
    if re.search(r"""["'`]\$node["'`]""", release.health):
        raise ValueError("$node brings its own quotes; write node=$node")
    if query == build_health_query(release, ["b"]):
        raise ValueError("the query does not name the node; use on_node(METRIC) or $node")
    try:
        parse_query(query)
    except ValueError as error:
        hint = "; after on_node(...), write a range with a step, like [10m:30s]" * (")[" in release.health)
        raise ValueError(f"{error}{hint}") from None


def evaluate_health(
    release: Release, series: Sequence[tuple[Mapping[str, str], float]], gpus: int
) -> tuple[bool, str]:
    """Return (healthy, reason). Every value must be 1, and a per-GPU query must cover all `gpus`."""
    if not series:
        return False, "the health query returned no fresh data"
    if failing := [labels for labels, value in series if value != 1]:
        gpu_names = sorted({_format_gpu_name(labels) for labels in failing} - {""})
        return False, f"the health query fails for {', '.join(gpu_names) or 'the node'}"
    if release.per == "node":
        return True, "the health query passes"
    # Duplicate series of one GPU (two scrapes, MIG instances, pods) must not count for a missing GPU.
    counts = [len({labels[key] for labels, _ in series if labels.get(key)}) for key in _GPU_LABELS]
    covered = min(filter(None, counts), default=0)
    if not covered:
        return False, "the health query's series have no UUID or gpu label; keep one, or set per: node"
    if covered < gpus:
        return False, f"the health query covers {covered} of {gpus} GPUs"
    return True, f"the health query passes for all {covered} GPU{'s' * (covered != 1)}"


def _find_dcgm_aliases(metric: str) -> GpuSignal | None:
    """The DCGM field that `metric` names, with its old and current names."""
    signal = SIGNALS_BY_METRIC.get(metric)
    if signal is None or not metric.startswith("DCGM_"):
        return None
    return structs.replace(signal, fields=tuple(field for field in signal.fields if metric in field.names))


def _expand_on_node(match: re.Match[str], select_source: _SourceFilter) -> str:
    metric, matcher = match["metric"], (match["matchers"] or "").strip().removesuffix(",")
    if signal := resolve_variable(metric) if metric.startswith("$") else _find_dcgm_aliases(metric):
        return _select_signal(signal, matcher, select_source) or _EMPTY_VECTOR
    return _select_metric(metric, (matcher,), select_source) or _EMPTY_VECTOR


def _select_signal(signal: GpuSignal, matcher: str, select_source: _SourceFilter) -> str:
    """The node's valid readings. A field that a GPU publishes under two names is selected once."""
    operands = []
    for field in signal.fields:
        readings = [
            field.normalize_labels(f"{series} {signal.valid_range}")
            for name in field.names
            if (series := _select_metric(name, (*field.matchers, matcher), select_source))
        ]
        if not readings:
            continue
        # Arithmetic drops the metric name, so that a series continues across a rename in a subquery.
        operand = f"1 * ({' or on (UUID, gpu) '.join(readings)})"
        if len(signal.fields) > 1:  # `or` would otherwise keep only the first field of each GPU
            operand = f'label_replace({operand}, "field", "{field.names[0]}", "", "")'
        operands.append(operand)
    return _build_union(operands)


def _select_metric(metric: str, matchers: tuple[str, ...], select_source: _SourceFilter) -> str:
    return _build_union(select_source(SeriesSource(metric, matchers, label)) for label in NODE_LABELS)


def _build_union(operands: Iterable[str]) -> str:
    """Return an empty string if all `operands` are empty."""
    union = " or ".join(filter(None, operands))
    return union and f"({union})"


def _build_node_pattern(node_names: Iterable[str]) -> str:
    if not (pattern := "|".join(_escape_regex(name) for name in node_names if name)):
        raise ValueError("a health query needs a node's name")
    return pattern


def _escape_regex(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _quote_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _format_gpu_name(labels: Mapping[str, str]) -> str:
    return next((f"GPU {labels[key]}" for key in reversed(_GPU_LABELS) if labels.get(key)), "")
