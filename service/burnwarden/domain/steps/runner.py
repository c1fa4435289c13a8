"""Runs each alert group's runbook steps in order, once each, when their delays and conditions are met.

This module evaluates the keys that all steps share. `registry.py` supplies the rest for each kind.
"""

from burnwarden.domain.incidents import alert_groups, alert_state, nodes
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import CordonPhase, EscalationName
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.incidents.subjects import find_node_label
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.runbooks.model import Condition, Runbook, Step
from burnwarden.domain.steps.definition import GroupStep
from burnwarden.domain.steps.kinds import NODE_STEP_KINDS, StepKind
from burnwarden.domain.steps.registry import STEP_DEFINITIONS
from burnwarden.domain.units import format_duration

# The steps after a cordon wait this long for its result, so that a page can report it.
CORDON_OUTCOME_TIMEOUT_SECONDS = 10.0


def run_due_steps(decision: Decision, planned_work: str) -> None:
    """`planned_work` describes the planned work on the incident's node, if there is any."""
    is_any_suppressed = False
    for group, alerts in _group_active_alerts(decision).items():
        runbook = alert_state.get_runbook(decision, alerts[0])
        is_expected = runbook.is_expected_during_planned_work and runbook.steps
        if is_expected and _suppress_for_planned_work(decision, planned_work, alerts[0]):
            is_any_suppressed = True
        elif not _run_group_steps(decision, runbook, alerts, group):
            continue
        for alert in alerts:
            alert.awaits_steps = False
    if not is_any_suppressed:
        decision.incident.escalations.pop(EscalationName.STUCK_PLANNED_WORK, None)


def _group_active_alerts(decision: Decision) -> dict[str, list[AlertRecord]]:
    """Return the alerts whose steps may run, by alert group."""
    incident, cordon = decision.incident, decision.incident.cordon
    alerts_by_group: dict[str, list[AlertRecord]] = {}
    # A fault that keeps its node cordoned after its alert has ended still needs its drain and notifications.
    is_cordon_kept = cordon and (cordon.phase == CordonPhase.CORDONED or cordon.keeps_hardware_fault)
    cordon_runbooks = cordon.runbooks if cordon and is_cordon_kept else ()
    started_groups = {key.group for key in incident.step_keys} if cordon_runbooks else ()
    for alert in incident.alerts.values():
        if alert.overridden_by or alert.silenced:
            continue
        is_active = alert.ended_at is None or alert.awaits_steps
        if is_active or (alert.runbook in cordon_runbooks and alert.group in started_groups):
            alert_state.get_runbook(decision, alert)  # matches it again if its runbook was deleted
            alerts_by_group.setdefault(alert.group, []).append(alert)
    return alerts_by_group


def _suppress_for_planned_work(decision: Decision, planned_work: str, alert: AlertRecord) -> bool:
    """Return whether planned work on the node of `alert` explains it."""
    incident, context = decision.incident, decision.context
    controller = incident.node.controller if incident.node else ""
    if (incident.node is None or incident.closed_at is not None) and (node := _find_node(decision, alert)):
        window, controller = context.controls.find_active_window(node, decision.now), node.planned_work
        planned_work = f"maintenance window {window.id} ({window.reason})" if window else controller
    if planned_work and alert.live:
        decision.schedule_recheck(planned_work)
        # A window has an end time. A controller's label has none, and stays on a node if the work is stuck.
        timeout = context.policy.releases.chase_after
        if planned_work == controller and decision.now >= alert.since + timeout:
            message = (
                f"{alert_state.describe_alert(alert)} has fired for over {format_duration(timeout)} "
                f"during {planned_work}. Check whether that work is stuck."
            )
            decision.escalate_problem(EscalationName.STUCK_PLANNED_WORK, message, "ticket")
    elif planned_work and incident.cordon:
        decision.schedule_recheck(planned_work)
    return bool(planned_work)


def _find_node(decision: Decision, alert: AlertRecord) -> Node | None:
    context, cluster = decision.context, decision.context.policy.cluster
    label = find_node_label(alert.labels, context)
    if label is None or context.fleet is None or not cluster.is_local(alert.labels.get(cluster.label, "")):
        return None
    names = context.fleet.find_candidates(label[1])
    return context.fleet.nodes[names[0]] if len(names) == 1 else None


def _run_group_steps(decision: Decision, runbook: Runbook, alerts: list[AlertRecord], group: str) -> bool:
    """Run the due steps for the `alerts` of `group`. Return false if some wait for a cordon's result."""
    incident = decision.incident
    completed_steps: list[GroupStep] = []
    is_after_cordon = False
    for name, step in decision.context.runbooks.list_named_steps(runbook.name, group):
        if name in incident.steps:
            completed_steps.append(GroupStep(name, step, runbook))
        elif is_after_cordon and _wait_for_cordon_result(decision):
            return False
        elif (alert := _find_due_alert(decision, step, alerts)) and _run_step(
            decision, GroupStep(name, step, runbook), alert
        ):
            incident.steps.append(name)
            incident.approvals.pop(name, None)  # a later run of the step needs a new approval
        is_after_cordon = is_after_cordon or step.do == StepKind.CORDON
    new_alerts = alert_groups.take_unannounced_alerts(decision, alerts)
    for group_step in completed_steps:
        STEP_DEFINITIONS[group_step.step.do].plan_updates(decision, group_step, alerts, new_alerts)
    return True


def _wait_for_cordon_result(decision: Decision) -> bool:
    """Return whether the cordon's result is still awaited, and if so schedule the timeout."""
    cordon = decision.incident.cordon
    if cordon is None or cordon.phase not in (CordonPhase.REQUESTED, CordonPhase.CORDONING):
        return False
    deadline = cordon.since + CORDON_OUTCOME_TIMEOUT_SECONDS
    if decision.now >= deadline:
        return False
    decision.schedule_wakeup(deadline)
    return True


def _find_due_alert(decision: Decision, step: Step, alerts: list[AlertRecord]) -> AlertRecord | None:
    """Return the alert for which `step` is due. Of several, it is the one that has fired longest."""
    definition = STEP_DEFINITIONS[step.do]
    candidates = [
        alert
        for alert in alerts
        if alert.ended_at is None
        or (not step.after and definition.accepts_ended_alert(decision, step, alert))
        if step.matches_labels(alert.labels)
    ]
    if candidates and step.do in NODE_STEP_KINDS and not nodes.get_node_problem(decision.incident):
        # A second cluster name may have appeared since these alerts were assigned to this node's incident.
        candidates = [alert for alert in candidates if decision.context.is_local_alert(alert.labels)]
        if not candidates:
            decision.add_wait_reason(f"cluster.value to name the alert's cluster before a {step.do}")
    if not candidates:
        return None
    alert = candidates[0]
    if len(candidates) > 1:
        alert = min(candidates, key=lambda candidate: (candidate.ended_at is not None, candidate.since))
    if decision.now < (due_at := alert.since + step.after):
        decision.add_wait_reason(f"{format_duration(step.after)} of firing before a {step.do}", due_at)
        return None
    return alert if step.when is None or _check_condition(decision, step, step.when) else None


def _check_condition(decision: Decision, step: Step, condition: Condition) -> bool:
    cordon, budget = decision.incident.cordon, condition.budget
    if condition.contained is not None and condition.contained != (cordon is not None and cordon.contains):
        return False
    if condition.gpu_node is not None and condition.gpu_node == bool(
        nodes.get_node_problem(decision.incident)
    ):
        return False
    if budget and decision.context.budgets.get(budget.name, "unknown") not in budget.states:
        decision.schedule_recheck(f"{budget.name} to be {' or '.join(budget.states)} before a {step.do}")
        return False
    return True


def _run_step(decision: Decision, group_step: GroupStep, alert: AlertRecord) -> bool:
    """Return false if the step waits for an approval or for a precondition of its kind."""
    name, step, runbook = group_step
    definition, description = STEP_DEFINITIONS[step.do], alert_state.describe_alert(alert)
    if step.approval:
        question = f"{step.do.capitalize()} {decision.incident.subject} for {description}?"
        if not (definition.can_request_approval(decision) and decision.request_approval(name, question)):
            return False
    reason = f"{description}: {runbook.title}"
    if step.after:
        reason += f", still firing after {format_duration(step.after)}"
    return definition.plan_actions(decision, group_step, alert, reason)
