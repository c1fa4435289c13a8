"""Limits on HTTP connections that uvicorn's httptools protocol has no settings for.

uvicorn has no header timeout or header size limit for this protocol, and its `limit_concurrency` rejects
the newest request, which would let idle connections block the webhook.
"""

import asyncio
import resource
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, override

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64 * 1024
MAX_CONNECTIONS = 4096
HEADER_TIMEOUT_SECONDS = 15.0
_MIN_RESERVED_DESCRIPTORS = 64
_HEADER_ERROR = f"The request line and headers exceed the limit of {MAX_HEADER_BYTES // 1024} KiB.\n".encode()
_HEADER_ERROR_RESPONSE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: text/plain\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%s" % (len(_HEADER_ERROR), _HEADER_ERROR)
)


def get_connection_limit() -> int:
    """Leave a quarter of the file descriptors, and at least 64, for the database and the connectors.

    With none left, the event loop would reset every connection that waits to be accepted.
    """
    descriptor_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor_limit == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    reserved_count = max(_MIN_RESERVED_DESCRIPTORS, descriptor_limit // 4)
    return min(MAX_CONNECTIONS, max(descriptor_limit - reserved_count, descriptor_limit // 4))


@dataclass
class ConnectionLimits:
    """Shared by all connections of one server."""

    max_connections: int
    header_timeout_seconds: float = HEADER_TIMEOUT_SECONDS
    # Connections that wait for their client, least recently active first.
    evictable: OrderedDict[LimitedHttpProtocol, None] = field(default_factory=OrderedDict)


class LimitedHttpProtocol(HttpToolsProtocol):
    def __init__(self, *, limits: ConnectionLimits, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._limits = limits
        self._header_timer: asyncio.TimerHandle | None = None
        self._buffered_bytes = 0  # received since the parser last produced headers or body data
        self._has_oversized_headers = False

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer()
        self._limits.evictable[self] = None
        if len(self.connections) > self._limits.max_connections:
            evicted, _ = self._limits.evictable.popitem(last=False)
            self.connections.discard(evicted)
            evicted.transport.abort()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_header_timer()
        self._limits.evictable.pop(self, None)
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        if self._has_oversized_headers:
            return
        if self in self._limits.evictable:
            self._limits.evictable.move_to_end(self)
        self._buffered_bytes += len(data)
        super().data_received(data)
        if self._buffered_bytes > MAX_HEADER_BYTES and not self._has_oversized_headers:
            self._reject_headers()
        # Any data cancels uvicorn's keep-alive timer, even data that never becomes a request.
        if self._is_between_requests():
            self._start_header_timer()

    @override
    def on_headers_complete(self) -> None:
        self._buffered_bytes = 0
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > MAX_HEADER_BYTES:
            self._reject_headers()
            raise ValueError("headers are too large")  # stops the parser
        self._cancel_header_timer()
        super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._buffered_bytes = 0
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        if not self._is_between_requests():
            self._limits.evictable.pop(self, None)
        super().on_message_complete()

    @override
    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self in self.connections and self._is_between_requests():
            self._limits.evictable[self] = None

    @override
    def send_400_response(self, msg: str) -> None:
        if not self._has_oversized_headers:
            super().send_400_response(msg)

    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _reject_headers(self) -> None:
        self._has_oversized_headers = True
        if self.transport.is_closing() or not self._is_between_requests():
            self.transport.abort()
            return
        # Closing with unread data would reset the connection and lose the response. The timer closes it.
        self.transport.write(_HEADER_ERROR_RESPONSE)
        self.transport.write_eof()

    def _start_header_timer(self) -> None:
        if self._header_timer is None:
            self._header_timer = self.loop.call_later(
                self._limits.header_timeout_seconds, self.transport.abort
            )

    def _cancel_header_timer(self) -> None:
        if self._header_timer is not None:
            self._header_timer.cancel()
            self._header_timer = None
