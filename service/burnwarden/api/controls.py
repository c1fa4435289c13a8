"""Fleet-wide routes: status, guards, pause, maintenance windows and test alerts."""

import time
from datetime import datetime
from typing import Annotated

from litestar import Router, delete, get, post
from litestar.params import JSONBody
from msgspec import Meta, Struct, field

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    Injected,
    Limit,
    Name,
    Page,
    Reason,
    RequestBody,
    VersionedRemark,
    get_reason,
    get_version,
    name_schema,
    paginate_items,
    parse_duration,
    to_timestamp,
)
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.hostlists import parse_hostlist
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.intake.send_test_alert import TestAlertSender
from burnwarden.workflows.queries import status as views
from burnwarden.workflows.queries.incidents import IncidentView, to_incident_view
from burnwarden.workflows.queries.status import StatusQueries

Labels = Annotated[dict[Name, Annotated[str, Meta(max_length=1000)]], Meta(max_length=64)]


class NewWindow(RequestBody, frozen=True, kw_only=True):
    reason: Reason
    starts_at: Annotated[datetime | None, Meta(description="By default, now.")] = None
    ends_at: datetime | None = None
    duration: Annotated[str | None, Meta(description="In place of `ends_at`.", examples=["2h"])] = None
    nodes: Annotated[list[Name], Meta(max_length=10_000)] = field(default_factory=list)
    labels: Annotated[Labels, Meta(description="It also covers the nodes that have all of these.")] = field(
        default_factory=dict
    )
    all_nodes: Annotated[bool, Meta(description="In place of `nodes` and `labels`.")] = False


class TestAlert(RequestBody, frozen=True, kw_only=True):
    labels: Labels = field(default_factory=dict)
    resolved: Annotated[bool, Meta(description="End the test alert that has these labels.")] = False
    for_real: Annotated[bool, Meta(description="Allow it to cordon a node or freeze a scope.")] = False


class SentTestAlert(Struct):
    labels: dict[str, str]
    incident: IncidentView


@get("/status", role="read", operation_id="getStatus", summary="Show the fleet's status")
async def get_status(
    status_queries: Injected[StatusQueries],
) -> views.Status:
    return await status_queries.get_status()


@get(
    "/guards", role="read", operation_id="listGuards", summary="List the guards and their remaining capacity"
)
async def list_guards(
    status_queries: Injected[StatusQueries], limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Annotated[Page[views.GuardView], name_schema("GuardPage")]:
    return paginate_items(await status_queries.list_guard_views(), limit, cursor)


@post(
    "/pause",
    role="operator",
    status_code=200,
    operation_id="pause",
    summary="Stop all automatic node actions",
)
async def pause_node_actions(
    commands: Injected[OperatorCommands], actor: Injected[str], data: JSONBody[VersionedRemark | None] = None
) -> views.Pause:
    """Alerts are still recorded, notifications are still sent, and operator commands still work."""
    return views.pause_view(await commands.pause_node_actions(actor, get_reason(data), get_version(data)))


@post(
    "/resume",
    role="operator",
    status_code=200,
    operation_id="resume",
    summary="Resume automatic node actions",
)
async def resume_node_actions(
    commands: Injected[OperatorCommands], actor: Injected[str], data: JSONBody[VersionedRemark | None] = None
) -> views.Pause:
    return views.pause_view(await commands.resume_node_actions(actor, get_version(data)))


@get("/maintenance", role="read", operation_id="listWindows", summary="List current and future windows")
async def list_windows(
    status_queries: Injected[StatusQueries], limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Annotated[Page[views.WindowView], name_schema("WindowPage")]:
    return paginate_items(views.list_window_views(await status_queries.read_controls()), limit, cursor)


@post("/maintenance", operation_id="planWindow", summary="Declare planned work")
async def plan_window(
    commands: Injected[OperatorCommands], actor: Injected[str], data: JSONBody[NewWindow]
) -> views.WindowView:
    # An accidentally empty `nodes` list must not suppress node actions for the whole fleet.
    if bool(data.nodes or data.labels) == data.all_nodes:
        raise InvalidError("give either `nodes` or `labels`, or else `all_nodes`")
    starts_at = to_timestamp(data.starts_at) or time.time()
    if data.ends_at is not None and data.duration is None:
        ends_at = to_timestamp(data.ends_at)
    elif data.duration is not None and data.ends_at is None:
        ends_at = starts_at + parse_duration(data.duration)
    else:
        raise InvalidError("give either `ends_at` or `duration`")
    node_names = parse_hostlist(",".join(data.nodes))
    if data.nodes and not node_names:
        raise InvalidError("`nodes` names no node")
    window = await commands.plan_window(actor, data.reason, starts_at, ends_at, node_names, data.labels)
    return views.to_window_view(window)


@delete("/maintenance/{id:int}", operation_id="endWindow", summary="End or cancel a window")
async def end_window(id: Id, commands: Injected[OperatorCommands], actor: Injected[str]) -> None:
    await commands.end_window(id, actor)


@post("/test-alert", status_code=200, operation_id="sendTestAlert", summary="Send a test alert, or end one")
async def send_test_alert(
    test_alerts: Injected[TestAlertSender],
    actor: Injected[str],
    data: JSONBody[TestAlert | None] = None,
) -> SentTestAlert:
    """Its pages and tickets are real. It fires until the returned labels are sent again as `resolved`."""
    data = data or TestAlert()
    labels = test_alerts.build_labels(data.labels)
    incident = await test_alerts.send_alert(labels, actor, resolved=data.resolved, for_real=data.for_real)
    return SentTestAlert(labels, to_incident_view(incident))


router = Router(
    "/api/v1",
    route_handlers=[
        get_status,
        list_guards,
        pause_node_actions,
        resume_node_actions,
        list_windows,
        plan_window,
        end_window,
        send_test_alert,
    ],
    tags=["Controls"],
)
