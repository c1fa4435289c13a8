"""The fleet map, the node page, and operator commands on a node."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, get_args

from litestar import get, post
from litestar.params import FromPath, FromQuery, QueryParameter, URLEncodedBody
from msgspec import structs

from burnwarden.api.access import require_role
from burnwarden.api.common_schemas import Injected
from burnwarden.auth.callers import Caller
from burnwarden.console.formats import quote_path_segment
from burnwarden.console.forms import Form
from burnwarden.console.rendering import ConsoleRequest, Html, build_command_response, render_page
from burnwarden.domain.incidents import events
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.incidents import IncidentQueries
from burnwarden.workflows.queries.nodes import (
    NodeFilter,
    NodeQueries,
    NodeState,
    NodeStatus,
)
from burnwarden.workflows.queries.tasks import to_task_view
from burnwarden.workflows.repairs.service import TaskFilter, TaskService

_PAGE_SIZE = 100
_MAX_NODE_TASKS = 20
_TILE_SIZE = 72  # a larger rack, or a fleet without racks, is split into tiles of this many nodes
_MAX_NODE_LINKS = 1200  # in a larger map, a healthy node has no link of its own
Text = Annotated[str, QueryParameter(max_length=253)]


class Tile(NamedTuple):
    rack: str
    offset: int  # within its rack
    nodes: Sequence[NodeStatus]
    not_ready_count: int


@get("/fleet")
async def show_fleet(
    request: ConsoleRequest,
    incident_queries: Injected[IncidentQueries],
    node_queries: Injected[NodeQueries],
    context_provider: Injected[DecisionContextProvider],
    show: FromQuery[Literal[NodeState, ""]] = "",
    search: Text = "",
    pool: Text = "",
    rack: Text = "",
    list_all: Annotated[bool, QueryParameter(name="list")] = False,
    offset: Annotated[int, QueryParameter(ge=0, le=10_000_000)] = 0,
) -> Html:
    labels = context_provider.policy.nodes
    filters = NodeFilter(search=search.strip(), pool=pool or None, domain=rack or None)
    statuses = await node_queries.list_node_statuses(filters)
    counts = Counter(status.state for status in statuses)
    statuses_in_state = [status for status in statuses if status.state == show] if show else statuses
    is_filtered = bool(show or filters.search or rack or list_all)
    listed = statuses_in_state if is_filtered else _list_not_ready(statuses)
    tiles = build_tiles(statuses, labels.domain_label)
    page_rows = listed[offset : offset + _PAGE_SIZE]
    return await render_page(
        request,
        "fleet.html",
        total=len(statuses),
        counts={state: counts[state] for state in reversed(get_args(NodeState))},
        tiles=[tile for tile in tiles if not show or any(status.state == show for status in tile.nodes)],
        dense=len(statuses) > _MAX_NODE_LINKS,
        listed=page_rows,
        incidents=await incident_queries.get_incident_views(
            [status.incident.id for status in page_rows if status.incident]
        ),
        listed_total=len(listed),
        offset=offset,
        step=_PAGE_SIZE,
        is_filtered=is_filtered,
        show=show,
        filters=filters,
        labels=labels,
        pools=sorted(
            {status.node.labels.get(labels.pool_label, "") for status in statuses} - {""} | ({pool} - {""})
        ),
    )


@get("/nodes/{name:str}")
async def show_node(
    request: ConsoleRequest,
    name: FromPath[str],
    node_queries: Injected[NodeQueries],
    tasks: Injected[TaskService],
    context_provider: Injected[DecisionContextProvider],
) -> Html:
    detail = await node_queries.get_node_detail(name)
    task_records, task_count = await tasks.list_tasks(TaskFilter(node=detail.name), limit=_MAX_NODE_TASKS)
    return await render_page(
        request,
        "node.html",
        node=detail,
        lemons=context_provider.policy.lemons,
        tasks=[to_task_view(record) for record in task_records],
        task_count=task_count,
        task_names=[task.name for task in context_provider.settings.tasks],
    )


@post("/nodes/{name:str}/tasks", form_role="operator")
async def run_node_task(
    request: ConsoleRequest,
    name: FromPath[str],
    tasks: Injected[TaskService],
    caller: Injected[Caller],
    data: URLEncodedBody[Form],
) -> Html:
    await tasks.run_task(data.task, name, caller.name, data.reason, override_guards=caller.has_role("admin"))
    return build_command_response(request, f"nodes/{quote_path_segment(name)}")


@post("/nodes/{name:str}/{verb:str}", form_role="operator")
async def send_node_command(
    request: ConsoleRequest,
    name: FromPath[str],
    verb: FromPath[Literal["hold", "release", "repaired"]],
    commands: Injected[OperatorCommands],
    caller: Injected[Caller],
    data: URLEncodedBody[Form],
) -> Html:
    if verb == "repaired":
        require_role(caller, "admin", action="recording a repair")
    commands_by_verb: dict[str, events.Command] = {
        "hold": events.CordonCommand(
            by=caller.name,
            reason=data.reason,
            drain=data.drain or None,
            hold=True,
            override_guards=caller.has_role("admin"),
        ),
        "release": events.ReleaseCommand(by=caller.name, reason=data.reason),
        "repaired": events.MarkRepairedCommand(by=caller.name, reason=data.reason),
    }
    await commands.send_to_node(name, structs.replace(commands_by_verb[verb], version=data.version))
    return build_command_response(request, f"nodes/{quote_path_segment(name)}")


def _list_not_ready(statuses: Sequence[NodeStatus]) -> list[NodeStatus]:
    """Return the nodes that are not ready, with those that need attention first."""
    not_ready = [status for status in statuses if status.state != "ready"]
    return sorted(not_ready, key=lambda status: not (status.incident and status.incident.attention))


def build_tiles(statuses: Sequence[NodeStatus], label: str) -> list[Tile]:
    racks: dict[str, list[NodeStatus]] = defaultdict(list)
    for status in statuses:
        racks[status.node.labels.get(label, "")].append(status)
    tiles = []
    for rack in sorted(racks, key=_get_natural_sort_key):
        for offset in range(0, len(racks[rack]), _TILE_SIZE):
            nodes = racks[rack][offset : offset + _TILE_SIZE]
            tiles.append(Tile(rack, offset, nodes, sum(status.state != "ready" for status in nodes)))
    return tiles


def _get_natural_sort_key(name: str) -> str:
    """Pad the numbers in `name`, so that rack-2 sorts before rack-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


ROUTES = (show_fleet, show_node, run_node_task, send_node_command)
