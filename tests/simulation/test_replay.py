"""Replay of files, through the command."""

import json
import random

import pytest
from click.testing import CliRunner
from pytest import approx

from burnwarden.cli.main import main
from burnwarden.domain.units import DAY, HOUR, MINUTE
from tests.support import traces
from tests.support.traces import T0
from tests.support.webhooks import as_resolved, build_alert, build_webhook

HOT, LOST = "GpuThermalHeadroomCritical", "GpuMissing"


def build_lines(faults, name=HOT, label="node", **labels):
    bodies = []
    for node, start, end in faults:
        firing = build_alert(name, starts_at=start, **{label: node} | labels)
        bodies += [build_webhook(firing)] + ([] if end is None else [build_webhook(as_resolved(firing, end))])
    return [json.dumps(body) for body in bodies]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.delenv("BURNWARDEN_CONFIG", raising=False)

    def run_replay(content, *args, code=0):
        file = tmp_path / "alerts.jsonl"
        file.write_bytes(content if isinstance(content, bytes) else "\n".join(content).encode())
        result = CliRunner().invoke(main, ["replay", str(file), *map(str, args)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run_replay


@pytest.fixture
def replay(run):
    return lambda content, *args, nodes=40: json.loads(run(content, "--nodes", nodes, "--json", *args))


@pytest.mark.parametrize(
    ("seed", "name", "label"), [(1, HOT, "Hostname"), (2, LOST, "node"), (3, "NodeFault", "hostname")]
)
def test_fault_time_is_independent_of_alert_name_and_order(replay, seed, name, label):
    faults = traces.generate_trace(seed)
    content = build_lines(faults, name, label)
    report = replay(content)
    assert report["faulty_node_days"] == round(traces.count_node_days(faults), 2)
    assert (report["peak_faulty_nodes"], report["fault_episodes"]) == (
        traces.find_peak(faults),
        traces.count_episodes(faults),
    )
    assert list(report["unmatched_alerts"]) == ([name] if name == "NodeFault" else [])
    assert report["cordons"] == report["releases"]
    assert report["peak_nodes_out"] <= 4
    if name == LOST:
        # A blocked hardware fault stays blocked after its alert has ended.
        assert (
            0 < report["faulty_node_days"] - report["node_days_lost_to_faults"] < report["node_days_blocked"]
        )
    elif report["cordons"]:
        assert report["node_days_lost_to_faults"] + report["node_days_blocked"] == approx(
            report["faulty_node_days"], abs=0.011
        )

    doubled = content * 2
    random.Random(seed).shuffle(doubled)
    assert replay(b"\xef\xbb\xbf" + "\r\n\r\n".join(doubled).encode()) == report
    assert replay([line for line in content if '"resolved"' in line]) == report


def test_a_resolution_ends_its_alert_even_if_their_starts_differ(replay):
    first, later = (build_alert(HOT, node="a", starts_at=T0 + days * DAY) for days in (0, 1))
    bodies = [
        build_webhook(first),
        build_webhook(as_resolved(later, T0 + 2 * DAY)),
        *map(json.loads, build_lines([("b", T0, T0 + 9 * DAY)])),
    ]
    report = replay(map(json.dumps, bodies))
    assert (report["faulty_node_days"], report["unresolved_alerts"], report["cordons"]) == (11, 0, 2)


def test_only_this_clusters_real_alerts_are_fault_time(replay, tmp_path):
    (config := tmp_path / "c.yaml").write_text("cluster: {value: here}\ndry_run: true")
    day = (T0, T0 + DAY)
    content = [
        *build_lines([("a.example.net", *day)]),
        *build_lines([("a", *day)], LOST, "Hostname"),
        *build_lines([("b", *day)], cluster="there"),
        *build_lines([("c", *day)], burnwarden_drill="run-1"),
        *build_lines([("d", *day)], "Watchdog"),
        *build_lines([("web:80", *day)], "SiteDown", "instance"),
        *build_lines([("e", T0 + DAY / 2, None)]),
    ]
    report = replay(content, "--config", config)
    assert (report["faulty_node_days"], report["cordons"], report["unresolved_alerts"]) == (1.5, 2, 1)
    assert report["node_days_lost_to_faults"] == 1.5


def test_soaks_double_and_a_lemon_waits_for_its_repair(replay):
    content = build_lines([("a", T0 + n * DAY, T0 + n * DAY + 6 * HOUR) for n in range(3)])
    report = replay(content, "--repair-after", "2d", "--steps")
    assert (report["cordons"], report["releases"], report["lemon_nodes"]) == (3, 3, ["a"])
    assert report["node_days_lost_to_faults"] == 0.75
    # 30 minutes, an hour and two hours; then 30 minutes after the repair.
    assert report["node_days_lost_to_soak"] == round(4 / 24, 2)
    assert report["node_days_lost_to_lemons"] == round(2 - 2 / 24, 2)
    assert [step["action"] for step in report["steps"][:5]] == [
        "cordon",
        "drain",
        "page",
        "ticket",
        "uncordon",
    ]
    assert any("2d after its last alert" in line for line in report["assumptions"])
    assert replay(content, "--repair-after", "never")["releases"] == 2


def test_hardware_release_waits_for_approval_and_corruption_for_load_test(replay):
    content = build_lines([("a", T0, T0 + HOUR)], "GpuSilentDataCorruption")
    report = replay(content, "--approve-after", "1d30m")
    assert (report["releases"], report["node_days_lost_to_approval"]) == (1, 1)
    assert replay(content, "--approve-after", "never")["releases"] == 0


def test_comparison_shows_cordons_blocked_by_tighter_guards(run, replay):
    content = build_lines([(f"n{n}", T0 + n * HOUR, T0 + (n + 1) * 100 * DAY) for n in range(3)], LOST)
    report = replay(content, "--guard", "max_out=2", "--guard", "max_new=100%")
    assert (
        report["blocked_cordons"],
        report["proposed"]["blocked_cordons"],
        report["difference"]["cordons"],
    ) == (0, 1, 0)
    assert report["difference"]["node_days_blocked"] == approx(100, abs=0.1)
    assert report["proposed"]["blocked_reasons"] == {
        "the fleet may have at most 2 of its 40 GPU nodes out": 1
    }
    on_node = [(c["change"], c["action"]) for c in report["changes"] if c["subject"] == "n2"]
    assert {("-", "cordon"), ("+", "block"), ("+", "cordon"), ("+", "drain")} <= set(on_node)
    assert "| Cordons blocked | 0 | 1 | " in run(
        content, "--nodes", 40, "--guard", "max_out=2", "--format", "markdown"
    )
    assert "Steps that differ\nNone." in run(content, "--nodes", 40, "--guard", "max_out=50%")


def test_a_comparison_shows_what_a_new_runbook_would_do(replay, tmp_path):
    (directory := tmp_path / "runbooks").mkdir()
    (directory / "fan.md").write_text(
        "---\ntitle: Fan\nmatch: '{alertname=\"FanFailed\"}'\nfault: {cause: fan}\n"
        "steps: [{do: cordon, after: 10m, approval: true}]\n---\nReplace it.\n"
    )
    (config := tmp_path / "new.yaml").write_text("runbooks: {dir: runbooks}")
    content = build_lines([("a", T0, T0 + DAY), ("b", T0, T0 + 5 * MINUTE)], "FanFailed")
    report = replay(content, "--runbooks", directory)
    assert (report["cordons"], report["proposed"]["cordons"]) == (0, 1)
    assert report["proposed"]["node_days_lost_to_faults"] == round(1 - 70 / 1440, 2)
    assert replay(content, "--against", config) == report


def test_replay_aggregates_storm_like_service(replay):
    report = replay(build_lines([(f"n{n}", T0, T0 + HOUR) for n in range(200)]), nodes=400)
    assert (report["incidents"], report["blocked_cordons"], report["peak_nodes_out"]) == (200, 180, 30)
    assert report["pages"] <= 3


def test_a_period_and_a_saved_file_give_the_same_alerts(replay, tmp_path):
    saved, period = tmp_path / "saved.jsonl", ("--since", "2022-01-20", "--until", "2022-01-22")
    report = replay(build_lines([("a", T0, T0 + 13 * DAY), ("b", T0, T0 + DAY)]), *period, "--save", saved)
    assert report["faulty_node_days"] == 1
    assert replay(saved.read_bytes(), *period) == report


VALID_LINES = build_lines([("a", T0, T0 + DAY), ("b", T0, T0 + DAY)])


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (
            [VALID_LINES[0], "", VALID_LINES[1][:50]],
            "alerts.jsonl:3: this is not an Alertmanager webhook body",
        ),
        ([json.dumps(json.loads(VALID_LINES[0]), indent=2)], "one whole body on each line"),
        ([f"[{VALID_LINES[0]}]"], "jq -c '.[]'"),
        (VALID_LINES[0].encode("utf-16"), "save the file as UTF-8"),
        (['{"alerts": [{"labels": {"node": "a"}, "startsAt": "yesterday"}]}'], "no `startsAt`"),
        ([], "no alert to replay"),
        (VALID_LINES, "the alerts name 2 nodes, which is more than --nodes 1"),
    ],
)
def test_invalid_replay_file_is_rejected_with_cause(run, content, expected_text):
    assert expected_text in run(content, "--nodes", 1, code=1)


def test_a_file_needs_the_size_of_its_fleet(run):
    assert "--nodes" in run(VALID_LINES, code=2)
