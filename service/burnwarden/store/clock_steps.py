"""Correct stored times after the system clock was stepped back."""

from sqlalchemy import func, select

from burnwarden.store.database import Connection
from burnwarden.store.tables import actions, incidents, threads, timeline

_RECENT_ENTRY_COUNT = 1000


async def find_latest_time(connection: Connection) -> float:
    """Return the latest time at which an incident opened or got a timeline entry, or 0."""
    recent_entries = (
        select(timeline.c.at).order_by(timeline.c.id.desc()).limit(_RECENT_ENTRY_COUNT).subquery()
    )
    queries = (select(func.max(incidents.c.opened_at)), select(func.max(recent_entries.c.at)))
    return max([await connection.scalar(query) or 0.0 for query in queries])


async def clamp_action_times(connection: Connection, now: float, lease_seconds: float) -> None:
    """Make every pending action due, and end every lease within `lease_seconds`.

    No lease is longer than that, so none ends early, even if several replicas apply this correction.
    """
    lease_end = now + lease_seconds
    for state, max_due_at in (("pending", now), ("running", lease_end)):
        is_postponed = (actions.c.state == state) & (actions.c.due_at > max_due_at)
        await connection.execute(actions.update().where(is_postponed).values(due_at=max_due_at))
    await connection.execute(actions.update().where(actions.c.failing_since > now).values(failing_since=now))
    await connection.execute(
        threads.update().where(threads.c.attempted_at > lease_end).values(attempted_at=lease_end)
    )
