"""The labels that divide an SLI into groups, each of which has its own error budget."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

from promql_parser import (
    AggModifierType,
    AggregateExpr,
    BinaryExpr,
    Call,
    Expr,
    LabelModifierType,
    MatrixSelector,
    ParenExpr,
    StringLiteral,
    SubqueryExpr,
    UnaryExpr,
    VectorMatchCardinality,
    VectorSelector,
)

from burnwarden.slo.promql import group_without, parse_excluded_labels, quote_string

MAX_GROUP_NAME_LENGTH = 400  # the name is part of a database index key
_SELECTING_AGGREGATIONS = ("topk", "bottomk", "limitk", "limit_ratio")
_LABEL_DROPPING_FUNCTIONS = ("scalar", "vector", "absent", "absent_over_time")
_UNQUOTED_VALUE = re.compile(r"[\w./:@+-]+")


class _LabelSet(NamedTuple):
    """The label names of a query's result: `names`, or all except `names` if `is_complement`."""

    names: frozenset[str] = frozenset()
    is_complement: bool = False

    def add_names(self, names: Iterable[str]) -> _LabelSet:
        return self._replace(
            names=self.names.difference(names) if self.is_complement else self.names.union(names)
        )

    def remove_names(self, names: Iterable[str]) -> _LabelSet:
        return self._replace(
            names=self.names.union(names) if self.is_complement else self.names.difference(names)
        )

    def intersect_with(self, other: _LabelSet) -> _LabelSet:
        if other.is_complement:
            return self.remove_names(other.names)
        return _LabelSet(other.names - self.names if self.is_complement else other.names & self.names)


_NO_LABELS = _LabelSet()
_UNAGGREGATED = _LabelSet(is_complement=True)


def find_group_labels(*trees: Expr) -> tuple[str, ...]:
    """Return the `group_by` value for the labels that the aggregations of all `trees` keep.

    The result is empty if no query has a `by` or `without` clause.
    """
    labels = reduce(_LabelSet.intersect_with, map(_find_result_labels, trees))
    if not labels.is_complement:
        return tuple(sorted(labels.names - {"__name__"}))
    return group_without(labels.names - {"__name__"}) if labels.names else ()


def format_group_name(labels: Mapping[str, str], group_by: tuple[str, ...]) -> str:
    """Return a group's identifier, such as `queue=batch,zone="eu west"`. It is empty without `group_by`."""
    names = group_by
    if (excluded := parse_excluded_labels(group_by)) is not None:
        names = tuple(sorted(labels.keys() - {"__name__", *excluded}))
        if not names:
            return "{}"  # the empty name is reserved for the ledger of the whole SLO
    values = {name: labels.get(name, "") for name in names}
    text = ",".join(
        f"{name}={value if _UNQUOTED_VALUE.fullmatch(value) else quote_string(value)}"
        for name, value in values.items()
    )
    if len(text) <= MAX_GROUP_NAME_LENGTH:
        return text
    return f"{text[: MAX_GROUP_NAME_LENGTH - 17]}…{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _find_result_labels(tree: Expr) -> _LabelSet:
    match tree:
        case VectorSelector() | MatrixSelector():
            return _UNAGGREGATED
        case ParenExpr(expr=inner) | UnaryExpr(expr=inner) | SubqueryExpr(expr=inner):
            return _find_result_labels(inner)
        case AggregateExpr(expr=inner) if str(tree.op) in _SELECTING_AGGREGATIONS:
            return _find_result_labels(inner)
        case AggregateExpr(expr=inner, modifier=modifier) if modifier:
            if modifier.type == AggModifierType.By:
                return _LabelSet(frozenset(modifier.labels))
            # `without` always drops the metric name, so its result never equals `_UNAGGREGATED`.
            return _find_result_labels(inner).remove_names(["__name__", *modifier.labels])
        case Call() if tree.func.name not in _LABEL_DROPPING_FUNCTIONS:
            return _find_call_labels(tree)
        case BinaryExpr():
            return _find_binary_labels(tree)
        case _:
            pass
    return _NO_LABELS


def _find_call_labels(call: Call) -> _LabelSet:
    argument_labels = map(_find_result_labels, call.args)
    labels = next((labels for labels in argument_labels if labels != _NO_LABELS), _NO_LABELS)
    if not labels.names:
        return labels
    match call.func.name, call.args:
        case "histogram_quantile" | "histogram_fraction", _:
            return labels.remove_names(["le"])
        case "label_replace" | "label_join", [_, StringLiteral(val=destination), *_]:
            return labels.add_names([destination])
        case _:
            pass
    return labels


def _find_binary_labels(tree: BinaryExpr) -> _LabelSet:
    left, right, modifier = _find_result_labels(tree.lhs), _find_result_labels(tree.rhs), tree.modifier
    if str(tree.op) in ("and", "or", "unless"):
        return left
    if modifier is None or modifier.matching is None:
        return left if left.names or right == _NO_LABELS else right
    if modifier.card != VectorMatchCardinality.OneToOne:
        return right if modifier.card == VectorMatchCardinality.OneToMany else left
    if not left.names:
        return left
    if modifier.matching.type == LabelModifierType.Include:
        return left.intersect_with(_LabelSet(frozenset(modifier.matching.labels)))
    return left.remove_names(modifier.matching.labels)
