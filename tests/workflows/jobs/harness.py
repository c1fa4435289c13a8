"""A replica's job and scorecard components on a real database, without an HTTP server."""

import time
from functools import cache

from msgspec.structs import replace

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings, Settings
from burnwarden.domain.filters import RunFilter
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.jobs.runs import RunTermination, Times
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.units import HOUR
from burnwarden.store import dialect, inventory, jobs, tables
from burnwarden.store.database import Database
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.incidents.context_provider import Configuration, DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.jobs.ledger_source import JobSource
from burnwarden.workflows.jobs.recorder import JobRecorder
from burnwarden.workflows.jobs.service import JobService
from burnwarden.workflows.queries.incidents import IncidentQueries
from burnwarden.workflows.scorecard.service import ScorecardService

POOL = "nvidia.com/gpu.product"


@cache
def load_bundled_runbooks():
    return load_library(RunbookSettings(), [])


class JobHarness:
    """`now` starts at the real time, and `wait` advances it."""

    def __init__(self, url, **settings):
        self.now = float(int(time.time()))
        self.settings = Settings(**settings)
        self.db = Database(url)
        fleet = Fleet(
            [Node(f"gpu-{n}", uid=f"uid-{n}", gpus=8, labels={POOL: "h100"}) for n in range(8)], synced=True
        )
        configuration = Configuration(self.settings, load_bundled_runbooks(), NotificationRoutes())
        self.context_provider = DecisionContextProvider(configuration, fleet, can_verify=False)
        self.incident_service = IncidentService(self.db, self.context_provider)
        shared = self.db, self.incident_service, self.context_provider
        self.budgets = BudgetService(
            *shared, {"jobs": JobSource(self.db, self.settings.jobs.attribution_delay)}
        )
        self.jobs = JobService(*shared, self.budgets.evaluator)
        self.recorder = JobRecorder(*shared, self.jobs._request_ledger_resync, lambda: self.now)
        self.incident_queries = IncidentQueries(self.db, self.context_provider)
        self.scorecards = ScorecardService(
            self.db, self.context_provider, self.incident_queries, self.budgets.evaluator.slos
        )
        self._incidents = 10_000

    def build_termination(
        self, job="train", outcome="failed", *, ago=0, hours=1, nodes=("gpu-0",), times=(), **overrides
    ):
        end = self.now - ago
        termination = RunTermination(
            job=job, outcome=outcome, started_at=end - hours * HOUR, ended_at=end, nodes=nodes
        )
        return replace(termination, times=Times(**dict(times)), **overrides)

    async def report_run(self, *args, **options):
        return (await self.recorder.record([self.build_termination(*args, **options)]))[0]

    async def list_runs(self, **filters):
        """Oldest first."""
        return (await self.jobs.list_runs(RunFilter(**filters), 1000))[0][::-1]

    async def read_totals(self):
        async with self.db.read() as connection:
            return await jobs.TOTALS.read(connection)

    async def wait(self, seconds):
        self.now += seconds
        await self.recorder.attribute_due_runs()

    async def add_machines(self, count, since, *, pool="h100", gpus=8, gone_at=None, prefix="gpu"):
        machines = [
            inventory.Machine(f"{prefix}-{n}", f"{prefix}-{n}", pool, gpus, since, gone_at)
            for n in range(count)
        ]
        await self.db.write(lambda connection: inventory.save_machines(connection, machines))

    async def add_faults(self, spans, **overrides):
        """Each of `spans` is (node, start, end)."""
        defaults = {"domain": "", "runbook": "xid", "cause": "xid", "kills_jobs": True}
        rows = [
            defaults | {"node": n, "started_at": a, "detected_at": self.now, "ended_at": b}
            for n, a, b in spans
        ]
        await self._insert(tables.faults, [row | overrides for row in rows])

    async def add_outage(self, node, start, end, **overrides):
        times = dict.fromkeys(("fault_at", "detected_at", "admitted_at", "started_at"), start)
        unset = dict.fromkeys(
            ("evicted_at", "drained_at", "repaired_at", "validation_seconds", "operator_seconds")
        )
        defaults = {"cause": "xid", "drill": False, "dry_run": False, "overruled_by": ""}
        await self._insert(
            tables.outages, [defaults | times | unset | {"node": node, "ended_at": end} | overrides]
        )

    async def _insert(self, table, rows):
        names, values = tuple(table.c.keys()), []
        for row in rows:
            self._incidents += 1
            full_row = {"incident_id": self._incidents, "number": 1, "pool": "h100", "gpus": 8} | row
            values.append([full_row[name] for name in names])
        await self.db.write(lambda connection: dialect.insert_many(connection, table, names, values))
