"""The alert that represents a notification in the user's Alertmanager."""

from msgspec import Struct


class AlertContent(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    labels: dict[str, str]  # the alert's identity in Alertmanager: constant until it is resolved
    annotations: dict[str, str] = {}
    generator_url: str = ""


class ForwardedAlert(Struct, frozen=True, kw_only=True):
    destination: str
    key: str  # `Notification.key`
    incident_id: int
    starts_at: float
    min_ends_at: float  # a resolution takes effect no earlier than this
    ends_at: float | None = None  # None while it fires
    content: AlertContent
