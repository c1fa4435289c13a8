"""Builds the bodies that Alertmanager sends to a webhook."""

import time
from datetime import UTC, datetime

NEVER = "0001-01-01T00:00:00Z"


def to_rfc3339(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def compute_fingerprint(labels):
    """Alertmanager's algorithm: FNV-1a over the sorted names and values, each followed by 0xff."""
    digest = 0xCBF29CE484222325
    for name, value in sorted(labels.items()):
        for byte in name.encode() + b"\xff" + value.encode() + b"\xff":
            digest = (digest ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{digest:016x}"


def build_alert(alertname, *, starts_at=None, annotations=(), **labels):
    """Return a firing alert, for example `build_alert("GpuXid", node="gpu-1", xid=79)`."""
    labels = {"alertname": alertname} | {name: str(value) for name, value in labels.items()}
    return {
        "status": "firing",
        "labels": labels,
        "annotations": dict(annotations),
        "startsAt": to_rfc3339(time.time() if starts_at is None else starts_at),
        "endsAt": NEVER,
        "generatorURL": "http://prometheus.invalid/graph",
        "fingerprint": compute_fingerprint(labels),
    }


def as_resolved(firing, ends_at=None):
    return firing | {"status": "resolved", "endsAt": to_rfc3339(time.time() if ends_at is None else ends_at)}


def build_webhook(*alerts, receiver="burnwarden", group_by=("alertname",), truncated=0):
    labels = _find_common_entries(alerts, "labels")
    group = {name: labels[name] for name in sorted(group_by) if name in labels}
    return {
        "version": "4",
        "groupKey": "{}:{" + ", ".join(f'{name}="{value}"' for name, value in group.items()) + "}",
        "truncatedAlerts": truncated,
        "status": "firing" if any(alert.get("status") == "firing" for alert in alerts) else "resolved",
        "receiver": receiver,
        "groupLabels": group,
        "commonLabels": labels,
        "commonAnnotations": _find_common_entries(alerts, "annotations"),
        "externalURL": "http://alertmanager.invalid",
        "alerts": list(alerts),
    }


def _find_common_entries(alerts, part):
    first, *rest = [alert.get(part) or {} for alert in alerts] or [{}]
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in rest)}
