"""Rollouts: one task on many nodes, a few at a time."""

import time
from datetime import datetime
from typing import Annotated, Literal

from litestar import Router, get, post
from litestar.params import JSONBody, QueryParameter
from msgspec import Meta, Struct

from burnwarden.api.access import require_role
from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    Injected,
    Limit,
    Name,
    Page,
    Reason,
    Remark,
    build_page,
    get_reason,
    name_schema,
    parse_id_cursor,
    to_optional_datetime,
)
from burnwarden.api.node_commands import NodeSelection
from burnwarden.auth.callers import Caller
from burnwarden.domain.hostlists import MAX_HOSTS, format_hostlist
from burnwarden.domain.rollouts.model import Rollout, RolloutNode, RolloutNodeState, RolloutState
from burnwarden.domain.rollouts.planner import list_affected_jobs
from burnwarden.domain.units import HOUR
from burnwarden.workflows.maintenance.service import RolloutService

_MAX_POSITION = 2**31 - 1


class NewRollout(NodeSelection, frozen=True, kw_only=True):
    task: Name
    reason: Reason
    max_unavailable: Annotated[
        int, Meta(ge=1, le=MAX_HOSTS, description="How many nodes may be out at once.")
    ] = 1
    max_failures: Annotated[
        int, Meta(ge=0, le=MAX_HOSTS, description="It halts when more nodes than this have failed.")
    ] = 0
    drain: Annotated[Literal["wait", "evict"], Meta(description="Wait for jobs, or evict them.")] = "wait"
    scope: Annotated[
        str,
        Meta(max_length=253, description="It waits while this is frozen. By default, the capacity SLO's."),
    ] = ""
    ignore_budget: Annotated[bool, Meta(description="Proceed past the capacity budget. Admins only.")] = False


class RolloutView(Struct, kw_only=True):
    id: int
    task: str
    nodes: Annotated[str, Meta(description="A host list.")]
    reason: str
    by: str
    state: RolloutState
    state_reason: Annotated[str, Meta(description="Why it is paused, halted or aborted.")]
    wait_reason: Annotated[str, Meta(description="Why a running rollout starts no further node.")]
    scope: str
    drain: Literal["wait", "evict"]
    max_unavailable: int
    max_failures: int
    started_at: datetime
    ended_at: Annotated[datetime | None, Meta(description="Null while a node is pending or active.")]
    total: int
    pending: int
    active: int
    passed: int
    failed: int
    skipped: int


class RolloutNodeView(Struct, kw_only=True):
    node: str
    state: RolloutNodeState
    incident: int | None
    detail: Annotated[str, Meta(description="Its current stage, or why it failed or was skipped.")]
    started_at: datetime | None
    ended_at: datetime | None


class PlannedBatch(Struct, kw_only=True):
    nodes: Annotated[str, Meta(description="A host list of nodes that are cordoned together.")]
    jobs: list[str]


class PlannedJob(Struct, kw_only=True):
    kind: str
    name: str
    gpus: int
    nodes: int
    interruptions: Annotated[int, Meta(description="The number of batches that it runs on.")]
    gpu_hours: Annotated[float | None, Meta(description="What it has used since it started.")]


class RolloutPlan(Struct, kw_only=True):
    total: int
    max_unavailable: Annotated[int, Meta(description="The requested limit, or the guards' if that is lower.")]
    idle_nodes: Annotated[str, Meta(description="A host list. These go first.")]
    batches: list[PlannedBatch]
    jobs: list[PlannedJob]
    node_seconds: Annotated[float, Meta(description="The timeouts of the task and the load test.")]
    gpu_hours: Annotated[float, Meta(description="The cost if every node is out for `node_seconds`.")]
    budget_gpu_hours: Annotated[float | None, Meta(description="What the capacity budget has left.")]
    unavailable: Annotated[dict[str, str], Meta(description="The nodes that it cannot take now, and why.")]
    wait_reason: Annotated[str, Meta(description="Why it could not start a node now.")]


def _build_rollout(data: NewRollout, by: str) -> Rollout:
    return Rollout(
        task=data.task,
        reason=data.reason.strip(),
        by=by,
        hostlist=data.nodes,
        scope=data.scope,
        max_unavailable=data.max_unavailable,
        max_failures=data.max_failures,
        evict=data.drain == "evict",
        ignore_budget=data.ignore_budget,
        started_at=time.time(),
    )


def _to_rollout_view(rollout: Rollout) -> RolloutView:
    return RolloutView(
        id=rollout.id,
        task=rollout.task,
        nodes=rollout.hostlist,
        reason=rollout.reason,
        by=rollout.by,
        state=rollout.state,
        state_reason=rollout.state_reason,
        wait_reason=rollout.wait_reason,
        scope=rollout.scope,
        drain="evict" if rollout.evict else "wait",
        max_unavailable=rollout.max_unavailable,
        max_failures=rollout.max_failures,
        started_at=to_optional_datetime(rollout.started_at),
        ended_at=to_optional_datetime(rollout.ended_at),
        total=rollout.count_nodes(),
        **{state.value: rollout.count_nodes(state) for state in RolloutNodeState},
    )


def _to_node_view(node: RolloutNode) -> RolloutNodeView:
    return RolloutNodeView(
        node=node.name,
        state=node.state,
        incident=node.incident_id,
        detail=node.detail,
        started_at=to_optional_datetime(node.started_at),
        ended_at=to_optional_datetime(node.ended_at),
    )


@get("/", role="read", operation_id="listRollouts", summary="List rollouts, newest first")
async def list_rollouts(
    rollouts: Injected[RolloutService],
    state_filter: Annotated[RolloutState | None, QueryParameter(name="state")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[RolloutView], name_schema("RolloutPage")]:
    rows, total = await rollouts.list_rollouts(state_filter, parse_id_cursor(cursor), limit + 1)
    return build_page([_to_rollout_view(row) for row in rows], total, limit, lambda view: view.id)


@post("/", role="operator", operation_id="startRollout", summary="Start a rollout")
async def start_rollout(
    rollouts: Injected[RolloutService], caller: Injected[Caller], data: JSONBody[NewRollout]
) -> RolloutView:
    """It responds once the rollout is recorded."""
    if data.ignore_budget:
        require_role(caller, "admin", action="`ignore_budget`")
    return _to_rollout_view(await rollouts.start_rollout(_build_rollout(data, caller.name), data.labels))


@post("/plan", role="operator", status_code=200, operation_id="planRollout", summary="Preview a rollout")
async def plan_rollout(
    rollouts: Injected[RolloutService], actor: Injected[str], data: JSONBody[NewRollout]
) -> RolloutPlan:
    """Nothing is recorded."""
    preview, now = await rollouts.preview_rollout(_build_rollout(data, actor), data.labels), time.time()
    return RolloutPlan(
        total=sum(len(batch.nodes) for batch in preview.batches),
        max_unavailable=preview.max_width,
        idle_nodes=format_hostlist(batch.nodes[0] for batch in preview.batches if not batch.jobs),
        batches=[
            PlannedBatch(nodes=format_hostlist(batch.nodes), jobs=[job.name for job in batch.jobs])
            for batch in preview.batches
            if batch.jobs
        ],
        jobs=[
            PlannedJob(
                kind=job.kind,
                name=job.name,
                gpus=job.gpus,
                nodes=job.nodes,
                interruptions=interruptions,
                gpu_hours=round(job.gpus * max(now - job.started_at, 0) / HOUR, 1)
                if job.started_at
                else None,
            )
            for job, interruptions in list_affected_jobs(preview.batches)
        ],
        node_seconds=preview.node_seconds,
        gpu_hours=round(preview.gpu_hours, 1),
        budget_gpu_hours=round(preview.remaining_budget.gpu_seconds / HOUR, 1)
        if preview.remaining_budget
        else None,
        unavailable=preview.unavailable,
        wait_reason=preview.wait_reason,
    )


@get("/{id:int}", role="read", operation_id="getRollout", summary="A rollout and its progress")
async def get_rollout(id: Id, rollouts: Injected[RolloutService]) -> RolloutView:
    return _to_rollout_view(await rollouts.get_rollout(id))


@get("/{id:int}/nodes", role="read", operation_id="listRolloutNodes", summary="List a rollout's nodes")
async def list_rollout_nodes(
    id: Id,
    rollouts: Injected[RolloutService],
    state_filter: Annotated[RolloutNodeState | None, QueryParameter(name="state")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[RolloutNodeView], name_schema("RolloutNodePage")]:
    after = None if (position := parse_id_cursor(cursor)) is None else min(position, _MAX_POSITION)
    nodes, total = await rollouts.list_nodes(id, state_filter, after, limit + 1)
    page = build_page(nodes, total, limit, lambda node: node.position)
    return Page([_to_node_view(node) for node in page.items], page.total, page.next)


@post("/{id:int}/pause", role="operator", status_code=200, operation_id="pauseRollout", summary="Pause it")
async def pause_rollout(
    id: Id, rollouts: Injected[RolloutService], actor: Injected[str], data: JSONBody[Remark | None] = None
) -> RolloutView:
    """Nodes whose task has started finish. The others return to service, and are pending again."""
    return _to_rollout_view(await rollouts.pause_rollout(id, actor, get_reason(data)))


@post("/{id:int}/resume", role="operator", status_code=200, operation_id="resumeRollout", summary="Resume it")
async def resume_rollout(
    id: Id, rollouts: Injected[RolloutService], actor: Injected[str], data: JSONBody[Remark | None] = None
) -> RolloutView:
    """It continues after a pause or a halt. A failed node stays out, and is not tried again."""
    return _to_rollout_view(await rollouts.resume_rollout(id, actor, get_reason(data)))


@post("/{id:int}/abort", role="operator", status_code=200, operation_id="abortRollout", summary="Abort it")
async def abort_rollout(
    id: Id, rollouts: Injected[RolloutService], actor: Injected[str], data: JSONBody[Remark | None] = None
) -> RolloutView:
    """Nodes whose task has started finish. The others return to service, and are skipped."""
    return _to_rollout_view(await rollouts.abort_rollout(id, actor, get_reason(data)))


router = Router(
    "/api/v1/rollouts",
    route_handlers=[
        list_rollouts,
        start_rollout,
        plan_rollout,
        get_rollout,
        list_rollout_nodes,
        pause_rollout,
        resume_rollout,
        abort_rollout,
    ],
    tags=["Rollouts"],
)
