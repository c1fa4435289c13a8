"""The list of the API's routers, and the routes that serve their OpenAPI description."""

from functools import cache
from typing import Any

from litestar import Response, Router, get

from burnwarden.api import (
    audit,
    budgets,
    controls,
    drills,
    history,
    incidents,
    jobs,
    login,
    node_commands,
    nodes,
    openapi,
    policy,
    probes,
    rollouts,
    runbooks,
    scorecard,
    tasks,
    webhook,
)
from burnwarden.api.access import PUBLIC


def list_api_routers() -> list[Router]:
    return [
        audit.router,
        budgets.router,
        controls.router,
        drills.router,
        history.router,
        incidents.router,
        jobs.router,
        login.router,
        node_commands.router,
        nodes.router,
        policy.router,
        probes.router,
        rollouts.router,
        runbooks.router,
        scorecard.router,
        tasks.router,
        webhook.router,
        Router("/", route_handlers=[get_openapi_json, get_openapi_yaml]),
    ]


@cache
def build_openapi_spec() -> dict[str, Any]:
    return openapi.build_spec(list_api_routers())


@cache
def render_openapi_yaml() -> str:
    return openapi.render_yaml(build_openapi_spec())


@get("/openapi.json", role=PUBLIC, include_in_schema=False, sync_to_thread=True)
def get_openapi_json() -> dict[str, Any]:
    return build_openapi_spec()


@get("/openapi.yaml", role=PUBLIC, include_in_schema=False, sync_to_thread=True)
def get_openapi_yaml() -> Response[str]:
    return Response(render_openapi_yaml(), media_type="application/yaml")
