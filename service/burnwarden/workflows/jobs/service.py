"""Job outcomes: their recorder, their background tasks, and queries on them."""

import time
from functools import partial

from prometheus_client import CollectorRegistry

from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.filters import RunFilter
from burnwarden.domain.jobs.runs import Run
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import checkpoints, jobs
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.budgets.evaluator import BudgetEvaluator
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.jobs.checkpoint_reports import RecordedCheckpoint, record_checkpoint
from burnwarden.workflows.jobs.metrics import JobCounters
from burnwarden.workflows.jobs.recorder import JOBS_CHANNEL, JobRecorder
from burnwarden.workflows.jobs.watcher import JobWatcher, Watch
from burnwarden.workflows.nodes.drain_trigger import DrainTrigger

_POLL_SECONDS = 5.0
_DELETE_BATCH_SIZE = 1000


class JobService:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        evaluator: BudgetEvaluator,
        watch: Watch | None = None,
    ) -> None:
        """Without `watch`, only the jobs that are reported through the API are recorded."""
        self._db = db
        self._context_provider = context_provider
        self._evaluator = evaluator
        self.recorder = JobRecorder(db, incident_service, context_provider, self._request_ledger_resync)
        self._watcher = JobWatcher(watch, self.recorder) if watch else None

    async def start(self, supervisor: TaskSupervisor, registry: CollectorRegistry) -> None:
        counters = JobCounters(self._db)
        await counters.refresh_totals()  # Prometheus would read a zero after a restart as a counter reset
        registry.register(counters)
        supervisor.run_on_wakeup(
            "job counters", counters.refresh_totals, channels=[JOBS_CHANNEL], poll_seconds=_POLL_SECONDS
        )
        poll_seconds = max(min(self._context_provider.settings.jobs.attribution_delay, _POLL_SECONDS), 0.5)
        supervisor.run_on_wakeup(
            "job attribution", self.recorder.attribute_due_runs, poll_seconds=poll_seconds
        )
        if self._watcher and (fleet := self._context_provider.fleet):
            drain_trigger = DrainTrigger(self._db, fleet)
            drain_trigger.start(supervisor)
            self._watcher.start(supervisor, drain_trigger.enqueue_node)

    async def record_checkpoint(
        self, job_id: str, actor: str, completed_at: float | None
    ) -> RecordedCheckpoint:
        return await record_checkpoint(self._db, job_id, actor, completed_at)

    async def list_runs(
        self, run_filter: RunFilter, limit: int, before: int | None = None
    ) -> tuple[list[Run], int]:
        """Return one page, newest first, and the total number of matches."""
        async with self._db.read() as connection:
            runs = await jobs.list_runs(connection, run_filter, limit, before)
            return runs, await jobs.count_runs(connection, run_filter)

    async def get_run(self, run_id: int) -> Run:
        async with self._db.read() as connection:
            if job_run := await jobs.find_run(connection, run_id):
                return job_run
        raise NotFoundError(f"there is no run {run_id}; `burnwarden job list` shows them")

    async def delete_expired(self, before: float) -> int:
        """Delete the runs that ended before `before`, and return their count. The totals are unchanged."""
        await self._db.write(partial(checkpoints.delete_expired, before=before))
        total = 0
        while deleted_count := await self._db.write(
            partial(jobs.delete_expired, before=before, limit=_DELETE_BATCH_SIZE)
        ):
            total += deleted_count
        return total

    async def _request_ledger_resync(self, connection: Connection, since: float) -> None:
        # A run that has just ended is not in the ledger yet, so a sync in progress need not be rewound.
        if since < time.time() - self._context_provider.settings.budgets.delay + _POLL_SECONDS:
            await self._evaluator.request_resync(connection, "jobs", since)
