"""Binds an operator command to the state that the operator saw.

An approval carries the version of its question. Any other command carries the version of its incident.
A command without a version applies to the current state.
"""

import hashlib
import shlex
from collections.abc import Iterable, Mapping

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.enums import ApprovalName, IncidentKind
from burnwarden.domain.incidents.model import Incident

NO_INCIDENT_VERSION = "none"


def compute_version(*state: object) -> str:
    return hashlib.sha256(repr(state).encode()).hexdigest()[:12]


def get_incident_version(incident: Incident | None) -> str:
    """Changes with each operator decision, each fault and each alert occurrence, but not with progress."""
    if incident is None:
        return NO_INCIDENT_VERSION
    cordon = incident.cordon
    occurrences = sorted((key, float(alert.since), alert.live) for key, alert in incident.alerts.items())
    return compute_version(
        incident.id,
        incident.closed_at is None,
        incident.command_count,
        cordon and (cordon.runbooks, cordon.lemon),
        occurrences,
    )


def check_incident_version(incident: Incident | None, version: str) -> None:
    if not version or version == get_incident_version(incident):
        return
    state = "the node has no incident" if incident is None else _describe_state(incident)
    raise RejectedError(f"nothing was done, because the state has changed since you saw it: {state}")


def _describe_state(incident: Incident) -> str:
    parts = [f"incident {incident.id} ({incident.title}) is {'closed' if incident.closed_at else 'open'}"]
    if incident.cordon and incident.cordon.held_by:
        parts.append(f"{incident.cordon.held_by} holds the node out")
    if incident.last_command:
        parts.append(f"the latest command is “{incident.last_command}”")
    firing_names = sorted({alert.name for alert in incident.alerts.values() if alert.live})
    parts.append(f"firing alerts: {', '.join(firing_names[:5]) or 'none'}")
    return f"{'; '.join(parts)}. Run `burnwarden incident show {incident.id}` and decide again"


def update_questions(incident: Incident, questions: Mapping[str, str], now: float) -> None:
    """Gives each new or reworded question a higher version: the time in milliseconds at which it was asked.

    Versions of different incidents are therefore comparable, and one number can bind an approval of many.
    """
    for name, question in questions.items():
        if incident.pending_approvals.get(name) != question:
            previous_version = incident.question_versions.get(name, 0)
            incident.question_versions[name] = max(int(now * 1000), previous_version + 1)
    incident.pending_approvals = dict(questions)


def get_question_version(incident: Incident, name: str) -> str:
    return str(incident.question_versions.get(name, 0))


def check_question_version(incident: Incident, name: str, version: str) -> None:
    if not version or (
        name in incident.pending_approvals and version == get_question_version(incident, name)
    ):
        return
    commands = zip(incident.pending_approvals.values(), format_approve_commands(incident), strict=False)
    questions = " ".join(f"“{question}” To approve: `{command}`" for question, command in commands)
    raise RejectedError(
        f"nothing was done, because the question has changed since you saw it. "
        f"Incident {incident.id} now has these pending approvals: {questions or 'nothing'}"
    )


def get_aggregate_version(members: Iterable[Incident], name: str) -> int:
    """The version of the latest question `name` among `members`."""
    return max(
        (member.question_versions.get(name, 0) for member in members if name in member.pending_approvals),
        default=0,
    )


def format_approve_command(incident_id: int, name: str, version: object) -> str:
    return f"burnwarden incident approve {incident_id} --ask {shlex.quote(name)} --version {version}"


def format_approve_commands(incident: Incident, members: Iterable[Incident] = ()) -> list[str]:
    """One command for each open question. The incident of blocked cordons answers for its `members`."""
    if incident.kind == IncidentKind.BLOCKED:
        return [
            format_approve_command(
                incident.id, ApprovalName.CORDON, get_aggregate_version(members, ApprovalName.CORDON)
            )
        ]
    return [
        format_approve_command(incident.id, name, get_question_version(incident, name))
        for name in incident.pending_approvals
    ]
