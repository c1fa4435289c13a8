"""An operator has no way past the guards, in the API or in the console."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.processes import free_port
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

LIMIT_MESSAGE = "the fleet may have at most 2 of its 10 GPU nodes out"


@pytest.fixture(scope="module")
def service(kubernetes_server, postgres):
    """Concurrent holds by an operator fill the guard, and a fault's cordon on gpu-0009 is blocked."""
    kubernetes_server.add_nodes(10, per_rack=1)
    with postgres.create_temporary_database() as database_url:
        config = {
            "database_url": database_url,
            "kubernetes": kubernetes_server.config,
            "guards": {"max_out": 2, "max_new": 10},
            "tasks": [{"name": "inspect", "type": "webhook", "url": f"http://127.0.0.1:{free_port()}"}],
        }
        with Service(config) as running, running.create_client("operator") as client:
            wait_until(lambda: len(running.list_items("nodes")) == 10)
            running.request("POST", "/api/v1/pause")  # it does not apply to an operator's command
            with ThreadPoolExecutor(6) as pool:
                responses = pool.map(
                    lambda index: client.post(f"/api/v1/nodes/gpu-000{index}/hold"), range(6)
                )
            assert sorted(response.status_code for response in responses) == [200, 200, 409, 409, 409, 409]
            wait_until(lambda: len(kubernetes_server.list_cordoned()) == 2)
            running.request("POST", "/api/v1/resume")
            running.send(build_alert("GpuThermalHeadroomCritical", node="gpu-0009", severity="critical"))
            wait_until(lambda: running.list_items("incidents", kind="blocked", state="open"))
            yield running
            assert "Traceback" not in running.read_log()
    kubernetes_server.reset()


@pytest.fixture
def operator(service):
    with service.create_client("operator") as client:
        yield client


def list_blocked_incident_ids(service):
    filters = ({"kind": "blocked"}, {"cordon": "blocked"})
    return [service.list_items("incidents", state="open", **entry)[0]["id"] for entry in filters]


@pytest.mark.parametrize("node", ["gpu-0008", "gpu-0009"])
def test_cordon_hold_and_task_are_rejected_with_the_limit(operator, node):
    for response in (
        operator.post(f"/api/v1/nodes/{node}/cordon", json={"reason": "test"}),
        operator.post(f"/api/v1/nodes/{node}/hold"),
        operator.post("/api/v1/tasks", json={"task": "inspect", "node": node}),
    ):
        assert response.status_code == 409 and LIMIT_MESSAGE in response.text


def test_cordoned_node_can_be_held_at_the_limit(operator, kubernetes_server):
    assert operator.post(f"/api/v1/nodes/{min(kubernetes_server.list_cordoned())}/hold").status_code == 200


def test_blocked_cordon_cannot_be_approved(service, operator):
    for incident_id in list_blocked_incident_ids(service):
        response = operator.post(f"/api/v1/incidents/{incident_id}/approve")
        assert response.status_code == 403 and "overrides the guards" in response.text
        assert operator.post(f"/api/v1/incidents/{incident_id}/acknowledge").status_code == 200


@pytest.mark.parametrize("path", ["test-alert", "thaws", "exceptions", "budgets/any/exclusions"])
def test_admin_routes_are_forbidden(operator, path):
    assert operator.post(f"/api/v1/{path}", json={}).status_code == 403


def test_console_forms_enforce_the_same_rules(service, operator):
    operator.post("/login", data={"token": TOKENS["operator"]})
    form = {"csrf": re.search(r'name="csrf" value="(\w+)"', operator.get("/incidents").text)[1]}
    aggregate_id, member_id = list_blocked_incident_ids(service)
    expected_statuses = {
        "/nodes/gpu-0008/hold": 409,
        "/nodes/gpu-0008/repaired": 403,
        f"/incidents/{aggregate_id}/approve": 403,
        f"/incidents/{member_id}/approve": 403,
        f"/incidents/{member_id}/close": 403,
        "/scopes/thaw": 403,
        f"/incidents/{member_id}/acknowledge": 303,
    }
    assert {
        path: operator.post(path, data=form).status_code for path in expected_statuses
    } == expected_statuses


def test_console_shows_only_permitted_buttons(service, open_page):
    page = open_page(f"{service.url}/incidents/{list_blocked_incident_ids(service)[1]}", TOKENS["operator"])
    for name, count in {"Hold out": 1, "Comment": 1, "Reject": 1, "Approve": 0, "Close": 0}.items():
        expect(page.get_by_role("button", name=name, exact=True)).to_have_count(count)
    page.get_by_role("button", name="Hold out").click()
    page.get_by_role("dialog").get_by_role("button", name="Hold out").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(LIMIT_MESSAGE)
