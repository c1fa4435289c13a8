"""Which incidents retention deletes, and which it keeps."""

import pytest
from sqlalchemy import func, select

from burnwarden.config.settings import Settings
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.policy import Route
from burnwarden.store import retention, tables
from burnwarden.workflows.incidents.context_provider import Configuration, DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from tests.domain.incidents.harness import THERMAL, Cluster, load_bundled_runbooks

NEVER, ALWAYS = 0, 4e9


@pytest.fixture
def incident_service(db):
    routes = NotificationRoutes([Route(name="pager", handles=("page",))])
    configuration = Configuration(Settings(), load_bundled_runbooks(), routes)
    return IncidentService(db, DecisionContextProvider(configuration, Cluster().fleet, can_verify=False))


async def send_alert(incident_service, subject, labels, *, end=True):
    alert = Cluster(1).build_alert(labels | {"case": subject.name})
    alert.starts_at = 1.0
    await incident_service.apply_events(subject, alert)
    if end:
        alert.ends_at = 2.0
        await incident_service.apply_events(subject, alert)


async def delete_expired(db, recent, history):
    async def delete_and_list(connection):
        await retention.delete_incidents(
            connection, await retention.list_expired_ids(connection, 0, recent, history)
        )
        return set(await connection.scalars(select(tables.incidents.c.latest_of)))

    return await db.write(delete_and_list)


async def test_retention_deletes_only_finished_incidents_and_node_faults_last(db, incident_service):
    quiet, paging = {"alertname": "Quiet", "severity": "info"}, {"alertname": "Loud", "severity": "critical"}
    await send_alert(incident_service, Subject("alert", "over"), quiet)
    await send_alert(incident_service, Subject("alert", "open"), quiet, end=False)
    await send_alert(incident_service, Subject("alert", "undelivered"), paging)
    await send_alert(incident_service, Subject("alert", "overridden"), quiet, end=False)
    await incident_service.apply_events(Subject("alert", "overridden"), events.CloseCommand(by="sre"))
    await send_alert(incident_service, Subject("node", "gpu-1"), THERMAL)
    # A fault that ends before its cordon still pages, and an undelivered page would retain the incident.
    node_incident_ids = select(tables.incidents.c.id).where(tables.incidents.c.kind == "node")
    node_actions = tables.actions.update().where(tables.actions.c.incident_id.in_(node_incident_ids))
    await db.write(lambda connection: connection.execute(node_actions.values(state="done", finished_at=2.0)))
    retained_keys = {"alert/open", "alert/undelivered", "alert/overridden"}

    assert await delete_expired(db, NEVER, NEVER) == retained_keys | {
        "alert/over",
        "node/gpu-1",
    }
    assert await delete_expired(db, ALWAYS, NEVER) == retained_keys | {"node/gpu-1"}
    assert await delete_expired(db, ALWAYS, ALWAYS) == retained_keys
    async with db.read() as connection:
        for table in (tables.timeline, tables.faults):
            orphans = select(func.count()).where(table.c.incident_id.not_in(select(tables.incidents.c.id)))
            assert await connection.scalar(orphans) == 0
