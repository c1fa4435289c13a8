"""Finds the alerting rules that would read a drill's series and drop its label.

Such an alert would be indistinguishable from a real one, and would drain the canary and page the on-call
engineer. The rules' PromQL is analyzed statically, so that this is known before any series is served.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import promql_parser as ast

from burnwarden.domain.alertmanager_config import build_matcher
from burnwarden.domain.drills.runs import Signal
from burnwarden.domain.promql import DRILL_LABEL, parse_query

_OPERATORS = ((ast.MatchOp.Equal, "="), (ast.MatchOp.NotEqual, "!="), (ast.MatchOp.Re, "=~"))
_SELECTING_AGGREGATIONS = ("topk", "bottomk", "limitk", "limit_ratio")  # aggregations that keep every label
_TARGET_LABELS = {"job": "burnwarden-drills", "instance": "burnwarden"}

# The outcomes for synthetic series in an expression: True if the drill label is kept, False if it is dropped.
LabelOutcomes = set[bool]


class RuleDefinition(NamedTuple):
    name: str
    query: str
    alerting: bool


def find_rules_dropping_label(rules: Sequence[RuleDefinition], signals: Iterable[Signal]) -> list[str]:
    flow = _LabelFlow(signals)
    recording, alerting = (
        [rule for rule in rules if rule.alerting == is_alerting] for is_alerting in (False, True)
    )
    while True:  # iterate to a fixed point, because a recording rule can read a later one
        traced = [(rule.name, outcome) for rule in recording for outcome in flow.trace_query(rule.query)]
        if not (
            new_outcomes := [
                (name, outcome) for name, outcome in traced if outcome not in flow.recorded.get(name, ())
            ]
        ):
            return sorted({rule.name for rule in alerting if False in flow.trace_query(rule.query)})
        for name, outcome in new_outcomes:
            flow.recorded[name].add(outcome)


class _LabelFlow:
    def __init__(self, signals: Iterable[Signal]) -> None:
        self._served: dict[str, list[Mapping[str, str]]] = defaultdict(list)
        for signal in signals:
            self._served[signal.metric].append(_TARGET_LABELS | signal.labels)
        self.recorded: dict[str, LabelOutcomes] = defaultdict(set)

    def trace_query(self, query: str) -> LabelOutcomes:
        if any(name in query for name in (*self._served, *self.recorded)):
            with suppress(ValueError):  # a PromQL dialect that the parser does not support
                return self._trace_expression(parse_query(query))
        return set()

    def _trace_expression(self, expr: ast.Expr) -> LabelOutcomes:
        match expr:
            case ast.VectorSelector():
                return self._trace_selector(expr)
            case ast.MatrixSelector():
                return self._trace_selector(expr.vector_selector)
            case ast.ParenExpr() | ast.UnaryExpr() | ast.SubqueryExpr():
                return self._trace_expression(expr.expr)
            case ast.AggregateExpr():
                is_by_clause = expr.modifier is None or expr.modifier.type == ast.AggModifierType.By
                lists_drill_label = expr.modifier is not None and DRILL_LABEL in expr.modifier.labels
                return _apply_label_filter(
                    self._trace_expression(expr.expr),
                    is_by_clause == lists_drill_label or str(expr.op) in _SELECTING_AGGREGATIONS,
                )
            case ast.Call() if not expr.func.name.startswith("absent"):
                outcomes = {outcome for argument in expr.args for outcome in self._trace_expression(argument)}
                return _apply_label_filter(outcomes, expr.func.name != "scalar")
            case ast.BinaryExpr():
                return self._trace_binary(expr)
            case _:
                pass
        return set()

    def _trace_binary(self, expr: ast.BinaryExpr) -> LabelOutcomes:
        left, right, operator = (
            self._trace_expression(expr.lhs),
            self._trace_expression(expr.rhs),
            str(expr.op).lower(),
        )
        if operator in ("and", "unless"):
            return left
        if operator == "or" or expr.modifier is None or (matching := expr.modifier.matching) is None:
            return left | right
        is_on_clause = matching.type == ast.LabelModifierType.Include
        kept = is_on_clause == (DRILL_LABEL in matching.labels)
        if expr.modifier.card == ast.VectorMatchCardinality.OneToOne:
            return _apply_label_filter(left | right, kept)
        # The result has the labels of the side with many series.
        many_on_left = expr.modifier.card == ast.VectorMatchCardinality.ManyToOne
        many_side, one_side = (left, right) if many_on_left else (right, left)
        return many_side | _apply_label_filter(one_side, kept)

    def _trace_selector(self, selector: ast.VectorSelector) -> LabelOutcomes:
        name = selector.name or ""
        matchers = [
            build_matcher(
                matcher.name, next((text for op, text in _OPERATORS if op == matcher.op), "!~"), matcher.value
            )
            for matcher in selector.matchers.matchers
        ]
        outcomes = {
            True
            for labels in self._served.get(name, ())
            if all(matcher.matches(labels) for matcher in matchers)
        }
        # A recorded series' other labels are unknown, so only a matcher on the drill label can exclude it.
        return outcomes | {
            kept
            for kept in self.recorded.get(name, ())
            if all(matcher.allows_label(DRILL_LABEL, "run" if kept else "") for matcher in matchers)
        }


def _apply_label_filter(outcomes: LabelOutcomes, keeps_label: bool) -> LabelOutcomes:
    return {outcome and keeps_label for outcome in outcomes}
