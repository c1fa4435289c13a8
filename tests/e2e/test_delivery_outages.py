"""Pages and resolutions survive pager outages, storms and renamed destinations."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import make_url

from tests.e2e.actions import list_actions, wait_for_actions
from tests.support.destinations import FakePagerDuty
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

FAST_RETRIES = {"first_retry": "50ms", "longest_retry": "200ms", "give_up_after": "100ms"}


def build_critical_alert(name, **labels):
    return build_alert(name, severity="critical", **labels)


def find_pages(pager, text):
    return [page for page in pager.pages if text in page.title]


def wait_for_rejections(pager, text, count):
    def count_rejections():
        return sum(
            text.encode() in request.body and (request.status or 0) >= 300 for request in pager.requests
        )

    wait_until(lambda: count_rejections() >= count, description=f"{count} rejected requests with {text}")


@pytest.fixture(scope="module")
def shared_pager(start_shared):
    pager = start_shared(FakePagerDuty())
    pager.is_within_limit = lambda *_: True
    return pager


@pytest.fixture
def pager(shared_pager):
    yield shared_pager
    shared_pager.clear_failure()


@pytest.fixture(scope="module")
def service(start_shared, shared_pager):
    return start_shared(Service({"destinations": [shared_pager.build_config()], "outbox": FAST_RETRIES}))


def test_page_is_sent_late_and_resolved_when_its_alert_ends_during_an_outage(service, pager):
    pager.inject_failure(503)
    service.send(firing := build_critical_alert("UpsOnBattery"))
    wait_for_rejections(pager, "UpsOnBattery", 1)
    service.send(as_resolved(firing))
    request_count = len(pager.requests) + 3
    wait_until(lambda: len(pager.requests) >= request_count)
    pager.clear_failure()
    wait_for_actions(service)

    [page] = find_pages(pager, "UpsOnBattery")
    assert page.title.endswith("(missed)")
    assert "could not be delivered" in page.text
    assert not page.open


@pytest.mark.parametrize("status", [302, 403, 503])
def test_page_and_resolution_are_retried_past_give_up_after(service, pager, status):
    name = f"CoolantLeak{status}"
    pager.inject_failure(status)
    service.send(firing := build_critical_alert(name))
    wait_for_rejections(pager, name, 4)
    pager.clear_failure()
    wait_for_actions(service)
    [page] = find_pages(pager, name)
    assert page.open

    pager.inject_failure(status)
    service.send(as_resolved(firing))
    wait_for_rejections(pager, f'"resolve","dedup_key":"{page.key}"', 4)
    pager.clear_failure()
    wait_until(lambda: not pager.open_pages, description="the page and the escalation to be resolved")
    assert list_actions(service, state="failed") == []


@pytest.mark.parametrize("status", [400, 403])
def test_rejected_body_falls_back_to_a_minimal_page(service, pager, status):
    name = f"QueryFailed{status}"
    pager.inject_failure(status, when=lambda request: b"DROP TABLE" in request.body)
    service.send(firing := build_critical_alert(name, annotations={"summary": "DROP TABLE jobs"}))

    [page] = wait_until(lambda: find_pages(pager, name))
    assert "burnwarden incident show" in page.text
    service.send(as_resolved(firing))
    wait_until(lambda: not page.open)


def test_storm_that_grows_triggers_its_page_with_the_new_labels(service, pager):
    service.send(*(build_critical_alert("ProbeFailed", service=f"s{index}") for index in range(4)))
    [page] = wait_until(lambda: find_pages(pager, "Alert storm: ProbeFailed"))
    assert "service=s3" in page.text

    service.send(build_critical_alert("ProbeFailed", service="s4"))

    [trigger] = wait_until(
        lambda: [request.json for request in pager.requests if b"service=s4" in request.body]
    )
    assert trigger["dedup_key"] == page.key


def test_every_alert_name_pages_past_the_total_storm_limit(service, pager):
    names = [f"Outage{letter}" for letter in "ABCDEFGHIJKL"]
    for name in names:
        service.send(*(build_critical_alert(name, node=f"{name}-{index}") for index in range(2)))
    wait_for_actions(service)
    assert [name for name in names if not find_pages(pager, name)] == []


@pytest.mark.parametrize("has_stored_endpoints", [True, False], ids=["current format", "format 1"])
def test_renamed_destinations_resolve_what_is_open(serve, sqlite_url, pagerduty, jira, has_stored_endpoints):
    service = serve(database_url=sqlite_url, destinations=[pagerduty.build_config(), jira.build_config()])
    alerts = [build_critical_alert("DiskFull"), build_alert("DiskFilling", severity="warning")]
    service.send(*alerts)
    wait_for_actions(service)
    pagerduty.inject_failure(503)
    service.send(queued := build_critical_alert("Queued"))
    wait_for_rejections(pagerduty, "Queued", 1)
    service.stop()
    pagerduty.clear_failure()
    if not has_stored_endpoints:
        with closing(sqlite3.connect(make_url(sqlite_url).database)) as database, database:
            assert database.execute("DELETE FROM registers WHERE name = 'destinations'").rowcount == 1

    service.config["destinations"] = [pagerduty.build_config(name="sre"), jira.build_config(name="repairs")]
    service.start()
    service.send(*alerts, queued)
    wait_for_actions(service)
    assert [page.title for page in pagerduty.open_pages] == ["DiskFull", "Queued"]
    service.send(*map(as_resolved, [*alerts, queued]))
    wait_for_actions(service)

    assert [page.open for page in pagerduty.pages] == [False, False]
    assert [ticket.open for ticket in jira.tickets] == [False]
    if has_stored_endpoints:  # otherwise the pager may be a different service, and is triggered again
        assert [page.triggers for page in pagerduty.pages] == [1, 1]
