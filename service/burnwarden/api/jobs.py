"""Job reports, the recorded runs, and corrections of their causes."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from litestar import Request, Router, get, post
from litestar.params import FromQuery, JSONBody
from msgspec import Meta, Struct
from msgspec.structs import asdict

from burnwarden.api import body_limits
from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    Cursor,
    Id,
    IdFilter,
    Injected,
    Limit,
    Name,
    Page,
    Reason,
    RequestBody,
    build_page,
    name_schema,
    parse_id_cursor,
    to_optional_datetime,
    to_timestamp,
)
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.filters import RunFilter
from burnwarden.domain.hostlists import expand_hostlist
from burnwarden.domain.jobs.runs import Cause, Outcome, Run, RunTermination, Times
from burnwarden.domain.jobs.states import read_state
from burnwarden.domain.units import HOUR
from burnwarden.workflows.jobs.service import JobService

_MAX_NODES = 20_000
_MAX_RANGES = 16  # per name, because expansion keeps a copy of the name for each range
_RANGE = re.compile(r"\[[^\[\]]*\]")
_JOB_ID = re.compile(r"[a-z0-9-]+/[A-Za-z0-9._:-]+|[0-9]+(_[0-9]+)?")
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Hosts = Annotated[
    tuple[Annotated[str, Meta(min_length=1, max_length=100_000)], ...],
    Meta(description="Names, or Slurm host lists such as `gpu[01-08]`."),
]


class JobReport(RequestBody, frozen=True, kw_only=True):
    job: Annotated[
        Name, Meta(description="Its own id, the same for each retry; `namespace/name` in Kubernetes.")
    ]
    state: Annotated[
        str,
        Meta(max_length=100, description="succeeded, failed, preempted, cancelled, or a Slurm job state."),
    ]
    started_at: datetime
    ended_at: Annotated[datetime | None, Meta(description="By default, now.")] = None
    submitted_at: Annotated[datetime | None, Meta(description="Gives the time in the queue.")] = None
    nodes: Hosts = ()
    failed_nodes: Hosts = ()
    gpus: Annotated[int, Meta(ge=0, le=10_000_000, description="By default, all those of its nodes.")] = 0
    pool: Annotated[str, Meta(max_length=253, description="By default, that of its nodes.")] = ""
    requeued: Annotated[bool, Meta(description="It will run again, so the job has not ended.")] = False
    reason: Annotated[str, Meta(max_length=1000)] = ""
    queue_seconds: Seconds | None = None
    restart_seconds: Seconds | None = None
    checkpoint_seconds: Seconds | None = None
    lost_seconds: Seconds | None = None
    productive_seconds: Seconds | None = None
    mfu: Annotated[float, Meta(ge=0, le=1)] | None = None


class JobCorrection(RequestBody, frozen=True, kw_only=True):
    cause: Literal["infra", "user", "preempted", "cancelled"]
    reason: Reason
    node: Annotated[str, Meta(max_length=253, description="For `infra`: the node that was at fault.")] = ""


class CheckpointReport(RequestBody, frozen=True, kw_only=True):
    job: Annotated[
        str,
        Meta(
            max_length=320,
            description="`namespace/name` in Kubernetes; the job ID in Slurm, such as `7` or `7_3`.",
        ),
    ]
    completed_at: Annotated[datetime | None, Meta(description="By default, now.")] = None


class JobCheckpoint(Struct, kw_only=True):
    job: str
    completed_at: datetime
    waiting_nodes: Annotated[
        list[str], Meta(description="The nodes whose drains wait for the job's checkpoint.")
    ]


class JobRun(Struct, kw_only=True):
    id: int
    job: str
    kind: str
    source: Literal["watch", "report"]
    outcome: Outcome
    final: Annotated[bool, Meta(description="The job ended with this run. Otherwise it was an interruption.")]
    cause: Cause
    evidence: str
    fault: str
    blamed_nodes: list[str]
    incident: int | None
    corrected_by: str
    settled: Annotated[bool, Meta(description="The attribution delay is over.")]
    started_at: datetime
    ended_at: datetime
    gpus: int
    nodes: list[str]
    pool: str
    mfu: float | None
    gpu_hours: Annotated[
        dict[str, float], Meta(description="By kind: queue, productive, restart, checkpoint, lost and other.")
    ]


def _to_job_run(run: Run) -> JobRun:
    termination, attribution = run.ending, run.verdict
    return JobRun(
        id=run.id,
        job=termination.job,
        kind=termination.kind,
        source="watch" if termination.uid else "report",
        outcome=termination.outcome,
        final=run.final,
        cause=attribution.cause,
        evidence=attribution.evidence,
        fault=attribution.fault,
        blamed_nodes=list(attribution.nodes),
        incident=attribution.incident,
        corrected_by=attribution.by,
        settled=run.counted,
        started_at=to_optional_datetime(termination.started_at),
        ended_at=to_optional_datetime(termination.ended_at),
        gpus=termination.gpus,
        nodes=list(termination.nodes),
        pool=termination.pool,
        mfu=termination.times.mfu,
        gpu_hours={kind: seconds / HOUR for kind, seconds in asdict(run.account).items()},
    )


def _iter_hostlist_names(hostlist: str) -> Iterator[str]:
    without_ranges = _RANGE.sub("]", hostlist)
    if "[" not in without_ranges and all(
        name.count("]") <= _MAX_RANGES for name in without_ranges.split(",")
    ):
        with suppress(ValueError, RecursionError):
            yield from expand_hostlist(hostlist)
            return
    raise InvalidError("nodes: write names, or host lists such as gpu[01-08,12]")


def _expand_hostlists(hostlists: tuple[str, ...]) -> list[str]:
    names: list[str] = []
    for name in (name.strip() for hostlist in hostlists for name in _iter_hostlist_names(hostlist)):
        if len(names) == _MAX_NODES or len(name) > 253 or not name.isprintable():
            raise InvalidError(f"nodes: at most {_MAX_NODES:,} names, each a line of up to 253 characters")
        names.append(name)
    return sorted(set(names) - {"", "(null)", "None assigned"})  # Slurm's values for no nodes


@post("/jobs", role="jobs", status_code=200, operation_id="reportJob", summary="Report the end of a run")
async def report_job(
    data: JSONBody[JobReport], jobs: Injected[JobService], request: Request[Any, Any, Any]
) -> JobRun:
    """Reports of one job that overlap in time are merged into one run, so a report can be repeated."""
    outcome, sign, requeued = read_state(data.state)
    started_at, queue_seconds = to_timestamp(data.started_at), data.queue_seconds
    if queue_seconds is None and data.submitted_at:
        queue_seconds = max(started_at - to_timestamp(data.submitted_at), 0)
    termination = RunTermination(
        job=data.job,
        outcome=outcome,
        sign=sign,
        requeued=requeued or data.requeued,
        started_at=started_at,
        ended_at=to_timestamp(data.ended_at) if data.ended_at else time.time(),
        gpus=data.gpus,
        nodes=_expand_hostlists(data.nodes),
        failed_on=_expand_hostlists(data.failed_nodes),
        pool=data.pool,
        reason=data.reason or ("" if data.state.lower() == outcome else data.state),
        times=Times(
            queue=queue_seconds,
            restart=data.restart_seconds,
            checkpoint=data.checkpoint_seconds,
            lost=data.lost_seconds,
            productive=data.productive_seconds,
            mfu=data.mfu,
        ),
    )
    body_limits.reserve_body_memory(request, sum(map(len, (*termination.nodes, *termination.failed_on))))
    return _to_job_run((await jobs.recorder.record([termination]))[0])


@post(
    "/jobs/checkpoints",
    role="jobs",
    status_code=200,
    operation_id="reportCheckpoint",
    summary="Report a completed checkpoint",
)
async def report_checkpoint(
    data: JSONBody[CheckpointReport], jobs: Injected[JobService], actor: Injected[str]
) -> JobCheckpoint:
    """A drain that waits for the job evicts it at once, if the checkpoint completed after the cordon."""
    if not _JOB_ID.fullmatch(data.job):
        raise InvalidError(
            f"job: {data.job!r} is neither `namespace/name` nor a Slurm job ID such as 7 or 7_3"
        )
    recorded = await jobs.record_checkpoint(data.job, actor, to_timestamp(data.completed_at))
    return JobCheckpoint(
        job=data.job,
        completed_at=to_optional_datetime(recorded.completed_at),
        waiting_nodes=recorded.waiting_nodes,
    )


@get("/jobs", role="read", operation_id="listJobRuns", summary="List runs that have ended, the newest first")
async def list_runs(
    jobs: Injected[JobService],
    job: FromQuery[str | None] = None,
    cause: FromQuery[Cause | None] = None,
    node: FromQuery[str | None] = None,
    pool: FromQuery[str | None] = None,
    incident: IdFilter = None,
    final: FromQuery[bool | None] = None,
    since: FromQuery[datetime | None] = None,
    until: FromQuery[datetime | None] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[JobRun], name_schema("JobRunPage")]:
    filters = RunFilter(
        job=job,
        cause=cause,
        node=node,
        pool=pool,
        incident=incident,
        final=final,
        since=to_timestamp(since),
        until=to_timestamp(until),
    )
    runs, total = await jobs.list_runs(filters, limit + 1, parse_id_cursor(cursor))
    return build_page([_to_job_run(run) for run in runs], total, limit, lambda run: run.id)


@get("/jobs/{id:int}", role="read", operation_id="getJobRun", summary="Show a run, with the evidence")
async def get_run(id: Id, jobs: Injected[JobService]) -> JobRun:
    return _to_job_run(await jobs.get_run(id))


@post("/jobs/{id:int}/cause", status_code=200, operation_id="correctJobRun", summary="Correct a run's cause")
async def correct_run(
    id: Id, data: JSONBody[JobCorrection], jobs: Injected[JobService], actor: Injected[str]
) -> JobRun:
    """The budget and the scorecard are updated. The counters are not, since they cannot decrease."""
    return _to_job_run(await jobs.recorder.correct_attribution(id, data.cause, data.reason, actor, data.node))


router = Router(
    "/api/v1", route_handlers=[report_job, report_checkpoint, list_runs, get_run, correct_run], tags=["jobs"]
)
