"""Opens, updates and resolves pages and tickets at one destination, and never opens a ticket twice.

Openings and resolutions are retried until they arrive. A page whose alerts end first is sent late.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import override

from msgspec import structs

from burnwarden.connectors.destinations.base import Destination, Tracker
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.http import ServerError
from burnwarden.domain.incidents.decision import DRY_RUN
from burnwarden.domain.incidents.enums import AGGREGATE_KINDS, ActionKind, ActionVerb
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.incidents.system_incidents import GATHER_SECONDS
from burnwarden.domain.notifications.model import (
    CHANNELS,
    Notification,
    Receipt,
    mark_late,
    minimize_notification,
)
from burnwarden.domain.policy import Route
from burnwarden.store import deliveries, incidents, notification_actions, outbox
from burnwarden.store.database import Connection, Database
from burnwarden.store.deliveries import DeliveryRecord
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.notifications import failures, storms
from burnwarden.workflows.notifications.alert_forwarding import AlertForwarder
from burnwarden.workflows.notifications.builder import NotificationBuilder
from burnwarden.workflows.notifications.content import NotificationContent
from burnwarden.workflows.outbox.handler import ActionHandler, ActionResult, ClaimedAction, FinishedAttempt
from burnwarden.workflows.outbox.retry import RetryPolicy

_STORM_BATCH_DELAY_SECONDS = 0.2  # in a storm, actions are partitioned in batches, not per commit
_SETTLE_AFTER_ERROR_SECONDS = 10.0  # replaces `settle` after the tracker answers with a 5xx
_DUPLICATE_SEARCH_SECONDS = 3600.0  # how long to search for the ticket of a lost attempt
_MAX_BACKOFF_SECONDS = {"page": 10.0, "ticket": 30.0, "notify": 30.0}
_CLOSED_BEFORE_DELIVERY = "the incident closed before it could be delivered"
_LATE_AFTER_SECONDS = 60.0  # a page that was queued for longer is late even without a failed attempt
_REQUEUE_INTERVAL_SECONDS = 60.0
_BODY_REJECTED_STATUS_CODES = (400, 413, 422)
_NOT_FOUND_STATUS_CODES = (404, 410)
# A firewall can reject a body with any 4xx status, but such a status more often means bad credentials.
_FAILURES_BEFORE_MINIMAL_BODY = 4


class DeliveryHandler(ActionHandler):
    def __init__(
        self,
        db: Database,
        context_provider: DecisionContextProvider,
        builder: NotificationBuilder,
        destination: Destination,
        route: Route,
        previous_names: Sequence[str],
    ) -> None:
        self.queue = outbox.get_destination_queue(route.name)
        self.previous_queues = [outbox.get_destination_queue(name) for name in previous_names]
        self._queues = [self.queue, *self.previous_queues]
        self._db = db
        self._context_provider = context_provider
        self._builder = builder
        self._destination = destination
        self._route = route
        self._previous_names = previous_names
        self._tracker = destination if isinstance(destination, Tracker) else None
        self._is_alertmanager = isinstance(destination, AlertForwarder)
        self._content = NotificationContent(db, builder)
        self._partition_counts = storms.PartitionCounts()
        self._next_requeue_time = 0.0

    @override
    async def before_claim(self, unit_of_work: UnitOfWork) -> None:
        # Repeated, because a version 0.1 replica can still fail a page during a rolling upgrade.
        if time.monotonic() >= self._next_requeue_time and not self._context_provider.settings.dry_run:
            await notification_actions.requeue_failed_pages(
                unit_of_work.connection, self._queues, time.time()
            )
            self._next_requeue_time = time.monotonic() + _REQUEUE_INTERVAL_SECONDS
        if self.previous_queues:
            # On every batch, because a replica with the previous configuration may still add actions.
            await notification_actions.move_unfinished(
                unit_of_work.connection, self.previous_queues, self.queue
            )
        self._partition_counts = await storms.partition_notifications(unit_of_work, self._route, self._queues)

    @override
    def get_next_batch_delay(self) -> float | None:
        counts, self._partition_counts = self._partition_counts, storms.PartitionCounts()
        if counts.total == storms.BATCH_SIZE:
            return 0
        return _STORM_BATCH_DELAY_SECONDS if counts.aggregated else None

    @override
    async def record_results(self, unit_of_work: UnitOfWork, attempts: Sequence[FinishedAttempt]) -> None:
        """Open or close the destination's failure incident. The notified incidents are not changed."""
        for attempt in attempts:
            action, result = attempt.claimed.action, attempt.result
            if not action.drill and (result.state == "failed" or attempt.is_stalled):
                await failures.report_failure(
                    unit_of_work, self._route.name, CHANNELS[action.kind], result.detail
                )
                return
        if any(attempt.result.state == "done" for attempt in attempts):
            await failures.clear_failure(unit_of_work, self._route.name, self._previous_names)

    @override
    def plan_retry(self, claimed: ClaimedAction, error: Exception, retry_policy: RetryPolicy) -> ActionResult:
        is_exhausted = retry_policy.is_exhausted(claimed.row)
        if not (
            retry_policy.is_retryable(claimed.row, error)
            or self._must_retry(claimed.action, error, is_exhausted)
        ):
            return ActionResult("failed", str(error), failure=True)
        max_delay_seconds = _MAX_BACKOFF_SECONDS[claimed.action.kind]
        return ActionResult(
            "pending",
            str(error),
            delay=retry_policy.compute_delay(claimed.row, error, max_delay_seconds=max_delay_seconds),
            failure=True,
            is_rejected=isinstance(error, PermanentError) or is_exhausted,
        )

    def _must_retry(self, action: Action, error: Exception, is_exhausted: bool) -> bool:
        """Whether `action` is exempt from failing on a permanent error or after `give_up_after`."""
        if action.drill or action.verb == ActionVerb.UPDATE or action.kind == ActionKind.NOTIFY:
            return False
        # A deleted ticket can never be closed. A tracker also answers 404 while a permission is missing.
        is_not_found = isinstance(error, PermanentError) and error.status_code in _NOT_FOUND_STATUS_CODES
        may_be_deleted = self._tracker is not None and action.verb == ActionVerb.RESOLVE and is_not_found
        return not (may_be_deleted and is_exhausted)

    @override
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        action, incident = claimed.action, claimed.incident
        if self._context_provider.settings.dry_run:
            return ActionResult("skipped", DRY_RUN)
        if action.verb == ActionVerb.UPDATE and not self._destination.takes_updates:
            return ActionResult("skipped", "an update could page the on-call engineer again")
        async with self._db.read() as connection:
            records = await deliveries.load_records(connection, self._queues, [incident.id])
        record = records[incident.id, action.topic]
        if record.closed:
            if action.verb != ActionVerb.OPEN:
                return ActionResult("skipped", "it is already closed")
            is_over = incident.closed_at is not None and not action.keep_open
            if is_over and not await self._is_resolution_queued(claimed):
                return ActionResult(
                    "skipped", _CLOSED_BEFORE_DELIVERY
                )  # a manual retry: nothing would resolve it
            record = DeliveryRecord(incident.id, record.lane, action.topic)
        try:
            result = await self._find_lost_ticket(claimed, record) or await self._send_notification(
                claimed, record
            )
        except ConnectorError as error:
            result = self.plan_retry(claimed, error, RetryPolicy(self._context_provider.settings.outbox))
        result.write = partial(deliveries.save_records, changed=[record])
        return result

    async def _find_lost_ticket(self, claimed: ClaimedAction, record: DeliveryRecord) -> ActionResult | None:
        """Search for a ticket that an earlier attempt opened. Returns None if the delivery can proceed."""
        if not self._tracker or record.ref is not None or record.attempted_at is None:
            return None
        # Computed first: only a search that starts after `settle` proves that no ticket exists.
        remaining_seconds = record.attempted_at + self._tracker.settle - time.time()
        if tickets := await self._tracker.find(self._builder.build_key(claimed.incident, record.topic)):
            record.ref, record.url = tickets[0].ref, tickets[0].url
            if claimed.action.verb == ActionVerb.OPEN:
                return ActionResult("done", f"found {record.url or record.ref} after a lost reply")
        elif remaining_seconds > 0:
            reason = "an earlier attempt may have opened it; searching before trying again"
            delay = min(remaining_seconds, self._tracker.settle / 4, 2.0 ** min(claimed.row.claims - 2, 10))
            # As a failure, so that a tracker that can search but never create is still escalated.
            return ActionResult("pending", reason, delay, failure=claimed.row.failures > 0)
        return None

    async def _send_notification(self, claimed: ClaimedAction, record: DeliveryRecord) -> ActionResult:
        verb = claimed.action.verb
        if verb == ActionVerb.RESOLVE:
            return await self._resolve_notification(claimed, record)
        # A pager merges a new reason to page into the page that is open, and pages again if none is.
        if verb == ActionVerb.OPEN and (record.ref is None or not self._destination.takes_updates):
            return await self._open_notification(claimed, record)
        if record.ref is None:
            return ActionResult("skipped", "no page or ticket was opened")
        notification = await self._content.build_follow_up(claimed.incident, claimed.row)
        update = partial(self._destination.update, Receipt(record.ref, record.url or ""))
        try:
            await self._send_with_fallback(update, claimed, record, notification)
        except PermanentError as error:
            if not self._tracker:
                raise
            # The ticket is open, and retrying a rejected comment would block its resolution.
            return ActionResult("failed", str(error), failure=True)
        return ActionResult("done", record.url or "")

    async def _resolve_notification(self, claimed: ClaimedAction, record: DeliveryRecord) -> ActionResult:
        is_unconfirmed = record.ref is None and record.attempted_at is not None
        if record.ref is None and (self._tracker or not is_unconfirmed):
            record.closed, record.doubtful = True, is_unconfirmed
            return ActionResult("skipped", "no page or ticket was opened")
        notification = await self._content.build_follow_up(claimed.incident, claimed.row)
        resolve = partial(
            self._destination.resolve, Receipt(record.ref or notification.key, record.url or "")
        )
        await self._send_with_fallback(resolve, claimed, record, notification)
        record.closed = True
        return ActionResult("done", record.url or "")

    async def _open_notification(self, claimed: ClaimedAction, record: DeliveryRecord) -> ActionResult:
        incident, row, action = claimed.incident, claimed.row, claimed.action
        is_sent_late = action.kind == ActionKind.PAGE and not (
            action.drill or failures.is_delivery_failure(incident)
        )
        if incident.closed_at is not None and row.failures and not (action.keep_open or is_sent_late):
            # A timed-out attempt may have delivered the page without storing `ref`. Setting
            # `attempted_at` makes the later resolve action send its request instead of skipping it.
            if not (self._tracker or self._destination.takes_updates):
                record.attempted_at = time.time()
            return ActionResult("skipped", _CLOSED_BEFORE_DELIVERY)
        is_gathering = incident.kind in AGGREGATE_KINDS and record.ref is None
        if is_gathering and (remaining_seconds := row.created_at + GATHER_SECONDS - time.time()) > 0:
            return ActionResult("pending", "waiting for more incidents to list", remaining_seconds)
        notification = await self._content.build_opening(incident, row, with_labels=self._is_alertmanager)
        is_delayed = row.failures > 0 or time.time() - row.created_at > _LATE_AFTER_SECONDS
        # Alertmanager would never notify for an alert whose resolution follows immediately.
        may_be_late = is_delayed or self._is_alertmanager
        if is_sent_late and may_be_late and await self._is_resolution_queued(claimed):
            notification = mark_late(notification)
        if self._tracker:
            record.doubtful = record.attempted_at is not None
            await self._db.write(partial(self._record_attempt, row, record))
        try:
            receipt = await self._send_with_fallback(self._destination.open, claimed, record, notification)
        except TemporaryError as error:
            if error.unknown:
                record.attempted_at = time.time() - self._compute_settle_reduction(error)
            raise
        record.attempted_at, record.ref, record.url = time.time(), receipt.ref, receipt.url
        return ActionResult(
            "done", "sent after its alerts had ended" if notification.is_late else receipt.url
        )

    async def _send_with_fallback[T](
        self,
        send: Callable[[Notification], Awaitable[T]],
        claimed: ClaimedAction,
        record: DeliveryRecord,
        notification: Notification,
    ) -> T:
        """Sends a minimal notification if the destination rejects the body of the full one."""
        if record.ref is not None and not self._tracker and record.ref.startswith("burnwarden-"):
            # A computed key changes when the cluster is renamed, but the destination knows the first one.
            notification = structs.replace(notification, key=record.ref)
        try:
            return await send(notification)
        except PermanentError as error:
            is_persistent = error.status_code and claimed.row.failures >= _FAILURES_BEFORE_MINIMAL_BODY
            if not (is_persistent or error.status_code in _BODY_REJECTED_STATUS_CODES):
                raise
        return await send(minimize_notification(notification, claimed.action.grouping_key))

    async def _is_resolution_queued(self, claimed: ClaimedAction) -> bool:
        async with self._db.read() as connection:
            return await notification_actions.is_resolution_queued(connection, self.queue, claimed.row)

    async def _record_attempt(
        self, row: outbox.ActionRecord, record: DeliveryRecord, connection: Connection
    ) -> None:
        if (row.id, row.claims) not in await outbox.lock_leased(connection, [row]):
            raise TemporaryError("another replica has claimed this action")
        # The attempt can last until the lease ends, and search may lag from then.
        await deliveries.save_records(
            connection,
            [
                structs.replace(
                    record, attempted_at=time.time() + self._context_provider.settings.outbox.lease
                )
            ],
        )

    def _compute_settle_reduction(self, error: TemporaryError) -> float:
        """Return the seconds by which `error` shortens the tracker's search consistency delay."""
        if self._tracker and isinstance(error, ServerError):
            return max(self._tracker.settle - _SETTLE_AFTER_ERROR_SECONDS, 0)
        return 0

    async def close_duplicate_tickets(self, tracker: Tracker) -> None:
        """Close tickets that appeared after their attempt was assumed to have failed."""
        async with self._db.read() as connection:
            records = await deliveries.list_possible_duplicates(connection, self._queues)
            incidents_by_id = await incidents.load_by_id(
                connection, {record.incident_id for record in records}
            )
        for record in (record for record in records if record.incident_id in incidents_by_id):
            note = f"A duplicate of {record.url or record.ref}" if record.ref else "Its incident has closed"
            notification = self._builder.build_minimal(
                incidents_by_id[record.incident_id].incident, record.topic, "ticket", "twin", note
            )
            for ticket in await tracker.find(notification.key):
                if ticket.ref != record.ref:
                    await tracker.resolve(ticket, notification)
            if time.time() > (record.attempted_at or 0) + _DUPLICATE_SEARCH_SECONDS:
                await self._db.write(partial(deliveries.clear_duplicate_flag, record=record))
