"""Adds to a notification what only the delivery knows: storm members, lateness and routing labels."""

import structlog
from msgspec.structs import replace

from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents.enums import AGGREGATE_KINDS, ActionVerb, IncidentKind
from burnwarden.domain.incidents.model import AlertRecord, Incident
from burnwarden.domain.notifications import model
from burnwarden.domain.notifications.model import Notification, Section
from burnwarden.store import incidents, notification_actions, outbox
from burnwarden.store.database import Database
from burnwarden.workflows.notifications.builder import NotificationBuilder

log = structlog.get_logger()
_MAX_LISTED_ALERTS = 50
_MAX_LABEL_LENGTH = 200


class NotificationContent:
    def __init__(self, db: Database, builder: NotificationBuilder) -> None:
        self._db = db
        self._builder = builder

    async def build_opening(
        self, incident: Incident, row: outbox.ActionRecord, *, with_labels: bool
    ) -> Notification:
        try:
            notification = await self._builder.build_full(incident, row)
            if with_labels:
                alerts = await self._list_alerts(incident, row.action.alert_group)
                notification = replace(
                    notification, labels=model.find_common_labels([alert.labels for alert in alerts])
                )
            return await self._add_storm_alerts(notification, incident)
        except UnavailableError:
            raise
        except Exception:
            # The same input would raise on every retry, and the notification would never be sent.
            log.exception("building a notification failed; sending a minimal one", action=row.id)
            return self._build_minimal(incident, row)

    async def build_follow_up(self, incident: Incident, row: outbox.ActionRecord) -> Notification:
        notification = await self._builder.build_follow_up(incident, row)
        return (
            await self._add_storm_alerts(notification, incident)
            if row.action.verb == ActionVerb.OPEN
            else notification
        )

    def _build_minimal(self, incident: Incident, row: outbox.ActionRecord) -> Notification:
        action = row.action
        channel = model.CHANNELS[action.kind]
        notification = self._builder.build_minimal(
            incident, action.topic, channel, str(row.id), action.reason
        )
        return replace(notification, title=action.reason or notification.title, drill=bool(action.drill))

    async def _list_alerts(self, incident: Incident, alert_group: str) -> list[AlertRecord]:
        alerts = incident.get_group_alerts(alert_group)
        if incident.kind in AGGREGATE_KINDS:
            async with self._db.read() as connection:
                members = await incidents.list_members(connection, incident, _MAX_LISTED_ALERTS)
            alerts = [alert for member in members for alert in member.alerts.values()]
        return [alert for alert in alerts if alert.live] or alerts

    async def _add_storm_alerts(self, notification: Notification, incident: Incident) -> Notification:
        if incident.kind != IncidentKind.STORM:
            return notification
        async with self._db.read() as connection:
            ids = await notification_actions.list_storm_member_ids(
                connection, incident.id, _MAX_LISTED_ALERTS
            )
            members = await incidents.load_by_id(connection, ids)
        lines = [
            _format_alert(alert, member_id)
            for member_id in ids
            if member_id in members
            for alert in reversed(members[member_id].incident.alerts.values())
            if alert.name.startswith(incident.subject)  # the subject is the truncated alert name
        ]
        section = Section("Newest alerts", lines[:_MAX_LISTED_ALERTS])
        return replace(notification, sections=[section, *notification.sections]) if lines else notification


def _format_alert(alert: AlertRecord, incident_id: int) -> str:
    labels = [
        f"{name}={value[:_MAX_LABEL_LENGTH]}" for name, value in alert.labels.items() if name != "alertname"
    ]
    state = "firing" if alert.ended_at is None else "ended"
    return f"{', '.join(labels) or alert.name} ({state}, incident {incident_id})"
