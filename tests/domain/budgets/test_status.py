"""Budget arithmetic and freeze policy, without a database."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from burnwarden.domain.budgets.freezes import (
    Freeze,
    FreezeOverride,
    build_stale_decision,
    evaluate_policy,
    get_drill_scope,
    is_drill_scope,
)
from burnwarden.domain.budgets.ledger import Grid, IntervalCount, compute_history, find_gaps
from burnwarden.domain.budgets.spend import PoolTime, compute_charges
from burnwarden.domain.budgets.status import Objective, Percent, Thresholds, WindowTotals, evaluate_budget
from burnwarden.domain.units import DAY, HOUR

NOW = 100 * DAY
WINDOW_SECONDS = 28 * DAY
SLO = Objective(name="jobs", scope="platform", target=0.99)


def build_budget(bad, total=10_000, *, covered=WINDOW_SECONDS, age=0, before=None, recent=(), objective=SLO):
    reading = WindowTotals(
        start=NOW - WINDOW_SECONDS,
        until=NOW,
        end=NOW,
        good=total - bad,
        total=total,
        covered=covered,
        as_of=NOW - age,
    )
    return evaluate_budget(objective, reading, recent, before, Thresholds(), NOW)


@pytest.mark.parametrize(
    ("bad", "state", "ticket"),
    [
        (0, "ok", False),
        (74, "ok", False),
        (75, "warning", True),
        (99, "warning", True),
        (100, "frozen", True),
    ],
)
def test_budget_opens_ticket_at_75_percent_and_freezes_at_100_percent(bad, state, ticket):
    budget = build_budget(bad)
    assert (budget.state, budget.ticket) == (state, ticket)
    assert budget.remaining == pytest.approx(1 - bad / 100)


def test_freeze_thaws_at_90_percent_and_ticket_closes_with_hysteresis():
    frozen = build_budget(100)
    assert build_budget(91, before=frozen).state == "frozen"
    thawed = build_budget(90, before=frozen)
    assert thawed.state == "warning"
    assert build_budget(74, before=thawed).ticket
    assert not build_budget(69, before=thawed).ticket


def test_fewer_than_ten_bad_events_do_not_freeze():
    small_budget = build_budget(9, total=100)
    assert small_budget.state == "warning"
    assert "fewer than 10" in small_budget.reason
    assert build_budget(10, total=100).state == "frozen"


@pytest.mark.parametrize("consequence", ["page", "ticket", "none"])
def test_only_freeze_consequence_freezes(consequence):
    budget = build_budget(5000, objective=replace(SLO, consequence=consequence), before=build_budget(5000))
    assert budget.state == "warning"
    assert budget.ticket == (consequence != "none")


def test_short_coverage_freezes_only_if_whole_window_budget_is_spent():
    short_budget = build_budget(50, total=1000, covered=HOUR)
    assert (short_budget.remaining, short_budget.state, short_budget.ticket) == (-4, "unknown", False)
    assert build_budget(3000, total=10_000, covered=DAY).state == "frozen"


def test_no_events_is_unknown_and_never_a_full_budget():
    for covered in (0, WINDOW_SECONDS):
        budget = build_budget(0, total=0, covered=covered)
        assert (budget.state, budget.remaining) == ("unknown", None)


@given(st.integers(0, 10_000), st.booleans())
def test_stale_data_neither_starts_nor_ends_freeze(bad, was_frozen):
    budget = build_budget(bad, age=HOUR, before=build_budget(100 * was_frozen))
    assert budget.state == ("frozen" if was_frozen else "unknown")
    assert budget.ticket == was_frozen


@given(st.integers(0, 99), st.floats(0.01, 1))
def test_losing_good_data_starts_no_freeze(bad, kept):
    assert build_budget(bad, total=10_000 * kept, covered=WINDOW_SECONDS * kept).state != "frozen"


def test_short_good_coverage_after_outage_does_not_end_freeze():
    assert build_budget(0, total=50, covered=HOUR, before=build_budget(100)).state == "frozen"
    assert build_budget(0, total=5000, covered=WINDOW_SECONDS / 2, before=build_budget(100)).state == "ok"


def test_budget_becomes_unknown_without_sync():
    assert build_budget(0).get_state(NOW + 899) == "ok"
    assert build_budget(0).get_state(NOW + 900) == "unknown"
    assert "2h old" in build_budget(100).describe_state(NOW + 2 * HOUR)


def test_in_flight_writes_are_not_counted_as_bad():
    writes = replace(SLO, in_flight=1800)
    assert build_budget(200, recent=[IntervalCount(NOW - 300, NOW, 0, 200)], objective=writes).bad == 0
    old = build_budget(
        200,
        recent=[IntervalCount(NOW - 2400, NOW - 2100, 0, 200), IntervalCount(NOW - 300, NOW, 50, 50)],
        objective=writes,
    )
    assert (old.bad, old.state) == (200, "frozen")


def test_rolling_budget_that_burns_below_its_rate_has_no_exhaustion_forecast():
    budget = build_budget(95, recent=[IntervalCount(NOW - HOUR, NOW, 993, 1000)])
    assert (budget.burn_rate, budget.exhausted_in) == (pytest.approx(0.7), None)


def test_burn_rate_and_time_to_exhaustion_follow_the_last_hour():
    budget = build_budget(50, recent=[IntervalCount(NOW - HOUR, NOW, 90, 100)])
    assert budget.burn_rate == pytest.approx(10)
    assert budget.exhausted_in == pytest.approx(5 * HOUR)
    assert build_budget(50, recent=[IntervalCount(NOW - HOUR, NOW, 100, 100)]).exhausted_in is None


def test_thresholds_that_contradict_each_other_are_rejected():
    with pytest.raises(ValueError, match="below `freeze_at`"):
        Thresholds(thaw_at=Percent.parse("100%"))
    with pytest.raises(ValueError, match="such as 75%"):
        Percent.parse("0.75")


@given(st.sets(st.integers(0, 49)))
def test_gaps_and_counts_cover_the_window(present):
    counts = [IntervalCount(n * 300, n * 300 + 300, 1, 1) for n in sorted(present)]
    missing = {n for gap in find_gaps(counts, 0, 15_000) for n in range(gap.start // 300, gap.end // 300)}
    assert missing == set(range(50)) - present


def test_history_shows_failures_leaving_the_window():
    counts = [
        IntervalCount(0, 10, 98, 100),
        IntervalCount(10, 20, 100, 100),
        IntervalCount(20, 30, 100, 100),
    ]
    points = compute_history(counts, Grid(0, 10, 4), 0.99, lambda at: at - 20)
    assert [point.remaining for point in points] == [-1, 0, 1, None]


def test_pool_price_overrides_fleet_price():
    times = [PoolTime("xid", "h100", 1, 8 * HOUR), PoolTime("xid", "a100", 2, 2 * HOUR)]
    assert [(c.cordons, c.gpu_hours, c.cost) for c in compute_charges(times, 1, {"h100": 3})] == [(3, 10, 26)]
    assert compute_charges(times, None, {})[0].cost is None


def build_freeze(freeze_id, kind):
    return Freeze(
        id=freeze_id, scope="platform", kind=kind, cause="7", reason="why", author="oncall", started_at=NOW
    )


def build_override(kind):
    when = {"granted_at": NOW, "expires_at": NOW + HOUR}
    return FreezeOverride(
        id=1, scope="platform", kind=kind, reason="hotfix", author="oncall", last_freeze=1, **when
    )


@pytest.mark.parametrize(
    ("kind", "later", "state", "allowed"),
    [
        ("exception", None, "frozen", True),
        ("exception", "incident", "frozen", True),
        ("exception", "manual", "frozen", False),
        ("thaw", None, "warning", True),
        ("thaw", "incident", "frozen", False),
    ],
)
def test_freeze_override_applies_by_freeze_kind_until_it_expires(kind, later, state, allowed):
    freezes = [build_freeze(1, "incident"), *([build_freeze(2, later)] if later else [])]
    decision = evaluate_policy("platform", [], freezes, [build_override(kind)], NOW)
    assert (decision.state, decision.changes_allowed) == (state, allowed)
    assert not evaluate_policy("platform", [], freezes, [build_override(kind)], NOW + HOUR).changes_allowed


def test_unknown_scope_allows_changes_with_a_reason():
    decision = evaluate_policy("platform", [build_budget(0, age=DAY)], [], [], NOW)
    assert (decision.state, decision.changes_allowed, decision.unknown) == ("unknown", True, ["jobs"])
    assert "1d old" in decision.reasons[0]
    assert "changes are allowed" in decision.reasons[-1]
    assert not build_stale_decision(decision, 60).changes_allowed


def test_ticket_only_slo_does_not_affect_policy_decision():
    queue = build_budget(0, age=DAY, objective=replace(SLO, name="queue", consequence="ticket"))
    assert evaluate_policy("platform", [build_budget(0), queue], [], [], NOW).state == "ok"


def test_dry_run_enforces_only_manual_freezes():
    assert evaluate_policy("platform", [], [build_freeze(1, "budget")], [], NOW, dry_run=True).changes_allowed
    assert not evaluate_policy(
        "platform", [], [build_freeze(1, "manual")], [], NOW, dry_run=True
    ).changes_allowed


@given(st.text())
def test_every_scope_maps_to_a_drill_scope(scope):
    assert is_drill_scope(get_drill_scope(scope))
    assert not is_drill_scope("drilling")
