"""The budget of a grouped SLO: each group is evaluated separately, and the worst one sets the state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from burnwarden.domain.budgets.ledger import IntervalCount
from burnwarden.domain.budgets.status import (
    Budget,
    GroupBudget,
    Objective,
    Thresholds,
    WindowTotals,
    evaluate_budget,
)

_STATE_RANKS = {"frozen": 0, "warning": 1, "ok": 2, "unknown": 2}
_MAX_GROUPS_IN_REASON = 5


class Measurement(NamedTuple):
    """The `reading` and `recent` parameters of `evaluate_budget`, for one ledger."""

    reading: WindowTotals
    recent: Sequence[IntervalCount]


def evaluate_groups(
    objective: Objective,
    overall: Measurement,
    groups: Mapping[str, Measurement],
    previous: Budget | None,
    limits: Thresholds,
    now: float,
) -> Budget:
    """Return the budget of the worst group, with a summary of every group.

    The sum of all groups is evaluated too. It has the history from before the SLO was grouped, and it is
    still counted while there are too many groups.
    """
    previous = previous or Budget(objective=objective)
    same_grouping = previous.objective.group_by == objective.group_by
    previous_groups = {group.name: group for group in previous.groups if same_grouping}
    # A group that was deleted must not make the SLO stale, so freshness is that of the newest group.
    newest_data = max((measurement.reading.as_of or 0 for measurement in groups.values()), default=0)

    def evaluate_group(name: str, measurement: Measurement) -> Budget:
        baseline = _restore_state(previous, previous_groups.get(name))
        reading = replace(measurement.reading, as_of=newest_data or None)
        budget = evaluate_budget(objective, reading, measurement.recent, baseline, limits, now)
        return replace(budget, group=name, reading=measurement.reading)

    overall_baseline = _restore_state(previous, previous.overall) if previous.overall else previous
    overall_budget = evaluate_budget(
        objective, overall.reading, overall.recent, overall_baseline, limits, now
    )
    budgets = [evaluate_group(name, measurement) for name, measurement in groups.items()]
    stale_at = min(overall_budget.stale_at, budgets[0].stale_at if budgets else 0)
    if now >= stale_at:  # missing data ends no freeze, even after it has emptied a group's window
        empty = Measurement(WindowTotals(start=overall.reading.start, until=now, end=now), ())
        budgets += [
            evaluate_group(name, empty)
            for name, group in previous_groups.items()
            if name not in groups and group.state == "frozen"
        ]
    budgets.sort(key=_get_rank)
    worst = min((*budgets, overall_budget), key=_get_rank)
    return replace(
        worst,
        reason=_describe_worst(worst, budgets),
        stale_at=stale_at,
        ticket=any(budget.ticket for budget in (*budgets, overall_budget)),
        groups=tuple(map(_summarize_group, budgets)),
        overall=_summarize_group(overall_budget),
    )


def _restore_state(previous: Budget, group: GroupBudget | None) -> Budget:
    """Return `previous` with the hysteresis state of one group."""
    if group is None:
        return replace(previous, state="unknown", ticket=False, thaw_coverage=0)
    return replace(previous, state=group.state, ticket=group.ticket, thaw_coverage=group.thaw_coverage)


def _get_rank(budget: Budget) -> tuple[int, bool, float]:
    return _STATE_RANKS[budget.state], budget.spent is None, -(budget.spent or 0)


def _describe_worst(worst: Budget, budgets: Sequence[Budget]) -> str:
    reason = f"group {worst.group}: {worst.reason}" if worst.group else worst.reason
    others = [
        f"{budget.group} ({budget.state})"
        for budget in budgets
        if budget is not worst and budget.state in ("frozen", "warning")
    ]
    if len(others) > _MAX_GROUPS_IN_REASON:
        others[_MAX_GROUPS_IN_REASON:] = [f"{len(others) - _MAX_GROUPS_IN_REASON} more"]
    return f"{reason}; other affected groups: {', '.join(others)}" if others else reason


def _summarize_group(budget: Budget) -> GroupBudget:
    return GroupBudget(
        name=budget.group,
        state=budget.state,
        bad=budget.bad,
        total=budget.total,
        spent=budget.spent,
        burn_rate=budget.burn_rate,
        coverage=budget.coverage,
        as_of=budget.as_of,
        ticket=budget.ticket,
        thaw_coverage=budget.thaw_coverage,
    )
