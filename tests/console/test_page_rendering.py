"""Every console page, with the demo's weeks of history."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.accessibility import check_keyboard_access, list_serious_violations
from tests.support.demo import Demo

PHONE = {"width": 360, "height": 740}
_PAINTED = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 == 0 && data[at + 3] == 255 && red > 200 && data[at + 2] < 90);
}"""


@pytest.fixture(scope="module")
def demo(start_shared):
    running = start_shared(Demo())
    running.http.headers["Authorization"] = f"Bearer {running.get_token().token.get_value()}"
    return running


def open_demo_page(demo, open_page, path, **options):
    """Follow a link to `path` while signed out, sign in, and arrive at `path`."""
    return open_page(f"{demo.url}/{path}", demo.get_token().token.get_value(), **options)


def test_every_page_fits_a_phone_works_by_keyboard_and_passes_axe(demo, open_page):
    page = open_page(f"{demo.url}/login", viewport=PHONE)
    assert list_serious_violations(page) == []
    page.goto(demo.get_sign_in_link())
    page.wait_for_url(f"{demo.url}/")
    paths = ["", "incidents?show=attention", "fleet", "budgets", "drills", "scorecard"]
    node_with_most_strikes = max(
        demo.get("nodes", state="cordoned")["items"], key=lambda node: node["strikes"]
    )
    paths += [f"nodes/{node_with_most_strikes['name']}", "maintenance", "rollouts", "audit"]
    rollout = {"nodes": "sim-r01-n[01-02]", "task": "load-test", "max_unavailable": 1, "reason": "firmware"}
    paths.append(f"rollouts/{demo.request('POST', '/api/v1/rollouts', json=rollout)['id']}")
    for path in paths:
        assert page.goto(f"{demo.url}/{path}").ok, path
        expect(page.locator(".banner.demo")).to_contain_text("simulated")
        assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["width"], path
        ids = page.locator("[id]").evaluate_all("all => all.map(each => each.id)")
        assert len(ids) == len(set(ids)), path  # a refresh matches elements by id
        check_keyboard_access(page)
        assert list_serious_violations(page) == [], path
        if not path:  # the overview has every colour of text
            page.emulate_media(color_scheme="dark")
            assert list_serious_violations(page, "color-contrast") == []
            page.emulate_media(color_scheme="light")
        links = page.locator("main a[href]").evaluate_all("all => all.map(a => a.pathname.slice(1))")
        for kind in ("incidents/", "budgets/", "drill-runs/"):
            if not any(path.startswith(kind) for path in paths):
                paths += [link for link in links if link.startswith(kind)][:1]
    assert len(paths) == 14


def test_link_to_a_drill_run_survives_sign_in_and_skipped_hops_read_not_tested(demo, open_page):
    run_id = demo.get("drill-runs", drill="budget-burn", state="passed")["items"][0]["id"]
    page = open_demo_page(demo, open_page, f"drill-runs/{run_id}")
    expect(page.locator(".head")).to_contain_text("2 hops not tested")
    expect(page.locator("#hop-admission .badge")).to_have_text("Not tested")
    expect(page.locator("#hop-freeze .badge")).to_have_text("Passed")
    page.locator(".crumbs").get_by_role("link", name="Drills").click()
    expect(page.locator("#drill-budget-burn .badge")).not_to_have_text("Proven")
    expect(page.locator(f"#result-{run_id} .badge")).to_have_text("Partly tested")


def test_every_stored_incident_budget_and_drill_run_has_a_page(demo):
    token = demo.get_token().token.get_value()
    demo.http.post("/login", data={"token": token})
    for kind, key in (("incidents", "id"), ("budgets", "name"), ("drill-runs", "id")):
        listed = demo.get(kind, limit=1000)
        responses = {item[key]: demo.http.get(f"/{kind}/{item[key]}") for item in listed["items"]}
        assert (
            responses and [name for name, response in responses.items() if response.status_code != 200] == []
        ), kind


def test_the_burn_down_and_the_waterfall_are_drawn_and_the_theme_is_kept(demo, open_page):
    page = open_demo_page(demo, open_page, "budgets/gpu-allocatable", color_scheme="light")
    chart = json.loads(page.locator("#chart").get_attribute("data-chart"))
    assert len(chart["incidents"]) == page.locator("#marks li").count() > 0
    assert len(chart["freezes"]) == page.locator("#freezes li").count() > 0
    assert page.locator("#chart canvas").evaluate(_PAINTED)
    page.locator("#chart").hover()
    expect(page.locator(".tip")).to_contain_text("% left")

    budgets = demo.get("budgets")["items"]
    slow_burn = min((item for item in budgets if item["burn_rate"]), key=lambda item: item["burn_rate"])
    page.goto(f"{demo.url}/budgets/{slow_burn['name']}")
    expect(page.locator("#stats")).to_contain_text("spends it in one window")  # and not a forecast

    page.get_by_role("button", name="Switch between light and dark").click()
    page.goto(f"{demo.url}/drill-runs/1")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    starts = page.locator(".span rect").evaluate_all("all => all.map(bar => bar.getBBox().x)")
    assert starts == sorted(starts) and starts[-1] > starts[0]

    page.get_by_role("button", name="Run now").click()
    page.get_by_role("dialog").get_by_role("button", name="Run now").click()
    expect(page.locator(".head")).to_contain_text("Started by admin")


def test_scorecard_shows_changes_on_a_phone_downloads_as_plain_markdown_and_survives_back(demo, open_page):
    page = open_demo_page(demo, open_page, "scorecard?days=7", viewport=PHONE)
    expect(page.locator("#fleet .narrow").first).to_be_visible()
    expect(page.locator("#fleet .narrow").first).to_contain_text("Change: ")
    with page.expect_download() as download:
        page.get_by_role("link", name="Markdown").click()
    assert [line for line in download.value.path().read_text().splitlines() if "\\" in line] == []

    page.get_by_label("Pool").select_option(index=1)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("h1")).to_contain_text("Scorecard of ")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Scorecard")
    expect(page.get_by_label("Pool")).to_have_value("")
