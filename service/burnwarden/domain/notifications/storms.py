"""Aggregates many pages or tickets with the same alert name into one. Incidents are never aggregated."""

from collections.abc import Mapping

from msgspec import Struct

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.notifications.model import Channel
from burnwarden.domain.policy import Storms

# A grouping key (`Action.grouping_key`) is an alert name, or one of these.
_TITLES = {
    "node": "Many nodes need an operator",
    "alert": "Many alerts need an operator",
    "slo": "Many SLOs need an operator",
    "group": "Many racks or zones have failing nodes",
    "idle": "Many cordoned nodes have no recent activity",
    "lemon": "Many nodes are lemons",
    "cordon": "Many cordons are failing",
    "drain": "Many drains need an operator",
    "release": "Many releases are failing",
}


def can_aggregate(action: Action) -> bool:
    """Notifications for storms, blocked cordons, system incidents and drills are always sent."""
    return not (action.grouping_key in ("hold", "storm", "system") or action.drill)


class StormWindow(Struct, forbid_unknown_fields=True):
    """The notifications that one destination received on one channel within `storms.window`."""

    arrivals: dict[str, list[float]] = {}  # by grouping key: the latest `storms.alike` arrival times
    opened: list[float] = []  # the latest `storms.total` times at which a notification was opened
    storms: dict[str, tuple[float, float]] = {}  # by grouping key: the storm's start and latest arrival

    def add_notifications(self, counts: Mapping[str, int], now: float, limits: Storms) -> set[str]:
        """Records new notifications by grouping key, and returns the keys that must be aggregated.

        `limits.total` applies only to keys that already have a notification in the window, so the
        first notification for an alert name is never withheld because of other alerts.
        """
        self._delete_expired(now - limits.window)
        aggregated_keys = set()
        for key, count in counts.items():
            arrival_times = self.arrivals.get(key, [])
            # An alert that merely fires again is not a storm, however many other alerts there are.
            is_repeated = bool(arrival_times) and len(arrival_times) + count > 2
            exceeds_total = is_repeated and len(self.opened) + count > limits.total
            if exceeds_total or len(arrival_times) + count > limits.alike:
                opened_count = int(key not in self.storms)
                self.storms[key] = (self.storms.get(key, (now,))[0], now)
                aggregated_keys.add(key)
            else:
                opened_count = count
                self.storms.pop(key, None)  # a later storm opens a new notification
            self.opened = (self.opened + [now] * opened_count)[-limits.total :]
            self.arrivals[key] = (arrival_times + [now] * min(count, limits.alike))[-limits.alike :]
        return aggregated_keys

    def get_subject(self, key: str, destination: str, channel: Channel) -> Subject:
        return Subject(IncidentKind.STORM, key, f"{destination}/{channel}/{self.storms[key][0]:.3f}")

    def _delete_expired(self, cutoff: float) -> None:
        self.opened = [time for time in self.opened if time > cutoff]
        self.arrivals = {
            key: recent_times
            for key, times in self.arrivals.items()
            if (recent_times := [time for time in times if time > cutoff])
        }
        self.storms = {key: times for key, times in self.storms.items() if times[1] > cutoff}


def build_report(key: str, destination: str, channel: Channel, *, keep_open: bool) -> SystemIncidentRaised:
    return SystemIncidentRaised(
        title=_TITLES.get(key, f"Alert storm: {key}"),
        detail="Each has its own incident, and this notification lists them. "
        "Run `burnwarden incidents --state open` for the current list.",
        channel=channel,
        severity="critical" if channel == "page" else "warning",
        to=(destination,),
        keep_open=keep_open,
    )
