"""Acknowledgements from PagerDuty's v3 webhooks."""

import hashlib
import hmac
import json
import uuid

import pytest

from tests.support.destinations import FakePagerDuty
from tests.support.postgres import Postgres
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

SECRETS = ("first-subscription-secret", "second+subscription/secret=")


@pytest.fixture(scope="module")
def pager():
    with FakePagerDuty() as fake:
        yield fake


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def service(request, start_shared, pager):
    destination = {"name": "oncall", **pager.get_settings(), "webhook_secret": "\n".join(SECRETS)}
    url = start_shared(Postgres()).create_database() if request.param == "postgres" else None
    return start_shared(Service({"destinations": [destination], "database_url": url}))


@pytest.fixture
def alert():
    return build_alert(f"Down{uuid.uuid4().hex}", severity="critical")


@pytest.fixture
def page(service, pager, alert):
    service.send(alert)
    name = alert["labels"]["alertname"]
    return wait_until(lambda: next((page for page in pager.pages if name in page.title), None))


def build_event(*, name="Zoë Ng", event_type="incident.acknowledged", **data):
    event = {
        "id": str(uuid.uuid4()),
        "event_type": event_type,
        "resource_type": "incident",
        "occurred_at": "2030-05-17T14:04:30.169Z",
        "agent": name and {"id": "PABC123", "summary": name, "type": "user_reference"},
        "data": {"id": "PXYZ789", "type": "incident", "incident_key": None, "title": "Other"} | data,
    }
    return json.dumps({"event": event}, indent=1).encode()


def sign_body(body, secret=SECRETS[0]):
    return f"v1={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"


def post_event(service, body, signature=None):
    headers = {"X-PagerDuty-Signature": sign_body(body) if signature is None else signature}
    with service.create_client(None) as client:
        return client.post("/webhooks/pagerduty", content=body, headers=headers)


def get_acknowledger(service, page):
    return service.get(f"incidents/{page.key.split('-')[1]}")["acknowledged_by"]


def test_acknowledgement_is_applied_once_and_not_sent_back(service, page, alert):
    first = build_event(incident_key=page.key)
    signatures = f"{sign_body(first, 'unknown')}, {sign_body(first, SECRETS[1])}"
    assert post_event(service, first, signatures).json()["outcome"] == "acknowledged"
    assert get_acknowledger(service, page) == "Zoë Ng"
    post_event(service, build_event(name="second\0\nresponder", title=page.title))
    assert post_event(service, first).json()["outcome"] == "duplicate"
    assert get_acknowledger(service, page) == "second responder"
    service.send(as_resolved(alert))
    incident_id = page.key.split("-")[1]
    service.http.post(f"/api/v1/incidents/{incident_id}/close", json={"reason": "done"})
    wait_until(lambda: not page.open)
    assert page.triggers == 1
    assert post_event(service, build_event(name=None, title=page.title)).status_code == 200
    assert get_acknowledger(service, page) == "PagerDuty"


def test_invalid_signature_is_rejected_even_with_a_token(service, page):
    body = build_event(incident_key=page.key)
    for signature in ("", "v1=", "v1=é".encode(), sign_body(body, ""), sign_body(body + b" ")):
        assert post_event(service, body, signature).status_code == 401
    assert service.http.post("/webhooks/pagerduty", content=body).status_code == 401
    assert post_event(service, b"[").status_code == 400
    assert get_acknowledger(service, page) is None


def test_unknown_incidents_and_event_types_return_200(service, page):
    for body in (
        build_event(),
        build_event(incident_key="burnwarden-999999-0123456789abcdef"),
        build_event(incident_key=f"{page.key[:-16]}{'0' * 16}"),
        build_event(title=f"[{page.key}] in the text of another alert"),
        build_event(event_type="incident.resolved", incident_key=page.key),
        build_event(event_type="pagey.ping", name=None, title={"another": "schema"}),
    ):
        response = post_event(service, body)
        assert (response.status_code, response.json()["outcome"]) == (200, "ignored")
    assert get_acknowledger(service, page) is None
