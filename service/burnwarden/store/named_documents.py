"""Small JSON documents in the key-value table `registers`."""

import zlib
from collections.abc import Callable

from sqlalchemy import bindparam, select

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.context import FleetControls
from burnwarden.domain.incidents.model import SYSTEM
from burnwarden.store import dialect
from burnwarden.store.codec import Codec, NewerFormatError, UndecodableError
from burnwarden.store.database import Connection
from burnwarden.store.tables import registers
from burnwarden.store.undecodable import BACKUP_PREFIX, RowKey, decode_row, record_row

_EMPTY = b"{}"
_READ = select(registers.c.value).where(registers.c.name == bindparam("name"))
_LOCK = _READ.with_for_update()


class NamedDocument[T]:
    """A JSON object that reads as empty until it is first written.

    An undecodable document also reads as empty, and the next write first copies it to a backup name. If it
    has a newer format, writes are discarded. Where empty is unsafe, `fail_safe` builds the value to read
    instead, and writes are rejected.
    """

    def __init__(
        self, name: str, document_type: type[T], *, fail_safe: Callable[[], T] | None = None
    ) -> None:
        self._name = name
        self._fail_safe = fail_safe
        self.codec = Codec(name.partition("/")[0], document_type)

    async def read(self, connection: Connection) -> T:
        rows = await dialect.execute_prepared(connection, _READ, {"name": self._name})
        return self._decode(rows[0][0] if rows else _EMPTY)

    async def lock(self, connection: Connection) -> T:
        """Read the document, and block other writers until this transaction ends."""
        while not (rows := await dialect.execute_prepared(connection, _LOCK, {"name": self._name})):
            empty = dialect.build_upsert(connection, registers).values(name=self._name, value=_EMPTY)
            await connection.execute(empty.on_conflict_do_nothing())
        return self._decode(rows[0][0])

    async def write(self, connection: Connection, value: T) -> None:
        rows = [(self._name, self.codec.encode(value))]
        for (stored,) in await dialect.execute_prepared(connection, _LOCK, {"name": self._name}):
            try:
                self.codec.decode(stored)
            except UndecodableError as error:
                record_row(RowKey(registers.name, self._name))
                if self._fail_safe:
                    raise RejectedError(
                        f"the stored {self._name} cannot be changed: {error}; "
                        "repair or delete the row as docs/data-model.md describes"
                    ) from error
                if isinstance(error, NewerFormatError):
                    return
                rows.append((f"{BACKUP_PREFIX}{self._name}/{zlib.crc32(stored):08x}", stored))
        await dialect.insert_many(connection, registers, ("name", "value"), rows, replace=True)

    def _decode(self, data: bytes) -> T:
        if (value := decode_row(self.codec, registers.name, self._name, data)) is not None:
            return value
        return self._fail_safe() if self._fail_safe else self.codec.decode(_EMPTY)


def _build_paused_controls() -> FleetControls:
    return FleetControls(paused_by=SYSTEM, pause_reason="the stored controls cannot be decoded")


# Its lock is also the guards' lock, so no cordon is admitted after a pause has committed.
CONTROLS = NamedDocument("controls", FleetControls, fail_safe=_build_paused_controls)
