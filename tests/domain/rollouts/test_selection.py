"""Which nodes a rollout starts next, and how the guards treat its cordons."""

import pytest

from burnwarden.domain.budgets.status import Budget, Objective, WindowTotals
from burnwarden.domain.incidents.context import DecisionContext, FleetControls, NotificationRoutes
from burnwarden.domain.incidents.model import KILLS_JOBS_URGENCY, ROLLOUT_URGENCY
from burnwarden.domain.nodes.admissions import plan_admissions
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.nodes.guards import CordonRequest, GuardUsage, compute_capacities
from burnwarden.domain.policy import Guards, Policy, PoolLimits
from burnwarden.domain.rollouts.model import Rollout
from burnwarden.domain.rollouts.planner import Batch
from burnwarden.domain.rollouts.selection import RemainingBudget, compute_remaining_budget, select_nodes
from burnwarden.domain.units import DAY, HOUR, Share

NAMES = "abcdefghijklmnopqrst"


def build_context(max_out="8", pools=None, **options_by_node):
    """Twenty nodes with one-letter names. `a` to `d` are in the pool `small`."""
    nodes = [
        Node(
            name,
            gpus=8,
            labels={"nvidia.com/gpu.product": "small" if name < "e" else "large"},
            **options_by_node.get(name, {}),
        )
        for name in NAMES
    ]
    return DecisionContext(
        now=0,
        policy=Policy(guards=Guards(max_out=Share(max_out), max_new=Share("1"), pools=pools or {})),
        runbooks=None,
        routes=NotificationRoutes(),
        fleet=Fleet(nodes, synced=True),
        controls=FleetControls(),
        can_verify=False,
    )


def select_next(batches, context=None, *, max_unavailable=4, passed=1, active="", remaining_budget=None):
    """`batches` is a string such as "a bc", with one word for each batch."""
    context = context or build_context()
    rollout = Rollout(
        task="firmware",
        reason="",
        by="",
        hostlist="",
        scope="",
        started_at=0,
        max_unavailable=max_unavailable,
        node_counts={"passed": passed, "active": len(active)},
    )
    return select_nodes(
        rollout,
        [Batch(tuple(word)) for word in batches.split()],
        context,
        pending_nodes=set(batches),
        nodes_with_cordons=set(active),
        capacities=compute_capacities(context.fleet, context.policy, GuardUsage(set(active), ())),
        remaining_budget=remaining_budget,
        node_seconds=HOUR,
    )


def test_it_starts_one_node_and_widens_once_one_has_passed():
    assert select_next("a b c d e", passed=0).start == ["a"]
    assert select_next("bc d", passed=0).start == ["b"]
    assert select_next("a b c d e").start == list("abcd")


def test_a_batch_waits_until_all_of_it_fits():
    assert select_next("abc", active="st").start == []
    assert select_next("abc", active="t").start == list("abc")


def test_a_batch_is_split_only_if_the_guards_will_not_fit_it():
    context = build_context("4", t={"ready": False})
    assert select_next("abc", context, active="s").start == []
    assert select_next("abc", context).start == list("ab")


@pytest.mark.parametrize(("max_out", "expected_count"), [("1", 1), ("2", 1), ("3", 2), ("4", 3), ("8", 6)])
def test_it_leaves_capacity_for_faults_and_ignores_max_new(max_out, expected_count):
    selection = select_next(" ".join(NAMES), build_context(max_out), max_unavailable=20)
    assert len(selection.start) == expected_count
    assert "guards.max_out" in selection.wait_reason


def test_a_full_pool_does_not_delay_another_pool():
    context = build_context(pools={"small": PoolLimits(max_out=Share("1"))})
    assert select_next("a b e f", context).start == list("aef")


def test_unavailable_nodes_are_passed_over_and_skipped_last():
    context = build_context(a={"cordoned": True, "cordoned_by": "kubectl"}, b={"ready": False})
    context.fleet.remove("c")
    first = select_next("a b c d", context)
    assert (first.start, first.skip) == (["d"], {})
    assert select_next("a b c", context, active="d").skip == {}
    assert select_next("a b c", context).skip == {
        "a": "kubectl has it cordoned",
        "b": "it is not ready",
        "c": "it is no longer a GPU node of the cluster",
    }


def test_it_waits_before_the_capacity_budget_would_be_overspent():
    selection = select_next("a b c", active="t", remaining_budget=RemainingBudget("capacity", 2.5 * 8 * HOUR))
    assert selection.start == ["a"] and "error budget of capacity" in selection.wait_reason
    overspent = select_next("a", remaining_budget=RemainingBudget("capacity", -1))
    assert (overspent.start, overspent.skip) == ([], {})


def test_the_remaining_budget_is_the_unspent_share_of_the_fleets_time_unless_it_is_unknown():
    budget = Budget(
        objective=Objective(name="capacity", target=0.98),
        reading=WindowTotals(start=0, until=10 * DAY, end=10 * DAY),
        spent=0.75,
        state="warning",
        stale_at=100,
    )
    assert compute_remaining_budget([budget], 160, now=0).gpu_seconds == pytest.approx(8 * DAY)
    assert compute_remaining_budget([budget], 160, now=100) is None


def test_admission_prefers_faults_and_does_not_page_for_a_blocked_rollout():
    requests = [CordonRequest(index, name, ROLLOUT_URGENCY) for index, name in enumerate("abcd")]
    plan = plan_admissions(requests, GuardUsage((), ()), build_context("4"))
    assert (plan.admitted_ids, plan.blocked_report, plan.has_blocked_cordons) == ({0, 1, 2}, None, False)
    fault = CordonRequest(9, "t", KILLS_JOBS_URGENCY)
    assert plan_admissions([fault], GuardUsage("abc", ()), build_context("4")).admitted_ids == {9}
    assert plan_admissions([*requests, fault], GuardUsage((), ()), build_context("4")).admitted_ids == {
        0,
        1,
        9,
    }
