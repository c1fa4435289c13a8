"""The route that lists the audit log."""

from datetime import datetime
from typing import Annotated

from litestar import Router, get
from litestar.params import FromQuery, QueryParameter
from msgspec import Meta, Struct

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Injected,
    Limit,
    Page,
    build_page,
    name_schema,
    parse_id_cursor,
    to_timestamp,
)
from burnwarden.domain.audit import AuditEntry, AuditFilter, AuditOutcome
from burnwarden.domain.units import to_datetime
from burnwarden.workflows.system.audit_log import AuditLog


class AuditEntryView(Struct, kw_only=True):
    id: int
    at: datetime
    actor: Annotated[str | None, Meta(description="The person or token; null without a valid credential.")]
    role: str | None
    credential: Annotated[str | None, Meta(description="The kind of credential that identified the actor.")]
    source: Annotated[str | None, Meta(description="The client's address.")]
    interface: Annotated[str | None, Meta(description="`api`, `console`, `signal` or `file`.")]
    request: Annotated[str, Meta(description="The method and the path.")]
    parameters: dict[str, str]
    reason: str
    nodes: Annotated[list[str], Meta(description="The nodes that the request named or changed.")]
    outcome: AuditOutcome
    status: Annotated[int | None, Meta(description="The HTTP status; null if no response was recorded.")]
    detail: Annotated[str, Meta(description="The error message.")]
    request_count: Annotated[int, Meta(description="More than 1 in a summary of refused requests.")]


@get("/audit", role="read", operation_id="listAuditEntries", summary="List the audit log, newest first")
async def list_audit_entries(
    audit_log: Injected[AuditLog],
    # The parameter name `actor` is the caller.
    actor_filter: Annotated[str | None, QueryParameter(name="actor")] = None,
    node: FromQuery[str | None] = None,
    outcome: FromQuery[AuditOutcome | None] = None,
    since: Annotated[datetime | None, QueryParameter(description="Received at or after this.")] = None,
    until: Annotated[datetime | None, QueryParameter(description="Received before this.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[AuditEntryView], name_schema("AuditEntryPage")]:
    filters = AuditFilter(
        actor=actor_filter, node=node, outcome=outcome, since=to_timestamp(since), until=to_timestamp(until)
    )
    entries, total = await audit_log.find_entries(filters, parse_id_cursor(cursor), limit + 1)
    return build_page([to_entry_view(entry) for entry in entries], total, limit, lambda entry: entry.id)


def to_entry_view(entry: AuditEntry) -> AuditEntryView:
    return AuditEntryView(
        id=entry.id,
        at=to_datetime(entry.at),
        actor=entry.actor or None,
        role=entry.role or None,
        credential=entry.credential or None,
        source=entry.source or None,
        interface=entry.interface or None,
        request=entry.request,
        parameters=entry.parameters,
        reason=entry.reason,
        nodes=sorted(entry.nodes),
        outcome=entry.outcome,
        status=entry.status,
        detail=entry.detail,
        request_count=entry.request_count,
    )


router = Router("/api/v1", route_handlers=[list_audit_entries], tags=["Audit"])
