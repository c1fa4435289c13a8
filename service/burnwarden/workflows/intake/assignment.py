"""Assign a batch of alerts to incidents, including alerts whose subject changed while they were firing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents import occurrences
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.incidents.subjects import NODE_LABELS, Subject, find_node_label, list_previous_subjects
from burnwarden.store import incidents
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork


async def assign_alerts(unit_of_work: UnitOfWork, alerts: Sequence[tuple[Subject, Alert]]) -> set[str]:
    """Return the fingerprints of the pushed alerts that exceeded their incident's capacity."""
    context = unit_of_work.context
    nodes = context.fleet.nodes if context.fleet else {}
    # A pod or an address identifies a node only while it exists, so the node is stored for the resolution.
    new_placements: dict[str, str] = {}
    indirect_resolutions: set[str] = set()
    for subject, alert in alerts if context.fleet else ():
        is_firing = alert.ends_at is None
        label = (
            find_node_label(alert.labels, context)
            if subject.kind == IncidentKind.NODE or not is_firing
            else None
        )
        if label and not (label[0] in NODE_LABELS and label[1] in nodes):
            if not is_firing:
                indirect_resolutions.add(alert.fingerprint)
            elif label[1] != subject.name and subject.name in nodes:
                new_placements[alert.fingerprint] = subject.name
    placements = (
        await incidents.find_alert_nodes(unit_of_work.connection, indirect_resolutions)
        if indirect_resolutions
        else {}
    )
    decisions = await unit_of_work.apply_to_subjects(await _group_by_owner(unit_of_work, alerts, placements))
    await incidents.save_alert_nodes(unit_of_work.connection, new_placements, context.now)
    return {
        alert.fingerprint
        for decision in decisions
        for alert in decision.rejected_alerts
        if not alert.listed_at
    }


async def _group_by_owner(
    unit_of_work: UnitOfWork, alerts: Sequence[tuple[Subject, Alert]], placements: Mapping[str, str]
) -> dict[Subject, list[Alert]]:
    """A firing alert stays in the incident that has it, and a resolution reaches every such incident."""
    candidates = [
        list_previous_subjects(alert, subject, unit_of_work.context, placements.get(alert.fingerprint, ""))
        for subject, alert in alerts
    ]
    records = await _load_records(unit_of_work, (subject for subjects in candidates for subject in subjects))
    alerts_by_subject: dict[Subject, list[Alert]] = defaultdict(list)
    relocated: list[tuple[Subject, Alert]] = []
    for (subject, alert), previous_subjects in zip(alerts, candidates, strict=True):
        owners = [
            previous
            for previous in previous_subjects
            if (record := records.get(previous.key, {}).get(alert.fingerprint))
            and (alert.ends_at is not None or _is_current(record, alert, unit_of_work.context.now))
        ]
        for owner in owners or (subject,):
            alerts_by_subject[owner].append(alert)
        if owners:
            relocated.append((subject, alert))
    records = await _load_records(unit_of_work, (subject for subject, _ in relocated))
    for subject, alert in relocated:
        if alert.fingerprint in records.get(subject.key, {}):
            alerts_by_subject[subject].append(alert)
    return alerts_by_subject


def _is_current(record: AlertRecord, alert: Alert, now: float) -> bool:
    """Whether the firing `alert` is a copy of the occurrence in `record`."""
    if occurrences.has_later_start(record, alert):
        return record.ended_at is None  # its incident must learn that the earlier occurrence has ended
    return record.ended_at is None or occurrences.is_stale_firing(record, alert, now)


async def _load_records(
    unit_of_work: UnitOfWork, subjects: Iterable[Subject]
) -> dict[str, dict[str, AlertRecord]]:
    """Return the alerts of each subject's latest incident, by subject key. No subjects cost no query."""
    loaded_by_key = await incidents.load_latest(
        unit_of_work.connection, {subject.key for subject in subjects}
    )
    return {key: loaded.incident.alerts for key, loaded in loaded_by_key.items()}
