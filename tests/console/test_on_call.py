"""What the console shows during and after a rack outage, a blocked cordon, a thaw and planned work."""

import pytest
from playwright.sync_api import expect

from tests.console.accessibility import list_serious_violations
from tests.console.dialogs import submit_dialog
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

RACK_NODES = {"gpu-0000", "gpu-0001", "gpu-0002"}


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    kubernetes_server.add_nodes(12, per_rack=3)
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def service(cluster, tmp_path_factory):
    runbook_directory = tmp_path_factory.mktemp("runbooks")
    (runbook_directory / "freeze.md").write_text(
        "---\nmatch: '{alertname=Outage}'\nsteps: [{do: freeze, scope: training-platform}]\n---\n"
    )
    config = {
        "kubernetes": cluster.config,
        "runbooks": {"dir": runbook_directory},
        "guards": {"max_out": 10, "max_new": 4},
    }
    with Service(config) as running:
        yield running
        assert "Traceback" not in running.read_log()


def build_thermal_alert(node):
    return build_alert("GpuThermalHeadroomCritical", severity="critical", Hostname=node)


def test_rack_outage_leads_the_overview_and_returns_after_a_rejected_release(service, cluster, open_page):
    alerts = [build_thermal_alert(node) for node in sorted(RACK_NODES)]
    service.send(*alerts)
    wait_until(lambda: cluster.list_cordoned() == RACK_NODES)
    [group] = wait_until(lambda: service.list_items("incidents", kind="group"))
    page = open_page(f"{service.url}/", TOKENS["admin"])
    expect(page.locator("h1")).to_contain_text("attention")
    expect(page.locator("#needs li").first).to_have_id(f"need-{group['id']}")
    headings = page.locator("main .card > header h2").all_inner_texts()
    assert headings[:3] == ["What needs me?", "What is being repaired?", "May we deploy?"]
    assert set(page.locator("#repairs .name").all_inner_texts()) == RACK_NODES
    expect(page.locator("#repairs .meta").first).to_contain_text("Waiting for its alerts to end")

    service.send(*map(as_resolved, alerts))
    page.goto(f"{service.url}/incidents/{group['id']}")
    expect(page.locator("#needs")).to_contain_text("same request is pending for 2 more nodes")
    submit_dialog(page, "Reject")
    expect(page.locator("#needs")).to_have_count(0)
    submit_dialog(page, "Release")
    wait_until(lambda: not cluster.list_cordoned())
    wait_until(lambda: service.get(f"incidents/{group['id']}")["state"] == "closed")

    with page.expect_download() as download:
        page.get_by_role("link", name="Postmortem draft").click()
    draft = download.value.path().read_text()
    assert all(f"{node} was out for" in draft and f"Critical on {node} |" in draft for node in RACK_NODES)
    assert "Total: " in draft


def test_node_marked_repaired_returns_after_a_rejected_release(service, cluster, open_page):
    alert = build_thermal_alert("gpu-0004")
    service.send(alert)
    wait_until(lambda: "gpu-0004" in cluster.list_cordoned())
    service.send(as_resolved(alert))
    page = open_page(f"{service.url}/nodes/gpu-0004", TOKENS["admin"])
    expect(page.locator("#progress li")).to_have_text(["Cordon", "Drain", "Repair", "Test", "Return"])
    expect(page.locator("#progress [aria-current]")).to_have_text("Return")
    expect(page.locator("#progress dl")).to_contain_text("An operator to approve the release")
    submit_dialog(page, "Reject")
    expect(page.locator("#needs")).to_have_count(0)
    submit_dialog(page, "Mark repaired")
    wait_until(lambda: "gpu-0004" not in cluster.list_cordoned())


def test_node_with_a_blocked_cordon_offers_no_release(service, open_page):
    service.request("POST", "/api/v1/pause")
    service.send(build_thermal_alert("gpu-0007"))
    wait_until(lambda: service.get("nodes/gpu-0007")["state"] == "blocked")
    page = open_page(f"{service.url}/nodes/gpu-0007", TOKENS["admin"])
    expect(page.locator("#commands > button")).to_have_text(["Hold out"])
    expect(page.locator("#progress [aria-current]")).to_have_text("Cordon")
    expect(page.locator("#progress dl")).to_contain_text("The guards to allow the cordon")


def test_filters_match_the_list_after_back(service, open_page):
    page = open_page(f"{service.url}/incidents", TOKENS["read"])
    page.get_by_label("Severity").select_option("critical")
    page.locator("#filters button").click()
    page.wait_for_url("**severity=critical**")
    page.go_back()
    expect(page.get_by_label("Severity")).to_have_value("")


def test_thaw_and_exception_show_their_author_reason_and_end_and_can_be_revoked(service, open_page):
    service.send(build_alert("Outage"))
    wait_until(lambda: not service.get("policy/training-platform")["changes_allowed"])
    page = open_page(f"{service.url}/budgets/job-success", TOKENS["admin"])
    submit_dialog(page, "Thaw training-platform", Reason="a hotfix", long="2h")
    expect(page.locator("#freezes")).to_contain_text("Thawed by admin until")
    page.goto(f"{service.url}/budgets")
    scope = page.locator("#scope-training-platform")
    expect(scope).to_contain_text("UTC: a hotfix")
    submit_dialog(scope, "Revoke")
    wait_until(lambda: not service.get("policy/training-platform")["changes_allowed"])

    submit_dialog(scope, "Grant exception", Reason="a rollback", **{"Change ID": "CHG-7"})
    expect(scope).to_contain_text("Exception granted for change CHG-7 by admin until")
    assert service.get("policy/training-platform", change="CHG-7")["changes_allowed"]
    assert not service.get("policy/training-platform", change="CHG-8")["changes_allowed"]


def test_scope_lists_every_freeze_and_overrides_are_rejected_after_another_starts(service, open_page):
    def add_freeze(reason):
        service.request(
            "POST", "/api/v1/freezes", json={"scope": "cluster", "reason": reason, "duration": "1h"}
        )

    for index in range(4):
        service.request("POST", "/api/v1/freezes", json={"scope": "cluster", "reason": f"cause {index}"})
    page = open_page(f"{service.url}/budgets", TOKENS["admin"])
    scope = page.locator("#scope-cluster")
    assert all(f"cause {index}" in scope.inner_text() for index in range(4))

    scope.get_by_role("button", name="Thaw", exact=True).click()
    dialog = scope.get_by_role("dialog")
    expect(dialog.get_by_label("long")).to_have_count(0)  # a manual freeze cannot return
    add_freeze("a newer cause")
    dialog.get_by_label("Reason").fill("done")
    dialog.get_by_role("button", name="Thaw").click()
    expect(dialog).to_contain_text("a newer cause")

    page.reload()
    scope.get_by_role("button", name="Grant exception").click()
    add_freeze("the newest cause")
    dialog.get_by_label("Reason").fill("a hotfix")
    dialog.get_by_role("button", name="Grant exception").click()
    expect(dialog).to_contain_text("the newest cause")
    assert not service.get("policy/cluster")["changes_allowed"]


def test_maintenance_window_is_added_and_ended_by_keyboard(service, open_page):
    page = open_page(f"{service.url}/maintenance", TOKENS["admin"])
    page.get_by_role("button", name="Add window").press("Enter")
    dialog = page.get_by_role("dialog")
    assert list_serious_violations(page) == []
    page.keyboard.type("a firmware update")
    dialog.get_by_label("long").press_sequentially("2h\n")
    expect(dialog).to_contain_text("Either enter nodes or labels")  # not the whole fleet

    dialog.get_by_label("Reason").press("Tab")
    page.keyboard.type("gpu-[0009-0010]\n")
    expect(page.locator("#windows li")).to_contain_text(["gpu-[0009-0010]"])
    (window,) = service.list_items("maintenance")
    assert (window["nodes"], window["by"], window["active"]) == (["gpu-0009", "gpu-0010"], "admin", True)
    assert service.get("nodes/gpu-0009")["state"] == "planned"

    page.get_by_role("button", name="End window").press("Enter")
    for key in ("Tab", "Tab", "Tab", "Enter"):  # past the explanation and Cancel
        page.keyboard.press(key)
    expect(page.locator("#windows")).to_contain_text("No maintenance is planned")

    fields = {"Reason": "a rack move", "Labels": "a=b, c=d", "Start": "2099-05-17T14:00", "long": "90m"}
    submit_dialog(page, "Add window", **fields)
    expect(page.locator("#windows li")).to_contain_text(["Scheduled"])
    (window,) = service.list_items("maintenance")
    assert (window["labels"], window["ends_at"]) == ({"a": "b", "c": "d"}, "2099-05-17T15:30:00Z")


def test_unknown_address_is_an_error_page_in_a_browser_and_json_in_the_api(service, open_page):
    page = open_page(f"{service.url}/no/such/page")
    expect(page.locator("main")).to_contain_text("Not Found")
    assert list_serious_violations(page) == []
    response = service.http.get("/api/v1/no-such-list", headers={"Accept": "text/html"})
    assert response.json()["status"] == 404
