"""Pages and resolutions that version 0.1 stopped retrying are delivered after the upgrade."""

import time
from dataclasses import replace

from sqlalchemy import func, select

from burnwarden.domain.incidents.model import Action, Incident
from burnwarden.store import incidents, notification_actions, outbox, tables
from tests.store.test_undecodable import execute_sql
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

# Whether the incident is open, its actions as "verb state", and the index of the one to requeue.
CASES = [
    (True, ["raise failed"], 0),
    (True, ["raise failed", "update skipped"], 0),
    (True, ["raise failed", "raise failed"], 1),
    (False, ["raise done", "resolve failed"], 1),
    (False, ["raise failed"], None),
    (True, ["raise failed", "resolve skipped"], None),
    (True, ["raise failed", "raise done"], None),
    (True, ["raise done", "update failed"], None),
    (True, ["raise done", "resolve failed", "raise done"], None),
]


async def insert_incident(connection, is_open):
    key = f"alert/{time.monotonic_ns()}"
    incident = Incident(key=key, kind="alert", subject=key, opened_at=1, closed_at=None if is_open else 2)
    statement = tables.incidents.insert().values(
        latest_of=key,
        kind="alert",
        subject=key,
        severity="critical",
        runbook="",
        opened_at=1,
        live=is_open,
        attention=False,
        drill=False,
        urgency=0,
        closed_at=incident.closed_at,
        state=incidents.CODEC.encode(incident),
    )
    return await connection.scalar(statement.returning(tables.incidents.c.id))


async def insert_action(connection, incident_id, verb, state, *, kind="page", destination="pager", drill=""):
    action = Action(kind=kind, reason="", destination=destination, verb=verb, topic=kind, drill=drill)
    statement = tables.actions.insert().values(
        incident_id=incident_id,
        kind=kind,
        topic=kind,
        state=state,
        result="",
        created_at=1,
        due_at=1,
        finished_at=2,
        action=outbox.CODEC.encode(action),
        lane=outbox.get_destination_queue(destination),
    )
    return await connection.scalar(statement.returning(tables.actions.c.id))


async def test_only_pages_that_are_still_required_are_requeued(db):
    async def insert_and_requeue(connection):
        expected_ids = set()
        for is_open, history, requeued_index in CASES:
            incident_id = await insert_incident(connection, is_open)
            action_ids = [await insert_action(connection, incident_id, *entry.split()) for entry in history]
            if requeued_index is not None:
                expected_ids.add(action_ids[requeued_index])
        for options in ({"drill": "capacity"}, {"destination": "removed"}, {"kind": "notify"}):
            await insert_action(
                connection, await insert_incident(connection, True), "raise", "failed", **options
            )

        for expected_count in (len(expected_ids), 0):
            assert (
                await notification_actions.requeue_failed_pages(connection, ["to/pager"], 3) == expected_count
            )
        unfinished = select(tables.actions.c.id).where(tables.actions.c.finished_at.is_(None))
        assert set(await connection.scalars(unfinished)) == expected_ids

    await db.write(insert_and_requeue)


def test_failed_page_and_resolution_are_delivered_after_a_restart(sqlite_url, serve, pagerduty):
    def start_service():
        return serve(database_url=sqlite_url, destinations=[pagerduty.build_config()])

    def list_open_alert_names():
        return [
            name for name in ("StillFiring", "Ended") for page in pagerduty.open_pages if name in page.title
        ]

    service = start_service()
    firing, ended = (build_alert(name, severity="critical") for name in ("StillFiring", "Ended"))
    service.send(firing, ended)
    wait_until(lambda: len(pagerduty.open_pages) == 2)
    service.send(as_resolved(ended))
    wait_until(lambda: len(service.list_items("actions", kind="page", state="done")) == 3)
    service.stop()
    # Recreate the state in which the pager had rejected the first alert's page and the second's resolution.
    actions, records = tables.actions, tables.threads
    still_open = select(records.c.incident_id).where(~records.c.closed)
    resolution_id = select(func.max(actions.c.id)).where(actions.c.kind == "page").scalar_subquery()
    is_rejected = actions.c.incident_id.in_(still_open) | (actions.c.id == resolution_id)
    execute_sql(sqlite_url, actions.update().where(is_rejected).values(state="failed", failures=1))
    execute_sql(sqlite_url, records.update().where(~records.c.closed).values(ref=None, attempted_at=None))
    execute_sql(sqlite_url, records.update().values(closed=False))
    pagerduty.pages[:] = [replace(page, open=True) for page in pagerduty.pages if "Ended" in page.title]
    assert list_open_alert_names() == ["Ended"]

    service = start_service()

    wait_until(lambda: list_open_alert_names() == ["StillFiring"])
    assert service.list_items("actions", state="failed") == []
