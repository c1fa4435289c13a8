"""The list of rollouts, and the page of one."""

from typing import Literal

from litestar import get, post
from litestar.params import FromPath, URLEncodedBody

from burnwarden.api.common_schemas import Id, IdFilter, Injected, build_page
from burnwarden.console.forms import Form
from burnwarden.console.rendering import ConsoleRequest, Html, build_command_response, render_page
from burnwarden.domain.rollouts.model import RolloutNodeState
from burnwarden.workflows.maintenance.service import RolloutService

_PAGE_SIZE = 20
_MAX_NODES_PER_STATE = 100
_NODE_STATE_ORDER = (
    RolloutNodeState.FAILED,
    RolloutNodeState.ACTIVE,
    RolloutNodeState.SKIPPED,
    RolloutNodeState.PENDING,
    RolloutNodeState.PASSED,
)


@get("/rollouts")
async def show_rollouts(
    request: ConsoleRequest, rollouts: Injected[RolloutService], before: IdFilter = None
) -> Html:
    page = build_page(*await rollouts.list_rollouts(None, before, _PAGE_SIZE + 1), _PAGE_SIZE, lambda r: r.id)
    return await render_page(request, "rollouts.html", page=page, before=before)


@get("/rollouts/{id:int}")
async def show_rollout(request: ConsoleRequest, id: Id, rollouts: Injected[RolloutService]) -> Html:
    rollout = await rollouts.get_rollout(id)
    sections = [
        (state, *await rollouts.list_nodes(id, state, None, _MAX_NODES_PER_STATE))
        for state in _NODE_STATE_ORDER
        if rollout.count_nodes(state)
    ]
    return await render_page(request, "rollout.html", rollout=rollout, sections=sections)


@post("/rollouts/{id:int}/{command:str}", form_role="operator")
async def send_rollout_command(
    request: ConsoleRequest,
    id: Id,
    command: FromPath[Literal["pause", "resume", "abort"]],
    rollouts: Injected[RolloutService],
    actor: Injected[str],
    data: URLEncodedBody[Form],
) -> Html:
    send_command = {
        "pause": rollouts.pause_rollout,
        "resume": rollouts.resume_rollout,
        "abort": rollouts.abort_rollout,
    }[command]
    await send_command(id, actor, data.reason)
    return build_command_response(request, f"rollouts/{id}")


ROUTES = (show_rollouts, show_rollout, send_rollout_command)
