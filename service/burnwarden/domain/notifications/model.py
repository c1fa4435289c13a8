"""The content of a page, ticket or chat message, independent of the destination's format."""

from collections.abc import Mapping, Sequence
from statistics import mode
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

Channel = Literal["page", "ticket", "notify"]
Severity = Literal["critical", "error", "warning", "info"]
CHANNELS: dict[str, Channel] = {channel: channel for channel in get_args(Channel)}
# Marks the alerts that an `alertmanager` destination posts, and contains their `Notification.key`.
FORWARDED_LABEL = "burnwarden_notification"
_MAX_MINIMAL_TITLE_LENGTH = 200


class Section(Struct, frozen=True):
    heading: str
    lines: list[str]


class Notification(Struct, frozen=True, kw_only=True):
    """Every field is plain text from outside, to be escaped, except `runbook`, which is Markdown."""

    key: str  # constant for one page or ticket; at most 50 characters of [a-z0-9-]
    event_id: str  # the same for every attempt at one delivery
    channel: Channel
    incident: int
    title: str
    severity: Severity
    source: str  # the node, SLO or alert
    cluster: str = ""
    note: str = ""  # the message of this delivery
    facts: list[tuple[str, str]] = []
    sections: list[Section] = []  # alerts, jobs, the node's history, the nodes of a storm
    runbook: str = ""
    runbook_url: str = ""
    link: str = ""
    drill: bool = False  # marked as a drill and sent at the lowest urgency
    is_late: bool = False  # its alerts ended before it could be delivered
    labels: dict[str, str] = {}  # common to its alerts; set only for an `alertmanager` destination


class Receipt(Struct, frozen=True):
    ref: str  # the destination's identifier of the page or ticket
    url: str = ""


def mark_late(notification: Notification) -> Notification:
    note = "This page could not be delivered until after its alerts had ended."
    return replace(
        notification,
        title=f"{notification.title} (missed)",
        note=f"{note}\n{notification.note}",
        is_late=True,
    )


def minimize_notification(notification: Notification, alert_name: str) -> Notification:
    """Omits annotations, runbook text and links, any of which a destination may have rejected."""
    is_named = bool(alert_name) and notification.title.startswith(alert_name)
    title = f"{alert_name} (incident {notification.incident})" if is_named else notification.title
    return Notification(
        key=notification.key,
        event_id=f"{notification.event_id}-minimal",  # a receiver may cache its rejection by idempotency key
        channel=notification.channel,
        incident=notification.incident,
        title=title[:_MAX_MINIMAL_TITLE_LENGTH],
        severity=notification.severity,
        source="burnwarden",
        cluster=notification.cluster,
        note="The full message was rejected. For details, run: "
        f"burnwarden incident show {notification.incident}",
        drill=notification.drill,
        is_late=notification.is_late,
        labels=notification.labels,
    )


def find_common_labels(label_sets: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The labels that all of `label_sets` share, and the most frequent `alertname`."""
    if not label_sets:
        return {}
    first, *others = label_sets
    common = {
        name: value for name, value in first.items() if all(labels.get(name) == value for labels in others)
    }
    return common | {"alertname": mode(labels.get("alertname", "") for labels in label_sets)}
