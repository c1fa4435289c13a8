"""The budget components of one replica, their background tasks, and the tickets that they open."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from burnwarden.config.slos import load_slos
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.budgets.status import Budget, Concern
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.units import MINUTE
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.slo.model import Catalog
from burnwarden.store import outbox
from burnwarden.store.database import Database
from burnwarden.workflows.budgets.cache import BUDGETS_CHANNEL, PolicyCache
from burnwarden.workflows.budgets.evaluator import BudgetEvaluator, to_objective
from burnwarden.workflows.budgets.freeze_commands import FreezeCommands
from burnwarden.workflows.budgets.freeze_handler import FreezeHandler
from burnwarden.workflows.budgets.freeze_publisher import FreezePublisher
from burnwarden.workflows.budgets.metrics import BudgetMetrics
from burnwarden.workflows.budgets.reports import BudgetReports
from burnwarden.workflows.budgets.sources import Source
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.outbox.dispatcher import OutboxDispatcher
from burnwarden.workflows.outbox.handler import QueueOptions

if TYPE_CHECKING:
    from burnwarden.connectors.kubernetes.freeze import FreezeMap

_POLICY_POLL_SECONDS = 2.0
_REPUBLISH_SECONDS = 15.0  # restores a ConfigMap that was edited or deleted
_PUBLISH_ERROR_INCIDENT = "freezes-unpublished"


class BudgetService:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        sources: Mapping[str, Source],
        *,
        prometheus: Prometheus | None = None,
        freeze_map: FreezeMap | None = None,
    ) -> None:
        """`sources` is keyed by `Slo.ledger`. Without `freeze_map`, no freeze is published to the cluster."""
        self._incident_service = incident_service
        self._context_provider = context_provider
        settings = context_provider.settings
        self.catalog = load_slos(settings.slos)
        self.evaluator = BudgetEvaluator(
            db, settings.budgets, self.catalog.slos, sources, self._announce_concern
        )
        self.policy = PolicyCache(
            db,
            map(to_objective, self.catalog.slos),
            self._list_configured_scopes,
            trust_for=settings.budgets.trust_cache_for,
            dry_run=settings.dry_run,
        )
        self.controls = FreezeCommands(db, settings.budgets, self.policy)
        self.reports = BudgetReports(db, settings.budgets, self.evaluator, self.policy)
        self._freeze_handler = FreezeHandler(self.controls, self.policy, prometheus)
        self._publisher = (
            FreezePublisher(self.policy, freeze_map, self._report_publish_error) if freeze_map else None
        )
        self._metrics = BudgetMetrics(self.policy, self.reports, self._publisher)
        self._publisher_wakeup = asyncio.Event()

    async def start(
        self,
        supervisor: TaskSupervisor,
        scheduler: Scheduler,
        dispatcher: OutboxDispatcher,
        registry: CollectorRegistry,
    ) -> None:
        settings = self._context_provider.settings.budgets
        await self.refresh_policy()
        registry.register(self._metrics)
        poll_seconds = min(_POLICY_POLL_SECONDS, settings.trust_cache_for / 3)
        supervisor.run_on_wakeup(
            "policy", self.refresh_policy, channels=[BUDGETS_CHANNEL], poll_seconds=poll_seconds
        )
        scheduler.schedule_periodic("budgets", settings.sync_every, self.evaluator.sync)
        scheduler.schedule_periodic("spend", MINUTE, self._metrics.refresh_spend, on_every_replica=True)
        dispatcher.start_worker(QueueOptions(outbox.FREEZE), self._freeze_handler)
        if self._publisher:
            self._publisher_wakeup = supervisor.run_on_wakeup(
                "freeze ConfigMap", self._publisher.publish, poll_seconds=_REPUBLISH_SECONDS
            )

    def replace_catalog(self, catalog: Catalog) -> None:
        """Also apply the current `budgets` settings. Call `refresh_policy` afterwards."""
        settings = self._context_provider.settings.budgets
        self.evaluator.settings = self.controls.settings = self.reports.settings = settings
        self.catalog = catalog
        self.evaluator.replace_slos(catalog.slos)
        self.policy.replace_objectives(map(to_objective, catalog.slos))

    def _list_configured_scopes(self) -> set[str]:
        steps = (step for runbook in self._context_provider.runbooks.runbooks for step in runbook.steps)
        return {
            *self._context_provider.settings.budgets.scopes,
            *(step.scope for step in steps if step.scope),
        }

    async def refresh_policy(self) -> None:
        await self.policy.load()
        self._context_provider.budget_states.clear()
        self._context_provider.budget_states.update(self.policy.get_states())
        if self._publisher and self._publisher.is_outdated:
            self._publisher_wakeup.set()

    async def _announce_concern(self, budget: Budget, concern: Concern, is_active: bool) -> None:
        slo = budget.objective
        name = f"{concern}/{slo.name}"
        if not is_active:
            await self._incident_service.clear_system_incident(name, f"SLO {slo.name}: {budget.reason}")
            return
        detail = f"{budget.reason}. See `burnwarden budget {slo.name}`."
        if concern == "freeze":
            title = f"Changes to {slo.scope} are frozen: the error budget of {slo.name} is spent"
            detail += f" To deploy a fix, run `burnwarden exception {slo.scope} --reason TEXT`."
        else:
            title = f"The error budget of {slo.name} is running out"
        event = SystemIncidentRaised(
            title=title,
            detail=detail,
            channel="ticket",
            severity="error" if concern == "freeze" else "warning",
            owner=slo.owner,
            include=("nodes_out",) if self.evaluator.slos[slo.name].cordons_spend else (),
        )
        await self._incident_service.raise_system_incident(name, event)

    async def _report_publish_error(self, error_message: str) -> None:
        if error_message:
            title = "Freezes and thaws cannot be published to the cluster's admission policy"
            event = SystemIncidentRaised(
                title=title, detail=error_message, channel="ticket", severity="error"
            )
            await self._incident_service.raise_system_incident(_PUBLISH_ERROR_INCIDENT, event)
        else:
            reason = "No freeze or thaw is waiting to be published"
            await self._incident_service.clear_system_incident(_PUBLISH_ERROR_INCIDENT, reason)
