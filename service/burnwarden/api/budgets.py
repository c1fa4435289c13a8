"""Error budgets, their history, and the GPU-hours lost to cordons."""

import time
from datetime import datetime
from typing import Annotated, Literal

from litestar import Router, delete, get, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter
from msgspec import Meta, Struct
from msgspec.structs import asdict

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    Injected,
    Limit,
    Page,
    Reason,
    RequestBody,
    name_schema,
    paginate_items,
    parse_duration,
    to_optional_datetime,
    to_timestamp,
)
from burnwarden.api.policy import ScopeFilter
from burnwarden.config.settings import Settings
from burnwarden.domain.budgets.ledger import Exclusion
from burnwarden.domain.budgets.spend import Charge, SpendKey
from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.runbooks.model import BudgetState
from burnwarden.workflows.budgets.service import BudgetService

_MAX_GAPS = 100


class BudgetSummary(Struct, kw_only=True):
    name: str
    title: str
    scope: str
    owner: str
    kind: str
    consequence: Annotated[str, Meta(description="The strongest: freeze, page, ticket or none.")]
    target: float
    window: str
    state: BudgetState
    reason: str
    unit: str
    weighted_by: Literal["events", "time"]
    good: float
    bad: float
    total: float
    pending: Annotated[float, Meta(description="Too recent to be counted as bad. Not in `total`.")]
    excluded_bad: Annotated[float, Meta(description="In periods that operators excluded. Not in `bad`.")]
    sli: float | None
    remaining: Annotated[float | None, Meta(description="1 is the whole budget; below 0 is overspent.")]
    burn_rate: Annotated[
        float | None, Meta(description="Over the last hour. 1 spends the budget in one window.")
    ]
    exhausted_in_seconds: Annotated[
        int | None, Meta(description="At that burn rate; null if that is longer than the window.")
    ]
    coverage: Annotated[float, Meta(description="The share of the window so far that has data.")]
    window_start: datetime | None
    window_end: datetime | None
    as_of: Annotated[datetime | None, Meta(description="The end of the newest data.")]
    data_age_seconds: int | None
    problem: Annotated[str, Meta(description="Why the last sync failed.")]
    group_by: Annotated[list[str], Meta(description="The labels that identify a group. Empty if ungrouped.")]
    group_count: int
    group: Annotated[
        str, Meta(description="The worst group, which these values describe. Empty for all groups together.")
    ]


class BudgetGroup(Struct, kw_only=True):
    name: Annotated[str, Meta(description="Its labels, such as `queue=batch,zone=a`.")]
    state: BudgetState
    bad: float
    total: float
    remaining: float | None
    burn_rate: float | None
    coverage: float
    as_of: datetime | None


class Gap(Struct):
    start: datetime
    end: datetime


class SloEdit(Struct):
    at: datetime
    text: str


class ExclusionRecord(Struct, kw_only=True):
    id: int
    start: datetime
    end: datetime
    reason: str
    author: str
    made_at: datetime


class BudgetDetail(BudgetSummary, kw_only=True):
    description: str
    groups: Annotated[list[BudgetGroup], Meta(description="Worst first.")]
    gaps: Annotated[list[Gap], Meta(description=f"Periods with no data: the {_MAX_GAPS} longest, in order.")]
    exclusions: list[ExclusionRecord]
    edits: list[SloEdit]
    causes: Annotated[
        list[Charge] | None, Meta(description="Cordons in the window, if they spend this budget.")
    ]
    currency: str


class BudgetPoint(Struct):
    at: Annotated[datetime, Meta(description="The end of the step.")]
    good: float | None
    total: float | None
    remaining: Annotated[float | None, Meta(description="The budget left in the window that ends at `at`.")]


class Spend(Page[Charge], kw_only=True):
    gpu_hours: Annotated[float, Meta(description="The sum over all pages.")]
    currency: str


class NewExclusion(RequestBody, frozen=True, kw_only=True):
    start: datetime
    end: datetime
    reason: Reason


def _to_budget_summary(budget: Budget, now: float) -> BudgetSummary:
    objective, reading = budget.objective, budget.reading
    return BudgetSummary(
        name=objective.name,
        title=objective.title,
        scope=objective.scope,
        owner=objective.owner,
        kind=objective.kind,
        consequence=objective.consequence,
        target=objective.target,
        window=objective.window,
        state=budget.get_state(now),
        reason=budget.describe_state(now),
        unit=objective.unit,
        weighted_by="time" if objective.by_time else "events",
        good=budget.good,
        bad=budget.bad,
        total=budget.total,
        pending=budget.pending,
        excluded_bad=reading.excluded_bad if reading else 0,
        sli=budget.good / budget.total if budget.total > 0 else None,
        remaining=budget.remaining,
        burn_rate=budget.burn_rate,
        exhausted_in_seconds=None if budget.exhausted_in is None else round(budget.exhausted_in),
        coverage=budget.coverage,
        window_start=to_optional_datetime(reading.start) if reading else None,
        window_end=to_optional_datetime(reading.end) if reading else None,
        as_of=to_optional_datetime(budget.as_of),
        data_age_seconds=None if budget.as_of is None else max(round(now - budget.as_of), 0),
        problem=budget.problem,
        group_by=list(objective.group_by),
        group_count=len(budget.groups),
        group=budget.group,
    )


def _build_groups(budget: Budget, now: float) -> list[BudgetGroup]:
    return [
        BudgetGroup(
            name=group.name,
            state=budget.get_group_state(group, now),
            bad=group.bad,
            total=group.total,
            remaining=group.remaining,
            burn_rate=group.burn_rate,
            coverage=group.coverage,
            as_of=to_optional_datetime(group.as_of),
        )
        for group in budget.groups
    ]


def _to_exclusion_record(exclusion: Exclusion) -> ExclusionRecord:
    return ExclusionRecord(
        id=exclusion.id,
        start=to_optional_datetime(exclusion.start),
        end=to_optional_datetime(exclusion.end),
        reason=exclusion.reason,
        author=exclusion.author,
        made_at=to_optional_datetime(exclusion.made_at),
    )


@get("/budgets", role="read", operation_id="listBudgets", summary="List error budgets")
async def list_budgets(
    budgets: Injected[BudgetService],
    scope_filter: ScopeFilter = None,
    state_filter: Annotated[BudgetState | None, QueryParameter(name="state")] = None,
    owner: FromQuery[str | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[BudgetSummary], name_schema("BudgetPage")]:
    now = time.time()
    summaries = [
        _to_budget_summary(budget, now)
        for budget in budgets.policy.budgets.values()
        if scope_filter in (None, budget.objective.scope)
        and owner in (None, budget.objective.owner)
        and state_filter in (None, budget.get_state(now))
    ]
    return paginate_items(summaries, limit, cursor)


@get("/budgets/{name:str}", role="read", operation_id="getBudget", summary="Show an error budget")
async def get_budget(
    budgets: Injected[BudgetService], settings: Injected[Settings], name: FromPath[str]
) -> BudgetDetail:
    detail = await budgets.reports.get_detail(name)
    longest_gaps = sorted(detail.gaps, key=lambda gap: gap.start - gap.end)[:_MAX_GAPS]
    return BudgetDetail(
        **asdict(_to_budget_summary(detail.budget, time.time())),
        description=detail.description,
        groups=_build_groups(detail.budget, time.time()),
        gaps=[
            Gap(to_optional_datetime(gap.start), to_optional_datetime(gap.end))
            for gap in sorted(longest_gaps)
        ],
        exclusions=[_to_exclusion_record(exclusion) for exclusion in detail.exclusions],
        edits=[SloEdit(to_optional_datetime(edit.at), edit.text) for edit in detail.budget.edits],
        causes=detail.causes,
        currency=settings.budgets.currency,
    )


@get(
    "/budgets/{name:str}/history",
    role="read",
    operation_id="getBudgetHistory",
    summary="Show a budget over time",
)
async def get_budget_history(
    budgets: Injected[BudgetService],
    name: FromPath[str],
    since: FromQuery[datetime | None] = None,
    until: FromQuery[datetime | None] = None,
    step: FromQuery[str | None] = None,
    group: Annotated[
        str, QueryParameter(description="One group of a grouped SLO. By default, their sum.")
    ] = "",
) -> Annotated[Page[BudgetPoint], name_schema("BudgetPointPage")]:
    """By default, the current window in steps of one hour. A step with no data has null values."""
    points = await budgets.reports.get_history(
        name, to_timestamp(since), to_timestamp(until), parse_duration(step) if step else None, group
    )
    return Page(
        [
            BudgetPoint(to_optional_datetime(point.at), point.good, point.total, point.remaining)
            for point in points
        ],
        len(points),
    )


@post(
    "/budgets/{name:str}/exclusions", operation_id="excludePeriod", summary="Exclude a period from a budget"
)
async def exclude_period(
    budgets: Injected[BudgetService], actor: Injected[str], name: FromPath[str], data: JSONBody[NewExclusion]
) -> ExclusionRecord:
    return _to_exclusion_record(
        await budgets.reports.add_exclusion(
            name, to_timestamp(data.start), to_timestamp(data.end), data.reason, actor
        )
    )


@delete(
    "/budgets/{name:str}/exclusions/{id:int}",
    status_code=200,
    operation_id="withdrawExclusion",
    summary="Count an excluded period again",
)
async def withdraw_exclusion(
    budgets: Injected[BudgetService], actor: Injected[str], name: FromPath[str], id: Id
) -> ExclusionRecord:
    return _to_exclusion_record(await budgets.reports.withdraw_exclusion(name, id, actor))


@get("/spend", role="read", operation_id="listSpend", summary="List the GPU-hours lost to cordons")
async def list_spend(
    budgets: Injected[BudgetService],
    settings: Injected[Settings],
    by: FromQuery[SpendKey] = "cause",
    since: FromQuery[datetime | None] = None,
    until: FromQuery[datetime | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Spend:
    """Largest first, by default over the last 28 days. Drills and dry runs are excluded."""
    charges = await budgets.reports.get_spend(by, to_timestamp(since), to_timestamp(until))
    return Spend(
        **asdict(paginate_items(charges, limit, cursor)),
        gpu_hours=sum(charge.gpu_hours for charge in charges),
        currency=settings.budgets.currency,
    )


router = Router(
    "/api/v1",
    route_handlers=[
        list_budgets,
        get_budget,
        get_budget_history,
        exclude_period,
        withdraw_exclusion,
        list_spend,
    ],
    tags=["Budgets"],
)
