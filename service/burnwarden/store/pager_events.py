"""The IDs of the pager's webhook events that have been applied, for deduplication."""

from sqlalchemy import exists

from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.tables import incidents, pager_events


async def record_event(connection: Connection, event_id: str, incident_id: int) -> bool:
    """Return False if `event_id` is already recorded.

    A signature has no timestamp, so an ID is kept for as long as its incident.
    """
    await connection.execute(
        pager_events.delete().where(~exists().where(incidents.c.id == pager_events.c.incident_id))
    )
    insert = dialect.build_upsert(connection, pager_events).values(id=event_id, incident_id=incident_id)
    return await connection.scalar(insert.on_conflict_do_nothing().returning(pager_events.c.id)) is not None
