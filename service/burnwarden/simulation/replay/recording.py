"""Parses recorded webhook bodies into firing intervals, by the alerts' timestamps and not by line order."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from burnwarden.domain.alerts import MAX_BODY_BYTES, Alert, read_webhook
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.incidents.subjects import NODE_LABELS
from burnwarden.domain.units import to_datetime
from burnwarden.domain.yaml_document import DocumentError

_MISSING_TIME = -1.0
_BOM = b"\xef\xbb\xbf"


class FiringInterval(NamedTuple):
    starts_at: float
    ends_at: float | None  # none if the recording never resolves it
    alert: Alert


def read_recording(lines: Iterable[bytes], source: str) -> list[FiringInterval]:
    """Return the intervals sorted by start. Re-sends and copies from Alertmanager peers count once."""
    fired: dict[tuple[Any, ...], dict[float, Alert]] = defaultdict(dict)
    resolved: dict[tuple[Any, ...], dict[tuple[float, float], Alert]] = defaultdict(dict)
    for alert in _parse_alerts(lines, source):
        key = (alert.fingerprint, *map(alert.labels.get, NODE_LABELS))
        if alert.ends_at is None:
            fired[key].setdefault(alert.starts_at, alert)
        else:
            start = alert.ends_at if alert.starts_at == _MISSING_TIME else min(alert.starts_at, alert.ends_at)
            resolved[key].setdefault((alert.ends_at, start), alert)
    intervals = [
        interval
        for key in dict.fromkeys((*fired, *resolved))
        for interval in _merge_overlaps(_pair_resolutions(fired[key], resolved[key]))
    ]
    return sorted(intervals, key=lambda interval: (interval.starts_at, interval.alert.fingerprint))


def _parse_alerts(lines: Iterable[bytes], source: str) -> Iterator[Alert]:
    for line_number, line in enumerate(lines, 1):
        if len(line) > MAX_BODY_BYTES:
            cause = f"this line is longer than a webhook may be, {MAX_BODY_BYTES >> 20} MiB"
            raise DocumentError(source, line_number, f"{cause}{_suggest_fix(line)}")
        if not line.removeprefix(_BOM).strip():
            continue
        try:
            alerts = read_webhook(line, _MISSING_TIME)
        except InvalidError as error:
            raise DocumentError(source, line_number, f"{error}{_suggest_fix(line)}") from None
        for alert in alerts:
            if (alert.starts_at if alert.ends_at is None else alert.ends_at) == _MISSING_TIME:
                missing = "`startsAt`" if alert.ends_at is None else "`endsAt`"
                cause = f"an alert has no {missing} like 2030-05-17T14:00:00Z, so it cannot be placed in time"
                raise DocumentError(source, line_number, cause)
            yield alert


def _suggest_fix(line: bytes) -> str:
    if b"\0" in line:
        return "; save the file as UTF-8"
    if line.startswith(b"\x1f\x8b"):
        return "; the file is compressed: pipe it through zcat, and give - as its name"
    content = line.removeprefix(_BOM).strip()
    if content.startswith(b"["):
        return "; for a JSON list of bodies, pipe it through `jq -c '.[]'`, and give - as its name"
    return (
        ""
        if content[:1] == b"{" and content[-1:] == b"}"
        else "; put one whole body on each line, as `jq -c` does"
    )


def _pair_resolutions(
    fired: Mapping[float, Alert], resolved: Mapping[tuple[float, float], Alert]
) -> list[FiringInterval]:
    """Pair one alert's firings with its resolutions, whose `startsAt` differs after a sender restarts."""
    intervals, unmatched, unmatched_ends = [], dict(sorted(fired.items())), []
    for (end, start), alert in sorted(resolved.items()):
        if unmatched.pop(start, None) is None:
            unmatched_ends.append(end)
        intervals.append(FiringInterval(start, end, fired.get(start, alert)))
    ends = sorted(end for end, _ in resolved)
    for start, alert in unmatched.items():
        # Prefer an unmatched resolution. Otherwise this firing's resolution was lost, so use the next one.
        if (index := bisect_left(unmatched_ends, start)) < len(unmatched_ends):
            intervals.append(FiringInterval(start, unmatched_ends.pop(index), alert))
        else:
            index = bisect_left(ends, start)
            intervals.append(FiringInterval(start, ends[index] if index < len(ends) else None, alert))
    return sorted(intervals, key=lambda interval: interval.starts_at)


def _merge_overlaps(intervals: list[FiringInterval]) -> list[FiringInterval]:
    """Merge overlapping intervals, because an alert cannot fire twice at the same time."""
    merged: list[FiringInterval] = []
    for interval in intervals:
        if not merged or ((end := merged[-1].ends_at) is not None and interval.starts_at > end):
            merged.append(interval)
        elif end is not None and (interval.ends_at is None or interval.ends_at > end):
            merged[-1] = merged[-1]._replace(ends_at=interval.ends_at)
    return merged


def build_webhook(interval: FiringInterval) -> dict[str, Any]:
    """Return a webhook body that `read_recording` parses into `interval`."""
    status = "firing" if interval.ends_at is None else "resolved"
    alert = {"status": status, "labels": interval.alert.labels, "fingerprint": interval.alert.fingerprint}
    times = {"startsAt": interval.starts_at, "endsAt": interval.ends_at}
    alert |= {name: to_datetime(time).isoformat() for name, time in times.items() if time is not None}
    return {"version": "4", "status": status, "alerts": [alert]}
