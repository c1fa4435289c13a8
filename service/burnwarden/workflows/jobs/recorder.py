"""Store job runs, attribute them again when new faults arrive, and count each after `attribution_delay`."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from burnwarden.domain.errors import NotFoundError, RejectedError
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import Event, JobFailureAttributed
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.jobs import attribution, runs
from burnwarden.domain.jobs.runs import Attribution, Cause, Run, RunTermination, Timing, Totals
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.units import DAY, MINUTE
from burnwarden.store import jobs
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

JOBS_CHANNEL = "jobs"  # notified when the totals change
type Recount = Callable[[Connection, float], Awaitable[None]]  # rewinds the job ledgers to a time
_BATCH_SIZE = 500
_MAX_REPORT_DELAY_SECONDS = (
    DAY  # a run that is reported later is not added to the counters, so it fires no burn alert
)
_COMMIT_MARGIN_SECONDS = MINUTE  # a fault's timestamp precedes the commit of its transaction


class JobRecorder:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        recount: Recount,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._timing: Timing = context_provider.settings.jobs
        self._recount = recount
        self._clock = clock

    async def record(self, terminations: Sequence[RunTermination]) -> list[Run]:
        """Store all terminations in one transaction. A repeated report only adds its new values."""
        resolved_terminations = [self._resolve_nodes(termination) for termination in terminations]
        for termination in resolved_terminations:
            runs.validate_termination(termination, self._clock())

        async def write_changes(connection: Connection) -> list[Run]:
            change_set = await self._lock_runs(connection, resolved_terminations)
            merged_runs = [
                runs.merge_termination(change_set.jobs[termination.job], termination)
                for termination in resolved_terminations
            ]
            earliest_end = min(termination.ended_at for termination in resolved_terminations) - 1
            change_set.totals.since = min(change_set.totals.since or earliest_end, earliest_end)
            await self._attribute_runs(connection, merged_runs)
            await self._save_runs(connection, change_set)
            return merged_runs

        return await self._db.write(write_changes) if resolved_terminations else []

    async def correct_attribution(
        self, run_id: int, cause: Cause, reason: str, by: str, node: str = ""
    ) -> Run:
        async def write_changes(connection: Connection) -> Run:
            if (stored_run := await jobs.find_run(connection, run_id)) is None:
                raise NotFoundError(f"there is no run {run_id}; `burnwarden job list` shows them")
            if stored_run.ending.outcome == "succeeded":
                raise RejectedError(f"run {run_id} succeeded, so it has no cause to correct")
            if node and (cause != "infra" or node not in (stored_run.ending.nodes or [node])):
                raise RejectedError(f"only one of run {run_id}'s nodes can be named, and only for `infra`")
            change_set = await self._lock_runs(connection, [stored_run.ending])
            (run,) = change_set.select_locked([stored_run])
            previous = run.verdict
            base_attribution = (
                previous if previous.cause == cause and not node else Attribution(cause=cause, evidence="")
            )
            run.verdict = replace(
                base_attribution,
                evidence=f"{reason} (corrected by {by}; it was {previous.cause}: {previous.evidence[:300]})",
                fault=(base_attribution.fault or "unknown") if cause == "infra" else "",
                nodes=[node] if node else base_attribution.nodes,
                by=by,
            )
            await self._save_runs(connection, change_set)
            return run

        return await self._db.write(write_changes)

    async def begin_watching(self) -> float:
        """Return the time at which any replica first watched the cluster's jobs."""

        async def write_changes(connection: Connection) -> float:
            totals = await jobs.TOTALS.lock(connection)
            totals.watched_since = totals.watched_since or self._clock()
            totals.since = totals.since or totals.watched_since
            await jobs.TOTALS.write(connection, totals)
            return totals.watched_since

        return await self._db.write(write_changes)

    async def attribute_due_runs(self) -> None:
        """Safe to run on every replica at once. It writes nothing while no run is due."""
        await self._reattribute_for_new_faults()
        while True:
            async with self._db.read() as connection:
                due = await jobs.list_due_runs(connection, self._clock(), _BATCH_SIZE)
            if due:
                await self._incident_service.run_in_transaction(partial(self._count_due_runs, due=due))
            if len(due) < _BATCH_SIZE:
                return

    async def _reattribute_for_new_faults(self) -> None:
        """Attribute earlier failures to the faults recorded since the last call, even late ones."""
        now, timing = self._clock(), self._timing
        async with self._db.read() as connection:
            totals = await jobs.TOTALS.read(connection)
            if totals.since is None:
                return
            new_faults = await jobs.list_new_fault_intervals(
                connection, max(totals.looked_at, totals.since) - _COMMIT_MARGIN_SECONDS
            )
            if not new_faults:
                return
            slack = max(timing.attribution_delay, attribution.EVICTION_TOLERANCE_SECONDS)
            suspects = await jobs.list_unattributed_runs(
                connection, min(fault.started_at for fault in new_faults) - slack
            )
        faults = attribution.group_by_node(new_faults)
        explained = [
            run
            for run in suspects
            if not run.verdict.by
            and attribution.attribute_termination(run.ending, faults, timing).cause == "infra"
        ]

        async def write_changes(connection: Connection) -> None:
            change_set = await self._lock_runs(connection, [run.ending for run in explained])
            await self._attribute_runs(connection, change_set.select_locked(explained))
            change_set.totals.looked_at = max(change_set.totals.looked_at, now)
            await self._save_runs(connection, change_set)

        await self._db.write(write_changes)

    async def _count_due_runs(self, unit_of_work: UnitOfWork, due: list[Run]) -> None:
        connection, now = unit_of_work.connection, self._clock()
        change_set = await self._lock_runs(connection, [run.ending for run in due])
        ready = [
            run for run in change_set.select_locked(due) if run.settle_at is not None and run.settle_at <= now
        ]
        await self._attribute_runs(connection, ready)
        events_by_subject: dict[Subject, list[Event]] = defaultdict(list)
        for run in ready:
            change_set.totals.count(run)
            run.counted, run.counted_final, run.settle_at = True, run.counted_final or run.final, None
            if node := self._find_node_to_strike(run):
                run.blamed = True
                events_by_subject[Subject(IncidentKind.NODE, node)].append(
                    JobFailureAttributed(job=run.ending.job, at=run.ending.ended_at)
                )
        await self._save_runs(connection, change_set)
        await unit_of_work.apply_to_subjects(events_by_subject)
        self._db.notify(connection, JOBS_CHANNEL)

    def _find_node_to_strike(self, run: Run) -> str:
        """Return the single node that caused an infra failure, or "". Our own eviction is no strike."""
        cause_attribution, fleet = run.verdict, self._context_provider.fleet
        if (
            run.blamed
            or cause_attribution.cause != "infra"
            or cause_attribution.evicted
            or len(cause_attribution.nodes) != 1
        ):
            return ""
        recent = self._clock() - run.ending.ended_at < self._context_provider.policy.lemons.window
        return (
            cause_attribution.nodes[0]
            if recent and fleet and cause_attribution.nodes[0] in fleet.eligible
            else ""
        )

    def _resolve_nodes(self, termination: RunTermination) -> RunTermination:
        """Resolve node aliases to cluster names, and fill in missing GPU count and pool from the nodes."""
        if (fleet := self._context_provider.fleet) is None:
            return termination

        def resolve_names(labels: Iterable[str]) -> list[str]:
            return sorted(
                {
                    candidates[0] if len(candidates := fleet.find_candidates(label)) == 1 else label
                    for label in labels
                }
            )

        names, failed_on = (
            resolve_names(termination.nodes or termination.failed_on),
            resolve_names(termination.failed_on),
        )
        failed_nodes = [fleet.nodes[name] for name in failed_on or names if name in fleet.nodes]
        nodes = [fleet.nodes[name] for name in names if name in fleet.eligible]
        return replace(
            termination,
            nodes=names,
            failed_on=failed_on,
            planned=self._describe_planned_work(failed_nodes, termination.ended_at)
            if termination.sign == "node-lost"
            else "",
            gpus=termination.gpus or sum(node.gpus for node in nodes),
            pool=termination.pool
            or (nodes[0].labels.get(self._context_provider.policy.nodes.pool_label, "") if nodes else ""),
        )

    def _describe_planned_work(self, nodes: Sequence[Node], ended_at: float) -> str:
        for node in nodes:
            if window := self._context_provider.controls.find_active_window(node, ended_at):
                return f"maintenance window {window.id} on {node.name}"
            # A node shows only its current planned work, which does not explain an old termination.
            if node.planned_work and self._clock() - ended_at <= runs.FAILURE_WINDOW_SECONDS:
                return f"{node.planned_work} on {node.name}"
        return ""

    async def _attribute_runs(self, connection: Connection, job_runs: Sequence[Run]) -> None:
        failed = [run.ending for run in job_runs if run.ending.outcome != "succeeded"]
        nodes = {node for termination in failed for node in (*termination.nodes, *termination.failed_on)}
        faults = []
        if nodes:
            since = (
                min(termination.ended_at for termination in failed)
                - self._timing.fault_before
                - attribution.EVICTION_TOLERANCE_SECONDS
            )
            faults = await jobs.list_fault_intervals(connection, nodes, since)
        by_node = attribution.group_by_node(faults)
        for run in job_runs:
            if not run.verdict.by:
                run.verdict = attribution.attribute_termination(run.ending, by_node, self._timing)

    async def _lock_runs(
        self, connection: Connection, terminations: Sequence[RunTermination]
    ) -> _RunChangeSet:
        totals = await jobs.TOTALS.lock(connection)
        names = {termination.job for termination in terminations}
        return _RunChangeSet(totals, await jobs.list_runs_of_jobs(connection, names) if names else [])

    async def _save_runs(self, connection: Connection, change_set: _RunChangeSet) -> None:
        now = self._clock()
        for job_runs in change_set.jobs.values():
            runs.compute_gpu_time(job_runs, self._timing)
            for run in job_runs:
                if not run.id and run.ending.ended_at < now - _MAX_REPORT_DELAY_SECONDS:
                    run.counted = run.counted_final = run.blamed = True
                if not run.counted or (run.final and not run.counted_final) or self._find_node_to_strike(run):
                    run.settle_at = run.ending.ended_at + self._timing.attribution_delay
        changed, recount_from = change_set.compute_changes()
        await jobs.save_runs(connection, changed)
        await jobs.TOTALS.write(connection, change_set.totals)
        if recount_from is not None:
            await self._recount(connection, recount_from)


class _RunChangeSet:
    """The runs of some jobs as read under the lock, used to compute which of them changed."""

    def __init__(self, totals: Totals, stored_runs: Sequence[Run]) -> None:
        self.totals = totals
        self.jobs: dict[str, list[Run]] = defaultdict(list)
        self._by_id = {run.id: run for run in stored_runs}
        self._stored = {run.id: msgspec.json.encode(run) for run in stored_runs}
        self._budget_events = {run.id: _get_budget_event(run) for run in stored_runs}
        for run in stored_runs:
            self.jobs[run.ending.job].append(run)

    def select_locked(self, unlocked: Iterable[Run]) -> list[Run]:
        return [self._by_id[run.id] for run in unlocked if run.id in self._by_id]

    def compute_changes(self) -> tuple[list[Run], float | None]:
        """Return the runs to write, and the earliest time at which the job-success counts differ."""
        all_runs = (run for job_runs in self.jobs.values() for run in job_runs)
        changed = [run for run in all_runs if msgspec.json.encode(run) != self._stored.get(run.id)]
        pairs = ((self._budget_events.get(run.id), _get_budget_event(run)) for run in changed)
        times = [event[0] for old, new in pairs if old != new for event in (old, new) if event]
        return changed, min(times, default=None)


def _get_budget_event(run: Run) -> tuple[float, bool] | None:
    return (run.ending.ended_at, run.verdict.cause == "infra") if run.final else None
