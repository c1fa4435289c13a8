"""The delivery records of pages and tickets, by destination."""

from collections.abc import Collection, Iterable

from msgspec import Struct, structs
from sqlalchemy import select, text

from burnwarden.domain.notifications.model import Receipt
from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.tables import threads


class DeliveryRecord(Struct):
    incident_id: int
    lane: str
    topic: str
    attempted_at: float | None = None
    doubtful: bool = False
    closed: bool = False
    ref: str | None = None
    url: str | None = None


# In the order of the fields of `DeliveryRecord`.
_COLUMNS = ("incident_id", "lane", "topic", "attempted_at", "doubtful", "closed", "ref", "url")
_SELECT = select(*(threads.c[name] for name in _COLUMNS))


async def load_records(
    connection: Connection, queues: Collection[str], incident_ids: Collection[int]
) -> dict[tuple[int, str], DeliveryRecord]:
    """`queues` belong to one destination's current and previous names. An open record takes precedence."""
    query = _SELECT.where(
        dialect.build_in_clause(connection, threads.c.incident_id, incident_ids), threads.c.lane.in_(queues)
    )
    records = [DeliveryRecord(*row) for row in await connection.execute(query)]
    records.sort(key=lambda record: (not record.closed, record.ref is not None, record.lane))
    return {(record.incident_id, record.topic): record for record in records}


async def list_topics(connection: Connection, incident_id: int) -> set[str]:
    return set(await connection.scalars(select(threads.c.topic).where(threads.c.incident_id == incident_id)))


async def find_latest_receipt(connection: Connection, queue: str) -> Receipt | None:
    c = threads.c
    query = select(c.ref, c.url).where(c.lane == queue, c.ref.is_not(None)).order_by(c.incident_id.desc())
    row = (await connection.execute(query.limit(1))).first()
    return None if row is None else Receipt(row.ref, row.url or "")


async def list_possible_duplicates(connection: Connection, queues: Collection[str]) -> list[DeliveryRecord]:
    """Return the records whose own ticket is known or closed: another with their key is a duplicate."""
    c = threads.c
    query = _SELECT.where(text("threads.doubtful"), c.lane.in_(queues), c.ref.is_not(None) | c.closed)
    return [DeliveryRecord(*row) for row in await connection.execute(query)]


async def save_records(connection: Connection, changed: Iterable[DeliveryRecord]) -> None:
    await dialect.insert_many(
        connection, threads, _COLUMNS, [structs.astuple(record) for record in changed], replace=True
    )


async def clear_duplicate_flag(connection: Connection, record: DeliveryRecord) -> None:
    c = threads.c
    is_record = (c.incident_id == record.incident_id, c.lane == record.lane, c.topic == record.topic)
    await connection.execute(threads.update().where(*is_record).values(doubtful=False))
