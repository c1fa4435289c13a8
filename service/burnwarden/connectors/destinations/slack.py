"""A Slack incoming webhook. It cannot edit or thread, so each message names its incident."""

import html
from collections.abc import Callable

from burnwarden.config.destinations import SlackSettings
from burnwarden.connectors.destinations.layout import Block, Span, build_full_blocks, build_update_blocks
from burnwarden.connectors.destinations.markup import Json, render_rich_text
from burnwarden.connectors.destinations.rate_limit import RateLimitedEndpoint, list_url_secrets
from burnwarden.connectors.destinations.truncation import count_utf16_units, format_title, render_within_limit
from burnwarden.domain.notifications.model import Notification, Receipt

_MAX_MESSAGE_LENGTH = 9000  # far below Slack's limit, to keep messages readable
_EMOJI_BY_SEVERITY = {
    "critical": "rotating_light",
    "error": "red_circle",
    "warning": "warning",
    "info": "information_source",
}


class Slack:
    concurrency = 1
    takes_updates = True

    def __init__(self, settings: SlackSettings) -> None:
        url = settings.url.get_value()
        self._api = RateLimitedEndpoint(
            "Slack", url, settings, limits=[(1, 1.0)], secrets=list_url_secrets(url)
        )

    async def open(self, notification: Notification) -> Receipt:
        await self._post_message(
            _EMOJI_BY_SEVERITY["info" if notification.drill else notification.severity],
            "",
            notification,
            build_full_blocks,
        )
        return Receipt(notification.key)

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        await self._post_message("memo", "Update: ", notification, build_update_blocks)

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        await self._post_message("white_check_mark", "Resolved: ", notification, build_update_blocks)

    async def close(self) -> None:
        await self._api.close()

    async def _post_message(
        self,
        emoji: str,
        title_prefix: str,
        notification: Notification,
        build_blocks: Callable[[Notification], list[Block]],
    ) -> None:
        title = title_prefix + format_title(notification, 250)
        title_block = Block("paragraph", (Span(f" {title}", "bold"),))
        sections = render_within_limit(
            notification,
            lambda truncated: render_rich_text([title_block, *build_blocks(truncated)]),
            _is_within_limit,
        )
        sections[0]["elements"].insert(0, {"type": "emoji", "name": emoji})
        message = {
            "text": html.escape(title, quote=False),  # for notifications, where `<!channel>` would still work
            "mrkdwn": False,
            "blocks": [{"type": "rich_text", "elements": sections}],
            "unfurl_links": False,
        }
        await self._api.send("POST", json=message)


def _is_within_limit(sections: list[Json]) -> bool:
    texts = (
        element["text"] + element.get("url", "") for section in sections for element in section["elements"]
    )
    return sum(map(count_utf16_units, texts)) <= _MAX_MESSAGE_LENGTH
