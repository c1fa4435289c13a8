"""The system incidents that report stored rows which cannot be decoded."""

from collections.abc import Iterable, Iterator

from burnwarden.domain.alerts import Alert
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import BaseCommand, Event, SystemIncidentCleared, SystemIncidentRaised
from burnwarden.domain.incidents.subjects import Subject

SUBJECT_PREFIX = "undecodable:"
_REPLACEMENT_SEPARATOR = "\N{SECTION SIGN}"  # does not occur in a table name or a key
_CONSEQUENCES = {
    "incidents": "The incident is suspended: its cordon stays, its actions wait, and each new alert on its "
    "subject pages separately.",
    "actions": "The action is not executed.",
    "registers": "Burnwarden continues with an empty document, and keeps the stored one in the same table.",
    "budgets": "The budget is unknown and is not evaluated. Its freezes stay.",
    "drill_runs": "The run is not listed. If it had not ended, its drill cannot start again.",
    "job_states": "The job run is not listed.",
    "rollouts": "The rollout is not listed, and starts no further node.",
    "tasks": "The task run is not listed, and its result cannot be reported.",
    "forwarded_alerts": "The page is not re-sent to Alertmanager or resolved, and expires there.",
}
_CONTROLS_CONSEQUENCE = "All node actions are paused, because the document may contain a pause."


def build_subject(table: str, key: str, replacement: str = "") -> Subject:
    suffix = f"{_REPLACEMENT_SEPARATOR}{replacement}" if replacement else ""
    return Subject(IncidentKind.SYSTEM, f"{SUBJECT_PREFIX}{table}:{key}{suffix}")


def parse_subject(name: str) -> tuple[str, str]:
    """Return the `table` and `key` that were passed to `build_subject`."""
    table, _, key = name.removeprefix(SUBJECT_PREFIX).partition(_REPLACEMENT_SEPARATOR)[0].partition(":")
    return table, key


def build_report(table: str, key: str, error: str, *, is_active: bool) -> SystemIncidentRaised:
    consequence = _CONTROLS_CONSEQUENCE if (table, key) == ("registers", "controls") else _CONSEQUENCES[table]
    return SystemIncidentRaised(
        title=f"Row {key} of the table {table} cannot be decoded",
        detail=f"Cause: {error}. {consequence if is_active else 'No work depends on the row.'} "
        "The stored document is unchanged. Repair or delete it as docs/data-model.md describes.",
        channel="page" if is_active else "ticket",
        severity="critical" if is_active else "warning",
    )


def redirect_events(
    subject: Subject, incident_id: int, events: Iterable[Event]
) -> Iterator[tuple[Subject, Event]]:
    """Yield replacements for the events of `subject`, whose latest incident cannot be decoded.

    That incident may contain an operator's hold, so no new incident replaces it and no runbook runs. Each
    alert pages instead, since it is unknown whether the alert has paged before.
    """
    key = str(incident_id)
    for event in events:
        match event:
            case Alert(ends_at=None, silenced=False):
                report = SystemIncidentRaised(
                    title=f"{event.labels.get('alertname', 'An unnamed alert')} is firing on {subject.name}",
                    detail=f"Its runbook was not run, because incident {incident_id} cannot be decoded. "
                    f"Labels: {', '.join(f'{name}={value}' for name, value in sorted(event.labels.items()))}",
                    channel="page",
                    severity="critical",
                )
                yield build_subject("incidents", key, event.fingerprint), report
            case Alert(ends_at=float() | int()):
                yield (
                    build_subject("incidents", key, event.fingerprint),
                    SystemIncidentCleared("The alert has ended"),
                )
            case SystemIncidentRaised() | SystemIncidentCleared():
                yield build_subject("incidents", key, "report"), event
            case BaseCommand():
                raise RejectedError(
                    f"command rejected: incident {incident_id} on {subject.name} cannot be decoded; "
                    "repair or delete it as docs/data-model.md describes"
                )
            case _:
                pass
