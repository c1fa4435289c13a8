"""The store behind a real PgBouncer."""

import asyncio

import pytest
from sqlalchemy import select, text

from burnwarden.domain.errors import UnavailableError
from burnwarden.store import dialect
from burnwarden.store.database import Database
from burnwarden.store.tables import actions, ticks
from tests.support.pgbouncer import PgBouncer
from tests.support.waiting import async_wait_until

pytestmark = pytest.mark.empty_database

SESSION_SETTINGS = "SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val"


@pytest.fixture
async def open_database():
    databases, tasks = [], []

    def open_database(url, **options):
        databases.append(database := Database(url, **options))
        tasks.append(asyncio.create_task(database.run()))
        return database

    yield open_database
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    for database in databases:
        await database.close()


@pytest.mark.parametrize("pool_mode", [None, "session", "transaction"])
async def test_replicas_migrate_write_and_wake_each_other(
    start, postgres, postgres_url, open_database, pool_mode
):
    url = start(PgBouncer(postgres, pool_mode=pool_mode)).get_url(postgres_url) if pool_mode else postgres_url
    sender, receiver = replicas = [open_database(url, pool_size=6) for _ in range(2)]
    wakeup_counts = {sender: 0, receiver: 0}
    for replica in replicas:
        replica.listen("work", lambda key=replica: wakeup_counts.update({key: wakeup_counts[key] + 1}))
    await asyncio.gather(*(replica.migrate() for replica in replicas))
    await async_wait_until(lambda: all(wakeup_counts.values()), description="both relays to connect")

    async def write_and_read(index):
        replica, row = replicas[index % 2], (f"job-{index}", index)
        await replica.write(lambda connection: dialect.insert_many(connection, ticks, ("job", "at"), [row]))
        async with replica.read() as connection:
            return await connection.scalar(select(ticks.c.at).where(ticks.c.job == row[0]))

    assert await asyncio.gather(*map(write_and_read, range(60))) == list(range(60))
    for expected_count in (2, 3):
        sender.wake_listeners(["work"])
        await async_wait_until(lambda count=expected_count: wakeup_counts[receiver] == count)
    assert wakeup_counts[sender] == 3


async def test_session_settings_leak_in_neither_direction(start, postgres, postgres_url, open_database):
    url = start(PgBouncer(postgres, default_pool_size=1)).get_url(postgres_url)
    database = open_database(url)

    def run_as_other_client(statement):
        return asyncio.to_thread(postgres.run_sql, statement, url)

    await database.migrate()
    async with database.read() as connection:  # an array type makes the driver query the catalog
        await connection.execute(
            select(actions).where(dialect.build_in_clause(connection, actions.c.id, [1]))
        )
    database.wake_listeners(["work"])
    await async_wait_until(lambda: run_as_other_client("SELECT * FROM wakeups"))
    assert await run_as_other_client(SESSION_SETTINGS) == "application_name"  # set by PgBouncer
    assert await run_as_other_client("SELECT name FROM pg_prepared_statements") == ""

    await run_as_other_client("SET synchronous_commit = off")
    assert await run_as_other_client("SHOW synchronous_commit") == "off"
    assert await database.write(lambda connection: connection.scalar(text("SHOW synchronous_commit"))) == "on"


async def test_statement_mode_is_rejected_with_the_cause(start, postgres, postgres_url, open_database):
    url = start(PgBouncer(postgres, pool_mode="statement")).get_url(postgres_url)
    with pytest.raises(UnavailableError, match="statement pooling mode"):
        await open_database(url).migrate()


async def test_pool_size_limits_the_connection_count(postgres, postgres_url, open_database):
    database = open_database(postgres_url, pool_size=6)
    statement = text("SELECT pg_sleep(0.05)")

    async def run_read():
        async with database.read() as connection:
            await connection.execute(statement)

    writes = [database.write(lambda connection: connection.execute(statement)) for _ in range(8)]
    await asyncio.gather(*writes, *(run_read() for _ in range(8)))
    name = postgres_url.rpartition("/")[2]
    query = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}' AND application_name <> ''"
    assert postgres.run_sql(query) == "6"
