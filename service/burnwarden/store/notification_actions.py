"""Outbox queries that only the delivery of notifications needs."""

from collections.abc import Collection

from sqlalchemy import select, text

from burnwarden.domain.incidents.enums import ActionKind, ActionVerb
from burnwarden.store import dialect, incidents, outbox
from burnwarden.store.database import Connection
from burnwarden.store.tables import UNFINISHED, actions

_c = actions.c
_UNFINISHED = text(f"actions.{UNFINISHED}")


async def is_resolution_queued(connection: Connection, queue: str, row: outbox.ActionRecord) -> bool:
    """Whether the newest action on the same notification as `row` is a later resolution."""
    rows = await connection.execute(
        select(_c.id, _c.action)
        .where(_c.incident_id == row.incident_id, _c.lane == queue, _c.topic == row.action.topic)
        .where(_c.id > row.id)
        .order_by(_c.id.desc())
        .limit(1)
    )
    return any((action := outbox.decode_or_skip(*row)) and action.verb == ActionVerb.RESOLVE for row in rows)


async def has_retrying_actions(connection: Connection, queue: str, *, except_incident_id: int) -> bool:
    query = select(_c.id).where(
        _UNFINISHED, _c.lane == queue, _c.failures > 0, _c.incident_id != except_incident_id
    )
    return await connection.scalar(query.limit(1)) is not None


async def list_storm_member_ids(connection: Connection, storm_id: int, limit: int) -> list[int]:
    """The incidents of the storm's `limit` newest actions, newest first, including closed incidents."""
    query = select(_c.incident_id).where(_c.folded_into.is_not(None), _c.folded_into == storm_id)
    return list(dict.fromkeys(await connection.scalars(query.order_by(_c.id.desc()).limit(limit))))


async def move_unfinished(connection: Connection, source_queues: Collection[str], target_queue: str) -> None:
    """Lock the queues first, because a replica with the previous name may be partitioning these actions."""
    for queue in sorted({*source_queues, target_queue}):
        await dialect.acquire_lock(connection, queue)
    statement = actions.update().where(_UNFINISHED, _c.lane.in_(source_queues)).values(lane=target_queue)
    await connection.execute(statement)


async def list_channels_by_destination(connection: Connection) -> dict[str, set[str]]:
    """Every destination name in the outbox, with the channels that it was sent. Scans the table."""
    prefix = outbox.get_destination_queue("")
    channels: dict[str, set[str]] = {}
    for queue, kind in await connection.execute(select(_c.lane, _c.kind).distinct()):
        if queue.startswith(prefix):
            channels.setdefault(queue.removeprefix(prefix), set()).add(kind)
    return channels


async def requeue_failed_pages(connection: Connection, queues: Collection[str], now: float) -> int:
    """Requeue the failed openings and resolutions of pages that are still required. Return their count.

    Version 0.1 stopped retrying them. A row keeps its id, so that a later resolution still runs after it.
    `queues` belong to one destination's current and previous names.
    """
    is_page = (_c.kind == ActionKind.PAGE, _c.lane.in_(queues))
    incident_ids = set(await connection.scalars(select(_c.incident_id).where(outbox.FAILED, *is_page)))
    if not incident_ids:
        return 0
    rows = await connection.execute(
        select(_c.id, _c.incident_id, _c.state, _c.action)
        .where(dialect.build_in_clause(connection, _c.incident_id, incident_ids), *is_page)
        .order_by(_c.id)
    )
    # A later opening or resolution of the same page supersedes a failed one.
    latest_by_page = {
        (row.incident_id, action.topic): (row, action)
        for row in rows
        if (action := outbox.decode_or_skip(row.id, row.action)) and action.verb != ActionVerb.UPDATE
    }
    failed = [(row, action) for row, action in latest_by_page.values() if row.state == "failed"]
    incidents_by_id = await incidents.load_by_id(connection, {row.incident_id for row, _ in failed})
    action_ids = [
        row.id
        for row, action in failed
        if not action.drill
        and (loaded := incidents_by_id.get(row.incident_id))
        and (action.verb == ActionVerb.RESOLVE or loaded.incident.closed_at is None)
    ]
    result = await connection.execute(
        actions.update()
        .where(dialect.build_in_clause(connection, _c.id, action_ids), outbox.FAILED)
        # `new`, because a row that failed before it was partitioned has no delivery record.
        .values(state="new", due_at=now, finished_at=None, failing_since=None)
    )
    return result.rowcount
