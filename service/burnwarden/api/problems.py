"""Convert every error to an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException, SerializationException, ValidationException
from litestar.types import Scope
from msgspec import Struct

from burnwarden.domain.errors import (
    ForbiddenError,
    InvalidError,
    NotFoundError,
    RejectedError,
    UnavailableError,
)

MEDIA_TYPE = "application/problem+json"
_STATUSES = {
    InvalidError: 400,
    ForbiddenError: 403,
    NotFoundError: 404,
    RejectedError: 409,
    UnavailableError: 503,
}
_MAX_DETAIL_LENGTH = 2000
_ERROR_KEY = "burnwarden.error"

log = structlog.get_logger()


class Problem(Struct):
    type: str
    title: str
    status: int
    detail: str


def build_problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    status, detail = describe_error(request, error)
    headers: Mapping[str, str] = (error.headers if isinstance(error, HTTPException) else None) or {}
    if status == 503:
        headers = {"Retry-After": "1", **headers}
    problem = Problem("about:blank", HTTPStatus(status).phrase, status, detail)
    return Response(problem, status_code=status, media_type=MEDIA_TYPE, headers=headers)


def describe_error(request: Request[Any, Any, Any], error: Exception) -> tuple[int, str]:
    """Return the status and the message for the caller. Unexpected errors are logged and not disclosed."""
    status, detail = classify_error(request, error)
    note_error(request.scope, status, detail)
    if status == 500:
        log.error("request failed", method=request.method, path=request.scope["path"], exc_info=error)
    elif request.scope["path"].startswith("/webhooks/"):
        # Alertmanager does not retry a 4xx, and logs little of the response.
        log.warning("webhook refused", status=status, cause=detail[:_MAX_DETAIL_LENGTH])
    return status, detail[:_MAX_DETAIL_LENGTH].encode(errors="replace").decode()


def note_error(scope: Scope, status: int, detail: str) -> None:
    """Keep the request's error for the audit log, whatever status the response has."""
    scope["state"][_ERROR_KEY] = status, detail


def get_noted_error(scope: Scope) -> tuple[int, str] | None:
    error: tuple[int, str] | None = scope["state"].get(_ERROR_KEY)
    return error


def classify_error(request: Request[Any, Any, Any], error: Exception) -> tuple[int, str]:
    for error_type, status in _STATUSES.items():
        if isinstance(error, error_type):
            return status, str(error)
    if isinstance(error, ValidationException) and isinstance(error.extra, list) and error.extra:
        return 400, "; ".join(
            _format_validation_error(entry.get("key", "data"), entry["message"]) for entry in error.extra
        )
    if isinstance(error, HTTPException):
        if error.status_code == 413:
            limit = request.route_handler.resolve_request_max_body_size() or 0
            return 413, f"the body is larger than this route's limit of {limit / (1 << 20):g} MiB"
        if isinstance(error.__cause__, SerializationException):
            return 400, f"the body is not valid JSON: {error.detail}"
        return error.status_code, error.detail
    if request.method != "GET" and isinstance(error, RecursionError):
        return 400, "the body is nested too deeply"
    if request.method != "GET" and isinstance(error, UnicodeDecodeError):
        return 400, "the body is not UTF-8 text"
    return 500, "Burnwarden failed; its log has the cause"


def _format_validation_error(key: str, message: str) -> str:
    if message == "'data'":
        return "this needs a JSON body"
    if message.endswith(repr(r"\S")):
        return f"{key}: this cannot be blank"
    return f"{'body' if key == 'data' else key}: {message}"
