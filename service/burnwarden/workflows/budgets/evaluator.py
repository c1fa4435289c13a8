"""Sync every ledger, evaluate each budget, and start or end the resulting freezes and tickets."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from burnwarden.config.budgets import BudgetSettings
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.budgets.groups import evaluate_groups
from burnwarden.domain.budgets.ledger import floor_to
from burnwarden.domain.budgets.status import Budget, Concern, Objective, evaluate_budget
from burnwarden.domain.units import DAY
from burnwarden.slo.model import Slo
from burnwarden.store import budget_ledger, budgets, freezes
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.budgets.cache import BUDGETS_CHANNEL
from burnwarden.workflows.budgets.measurements import GroupSnapshot, measure_ledger, read_groups
from burnwarden.workflows.budgets.sources import Source, get_interval_seconds, get_resolution_seconds
from burnwarden.workflows.budgets.sync import ConcurrentUpdateError, GroupLimitError, sync_ledgers

Announce = Callable[[Budget, Concern, bool], Awaitable[None]]  # opens or closes the concern's incident
_AUTHOR = "burnwarden"
_MAX_CONCURRENT_SYNCS = 3
_MISSING_SOURCE_ERRORS = {
    "prometheus": "no Prometheus is configured",
    "jobs": "job outcomes are not being recorded",
}


def to_objective(slo: Slo) -> Objective:
    # Stopping deploys restores neither capacity nor efficiency, so only a reliability SLO may freeze.
    consequence = "page" if slo.may_freeze and slo.budget != "reliability" else slo.consequence
    return Objective(
        name=slo.name,
        title=slo.title,
        scope=slo.scope or (slo.service or slo.name if consequence == "freeze" else ""),
        owner=slo.owner,
        kind=slo.budget,
        consequence=consequence,
        unit=slo.unit,
        by_time=slo.weighted_by_time,
        target=slo.target,
        window=str(slo.window),
        definition=slo.definition,
        in_flight=slo.in_flight,
        grain=get_resolution_seconds(slo),
        group_by=slo.group_by,
    )


class BudgetEvaluator:
    def __init__(
        self,
        db: Database,
        settings: BudgetSettings,
        slos: Iterable[Slo],
        sources: Mapping[str, Source],
        announce: Announce,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._db, self.settings, self._announce, self._clock = db, settings, announce, clock
        self.slos = {slo.name: slo for slo in slos}
        self._sources = sources  # by `Slo.ledger`
        self._repaired_slos: set[str] = set()

    def replace_slos(self, slos: Iterable[Slo]) -> None:
        self.slos.clear()  # in place, because the scorecard shares it
        self.slos.update((slo.name, slo) for slo in slos)
        self._repaired_slos.clear()

    async def sync(self) -> None:
        source_errors = {name: await _capture_error(source.ping()) for name, source in self._sources.items()}
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_SYNCS)

        async def sync_slo(slo: Slo) -> None:
            async with semaphore:
                if slo.name not in self._repaired_slos:
                    await self._db.write(partial(_repair_ledger, slo=slo))
                    self._repaired_slos.add(slo.name)
                if not (problem := source_errors.get(slo.ledger, _MISSING_SOURCE_ERRORS[slo.ledger])):
                    until = self._clock() - self.settings.delay
                    source, max_groups = self._sources[slo.ledger], self.settings.max_groups
                    problem = await _capture_error(sync_ledgers(self._db, source, slo, until, max_groups))
                await self.evaluate(slo, problem)

        # SLOs that can freeze go first, since an initial backfill is slow.
        ordered = sorted(self.slos.values(), key=lambda slo: not slo.may_freeze)
        outcomes = await asyncio.gather(*map(sync_slo, ordered), return_exceptions=True)
        await self._delete_orphaned_budgets()
        self._db.wake_listeners([BUDGETS_CHANNEL])
        for outcome in outcomes:
            if outcome and not isinstance(outcome, ConcurrentUpdateError):
                raise outcome

    async def request_resync(self, connection: Connection, ledger: str, since: float) -> None:
        """Make the next sync recount from `since`. Call it in the transaction that corrects the source."""
        names = [slo.name for slo in self.slos.values() if slo.ledger == ledger]
        await budget_ledger.rewind_ledgers(connection, names, since - 1)

    async def evaluate(self, slo: Slo, problem: str | None = None) -> None:
        """`problem` is the error of the SLO's last sync. None keeps the stored error."""
        snapshot = None
        if slo.group_by:  # summing many ledgers in the write transaction would delay SQLite's other writers
            async with self._db.read() as connection:
                snapshot = await read_groups(connection, slo)
        budget = await self._db.write(
            partial(self._update_budget, slo=slo, problem=problem, snapshot=snapshot)
        )
        await self._announce_changes(budget, budget.concerns)

    async def compact_ledgers(self, retention_seconds: float) -> int:
        """Merge old counts into hours, delete those older than `retention_seconds`, and count the rows.

        An SLO's window and one more day are always kept unchanged.
        """
        now, deleted_count = self._clock(), 0
        async with self._db.read() as connection:
            ledgers = await budget_ledger.list_ledgers(connection)
        for current_slo in self.slos.values():  # a replica of an earlier version may still have been writing
            deleted_count += await self._db.write(partial(_repair_ledger, slo=current_slo))
        # A group's ledger ends with its last sample, but its window is that of the whole SLO.
        synced_until = {(ledger.slo, ledger.definition): ledger.synced_until for ledger in ledgers}
        for ledger in ledgers:
            slo, before = self.slos.get(ledger.slo), now - max(retention_seconds, DAY)
            if slo and ledger.base_definition in (slo.definition, slo.group_definition):
                until = synced_until.get((ledger.slo, ledger.base_definition), ledger.synced_until)
                required_since = slo.window.get_bounds(until)[0] - DAY
                deleted_count += await self._db.write(
                    partial(budget_ledger.compact_counts, ledger=ledger, before=required_since)
                )
                before = min(before, required_since)
            elif ledger.synced_until > before:
                continue  # another replica, with a newer file, may be using it
            deleted_count += await self._db.write(
                partial(budget_ledger.delete_expired, ledger=ledger, before=before)
            )
        return deleted_count

    async def _update_budget(
        self, connection: Connection, slo: Slo, problem: str | None, snapshot: GroupSnapshot | None
    ) -> Budget:
        previous = await budgets.lock_budget(connection, slo.name)
        objective, now = to_objective(slo), self._clock()
        ledger = await budget_ledger.find_ledger(connection, slo.name, objective.definition)
        ledger = ledger or await budget_ledger.create_ledger(
            connection,
            slo.name,
            objective.definition,
            floor_to(slo.window.get_bounds(now)[0], get_interval_seconds(slo)),
        )
        overall = await measure_ledger(connection, slo, ledger)
        if slo.group_by:
            groups = (await read_groups(connection, slo, snapshot)).measurements
            budget = evaluate_groups(objective, overall, groups, previous, self.settings, now)
        else:
            budget = evaluate_budget(objective, overall.reading, overall.recent, previous, self.settings, now)
        budget = replace(
            budget, problem=(previous.problem if previous else "") if problem is None else problem
        )
        await budgets.save_budget(connection, budget)
        is_changed = await self._reconcile_freezes(connection, budget, previous, now)
        if is_changed or not previous or previous.state != budget.state:
            self._db.notify(connection, BUDGETS_CHANNEL)
        return budget

    async def _reconcile_freezes(
        self, connection: Connection, budget: Budget, previous: Budget | None, now: float
    ) -> bool:
        """Make the SLO's freezes match its budget, and return whether any changed."""
        name, scope = budget.objective.name, budget.objective.scope
        expected_scopes = {scope} if budget.state == "frozen" else set()
        active_freezes = await freezes.list_active_freezes(connection, now, kind="budget", cause=name)
        frozen_scopes = {freeze.scope for freeze in active_freezes}
        end_freezes = partial(
            freezes.end_freezes, connection, kind="budget", cause=name, author=_AUTHOR, now=now
        )
        for old_scope in frozen_scopes - expected_scopes:
            is_same_slo = old_scope == scope and budget.objective.freezes
            await end_freezes(scope=old_scope, reason=budget.reason if is_same_slo else "its SLO was changed")
        # A thaw covers freezes by id. A newly frozen group is a cause that the thaw's author has not seen,
        # so the freeze is replaced by one with a new id.
        if scope in frozen_scopes & expected_scopes and (
            groups := _list_newly_frozen_groups(budget, previous)
        ):
            await end_freezes(scope=scope, reason=f"replaced, because group {groups[0]} is also frozen")
            frozen_scopes.remove(scope)
        for new_scope in expected_scopes - frozen_scopes:
            await freezes.start_freeze(
                connection, new_scope, "budget", name, reason=budget.reason, author=_AUTHOR, now=now
            )
        return expected_scopes != frozen_scopes

    async def _announce_changes(self, budget: Budget, concerns: tuple[Concern, ...]) -> None:
        """Store `announced` last, so that a crash repeats an announcement and never skips one."""
        if concerns == budget.announced:
            return
        for concern in sorted(set(concerns) ^ set(budget.announced)):
            await self._announce(budget, concern, concern in concerns)

        async def save_announced(connection: Connection) -> None:
            if latest := await budgets.lock_budget(connection, budget.objective.name):
                await budgets.save_budget(connection, replace(latest, announced=concerns))

        await self._db.write(save_announced)

    async def _delete_orphaned_budgets(self) -> None:
        """Delete the budgets of removed SLOs once no replica has evaluated them for five sync periods."""
        now = self._clock()
        async with self._db.read() as connection:
            stored = await budgets.list_budgets(connection)
        for name, budget in stored.items():
            if name not in self.slos and budget.checked_at < now - 5 * self.settings.sync_every:
                await self._announce_changes(replace(budget, reason="it was deleted"), ())
                await self._db.write(partial(_delete_budget, name=name, now=now))


def _list_newly_frozen_groups(budget: Budget, previous: Budget | None) -> list[str]:
    already_frozen = {group.name for group in previous.groups if group.state == "frozen"} if previous else ()
    return [
        group.name for group in budget.groups if group.state == "frozen" and group.name not in already_frozen
    ]


async def _repair_ledger(connection: Connection, slo: Slo) -> int:
    ledger = await budget_ledger.find_ledger(connection, slo.name, slo.definition)
    return (
        await budget_ledger.delete_misaligned(connection, ledger, get_interval_seconds(slo)) if ledger else 0
    )


async def _delete_budget(connection: Connection, name: str, now: float) -> None:
    await budgets.delete_budget(connection, name)
    await freezes.end_freezes(
        connection, kind="budget", cause=name, reason="its SLO was deleted", author=_AUTHOR, now=now
    )


async def _capture_error(call: Awaitable[None]) -> str:
    try:
        await call
    except (ConnectorError, GroupLimitError) as error:
        return str(error)
    return ""
