"""The only module that uses asyncpg directly. An import contract enforces that.

SQLAlchemy builds every statement and pools the connections. Three things bypass its execution layer:

- `fetch_rows` sends a compiled statement straight to the driver. That was measured to halve a statement's
  time on the path from webhook to cordon. `format_array_literal` serves the same path.
- `begin_transaction` sends BEGIN and COMMIT. SQLAlchemy begins a transaction only at a statement of its own,
  which would leave an earlier `fetch_rows` outside the transaction.
- `WakeupConnection` uses LISTEN, which SQLAlchemy does not offer.

A pooler in transaction mode assigns a server session to a client for one transaction. A pooled connection
therefore uses no session state: no SET without LOCAL, no LISTEN and no named prepared statement.
"""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import lru_cache
from typing import Any

import asyncpg
import msgspec
import structlog
from sqlalchemy import Executable, event, make_url
from sqlalchemy.exc import DBAPIError, InvalidatePoolError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from burnwarden.store.postgres_url import parse_postgres_url

log = structlog.get_logger()

DRIVER_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_CONNECT_TIMEOUT_SECONDS = 5
_CLOSE_TIMEOUT_SECONDS = 2
_WAKEUP_TIMEOUT_SECONDS = 5
_READ_ONLY_SQLSTATE = "25006"

# A direct connection applies these once. A pooled connection applies them in every transaction.
_READER_SETTINGS = (
    # A replica that freezes inside a transaction must not keep its locks from the others.
    "idle_in_transaction_session_timeout = '8s'",
    # Compiling a statement takes longer than running it. This disables JIT without `jit = off`, which asyncpg
    # would copy into the session when it looks up a type, and so leak to other clients of a pooler.
    "jit_above_cost = -1",
)
# A plan that was made for a small table, or from its statistics, would scan the table throughout a storm.
_WRITER_SETTINGS = (*_READER_SETTINGS, "enable_seqscan = off")
# Another client of the pooler may have left `synchronous_commit = off` in the server session.
_RESTORE_DURABILITY = "synchronous_commit TO DEFAULT"
# A node's incident is compressed at each write, and the default method takes longer than the write.
_PREFER_LZ4 = (
    "SELECT set_config(name, 'lz4', false) FROM pg_settings"
    " WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)"
)

_NOTIFY_CHANNEL = "burnwarden"
# Wake-ups need no durability. The setting ends with the statement's own transaction.
_CHANNELS = "unnest($1::text[]) channel, set_config('synchronous_commit', 'off', true)"
_NOTIFY = f"SELECT pg_notify('{_NOTIFY_CHANNEL}', channel) FROM {_CHANNELS}"
_INCREMENT_VERSIONS = (
    f"INSERT INTO wakeups SELECT channel, 1 FROM {_CHANNELS} ORDER BY channel"  # one lock order
    " ON CONFLICT (channel) DO UPDATE SET version = wakeups.version + 1"
)
_READ_VERSIONS = "SELECT channel, version FROM wakeups"

_DIALECT = make_url("postgresql+asyncpg://").get_dialect()()
_JSON_ENCODER = msgspec.json.Encoder(enc_hook=float)
_JSON_ESCAPE = re.compile(r"\\(?:u00..|.)")


class _PooledConnection(asyncpg.Connection):  # type: ignore[misc]
    """A connection whose server session is shared with other clients between transactions."""

    __slots__ = ()


def _is_pooled(connection: Any) -> bool:
    # Not isinstance: asyncpg's metaclass makes every connection an instance of every subclass.
    return type(connection) is _PooledConnection


def _get_settings(*, writes: bool) -> tuple[str, ...]:
    return _WRITER_SETTINGS if writes else _READER_SETTINGS


class PostgresConnector:
    def __init__(self, url: str) -> None:
        self._target = parse_postgres_url(url)
        self._is_pooled = self._target.declares_pooler
        if self._target.replaces_channel_binding:
            log.warning("database_url: channel_binding=require is enforced as sslmode=verify-full")

    async def connect(self, *, writes: bool = False) -> Any:
        """Return a pooled connection, or a direct one with the session settings of a writer or a reader."""
        connection = await self._open_connection()
        if _is_pooled(connection):
            return connection
        try:
            # A pooler gives its client a synthetic process ID. No statement is prepared for this.
            status = await connection.execute(
                f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid():d}",
                timeout=_CONNECT_TIMEOUT_SECONDS,
            )
            if status == "SELECT 1":
                statements = [f"SET {setting}" for setting in _get_settings(writes=writes)]
                await connection.execute("; ".join([*statements, _PREFER_LZ4] if writes else statements))
                return connection
        except BaseException:
            connection.terminate()
            raise
        connection.terminate()
        if not self._is_pooled:
            log.info("the database is behind a connection pooler; session state is disabled")
        self._is_pooled = True
        return await self._open_connection()

    async def _open_connection(self) -> Any:
        options = (
            {"connection_class": _PooledConnection, "statement_cache_size": 0} if self._is_pooled else {}
        )
        try:
            return await asyncpg.connect(
                self._target.dsn,
                ssl=self._target.uses_system_trust or None,
                timeout=_CONNECT_TIMEOUT_SECONDS,
                command_timeout=60,
                server_settings={"application_name": "burnwarden"},
                **options,
            )
        except ssl.SSLCertVerificationError as error:
            raise ConnectionError(
                f"its certificate failed verification ({error.verify_message}); "
                "set sslrootcert in database_url to its CA file"
            ) from error


def open_engine(connector: PostgresConnector, *, writes: bool, pool_size: int) -> AsyncEngine:
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: connector.connect(writes=writes),
        isolation_level="AUTOCOMMIT",  # `begin_transaction` sends BEGIN and COMMIT
        pool_size=pool_size,
        max_overflow=0,
        pool_timeout=5,
        pool_use_lifo=True,  # the most recently used connection has its statements prepared
        hide_parameters=True,
    )

    @event.listens_for(engine.sync_engine, "checkout")
    def replace_if_closed(connection: Any, *_: Any) -> None:
        # The restart or failover that closed this connection has probably closed the others too.
        if connection.driver_connection.is_closed():
            raise InvalidatePoolError("the connection has been closed")

    return engine


def begin_transaction(connection: AsyncConnection, *, writes: bool) -> AbstractAsyncContextManager[None]:
    begin_sql = "BEGIN" if writes else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    return _run_transaction(_get_driver(connection), begin_sql, writes=writes)


def pin_session(connection: AsyncConnection) -> AbstractAsyncContextManager[None]:
    """Keep a pooled connection on one server session while it reads.

    asyncpg changes a session setting to look up a type, and restores it in a later statement.
    """
    if _is_pooled(driver := _get_driver(connection)):
        return _run_transaction(driver, "BEGIN READ ONLY", writes=False)
    return nullcontext()


@asynccontextmanager
async def _run_transaction(driver: Any, begin_sql: str, *, writes: bool) -> AsyncIterator[None]:
    try:
        if _is_pooled(driver):
            begin_sql = "; SET LOCAL ".join((begin_sql, *_get_settings(writes=writes), _RESTORE_DURABILITY))
        await _await_reply(driver, driver.execute(begin_sql))
        yield
        await _await_reply(driver, driver.execute("COMMIT"))
    except Exception as error:
        if get_sqlstate(error) == _READ_ONLY_SQLSTATE:
            # After a failover this connection is to a standby, and a new one reaches the new primary.
            driver.terminate()
        with suppress(*DRIVER_ERRORS):
            await _await_reply(driver, driver.execute("ROLLBACK"))
        raise
    finally:
        if not driver.is_closed() and driver.is_in_transaction():
            driver.terminate()  # its next user would otherwise commit this incomplete transaction


async def fetch_rows(
    connection: AsyncConnection, statement: Executable, parameters: Mapping[str, Any]
) -> Sequence[Any]:
    """Execute a reused `statement` without SQLAlchemy's type conversion and result objects."""
    sql, parameter_names, constants = _compile_statement(statement)
    values = {**constants, **parameters}
    driver = _get_driver(connection)
    reply: Awaitable[Sequence[Any]] = driver.fetch(sql, *[values[name] for name in parameter_names])
    return await _await_reply(driver, reply)


@lru_cache(256)
def _compile_statement(statement: Any) -> tuple[str, list[str], dict[str, Any]]:
    compiled = statement.compile(dialect=_DIALECT)
    constants = {
        name: bind.effective_value for bind, name in compiled.bind_names.items() if not bind.required
    }
    return compiled.string, compiled.positiontup, constants


def format_array_literal(values: Sequence[Any]) -> str:
    """Return `values` as array text. Given a list, asyncpg tests each element for being a nested array."""
    text = _JSON_ENCODER.encode(values)[1:-1].decode()
    if "\\" in text:
        # Array syntax matches JSON, except that it escapes only quotes and backslashes.
        text = _JSON_ESCAPE.sub(_convert_escape, text)
    return f"{{{text}}}"


def _convert_escape(escape: re.Match[str]) -> str:
    return escape[0] if escape[0][1] in '"\\' else msgspec.json.decode(f'"{escape[0]}"', type=str)


def get_sqlstate(error: BaseException) -> str:
    """Return the SQLSTATE of an error from asyncpg or SQLAlchemy, or an empty string."""
    return getattr(error.orig if isinstance(error, DBAPIError) else error, "sqlstate", None) or ""


def _get_driver(connection: AsyncConnection) -> Any:
    assert connection.sync_connection is not None
    return connection.sync_connection.connection.driver_connection


async def _await_reply[T](driver: Any, reply: Awaitable[T]) -> T:
    """Close the connection if no reply arrives, because its state is then unknown."""
    try:
        return await reply
    except asyncpg.PostgresError:
        raise
    except BaseException:
        try:
            # Closing gives the cancellation time to arrive. Without it, the statement would keep its locks.
            with suppress(*DRIVER_ERRORS):
                await asyncio.wait_for(driver.close(), _CLOSE_TIMEOUT_SECONDS)
        finally:
            driver.terminate()
        raise


class WakeupConnection:
    """The statements of `wakeups.py`, on a connection from `PostgresConnector.connect`."""

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        self.can_listen = not _is_pooled(driver)

    async def listen(self, on_wakeup: Callable[[str], None], on_disconnect: Callable[[], None]) -> None:
        """Call `on_wakeup` with each channel that another connection passes to `notify`."""

        def on_notify(_: Any, sender_pid: int, _notify_channel: str, channel: str) -> None:
            if sender_pid != self._driver.get_server_pid():
                on_wakeup(channel)

        await self._driver.add_listener(_NOTIFY_CHANNEL, on_notify)
        self._driver.add_termination_listener(lambda _: on_disconnect())

    async def notify(self, channels: list[str]) -> None:
        await self._driver.execute(_NOTIFY, channels, timeout=_WAKEUP_TIMEOUT_SECONDS)

    async def increment_versions(self, channels: list[str]) -> None:
        await self._driver.execute(_INCREMENT_VERSIONS, channels, timeout=_WAKEUP_TIMEOUT_SECONDS)

    async def read_versions(self) -> dict[str, int]:
        return dict(await self._driver.fetch(_READ_VERSIONS, timeout=_WAKEUP_TIMEOUT_SECONDS))

    def close(self) -> None:
        self._driver.terminate()
