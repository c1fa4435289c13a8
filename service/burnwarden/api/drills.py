"""Drills, their runs, and the synthetic series."""

from datetime import datetime
from typing import Annotated, Literal

from litestar import Response, Router, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from msgspec import Meta, Struct

from burnwarden.api.access import PUBLIC
from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    Injected,
    Limit,
    Page,
    build_page,
    name_schema,
    paginate_items,
    parse_id_cursor,
    to_optional_datetime,
)
from burnwarden.domain.drills.runs import HOPS, Hop, Kind, Run, State
from burnwarden.domain.drills.status import DrillStatus
from burnwarden.workflows.drills.service import DrillService


class DrillHop(Struct, kw_only=True):
    name: str
    proves: str
    state: Literal["waiting", "running", "passed", "failed", "skipped"]
    started_at: Annotated[datetime | None, Meta(description="Null if the run has not reached this hop.")]
    ended_at: datetime | None
    seconds: float | None
    detail: str
    mend: str


class DrillRun(Struct, kw_only=True):
    id: int
    drill: str
    state: State
    by: str
    subject: Annotated[str, Meta(description="The canary node, or the SLO.")]
    label: Annotated[str, Meta(description="The value of `burnwarden_drill` on its series and alerts.")]
    started_at: datetime
    ended_at: datetime | None
    reason: Annotated[str, Meta(description="Why it failed or was skipped.")]
    broken_hop: Annotated[str, Meta(description="The first hop that failed.")]
    mend: str
    incident: int | None
    hops: list[DrillHop]


class DrillStanding(Struct, kw_only=True):
    name: str
    title: str
    kind: Kind
    schedule: str
    timezone: str
    next_run_at: Annotated[datetime | None, Meta(description="Null if it is not scheduled.")]
    last_proven_at: datetime | None
    overdue: bool
    failures: Annotated[int, Meta(description="Failed runs since it last passed.")]
    unable: Annotated[str, Meta(description="Why this installation cannot run it at all.")]
    last_run: DrillRun | None


def _to_drill_hop(hop: Hop) -> DrillHop:
    return DrillHop(
        name=hop.name,
        proves=HOPS.get(hop.name, ""),
        state=hop.state,
        started_at=to_optional_datetime(hop.started_at),
        ended_at=to_optional_datetime(hop.ended_at),
        seconds=round(hop.ended_at - hop.started_at, 3) if hop.started_at and hop.ended_at else None,
        detail=hop.detail,
        mend=hop.suggested_fix,
    )


def _to_drill_run(run: Run) -> DrillRun:
    return DrillRun(
        id=run.id,
        drill=run.drill,
        state=run.state,
        by=run.by,
        subject=run.subject,
        label=run.label,
        started_at=to_optional_datetime(run.started_at),
        ended_at=to_optional_datetime(run.ended_at),
        reason=run.reason,
        broken_hop=run.broken_hop,
        mend=run.suggested_fix,
        incident=run.incident,
        hops=[_to_drill_hop(hop) for hop in run.hops],
    )


def _to_drill_standing(status: DrillStatus) -> DrillStanding:
    return DrillStanding(
        name=status.name,
        title=status.title,
        kind=status.kind,
        schedule=status.schedule,
        timezone=status.timezone,
        next_run_at=to_optional_datetime(status.next_at),
        last_proven_at=to_optional_datetime(status.proven_at),
        overdue=status.overdue,
        failures=status.failures,
        unable=status.unable,
        last_run=_to_drill_run(status.last) if status.last else None,
    )


@get(
    "/api/v1/drills", role="read", operation_id="listDrills", summary="List drills, and when each was proven"
)
async def list_drills(
    drills: Injected[DrillService],
    kind: FromQuery[Kind | None] = None,
    overdue: FromQuery[bool | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[DrillStanding], name_schema("DrillPage")]:
    statuses = [
        status
        for status in await drills.list_statuses()
        if kind in (None, status.kind) and overdue in (None, status.overdue)
    ]
    return paginate_items([_to_drill_standing(status) for status in statuses], limit, cursor)


@get("/api/v1/drills/{name:str}", role="read", operation_id="getDrill", summary="Show a drill")
async def get_drill(drills: Injected[DrillService], name: FromPath[str]) -> DrillStanding:
    return _to_drill_standing(await drills.get_status(name))


@post("/api/v1/drills/{name:str}/runs", status_code=202, operation_id="runDrill", summary="Run a drill now")
async def run_drill(drills: Injected[DrillService], actor: Injected[str], name: FromPath[str]) -> DrillRun:
    """Returns immediately; poll the run for its progress. If the drill is running, that run is returned."""
    return _to_drill_run(await drills.start_run(name, actor))


@get("/api/v1/drill-runs", role="read", operation_id="listDrillRuns", summary="List drill runs")
async def list_drill_runs(
    drills: Injected[DrillService],
    drill: FromQuery[str | None] = None,
    state_filter: Annotated[State | None, QueryParameter(name="state")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[DrillRun], name_schema("DrillRunPage")]:
    """Newest first."""
    runs, total = await drills.list_runs(drill, state_filter, parse_id_cursor(cursor), limit + 1)
    return build_page([_to_drill_run(run) for run in runs], total, limit, lambda run: run.id)


@get(
    "/api/v1/drill-runs/{id:int}", role="read", operation_id="getDrillRun", summary="Show a run and its hops"
)
async def get_drill_run(drills: Injected[DrillService], id: Id) -> DrillRun:
    return _to_drill_run(await drills.get_run(id))


@get(
    "/metrics/drills",
    role=PUBLIC,
    operation_id="getDrillSeries",
    summary="Synthetic series of the running drills",
    media_type="text/plain",
)
async def get_drill_series(drills: Injected[DrillService]) -> Response[str]:
    """The same on every replica, and empty between drills."""
    return Response(await drills.render_series(), media_type="text/plain; version=0.0.4")


router = Router(
    "/",
    route_handlers=[list_drills, get_drill, run_drill, list_drill_runs, get_drill_run, get_drill_series],
    tags=["Drills"],
)
