"""Decides when a cordoned node returns to service.

Resolved alerts do not prove health, so a release needs a health verification, an approval, or both.
"""

from collections.abc import Iterable

from burnwarden.domain.incidents import cordons, lemons, nodes
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import RETRY_HINT, Decision
from burnwarden.domain.incidents.enums import (
    ActionKind,
    ApprovalName,
    CordonPhase,
    EscalationName,
    ResultState,
)
from burnwarden.domain.incidents.events import ActionFinished, HealthObserved
from burnwarden.domain.incidents.model import SYSTEM, Action, Cordon, HealthVerification, Incident
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.repairs import evidence
from burnwarden.domain.repairs.model import RepairStage
from burnwarden.domain.runbooks.model import Release, Runbook, RunbookSet
from burnwarden.domain.units import format_duration

_MAX_MISSED_CHECKS = 3  # a longer gap in the health data starts the soak again
_REMINDER_INTERVAL_FACTOR = 7  # for a node that is acknowledged or held


def list_health_rules(cordon: Cordon, runbooks: RunbookSet) -> list[Release]:
    if cordon.rollout or cordon.drill:
        return [evidence.DEFAULT_HEALTH_RULE]
    return [
        runbook.release
        for name in cordon.runbooks
        if (runbook := runbooks.get(name)) and runbook.release.health
    ]


def get_current_verification(incident: Incident, action: Action) -> HealthVerification | None:
    """Return the verification that `action` executes. It is required until the uncordon is written."""
    cordon = incident.cordon
    verification = (
        cordon.verification
        if cordon and cordon.phase in (CordonPhase.CORDONED, CordonPhase.RELEASING)
        else None
    )
    return verification if verification and str(verification.sequence_number) == action.topic else None


def apply_health_observation(decision: Decision, event: HealthObserved) -> None:
    cordon = decision.incident.cordon
    if (
        cordon is None
        or (verification := cordon.verification) is None
        or verification.sequence_number != event.sequence_number
    ):
        return
    if not event.healthy:
        if verification.healthy_since is not None or verification.checked_at is None:
            decision.add_timeline_entry("health", f"The health check did not pass: {event.detail}")
        verification.healthy_since, verification.complete = None, False
    elif verification.healthy_since is None or not _is_fresh(decision.context, verification):
        verification.healthy_since, verification.complete = decision.now, False
        soak = f"; it must stay healthy for {format_duration(verification.soak)}" if verification.soak else ""
        decision.add_timeline_entry("health", f"Healthy ({event.detail}){soak}")
        if cordon.outage:
            cordon.outage.repaired_at = decision.now
            decision.record_period(cordon.outage)
    verification.checked_at, verification.detail = decision.now, event.detail


def _is_fresh(context: DecisionContext, verification: HealthVerification) -> bool:
    max_age = _MAX_MISSED_CHECKS * context.policy.releases.check_every + 5
    return verification.checked_at is not None and context.now - verification.checked_at <= max_age


def reconcile_release(decision: Decision, planned_work: str) -> None:
    """Advance the release of a node in the phase `CORDONED`."""
    incident, cordon = decision.incident, decision.incident.cordon
    assert cordon is not None
    if cordon.released_by:
        if incident.active_task is None:  # even an operator's release waits for a task that may be running
            _start_uncordon(decision, _describe_ordered_release(cordon))
        return
    if not cordon.drill:
        _send_idle_reminder(decision, cordon)
    if incident.is_repairing:
        is_checking = incident.repairs[-1].stage == RepairStage.HEALTH_CHECK and not cordon.held_by
        if is_checking and (cordon.drill or not has_firing_fault(incident, decision.context.runbooks)):
            _start_verification(decision, cordon)
        else:
            cordon.verification = None
        return
    if cordon.drill:
        return
    if has_firing_fault(incident, decision.context.runbooks):
        _restart_verification(decision, cordon, planned_work)
        decision.add_wait_reason("its alerts to end")
    elif cordon.held_by:
        decision.add_wait_reason(f"{cordon.held_by} to release it")
    elif not _check_release_conditions(decision, cordon):
        return
    elif planned_work or decision.context.controls.paused_by or decision.context.policy.dry_run:
        decision.schedule_recheck(
            planned_work
            or ("the end of the dry run" if decision.context.policy.dry_run else "node actions to resume")
        )
    elif incident.group and not decision.group_ready:
        decision.add_wait_reason(
            f"the other nodes of incident {incident.group} to be ready for release, or held by an operator"
        )
    else:
        _release_verified_node(decision)


def _describe_ordered_release(cordon: Cordon) -> str:
    if cordon.released_by != SYSTEM:
        return f"Released by {cordon.released_by}"
    return f"Rollout {cordon.rollout} stopped before the task" if cordon.rollout else "The drill is over"


def _restart_verification(decision: Decision, cordon: Cordon, planned_work: str) -> None:
    """Restart the soak because an alert is firing. A relapse also doubles the soak."""
    incident = decision.incident
    if cordon.verification is None:
        return
    assert incident.node is not None
    faults = {
        alert.runbook: runbook.fault if (runbook := decision.context.runbooks.get(alert.runbook)) else None
        for alert in incident.alerts.values()
        if alert.live
    }
    recurring_runbooks = faults.keys() & cordon.runbooks
    outages = {name for name, fault in faults.items() if fault and fault.during_planned_work == "expected"}
    # A repair reboots the node. Its outage is a relapse only if the node was cordoned for that same outage.
    is_explained = bool(planned_work) or nodes.has_rebooted_recently(incident.node, decision.now)
    if recurring_runbooks - outages or (recurring_runbooks & set(cordon.runbooks[:1]) and not is_explained):
        cordon.relapses += 1
        cordon.reboot_excuses_relapse = recurring_runbooks <= outages
        decision.add_timeline_entry("health", "The fault has recurred, so the next soak is twice as long")
    cordon.verification, decision.reschedule_now = None, True
    if not all(fault and fault.is_plain_outage for fault in faults.values()):
        incident.approvals.pop(ApprovalName.RELEASE, None)
    if cordon.outage:
        cordon.outage.repaired_at = None
        decision.record_period(cordon.outage)


def _list_uncured_runbooks(decision: Decision, cordon: Cordon) -> list[Runbook]:
    """Return the cordon's runbooks, except those whose faults a tested repair has cured."""
    cured_names = evidence.list_cured_runbooks(decision.incident)
    runbooks = (decision.context.runbooks.get(name) for name in cordon.runbooks if name not in cured_names)
    return [runbook for runbook in runbooks if runbook]


def _start_verification(decision: Decision, cordon: Cordon) -> HealthVerification:
    """Return the cordon's verification, after starting it and its health checks if necessary."""
    if (verification := cordon.verification) is None:
        verification = cordon.verification = HealthVerification(
            sequence_number=decision.allocate_sequence_number(),
            since=decision.now,
            soak=_compute_soak_seconds(decision, cordon, _list_uncured_runbooks(decision, cordon)),
            load_test=(evidence.has_passed_load_test(decision.incident) and not cordon.failed_load_test)
            or None,
        )
    if needs_health_query(cordon, decision.context) and not verification.checking:
        verification.checking = True
        decision.add_action(
            ActionKind.VERIFY,
            "Every alert has ended; checking the node's health",
            topic=str(verification.sequence_number),
        )
    return verification


def _check_release_conditions(decision: Decision, cordon: Cordon) -> bool:
    """Whether the soak, the load test and the approval that the cordon requires are all complete."""
    runbooks = [decision.context.runbooks.get(name) for name in cordon.runbooks]
    verification = _start_verification(decision, cordon)
    is_healthy = not needs_health_query(cordon, decision.context) or _has_soaked(decision, verification)
    needs_test = cordon.failed_load_test or any(runbook and runbook.release.load_test for runbook in runbooks)
    is_tested = verification.load_test is True or not needs_test
    if not is_tested:
        decision.add_wait_reason("a load test to pass")
    approval_reason = _get_approval_reason(decision, cordon, runbooks)
    approved = not approval_reason or decision.request_approval(
        ApprovalName.RELEASE, f"Return {decision.incident.subject} to service? {approval_reason}."
    )
    if approved is False:
        cordon.held_by = decision.incident.approvals.pop(ApprovalName.RELEASE).by
    verification.complete = bool(is_healthy and is_tested and approved)
    return verification.complete


def _compute_soak_seconds(decision: Decision, cordon: Cordon, runbooks: list[Runbook]) -> float:
    assert decision.incident.node is not None
    base_seconds = max((float(runbook.release.soak) for runbook in runbooks), default=0.0)
    earlier_strike_count = len(lemons.list_earlier_strikes(decision.incident.node))
    return max(
        base_seconds,
        min(
            base_seconds * 2.0 ** min(cordon.relapses + earlier_strike_count, 32),
            float(decision.context.policy.releases.max_soak),
        ),
    )


def _has_soaked(decision: Decision, verification: HealthVerification) -> bool:
    if (
        verification.healthy_since is None
        or verification.checked_at is None
        or not _is_fresh(decision.context, verification)
    ):
        decision.add_wait_reason(f"fresh, healthy data ({verification.detail or 'none yet'})")
        return False
    if verification.checked_at - verification.healthy_since < verification.soak:
        decision.add_wait_reason(f"the end of its {format_duration(verification.soak)} soak")
        return False
    return True


def _get_approval_reason(decision: Decision, cordon: Cordon, runbooks: list[Runbook | None]) -> str:
    if cordon.lemon:
        return "It is a lemon: it has failed repeatedly"
    if cordon.requested_by:
        return f"{cordon.requested_by} cordoned it"
    if reason := evidence.get_approval_reason(decision):
        return reason
    if (
        cordon.rollout
        and (repair := decision.incident.current_repair)
        and repair.stage == RepairStage.SUCCEEDED
    ):
        return ""
    if cordon.hardware and not _is_hardware_cured(decision, cordon):
        return "It had a hardware fault"
    if not runbooks or not all(runbook and runbook.release.health for runbook in runbooks):
        return "It has no health query"
    return "" if decision.context.can_verify else "No Prometheus is configured to verify its health"


def _is_hardware_cured(decision: Decision, cordon: Cordon) -> bool:
    return bool(evidence.list_cured_runbooks(decision.incident)) and not any(
        runbook.fault and runbook.fault.hardware for runbook in _list_uncured_runbooks(decision, cordon)
    )


def is_ready(incident: Incident) -> bool:
    cordon = incident.cordon
    return bool(
        cordon
        and cordon.phase == CordonPhase.CORDONED
        and cordon.verification
        and cordon.verification.complete
    )


def is_group_ready(members: Iterable[Incident]) -> bool:
    """Whether all cordoned `members` can be released. A held node does not delay the others."""
    cordoned_members = list(filter(_counts_for_group, members))
    return bool(cordoned_members) and all(map(is_ready, cordoned_members))


def delays_group(member: Incident) -> bool:
    return _counts_for_group(member) and not is_ready(member)


def _counts_for_group(member: Incident) -> bool:
    cordon = member.cordon
    return bool(
        cordon and cordon.phase in (CordonPhase.CORDONING, CordonPhase.CORDONED) and not cordon.held_by
    )


def _release_verified_node(decision: Decision) -> None:
    cordon = decision.incident.cordon
    assert cordon is not None and cordon.verification is not None
    repair = decision.incident.current_repair
    is_repaired = repair and repair.stage == RepairStage.SUCCEEDED and repair.rung
    reasons = [f"Task {repair.rung} succeeded" if repair and is_repaired else "Every alert has ended"]
    if (healthy_since := cordon.verification.healthy_since) is not None:
        duration = format_duration(decision.now - healthy_since)
        reasons.append(f"healthy for {duration}" if cordon.verification.soak else "health check passed")
    if cordon.verification.load_test:
        reasons.append("load test passed")
    if approval := decision.incident.approvals.get(ApprovalName.RELEASE):
        reasons.append(f"approved by {approval.by}")
    _start_uncordon(decision, ", ".join(reasons))


def _start_uncordon(decision: Decision, reason: str) -> None:
    cordons.set_phase(decision, CordonPhase.RELEASING)
    decision.add_action(ActionKind.UNCORDON, reason)


def is_still_required(incident: Incident, node: Node, context: DecisionContext) -> bool:
    """Evaluated just before each attempt to write an uncordon."""
    cordon = incident.cordon
    if cordon is None or cordon.phase != CordonPhase.RELEASING or _is_faulty_again(incident, cordon):
        return False
    if incident.is_repairing:
        return False
    if cordon.released_by:
        return True
    if context.controls.paused_by or node.planned_work or has_firing_fault(incident, context.runbooks):
        return False
    if (verification := cordon.verification) is None or not verification.complete:
        return False
    return not needs_health_query(cordon, context) or (node.ready and _is_fresh(context, verification))


def needs_health_query(cordon: Cordon, context: DecisionContext) -> bool:
    return context.can_verify and bool(list_health_rules(cordon, context.runbooks))


def get_evidence_to_confirm(incident: Incident, context: DecisionContext) -> HealthVerification | None:
    """Return the verification that a health query must confirm before the uncordon, if there is one."""
    cordon = incident.cordon
    return (
        cordon.verification
        if cordon and not cordon.released_by and needs_health_query(cordon, context)
        else None
    )


def has_firing_fault(incident: Incident, runbooks: RunbookSet) -> bool:
    """An upgrade or a runbook edit can leave alerts that are not faults in a node's incident."""
    cordon_runbooks = incident.cordon.runbooks if incident.cordon else ()
    return any(
        name in cordon_runbooks or (runbook := runbooks.get(name)) is None or runbook.acts_on_node
        for name in {alert.runbook for alert in incident.alerts.values() if alert.live}
    )


def _is_faulty_again(incident: Incident, cordon: Cordon) -> bool:
    firing = any(alert.live and alert.runbook in cordon.runbooks for alert in incident.alerts.values())
    return firing or bool(cordon.held_by)


def apply_release_result(decision: Decision, event: ActionFinished) -> None:
    incident, cordon = decision.incident, decision.incident.cordon
    if cordon is None or cordon.phase != CordonPhase.RELEASING:
        return
    if event.state == ResultState.FAILED:
        decision.escalate_problem(
            EscalationName.RELEASE,
            f"The release failed, and the node is still cordoned: {event.detail}. {RETRY_HINT}",
        )
    elif event.owns_cordon:
        cordon.released_by, cordon.verification, decision.reschedule_now = "", None, True
        incident.escalations.pop(EscalationName.RELEASE, None)
        cordons.set_phase(decision, CordonPhase.CORDONED)
    elif _is_faulty_again(incident, cordon):
        cordons.request_again(decision)
    else:
        is_overruled = cordon.released_by not in ("", SYSTEM) and any(
            alert.overridden_by == cordon.released_by and alert.ended_at is None
            for alert in incident.alerts.values()
        )
        message = (
            f"Back in service. {event.action.reason}" if event.state == ResultState.DONE else event.detail
        )
        cordons.finish_cordon(decision, message, overruled_by=cordon.released_by if is_overruled else "")


def _send_idle_reminder(decision: Decision, cordon: Cordon) -> None:
    operator = decision.incident.acknowledged_by or cordon.held_by
    interval = decision.context.policy.releases.chase_after * (_REMINDER_INTERVAL_FACTOR if operator else 1)
    if decision.now >= cordon.last_activity_at + interval:
        cordon.last_activity_at = decision.now
        ownership = f"{operator} is responsible for it" if operator else "nobody has acknowledged it"
        duration = format_duration(decision.now - cordon.since)
        message = (
            f"{decision.incident.subject} has been out for {duration}, and {ownership}. "
            f"Run `burnwarden node {decision.incident.subject}` to see what it waits for."
        )
        decision.incident.escalations[EscalationName.IDLE] = message
        decision.add_timeline_entry("chased", message)
        if (
            operator
            or decision.context.routes.choose_destinations("ticket")
            or not decision.context.routes.choose_destinations("page")
        ):
            decision.notify("ticket", message, grouping_key="idle")
        else:  # without a tracker, a contained fault may never have been reported to anyone
            decision.notify(
                "page", message, topic="page-idle", grouping_key="idle", cause=EscalationName.IDLE
            )
    decision.schedule_wakeup(cordon.last_activity_at + interval)
