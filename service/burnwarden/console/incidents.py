"""The incident list, the incident page, and operator commands on an incident."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery, QueryParameter, URLEncodedBody

from burnwarden.api.access import require_role
from burnwarden.api.common_schemas import Id, IdFilter, Injected, build_page
from burnwarden.auth.callers import Caller
from burnwarden.console.formats import format_count
from burnwarden.console.forms import Form
from burnwarden.console.rendering import HEADERS, ConsoleRequest, Html, build_command_response, render_page
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.filters import IncidentFilter, RunFilter
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.public_names import PublicKind, parse_public_kind
from burnwarden.domain.notifications.model import Severity
from burnwarden.domain.runbooks.model import Runbook, RunbookSet
from burnwarden.workflows.budgets.service import BudgetService
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.jobs.service import JobService
from burnwarden.workflows.queries.incidents import (
    IncidentQueries,
    IncidentView,
)
from burnwarden.workflows.scorecard.service import ScorecardService

_PAGE_SIZE = 50
_MAX_MEMBERS = 1_000_000
Verb = Literal["acknowledge", "comment", "approve", "reject", "release", "close"]


@get("/incidents")
async def show_incidents(
    request: ConsoleRequest,
    incident_queries: Injected[IncidentQueries],
    show: FromQuery[Literal["open", "attention", "closed", "all"]] = "open",
    kind: FromQuery[Literal[PublicKind, ""]] = "",
    severity: FromQuery[Literal[Severity, ""]] = "",
    node: Annotated[str, QueryParameter(max_length=253)] = "",
    before: IdFilter = None,
) -> Html:
    filters = IncidentFilter(
        state=show if show in ("open", "closed") else None,
        attention=True if show == "attention" else None,
        kind=parse_public_kind(kind) if kind else None,
        severity=severity or None,
        node=node.strip() or None,
    )
    result = await incident_queries.find_incidents(filters, before, _PAGE_SIZE + 1)
    return await render_page(
        request,
        "incidents.html",
        page=build_page(*result, _PAGE_SIZE, lambda incident: incident.id),
        show=show,
        filters=filters,
        kind=kind,
        before=before,
        kinds=get_args(PublicKind),
        severities=get_args(Severity),
    )


@get("/incidents/{id:int}")
async def show_incident(
    request: ConsoleRequest,
    id: Id,
    incident_queries: Injected[IncidentQueries],
    context_provider: Injected[DecisionContextProvider],
    jobs: Injected[JobService],
    budgets: Injected[BudgetService],
) -> Html:
    detail = await incident_queries.get_incident_detail(id)
    runs, run_count = await jobs.list_runs(RunFilter(incident=id), _PAGE_SIZE)
    on_fleet = context_provider.fleet.nodes if context_provider.fleet else {}
    # Burnwarden's own incidents about a budget are named `budget/NAME` and `freeze/NAME`.
    slo = detail.subject.partition("/")[2] if detail.kind == "system" else detail.subject
    return await render_page(
        request,
        "incident.html",
        incident=detail,
        runbooks=detail.runbooks or _list_member_runbooks(detail.members, context_provider.runbooks),
        runs=runs,
        run_count=run_count,
        is_in_fleet=detail.node in on_fleet,
        slo=slo if detail.kind in ("slo", "system") and slo in budgets.policy.budgets else None,
    )


@get("/incidents/{id:int}/postmortem.md")
async def get_postmortem(id: Id, scorecards: Injected[ScorecardService]) -> Response[str]:
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="postmortem-{id}.md"'}
    return Response(await scorecards.render_postmortem(id), media_type="text/markdown", headers=headers)


@post("/incidents/{id:int}/{verb:str}", form_role="operator")
async def send_incident_command(
    request: ConsoleRequest,
    id: Id,
    verb: FromPath[Verb],
    incident_queries: Injected[IncidentQueries],
    commands: Injected[OperatorCommands],
    caller: Injected[Caller],
    data: URLEncodedBody[Form],
) -> Html:
    if verb == "close":
        require_role(caller, "admin", action="closing an incident")
    node_count = None
    if data.listed:
        await _reject_unlisted_members(incident_queries, id, data)
        node_count = len(data.listed.split()) + data.unlisted
    await commands.send_to_incident(
        id, _build_command(verb, caller, data), nodes=node_count, member_versions=data.get_member_versions()
    )
    return build_command_response(request, f"incidents/{id}")


@post("/actions/{id:int}/retry")
async def retry_action(
    request: ConsoleRequest, id: Id, commands: Injected[OperatorCommands], actor: Injected[str]
) -> Html:
    return build_command_response(request, f"incidents/{(await commands.retry_action(id, actor)).id}")


async def _reject_unlisted_members(incident_queries: IncidentQueries, incident_id: int, form: Form) -> None:
    """Reject the command if members were added after the confirmation dialog was rendered."""
    members, _ = await incident_queries.find_incidents(
        IncidentFilter(), None, _MAX_MEMBERS, member_of=incident_id
    )
    listed = set(form.listed.split())
    unlisted_members = [
        member
        for member in members
        if str(member.id) not in listed and (not form.ask or form.ask in member.asks)
    ]
    if (extra_count := len(unlisted_members) - form.unlisted) > 0:
        raise RejectedError(
            f"nothing was done, because it would now affect {format_count(extra_count, 'more node')} than "
            "you were shown. Reload the page and check the list."
        )


def _list_member_runbooks(members: Sequence[IncidentView], runbook_set: RunbookSet) -> list[Runbook]:
    """Return the members' runbooks, because an aggregate incident has no alert or runbook of its own."""
    names = sorted({member.runbook for member in members if member.runbook})
    return [runbook for name in names for runbook in runbook_set.list_displayed_runbooks(name, {})]


def _build_command(verb: Verb, caller: Caller, form: Form) -> events.Command:
    if verb in ("approve", "reject"):
        return events.ApprovalCommand(
            by=caller.name,
            reason=form.reason,
            ask=form.ask,
            version=form.version,
            approved=verb == "approve",
            override_guards=caller.has_role("admin"),
        )
    if verb == "comment":
        return events.CommentCommand(by=caller.name, reason=form.require_reason())
    command_types: dict[
        str, type[events.AcknowledgeCommand | events.ReleaseCommand | events.CloseCommand]
    ] = {
        "acknowledge": events.AcknowledgeCommand,
        "release": events.ReleaseCommand,
        "close": events.CloseCommand,
    }
    return command_types[verb](by=caller.name, reason=form.reason, version=form.version)


ROUTES = (show_incidents, show_incident, get_postmortem, send_incident_command, retry_action)
