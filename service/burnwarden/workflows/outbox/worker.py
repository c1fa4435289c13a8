"""Claim and execute the actions of one outbox queue.

Each queue has its own worker, so a slow destination does not delay another queue. Actions with the same
incident and `topic` run in ID order; all others run concurrently, up to `concurrency`. A result is stored
only if no other replica has claimed the action since. `retry.py` decides when a failed action runs again.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

import structlog

from burnwarden.connectors.errors import ConnectorError, TemporaryError
from burnwarden.domain.errors import UnavailableError
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import outbox
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.outbox.handler import (
    ActionHandler,
    ActionResult,
    ClaimedAction,
    FinishedAttempt,
    QueueOptions,
)
from burnwarden.workflows.outbox.retry import RetryPolicy
from burnwarden.workflows.system.metrics import Metrics

log = structlog.get_logger()
_POLL_INTERVAL_SECONDS = 1.0
_ATTEMPT_TIMEOUT_RATIO = 0.8  # of the lease; the remainder is for storing the result
_SHUTDOWN_TIMEOUT_SECONDS = 5.0
_MAX_DETAIL_LENGTH = 2000


class OutboxWorker:
    """Each batch is one transaction, which stores the finished attempts and claims the next actions."""

    def __init__(
        self,
        queue: QueueOptions,
        handler: ActionHandler,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        supervisor: TaskSupervisor,
        metrics: Metrics,
    ) -> None:
        self._queue = queue
        self._handler = handler
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._supervisor = supervisor
        self._metrics = metrics
        self._running_attempts: set[asyncio.Task[None]] = set()
        self._finished_attempts: list[FinishedAttempt] = []
        self._is_stopping = False
        self._batch_lock = asyncio.Lock()
        self._wakeup = asyncio.Event()

    @property
    def _lease_seconds(self) -> float:
        return min(self._context_provider.settings.outbox.lease, self._queue.max_lease_seconds)

    def start(self) -> None:
        self._wakeup = self._supervisor.run_on_wakeup(
            f"queue {self._queue.name}",
            self._process_and_throttle,
            channels=[self._queue.name, *self._queue.extra_channels],
            poll_seconds=_POLL_INTERVAL_SECONDS,
            is_finished=lambda: self._is_stopping and not (self._running_attempts or self._finished_attempts),
        )
        self._supervisor.add_shutdown_hook(self.stop)

    def retire(self) -> asyncio.Task[None]:
        """Claim no more actions. The returned task ends when the running attempts have."""
        self._is_stopping = True

        async def wait_for_attempts() -> None:
            async with self._batch_lock:
                running_attempts = set(self._running_attempts)
            if running_attempts:
                await asyncio.wait(running_attempts)

        return self._supervisor.spawn_task(self._queue.name, wait_for_attempts)

    async def stop(self) -> None:
        """Store the results of the running attempts, so that no other replica waits for their leases."""
        self._is_stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT_SECONDS):
                async with self._batch_lock:
                    running_attempts = set(self._running_attempts)
                if running_attempts:
                    await asyncio.wait(running_attempts)
                if self._finished_attempts:
                    await self._supervisor.run_logged(self._queue.name, self._process_batch)
                await self._handler.before_shutdown()

    async def _process_and_throttle(self) -> None:
        if self._queue.waits_for and not self._is_stopping:
            await self._queue.waits_for.wait_until_idle()
        await self._process_batch()
        if not self._is_stopping and (delay_seconds := self._handler.get_next_batch_delay()) is not None:
            await asyncio.sleep(delay_seconds)
            self._wakeup.set()

    async def _process_batch(self) -> None:
        async with self._batch_lock:
            attempts = list(self._finished_attempts)
            claims = await self._incident_service.run_in_transaction(
                partial(self._record_and_claim, attempts), read_controls=False
            )
            del self._finished_attempts[: len(attempts)]
            for claimed in claims:
                task = self._supervisor.spawn_task(self._queue.name, partial(self._run_attempt, claimed))
                self._running_attempts.add(task)
        results = (attempt.result for attempt in attempts)
        for delay_seconds in {result.delay for result in results if result.state == "pending"}:
            if delay_seconds < _POLL_INTERVAL_SECONDS:
                asyncio.get_running_loop().call_later(delay_seconds, self._wakeup.set)
        self._handler.after_commit(attempts, claims)

    async def _record_and_claim(
        self, attempts: list[FinishedAttempt], unit_of_work: UnitOfWork
    ) -> list[ClaimedAction]:
        connection, context = unit_of_work.connection, unit_of_work.context
        load_controls = CONTROLS.lock if self._queue.locks_controls else CONTROLS.read
        context.controls = await load_controls(connection)
        if attempts:
            await self._record_attempts(unit_of_work, attempts)
        if self._is_stopping or self._context_provider.is_standby:
            return []
        await self._handler.before_claim(unit_of_work)
        free_slots = self._queue.concurrency - len(self._running_attempts)
        claims, has_backlog = (
            await self._claim_actions(unit_of_work, free_slots) if free_slots else ([], True)
        )
        await self._handler.after_claim(unit_of_work, claims, has_backlog=has_backlog)
        return claims

    async def _claim_actions(self, unit_of_work: UnitOfWork, limit: int) -> tuple[list[ClaimedAction], bool]:
        """Return the claimed actions, and whether they reached `limit`."""
        rows = await outbox.claim_actions(
            unit_of_work.connection, self._queue.name, time.time(), self._lease_seconds, limit
        )
        incidents_by_id = await unit_of_work.load_incidents({row.incident_id for row in rows})
        fleet, is_paused = unit_of_work.context.fleet, bool(unit_of_work.context.controls.paused_by)
        # The node's version is read before this claim commits. If this replica stalls afterwards, its
        # version is outdated, and the replica that takes over can make the cluster reject its write.
        claims = [
            ClaimedAction(
                row,
                incident,
                fleet.nodes.get(incident.subject) if fleet and incident.node else None,
                is_paused,
            )
            for row in rows
            if (incident := incidents_by_id.get(row.incident_id))
        ]
        return claims, len(rows) == limit

    async def _record_attempts(self, unit_of_work: UnitOfWork, attempts: list[FinishedAttempt]) -> None:
        connection = unit_of_work.connection
        leases = await outbox.lock_leased(connection, [attempt.claimed.row for attempt in attempts])
        attempts = [
            attempt for attempt in attempts if (attempt.claimed.row.id, attempt.claimed.row.claims) in leases
        ]
        now = time.time()
        await outbox.apply_updates(connection, [_build_update(attempt, now) for attempt in attempts])
        for attempt in attempts:
            if attempt.result.write:
                await attempt.result.write(connection)
        await self._handler.record_results(unit_of_work, attempts)

    async def _run_attempt(self, claimed: ClaimedAction) -> None:
        started_at = time.monotonic()
        retry_policy = RetryPolicy(self._context_provider.settings.outbox)
        result = await self._execute_action(claimed, retry_policy)
        self._report_attempt(claimed, result, time.monotonic() - started_at)
        is_stalled = result.is_rejected or (result.failure and retry_policy.is_escalation_due(claimed.row))
        self._running_attempts -= {asyncio.current_task()}
        self._finished_attempts.append(FinishedAttempt(claimed, result, is_stalled))
        self._wakeup.set()

    async def _execute_action(self, claimed: ClaimedAction, retry_policy: RetryPolicy) -> ActionResult:
        timeout_seconds = self._lease_seconds * _ATTEMPT_TIMEOUT_RATIO
        failure: Exception
        try:
            async with asyncio.timeout(timeout_seconds):
                return await self._handler.execute_action(claimed)
        except TimeoutError:
            failure = TemporaryError(f"the attempt timed out after {timeout_seconds:g} s", unknown=True)
        except (ConnectorError, UnavailableError) as error:
            failure = error
        except Exception as error:
            log.exception("an action crashed", action=claimed.row.id)
            failure = TemporaryError(f"internal error ({type(error).__name__}); see the log")
        return self._handler.plan_retry(claimed, failure, retry_policy)

    def _report_attempt(self, claimed: ClaimedAction, result: ActionResult, duration_seconds: float) -> None:
        kind = claimed.action.kind
        if result.state != "pending" or result.failure:
            outcome = "retry" if result.state == "pending" else result.state
            self._metrics.actions.labels(kind, outcome).inc()
            log.info("action", kind=kind, incident=claimed.incident.id, outcome=outcome, detail=result.detail)
        if not claimed.action.destination:
            self._metrics.phases.labels(kind).observe(duration_seconds)


def _build_update(attempt: FinishedAttempt, now: float) -> outbox.ActionUpdate:
    row, result = attempt.claimed.row, attempt.result
    return outbox.ActionUpdate(
        id=row.id,
        state=result.state,
        due_at=now + result.delay,
        finished_at=None if result.state == "pending" else now,
        failures=row.failures + result.failure,
        failing_since=(row.failing_since or now) if result.failure else None,
        result=result.detail.replace("\0", "")[:_MAX_DETAIL_LENGTH],
    )
