"""Executes one task run for each action: checks the node, starts the task once, follows it and cleans up."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import override

from msgspec import structs

from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.executors.base import TaskExecutor
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.model import SYSTEM, Incident
from burnwarden.domain.nodes.actions import NO_LONGER_REQUIRED
from burnwarden.domain.repairs import runs
from burnwarden.domain.repairs.model import TaskRun, TaskState
from burnwarden.domain.repairs.tasks import TaskRequest
from burnwarden.runtime.batcher import Batcher
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import outbox, tasks
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.outbox.handler import (
    ActionHandler,
    ActionResult,
    ClaimedAction,
    FinishedAttempt,
    QueueOptions,
)
from burnwarden.workflows.outbox.retry import RetryPolicy
from burnwarden.workflows.repairs.credentials import generate_credential, hash_credential
from burnwarden.workflows.repairs.event_batcher import EventBatcher

TASK_QUEUE = QueueOptions(outbox.TASK, concurrency=32)
_TAKEOVER_INTERVAL_SECONDS = 10.0  # after a replica dies, another one follows its tasks within this time
_RECHECK_DELAY_SECONDS = 1.0
_BATCH_DELAY_SECONDS = 0.05  # after a batch that had work, so that a burst of results shares one transaction


class TaskHandler(ActionHandler):
    def __init__(
        self,
        *,
        db: Database,
        backend: Backend,
        get_executor: Callable[[str, str], TaskExecutor | None],
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        supervisor: TaskSupervisor,
    ) -> None:
        """`get_executor` takes a task's name, and the `recovery_settings` of a run or an empty string."""
        self._db = db
        self._backend = backend
        self._get_executor = get_executor
        self._event_batcher = EventBatcher(incident_service)
        self._task_id_loader = Batcher(
            self._load_task_ids, is_item_error=lambda error: isinstance(error, KeyError)
        )
        self._has_work = False
        self._context_provider = context_provider
        self._supervisor = supervisor
        self._result_waiters: dict[str, asyncio.Task[None]] = {}  # by task ID
        # A run keeps its executor across a reload, because a Slurm command is a child of that executor.
        self._run_executors: dict[tuple[int, int], TaskExecutor] = {}  # by incident ID and run number

    @override
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        incident, run = claimed.incident, runs.find_run(claimed.incident, claimed.action)
        if run is None:
            return ActionResult("skipped", NO_LONGER_REQUIRED)
        run_key = (incident.id, run.number)
        if run.state == TaskState.QUEUED or not run.is_active:
            self._run_executors.pop(run_key, None)
            if not run.is_active and run.started_at is None and run.executor == "kubernetes_job":
                await self._clean_up_failed_start(incident, run)
            if run.state == TaskState.FINISHED:
                return ActionResult("done", run.describe_outcome())
            return ActionResult("skipped", NO_LONGER_REQUIRED)
        if run.started_at is None:
            executor = self._get_executor(run.task, "")
        else:
            executor = self._run_executors.get(run_key) or self._get_executor(run.task, run.recovery_settings)
        if executor is None:
            # The incident's deadline ends a run that has started.
            if run.state == TaskState.STOPPING:
                return ActionResult("done", run.describe_outcome(), events=[events.TaskStopped(run.number)])
            detail = f"task {run.task} is no longer configured"
            return ActionResult("pending", detail, _TAKEOVER_INTERVAL_SECONDS, [events.Tick()])
        task_id = await self._task_id_loader.submit_item(run_key)
        if run.state == TaskState.ADMITTED:
            return await self._start_task(claimed, run, executor, task_id)
        request = self._build_request(task_id, incident, run)
        if run.state == TaskState.STOPPING:
            if waiter := self._result_waiters.get(task_id):
                waiter.cancel()
            await executor.clean_up_task(request)
            self._run_executors.pop(run_key, None)
            return ActionResult("done", run.describe_outcome(), events=[events.TaskStopped(run.number)])
        if run.is_accepted or run.uses_callback or await executor.is_task_started(request):
            return self._follow_task(run, executor, request)
        not_started = events.TaskNotStarted(run.number, run.credential_hash, "an earlier attempt was lost")
        return ActionResult("pending", not_started.error, events=[not_started])

    async def _clean_up_failed_start(self, incident: Incident, run: TaskRun) -> None:
        """The node's labels are overridden before the Job is created, so a failed start can leave them."""
        if executor := self._get_executor(run.task, run.recovery_settings):
            task_id = await self._task_id_loader.submit_item((incident.id, run.number))
            await executor.clean_up_task(self._build_request(task_id, incident, run))

    async def _load_task_ids(self, run_keys: list[tuple[int, int]]) -> list[str]:
        async with self._db.read() as connection:
            task_ids = await tasks.load_task_ids(connection, {incident_id for incident_id, _ in run_keys})
        return [str(task_ids[run_key]) for run_key in run_keys]

    async def _start_task(
        self, claimed: ClaimedAction, run: TaskRun, executor: TaskExecutor, task_id: str
    ) -> ActionResult:
        """Check the cluster without the cache, commit the attempt marker, and only then start."""
        node = await self._backend.refresh(claimed.incident.subject)
        if node is None or node.owner is None:  # the node watcher reports this to the incident
            return ActionResult(
                "pending", "the node does not have Burnwarden's cordon", _RECHECK_DELAY_SECONDS
            )
        if workloads := await self._backend.list_workloads(node):
            detail = "the node is not empty"
            return ActionResult(
                "skipped", detail, events=[events.TaskNotStarted(run.number, workloads=workloads)]
            )
        credential = generate_credential()
        marker = events.TaskStartAttempted(run.number, hash_credential(credential), node.boot_id)
        incident = await self._event_batcher.apply_event(claimed.incident.id, marker)
        marked_run = incident.active_task
        if marked_run is None or marked_run.credential_hash != marker.credential_hash:
            return ActionResult("pending", "its preconditions have changed", _RECHECK_DELAY_SECONDS)
        request = self._build_request(task_id, incident, marked_run)
        try:
            await executor.start_task(structs.replace(request, credential=credential))
        except PermanentError as error:
            rejected = events.TaskNotStarted(
                run.number, marker.credential_hash, str(error), is_permanent=True
            )
            return ActionResult("done", f"task {run.task} could not be started: {error}", events=[rejected])
        except TemporaryError as error:
            result = self.plan_retry(claimed, error, RetryPolicy(self._context_provider.settings.outbox))
            if not error.unknown:
                result.events = [events.TaskNotStarted(run.number, marker.credential_hash, str(error))]
            return result
        return self._follow_task(marked_run, executor, request)

    def _follow_task(self, run: TaskRun, executor: TaskExecutor, request: TaskRequest) -> ActionResult:
        new_events = [] if run.is_accepted else [events.TaskAccepted(run.number)]
        if run.uses_callback:
            return ActionResult("done", f"the executor accepted task {run.task}", events=new_events)
        self._run_executors[request.incident, run.number] = executor
        if request.id not in self._result_waiters and run.reported_outcome is None:
            waiter = self._supervisor.spawn_task(
                "task result", partial(self._wait_for_result, run.number, executor, request)
            )
            self._result_waiters[request.id] = waiter
            waiter.add_done_callback(lambda _: self._result_waiters.pop(request.id))
        return ActionResult("pending", f"task {run.task} is running", _TAKEOVER_INTERVAL_SECONDS, new_events)

    async def _wait_for_result(self, number: int, executor: TaskExecutor, request: TaskRequest) -> None:
        """After an error, the action's next attempt starts a new wait."""
        result = None
        with suppress(TimeoutError):
            async with asyncio.timeout(request.deadline - time.time()):
                result = await executor.wait_for_result(request)
        if result is not None:
            reported = events.TaskReported(number, result, SYSTEM)
            await self._event_batcher.apply_event(request.incident, reported)

    def _build_request(self, task_id: str, incident: Incident, run: TaskRun) -> TaskRequest:
        assert incident.node is not None
        return TaskRequest(
            id=task_id,
            task=run.task,
            node=incident.subject,
            incident=incident.id,
            requested_at=run.requested_at,
            deadline=run.deadline or 0,
            callback_url=f"{self._context_provider.settings.public_url}/api/v1/tasks/{task_id}/result",
            gpu_uuids=runs.list_faulty_gpus(incident),
            gpu_count=incident.node.gpus,
            boot_id=run.boot_id,
        )

    @override
    def plan_retry(self, claimed: ClaimedAction, error: Exception, retry_policy: RetryPolicy) -> ActionResult:
        """Never give up: the deadline ends a run, and a task that cannot be stopped may still be running."""
        delay_seconds = retry_policy.compute_delay(claimed.row, error)
        is_rejected = isinstance(error, ConnectorError) and not isinstance(error, TemporaryError)
        return ActionResult("pending", str(error), delay_seconds, failure=True, is_rejected=is_rejected)

    @override
    def after_commit(self, attempts: Sequence[FinishedAttempt], claims: Sequence[ClaimedAction]) -> None:
        self._has_work = bool(attempts or claims)

    @override
    def get_next_batch_delay(self) -> float | None:
        return _BATCH_DELAY_SECONDS if self._has_work else None

    @override
    async def record_results(self, unit_of_work: UnitOfWork, attempts: Sequence[FinishedAttempt]) -> None:
        """An outcome that arrived while its action was leased could not reschedule that action."""
        await super().record_results(unit_of_work, attempts)
        waiting_ids = {
            attempt.claimed.incident.id
            for attempt in attempts
            if attempt.result.state == "pending" and not attempt.result.failure
        }
        stopping_ids = [
            incident.id
            for incident in await unit_of_work.lock_incidents(waiting_ids)
            if (run := incident.active_task) and run.state == TaskState.STOPPING
        ]
        if stopping_ids:
            await outbox.reschedule_now(unit_of_work.connection, stopping_ids, unit_of_work.context.now)
