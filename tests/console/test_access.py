"""Console authentication and the pages of a new installation, over plain HTTP."""

import re
import time

import pytest
from litestar.routes import HTTPRoute

from burnwarden.auth import sessions
from burnwarden.config.access import Token
from burnwarden.config.secret import Secret
from burnwarden.console import formats
from burnwarden.console.routes import list_console_routers
from tests.support.service import TOKENS, Service
from tests.support.webhooks import build_alert

ADMIN = Token(name="admin", role="admin", token=Secret(TOKENS["admin"]))
ROUTES = [
    (method, re.sub(r"\{.*?\}", "1", route.path))
    for router in list_console_routers()
    for route in router.routes
    if isinstance(route, HTTPRoute) and not route.path.startswith(("/login", "/static"))
    for method in route.methods - {"OPTIONS"}
]


@pytest.fixture(scope="module")
def service(start_shared):
    running = start_shared(Service())
    yield running
    assert "Traceback" not in running.read_log()


def create_session(service, role):
    """A client with a session, and that session's CSRF token."""
    client = service.create_client(None)
    assert client.post("/login", data={"token": TOKENS[role]}).status_code == 303
    return client, re.search(r'name="csrf" value="(\w+)"', client.get("/drills").text)[1]


def test_new_installation_pages_show_next_step(service):
    client, _ = create_session(service, "read")
    advice = {
        "/": "burnwarden test-alert",
        "/incidents?show=all": "/webhooks/alertmanager",
        "/fleet": "dry_run: true",
        "/budgets": "prometheus.url",
        "/budgets/gpu-allocatable": "burnwarden doctor",
        "/drills": "burnwarden/canary=true",
        "/scorecard": "No data in this period",
    }
    for path, expected_text in advice.items():
        page = client.get(path)
        assert expected_text in page.text, path
        assert "100%<" not in page.text, path
        assert "script-src 'self';" in page.headers["content-security-policy"]
    assert client.get("/scorecard?file=csv").text.startswith('"since","until"')


def test_console_routes_need_session_and_session_does_not_authorize_api(service):
    assert {method for method, _ in ROUTES} == {"GET", "POST"}
    for method, path in ROUTES:
        response = service.http.request(method, path)  # even with the admin's bearer token
        assert (response.status_code, response.next_request.url.path) == (303, "/login"), path
    assert create_session(service, "admin")[0].get("/api/v1/status").status_code == 401


def test_console_write_needs_admin_and_session_csrf_token(service):
    (admin, admin_csrf), (reader, reader_csrf) = (
        create_session(service, "admin"),
        create_session(service, "read"),
    )
    for path in (path for method, path in ROUTES if method == "POST"):
        rejections = [
            admin.post(path, data={"reason": "none"}),
            admin.post(path, data={"csrf": create_session(service, "admin")[1]}),
            admin.post(path, data={"csrf": admin_csrf}, headers={"Sec-Fetch-Site": "same-site"}),
            admin.post(path, data={"csrf": admin_csrf}, headers={"Origin": "http://elsewhere.invalid"}),
            *([] if path == "/logout" else [reader.post(path, data={"csrf": reader_csrf})]),
        ]
        assert {response.status_code for response in rejections} == {403}, path

    assert admin.post("/controls/pause", data={"csrf": admin_csrf, "reason": "audit"}).status_code == 303
    assert service.get("status")["pause"]["by"] == "admin"
    assert "audit" in reader.get("/fleet").text
    assert "Resume" in admin.get("/fleet").text and "Resume" not in reader.get("/fleet").text
    reader.post("/logout", data={"csrf": reader_csrf})
    assert reader.get("/").status_code == 303


def test_only_operator_tokens_sign_in_and_redirect_stays_local(service):
    def sign_in(token=TOKENS["read"], headers=None, **form):
        with service.create_client(None) as client:
            return client.post("/login", data={"token": token, **form}, headers=headers)

    for refused in (
        *(sign_in(token) for token in ("", "wrong é", TOKENS["webhook"], TOKENS["jobs"])),
        sign_in(headers={"Sec-Fetch-Site": "cross-site"}),
    ):
        assert refused.status_code == 403 and "set-cookie" not in refused.headers
    for target in (
        "//elsewhere.invalid",
        "https://elsewhere.invalid",
        "/\\elsewhere",
        "/a/../..",
        "/a\r\nb: c",
    ):
        assert sign_in(next=target).headers["location"] == "./"
    assert sign_in(next="/nodes/gpu-1.lan?x=1").headers["location"] == "./nodes/gpu-1.lan?x=1"

    plain = sign_in().headers["set-cookie"]
    assert "HttpOnly" in plain and "SameSite=lax" in plain
    assert "Secure" not in plain and TOKENS["read"] not in plain
    secure = sign_in(headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    assert secure.startswith("__Host-") and "Secure" in secure


def test_session_is_valid_on_other_replica_until_token_changes(service, serve):
    tokens = [{"name": "admin", "role": "admin", "token": TOKENS["admin"]}]
    other = serve(tokens=[*tokens, {"name": "read", "role": "read", "token": "another-token-0123456789"}])
    for role, status in (("admin", 200), ("read", 303)):
        assert create_session(service, role)[0].get(f"{other.url}/").status_code == status


def test_credential_expires_and_is_bound_to_purpose():
    cookie, lasts = sessions.issue_credential(ADMIN, "session", 1000), sessions.LIFETIME_SECONDS["session"]
    assert sessions.verify_credential(cookie, [ADMIN], "session", 999 + lasts).caller.role == "admin"
    assert sessions.verify_credential(cookie, [ADMIN], "session", 1000 + lasts) is None
    assert sessions.verify_credential(f"9{cookie}", [ADMIN], "session", 1000) is None
    assert sessions.verify_credential(cookie, [ADMIN], "link", 1000) is None


def test_sign_in_link_is_single_use_and_expires(service):
    old = sessions.issue_credential(ADMIN, "link", time.time() - sessions.LIFETIME_SECONDS["link"])
    code = sessions.build_sign_in_link(service.url, ADMIN).partition("#")[2]
    responses = [
        service.create_client(None).post("/login", data={"code": item}) for item in (old, code, code)
    ]
    assert [response.status_code for response in responses] == [403, 303, 403]


def test_invalid_input_renders_error_page_with_cause(service):
    client, csrf = create_session(service, "admin")
    service.send(build_alert("Odd"))
    expected_by_path = {
        "/incidents/999": (404, "no incident 999"),
        "/incidents/99999999999999999999": (400, "id"),
        "/incidents?severity=dire": (400, "severity"),
        "/incidents?node=%00": (400, "NUL"),
        "/nodes/gpu-1": (404, "cluster"),
        "/budgets/%3Cb%3E": (404, "&lt;b&gt;"),
        "/scorecard?days=0": (400, "days"),
        "/static/routes.py": (404, "no such file"),
    }
    sent = [
        ("/incidents/1/comment", {"reason": " "}, 400, "reason is required"),
        ("/incidents/1/comment", {"reason": "a\0b"}, 400, "NUL"),
        ("/incidents/1/comment", {"reason": "a" * 4001}, 400, "4000"),
        ("/incidents/1/approve", {}, 409, "waits for approval"),
        ("/incidents/1/explode", {}, 400, "verb"),
        ("/maintenance", {"labels": "rack", "lasts": "1h"}, 400, "is not KEY=VALUE"),
        ("/maintenance", {"nodes": "gpu-1", "starts_at": "noon"}, 400, "is not a time"),
        ("/maintenance", {"nodes": "gpu-1", "all_nodes": "true"}, 400, "Either enter nodes"),
        ("/maintenance/7/end", {}, 404, "burnwarden maintenance list"),
        ("/scopes/exception", {"scope": "cluster", "reason": "x", "change": " "}, 400, "printable"),
        ("/scopes/freeze", {"scope": "cluster", "reason": "x", "lasts": "soon"}, 400, "not a duration"),
    ]
    for response, status, expected_text in (
        *((client.get(path), *expected) for path, expected in expected_by_path.items()),
        *((client.post(path, data={"csrf": csrf, **form}), *expected) for path, form, *expected in sent),
    ):
        assert response.status_code == status, response.url
        assert expected_text in response.text.partition("<main")[2], response.url


def test_runbook_markdown_allows_only_formatting_and_web_links():
    html = formats.render_markdown(
        "# Title\n<b onclick=x>raw</b> [a](javascript:x) [b](data:text/html,x) [c](https://wiki.invalid/c)"
        " ![d](https://wiki.invalid/d)\n\n| left |\n|:--|\n| cell |"
    )
    assert set(re.findall(r"<(\w+)", html)) == {"h3", "p", "a", "table", "thead", "tbody", "tr", "th", "td"}
    assert re.findall(r'(\w+)="([^"]*)"', html) == [
        *(("href", f"https://wiki.invalid/{page}") for page in "cd"),
        ("tabindex", "0"),
    ]
