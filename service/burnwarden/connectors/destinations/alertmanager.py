"""Posts alerts to the user's Alertmanager. Peers do not share alerts, so each gets its own request."""

import asyncio
import re
from collections.abc import Sequence
from itertools import batched
from typing import Any

from burnwarden.config.destinations import AlertmanagerDestinationSettings
from burnwarden.connectors.destinations.layout import DRILL
from burnwarden.connectors.destinations.truncation import count_utf16_units, format_title, render_within_limit
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.http import Endpoint
from burnwarden.domain.notifications.forwarded_alerts import AlertContent, ForwardedAlert
from burnwarden.domain.notifications.model import FORWARDED_LABEL, Notification
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.units import HOUR, to_datetime

# Alertmanager resolves an alert that is not re-sent by its `endsAt`, so this must outlast a service outage.
EXPIRY_SECONDS = 6 * HOUR
_ALERTS_PER_REQUEST = 100
_MAX_ANNOTATIONS_LENGTH = 12_000
_LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")  # Alertmanager before 0.27 rejects other names


class AlertmanagerPeers:
    def __init__(self, settings: AlertmanagerDestinationSettings) -> None:
        self.resend_interval: float = settings.resend_every
        self._peers = [
            Endpoint(f"Alertmanager at {url}", url, settings.build_access()) for url in settings.urls
        ]

    async def post_alerts(self, alerts: Sequence[ForwardedAlert], now: float) -> list[ConnectorError]:
        """Returns an error for each peer that failed. Raises `ConnectorError` if every peer failed."""
        bodies = [_encode_alert(alert, now) for alert in alerts]
        results = await asyncio.gather(*(_post_to_peer(peer, bodies) for peer in self._peers))
        errors = [error for error in results if error is not None]
        if len(errors) == len(self._peers):
            raise errors[0]
        return errors

    async def close(self) -> None:
        for peer in self._peers:
            await peer.close()


async def _post_to_peer(peer: Endpoint, bodies: Sequence[dict[str, Any]]) -> ConnectorError | None:
    try:
        for batch in batched(bodies, _ALERTS_PER_REQUEST, strict=False):
            await peer.send("POST", "/api/v2/alerts", json=batch)
    except ConnectorError as error:
        return error
    return None


def _encode_alert(alert: ForwardedAlert, now: float) -> dict[str, Any]:
    content = alert.content
    return {
        "labels": content.labels,
        "annotations": content.annotations,
        "startsAt": to_datetime(alert.starts_at),
        "endsAt": to_datetime(now + EXPIRY_SECONDS if alert.ends_at is None else alert.ends_at),
        **({"generatorURL": content.generator_url} if content.generator_url else {}),
    }


def build_alert_content(notification: Notification) -> AlertContent:
    # `DRILL_LABEL` is omitted because the documented route sends it to Burnwarden alone.
    original_labels = {
        name: value
        for name, value in notification.labels.items()
        if value and name != DRILL_LABEL and _LABEL_NAME.fullmatch(name)
    }
    labels = {
        "alertname": "BurnwardenIncident",  # for an incident that has no alert
        **original_labels,
        "severity": "info" if notification.drill else notification.severity,
        "burnwarden_channel": notification.channel,
        FORWARDED_LABEL: notification.key,
    }
    annotations = render_within_limit(
        notification,
        _build_annotations,
        lambda texts: sum(map(count_utf16_units, texts.values())) <= _MAX_ANNOTATIONS_LENGTH,
    )
    return AlertContent(labels=labels, annotations=annotations, generator_url=annotations.get("link", ""))


def _build_annotations(notification: Notification) -> dict[str, str]:
    paragraphs = [
        DRILL if notification.drill else "",
        notification.note,
        "\n".join(f"{name}: {value}" for name, value in notification.facts),
        *("\n".join([f"{section.heading}:", *section.lines]) for section in notification.sections),
    ]
    annotations = {
        "summary": format_title(notification, 1024),
        "description": "\n\n".join(filter(None, paragraphs)),
        "runbook": notification.runbook,
        "runbook_url": notification.runbook_url,
        "link": notification.link,
    }
    return {name: text for name, text in annotations.items() if text}
