"""The ledgers of a grouped SLO.

One parent ledger records how far all groups have been synced, and has a count of zero for each interval in
which any group has data. Each group has a ledger whose `synced_until` is the end of its newest interval.
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import select

from burnwarden.domain.budgets.ledger import IntervalCount
from burnwarden.store import budget_ledger
from burnwarden.store.budget_ledger import GROUP_SEPARATOR, Ledger
from burnwarden.store.budget_tables import ledgers
from burnwarden.store.database import Connection


def build_definition(parent_definition: str, group: str) -> str:
    return f"{parent_definition}{GROUP_SEPARATOR}{group}"


async def list_ledgers(connection: Connection, parent: Ledger, since: float) -> list[Ledger]:
    """Return the ledgers of the groups that have data after `since`."""
    query = select(ledgers).where(
        ledgers.c.slo == parent.slo,
        ledgers.c.definition.startswith(build_definition(parent.definition, "")),
        ledgers.c.synced_until > since,
    )
    return [Ledger(*row) for row in await connection.execute(query.order_by(ledgers.c.definition))]


async def record_group_counts(
    connection: Connection,
    parent: Ledger,
    counts_by_group: Mapping[str, Sequence[IntervalCount]],
    **watermarks: float,
) -> Ledger | None:
    """Like `budget_ledger.record_counts`, for all groups at once. Each group's counts must be in order."""
    intervals = {(count.start, count.end) for counts in counts_by_group.values() for count in counts}
    presence = [IntervalCount(start, end, 0, 0) for start, end in sorted(intervals)]
    if (
        updated_parent := await budget_ledger.record_counts(connection, parent, presence, **watermarks)
    ) is None:
        return None
    ledgers_by_group = {ledger.group: ledger for ledger in await list_ledgers(connection, parent, 0)}
    for group, counts in counts_by_group.items():
        ledger = ledgers_by_group.get(group) or await budget_ledger.create_ledger(
            connection, parent.slo, build_definition(parent.definition, group), counts[0].start
        )
        # The parent's version serialises syncs. A version check here could only fail against compaction.
        await connection.execute(
            ledgers.update()
            .where(ledgers.c.id == ledger.id)
            .values(synced_until=max(ledger.synced_until, counts[-1].end))
        )
        await budget_ledger.upsert_counts(connection, ledger, counts)
    return updated_parent
