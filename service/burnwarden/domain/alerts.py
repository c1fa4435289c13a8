"""The alert model, and the parser for Alertmanager and Grafana webhook bodies."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from burnwarden.domain.errors import InvalidError

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_ALERTS = 100_000  # per body; real alerts reach the body's size limit before this or `MAX_JSON_VALUES`
MAX_JSON_VALUES = 2_000_000  # JSON values in one body: each costs many times its bytes in memory
_MAX_PARTS_PER_ALERT = 20_000
MAX_VALUE_LENGTH = 16_384  # characters per label or annotation; longer values are truncated with a suffix
MAX_ENTRIES = 256  # labels, and annotations, of one alert
_MAX_TIMESTAMP = 32_503_680_000.0  # the year 3000; later timestamps are treated as missing
_PART = re.compile(rb'(?:"(?:[^"\\]++|\\.?)*+"?|[^",\[{]++)*+(?:[,\[{]|\Z)', re.DOTALL)
_SUSPECT_ESCAPE = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB]\w\w(?!\\u[dD][c-fC-F]\w\w)|[c-fC-F]\w\w(?<!\\u[dD][89abAB]\w\w.{6}))",
)
_REPLACEMENT = "\ufffd".encode()
_SCAN_CHUNK_BYTES = 1 << 18


class Alert(Struct, kw_only=True, gc=False):
    fingerprint: str
    labels: dict[str, str]
    annotations: dict[str, str] = {}
    starts_at: float
    has_start: bool = True  # false if the sender gave no `startsAt`, so `starts_at` is the arrival time
    ends_at: float | None = None  # none while it fires
    url: str = ""
    listable: bool = True  # sent by an Alertmanager, so its absence from that API means that it resolved
    listed_at: float | None = None  # read from an Alertmanager at this time, rather than pushed
    silenced: bool = False


class Envelope(Struct):
    """A validated body. Alerts are decoded on demand, because they use far more memory than their JSON."""

    raw: list[msgspec.Raw]
    receiver: str
    truncated: int
    status: str | None
    listable: bool
    received_at: float

    def iter_chunks(self, max_alerts: int, max_bytes: int) -> Iterator[tuple[list[Alert], int]]:
        """Yield the alerts in order, in chunks, each with the size of its JSON in bytes."""
        chunk: list[Alert] = []
        size_bytes = 0
        for raw in self.raw:
            if len(chunk) == max_alerts or size_bytes >= max_bytes:
                yield chunk, size_bytes
                chunk, size_bytes = [], 0
            chunk.append(_read_alert(raw, self))
            size_bytes += len(raw)
        yield chunk, size_bytes


class _WireAlert(Struct, rename="camel", gc=False):
    labels: dict[str, str]
    status: str = "firing"
    annotations: dict[str, str] | None = None
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    fingerprint: str = ""
    url: str = msgspec.field(default="", name="generatorURL")


class _Body(Struct, rename="camel"):
    alerts: list[msgspec.Raw]
    receiver: str | None = None
    status: str | None = None
    version: str | int | None = None
    truncated_alerts: int | None = None


_BODY_DECODER = msgspec.json.Decoder(_Body)
_ALERT_DECODER = msgspec.json.Decoder(_WireAlert)


def read_webhook(body: bytes, now: float) -> list[Alert]:
    """Parse an Alertmanager or Grafana body. A malformed alert is recovered, never rejected."""
    envelope = open_webhook(body, now)
    return [_read_alert(raw, envelope) for raw in envelope.raw]


def open_webhook(body: bytes, now: float) -> Envelope:
    if _exceeds_value_limit(body, MAX_JSON_VALUES):
        raise InvalidError(f"the body contains more than {MAX_JSON_VALUES:,} JSON values")
    try:
        parsed = _BODY_DECODER.decode(_sanitize_body(body))
    except RecursionError:
        raise InvalidError("the body's JSON exceeds the maximum nesting depth") from None
    except msgspec.DecodeError as error:
        raise InvalidError(f"this is not an Alertmanager webhook body: {error}") from None
    if len(parsed.alerts) > MAX_ALERTS:
        raise InvalidError(
            f"the body contains more than {MAX_ALERTS:,} alerts; set the receiver's max_alerts"
        )
    if parsed.alerts and not any(memoryview(raw)[0] == ord("{") for raw in parsed.alerts):
        raise InvalidError("this is not an Alertmanager webhook body: `alerts` must contain objects")
    return Envelope(
        raw=parsed.alerts,
        receiver=(parsed.receiver or "")[:200],
        truncated=parsed.truncated_alerts or 0,
        status=parsed.status and parsed.status[:200],
        listable=str(parsed.version) != "1",  # Grafana's
        received_at=now,
    )


def compute_fingerprint(labels: Mapping[str, str]) -> str:
    """Compute Alertmanager's fingerprint: FNV-1a over the sorted labels."""
    value = 0xCBF29CE484222325
    for byte in b"".join(b"%s\xff%s\xff" % (k.encode(), v.encode()) for k, v in sorted(labels.items())):
        value = ((value ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    return f"{value:016x}"


def truncate_entries(entries: Mapping[str, str]) -> dict[str, str]:
    """Truncate labels or annotations to the limits, and replace NUL, which PostgreSQL rejects."""
    kept = sorted(entries.items(), key=lambda item: (item[0] != "alertname", len(item[1])))[:MAX_ENTRIES]
    return {_truncate_text(name, 256): _truncate_text(value, MAX_VALUE_LENGTH) for name, value in kept}


def _truncate_text(text: str, limit: int) -> str:
    kept = text[:limit].replace("\0", "\ufffd")
    return kept if len(text) <= limit else f"{kept}… ({len(text) - limit} more characters)"


def _exceeds_value_limit(text: bytes | msgspec.Raw, limit: int) -> bool:
    """Whether `text` has more than `limit` JSON values, by counting the delimiters outside strings."""
    if len(text) <= limit:
        return False
    view = memoryview(text)
    windows = (
        bytes(view[offset : offset + _SCAN_CHUNK_BYTES]) for offset in range(0, len(view), _SCAN_CHUNK_BYTES)
    )
    if sum(window.count(delimiter) for window in windows for delimiter in b",[{") <= limit:
        return False
    return next(islice(_PART.finditer(view), limit, None), None) is not None


def _sanitize_body(body: bytes) -> bytes:
    """Replace text that JSON or PostgreSQL would reject with U+FFFD, so that the webhook does not fail."""
    if not body.isascii():
        body = body.decode("utf-8-sig", errors="replace").encode()
    if not _SUSPECT_ESCAPE.search(body):
        return body
    # UTF-8 never contains 0xff. With it replacing each escaped backslash, every other one starts an escape.
    body = body.replace(b"\\\\", b"\xff").replace(b"\\u0000", _REPLACEMENT)
    chunks, start = [], 0
    while start < len(body):
        # `sub` allocates an object per match, so it runs on chunks, which must not split a surrogate pair.
        surrogate = _LONE_SURROGATE.search(body, start + _SCAN_CHUNK_BYTES)
        end = surrogate.start() if surrogate else len(body)
        chunks.append(_LONE_SURROGATE.sub(_REPLACEMENT, body[start:end]).replace(b"\xff", b"\\\\"))
        start = end
    del body
    return b"".join(chunks)


def _read_alert(raw: msgspec.Raw, envelope: Envelope) -> Alert:
    is_large, now = len(raw) > 2048, envelope.received_at
    if is_large and _exceeds_value_limit(raw, _MAX_PARTS_PER_ALERT):
        raw = msgspec.Raw(msgspec.json.encode(_decode_prefix(raw)))
    try:
        wire = _ALERT_DECODER.decode(raw)
    except msgspec.DecodeError, RecursionError:
        wire = _recover_alert(raw, envelope.status)
    labels, annotations = wire.labels, wire.annotations or {}
    if is_large:
        labels, annotations = truncate_entries(labels), truncate_entries(annotations)
    starts_at = _to_timestamp(wire.starts_at)
    return Alert(
        fingerprint=wire.fingerprint if 0 < len(wire.fingerprint) <= 64 else compute_fingerprint(labels),
        labels=labels,
        annotations=annotations,
        starts_at=starts_at or now,
        has_start=starts_at is not None,
        ends_at=(_to_timestamp(wire.ends_at) or now) if wire.status == "resolved" else None,
        url=wire.url[:MAX_VALUE_LENGTH],
        listable=envelope.listable,
    )


def _decode_prefix(raw: msgspec.Raw) -> str:
    return str(memoryview(raw)[:MAX_VALUE_LENGTH], errors="replace")


def _to_timestamp(time: datetime | None) -> float | None:
    """Return Unix seconds, or None for a missing time, which Go serializes as the year 1."""
    if time is None:
        return None
    seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return seconds if 0 < seconds < _MAX_TIMESTAMP else None


def _recover_alert(raw: msgspec.Raw, status: str | None) -> _WireAlert:
    try:
        fields = msgspec.json.decode(raw, type=dict[str, Any])
    except msgspec.DecodeError, RecursionError:
        fields = {}
    labels, annotations = _to_string_map(fields.get("labels")), _to_string_map(fields.get("annotations"))
    if not labels:
        labels = {"alertname": "UnreadableAlert"}
        annotations["received"] = _decode_prefix(raw)
    return _WireAlert(
        labels=labels,
        status=_format_scalar(fields.get("status")) or str(status),
        annotations=annotations,
        starts_at=_parse_datetime(fields.get("startsAt")),
        ends_at=_parse_datetime(fields.get("endsAt")),
        fingerprint=_format_scalar(fields.get("fingerprint")),
        url=_format_scalar(fields.get("generatorURL")),
    )


def _format_scalar(value: object) -> str:
    """Return "" for a list or an object, whose `str` can be sixteen times the size of its JSON."""
    return str(value) if value and not isinstance(value, list | dict) else ""


def _to_string_map(value: object) -> dict[str, str]:
    entries = value.items() if isinstance(value, dict) else ()
    return {k: v if isinstance(v, str) else _as_json(v) for k, v in entries if v is not None}


def _as_json(value: object) -> str:
    return msgspec.json.encode(value)[: 4 * MAX_VALUE_LENGTH + 4].decode(errors="replace")


def _parse_datetime(value: object) -> datetime | None:
    try:
        return msgspec.convert(value, datetime)
    except msgspec.ValidationError:
        return None
