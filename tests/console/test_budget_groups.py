"""A grouped budget in the API, the CLI, the metrics and the console of a running service."""

import time

from playwright.sync_api import expect

from burnwarden.domain.units import HOUR
from tests.slo.samples import SLOTH_GROUPED
from tests.support.prometheus import Prometheus
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.workflows.budgets.harness import build_grouped_series, render_openmetrics

NAME = "scheduler-admissions"


def test_every_interface_shows_the_groups(start, open_page, tmp_path):
    (tmp_path / "slo.yaml").write_text(SLOTH_GROUPED)
    history = render_openmetrics(build_grouped_series(time.time() // 300 * 300 - 300, duration=300))
    prometheus = start(Prometheus(history=history))
    slos = {"dir": tmp_path, "bundled": False, "sloth_period": "2h"}
    service = start(Service({"slos": slos, "prometheus": {"url": prometheus.url}}))
    wait_until(lambda: service.get(f"budgets/{NAME}")["state"] == "frozen", description="the group to freeze")

    budget = service.get(f"budgets/{NAME}")
    assert (budget["group_by"], budget["group"], budget["group_count"]) == (["queue"], "queue=small", 3)
    assert [group["state"] for group in budget["groups"]] == ["frozen", "ok", "ok"]
    points = service.get(f"budgets/{NAME}/history", group="queue=small")["items"]
    assert sum(point["total"] or 0 for point in points) == HOUR
    assert service.http.get(f"/api/v1/budgets/{NAME}/history?group=other").status_code == 404
    assert 'burnwarden_budget_group_remaining_ratio{group="queue=small"' in service.get("/metrics")
    assert "queue=small, the worst of 3 groups" in service.run_cli("budgets").stdout
    assert "queue=large" in service.run_cli("budget", NAME).stdout

    page = open_page(f"{service.url}/budgets/{NAME}", TOKENS["read"])
    expect(page.locator("#burn-down h2")).to_have_text("Burn-down of queue=small")
    page.get_by_role("link", name="queue=large").click()
    expect(page.locator("#burn-down h2")).to_have_text("Burn-down of queue=large")
