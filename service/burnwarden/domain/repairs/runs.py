"""The state machine of one task run. `TaskState` lists the states, and `ladder.py` acts on the outcome."""

import re
from typing import assert_never

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import drains, events
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind, CordonPhase
from burnwarden.domain.incidents.model import SYSTEM, Action, Incident
from burnwarden.domain.nodes.fleet import Node, Workload
from burnwarden.domain.repairs.model import (
    STARTED_STATES,
    UNSTARTED_STATES,
    Repair,
    RepairOrigin,
    RepairStage,
    TaskRun,
    TaskState,
)
from burnwarden.domain.repairs.tasks import LOAD_TEST, MAX_OUTPUT_LENGTH, TaskOutcome
from burnwarden.domain.runbooks.model import DEFAULT_DRAIN_DEADLINE
from burnwarden.domain.units import MINUTE, format_duration

_MAX_RETAINED_RUNS = 30  # in the incident; the `tasks` table has all of them
_MAX_MESSAGE_LENGTH = 1000
_DRAIN_WAIT_REASON = "the drain"
_GPU_UUID = re.compile(r"GPU-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
# A reboot kills the process that requested it, so for these executors the new boot is the only result.
_EXECUTORS_WITHOUT_REBOOT_RESULT = ("kubernetes_job", "slurm")
_BOOT_REPORT_TIMEOUT_SECONDS = 2 * MINUTE  # a reboot pod's failure can arrive before the new boot ID


def queue_task(decision: Decision, repair: Repair, name: str, stage: RepairStage) -> None:
    run = TaskRun(
        number=decision.allocate_sequence_number(),
        task=name,
        origin=repair.origin,
        stage=stage,
        requested_by=repair.requested_by,
        reason=repair.reason,
        requested_at=decision.now,
    )
    decision.incident.task_runs = [*decision.incident.task_runs[1 - _MAX_RETAINED_RUNS :], run]
    decision.new_task_numbers += (run.number,)
    decision.record_task_run(run)


def find_run(incident: Incident, action: Action) -> TaskRun | None:
    """Return the run that `action` executes."""
    return next((run for run in incident.task_runs if str(run.number) == action.topic), None)


def get_cached_node(decision: Decision) -> Node | None:
    """Return the incident's node, unless the cache is out of sync or has another node of that name."""
    fleet, facts = decision.context.fleet, decision.incident.node
    node = fleet.nodes.get(decision.incident.subject) if fleet and fleet.synced else None
    return node if node and facts and facts.uid == (node.uid or node.name) else None


def is_node_usable(node: Node | None) -> bool:
    return node is not None and node.ready and node.allocatable_gpus >= node.gpus


def find_wait_reason(decision: Decision, run: TaskRun) -> str:
    """Return the first precondition of `run` that is false, as a phrase that completes "waiting for"."""
    context, cordon, repair = decision.context, decision.incident.cordon, decision.incident.repair
    node = get_cached_node(decision)
    if cordon is None or repair is None or cordon.phase != CordonPhase.CORDONED or cordon.released_by:
        return "the cordon"
    if context.policy.dry_run:
        return "the end of the dry run"
    if context.controls.paused_by:
        return "node actions to resume"
    if cordon.held_by and not repair.ignores_hold:
        return f"the end of the hold by {cordon.held_by}"
    if cordon.drain is None or not cordon.drain.done:
        return _DRAIN_WAIT_REASON
    if node is None:
        return "the node's current state"
    if node.planned_work:
        return f"the end of {node.planned_work}"
    if run.stage == RepairStage.LOAD_TEST and not is_node_usable(node):
        return "the node to be ready, with all its GPUs allocatable"
    return ""


def reconcile_run(decision: Decision, run: TaskRun) -> None:
    """Apply the transitions that depend on the time and the node's state."""
    if run.state in UNSTARTED_STATES:
        _reconcile_unstarted_run(decision, run)
    elif run.state == TaskState.RUNNING:
        _reconcile_running_run(decision, run)
    if run.state == TaskState.STOPPING:
        decision.add_wait_reason(f"task {run.task} to stop")


def _reconcile_unstarted_run(decision: Decision, run: TaskRun) -> None:
    wait_reason = find_wait_reason(decision, run)
    if run.is_ready == bool(wait_reason):
        run.is_ready = not wait_reason
        run.state, run.deadline, run.blocked_reason = TaskState.QUEUED, None, ""
        run.first_attempt_at = None
        decision.record_task_run(run)
    if run.task not in decision.context.tasks:
        set_outcome(decision, run, TaskOutcome.INCONCLUSIVE, "the task is no longer configured")
    elif wait_reason == _DRAIN_WAIT_REASON:  # it can take days, and its end is an event
        decision.add_wait_reason(f"{wait_reason} before task {run.task}")
    elif wait_reason:
        decision.schedule_recheck(f"{wait_reason} before task {run.task}")
    elif run.deadline is None:
        decision.add_wait_reason(
            f"task {run.task} to start{run.blocked_reason and f' ({run.blocked_reason})'}"
        )
    elif decision.now < run.deadline:
        decision.add_wait_reason(f"task {run.task} to start", run.deadline)
    else:
        set_outcome(decision, run, TaskOutcome.FAILED, f"it could not be started. {run.message}".strip())


def _reconcile_running_run(decision: Decision, run: TaskRun) -> None:
    facts, node = decision.incident.node, get_cached_node(decision)
    assert run.started_at is not None and run.deadline is not None and facts is not None
    if run.reboots and run.rebooted_at is None and node and has_rebooted(run, node, facts.previous_boot_id):
        run.rebooted_at = decision.now
        decision.record_task_run(run)
    is_reported = run.reported_outcome == TaskOutcome.SUCCEEDED or (
        run.reboots and run.executor in _EXECUTORS_WITHOUT_REBOOT_RESULT
    )
    missing_evidence = "its result" if not is_reported else ""
    if is_reported and run.reboots:
        is_ready = node is not None and node.ready
        missing_evidence = "a new boot" if run.rebooted_at is None else "" if is_ready else "a ready node"
    if not missing_evidence:
        message = run.message if run.reported_outcome == TaskOutcome.SUCCEEDED else ""
        set_outcome(decision, run, TaskOutcome.SUCCEEDED, message or "the node has rebooted" * run.reboots)
    elif decision.now < run.deadline:
        decision.add_wait_reason(f"task {run.task}: {missing_evidence}", run.deadline)
    elif run.reported_outcome not in (None, TaskOutcome.SUCCEEDED):
        set_outcome(decision, run, TaskOutcome.FAILED, run.message)
    else:
        run.timed_out = True
        duration = format_duration(run.deadline - run.started_at)
        set_outcome(decision, run, TaskOutcome.INCONCLUSIVE, f"it waited {duration} for {missing_evidence}")


def has_rebooted(run: TaskRun, node: Node, previous_boot_id: str = "") -> bool:
    """A replica whose cache is behind can still have `previous_boot_id`, which is no new boot."""
    if node.boot_id in ("", run.boot_id, previous_boot_id) or run.started_at is None:
        return False
    return node.boot_time is None or node.boot_time >= int(run.started_at)


def set_outcome(decision: Decision, run: TaskRun, outcome: TaskOutcome, message: str) -> None:
    run.outcome, run.message = outcome, _clean_text(message)[:_MAX_MESSAGE_LENGTH]
    decision.add_timeline_entry("task", f"Task {run.describe_outcome()}")
    if run.state == TaskState.RUNNING and not run.uses_callback:
        run.state, decision.reschedule_now = TaskState.STOPPING, True
        decision.record_task_run(run)
    else:
        _finish_run(decision, run, TaskState.FINISHED)


def cancel_run(decision: Decision, run: TaskRun, reason: str, *, is_node_gone: bool = False) -> None:
    """Cancel `run` if that is possible. A run that cannot be stopped stays active until it ends."""
    cordon = decision.incident.cordon
    is_cordoned = cordon is not None and cordon.contains
    # An interrupted firmware or driver update can leave the node unusable, so only a release stops it.
    is_update = run.origin == RepairOrigin.ROLLOUT and run.stage == RepairStage.REPAIR
    must_finish = run.reboots or (is_update and cordon is not None and not cordon.released_by)
    if run.state in UNSTARTED_STATES:
        run.message = reason
        _finish_run(decision, run, TaskState.CANCELLED)
    elif run.state != TaskState.RUNNING:
        return
    elif is_node_gone or not (run.uses_callback or (must_finish and is_cordoned)):
        set_outcome(decision, run, TaskOutcome.INCONCLUSIVE, f"it was stopped. {reason}")
    elif cordon is None and run.stage == RepairStage.REPAIR:  # an uncordoned hardware fault already pages
        node_name = decision.incident.subject
        decision.escalate_problem(
            ActionKind.REPAIR,
            f"{node_name} is schedulable while task {run.task} may still be running, and Burnwarden cannot "
            f"stop that task. Run `burnwarden node hold {node_name}` to keep jobs off the node.",
        )


def _finish_run(decision: Decision, run: TaskRun, state: TaskState) -> None:
    facts = decision.incident.node
    assert facts is not None
    run.state, run.finished_at, run.is_ready, run.blocked_reason = state, decision.now, False, ""
    decision.record_task_run(run)
    decision.incident.escalations.pop(ActionKind.REPAIR, None)
    if run.task == LOAD_TEST and run.outcome == TaskOutcome.FAILED and (cordon := decision.incident.cordon):
        cordon.failed_load_test = True  # also if its repair was cancelled while it ran
    if run.stage == RepairStage.REPAIR and run.started_at is not None:
        history = facts.get_repair_history()
        history.outage_ended_at = decision.now
        if run.origin == RepairOrigin.FAULT:
            history.attempt_times.append(decision.now)


def apply_task_event(decision: Decision, event: events.TaskEvent) -> None:
    """An event for a run that has already left the state that the event expects changes nothing."""
    run = decision.incident.active_task
    if run is None or run.number != event.number:
        return
    match event:
        case events.TaskAdmission():
            _apply_admission(decision, run, event)
        case events.TaskStartAttempted():
            _write_attempt_marker(decision, run, event)
        case events.TaskAccepted():
            run.is_accepted = run.state in STARTED_STATES
        case events.TaskNotStarted():
            _apply_failed_start(decision, run, event)
        case events.TaskReported():
            _apply_report(decision, run, event)
        case events.TaskStopped():
            if run.state == TaskState.STOPPING:
                _finish_run(decision, run, TaskState.FINISHED)
        case _:
            assert_never(event)
    decision.record_task_run(run)


def _apply_admission(decision: Decision, run: TaskRun, event: events.TaskAdmission) -> None:
    definition = decision.context.tasks.get(run.task)
    if run.state != TaskState.QUEUED or not run.is_ready or definition is None:
        return
    run.blocked_reason = event.blocked_reason
    if not event.blocked_reason:
        run.state, run.deadline = TaskState.ADMITTED, decision.now + definition.timeout
        decision.add_action(ActionKind.REPAIR, f"Task {run.task}: {run.reason}", topic=str(run.number))


def _write_attempt_marker(decision: Decision, run: TaskRun, event: events.TaskStartAttempted) -> None:
    """The caller may start the task only if `run.credential_hash` is its own after the commit."""
    definition = decision.context.tasks.get(run.task)
    if run.state != TaskState.ADMITTED or definition is None or find_wait_reason(decision, run):
        return
    if not run.message:  # a retry after a failed start adds no entry
        actor = run.requested_by if run.origin == RepairOrigin.OPERATOR else SYSTEM
        decision.add_timeline_entry("task", f"Starting task {run.task}", actor)
    run.state, run.started_at, run.deadline = (
        TaskState.RUNNING,
        decision.now,
        decision.now + definition.timeout,
    )
    run.executor, run.reboots, run.message = definition.executor, definition.reboots, ""
    run.recovery_settings = definition.recovery_settings
    run.boot_id, run.credential_hash = event.boot_id, event.credential_hash


def _apply_failed_start(decision: Decision, run: TaskRun, event: events.TaskNotStarted) -> None:
    if run.state == TaskState.RUNNING and run.credential_hash == event.credential_hash:
        if run.is_accepted or run.reported_outcome:
            return
        assert run.started_at is not None and run.deadline is not None
        # The first attempt's deadline also limits the retries.
        run.deadline = min(
            run.deadline, (run.first_attempt_at or run.started_at) + run.deadline - run.started_at
        )
        run.first_attempt_at = run.first_attempt_at or run.started_at
        run.state, run.started_at, run.credential_hash = TaskState.ADMITTED, None, ""
    if run.state != TaskState.ADMITTED:
        return
    run.message = _clean_text(event.error)[:_MAX_MESSAGE_LENGTH]
    if event.is_permanent:
        set_outcome(decision, run, TaskOutcome.FAILED, event.error)
    elif event.workloads:
        start_task_drain(decision, run, event.workloads)


def start_task_drain(decision: Decision, run: TaskRun, workloads: list[Workload]) -> None:
    """Empty the node for `run`. Services without GPUs never end, so they are evicted once no job is left."""
    has_only_services = bool(workloads) and not any(item.batch or item.gpus for item in workloads)
    if has_only_services and run.origin == RepairOrigin.DRILL:
        set_outcome(decision, run, TaskOutcome.INCONCLUSIVE, f"a drill does not evict {workloads[0]}")
        return
    drains.start_drain(
        decision,
        evict=has_only_services,
        deadline=DEFAULT_DRAIN_DEADLINE,
        reason=f"Task {run.task} needs an empty node",
    )


def _apply_report(decision: Decision, run: TaskRun, event: events.TaskReported) -> None:
    if run.state in UNSTARTED_STATES:
        raise RejectedError(f"task {run.task} has not started on {decision.incident.subject}")
    assert run.deadline is not None
    if run.state != TaskState.RUNNING or run.reported_outcome is not None or decision.now >= run.deadline:
        return
    result = event.result
    run.reported_outcome, run.is_accepted = result.outcome, True
    run.message = _clean_text(result.message)[:_MAX_MESSAGE_LENGTH]
    run.output = _clean_text(result.output)[-MAX_OUTPUT_LENGTH:]
    if event.by != SYSTEM:
        decision.add_timeline_entry(
            "task", f"Reported the result of task {run.task}: {result.outcome}", event.by
        )
    if result.outcome == TaskOutcome.SUCCEEDED:
        return  # `_reconcile_running_run` checks the other evidence
    if run.reboots and run.executor == "kubernetes_job":
        run.deadline = min(run.deadline, decision.now + _BOOT_REPORT_TIMEOUT_SECONDS)
    else:
        set_outcome(decision, run, result.outcome, result.message)


def _clean_text(text: str) -> str:
    """Remove what PostgreSQL or UTF-8 cannot store."""
    return text.replace("\0", "").encode(errors="replace").decode()


def list_faulty_gpus(incident: Incident) -> tuple[str, ...]:
    """Return the UUIDs of the GPUs to repair. Empty, which means all, if a fault names no whole GPU."""
    runbooks = incident.repair.runbooks if incident.repair else ()
    uuids = {alert.labels.get("UUID", "") for alert in incident.alerts.values() if alert.runbook in runbooks}
    return tuple(sorted(uuids)) if all(map(_GPU_UUID.fullmatch, uuids)) else ()
