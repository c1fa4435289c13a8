"""Derives each alert's state from its deliveries, which may be duplicated or out of order."""

from collections.abc import Sequence

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents import alert_groups, occurrences
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ApprovalName, EscalationName, IncidentKind
from burnwarden.domain.incidents.events import AlertsExpired, AlertsMissing
from burnwarden.domain.incidents.model import SEVERITY_RANK, UNNAMED_ALERT, AlertRecord, FaultSpan, Incident
from burnwarden.domain.incidents.subjects import find_drill_run, get_group_host
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.runbooks.model import Runbook
from burnwarden.domain.units import DAY, HOUR

ALERT_EXPIRY_SECONDS = (
    6 * DAY
)  # longer than the five days for which Alertmanager remembers having sent an alert
_RESENT_AT_RESOLUTION_SECONDS = 6 * HOUR  # so that most re-sends write nothing
_MISSING_LISTINGS_TO_END = 2
_MAX_RETAINED_ALERTS = 200  # a flapping source must not grow one incident without limit
# An incident is read and written whole, so the number and size of its firing alerts are limited.
_MAX_FIRING_ALERTS, _MAX_TOTAL_TEXT_LENGTH, _MIN_ALERT_CAPACITY = 2000, 4_000_000, 8
_MAX_GROUPS_WHEN_FULL = 50  # for each runbook
_DETAIL_LABELS = ("gpu", "UUID", "xid", "err_code", "device", "port")


def is_new_occurrence(incident: Incident, alert: Alert, context: DecisionContext) -> bool:
    return occurrences.is_new(incident.alerts.get(alert.fingerprint), alert, context)


def apply_alert(decision: Decision, alert: Alert) -> None:
    incident = decision.incident
    record = incident.alerts.get(alert.fingerprint)
    if record is None or occurrences.is_new(record, alert, decision.context):
        if alert.ends_at is not None:
            # The resolution arrived first. Its record identifies the firing copy as stale.
            _end_occurrence(decision, _begin_occurrence(decision, alert, record), alert.ends_at, "resolved")
        elif (
            len(incident.alerts) < _MIN_ALERT_CAPACITY
            or (record and record.live)
            or _has_capacity(decision, alert)
        ):
            _begin_occurrence(decision, alert, record)
        else:
            _reject_alert(decision, alert)
    elif alert.ends_at is not None:
        if record.ended_at is None and not occurrences.is_stale_resolution(record, alert):
            _end_occurrence(decision, record, alert.ends_at, "resolved")
    elif record.ended_at is None:
        _refresh_occurrence(decision, record, alert)
    elif not occurrences.is_stale_firing(record, alert, decision.now):
        record.ends_at = record.ended_at = None  # the overridden occurrence continues
        record.resent_at = decision.now
    elif record.resolved_only and not (alert.silenced or record.drill):
        # In the other order these two copies would have paged, and the order must not matter.
        record.resolved_only = False
        alert_groups.add_firing_alert(decision, record, was_flapping=False)


def _refresh_occurrence(decision: Decision, record: AlertRecord, alert: Alert) -> None:
    """Apply another firing copy of the occurrence in `record`."""
    if alert.silenced != record.silenced:
        decision.add_timeline_entry(
            "alert", f"{describe_alert(record)} is {'now' if alert.silenced else 'no longer'} silenced"
        )
    record.silenced, record.omitted = alert.silenced, 0
    if decision.now - (record.resent_at or record.since) >= _RESENT_AT_RESOLUTION_SECONDS:
        record.resent_at = decision.now
    # The latest start identifies the resolution of an earlier occurrence as stale.
    if alert.has_start and alert.starts_at > occurrences.get_reported_start(record) + 1:
        record.reported_start = alert.starts_at
    if alert.listed_at is None:
        record.annotations = alert.annotations


def end_superseded_alerts(decision: Decision, alerts: Sequence[Alert]) -> None:
    """End each occurrence whose resolution was lost, before any of `alerts` begins its next one.

    If that ends a whole alert group, the new occurrences get a new page and not an update.
    """
    resolved_fingerprints = {alert.fingerprint for alert in alerts if alert.ends_at is not None}
    for alert in alerts:
        record = decision.incident.alerts.get(alert.fingerprint)
        if record is None or record.ended_at is not None or alert.fingerprint in resolved_fingerprints:
            continue
        if occurrences.has_later_start(record, alert) and not alert.silenced:
            record.occurrence_count = 0  # the gap between the two occurrences is unknown
            ends_at = max(record.starts_at, occurrences.get_plausible_start(alert, decision.now))
            _end_occurrence(
                decision, record, ends_at, "ended without a resolution: a later occurrence has started"
            )


def _has_capacity(decision: Decision, alert: Alert) -> bool:
    """A full incident still accepts the first alert of a new group, which needs its own steps."""
    records = decision.incident.alerts.values()
    text_length = sum(
        len(name) + len(value) for name, value in (*alert.labels.items(), *alert.annotations.items())
    )
    limit = min(_MAX_FIRING_ALERTS, _MAX_TOTAL_TEXT_LENGTH // (text_length + 1))
    if len(records) < limit or [record.ended_at for record in records].count(None) < limit:
        return True
    runbook = decision.context.runbooks.match(alert.labels).name
    names = {
        other_record.name
        for other_record in records
        if other_record.runbook == runbook
        and other_record.live
        and not (other_record.silenced or other_record.drill)
    }
    return (
        len(names) < _MAX_GROUPS_WHEN_FULL and (alert.labels.get("alertname") or UNNAMED_ALERT) not in names
    )


def _reject_alert(decision: Decision, alert: Alert) -> None:
    decision.rejected_alerts.append(alert)
    message = (
        f"Too many alerts have fired at once on {decision.incident.subject}, and some were rejected. "
        "Look for a rule that gives many series the same node or SLO label."
    )
    decision.escalate_problem(EscalationName.TOO_MANY_ALERTS, message, "ticket")


def _begin_occurrence(decision: Decision, alert: Alert, previous: AlertRecord | None) -> AlertRecord:
    incident, labels = decision.incident, alert.labels
    runbook = decision.context.runbooks.match(labels)
    starts_at = occurrences.get_plausible_start(alert, decision.now)
    record = AlertRecord(
        labels=labels,
        annotations=alert.annotations,
        runbook=runbook.name,
        starts_at=starts_at,
        reported_start=None if alert.starts_at == starts_at else alert.starts_at,
        occurrence_count=occurrences.count_occurrences(previous, decision.context),
        resolved_only=alert.ends_at is not None,
        since=decision.now,
        url=alert.url,
        listable=alert.listable,
        silenced=alert.silenced,
        drill=find_drill_run(alert, incident.subject, decision.context) if DRILL_LABEL in labels else "",
    )
    if record.drill and decision.context.drills[record.drill].ended_at is not None:
        record.overridden_by = "its finished drill"
    if not incident.title and incident.cordon is None:
        incident.drill = record.drill
    elif not record.drill and alert.ends_at is None:
        incident.drill = ""
    if alert.ends_at is None or not incident.title:
        _update_title(decision, record)
    is_reboot = bool(runbook.fault and runbook.fault.is_plain_outage)
    if ApprovalName.RELEASE in incident.approvals and not record.drill and runbook.cordons and not is_reboot:
        del incident.approvals[ApprovalName.RELEASE]  # it was given for the faults that were known then
    alert_groups.assign_group(incident, record)
    incident.alerts[alert.fingerprint] = record
    if alert.ends_at is None:
        was_flapping = previous is not None and occurrences.is_flapping(previous, decision.context)
        alert_groups.add_firing_alert(decision, record, was_flapping=was_flapping)
    elif runbook.fault and runbook.fault.hardware and not record.drill:
        record.awaits_steps = True  # the hardware still failed, so it needs its ticket
    if len(incident.alerts) > _MAX_RETAINED_ALERTS:
        _delete_oldest_ended_alert(incident)
    repetition = " again" if previous else ""
    source = ", found by querying Alertmanager" if alert.listed_at else ""
    decision.add_timeline_entry(
        "alert",
        f"{describe_alert(record)} fired{repetition}{source}; runbook {record.runbook}",
        "alertmanager",
    )
    return record


def _update_title(decision: Decision, record: AlertRecord) -> None:
    """Title the incident after its most severe alert. An alert that cordons outranks any other."""
    incident = decision.incident
    severity = decision.context.runbooks.get_severity(record.labels)
    if incident.title and _is_title_current(incident):
        current = decision.context.runbooks.get(incident.runbook)
        rank = (get_runbook(decision, record).cordons, SEVERITY_RANK[severity])
        if rank <= (bool(current and current.cordons), SEVERITY_RANK[incident.severity]):
            return
    incident.runbook = record.runbook
    if SEVERITY_RANK[severity] > SEVERITY_RANK[incident.severity]:
        incident.severity = severity
    if incident.kind != IncidentKind.ALERT:
        title = f"{record.name} on {incident.subject}"
    elif host := get_group_host(record.labels, decision.context):
        incident.subject = host[:200]
        title = f"{record.name} on {incident.subject}"
    else:
        summary = record.annotations.get("summary")
        title = f"{record.name}: {summary}" if summary else record.name
        incident.subject = record.name[:200]
    incident.title = title[:300]


def _is_title_current(incident: Incident) -> bool:
    """Whether the title may stay. A page must not be sent with the name of an alert that has ended."""
    if incident.cordon is not None:
        return True
    return any(alert.live and incident.title.startswith(alert.name) for alert in incident.alerts.values())


def _end_occurrence(decision: Decision, record: AlertRecord, ends_at: float, description: str) -> None:
    record.ends_at, record.ended_at = min(ends_at, decision.now), decision.now
    record.awaits_steps &= not record.silenced
    record.omitted, record.silenced, record.awaits_update = 0, False, False
    if record.orphaned:
        record.overridden_by = ""
    decision.add_timeline_entry(
        "alert",
        f"{describe_alert(record)} {description}{alert_groups.describe_flapping(decision, record)}",
        "alertmanager",
    )


def apply_missing_alerts(decision: Decision, event: AlertsMissing) -> None:
    for fingerprint in event.fingerprints:
        record = decision.incident.alerts.get(fingerprint)
        if record and record.ended_at is None and record.since < event.at:
            record.omitted += 1
            if record.omitted >= _MISSING_LISTINGS_TO_END:
                _end_occurrence(
                    decision,
                    record,
                    event.at,
                    "ended without a resolution: no Alertmanager lists it any more",
                )


def list_expired_alerts(incident: Incident, now: float, *, listed: bool) -> list[str]:
    """Return the alerts whose resolution was lost. `listed` excludes those that Alertmanager can list."""
    return [
        fingerprint
        for fingerprint, record in incident.alerts.items()
        if record.ended_at is None and not (listed and record.listable)
        if now - (record.resent_at or record.since) >= ALERT_EXPIRY_SECONDS
    ]


def apply_expired_alerts(decision: Decision, event: AlertsExpired) -> None:
    for fingerprint in list_expired_alerts(decision.incident, decision.now, listed=False):
        if fingerprint in event.fingerprints:
            description = (
                f"is assumed to have ended: it has not been re-sent for {ALERT_EXPIRY_SECONDS / DAY:.0f} days"
            )
            _end_occurrence(decision, decision.incident.alerts[fingerprint], decision.now, description)


def override_firing_alerts(decision: Decision, actor: str, *, orphaned: bool = False) -> None:
    """Make the firing occurrences cause no further action. Later occurrences are not overridden."""
    for record in decision.incident.alerts.values():
        if record.live:
            record.overridden_by, record.orphaned = actor, orphaned
            record.awaits_steps = record.awaits_update = False


def list_inherited_alerts(previous: Incident, context: DecisionContext) -> dict[str, AlertRecord]:
    """Return the alerts that the subject's next incident needs: firing, overridden and recent ones."""
    override_seconds = context.policy.releases.override_for
    recent_seconds = max(occurrences.STALE_COPY_SECONDS, float(context.policy.flapping.quiet_for))
    return {
        fingerprint: record
        for fingerprint, record in previous.alerts.items()
        if record.ended_at is None
        or context.now - record.ended_at < (override_seconds if record.overridden_by else recent_seconds)
    }


def get_runbook(decision: Decision, record: AlertRecord) -> Runbook:
    if (runbook := decision.context.runbooks.get(record.runbook)) is None:
        runbook = decision.context.runbooks.match(record.labels)
        record.runbook = runbook.name
    return runbook


def track_faults(decision: Decision, *, planned: bool) -> None:
    """Maintain one `FaultSpan` for each runbook while it has firing alerts that are not from a drill."""
    incident, facts = decision.incident, decision.incident.node
    assert facts is not None
    firing_by_runbook: dict[str, list[AlertRecord]] = {}
    for record in incident.alerts.values():
        if record.live and not record.drill and incident.closed_at is None:
            firing_by_runbook.setdefault(record.runbook, []).append(record)
    for span in list(facts.faults):
        if firing_by_runbook.pop(span.runbook, None) is None:
            end_times = [
                other_record.ends_at or decision.now
                for other_record in incident.alerts.values()
                if other_record.runbook == span.runbook
            ]
            span.ended_at = max(span.started_at, max(end_times, default=decision.now))
            facts.faults.remove(span)
            decision.record_period(span)
    for records in firing_by_runbook.values():
        runbook = get_runbook(decision, records[0])
        if (fault := runbook.fault) and not (planned and runbook.is_expected_during_planned_work):
            span = FaultSpan(
                number=decision.allocate_sequence_number(),
                runbook=runbook.name,
                cause=fault.cause,
                kills_jobs=fault.kills_jobs,
                started_at=min(record.starts_at for record in records),
                detected_at=decision.now,
            )
            facts.faults.append(span)
            decision.record_period(span)


def describe_alert(record: AlertRecord) -> str:
    labels = record.labels
    details = [f"{name} {labels[name][:80]}" for name in _DETAIL_LABELS if name in labels]
    return f"{record.name[:200]} ({', '.join(details)})" if details else record.name[:200]


def _delete_oldest_ended_alert(incident: Incident) -> None:
    for fingerprint, record in incident.alerts.items():
        if record.ended_at is not None and not record.awaits_steps:
            del incident.alerts[fingerprint]
            return
