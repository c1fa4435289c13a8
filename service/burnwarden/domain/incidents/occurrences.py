"""Distinguishes a new occurrence of an alert from another copy of the recorded occurrence.

`startsAt` is not an identity: Prometheus replicas differ on it by up to one evaluation interval.
"""

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.units import DAY, MINUTE

START_TOLERANCE_SECONDS = 2 * MINUTE  # twice Prometheus's default evaluation interval
STALE_COPY_SECONDS = 30.0  # how long an Alertmanager peer can lag behind the one that sent the resolution
_PRECISION_SECONDS = 0.001  # Alertmanager's API rounds times to milliseconds, and its webhooks do not
_MAX_AGE_SECONDS = 365 * DAY


def get_plausible_start(alert: Alert, now: float) -> float:
    """Return `alert.starts_at`, or `now` if it is in the future or more than `_MAX_AGE_SECONDS` ago."""
    return alert.starts_at if now - _MAX_AGE_SECONDS <= alert.starts_at <= now else now


def get_reported_start(record: AlertRecord) -> float:
    return record.starts_at if record.reported_start is None else record.reported_start


def is_new(record: AlertRecord | None, alert: Alert, context: DecisionContext) -> bool:
    """Whether `alert`, firing or resolved, belongs to an occurrence that `record` does not cover."""
    if record is None:
        return True
    if alert.ends_at is not None:
        return alert.starts_at < alert.ends_at and has_later_start(record, alert)
    if has_later_start(record, alert):
        return True
    if record.ended_at is None:
        return False
    if not alert.has_start:
        return True
    if is_stale_firing(record, alert, context.now):
        return False
    return not record.overridden_by or context.now - record.ended_at >= context.policy.releases.override_for


def has_later_start(record: AlertRecord, alert: Alert) -> bool:
    """Whether `alert` started clearly after `record` did, or after `record` ended or was repaired."""
    offset = alert.starts_at - get_reported_start(record)
    if not alert.has_start or offset <= _PRECISION_SECONDS:
        return False
    if record.repaired_at is not None and alert.starts_at >= record.repaired_at:
        return True
    return offset > START_TOLERANCE_SECONDS or (
        record.ends_at is not None and alert.starts_at >= record.ends_at - _PRECISION_SECONDS
    )


def is_stale_firing(record: AlertRecord, alert: Alert, now: float) -> bool:
    """Whether a firing copy of the ended occurrence in `record` predates its resolution."""
    assert record.ended_at is not None
    if alert.listed_at is not None:
        return alert.listed_at <= record.ended_at
    return now - record.ended_at < STALE_COPY_SECONDS


def is_stale_resolution(record: AlertRecord, alert: Alert) -> bool:
    """Whether the resolved `alert` ends an occurrence before the one that is firing in `record`."""
    assert alert.ends_at is not None
    start = get_reported_start(record)
    if alert.has_start and alert.starts_at >= start - _PRECISION_SECONDS:
        return False
    if start > record.since + 2 * START_TOLERANCE_SECONDS:
        start = record.starts_at  # a start far in the future must not make every resolution stale
    if alert.has_start and alert.starts_at < start - START_TOLERANCE_SECONDS:
        # Occurrences can overlap, so the earlier one may end after this one starts.
        return alert.ends_at <= max(start, record.since)
    return alert.ends_at <= start


def count_occurrences(previous: AlertRecord | None, context: DecisionContext) -> int:
    """Return the `occurrence_count` of the occurrence that follows `previous`."""
    if previous is None or previous.ended_at is None:
        return 1
    is_recent = context.now - previous.ended_at < context.policy.flapping.quiet_for
    return previous.occurrence_count + 1 if is_recent else 1


def is_flapping(record: AlertRecord, context: DecisionContext) -> bool:
    """Whether `record` has recurred often and recently enough to keep its notifications open."""
    flapping = context.policy.flapping
    if record.occurrence_count < flapping.occurrences or record.overridden_by or record.drill:
        return False
    return record.ended_at is None or context.now < record.ended_at + flapping.quiet_for
