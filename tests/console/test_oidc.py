"""Single sign-on against a real provider, with two replicas, in Chromium and with the CLI."""

import base64
import json
import re
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from joserfc import jwk
from playwright.sync_api import expect

from tests.support.oidc_provider import CLIENT_SECRET, OidcProvider, generate_key
from tests.support.processes import create_http_client
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.write_failures import reject_audit_entries


@pytest.fixture(scope="module")
def provider():
    server = OidcProvider()
    yield server
    server.close()


@pytest.fixture(scope="module")
def service(provider):
    """It starts while the provider is down."""
    with Service({"oidc": provider.config | {"refresh_every": "1s"}}) as running:
        assert running.get("status")
        assert get_status(running, provider.sign_token()).status_code == 503
        assert running.http.get("/login/oidc").status_code == 503
        provider.redirect_uris.append(f"{running.url}/login/callback")
        provider.start()
        wait_until(lambda: get_status(running, provider.sign_token()).is_success)
        yield running
        assert "Traceback" not in running.read_log() and CLIENT_SECRET not in running.read_log()


def get_status(service, token):
    return service.http.get("/api/v1/status", headers={"Authorization": f"Bearer {token}"})


def submit_user(page, user):
    page.get_by_label("User").fill(user)
    page.keyboard.press("Enter")


def sign_in(open_page, url, user):
    page = open_page(url)
    page.get_by_role("link", name="single sign-on").click()
    submit_user(page, user)
    return page


def authorize_browser(browser, service, user="oncall"):
    """Follow the flow with the HTTP client `browser`, and return the callback URL without opening it."""
    response = browser.get(f"{service.url}/login/oidc")
    interaction_url = browser.send(response.next_request).next_request.url
    return browser.send(browser.get(interaction_url, params={"user": user}).next_request).next_request.url


def test_sign_in_returns_to_requested_page_and_sign_out_revokes_session(service, open_page):
    url = f"{service.url}/incidents?show=all"
    page = sign_in(open_page, url, "oncall")
    page.wait_for_url(url)
    expect(page.locator(".who")).to_have_text("oncall@example.com operator")
    (cookie,) = [entry for entry in page.context.cookies() if entry["name"].startswith("burnwarden")]
    headers = {"Cookie": f"burnwarden={cookie['value']}"}
    assert service.http.get("/incidents", headers=headers).status_code == 200
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url(f"{service.url}/login")
    assert service.http.get("/incidents", headers=headers).status_code == 303


def test_user_in_no_mapped_group_gets_no_session(service, provider, open_page):
    page = sign_in(open_page, service.url, "guest")
    expect(page.get_by_role("alert").filter(has_text="has no role")).to_be_visible()
    assert not [entry for entry in page.context.cookies() if entry["name"].startswith("burnwarden")]
    assert get_status(service, provider.sign_token("guest")).status_code == 403
    assert get_status(service, provider.sign_token(groups=None)).status_code == 403


def test_callback_is_bound_to_browser_and_single_use(service):
    with create_http_client(service.url) as browser, create_http_client(service.url) as other_browser:
        callback_url = authorize_browser(browser, service)
        attempt_cookies = {
            "Cookie": "; ".join(f"{entry.name}={entry.value}" for entry in browser.cookies.jar)
        }
        assert other_browser.get(callback_url).status_code == 403
        assert browser.get(callback_url).status_code == 303
        assert other_browser.get(callback_url, headers=attempt_cookies).status_code == 403


def test_session_is_created_only_with_its_audit_entry(service):
    with create_http_client(service.url) as browser:
        callback_url = authorize_browser(browser, service)
        with reject_audit_entries(service):
            assert browser.get(callback_url).status_code == 503
        assert browser.get("/incidents").status_code == 303
    with create_http_client(service.url) as browser:
        assert browser.get(authorize_browser(browser, service)).status_code == 303
    entry = service.get("audit", limit=1)["items"][0]
    assert (entry["actor"], entry["outcome"]) == ("oncall@example.com", "succeeded")


def test_reload_changes_the_roles_of_open_sessions_and_cached_tokens(service, provider):
    def get_statuses(oidc_config):
        service.config["oidc"] = oidc_config
        service.write_config()
        assert service.request("POST", "/api/v1/reload")["error"] is None
        return get_status(service, token).status_code, browser.get("/incidents").status_code

    config, token = service.config["oidc"], provider.sign_token()
    with create_http_client(service.url) as browser:
        browser.get(authorize_browser(browser, service))
        assert get_statuses(config) == (200, 200)
        assert get_statuses(config | {"roles": {"admin": ["another-group"]}}) == (403, 303)
        assert get_statuses(None) == (401, 303)
        assert get_statuses(config) == (200, 200)


def test_code_of_another_attempt_fails_pkce(service):
    with create_http_client(service.url) as browser, create_http_client(service.url) as other_browser:
        code = authorize_browser(browser, service).params["code"]
        state = parse_qs(urlsplit(other_browser.get("/login/oidc").headers["Location"]).query)["state"][0]
        response = other_browser.get("/login/callback", params={"code": code, "state": state})
        assert response.status_code == 403 and "invalid_grant" in response.text


def test_flow_finishes_on_another_replica(provider, service, postgres_url):
    config = {
        "oidc": provider.config,
        "external_url": service.url,
        "database_url": postgres_url,
    }
    with Service(config) as first, Service(config) as second, create_http_client(first.url) as browser:
        callback_url = authorize_browser(browser, first)
        assert browser.get(callback_url.copy_with(port=second.port)).status_code == 303
        csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/incidents").text)[1]
        headers = {"Cookie": f"burnwarden={browser.cookies['burnwarden']}"}
        assert browser.post("/logout", data={"csrf": csrf}).status_code == 303
        assert second.http.get("/incidents", headers=headers).status_code == 303


@pytest.mark.parametrize(
    ("user", "statuses"), [("researcher", [403, 403]), ("oncall", [200, 403]), ("lead", [200, 404])]
)
def test_groups_map_to_most_privileged_role(service, provider, user, statuses):
    token = provider.sign_token(user, aud=["other", "burnwarden"])
    headers = {"Authorization": f"Bearer {token}"}
    assert get_status(service, token).status_code == 200
    paths = ["/api/v1/resume", "/api/v1/incidents/999/close"]
    assert [service.http.post(path, headers=headers).status_code for path in paths] == statuses


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"iss": "https://other.example.com"}, "issuer"),
        ({"aud": "burnwarden-staging"}, "audience"),
        ({"aud": None}, "audience"),
        ({"exp": 1000}, "expired"),
        ({"exp": None}, "missing"),
        ({"sub": None}, "missing"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"algorithm": "RS512"}, "algorithm"),
        ({"algorithm": "HS256", "key": jwk.OctKey.import_key(CLIENT_SECRET)}, "algorithm"),
        ({"key": jwk.RSAKey.generate_key()}, "signature"),
    ],
)
def test_invalid_token_is_rejected_with_its_cause(service, provider, overrides, cause):
    response = get_status(service, provider.sign_token(**overrides))
    assert response.status_code == 401 and cause in response.json()["detail"]


@pytest.mark.parametrize("header", ['{"alg":"none"}', '{"alg":[]}', '{"alg":"RS256","kid":{}}', '"alg"', "{"])
def test_unsigned_or_malformed_token_is_rejected(service, provider, header):
    encoded_header = base64.urlsafe_b64encode(header.encode()).decode().rstrip("=")
    assert get_status(service, f"{encoded_header}.{provider.sign_token().split('.')[1]}.").status_code == 401


def test_cached_token_expires(service, provider):
    token = provider.sign_token(exp=time.time() + 3)
    assert get_status(service, token).status_code == 200
    wait_until(lambda: get_status(service, token).status_code == 401)


def test_cli_login_refresh_and_logout(service, open_page, tmp_path):
    env = service.env | {
        "BURNWARDEN_URL": service.url,
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": str(tmp_path),
        "XDG_DATA_HOME": str(tmp_path),
    }
    with subprocess.Popen([*service.program, "login"], env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            page = open_page(re.search(r"http\S+", process.stdout.readline())[0])
            page.get_by_role("button", name="Confirm").click()
            submit_user(page, "oncall")
            assert "with the operator role" in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    (path,) = tmp_path.glob("burnwarden/logins/*.json")
    assert path.stat().st_mode & 0o777 == 0o600
    service.run_cli("resume", env=env)
    other_url = f"http://localhost:{service.port}"
    assert "token is needed" in service.run_cli("status", "--url", other_url, env=env, check=False).stderr

    path.write_text(json.dumps(json.loads(path.read_text()) | {"token": "expired", "expires_at": 0}))
    service.run_cli("resume", env=env)
    refresh_token = json.loads(path.read_text())["refresh_token"]
    service.run_cli("logout", env=env)
    assert not path.exists()
    assert service.http.post("/api/v1/login/token", json={"refresh_token": refresh_token}).status_code == 403


def test_keys_survive_outage_and_follow_rotation(service, provider, open_page):
    old_token = provider.sign_token()
    assert get_status(service, old_token).status_code == 200
    provider.stop()
    assert get_status(service, provider.sign_token("lead")).status_code == 200
    assert get_status(service, TOKENS["read"]).status_code == 200
    provider.keys = [generate_key()]
    provider.start()
    wait_until(lambda: get_status(service, provider.sign_token()).is_success)
    assert get_status(service, old_token).status_code == 401
    expect(sign_in(open_page, service.url, "lead").locator(".who")).to_have_text("lead@example.com")


def test_failed_sign_ins_do_not_lock_out_other_users():
    tokens = [
        {"name": "long", "role": "admin", "token": TOKENS["admin"]},
        {"name": "short", "role": "read", "token": "short"},
    ]
    with Service({"tokens": tokens}) as running, running.create_client(None) as known_browser:
        assert known_browser.post("/login", data={"token": "short"}).status_code == 303

        def post_token(token):
            with running.create_client(None) as browser:
                return browser.post("/login", data={"token": token}).status_code

        wait_until(lambda: post_token("wrong") == 429)
        assert post_token(TOKENS["admin"]) == 303
        assert known_browser.post("/login", data={"token": "short"}).status_code == 303
        # One attempt is admitted every few seconds, so a single request could succeed.
        wait_until(lambda: post_token("wrong") == post_token("short") == 429)
