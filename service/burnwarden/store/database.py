"""The database handle: transactions with conflict retries, wake-ups, and schema migration."""

import asyncio
import random
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection as SyncConnection
from sqlalchemy import make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.asyncio import AsyncConnection

from burnwarden.bundled import get_bundled_directory
from burnwarden.domain.errors import RejectedError, UnavailableError
from burnwarden.store import audit, dialect, engines, report_views
from burnwarden.store.postgres import DRIVER_ERRORS, PostgresConnector
from burnwarden.store.tables import ticks
from burnwarden.store.wakeups import Wakeups

Connection = AsyncConnection
_MAX_WRITE_ATTEMPTS = 8


class Database:
    """Any failure of the database itself surfaces as `UnavailableError`."""

    def __init__(self, url: str, pool_size: int = 20) -> None:
        """`pool_size` limits all PostgreSQL connections of this replica, including the one for wake-ups."""
        parsed_url = make_url(url)
        self.shared = parsed_url.get_backend_name() != "sqlite"
        self._wakeups: Wakeups | None = None
        if self.shared:
            connector = PostgresConnector(url)
            self._writer, self._reader = engines.open_postgres_engines(connector, pool_size - 1)
            self._wakeups = Wakeups(connector, self._call_listeners)
        else:
            self._writer = engines.open_sqlite_engine(parsed_url)
            self._reader = engines.open_sqlite_engine(parsed_url)
        # SQLite has one writer: queueing here is fair, where its busy handler sleeps and retries.
        self._write_lock: AbstractAsyncContextManager[Any] = nullcontext() if self.shared else asyncio.Lock()
        self._listeners: dict[str, list[Callable[[], None]]] = defaultdict(list)
        self._file_locks = ExitStack()

    def lock_file(self) -> None:
        """Lock the SQLite file until `close`. Raise RejectedError if another process has locked it."""
        if not self.shared:
            self._file_locks.enter_context(engines.lock_sqlite_file(Path(str(self._writer.url.database))))

    async def migrate(self) -> None:
        async def lock_and_upgrade(connection: Connection) -> None:
            await dialect.acquire_lock(connection, "migrate")
            await connection.run_sync(_upgrade_schema)

        await self.write(lock_and_upgrade)

    def read(self) -> AbstractAsyncContextManager[Connection]:
        return self._open_reader(engines.pin_session)

    def read_snapshot(self) -> AbstractAsyncContextManager[Connection]:
        """Open a read-only transaction, for several queries that must see the same data."""
        return self._open_reader(lambda connection: engines.begin_transaction(connection, writes=False))

    @asynccontextmanager
    async def _open_reader(
        self, begin: Callable[[Connection], AbstractAsyncContextManager[None]]
    ) -> AsyncIterator[Connection]:
        try:
            async with self._reader.connect() as connection, begin(connection):
                yield connection
        except _DATABASE_ERRORS as error:
            raise _build_unavailable_error(error) from error

    async def write[T](self, work: Callable[[Connection], Awaitable[T]], *, is_audited: bool = True) -> T:
        """Run `work` in a transaction. It is rerun on a write conflict, so it must have no side effects.

        During an audited request, the transaction also stores that request's audit entry, if `is_audited`.
        """
        attempt_count, audit_record = 0, audit.get_current_record() if is_audited else None
        while True:
            try:
                async with (
                    self._write_lock,
                    self._writer.connect() as connection,
                    engines.begin_transaction(connection, writes=True),
                ):
                    result = await work(connection)
                    audit_entry = await audit_record.save_entry(connection) if audit_record else None
                    channels = connection.info.pop("wake", ())
            except _DATABASE_ERRORS as error:
                attempt_count += 1
                if attempt_count == _MAX_WRITE_ATTEMPTS or not engines.is_write_conflict(error):
                    raise _build_unavailable_error(error) from error
                await asyncio.sleep(random.uniform(0, 0.002 * 2**attempt_count))
            else:
                if audit_record:
                    audit_record.committed_entry = audit_entry
                self.wake_listeners(channels)
                return result

    def notify(self, connection: Connection, *channels: str) -> None:
        """Wake the listeners of `channels`, on every replica, once this transaction has committed."""
        connection.info.setdefault("wake", set()).update(channels)

    def cancel_notify(self, connection: Connection, channel: str) -> None:
        connection.info.get("wake", set()).discard(channel)

    def wake_listeners(self, channels: Iterable[str]) -> None:
        if channels := list(channels):
            for channel in channels:
                self._call_listeners(channel)
            if self._wakeups:
                self._wakeups.send(channels)

    def listen(self, channel: str, callback: Callable[[], None]) -> None:
        """Register `callback` for `channel`. Wake-ups can be lost, so a listener must also poll."""
        self._listeners[channel].append(callback)

    async def run(self) -> None:
        """Exchange wake-ups with other replicas until cancelled."""
        if self._wakeups:
            await self._wakeups.run()

    async def check_writable(self) -> None:
        """Commit a real write, which a read-only server, a full disk or a stalled standby would prevent."""
        key = f"readiness {secrets.token_hex(8)}"  # unique, so that replicas never wait for one another

        async def insert_and_delete(connection: Connection) -> None:
            await connection.execute(ticks.insert().values(job=key, at=0))
            await connection.execute(ticks.delete().where(ticks.c.job == key))

        await self.write(insert_and_delete)

    async def close(self) -> None:
        await self._writer.dispose()
        await self._reader.dispose()
        self._file_locks.close()

    def _call_listeners(self, channel: str | None) -> None:
        for name in self._listeners if channel is None else [channel]:
            for callback in self._listeners.get(name, ()):
                callback()


_DATABASE_ERRORS = (DBAPIError, PoolTimeoutError, *DRIVER_ERRORS)


def _build_unavailable_error(error: BaseException) -> UnavailableError:
    cause = error.orig if isinstance(error, DBAPIError) else error
    by_content = engines.is_data_error(error)
    message = str(cause).partition("\n")[0] or type(cause).__name__
    unavailable = UnavailableError(
        f"the database {'refused a write' if by_content else 'is unavailable'}: {message}"
    )
    unavailable.by_content = by_content
    return unavailable


def _upgrade_schema(connection: SyncConnection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(get_bundled_directory("migrations")).replace("%", "%%"))
    revision = MigrationContext.configure(connection).get_current_revision()
    # Replacing a view waits for the queries that use it, which an ordinary restart must not do.
    if revision == ScriptDirectory.from_config(config).get_current_head() and report_views.has_all_views(
        connection
    ):
        return
    try:
        with report_views.detach_views(connection):
            command.upgrade(config, "head")
    except CommandError as error:
        raise RejectedError(f"the database was written by a newer release of Burnwarden: {error}") from error
