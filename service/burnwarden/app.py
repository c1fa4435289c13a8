"""The composition root: it builds every component, passes its dependencies, and starts it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from litestar import Litestar

from burnwarden.api.application import create_api
from burnwarden.api.routes import list_api_routers
from burnwarden.auth.oidc import OidcAuthenticator
from burnwarden.auth.session_registry import SessionRegistry
from burnwarden.auth.tokens import Keyring
from burnwarden.config.reload import SettingsSource
from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.executors.cache import ExecutorCache
from burnwarden.connectors.factory import Connectors, create_connectors
from burnwarden.console.errors import render_unrouted_error
from burnwarden.console.routes import list_console_routers
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import outbox
from burnwarden.store.database import Database
from burnwarden.store.engines import build_sqlite_url
from burnwarden.store.schedule_ticks import claim_tick
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.budgets.sources import PrometheusSource, Source
from burnwarden.workflows.drills.run_cache import RunCache
from burnwarden.workflows.drills.run_incidents import RunIncidents
from burnwarden.workflows.drills.runner import HopCheckFactory
from burnwarden.workflows.drills.service import DrillService
from burnwarden.workflows.incidents.aggregates import AggregateUpdater
from burnwarden.workflows.incidents.bulk_commands import BulkNodeCommands
from burnwarden.workflows.incidents.clusters import ClusterNameRecorder
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.incidents.context_provider import Configuration, DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.timers import IncidentTimers
from burnwarden.workflows.incidents.unit_of_work import CONTROLS_CHANNEL
from burnwarden.workflows.intake.batch_writer import BatchWriter
from burnwarden.workflows.intake.heartbeats import HeartbeatMonitor, list_known_receivers
from burnwarden.workflows.intake.receiver import AlertReceiver
from burnwarden.workflows.intake.reconciler import Reconciler
from burnwarden.workflows.intake.send_test_alert import TestAlertSender
from burnwarden.workflows.jobs.ledger_source import JobSource
from burnwarden.workflows.jobs.sections import list_job_section_providers
from burnwarden.workflows.jobs.service import JobService
from burnwarden.workflows.maintenance.driver import RolloutDriver
from burnwarden.workflows.maintenance.planning import RolloutPlanner
from burnwarden.workflows.maintenance.service import RolloutService
from burnwarden.workflows.nodes.admission import read_guard_capacities
from burnwarden.workflows.nodes.checkpoint_cleaner import CheckpointRequestCleaner
from burnwarden.workflows.nodes.checkpoint_drain import CheckpointDrain
from burnwarden.workflows.nodes.cordon_handler import NODE_QUEUE, CordonHandler
from burnwarden.workflows.nodes.drain_handler import DrainHandler
from burnwarden.workflows.nodes.event_recorder import NodeEventRecorder
from burnwarden.workflows.nodes.gpu_counter import GpuCounter
from burnwarden.workflows.nodes.health_handler import HEALTH_QUEUE, HealthCheckHandler
from burnwarden.workflows.nodes.watcher import NodeWatcher
from burnwarden.workflows.notifications.acknowledgements import PagerAcknowledgements
from burnwarden.workflows.notifications.builder import NotificationBuilder
from burnwarden.workflows.notifications.deliveries import Deliveries
from burnwarden.workflows.notifications.node_sections import list_node_section_providers
from burnwarden.workflows.notifications.sections import SectionRegistry
from burnwarden.workflows.outbox.cleanup import OrphanedActionCleaner
from burnwarden.workflows.outbox.dispatcher import OutboxDispatcher
from burnwarden.workflows.outbox.handler import QueueOptions
from burnwarden.workflows.queries.actions import ActionQueries
from burnwarden.workflows.queries.budget_annotations import BudgetAnnotationQueries
from burnwarden.workflows.queries.history import HistoryQueries
from burnwarden.workflows.queries.incidents import IncidentQueries
from burnwarden.workflows.queries.nodes import NodeQueries
from burnwarden.workflows.queries.status import StatusQueries
from burnwarden.workflows.queries.triage import TriageQueries
from burnwarden.workflows.repairs.admission import TaskAdmitter
from burnwarden.workflows.repairs.service import TaskService
from burnwarden.workflows.repairs.task_handler import TASK_QUEUE, TaskHandler
from burnwarden.workflows.scorecard.service import ScorecardService
from burnwarden.workflows.system.audit_log import AuditLog
from burnwarden.workflows.system.clock_monitor import ClockMonitor
from burnwarden.workflows.system.database_owner import claim_database
from burnwarden.workflows.system.database_probe import DatabaseProbe
from burnwarden.workflows.system.metrics import Metrics
from burnwarden.workflows.system.reload import ConfigurationReloader
from burnwarden.workflows.system.replica_mode import ReplicaModeMonitor
from burnwarden.workflows.system.retention import Retention
from burnwarden.workflows.system.undecodable_rows import UndecodableRowMonitor

_DATABASE_CLOSE_TIMEOUT_SECONDS = 5.0


class Service:
    """All components of one replica. The constructor opens no connection; `run` does."""

    def __init__(
        self,
        settings: Settings,
        connectors: Connectors,
        *,
        prometheus_source: Source | None = None,
        source: SettingsSource | None = None,
    ) -> None:
        """`prometheus_source` replaces the budget ledger's Prometheus queries, for the demo.

        A reload reads the settings again from `source`.
        """
        self._connectors = connectors
        routes = NotificationRoutes([destination.route for destination in settings.destinations])
        configuration = Configuration(settings, load_runbooks(settings), routes)
        self.db = db = Database(_resolve_database_url(settings), settings.database_pool_size)
        run_cache = RunCache(db)
        self.context_provider = context_provider = DecisionContextProvider(
            configuration,
            connectors.backend.fleet if connectors.backend else None,
            can_verify=connectors.prometheus is not None,
            drill_runs=run_cache.by_label,
        )
        self.incident_service = incident_service = IncidentService(db, context_provider)
        self._oidc = OidcAuthenticator(lambda: context_provider.settings.oidc)
        self._metrics = metrics = Metrics(db, context_provider)
        self._executors = ExecutorCache(
            connectors.backend, lambda: context_provider.settings.tasks, connectors.create_executor
        )

        self.supervisor = TaskSupervisor(db.listen, transient_errors=(UnavailableError, ConnectorError))
        self.scheduler = Scheduler(
            self.supervisor,
            claim_tick=lambda name, tick: db.write(lambda connection: claim_tick(connection, name, tick)),
            observe_utilisation=metrics.observe_loop_utilisation,
        )
        self.audit_log = AuditLog(db, context_provider, self.supervisor)
        self._dispatcher = OutboxDispatcher(incident_service, context_provider, self.supervisor, metrics)
        # Busy while a cordon is in flight. Other alerts and deliveries wait for it.
        self._cordon_gate = PriorityGate(timeout_seconds=0.1)
        # Busy while more cordons are queued than can run at once. Other cluster requests wait for it.
        self._backlog_gate = PriorityGate(timeout_seconds=10)

        self._heartbeats = HeartbeatMonitor(db, incident_service, context_provider)
        self._cluster_names = ClusterNameRecorder(incident_service, context_provider)
        self.intake = AlertReceiver(
            context_provider=context_provider,
            node_writer=BatchWriter(incident_service, self.supervisor, metrics),
            bulk_writer=BatchWriter(
                incident_service,
                self.supervisor,
                metrics,
                concurrency=2 if db.shared else 1,
                waits_for=self._cordon_gate,
            ),
            cordon_gate=self._cordon_gate,
            heartbeats=self._heartbeats,
            cluster_names=self._cluster_names,
            refresh_drill_runs=run_cache.load,
            metrics=metrics,
        )
        self.timers = IncidentTimers(db, incident_service, context_provider)

        sources: dict[str, Source] = {"jobs": JobSource(db, settings.jobs.attribution_delay)}
        if connectors.prometheus:
            sources["prometheus"] = prometheus_source or PrometheusSource(
                connectors.prometheus, settings.cluster
            )
        self.budgets = BudgetService(
            db,
            incident_service,
            context_provider,
            sources,
            prometheus=connectors.prometheus,
            freeze_map=connectors.kubernetes.freeze_map,
        )
        run_incidents = RunIncidents(db, incident_service)
        hop_checks = HopCheckFactory(
            run_incidents=run_incidents,
            context_provider=context_provider,
            policy=self.budgets.policy,
            backend=connectors.backend,
            prometheus=connectors.prometheus,
            alertmanagers=connectors.alertmanagers,
            admission_probe=connectors.kubernetes.admission_probe,
            list_known_receivers=partial(list_known_receivers, db),
        )
        self.drills = DrillService(
            db,
            incident_service,
            context_provider,
            self.supervisor,
            catalog=self.budgets.catalog,
            run_cache=run_cache,
            run_incidents=run_incidents,
            build_hop_checks=hop_checks.build_checks,
            read_guard_capacities=partial(read_guard_capacities, db, context_provider),
        )
        rollout_planner = RolloutPlanner(
            db, connectors.backend, context_provider, self.budgets.policy, self.budgets.catalog.slos
        )
        self.rollouts = RolloutService(db, incident_service, context_provider, rollout_planner)
        self._rollout_driver = RolloutDriver(
            db, incident_service, context_provider, rollout_planner, self._cordon_gate
        )
        self.jobs = JobService(
            db, incident_service, context_provider, self.budgets.evaluator, connectors.kubernetes.job_watch
        )
        sections = SectionRegistry(
            [*list_node_section_providers(connectors.backend), *list_job_section_providers(db)]
        )
        self._deliveries = Deliveries(
            db=db,
            context_provider=context_provider,
            builder=NotificationBuilder(db, context_provider, sections),
            dispatcher=self._dispatcher,
            supervisor=self.supervisor,
            scheduler=self.scheduler,
            cordon_gate=self._cordon_gate,
        )
        self._keyring = Keyring.from_settings(settings)
        self.reloader = ConfigurationReloader(
            source,
            context_provider=context_provider,
            incident_service=incident_service,
            supervisor=self.supervisor,
            timers=self.timers,
            deliveries=self._deliveries,
            budgets=self.budgets,
            drills=self.drills,
            prepare_tokens=self._keyring.prepare_reload,
            prepare_monitoring=connectors.prepare_monitoring_reload,
            audit_log=self.audit_log,
            registry=metrics.registry,
        )

    def build_app(self, lifespan: Callable[[], AbstractAsyncContextManager[None]] | None = None) -> Litestar:
        """`lifespan` replaces `run`, and must enter it."""
        return create_api(
            [*list_api_routers(), *list_console_routers()],
            self._build_dependencies(),
            keyring=self._keyring,
            lifespan=[lambda _: (lifespan or self.run)()],
            render_error=render_unrouted_error,
        )

    def _build_dependencies(self) -> dict[str, object]:
        """Return the objects that API and console handlers receive, by parameter name."""
        db, context_provider = self.db, self.context_provider
        action_queries = ActionQueries(db)
        incident_queries = IncidentQueries(db, context_provider)
        commands = OperatorCommands(self.incident_service, context_provider)
        node_queries = NodeQueries(db, context_provider)
        read_capacities = partial(read_guard_capacities, db, context_provider)
        return {
            "settings": context_provider.settings,
            "context_provider": context_provider,
            "supervisor": self.supervisor,
            "metrics": self._metrics,
            "write_probe": DatabaseProbe(db.check_writable),
            "oidc": self._oidc,
            "session_registry": SessionRegistry(db),
            "intake": self.intake,
            "pager_acknowledgements": PagerAcknowledgements(self.incident_service, context_provider),
            "test_alerts": TestAlertSender(db, context_provider, self.intake),
            "commands": commands,
            "bulk_commands": BulkNodeCommands(db, commands, context_provider),
            "tasks": TaskService(db, self.incident_service, commands),
            "reloader": self.reloader,
            "audit_log": self.audit_log,
            "budgets": self.budgets,
            "drills": self.drills,
            "jobs": self.jobs,
            "rollouts": self.rollouts,
            "scorecards": ScorecardService(
                db,
                context_provider,
                incident_queries,
                self.budgets.evaluator.slos,
                self._connectors.prometheus,
            ),
            "action_queries": action_queries,
            "incident_queries": incident_queries,
            "node_queries": node_queries,
            "status_queries": StatusQueries(
                db, context_provider, node_queries, self.reloader, read_capacities
            ),
            "triage_queries": TriageQueries(incident_queries, action_queries),
            "annotation_queries": BudgetAnnotationQueries(incident_queries, self.budgets.reports, self.jobs),
            "history_queries": HistoryQueries(db),
        }

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        try:
            await self._start()
            yield
        finally:
            await self.stop()

    async def stop(self) -> None:
        """Background tasks stop first, because their shutdown hooks use the connectors and the database."""
        self.scheduler.stop()
        await self.supervisor.stop()
        await self._executors.close()
        await self._deliveries.close()
        await self._connectors.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.db.close(), _DATABASE_CLOSE_TIMEOUT_SECONDS)

    async def _start(self) -> None:
        self.db.lock_file()
        await self.db.migrate()
        await claim_database(self.db, self.context_provider.settings.cluster)
        await self.incident_service.refresh_controls()
        await ReplicaModeMonitor(self.db, self.incident_service, self.context_provider).start(self.supervisor)
        self.supervisor.run_with_restart("wake-ups", self.db.run)
        if self._connectors.backend:
            await self._start_nodes(self._connectors.backend)
        await self._deliveries.start(self._connectors.destinations)
        await self.jobs.start(self.supervisor, self._metrics.registry)
        await self.budgets.start(self.supervisor, self.scheduler, self._dispatcher, self._metrics.registry)
        await self.drills.start(self.scheduler, self._metrics.registry)
        if self._connectors.backend:
            self._rollout_driver.start(self.supervisor)
        self._start_periodic_tasks()
        self.scheduler.start()

    def _start_periodic_tasks(self) -> None:
        db, incident_service, context_provider = self.db, self.incident_service, self.context_provider
        supervisor, scheduler = self.supervisor, self.scheduler
        supervisor.run_on_wakeup(
            "controls", incident_service.refresh_controls, channels=[CONTROLS_CHANNEL], poll_seconds=1
        )
        self.timers.start(supervisor, scheduler)
        self.reloader.start(scheduler)
        self._oidc.start(supervisor)
        self._heartbeats.start(scheduler)
        self.audit_log.start(scheduler)
        AggregateUpdater(db, incident_service).start(supervisor, scheduler)
        OrphanedActionCleaner(incident_service, self._dispatcher).start(scheduler)
        Retention(db, context_provider, self.budgets, self.drills, self.jobs).start(scheduler)
        UndecodableRowMonitor(db, incident_service).start(supervisor)
        ClockMonitor(db, incident_service, context_provider, scheduler).start(supervisor)
        if alertmanager_settings := context_provider.settings.alertmanager:
            Reconciler(
                settings=alertmanager_settings,
                peers=self._connectors.alertmanagers,
                db=db,
                incident_service=incident_service,
                context_provider=context_provider,
                receiver=self.intake,
                heartbeats=self._heartbeats,
            ).start(supervisor, scheduler)

    async def _start_nodes(self, backend: Backend) -> None:
        await self._cluster_names.update_ambiguity_incident()
        watcher = NodeWatcher(
            self.db, backend, self.incident_service, self.context_provider, self._backlog_gate
        )
        await watcher.start(self.supervisor)
        await watcher.wait_for_node_list()
        event_recorder = NodeEventRecorder(backend, self._cordon_gate, self._backlog_gate)
        event_recorder.start(self.supervisor)
        health_handler = None
        if self._connectors.prometheus:
            health_handler = HealthCheckHandler(
                self._connectors.prometheus, self._cluster_names, self.context_provider
            )
            self._dispatcher.start_worker(HEALTH_QUEUE, health_handler)
            GpuCounter(
                self._connectors.prometheus, backend.fleet, self.context_provider, watcher.enqueue_node
            ).start(self.supervisor)
        cordon_handler = CordonHandler(
            db=self.db,
            backend=backend,
            context_provider=self.context_provider,
            health_handler=health_handler,
            event_recorder=event_recorder,
            enqueue_node=watcher.enqueue_node,
            cordon_gate=self._cordon_gate,
            backlog_gate=self._backlog_gate,
            metrics=self._metrics,
        )
        self._dispatcher.start_worker(NODE_QUEUE, cordon_handler)
        drain_queue = QueueOptions(outbox.DRAIN, concurrency=24, waits_for=self._backlog_gate)
        checkpoint_drain = None
        if backend.checkpoints:
            checkpoint_drain = CheckpointDrain(
                self.db, backend.checkpoints, self._connectors.prometheus, self.context_provider
            )
            CheckpointRequestCleaner(self.db, backend.checkpoints, self.context_provider).start(
                self.supervisor
            )
        drain_handler = DrainHandler(backend, self.context_provider, checkpoint_drain)
        self._dispatcher.start_worker(drain_queue, drain_handler)
        task_handler = TaskHandler(
            db=self.db,
            backend=backend,
            get_executor=self._executors.get_executor,
            incident_service=self.incident_service,
            context_provider=self.context_provider,
            supervisor=self.supervisor,
        )
        self._dispatcher.start_worker(replace(TASK_QUEUE, waits_for=self._cordon_gate), task_handler)
        TaskAdmitter(self.db, self.incident_service, self.context_provider, self._cordon_gate).start(
            self.supervisor
        )


def create_app(settings: Settings, source: SettingsSource) -> Litestar:
    return Service(settings, create_connectors(settings), source=source).build_app()


def _resolve_database_url(settings: Settings) -> str:
    if settings.database_url:
        return settings.database_url.get_value()
    settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return build_sqlite_url(settings.state_dir / "burnwarden.db")
