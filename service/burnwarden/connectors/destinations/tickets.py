"""The behaviour that the Jira and GitHub connectors share."""

import hashlib
from abc import ABC, abstractmethod

from burnwarden.config.destinations import TrackerSettings
from burnwarden.connectors.destinations.rate_limit import RateLimitedEndpoint
from burnwarden.domain.notifications.model import Notification, Receipt

_MAX_ATTEMPTED_COMMENTS = 1000


class BaseTracker(ABC):
    takes_updates = True

    def __init__(self, api: RateLimitedEndpoint, settings: TrackerSettings) -> None:
        self.settle: float = settings.settle
        self._api = api
        self._labels = settings.labels
        self._attempted_comments: dict[tuple[str, str], None] = {}  # (ref, event id), oldest first

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        """Add a comment. A retry first checks whether it exists, so only a restart can duplicate it."""
        attempt = (receipt.ref, notification.event_id)
        if attempt in self._attempted_comments and build_delivery_id(
            notification
        ) in await self._fetch_comments(receipt.ref):
            return
        self._attempted_comments[attempt] = None
        if len(self._attempted_comments) > _MAX_ATTEMPTED_COMMENTS:
            del self._attempted_comments[next(iter(self._attempted_comments))]
        await self._add_comment(receipt.ref, notification)

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        # The comment comes first, because it is useful even if the ticket cannot be closed.
        await self.update(receipt, notification)
        await self._close_ticket(receipt.ref)

    async def close(self) -> None:
        await self._api.close()

    def _build_labels(self, notification: Notification) -> list[str]:
        return ["burnwarden", *(["burnwarden-drill"] if notification.drill else []), *self._labels]

    @abstractmethod
    async def _add_comment(self, ref: str, notification: Notification) -> None:
        """Add a comment that contains the note and `build_delivery_id(notification)`."""

    @abstractmethod
    async def _fetch_comments(self, ref: str) -> str:
        """Return the raw response that lists the recent comments."""

    @abstractmethod
    async def _close_ticket(self, ref: str) -> None:
        """Close the ticket. If an operator has already closed it, keep their resolution."""


def build_delivery_id(notification: Notification) -> str:
    """Return an identifier of this delivery, in characters that no markup escapes."""
    return "ref " + hashlib.sha256(notification.event_id.encode()).hexdigest()[:10]
