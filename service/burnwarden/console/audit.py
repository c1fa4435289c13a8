"""The audit log page."""

from datetime import date
from typing import Annotated, Literal

from litestar import get
from litestar.params import FromQuery, QueryParameter

from burnwarden.api.audit import to_entry_view
from burnwarden.api.common_schemas import IdFilter, Injected, build_page
from burnwarden.console.rendering import ConsoleRequest, Html, render_page
from burnwarden.domain.audit import AuditFilter, AuditOutcome
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.units import DAY
from burnwarden.workflows.system.audit_log import AuditLog

_PAGE_SIZE = 50


@get("/audit")
async def show_audit_log(
    request: ConsoleRequest,
    audit_log: Injected[AuditLog],
    actor_filter: Annotated[str, QueryParameter(name="actor", max_length=253)] = "",
    node: Annotated[str, QueryParameter(max_length=253)] = "",
    outcome: FromQuery[Literal["succeeded", "refused", "failed", "partial", ""]] = "",
    since: FromQuery[str] = "",
    until: FromQuery[str] = "",
    before: IdFilter = None,
) -> Html:
    filters = AuditFilter(
        actor=actor_filter.strip() or None,
        node=node.strip() or None,
        outcome=AuditOutcome(outcome) if outcome else None,
        since=_parse_date("since", since) if since else None,
        until=_parse_date("until", until) + DAY if until else None,
    )
    entries, total = await audit_log.find_entries(filters, before, _PAGE_SIZE + 1)
    return await render_page(
        request,
        "audit.html",
        page=build_page([to_entry_view(entry) for entry in entries], total, _PAGE_SIZE, lambda view: view.id),
        filters=filters,
        is_filtered=filters != AuditFilter() or before is not None,
        outcomes=list(AuditOutcome),
        since=since,
        until=until,
        before=before,
    )


def _parse_date(name: str, text: str) -> float:
    """Return the start of that day in UTC, in Unix seconds."""
    try:
        return (date.fromisoformat(text) - date(1970, 1, 1)).total_seconds()
    except ValueError:
        raise InvalidError(f"{name}: expected a date such as 2030-05-17") from None


ROUTES = (show_audit_log,)
