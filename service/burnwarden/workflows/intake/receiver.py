"""Parse webhooks, resolve each alert's subject, and queue the alerts for `batch_writer.py`.

A request returns only after its alerts are committed. The queues are limited by memory. A chunk counts
against that limit until it is written, even if its request has timed out.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import batched

import msgspec

from burnwarden.domain.alerts import Alert, Envelope, open_webhook
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.subjects import Subject, find_drill_run, resolve_subject
from burnwarden.domain.notifications.model import FORWARDED_LABEL
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.runtime.memory_limiter import KIB, MIB, MemoryLimiter, Reservation
from burnwarden.runtime.priority import PriorityGate
from burnwarden.workflows.incidents.clusters import ClusterNameRecorder
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.intake.batch_writer import MAX_BATCH_ALERTS, AlertChunk, BatchWriter, SubjectAlerts
from burnwarden.workflows.intake.heartbeats import HeartbeatMonitor
from burnwarden.workflows.system.metrics import Metrics

_COMMIT_TIMEOUT_SECONDS = 30.0
_MAX_CHUNK_JSON_BYTES = 512 * KIB
_MAX_DECODED_BYTES = 8 * MIB  # per webhook; its further chunks wait as MessagePack
_SIZE_CLASS_BYTES = (MIB, 10 * MIB)  # roughly the memory that bodies of 64 KiB and 1 MiB need
_CAPACITY_BYTES = (32 * MIB, 32 * MIB, 32 * MIB)
# Upper bounds on memory use.
_BYTES_PER_ALERT = 600
_BYTES_PER_UNPARSED_ALERT = 100
_BYTES_PER_ENTRY = 200  # a label or an annotation
_BYTES_PER_JSON_BYTE = 5  # one emoji makes each character of its string take four bytes

type _Heartbeats = dict[tuple[str, bool], Alert]  # by alert name, and whether the alert is firing
type _ParsedChunks = Iterable[tuple[list[Alert], int]]  # alerts, and the size of their JSON in bytes


class AlertReceiver:
    def __init__(
        self,
        *,
        context_provider: DecisionContextProvider,
        node_writer: BatchWriter,
        bulk_writer: BatchWriter,
        cordon_gate: PriorityGate,
        heartbeats: HeartbeatMonitor,
        cluster_names: ClusterNameRecorder,
        refresh_drill_runs: Callable[[], Awaitable[None]],
        metrics: Metrics,
    ) -> None:
        """`node_writer` gets only the alerts on known nodes, so that a flood of others cannot delay them."""
        self._context_provider = context_provider
        self._node_writer = node_writer
        self._bulk_writer = bulk_writer
        self._cordon_gate = cordon_gate
        self._heartbeats = heartbeats
        self._cluster_names = cluster_names
        self._refresh_drill_runs = refresh_drill_runs
        self._metrics = metrics
        self._memory_limiter = MemoryLimiter(
            "too many alerts are waiting to be committed",
            size_limits=_SIZE_CLASS_BYTES,
            capacities=_CAPACITY_BYTES,
        )

    async def receive_webhook(self, body: bytes) -> int:
        """Commit the alerts in `body`, and return their number."""
        reservation = Reservation(self._memory_limiter, _BYTES_PER_JSON_BYTE * len(body))
        envelope = open_webhook(body, time.time())
        del body
        alert_count = len(envelope.raw)
        heartbeats: _Heartbeats = {}
        chunks = await self._enqueue_alerts(
            self._filter_heartbeats(envelope, heartbeats), reservation, unparsed_count=alert_count
        )
        envelope.raw = []  # frees the body
        await self._wait_for_commit(chunks)
        if heartbeats:
            await self._cluster_names.record_names(alert.labels for alert in heartbeats.values())
        await self._heartbeats.record_webhook(envelope, heartbeats.values(), alert_count=alert_count)
        return alert_count

    async def ingest_alerts(self, alerts: list[Alert]) -> None:
        """Commit alerts that did not come from a webhook."""
        parsed_chunks = ((list(batch), 0) for batch in batched(alerts, MAX_BATCH_ALERTS, strict=False))
        await self._wait_for_commit(
            await self._enqueue_alerts(parsed_chunks, Reservation(self._memory_limiter), unparsed_count=0)
        )

    async def commit_alert(self, alert: Alert) -> None:
        """Commit `alert` outside any batch, so that the transaction includes the request's audit entry."""
        await self._cluster_names.record_names([alert.labels])
        subject = resolve_subject(alert, self._context_provider.build_context())
        outcome = await self._bulk_writer.write_alerts([(subject, alert)])
        if isinstance(outcome, Exception):
            raise outcome
        if outcome:
            raise UnavailableError(f"the alert was rejected, because too many fire on {subject.name}")
        self._metrics.alerts.inc()

    def _filter_heartbeats(self, envelope: Envelope, heartbeats: _Heartbeats) -> _ParsedChunks:
        """Yield the alerts that are not heartbeats, and add this cluster's heartbeats to `heartbeats`."""
        heartbeat_names = self._context_provider.policy.heartbeats
        for parsed_alerts, json_bytes in envelope.iter_chunks(MAX_BATCH_ALERTS, _MAX_CHUNK_JSON_BYTES):
            alerts = []
            for alert in parsed_alerts:
                if FORWARDED_LABEL in alert.labels:
                    continue  # our own notification, routed back: ingesting it would cause a loop
                if (name := alert.labels.get("alertname")) not in heartbeat_names:
                    alerts.append(alert)
                elif self._heartbeats.is_local_heartbeat(alert):
                    heartbeats[name, alert.ends_at is None] = alert
            yield alerts, json_bytes

    async def _enqueue_alerts(
        self, parsed_chunks: _ParsedChunks, reservation: Reservation, *, unparsed_count: int
    ) -> list[AlertChunk]:
        """Queue all of the alerts or, after an exception, none of them."""
        chunks: list[AlertChunk] = []
        has_refreshed_drills = False
        cordon_chunk: AlertChunk | None = None  # the first chunk that may cause a cordon
        try:
            reservation.reserve_bytes(_BYTES_PER_UNPARSED_ALERT * unparsed_count)
            for index, (alerts, json_bytes) in enumerate(parsed_chunks):
                if index:
                    await asyncio.sleep(0)  # yields to the event loop, so that a large body blocks nothing
                if not has_refreshed_drills and any(DRILL_LABEL in alert.labels for alert in alerts):
                    await self._refresh_drill_runs()
                    has_refreshed_drills = True
                await self._cluster_names.record_names(alert.labels for alert in alerts)
                context = self._context_provider.build_context()
                node_alerts, other_alerts = _partition_alerts(alerts, context)
                if node_alerts:
                    node_bytes = json_bytes * len(node_alerts) // len(alerts)
                    chunks.append(_build_chunk(self._node_writer, reservation, node_alerts, node_bytes))
                    if not cordon_chunk and any(_may_cordon(*pair, context) for pair in node_alerts):
                        cordon_chunk = chunks[-1]
                if other_alerts:
                    other_bytes = json_bytes * len(other_alerts) // len(alerts)
                    chunks.append(_build_chunk(self._bulk_writer, reservation, other_alerts, other_bytes))
        except BaseException:
            reservation.release_bytes(reservation.size)
            raise
        reservation.release_bytes(_BYTES_PER_UNPARSED_ALERT * unparsed_count)
        if cordon_chunk:
            # The commit wakes the cordon handler, which keeps the gate busy from then on.
            self._cordon_gate.begin_operation(cordon_chunk.committed)
            cordon_chunk.committed.add_done_callback(self._cordon_gate.end_operation)
        for chunk in chunks:
            chunk.writer.enqueue_chunk(chunk)
        return chunks

    async def _wait_for_commit(self, chunks: list[AlertChunk]) -> None:
        rejected_count = 0
        try:
            async with asyncio.timeout(_COMMIT_TIMEOUT_SECONDS):
                for chunk in chunks:
                    rejected_count += await chunk.committed
        except TimeoutError:
            raise UnavailableError("the database did not commit in time") from None
        finally:
            for chunk in chunks:
                if not chunk.committed.cancel() and not chunk.committed.cancelled():
                    chunk.committed.exception()  # marks it as retrieved, so that asyncio does not log it
        self._metrics.alerts.inc(sum(chunk.alert_count for chunk in chunks) - rejected_count)
        if rejected_count:
            raise UnavailableError(
                f"{rejected_count:,} alerts were rejected, because too many fire on their node or SLO; "
                "the others are committed"
            )


def _partition_alerts(alerts: list[Alert], context: DecisionContext) -> tuple[SubjectAlerts, SubjectAlerts]:
    """Return the alerts on known nodes, and all other alerts, each with its subject."""
    node_names = context.fleet.eligible if context.fleet else ()
    node_alerts: SubjectAlerts = []
    other_alerts: SubjectAlerts = []
    for alert in alerts:
        subject = resolve_subject(alert, context)
        if alert.listed_at and find_drill_run(alert, subject.name, context):
            continue  # a drill tests the webhook, so its alert must not arrive through reconciliation
        (node_alerts if subject.name in node_names else other_alerts).append((subject, alert))
    return node_alerts, other_alerts


def _build_chunk(
    writer: BatchWriter, reservation: Reservation, alerts: SubjectAlerts, json_bytes: int
) -> AlertChunk:
    entry_count = 0
    for _, alert in alerts:
        entry_count += len(alert.labels) + len(alert.annotations)
    reserved_bytes = decoded_bytes = (
        _BYTES_PER_ALERT * len(alerts) + _BYTES_PER_ENTRY * entry_count + _BYTES_PER_JSON_BYTE * json_bytes
    )
    content: SubjectAlerts | bytes = alerts
    if reservation.size + decoded_bytes > _MAX_DECODED_BYTES:
        content = msgspec.msgpack.encode(alerts)
        reserved_bytes = len(content)
    reservation.reserve_bytes(reserved_bytes)
    committed = asyncio.get_running_loop().create_future()
    return AlertChunk(committed, writer, reservation, content, len(alerts), decoded_bytes, reserved_bytes)


def _may_cordon(subject: Subject, alert: Alert, context: DecisionContext) -> bool:
    is_in_service = context.fleet is not None and subject.name not in context.fleet.out
    return is_in_service and alert.ends_at is None and context.runbooks.match(alert.labels).cordons
