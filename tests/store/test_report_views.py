"""The `report_*` views on both databases. Users' dashboards depend on these columns."""

from datetime import UTC, datetime

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from pytest import approx
from sqlalchemy import text

from burnwarden.domain.budgets.ledger import IntervalCount
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.units import HOUR
from burnwarden.store import budget_ledger, incidents, report_views, tables
from burnwarden.store.budget_tables import exclusions
from burnwarden.store.engines import is_postgres
from tests.support.traces import T0
from tests.workflows.budgets.harness import Replica, ScriptedSource, build_slo
from tests.workflows.jobs.harness import JobHarness
from tests.workflows.scorecard.history import add_task

pytestmark = pytest.mark.empty_database

COLUMNS = {
    "report_incidents": "id kind subject title severity runbook cordon_phase acknowledged_by "
    "opened_at closed_at group_incident_id",
    "report_outages": "incident_id number gpus node pool cause overruled_by fault_at detected_at started_at "
    "drained_at ended_at hours gpu_hours",
    "report_faults": "incident_id number gpus node pool domain runbook cause kills_jobs "
    "started_at detected_at ended_at hours",
    "report_tasks": "id incident_id node task origin stage state outcome requested_at started_at finished_at "
    "seconds",
    "report_budget_spend": "slo started_at ended_at good total bad is_excluded",
    "report_jobs": "id incident_id gpus job pool cause fault is_final ended_at productive_gpu_hours "
    "queue_gpu_hours restart_gpu_hours checkpoint_gpu_hours lost_gpu_hours other_gpu_hours",
}


@pytest.fixture
async def harness(database_url):
    harness = JobHarness(database_url)
    await harness.db.migrate()
    yield harness
    await harness.db.close()


async def fetch_rows(harness, query):
    async with harness.db.read() as connection:
        return [tuple(row) for row in await connection.execute(text(query))]


def parse_timestamp(value):
    return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC).timestamp()


async def add_incident(harness, subject, *, kind="alert", phase=None, drill=False, **fields):
    incident = Incident(key=subject, kind=kind, subject=subject, opened_at=T0, **fields)
    row = {"latest_of": subject, "kind": kind, "subject": subject, "severity": "critical", "runbook": ""}
    row |= {"opened_at": T0 + 0.25, "live": True, "attention": False, "drill": drill, "phase": phase}
    insert = tables.incidents.insert().values(**row, urgency=0, state=incidents.CODEC.encode(incident))
    await harness.db.write(lambda connection: connection.execute(insert))


async def test_views_have_their_columns_and_values_without_drills_or_dry_runs(harness):
    async with harness.db.read() as connection:
        for view, columns in COLUMNS.items():
            assert list((await connection.execute(text(f"SELECT * FROM {view}"))).keys()) == columns.split()

    title = 'café "dry_run":true'
    await add_incident(
        harness, "a", kind="hold", phase="held", title=title, acknowledged_by="Zoë", detail="\0"
    )
    await add_incident(harness, "b", drill=True)
    await add_incident(harness, "c", dry_run=True)
    [(*values, opened_at)] = await fetch_rows(
        harness,
        "SELECT kind, cordon_phase, title, acknowledged_by, closed_at, opened_at FROM report_incidents",
    )
    assert (values, parse_timestamp(opened_at)) == (["blocked", "blocked", title, "Zoë", None], T0 + 0.25)

    for overrides in ({}, {"drill": True}, {"dry_run": True}, {"started_at": None}):
        await harness.add_outage("gpu-0", T0, T0 + 1.5 * HOUR, **overrides)
    assert await fetch_rows(harness, "SELECT node, hours, gpu_hours FROM report_outages") == [
        ("gpu-0", 1.5, 12)
    ]
    await harness.add_faults([("gpu-0", harness.now - 2 * HOUR, None)])
    assert await fetch_rows(harness, "SELECT hours FROM report_faults WHERE kills_jobs") == [
        (approx(2, abs=0.1),)
    ]

    await add_task(harness, 1, "reboot", T0)
    await add_task(harness, 2, "reboot", T0, origin="drill")
    assert await fetch_rows(harness, "SELECT task, outcome, seconds FROM report_tasks") == [
        ("reboot", "failed", 60)
    ]

    await harness.report_run("train", "succeeded", ago=60, hours=2, gpus=4, times={"checkpoint": HOUR / 2})
    query = "SELECT job, cause, productive_gpu_hours, checkpoint_gpu_hours FROM report_jobs WHERE is_final"
    assert await fetch_rows(harness, query) == [("train", "succeeded", 6, 2)]


async def test_budget_spend_equals_the_budget(harness):
    source = ScriptedSource()
    replica = Replica(harness.db, source, build_slo())
    source.bad = {replica.now - HOUR: 7, replica.now - 2 * HOUR: 5}
    period = {"starts_at": replica.now - 2 * HOUR, "ends_at": replica.now - 2 * HOUR + 1, "made_at": 0}

    async def add_exclusion_and_old_ledger(connection):
        await connection.execute(exclusions.insert().values(slo="launches", reason="x", author="x", **period))
        ledger = await budget_ledger.create_ledger(connection, "launches", "earlier definition", 0)
        await budget_ledger.upsert_counts(
            connection, ledger, [IntervalCount(replica.now - 60, replica.now, 0, 99)]
        )

    await replica.sync()
    await harness.db.write(add_exclusion_and_old_ledger)
    query = (
        "SELECT is_excluded, sum(bad) FROM report_budget_spend WHERE slo = 'launches' GROUP BY 1 ORDER BY 1"
    )
    assert await fetch_rows(harness, query) == [(False, 7), (True, 5)]


async def test_migration_can_alter_a_table_under_a_view(harness):
    def alter_table(connection):
        with (
            report_views.detach_views(connection),
            Operations(MigrationContext.configure(connection)).batch_alter_table("faults") as table,
        ):
            table.alter_column("gpus", type_=tables.BigInteger())

    async def run_migration(connection):
        await connection.execute(text("CREATE VIEW dashboard AS SELECT node, gpus FROM report_faults"))
        if is_postgres(connection):
            await connection.execute(text("GRANT SELECT ON report_faults TO pg_monitor"))
        await connection.run_sync(alter_table)
        if is_postgres(connection):
            assert await connection.scalar(
                text("SELECT has_table_privilege('pg_monitor', 'report_faults', 'SELECT')")
            )

    await harness.add_faults([("gpu-0", T0, None)])
    await harness.db.write(run_migration)
    assert await fetch_rows(harness, "SELECT * FROM dashboard") == [("gpu-0", 8)]
