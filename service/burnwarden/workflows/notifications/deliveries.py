"""Runs the outbox worker and the periodic tasks of each destination, and replaces them on a reload."""

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial

import structlog

from burnwarden.config.destinations import DestinationSettings, PagerDutySettings
from burnwarden.config.reload import compute_tls_digests
from burnwarden.config.settings import Settings
from burnwarden.connectors.destinations import create_destination
from burnwarden.connectors.destinations.alertmanager import AlertmanagerPeers
from burnwarden.connectors.destinations.base import Destination, Tracker
from burnwarden.connectors.destinations.pagerduty import PagerDuty
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.notifications.model import Notification, Receipt
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import outbox
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.notifications.alert_forwarding import AlertForwarder
from burnwarden.workflows.notifications.builder import NotificationBuilder
from burnwarden.workflows.notifications.delivery_handler import DeliveryHandler
from burnwarden.workflows.notifications.destination_renames import detect_renames
from burnwarden.workflows.outbox.dispatcher import OutboxDispatcher
from burnwarden.workflows.outbox.handler import QueueOptions

log = structlog.get_logger()

type Connector = Destination | AlertmanagerPeers


class _MovedPager:
    """A pager with a new routing key. A page may be open under either key, so both get its resolution."""

    def __init__(self, settings: PagerDutySettings, previous_settings: PagerDutySettings) -> None:
        self._current, self._previous = PagerDuty(settings), PagerDuty(previous_settings)
        self.concurrency, self.takes_updates = self._current.concurrency, self._current.takes_updates

    async def open(self, notification: Notification) -> Receipt:
        return await self._current.open(notification)

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        await self._current.update(receipt, notification)

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        await self._current.resolve(receipt, notification)
        try:
            await self._previous.resolve(receipt, notification)
        except ConnectorError as error:  # a rotated key is revoked, and the new key reaches its pages
            log.warning("the previous routing key did not accept a resolution", error=str(error))

    async def close(self) -> None:
        await self._current.close()
        await self._previous.close()


@dataclass(slots=True)
class _Delivery:
    settings: DestinationSettings
    connector: Connector
    tls_digests: list[Hashable]
    previous_names: list[str] = field(default_factory=list)
    periodic_tasks: list[asyncio.Task[None]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class DeliveryPlan:
    routes: NotificationRoutes
    deliveries: dict[str, _Delivery]


class Deliveries:
    """A removed destination keeps its worker until a restart, so that its open pages are still resolved.

    After a restart, `OrphanedActionCleaner` escalates the resolutions that no worker can deliver.
    """

    def __init__(
        self,
        *,
        db: Database,
        context_provider: DecisionContextProvider,
        builder: NotificationBuilder,
        dispatcher: OutboxDispatcher,
        supervisor: TaskSupervisor,
        scheduler: Scheduler,
        cordon_gate: PriorityGate,
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._builder = builder
        self._dispatcher = dispatcher
        self._supervisor = supervisor
        self._scheduler = scheduler
        self._cordon_gate = cordon_gate
        self._running: dict[str, _Delivery] = {}
        self._own_connectors: list[Connector] = []  # created by a reload, and not yet closed

    async def start(self, connectors: Mapping[str, Connector]) -> None:
        plan = await self.prepare_plan(self._context_provider.settings, connectors)
        self._context_provider.routes.renamed = plan.routes.renamed
        self.apply_plan(plan)

    async def close(self) -> None:
        for connector in self._own_connectors:
            await connector.close()

    def has_changed_certificates(self) -> bool:
        return any(
            delivery.tls_digests != compute_tls_digests(destination)
            for destination in self._context_provider.settings.destinations
            if (delivery := self._running.get(destination.name))
        )

    async def prepare_plan(
        self, settings: Settings, connectors: Mapping[str, Connector] | None = None
    ) -> DeliveryPlan:
        """Create the connectors that changed, unless `connectors` has them. Raises ConnectorError."""
        deliveries = {}
        for destination in settings.destinations:
            running, tls_digests = self._running.get(destination.name), compute_tls_digests(destination)
            if connectors:
                connector = connectors[destination.name]
            elif running and (running.settings, running.tls_digests) == (destination, tls_digests):
                connector = running.connector
            else:
                self._own_connectors.append(connector := _create_connector(destination, running))
            deliveries[destination.name] = _Delivery(destination, connector, tls_digests)
        renames = []
        if not settings.dry_run:
            renames = await self._db.write(partial(detect_renames, destinations=settings.destinations))
        for rename in renames:
            deliveries[rename.current_name].previous_names.append(rename.previous_name)
        routes = NotificationRoutes([destination.route for destination in settings.destinations])
        routes.renamed = {
            rename.previous_name: rename.current_name for rename in renames if not rename.may_be_new_pager
        }
        return DeliveryPlan(routes, deliveries)

    def apply_plan(self, plan: DeliveryPlan) -> None:
        for name, delivery in plan.deliveries.items():
            running = self._running.get(name)
            if running and (running.connector, running.previous_names) == (
                delivery.connector,
                delivery.previous_names,
            ):
                continue
            for replaced_name in (name, *delivery.previous_names):
                if replaced := self._running.pop(replaced_name, None):
                    self._stop_delivery(
                        replaced, close_connector=replaced.connector is not delivery.connector
                    )
            self._start_delivery(delivery)
            self._running[name] = delivery

    def _stop_delivery(self, delivery: _Delivery, *, close_connector: bool) -> None:
        """Its running attempts finish first, so that no ticket's outcome becomes unknown."""
        for task in delivery.periodic_tasks:
            task.cancel()
        stopping_worker = self._dispatcher.retire_worker(outbox.get_destination_queue(delivery.settings.name))

        async def close_when_stopped() -> None:
            await stopping_worker
            if close_connector:
                await delivery.connector.close()
                if delivery.connector in self._own_connectors:
                    self._own_connectors.remove(delivery.connector)

        self._supervisor.spawn_task(f"stop {delivery.settings.name}", close_when_stopped)

    def _start_delivery(self, delivery: _Delivery) -> None:
        name, previous_names, destination = (
            delivery.settings.name,
            delivery.previous_names,
            delivery.connector,
        )
        is_active = not self._context_provider.settings.dry_run
        if isinstance(destination, AlertmanagerPeers):
            resend_seconds = destination.resend_interval
            destination = forwarder = AlertForwarder(self._db, destination, [name, *previous_names])
            if is_active:
                delivery.periodic_tasks.append(
                    self._scheduler.schedule_periodic(
                        f"resend {name}", resend_seconds, forwarder.resend_alerts
                    )
                )
        handler = DeliveryHandler(
            self._db,
            self._context_provider,
            self._builder,
            destination,
            delivery.settings.route,
            previous_names,
        )
        queue = QueueOptions(
            handler.queue,
            concurrency=destination.concurrency,
            waits_for=self._cordon_gate,
            previous_names=handler.previous_queues,
        )
        self._dispatcher.start_worker(queue, handler)
        if isinstance(destination, Tracker) and is_active:
            close_duplicates = partial(handler.close_duplicate_tickets, destination)
            delivery.periodic_tasks.append(
                self._scheduler.schedule_periodic(
                    f"twins {name}", max(destination.settle, 1), close_duplicates
                )
            )


def _create_connector(settings: DestinationSettings, running: _Delivery | None) -> Connector:
    if (
        running
        and isinstance(settings, PagerDutySettings)
        and isinstance(running.settings, PagerDutySettings)
        and settings.endpoint != running.settings.endpoint
    ):
        return _MovedPager(settings, running.settings)
    return create_destination(settings)
