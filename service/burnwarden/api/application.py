"""Build the Litestar application from routers, tokens and error handling."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from litestar import Litestar, Request
from litestar.datastructures import State
from litestar.di import Provide
from litestar.middleware import DefineMiddleware
from litestar.openapi import OpenAPIConfig
from litestar.types import ControllerRouterHandler, ExceptionHandler

from burnwarden.api import problems
from burnwarden.api.access import AuthenticationMiddleware
from burnwarden.api.audit_middleware import AuditMiddleware
from burnwarden.api.body_limits import BodyLimitMiddleware
from burnwarden.auth.callers import Caller
from burnwarden.auth.throttle import FailureThrottle
from burnwarden.auth.tokens import Keyring

MAX_BODY_BYTES = 1 << 20  # a route that accepts more sets its own `request_max_body_size`


def create_api(
    routers: Iterable[ControllerRouterHandler],
    dependencies: Mapping[str, object],
    *,
    keyring: Keyring,
    lifespan: Sequence[Callable[[Litestar], AbstractAsyncContextManager[None]]] = (),
    openapi: OpenAPIConfig | None = None,
    render_error: ExceptionHandler[Exception] = problems.build_problem_response,
) -> Litestar:
    """A handler receives `keyring` or an entry of `dependencies` as a parameter `NAME: Injected[Type]`.

    Injection doubles the cost of a request, so hot routes read `request.app.state[NAME]` instead.
    """
    objects = {**dependencies, "keyring": keyring}
    audit_log = dependencies.get("audit_log")
    return Litestar(
        route_handlers=list(routers),
        dependencies={"actor": Provide(_get_actor), "caller": Provide(_get_caller)}
        | {name: _create_provider(value) for name, value in objects.items()}
        | {"settings": Provide(_get_settings)},
        state=State(objects, deep_copy=False),
        middleware=[
            *([DefineMiddleware(AuditMiddleware, audit_log=audit_log)] if audit_log else []),
            DefineMiddleware(AuthenticationMiddleware, keyring=keyring, throttle=FailureThrottle()),
            DefineMiddleware(BodyLimitMiddleware),
        ],
        exception_handlers={Exception: render_error},
        request_max_body_size=MAX_BODY_BYTES,
        lifespan=lifespan,
        logging_config=None,
        openapi_config=openapi,
        debug=False,
    )


async def _get_actor(request: Request[Any, Any, Any]) -> str:
    name: str = request.user.name
    return name


async def _get_caller(request: Request[Any, Any, Any]) -> Caller:
    caller: Caller = request.user
    return caller


async def _get_settings(request: Request[Any, Any, Any]) -> Any:
    return request.app.state["context_provider"].settings  # a reload replaces them


def _create_provider(value: object) -> Provide:
    async def get_value() -> Any:
        return value

    return Provide(get_value)
