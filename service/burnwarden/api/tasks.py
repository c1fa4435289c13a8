"""Task runs on nodes, and the callback that receives their results."""

from typing import Annotated

from litestar import Router, get, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from litestar.types import Scope
from msgspec import Meta

from burnwarden.api.common_schemas import (
    DEFAULT_LIMIT,
    MAX_ID,
    Cursor,
    Id,
    IdFilter,
    Injected,
    Limit,
    Name,
    Page,
    Remark,
    RequestBody,
    build_page,
    get_reason,
    name_schema,
    parse_id_cursor,
)
from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.domain.repairs.model import TaskState
from burnwarden.domain.repairs.tasks import TaskOutcome, TaskResult
from burnwarden.workflows.queries.tasks import TaskView, to_task_view
from burnwarden.workflows.repairs.service import TaskFilter, TaskService


class TaskOrder(Remark, frozen=True, kw_only=True):
    task: Annotated[Name, Meta(description="A name under `tasks` in the configuration.")]
    node: Annotated[Name, Meta(description="Its name, short or long host name, or address.")]


class TaskReport(RequestBody, frozen=True, kw_only=True):
    # Long text is truncated rather than rejected, so that it cannot cost a task its result.
    outcome: TaskOutcome
    message: Annotated[str, Meta(description="A summary. The first 1,000 characters are kept.")] = ""
    output: Annotated[str, Meta(description="A log. The last 4,096 characters are kept.")] = ""


@get("/", role="read", operation_id="listTasks", summary="List task runs, the newest first")
async def list_tasks(
    tasks: Injected[TaskService],
    node: FromQuery[str | None] = None,
    task: Annotated[str | None, QueryParameter(description="The task's name.")] = None,
    state_filter: Annotated[TaskState | None, QueryParameter(name="state")] = None,
    outcome: FromQuery[TaskOutcome | None] = None,
    incident: IdFilter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Annotated[Page[TaskView], name_schema("TaskPage")]:
    filters = TaskFilter(node=node, task=task, state=state_filter, outcome=outcome, incident_id=incident)
    records, total = await tasks.list_tasks(filters, parse_id_cursor(cursor), limit + 1)
    return build_page([to_task_view(record) for record in records], total, limit, lambda view: view.id)


@get("/{id:int}", role="read", operation_id="getTask", summary="Show a task run, with its output")
async def get_task(id: Id, tasks: Injected[TaskService]) -> TaskView:
    return to_task_view(await tasks.get_task(id))


@post("/", role="operator", status_code=202, operation_id="runTask", summary="Run a task on a node")
async def run_task(
    data: JSONBody[TaskOrder], tasks: Injected[TaskService], caller: Injected[Caller]
) -> TaskView:
    """The node is cordoned if necessary, and the task starts once it is empty.

    Only an admin's cordon overrides the guards.
    """
    record = await tasks.run_task(
        data.task, data.node, caller.name, get_reason(data), override_guards=caller.has_role("admin")
    )
    return to_task_view(record)


async def _authenticate_callback(scope: Scope, token: bytes) -> Caller | None:
    """Return a caller if `token` is the credential of the task in the path."""
    tasks: TaskService = scope["litestar_app"].state["tasks"]
    task_id = int(scope["path_params"]["id"])
    if token and 0 < task_id <= MAX_ID and await tasks.verify_credential(task_id, token.decode("latin-1")):
        return Caller(f"task {task_id}", "jobs", AuthMethod.TASK_CREDENTIAL)
    return None


@post(
    "/{id:int}/result",
    role="jobs",
    authenticate=_authenticate_callback,
    status_code=200,
    operation_id="reportTaskResult",
    summary="Report a task's result",
)
async def report_result(
    id: Id, data: JSONBody[TaskReport], tasks: Injected[TaskService], actor: Injected[str]
) -> TaskView:
    """The bearer token may also be the `callback_token` of this task's request.

    Only the first result before the deadline counts. A later one returns the task unchanged.
    """
    return to_task_view(
        await tasks.record_result(id, TaskResult(data.outcome, data.message, data.output), actor)
    )


router = Router(
    "/api/v1/tasks", route_handlers=[list_tasks, get_task, run_task, report_result], tags=["Tasks"]
)
