"""The pure decision function: it applies events to an incident and returns the resulting actions.

Each event first updates the incident's state. `_reconcile_incident` then derives whatever that state
requires: runbook steps, the release, the drain, timers and closing. The caller stores each `Decision`.
"""

from collections.abc import Iterable
from copy import copy, deepcopy
from operator import attrgetter

from burnwarden.domain.alerts import Alert
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import (
    alert_state,
    commands,
    cordons,
    drains,
    events,
    lemons,
    nodes,
    registrations,
    releases,
    stages,
    system_incidents,
    versions,
)
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import RETRY_HINT, Decision
from burnwarden.domain.incidents.enums import (
    ActionKind,
    CordonPhase,
    IncidentKind,
    ResultState,
    get_escalation_name,
)
from burnwarden.domain.incidents.events import Event
from burnwarden.domain.incidents.model import SYSTEM, Cordon, Incident, NodeFacts
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.repairs import drills, evidence, ladder, requests, runs
from burnwarden.domain.steps import expiry, runner

_ACTION_DESCRIPTIONS = {
    ActionKind.UNCORDON: "release",
    ActionKind.REPAIR: "task request",
    ActionKind.VERIFY: "health check",
    ActionKind.REMOVE_MARKS: "removal of Burnwarden's marks from the node",
}


def decide_subject(
    subject: Subject, latest: Incident | None, new_events: Iterable[Event], context: DecisionContext
) -> list[Decision]:
    """Modify `latest` in place. Return its decision, and one for each new incident that follows it."""
    decisions = [] if latest is None else [_start_decision(latest, context)]
    new_events = list(new_events)
    alerts = [event for event in new_events if isinstance(event, Alert)]
    if len(alerts) == len(new_events) > 1:
        new_events = [*sorted(alerts, key=attrgetter("starts_at"))]  # earlier occurrences first
    if decisions:
        alert_state.end_superseded_alerts(decisions[0], alerts)
    for event in new_events:
        if latest is not None and _is_replacing_unprocessed_alert(latest, event, context):
            _reconcile_incident(decisions[-1])
        if latest is None or latest.closed_at is not None:
            if _should_open_incident(latest, event, context):
                if decisions:
                    _reconcile_incident(decisions[-1])
                    decisions[-1].superseded = True
                latest = _open_incident(subject, latest, context)
                decisions.append(Decision(latest, context))
            elif latest is None:
                if isinstance(event, events.BaseCommand):
                    raise RejectedError(f"there is no incident on {subject.name}")
                continue
        _apply_event(decisions[-1], event)
    if decisions:
        _reconcile_incident(decisions[-1])
    return decisions


def apply_events(incident: Incident, new_events: Iterable[Event], context: DecisionContext) -> Decision:
    """Apply events that are addressed to `incident`, and so cannot open another incident."""
    decision = _start_decision(incident, context)
    for event in new_events:
        _apply_event(decision, event)
    _reconcile_incident(decision)
    return decision


def _start_decision(incident: Incident, context: DecisionContext) -> Decision:
    decision = Decision(incident, context)
    for notification in incident.open_notifications:
        notification.destination = context.routes.renamed.get(
            notification.destination, notification.destination
        )
    if incident.cluster is None:
        incident.cluster = context.policy.cluster.value
    if incident.dry_run and not context.policy.dry_run and incident.closed_at is None:
        decision.add_timeline_entry("armed", "The dry run has ended, so its steps are now executed")
        incident.dry_run, incident.steps, incident.escalations, incident.pending_approvals = False, [], {}, {}
        if incident.cordon:
            incident.cordon.lemon = False
    elif context.policy.dry_run and incident.closed_at is None:
        incident.dry_run = True
    return decision


def _is_replacing_unprocessed_alert(incident: Incident, event: Event, context: DecisionContext) -> bool:
    """Whether `event` would overwrite an occurrence whose steps have not been taken yet."""
    if not isinstance(event, Alert) or (record := incident.alerts.get(event.fingerprint)) is None:
        return False
    return record.awaits_steps and alert_state.is_new_occurrence(incident, event, context)


def _should_open_incident(latest: Incident | None, event: Event, context: DecisionContext) -> bool:
    if isinstance(event, Alert):
        return not event.silenced and (
            latest is None or alert_state.is_new_occurrence(latest, event, context)
        )
    if isinstance(event, events.NodeObserved):
        owns_cordon = event.node is not None and event.node.owner is not None
        return owns_cordon and event.since is None and not context.policy.dry_run
    if isinstance(event, events.JobFailureAttributed):
        return latest is None or not lemons.is_failure_explained(latest, event.at)
    return isinstance(
        event,
        events.SystemIncidentRaised
        | events.MachineFaultInherited
        | events.CordonCommand
        | events.DrillCordonRequested
        | events.RolloutStepRequested,
    )


def _open_incident(subject: Subject, previous: Incident | None, context: DecisionContext) -> Incident:
    incident = Incident(
        key=subject.key,
        kind=subject.kind,
        subject=subject.name,
        opened_at=context.now,
        dry_run=context.policy.dry_run,
        cluster=context.policy.cluster.value,
    )
    if subject.kind == IncidentKind.NODE:
        incident.node = NodeFacts(other_cluster=subject.namespace)
    if previous is None:
        return incident
    # The new incident inherits the firing alerts, so the closed one must record them as ended.
    incident.alerts = {
        key: copy(record) for key, record in alert_state.list_inherited_alerts(previous, context).items()
    }
    for record in previous.alerts.values():
        if record.ended_at is None:
            record.ends_at = record.ended_at = context.now
    if incident.node and previous.node:
        node = context.fleet.nodes.get(subject.name) if context.fleet else None
        if node is None or previous.node.is_same_machine(node):
            incident.node.strikes = list(previous.node.strikes)
            incident.node.repairs = deepcopy(previous.node.repairs)
    return incident


def _apply_event(decision: Decision, event: Event) -> None:
    incident = decision.incident
    match event:
        case Alert():
            # A closed incident only records resolutions, and copies of the alerts that it contains.
            if incident.closed_at is None or not alert_state.is_new_occurrence(
                incident, event, decision.context
            ):
                alert_state.apply_alert(decision, event)
        case events.BaseCommand():
            commands.apply_command(decision, event)
        case events.AlertsMissing():
            alert_state.apply_missing_alerts(decision, event)
        case events.AlertsExpired():
            alert_state.apply_expired_alerts(decision, event)
        case _:
            if incident.closed_at is None:
                _apply_to_open_incident(decision, event)


def _apply_to_open_incident(decision: Decision, event: events.OpenIncidentEvent) -> None:
    match event:
        case events.Tick():
            pass  # it only causes the reconciliation that follows every event
        case events.GuardDecision():
            cordons.apply_guard_decision(decision, event)
        case events.ActionFinished():
            _apply_action_result(decision, event)
        case events.ActionStalled():
            kind = event.action.kind
            description = _ACTION_DESCRIPTIONS.get(kind, kind)
            message = (
                f"The {description} keeps failing, and is still being retried: {event.error}. "
                "Run `burnwarden doctor` to check the connections and permissions."
            )
            decision.escalate_problem(get_escalation_name(kind), message)
        case events.NodeObserved():
            nodes.apply_node_observation(decision, event)
        case events.MachineRenamed():
            registrations.apply_rename(decision, event.new_name)
        case events.MachineFaultInherited():
            registrations.inherit_fault(decision, event.fault)
        case events.DrainObserved():
            drains.apply_drain_observation(decision, event)
        case events.HealthObserved():
            releases.apply_health_observation(decision, event)
        case events.Grouped():
            cordons.join_group(decision, event)
        case events.GroupReady():
            decision.group_ready = True
        case events.SystemIncidentRaised():
            system_incidents.apply_system_incident(decision, event)
        case events.MemberCountUpdated():
            system_incidents.apply_member_count(decision, event)
        case events.SystemIncidentCleared():
            decision.close_incident(event.reason)
        case events.JobFailureAttributed():
            lemons.apply_job_failure(decision, event)
        case events.DrillCordonRequested():
            _request_drill_cordon(decision, event)
        case events.DrillEnded():
            _end_drill(decision, event.run)
        case events.RolloutStepRequested():
            requests.start_rollout_step(decision, event)
        case events.RolloutStepCancelled():
            requests.cancel_rollout_step(decision, event)
        case _:
            runs.apply_task_event(decision, event)


def _apply_action_result(decision: Decision, event: events.ActionFinished) -> None:
    kind = event.action.kind
    if kind == ActionKind.CORDON:
        cordons.apply_cordon_result(decision, event)
    elif kind == ActionKind.UNCORDON:
        releases.apply_release_result(decision, event)
    elif event.state == ResultState.FAILED:
        decision.escalate_problem(
            kind, f"The {_ACTION_DESCRIPTIONS.get(kind, kind)} failed: {event.detail}. {RETRY_HINT}"
        )
    else:
        decision.incident.escalations.pop(kind, None)


def _request_drill_cordon(decision: Decision, event: events.DrillCordonRequested) -> None:
    incident, run_id = decision.incident, event.run
    if not incident.title:
        incident.title, incident.drill = f"Drill {run_id} on {incident.subject}", run_id
    if incident.cordon is None:
        incident.cordon = Cordon(
            phase=CordonPhase.REQUESTED,
            since=decision.now,
            reason=f"Drill {run_id}",
            cause="drill",
            drill=run_id,
        )
        if event.starts_repair:
            drills.start_drill_repair(decision, run_id, event.task)


def _end_drill(decision: Decision, run_id: str) -> None:
    incident = decision.incident
    for record in incident.alerts.values():
        if record.drill == run_id and record.live:
            record.overridden_by = "its finished drill"
    decision.resolve_notifications(
        "The drill is over",
        [notification for notification in incident.open_notifications if notification.drill == run_id],
    )
    if incident.cordon and incident.cordon.drill == run_id and not drills.retain_unproven_canary(decision):
        incident.cordon.released_by = SYSTEM


def _reconcile_incident(decision: Decision) -> None:
    """Plan everything that the incident's state requires. The function is idempotent."""
    incident = decision.incident
    planned_work = outage_reason = ""
    if incident.closed_at is None:
        incident.due_at, incident.wait_reasons = None, []
        if incident.node is not None:
            planned_work = nodes.describe_planned_work(decision, nodes.identify_node(decision))
            if incident.cordon is not None:
                cordons.reconcile_cordon(decision)
            outage_reason = planned_work or evidence.describe_task_outage(decision)
        runner.run_due_steps(decision, outage_reason)
        if incident.repairs:
            _reconcile_repair(decision, planned_work)
        if incident.cordon is not None and incident.cordon.phase == CordonPhase.CORDONED:
            releases.reconcile_release(decision, planned_work)
            if incident.cordon.phase == CordonPhase.CORDONED:
                drains.reconcile_drain(decision)
        if incident.kind in (IncidentKind.ALERT, IncidentKind.NODE, IncidentKind.SLO):
            if not expiry.wait_for_flapping_alerts(decision) and not (
                incident.cordon or incident.active_task
            ):
                _close_if_alerts_ended(decision)
            if incident.closed_at is None:
                expiry.expire_steps(decision)
    elif any(alert.awaits_steps for alert in incident.alerts.values()):
        # A firing copy arrived after its resolution.
        runner.run_due_steps(decision, "")
        decision.resolve_notifications(incident.detail)
        incident.due_at, incident.wait_reasons = None, []
    if incident.node is not None and (incident.node.gpus or incident.node.faults):
        alert_state.track_faults(decision, planned=bool(outage_reason))
    if decision.approval_requests or incident.pending_approvals:
        versions.update_questions(incident, decision.approval_requests, decision.now)
    if incident.cordon is not None or decision.periods:
        stages.track_outage_time(decision)


def _reconcile_repair(decision: Decision, planned_work: str) -> None:
    """The end of a repair can unblock steps: a further fault's repair, or those of an unexplained outage."""
    incident = decision.incident
    was_repairing = incident.is_repairing
    ladder.reconcile_repair(decision)
    if was_repairing and not incident.is_repairing:
        runner.run_due_steps(decision, planned_work or evidence.describe_task_outage(decision))
        ladder.reconcile_repair(decision)
        incident.wait_reasons = list(dict.fromkeys(incident.wait_reasons))


def _close_if_alerts_ended(decision: Decision) -> None:
    for alert in decision.incident.alerts.values():
        if alert.live:
            return
    decision.close_incident(decision.incident.detail or "Every alert has ended")
