"""Each page and ticket is delivered once, or its action records the reason why not."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import make_url

from tests.e2e.actions import list_actions, wait_for_actions
from tests.support.destinations import FakeGitHub, FakeJira
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

FAST_RETRIES = {"first_retry": "100ms", "longest_retry": "500ms"}


def build_critical_alert(name="DiskFull", **labels):
    return build_alert(name, severity="critical", **labels)


def build_warning_alert(name="DiskFilling", **labels):
    return build_alert(name, severity="warning", **labels)


def list_system_incidents(service):
    return service.list_items("incidents", kind="system", state="open")


@pytest.fixture
def trackers(start):
    """One of each kind, which all get every ticket."""
    fakes = [start(fake) for fake in (FakeJira("cloud"), FakeJira("dc", cloud=False), FakeGitHub())]
    yield fakes
    assert [fake.refused for fake in fakes] == [[], [], []]


def count_tickets(trackers):
    return [(len(tracker.tickets), len(tracker.open_tickets)) for tracker in trackers]


def test_opened_notifications_are_updated_and_resolved(serve, pagerduty, jira, slack, webhook_receiver):
    fakes = [pagerduty, jira, webhook_receiver]
    service = serve(
        destinations=[*(fake.build_config() for fake in fakes), slack.build_config(handles=["page"])]
    )
    alerts = [
        build_critical_alert(mount="/data", annotations={"summary": "<!channel> is full"}),
        build_warning_alert(),
    ]
    service.send(*alerts)
    wait_for_actions(service)
    pagerduty.pages[0].open = False  # an operator resolves it in PagerDuty
    for incident in service.list_items("incidents"):
        service.run_cli("incident", "comment", incident["id"], "Clearing old checkpoints")
    service.send(*map(as_resolved, alerts))
    wait_for_actions(service)

    assert [request.json["event_action"] for request in pagerduty.requests] == ["trigger", "resolve"]
    assert "mount=/data" in pagerduty.pages[0].text
    [ticket] = jira.tickets
    assert not ticket.open
    assert "Clearing old checkpoints" in ticket.comments[0] and "has ended" in ticket.comments[1]
    assert ["&lt;!channel&gt;" in message["text"] for message in slack.messages] == [True] * 3
    paged = [event["event"] for event in webhook_receiver.events if event["channel"] == "page"]
    assert paged == ["open", "update", "resolve"]
    assert "SECRET" not in f"{service.read_log()} {list_actions(service)}"


def test_chat_gets_one_message_per_event_and_new_reason_pages_again(serve, tmp_path, pagerduty, slack):
    steps = "[{do: page}, {do: ticket}, {do: page, when: {labels: '{mount=\"/\"}'}}]"
    front = f"title: Disk\nmatch: '{{alertname=\"DiskFull\"}}'\nsteps: {steps}"
    (tmp_path / "disk.md").write_text(f"---\n{front}\n---\nFree some space.\n")
    service = serve(destinations=[pagerduty.build_config(), slack.build_config()], runbooks={"dir": tmp_path})
    alerts = [build_critical_alert(node="store-1", mount=mount) for mount in ("/data", "/")]
    service.send(alerts[0])
    wait_for_actions(service)
    pagerduty.pages[0].open = False  # an operator resolves it in PagerDuty
    service.send(alerts[1])
    wait_for_actions(service)
    service.send(*map(as_resolved, alerts))
    wait_for_actions(service)

    assert [page.open for page in pagerduty.pages] == [False, False]
    opened, repeated, growth, ended = slack.texts  # the page and the ticket share each message
    assert "also firing" in growth and "mount=/" in growth
    assert "Free some space." in opened and "Update:" in repeated and "Resolved:" in ended


def test_a_lost_reply_makes_no_second_ticket_although_search_lags(serve, trackers):
    service = serve(
        destinations=[tracker.build_config(settle="2m") for tracker in trackers], outbox=FAST_RETRIES
    )
    for tracker in trackers:
        tracker.lag = 1.5
        tracker.inject_failure("drop", times=1, when=tracker.is_create_request)
    service.send(firing := build_warning_alert())
    wait_for_actions(service)
    assert count_tickets(trackers) == [(1, 1)] * 3
    assert all("after a lost reply" in action["result"] for action in list_actions(service, "ticket"))

    service.send(as_resolved(firing))
    wait_for_actions(service)
    assert count_tickets(trackers) == [(1, 0)] * 3


def test_kill_between_creation_and_commit_makes_no_duplicate_ticket_or_page(
    serve, postgres_url, trackers, pagerduty
):
    destinations = [pagerduty.build_config(), *(tracker.build_config(settle="2m") for tracker in trackers)]
    service = serve(
        database_url=postgres_url, destinations=destinations, outbox=FAST_RETRIES | {"lease": "4s"}
    )
    for tracker in trackers:
        tracker.lag = 3600
    for fake in (pagerduty, *trackers):
        fake.inject_failure("stall", times=1)
    service.send(build_warning_alert(), build_critical_alert())
    wait_until(lambda: pagerduty.pages and all(tracker.tickets for tracker in trackers))
    service.kill()

    service.start()
    wait_until(
        lambda: all(len(tracker.requests) > 1 for tracker in trackers),
        description="a search that finds nothing",
    )
    for tracker in trackers:
        tracker.lag = 0
    wait_for_actions(service)
    assert count_tickets(trackers) == [(1, 1)] * 3
    [page] = pagerduty.pages
    assert page.triggers > 1


def test_duplicate_ticket_found_after_search_delay_is_closed(serve, trackers):
    service = serve(destinations=[tracker.build_config() for tracker in trackers], outbox=FAST_RETRIES)
    for tracker in trackers:
        tracker.lag = 3600
        tracker.inject_failure("drop", times=1, when=tracker.is_create_request)
    service.send(build_warning_alert())
    wait_for_actions(service)
    assert count_tickets(trackers) == [(2, 2)] * 3

    # This alert's incident closes while the response to its ticket creation is lost.
    for tracker in trackers:
        tracker.inject_failure("stall", when=tracker.is_create_request)
    service.send(short_alert := build_warning_alert("Brief"))
    wait_until(lambda: count_tickets(trackers) == [(3, 3)] * 3)
    service.send(as_resolved(short_alert))
    for tracker in trackers:
        tracker.clear_failure()
    wait_for_actions(service)

    for tracker in trackers:
        tracker.lag = 0
    wait_until(lambda: count_tickets(trackers) == [(3, 1)] * 3, description="both strays to be closed")
    for duplicate, retained, unmatched in (tracker.tickets for tracker in trackers):
        assert retained.open
        assert "A duplicate of" in duplicate.comments[0] and "has closed" in unmatched.comments[0]


def test_retry_after_is_respected(serve, pagerduty):
    service = serve(destinations=[pagerduty.build_config()], outbox=FAST_RETRIES)
    pagerduty.inject_failure(429, times=1, retry_after=3)
    service.send(build_critical_alert())
    wait_until(lambda: pagerduty.pages)
    refused, accepted = pagerduty.requests
    assert accepted.at - refused.at >= 2.99


def test_a_rejected_page_is_escalated_and_retried(serve, pagerduty, slack):
    service = serve(
        destinations=[pagerduty.build_config(), slack.build_config(handles=["notify"])], outbox=FAST_RETRIES
    )
    body = f"Invalid routing key {pagerduty.routing_key}"
    pagerduty.inject_failure(403, when=lambda request: b"DiskFull" in request.body, body=body)
    service.send(build_critical_alert())

    [message] = wait_until(lambda: slack.texts)
    [rejected] = list_actions(service, "page")
    assert "Invalid routing key <secret>" in rejected["result"]
    for part in ("Deliveries to oncall are failing", "DiskFull", f"action {rejected['id']}"):
        assert part in message

    # The delivery of another page does not clear this failure.
    service.send(build_critical_alert("Other"))
    wait_until(lambda: list_actions(service, "page", "done"))
    assert (len(pagerduty.pages), len(list_system_incidents(service))) == (1, 1)

    pagerduty.clear_failure()
    wait_until(lambda: len(slack.texts) == 2, description="word that it works again")
    assert "Resolved" in slack.texts[1]
    assert [page.title.split()[0] for page in pagerduty.pages] == ["Other", "DiskFull"]
    assert list_system_incidents(service) == list_actions(service, state="failed") == []


def test_tracker_outage_is_escalated_and_retried(serve, pagerduty, jira):
    service = serve(
        destinations=[pagerduty.build_config(), jira.build_config()],
        outbox=FAST_RETRIES | {"escalate_after": "1s"},
    )
    jira.inject_failure("refuse")
    service.send(build_warning_alert())
    [page] = wait_until(lambda: pagerduty.pages)
    assert page.title == "Deliveries to tickets are failing"
    assert "connection refused" in page.text and "DiskFilling" in page.text

    jira.clear_failure()
    wait_until(lambda: not page.open, description="the escalation to end")
    assert (len(jira.tickets), len(pagerduty.pages)) == (1, 1)


def test_storm_aggregates_notifications_but_not_incidents(serve, postgres_url, pagerduty, github):
    service = serve(database_url=postgres_url, destinations=[pagerduty.build_config(), github.build_config()])
    alerts = [
        make(volume=index, annotations={"summary": f"volume {index}."})
        for index in range(150)
        for make in (build_critical_alert, build_warning_alert)
    ]
    service.send(*alerts)
    service.send(unrelated := build_critical_alert("Unrelated"))
    wait_for_actions(service)

    assert len(service.list_items("incidents", kind="alert", limit=500)) == 301
    assert sorted(page.title for page in pagerduty.pages) == ["Alert storm: DiskFull", "Unrelated"]
    [ticket] = github.tickets
    for text in (ticket.text, "".join(page.text for page in pagerduty.pages)):
        assert all(f"volume {index}." in text for index in range(150))

    service.send(*map(as_resolved, [*alerts, unrelated]))
    wait_until(lambda: not (pagerduty.open_pages or github.open_tickets), description="the storm to end")


def test_page_without_destination_is_skipped_with_reason(serve):
    service = serve()
    service.send(build_critical_alert())
    [page] = list_actions(service, "page")
    assert (page["state"], page["result"]) == ("skipped", "no destination is configured for a page")


def restart_two_hours_later(service, sqlite_url, *destinations):
    service.stop()
    with closing(sqlite3.connect(make_url(sqlite_url).database)) as database, database:
        database.execute("UPDATE actions SET due_at = due_at - 7200")
        database.execute("UPDATE ticks SET at = at - 7200")
    service.config["destinations"] = [destination.build_config() for destination in destinations]
    service.start()


def test_action_for_removed_destination_fails_and_is_escalated(serve, sqlite_url, pagerduty, jira):
    pagerduty.inject_failure(500)
    service = serve(database_url=sqlite_url, destinations=[pagerduty.build_config()])
    service.send(build_critical_alert())
    wait_until(lambda: pagerduty.requests)
    restart_two_hours_later(service, sqlite_url, jira)

    assert "is not configured" in wait_until(lambda: jira.tickets)[0].title
    assert [action["kind"] for action in service.list_items("actions", state="failed")] == ["page"]


def test_page_left_open_at_removed_pager_is_escalated_and_resolved_on_its_return(
    serve, sqlite_url, pagerduty, slack
):
    service = serve(database_url=sqlite_url, destinations=[pagerduty.build_config()])
    service.send(alert := build_critical_alert())
    wait_until(lambda: [page for page in list_actions(service, "page") if page["state"] == "done"])
    (incident,) = service.list_items("incidents")
    restart_two_hours_later(service, sqlite_url)
    service.request("POST", f"/api/v1/incidents/{incident['id']}/close")
    restart_two_hours_later(service, sqlite_url, slack)

    escalation = wait_until(lambda: slack.requests)[0].body.decode()
    assert f"{pagerduty.name} is not configured" in escalation and alert["labels"]["alertname"] in escalation

    service.config["destinations"].append(pagerduty.build_config())
    service.write_config()
    service.request("POST", "/api/v1/reload")
    wait_until(lambda: not pagerduty.open_pages)
    wait_until(lambda: not service.list_items("incidents", state="open", kind="system"))
