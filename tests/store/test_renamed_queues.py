"""During a reload, one replica serves a destination's previous queue while another takes it over."""

import asyncio

from sqlalchemy import select, text

from burnwarden.domain.incidents.model import Action
from burnwarden.store import dialect, notification_actions, outbox, tables
from burnwarden.store.database import Database
from tests.support.waiting import async_wait_until

OLD, NEW = map(outbox.get_destination_queue, ("old", "new"))
WAITING_LOCK_COUNT = text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")


async def test_actions_are_not_moved_while_another_replica_partitions_them(postgres_url):
    db, action = Database(postgres_url), Action(kind="page", reason="test", destination="old")
    await db.write(lambda connection: outbox.enqueue_actions(connection, [(1, action)], 0))

    async def partition_during_move(connection):
        await dialect.acquire_lock(connection, OLD)
        move = asyncio.create_task(db.write(lambda c: notification_actions.move_unfinished(c, [OLD], NEW)))
        await async_wait_until(lambda: move.done() or connection.scalar(WAITING_LOCK_COUNT))
        return move, await connection.scalar(select(tables.actions.c.lane))

    move, queue_during_partition = await db.write(partition_during_move)
    await move
    queue_after_move = await db.write(lambda connection: connection.scalar(select(tables.actions.c.lane)))
    await db.close()
    assert (queue_during_partition, queue_after_move) == (OLD, NEW)
