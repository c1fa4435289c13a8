"""The ledgers' event counts by interval, and the periods that are excluded from them."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import BigInteger, ColumnElement, cast, exists, func, select

from burnwarden.domain.budgets.ledger import Exclusion, IntervalCount, floor_to
from burnwarden.domain.budgets.status import WindowTotals
from burnwarden.domain.units import HOUR
from burnwarden.store import dialect
from burnwarden.store.budget_tables import exclusions, ledgers, tallies
from burnwarden.store.database import Connection

GROUP_SEPARATOR = "/"  # in the `definition` of a group's ledger, before the group name
_COLUMNS = ("ledger_id", "starts_at", "ends_at", "good", "total")


class Ledger(Struct, frozen=True):
    id: int
    slo: str
    definition: str
    synced_from: float
    synced_until: float
    compacted_until: float
    version: int

    @property
    def base_definition(self) -> str:
        return self.definition.partition(GROUP_SEPARATOR)[0]

    @property
    def group(self) -> str:
        """The name of the group that this ledger counts, or an empty string."""
        return self.definition.partition(GROUP_SEPARATOR)[2]


async def find_ledger(connection: Connection, slo: str, definition: str) -> Ledger | None:
    query = select(ledgers).where(ledgers.c.slo == slo, ledgers.c.definition == definition)
    row = (await connection.execute(query)).first()
    return Ledger(*row) if row else None


async def list_ledgers(connection: Connection) -> list[Ledger]:
    return [Ledger(*row) for row in await connection.execute(select(ledgers))]


async def create_ledger(connection: Connection, slo: str, definition: str, start: float) -> Ledger:
    """Create a ledger at `start`, or return the one that another replica has just created."""
    watermarks = {"synced_from": start, "synced_until": start, "compacted_until": 0, "version": 0}
    insert = dialect.build_upsert(connection, ledgers).values(slo=slo, definition=definition, **watermarks)
    await connection.execute(insert.on_conflict_do_nothing())
    ledger = await find_ledger(connection, slo, definition)
    assert ledger is not None
    return ledger


async def record_counts(
    connection: Connection, ledger: Ledger, counts: Sequence[IntervalCount], **watermarks: float
) -> Ledger | None:
    """Write `counts` and update the ledger's `watermarks`. Return None if `ledger.version` is outdated.

    An interval that is absent from `counts` keeps its row, so data loss at the source erases nothing.
    """
    result = await connection.execute(
        ledgers.update()
        .where(ledgers.c.id == ledger.id, ledgers.c.version == ledger.version)
        .values(version=ledger.version + 1, **watermarks)
    )
    if not result.rowcount:
        return None
    await upsert_counts(connection, ledger, counts)
    return replace(ledger, version=ledger.version + 1, **watermarks)


async def upsert_counts(connection: Connection, ledger: Ledger, counts: Sequence[IntervalCount]) -> None:
    rows = [(ledger.id, *count) for count in counts]
    await dialect.insert_many(connection, tallies, _COLUMNS, rows, replace=True)


async def delete_misaligned(connection: Connection, ledger: Ledger, interval: float) -> int:
    """Delete the counts that do not start at a multiple of `interval`, and return the row count.

    Earlier versions stored them behind a query frontend that aligns steps. Each repeats events that the
    aligned counts also contain, and compaction never merges the two kinds.
    """
    misaligned = cast(tallies.c.starts_at, BigInteger) % round(interval) != 0
    return (
        await connection.execute(tallies.delete().where(tallies.c.ledger_id == ledger.id, misaligned))
    ).rowcount


async def rewind_ledgers(connection: Connection, slos: Collection[str], to: float) -> None:
    """Make the next sync count again from `to`, and invalidate any sync in progress."""
    is_selected = dialect.build_in_clause(connection, ledgers.c.slo, slos)
    await connection.execute(ledgers.update().where(is_selected).values(version=ledgers.c.version + 1))
    await connection.execute(
        ledgers.update().where(is_selected, ledgers.c.synced_until > to).values(synced_until=to)
    )


async def list_counts(
    connection: Connection, ledger: Ledger, start: float, end: float
) -> list[IntervalCount]:
    query = select(*(tallies.c[name] for name in _COLUMNS[1:])).where(
        *_build_overlap_filter(ledger, start, end)
    )
    rows = (await connection.execute(query.order_by(tallies.c.starts_at))).all()
    return [IntervalCount._make(row) for row in rows]


async def find_latest_data_time(connection: Connection, ledger: Ledger, before: float) -> float | None:
    query = select(tallies.c.ends_at).where(tallies.c.ledger_id == ledger.id, tallies.c.starts_at < before)
    latest_time: float | None = await connection.scalar(query.order_by(tallies.c.starts_at.desc()).limit(1))
    return latest_time


async def sum_window(
    connection: Connection, ledger: Ledger, start: float, end: float, excluding: bool
) -> WindowTotals:
    """Sum the counts from `start` to `ledger.synced_until`."""
    sums = select(
        func.sum(tallies.c.good), func.sum(tallies.c.total), func.sum(tallies.c.ends_at - tallies.c.starts_at)
    ).where(*_build_overlap_filter(ledger, start, ledger.synced_until))
    good, total, covered = (value or 0.0 for value in (await connection.execute(sums)).one())
    excluded_good = excluded_total = 0.0
    if excluding:
        is_excluded = exists().where(
            exclusions.c.slo == ledger.slo,
            exclusions.c.withdrawn_at.is_(None),
            exclusions.c.starts_at < tallies.c.ends_at,
            exclusions.c.ends_at > tallies.c.starts_at,
        )
        excluded_good, excluded_total, _ = (
            value or 0.0 for value in (await connection.execute(sums.where(is_excluded))).one()
        )
    return WindowTotals(
        start=start,
        until=ledger.synced_until,
        end=end,
        good=good - excluded_good,
        total=total - excluded_total,
        excluded_bad=max(excluded_total - excluded_good, 0),
        covered=covered,
        as_of=await find_latest_data_time(connection, ledger, ledger.synced_until),
    )


def _build_overlap_filter(ledger: Ledger, start: float, end: float) -> tuple[ColumnElement[bool], ...]:
    return tallies.c.ledger_id == ledger.id, tallies.c.ends_at > start, tallies.c.starts_at < end


async def compact_counts(connection: Connection, ledger: Ledger, before: float) -> int:
    """Merge the adjacent counts of each hour that ended by `before`. Sums and gaps are unchanged."""
    before = floor_to(min(before, ledger.synced_until), HOUR)
    if before <= ledger.compacted_until:
        return 0
    counts = await list_counts(connection, ledger, ledger.compacted_until, before)
    old_counts = [count for count in counts if count.end <= before]
    merged: list[IntervalCount] = []
    for count in old_counts:
        last = merged[-1] if merged else None
        if last and last.end == count.start and count.end <= floor_to(last.start, HOUR) + HOUR:
            merged[-1] = IntervalCount(
                last.start, count.end, last.good + count.good, last.total + count.total
            )
        else:
            merged.append(count)
    if await record_counts(connection, ledger, [], compacted_until=before) is None:
        return 0
    overlap_filter = _build_overlap_filter(ledger, ledger.compacted_until, before)
    await connection.execute(tallies.delete().where(*overlap_filter, tallies.c.ends_at <= before))
    await dialect.insert_many(connection, tallies, _COLUMNS, [(ledger.id, *count) for count in merged])
    return len(old_counts) - len(merged)


async def delete_expired(connection: Connection, ledger: Ledger, before: float) -> int:
    """Delete the counts that ended by `before`, and the ledger too if it has not been synced since."""
    is_in_ledger = tallies.c.ledger_id == ledger.id
    is_inactive = ledger.synced_until <= before
    if is_inactive:
        await connection.execute(ledgers.delete().where(ledgers.c.id == ledger.id))
    age_filter = () if is_inactive else (tallies.c.starts_at < before, tallies.c.ends_at <= before)
    return (await connection.execute(tallies.delete().where(is_in_ledger, *age_filter))).rowcount


async def add_exclusion(
    connection: Connection, slo: str, start: float, end: float, reason: str, author: str, now: float
) -> Exclusion:
    values = {"slo": slo, "starts_at": start, "ends_at": end, "reason": reason, "author": author}
    result = await connection.execute(exclusions.insert().values(**values, made_at=now).returning(exclusions))
    return _build_exclusion(result.one())


async def withdraw_exclusion(
    connection: Connection, slo: str, exclusion_id: int, author: str, now: float
) -> Exclusion | None:
    withdrawn = await connection.execute(
        exclusions.update()
        .where(exclusions.c.slo == slo, exclusions.c.id == exclusion_id, exclusions.c.withdrawn_at.is_(None))
        .values(withdrawn_at=now, withdrawn_by=author)
        .returning(exclusions)
    )
    row = withdrawn.first()
    return _build_exclusion(row) if row else None


async def list_exclusions(connection: Connection, slo: str, since: float) -> list[Exclusion]:
    query = select(exclusions).where(
        exclusions.c.slo == slo, exclusions.c.withdrawn_at.is_(None), exclusions.c.ends_at > since - HOUR
    )
    return [_build_exclusion(row) for row in await connection.execute(query.order_by(exclusions.c.starts_at))]


def _build_exclusion(row: Any) -> Exclusion:
    return Exclusion(
        id=row.id,
        slo=row.slo,
        start=row.starts_at,
        end=row.ends_at,
        reason=row.reason,
        author=row.author,
        made_at=row.made_at,
    )
