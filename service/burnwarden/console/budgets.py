"""Error budgets, their burn-down, and the freezes, thaws and exceptions of a scope."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Literal

from litestar import get, post
from litestar.params import FromPath, FromQuery, QueryParameter, URLEncodedBody

from burnwarden.api.common_schemas import Id, Injected, parse_duration
from burnwarden.config.settings import Settings
from burnwarden.console.formats import quote_path_segment
from burnwarden.console.forms import Form
from burnwarden.console.rendering import ConsoleRequest, Html, build_command_response, render_page
from burnwarden.domain.budgets.freezes import Freeze, FreezeOverride
from burnwarden.domain.budgets.ledger import Point
from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.units import DAY
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.budget_annotations import (
    BudgetAnnotation,
    BudgetAnnotationQueries,
)

_STATE_ORDER = {"frozen": 0, "warning": 1, "ok": 2, "unknown": 3}
_PERIOD_SECONDS = {"day": DAY, "week": 7 * DAY}
_MAX_FREEZES = 50
_MAX_OVERRIDES = 200


def sort_by_severity(budgets: Iterable[Budget], now: float) -> list[Budget]:
    return sorted(budgets, key=lambda budget: (_STATE_ORDER[budget.get_state(now)], -(budget.spent or 0)))


@get("/budgets")
async def show_budgets(
    request: ConsoleRequest,
    budgets: Injected[BudgetService],
    settings: Injected[Settings],
    search: Annotated[str, QueryParameter(max_length=253)] = "",
) -> Html:
    search_text = search.strip().lower()
    matching_budgets = [
        budget for budget in budgets.policy.budgets.values() if search_text in _build_search_text(budget)
    ]
    return await render_page(
        request,
        "budgets.html",
        budgets=sort_by_severity(matching_budgets, time.time()),
        search=search,
        decisions=budgets.policy.list_decisions(),
        overrides=await _list_active_overrides(budgets, None),
        causes=await budgets.reports.get_spend("cause"),
        currency=settings.budgets.currency,
    )


@get("/budgets/{name:str}")
async def show_budget(
    request: ConsoleRequest,
    name: FromPath[str],
    annotation_queries: Injected[BudgetAnnotationQueries],
    context_provider: Injected[DecisionContextProvider],
    budgets: Injected[BudgetService],
    period: FromQuery[Literal["window", "week", "day"]] = "window",
    group: FromQuery[str] = "",
) -> Html:
    detail, now = await budgets.reports.get_detail(name), time.time()
    slo, scope = budgets.evaluator.slos[name], detail.budget.objective.scope
    since = now - _PERIOD_SECONDS[period] if period in _PERIOD_SECONDS else slo.window.get_bounds(now)[0]
    chart_group = group or detail.budget.group
    points = await budgets.reports.get_history(name, since, now, group=chart_group)
    explanation = await annotation_queries.explain_budget(slo, since)
    latest_freezes, _ = await budgets.controls.list_freezes(scope, None, None, _MAX_FREEZES)
    freezes = [freeze for freeze in latest_freezes if _get_end_time(freeze, now) > since]
    return await render_page(
        request,
        "budget.html",
        detail=detail,
        period=period,
        chart_group=chart_group,
        explanation=explanation,
        freezes=freezes,
        overrides=await _list_active_overrides(budgets, scope) if scope else [],
        decision=budgets.policy.get_decision(scope) if scope else None,
        chart=_build_chart_data(points, explanation.marks, freezes, since, now),
        currency=context_provider.settings.budgets.currency,
    )


@post("/scopes/{verb:str}")
async def send_scope_command(
    request: ConsoleRequest,
    verb: FromPath[Literal["freeze", "thaw", "exception"]],
    budgets: Injected[BudgetService],
    actor: Injected[str],
    data: URLEncodedBody[Form],
) -> Html:
    commands_by_verb: dict[str, Callable[..., Awaitable[object]]] = {
        "freeze": budgets.controls.freeze_scope,
        "thaw": budgets.controls.thaw_scope,
        "exception": partial(budgets.controls.grant_exception, change=data.change or None),
    }
    duration_seconds = parse_duration(text) if (text := data.duration.strip()) else None
    await commands_by_verb[verb](
        data.scope, data.require_reason(), actor, duration_seconds, version=data.version
    )
    return _build_budget_response(request, data)


@post("/freeze-overrides/{id:int}/revoke")
async def revoke_freeze_override(
    request: ConsoleRequest,
    id: Id,
    budgets: Injected[BudgetService],
    actor: Injected[str],
    data: URLEncodedBody[Form],
) -> Html:
    await budgets.controls.revoke_waiver(id, actor)
    return _build_budget_response(request, data)


def _build_budget_response(request: ConsoleRequest, form: Form) -> Html:
    """Return to the budget page that submitted `form`."""
    path = f"budgets/{quote_path_segment(form.slo)}" if form.slo else "budgets"
    return build_command_response(request, path)


async def _list_active_overrides(budgets: BudgetService, scope: str | None) -> list[FreezeOverride]:
    overrides, _ = await budgets.controls.list_waivers(scope, True, None, _MAX_OVERRIDES)
    return overrides


def _build_search_text(budget: Budget) -> str:
    objective = budget.objective
    return f"{objective.name} {objective.title} {objective.scope} {objective.owner}".lower()


def _get_end_time(freeze: Freeze, now: float) -> float:
    return freeze.ended_at or min(freeze.expires_at or now, now)


def _build_chart_data(
    points: Sequence[Point],
    incidents: Sequence[BudgetAnnotation],
    freezes: Sequence[Freeze],
    since: float,
    now: float,
) -> dict[str, object] | None:
    if all(point.remaining is None for point in points):
        return None
    return {
        "range": [round(since), round(now)],
        "at": [round(min(point.at, now)) for point in points],
        "left": [None if point.remaining is None else round(point.remaining * 100, 2) for point in points],
        "incidents": [
            {"at": round(incident.opened_at.timestamp()), "text": f"#{incident.id} {incident.title[:100]}"}
            for incident, _ in incidents
        ],
        "freezes": [[round(freeze.started_at), round(_get_end_time(freeze, now))] for freeze in freezes],
    }


ROUTES = (show_budgets, show_budget, send_scope_command, revoke_freeze_override)
