"""Counts a node's independent faults as strikes, at most one per incident, and detects lemons."""

from collections.abc import Iterable

from msgspec import structs

from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import EscalationName
from burnwarden.domain.incidents.events import JobFailureAttributed
from burnwarden.domain.incidents.model import Cordon, Incident, NodeFacts, Strike
from burnwarden.domain.units import HOUR, format_duration, format_timestamp


def add_strike(decision: Decision, cause: str, detail: str) -> None:
    facts = decision.incident.node
    assert facts is not None
    if facts.has_strike:
        _add_later_fault(facts, Strike(at=decision.now, cause=cause, detail=detail))
    if facts.has_strike or decision.incident.group:
        return
    window = decision.context.policy.lemons.window
    # A job failure shortly before the alert is the same fault, so it is not counted twice.
    facts.strikes = [
        strike
        for strike in facts.strikes
        if decision.now - strike.at < window and not _is_recent_job_failure(strike, decision.now)
    ]
    dropped_at = facts.strikes[-1].dropped_at if facts.strikes else None
    if dropped_at is not None and decision.now - dropped_at < HOUR:
        facts.strikes[-1] = structs.replace(facts.strikes[-1], dropped_at=None)
    else:
        facts.strikes.append(Strike(at=decision.now, cause=cause, detail=detail))
    facts.has_strike = True


def _add_later_fault(facts: NodeFacts, fault: Strike) -> None:
    """One failure often raises alerts of several causes, so each is recorded within a single strike."""
    if facts.strikes and fault.cause not in [strike.cause for strike in list_faults(facts.strikes[-1:])]:
        current = facts.strikes[-1]
        facts.strikes[-1] = structs.replace(current, later_faults=[*current.later_faults, fault])


def list_faults(strikes: Iterable[Strike]) -> list[Strike]:
    return [fault for strike in strikes for fault in (strike, *strike.later_faults)]


def mark_strike_uncontained(decision: Decision) -> None:
    """Mark the strike as ended without a cordon, so that a flapping fault is not counted repeatedly."""
    facts = decision.incident.node
    if facts and facts.has_strike and facts.strikes:
        facts.strikes[-1] = structs.replace(facts.strikes[-1], dropped_at=decision.now)


def list_earlier_strikes(facts: NodeFacts) -> list[Strike]:
    """The strikes from before this incident's own."""
    return facts.strikes[: len(facts.strikes) - facts.has_strike]


def _is_recent_job_failure(strike: Strike, now: float) -> bool:
    return strike.cause == "job" and now - strike.at < HOUR


def clear_strikes(decision: Decision, *, all_strikes: bool) -> None:
    """Remove this incident's strike, or all of the node's strikes if `all_strikes` is set."""
    incident, facts = decision.incident, decision.incident.node
    assert facts is not None
    facts.strikes = [] if all_strikes else list_earlier_strikes(facts)
    facts.has_strike = False
    incident.escalations.pop(EscalationName.LEMON, None)
    if incident.cordon:
        incident.cordon.lemon = False


def check_lemon(decision: Decision, cordon: Cordon) -> None:
    if not cordon.lemon and (strike_history := _describe_lemon_strikes(decision)):
        cordon.lemon = True
        decision.incident.title = f"{decision.incident.subject} is a lemon and needs repair"
        decision.escalate_problem(
            EscalationName.LEMON,
            "It stays cordoned until it is repaired. Then run "
            f"`burnwarden node repaired {decision.incident.subject}`. It has had {strike_history}",
            "ticket",
        )


def is_failure_explained(incident: Incident, failed_at: float) -> bool:
    """Whether a job failure at `failed_at` belongs to a fault that has a strike or a shared cause."""
    facts = incident.node
    is_counted = bool(incident.group or (facts and facts.has_strike))
    return is_counted and (incident.closed_at is None or failed_at <= incident.closed_at + HOUR)


def apply_job_failure(decision: Decision, event: JobFailureAttributed) -> None:
    """Count a strike. A job failure can open a repair ticket, but only an alert cordons a node."""
    incident = decision.incident
    message = f"Job {event.job} failed because of this node"
    decision.add_timeline_entry("job", message)
    if not incident.title:
        incident.title, incident.detail = f"Job {event.job} failed on {incident.subject}"[:300], message
    if not is_failure_explained(incident, event.at):
        add_strike(decision, "job", message)
        if incident.cordon is None and (strike_history := _describe_lemon_strikes(decision)):
            decision.notify(
                "ticket",
                f"{incident.subject} needs repair. "
                f"Then run `burnwarden node repaired {incident.subject}`. It has had {strike_history}",
                keep_open=True,
                grouping_key="lemon",
            )


def _describe_lemon_strikes(decision: Decision) -> str:
    """Describe the node's strikes if they make it a lemon. Otherwise return an empty string."""
    facts, lemons = decision.incident.node, decision.context.policy.lemons
    assert facts is not None
    if not facts.has_strike or len(facts.strikes) < lemons.strikes:
        return ""
    history = "".join(
        f"\n{format_timestamp(strike.at)}: {strike.detail}" for strike in list_faults(facts.strikes)
    )
    return f"{len(facts.strikes)} separate faults in {format_duration(lemons.window)}:{history}"
