"""Client-side rate limiting. Each replica applies the limits separately, and honours `Retry-After`."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx

from burnwarden.config.destinations import CommonSettings
from burnwarden.connectors.errors import ConnectorError, TemporaryError
from burnwarden.connectors.http import Endpoint

_MAX_DELAY_SECONDS = 2.0  # a longer delay is returned to the outbox, so that it does not occupy a lease


class RateLimitedEndpoint(Endpoint):
    """`limits` are (write count, seconds) pairs. A `Retry-After` delays all calls to the endpoint."""

    def __init__(
        self,
        service: str,
        url: str,
        settings: CommonSettings,
        *,
        limits: Iterable[tuple[int, float]] = (),
        headers: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
        counts_failures: bool = True,
    ) -> None:
        super().__init__(service, url, settings, headers=headers, secrets=secrets)
        self._windows = [(deque[float](maxlen=count), seconds) for count, seconds in limits]
        self._blocked_until = 0.0
        self._counts_failures = counts_failures

    async def send(self, method: str, path: str = "", *, json: Any = None, **options: Any) -> httpx.Response:
        windows = self._windows if method != "GET" else []
        now = time.monotonic()
        window_ends = (times[0] + seconds for times, seconds in windows if len(times) == times.maxlen)
        send_time = max(now, self._blocked_until, *window_ends)
        if send_time - now > _MAX_DELAY_SECONDS:
            raise TemporaryError(f"waiting for the rate limit of {self.name}", retry_after=send_time - now)
        for times, _ in windows:
            times.append(send_time)
        await asyncio.sleep(send_time - now)
        try:
            return await super().send(method, path, json=json, **options)
        except ConnectorError as error:
            if isinstance(error, TemporaryError):
                self._blocked_until = max(self._blocked_until, time.monotonic() + (error.retry_after or 0))
            for times, _ in () if self._counts_failures else windows:
                if send_time in times:
                    times.remove(send_time)
            raise


def list_url_secrets(url: str) -> list[str]:
    """Return the parts of the secret `url` that a server's error message might repeat."""
    parts = urlsplit(url)
    segments = [*parts.path.split("/"), *(pair.partition("=")[2] for pair in parts.query.split("&"))]
    return [text for text in (url, parts.path, parts.query, parts.password or "", *segments) if len(text) > 8]
