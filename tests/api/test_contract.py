"""Every route against the OpenAPI description: required roles, and no server error on any input."""

import re

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from burnwarden.api.routes import build_openapi_spec
from tests.support.service import TOKENS, Service, build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation["x-roles"])
    for path, item in build_openapi_spec()["paths"].items()
    for method, operation in item.items()
}
# Generated names always give 404, so requests also use existing names.
EXISTING_NAMES = {
    "incidents": 1,
    "actions": 1,
    "nodes": "gpu-0000",
    "runbooks": "gpu-thermal",
    "budgets": "gpu-allocatable",
    "policy": "fleet",
    "drills": "thermal-gate",
}


@pytest.fixture(scope="module")
def service(postgres, kubernetes_server):
    """On PostgreSQL, which refuses more values than SQLite does."""
    kubernetes_server.add_nodes(20)
    with postgres.create_temporary_database() as url:
        config = {"database_url": url, "kubernetes": kubernetes_server.config}
        with Service(config | {"budgets": {"scopes": ["fleet"]}}) as running:
            running.send(build_alert("GpuThermalHeadroomCritical", node="gpu-0000"))
            wait_until(kubernetes_server.list_cordoned)
            yield running
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def schema(service):
    """The schema that the service publishes without authentication."""
    with service.create_client(None) as anonymous_client:
        return schemathesis.openapi.from_dict(anonymous_client.get("/openapi.json").json())


@pytest.fixture(scope="module")
def session():
    with requests.Session() as opened:
        opened.trust_env = False
        yield opened


def test_only_probes_and_metrics_are_public_and_writes_need_a_role():
    def list_paths(role, reads):
        return {p for m, p, roles in OPERATIONS.values() if role in roles and (m == "GET") == reads}

    assert list_paths("public", reads=True) == {"/healthz", "/readyz", "/metrics", "/metrics/drills"} & {
        path for _, path, _ in OPERATIONS.values()
    }
    assert all(
        path.endswith(("/flagger", "/webhooks/pagerduty")) or path.startswith("/api/v1/login/")
        for path in list_paths("public", reads=False)
    )  # Flagger's token is in its body
    assert list_paths("read", reads=False) == list_paths("webhook", reads=True) == set()
    assert list_paths("webhook", reads=False) == {"/webhooks/alertmanager"}


def test_operation_ids_are_explicit():
    assert [name for name in OPERATIONS if not re.fullmatch(r"[a-z][A-Za-z]*", name)] == []


def test_every_route_refuses_every_role_that_it_does_not_list(service):
    with service.create_client(None) as client:
        for method, path, roles in OPERATIONS.values():
            if "public" not in roles:
                url = re.sub(r"\{\w+\}", "1", path)
                assert client.request(method, url).status_code == 401, (method, path)
                for role in TOKENS.keys() - set(roles):
                    status = client.request(method, url, headers=build_auth_header(role)).status_code
                    assert status == 403, (method, path, role)


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_input_gives_5xx_or_undocumented_response(service, schema, session, name):
    method, path, _ = OPERATIONS[name]
    operation = schema[path][method]
    cases = operation.as_strategy()
    if operation.body or operation.query:
        cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)
    real = EXISTING_NAMES.get(path.removeprefix("/api/v1/").partition("/")[0])

    @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(cases, st.booleans())
    def send_case(case, generated_name):
        if real and case.path_parameters and not generated_name:
            case.path_parameters[re.search(r"\{(\w+)\}", path)[1]] = real
        response = case.call(base_url=service.url, headers=build_auth_header("admin"), session=session)
        assert response.status_code < 500, f"{case.as_curl_command()}\n{response.text}"
        conformance = [
            checks.status_code_conformance,
            checks.content_type_conformance,
            checks.response_schema_conformance,
        ]
        case.validate_response(response, checks=conformance)

    send_case()


def test_schema_names_contain_no_module_path():
    names = build_openapi_spec()["components"]["schemas"]
    assert {"IncidentPage", "IncidentView", "Problem"} <= names.keys()
    # Litestar joins module names with "_" for a generic type, and for two classes with the same name.
    assert [name for name in names if not re.fullmatch("[A-Z][A-Za-z]+", name)] == []
