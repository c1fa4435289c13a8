"""Authorization and problem documents, on dedicated test routes."""

import pytest
from litestar import get, post
from litestar.params import JSONBody
from litestar.testing import TestClient

from burnwarden.api.application import create_api
from burnwarden.api.common_schemas import Injected, Reason, RequestBody
from burnwarden.auth.throttle import FailureThrottle
from burnwarden.auth.tokens import Keyring
from burnwarden.config.access import Token
from burnwarden.config.secret import Secret
from burnwarden.domain.errors import InvalidError, NotFoundError, RejectedError, UnavailableError


class Note(RequestBody):
    text: Reason


@get("/forgotten")
async def get_without_role(actor: Injected[str]) -> str:
    return actor


@get("/misspelt", role="raed")
async def get_with_invalid_role() -> None:
    pass


@post("/notes", role=("read", "jobs"))
async def add_note(data: JSONBody[Note]) -> Note:
    return data


@get("/fail", role="public")
async def raise_error(errors: Injected[list[Exception]]) -> None:
    raise errors.pop()


@pytest.fixture(scope="module")
def client():
    roles = ("webhook", "jobs", "read", "admin")
    keyring = Keyring(Token(name=f"the {role}", role=role, token=Secret(f"{role}-key")) for role in roles)
    with TestClient(
        create_api(
            [get_without_role, get_with_invalid_role, add_note, raise_error], {"errors": []}, keyring=keyring
        )
    ) as test_client:
        yield test_client


def build_auth_header(role):
    return {"Authorization": f"Bearer {role}-key"}


@pytest.mark.parametrize("path", ["/forgotten", "/misspelt"])
def test_route_without_valid_role_requires_admin(client, path):
    statuses = [
        client.get(path, headers=build_auth_header(role)).status_code for role in ("webhook", "jobs", "read")
    ]
    assert statuses == [403, 403, 403]
    assert client.get(path, headers=build_auth_header("admin")).status_code == 200


def test_the_actor_is_the_tokens_name(client):
    assert client.get("/forgotten", headers={"Authorization": "bearer  admin-key"}).text == "the admin"


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer admin", "Bearer admin-key2", "Basic admin-key"])
def test_unknown_token_gets_401_challenge(client, header):
    response = client.get("/forgotten?token=admin-key", headers={"Authorization": header} if header else {})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "admin-key" not in response.text


@pytest.mark.parametrize(
    ("error", "status", "detail"),
    [
        (InvalidError("why"), 400, "why"),
        (NotFoundError("why"), 404, "why"),
        (RejectedError("why"), 409, "why"),
        (UnavailableError("why"), 503, "why"),
        (RuntimeError("password=hunter2"), 500, "Burnwarden failed; its log has the cause"),
    ],
)
def test_errors_are_problem_documents(client, error, status, detail):
    client.app.state["errors"].append(error)
    response = client.get("/fail")
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert (response.json()["status"], response.json()["detail"]) == (status, detail)
    assert ("Retry-After" in response.headers) == (status == 503)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "this needs a JSON body"),
        (b'{"text": ', 400, "the body is not valid JSON"),
        (b"[]", 400, "Expected `object`, got `array`"),
        (b'{"txet": "a"}', 400, "unknown field `txet`"),
        (b'{"text": " "}', 400, "text: this cannot be blank"),
        (rb'{"text": "a\u0000"}', 400, "NUL"),
        (rb'{"text": "a\\\u0000"}', 400, "NUL"),
        (b'{"text": "\xe9"}', 400, "UTF-8"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b" " * (2 << 20), 413, "limit of 1 MiB"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_body_is_rejected_with_its_cause(client, body, status, cause):
    response = client.post("/notes", content=body, headers=build_auth_header("jobs"))
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_escaped_nul_text_is_kept(client):
    note = {"text": r"\u0000 and %00"}
    assert client.post("/notes", json=note, headers=build_auth_header("read")).json() == note


def test_nul_in_a_parameter_is_rejected(client):
    assert client.get("/forgotten?node=a%00", headers=build_auth_header("admin")).status_code == 400


def test_guessing_is_throttled_and_locks_out_no_valid_token(client):
    def request_as(token):
        return client.get("/forgotten", headers={"Authorization": f"Bearer {token}"})

    assert {request_as("outdated").status_code for _ in range(30)} == {401}
    responses = [request_as(f"guess-{index}") for index in range(30)]
    throttled = [response for response in responses if response.status_code == 429]
    assert len(throttled) >= 15 and 0 < int(throttled[0].headers["Retry-After"]) <= 6
    assert request_as("admin-key").status_code == 200
    assert client.get("/forgotten").status_code == 401


def test_each_client_has_its_own_failure_limit():
    throttle = FailureThrottle()
    delays = [throttle.record_failure("a", b"%d" % index) for index in range(30)]
    assert not any(delays[:10]) and any(delays)
    assert throttle.record_failure("b", b"0") == 0
