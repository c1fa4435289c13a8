"""`burnwarden demo`, as a newcomer runs it, on a machine that also has a real installation."""

import socket

import pytest

from tests.support.demo import Demo
from tests.support.processes import create_temporary_directory
from tests.support.programs import run_program
from tests.support.service import BURNWARDEN, clean_environment
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def demo(start_shared):
    real = create_temporary_directory("demo-real")
    environment = {
        "BURNWARDEN_CONFIG": real / "missing.yaml",
        "BURNWARDEN_DATABASE_URL": f"sqlite:///{real}/real.db",
        "BURNWARDEN_STATE_DIR": real,
        "BURNWARDEN_DRY_RUN": "true",
        "XDG_DATA_HOME": real,
    }
    demo = start_shared(Demo("--speed", 20, **environment))
    demo.real = real
    demo.exports = dict(item.split("=") for item in demo.wait_for_output(r"export (.*)")[1].split())
    demo.http.headers["Authorization"] = f"Bearer {demo.exports['BURNWARDEN_TOKEN']}"
    return demo


def run_cli(demo, *args):
    return run_program(*BURNWARDEN, *args, env=clean_environment(**demo.exports), check=False)


def test_demo_has_weeks_of_history(demo):
    assert demo.get("nodes")["total"] == 256
    assert demo.get("incidents", state="closed")["total"] > 100
    assert demo.get("nodes/sim-r14-n09")["strikes"] == 3
    assert {item["state"] for item in demo.get("drill-runs")["items"]} == {"passed", "failed", "skipped"}
    assert {item["kind"] for item in demo.get("freezes", active=False)["items"]} == {"budget", "manual"}
    assert [item["name"] for item in demo.get("budgets")["items"] if item["state"] == "unknown"] == []
    card = demo.get("scorecard")
    figures = [card["workload"]["figures"]["ettr"], card["fleet"]["figures"]["failures"]]
    assert all(figure["value"] and figure["previous"] for figure in figures)


def test_a_gpu_overheats_a_rack_trips_the_guard_and_a_budget_freezes(demo):
    demo.wait_for_output("cordon +sim-r12-n05 is out of service")
    demo.wait_for_output("release +sim-r12-n05 is back in service")
    (hot,) = demo.get("incidents", node="sim-r12-n05")["items"]
    lines = [line["text"] for line in demo.get(f"incidents/{hot['id']}")["timeline"]]
    assert any("the health query passes for all 8 GPUs" in line for line in lines)

    demo.wait_for_output("page +Faulty nodes are still in service, because their cordons are blocked")
    demo.wait_for_output("guard +The guard has tripped")
    demo.wait_for_output("freeze +training-platform may not change: SLO job-success")
    assert run_cli(demo, "may-deploy", "training-platform").returncode == 1


def test_a_lost_gpu_is_repaired_without_an_operator(demo):
    node = demo.wait_for_output(r"task +reboot starts on (\S+)")[1]
    (incident,) = wait_until(lambda: demo.get("incidents", node=node, state="closed")["items"])
    tasks = demo.get(f"incidents/{incident['id']}")["tasks"]
    assert [(task["task"], task["outcome"]) for task in tasks] == [
        (name, "succeeded") for name in ("collect-logs", "reboot", "load-test")
    ]
    assert not demo.get(f"nodes/{node}")["cordoned"]


def test_demo_drill_freezes_scope_and_lists_unproven_hops(demo):
    wait_until(lambda: not demo.get("incidents", kind="blocked", state="open")["items"])
    printed = wait_until(
        lambda: (result := run_cli(demo, "drill", "run", "budget-burn")).returncode != 3 and result
    )
    assert "the scope drill is frozen" in printed.stdout
    assert "in the group simulated" in printed.stdout
    assert printed.stdout.endswith("Passed. Not tested: isolation, route, admission, readmission.\n")


def test_demo_removes_its_state_and_does_not_touch_real_state(demo):
    assert list(demo.temporary.iterdir())
    assert demo.stop() == 0
    assert [*demo.temporary.iterdir(), *demo.real.iterdir()] == []
    assert '"level"' not in demo.read_log()  # no background task has logged a warning or an error


def test_a_port_that_is_taken_is_rejected():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_program(*BURNWARDEN, "demo", "--port", taken.getsockname()[1], check=False)
    assert result.returncode == 1 and "choose another with --port" in result.stderr
