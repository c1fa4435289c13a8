"""Connections and transactions, on PostgreSQL and on SQLite."""

import fcntl
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import URL, event
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from burnwarden.domain.errors import RejectedError
from burnwarden.store import postgres

_CONSTRAINT_SQLSTATE_CLASS = "23"
_CONFLICT_SQLSTATES = ("40001", "40P01")  # serialization failure, deadlock
_DATA_SQLSTATE_CLASSES = ("22", "54")  # invalid data, program limit exceeded


def is_postgres(connection: AsyncConnection | AsyncEngine) -> bool:
    return connection.dialect.name == "postgresql"


def build_sqlite_url(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def open_postgres_engines(
    connector: postgres.PostgresConnector, connection_count: int
) -> tuple[AsyncEngine, AsyncEngine]:
    """Return a writer and a reader with separate pools, so that slow reports cannot delay an alert."""
    reader_count = connection_count * 2 // 5
    return (
        postgres.open_engine(connector, writes=True, pool_size=connection_count - reader_count),
        postgres.open_engine(connector, writes=False, pool_size=reader_count),
    )


def open_sqlite_engine(url: URL) -> AsyncEngine:
    engine = create_async_engine(
        url.set(drivername="sqlite+aiosqlite"), connect_args={"timeout": 10}, hide_parameters=True
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure_connection(connection: Any, _: Any) -> None:
        connection.isolation_level = None
        cursor = connection.cursor()
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            cursor.execute(f"PRAGMA {pragma}")
        cursor.close()

    return engine


def lock_sqlite_file(database_path: Path) -> BinaryIO:
    """Return an exclusively locked file. The kernel releases it when it is closed or the process exits."""
    # A separate file: closing any descriptor of the database would release SQLite's own POSIX locks.
    lock_file = Path(f"{database_path.resolve()}.lock").open("ab")  # noqa: SIM115
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock_file.close()
        raise RejectedError(
            f"another Burnwarden process is serving {database_path}. Stop it, set another `state_dir`, "
            "or set `database_url` to PostgreSQL to run several replicas"
        ) from None
    return lock_file


def begin_transaction(connection: AsyncConnection, *, writes: bool) -> AbstractAsyncContextManager[None]:
    """With `writes=False`, every statement of the transaction reads the same snapshot."""
    if is_postgres(connection):
        return postgres.begin_transaction(connection, writes=writes)
    # SQLite ignores FOR UPDATE, so a writer locks the whole database before it reads.
    return _run_sqlite_transaction(connection, "BEGIN IMMEDIATE" if writes else "BEGIN")


def pin_session(connection: AsyncConnection) -> AbstractAsyncContextManager[None]:
    """Keep a connection on one server session while it reads. Only a pooler can reassign it."""
    return postgres.pin_session(connection) if is_postgres(connection) else nullcontext()


@asynccontextmanager
async def _run_sqlite_transaction(connection: AsyncConnection, begin_sql: str) -> AsyncIterator[None]:
    async with connection.begin():
        await connection.exec_driver_sql(begin_sql)
        yield


def is_write_conflict(error: BaseException) -> bool:
    """Whether a concurrent transaction caused `error`, so that a retry can succeed."""
    return _is_constraint_violation(error) or postgres.get_sqlstate(error) in _CONFLICT_SQLSTATES


def is_data_error(error: BaseException) -> bool:
    """Whether the written data caused `error`, as opposed to a server failure."""
    return _is_constraint_violation(error) or postgres.get_sqlstate(error).startswith(_DATA_SQLSTATE_CLASSES)


def _is_constraint_violation(error: BaseException) -> bool:
    return isinstance(error, IntegrityError) or postgres.get_sqlstate(error).startswith(
        _CONSTRAINT_SQLSTATE_CLASS
    )
