"""`explain`, `runbooks`, and the runbooks' own cases."""

import json

import pytest
from click.testing import CliRunner

from burnwarden.cli.main import main
from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings, Settings
from burnwarden.simulation.runbook_tests import run_runbook_tests

CUSTOM_RUNBOOK = """\
---
match: '{alertname="GpuThermalHeadroomCritical"}'
steps:
  - {do: cordon, approval: true}
  - {do: notify, to: chat, after: 1h}
tests:
  - name: right
    labels: {alertname: GpuThermalHeadroomCritical, node: a}
    firing_for: 2h
    expect: [ticket, notify]
  - {name: wrong, labels: {alertname: GpuThermalHeadroomCritical, node: a}, expect: [cordon]}
  - {name: misspelt, labels: {alertname: GpuThermal}}
  - {name: taken, labels: {alertname: GpuMissing}}
  - {name: too wide, labels: {alertname: GpuThermalHeadroomCritical}, matches: false}
---
Ours.
"""


def run_cli(*args):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


def run_explain(*args):
    return json.loads(run_cli("explain", "--json", *args).stdout)


def list_planned_actions(report):
    return sorted((action["do"], action["target"]) for action in report["actions"] if not action["skipped"])


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.md").write_text(CUSTOM_RUNBOOK)
    destinations = [{"name": "chat", "type": "slack", "url": "http://127.0.0.1:1/hook"}]
    (tmp_path / "c.yaml").write_text(json.dumps({"runbooks": {"dir": "."}, "destinations": destinations}))
    return tmp_path / "c.yaml"


def test_every_bundled_runbook_that_acts_has_cases_and_they_pass():
    library = load_library(RunbookSettings(), ())
    outcomes = run_runbook_tests(library, Settings(dry_run=True))
    assert [outcome for outcome in outcomes if outcome.problem] == []
    assert {outcome.runbook for outcome in outcomes} == {r.name for r in library.runbooks if r.match}


def test_failing_case_reports_reason_and_overridden_bundled_case_is_skipped(config):
    outcomes = run_runbook_tests(load_library(RunbookSettings(dir=config.parent), ["chat"]), Settings())
    assert "gpu-thermal" not in {outcome.runbook for outcome in outcomes}
    problems = {outcome.case: outcome.problem for outcome in outcomes if outcome.problem}
    assert problems.pop("wrong").startswith("expected cordon, but got ticket; it waits for ")
    assert problems == {
        "misspelt": "no runbook matches these labels",
        "taken": "gpu-missing is chosen instead",
        "too wide": "this runbook matches, and should not",
    }


def test_explain_names_the_runbook_its_matcher_and_its_actions():
    report = run_explain("alertname=GpuThermalHeadroomCritical", "Hostname=gpu-7")
    assert (report["runbook"], report["why"]) == (
        "gpu-thermal",
        'the labels match {alertname="GpuThermalHeadroomCritical"}',
    )
    assert list_planned_actions(report) == [
        ("cordon", "gpu-7"),
        ("drain", "gpu-7"),
        ("page", "pager"),
        ("ticket", "tracker"),
    ]


@pytest.mark.parametrize(
    "circumstances", [("--node", "cpu"), ("--node", "unknown"), ("--guards", "full"), ("cluster=other",)]
)
def test_explain_shows_when_a_matching_alert_cordons_nothing(circumstances, monkeypatch):
    monkeypatch.setenv("BURNWARDEN_CLUSTER", "{value: ours}")
    report = run_explain("alertname=GpuXidFatal", "xid=79", "node=a", *circumstances)
    assert list_planned_actions(report) == [("page", "pager"), ("ticket", "tracker")]


def test_explain_suggests_a_runbook_or_a_node_label():
    assert "`extends: NAME`" in run_explain("alertname=OurGpuTooHot", "node=a")["notes"][-1]
    assert "`nodes.alert_labels`" in run_explain("alertname=GpuMissing", "machine=a")["notes"][-1]


def test_explain_says_that_a_tested_repair_needs_no_approval(monkeypatch):
    def get_release_text(*task_names):
        tasks = [{"name": name, "type": "webhook", "url": "http://127.0.0.1:1"} for name in task_names]
        monkeypatch.setenv("BURNWARDEN_TASKS", json.dumps(tasks))
        return run_explain("alertname=GpuUncorrectableEcc", "node=a")["release"]

    monkeypatch.setenv("BURNWARDEN_PROMETHEUS__URL", "http://127.0.0.1:1")
    assert get_release_text("gpu-reset", "load-test").startswith("after its repair, with a passed load test")
    assert get_release_text("gpu-reset").startswith("when its alerts have ended")
    assert get_release_text("load-test").startswith("when its alerts have ended")


def test_an_annotation_picks_the_text_and_never_the_action():
    report = run_explain(
        "alertname=Other", "severity=critical", "node=a", "--annotation", "runbook=gpu-thermal: hot"
    )
    assert (report["runbook"], report["texts"], list_planned_actions(report)) == (
        "default-page",
        ["gpu-thermal"],
        [("page", "pager")],
    )


def test_explain_follows_the_configuration_through_delays_and_approvals(config):
    output = run_cli(
        "explain", "--config", config, "alertname=GpuThermalHeadroomCritical", "node=a\x1b[2J"
    ).stdout
    assert "Passed over  gpu-thermal" in output
    assert "after 1h  notify  chat" in output
    assert "approval: Cordon a\\x1b[2J" in output


def test_runbooks_are_listed_and_shown(config):
    listed = json.loads(run_cli("runbooks", "--config", config, "--json").stdout)["items"]
    assert {"mine", "gpu-thermal"} < {runbook["name"] for runbook in listed}
    output = run_cli("runbooks", "--config", config, "mine").stdout
    assert "notify, to chat, after 1h of firing" in output
    assert output.endswith("\nOurs.\n")
    assert "did you mean 'gpu-thermal'" in run_cli("runbooks", "gpu-termal").stderr
