"""Read each request body within its route's limits on size, transfer rate and buffered bytes.

Only received bytes count, so a Content-Length that is declared but never sent reserves no memory.
Each route has its own MemoryLimiter, so a flood on a public route does not affect the webhook.
"""

import asyncio
import re
from contextlib import suppress
from typing import Any, cast

from litestar import Request
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Empty, HTTPRequestEvent, Message, Receive, ReceiveMessage, Scope, Send
from litestar.utils.scope.state import ScopeState

from burnwarden.domain.errors import InvalidError, UnavailableError
from burnwarden.runtime.memory_limiter import KIB, MIB, MemoryLimiter, Reservation

_SIZE_CLASS_BYTES = (64 * KIB, MIB)  # typical bodies for one node's faults and for an alert storm
_TIMEOUT_SECONDS_PER_MIB = 5.0
_DRAIN_TIMEOUT_SECONDS = 10.0
_RESERVATION_KEY = "burnwarden.reservation"
_ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")


async def read_body(request: Request[Any, Any, Any]) -> bytes:
    """Return the body. Call it once: unlike `request.body()`, it caches no copy in memory."""
    return cast("HTTPRequestEvent", await request.receive())["body"]


def reserve_body_memory(request: Request[Any, Any, Any], size: int) -> None:
    """Add `size` bytes, for data expanded from the body, to the request's memory reservation."""
    request.scope["state"][_RESERVATION_KEY].reserve_bytes(size)


class _RouteLimits:
    def __init__(self, handler: HTTPRouteHandler) -> None:
        self.limit = limit = handler.resolve_request_max_body_size() or MIB
        self.has_parsed_body = "data" in handler.parsed_fn_signature.parameters
        self.handle_error = handler.resolve_exception_handlers()[Exception]
        self.memory_limiter = MemoryLimiter(
            "too many bytes of other requests are in flight; try again",
            size_limits=_SIZE_CLASS_BYTES,
            capacities=[max(limit // divisor, 2 * MIB) for divisor in (4, 4, 2)],
        )


class BodyLimitMiddleware:
    """Wrap one route, inside AuthenticationMiddleware."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._routes: dict[object, _RouteLimits] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") in ("GET", "HEAD"):
            await self._app(scope, receive, send)
            return
        handler = scope["route_handler"]
        if (route := self._routes.get(handler)) is None:
            route = self._routes[handler] = _RouteLimits(cast("HTTPRouteHandler", handler))
        body, reservation = _Body(receive), None
        try:
            if (content_length := _get_content_length(scope)) > route.limit:
                raise RequestEntityTooLarge
            reservation = scope["state"][_RESERVATION_KEY] = Reservation(route.memory_limiter, content_length)
            await body.read(reservation, route.limit)
            if route.has_parsed_body:  # the webhook parses its own body, and accepts alerts that contain NUL
                _reject_nul(body.chunks[0], Request(scope))
        except (InvalidError, UnavailableError, RequestEntityTooLarge) as error:
            request: Request[Any, Any, Any] = Request(scope)
            error_response = route.handle_error(request, error).to_asgi_response(None, request)
        else:
            await self._app(scope, body.receive_buffered, send)
            return
        finally:
            if reservation:
                reservation.release_bytes(reservation.size)
            body.chunks.clear()
            # The server retains a connection's last scope, and with it the body, until the connection closes.
            state = ScopeState.from_scope(scope)
            state.body = state.json = state.form = Empty
        await error_response.start_response(send)
        # The response ends only after the body is drained: closing with unread bytes resets the connection.
        await send({"type": "http.response.body", "body": error_response.body, "more_body": True})
        await body.drain()
        await send(cast("Message", {"type": "http.response.body", "body": b"", "more_body": False}))


class _Body:
    __slots__ = ("_has_more", "_receive", "chunks")

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._has_more = True
        self.chunks: list[bytes] = []

    async def read(self, reservation: Reservation, limit: int) -> None:
        """Read the body into one chunk. Most bodies arrive in one message, and then no timer is created."""
        self._append_chunk(await self._receive(), reservation, limit)
        try:
            while self._has_more:
                target_size = reservation.size + MIB
                async with asyncio.timeout(_TIMEOUT_SECONDS_PER_MIB):
                    while self._has_more and reservation.size < target_size:
                        self._append_chunk(await self._receive(), reservation, limit)
        except TimeoutError:
            # Not a 408, which Alertmanager would not retry.
            raise UnavailableError(
                f"the body arrived more slowly than 1 MiB in {_TIMEOUT_SECONDS_PER_MIB:g} s"
            ) from None
        self.chunks = [b"".join(self.chunks)]

    def _append_chunk(self, message: ReceiveMessage, reservation: Reservation, limit: int) -> None:
        if message["type"] != "http.request":
            self._has_more = False
            raise InvalidError("the connection closed before the body ended")
        chunk, self._has_more = message["body"], message.get("more_body", False)
        if reservation.size + len(chunk) > limit:
            raise RequestEntityTooLarge
        reservation.reserve_bytes(len(chunk))
        self.chunks.append(chunk)

    async def receive_buffered(self) -> ReceiveMessage:
        if self.chunks:
            return {"type": "http.request", "body": self.chunks.pop(), "more_body": False}
        return await self._receive()

    async def drain(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
                while self._has_more:
                    self._has_more = bool((await self._receive()).get("more_body"))


def _get_content_length(scope: Scope) -> int:
    for name, value in scope["headers"]:
        if name == b"content-length":
            return int(value)  # the HTTP parser has validated it
    return 0


def _reject_nul(body: bytes, request: Request[Any, Any, Any]) -> None:
    """Reject a body with a NUL character, which PostgreSQL cannot store."""
    has_nul_in_form = b"%00" in body and "urlencoded" in request.content_type[0] and not body.startswith(b"{")
    if has_nul_in_form or b"\0" in body or (b"\\u0000" in body and _ESCAPED_NUL.search(body)):
        raise InvalidError("the body contains a NUL character")
