"""Reads OpenSLO v1 and v1alpha. Each objective of an SLO gets a budget of its own."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Protocol
from zoneinfo import ZoneInfo

from burnwarden.domain.units import DAY, HOUR, MINUTE
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import Document, Key, find_closest_match
from burnwarden.slo import openslo_spec as spec
from burnwarden.slo.indicators import (
    SAMPLE_WINDOW_SECONDS,
    Query,
    Side,
    build_bare_ratio_sli,
    build_ratio_sli,
    build_threshold_sli,
    build_timeslice_sli,
)
from burnwarden.slo.model import Method, Sampled, Sli, Slo, Trend
from burnwarden.slo.options import (
    apply_options,
    locate_errors,
    parse_target_percent,
    read_options,
    read_query,
    sanitize_alert_labels,
    to_slug,
)
from burnwarden.slo.windows import Calendar, Window

_PROMQL_SOURCE_TYPES = ("prometheus", "thanos", "mimir", "cortex", "victoriametrics")
_OPERATORS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_METHODS: dict[str, Method] = {
    "Occurrences": "occurrences",
    "Timeslices": "timeslices",
    "RatioTimeslices": "ratio_timeslices",
}
_MONTHS_BY_UNIT = {"M": 1, "Q": 3, "Y": 12}
_SECONDS_BY_UNIT = {
    "s": 1,
    "m": MINUTE,
    "h": HOUR,
    "d": DAY,
    "w": 7 * DAY,
    "M": 30 * DAY,
    "Q": 90 * DAY,
    "Y": 365 * DAY,
}
_ALPHA_UNITS = {"Second": "s", "Minute": "m", "Hour": "h", "Day": "d", "Week": "w"}


class _SliBuilder(Protocol):
    def __call__(self, *, grouped: bool) -> Sli: ...


class OpenSlo:
    """A set of documents, which may refer to each other across files."""

    def __init__(self, documents: Sequence[Document], default_window: float) -> None:
        """`default_window` is for v1alpha SLOs without `timeWindows`, which Sloth accepts."""
        self._default_window = default_window
        self.notes: list[str] = []
        self._slos: list[Document] = []
        self._documents_by_kind: dict[str, dict[str, Document]] = {"SLI": {}, "DataSource": {}}
        for document in documents:
            header = convert_document(document, spec.Named)
            if header.kind == "SLO":
                self._slos.append(document)
            elif header.kind in self._documents_by_kind:
                first = self._documents_by_kind[header.kind].setdefault(header.metadata.name, document)
                # Self-contained files each carry their own copy of a shared DataSource.
                if first is not document and first.value != document.value:
                    first_location = f"{first.source}:{first.first_line}"
                    raise document.build_error(
                        f"another {header.kind} has this name, at {first_location}", "metadata", "name"
                    )

    def iter_slos(self) -> Iterator[tuple[Slo, Document]]:
        """Yield each SLO with the document of its objective."""
        for document in self._slos:
            is_alpha = document.value["apiVersion"] == "openslo/v1alpha"
            yield from self._read_alpha_slos(document) if is_alpha else self._read_v1_slos(document)

    def iter_trends(self) -> Iterator[Trend]:
        for name, document in self._documents_by_kind["SLI"].items():
            if record := read_options(document, document.get("metadata", "annotations")).record:
                sli, body = _convert_child(document, spec.Sli, "spec")
                ratio = sli.ratio_metric
                if not (ratio and ratio.total and (ratio.good or ratio.bad)):
                    raise body.build_error(
                        "to be recorded, an SLI needs a ratioMetric with total, and good or bad"
                    )
                part = self._read_metric_query(body, "ratioMetric", "good" if ratio.good else "bad")
                total = self._read_metric_query(body, "ratioMetric", "total")
                yield Trend(
                    name=name,
                    record=record,
                    numerator=part.text,
                    denominator=total.text,
                    description=sli.description.strip(),
                    source=document.source,
                )

    def _read_v1_slos(self, document: Document) -> Iterator[tuple[Slo, Document]]:
        slo, body = _convert_child(document, spec.Slo, "spec")
        if slo.alert_policies:
            cause = "alertPolicies are not used: burn alerts are derived from the target and the window"
            self.notes.append(str(body.build_error(cause, "alertPolicies")))
        period = slo.time_window[0]
        window = _build_window(
            period.duration, period.is_rolling, period.calendar, _get_list_item(body, "timeWindow", 0)
        )
        for index, objective in enumerate(slo.objectives):
            location = _get_list_item(body, "objectives", index)
            has_own_indicator = bool(objective.indicator or objective.indicator_ref)
            if objective.composite_weight is not None or (has_own_indicator and len(slo.objectives) > 1):
                raise location.build_error(
                    "composite SLOs are not supported; write one SLO for each indicator"
                )
            build_sli = partial(
                self._build_sli,
                self._resolve_indicator(location if has_own_indicator else body),
                objective,
                location,
            )
            yield _build_slo(document, slo, index, location, window, build_sli), location

    def _resolve_indicator(self, parent: Document) -> Document:
        inline, reference = parent.get("indicator"), parent.get("indicatorRef")
        if reference and reference.content and not (inline and inline.content):
            return self._resolve_reference("SLI", reference)
        if not (inline and inline.content) or (reference and reference.content):
            raise parent.build_error("give exactly one of indicator and indicatorRef")
        return inline

    def _resolve_reference(self, kind: str, reference: Document) -> Document:
        name, documents_by_name = reference.text or "", self._documents_by_kind[kind]
        if name not in documents_by_name:
            suggestion = find_closest_match(name, list(documents_by_name))
            hint = (
                f"did you mean {suggestion!r}?"
                if suggestion
                else "pass its file too, or put it in the same directory"
            )
            raise reference.build_error(f"no {kind} is named {name[:60]!r}; {hint}")
        return documents_by_name[name]

    def _build_sli(
        self, indicator: Document, objective: spec.Goal, location: Document, *, grouped: bool
    ) -> Sli:
        sli, body = _convert_child(indicator, spec.Sli, "spec")
        if (sli.threshold_metric is None) == (sli.ratio_metric is None):
            raise body.build_error("give exactly one of thresholdMetric and ratioMetric")
        if (ratio := sli.ratio_metric) is None:
            return _build_threshold(
                self._read_metric_query(body, "thresholdMetric"), objective, location, grouped=grouped
            )
        metrics = {"good": ratio.good, "bad": ratio.bad, "total": ratio.total, "raw": ratio.raw}
        present_keys = [key for key, metric in metrics.items() if metric]
        queries = [self._read_metric_query(body, "ratioMetric", key) for key in present_keys]
        if present_keys == ["raw"] and ratio.raw_type:
            side: Side = "good" if ratio.raw_type == "success" else "bad"
            window = (
                _parse_slice_seconds(objective, location)
                if objective.time_slice_window
                else SAMPLE_WINDOW_SECONDS
            )
            with locate_errors(body, "ratioMetric"):
                return build_bare_ratio_sli(queries[0], side, window, grouped=grouped)
        if present_keys not in (["good", "total"], ["bad", "total"]):
            raise body.build_error("give good and total, or bad and total, or raw and rawType", "ratioMetric")
        return _build_ratio(
            queries, "good" if ratio.good else "bad", ratio.counter, body, "ratioMetric", grouped=grouped
        )

    def _read_metric_query(self, sli: Document, *path: Key) -> Query:
        source, location = _convert_child(sli, spec.MetricSource, *path, "metricSource")
        kind, type_document = source.type, location.get("type") or location
        if source.metric_source_ref:
            data_source = self._resolve_reference("DataSource", location.get("metricSourceRef") or location)
            kind, type_document = _convert_child(data_source, str, "spec", "type")
        _check_source(kind, type_document)
        key = "promql" if "promql" in source.spec else "query"
        return read_query(_convert_child(location, str, "spec", key)[0], location, "spec", key)

    def _read_alpha_slos(self, document: Document) -> Iterator[tuple[Slo, Document]]:
        slo, body = _convert_child(document, spec.AlphaSlo, "spec")
        window = Window(self._default_window)
        if slo.time_windows:
            period = slo.time_windows[0]
            length = f"{period.count}{_ALPHA_UNITS.get(period.unit, period.unit[0])}"
            window = _build_window(
                length, period.is_rolling, period.calendar, _get_list_item(body, "timeWindows", 0)
            )
        for index, objective in enumerate(slo.objectives):
            location = _get_list_item(body, "objectives", index)
            build_sli: _SliBuilder
            if (objective.ratio_metrics is None) == (slo.indicator.threshold_metric is None):
                raise location.build_error("give either ratioMetrics here or indicator.thresholdMetric above")
            if ratio := objective.ratio_metrics:
                queries = [_read_alpha_query(location, "ratioMetrics", key) for key in ("good", "total")]
                counter = ratio.counter if ratio.incremental is None else ratio.incremental
                build_sli = partial(_build_ratio, queries, "good", counter, location, "ratioMetrics")
            else:
                build_sli = partial(
                    _build_threshold,
                    _read_alpha_query(body, "indicator", "thresholdMetric"),
                    objective,
                    location,
                )
            yield _build_slo(document, slo, index, location, window, build_sli), location


def _build_slo(
    document: Document,
    slo_spec: spec.Slo | spec.AlphaSlo,
    index: int,
    location: Document,
    window: Window,
    build_sli: _SliBuilder,
) -> Slo:
    metadata, _ = _convert_child(document, spec.Metadata, "metadata")
    objective, method = slo_spec.objectives[index], _METHODS[slo_spec.budgeting_method]
    name, title = metadata.name, metadata.display_name or metadata.name
    if len(slo_spec.objectives) > 1:
        tier = objective.display_name or (
            str(index + 1) if objective.value is None else f"{objective.op or ''} {objective.value:g}"
        )
        name, title = f"{name}-{to_slug(tier).lower() or index + 1}", f"{title}: {tier.strip()}"
    if method == "timeslices" and objective.time_slice_target is None:
        raise location.build_error(
            "the Timeslices method needs timeSliceTarget, the ratio from which a slice is good"
        )
    options = read_options(
        document, document.get("metadata", "labels"), document.get("metadata", "annotations")
    )
    sli, group_sli = build_sli(grouped=False), build_sli(grouped=options.grouped)
    if method != "occurrences":
        slice_target = objective.time_slice_target if method == "timeslices" else None
        sli, group_sli = (
            build_timeslice_sli(indicator, _parse_slice_seconds(objective, location), slice_target)
            for indicator in (sli, group_sli)
        )
    slo = Slo(
        name=name,
        title=title,
        description=slo_spec.description.strip(),
        service=slo_spec.service,
        target=_parse_target(objective, location),
        window=window,
        sli=sli,
        group_sli=group_sli,
        method=method,
        unit="events" if method == "occurrences" else "slices",
        labels=sanitize_alert_labels(
            {key: _escape_label_value(",".join(values)) for key, values in metadata.labels.items()}
        ),
        source=document.source,
    )
    return apply_options(slo, options, document.get("metadata", "name") or location)


def _escape_label_value(text: str) -> str:
    """Escape `text`: Prometheus expands alert labels as templates, and OpenSLO labels are plain text."""
    return text.replace("{{", "{ {")


def _convert_child[T](document: Document, kind: type[T], *path: Key) -> tuple[T, Document]:
    if (child := document.get(*path)) is None:
        raise document.build_error(f"{'.'.join(map(str, path))} is missing", *path)
    return convert_document(child, kind), child


def _get_list_item(document: Document, key: str, index: int) -> Document:
    return document.get(key, index) or document


def _check_source(kind: str, location: Document) -> None:
    if kind.lower() not in _PROMQL_SOURCE_TYPES:
        cause = f"the data source {kind[:60]!r} is not supported" if kind else "the data source has no type"
        raise location.build_error(f"{cause}; Burnwarden reads Prometheus only")


def _read_alpha_query(document: Document, *path: Key) -> Query:
    metric, location = _convert_child(document, spec.AlphaMetric, *path)
    _check_source(metric.source, location.get("source") or location)
    if metric.query_type.lower() not in ("promql", "query"):
        raise location.build_error(
            f"the query type {metric.query_type[:60]!r} is not supported; use promql", "queryType"
        )
    return read_query(metric.query, location, "query")


def _build_ratio(
    queries: list[Query], side: Side, counter: bool | None, location: Document, key: str, *, grouped: bool
) -> Sli:
    with locate_errors(location, key):
        return build_ratio_sli(queries[0], side, queries[1], counter=counter, grouped=grouped)


def _build_threshold(query: Query, objective: spec.Goal, location: Document, *, grouped: bool) -> Sampled:
    if objective.op is None or objective.value is None:
        raise location.build_error("an objective for a thresholdMetric needs op and value")
    with locate_errors(location):
        return build_threshold_sli(query, _OPERATORS[objective.op], objective.value, grouped=grouped)


def _parse_target(objective: spec.Goal, location: Document) -> float:
    if objective.target is None and objective.target_percent is not None:
        return parse_target_percent(objective.target_percent, location, "targetPercent")
    if objective.target is None or objective.target_percent is not None:
        raise location.build_error("give exactly one of target and targetPercent")
    if not 0 < objective.target < 1:
        raise location.build_error(
            "target is a fraction above 0 and below 1, such as 0.999; or use targetPercent", "target"
        )
    return objective.target


def _parse_duration(text: str, location: Document, key: str) -> tuple[float, int]:
    """Return the duration in seconds, and in months if its unit is M, Q or Y (otherwise 0)."""
    if (match := re.fullmatch(r"([1-9][0-9]{0,8})([smhdwMQY])", text.strip())) is None:
        raise location.build_error(
            f"{text[:60]!r} is not a whole number and one of m, h, d, w, M, Q or Y, such as 28d", key
        )
    return int(match[1]) * _SECONDS_BY_UNIT[match[2]], int(match[1]) * _MONTHS_BY_UNIT.get(match[2], 0)


def _parse_slice_seconds(objective: spec.Goal, location: Document) -> float:
    text = objective.time_slice_window or "1m"
    seconds, _ = _parse_duration(f"{text}m" if text.isdecimal() else text, location, "timeSliceWindow")
    if seconds > DAY:
        raise location.build_error("a time slice can be at most one day long", "timeSliceWindow")
    return seconds


def _build_window(
    length: str, rolling: bool | None, calendar: spec.Calendar | None, location: Document
) -> Window:
    seconds, months = _parse_duration(length, location, "duration")
    if not HOUR <= seconds <= 366 * DAY:
        raise location.build_error(
            "a window lasts from an hour to a year; m is minutes, and M months", "duration"
        )
    if rolling is (calendar is not None):
        raise location.build_error("a window is either isRolling: true, or has a calendar", "isRolling")
    if calendar is None:
        return Window(seconds)
    try:
        zone = ZoneInfo(calendar.time_zone)
    except KeyError, ValueError, OSError:
        raise location.build_error(
            "timeZone must be an IANA time zone, such as Europe/Paris", "calendar", "timeZone"
        ) from None
    try:
        start = datetime.fromisoformat(calendar.start_time)
        start = start.astimezone(zone).replace(tzinfo=None) if start.tzinfo else start
    except ValueError, OverflowError:
        start = None
    if start is None or not 1970 <= start.year <= 2200:
        raise location.build_error("write the start like 2025-01-01 00:00:00", "calendar", "startTime")
    return Window(seconds, Calendar(start, calendar.time_zone, months))
