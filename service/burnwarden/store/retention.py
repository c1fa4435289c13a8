"""Deletes expired rows, in small batches."""

import math
from collections.abc import Iterable

from msgspec import Struct
from sqlalchemy import Delete, Table, case, exists, func, select

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.store import dialect
from burnwarden.store.budget_tables import exclusions, freezes, waivers
from burnwarden.store.database import Connection
from burnwarden.store.named_documents import NamedDocument
from burnwarden.store.tables import (
    actions,
    faults,
    incidents,
    inventory,
    outages,
    placements,
    threads,
    timeline,
)
from burnwarden.store.task_tables import tasks

_BATCH_SIZE = 1000
_c = incidents.c


class _RetentionState(Struct, forbid_unknown_fields=True):
    whole_since: float = 0  # no history from this time on has been deleted


_RETENTION_STATE = NamedDocument("retention", _RetentionState)


async def list_expired_ids(connection: Connection, after: int, recent: float, history: float) -> list[int]:
    """Return the next batch of ids above `after`, of incidents that closed before `recent`.

    A node's latest incident, and one with faults or cordons, expires only if it closed before `history`.
    """
    is_node_history = (
        ((_c.kind == IncidentKind.NODE) & _c.latest_of.is_not(None))
        | exists().where(faults.c.incident_id == _c.id)
        | exists().where(outages.c.incident_id == _c.id, ~outages.c.drill)
    )
    has_unfinished_actions = exists().where(
        actions.c.incident_id == _c.id, actions.c.state.in_(("new", "pending", "running"))
    )
    members = incidents.alias("members")
    has_members = case(
        (_c.kind == IncidentKind.GROUP, exists().where(members.c.group_id == _c.id)),
        (_c.kind == IncidentKind.STORM, exists().where(actions.c.folded_into == _c.id)),
        else_=False,
    )
    query = select(_c.id).where(
        *(_c.id > after, _c.closed_at < recent, ~_c.live, (_c.closed_at < history) | ~is_node_history),
        *(~has_unfinished_actions, ~has_members),
    )
    return list(await connection.scalars(query.order_by(_c.id).limit(_BATCH_SIZE)))


async def delete_incidents(connection: Connection, ids: list[int]) -> None:
    # `live` is checked again, because an incident may have changed since it was selected.
    statement = (
        incidents.delete().where(dialect.build_in_clause(connection, _c.id, ids), ~_c.live).returning(_c.id)
    )
    deleted_ids = list(await connection.scalars(statement))

    def build_delete(table: Table) -> Delete:
        return table.delete().where(dialect.build_in_clause(connection, table.c.incident_id, deleted_ids))

    for table in (timeline, actions, threads, tasks):
        await connection.execute(build_delete(table))
    cordons = await connection.execute(build_delete(outages).returning(outages.c.ended_at, outages.c.drill))
    end_times = [ended_at for ended_at, drill in cordons if not drill]
    end_times += await connection.scalars(build_delete(faults).returning(faults.c.ended_at))
    await record_deleted_history(connection, end_times)


async def delete_other_expired_rows(connection: Connection, recent: float, history: float) -> None:
    for table, is_expired in (
        (placements, placements.c.at < recent),
        (timeline, timeline.c.incident_id.is_(None) & (timeline.c.at < history)),
        (freezes, func.coalesce(freezes.c.ended_at, freezes.c.expires_at) < history),
        (waivers, waivers.c.expires_at < history),
        (exclusions, exclusions.c.ends_at < history),
    ):
        await connection.execute(table.delete().where(is_expired))
    delete_nodes = inventory.delete().where(inventory.c.gone_at < history).returning(inventory.c.gone_at)
    await record_deleted_history(connection, await connection.scalars(delete_nodes))


async def record_deleted_history(connection: Connection, end_times: Iterable[float | None]) -> None:
    """Record the latest of `end_times` of deleted history, so that reports do not count it as healthy."""
    if latest_end := max(filter(None, end_times), default=0):
        state = await _RETENTION_STATE.lock(connection)
        await _RETENTION_STATE.write(connection, _RetentionState(max(state.whole_since, latest_end)))


async def get_complete_since(connection: Connection) -> float:
    """Return the time from which no history that a report needs has been deleted."""
    return (await _RETENTION_STATE.read(connection)).whole_since or -math.inf
