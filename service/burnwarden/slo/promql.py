"""Helpers that build, rewrite and inspect PromQL text."""

import json
import re
from collections.abc import Collection, Iterable, Sequence

import promql_parser
from promql_parser import Expr, MatchOp, MatrixSelector, VectorSelector

from burnwarden.domain.gpu_signals import SIGNALS_BY_METRIC
from burnwarden.domain.promql import DRILL_LABEL, STRING, parse_query

WINDOW = "{{.window}}"
REAL = f'{DRILL_LABEL}=""'

_ALL_LABELS = "*"
_WINDOW = re.compile(r"\{\{-?\s*\.window\s*-?\}\}")
_PLAIN_LABEL = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_INTEGER_BOUND = re.compile(rf"""{STRING}|\ble\s*=\s*(?P<quote>["'`])(?P<bound>\d+)(?:\.0)?(?P=quote)""")
_SIMULATED_PREFIXES = ("DCGM_", "node_infiniband_", "burnwarden_node_", "gpu_silent_corruption_")
_OPERATORS = ((MatchOp.Equal, "="), (MatchOp.NotEqual, "!="), (MatchOp.Re, "=~"), (MatchOp.NotRe, "!~"))


def format_range(seconds: float) -> str:
    """Format `seconds` exactly, in the largest unit that divides it."""
    millis = round(seconds * 1000)
    units = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))
    return next(f"{millis // size}{unit}" for unit, size in units if millis % size == 0) if millis else "0s"


def format_closed_range(seconds: float) -> str:
    """Format a range that includes the sample exactly `seconds` ago, which Prometheus 3 would exclude."""
    return format_range(seconds + 0.001)


def substitute_window(template: str, seconds: float) -> str:
    return _WINDOW.sub(format_range(seconds), template)


def quote_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def quote_label_name(name: str) -> str:
    """Quote `name` only if necessary, because Prometheus 2 does not support quoted label names."""
    return name if _PLAIN_LABEL.fullmatch(name) else quote_string(name)


def group_without(excluded_labels: Iterable[str]) -> tuple[str, ...]:
    """Return the `group_by` value for all labels except `excluded_labels`, such as `("*", "-code")`.

    The remaining label names are only known at query time. The value is stored and shown to users.
    """
    return (_ALL_LABELS, *(f"-{name}" for name in sorted(set(excluded_labels))))


def parse_excluded_labels(group_by: Sequence[str]) -> list[str] | None:
    """Return the labels that were passed to `group_without`, or None if `group_by` lists label names."""
    return [entry[1:] for entry in group_by[1:]] if group_by and group_by[0] == _ALL_LABELS else None


def aggregate(operator: str, query: str, group_by: Sequence[str] = ()) -> str:
    """Return `operator(query)`, with the `by` or `without` clause that `group_by` requires."""
    if (excluded_labels := parse_excluded_labels(group_by)) is not None:
        return f"{operator} without ({', '.join(map(quote_label_name, excluded_labels))}) ({query})"
    labels = ", ".join(map(quote_label_name, group_by))
    return f"{operator} by ({labels}) ({query})" if labels else f"{operator}({query})"


def to_single_line(query: str) -> str:
    """Collapse whitespace and remove comments, which would comment out any text appended to `query`."""

    def replace_whitespace(match: re.Match[str]) -> str:
        return match["string"] or match["opens"] or match["closes"] or " "

    whitespace = r"(?:\s|#[^\n]*+)++"
    return re.sub(
        rf"(?P<string>{STRING})|(?P<opens>\(){whitespace}|{whitespace}(?P<closes>\))?",
        replace_whitespace,
        query,
    ).strip()


def format_selector(selector: VectorSelector) -> str:
    """Format `selector`. The parser's own printer drops quotes and backslashes."""
    matchers = ",".join(
        quote_label_name(matcher.name)
        + next(text for op, text in _OPERATORS if op == matcher.op)
        + quote_string(matcher.value)
        for matcher in selector.matchers.matchers
    )
    return (selector.name or "") + (f"{{{matchers}}}" if matchers else "")


def list_selectors(tree: Expr) -> list[VectorSelector]:
    selectors = []

    def collect_selector(node: Expr) -> None:
        if isinstance(node, VectorSelector | MatrixSelector):
            selectors.append(node if isinstance(node, VectorSelector) else node.vector_selector)

    promql_parser.walk(tree, collect_selector)
    return selectors


def get_metric_name(selector: VectorSelector) -> str:
    """Return the metric name from before or inside the braces, or "" if there is no single name."""
    matchers = selector.matchers.matchers
    names = (
        matcher.value for matcher in matchers if matcher.name == "__name__" and matcher.op == MatchOp.Equal
    )
    return selector.name or next(names, "")


def extract_metric_names(template: str) -> set[str]:
    return set(map(get_metric_name, list_selectors(parse_query(substitute_window(template, 300))))) - {""}


def match_both_bound_formats(template: str) -> str:
    """Match both `le="1"` and `le="1.0"`, as Prometheus 3 stores it. A mismatch would make all events bad."""
    return _INTEGER_BOUND.sub(
        lambda match: f'le=~"{bound}|{bound}[.]0"' if (bound := match["bound"]) else match[0], template
    )


def exclude_drill_series(template: str) -> str:
    """Add a matcher that excludes synthetic series to every metric that the gate drills simulate."""
    if DRILL_LABEL in template or not any(
        prefix in template for prefix in (*_SIMULATED_PREFIXES, *SIGNALS_BY_METRIC)
    ):
        return template
    simulated_metrics = {
        name
        for name in extract_metric_names(template)
        if name.startswith(_SIMULATED_PREFIXES) or name in SIGNALS_BY_METRIC
    }
    return add_matcher(template, REAL, simulated_metrics)


def add_matcher(template: str, matcher: str, metric_names: Collection[str]) -> str:
    """Add the label matcher `matcher` to each selector of the metrics `metric_names`."""

    def extend_selector(match: re.Match[str]) -> str:
        if match["name"] not in metric_names:
            return match[0]
        return f"{match['name']}{{{matcher}{',' if match['brace'] else '}'}"

    return re.sub(rf"{STRING}|(?P<name>[\w:]+)(?P<brace>\s*\{{)?", extend_selector, template)
