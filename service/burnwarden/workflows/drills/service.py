"""Start drill runs, on a schedule or on demand, and ensure that one replica executes each to its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from prometheus_client import CollectorRegistry

from burnwarden.config.drills import load_drills
from burnwarden.config.settings import Settings
from burnwarden.domain.drills import canaries, runs
from burnwarden.domain.drills.definition import Drill
from burnwarden.domain.drills.exposition import render_exposition
from burnwarden.domain.drills.runs import RUN_DEADLINE_SECONDS, Run, State
from burnwarden.domain.drills.status import DrillStatus
from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.nodes.guards import GuardCapacity
from burnwarden.domain.yaml_document import find_closest_match
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.slo.model import Catalog
from burnwarden.store import drills, incidents
from burnwarden.store.database import Database
from burnwarden.store.schedule_ticks import claim_tick
from burnwarden.workflows.drills.metrics import DrillMetrics
from burnwarden.workflows.drills.planner import DrillPlanner
from burnwarden.workflows.drills.run_cache import RunCache
from burnwarden.workflows.drills.run_incidents import RunIncidents
from burnwarden.workflows.drills.runner import DRILLS_CHANNEL, DrillRunner, HopChecks
from burnwarden.workflows.drills.schedule import DrillTrigger
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

SCHEDULE = "schedule"  # the actor of a scheduled run
_POLL_SECONDS = 5.0
_SHUTDOWN_TIMEOUT_SECONDS = 3.0


class DrillService:
    def __init__(
        self,
        db: Database,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        supervisor: TaskSupervisor,
        *,
        catalog: Catalog,
        run_cache: RunCache,
        run_incidents: RunIncidents,
        build_hop_checks: Callable[[Run], HopChecks],
        read_guard_capacities: Callable[[], Awaitable[list[GuardCapacity]]],
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._supervisor = supervisor
        self._run_cache = run_cache
        self._run_incidents = run_incidents
        self._build_hop_checks = build_hop_checks
        self._read_guard_capacities = read_guard_capacities
        settings = context_provider.settings
        self._settings, self._lease_seconds = settings.drills, float(settings.outbox.lease)
        self.drills = load_drills(
            settings.drills, catalog, [destination.name for destination in settings.destinations]
        )
        self._planner = DrillPlanner(settings, catalog, has_fleet=context_provider.fleet is not None)
        self._records: dict[str, drills.Record] = {}
        self._tasks_by_runner: dict[DrillRunner, asyncio.Task[None]] = {}
        self._stopping = False
        self._scheduler: Scheduler | None = None
        self._calendar_jobs: list[str] = []

    async def start(self, scheduler: Scheduler, registry: CollectorRegistry) -> None:
        await self._db.write(lambda connection: drills.register_drills(connection, self.drills, time.time()))
        await self._refresh_runs()
        registry.register(DrillMetrics(lambda: self._build_statuses({})))
        self._supervisor.run_on_wakeup(
            "drills", self._refresh_runs, channels=[DRILLS_CHANNEL], poll_seconds=_POLL_SECONDS
        )
        self._supervisor.run_on_wakeup(
            "drill leases", self._maintain_leases, poll_seconds=min(_POLL_SECONDS, self._lease_seconds / 4)
        )
        self._supervisor.add_shutdown_hook(self._release_leases)
        self._scheduler = scheduler
        self._schedule_drills(scheduler)

    async def prepare_reload(
        self, settings: Settings, catalog: Catalog, drills_by_name: dict[str, Drill]
    ) -> Callable[[], None]:
        """Return the function that applies the new drills. A run in progress continues unchanged."""
        await self._db.write(
            lambda connection: drills.register_drills(connection, drills_by_name, time.time())
        )
        await self._refresh_runs()

        def replace_drills() -> None:
            self._settings, self.drills = settings.drills, drills_by_name
            self._planner = DrillPlanner(
                settings, catalog, has_fleet=self._context_provider.fleet is not None
            )
            if self._scheduler:
                self._schedule_drills(self._scheduler)

        return replace_drills

    def _schedule_drills(self, scheduler: Scheduler) -> None:
        while self._calendar_jobs:
            scheduler.remove_calendar_job(self._calendar_jobs.pop())
        for drill in filter(self._is_scheduled, self.drills.values()):
            name, trigger = f"drill {drill.name}", DrillTrigger(drill)
            scheduler.schedule_calendar(name, trigger, partial(self._start_scheduled_run, drill, trigger))
            self._calendar_jobs.append(name)

    async def start_run(self, name: str, by: str) -> Run:
        """Return a new run, a skipped run, or the run already in progress, without waiting for its end."""
        run = await self._create_run(self._get_drill(name), by, None)
        assert run is not None
        return run

    async def get_run(self, run_id: int) -> Run:
        async with self._db.read() as connection:
            if (run := await drills.find_run(connection, run_id)) is None:
                raise NotFoundError(f"there is no drill run {run_id}; `burnwarden drill runs` lists them")
        return run

    async def list_runs(
        self, name: str | None = None, state: State | None = None, before: int | None = None, limit: int = 100
    ) -> tuple[list[Run], int]:
        """Return one page, newest first, and the total number of matches."""
        async with self._db.read() as connection:
            return await drills.list_runs(connection, name, state, before, limit)

    async def list_statuses(self) -> list[DrillStatus]:
        async with self._db.read() as connection:
            last_runs = await drills.list_last_runs(connection)
            self._records |= await drills.list_records(connection)
        return self._build_statuses(last_runs)

    async def get_status(self, name: str) -> DrillStatus:
        self._get_drill(name)
        return next(status for status in await self.list_statuses() if status.name == name)

    async def render_series(self) -> str:
        """Render `/metrics/drills`, from the cache if the database is unavailable."""
        await self._run_cache.load_if_possible()
        return render_exposition(self._run_cache.running.values(), time.time())

    async def delete_expired(self, before: float) -> int:
        return await self._db.write(lambda connection: drills.delete_expired(connection, before))

    def _get_drill(self, name: str) -> Drill:
        if name not in self.drills:
            closest_name = find_closest_match(name[:100], list(self.drills))
            hint = (
                f"did you mean {closest_name!r}?"
                if closest_name
                else f"the drills are: {', '.join(self.drills) or 'none'}"
            )
            raise NotFoundError(f"there is no drill {name[:100]!r}; {hint}")
        return self.drills[name]

    def _build_statuses(self, last_runs: Mapping[str, Run]) -> list[DrillStatus]:
        now, statuses = time.time(), []
        for name, drill in self.drills.items():
            record, unsupported_reason = self._records[name], self._planner.find_unsupported_reason(drill)
            grace = drill.deadlines.get("run", RUN_DEADLINE_SECONDS)
            overdue_at = drill.compute_overdue_time(record.proven_at or record.known_since, grace)
            runs_on_schedule = self._is_scheduled(drill) and self._is_opted_in(drill, record)
            status = DrillStatus(
                name=name,
                title=drill.title,
                kind=drill.kind,
                schedule=drill.schedule,
                timezone=drill.timezone,
                next_at=next(drill.iter_scheduled_times(now), None) if runs_on_schedule else None,
                proven_at=record.proven_at,
                overdue=not unsupported_reason and overdue_at is not None and now >= overdue_at,
                failures=record.failures,
                unable=unsupported_reason,
                last=last_runs.get(name),
            )
            statuses.append(status)
        return statuses

    def _is_scheduled(self, drill: Drill) -> bool:
        return (
            bool(drill.schedule)
            and self._settings.scheduled != "never"
            and not self._planner.find_unsupported_reason(drill)
        )

    def _is_opted_in(self, drill: Drill, record: drills.Record) -> bool:
        """Whether an operator has opted in to `drill`. Until then it is not scheduled and never pages."""
        settings = self._settings
        is_opted_in = settings.scheduled == "always" or settings.production or bool(settings.destinations)
        return is_opted_in or drill.source != "bundled" or record.proven_at is not None

    async def _start_scheduled_run(self, drill: Drill, trigger: DrillTrigger) -> None:
        self._supervisor.spawn_task(
            f"drill {drill.name}", partial(self._create_run, drill, SCHEDULE, trigger.fired_at)
        )

    async def _create_run(self, drill: Drill, by: str, tick: float | None) -> Run | None:
        cordons = drill.kind != "burn" and "cordon" in self._planner.list_expected_effects(drill)
        capacities = await self._read_guard_capacities() if cordons else []

        async def insert_run(unit_of_work: UnitOfWork) -> tuple[Run | None, bool]:
            connection = unit_of_work.connection
            await drills.acquire_write_lock(connection)
            if tick is not None and not await claim_tick(connection, f"drill {drill.name}", tick):
                return None, False
            running = await drills.list_running(connection)
            if active_run := next((run for run in running if run.drill == drill.name), None):
                return active_run, False
            run = self._planner.create_run(drill, by, time.time())
            run.pages = self._is_opted_in(drill, (await drills.list_records(connection))[drill.name])
            if tick is not None and not run.pages:
                runs.skip_run(
                    run, f"it has never passed; run it once with `burnwarden drill run {drill.name}`"
                )
            elif skip_reason := await self._prepare_run(unit_of_work, drill, run, running, capacities):
                runs.skip_run(run, skip_reason)
            await drills.insert_run(connection, run, time.time() + self._lease_seconds)
            self._db.notify(connection, DRILLS_CHANNEL)
            return run, run.ended_at is None

        run, is_started = await self._incident_service.run_in_transaction(insert_run)
        if run and is_started:
            self._spawn_runner(run, 1)
        return run

    async def _prepare_run(
        self,
        unit_of_work: UnitOfWork,
        drill: Drill,
        run: Run,
        running: Sequence[Run],
        capacities: Sequence[GuardCapacity],
    ) -> str:
        """Choose the subject of `run` and start it. Return the reason to skip it, or ""."""
        context, busy_subjects = unit_of_work.context, {other.subject for other in running}
        storm = await drills.is_storm(unit_of_work.connection, context.now - context.policy.storms.window)
        if skip_reason := self._planner.find_unsupported_reason(drill) or canaries.find_skip_reason(
            context, storm=storm
        ):
            return skip_reason
        if drill.kind == "burn":
            if (subject := drill.slo) in busy_subjects:
                return f"another drill is running on {subject}"
        elif isinstance(
            canary := await self._choose_canary(unit_of_work, drill, busy_subjects, capacities), str
        ):
            return canary
        else:
            subject = canary.name
        self._planner.populate_run(run, drill, subject)
        runs.start_run(run)
        return ""

    async def _choose_canary(
        self,
        unit_of_work: UnitOfWork,
        drill: Drill,
        busy_subjects: set[str],
        capacities: Sequence[GuardCapacity],
    ) -> Node | str:
        if (fleet := unit_of_work.context.fleet) is None or not fleet.synced:
            return "the node cache is not synced with the cluster"
        if not (nodes := canaries.list_labelled_nodes(fleet, drill.canary)):
            return canaries.describe_missing_canary(drill.canary)
        latest = await incidents.load_latest(
            unit_of_work.connection, [Subject(IncidentKind.NODE, node.name).key for node in nodes]
        )
        nodes_with_incidents = {
            loaded.incident.subject for loaded in latest.values() if loaded.incident.closed_at is None
        }
        return canaries.choose_canary(
            nodes, unit_of_work.context, busy_subjects | nodes_with_incidents, capacities
        )

    def _spawn_runner(self, run: Run, claim: int) -> None:
        runner = DrillRunner(
            run,
            claim,
            self._build_hop_checks(run),
            self._db,
            self._incident_service,
            self._context_provider,
            self._run_incidents,
        )
        task = self._tasks_by_runner[runner] = self._supervisor.spawn_task(
            f"drill {run.drill}", runner.execute_run
        )
        task.add_done_callback(lambda _: self._tasks_by_runner.pop(runner))

    async def _refresh_runs(self) -> None:
        await self._run_cache.load()
        async with self._db.read() as connection:
            self._records |= await drills.list_records(connection)

    async def _maintain_leases(self) -> None:
        """Renew this replica's leases, and take over the runs of one that has died."""
        for runner, task in list(self._tasks_by_runner.items()):
            if not await self._set_lease_expiry(runner, time.time() + self._lease_seconds) and runner.run.hop:
                task.cancel()
        async with self._db.read() as connection:
            abandoned = await drills.has_abandoned_runs(connection, time.time())
        if abandoned and not self._stopping:
            now = time.time()
            for run, claim in await self._db.write(
                lambda c: drills.claim_abandoned_runs(c, now, now + self._lease_seconds)
            ):
                runs.interrupt_run(run, "the replica that was executing it stopped", now)
                self._spawn_runner(run, claim)
        # An alert that was in flight when its run ended may still have caused effects.
        for run in self._run_cache.list_recently_ended(time.time()):
            await self._run_incidents.end_effects(run)

    async def _set_lease_expiry(self, runner: DrillRunner, until: float) -> bool:
        return await self._db.write(lambda c: drills.renew_lease(c, runner.run.id, runner.claim, until))

    async def _release_leases(self) -> None:
        """Expire the leases at shutdown, so that another replica releases the canary without delay."""
        self._stopping, tasks_by_runner = True, dict(self._tasks_by_runner)
        for task in tasks_by_runner.values():
            task.cancel()
        async with asyncio.timeout(_SHUTDOWN_TIMEOUT_SECONDS):
            await asyncio.gather(*tasks_by_runner.values(), return_exceptions=True)
            for runner in tasks_by_runner:
                await self._set_lease_expiry(runner, 0)
