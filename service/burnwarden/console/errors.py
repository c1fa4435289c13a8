"""Choose between an error page and a JSON problem, for errors outside the console's routes."""

from typing import Any

from litestar import Response
from litestar.exceptions import MethodNotAllowedException, NotFoundException

from burnwarden.api.problems import build_problem_response
from burnwarden.console.rendering import ConsoleRequest, render_error_page

_MACHINE_PATH_PREFIXES = ("/api/", "/webhooks/")


def render_unrouted_error(request: ConsoleRequest, error: Exception) -> Response[Any]:
    """A browser that asks for an unknown address gets a page. Every other error is a JSON problem."""
    is_unrouted = isinstance(error, NotFoundException | MethodNotAllowedException)
    is_browser = "text/html" in request.headers.get("accept", "")
    if is_unrouted and is_browser and not request.url.path.startswith(_MACHINE_PATH_PREFIXES):
        return render_error_page(request, error)
    return build_problem_response(request, error)
