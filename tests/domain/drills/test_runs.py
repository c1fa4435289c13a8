"""Pure drill logic: run state transitions, served series, canary selection and the label check."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from burnwarden.config.slos import SloSettings, load_slos
from burnwarden.domain.drills import canaries, label_check, runs
from burnwarden.domain.drills.exposition import render_exposition
from burnwarden.domain.drills.runs import HopResult, Run, Signal
from burnwarden.domain.incidents.context import DecisionContext, DrillRun, FleetControls, NotificationRoutes
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import Policy
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.rules import Alert
from burnwarden.slo.signals import GATES, build_gate_signals, build_slo_signals
from burnwarden.slo.timing import Timing

HOT = Signal(metric="temp", labels={"node": "n", "burnwarden_drill": "r"}, first=None, then=95.0)
COOL = Signal(metric="temp", labels={"node": "n", "burnwarden_drill": "r-quiet"}, first=50.0, then=50.0)


def start_run(kind="gate", expect=("cordon", "page", "freeze")):
    run = Run(drill="d", kind=kind, by="me", label="r", started_at=0, deadline=1800, expect=expect)
    run.hops, run.signals = runs.build_hops(kind, expect, {}), [HOT, COOL]
    runs.start_run(run)
    return run


def pass_until(run, name, now=0):
    while run.hop.name != name:
        runs.record_hop_result(run, HopResult("passed", ""), now)


STEPS = st.sampled_from(["passed"] * 12 + ["waiting", "waiting", "skipped", "failed", "yielded", "killed"])


@given(st.sampled_from(["gate", "capacity"]), st.lists(st.tuples(STEPS, st.floats(0, 400)), max_size=40))
def test_run_always_cleans_up_and_ends_after_any_results_or_interruptions(kind, steps):
    run, now, has_error = start_run(kind), 0, False
    for step, pause in [*steps, *[("waiting", 400)] * len(run.hops)]:
        if run.hop is None:
            break
        now += pause
        if step == "killed":
            runs.interrupt_run(run, "killed", now)
        else:
            runs.record_hop_result(run, HopResult(step, "seen", "mend"), now)
        has_error |= step in ("failed", "yielded", "killed") or bool(run.broken_hop)
        if has_error:
            assert render_exposition([run], now) == ""
            assert run.to_drill_contexts()["r"].ended_at is not None
    failed = [hop.name for hop in run.hops if hop.state == "failed"]
    assert run.state == ("failed" if failed else "skipped" if has_error else "passed")
    assert run.broken_hop == next(iter(failed), "")
    assert all(hop.ended_at is not None for hop in run.hops if hop.name in ("release", "thaw", "cleanup"))


def test_hop_deadline_is_extended_by_rule_delay_up_to_run_deadline():
    run = start_run()
    pass_until(run, "alert")
    runs.record_hop_result(run, HopResult("waiting", "pending", extra=3600), 1799)
    assert run.hop.name == "alert"
    runs.record_hop_result(run, HopResult("waiting", "pending", extra=3600), 1800)
    assert (run.broken_hop, run.reason) == ("alert", "at the run's deadline of 30m, pending")


def test_firing_series_are_served_only_after_scrape_hop_passes():
    run = start_run()
    assert render_exposition([run], 1) == ""
    pass_until(run, "scrape")
    assert (
        render_exposition([run], 1) == '# TYPE temp gauge\ntemp{node="n",burnwarden_drill="r-quiet"} 50.0\n'
    )
    pass_until(run, "alert")
    assert 'burnwarden_drill="r"} 95.0' in render_exposition([run], 1)
    assert render_exposition([run], 1800) == ""  # even if no replica is left to end the run


def build_context(*nodes, policy=None, **controls):
    return DecisionContext(
        now=100,
        policy=policy or Policy(),
        runbooks=RunbookSet(),
        routes=NotificationRoutes(),
        fleet=Fleet(nodes, synced=True),
        controls=FleetControls(**controls),
        can_verify=True,
    )


HEALTHY_CANARY = Node("fit", gpus=8, allocatable_gpus=8, labels=canaries.CANARY)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"ready": False}, "is not ready"),
        ({"cordoned": True}, "is cordoned"),
        ({"allocatable_gpus": 7}, "offers 7 of its 8 GPUs"),
        ({"planned_work": "kured"}, "is under planned work"),
    ],
)
def test_only_healthy_canary_is_selected(fault, reason):
    unhealthy = structs.replace(HEALTHY_CANARY, name="a", **fault)
    assert (
        canaries.choose_canary([unhealthy], build_context(unhealthy), (), [])
        == f"no canary is usable: a {reason}"
    )
    assert (
        canaries.choose_canary([unhealthy, HEALTHY_CANARY], build_context(unhealthy, HEALTHY_CANARY), (), [])
        == HEALTHY_CANARY
    )


def test_canary_selection_rotates_and_excludes_unlabelled_busy_and_control_plane_nodes():
    other = structs.replace(HEALTHY_CANARY, name="other")
    context = build_context(
        HEALTHY_CANARY,
        other,
        Node("plain", gpus=8),
        structs.replace(HEALTHY_CANARY, name="boss", control_plane=True),
    )
    nodes = canaries.list_labelled_nodes(context.fleet, {})
    assert {node.name for node in nodes} == {"fit", "other"}
    context.drills = {"r": DrillRun(subject="fit", started_at=1)}
    assert canaries.choose_canary(nodes, context, (), []) == other
    assert canaries.choose_canary(nodes, context, {"other"}, []) == HEALTHY_CANARY


def test_drill_is_skipped_in_dry_run_or_with_blocked_cordons():
    assert canaries.find_skip_reason(build_context(), storm=False) == ""
    assert "dry run" in canaries.find_skip_reason(build_context(policy=Policy(dry_run=True)), storm=False)
    assert "blocking" in canaries.find_skip_reason(build_context(has_blocked_cordons=True), storm=False)


def test_ratio_check_distinguishes_one_canary_in_ten_thousand_nodes():
    fleet = Fleet(structs.replace(HEALTHY_CANARY, name=f"n{index}") for index in range(10_000))
    ratio = canaries.Allocatable(fleet, "n0")
    assert ratio.find_matching_value([0.9999], [0], out=True) == (0.9999, 0)
    assert ratio.find_matching_value([1.0, 0.9998], [0], out=True) is None


@pytest.mark.parametrize(
    ("query", "leaks_it"),
    [
        ("temp > 80", False),
        ("max by (node) (temp) > 80", True),
        ("max by (node, burnwarden_drill) (max_over_time(temp[5m])) > 80", False),
        ("max without (gpu) (temp) > 80", False),
        ("count(temp > 80)", True),
        ("topk(3, temp)", False),
        ('max(temp{burnwarden_drill=""})', False),
        ('max(temp{job="dcgm"})', False),
        ('max(temp{node=~".+"})', True),
        ("temp > on (node) limit", True),
        ("temp > on (node) group_left limit", False),
        ("limit < on (node) group_right temp", False),
        ("temp > 80 and on (node) up", False),
        ("absent(temp)", False),
        ("hottest > 80", True),
        ('hottest{burnwarden_drill=""} > 80', True),
        ('max(warm{burnwarden_drill=""})', False),
        ("max(temperature)", False),
        ("temp >>> 80", False),
    ],
)
def test_label_check_finds_rules_that_drop_drill_label(query, leaks_it):
    rules = [
        label_check.RuleDefinition("Hot", query, alerting=True),
        label_check.RuleDefinition("hottest", "max(warm)", alerting=False),
        label_check.RuleDefinition("warm", "temp > 40", alerting=False),
    ]
    assert label_check.find_rules_dropping_label(rules, [HOT]) == ["Hot"] * leaks_it


def test_no_generated_rule_drops_drill_label():
    catalog = load_slos(SloSettings())
    generated = [rule for group in build_rule_groups(catalog, Timing()) for rule in group.rules]
    rules = [label_check.RuleDefinition(rule.name, rule.expr, isinstance(rule, Alert)) for rule in generated]
    served = [signal for gate in GATES for signal in build_gate_signals(gate, "n", "r")]
    served += [signal for slo in catalog.slos for signal in build_slo_signals(slo, Timing(), "r")]
    signals = [Signal(metric=item.metric, labels=item.labels, first=None, then=1) for item in served]
    assert label_check.find_rules_dropping_label(rules, signals) == []


def test_ratio_check_tolerates_other_node_changes_and_rejects_stuck_ratio():
    def build_ten_node_ratio(others_out):
        others = (
            Node(f"n{index}", gpus=8, allocatable_gpus=8, cordoned=index < others_out) for index in range(9)
        )
        return canaries.Allocatable(Fleet([Node("canary", gpus=8, allocatable_gpus=8), *others]), "canary")

    # Prometheus had not yet scraped another node's cordon, so the baseline has a spurious offset.
    run = Run(drill="d", kind="capacity", by="", label="", started_at=0, offsets=[0, 0.1])
    assert canaries.match_allocatable_ratio(run, [0.9], [build_ten_node_ratio(1)], out=True) == 0.9
    assert canaries.match_allocatable_ratio(run, [0.9], [build_ten_node_ratio(1)], out=False) is None
    assert canaries.match_allocatable_ratio(run, [1.0], [build_ten_node_ratio(0)], out=False) == 1.0
    # The ratio reflects the fleet at the previous scrape.
    assert canaries.match_allocatable_ratio(run, [0.7], [build_ten_node_ratio(5)], out=False) is None
    assert (
        canaries.match_allocatable_ratio(
            run, [0.7], [build_ten_node_ratio(3), build_ten_node_ratio(5)], out=False
        )
        == 0.7
    )
