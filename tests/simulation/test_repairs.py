"""Repairs in `explain`, in runbook tests and in `replay`."""

import json

import pytest
from click.testing import CliRunner

from burnwarden.cli.main import main
from burnwarden.domain.repairs.tasks import BUNDLED_TASK_NAMES
from burnwarden.domain.units import DAY
from tests.simulation.test_replay import build_lines
from tests.support.traces import T0

TASKS = [{"name": name, "type": "webhook", "url": "http://127.0.0.1:9/"} for name in BUNDLED_TASK_NAMES]
EXTENDED_RUNBOOK = """\
---
extends: xid-fallen-off-bus
tests:
  - {name: without a repair, labels: {alertname: GpuXid, node: a, xid: "79"}, expect: [cordon, drain, ticket]}
  - {name: with one, labels: {alertname: GpuXid, node: a, xid: "79"}, expect: [cordon, drain, ticket, repair]}
---
"""


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    def run_with_config(*arguments, exit_code=0, **config):
        (tmp_path / "burnwarden.yaml").write_text(json.dumps(config, default=str))
        monkeypatch.setenv("BURNWARDEN_CONFIG", str(tmp_path / "burnwarden.yaml"))
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run_with_config


def test_explain_lists_each_task_or_why_it_is_skipped(run_command):
    arguments = ("explain", "alertname=GpuXidFatal", "node=a", "xid=79")
    output = run_command(*arguments, tasks=TASKS)

    assert output.index("Task collect-logs") < output.index("Task reboot") < output.index("Task load-test")
    assert "no task named reboot is configured" in run_command(*arguments)


@pytest.mark.parametrize("tasks", [[], TASKS], ids=["no tasks", "all tasks"])
def test_runbook_tests_do_not_depend_on_the_configured_tasks(run_command, tmp_path, tasks):
    (directory := tmp_path / "runbooks").mkdir()
    (directory / "xid-fallen-off-bus.md").write_text(EXTENDED_RUNBOOK)

    run_command("check", runbooks={"dir": directory}, tasks=tasks)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("{do: repair, tasks: [reboot]}", "needs a cordon step"),
        ("{do: cordon}, {do: repair}", "needs its ladder"),
        ("{do: cordon}, {do: repair, tasks: [reboot, load-test]}", "part of every repair"),
        ("{do: cordon}, {do: repair, tasks: [reboot, reboot]}", "only once"),
    ],
)
def test_an_invalid_repair_step_is_rejected(run_command, tmp_path, steps, message):
    (directory := tmp_path / "runbooks").mkdir()
    (directory / "site.md").write_text(f"---\nmatch: '{{alertname=\"A\"}}'\nsteps: [{steps}]\n---\n")

    assert message in run_command("check", runbooks={"dir": directory}, exit_code=1)


def test_replay_shows_the_time_that_tasks_save(run_command, tmp_path):
    (file := tmp_path / "alerts.jsonl").write_text(
        "\n".join(build_lines([("a", T0, T0 + DAY)], "GpuXid", xid=79))
    )
    manual, automatic = (
        json.loads(run_command("replay", file, "--nodes", 40, "--json", tasks=tasks)) for tasks in ([], TASKS)
    )

    assert (manual["tasks"], manual["releases"], manual["node_days_lost"]) == (0, 1, 1.04)
    assert (automatic["tasks"], automatic["releases"]) == (3, 1)
    assert automatic["node_days_lost"] == automatic["node_days_lost_to_tasks"] == 0.02
