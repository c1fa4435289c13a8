"""Requests, lists and watches, decoded directly into the fields that the caller declares.

The official client provides the connection. Its generated API and model classes are not used: they take
seconds to import, and several times the time and memory for each object.
"""

import asyncio
import math
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
import structlog
from msgspec import Raw, Struct

from burnwarden.config.backends import KubernetesSettings
from burnwarden.connectors.errors import ConflictError, ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.kubernetes.connection import Connection, get_authorization_header
from burnwarden.connectors.kubernetes.objects import ApiStruct, Object, Status

PAGE_SIZE = 250
_MAX_BACKOFF_SECONDS = 5.0
_MAX_REJECTED_BACKOFF_SECONDS = 30.0  # only an operator can fix a missing permission or resource type

Query = Mapping[str, str | int]
log = structlog.get_logger()


class RequestRejectedError(PermanentError):
    def __init__(self, message: str, status: Status) -> None:
        super().__init__(message)
        self.status = status


class NotFoundError(RequestRejectedError):
    pass


class BusyError(TemporaryError):
    """A temporary rejection: throttling, a disruption budget, an expired version or a 5xx."""

    def __init__(self, message: str, status: Status, *, unknown: bool) -> None:
        super().__init__(message, retry_after=status.details.retry_after_seconds, unknown=unknown)
        self.status = status


class WatchListed[T](Struct):
    """A complete list, which replaces the consumer's cache."""

    items: list[T]
    version: str


class WatchChanged[T](Struct):
    item: T
    deleted: bool = False


class WatchLost(Struct):
    """The consumer's cache may be stale until the next `WatchListed`."""

    error: ConnectorError


class _ListMeta(ApiStruct, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _Page(ApiStruct, frozen=True):
    metadata: _ListMeta
    items: list[Raw] | None = None


class _Event(ApiStruct, frozen=True):
    type: str
    object: Raw


_EVENT_DECODER = msgspec.json.Decoder(_Event)


def _return_unchanged(item: Any) -> Any:
    return item


class Client:
    """Every call has a timeout and raises only `ConnectorError`."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self._connection = Connection(settings)
        self._timeout = aiohttp.ClientTimeout(total=settings.timeout)
        self._watch_seconds = math.ceil(settings.watch_timeout)
        self._watch_timeout = aiohttp.ClientTimeout(
            connect=settings.timeout, sock_read=self._watch_seconds + settings.timeout
        )

    async def close(self) -> None:
        await self._connection.close()

    async def request[T](
        self, method: str, path: str, response_type: type[T], body: object = None, **query: str | int
    ) -> T:
        """`response_type` is a Struct or `dict`. A PATCH is a JSON merge patch. 409 raises ConflictError."""
        async with self._send_request(method, path, body, query, self._timeout) as response:
            return msgspec.json.decode(await response.read(), type=response_type)

    async def get[T](self, path: str, response_type: type[T]) -> T | None:
        try:
            return await self.request("GET", path, response_type)
        except NotFoundError:
            return None

    async def list[Item, T](
        self,
        path: str,
        response_type: type[Item],
        transform: Callable[[Item], T] = _return_unchanged,
        **query: str | int,
    ) -> WatchListed[T]:
        """Return all pages of one snapshot. `transform` reduces each item before the next page is read."""
        items: list[T] = []
        while True:
            page = await self.request("GET", path, _Page, limit=PAGE_SIZE, **query)
            items += (
                transform(item)
                for raw in page.items or ()
                if (item := _decode_item(path, raw, response_type)) is not None
            )
            if not page.metadata.next_page:
                return WatchListed(items, page.metadata.resource_version)
            query["continue"] = page.metadata.next_page

    async def watch[Item, T](
        self,
        path: str,
        response_type: type[Item],
        transform: Callable[[Item], T] = _return_unchanged,
        **query: str | int,
    ) -> AsyncGenerator[WatchListed[T] | WatchChanged[T] | WatchLost]:
        """Yield a list, then each change, indefinitely. After an error, yield `WatchLost` and list again."""
        failure_count, rejection_count, last_error = 0, 0, ""
        while True:
            try:
                listing = await self.list(path, response_type, transform, **query)
                version = listing.version
                yield listing
                del listing
                while True:
                    async with aclosing(self._stream_events(path, version, query)) as events:
                        async for event in events:
                            version = msgspec.json.decode(event.object, type=_Page).metadata.resource_version
                            if event.type != "BOOKMARK" and (
                                item := _decode_item(path, event.object, response_type)
                            ):
                                yield WatchChanged(transform(item), deleted=event.type == "DELETED")
                    failure_count, rejection_count, last_error = 0, 0, ""
                    await asyncio.sleep(0.02)  # prevents a busy loop if a proxy closes each watch at once
            except ConnectorError as error:
                if str(error) != last_error:
                    last_error = str(error)
                    log.warning("cannot watch the cluster", path=path, error=last_error)
                yield WatchLost(error)
                # A starting API server briefly rejects all requests, so rejections also back off gradually.
                is_rejected = isinstance(error, RequestRejectedError)
                attempt_count, max_backoff = (
                    (rejection_count, _MAX_REJECTED_BACKOFF_SECONDS)
                    if is_rejected
                    else (failure_count, _MAX_BACKOFF_SECONDS)
                )
                await asyncio.sleep(
                    min(0.1 * 2 ** min(attempt_count, 10), max_backoff) * random.uniform(0.5, 1)
                )
                failure_count, rejection_count = failure_count + 1, rejection_count + is_rejected

    async def _stream_events(self, path: str, version: str, query: Query) -> AsyncGenerator[_Event]:
        """Stream one watch request. The server ends it on time, so a read timeout means a dead connection."""
        query = {
            **query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": self._watch_seconds,
        }
        async with self._send_request("GET", path, None, query, self._watch_timeout) as response:
            partial_line = b""
            async for chunk in response.content.iter_any():
                lines, _, partial_line = (partial_line + chunk).rpartition(b"\n")
                for event in _EVENT_DECODER.decode_lines(lines):
                    if event.type == "ERROR":
                        raise _classify_status("GET", msgspec.json.decode(event.object, type=Status))
                    yield event
                await asyncio.sleep(0)  # buffered chunks would otherwise block the event loop

    @asynccontextmanager
    async def _send_request(
        self,
        method: str,
        path: str,
        body: object,
        query: Query,
        request_timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        target = f"{path}?{urlencode(query)}" if query else path
        try:
            response, credentials = await self._call_api(method, target, body, request_timeout)
            if response.status == 401:
                response.release()
                await self._connection.reload_credentials(credentials)
                response, _ = await self._call_api(method, target, body, request_timeout)
            async with response:
                if response.status >= 300:
                    raise _classify_status(method, _decode_status(response, await response.read()))
                yield response
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            was_sent = not isinstance(error, aiohttp.ClientConnectorError)
            # aiohttp's other messages can quote the request's headers.
            cause = type(error).__name__ if was_sent else str(error)
            raise TemporaryError(
                f"no usable answer from the Kubernetes API: {cause}", unknown=was_sent and method != "GET"
            ) from None

    async def _call_api(
        self, method: str, target: str, body: object, request_timeout: aiohttp.ClientTimeout
    ) -> tuple[aiohttp.ClientResponse, str | None]:
        api = await self._connection.open()
        headers = {**api.default_headers, "Accept": "application/json"}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        if credentials := await get_authorization_header(api):
            headers["Authorization"] = credentials.strip()
        reply = await api.call_api(
            method, api.configuration.host + target, headers, body, None, request_timeout
        )
        return reply.response, credentials


def _decode_item[Item](path: str, raw: Raw, response_type: type[Item]) -> Item | None:
    """Return None for an object with an unexpected schema, so that it does not fail the whole list."""
    try:
        return msgspec.json.decode(raw, type=response_type)
    except msgspec.ValidationError as error:
        name = msgspec.json.decode(raw, type=Object).metadata.name
        log.warning("skipped an object", path=path, name=name, error=str(error))
        return None


def _decode_status(response: aiohttp.ClientResponse, body: bytes) -> Status:
    try:
        status = msgspec.json.decode(body, type=Status)
    except msgspec.DecodeError:  # a proxy's page, or plain text
        status = Status()
    return msgspec.structs.replace(
        status, code=response.status, message=status.message or response.reason or ""
    )


def _classify_status(method: str, status: Status) -> ConnectorError:
    message = f"the Kubernetes API answered {status.code}: {status.message}"
    if status.code == 404:
        return NotFoundError(message, status)
    if status.code == 409:
        return ConflictError(message)
    if status.code in (401, 408, 410, 429) or status.code >= 500:
        return BusyError(message, status, unknown=status.code >= 500 and method != "GET")
    return RequestRejectedError(message, status)
