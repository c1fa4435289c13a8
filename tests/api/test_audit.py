"""The audit log, through a running service."""

import re

import pytest
from litestar import Litestar

from burnwarden.api.audit_middleware import DATA_OPERATIONS
from burnwarden.app import Service as ComposedService
from burnwarden.auth.sessions import build_sign_in_link
from burnwarden.config.access import Token
from burnwarden.config.secret import Secret
from burnwarden.config.settings import Settings
from burnwarden.connectors.factory import Connectors
from tests.support.service import TOKENS, Service
from tests.support.webhooks import build_alert
from tests.support.write_failures import reject_audit_entries


@pytest.fixture(scope="module")
def service(start_shared):
    return start_shared(Service())


def get_newest_entry(service):
    return service.get("audit", limit=1)["items"][0]


def iter_command_routes(app: Litestar):
    for route in app.routes:
        for handler in route.route_handlers:
            if handler.operation_id not in DATA_OPERATIONS and not route.path.startswith("/api/v1/login/"):
                path = re.sub(r"\{\w+:(\w+)\}", lambda match: "1" if match[1] == "int" else "x", route.path)
                yield from ((method, path) for method in handler.http_methods - {"GET", "HEAD", "OPTIONS"})


def test_every_command_route_records_one_entry_for_each_request(service, tmp_path):
    routes = list(
        iter_command_routes(ComposedService(Settings(state_dir=tmp_path), Connectors()).build_app())
    )
    assert {("POST", "/api/v1/pause"), ("POST", "/login"), ("POST", "/controls/x")} < set(routes)
    for role in (None, "admin"):
        with service.create_client(role) as client:
            for method, path in routes:
                total = service.get("audit", limit=1)["total"]
                response = client.request(method, path, follow_redirects=False)
                page = service.get("audit", limit=1)
                entry = page["items"][0]
                assert (page["total"], entry["request"]) == (total + 1, f"{method} {path}")
                assert entry["status"] == response.status_code
                is_accepted = response.status_code < 300
                assert (entry["outcome"] == "succeeded") == is_accepted, entry


def test_entry_names_the_caller_and_the_reason(service):
    with service.create_client("operator") as client:
        client.post("/api/v1/pause", json={"reason": "firmware"}).raise_for_status()
    expected = {"actor": "operator", "role": "operator", "source": "127.0.0.1", "reason": "firmware"}
    expected |= {"outcome": "succeeded", "status": 200, "credential": "token", "interface": "api"}
    assert get_newest_entry(service).items() >= expected.items()
    assert "firmware" in service.run_cli("audit", "--actor", "operator", "--since", "1h").stdout


def test_forbidden_request_is_found_by_person_node_and_time(service):
    with service.create_client("read") as client:
        assert client.post("/api/v1/nodes/gpu-7/hold", json={"reason": "noisy fan"}).status_code == 403
    (entry,) = service.list_items("audit", actor="read", node="gpu-7", outcome="refused")
    assert (entry["reason"], entry["nodes"], entry["status"]) == ("noisy fan", ["gpu-7"], 403)
    assert "has the read role" in entry["detail"]
    assert service.list_items("audit", node="gpu-7", until="2020-01-01T00:00:00Z") == []
    assert service.list_items("audit", node="gpu-7", since="2020-01-01T00:00:00Z") == [entry]


def test_only_refused_webhooks_are_recorded(service):
    total = service.get("audit")["total"]
    service.send(build_alert("Example"))
    assert service.get("audit")["total"] == total
    with service.create_client("read") as client:
        assert client.post("/webhooks/alertmanager", json={"alerts": []}).status_code == 403
    assert get_newest_entry(service)["request"] == "POST /webhooks/alertmanager"


def test_no_token_is_stored_and_the_console_escapes_entries(service):
    body = {"reason": f"<b>leaked</b> {TOKENS['jobs']}", "password": "hunter2-secret"}
    assert service.http.post("/api/v1/pause", json=body).status_code == 400
    with service.create_client(None) as client:
        client.post("/login", data={"token": "mistyped-secret"})
        client.post("/login", data={"token": TOKENS["read"]})
        page = client.get("/audit", params={"actor": "admin", "since": "2020-01-01", "outcome": ""}).text
    assert "&lt;b&gt;leaked&lt;/b&gt;" in page
    stored_text = str(service.list_items("audit"))
    assert not [text for text in (*TOKENS.values(), "hunter2", "mistyped") if text in stored_text]
    sign_ins = [(entry["actor"], entry["outcome"]) for entry in service.get("audit", limit=2)["items"]]
    assert sign_ins == [("read", "succeeded"), (None, "refused")]


def test_test_alert_commits_only_with_its_entry(service):
    body = {"labels": {"alertname": "Audited"}}
    with reject_audit_entries(service):
        assert service.http.post("/api/v1/test-alert", json=body).status_code == 503
    assert service.list_items("incidents", subject="Audited") == []
    service.request("POST", "/api/v1/test-alert", json=body)
    assert get_newest_entry(service).items() >= {"actor": "admin", "outcome": "succeeded"}.items()


def test_sign_in_link_is_redeemed_only_with_its_entry(service):
    token = Token(name="admin", role="admin", token=Secret(TOKENS["admin"]))
    code = build_sign_in_link(service.url, token).partition("#")[2]

    def sign_in():
        with service.create_client(None) as client:
            return client.post("/login", data={"code": code}).status_code

    with reject_audit_entries(service):
        assert sign_in() == 503
    assert [sign_in(), sign_in()] == [303, 403]
    entries = [(entry["actor"], entry["outcome"]) for entry in service.get("audit", limit=2)["items"]]
    assert entries == [(None, "refused"), ("admin", "succeeded")]
