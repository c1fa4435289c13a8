"""Infers whether a user's queries measure events, a sampled state or a raw ratio.

The file formats do not declare this. `sum(rate(x[5m]))`, `sum(increase(x[5m]))` and `sum(x)` all give the
right ratio over five minutes, but each must be accumulated differently to give the right one over a month.
"""

from typing import Literal

from msgspec import Struct
from promql_parser import (
    AggModifierType,
    AggregateExpr,
    BinaryExpr,
    Call,
    Expr,
    MatrixSelector,
    NumberLiteral,
    ParenExpr,
    SubqueryExpr,
    VectorSelector,
)

from burnwarden.domain.promql import parse_query
from burnwarden.domain.units import MINUTE
from burnwarden.slo.gpu_variables import expand_gpu_variables
from burnwarden.slo.grouping import find_group_labels
from burnwarden.slo.model import Count, Counter, Events, Sampled, Sli
from burnwarden.slo.promql import (
    WINDOW,
    aggregate,
    exclude_drill_series,
    format_selector,
    get_metric_name,
    list_selectors,
    match_both_bound_formats,
    quote_label_name,
    substitute_window,
    to_single_line,
)

Side = Literal["good", "bad"]

SAMPLE_WINDOW_SECONDS = 5 * MINUTE  # replaces {{.window}} in a sampled query
_COUNTING_FUNCTIONS = ("increase", "sum_over_time", "count_over_time", "changes", "resets")
_UNIT_PRESERVING_FUNCTIONS = ("clamp_min", "abs", "label_replace", "label_join")
_COUNTER_SUFFIXES = ("_total", "_count", "_bucket", "_sum")


class Query(Struct, frozen=True):
    text: str
    tree: Expr  # with SAMPLE_WINDOW_SECONDS filled in
    windowed: bool
    source_tree: Expr  # as written, before bucket bounds and drill series are handled

    @classmethod
    def read(cls, template: str) -> Query:
        """Parse and normalize a query template. Raises ValueError if it is not valid PromQL."""
        text = expand_gpu_variables(to_single_line(template))
        substituted = substitute_window(text, SAMPLE_WINDOW_SECONDS)
        try:
            source_tree = parse_query(substituted)
        except ValueError as error:
            hint = f"; the only template is {WINDOW}" * ("{{" in substituted or "$__" in substituted)
            raise ValueError(f"{error}{hint}") from None
        normalized = exclude_drill_series(match_both_bound_formats(text))
        return cls(
            normalized,
            parse_query(substitute_window(normalized, SAMPLE_WINDOW_SECONDS)),
            substituted != text,
            source_tree,
        )


def build_ratio_sli(
    part: Query, part_is: Side, total: Query, *, counter: bool | None = None, grouped: bool = False
) -> Sli:
    """Return the SLI `part / total`. Raises ValueError if the queries are incompatible.

    `counter` declares whether bare selectors are counters. If it is None, their metric names decide.
    With `grouped`, here and below, the SLI keeps the labels that its queries' aggregations keep.
    """
    group_by = find_group_labels(part.tree, total.tree) if grouped else ()
    counts = [_parse_count(query, counter, group_by) for query in (part, total)]
    if counts[0] and counts[1]:
        return Events(counts[0], part_is, counts[1], group_by=group_by)
    if any(
        count and _extract_counters(query.tree, bare=True)
        for count, query in zip(counts, (part, total), strict=True)
    ):
        raise ValueError("one query is a counter's running total and the other is not; write both alike")
    # Where both count events over a fixed range, scale them to the events of one step.
    spans = [_get_span_seconds(query.tree) for query in (part, total)]
    part_query, total_query = (
        aggregate("sum", substitute_window(query.text, SAMPLE_WINDOW_SECONDS), group_by)
        + (f" * {MINUTE / span:.12g}" if span and all(spans) else "")
        for query, span in zip((part, total), spans, strict=True)
    )
    return Sampled(part_query, part_is, total_query, group_by=group_by)


def build_bare_ratio_sli(
    query: Query, part_is: Side, window: float = SAMPLE_WINDOW_SECONDS, *, grouped: bool = False
) -> Sampled:
    """Return the SLI of a ratio without counts. NaN, the result of no traffic, is treated as no data."""
    group_by = find_group_labels(query.tree) if grouped else ()
    ratio = aggregate("avg", f"clamp(({substitute_window(query.text, window)}) > -Inf, 0, 1)", group_by)
    return Sampled(ratio, part_is, aggregate("group", ratio, group_by), by_time=True, group_by=group_by)


def build_threshold_sli(query: Query, operator: str, value: float, *, grouped: bool = False) -> Sampled:
    """Return an SLI that counts one event per series per minute, which is good if it meets the threshold."""
    group_by = find_group_labels(query.tree) if grouped else ()
    text = f"(({substitute_window(query.text, SAMPLE_WINDOW_SECONDS)}) > -Inf)"
    good = aggregate("count", f"{text} {operator} {value!r}", group_by)
    return Sampled(good, "good", aggregate("count", text, group_by), group_by=group_by)


def build_timeslice_sli(sli: Events | Sampled, length: float, slice_target: float | None) -> Sampled:
    """Return an SLI of equally weighted slices of `length` seconds.

    A slice is good if its ratio is at least `good_from`. If that is None, it counts by its ratio.
    """
    # A slice shorter than two scrapes would contain no increase.
    queries = sli.build_queries(
        max(length, 2 * MINUTE) if isinstance(sli, Events) and length >= MINUTE else length
    )
    ratio = f"({queries.good}) / ({queries.total} > 0)"
    good = f"clamp({ratio}, 0, 1)" if slice_target is None else f"({ratio} >= bool {slice_target!r})"
    total = aggregate("group", f"{queries.total} > 0", sli.group_by)
    return Sampled(good, "good", total, step=length, by_time=True, group_by=sli.group_by)


def _parse_count(query: Query, counter: bool | None, group_by: tuple[str, ...]) -> Count | None:
    """Return `query` as an event count over any window, or None if it does not count events."""
    if counters := _extract_counters(query.tree, bare=False):
        if group_by and len(counters) > 1:  # as written, a group that lacks one of the counters is dropped
            return _build_increase_count(counters, group_by)
        if (
            query.windowed
            and (span := _get_span_seconds(query.tree)) in (1, SAMPLE_WINDOW_SECONDS)
            and _scales_with_window(query)
        ):
            return Count(query.text, per_second=span == 1, counters=counters)
        return _build_increase_count(counters, group_by)
    if counter is None:
        counter = all(
            get_metric_name(selector).endswith(_COUNTER_SUFFIXES) for selector in list_selectors(query.tree)
        )
    if counter and (counters := _extract_counters(query.tree, bare=True)):
        return _build_increase_count(counters, group_by)
    if query.windowed and (span := _get_span_seconds(query.tree)) and _scales_with_window(query):
        return Count(query.text, per_second=span == 1)
    if counter and list_selectors(query.tree) and "[" not in query.text:
        raise ValueError(
            "counter resets cannot be detected in this query; write it like "
            f"sum(increase(METRIC[{WINDOW}])), or set counter: false if it is a gauge"
        )
    return None


def _scales_with_window(query: Query) -> bool:
    """Whether the query's count covers {{.window}}, and not a fixed range."""
    return _get_span_seconds(parse_query(substitute_window(query.text, 2 * SAMPLE_WINDOW_SECONDS))) in (
        1,
        2 * SAMPLE_WINDOW_SECONDS,
    )


def _build_increase_count(counters: tuple[Counter, ...], group_by: tuple[str, ...]) -> Count:
    terms = []
    for counter in counters:
        increase = f"increase({counter.selector}[{WINDOW}])"
        if counter.same_by is not None:
            increase = f"max by ({', '.join(counter.same_by)}) ({increase})"
        terms.append(aggregate("sum", increase, group_by))
    if group_by and len(terms) > 1:
        terms = [f"({term} or 0 * ({' or '.join(terms)}))" for term in terms]
    signed_terms = (
        f"{'-' if counter.sign < 0 else '+'} {term}" for counter, term in zip(counters, terms, strict=True)
    )
    return Count(" ".join(signed_terms).removeprefix("+ "), counters=counters)


def _extract_counters(tree: Expr, *, bare: bool) -> tuple[Counter, ...]:
    """Return the counters that `tree` only adds and subtracts: raw values if `bare`, else their increases."""
    match tree:
        case ParenExpr(expr=inner):
            return _extract_counters(inner, bare=bare)
        case AggregateExpr(expr=inner) if str(tree.op) == "sum":
            return _extract_counters(inner, bare=bare)
        case AggregateExpr(expr=inner, modifier=modifier) if str(tree.op) == "max":
            if (series := _extract_selector(inner, bare)) and (
                modifier is None or modifier.type == AggModifierType.By
            ):
                return (
                    Counter(
                        series, same_by=tuple(map(quote_label_name, modifier.labels)) if modifier else ()
                    ),
                )
        case BinaryExpr(lhs=left, rhs=right) if str(tree.op) == "or" and _is_zero(right):
            return _extract_counters(left, bare=bare)
        case BinaryExpr(lhs=left, rhs=right) if str(tree.op) in ("+", "-"):
            first, second = _extract_counters(left, bare=bare), _extract_counters(right, bare=bare)
            if first and second:
                sign = -1 if str(tree.op) == "-" else 1
                return first + tuple(
                    Counter(counter.selector, sign * counter.sign, counter.same_by) for counter in second
                )
        case _ if series := _extract_selector(tree, bare):
            return (Counter(series),)
        case _:
            pass
    return ()


def _extract_selector(tree: Expr, bare: bool) -> str:
    match tree:
        case VectorSelector(offset=None, at=None) if bare:
            return format_selector(tree)
        case Call(args=[MatrixSelector(vector_selector=inner)]) if not bare:
            return _extract_selector(inner, True) if tree.func.name in ("rate", "irate", "increase") else ""
    return ""


def _get_span_seconds(tree: Expr) -> float | None:
    """Return the seconds over which `tree` counts events: 1 for a rate, None if it counts no events."""
    match tree:
        case ParenExpr(expr=inner):
            return _get_span_seconds(inner)
        case AggregateExpr(expr=inner) if str(tree.op) in ("sum", "max", "min", "avg"):
            return _get_span_seconds(inner)
        case Call() if tree.func.name in ("rate", "irate"):
            return 1
        case Call(args=[MatrixSelector(range=length) | SubqueryExpr(range=length)]) if length:
            return length.total_seconds() if tree.func.name in _COUNTING_FUNCTIONS else None
        case Call() if tree.func.name in _UNIT_PRESERVING_FUNCTIONS:
            return _get_span_seconds(tree.args[0])
        case BinaryExpr(lhs=left, rhs=right) if str(tree.op) in ("+", "-", "or"):
            span = _get_span_seconds(left)
            return span if _is_zero(right) or span == _get_span_seconds(right) else None
        case BinaryExpr(lhs=left, rhs=right):
            is_filter = str(tree.op) in ("and", "unless", ">", ">=", "<", "<=", "==", "!=")
            if is_filter and not (tree.modifier and tree.modifier.return_bool):
                return _get_span_seconds(left)
            if str(tree.op) in ("*", "/") and isinstance(right, NumberLiteral):
                return _get_span_seconds(left)
        case _:
            pass
    return None


def _is_zero(tree: Expr) -> bool:
    match tree:
        case ParenExpr(expr=inner):
            return _is_zero(inner)
        case Call(args=[NumberLiteral(val=0)]):
            return tree.func.name == "vector"
        case _:
            pass
    return False
