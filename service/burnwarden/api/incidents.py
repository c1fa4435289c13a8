"""Incidents, their actions, and operator commands."""

from datetime import datetime
from typing import Annotated, Literal

from litestar import Router, get, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Meta

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    IdFilter,
    Injected,
    Limit,
    Page,
    Reason,
    Remark,
    RequestBody,
    VersionedRemark,
    build_command,
    build_page,
    get_reason,
    name_schema,
    parse_id_cursor,
    to_timestamp,
)
from burnwarden.auth.callers import Caller
from burnwarden.domain.filters import ActionFilter, ActionState, IncidentFilter
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.public_names import (
    PublicKind,
    PublicPhase,
    parse_public_kind,
    parse_public_phase,
)
from burnwarden.domain.notifications.model import Severity
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.queries.actions import ActionQueries, ActionView, Line
from burnwarden.workflows.queries.incidents import (
    IncidentDetail,
    IncidentQueries,
    IncidentView,
    to_incident_view,
)


class NewComment(RequestBody, frozen=True, kw_only=True):
    text: Reason


class Answer(Remark, frozen=True, kw_only=True):
    ask: Annotated[str, Meta(max_length=300, description="A key of `asks`; needed if there are several.")] = (
        ""
    )
    version: Annotated[
        str,
        Meta(
            max_length=32,
            description="The request's entry in `ask_versions`; for a group or blocked incident, the highest "
            "among its members. If the request has changed, the response is 409 and nothing is done.",
        ),
    ] = ""
    nodes: (
        Annotated[int, Meta(ge=1, description="The maximum number of nodes that it may affect.")] | None
    ) = None


@get("/incidents", role="read", operation_id="listIncidents", summary="List incidents, newest first")
async def list_incidents(
    incident_queries: Injected[IncidentQueries],
    # Litestar reserves the parameter name `state`.
    state_filter: Annotated[Literal["open", "closed"] | None, QueryParameter(name="state")] = None,
    kind: FromQuery[PublicKind | None] = None,
    node: FromQuery[str | None] = None,
    subject: Annotated[
        str | None, QueryParameter(description="A node, an SLO, or else the alert's name.")
    ] = None,
    severity: FromQuery[Severity | None] = None,
    runbook: FromQuery[str | None] = None,
    cordon: FromQuery[PublicPhase | None] = None,
    attention: Annotated[bool | None, QueryParameter(description="Whether it needs an operator.")] = None,
    drill: FromQuery[bool | None] = None,
    since: Annotated[datetime | None, QueryParameter(description="Opened at or after this.")] = None,
    until: Annotated[datetime | None, QueryParameter(description="Opened before this.")] = None,
    member_of: IdFilter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[IncidentView], name_schema("IncidentPage")]:
    filters = IncidentFilter(
        state=state_filter,
        kind=parse_public_kind(kind) if kind else None,
        node=node,
        subject=subject,
        severity=severity,
        runbook=runbook,
        cordon=parse_public_phase(cordon) if cordon else None,
        attention=attention,
        drill=drill,
        since=to_timestamp(since),
        until=to_timestamp(until),
    )
    result = await incident_queries.find_incidents(
        filters, parse_id_cursor(cursor), limit + 1, member_of=member_of
    )
    return build_page(*result, limit, lambda incident: incident.id)


@get("/incidents/{id:int}", role="read", operation_id="getIncident", summary="An incident and its timeline")
async def get_incident(id: Id, incident_queries: Injected[IncidentQueries]) -> IncidentDetail:
    return await incident_queries.get_incident_detail(id)


@post(
    "/incidents/{id:int}/acknowledge",
    role="operator",
    status_code=200,
    operation_id="acknowledgeIncident",
    summary="Acknowledge an incident",
)
async def acknowledge_incident(
    id: Id,
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: JSONBody[VersionedRemark | None] = None,
) -> IncidentView:
    return to_incident_view(
        await commands.send_to_incident(id, build_command(events.AcknowledgeCommand, actor, data))
    )


@post(
    "/incidents/{id:int}/comment",
    role="operator",
    status_code=200,
    operation_id="commentOnIncident",
    summary="Add a comment to its timeline and tickets",
)
async def add_comment(
    id: Id, commands: Injected[OperatorCommands], actor: Injected[str], data: JSONBody[NewComment]
) -> IncidentView:
    return to_incident_view(
        await commands.send_to_incident(id, events.CommentCommand(by=actor, reason=data.text))
    )


@post(
    "/incidents/{id:int}/approve",
    role="operator",
    status_code=200,
    operation_id="approveIncident",
    summary="Approve a pending request",
)
async def approve_incident(
    id: Id,
    commands: Injected[OperatorCommands],
    caller: Injected[Caller],
    data: JSONBody[Answer | None] = None,
) -> IncidentView:
    """For a group or blocked incident, the approval applies to each of its nodes.

    Approving a blocked cordon overrides the guards, so it needs the admin role.
    """
    return to_incident_view(await _send_approval(commands, id, data or Answer(), caller, approved=True))


@post(
    "/incidents/{id:int}/reject",
    role="operator",
    status_code=200,
    operation_id="rejectIncident",
    summary="Reject a pending request",
)
async def reject_incident(
    id: Id,
    commands: Injected[OperatorCommands],
    caller: Injected[Caller],
    data: JSONBody[Answer | None] = None,
) -> IncidentView:
    return to_incident_view(await _send_approval(commands, id, data or Answer(), caller, approved=False))


@post(
    "/incidents/{id:int}/release",
    role="operator",
    status_code=200,
    operation_id="releaseIncident",
    summary="Release its node, or the nodes of a group that no operator holds",
)
async def release_incident(
    id: Id,
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: JSONBody[VersionedRemark | None] = None,
) -> IncidentView:
    return to_incident_view(
        await commands.send_to_incident(id, build_command(events.ReleaseCommand, actor, data))
    )


@post("/incidents/{id:int}/close", status_code=200, operation_id="closeIncident", summary="Close an incident")
async def close_incident(
    id: Id,
    commands: Injected[OperatorCommands],
    actor: Injected[str],
    data: JSONBody[VersionedRemark | None] = None,
) -> IncidentView:
    """Its firing alerts cause no further action. If its node is cordoned, release it instead."""
    return to_incident_view(
        await commands.send_to_incident(id, build_command(events.CloseCommand, actor, data))
    )


@get("/actions", role="read", operation_id="listActions", summary="List actions, newest first")
async def list_actions(
    action_queries: Injected[ActionQueries],
    state_filter: Annotated[ActionState | None, QueryParameter(name="state")] = None,
    kind: FromQuery[ActionKind | None] = None,
    incident: IdFilter = None,
    destination: FromQuery[str | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[ActionView], name_schema("ActionPage")]:
    filters = ActionFilter(state=state_filter, kind=kind, incident=incident, destination=destination)
    result = await action_queries.find_actions(filters, parse_id_cursor(cursor), limit + 1)
    return build_page(*result, limit, lambda action: action.id)


@post("/actions/{id:int}/retry", status_code=200, operation_id="retryAction", summary="Retry a failed action")
async def retry_action(id: Id, commands: Injected[OperatorCommands], actor: Injected[str]) -> IncidentView:
    """The retry is a new action of the same incident. The response is that incident."""
    return to_incident_view(await commands.retry_action(id, actor))


@get("/log", role="read", operation_id="listLog", summary="List recorded pauses and maintenance windows")
async def list_log(
    action_queries: Injected[ActionQueries],
    incident: IdFilter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[Line], name_schema("LogPage")]:
    """Newest first. With `incident`, that incident's timeline without its initial entries and actions."""
    result = await action_queries.find_timeline_entries(incident, parse_id_cursor(cursor), limit + 1)
    page = build_page(*result, limit, lambda row: row[0])
    return Page([line for _, line in page.items], page.total, page.next)


async def _send_approval(
    commands: OperatorCommands, incident_id: int, data: Answer, caller: Caller, *, approved: bool
) -> Incident:
    command = events.ApprovalCommand(
        by=caller.name,
        reason=get_reason(data),
        ask=data.ask,
        version=data.version,
        approved=approved,
        override_guards=caller.has_role("admin"),
    )
    return await commands.send_to_incident(incident_id, command, nodes=data.nodes)


router = Router(
    "/api/v1",
    route_handlers=[
        *(
            list_incidents,
            get_incident,
            acknowledge_incident,
            add_comment,
            approve_incident,
            reject_incident,
            release_incident,
            close_incident,
        ),
        *(list_actions, retry_action, list_log),
    ],
    tags=["Incidents"],
)
