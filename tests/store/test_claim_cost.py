"""The work of one claim, counted in SQLite's virtual machine steps and in PostgreSQL's rows read."""

import pytest
from sqlalchemy import text

from burnwarden.domain.incidents.model import Action
from burnwarden.store import outbox, tables
from burnwarden.store.database import Database
from tests.support.pgbouncer import PgBouncer

ROWS_READ = text(
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'actions%'"
)


async def add_actions(db, incident_ids):
    actions = [(incident_id, Action(kind="cordon", reason="test")) for incident_id in incident_ids]
    await db.write(lambda connection: outbox.enqueue_actions(connection, actions, 0))


async def measure_claim(db):
    """Return the incident ids of the claimed actions, and the work done. The leases expire at once."""

    async def claim_on_postgres(connection):
        before = await connection.scalar(ROWS_READ)
        rows = await outbox.claim_actions(connection, outbox.NODE, 1, 0, 8)
        return rows, int(await connection.scalar(ROWS_READ) - before)

    async def claim_on_sqlite(connection):
        steps = []
        driver = (await connection.get_raw_connection()).driver_connection
        await driver.set_progress_handler(lambda: steps.append(1), 1)
        rows = await outbox.claim_actions(connection, outbox.NODE, 1, 0, 8)
        await driver.set_progress_handler(None, 1)
        return rows, len(steps)

    rows, work = await db.write(claim_on_postgres if db.shared else claim_on_sqlite)
    assert work > 0
    return [row.incident_id for row in rows], work


async def assert_cost_is_independent_of_backlog(db, has_statistics):
    costs = []
    for _ in range(10):  # PostgreSQL now caches a plan for an empty table
        await db.write(lambda connection: outbox.claim_actions(connection, outbox.NODE, 1, 0, 8))
    for incident_id, backlog in ((1, 2000), (3, 8000)):
        await db.write(lambda connection: connection.execute(tables.actions.delete()))
        await add_actions(db, [incident_id] * (backlog // 2))
        finish_all = tables.actions.update().values(state="done", finished_at=1)
        await db.write(lambda connection, statement=finish_all: connection.execute(statement))
        await add_actions(db, [incident_id] * (backlog // 2) + [incident_id + 1])
        if has_statistics:
            await db.write(lambda connection: connection.execute(text("ANALYZE actions")))
        await measure_claim(db)  # PostgreSQL visits the index entry of a finished action once

        claimed, cost = await measure_claim(db)

        assert claimed == [incident_id, incident_id + 1]
        costs.append(cost)
    assert costs[1] <= costs[0] * 1.1


async def assert_cost_is_independent_of_incident_count(db):
    costs = []
    for incident_ids in (range(2000), range(2000, 8000)):
        await add_actions(db, incident_ids)
        await measure_claim(db)
        claimed, cost = await measure_claim(db)
        assert claimed == list(range(8))
        costs.append(cost)
    assert costs[1] <= costs[0] * 1.1


@pytest.mark.parametrize("has_statistics", [False, True])
async def test_claim_cost_does_not_grow_with_the_backlog_of_an_incident(db, has_statistics):
    await assert_cost_is_independent_of_backlog(db, has_statistics)


async def test_claim_cost_does_not_grow_with_the_number_of_incidents(db):
    await assert_cost_is_independent_of_incident_count(db)


async def test_claim_cost_does_not_grow_behind_a_transaction_pooler(start, postgres, postgres_url):
    db = Database(start(PgBouncer(postgres, pool_mode="transaction")).get_url(postgres_url))
    try:
        await db.migrate()
        await db.write(lambda connection: connection.execute(text("ANALYZE actions")))  # of an empty table
        await assert_cost_is_independent_of_incident_count(db)
        for has_statistics in (False, True):
            await assert_cost_is_independent_of_backlog(db, has_statistics)
        settings = text("SELECT current_setting('enable_seqscan'), current_setting('jit_above_cost')")
        assert (await db.write(lambda connection: connection.execute(settings))).one() == ("off", "-1")
    finally:
        await db.close()


async def test_the_tasks_of_the_oldest_incidents_are_claimed_first(db):
    actions = [(incident_id, Action(kind="repair", reason="test")) for incident_id in range(200, 0, -1)]
    await db.write(lambda connection: outbox.enqueue_actions(connection, actions, 0))

    rows = await db.write(lambda connection: outbox.claim_actions(connection, outbox.TASK, 1, 60, 3))

    assert {row.incident_id for row in rows} == {1, 2, 3}
