"""Lets exactly one replica run each tick of a scheduled task."""

import time

from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.tables import ticks

_CLOCK_TOLERANCE_SECONDS = 5


async def claim_tick(connection: Connection, task_name: str, tick_time: float) -> bool:
    """Return True to the first replica that claims `task_name` at `tick_time`."""
    # A tick in the future was stored before the clock was stepped back.
    is_replaceable = (ticks.c.at < tick_time) | (ticks.c.at > time.time() + _CLOCK_TOLERANCE_SECONDS)
    statement = (
        dialect.build_upsert(connection, ticks)
        .values(job=task_name, at=tick_time)
        .on_conflict_do_update(index_elements=[ticks.c.job], set_={"at": tick_time}, where=is_replaceable)
    )
    return await connection.scalar(statement.returning(ticks.c.job)) is not None
