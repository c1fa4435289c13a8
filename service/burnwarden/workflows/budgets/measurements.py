"""Read from the ledgers the measurements that the evaluation of a budget needs."""

from msgspec import Struct
from msgspec.structs import replace

from burnwarden.domain.budgets.groups import Measurement
from burnwarden.domain.budgets.ledger import Exclusion, apply_exclusions
from burnwarden.domain.budgets.status import BURN_WINDOW_SECONDS
from burnwarden.slo.model import Slo
from burnwarden.store import budget_groups, budget_ledger
from burnwarden.store.budget_ledger import Ledger
from burnwarden.store.database import Connection


class GroupSnapshot(Struct, frozen=True):
    """The measurements of an SLO's groups by name, and the inputs that they were computed from."""

    parent: Ledger | None
    exclusions: list[Exclusion]
    measurements: dict[str, Measurement]


async def measure_ledger(
    connection: Connection, slo: Slo, ledger: Ledger, exclusions: list[Exclusion] | None = None
) -> Measurement:
    """End the window at `ledger.synced_until`, so that values do not change while the source is down."""
    until = ledger.synced_until
    start, end = slo.window.get_bounds(until)
    if exclusions is None:
        exclusions = await budget_ledger.list_exclusions(connection, slo.name, start)
    totals = await budget_ledger.sum_window(connection, ledger, start, end, bool(exclusions))
    recent_start = max(until - max(BURN_WINDOW_SECONDS, slo.in_flight), start)
    recent = await budget_ledger.list_counts(connection, ledger, recent_start, until)
    return Measurement(totals, apply_exclusions(recent, exclusions))


async def read_groups(connection: Connection, slo: Slo, cached: GroupSnapshot | None = None) -> GroupSnapshot:
    """Measure each group that has data in the window. Return `cached` if its inputs have not changed."""
    parent = await budget_ledger.find_ledger(connection, slo.name, slo.group_definition)
    if parent is None:
        return GroupSnapshot(None, [], {})
    start, _ = slo.window.get_bounds(parent.synced_until)
    exclusions = await budget_ledger.list_exclusions(connection, slo.name, start)
    if cached and (cached.parent, cached.exclusions) == (parent, exclusions):
        return cached
    measurements = {
        ledger.group: await measure_ledger(
            connection, slo, replace(ledger, synced_until=parent.synced_until), exclusions
        )
        for ledger in await budget_groups.list_ledgers(connection, parent, start)
    }
    return GroupSnapshot(parent, exclusions, measurements)
