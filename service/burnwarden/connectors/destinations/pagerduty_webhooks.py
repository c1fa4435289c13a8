"""Verifies and parses PagerDuty's v3 webhooks."""

import hmac
import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from burnwarden.connectors.destinations.truncation import to_single_line
from burnwarden.domain.errors import InvalidError

_KEY = r"(?P<key>burnwarden-(?P<incident_id>[0-9]{1,18})-[0-9a-f]{16})"
_INCIDENT_KEY = re.compile(_KEY)
# Anchored, because the rest of the title is alert text.
_TITLE_SUFFIX = re.compile(rf"\[{_KEY}\]\s*\Z")
_MAX_NAME_LENGTH = 200


class Acknowledgement(NamedTuple):
    event_id: str
    actor: str
    key: str  # the page's deduplication key
    incident_id: int


class _Agent(Struct):
    summary: str | None = None


class _Incident(Struct):
    incident_key: str | None = None
    title: str | None = None


class _Event(Struct):
    id: Annotated[str, Meta(pattern=r"^[!-~]{1,200}$")]
    event_type: str
    agent: _Agent | None = None
    data: msgspec.Raw = msgspec.Raw(b"{}")  # its schema depends on `event_type`


class _Webhook(Struct):
    event: _Event


def format_title_suffix(key: str) -> str:
    """`incident_key` can be null for an Events API page, so its title has to identify it."""
    return f" [{key}]"


def has_valid_signature(body: bytes, header: str, secrets: Iterable[str]) -> bool:
    """`header` has one comma-separated signature for each secret that is active at PagerDuty."""
    signatures = [signature.strip().encode() for signature in header.split(",")]
    expected_signatures = [f"v1={hmac.digest(secret.encode(), body, 'sha256').hex()}" for secret in secrets]
    return any(
        hmac.compare_digest(signature, expected.encode())
        for expected in expected_signatures
        for signature in signatures
    )


def parse_acknowledgement(body: bytes) -> Acknowledgement | None:
    """Return None for another event type, or for an incident that has no Burnwarden key."""
    try:
        event = msgspec.json.decode(body, type=_Webhook).event
        if event.event_type != "incident.acknowledged":
            return None
        incident = msgspec.json.decode(event.data, type=_Incident)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidError(f"the body is not a PagerDuty v3 webhook: {error}") from None
    match = _INCIDENT_KEY.fullmatch(incident.incident_key or "") or _TITLE_SUFFIX.search(incident.title or "")
    if match is None:
        return None
    name = to_single_line(event.agent.summary or "", _MAX_NAME_LENGTH) if event.agent else ""
    return Acknowledgement(event.id, name or "PagerDuty", match["key"], int(match["incident_id"]))
