"""Evaluate an SLO's target against past data, with the same counting and evaluation as the ledger."""

import math
import time

from burnwarden.domain.budgets.ledger import Grid, IntervalCount, floor_to
from burnwarden.domain.budgets.status import (
    BURN_WINDOW_SECONDS,
    Budget,
    Thresholds,
    WindowTotals,
    evaluate_budget,
)
from burnwarden.domain.units import DAY, format_duration
from burnwarden.slo.model import Slo
from burnwarden.workflows.budgets.evaluator import to_objective
from burnwarden.workflows.budgets.sources import PrometheusSource, get_interval_seconds
from burnwarden.workflows.doctor.findings import Finding

_QUERY_TIMEOUT_SECONDS = 20.0  # per SLO; after it, only the newest days that have been read are evaluated


async def check_history(
    source: PrometheusSource, slo: Slo, thresholds: Thresholds, now: float, retention: float | None
) -> Finding:
    step = get_interval_seconds(slo)
    until = floor_to(now, step)
    start, end = slo.window.get_bounds(until)
    earliest = floor_to(max(start, until - (retention or math.inf)), step)
    counts: list[IntervalCount] = []
    cursor, deadline = until, time.monotonic() + _QUERY_TIMEOUT_SECONDS
    while cursor > earliest and time.monotonic() < deadline:
        size = min(max(int(DAY // step), 1), round((cursor - earliest) / step))
        cursor -= size * step
        counts[:0] = await source.count(slo, Grid(cursor, step, size), None)
    totals = WindowTotals(
        start=start,
        until=until,
        end=end,
        good=sum(count.good for count in counts),
        total=sum(count.total for count in counts),
        covered=sum(count.end - count.start for count in counts),
        as_of=counts[-1].end if counts else None,
    )
    recent = [count for count in counts if count.end > until - max(BURN_WINDOW_SECONDS, slo.in_flight)]
    return _build_finding(
        slo, evaluate_budget(to_objective(slo), totals, recent, None, thresholds, until), totals, thresholds
    )


def _build_finding(slo: Slo, budget: Budget, totals: WindowTotals, thresholds: Thresholds) -> Finding:
    if budget.spent is None:
        return Finding("note", slo.name, f"there are no {slo.unit} yet to test its target against")
    achieved = budget.good / budget.total
    detail = (
        f"{achieved * 100:.6g}% over {format_duration(totals.covered)} of data, "
        f"against {slo.target * 100:.10g}%: {budget.spent:.0%} of its budget"
    )
    if budget.spent < thresholds.warn_at or not slo.may_ticket:
        return Finding("ok", slo.name, detail)
    # The target whose error budget the same data would have half spent.
    attainable = math.floor((1 - 2 * (1 - achieved)) * 10_000) / 100
    target_hint = f", or set `slos.targets: {{{slo.name}: {attainable:g}}}`" if attainable >= 1 else ""
    suggested_fix = f"Fix the cause of the bad events, or exclude a past outage{target_hint}."
    if budget.state == "frozen":
        return Finding("failed", slo.name, f"{detail}. It freezes {slo.scope} at once", suggested_fix)
    freezes = slo.may_freeze and budget.spent >= thresholds.freeze_at
    outcome = f"At this rate it will freeze {slo.scope}" if freezes else "At this rate it opens a ticket"
    return Finding("warning", slo.name, f"{detail}. {outcome}", suggested_fix)
