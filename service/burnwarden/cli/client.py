"""The CLI's HTTP client. It uses `http.client`, which imports faster than the alternatives."""

import http.client
import json
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from burnwarden.cli.output import escape_line

_MAX_PAGE_SIZE = 1000


class ClientError(click.ClickException):
    """A failed request. `status` is the HTTP status, or None if no response arrived.

    The exit code is 2, because commands use 1 for a result such as "frozen" or "failed".
    """

    exit_code = 2

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(escape_line(message))
        self.status = status


def quote_path_segment(name: object) -> str:
    """Percent-encode `name` as a single URL path segment."""
    return quote(str(name), safe="", errors="replace") or "%20"


class Client:
    """A path without a leading slash is relative to /api/v1/. Parameters that are None are omitted."""

    def __init__(self, url: str, token: str, timeout: float = 30) -> None:
        try:
            self._parts = parts = urlsplit(url if "://" in url else f"http://{url}")
            is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not (url.isascii() and url.isprintable()) or " " in url or "@" in url:
            raise ClientError("the service's address must look like http://HOST:PORT, with no password in it")
        if not (token.isascii() and token.isprintable()):
            raise ClientError("the token contains non-ASCII or non-printable characters")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self.timeout = timeout
        self._token = token

    def _create_connection(self) -> http.client.HTTPConnection:
        if self._parts.scheme != "https":
            return http.client.HTTPConnection(self._parts.netloc, timeout=self.timeout)
        context = ssl.create_default_context()
        # Strict mode rejects a private CA without key identifiers, which curl accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return http.client.HTTPSConnection(self._parts.netloc, timeout=self.timeout, context=context)

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=params)

    def post(self, path: str, body: Any = None, **params: Any) -> Any:
        return self.request("POST", path, body, params)

    def delete(self, path: str, **params: Any) -> Any:
        return self.request("DELETE", path, params=params)

    def fetch_items(self, path: str, limit: int = 0, **params: Any) -> dict[str, Any]:
        """Fetch the first `limit` items of a paginated list, or all of them if `limit` is 0."""
        items: list[Any] = []
        cursor = None
        while True:
            page_size = min(limit - len(items), _MAX_PAGE_SIZE) if limit else _MAX_PAGE_SIZE
            page: dict[str, Any] = self.get(path, limit=page_size, cursor=cursor, **params)
            items += page["items"]
            if not (cursor := page["next"]) or 0 < limit <= len(items):
                return page | {"items": items}

    def poll_until(self, path: str, is_done: Callable[[Any], bool], timeout_seconds: float) -> Any:
        """Return the first response that satisfies `is_done`, or the last one after `timeout_seconds`."""
        deadline, delay_seconds = time.monotonic() + timeout_seconds, 0.02
        while not is_done(content := self.get(path)) and time.monotonic() < deadline:
            time.sleep(delay_seconds := min(delay_seconds * 2, 0.5))
        return content

    def request(self, method: str, path: str, body: Any = None, params: Mapping[str, Any] = {}) -> Any:
        """Return the response body, parsed if it is JSON. A `body` of bytes is sent unchanged."""
        target = self._parts.path.rstrip("/") + (path if path.startswith("/") else f"/api/v1/{path}")
        query_parameters = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in params.items()
            if value is not None
        }
        if query := urlencode(query_parameters, doseq=True, errors="replace"):
            target += f"?{query}"
        headers = {"Content-Type": "application/json"} if body is not None else {}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with closing(self._create_connection()) as connection:
                connection.request(method, target, data, headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
            is_json = text and "json" in response.getheader("Content-Type", "")
            content = json.loads(text) if is_json else text
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = (error.strerror if isinstance(error, OSError) else None) or error
            advice = "Start it with `burnwarden serve`, or set BURNWARDEN_URL."
            raise ClientError(f"no response from Burnwarden at {self.url}: {cause}. {advice}") from None
        if response.status >= 300:
            raise ClientError(self._format_error(response, content), response.status)
        if "text/html" in response.getheader("Content-Type", "") and "format" not in query_parameters:
            raise ClientError(f"{self.url} answered with a web page; is that Burnwarden's address?")
        return content

    def _format_error(self, response: http.client.HTTPResponse, content: Any) -> str:
        if not isinstance(content, dict) or "detail" not in content:
            return f"{self.url} answered {response.status} {response.reason}"
        if response.status == 401:
            return (
                f"{content['detail']}. Set BURNWARDEN_TOKEN, run `burnwarden login`, "
                "or name the service's file with --config."
            )
        return str(content["detail"])
