"""Record which Alertmanager receivers send webhooks, and page when a heartbeat alert stops arriving."""

import asyncio
import time
from collections.abc import Collection, Iterable

from msgspec import Struct, field

from burnwarden.domain.alerts import Alert, Envelope
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.units import HOUR, MINUTE, format_timestamp
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.store.database import Connection, Database
from burnwarden.store.named_documents import NamedDocument
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService

TRUNCATED_CHANNEL = "truncated"  # notified when Alertmanager has omitted alerts from a webhook
_MAX_RECEIVERS = 100
_CHECK_INTERVAL_SECONDS = 30
# The `repeat_interval` of kube-prometheus, which is assumed until an interval has been observed.
_DEFAULT_REPEAT_SECONDS = 12 * HOUR
_MIN_REPEAT_SECONDS = 50  # a shorter gap is between the copies that HA peers send


class HeartbeatState(Struct, forbid_unknown_fields=True):
    seen_at: float
    gaps: list[float] = []  # seconds between its last few webhooks
    pushed_at: float = 0
    stopped: bool = False


class SenderState(Struct, forbid_unknown_fields=True):
    receivers: list[str] = []
    heartbeats: dict[str, HeartbeatState] = field(name="pulses", default={})  # by alert name


_SENDERS = NamedDocument("senders", SenderState)


async def list_known_receivers(db: Database) -> set[str]:
    """Return the names of the Alertmanager receivers that have sent a webhook."""
    async with db.read() as connection:
        return set((await _SENDERS.read(connection)).receivers)


class HeartbeatMonitor:
    def __init__(
        self, db: Database, incident_service: IncidentService, context_provider: DecisionContextProvider
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._recorded_receivers: set[str] = {""}
        self._write_lock = asyncio.Lock()
        self._started_at = time.monotonic()

    def start(self, scheduler: Scheduler) -> None:
        interval_seconds: float = _CHECK_INTERVAL_SECONDS
        if alertmanager := self._context_provider.settings.alertmanager:
            interval_seconds = min(interval_seconds, alertmanager.reconcile_every)
        scheduler.schedule_periodic("heartbeats", interval_seconds, self._check_heartbeats)

    def is_local_heartbeat(self, alert: Alert) -> bool:
        """Another cluster's heartbeat does not show that this cluster's Prometheus works."""
        settings, labels = self._context_provider.settings, alert.labels
        cluster = settings.cluster
        is_local = not cluster.value or labels.get(cluster.label, "") in ("", cluster.value)
        return is_local and labels.get("alertname") in settings.heartbeats

    async def record_webhook(
        self, webhook: Envelope, heartbeats: Collection[Alert], *, alert_count: int
    ) -> None:
        receiver = webhook.receiver if alert_count and webhook.listable else ""
        if heartbeats or receiver not in self._recorded_receivers:
            # Without the lock, each of a storm's first webhooks would use a connection to wait for one row.
            async with self._write_lock:
                if heartbeats or receiver not in self._recorded_receivers:
                    await self.record_heartbeats(heartbeats, receiver)
                if len(self._recorded_receivers) <= _MAX_RECEIVERS:
                    self._recorded_receivers.add(receiver)
        if webhook.truncated:  # last, because the reconciler selects alerts by the stored receivers
            self._db.wake_listeners([TRUNCATED_CHANNEL])

    async def record_heartbeats(self, alerts: Iterable[Alert], receiver: str = "") -> None:
        heartbeats, now = list(filter(self.is_local_heartbeat, alerts)), time.time()

        async def update_document(connection: Connection) -> None:
            senders = await _SENDERS.lock(connection)
            if receiver and receiver not in senders.receivers:
                senders.receivers = [*senders.receivers, receiver][-_MAX_RECEIVERS:]
            # An HA pair sends two heartbeats. A firing one is applied last, and so overrides a resolved one.
            for alert in sorted(heartbeats, key=lambda alert: alert.ends_at is None):
                state = senders.heartbeats.setdefault(alert.labels["alertname"], HeartbeatState(now))
                _apply_heartbeat(state, alert, now)
            await _SENDERS.write(connection, senders)

        await self._db.write(update_document)

    async def _check_heartbeats(self) -> None:
        now, uptime_seconds = time.time(), time.monotonic() - self._started_at
        async with self._db.read() as connection:
            states = (await _SENDERS.read(connection)).heartbeats
        for name, state in states.items():
            timeout_seconds = self._compute_timeout(state)
            is_arriving = now - state.seen_at < timeout_seconds and not state.stopped
            if is_arriving or name not in self._context_provider.settings.heartbeats:
                await self._incident_service.clear_system_incident(
                    f"heartbeat/{name}", f"{name} is arriving again"
                )
            elif state.stopped or uptime_seconds >= min(timeout_seconds, 10 * MINUTE):
                event = SystemIncidentRaised(
                    title=f"The {name} heartbeat has stopped, so alerts may not be reaching Burnwarden",
                    detail=f"It was last seen at {format_timestamp(state.seen_at)}. Check Prometheus and "
                    "Alertmanager. If it was removed on purpose, remove it from `heartbeats`.",
                    channel="page",
                    severity="critical",
                )
                await self._incident_service.raise_system_incident(f"heartbeat/{name}", event)

    def _compute_timeout(self, state: HeartbeatState) -> float:
        if alertmanager := self._context_provider.settings.alertmanager:
            return (
                alertmanager.heartbeat_timeout
            )  # every reconciliation sees it, whatever its repeat interval
        return max(10 * MINUTE, 2.5 * max(state.gaps, default=_DEFAULT_REPEAT_SECONDS))


def _apply_heartbeat(state: HeartbeatState, alert: Alert, now: float) -> None:
    state.stopped = alert.ends_at is not None
    if state.stopped:
        return
    state.seen_at = now
    if alert.listed_at is None:
        if state.pushed_at and now - state.pushed_at >= _MIN_REPEAT_SECONDS:
            state.gaps = [*state.gaps[-3:], now - state.pushed_at]
        state.pushed_at = now
