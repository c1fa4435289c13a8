"""PagerDuty's Events API v2. It deduplicates by key, so an event whose reply was lost is sent again."""

from typing import Any

import msgspec

from burnwarden.config.destinations import PagerDutySettings
from burnwarden.connectors.destinations.layout import DRILL
from burnwarden.connectors.destinations.pagerduty_webhooks import format_title_suffix
from burnwarden.connectors.destinations.rate_limit import RateLimitedEndpoint
from burnwarden.connectors.destinations.truncation import format_title, render_within_limit
from burnwarden.domain.notifications.model import Notification, Receipt

_PATH = "/v2/enqueue"
_MAX_EVENT_BYTES = 500_000


class PagerDuty:
    concurrency = 4
    # The API's only update is another trigger, which pages again if an operator has resolved the incident.
    takes_updates = False

    def __init__(self, settings: PagerDutySettings) -> None:
        self._routing_key = settings.routing_key.get_value()
        self._receives_webhooks = bool(settings.webhook_secrets)
        url = settings.url.rstrip("/").removesuffix(_PATH)
        # Counting an outage's retries against the limit would delay pages for a minute after recovery.
        self._api = RateLimitedEndpoint(
            "PagerDuty", url, settings, limits=[(120, 61)], secrets=[self._routing_key], counts_failures=False
        )

    async def open(self, notification: Notification) -> Receipt:
        title_suffix = format_title_suffix(notification.key) if self._receives_webhooks else ""
        event = render_within_limit(
            notification,
            lambda truncated: _build_trigger_event(truncated, title_suffix),
            lambda event: len(msgspec.json.encode(event)) <= _MAX_EVENT_BYTES,
        )
        await self._enqueue_event("trigger", notification.key, event)
        return Receipt(notification.key)

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        """Sends nothing: the page links to the timeline."""

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        await self._enqueue_event("resolve", receipt.ref, {})

    async def close(self) -> None:
        await self._api.close()

    async def _enqueue_event(self, action: str, key: str, event: dict[str, Any]) -> None:
        body = {"routing_key": self._routing_key, "event_action": action, "dedup_key": key, **event}
        await self._api.send("POST", _PATH, json=body)


def _build_trigger_event(notification: Notification, title_suffix: str) -> dict[str, Any]:
    parts = [
        ("Drill", DRILL if notification.drill else ""),
        ("What happened", notification.note),
        *notification.facts,
        *((section.heading, "\n".join(section.lines)) for section in notification.sections),
        ("Runbook", notification.runbook),
    ]
    details: dict[str, str] = {}
    for name, text in parts:
        if text:
            details[name] = f"{details[name]}\n{text}" if name in details else text
    links = [
        (f"Incident {notification.incident} in Burnwarden", notification.link),
        ("Runbook", notification.runbook_url),
    ]
    return {
        "payload": {
            "summary": format_title(notification, 1024 - len(title_suffix)) + title_suffix,
            "source": notification.source or "burnwarden",
            "severity": "info" if notification.drill else notification.severity,
            "class": "drill" if notification.drill else "incident",
            "custom_details": details,
            **({"group": notification.cluster} if notification.cluster else {}),
        },
        "client": "Burnwarden",
        "links": [{"href": url, "text": text} for text, url in links if url],
        **({"client_url": notification.link} if notification.link else {}),
    }
