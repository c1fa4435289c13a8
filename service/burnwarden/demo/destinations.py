"""A simulated pager and tracker that only print to the terminal."""

from collections.abc import Callable

from burnwarden.config.destinations import WebhookSettings
from burnwarden.config.secret import Secret
from burnwarden.domain.notifications.model import Notification, Receipt

_UNUSED_URL = Secret("http://simulated.invalid")  # never connected to
DRILL_DESTINATION = "simulated-drill-channel"
SETTINGS = (
    WebhookSettings(name="simulated-pager", handles=("page",), url=_UNUSED_URL),
    WebhookSettings(name="simulated-tracker", handles=("ticket", "notify"), url=_UNUSED_URL),
    WebhookSettings(name=DRILL_DESTINATION, handles=(), url=_UNUSED_URL),
)


def format_reference(incident: int) -> str:
    return f"SIM-{incident}"


class SimulatedDestination:
    concurrency = 4
    takes_updates = True

    def __init__(self, print_event: Callable[[str, str], None]) -> None:
        self._print_event = print_event

    async def open(self, notification: Notification) -> Receipt:
        prefix, title = (
            "[drill] " * notification.drill,
            notification.title.removeprefix(f"[{notification.cluster}] "),
        )
        self._print_event(notification.channel, f"{prefix}{title} (incident {notification.incident})")
        return Receipt(format_reference(notification.incident))

    async def update(self, receipt: Receipt, notification: Notification) -> None:
        """Updates appear only in the incident's timeline."""

    async def resolve(self, receipt: Receipt, notification: Notification) -> None:
        """Resolutions appear only in the incident's timeline."""

    async def close(self) -> None:
        """There is no connection."""
