"""The overview page: what needs an operator, what is being repaired, and which scopes may change."""

import time
from typing import Literal

from litestar import get, post
from litestar.params import FromPath, URLEncodedBody

from burnwarden.api.common_schemas import Injected
from burnwarden.console.budgets import sort_by_severity
from burnwarden.console.fleet import build_tiles
from burnwarden.console.forms import Form
from burnwarden.console.rendering import ConsoleRequest, Html, build_command_response, render_page
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.drills.service import DrillService
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.nodes import NodeFilter, NodeQueries
from burnwarden.workflows.queries.status import StatusQueries
from burnwarden.workflows.queries.triage import TriageQueries

_MAX_ROWS = 8
_MAX_REPAIR_ROWS = 3


@get("/")
async def show_overview(
    request: ConsoleRequest,
    node_queries: Injected[NodeQueries],
    status_queries: Injected[StatusQueries],
    triage_queries: Injected[TriageQueries],
    context_provider: Injected[DecisionContextProvider],
    budgets: Injected[BudgetService],
    drills: Injected[DrillService],
) -> Html:
    sorted_budgets = sort_by_severity(budgets.policy.budgets.values(), time.time())
    nodes = (
        await node_queries.list_node_statuses(NodeFilter())
        if context_provider.fleet and context_provider.fleet.loaded
        else []
    )
    racks = [
        tile
        for tile in build_tiles(nodes, context_provider.policy.nodes.domain_label)
        if tile.not_ready_count
    ]
    return await render_page(
        request,
        "overview.html",
        state=await status_queries.get_status(),
        triage=await triage_queries.build_triage(_MAX_ROWS),
        repair_summary=await triage_queries.build_repair_summary(_MAX_REPAIR_ROWS),
        budgets=sorted_budgets[:_MAX_ROWS],
        racks=sorted(racks, key=lambda tile: -tile.not_ready_count),
        budget_count=len(sorted_budgets),
        decisions=sorted(
            budgets.policy.list_decisions(),
            key=lambda decision: (decision.changes_allowed, decision.state != "frozen"),
        ),
        drills=await drills.list_statuses(),
    )


@post("/controls/{verb:str}", form_role="operator")
async def pause_or_resume(
    request: ConsoleRequest,
    verb: FromPath[Literal["pause", "resume"]],
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: URLEncodedBody[Form],
) -> Html:
    await (
        commands.pause_node_actions(actor, data.reason, data.version)
        if verb == "pause"
        else commands.resume_node_actions(actor, data.version)
    )
    return build_command_response(request, "")


ROUTES = (show_overview, pause_or_resume)
