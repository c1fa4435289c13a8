"""A signed JSON webhook, delivered at least once."""

import msgspec

from burnwarden.config.destinations import WebhookSettings
from burnwarden.connectors.destinations.rate_limit import RateLimitedEndpoint, list_url_secrets
from burnwarden.connectors.destinations.truncation import format_title, render_within_limit
from burnwarden.connectors.signatures import build_signed_headers
from burnwarden.domain.notifications.model import Notification, Receipt

_MAX_BODY_BYTES = 1_000_000  # the default limit of common proxies


class Webhook:
    concurrency = 4
    takes_updates = True

    def __init__(self, settings: WebhookSettings) -> None:
        url, token = settings.url.get_value(), settings.bearer_token
        self._secret = settings.secret.get_value() if settings.secret else ""
        self._api = RateLimitedEndpoint(
            "the webhook",
            url,
            settings,
            headers={"Authorization": f"Bearer {token.get_value()}"} if token else None,
            secrets=[self._secret, *list_url_secrets(url)],
        )

    async def open(self, notification: Notification) -> Receipt:
        await self._post_event("open", notification)
        return Receipt(notification.key)

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        await self._post_event("update", notification)

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        await self._post_event("resolve", notification)

    async def close(self) -> None:
        await self._api.close()

    async def _post_event(self, event: str, notification: Notification) -> None:
        body = render_within_limit(
            notification,
            lambda truncated: _encode_body(event, truncated),
            lambda body: len(body) <= _MAX_BODY_BYTES,
        )
        headers = build_signed_headers(body, notification.event_id, self._secret)
        await self._api.send("POST", content=body, headers=headers)


def _encode_body(event: str, notification: Notification) -> bytes:
    """List each field explicitly, so that a change to `Notification` cannot change the payload."""
    return msgspec.json.encode(
        {
            "version": 1,
            "id": notification.event_id,
            "event": event,
            "key": notification.key,
            "channel": notification.channel,
            "incident": notification.incident,
            "title": format_title(notification, 1024),
            "severity": "info" if notification.drill else notification.severity,
            "source": notification.source,
            "cluster": notification.cluster,
            "note": notification.note,
            "facts": [{"name": name, "value": value} for name, value in notification.facts],
            "sections": [
                {"heading": section.heading, "lines": section.lines} for section in notification.sections
            ],
            "runbook": notification.runbook,
            "runbook_url": notification.runbook_url,
            "link": notification.link,
            "drill": notification.drill,
        }
    )
