"""A row that cannot be decoded is kept and escalated, and all other work continues."""

import asyncio
import time

import pytest
from sqlalchemy import select

from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.filters import RunFilter
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.notifications.storms import StormWindow
from burnwarden.store import budgets, drills, jobs, outbox, tables, undecodable
from burnwarden.store.budget_tables import budgets as budget_table
from burnwarden.store.database import Database
from burnwarden.store.drill_tables import drill_runs
from burnwarden.store.job_tables import job_runs, job_states
from burnwarden.store.named_documents import NamedDocument
from burnwarden.workflows.system.undecodable_rows import UndecodableRowMonitor
from tests.store.format_1 import Fixture
from tests.store.test_database import create_incident_service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

CORRUPT = b'{"kind":"reboot","reason":""}'
NEWER = b'{"$format":999}'


def execute_sql(database_url, statement):
    """Return the first value of the result, if there is one."""

    async def execute_statement():
        db = Database(database_url)
        try:
            result = await db.write(lambda connection: connection.execute(statement))
            return result.scalar() if result.returns_rows else None
        finally:
            await db.close()

    return asyncio.run(execute_statement())


def test_service_continues_with_undecodable_rows(database_url, serve, kubernetes, pagerduty):
    nodes = kubernetes.add_nodes(5)
    service = serve(
        database_url=database_url,
        kubernetes=kubernetes.config,
        destinations=[pagerduty.build_config()],
        guards={"max_out": "100%", "max_new": "100%"},
        storms={"alike": 100, "total": 100},
    )

    def send_thermal_alert(node):
        service.send(firing := build_alert("GpuThermalHeadroomCritical", Hostname=node, severity="critical"))
        return firing

    def wait_for_page(text):
        return wait_until(
            lambda: [page for page in pagerduty.open_pages if text in page.title], description=text
        )[0]

    # An action
    row = {
        "incident_id": 10**6,
        "lane": "node",
        "kind": "cordon",
        "topic": "",
        "state": "pending",
        "result": "",
    }
    insert = tables.actions.insert().values(**row, created_at=time.time(), due_at=0, action=CORRUPT)
    action_id = execute_sql(database_url, insert.returning(tables.actions.c.id))
    send_thermal_alert(nodes[0])
    wait_until(lambda: kubernetes.list_cordoned() == {nodes[0]})
    wait_for_page(f"Row {action_id} of the table actions")
    (failed,) = service.list_items("actions", state="failed")
    assert (failed["id"], "reboot" in failed["result"]) == (action_id, True)
    assert service.http.post(f"/api/v1/actions/{action_id}/retry").status_code == 409
    assert execute_sql(database_url, select(tables.actions.c.action).filter_by(id=action_id)) == CORRUPT

    # The incident of a node that an operator holds
    service.request("POST", f"/api/v1/nodes/{nodes[1]}/hold", json={"reason": "cable"})
    incident_id = wait_until(lambda: service.list_items("incidents", node=nodes[1], cordon="out"))[0]["id"]
    select_state = select(tables.incidents.c.state).filter_by(id=incident_id)
    update = tables.incidents.update().filter_by(id=incident_id)
    state = execute_sql(database_url, select_state)
    execute_sql(database_url, update.values(state=CORRUPT, due_at=0))
    firing = send_thermal_alert(nodes[1])
    send_thermal_alert(nodes[2])
    alert_page = wait_for_page(f"GpuThermalHeadroomCritical is firing on {nodes[1]}")
    row_page = wait_for_page(f"Row {incident_id} of the table incidents")
    service.send(as_resolved(firing))
    wait_until(lambda: not alert_page.open)
    assert service.http.post(f"/api/v1/nodes/{nodes[1]}/release").status_code == 409
    assert incident_id in {incident["id"] for incident in service.list_items("incidents")}
    assert len(service.list_items("nodes")) == len(nodes)
    wait_until(lambda: kubernetes.list_cordoned() == set(nodes[:3]))
    assert execute_sql(database_url, select_state) == CORRUPT
    execute_sql(database_url, update.values(state=state))
    assert service.get(f"incidents/{incident_id}")["cordon"]["kept_by"] == "admin"

    # The controls
    execute_sql(database_url, tables.registers.update().filter_by(name="controls").values(value=CORRUPT))
    wait_for_page("Row controls of the table registers")
    send_thermal_alert(nodes[3])
    service.send(build_alert("EtcdNoLeader", severity="critical"))
    wait_for_page("EtcdNoLeader")
    wait_until(lambda: "pause" in str(service.list_items("incidents", node=nodes[3])[0]["cordon"]).lower())
    assert nodes[3] not in kubernetes.list_cordoned()
    assert service.http.post("/api/v1/resume").status_code == 409
    assert execute_sql(database_url, select(tables.registers.c.value).filter_by(name="controls")) == CORRUPT
    execute_sql(database_url, tables.registers.delete().filter_by(name="controls"))
    wait_until(lambda: nodes[3] in kubernetes.list_cordoned())
    wait_until(lambda: not row_page.open, description="the repaired incident's page to be resolved")


@pytest.mark.parametrize("stored", [CORRUPT, NEWER])
async def test_write_keeps_an_undecodable_named_document(db, stored):
    name, value = "storms/pager/page", StormWindow(opened=[1.0])
    register = NamedDocument(name, StormWindow)
    await db.write(
        lambda connection: connection.execute(tables.registers.insert().values(name=name, value=stored))
    )

    assert await db.write(register.lock) == StormWindow()
    await db.write(lambda connection: register.write(connection, value))

    assert await db.write(register.read) == (StormWindow() if stored == NEWER else value)
    async with db.read() as connection:
        assert stored in list(await connection.scalars(select(tables.registers.c.value)))
        assert await undecodable.check_row(connection, undecodable.RowKey("registers", name))


@pytest.mark.parametrize(("upgrade_timeout", "expected_state"), [(3600, "running"), (0, "failed")])
async def test_newer_action_is_left_to_newer_replicas_until_the_timeout(db, upgrade_timeout, expected_state):
    undecodable.collect_rows()
    await db.write(
        lambda connection: outbox.enqueue_actions(connection, [(1000, Action(kind="cordon", reason=""))], 0)
    )
    await db.write(lambda connection: connection.execute(tables.actions.update().values(action=NEWER)))
    assert await db.write(lambda connection: outbox.claim_actions(connection, outbox.NODE, 1, 10, 8)) == []

    await UndecodableRowMonitor(
        db, create_incident_service(db), upgrade_timeout=upgrade_timeout
    ).escalate_rows()

    async with db.read() as connection:
        query = select(tables.actions.c.state, tables.actions.c.action).filter_by(incident_id=1000)
        assert (await connection.execute(query)).all() == [(expected_state, NEWER)]


@pytest.mark.empty_database
async def test_queries_omit_and_escalate_undecodable_budgets_and_runs(sqlite_url):
    Fixture(sqlite_url).load()
    undecodable.collect_rows()
    db = Database(sqlite_url)

    async def count_documents(connection):
        drill_list, _ = await drills.list_runs(connection, None, None, None, 100)
        return (
            len(await budgets.list_budgets(connection)),
            len(drill_list),
            len(await jobs.list_runs(connection, RunFilter(), 100)),
        )

    async def corrupt_documents(connection):
        await connection.execute(budget_table.update().filter_by(slo="sample name").values(state=CORRUPT))
        await connection.execute(drill_runs.update().filter_by(id=1).values(run=CORRUPT))
        await connection.execute(job_states.update().filter_by(id=1).values(state=CORRUPT))

    try:
        await db.migrate()
        counts = await db.write(count_documents)
        await db.write(corrupt_documents)
        assert await db.write(count_documents) == tuple(count - 1 for count in counts)
        with pytest.raises(UnavailableError):
            await db.write(lambda connection: budgets.lock_budget(connection, "sample name"))
        await UndecodableRowMonitor(db, create_incident_service(db)).escalate_rows()
        async with db.read() as connection:
            subjects = set(await connection.scalars(select(tables.incidents.c.subject)))
    finally:
        await db.close()
    assert {
        f"undecodable:{row}" for row in ("budgets:sample name", "drill_runs:1", "job_states:1")
    } <= subjects


@pytest.mark.empty_database
async def test_undecodable_runs_do_not_shorten_a_page(sqlite_url):
    Fixture(sqlite_url).load()
    db = Database(sqlite_url)

    async def add_corrupt_runs_and_list(connection):
        """Put five undecodable runs ahead of the first page."""

        async def list_first_pages(limit):
            drill_page, _ = await drills.list_runs(connection, None, None, None, limit)
            return drill_page, await jobs.list_runs(connection, RunFilter(), limit)

        expected = [await list_first_pages(limit) for limit in (1, 2, 100)]
        assert all(expected[0])
        drill_row, job_row = [
            dict((await connection.execute(select(table))).mappings().first())
            for table in (drill_runs, job_runs)
        ]
        for run_id in range(1000, 1005):
            newest = {"id": run_id, "ended_at": time.time() + 3600}
            await connection.execute(drill_runs.insert().values(drill_row | newest | {"run": CORRUPT}))
            await connection.execute(job_runs.insert().values(job_row | newest))
            await connection.execute(job_states.insert().values(id=run_id, nodes="", state=CORRUPT))
        assert [await list_first_pages(limit) for limit in (1, 2, 100)] == expected

    try:
        await db.migrate()
        await db.write(add_corrupt_runs_and_list)
    finally:
        await db.close()
        undecodable.collect_rows()
