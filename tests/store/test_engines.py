"""Transactions are atomic and values round-trip, on every path to the database."""

import asyncio

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import select, text

from burnwarden.domain.errors import UnavailableError
from burnwarden.store import dialect
from burnwarden.store.database import Database
from burnwarden.store.tables import threads, ticks

OTHER_SESSIONS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@pytest.fixture
async def pg(postgres_url):
    db = Database(f"{postgres_url}?connect_timeout=3")
    await db.migrate()
    yield db
    await db.close()


def insert_tick(connection, job):
    return dialect.insert_many(connection, ticks, ("job", "at"), [(job, 0)])


async def fill_the_pool(db, names):
    """Run one write and then the others concurrently, which opens several connections."""
    first, *others = (db.write(lambda connection, job=job: insert_tick(connection, job)) for job in names)
    await first
    await asyncio.gather(*others)


async def list_jobs(db):
    async with db.read() as connection:
        return sorted(await connection.scalars(select(ticks.c.job)))


@pytest.mark.parametrize("error_type", [ValueError, asyncio.CancelledError])
async def test_interrupted_transaction_is_rolled_back(db, error_type):
    async def write_then_raise(connection):
        await insert_tick(connection, "bulk")
        await connection.execute(ticks.insert().values(job="plain", at=0))
        raise error_type

    with pytest.raises(error_type):
        await db.write(write_then_raise)
    await db.write(lambda connection: insert_tick(connection, "next"))
    assert await list_jobs(db) == ["next"]


async def test_a_snapshot_does_not_see_what_is_committed_meanwhile(db):
    async with db.read_snapshot() as connection:
        assert (await connection.execute(select(ticks))).all() == []
        await db.write(lambda other: insert_tick(other, "later"))
        assert (await connection.execute(select(ticks))).all() == []
    assert await list_jobs(db) == ["later"]


async def test_write_cancelled_during_lock_wait_is_aborted_on_server(pg):
    holding, release = asyncio.Event(), asyncio.Event()

    async def hold_lock(connection):
        await insert_tick(connection, "contested")
        holding.set()
        await release.wait()

    async def wait_for_lock(connection):
        await insert_tick(connection, "half")
        await insert_tick(connection, "contested")

    async def wait_for_waiters(count):
        waiting = text(f"SELECT count(*) {OTHER_SESSIONS} AND wait_event_type = 'Lock'")
        async with asyncio.timeout(6), pg.read() as connection:
            while await connection.scalar(waiting) != count:
                await asyncio.sleep(0.01)

    holder = asyncio.create_task(pg.write(hold_lock))
    await holding.wait()
    waiter = asyncio.create_task(pg.write(wait_for_lock))
    await wait_for_waiters(1)
    waiter.cancel()
    await wait_for_waiters(0)
    release.set()
    await asyncio.wait([holder, waiter])
    await fill_the_pool(pg, "abc")
    assert await list_jobs(pg) == ["a", "b", "c", "contested"]


async def test_a_connection_lost_before_its_commit_is_a_failure_and_the_next_write_works(
    pg, postgres, postgres_url
):
    async def write_then_disconnect(connection):
        await insert_tick(connection, "lost")
        postgres.run_sql(f"SELECT pg_terminate_backend(pid, 10000) {OTHER_SESSIONS}", postgres_url)

    await fill_the_pool(pg, "abc")
    with pytest.raises(UnavailableError) as failed:
        await pg.write(write_then_disconnect)
    assert not failed.value.by_content
    await fill_the_pool(pg, "def")
    assert await list_jobs(pg) == list("abcdef")


async def test_rejected_value_is_distinguished_from_outage(pg):
    with pytest.raises(UnavailableError) as failed:
        await pg.write(lambda connection: insert_tick(connection, "\0"))
    assert failed.value.by_content


async def test_writes_recover_from_a_pool_left_on_a_read_only_server(pg, postgres, postgres_url):
    name = postgres_url.rpartition("/")[2]
    await pg.close()
    postgres.run_sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    await asyncio.gather(*(pg.write(lambda connection: connection.execute(select(1))) for _ in range(3)))
    postgres.run_sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    with pytest.raises(UnavailableError, match="read-only"):
        await pg.write(lambda connection: insert_tick(connection, "refused"))
    await fill_the_pool(pg, "abc")
    assert await list_jobs(pg) == list("abc")


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from('\\"{},nu01 \n'))
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.none() | TEXTS, st.none() | NUMBERS, st.booleans()), min_size=1))
@example(
    [(item, 1e-7, True) for item in ("NULL", "null", "", " ", "\\n", "\\\n", "\\u0001", "\1", '","', "}")]
)
async def test_any_values_survive_a_bulk_write(db, values):
    rows = [(index, "lane", "topic", False, *row) for index, row in enumerate(values)]
    names = ("incident_id", "lane", "topic", "doubtful", "url", "attempted_at", "closed")

    async def write_rows(connection):
        await connection.execute(threads.delete())
        await dialect.insert_many(connection, threads, names, rows)
        return (await connection.execute(select(*threads.c[names]).order_by(threads.c.incident_id))).all()

    assert await db.write(write_rows) == rows
