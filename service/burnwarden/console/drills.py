"""The list of drills, and the page of one run."""

from litestar import get, post
from litestar.params import FromPath

from burnwarden.api.common_schemas import Id, IdFilter, Injected, build_page
from burnwarden.console.rendering import ConsoleRequest, Html, build_command_response, render_page
from burnwarden.domain.drills.runs import HOPS
from burnwarden.workflows.drills.service import DrillService

_PAGE_SIZE = 20


@get("/drills")
async def show_drills(
    request: ConsoleRequest, drills: Injected[DrillService], before: IdFilter = None
) -> Html:
    runs = build_page(
        *await drills.list_runs(before=before, limit=_PAGE_SIZE + 1), _PAGE_SIZE, lambda run: run.id
    )
    return await render_page(
        request, "drills.html", drills=await drills.list_statuses(), runs=runs, before=before
    )


@get("/drill-runs/{id:int}")
async def show_drill_run(request: ConsoleRequest, id: Id, drills: Injected[DrillService]) -> Html:
    run = await drills.get_run(id)
    return await render_page(
        request, "drill_run.html", run=run, drill=drills.drills.get(run.drill), proves=HOPS
    )


@post("/drills/{name:str}/run")
async def run_drill(
    request: ConsoleRequest, name: FromPath[str], drills: Injected[DrillService], actor: Injected[str]
) -> Html:
    return build_command_response(
        request, f"drill-runs/{(await drills.start_run(name, actor)).id}", navigate=True
    )


ROUTES = (show_drills, show_drill_run, run_drill)
