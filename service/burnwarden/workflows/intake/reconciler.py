"""Compare incidents with the alerts that Alertmanager lists, because a webhook can be lost or truncated."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence

import structlog

from burnwarden.config.monitoring import AlertmanagerSettings
from burnwarden.connectors.alertmanager import Alertmanager, ListedAlert
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.alerts import Alert, truncate_entries
from burnwarden.domain.incidents import occurrences
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import AlertsMissing, Event, SystemIncidentRaised
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import resolve_subject
from burnwarden.domain.notifications.model import FORWARDED_LABEL
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.intake.heartbeats import TRUNCATED_CHANNEL, HeartbeatMonitor, list_known_receivers
from burnwarden.workflows.intake.receiver import AlertReceiver

log = structlog.get_logger()
_MIN_FETCH_INTERVAL_SECONDS = 1.0  # during a storm, every webhook is truncated
_ESCALATION_FACTOR = 6  # times `min_uptime`, which is long enough to restart the peers one by one
_DEFAULT_RECEIVER = "burnwarden"  # the name that `serve` prints; the Prometheus Operator adds a prefix


class Reconciler:
    def __init__(
        self,
        *,
        settings: AlertmanagerSettings,
        peers: Sequence[Alertmanager],
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        receiver: AlertReceiver,
        heartbeats: HeartbeatMonitor,
    ) -> None:
        self._settings = settings
        self._peers = peers
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._receiver = receiver
        self._heartbeats = heartbeats
        self._webhook_truncated = asyncio.Event()
        self._incomplete_run_count = 0  # consecutive runs in which a peer's list was unreliable

    def start(self, supervisor: TaskSupervisor, scheduler: Scheduler) -> None:
        scheduler.schedule_periodic("reconcile", self._settings.reconcile_every, self._reconcile_alerts)
        self._db.listen(TRUNCATED_CHANNEL, self._webhook_truncated.set)
        supervisor.run_with_restart("truncated webhooks", self._fetch_truncated_alerts)

    async def _fetch_truncated_alerts(self) -> None:
        while await self._webhook_truncated.wait():
            self._webhook_truncated.clear()
            await self._reconcile_alerts(count_absence=False)
            await asyncio.sleep(_MIN_FETCH_INTERVAL_SECONDS)

    async def _reconcile_alerts(self, *, count_absence: bool = True) -> None:
        """With `count_absence`, also record which firing alerts no peer lists."""
        listed_at = time.time()
        responses = await asyncio.gather(*map(self._fetch_alerts, self._peers))
        listed_alerts: dict[str, ListedAlert] = {}
        for alerts, _ in responses:
            for alert in alerts:
                # A silence counts even if it has not reached every peer yet.
                if alert.suppressed or alert.fingerprint not in listed_alerts:
                    listed_alerts[alert.fingerprint] = alert
        peer_problems = [problem for _, problem in responses if problem]
        is_complete = count_absence and bool(responses) and not peer_problems
        stored_fingerprints: set[str] = set()
        async for page in self._incident_service.iter_live_incidents():
            events_by_incident_id = {}
            for incident in page:
                stored_fingerprints.update(_list_current_alerts(incident, listed_alerts, listed_at))
                if events := _compare_alerts(incident, listed_alerts, listed_at, is_complete=is_complete):
                    events_by_incident_id[incident.id] = events
            await self._incident_service.apply_to_incidents(events_by_incident_id)
        await self._ingest_missed_alerts(
            (alert for alert in listed_alerts.values() if alert.fingerprint not in stored_fingerprints),
            listed_at,
        )
        if count_absence:
            await self._report_peer_problems(peer_problems)

    async def _fetch_alerts(self, peer: Alertmanager) -> tuple[list[ListedAlert], str]:
        """Return the alerts of `peer`, and the reason if that list may be incomplete."""
        try:
            alerts = await peer.list_alerts()
            status = await peer.get_status()  # second, so that a restart between the requests is detected
        except ConnectorError as error:
            log.warning("an Alertmanager did not answer, so no alert is ended by absence", error=str(error))
            return [], str(error)
        if status.peers > len(self._settings.urls):
            # Behind a load balancer, the list and the status can come from different peers.
            log.warning(
                "alertmanager.urls lacks some peers, so no alert is ended by absence", peers=status.peers
            )
            return alerts, f"Alertmanager has {status.peers} peers, and alertmanager.urls must name each"
        is_ready = status.ready and time.time() - status.started_at >= self._settings.min_uptime
        return alerts, "" if is_ready else "An Alertmanager is not ready, or has only just started"

    async def _ingest_missed_alerts(self, listed_alerts: Iterable[ListedAlert], listed_at: float) -> None:
        """Ingest those of `listed_alerts` that Alertmanager routes to Burnwarden."""
        receivers = {*self._settings.receivers, *await list_known_receivers(self._db)}
        alerts = [
            _to_alert(alert, listed_at)
            for alert in listed_alerts
            if FORWARDED_LABEL not in alert.labels
            if any(
                name in receivers or name.rpartition("/")[2] == _DEFAULT_RECEIVER for name in alert.receivers
            )
        ]
        heartbeat_names = self._context_provider.policy.heartbeats
        if any(alert.labels.get("alertname") in heartbeat_names for alert in alerts):
            await self._heartbeats.record_heartbeats(alerts)
        context = self._context_provider.build_context()
        await self._receiver.ingest_alerts(
            [
                alert
                for alert in alerts
                if alert.labels.get("alertname") not in heartbeat_names
                and not (alert.silenced and resolve_subject(alert, context).kind != IncidentKind.NODE)
            ]
        )

    async def _report_peer_problems(self, problems: list[str]) -> None:
        runs_per_restart = max(1, self._settings.min_uptime / self._settings.reconcile_every)
        self._incomplete_run_count = self._incomplete_run_count + 1 if problems else 0
        if not problems:
            await self._incident_service.clear_system_incident(
                "reconcile", "Every Alertmanager responds again"
            )
        elif self._incomplete_run_count > _ESCALATION_FACTOR * runs_per_restart:
            event = SystemIncidentRaised(
                title="Not every Alertmanager can be queried, so resolved alerts may stay open",
                detail="; ".join(dict.fromkeys(problems)),
                channel="ticket",
            )
            await self._incident_service.raise_system_incident("reconcile", event)


def _list_current_alerts(
    incident: Incident, listed_alerts: Mapping[str, ListedAlert], listed_at: float
) -> list[str]:
    """Return the fingerprints that are firing in `incident` and are listed as the same occurrence."""
    return [
        fingerprint
        for fingerprint, record in incident.alerts.items()
        if record.ended_at is None and fingerprint in listed_alerts
        if not occurrences.has_later_start(record, _to_alert(listed_alerts[fingerprint], listed_at))
    ]


def _compare_alerts(
    incident: Incident, listed_alerts: Mapping[str, ListedAlert], listed_at: float, *, is_complete: bool
) -> list[Event]:
    """Return the events that bring the firing alerts of `incident` up to date with `listed_alerts`."""
    events: list[Event] = []
    missing_fingerprints = []
    for fingerprint, record in incident.alerts.items():
        if record.ended_at is not None or not record.listable:
            continue
        if (alert := listed_alerts.get(fingerprint)) is None:
            missing_fingerprints.append(fingerprint)
        elif record.omitted or record.silenced != alert.suppressed:
            events.append(_to_alert(alert, listed_at))
    if missing_fingerprints and is_complete:
        events.append(AlertsMissing(missing_fingerprints, listed_at))
    return events


def _to_alert(listed_alert: ListedAlert, listed_at: float) -> Alert:
    return Alert(
        fingerprint=listed_alert.fingerprint,
        labels=truncate_entries(listed_alert.labels),
        annotations=truncate_entries(listed_alert.annotations),
        starts_at=listed_alert.starts_at,
        url=listed_alert.generator_url,
        listed_at=listed_at,
        silenced=listed_alert.suppressed,
    )
