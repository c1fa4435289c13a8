"""Intake and the incident routes, through the running service on each database."""

import json
import time
from contextlib import nullcontext

import pytest

from tests.support.destinations import FakePagerDuty
from tests.support.postgres import Postgres
from tests.support.processes import create_temporary_directory
from tests.support.service import TOKENS, Service, build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert, build_webhook, to_rfc3339

NOTIFY_RUNBOOK = """---
match: '{alertname="Refused"}'
steps:
  - {do: notify, to: [oncall]}
---
# Notify only
Unlike a page, a rejected `notify` message is not retried.
"""
APPROVAL_RUNBOOK = """---
match: '{alertname="Asks"}'
steps:
  - {do: ticket, approval: true}
---
# Ask first
Look *here*.
"""


@pytest.fixture(scope="module")
def pager(start_shared):
    return start_shared(FakePagerDuty())


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def service(request, pager):
    """Shared, so each test names its alerts after itself."""
    directory = create_temporary_directory("runbooks")
    (directory / "asks.md").write_text(APPROVAL_RUNBOOK)
    (directory / "notify.md").write_text(NOTIFY_RUNBOOK)
    on_postgres = request.param == "postgres"
    with (
        request.getfixturevalue("postgres").create_temporary_database()
        if on_postgres
        else nullcontext() as url
    ):
        config = {
            "database_url": url,
            "runbooks": {"dir": directory, "reload_every": "1h"},
            "destinations": [pager.build_config()],
            "log_level": "debug",
        }
        with Service(config) as running:
            yield running
            assert "Traceback" not in running.read_log(10_000)
            assert not any(token in running.read_log(10_000) for token in TOKENS.values())


def post_command(service, path, body=None):
    return service.http.post(f"/api/v1/{path}", json=body)


def open_incident(service, name, **labels):
    service.send(build_alert(name, **labels))
    return service.get("incidents", subject=name)["items"][0]


def post_webhook(service, body):
    return service.http.post(service.webhook_url, content=body, headers=build_auth_header("webhook"))


def test_accepted_alert_is_stored_with_skipped_actions(service):
    hot = [
        build_alert("GpuThermalHeadroomCritical", node="hot-1", gpu=n, severity="critical") for n in range(8)
    ]
    assert service.send(*hot) == {"alerts": 8}
    (item,) = service.list_items("incidents", node="hot-1")
    assert (item["state"], item["runbook"], item["firing"]) == ("open", "gpu-thermal", 8)
    detail = service.get(f"incidents/{item['id']}")
    (cordon,) = (action for action in detail["actions"] if action["kind"] == "cordon")
    assert (cordon["state"], cordon["result"]) == ("skipped", "no cluster is configured")
    assert any(line["text"].startswith("Cordon: not carried out") for line in detail["timeline"])
    assert [text["name"] for text in detail["runbooks"]] == ["gpu-thermal"]
    (link,) = wait_until(lambda: service.get(f"incidents/{item['id']}")["links"])
    assert link["destination"] == "oncall"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not an Alertmanager webhook body"),
        (b'{"alerts": [', 400, "truncated"),
        (b"[]", 400, "Expected `object`, got `array`"),
        (b"{}", 400, "missing required field `alerts`"),
        (b'{"alerts": {}}', 400, "Expected `array`"),
        (b'{"alerts": [1]}', 400, "must contain objects"),
        (b'{"x":' + b"[" * 100_000, 400, "not an Alertmanager webhook body"),
        (b" " * (32 * 1024 * 1024 + 1), 413, "limit of 32 MiB"),
    ],
    ids=lambda value: str(value[:16] if isinstance(value, bytes) else value),
)
def test_a_bad_webhook_is_rejected_with_its_cause(service, body, status, cause):
    response = post_webhook(service, body)
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert cause in response.json()["detail"]


def test_chunked_body_over_limit_is_rejected(service):
    assert post_webhook(service, (b" " * (1 << 20) for _ in range(33))).status_code == 413


def test_malformed_alerts_are_stored_and_readable(service):
    odd = [
        build_alert("Odd", case="plain"),
        build_alert("Odd", case="nul\0", annotations={"summary": "a\0b"}),
        build_alert("Odd", case="huge", annotations={"summary": "x" * 3_000_000}),
        build_alert("Odd", case="surrogate", annotations={"summary": "\ud800"}),
        build_alert("Odd", case="far") | {"startsAt": "9999-12-31T23:59:59Z"},
        build_alert("Odd", case="no time") | {"startsAt": "yesterday"},
        {"labels": {"alertname": "Odd", "case": 7}},
    ]
    assert post_webhook(service, json.dumps(build_webhook(*odd))).json() == {"alerts": 7}
    details = [
        service.get(f"incidents/{item['id']}") for item in service.list_items("incidents", subject="Odd")
    ]
    cases = {detail["alerts"][0]["labels"]["case"] for detail in details}
    assert cases == {"plain", "nul\ufffd", "huge", "surrogate", "far", "no time", "7"}


def test_paging_gives_each_incident_once_while_more_arrive(service):
    service.send(*(build_alert("Paged", n=n, severity="info") for n in range(25)))
    first = service.get("incidents", subject="Paged", limit=10)
    service.send(build_alert("Paged", n=25, severity="info"))
    second = service.get("incidents", subject="Paged", limit=10, cursor=first["next"])
    third = service.get("incidents", subject="Paged", limit=5, cursor=second["next"])
    ids = [item["id"] for page in (first, second, third) for item in page["items"]]
    assert (first["total"], second["total"], third["next"]) == (25, 26, None)
    assert ids == sorted(set(ids), reverse=True)
    assert len(ids) == 25


def test_filters_narrow_the_list(service):
    ended = build_alert("Filtered", n=1, severity="info")
    service.send(ended)
    service.send(as_resolved(ended))
    between = to_rfc3339(time.time() + 0.001)
    time.sleep(0.002)
    service.send(build_alert("Filtered", n=2, severity="warning"))

    def list_severities(**filters):
        return [item["severity"] for item in service.list_items("incidents", subject="Filtered", **filters)]

    assert (
        list_severities()
        == list_severities(kind="alert", drill=False, attention=False)
        == ["warning", "info"]
    )
    assert list_severities(state="open") == list_severities(since=between) == ["warning"]
    assert list_severities(runbook="default-ticket") == ["warning"]
    assert (
        list_severities(state="closed")
        == list_severities(until=between)
        == list_severities(severity="info")
        == ["info"]
    )
    assert (
        list_severities(kind="node") == list_severities(cordon="out") == list_severities(attention=True) == []
    )
    assert list_severities(node="' OR 1=1 --") == []


@pytest.mark.parametrize(
    "query", ["state=shut", "limit=0", "limit=1001", "cursor=x", "since=today", "node=%00"]
)
def test_a_bad_filter_is_rejected(service, query):
    assert service.http.get(f"/api/v1/incidents?{query}").status_code == 400


def test_timeline_records_actor_of_acknowledge_comment_and_close(service):
    path = f"incidents/{open_incident(service, 'Handled')['id']}"
    assert post_command(service, f"{path}/acknowledge").json()["acknowledged_by"] == "admin"
    post_command(service, f"{path}/comment", {"text": "<b>Zoë</b> is on it"}).raise_for_status()
    assert post_command(service, f"{path}/close", {"reason": "noise"}).json()["state"] == "closed"
    entries = [
        (line["kind"], line["text"]) for line in service.get(path)["timeline"] if line["actor"] == "admin"
    ]
    assert entries == [
        ("acknowledged", "Acknowledged"),
        ("comment", "<b>Zoë</b> is on it"),
        ("closed", "Closed: noise"),
    ]
    assert post_command(service, f"{path}/close").status_code == 409
    assert post_command(service, "incidents/999999/close").status_code == 404


@pytest.mark.parametrize(("answer", "tickets"), [("approve", 1), ("reject", 0)])
def test_a_step_that_needs_approval_waits_for_the_answer(service, answer, tickets):
    item = open_incident(service, "Asks", answer=answer)
    assert item["id"] in [incident["id"] for incident in service.list_items("incidents", attention=True)]
    assert post_command(service, f"incidents/{item['id']}/{answer}", {"ask": "other"}).status_code == 409
    (ask,) = item["asks"]
    assert post_command(service, f"incidents/{item['id']}/{answer}", {"ask": ask}).json()["asks"] == {}
    actions = service.list_items("actions", incident=item["id"], kind="ticket")
    assert sum(action["reason"] == "Asks: Ask first" for action in actions) == tickets


def test_a_failed_notification_is_listed_and_can_be_retried_once(service, pager):
    pager.inject_failure(400)
    try:
        item = open_incident(service, "Refused", severity="critical")
        (failed,) = wait_until(lambda: service.list_items("actions", incident=item["id"], state="failed"))
        assert service.get("status")["failed_actions"] >= 1
    finally:
        pager.clear_failure()
    assert post_command(service, f"actions/{failed['id']}/retry").json()["id"] == item["id"]
    wait_until(lambda: service.list_items("actions", incident=item["id"], state="done", destination="oncall"))
    assert post_command(service, f"actions/{failed['id']}/retry").status_code == 409


def test_pause_and_maintenance_window_are_logged(service):
    assert post_command(service, "pause", {"reason": "audit"}).json()["by"] == "admin"
    assert service.get("status")["pause"]["reason"] == "audit"
    assert post_command(service, "resume").json()["paused"] is False
    window = post_command(
        service, "maintenance", {"reason": "firmware", "duration": "2h", "nodes": ["a"]}
    ).json()
    assert service.list_items("maintenance") == [window]
    assert service.http.delete(f"/api/v1/maintenance/{window['id']}").status_code == 204
    assert service.list_items("maintenance") == []
    kinds = [line["kind"] for line in service.list_items("log", limit=3) if line["actor"] == "admin"]
    assert kinds == ["maintenance", "maintenance", "resumed", "paused"]


@pytest.mark.parametrize(
    "window",
    [
        {"duration": "2h", "nodes": []},
        {"duration": "2h", "nodes": ["a"], "all_nodes": True},
        {"nodes": ["a"]},
        {"nodes": ["a"], "duration": "2"},
        {"nodes": ["a"], "duration": "9" * 30},
        {"nodes": ["a"], "ends_at": "2001-01-01T00:00:00Z"},
        {"nodes": ["a"], "ends_at": "9999-12-31T23:59:59-23:00"},
    ],
)
def test_invalid_maintenance_window_is_rejected(service, window):
    assert post_command(service, "maintenance", {"reason": "x", **window}).status_code == 400


def test_runbooks_are_listed_and_a_broken_reload_keeps_the_last_good_set(service):
    assert "gpu-thermal" in [item["name"] for item in service.list_items("runbooks", does="cordon", limit=5)]
    assert [item["name"] for item in service.list_items("runbooks", search='"asks"')] == ["asks"]
    file = service.config["runbooks"]["dir"] / "asks.md"
    file.write_text(APPROVAL_RUNBOOK.replace("approval", "aproval"))
    assert "asks.md:4: steps[0]: unknown key 'aproval'" in post_command(service, "reload").json()["error"]
    assert service.get("status")["runbooks"]["error"]
    assert service.get("runbooks/asks")["definition"]["steps"][0]["approval"] is True
    file.write_text(APPROVAL_RUNBOOK.replace("here", "there"))
    assert post_command(service, "reload").json()["error"] is None
    assert service.get("runbooks/asks")["text"].endswith("*there*.")


def test_with_no_cluster_there_are_no_nodes(service):
    assert service.get("nodes") == service.get("guards") == {"items": [], "total": 0, "next": None}
    assert post_command(service, "nodes/a/hold").json()["detail"] == "no cluster is configured"


def test_a_database_that_is_down_gives_503_and_recovery_needs_no_restart(start, serve):
    postgres = start(Postgres())
    service = serve(database_url=postgres.create_database())
    body = json.dumps(build_webhook(build_alert("DuringOutage")))
    postgres.stop()
    statuses = [
        service.http.get(p).status_code for p in ("/healthz", "/metrics", "/readyz", "/api/v1/incidents")
    ]
    assert statuses == [200, 200, 503, 503]
    assert post_webhook(service, body).status_code == 503
    postgres.start()
    wait_until(lambda: post_webhook(service, body).status_code == 200)
    assert service.get("incidents", subject="DuringOutage")["total"] == 1


def test_cli_prints_the_entries_that_the_incident_detail_omits(service):
    incident_id = open_incident(service, "LongTimeline", severity="info")["id"]
    initial_entry = service.get(f"incidents/{incident_id}")["timeline"][0]["text"]
    comments = [f"comment-{index}" for index in range(503)]
    for comment in comments:
        post_command(service, f"incidents/{incident_id}/comment", {"text": comment}).raise_for_status()
    assert service.get(f"incidents/{incident_id}")["timeline_omitted"]
    timeline = service.run_cli("incident", str(incident_id)).stdout.partition("\nTIME ")[2]
    assert timeline.count(initial_entry) == 1
    assert [line.split()[-1] for line in timeline.splitlines() if "  comment-" in line] == comments
