"""Delete expired rows, except those that budgets, lemon detection and the scorecard still need."""

import time
from functools import partial

from burnwarden.domain.units import DAY
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.store import retention, rollouts
from burnwarden.store.database import Database
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.drills.service import DrillService
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.jobs.service import JobService


class Retention:
    def __init__(
        self,
        db: Database,
        context_provider: DecisionContextProvider,
        budgets: BudgetService,
        drills: DrillService,
        jobs: JobService,
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._budgets = budgets
        self._drills = drills
        self._jobs = jobs

    def start(self, scheduler: Scheduler) -> None:
        scheduler.schedule_periodic(
            "retention", self._context_provider.settings.retention.every, self.delete_expired
        )

    async def delete_expired(self) -> None:
        db, settings, now = self._db, self._context_provider.settings, time.time()
        # A short retention must not delete a node's strikes, or the jobs and exclusions that a budget counts.
        window_starts = (slo.window.get_bounds(now)[0] - DAY for slo in self._budgets.catalog.slos)
        incident_cutoff = now - settings.retention.incidents
        history_cutoff = min(now - settings.retention.history, now - settings.lemons.window, *window_starts)
        expired_ids = [0]
        while expired_ids:
            async with db.read() as connection:
                expired_ids = await retention.list_expired_ids(
                    connection, expired_ids[-1], incident_cutoff, history_cutoff
                )
            if expired_ids:
                await db.write(partial(retention.delete_incidents, ids=expired_ids))
        await db.write(
            partial(retention.delete_other_expired_rows, recent=incident_cutoff, history=history_cutoff)
        )
        await self._budgets.evaluator.compact_ledgers(settings.retention.history)
        await self._drills.delete_expired(incident_cutoff)
        await db.write(partial(rollouts.delete_expired, before=incident_cutoff))
        await self._jobs.delete_expired(history_cutoff)
