"""Reconstructs the firing intervals of a stored incident."""

from collections.abc import Iterable, Iterator

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.model import AlertRecord, Incident
from burnwarden.simulation.replay.recording import FiringInterval

FaultSpan = tuple[str, float, float | None]  # its runbook, start and end


def to_firing_intervals(incident: Incident, faults: Iterable[FaultSpan]) -> Iterator[FiringInterval]:
    """An alert record has only its latest interval, so earlier ones are taken from `faults`."""
    intervals_by_runbook: dict[str, list[FiringInterval]] = {}
    for fingerprint, record in incident.alerts.items():
        is_inherited = record.ended_at is not None and record.ends_at is None
        if not (record.drill or is_inherited):
            intervals_by_runbook.setdefault(record.runbook, []).append(
                _build_interval(incident, fingerprint, record)
            )
    for runbook, start, end in faults:
        intervals = intervals_by_runbook.get(runbook, [])
        if intervals and not any(
            interval.starts_at <= start and (interval.ends_at is None or start <= interval.ends_at)
            for interval in intervals
        ):
            intervals.append(intervals[0]._replace(starts_at=start, ends_at=end))
    for intervals in intervals_by_runbook.values():
        yield from intervals


def _build_interval(incident: Incident, fingerprint: str, record: AlertRecord) -> FiringInterval:
    labels = record.labels
    if incident.node and incident.node.uid and incident.subject not in labels.values():
        labels = labels | {"node": incident.subject}  # the address or pod in the labels may no longer exist
    alert = Alert(fingerprint=fingerprint, labels=labels, starts_at=record.starts_at)
    return FiringInterval(record.starts_at, record.ends_at, alert)
