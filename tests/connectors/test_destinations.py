"""Each destination against its fake: notification lifecycle, size limits, failures and secrets."""

import json
import logging
import time
from email.utils import formatdate

import pytest

from burnwarden.config.destinations import DestinationSettings
from burnwarden.connectors.destinations import create_destination
from burnwarden.connectors.destinations.base import Tracker
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.domain.notifications.model import Receipt, Section
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import DocumentError, read_document
from tests.connectors.notifications import HOT, build_notification, build_notification_with_text
from tests.support.fakes.trackers import Ticket

TRACKERS = ["jira", "jira_data_center", "github"]


def parse_settings(config):
    return convert_document(read_document(json.dumps(config), "burnwarden.yaml"), DestinationSettings)


@pytest.fixture
async def connect_to():
    destinations = []

    def create_for_fake(fake, **overrides):
        destinations.append(create_destination(parse_settings(fake.build_config(**overrides))))
        return destinations[-1]

    yield create_for_fake
    for destination in destinations:
        await destination.close()


@pytest.fixture(params=["pagerduty", "slack", "webhook_receiver", *TRACKERS])
def fake(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=TRACKERS)
def tracker(request):
    return request.getfixturevalue(request.param)


async def test_notification_contains_title_details_runbook_and_links(connect_to, fake):
    await connect_to(fake).open(HOT)
    sent = fake.requests[0].body.decode()
    for part in ("[prod-a] gpu-07 is too hot", "2 °C", "XID 79", "nvidia-smi -q", HOT.link, HOT.runbook_url):
        assert part in sent


async def test_a_drill_is_marked(connect_to, fake):
    await connect_to(fake).open(build_notification(drill=True))
    sent = fake.requests[0].body.decode()
    assert "[DRILL] [prod-a] gpu-07" in sent
    assert "critical" not in sent and "rotating_light" not in sent


@pytest.mark.parametrize(
    "text", ["<&>\\*🔥" * 20_000, "\x00\ud800\u202e\r\n", ""], ids=["huge", "odd", "empty"]
)
async def test_notification_with_any_text_is_accepted(connect_to, fake, text):
    await connect_to(fake).open(build_notification_with_text(text))
    assert HOT.link in fake.requests[0].body.decode()


async def test_long_notification_is_truncated_with_marker(connect_to, fake):
    nodes = Section("Nodes", [f"gpu-{index}: too hot" for index in range(10_000)])
    await connect_to(fake).open(
        build_notification(sections=[nodes, *HOT.sections], runbook=HOT.runbook * 500)
    )
    sent = fake.requests[0].body.decode()
    for part in ("gpu-20: too hot", " more", "XID 79", "Check the cooling", "cut short", HOT.link):
        assert part in sent


@pytest.mark.parametrize(
    ("fault", "kind", "unknown"),
    [
        ("refuse", TemporaryError, False),
        ("hang", TemporaryError, True),
        ("drop", TemporaryError, True),
        (500, TemporaryError, True),
        (429, TemporaryError, False),
        (401, PermanentError, False),
        (302, PermanentError, False),
    ],
)
async def test_failure_is_classified_for_retry_and_contains_no_secret(
    connect_to, fake, fault, kind, unknown, caplog
):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "httpx")
    echo = " ".join(value for value in fake.build_config().values() if "SECRET" in value)
    fake.inject_failure(fault, body=f"no good: {echo}", headers={"Location": fake.url})
    with pytest.raises(kind) as failure:
        await connect_to(fake, timeout="1s" if fault == "hang" else "30s").open(HOT)
    assert getattr(failure.value, "unknown", False) == unknown
    assert "SECRET" not in f"{failure.value!r} {caplog.text}"
    assert len(fake.requests) <= 1


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_delays_other_notifications(connect_to, fake, as_date):
    fake.inject_failure(
        429, times=1, retry_after=formatdate(time.time() + 120, usegmt=True) if as_date else 120
    )
    destination = connect_to(fake)
    for key in ("first", "second"):
        with pytest.raises(TemporaryError) as failure:
            await destination.open(build_notification(key=key))
        assert 60 < failure.value.retry_after <= 120
    assert len(fake.requests) == 1


async def test_page_sent_twice_is_deduplicated_and_resolves(connect_to, pagerduty):
    pager = connect_to(pagerduty, url=f"{pagerduty.url}/v2/enqueue")
    await pager.open(HOT)
    receipt = await pager.open(HOT)
    assert [(page.severity, page.open) for page in pagerduty.pages] == [("critical", True)]
    await pager.resolve(receipt, HOT)
    await pager.resolve(receipt, HOT)
    assert pagerduty.open_pages == []


async def test_update_does_not_reopen_manually_resolved_page(connect_to, pagerduty):
    pager = connect_to(pagerduty)
    receipt = await pager.open(HOT)
    pagerduty.pages[0].open = False
    await pager.update(receipt, build_notification(note="Still hot."))
    assert [page.open for page in pagerduty.pages] == [False]


async def test_a_drill_pages_at_the_lowest_urgency_and_resolves(connect_to, pagerduty):
    pager, drill = connect_to(pagerduty), build_notification(drill=True)
    await pager.resolve(await pager.open(drill), drill)
    assert [(page.severity, page.open) for page in pagerduty.pages] == [("info", False)]


async def test_a_ticket_is_found_updated_and_closed(connect_to, tracker):
    tickets = connect_to(tracker, labels=["gpu"])
    assert isinstance(tickets, Tracker)
    await tickets.open(build_notification(key=f"{HOT.key}-2", note=f"<!-- burnwarden: {HOT.key} -->"))
    receipt = await tickets.open(HOT)
    assert await tickets.find(HOT.key) == [receipt]
    await tickets.update(receipt, build_notification(event_id="2", note="Drained."))
    await tickets.resolve(receipt, build_notification(event_id="3", note="Released."))
    other, ticket = tracker.tickets
    assert {"burnwarden", "gpu"} <= set(ticket.labels)
    assert receipt.url.endswith(ticket.ref)
    assert ["Drained." in ticket.comments[0], "Released." in ticket.comments[1]] == [True, True]
    assert (other.open, ticket.open) == (True, False)
    assert ticket.closed_as in ("Done/Done", "completed")
    assert await tickets.find(HOT.key) == []


async def test_manually_closed_ticket_keeps_its_resolution(connect_to, tracker):
    tickets = connect_to(tracker)
    receipt = await tickets.open(HOT)
    [ticket] = tracker.tickets
    ticket.open, ticket.closed_as = False, "by a person"
    await tickets.update(receipt, build_notification(event_id="2"))
    await tickets.resolve(receipt, build_notification(event_id="3"))
    assert (ticket.open, ticket.closed_as, len(ticket.comments)) == (False, "by a person", 2)


async def test_duplicates_are_found_oldest_first_across_pages(connect_to, tracker):
    tickets = connect_to(tracker)
    receipts = [await tickets.open(HOT) for _ in range(5)]
    assert await tickets.find(HOT.key) == receipts


@pytest.mark.parametrize("fault", ["drop", 500])
async def test_comment_is_created_once_after_lost_response(connect_to, tracker, fault):
    tickets = connect_to(tracker)
    receipt = await tickets.open(HOT)
    tracker.inject_failure(fault, times=1)
    with pytest.raises(TemporaryError):
        await tickets.resolve(receipt, HOT)
    await tickets.resolve(receipt, HOT)
    assert [(len(ticket.comments), ticket.open) for ticket in tracker.tickets] == [(1, False)]


async def test_jira_uses_custom_fields_and_workflow(connect_to, jira):
    extra = {"components": [{"name": "GPU"}], "customfield_1": 3}
    tickets = connect_to(
        jira, fields=extra, priorities={"critical": "Highest", "info": "Lowest"}, done="won't do"
    )
    await tickets.resolve(await tickets.open(HOT), HOT)
    await tickets.open(build_notification(drill=True))
    assert [ticket.fields["priority"]["name"] for ticket in jira.tickets] == ["Highest", "Lowest"]
    assert extra.items() <= jira.tickets[0].fields.items()
    assert jira.tickets[0].closed_as == "Won't Do/Done"


async def test_jira_workflow_without_closing_transition_is_reported(connect_to, jira):
    jira.transitions = {"11": ("Start work", "indeterminate")}
    tickets = connect_to(jira)
    with pytest.raises(PermanentError, match=r"no transition closes OPS-1.*Start work"):
        await tickets.resolve(await tickets.open(HOT), HOT)
    assert len(jira.tickets[0].comments) == 1


async def test_expired_jira_token_raises_instead_of_returning_empty_search(connect_to, jira):
    tickets = connect_to(jira)
    receipt = await tickets.open(HOT)
    jira.token = "its successor"
    for call in (
        lambda: tickets.find(HOT.key),
        lambda: tickets.open(HOT),
        lambda: tickets.update(receipt, HOT),
    ):
        with pytest.raises(PermanentError, match="refused the token"):
            await call()


async def test_a_ticket_opened_through_atlassians_gateway_links_to_the_site(connect_to, jira):
    jira.gateway = "/ex/jira/0a1b"
    assert (await connect_to(jira, url=jira.url + jira.gateway).open(HOT)).url == f"{jira.url}/browse/OPS-1"
    assert (await connect_to(jira, url=jira.url + jira.gateway).find(HOT.key))[
        0
    ].url == f"{jira.url}/browse/OPS-1"
    jira.inject_failure(401, when=lambda request: request.path.endswith("/serverInfo"))
    assert await connect_to(jira, url=jira.url + jira.gateway).open(HOT) == Receipt("OPS-2")


async def test_github_issue_is_created_unassigned_if_assignee_is_invalid(connect_to, github):
    issues = connect_to(github, assignees=["oncall"])
    await issues.open(HOT)
    github.assignable.clear()
    await issues.open(HOT)
    assigned, unassigned = github.tickets
    assert (assigned.fields["assignees"], unassigned.fields["assignees"]) == (["oncall"], [])
    assert "could not be assigned to oncall" in unassigned.text


@pytest.mark.parametrize("newer", [0, 150, 400])
async def test_a_github_issue_is_found_without_its_labels_in_a_busy_repository(connect_to, github, newer):
    github.can_label = False
    issues = connect_to(github)
    receipt = await issues.open(HOT)
    github.tickets.append(Ticket("2", "A pull request", github.tickets[0].text, [], {"pull_request": {}}))
    github.tickets += [Ticket(str(3 + index), "Another", "", [], {}) for index in range(newer)]
    assert await issues.find(HOT.key) == [receipt]


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"retry-after": 30}, "", 30),
        ({"x-ratelimit-remaining": 0, "x-ratelimit-reset": 2**32}, "", 3600),
        ({}, {"message": "You have exceeded a secondary rate limit."}, 60),
        ({"x-ratelimit-remaining": 4999}, {"message": "Resource not accessible"}, None),
    ],
)
async def test_a_github_403_is_retried_only_if_it_is_throttling(connect_to, github, headers, body, wait):
    github.inject_failure(403, headers=headers, body=body)
    with pytest.raises(ConnectorError) as failure:
        await connect_to(github).open(HOT)
    assert getattr(failure.value, "retry_after", None) == wait


async def test_github_requests_are_rate_limited_before_server_throttles(connect_to, github):
    issues = connect_to(github)
    with pytest.raises(TemporaryError, match="waiting for the rate limit") as failure:
        for _ in range(81):
            await issues.open(HOT)
    assert not failure.value.unknown
    assert {request.status for request in github.requests} == {201}


async def test_slack_is_limited_to_one_message_per_second(connect_to, slack):
    chat, started_at = connect_to(slack), time.monotonic()
    receipt = await chat.open(HOT)
    await chat.resolve(receipt, build_notification(note="Released."))
    assert time.monotonic() - started_at >= 0.99
    assert "Resolved: [prod-a] gpu-07" in slack.texts[1] and "Released." in slack.texts[1]


async def test_alert_text_stays_text_in_slack(connect_to, slack):
    text = "<!channel> <@U1> @here <https://example.com|click> & *all* _of_ ~it~ `x` ``` :tada:"
    await connect_to(slack).open(build_notification_with_text(text))
    [message] = slack.messages
    assert "<" not in message["text"] and "&lt;!channel&gt;" in message["text"] and not message["mrkdwn"]
    assert f"\n{text}\n" in slack.texts[0]
    elements = [element for section in message["blocks"][0]["elements"] for element in section["elements"]]
    masked_urls = {
        element["url"]
        for element in elements
        if element["type"] == "link" and element["text"] != element["url"]
    }
    assert "https://example.com" not in masked_urls and HOT.link in masked_urls


async def test_webhook_is_signed_and_has_idempotency_key(connect_to, webhook_receiver):
    hook = connect_to(webhook_receiver, bearer_token="abc")
    await hook.open(HOT)
    receipt = await hook.open(HOT)
    await hook.update(receipt, build_notification(event_id="2"))
    await hook.resolve(receipt, build_notification(event_id="3"))
    events = [(event["event"], event["key"]) for event in webhook_receiver.events]
    assert events == [("open", HOT.key), ("update", HOT.key), ("resolve", HOT.key)]
    assert webhook_receiver.requests[0].headers["Authorization"] == "Bearer abc"


def test_default_channels_depend_on_destination_type(pagerduty, jira, github, slack):
    handled = [parse_settings(fake.build_config()).route.handles for fake in (pagerduty, jira, github, slack)]
    assert handled == [("page",), ("ticket",), ("ticket",), ("page", "ticket", "notify")]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"type": "slack", "url": "hooks.example.com/SECRET"}, "not a URL"),
        ({"type": "pagerduty", "routing_key": "SECRET\nSECRET"}, "one line of ASCII"),
        ({"type": "pagerduty", "routing_key": "k", "url": "https://me:SECRET@example.com"}, "no password"),
        ({"type": "github", "token": "SECRET", "repository": "repairs"}, "owner/name"),
        (
            {"type": "jira", "token": "SECRET", "url": "https://a.atlassian.net", "project": "OPS"},
            "needs email",
        ),
        (
            {"type": "jira", "token": "SECRET", "url": "https://example.com", "project": 'A" OR'},
            "project's key",
        ),
    ],
)
def test_a_bad_setting_is_named_without_its_secret(config, cause):
    with pytest.raises(DocumentError, match=cause) as failure:
        parse_settings({"name": "x"} | config)
    assert "SECRET" not in str(failure.value)
