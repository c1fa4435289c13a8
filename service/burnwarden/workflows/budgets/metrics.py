"""Budgets and freezes at /metrics. Every replica exports the same values."""

import time
from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from burnwarden.domain.budgets.freezes import is_drill_scope
from burnwarden.domain.budgets.spend import Charge
from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.runbooks.model import BudgetState
from burnwarden.workflows.budgets.cache import PolicyCache
from burnwarden.workflows.budgets.freeze_publisher import FreezePublisher
from burnwarden.workflows.budgets.reports import BudgetReports

# A value of None produces no sample.
_BUDGET_GAUGES: dict[str, tuple[str, Callable[[Budget], float | None]]] = {
    "target_ratio": ("The SLO's target.", lambda b: b.objective.target),
    "remaining_ratio": (
        "The share of the error budget that is left; below 0 when overspent.",
        lambda b: b.remaining,
    ),
    "bad_events": ("Bad events in the window.", lambda b: b.bad if b.coverage else None),
    "events": ("All events in the window.", lambda b: b.total if b.coverage else None),
    "burn_rate": ("The last hour's burn rate; 1 spends the budget in one window.", lambda b: b.burn_rate),
    "exhaustion_seconds": (
        "Time until the budget is spent, at the last hour's pace.",
        lambda b: b.exhausted_in,
    ),
    "coverage_ratio": ("The share of the window that has data.", lambda b: b.coverage),
    "data_timestamp_seconds": ("The end of the newest data.", lambda b: b.as_of),
    "sync_failing": ("1 if the last sync of the ledger failed.", lambda b: bool(b.problem)),
}


class BudgetMetrics(Collector):
    def __init__(self, cache: PolicyCache, reports: BudgetReports, publisher: FreezePublisher | None) -> None:
        self._cache = cache
        self._reports = reports
        self._publisher = publisher
        self._charges: list[Charge] = []

    async def refresh_spend(self) -> None:
        self._charges = await self._reports.get_spend("cause")

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_budgets()
        yield from self._collect_groups()
        yield from self._collect_scopes()
        hours = _create_gauge("cordon_gpu_hours", "GPU-hours that cordons took in the last 28 days.", "cause")
        cost = _create_gauge(
            "cordon_cost", "The cost of the last 28 days' cordons, if a price is set.", "cause"
        )
        for charge in self._charges:
            hours.add_metric([charge.name], charge.gpu_hours)
            if charge.cost is not None:
                cost.add_metric([charge.name], charge.cost)
        yield from (hours, cost)
        if self._publisher:
            published = _create_gauge(
                "freezes_published", "1 if the admission policy's ConfigMap is up to date."
            )
            published.add_metric([], self._publisher.published)
            yield published

    def _collect_budgets(self) -> Iterator[Metric]:
        budgets, now = self._cache.budgets, time.time()
        for name, (help_text, get_value) in _BUDGET_GAUGES.items():
            family = _create_gauge(f"budget_{name}", help_text, "slo", "scope")
            for slo, budget in budgets.items():
                if (value := get_value(budget)) is not None:
                    family.add_metric([slo, budget.objective.scope], value)
            yield family
        states = _create_gauge(
            "budget_state", "1 for the state that the budget is in.", "slo", "scope", "state"
        )
        for slo, budget in budgets.items():
            for state in get_args(BudgetState):
                states.add_metric([slo, budget.objective.scope, state], budget.get_state(now) == state)
        yield states

    def _collect_groups(self) -> Iterator[Metric]:
        labels = ("slo", "scope", "group")
        remaining = _create_gauge(
            "budget_group_remaining_ratio", "The share of a group's budget that is left.", *labels
        )
        burn_rates = _create_gauge(
            "budget_group_burn_rate", "A group's burn rate over the last hour.", *labels
        )
        for slo, budget in self._cache.budgets.items():
            for group in budget.groups:
                for family, value in ((remaining, group.remaining), (burn_rates, group.burn_rate)):
                    if value is not None:
                        family.add_metric([slo, budget.objective.scope, group.name], value)
        yield from (remaining, burn_rates)

    def _collect_scopes(self) -> Iterator[Metric]:
        states = _create_gauge("scope_state", "1 for the state that the scope is in.", "scope", "state")
        allowed = _create_gauge("scope_changes_allowed", "1 if the scope may change.", "scope")
        freezes = _create_gauge("freezes", "Active freezes, including waived ones.", "scope", "kind")
        for decision in self._cache.list_decisions():
            if is_drill_scope(decision.scope):  # an alert on frozen scopes must not fire for a drill
                continue
            allowed.add_metric([decision.scope], decision.changes_allowed)
            for state in get_args(BudgetState):
                states.add_metric([decision.scope, state], decision.state == state)
            kinds = [freeze.kind for freeze in self._cache.freezes if freeze.scope == decision.scope]
            for kind in sorted(set(kinds)):
                freezes.add_metric([decision.scope, kind], kinds.count(kind))
        yield from (states, allowed, freezes)


def _create_gauge(name: str, help_text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"burnwarden_{name}", help_text, labels=labels)
