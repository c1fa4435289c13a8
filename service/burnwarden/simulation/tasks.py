"""Admits and executes tasks in the simulator, with the planners and events that the service uses."""

from collections.abc import Callable
from functools import partial

from msgspec import structs

from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.events import Event
from burnwarden.domain.incidents.model import Action, Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.repairs import admissions, runs
from burnwarden.domain.repairs.admissions import STOPPED_REPAIRS, ActiveTask, EndedRepair
from burnwarden.domain.repairs.model import TaskRun, TaskState
from burnwarden.domain.repairs.tasks import TaskOutcome, TaskResult
from burnwarden.simulation.state import IncidentStore

type TaskCallback = Callable[[Incident, TaskRun], None]


class TaskSimulator:
    """A task succeeds after `get_duration` seconds, unless the caller replaces `on_start`."""

    def __init__(
        self,
        context: DecisionContext,
        store: IncidentStore,
        *,
        apply_event: Callable[[Incident, Event], None],
        apply_to_subject: Callable[[Subject, list[Event]], None],
        schedule_callback: Callable[[float, Callable[[], None]], None],
        run_due_work: Callable[[], None],
    ) -> None:
        self._context = context
        self._store = store
        self._apply_event = apply_event
        self._apply_to_subject = apply_to_subject
        self._schedule_callback = schedule_callback
        self._run_due_work = run_due_work
        self._active_tasks: dict[int, ActiveTask] = {}  # by incident ID
        self._ended_repairs: dict[tuple[int, int], tuple[float, EndedRepair]] = {}  # by incident ID and run
        self.started_runs: list[tuple[Incident, TaskRun]] = []
        self.get_duration: Callable[[TaskRun], float] = lambda run: 0.0
        self.on_start: TaskCallback = self._schedule_success

    def record_runs(self, decision: Decision) -> None:
        incident = decision.incident
        for run in decision.task_runs.values():
            self._active_tasks.pop(incident.id, None)
            if run.repair_outcome and run.repair_ended_at is not None:
                ended = EndedRepair(incident.subject, run.repair_outcome)
                self._ended_repairs[incident.id, run.number] = (run.repair_ended_at, ended)
        if decision.task_runs and (active_run := incident.active_task):
            self._active_tasks[incident.id] = ActiveTask(
                *(incident.id, active_run.number, incident.subject, active_run.origin),
                *(active_run.state, active_run.is_ready, active_run.blocked_reason),
            )

    def admit_tasks(self) -> None:
        if not (self._active_tasks or self._ended_repairs):
            return
        stop_incident = self._store.latest_by_key.get(STOPPED_REPAIRS.key)
        is_stopped = stop_incident is not None and stop_incident.closed_at is None
        since = admissions.get_failure_window_start(stop_incident, self._context)
        self._ended_repairs = {key: entry for key, entry in self._ended_repairs.items() if entry[0] > since}
        ended_repairs = [ended for _, ended in self._ended_repairs.values()]
        if not is_stopped and (report := admissions.plan_stop(ended_repairs, self._context)):
            self._apply_to_subject(STOPPED_REPAIRS, [report])
            is_stopped = True
        plan = admissions.plan_task_admissions(
            self._active_tasks.values(), self._context, is_stopped=is_stopped
        )
        for incident_id, admission in plan.items():
            self._apply_event(self._store.by_id[incident_id], admission)

    def execute_action(self, incident: Incident, action: Action) -> None:
        run, fleet = runs.find_run(incident, action), self._context.fleet
        node = fleet.nodes.get(incident.subject) if fleet else None
        if run is None or run.state != TaskState.ADMITTED or node is None or node.owner is None:
            return
        self._apply_event(incident, events.TaskStartAttempted(run.number, "simulated", node.boot_id))
        if run.started_at is not None:
            self._apply_event(incident, events.TaskAccepted(run.number))
            self.started_runs.append((incident, run))
            self.on_start(incident, run)

    def _schedule_success(self, incident: Incident, run: TaskRun) -> None:
        self._schedule_callback(
            self._context.now + self.get_duration(run), partial(self.complete_task, incident, run)
        )

    def complete_task(self, incident: Incident, run: TaskRun) -> None:
        fleet = self._context.fleet
        if run.reboots and fleet and (node := fleet.nodes.get(incident.subject)):
            fleet.put(structs.replace(node, ready=True, boot_id=f"boot-{incident.id}-{run.number}"))
        self._apply_event(incident, events.TaskReported(run.number, TaskResult(TaskOutcome.SUCCEEDED)))
        self._apply_event(incident, events.TaskStopped(run.number))
        self._run_due_work()
