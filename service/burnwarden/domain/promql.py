"""PromQL validation and constants that runbooks and SLOs share."""

import re

import promql_parser
from promql_parser import (
    AggregateExpr,
    BinaryExpr,
    Call,
    Expr,
    ParenExpr,
    UnaryExpr,
    ValueType,
    VectorSelector,
)

DRILL_LABEL = "burnwarden_drill"  # its value is the run's id
NODE_LABELS = ("node", "Hostname", "hostname", "instance")
STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`)"""

MAX_LENGTH = 100_000
MAX_OPERATORS = 600
MAX_NESTING = 40


def parse_query(query: str) -> Expr:
    """Raises ValueError unless the query is PromQL that gives an instant vector."""
    _check_size(query)
    try:
        tree = promql_parser.parse(query)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"this is not valid PromQL: {str(error)[:200]}") from None
    if not _is_vector(tree):
        raise ValueError("the query must give an instant vector, not a number or a range")
    return tree


def _check_size(query: str) -> None:
    if len(query) > MAX_LENGTH:
        raise ValueError(f"the query is longer than {MAX_LENGTH:,} characters")
    # The parser recurses in native code, where a stack overflow terminates the process.
    code = re.sub(rf"{STRING}|#[^\n]*", "", query)
    if len(re.findall(r"[-+*/%^<>]|[=!]=|\b(?:and|or|unless|atan2)\b", code, re.IGNORECASE)) > MAX_OPERATORS:
        raise ValueError(f"the query has more than {MAX_OPERATORS} operators; record parts of it")
    depth = 0
    for bracket in re.findall(r"[()]", code):
        depth += 1 if bracket == "(" else -1
        if depth > MAX_NESTING:
            raise ValueError(f"the query is nested more than {MAX_NESTING} levels deep")


def _is_vector(tree: Expr) -> bool:
    stack = [tree]
    while stack:
        match stack.pop():
            case VectorSelector() | AggregateExpr():
                return True
            case Call(func=function) if function.return_type == ValueType.Vector:
                return True
            case ParenExpr(expr=inner) | UnaryExpr(expr=inner):
                stack.append(inner)
            case BinaryExpr(lhs=left, rhs=right):
                stack += [left, right]
            case _:
                pass
    return False
