"""Commit queued alerts in batches, so that many requests share one transaction."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

import msgspec
import structlog

from burnwarden.domain.alerts import Alert
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.runtime.memory_limiter import MIB, Reservation
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.intake.assignment import assign_alerts
from burnwarden.workflows.system.metrics import Metrics

log = structlog.get_logger()
MAX_BATCH_ALERTS = 400  # few enough that deciding on one batch does not delay a cordon for long
_MAX_BATCH_BYTES = 4 * MIB
# Lets the senders that were just answered add their next alerts to the batch that is already waiting.
_BATCH_DELAY_SECONDS = 0.001

SubjectAlerts = list[tuple[Subject, Alert]]
_decode_alerts = msgspec.msgpack.Decoder(SubjectAlerts).decode


@dataclass(slots=True)
class AlertChunk:
    """Up to `MAX_BATCH_ALERTS` alerts of one webhook."""

    committed: asyncio.Future[int]  # its result is the number of rejected alerts
    writer: BatchWriter
    reservation: Reservation
    content: SubjectAlerts | bytes  # bytes are MessagePack, which takes less memory
    alert_count: int
    decoded_bytes: int
    reserved_bytes: int

    def decode_alerts(self) -> SubjectAlerts:
        if isinstance(self.content, bytes):
            self.content = _decode_alerts(self.content)
        return self.content

    def release_memory(self) -> None:
        self.content = b""
        self.reservation.release_bytes(self.reserved_bytes)


class BatchWriter:
    def __init__(
        self,
        incident_service: IncidentService,
        supervisor: TaskSupervisor,
        metrics: Metrics,
        *,
        concurrency: int = 1,
        waits_for: PriorityGate | None = None,
    ) -> None:
        self._incident_service = incident_service
        self._supervisor = supervisor
        self._commit_duration = metrics.phases.labels("intake")
        self._concurrency = concurrency
        self._waits_for = waits_for
        self._chunks: deque[AlertChunk] = deque()
        self._queued_alert_count = 0
        self._task_count = 0

    def enqueue_chunk(self, chunk: AlertChunk) -> None:
        self._chunks.append(chunk)
        self._queued_alert_count += chunk.alert_count
        # A second task decides while the first waits for the database, but it would halve small batches.
        if not self._task_count or (
            self._task_count < self._concurrency and self._queued_alert_count >= MAX_BATCH_ALERTS
        ):
            self._task_count += 1
            self._supervisor.spawn_task("intake", self._process_queue)

    async def _process_queue(self) -> None:
        try:
            while self._chunks:
                batch = self._dequeue_batch()
                try:
                    if self._waits_for:
                        await self._waits_for.wait_until_idle()
                    await self._commit_batch(batch)
                finally:
                    for chunk in batch:
                        chunk.release_memory()
                if 0 < self._queued_alert_count < MAX_BATCH_ALERTS:
                    await asyncio.sleep(_BATCH_DELAY_SECONDS)
        finally:
            self._task_count -= 1

    def _dequeue_batch(self) -> list[AlertChunk]:
        chunks = self._chunks
        batch = [chunks.popleft()]
        alert_count, batch_bytes = batch[0].alert_count, batch[0].decoded_bytes
        while (
            chunks
            and alert_count + chunks[0].alert_count <= MAX_BATCH_ALERTS
            and batch_bytes + chunks[0].decoded_bytes <= _MAX_BATCH_BYTES
        ):
            batch.append(chunk := chunks.popleft())
            alert_count, batch_bytes = alert_count + chunk.alert_count, batch_bytes + chunk.decoded_bytes
        self._queued_alert_count -= alert_count
        return batch

    async def _commit_batch(self, batch: list[AlertChunk]) -> None:
        outcome = await self.write_alerts([pair for chunk in batch for pair in chunk.decode_alerts()])
        for chunk in batch:
            if chunk.committed.done():
                continue
            if isinstance(outcome, set):
                chunk.committed.set_result(
                    sum(alert.fingerprint in outcome for _, alert in chunk.decode_alerts()) if outcome else 0
                )
            elif isinstance(outcome, UnavailableError) and not outcome.by_content:
                # A new exception, because the traceback of `outcome` would keep the batch in memory.
                chunk.committed.set_exception(UnavailableError(str(outcome)))
            else:
                await self._commit_individually(chunk)

    async def _commit_individually(self, chunk: AlertChunk) -> None:
        """Retry a failed batch with one transaction per alert, so that only the faulty alerts fail."""
        failures = [failure for pair in chunk.decode_alerts() if (failure := await self.write_alerts([pair]))]
        if chunk.committed.done():
            return
        if failures:
            chunk.committed.set_exception(
                UnavailableError(f"{len(failures)} alerts could not be stored; see the log")
            )
        else:
            chunk.committed.set_result(0)

    async def write_alerts(self, alerts: SubjectAlerts) -> set[str] | Exception:
        """Return the fingerprints of the rejected alerts, or the exception that prevented the commit."""
        started_at = time.monotonic()
        try:
            rejected_fingerprints = await self._incident_service.run_in_transaction(
                lambda unit_of_work: assign_alerts(unit_of_work, alerts), read_controls=False
            )
        except UnavailableError as error:
            return error
        except Exception as error:
            log.exception("alerts could not be stored", alerts=len(alerts))
            return error
        self._commit_duration.observe(time.monotonic() - started_at)
        return rejected_fingerprints
