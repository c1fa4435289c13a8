"""The effect of hourly retention on reports."""

import pytest
from sqlalchemy import func, select

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.units import DAY, HOUR
from burnwarden.store import budget_tables, freezes, tables
from burnwarden.workflows.drills.service import DrillService
from burnwarden.workflows.system.retention import Retention


async def delete_expired(harness):
    db, context_provider = harness.db, harness.context_provider
    drills = DrillService(
        db,
        harness.incident_service,
        context_provider,
        supervisor=None,
        catalog=harness.budgets.catalog,
        run_cache=None,
        run_incidents=None,
        build_hop_checks=None,
        read_guard_capacities=None,
    )  # deletion needs only the database
    await Retention(db, context_provider, harness.budgets, drills, harness.jobs).delete_expired()


async def insert_incident(harness, incident_id, kind, closed_at, **overrides):
    row = {"id": incident_id, "kind": kind, "subject": "s", "severity": "info", "runbook": "", "state": b"{}"}
    row |= {"opened_at": closed_at, "closed_at": closed_at, "urgency": 0}
    row |= dict.fromkeys(("live", "attention", "drill"), False)
    await harness.db.write(
        lambda connection: connection.execute(tables.incidents.insert().values(row | overrides))
    )


async def list_ids(harness, table):
    async with harness.db.read() as connection:
        return set(await connection.scalars(select(table.c.id)))


async def test_retention_preserves_one_year_scorecard_and_excludes_deleted_period(harness):
    await harness.add_machines(10, harness.now - 1000 * DAY)
    for incident_id, days in enumerate(range(5, 1000, 10), 1):
        end = harness.now - days * DAY
        await insert_incident(harness, incident_id, "node", end)
        await harness.add_faults([("gpu-0", end - DAY, end)], incident_id=incident_id)
        await harness.add_outage("gpu-0", end - DAY, end, incident_id=incident_id)

    def build_scorecard(since, until):
        return harness.scorecards.build_scorecard(harness.now - since * DAY, harness.now - until * DAY)

    year = await build_scorecard(365, 0)
    await delete_expired(harness)
    assert len(await list_ids(harness, tables.incidents)) == 76
    assert await build_scorecard(365, 0) == year

    last_year = (await build_scorecard(730, 365)).fleet
    assert last_year.figures["failures"].value == len(range(366, 730, 10))
    assert {figure.previous for figure in last_year.figures.values()} == {None}
    assert "Retention has deleted" in last_year.note
    reaching_back = await build_scorecard(900, 365)
    assert reaching_back.since.timestamp() == harness.now - 765 * DAY
    assert reaching_back.fleet.figures["availability"].value == pytest.approx(0.99)
    with pytest.raises(InvalidError, match="retention has deleted"):
        await build_scorecard(900, 800)


async def test_scorecard_notes_period_whose_jobs_were_deleted(harness):
    await harness.report_run(outcome="succeeded", ago=HOUR)
    await harness.wait(HOUR)
    assert await harness.jobs.delete_expired(harness.now) == 1
    assert (
        "Retention has deleted"
        in (await harness.scorecards.build_scorecard(until=harness.now + DAY)).workload.note
    )


async def test_group_and_storm_are_kept_while_member_is_kept(harness):
    closed = harness.now - 100 * DAY
    for incident_id, kind in enumerate(("group", "storm", "group", "storm"), 1):
        await insert_incident(harness, incident_id, kind, closed)
    await insert_incident(harness, 5, "node", closed, group_id=1)
    await harness.add_faults([("gpu-0", closed - DAY, closed)], incident_id=5)
    page = {"incident_id": 5, "lane": "to/pager", "kind": "page", "topic": "page", "state": "folded"}
    page |= dict.fromkeys(("created_at", "due_at", "finished_at"), closed)
    page |= {"result": "", "action": b"{}", "folded_into": 2}
    await harness.db.write(lambda connection: connection.execute(tables.actions.insert().values(page)))
    await delete_expired(harness)
    assert await list_ids(harness, tables.incidents) == {1, 2, 5}


async def test_retention_deletes_old_freezes_overrides_and_exclusions_but_no_active_freeze(harness):
    async def insert_records(connection, days):
        now, fields = harness.now - days * DAY, {"reason": "r", "author": "sre"}
        await freezes.start_freeze(connection, f"standing-{days}", "manual", "", now=now, **fields)
        await freezes.start_freeze(
            connection, "expiring", "manual", "", now=now, expires_at=now + 1, **fields
        )
        await freezes.grant_waiver(connection, "cluster", "thaw", now=now, until=now + 1, **fields)
        times = {"starts_at": now - 1, "ends_at": now, "made_at": now}
        await connection.execute(budget_tables.exclusions.insert().values(slo="s", **times, **fields))

    for days in (800, 700):
        await harness.db.write(lambda connection, days=days: insert_records(connection, days))
    await delete_expired(harness)
    async with harness.db.read() as connection:
        scopes = sorted(await connection.scalars(select(budget_tables.freezes.c.scope)))
        assert scopes == ["expiring", "standing-700", "standing-800"]
        for table in (budget_tables.waivers, budget_tables.exclusions):
            assert await connection.scalar(select(func.count()).select_from(table)) == 1
