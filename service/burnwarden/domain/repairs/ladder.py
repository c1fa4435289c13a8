"""Advances a repair: collect logs, and then for each rung its task, the load test and the health check."""

from burnwarden.domain.incidents import alert_state, releases
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind, ApprovalName, CordonPhase, EscalationName
from burnwarden.domain.incidents.model import AlertRecord, Cordon
from burnwarden.domain.repairs import runs
from burnwarden.domain.repairs.model import (
    UNSTARTED_STATES,
    Repair,
    RepairOrigin,
    RepairStage,
    TaskRun,
    TaskState,
)
from burnwarden.domain.repairs.tasks import COLLECT_LOGS, LOAD_TEST, TaskOutcome
from burnwarden.domain.units import DAY, format_duration
from burnwarden.domain.xids import find_xid

_MAX_QUOTED_OUTPUT_LENGTH = 1000  # for each task, in the ticket
_LOST_PHASES = (CordonPhase.EXTERNAL, CordonPhase.FAILED, CordonPhase.UNCORDONED, CordonPhase.ABSENT)


def reconcile_repair(decision: Decision) -> None:
    """Advance the incident's latest repair until it has to wait."""
    incident, repair = decision.incident, decision.incident.repair
    if repair is None:
        return
    _cancel_if_obsolete(decision, repair)
    wait_reason_count = len(incident.wait_reasons)
    while True:
        del incident.wait_reasons[wait_reason_count:]
        if run := incident.active_task:
            _reconcile_active_run(decision, repair, run)
        if incident.active_task or not _advance_repair(decision, repair):
            return


def _cancel_if_obsolete(decision: Decision, repair: Repair) -> None:
    incident, cordon, facts = decision.incident, decision.incident.cordon, decision.incident.node
    assert facts is not None
    if not facts.uid or (cordon is not None and cordon.phase == CordonPhase.ABSENT):
        cancel_repair(decision, "The node was deleted", is_node_gone=True)
    elif facts.renamed_to:
        cancel_repair(decision, f"The machine is now the node {facts.renamed_to}", is_node_gone=True)
    elif cordon is None or cordon.repair_number != repair.number or cordon.phase in _LOST_PHASES:
        cancel_repair(decision, "The node no longer has Burnwarden's cordon")
    elif cordon.released_by:
        cancel_repair(decision, f"The node was released by {cordon.released_by}")
    elif repair.origin == RepairOrigin.DRILL and not cordon.drill:
        cancel_repair(decision, "The node is now cordoned for another reason than the drill")
    elif repair.is_active and repair.rollout != cordon.rollout and repair.origin == RepairOrigin.ROLLOUT:
        if cordon.runbooks and repair.stage != RepairStage.DRAIN:
            _end_repair(decision, repair, RepairStage.FAILED, f"A fault has appeared: {cordon.reason}")
        cancel_repair(decision, f"{incident.subject} is now cordoned for another reason: {cordon.reason}")
    elif not repair.is_active and (run := incident.active_task) and run.state in UNSTARTED_STATES:
        runs.cancel_run(decision, run, repair.detail)  # its start failed after the repair had ended


def cancel_repair(decision: Decision, reason: str, *, is_node_gone: bool = False) -> None:
    if (repair := decision.incident.repair) and repair.is_active:
        _end_repair(decision, repair, RepairStage.CANCELLED, reason)
    if run := decision.incident.active_task:
        runs.cancel_run(decision, run, reason, is_node_gone=is_node_gone)


def _reconcile_active_run(decision: Decision, repair: Repair, run: TaskRun) -> None:
    cordon = decision.incident.cordon
    if run.state in UNSTARTED_STATES and cordon is not None:
        if run.stage == RepairStage.REPAIR and repair.tasks and run.task not in repair.tasks:
            repair.tried_tasks.remove(run.task)
            runs.cancel_run(decision, run, "The node has a new fault that this task cannot repair")
            return
        if cordon.drain is None and cordon.phase == CordonPhase.CORDONED:
            runs.start_task_drain(decision, run, [])
        if run.stage == RepairStage.LOAD_TEST and _has_node_failed_to_recover(decision, repair, run):
            return
    runs.reconcile_run(decision, run)
    if repair.stage == RepairStage.DRAIN and (run.is_ready or not run.is_active):
        _set_stage(decision, repair, run.stage)


def _has_node_failed_to_recover(decision: Decision, repair: Repair, run: TaskRun) -> bool:
    node, timeout = runs.get_cached_node(decision), decision.context.policy.repairs.recovery_timeout
    if node is None or runs.is_node_usable(node) or decision.now < run.requested_at + timeout:
        return False
    state = f"has {node.allocatable_gpus} of {node.gpus} GPUs allocatable" if node.ready else "is not ready"
    message = f"the node {state} {format_duration(timeout)} after {repair.rung or 'the drain'}"
    runs.set_outcome(decision, run, TaskOutcome.FAILED, message)
    return True


def _advance_repair(decision: Decision, repair: Repair) -> bool:
    """Take the next transition while no task is active. Return whether there was one."""
    incident, cordon = decision.incident, decision.incident.cordon
    if cordon is None or cordon.repair_number != repair.number:
        return False
    if repair.stage == RepairStage.SUCCEEDED and (alert := _find_uncured_alert(decision, repair)):
        repair.ended_at = None
        _start_next_rung(decision, repair, _describe_recurrence(repair, alert))
        return True
    if not repair.is_active:
        return False
    if repair.stage == RepairStage.HEALTH_CHECK:
        return _check_health(decision, repair, cordon)
    run = incident.task_runs[-1] if incident.task_runs else None
    if run is None or run.number < repair.number:
        if repair.origin in (RepairOrigin.FAULT, RepairOrigin.DRILL) and _is_configured(
            decision, COLLECT_LOGS
        ):
            runs.queue_task(decision, repair, COLLECT_LOGS, RepairStage.COLLECT_LOGS)
        else:
            _start_next_rung(decision, repair, "")
    elif run.stage == RepairStage.COLLECT_LOGS or run.state == TaskState.CANCELLED:
        _start_next_rung(decision, repair, "")
    else:
        _apply_outcome(decision, repair, cordon, run)
    return True


def _apply_outcome(decision: Decision, repair: Repair, cordon: Cordon, run: TaskRun) -> None:
    if run.task == LOAD_TEST:
        cordon.failed_load_test, repair.is_tested = not run.has_succeeded, run.has_succeeded
    if run.stage == RepairStage.REPAIR:
        repair.cured_until = run.rebooted_at or run.started_at
    if repair.origin == RepairOrigin.OPERATOR:
        stage = RepairStage.SUCCEEDED if run.has_succeeded else RepairStage.FAILED
        _end_repair(decision, repair, stage, f"Task {run.describe_outcome()}")
    elif not run.has_succeeded:
        _start_next_rung(decision, repair, f"Task {run.describe_outcome()}")
    elif repair.tasks and repair.rung not in repair.tasks:
        _start_next_rung(decision, repair, f"The node has a new fault that task {repair.rung} cannot repair")
    elif alert := _find_uncured_alert(decision, repair):
        _start_next_rung(decision, repair, _describe_recurrence(repair, alert))
    elif run.task == LOAD_TEST:
        _start_health_check(decision, repair)
    else:
        _start_validation(decision, repair)


def _start_next_rung(decision: Decision, repair: Repair, failure: str) -> None:
    """`failure` is why the previous rung did not repair the node, and empty before the first rung."""
    repair.is_tested, repair.cured_until = False, None
    reset_release_evidence(decision)
    task = next((name for name in repair.tasks if name not in repair.tried_tasks), "")
    if task and (limit := _find_attempt_limit(decision, repair)):
        _end_repair(decision, repair, RepairStage.FAILED, f"{failure}. {limit}".removeprefix(". "))
    elif task:
        if failure:
            decision.add_timeline_entry("repair", f"{failure}. The next task is {task}")
        repair.tried_tasks.append(task)
        runs.queue_task(decision, repair, task, RepairStage.REPAIR)
        if repair.stage != RepairStage.DRAIN:
            _set_stage(decision, repair, RepairStage.REPAIR)
    elif failure or repair.tasks:
        _end_repair(
            decision, repair, RepairStage.FAILED, failure or "Every repair task of the runbook has been tried"
        )
    elif repair.origin == RepairOrigin.DRILL:
        _start_validation(decision, repair)
    else:
        _end_repair(
            decision,
            repair,
            RepairStage.CANCELLED,
            "None of the runbook's repair tasks is configured under `tasks`",
        )


def _find_attempt_limit(decision: Decision, repair: Repair) -> str:
    facts, limit = decision.incident.node, decision.context.policy.repairs.max_attempts
    assert facts is not None
    history = facts.get_repair_history()
    history.attempt_times = [ended_at for ended_at in history.attempt_times if decision.now - ended_at < DAY]
    if repair.origin != RepairOrigin.FAULT or len(history.attempt_times) < limit:
        return ""
    return f"The node has had {len(history.attempt_times)} repair attempts in a day (repairs.max_attempts)"


def _is_configured(decision: Decision, task: str) -> bool:
    """If `task` is not configured, also record it as skipped."""
    if task not in decision.context.tasks:
        decision.add_action(ActionKind.REPAIR, f"Task {task}", skipped=f"no task named {task} is configured")
    return task in decision.context.tasks


def _start_validation(decision: Decision, repair: Repair) -> None:
    if _is_configured(decision, LOAD_TEST):
        runs.queue_task(decision, repair, LOAD_TEST, RepairStage.LOAD_TEST)
        if repair.stage != RepairStage.DRAIN:
            _set_stage(decision, repair, RepairStage.LOAD_TEST)
    else:
        _start_health_check(decision, repair)


def _start_health_check(decision: Decision, repair: Repair) -> None:
    """An XID reports a past event, and its gauge can outlive the repair. Other alerts have to end."""
    for alert in _list_covered_alerts(decision, repair):
        if alert.live and find_xid(alert.labels):
            alert.overridden_by, alert.repaired_at = f"task {repair.rung}", decision.now
            alert.awaits_steps = alert.awaits_update = False
            description = alert_state.describe_alert(alert)
            decision.add_timeline_entry(
                "repair", f"{description} predates task {repair.rung}, and is ignored"
            )
    _set_stage(decision, repair, RepairStage.HEALTH_CHECK)


def _check_health(decision: Decision, repair: Repair, cordon: Cordon) -> bool:
    """`releases.py` runs the health queries. Return whether the stage has ended."""
    if uncured_alert := _find_uncured_alert(decision, repair):
        _start_next_rung(decision, repair, _describe_recurrence(repair, uncured_alert))
        return True
    problem = _find_health_problem(decision, repair, cordon)
    timeout = decision.context.policy.repairs.recovery_timeout
    if not problem:
        _end_repair(decision, repair, RepairStage.SUCCEEDED, _describe_evidence(repair, cordon))
    elif decision.now >= repair.stage_since + timeout:
        failure = f"{format_duration(timeout)} after task {repair.rung or LOAD_TEST}, {problem}"
        _start_next_rung(decision, repair, failure)
    else:
        decision.add_wait_reason(f"the health check ({problem})", repair.stage_since + timeout)
        return False
    return True


def _find_health_problem(decision: Decision, repair: Repair, cordon: Cordon) -> str:
    incident, context, verification = decision.incident, decision.context, cordon.verification
    for alert in incident.alerts.values():
        runbook = context.runbooks.get(alert.runbook)
        is_outage = bool(runbook and runbook.acts_on_node and runbook.is_expected_during_planned_work)
        if alert.live and not alert.drill and (is_outage or alert.runbook in repair.runbooks):
            return f"{alert_state.describe_alert(alert)} is still firing"
    if not runs.is_node_usable(runs.get_cached_node(decision)):
        return "the node is not ready with all its GPUs allocatable"
    # In these cases no health query runs now. The release still requires one.
    if cordon.held_by or (not cordon.drill and releases.has_firing_fault(incident, context.runbooks)):
        return ""
    if not releases.needs_health_query(cordon, context) or (verification and verification.healthy_since):
        return ""
    return f"there are no healthy readings: {(verification and verification.detail) or 'none yet'}"


def _describe_evidence(repair: Repair, cordon: Cordon) -> str:
    evidence = [f"task {repair.rung} succeeded"] if repair.rung else []
    if repair.is_tested:
        evidence.append("the load test passed")
    if cordon.verification and cordon.verification.healthy_since:
        evidence.append("the readings are healthy")
    text = ", ".join(evidence) or "no task is configured"
    return text[0].upper() + text[1:]


def _list_covered_alerts(decision: Decision, repair: Repair) -> list[AlertRecord]:
    return [
        alert
        for alert in decision.incident.alerts.values()
        if alert.runbook in repair.runbooks and not (alert.drill or alert.overridden_by)
    ]


def _find_uncured_alert(decision: Decision, repair: Repair) -> AlertRecord | None:
    """Return a fault that arrived after the current rung took effect, even if its alert has ended."""
    for alert in _list_covered_alerts(decision, repair):
        is_new = repair.cured_until is not None and alert.since > repair.cured_until
        if is_new and not alert_state.get_runbook(decision, alert).is_expected_during_planned_work:
            return alert
    return None


def _describe_recurrence(repair: Repair, alert: AlertRecord) -> str:
    return f"{alert_state.describe_alert(alert)} fired after task {repair.rung}"


def reset_release_evidence(decision: Decision) -> None:
    """Readings and approvals from before a task say nothing about the node after it."""
    if (cordon := decision.incident.cordon) is not None:
        decision.reschedule_now |= cordon.verification is not None
        cordon.verification = None
        if cordon.outage and cordon.outage.repaired_at is not None:
            cordon.outage.repaired_at = None
            decision.record_period(cordon.outage)
    decision.incident.approvals.pop(ApprovalName.RELEASE, None)


def _set_stage(decision: Decision, repair: Repair, stage: RepairStage) -> None:
    repair.stage, repair.stage_since = stage, decision.now


def _end_repair(decision: Decision, repair: Repair, stage: RepairStage, detail: str) -> None:
    incident, facts = decision.incident, decision.incident.node
    assert facts is not None
    _set_stage(decision, repair, stage)
    repair.ended_at, repair.detail = decision.now, detail
    repair_runs = [run for run in incident.task_runs if run.number > repair.number]
    summary = f"The repair {'was ' * (stage == RepairStage.CANCELLED)}{stage}. {detail}"
    if repair.origin == RepairOrigin.OPERATOR and stage != RepairStage.CANCELLED:
        summary = detail
    report = "\n\n".join([summary, *(_describe_run(run) for run in repair_runs if run.outcome)])
    if repair.origin == RepairOrigin.FAULT and repair.rung and stage != RepairStage.CANCELLED and repair_runs:
        repair_runs[-1].repair_outcome, repair_runs[-1].repair_ended_at = stage, decision.now
        decision.record_task_run(repair_runs[-1])
    if stage == RepairStage.SUCCEEDED:
        facts.get_repair_history().repaired_at_by_runbook |= dict.fromkeys(repair.runbooks, decision.now)
    if stage == RepairStage.FAILED and repair.origin in (RepairOrigin.FAULT, RepairOrigin.ROLLOUT):
        incident.escalations[EscalationName.REPAIR_FAILED] = summary
        decision.add_timeline_entry("escalated", summary)
        message = (
            f"{incident.subject} stays cordoned until an operator has repaired it. "
            f"Then run `burnwarden node repaired {incident.subject}`. {report}"
        )
        decision.notify("ticket", message, grouping_key=EscalationName.REPAIR_FAILED)
        return
    if repair.origin != RepairOrigin.OPERATOR or stage == RepairStage.CANCELLED:
        decision.add_timeline_entry("repair", summary)
    if any(run.outcome for run in repair_runs):
        decision.update_notifications(report)


def _describe_run(run: TaskRun) -> str:
    output = run.output.strip()[-_MAX_QUOTED_OUTPUT_LENGTH:]
    return f"{run.describe_outcome()}\n{output}".rstrip()
