"""An incident that stays open for days suppresses no new notification."""

import json
import sqlite3
from contextlib import closing

from burnwarden.domain.units import DAY
from tests.e2e.harness import ServiceHarness
from tests.support.destinations import FakePagerDuty
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert


def shift_alert_times(service, seconds):
    with closing(sqlite3.connect(service.config["state_dir"] / "burnwarden.db")) as db, db:
        for incident_id, stored in db.execute("SELECT id, state FROM incidents").fetchall():
            state = json.loads(stored)
            for record in state.get("alerts", {}).values():
                record["since"] -= seconds
            db.execute(
                "UPDATE incidents SET state = ? WHERE id = ?", (json.dumps(state).encode(), incident_id)
            )


def test_a_page_ends_and_returns_within_one_incident_which_ends_when_its_resolution_is_lost():
    with ServiceHarness(None) as harness:
        harness.service.send(build_alert("Burn", sloth_id="api", sloth_severity="ticket"))
        for count in (1, 2):
            harness.service.send(fast := build_alert("Burn", sloth_id="api", sloth_severity="page"))
            wait_until(lambda: harness.pager.open_pages)
            harness.resolve(fast)
            wait_until(lambda: not harness.pager.open_pages)
            assert len(harness.pager.pages) == count
        assert [incident["state"] for incident in harness.list_incidents("api")] == ["open"]

        harness.service.stop()
        shift_alert_times(harness.service, 7 * DAY)
        harness.service.start()
        harness.wait_for_timeline_entry("api", "has not been re-sent for 6 days")
        wait_until(lambda: not harness.list_tickets("api")[0].open)


def test_failing_alertmanager_opens_ticket_and_only_own_cluster_heartbeat_counts():
    with FakePagerDuty() as broken:
        broken.inject_failure(500)
        watched = {"urls": [broken.url], "reconcile_every": "200ms", "min_uptime": "100ms"}
        with ServiceHarness(None, alertmanager=watched, cluster={"value": "a"}) as harness:
            harness.wait_for_ticket("Not every Alertmanager can be queried", "500")
            harness.service.send(
                as_resolved(build_alert("Watchdog", cluster="a")), build_alert("Watchdog", cluster="b")
            )
            harness.wait_for_page("heartbeat has stopped")
