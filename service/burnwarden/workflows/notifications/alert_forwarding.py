"""The `alertmanager` destination.

Alertmanager neither persists alerts nor shares them between peers. So each alert is committed before it is
posted, and any replica re-sends every stored alert until some time after its resolution.
"""

import time
from collections.abc import Sequence
from functools import partial

import structlog
from msgspec.structs import replace

from burnwarden.connectors.destinations.alertmanager import (
    EXPIRY_SECONDS,
    AlertmanagerPeers,
    build_alert_content,
)
from burnwarden.domain.notifications.forwarded_alerts import ForwardedAlert
from burnwarden.domain.notifications.model import Notification, Receipt
from burnwarden.domain.units import MINUTE
from burnwarden.store import forwarded_alerts
from burnwarden.store.database import Connection, Database

log = structlog.get_logger()
# Alertmanager notifies only for an alert that fires at a flush, and `group_interval` defaults to 5m.
_MIN_LATE_DURATION_SECONDS = 6 * MINUTE
_RESEND_RESOLVED_SECONDS = 5 * MINUTE


class AlertForwarder:
    concurrency = 4
    takes_updates = False  # a changed annotation causes no notification

    def __init__(self, db: Database, peers: AlertmanagerPeers, names: Sequence[str]) -> None:
        """`names` are the destination's current name, followed by its previous names."""
        self._db = db
        self._peers = peers
        self._names = names

    async def open(self, notification: Notification) -> Receipt:
        alert = await self._db.write(partial(self._save_firing, notification))
        await self._post_alerts([alert])
        return Receipt(notification.key)

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        """Sends nothing: the alert links to the timeline."""

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        if alert := await self._db.write(partial(self._save_resolved, receipt.ref)):
            await self._post_alerts([alert])

    async def close(self) -> None:
        await self._peers.close()

    async def resend_alerts(self) -> None:
        started_at = time.time()
        if not (alerts := await self._db.write(self._list_alerts_to_resend)):
            return
        all_accepted = await self._post_alerts(alerts)
        # A delivery may have changed an alert since it was read, and our stale copy may have arrived last.
        async with self._db.read() as connection:
            current_alerts = await forwarded_alerts.list_alerts(connection, self._names)
        posted_by_key = {alert.key: alert for alert in alerts}
        if changed := [alert for alert in current_alerts if posted_by_key.get(alert.key, alert) != alert]:
            await self._post_alerts(changed)
        # An unreachable peer may still hold the firing copy, until that expires.
        before = started_at - (_RESEND_RESOLVED_SECONDS if all_accepted else EXPIRY_SECONDS)
        await self._db.write(partial(forwarded_alerts.delete_ended, names=self._names, before=before))

    async def _post_alerts(self, alerts: Sequence[ForwardedAlert]) -> bool:
        """Returns whether every peer accepted them. One is enough: the next re-send reaches the others."""
        errors = await self._peers.post_alerts(alerts, time.time())
        for error in errors:
            log.warning("posting alerts to a peer failed", destination=self._names[0], error=str(error))
        return not errors

    async def _list_alerts_to_resend(self, connection: Connection) -> list[ForwardedAlert]:
        await forwarded_alerts.end_alerts_of_closed_incidents(
            connection, self._names, time.time(), _MIN_LATE_DURATION_SECONDS
        )
        return await forwarded_alerts.list_alerts(connection, self._names)

    async def _save_firing(self, notification: Notification, connection: Connection) -> ForwardedAlert:
        now, content = time.time(), build_alert_content(notification)
        stored = await forwarded_alerts.get_alert(connection, self._names, notification.key)
        if stored is not None:
            content = replace(content, labels=stored.content.labels)
        alert = ForwardedAlert(
            destination=stored.destination if stored else self._names[0],
            key=notification.key,
            incident_id=notification.incident,
            starts_at=stored.starts_at if stored and stored.ends_at is None else now,
            min_ends_at=now + _MIN_LATE_DURATION_SECONDS if notification.is_late else now,
            content=content,
        )
        await forwarded_alerts.save_alert(connection, alert)
        return alert

    async def _save_resolved(self, key: str, connection: Connection) -> ForwardedAlert | None:
        alert = await forwarded_alerts.get_alert(connection, self._names, key)
        if alert is not None and alert.ends_at is None:
            # Alertmanager rejects an `endsAt` before `startsAt`, which another replica's clock may have set.
            alert = replace(alert, ends_at=max(time.time(), alert.min_ends_at, alert.starts_at))
            await forwarded_alerts.save_alert(connection, alert)
        return alert
