"""Convert a handler's result or error to a response.

Every URL is relative, so the console also works under a proxy's path prefix.
"""

import asyncio
import time
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import Request, Response

from burnwarden.api import problems
from burnwarden.console import assets, formats
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

type ConsoleRequest = Request[Any, Any, Any]
type Html = Response[str]

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TEMPLATES = Environment(
    loader=PackageLoader("burnwarden.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(formats.FILTERS)


class SignedOutError(Exception):
    pass


async def render_page(
    request: ConsoleRequest, template: str, *, status: int = 200, **context: object
) -> Html:
    # Rendering runs in a thread, so that a large page does not delay a cordon.
    return await asyncio.to_thread(_render_template, request, template, status, context)


def build_command_response(request: ConsoleRequest, path: str, *, navigate: bool = False) -> Html:
    """Respond to a command. With htmx, the page refreshes itself unless `navigate` is true."""
    if not _is_htmx_request(request):
        return build_redirect(request, path)
    # The script resolves `path` against the page's URL, not the request's.
    return Response("", status_code=204, headers=HEADERS | ({"Console-Go": path} if navigate else {}))


def build_redirect(request: ConsoleRequest, path: str) -> Html:
    return Response("", status_code=303, headers=HEADERS | {"Location": _get_relative_root(request) + path})


def render_error_page(request: ConsoleRequest, error: Exception) -> Html:
    if not isinstance(error, SignedOutError):
        status, detail = problems.describe_error(request, error)
    elif _is_htmx_request(request):
        status, detail = 401, "You are signed out. Reload the page to sign in."
    else:
        query = request.url.query
        next_page = (
            _get_raw_path(request) + (f"?{query}" if query else "") if request.method == "GET" else "/"
        )
        return build_redirect(
            request, "login" if next_page == "/" else f"login?{urlencode({'next': next_page})}"
        )
    if _is_htmx_request(request):
        return Response(
            formats.to_sentence(detail), status_code=status, media_type="text/plain", headers=HEADERS
        )
    return _render_template(
        request, "error.html", status, {"heading": HTTPStatus(status).phrase, "detail": detail}
    )


def _render_template(request: ConsoleRequest, template: str, status: int, context: dict[str, object]) -> Html:
    context_provider: DecisionContextProvider = request.app.state["context_provider"]
    root, query_parameters = _get_relative_root(request), dict(request.query_params.items())

    def build_query(**changes: object) -> str:
        """Return this page's query string with `changes` applied."""
        return "?" + urlencode({name: value for name, value in (query_parameters | changes).items() if value})

    text = _TEMPLATES.get_template(template).render(
        root=root,
        asset=lambda name: root + assets.get_asset_url(name),
        build_query=build_query,
        refreshing=_is_htmx_request(request),
        # A sign-in that fails after it has identified the caller has a user, but no session.
        viewer=request.scope.get("user") if request.scope.get("auth") else None,
        session=request.scope.get("auth"),
        demo=request.app.state.get("demo"),
        cluster=context_provider.settings.cluster.value,
        dry_run=context_provider.settings.dry_run,
        controls=context_provider.controls,
        has_cluster=context_provider.fleet is not None,
        has_prometheus=context_provider.settings.prometheus is not None,
        unsynced=context_provider.fleet is not None and not context_provider.fleet.synced,
        now=time.time(),
        **context,
    )
    return Response(text, status_code=status, media_type="text/html", headers=HEADERS)


def _is_htmx_request(request: ConsoleRequest) -> bool:
    return "hx-request" in request.headers


def _get_raw_path(request: ConsoleRequest) -> str:
    """Return the path as the browser sent it, without percent-decoding."""
    return request.scope["raw_path"].decode("latin-1")


def _get_relative_root(request: ConsoleRequest) -> str:
    return "../" * (_get_raw_path(request).count("/") - 1) or "./"
