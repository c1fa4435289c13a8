"""Reads Pyrra's ServiceLevelObjective resource."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field
from promql_parser import VectorSelector

from burnwarden.domain.units import DAY, HOUR, Duration
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import Document, Key
from burnwarden.slo.indicators import Query, Side, build_ratio_sli
from burnwarden.slo.model import Alerting, Count, Events, Sli, Slo
from burnwarden.slo.openslo_spec import Spec
from burnwarden.slo.options import (
    apply_options,
    check_alert_name,
    check_templates,
    parse_target_percent,
    read_options,
    read_query,
    sanitize_alert_labels,
)
from burnwarden.slo.promql import WINDOW, aggregate, format_selector
from burnwarden.slo.windows import Window

_PROPAGATION_PREFIX = "pyrra.dev/"

Grouping = tuple[Annotated[str, Meta(min_length=1)], ...]


class _Metric(Spec, frozen=True, kw_only=True):
    metric: str


class _Ratio(Spec, frozen=True, kw_only=True):
    errors: _Metric
    total: _Metric
    grouping: Grouping = ()


class _Latency(Spec, frozen=True, kw_only=True):
    success: _Metric
    total: _Metric
    grouping: Grouping = ()


class _NativeLatency(Spec, frozen=True, kw_only=True):
    total: _Metric
    latency: Duration
    grouping: Grouping = ()


class _BoolGauge(_Metric, frozen=True, kw_only=True):
    grouping: Grouping = ()


class _Indicator(Spec, frozen=True, kw_only=True):
    ratio: _Ratio | None = None
    latency: _Latency | None = None
    latency_native: _NativeLatency | None = None
    bool_gauge: _BoolGauge | None = field(name="bool_gauge", default=None)


class _Severities(Spec, frozen=True, kw_only=True):
    absent: str = ""
    fast_burn: str = ""
    medium_burn: str = ""
    slow_burn: str = ""
    long_term_burn: str = ""


class _Alerting(Spec, frozen=True, kw_only=True):
    disabled: bool = False
    burnrates: bool = True
    absent: bool = True
    name: str = ""
    absent_name: str = ""
    severities: _Severities = field(default_factory=_Severities)


class _Spec(Spec, frozen=True, kw_only=True):
    target: float
    window: Duration
    indicator: _Indicator
    description: str = ""
    alerting: _Alerting = field(default_factory=_Alerting)
    # These configure how Pyrra deploys its rules, and do not affect what is measured.
    partial_response_strategy: str = field(name="partial_response_strategy", default="")
    performance_over_accuracy: bool = False
    rule_output: Any = None


class _Metadata(Struct, frozen=True):
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Resource(Struct, frozen=True):
    metadata: _Metadata
    spec: _Spec


def read_pyrra(document: Document) -> Slo:
    """Raises DocumentError."""
    resource = convert_document(document, _Resource)
    metadata, spec, alerting = resource.metadata, resource.spec, resource.spec.alerting
    if not HOUR <= spec.window <= 366 * DAY:
        raise document.build_error("window must be between 1h and 366d", "spec", "window")
    check_alert_name(alerting.name, document, "spec", "alerting", "name")
    check_alert_name(alerting.absent_name, document, "spec", "alerting", "absentName")
    check_templates(document.get("spec", "alerting"))
    annotations = _read_propagated(document, "annotations", metadata.annotations)
    burn_alert = Alerting(
        name=alerting.name or "ErrorBudgetBurn",
        annotations=annotations,
        disabled=alerting.disabled or not alerting.burnrates,
    )
    options = read_options(
        document, document.get("metadata", "labels"), document.get("metadata", "annotations")
    )
    indicator_document = document.get("spec", "indicator") or document
    severities = alerting.severities
    slo = Slo(
        name=metadata.name,
        title=metadata.name,
        description=spec.description.strip(),
        target=parse_target_percent(spec.target, document, "spec", "target"),
        window=Window(float(spec.window)),
        sli=_build_sli(spec.indicator, indicator_document, grouped=False),
        group_sli=_build_sli(spec.indicator, indicator_document, grouped=options.grouped),
        labels=_read_propagated(document, "labels", metadata.labels),
        page=burn_alert,
        ticket=burn_alert,
        missing_data=Alerting(
            name=alerting.absent_name or "SLOMetricAbsent",
            labels={"severity": severities.absent or "critical"},
            annotations=annotations,
            disabled=not alerting.absent,
        ),
        burn_severities=(
            severities.fast_burn,
            severities.medium_burn,
            severities.slow_burn,
            severities.long_term_burn,
        ),
        source=document.source,
    )
    return apply_options(slo, options, document.get("metadata", "name") or document)


def _read_propagated(document: Document, section: str, entries: dict[str, str]) -> dict[str, str]:
    """Return the labels or annotations that Pyrra copies to its alerts, without their prefix."""
    keys = [key for key in entries if key.startswith(_PROPAGATION_PREFIX)]
    check_templates(*(document.get("metadata", section, key) for key in keys))
    return sanitize_alert_labels({key.removeprefix(_PROPAGATION_PREFIX): entries[key] for key in keys})


def _build_sli(indicator: _Indicator, document: Document, *, grouped: bool) -> Sli:
    choices = (indicator.ratio, indicator.latency, indicator.latency_native, indicator.bool_gauge)
    present = [choice for choice in choices if choice is not None]
    if len(present) != 1:
        raise document.build_error(
            "indicator: set exactly one of ratio, latency, latencyNative and bool_gauge"
        )
    group_by = tuple(sorted(set(present[0].grouping))) if grouped else ()

    def build_query(function: str, text: str, *path: Key) -> Query:
        selector = _read_selector(text, document, *path, "metric")
        query = aggregate("sum", f"{function}({selector}[{WINDOW}])", group_by)
        return read_query(query, document, *path, "metric")

    side: Side = "good"
    match present[0]:
        case _Ratio(errors=errors, total=total_metric):
            side, part = "bad", build_query("rate", errors.metric, "ratio", "errors")
            total = build_query("rate", total_metric.metric, "ratio", "total")
        case _Latency(success=success, total=total_metric):
            part = build_query("rate", success.metric, "latency", "success")
            total = build_query("rate", total_metric.metric, "latency", "total")
        case _BoolGauge(metric=metric):
            part = build_query("sum_over_time", metric, "bool_gauge")
            total = build_query("count_over_time", metric, "bool_gauge")
        case _NativeLatency(total=total_metric, latency=latency):
            histogram = build_query("rate", total_metric.metric, "latencyNative", "total").text
            count = f"histogram_count({histogram})"
            # The comparison drops the NaN fraction of a histogram that has no observations.
            good = f"(histogram_fraction(0, {float(latency)!r}, {histogram}) >= 0) * {count}"
            return Events(
                Count(good, per_second=True), "good", Count(count, per_second=True), group_by=group_by
            )
    return build_ratio_sli(part, side, total, counter=False, grouped=grouped)


def _read_selector(text: str, document: Document, *path: Key) -> str:
    match read_query(text, document, *path).source_tree:
        case VectorSelector(offset=None, at=None) as selector:
            return format_selector(selector)
        case _:
            pass
    raise document.build_error(
        'metric must be a series selector without functions, such as requests_total{job="api"}', *path
    )
