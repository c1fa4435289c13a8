"""Nodes and operator commands. A command is committed before the response, and executed after it."""

from typing import Annotated, Literal

from litestar import Router, get, post
from litestar.params import FromQuery, JSONBody, PathParameter, QueryParameter
from msgspec import Meta

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Injected,
    Limit,
    Page,
    Reason,
    Remark,
    RequestBody,
    Version,
    VersionedRemark,
    build_command,
    build_page,
    get_reason,
    get_version,
    name_schema,
)
from burnwarden.auth.callers import Caller
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.hostlists import parse_hostlist
from burnwarden.domain.incidents import events
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.queries.incidents import IncidentView, to_incident_view
from burnwarden.workflows.queries.nodes import (
    NodeDetail,
    NodeFilter,
    NodeQueries,
    NodeState,
    NodeView,
)

NodeName = Annotated[str, PathParameter(description="Its name, short or long host name, or address.")]
DrainMode = Annotated[
    Literal["wait", "evict"] | None, Meta(description="Also drain it: when its jobs end, or at once.")
]


class CordonOrder(RequestBody, frozen=True, kw_only=True):
    reason: Reason
    drain: DrainMode = None
    version: Version = ""


class HoldOrder(VersionedRemark, frozen=True, kw_only=True):
    drain: DrainMode = None


class LoadTest(Remark, frozen=True, kw_only=True):
    passed: bool


@get("/", role="read", operation_id="listNodes", summary="List GPU nodes, by name")
async def list_nodes(
    node_queries: Injected[NodeQueries],
    state_filter: Annotated[NodeState | None, QueryParameter(name="state")] = None,
    pool: FromQuery[str | None] = None,
    domain: Annotated[str | None, QueryParameter(description="A rack or zone.")] = None,
    search: Annotated[str | None, QueryParameter(description="Part of the name.")] = None,
    attention: FromQuery[bool | None] = None,
    nodes: Annotated[str | None, QueryParameter(description="A host list.")] = None,
    label: Annotated[list[str] | None, QueryParameter(description="`KEY=VALUE`; it can be repeated.")] = None,
    include_all: Annotated[
        bool, QueryParameter(name="all", description="Include nodes that Burnwarden never cordons.")
    ] = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[NodeView], name_schema("NodePage")]:
    if any("=" not in pair for pair in label or ()):
        raise InvalidError("label: write each one as KEY=VALUE")
    filters = NodeFilter(
        state=state_filter,
        pool=pool,
        domain=domain,
        search=search,
        attention=attention,
        names=None if nodes is None else frozenset(parse_hostlist(nodes)),
        labels=dict(pair.split("=", 1) for pair in label or ()),
        all=include_all,
    )
    return build_page(
        *await node_queries.find_nodes(filters, cursor, limit + 1), limit, lambda node: node.name
    )


@get("/{name:str}", role="read", operation_id="getNode", summary="A node and its history")
async def get_node(name: NodeName, node_queries: Injected[NodeQueries]) -> NodeDetail:
    return await node_queries.get_node_detail(name)


@post(
    "/{name:str}/cordon",
    role="operator",
    status_code=200,
    operation_id="cordonNode",
    summary="Cordon a node manually",
)
async def cordon_node(
    name: NodeName,
    commands: Injected[OperatorCommands],
    caller: Injected[Caller],
    data: JSONBody[CordonOrder],
) -> IncidentView:
    """The guards count the cordon. It is rejected if it exceeds them, unless the caller is an admin."""
    command = events.CordonCommand(
        by=caller.name,
        reason=data.reason,
        drain=data.drain,
        version=data.version,
        override_guards=caller.has_role("admin"),
    )
    return to_incident_view(await commands.send_to_node(name, command))


@post(
    "/{name:str}/hold",
    role="operator",
    status_code=200,
    operation_id="holdNode",
    summary="Keep a node out until released",
)
async def hold_node(
    name: NodeName,
    commands: Injected[OperatorCommands],
    caller: Injected[Caller],
    data: JSONBody[HoldOrder | None] = None,
) -> IncidentView:
    command = events.CordonCommand(
        by=caller.name,
        reason=get_reason(data),
        drain=data.drain if data else None,
        hold=True,
        override_guards=caller.has_role("admin"),
        version=get_version(data),
    )
    return to_incident_view(await commands.send_to_node(name, command))


@post(
    "/{name:str}/release",
    role="operator",
    status_code=200,
    operation_id="releaseNode",
    summary="Return a node to service",
)
async def release_node(
    name: NodeName,
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: JSONBody[VersionedRemark | None] = None,
) -> IncidentView:
    """It overrides holds, health checks and firing alerts. Only Burnwarden's own cordon is removed."""
    return to_incident_view(
        await commands.send_to_node(name, build_command(events.ReleaseCommand, actor, data))
    )


@post("/{name:str}/repaired", status_code=200, operation_id="markNodeRepaired", summary="Record a repair")
async def mark_repaired(
    name: NodeName,
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: JSONBody[VersionedRemark | None] = None,
) -> IncidentView:
    """It clears the node's strikes and approves its release, which still waits for a passing health check."""
    return to_incident_view(
        await commands.send_to_node(name, build_command(events.MarkRepairedCommand, actor, data))
    )


@post(
    "/{name:str}/load-test",
    role="jobs",
    status_code=200,
    operation_id="reportLoadTest",
    summary="Report a load test's result",
)
async def report_load_test(
    name: NodeName, commands: Injected[OperatorCommands], actor: Injected[str], data: JSONBody[LoadTest]
) -> IncidentView:
    command = events.LoadTestCommand(by=actor, reason=data.reason, passed=data.passed)
    return to_incident_view(await commands.send_to_node(name, command))


router = Router(
    "/api/v1/nodes",
    route_handlers=[
        list_nodes,
        get_node,
        cordon_node,
        hold_node,
        release_node,
        mark_repaired,
        report_load_test,
    ],
    tags=["Nodes"],
)
