"""The active runbooks."""

from typing import Annotated, Any

import msgspec
from litestar import Request, Router, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from msgspec import Meta, Struct

from burnwarden.api import problems
from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Injected,
    Limit,
    Page,
    name_schema,
    paginate_items,
)
from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.runbooks.model import Runbook
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.units import Duration, format_duration
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.status import RunbookState, StatusQueries
from burnwarden.workflows.system.reload import ConfigurationReloader


class RunbookSummary(Struct, kw_only=True):
    name: str
    title: str
    source: Annotated[str, Meta(description="Its file, or `bundled`.")]
    priority: int
    match: list[str]
    does: list[StepKind]


class RunbookDetail(RunbookSummary, kw_only=True):
    definition: Annotated[dict[str, Any], Meta(description="Its front matter, with the defaults filled in.")]
    text: Annotated[str, Meta(description="Markdown.")]


@get("/", role="read", operation_id="listRunbooks", summary="List runbooks, in the order they are tried")
async def list_runbooks(
    context_provider: Injected[DecisionContextProvider],
    does: FromQuery[StepKind | None] = None,
    search: Annotated[str, QueryParameter(description="Part of the name, the title or a matcher.")] = "",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[RunbookSummary], name_schema("RunbookPage")]:
    summaries = [
        summary
        for summary in map(_to_runbook_summary, context_provider.runbooks.runbooks)
        if does in (None, *summary.does)
        and any(search.lower() in text.lower() for text in (summary.name, summary.title, *summary.match))
    ]
    return paginate_items(summaries, limit, cursor)


@get("/{name:str}", role="read", operation_id="getRunbook", summary="A runbook")
async def get_runbook(
    name: FromPath[str], context_provider: Injected[DecisionContextProvider]
) -> RunbookDetail:
    if (runbook := context_provider.runbooks.get(name)) is None:
        raise NotFoundError(f"there is no runbook {name}; `burnwarden runbooks` lists them")
    definition = msgspec.to_builtins(runbook, enc_hook=_format_as_source)
    del definition["source"]
    text = definition.pop("text")
    return RunbookDetail(
        **msgspec.structs.asdict(_to_runbook_summary(runbook)), definition=definition, text=text
    )


class ReloadReport(RunbookState, kw_only=True):
    changed: Annotated[list[str], Meta(description="The top-level keys whose new values were applied.")]


# Not under /runbooks, where it would hide a runbook named "reload".
@post("/reload", status_code=200, operation_id="reloadRunbooks", summary="Reload the configuration files")
async def reload_configuration(
    request: Request[Any, Any, Any],
    status_queries: Injected[StatusQueries],
    reloader: Injected[ConfigurationReloader],
) -> ReloadReport:
    """Only on this replica. If a file is invalid, `error` is set and nothing is changed."""
    result = await reloader.reload_on_request()
    if result.error:
        problems.note_error(request.scope, 400, result.error)
    state = msgspec.structs.asdict(status_queries.get_runbook_state())
    return ReloadReport(**state, changed=result.changed_keys)


def _to_runbook_summary(runbook: Runbook) -> RunbookSummary:
    return RunbookSummary(
        name=runbook.name,
        title=runbook.title,
        source=runbook.source,
        priority=runbook.priority,
        match=[str(matchers) for matchers in runbook.match],
        does=list(dict.fromkeys(step.do for step in runbook.steps)),
    )


def _format_as_source(value: object) -> str:
    return format_duration(value) if isinstance(value, Duration) else str(value)


router = Router(
    "/api/v1",
    route_handlers=[Router("/runbooks", route_handlers=[list_runbooks, get_runbook]), reload_configuration],
    tags=["Runbooks"],
)
