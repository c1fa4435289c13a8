"""What a pager and a tracker receive for each alert group, across restarts and configuration changes."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert
from tests.support.destinations import FakePagerDuty
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert


@pytest.fixture(scope="module")
def harness():
    with ServiceHarness(None) as harness:
        yield harness


def test_a_second_alert_is_paged_with_its_own_name_and_runbook(harness):
    harness.service.send(build_thermal_alert("host-a"))
    harness.wait_for_page("GpuThermalHeadroomCritical on host-a")
    harness.service.send(build_alert("GpuSilentDataCorruption", node="host-a"))
    page = harness.wait_for_page("GpuSilentDataCorruption on host-a", "silent-corruption")
    assert "gpu-thermal" not in page.text
    harness.service.send(build_alert("NfsMountHung", node="host-a", severity="critical"))
    assert "gpu-thermal" not in harness.wait_for_page("NfsMountHung on host-a").text


def test_a_ticket_names_the_labels_of_an_alert_that_joins_its_group(harness):
    harness.service.send(build_alert("DiskFull", node="host-b", mountpoint="/data", severity="warning"))
    harness.wait_for_ticket("DiskFull on host-b")
    harness.service.send(build_alert("DiskFull", node="host-b", mountpoint="/scratch", severity="warning"))
    harness.wait_for_ticket("DiskFull on host-b", "scratch")
    assert len(harness.list_tickets("host-b")) == 1


def test_a_firing_copy_and_its_resolution_in_one_webhook_page_and_resolve(harness):
    firing = build_alert("UpsOnBattery", severity="critical", starts_at=time.time() - 60)
    harness.service.send(firing, as_resolved(firing))
    harness.wait_for_page("UpsOnBattery")
    wait_until(lambda: not any("UpsOnBattery" in page.title for page in harness.pager.open_pages))


def test_a_hardware_fault_that_arrives_resolved_gets_a_ticket(harness):
    harness.service.send(as_resolved(build_xid_79_alert("host-c")))
    assert harness.wait_for_ticket("GpuXidFatal on host-c", "unchecked").open


def test_pages_are_resolved_after_a_cluster_rename_and_reach_an_added_pager():
    with FakePagerDuty() as added_pager, ServiceHarness(None, cluster={"value": "eu-1"}) as harness:
        alerts = [
            build_alert("RaidDegraded", node="host-a", cluster="eu-1", severity="critical"),
            build_alert("LatencyHigh", slo="latency", cluster="eu-1", severity="critical"),
        ]
        harness.service.send(*alerts)
        wait_until(lambda: len(harness.pager.open_pages) == 2)
        harness.service.stop()
        harness.service.config["cluster"] = {"value": "eu-west-1", "previous_values": ["eu-1"]}
        harness.service.config["destinations"].append(added_pager.build_config() | {"name": "added"})
        harness.service.start()
        wait_until(lambda: len(added_pager.open_pages) == 2)
        harness.service.send(*alerts)
        harness.resolve(*alerts)
        wait_until(lambda: not harness.pager.open_pages and not added_pager.open_pages)
        assert len(harness.pager.pages) == 2


def rewrite_as_format_1_node_incident(service):
    """Format 1 stored every alert with a `node` label in the node's incident."""
    with closing(sqlite3.connect(service.config["state_dir"] / "burnwarden.db")) as database, database:
        ((incident_id, stored),) = database.execute("SELECT id, state FROM incidents").fetchall()
        state = json.loads(stored)
        step = "RaidDegraded/default-page:page:1"
        (open_notification,) = state["threads"]
        del state["$format"], state["cluster"], open_notification["alert_group"]
        open_notification["causes"] = [step]
        state |= {"key": "node/host-a", "kind": "node", "node": {}, "steps": [step]}
        database.execute(
            "UPDATE incidents SET state = ?, kind = 'node', latest_of = 'node/host-a' WHERE id = ?",
            (json.dumps(state).encode(), incident_id),
        )


def test_an_alert_that_format_1_stored_in_a_nodes_incident_stays_there_until_it_resolves():
    with ServiceHarness(None) as harness:
        harness.service.send(firing := build_alert("RaidDegraded", node="host-a", severity="critical"))
        harness.wait_for_page("RaidDegraded")
        harness.service.stop()
        rewrite_as_format_1_node_incident(harness.service)
        harness.service.start()
        harness.service.send(firing)
        harness.resolve(firing)
        wait_until(lambda: not harness.pager.open_pages)
        assert (len(harness.pager.pages), len(harness.list_incidents("host-a"))) == (1, 1)
