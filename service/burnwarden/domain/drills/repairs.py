"""Evaluates the hops of a repair drill, from the repair in its canary's incident."""

from collections.abc import Mapping

from burnwarden.domain.drills.runs import HopResult
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.repairs.model import RepairOrigin, RepairStage, TaskRun
from burnwarden.domain.repairs.tasks import COLLECT_LOGS, LOAD_TEST, TaskDefinition

_SEE_TASKS_FIX = "`burnwarden task list` shows each task's result, and `burnwarden doctor` checks its set-up."


def find_unsupported_reason(drill_task: str, tasks: Mapping[str, TaskDefinition]) -> str:
    """Return why a repair drill whose file names `drill_task` cannot run with the configured `tasks`."""
    if missing := [name for name in (drill_task, LOAD_TEST) if name and name not in tasks]:
        return f"no task named {missing[0]} is configured"
    for name in (COLLECT_LOGS, LOAD_TEST):
        if not drill_task and name in tasks and tasks[name].reboots:
            return f"task {name} reboots the node, and the drill names no `task`"
    return ""


def compute_max_seconds(drill_task: str, tasks: Mapping[str, TaskDefinition]) -> float:
    """Return the sum of the timeouts of the tasks that a passing run executes."""
    return sum(tasks[name].timeout for name in (COLLECT_LOGS, drill_task, LOAD_TEST) if name in tasks)


def check_drain(incident: Incident) -> HopResult:
    """A drill never evicts, so a canary with workloads ends the run."""
    drain = incident.cordon.drain if incident.cordon else None
    if drain and drain.done:
        return HopResult("passed", f"{incident.subject} is empty")
    if drain and drain.workloads:
        return HopResult("yielded", f"{incident.subject} is running {drain.workloads[0]}")
    return HopResult("waiting", f"{incident.subject} is not known to be empty", "See `burnwarden actions`.")


def check_task(incident: Incident, stage: RepairStage, context: DecisionContext) -> HopResult:
    """Evaluate the drill's run of `stage`."""
    if stage == RepairStage.COLLECT_LOGS and COLLECT_LOGS not in context.tasks:
        return HopResult("skipped", f"no task named {COLLECT_LOGS} is configured")
    if (run := _find_run(incident, stage)) is None:
        return HopResult("waiting", _describe_wait(incident), _SEE_TASKS_FIX)
    if run.is_active:
        if run.blocked_reason:
            return HopResult("yielded", f"task {run.task} cannot start, because {run.blocked_reason}")
        seconds = context.tasks[run.task].timeout if run.task in context.tasks else 0
        return HopResult("waiting", _describe_wait(incident), _SEE_TASKS_FIX, seconds)
    if not run.has_succeeded:
        return HopResult("failed", f"task {run.describe_outcome()}", _SEE_TASKS_FIX)
    return HopResult("passed", f"task {run.task} succeeded{', with a new boot' * run.reboots}")


def check_health(incident: Incident, context: DecisionContext) -> HopResult:
    repair = incident.repair
    if repair is None or repair.is_active:
        suggested_fix = "Check that Prometheus has the canary's GPU metrics; `burnwarden doctor` does that."
        return HopResult("waiting", _describe_wait(incident), suggested_fix)
    if repair.stage != RepairStage.SUCCEEDED:
        return HopResult("failed", repair.detail, _SEE_TASKS_FIX)
    if not context.can_verify:
        return HopResult("skipped", "no Prometheus is configured")
    return HopResult("passed", "the canary is ready, and its readings are healthy")


def is_disrupted_by_drill(incident: Incident | None) -> bool:
    """Whether a drill's own task explains a canary that is not ready or lacks GPUs."""
    run = _find_run(incident, RepairStage.REPAIR) if incident else None
    return run is not None and run.started_at is not None


def _find_run(incident: Incident, stage: RepairStage) -> TaskRun | None:
    runs = (run for run in incident.task_runs if (run.origin, run.stage) == (RepairOrigin.DRILL, stage))
    return next(runs, None)


def _describe_wait(incident: Incident) -> str:
    return f"the repair waits for {', '.join(incident.wait_reasons) or 'its next task'}"
