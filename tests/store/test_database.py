"""One suite for both databases: the schema, its invariants, and the outbox's leases."""

import asyncio
import importlib
import pkgutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text

from burnwarden import store
from burnwarden.config.settings import Settings
from burnwarden.domain.errors import RejectedError, UnavailableError
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.policy import Route
from burnwarden.store import outbox, tables
from burnwarden.store.database import Database
from burnwarden.store.schedule_ticks import claim_tick
from burnwarden.workflows.incidents.context_provider import Configuration, DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from tests.domain.incidents.harness import THERMAL, Cluster, load_bundled_runbooks

pytestmark = pytest.mark.empty_database


@pytest.fixture
async def replicas(database_url):
    pair = Database(database_url), Database(database_url)
    for db in pair:
        await db.migrate()
    yield pair
    for db in pair:
        await db.close()


@pytest.fixture
def db(replicas):
    return replicas[0]


def create_incident_service(db):
    routes = NotificationRoutes([Route(name="pager", handles=("page",))])
    configuration = Configuration(Settings(), load_bundled_runbooks(), routes)
    return IncidentService(db, DecisionContextProvider(configuration, None, can_verify=False))


async def count_rows(db, table, *where):
    async with db.read() as connection:
        return await connection.scalar(select(func.count()).select_from(table).where(*where))


async def test_migrations_match_table_definitions(db):
    for module in pkgutil.walk_packages(store.__path__, "burnwarden.store."):
        importlib.import_module(module.name)
    async with db.read() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), tables.metadata)
        )
    assert differences == []


async def test_a_database_from_a_newer_release_is_refused(db):
    await db.write(
        lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    )
    with pytest.raises(RejectedError, match="newer release"):
        await db.migrate()


async def test_concurrent_replicas_create_one_incident_and_page_per_subject(replicas):
    alerts = {Subject("node", f"gpu-{n}"): [Cluster(1).build_alert(THERMAL, f"gpu-{n}")] for n in range(20)}
    await asyncio.gather(
        *(
            create_incident_service(db).run_in_transaction(
                lambda unit_of_work: unit_of_work.apply_to_subjects(alerts)
            )
            for db in replicas * 3
        )
    )
    assert await count_rows(replicas[0], tables.incidents) == 20
    assert await count_rows(replicas[0], tables.actions, tables.actions.c.kind == "page") == 20


async def test_unique_constraint_rejects_two_open_incidents_per_subject(db):
    for name in "ab":
        await create_incident_service(db).apply_events(
            Subject("node", name), Cluster(1).build_alert(THERMAL, name)
        )
    for key in ("node/a", None):
        with pytest.raises(UnavailableError):
            await db.write(lambda c, key=key: c.execute(tables.incidents.update().values(latest_of=key)))


async def test_incident_decision_error_is_escalated_without_blocking_others(db):
    incident_service = create_incident_service(db)
    broken, valid = [
        await incident_service.apply_events(Subject("node", name), Cluster(1).build_alert(THERMAL, name))
        for name in "ab"
    ]
    events_by_id = {
        broken.id: [events.AlertsMissing(None, 0)],
        valid.id: [events.AcknowledgeCommand(by="sre")],
    }
    after = {
        d.incident.id: d.incident
        for d in await incident_service.run_in_transaction(
            lambda unit_of_work: unit_of_work.apply_to_incidents(events_by_id)
        )
    }
    assert list(after[broken.id].escalations) == ["internal"]
    assert after[valid.id].acknowledged_by == "sre"


async def enqueue_cordons(db, *incidents):
    planned = [
        (incident, Action(kind="cordon", reason=str(index))) for index, incident in enumerate(incidents)
    ]
    await db.write(lambda connection: outbox.enqueue_actions(connection, planned, 0))


def claim_actions(db, now, limit=100):
    return db.write(lambda connection: outbox.claim_actions(connection, outbox.NODE, now, 10, limit))


async def test_each_action_is_claimed_once(replicas):
    await enqueue_cordons(replicas[0], *range(60))
    batches = await asyncio.gather(*(claim_actions(db, 1, limit=10) for db in replicas * 4))
    assert sorted(row.incident_id for batch in batches for row in batch) == list(range(60))
    assert max(map(len, batches)) == 10


async def test_expired_lease_is_reclaimed_and_fences_old_holder(db):
    await enqueue_cordons(db, 1)
    (old,) = await claim_actions(db, 1)
    assert await claim_actions(db, 10) == []
    (new,) = await claim_actions(db, 12)
    assert await db.write(lambda connection: outbox.lock_leased(connection, [old])) == {(new.id, new.claims)}
    assert new.claims != old.claims


async def test_one_incidents_actions_run_in_order(db):
    await enqueue_cordons(db, 1, 1, 2)
    first, other = await claim_actions(db, 1)
    assert (first.action.reason, other.action.reason) == ("0", "2")
    await db.write(
        lambda c: outbox.apply_updates(c, [outbox.ActionUpdate(first.id, "done", 2, 2, 0, None, "")])
    )
    assert [row.action.reason for row in await claim_actions(db, 3)] == ["1"]


async def test_each_tick_is_claimed_by_one_replica(replicas):
    for tick in (60, 120):
        taken = await asyncio.gather(
            *(db.write(lambda c, t=tick: claim_tick(c, "job", t)) for db in replicas)
        )
        assert sorted(taken) == [False, True]
