"""Tracks the drain of a cordoned node, which waits for its jobs or evicts them."""

from burnwarden.domain.incidents.context import FleetControls
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind, ApprovalName, CordonPhase, EscalationName
from burnwarden.domain.incidents.events import DrainObserved
from burnwarden.domain.incidents.model import Action, Drain, Incident
from burnwarden.domain.units import MINUTE, format_duration

_EVICTION_TIMEOUT_SECONDS = 10 * MINUTE  # for pods to terminate, before the drain counts as blocked
_REJECTED_EVICTION_TIMEOUT_SECONDS = (
    MINUTE  # a disruption budget often rejects only until a replacement is ready
)
_MAX_LISTED_ITEMS = 20
PAUSED_REASON = "node actions are paused"
BLOCKED_CORDONS_REASON = "the guards are blocking other cordons"


def start_drain(
    decision: Decision, *, evict: bool, deadline: float, reason: str, is_authorized: bool = False
) -> None:
    cordon = decision.incident.cordon
    assert cordon is not None
    if (drain := cordon.drain) is None or drain.done:
        drain = cordon.drain = Drain(
            sequence_number=decision.allocate_sequence_number(), deadline=decision.now + deadline
        )
        decision.add_action(ActionKind.DRAIN, reason, topic=str(drain.sequence_number))
    drain.deadline = min(drain.deadline, decision.now + deadline)
    if evict:
        drain.by_person |= is_authorized
        _start_eviction(decision, drain)


def _start_eviction(decision: Decision, drain: Drain) -> None:
    if not drain.evict:
        drain.evict, drain.escalated, decision.reschedule_now = True, False, True
        decision.incident.escalations.pop(EscalationName.DRAIN, None)


def get_current_drain(incident: Incident, action: Action) -> Drain | None:
    """Return the drain that `action` executes, or None if it has finished or been cancelled."""
    cordon = incident.cordon
    # A release can still be withdrawn, and nothing would start the drain again.
    drain = (
        cordon.drain
        if cordon
        and cordon.phase
        in (CordonPhase.REQUESTED, CordonPhase.CORDONING, CordonPhase.CORDONED, CordonPhase.RELEASING)
        else None
    )
    return drain if drain and not drain.done and str(drain.sequence_number) == action.topic else None


def apply_drain_observation(decision: Decision, event: DrainObserved) -> None:
    cordon = decision.incident.cordon
    if cordon is None or (drain := cordon.drain) is None or drain.sequence_number != event.sequence_number:
        return
    is_first_observation, drain.inspected = not drain.inspected, True
    drain.workloads, drain.blockers = event.workloads, event.blockers
    if event.evicted and drain.evicting_since is None:
        drain.evicting_since = decision.now
        if cordon.outage and cordon.outage.evicted_at is None:
            cordon.outage.evicted_at = decision.now
            decision.record_period(cordon.outage)
        _report_progress(decision, f"Evicting {_describe_workloads(drain)}")
    elif is_first_observation and drain.workloads and not drain.evict:
        _report_progress(
            decision,
            f"Waiting up to {format_duration(drain.deadline - decision.now)} for jobs to end. "
            f"Evicting would stop {_describe_workloads(drain)}",
        )
    if not event.workloads:
        drain.done = True
        decision.incident.escalations.pop(EscalationName.DRAIN, None)
        if cordon.outage and cordon.outage.drained_at is None:
            cordon.outage.drained_at = decision.now
            decision.record_period(cordon.outage)
        if not is_first_observation:
            _report_progress(decision, "The node is drained")


def reconcile_drain(decision: Decision) -> None:
    cordon = decision.incident.cordon
    assert cordon is not None
    if (drain := cordon.drain) is None or drain.done or not drain.inspected:
        return
    if not drain.evict and decision.request_approval(
        ApprovalName.EVICT, f"Evict {_describe_workloads(drain)}?", None
    ):
        del decision.incident.approvals[
            ApprovalName.EVICT
        ]  # it covers these jobs, and not those of a later drain
        drain.by_person = True
        _start_eviction(decision, drain)
    elif drain.evict and (blocked_reason := find_eviction_blocker(drain, decision.context.controls)):
        _request_eviction_approval(decision, drain, blocked_reason)
        return
    if not drain.evict:
        message = (
            f"The drain's deadline has passed, and eviction needs an approval: {_describe_workloads(drain)}"
        )
        is_urgent = any(alert.live for alert in decision.incident.alerts.values())
        _escalate_after_deadline(decision, drain, drain.deadline, message, is_urgent=is_urgent)
    elif drain.evicting_since is not None:
        timeout = _REJECTED_EVICTION_TIMEOUT_SECONDS if drain.blockers else _EVICTION_TIMEOUT_SECONDS
        blockers = "; ".join(drain.blockers[:_MAX_LISTED_ITEMS]) or _describe_workloads(drain)
        message = (
            f"The drain is blocked by {blockers}. "
            f"Run `burnwarden node {decision.incident.subject}` to list the remaining jobs."
        )
        _escalate_after_deadline(
            decision, drain, min(drain.evicting_since + timeout, drain.deadline), message, is_urgent=True
        )


def find_eviction_blocker(drain: Drain, controls: FleetControls) -> str:
    """Why an automatic eviction must wait, if it must. Evaluated before each attempt."""
    if drain.by_person:
        return ""
    if controls.paused_by:
        return PAUSED_REASON
    # The first attempt follows directly on the drain step, which has checked the guards.
    return BLOCKED_CORDONS_REASON if controls.has_blocked_cordons and drain.inspected else ""


def _request_eviction_approval(decision: Decision, drain: Drain, blocked_reason: str) -> None:
    if decision.request_approval(
        ApprovalName.EVICT, f"Evict {_describe_workloads(drain)}, although {blocked_reason}?", None
    ):
        del decision.incident.approvals[ApprovalName.EVICT]
        drain.by_person = decision.reschedule_now = True
    else:
        decision.schedule_recheck(f"the eviction, which is suspended while {blocked_reason}")


def _escalate_after_deadline(
    decision: Decision, drain: Drain, deadline: float, message: str, *, is_urgent: bool
) -> None:
    if decision.now < deadline:
        decision.add_wait_reason(
            f"{len(drain.workloads)} workload{'s' * (len(drain.workloads) != 1)} to end", deadline
        )
    elif not drain.escalated:
        drain.escalated = True
        decision.escalate_problem(EscalationName.DRAIN, message, "page" if is_urgent else "ticket")


def _describe_workloads(drain: Drain) -> str:
    workloads = sorted(drain.workloads, key=lambda workload: (-workload.gpus, workload.name))
    remainder = (
        f" and {len(workloads) - _MAX_LISTED_ITEMS} more" if len(workloads) > _MAX_LISTED_ITEMS else ""
    )
    listed = ", ".join(map(str, workloads[:_MAX_LISTED_ITEMS]))
    if len(workloads) == 1:
        return listed
    return f"{listed}{remainder}: {sum(workload.gpus for workload in workloads)} GPUs in all"


def _report_progress(decision: Decision, message: str) -> None:
    decision.add_timeline_entry("drain", message)
    decision.update_notifications(message)
