"""On-call workflows in Chromium, with a real API server behind the service."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.dialogs import submit_dialog
from tests.support.destinations import FakePagerDuty
from tests.support.processes import create_temporary_directory
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

NOTIFY_RUNBOOK = """---
match: '{alertname="Refused"}'
steps:
  - {do: notify, to: [oncall]}
---
# Notify only
Unlike a page, a rejected `notify` message is not retried.
"""
ODD_TEXT = "<img src=x onerror=alert(1)> `<b>` {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def pager(start_shared):
    return start_shared(FakePagerDuty())


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    kubernetes_server.add_nodes(20, per_rack=2)
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture(scope="module")
def service(cluster, pager):
    runbook_directory = create_temporary_directory("runbooks")
    (runbook_directory / "notify.md").write_text(NOTIFY_RUNBOOK)
    config = {
        "kubernetes": cluster.config,
        "destinations": [pager.build_config()],
        "runbooks": {"dir": runbook_directory},
    }
    with Service(config | {"guards": {"max_out": 15, "max_new": 2}}) as running:
        yield running
        assert "Traceback" not in running.read_log()


def open_incident(service, name, **options):
    service.send(build_alert(name, **options))
    return service.get("incidents", subject=options.get("node", name))["items"][0]["id"]


def test_page_link_opens_incident_after_sign_in(service, cluster, pager, open_page):
    cluster.add_job("pretrain", ["gpu-0000", "gpu-0019"])
    incident_id = open_incident(service, "GpuThermalHeadroomCritical", node="gpu-0000", severity="critical")
    (link,) = wait_until(
        lambda: {*re.findall(rf"{service.url}/incidents/{incident_id}\b", str(pager.requests))}
    )
    page = open_page(link, TOKENS["admin"])

    expect(page.locator("#jobs")).to_contain_text("16 GPUs on 2 nodes")
    expect(page.get_by_role("heading", name="First, is it one node?")).to_be_visible()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".head")).to_contain_text("acknowledged by admin")

    # Keyboard only.
    page.get_by_role("button", name="Release").focus()
    page.keyboard.press("Enter")
    page.keyboard.type("a false reading")
    page.keyboard.press("Enter")
    expect(page.locator("#timeline")).to_contain_text("Released: a false reading")
    wait_until(lambda: "gpu-0000" not in cluster.list_cordoned())


def test_blocked_cordons_share_one_approval_that_covers_only_nodes_shown(service, cluster, open_page):
    for node in ("gpu-0002", "gpu-0004", "gpu-0006", "gpu-0008", "gpu-0010"):
        open_incident(service, "GpuThermalHeadroomCritical", node=node, severity="critical")
    (blocked_incident,) = wait_until(lambda: service.list_items("incidents", kind="blocked", state="open"))
    wait_until(lambda: not service.list_items("incidents", cordon="wanted"))
    first, *rest = service.list_items("incidents", cordon="blocked")

    page = open_page(f"{service.url}/incidents/{first['id']}", TOKENS["admin"])
    submit_dialog(page, "Reject")
    expect(page.locator("#facts")).to_contain_text("admin rejected the cordon", ignore_case=True)

    page.get_by_role("link", name="Overview").click()
    need = page.locator(f"#need-{blocked_incident['id']}")
    expect(need).to_contain_text(f"same request is pending for {len(rest) - 1} more node")
    expect(page.locator(f"#need-{rest[0]['id']}")).to_have_count(0)

    # Another cordon is blocked while the dialog is open.
    need.get_by_role("button", name="Approve").click()
    late = open_incident(service, "GpuThermalHeadroomCritical", node="gpu-0014", severity="critical")
    wait_until(lambda: service.get(f"incidents/{late}")["asks"])
    page.keyboard.press("Enter")
    expect(need.get_by_role("dialog")).to_contain_text("1 more node than you were shown")
    assert len(service.list_items("incidents", cordon="blocked")) == len(rest) + 1

    page.reload()
    submit_dialog(need, "Approve")
    wait_until(lambda: {"gpu-0014", *(item["node"] for item in rest)} <= cluster.list_cordoned())
    assert first["node"] not in cluster.list_cordoned()


def test_refresh_preserves_focus_input_and_open_details_and_escapes_alert_text(service, open_page):
    annotations = {"summary": ODD_TEXT, "description": ODD_TEXT, "runbook_url": "javascript:alert(1)"}
    incident_id = open_incident(service, ODD_TEXT, annotations=annotations, team=ODD_TEXT)
    page = open_page(f"{service.url}/incidents/{incident_id}", TOKENS["admin"])
    page.locator("#alerts summary").click()
    page.get_by_label("Comment").fill("half a thought")
    page.keyboard.press("Home")

    service.request("POST", f"/api/v1/incidents/{incident_id}/comment", json={"text": ODD_TEXT})
    expect(page.locator(".timeline li").filter(has_text="admin")).to_contain_text(ODD_TEXT)
    expect(page.locator("#alerts dl")).to_be_visible()
    expect(page.locator("#alerts dl")).to_contain_text(ODD_TEXT)
    expect(page.locator("main img, main b, main a[href^=javascript]")).to_have_count(0)
    assert ODD_TEXT in page.title()

    page.keyboard.type("only ")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".timeline")).to_contain_text("only half a thought")
    expect(page.get_by_label("Comment")).to_have_value("")

    page.clock.install()
    page.context.set_offline(True)
    page.clock.fast_forward(5000)
    expect(page.locator("#stale")).to_contain_text("Not updated since")
    page.context.set_offline(False)
    page.context.clear_cookies()
    page.clock.fast_forward(5000)
    expect(page.locator("#stale")).to_contain_text("signed out")


def test_node_can_be_held_repaired_and_released_from_fleet_map(service, cluster, open_page):
    page = open_page(f"{service.url}/fleet", TOKENS["admin"])
    page.get_by_title("gpu-0013: Ready").click()
    submit_dialog(page, "Hold out", Reason="a noisy fan")
    wait_until(lambda: "gpu-0013" in cluster.list_cordoned())
    submit_dialog(page, "Mark repaired")
    expect(page.locator("#toast")).to_have_text("Repair recorded")

    page.get_by_role("link", name="rack-6").click()
    expect(page.locator("#list tbody tr")).to_contain_text(["gpu-0012", "a noisy fan"])
    page.get_by_title("gpu-0013: Cordoned").click()
    submit_dialog(page, "Release")
    wait_until(lambda: "gpu-0013" not in cluster.list_cordoned())
    timeline = service.get(f"incidents/{service.get('nodes/gpu-0013')['history'][0]['id']}")["timeline"]
    assert [line["kind"] for line in timeline if line["actor"] == "admin"] == ["held", "repaired", "released"]


def test_rejected_freeze_keeps_form_and_valid_freeze_blocks_changes(service, open_page):
    page = open_page(f"{service.url}/budgets/gpu-allocatable", TOKENS["admin"])
    submit_dialog(page, "Freeze cluster", Reason="a firmware roll-out", long="soon")
    expect(page.get_by_role("dialog")).to_contain_text("is not a duration")
    page.get_by_role("dialog").get_by_label("long").fill("2h")
    page.get_by_role("dialog").get_by_role("button", name="Freeze cluster").click()
    expect(page.locator("#freezes")).to_contain_text("A firmware roll-out")
    assert not service.get("policy/cluster")["changes_allowed"]

    submit_dialog(page, "Thaw cluster", Reason="done")
    expect(page.get_by_role("button", name="Freeze cluster")).to_be_visible()
    assert service.get("policy/cluster")["changes_allowed"]


def test_a_failed_notification_is_on_the_overview_and_can_be_retried(service, pager, open_page):
    pager.inject_failure(400, when=lambda request: "Refused" in str(request))
    incident_id = open_incident(service, "Refused", severity="critical")
    (failed,) = wait_until(lambda: service.list_items("actions", incident=incident_id, state="failed"))
    pager.clear_failure()

    page = open_page(f"{service.url}/", TOKENS["admin"])
    page.locator(f"#failed-{failed['id']}").get_by_role("button", name="Retry").click()
    expect(page.locator(f"#failed-{failed['id']}")).to_have_count(0)
    wait_until(lambda: service.list_items("actions", incident=incident_id, state="done", kind="notify"))
