"""The recorded alerts, as webhook bodies that `replay` reads."""

from datetime import datetime
from typing import Annotated, Any

from litestar import Router, get
from msgspec import Meta, Struct

from burnwarden.api.common_schemas import (
    Cursor,
    Injected,
    Limit,
    parse_id_cursor,
    to_optional_datetime,
    to_timestamp,
)
from burnwarden.api.scorecard import Since, Until
from burnwarden.simulation.replay.recording import build_webhook
from burnwarden.workflows.queries.history import HistoryQueries


class HistoryNode(Struct):
    name: str
    gpus: int
    pool: str
    domain: str


class History(Struct, kw_only=True):
    since: datetime
    until: datetime
    nodes: Annotated[list[HistoryNode], Meta(description="The fleet. Only the first page has it.")]
    webhooks: Annotated[list[dict[str, Any]], Meta(description="One for each time that an alert fired.")]
    next: str | None


@get("/history", role="read", operation_id="getHistory", summary="Export a period's alerts, for replay")
async def get_history(
    history_queries: Injected[HistoryQueries],
    since: Since = None,
    until: Until = None,
    limit: Limit = 1000,
    cursor: Cursor = None,
) -> History:
    """`limit` counts incidents. Drills are excluded."""
    history = await history_queries.read_history(
        to_timestamp(since), to_timestamp(until), parse_id_cursor(cursor), limit
    )
    return History(
        since=to_optional_datetime(history.since),
        until=to_optional_datetime(history.until),
        nodes=[HistoryNode(*node) for node in history.nodes],
        webhooks=[build_webhook(interval) for interval in history.intervals],
        next=None if history.last_incident_id is None else str(history.last_incident_id),
    )


router = Router("/api/v1", route_handlers=[get_history], tags=["scorecard"])
