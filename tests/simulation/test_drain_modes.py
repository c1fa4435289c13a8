"""The comparison of drain modes, through the `replay` command."""

import json

from click.testing import CliRunner
from pytest import approx

from burnwarden.cli.main import main
from burnwarden.domain.units import DAY, HOUR
from burnwarden.simulation.replay.drain_modes import JobProfile, ReplayedDrain, compare_modes
from tests.simulation.test_replay import LOST, build_lines
from tests.support.traces import T0

JOB = JobProfile(gpus=100, duration=10 * HOUR, checkpoint_interval=2 * HOUR, checkpoint_time=360)


def test_expected_totals_of_one_long_cordon():
    totals = compare_modes([ReplayedDrain(DAY, 4 * HOUR, False)], JOB, approval_seconds=HOUR)
    assert (totals["evict"].lost_gpu_hours, totals["evict"].waiting_node_hours) == (100, 0)
    wait = totals["wait"]
    assert (wait.lost_gpu_hours, wait.missed_deadlines, wait.waiting_node_hours) == (50, 0.6, 3.75)
    assert (totals["checkpoint"].lost_gpu_hours, totals["checkpoint"].checkpoint_gpu_hours) == (0, 10)


def test_release_before_the_deadline_costs_a_waiting_drain_nothing():
    wait = compare_modes([ReplayedDrain(HOUR, 4 * HOUR, False)], JOB, HOUR)["wait"]
    assert (wait.evictions, wait.lost_gpu_hours, wait.missed_deadlines) == (0, 0, 0)


def test_suspected_corruption_gets_no_checkpoint():
    totals = compare_modes([ReplayedDrain(DAY, HOUR, True)], JOB, HOUR)
    assert totals["checkpoint"] == totals["wait"]


def test_command_compares_only_drains_of_running_jobs(tmp_path, monkeypatch):
    monkeypatch.delenv("BURNWARDEN_CONFIG", raising=False)
    lines = build_lines([("a", T0, T0 + DAY)]) + build_lines([("b", T0 + HOUR, T0 + DAY)], LOST)
    (file := tmp_path / "alerts.jsonl").write_text("\n".join(lines))
    arguments = ["replay", str(file), "--nodes", "40", "--drain-modes", "--job-gpus", "128"]

    modes = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).output)["drain_modes"]

    assert (modes["evict"]["evictions"], modes["evict"]["lost_gpu_hours"]) == (1, 64)
    assert modes["checkpoint"]["checkpoint_gpu_hours"] == approx(128 / 12, abs=0.01)
    assert "Drain modes" in CliRunner().invoke(main, arguments).output
