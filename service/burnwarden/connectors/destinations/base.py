"""The interfaces that pagers, issue trackers and chats implement."""

from typing import Protocol, runtime_checkable

from burnwarden.domain.notifications.model import Notification, Receipt


class Destination(Protocol):
    """Each call is one attempt, has a timeout and raises only `ConnectorError`."""

    concurrency: int  # the maximum number of concurrent calls
    takes_updates: bool  # False if an update could page the on-call engineer again

    async def open(self, notification: Notification) -> Receipt: ...

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        """Add the note and the sections to the open page or ticket, without paging again."""

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        """Resolve the page or ticket with `notification.note`. Succeeds if it is already resolved."""

    async def close(self) -> None: ...


@runtime_checkable
class Tracker(Destination, Protocol):
    """A destination whose `open` is not idempotent, so a lost reply requires a search for the ticket."""

    settle: float  # the search consistency delay, in seconds

    async def find(self, key: str) -> list[Receipt]:
        """Return the open tickets that carry the notification `key`, oldest first."""

    async def verify_project(self) -> None:
        """Raise `ConnectorError` unless the configured project exists and accepts tickets."""
