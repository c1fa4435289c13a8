"""Reads and writes the inventory of current and former GPU nodes."""

from collections.abc import Iterable

from msgspec import Struct, structs
from sqlalchemy import select

from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.tables import inventory


class Machine(Struct):
    uid: str
    node: str
    pool: str
    gpus: int
    first_seen_at: float
    gone_at: float | None = None
    reported_gpus: int = 0


_COLUMNS = ("uid", "node", "pool", "gpus", "first_seen_at", "gone_at", "reported_gpus")  # as in `Machine`


async def list_present_machines(connection: Connection) -> dict[str, Machine]:
    query = select(*(inventory.c[name] for name in _COLUMNS)).where(inventory.c.gone_at.is_(None))
    return {row.uid: Machine(*row) for row in await connection.execute(query)}


async def save_machines(connection: Connection, machines: Iterable[Machine]) -> None:
    rows = sorted(structs.astuple(machine) for machine in machines)
    await dialect.insert_many(connection, inventory, _COLUMNS, rows, replace=True)
