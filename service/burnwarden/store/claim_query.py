"""The statement that leases due actions.

The unfinished actions of one queue, topic and incident form a sequence, and only the first, its head, may
run. The statement looks for heads among the oldest due actions. If long sequences fill that window, it
jumps from head to head in the index `actions_sequence`. Neither step reads more as a sequence grows.

Parameters: `in_lane` (the queue), `now`, `until` (the end of the lease) and `row_limit`.
"""

from functools import cache
from typing import Any

from sqlalchemy import (
    CTE,
    ColumnElement,
    CompoundSelect,
    Integer,
    ScalarSelect,
    Select,
    Update,
    any_,
    bindparam,
    func,
    literal_column,
    select,
    tuple_,
    union_all,
)

from burnwarden.store.tables import actions

# Constants are written as literals, so that PostgreSQL can reuse one plan.
_WINDOW_SIZE = literal_column("128", Integer)
_ZERO, _ONE = literal_column("0", Integer), literal_column("1", Integer)
_PENDING, _RUNNING = (
    literal_column("'pending'", actions.c.state.type),
    literal_column("'running'", actions.c.state.type),
)
_SEQUENCE_COLUMNS = ("topic", "incident_id", "id")


@cache
def build_claim_query(is_postgres: bool, returning: tuple[str, ...], *, by_incident: bool = False) -> Update:
    """PostgreSQL may keep a plan that it made for an empty table, so the statement has no join to reorder.

    With `by_incident`, the oldest incidents go first. That sorts all due actions, so it needs a short queue.
    """

    def is_selected(
        id_column: ColumnElement[int], ids: Select[Any] | CompoundSelect[Any]
    ) -> ColumnElement[bool]:
        return id_column == any_(func.array(ids.scalar_subquery())) if is_postgres else id_column.in_(ids)

    limit = bindparam("row_limit", type_=Integer)
    oldest = _build_materialized_cte(_select_oldest_due(_PENDING, by_incident), "oldest")
    is_head = oldest.c.id == _select_head("id", (oldest.c.topic, oldest.c.incident_id))
    oldest_heads = _build_materialized_cte(select(oldest.c.id).where(is_head), "oldest_heads")
    all_heads = _select_all_heads((_count_rows(oldest) == _WINDOW_SIZE) & (_count_rows(oldest_heads) < limit))
    expired = _select_oldest_due(_RUNNING, by_incident).subquery("expired")
    candidates = union_all(select(oldest_heads.c.id), select(all_heads.c.id), select(expired.c.id))

    # PostgreSQL evaluates these conditions again on a row that another replica has just changed.
    due = actions.alias("due")
    chosen = _build_materialized_cte(
        select(due.c.id)
        .where(is_selected(due.c.id, candidates))
        .where(due.c.state.in_((_PENDING, _RUNNING)), due.c.due_at <= bindparam("now"))
        .order_by(due.c.incident_id + _ZERO if by_incident else due.c.id)
        .limit(limit)
        .with_for_update(skip_locked=True, of=due),
        "chosen",
    )
    return (
        actions.update()
        .where(is_selected(actions.c.id, select(chosen.c.id)))
        .values(state="running", claims=actions.c.claims + 1, due_at=bindparam("until"))
        .returning(*(actions.c[name] for name in returning))
    )


def _select_oldest_due(state: ColumnElement[str], by_incident: bool) -> Select[*tuple[Any, ...]]:
    row = actions.alias().c
    return (
        select(row.id, row.topic, row.incident_id)
        .where(row.finished_at.is_(None), row.lane == bindparam("in_lane"), row.due_at <= bindparam("now"))
        # With `=`, the primary key would also give this order, and PostgreSQL could walk all finished rows.
        .where(row.state.between(state, state))
        # `+ 0` prevents a walk of the index `actions_incident`, which has the finished rows too.
        .order_by(row.state, row.incident_id + _ZERO if by_incident else row.id)
        .limit(_WINDOW_SIZE)
    )


def _select_head(column: str, start: tuple[ColumnElement[Any], ...] = ()) -> ScalarSelect[Any]:
    """Select `column` of the first head at or after `start`, a topic and an incident id, with one lookup."""
    row = actions.alias().c
    query = select(row[column]).where(
        func.coalesce(row.finished_at, _ZERO) == _ZERO, row.lane == bindparam("in_lane")
    )
    if start:
        query = query.where(tuple_(row.topic, row.incident_id) >= tuple_(*start))
    return query.order_by(row.topic, row.incident_id, row.id).limit(_ONE).scalar_subquery()


def _select_all_heads(is_needed: ColumnElement[bool]) -> CTE:
    first = select(*(_select_head(name).label(name) for name in _SEQUENCE_COLUMNS)).where(is_needed)
    heads = first.cte("all_heads", recursive=True)
    start = (heads.c.topic, heads.c.incident_id + _ONE)
    following = select(*(_select_head(name, start) for name in _SEQUENCE_COLUMNS))
    return heads.union_all(following.where(heads.c.id.is_not(None)))


def _count_rows(rows: CTE) -> ScalarSelect[int]:
    return select(func.count()).select_from(rows).scalar_subquery()


def _build_materialized_cte(query: Select[*tuple[Any, ...]], name: str) -> CTE:
    return query.cte(name).prefix_with("MATERIALIZED")
