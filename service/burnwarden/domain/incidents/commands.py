"""Applies operator commands to an incident. They override automation and are recorded in the timeline."""

from typing import assert_never

from burnwarden.domain.errors import ForbiddenError, RejectedError
from burnwarden.domain.incidents import alert_state, cordons, drains, events, lemons, nodes, versions
from burnwarden.domain.incidents.decision import DRY_RUN, Decision
from burnwarden.domain.incidents.enums import (
    AGGREGATE_KINDS,
    OWNED_PHASES,
    ActionKind,
    ApprovalName,
    CordonPhase,
    EscalationName,
    get_escalation_name,
)
from burnwarden.domain.incidents.model import Approval, Cordon
from burnwarden.domain.repairs import ladder, requests
from burnwarden.domain.runbooks.model import DEFAULT_DRAIN_DEADLINE


def apply_command(decision: Decision, command: events.Command) -> None:
    incident = decision.incident
    if incident.closed_at is not None and not isinstance(
        command,
        events.CommentCommand | events.AcknowledgeCommand | events.MarkRepairedCommand | events.RetryCommand,
    ):
        raise RejectedError(f"incident {incident.id} is closed")
    if not isinstance(command, events.ApprovalCommand):
        versions.check_incident_version(incident, command.version)
    match command:
        case events.AcknowledgeCommand():
            incident.acknowledged_by = command.by
            decision.update_notifications(_record_command(decision, command, "acknowledged", "Acknowledged"))
        case events.CommentCommand():
            decision.add_timeline_entry("comment", command.reason, command.by)
            decision.update_notifications(f"{command.by}: {command.reason}")
        case events.ApprovalCommand():
            _apply_approval(decision, command)
        case events.CloseCommand():
            _close_incident(decision, command)
        case events.RetryCommand():
            _retry_action(decision, command)
        case events.RunTaskCommand():
            _run_task(decision, command)
        case events.CordonCommand():
            _cordon_node(decision, command)
        case events.ReleaseCommand():
            _release_node(decision, command)
        case events.MarkRepairedCommand():
            _mark_repaired(decision, command)
        case events.LoadTestCommand():
            _record_load_test(decision, command)
        case _:
            assert_never(command)
    if incident.cordon:
        incident.cordon.last_activity_at = decision.now
        incident.escalations.pop(EscalationName.IDLE, None)


def _record_command(decision: Decision, command: events.Command, kind: str, description: str) -> str:
    reason_suffix = f": {command.reason}" if command.reason else ""
    decision.add_timeline_entry(kind, f"{description}{reason_suffix}", command.by)
    message = f"{description} by {command.by}{reason_suffix}"
    if not isinstance(command, events.AcknowledgeCommand):
        decision.incident.command_count += 1
        decision.incident.last_command = message[:500]
    return message


def _apply_approval(decision: Decision, command: events.ApprovalCommand) -> None:
    incident = decision.incident
    versions.check_question_version(
        incident, command.ask or next(iter(incident.pending_approvals), ""), command.version
    )
    if command.ask and command.ask not in incident.pending_approvals:
        pending_names = ", ".join(incident.pending_approvals) or "nothing"
        raise RejectedError(
            f"incident {incident.id} has no pending approval {command.ask!r}; pending: {pending_names}"
        )
    if not incident.pending_approvals:
        raise RejectedError(
            f"nothing in incident {incident.id} waits for approval; "
            f"`burnwarden incident {incident.id}` shows its state"
        )
    # Eviction kills jobs, so one command never approves several requests implicitly.
    if not command.ask and len(incident.pending_approvals) > 1:
        raise RejectedError(
            f"incident {incident.id} has pending approvals {' and '.join(incident.pending_approvals)}: "
            "name one with --ask"
        )
    name = command.ask or next(iter(incident.pending_approvals))
    if name == ApprovalName.CORDON and command.approved and not command.override_guards:
        raise ForbiddenError(
            f"approving “{incident.pending_approvals[name]}” overrides the guards, which needs the admin role"
        )
    incident.approvals[name] = Approval(approved=command.approved, by=command.by)
    outcome = "Approved" if command.approved else "Rejected"
    decision.update_notifications(
        _record_command(decision, command, outcome.lower(), f"{outcome} “{incident.pending_approvals[name]}”")
    )


def _close_incident(decision: Decision, command: events.CloseCommand) -> None:
    incident = decision.incident
    if incident.kind in AGGREGATE_KINDS:
        raise RejectedError(f"incident {incident.id} closes when the incidents that it lists have closed")
    if incident.cordon and incident.cordon.phase in OWNED_PHASES:
        raise RejectedError(
            f"{incident.subject} is cordoned by this incident: release the node instead, with "
            f"`burnwarden node release {incident.subject}`"
        )
    if (run := incident.active_task) and run.started_at is not None:
        raise RejectedError(
            f"task {run.task} may still be running on {incident.subject}: wait for it to end; "
            "`burnwarden task list` shows its state"
        )
    alert_state.override_firing_alerts(decision, command.by)
    message = _record_command(decision, command, "closed", "Closed")
    if incident.cordon:
        cordons.finish_cordon(decision, message)
    ladder.cancel_repair(decision, message)
    decision.close_incident(message)


def _retry_action(decision: Decision, command: events.RetryCommand) -> None:
    incident, kind = decision.incident, command.action.kind
    _record_command(decision, command, "retried", f"Retried the {kind}")
    if kind != ActionKind.CORDON:
        incident.escalations.pop(get_escalation_name(kind), None)
        decision.actions.append(command.action)
    elif incident.cordon and incident.cordon.phase == CordonPhase.FAILED:
        # The failed cordon released its reservation, so the guards must admit it again.
        incident.escalations.pop(EscalationName.CORDON, None)
        cordons.request_again(decision)


def _cordon_node(decision: Decision, command: events.CordonCommand) -> None:
    incident, facts = decision.incident, decision.incident.node
    assert facts is not None
    node = nodes.identify_node(decision)
    if facts.problem or node is None or decision.context.policy.dry_run:
        problem = (
            DRY_RUN
            if decision.context.policy.dry_run
            else facts.problem or "the nodes have not been listed yet"
        )
        raise RejectedError(f"cannot cordon {incident.subject}: {problem}")
    if incident.cordon and incident.cordon.phase == CordonPhase.RELEASING and not command.hold:
        raise RejectedError(f"{node.name} is being released: hold it, or retry in a moment")
    if command.drain and node.cordoned and node.owner is None:
        raise RejectedError(f"cannot drain {node.name}: {node.cordoned_by or 'someone else'} has it cordoned")
    reason = _record_command(
        decision, command, "held" if command.hold else "cordoned", "Held out" if command.hold else "Taken out"
    )
    if (cordon := incident.cordon) is None:
        cordon = incident.cordon = Cordon(
            phase=CordonPhase.REQUESTED, since=decision.now, reason=reason, cause="manual"
        )
    elif cordon.phase in (CordonPhase.BLOCKED, CordonPhase.FAILED, CordonPhase.UNCORDONED):
        cordons.request_again(decision)
    cordons.convert_drill_cordon(decision, reason, "manual")
    cordon.requested_by, cordon.released_by = command.by, ""
    if command.hold:
        cordon.held_by, cordon.verification = command.by, None
        if repair := incident.current_repair:
            repair.ignores_hold = False
    incident.approvals.pop(ApprovalName.RELEASE, None)
    incident.title = incident.title or f"{incident.subject}: {reason}"[:300]
    decision.update_notifications(reason)
    if command.drain:
        deadline = DEFAULT_DRAIN_DEADLINE
        drains.start_drain(
            decision, evict=command.drain == "evict", deadline=deadline, reason=reason, is_authorized=True
        )


def _run_task(decision: Decision, command: events.RunTaskCommand) -> None:
    requests.check_task_request(decision, command.task)
    cordon = decision.incident.cordon
    if cordon is None or cordon.phase not in OWNED_PHASES or cordon.drill or cordon.rollout:
        _cordon_node(decision, command)
    reason = _record_command(decision, command, "task", f"Requested task {command.task}")
    requests.start_operator_task(decision, command, reason)


def _release_node(decision: Decision, command: events.ReleaseCommand) -> None:
    incident, cordon = decision.incident, decision.incident.cordon
    if cordon is None:
        raise RejectedError(f"{incident.subject} is not cordoned by Burnwarden")
    if cordon.phase == CordonPhase.EXTERNAL and not cordon.requested_by:
        raise RejectedError(
            f"someone else has {incident.subject} cordoned, and only they can uncordon it. "
            f"To clear its fault, run `burnwarden incident close {incident.id}`"
        )
    if cordon.phase == CordonPhase.CORDONED and decision.context.policy.dry_run:
        raise RejectedError(f"cannot release {incident.subject}: {DRY_RUN}")
    message = _record_command(decision, command, "released", "Released")
    alert_state.override_firing_alerts(decision, command.by)
    cordon.released_by, cordon.held_by = command.by, ""
    if cordon.phase == CordonPhase.RELEASING and EscalationName.RELEASE in incident.escalations:
        del incident.escalations[EscalationName.RELEASE]
        cordons.set_phase(decision, CordonPhase.CORDONED)
    elif cordon.phase not in OWNED_PHASES:
        cordons.finish_cordon(decision, message)


def _mark_repaired(decision: Decision, command: events.MarkRepairedCommand) -> None:
    incident = decision.incident
    lemons.clear_strikes(decision, all_strikes=True)
    message = _record_command(decision, command, "repaired", "Marked repaired (strikes cleared)")
    decision.update_notifications(message)
    ladder.cancel_repair(decision, message)
    incident.escalations.pop(EscalationName.REPAIR_FAILED, None)
    if incident.node and incident.node.repairs:
        incident.node.repairs.attempt_times, incident.node.repairs.repaired_at_by_runbook = [], {}
    if incident.cordon and incident.cordon.phase == CordonPhase.UNCORDONED:
        cordons.finish_cordon(decision, message)
    elif cordon := incident.cordon:
        cordon.relapses, cordon.verification, cordon.failed_load_test = 0, None, False
        if not cordon.is_explicitly_held:
            cordon.held_by = ""
        incident.approvals[ApprovalName.RELEASE] = Approval(approved=True, by=command.by)
        decision.reschedule_now = True


def _record_load_test(decision: Decision, command: events.LoadTestCommand) -> None:
    cordon = decision.incident.cordon
    if cordon is None or cordon.verification is None:
        raise RejectedError(
            f"a load test counts only while {decision.incident.subject} is cordoned and its alerts have ended"
        )
    cordon.verification.load_test, cordon.failed_load_test = command.passed, not command.passed
    if not command.passed:
        cordon.verification.healthy_since, cordon.verification.complete = None, False
    decision.update_notifications(
        _record_command(
            decision, command, "load-test", f"Load test reported {'passed' if command.passed else 'failed'}"
        )
    )
