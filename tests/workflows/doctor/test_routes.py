"""The doctor on a real Alertmanager."""

import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from burnwarden.domain.alertmanager_config import AlertmanagerConfig
from tests.support.alertmanager import Alertmanager, run_amtool
from tests.support.programs import ROOT
from tests.workflows.doctor.helpers import DoctorReport


def read_documented_config():
    """Return the manual's Alertmanager configuration, with its pager URL on loopback."""
    text = re.search(
        r'title="alertmanager.yml"\n(.*?)```', (ROOT / "docs/monitoring-setup.md").read_text(), re.DOTALL
    )[1]
    config = yaml.safe_load(text)
    config["receivers"][0]["webhook_configs"][0]["http_config"]["authorization"] = {"credentials": "secret"}
    config["receivers"][1]["pagerduty_configs"][0]["url"] = "http://127.0.0.1:1"
    return config


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared(Alertmanager(read_documented_config()))


def run_doctor(server, config):
    server.reload(config)
    return DoctorReport(alertmanager={"urls": [server.url]})


def get_webhook(config):
    return config["receivers"][0]["webhook_configs"][0]


def post_elsewhere(config):
    """Change the receiver's URL and its name, because newer Alertmanagers hide the URL."""
    get_webhook(config)["url"] = "http://127.0.0.1:1/other"
    config.update(json.loads(json.dumps(config).replace('"burnwarden"', '"other"')))


def test_the_documented_routes_pass(server):
    report = run_doctor(server, read_documented_config())
    assert (report.exit_code, report.list_problems("alertmanager")) == (0, [])
    assert report.get_messages("ok", "drill route")
    is_url_visible = (
        get_webhook(read_documented_config())["url"]
        in server.request("GET", "/api/v2/status")["config"]["original"]
    )
    assert ("address is hidden" in report.get_messages("ok", "receiver")) != is_url_visible


def test_forwarded_pages_need_a_receiver_other_than_burnwarden(server):
    config = read_documented_config()
    destinations = [{"name": "routed", "type": "alertmanager", "urls": [server.url]}]
    settings = {"alertmanager": {"urls": [server.url]}, "destinations": destinations}
    server.reload(config)
    assert "only Burnwarden" in DoctorReport(**settings).get_messages("failed", "forwarded pages")

    config["route"]["routes"].insert(0, {"matchers": ['burnwarden_notification!=""'], "receiver": "oncall"})
    server.reload(config)
    assert "oncall" in DoctorReport(**settings).get_messages("ok", "forwarded pages")


@pytest.mark.parametrize(
    ("sabotage", "state", "check", "expected_text"),
    [
        (post_elsewhere, "failed", "receiver", "no receiver posts"),
        (lambda c: get_webhook(c).pop("http_config"), "failed", "receiver", "no token"),
        (lambda c: get_webhook(c).update(send_resolved=False), "failed", "receiver", "send_resolved"),
        (lambda c: get_webhook(c).update(max_alerts=10), "warning", "receiver", "max_alerts"),
        (lambda c: c["route"].update(group_wait="5m"), "warning", "routes", "up to 5m"),
        (
            lambda c: c["route"]["routes"].append(
                {"match_re": {"alertname": "GpuTherm.*"}, "receiver": "oncall"}
            ),
            "failed",
            "routes",
            "never reach Burnwarden: GpuThermalHeadroomCritical ",
        ),
        (lambda c: c["route"]["routes"].pop(0), "failed", "drill route", "also go to oncall"),
        (
            lambda c: c["route"]["routes"][0].update({"continue": True}),
            "failed",
            "drill route",
            "also go to oncall",
        ),
        (lambda c: c["route"]["routes"].pop(1), "warning", "own alerts", 'burnwarden_self="true"'),
        (
            lambda c: c.update(
                inhibit_rules=[
                    {
                        "source_match": {"severity": "critical"},
                        "target_matchers": ["severity=warning"],
                        "equal": ["node"],
                    }
                ]
            ),
            "warning",
            "drill route",
            "inhibit a real",
        ),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_each_broken_route_gives_one_finding_with_suggested_fix(
    server, sabotage, state, check, expected_text
):
    sabotage(config := read_documented_config())
    report = run_doctor(server, config)
    assert report.list_problems("alertmanager") == [(state, check)]
    assert expected_text in report.get_messages(state, check)
    assert report.exit_code == (state == "failed")


def test_a_silence_on_a_gate_is_named(server):
    silence = server.add_silence(alertname="GpuMissing")
    report = run_doctor(server, read_documented_config())
    server.delete_silence(silence)
    assert f"silence expire {silence}" in report.get_messages("warning", "silences")


def test_a_peer_that_is_down_fails_and_the_other_is_still_checked(server):
    server.reload(read_documented_config())
    report = DoctorReport(alertmanager={"urls": ["http://127.0.0.1:1", server.url]})
    assert (report.list_problems("alertmanager 1"), report.list_problems("alertmanager 2")) == (
        [("failed", "server")],
        [],
    )
    assert report.get_messages("ok", "routes")


def _build_route_strategy(children):
    optional = {"receiver": st.sampled_from("xyz"), "continue": st.booleans(), "routes": children}
    conditions = st.sampled_from(
        [
            {},
            {"match": {"a": "1"}},
            {"match_re": {"b": r"\d|"}},
            {"matchers": ["a!=2", 'c=~".*"']},
            {"matchers": ["c=1"]},
        ]
    )
    route = st.builds(lambda a, b: a | b, conditions, st.fixed_dictionaries({}, optional=optional))
    return st.lists(route, min_size=1, max_size=3)


@settings(max_examples=30)
@given(
    st.recursive(st.just([]), _build_route_strategy, max_leaves=8),
    st.dictionaries(st.sampled_from("abc"), st.sampled_from("12x"), min_size=1),
)
def test_routing_agrees_with_amtool(tmp_path_factory, routes, labels):
    config = {
        "route": {"receiver": "root", "routes": routes},
        "receivers": [{"name": n} for n in ("root", *"xyz")],
    }
    file = tmp_path_factory.mktemp("routes") / "alertmanager.yml"
    file.write_text(text := yaml.safe_dump(config))
    amtool_result = run_amtool(
        "config", "routes", "test", f"--config.file={file}", *(f"{k}={v}" for k, v in labels.items())
    )
    assert (
        ",".join(route.receiver for route in AlertmanagerConfig(text).match_routes(labels))
        == amtool_result.stdout.strip()
    )
