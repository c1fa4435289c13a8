"""Jobs, the scorecard, exports and replay, through the API and the commands of a running service."""

import csv
import io
import json
import time
from collections import defaultdict

import pytest
from markdown_it import MarkdownIt
from pytest import approx

from burnwarden.domain.units import HOUR
from tests.e2e.actions import list_actions, wait_for_actions
from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert
from tests.support.waiting import wait_until
from tests.support.webhooks import to_rfc3339

POOL, JOB = "=pool|<b>", "@all [x](y)"
FORMS = ("csv", "markdown", "table")


@pytest.fixture
def harness(start, kubernetes):
    kubernetes.add_nodes(10, labels={"pool": "h100"})
    facility = [{"name": "pue", "title": "=PUE <b>", "query": "vector(1.25)"}]
    config = {"nodes": {"pool_label": "pool"}, "scorecard": {"facility": facility}}
    config["guards"] = {"max_out": 3, "max_new": "100%"}
    harness = start(ServiceHarness(kubernetes, monitored=True, kubernetes=kubernetes.config, **config))
    wait_until(lambda: harness.service.get("nodes")["total"] == 10)
    return harness


def parse_csv_rows(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "@"))]
    return rows


def parse_markdown_text(page):
    """Return the text lines of a Markdown page, and assert that none became an image or an HTML tag."""
    tokens = MarkdownIt("commonmark").enable("table").parse(page)
    lines = [token.children for token in tokens if token.type == "inline"]
    assert not {part.type for line in lines for part in line} & {"html_inline", "image"}
    return ["".join(part.content for part in line) for line in lines]


def test_a_reported_failure_reaches_the_scorecard_the_outages_and_the_postmortem(harness):
    service, now = harness.service, int(time.time())
    annotations = {"summary": "<img src=x> fell off"}
    firing = build_xid_79_alert("gpu-0001", starts_at=now - 60, UUID="=GPU-1", annotations=annotations)
    incident = harness.cordon_by_alert(firing)["id"]
    report = ["job", "report", JOB, "--state", "FAILED", "--nodes", "gpu-[0000-0001]", "--gpus", "100"]
    report += ["--started", str(now - int(9 * HOUR)), "--ended", str(now), "--pool", POOL, "--mfu", "40%"]
    report += ["--queue", "1h", "--restart", "30m", "--checkpoint", "1h", "--lost", "30m"]
    for _ in range(2):
        assert (
            f"Run 1 of {JOB}: infra. A job-killing xid fault on gpu-0001"
            in service.run_cli(*report, role="jobs").stdout
        )
    assert service.run_cli("job", "list", "--node", "gpu-0000", role="read").stdout.count(JOB) == 1

    card = json.loads(service.run_cli("scorecard", "--format", "json", role="read").stdout)
    assert card["workload"]["figures"]["ettr"]["value"] == approx(0.7)
    assert card["facility"]["figures"]["pue"]["value"] == 1.25
    csv_text, page, table = (
        service.run_cli("scorecard", "--pool", POOL, "--format", form).stdout for form in FORMS
    )
    cells = {row["name"]: row for row in parse_csv_rows(csv_text)}
    assert (cells["useful_gpu_hours"]["value"], cells["pue"]["pool"]) == ("280.0", f"'{POOL}")
    assert {"70.00%", "=PUE <b>"} <= set(parse_markdown_text(page))
    assert "70.00%" in table

    csv_text, page, table = (
        service.run_cli("outages", "gpu-0001", "--format", form).stdout for form in FORMS
    )
    (row,) = parse_csv_rows(csv_text)
    assert (row["incident"], row["pool"], row["returned_at"]) == (str(incident), "h100", "")
    assert all("=GPU-1" in text for text in (row["alerts"], " ".join(parse_markdown_text(page)), table))
    assert json.loads(service.run_cli("outages", "gpu-0000", "--json").stdout)["total"] == 0

    draft = parse_markdown_text(service.run_cli("postmortem", str(incident), role="read").stdout)
    assert {JOB, annotations["summary"], "Runs of jobs that it stopped: 1", "Root cause"} <= set(draft)

    correction = ("job", "correct", "1", "user", "--reason", "a bad launch script")
    assert service.run_cli(*correction, role="jobs", check=False).returncode
    service.run_cli(*correction)
    assert (
        "a bad launch script (corrected by admin; it was infra" in service.run_cli("job", "show", "1").stdout
    )
    assert service.get("scorecard")["workload"]["figures"]["job_success"]["value"] == 1

    valid_report = {"job": "j", "state": "failed", "started_at": to_rfc3339(now - 60), "nodes": ["gpu-0002"]}
    for invalid_fields, expected_text in [
        ({"state": "RUNNING"}, "not how a run ends"),
        ({"nodes": ["cpu-1"]}, "only GPU jobs"),
        ({"nodes": ["gpu[1-999999999]"]}, "at most 20,000"),
        ({"lost_seconds": HOUR}, "count each second once"),
    ]:
        response = service.http.post("/api/v1/jobs", json=valid_report | invalid_fields)
        assert (response.status_code, expected_text in response.text) == (400, True), response.text
    assert service.get("jobs")["total"] == 1


def test_replay_takes_the_actions_that_the_service_took(harness):
    service, (lemon, first, second, held, late) = harness.service, (f"gpu-{n:04}" for n in range(5))
    for node in (lemon, first, second, held):
        harness.set_gpu_temperatures(node, *[60] * 8)

    def cordon_and_drain(node, **labels):
        harness.service.send(firing := build_thermal_alert(node, **labels))
        harness.wait_for_incident(node, lambda incident: incident["cordon"]["drain"]["state"] == "done")
        return firing

    def resolve_and_wait(firing):
        harness.resolve(firing)
        harness.wait_for_close(firing["labels"]["Hostname"])

    for strike in range(2):
        resolve_and_wait(cordon_and_drain(lemon, gpu=strike))
    harness.resolve(cordon_and_drain(lemon))
    out = cordon_and_drain(first), cordon_and_drain(second)
    for node in (held, late):
        service.send(build_thermal_alert(node))
        harness.wait_for_phase(node, "blocked")
    harness.resolve(build_thermal_alert(late))
    harness.wait_for_close(late)
    resolve_and_wait(out[0])
    harness.wait_for_incident(held, lambda incident: incident["cordon"]["drain"]["state"] == "done")
    harness.wait_for_incident(lemon, lambda incident: incident["asks"])
    wait_for_actions(service)

    report = json.loads(
        service.run_cli("replay", "--config", service.config_file, "--steps", "--json").stdout
    )
    assert (report["blocked_cordons"], report["lemon_nodes"], report["cordons"], report["releases"]) == (
        2,
        [lemon],
        6,
        3,
    )
    assert (report["pages"], report["tickets"]) == (len(harness.pager.pages), len(harness.tracker.tickets))
    subjects = {incident["id"]: incident["subject"] for incident in service.list_items("incidents")}
    live, replayed, kinds = defaultdict(list), defaultdict(list), ("cordon", "drain", "uncordon")
    for action in list_actions(service, state="done"):
        live[subjects[action["incident"]]] += [action["kind"]] * (action["kind"] in kinds)
    for step in report["steps"]:
        replayed[step["subject"]] += [step["action"]] * (step["action"] in kinds)
    assert replayed == live
