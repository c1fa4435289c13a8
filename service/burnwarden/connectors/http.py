"""The HTTP client that connectors share, and the classification of its failures."""

import asyncio
import logging
import math
import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx
import msgspec

from burnwarden.config.monitoring import Access, Transport
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.text import format_printable_line
from burnwarden.domain.units import HOUR

# httpx logs every URL, and a Slack URL is a secret. Unlike a level, a filter survives reconfiguration.
logging.getLogger("httpx").addFilter(lambda record: record.levelno >= logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_NOT_SENT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


class ServerError(TemporaryError):
    """The server reported its own failure. Unlike after a lost reply, the request has rarely taken effect."""


def _create_client(
    url: str, access: Transport, headers: Mapping[str, str] | None = None
) -> httpx.AsyncClient:
    """Create a client for the host of `url`. It follows no redirects, so credentials reach no other host."""
    parts = urlsplit(url)
    default_headers = {"User-Agent": "burnwarden", **_build_auth_headers(access), **(headers or {})}
    return httpx.AsyncClient(
        headers={name.encode(): value.encode() for name, value in default_headers.items()},
        # The connect timeout expires before the overall one, because only it proves that nothing was sent.
        timeout=httpx.Timeout(access.timeout, connect=access.timeout / 2, pool=access.timeout / 4),
        # With the default of 20, a burst of more requests would close each connection after one use.
        limits=httpx.Limits(max_connections=100, max_keepalive_connections=100),
        verify=_create_tls_context(access)
        if parts.scheme == "https"
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=parts.hostname not in ("localhost", "127.0.0.1", "::1"),
    )


def _build_auth_headers(access: Transport) -> dict[str, str]:
    if not isinstance(access, Access):
        return {}
    headers = {"X-Scope-OrgID": access.tenant} if access.tenant else {}
    if access.bearer_token:
        headers["Authorization"] = f"Bearer {access.bearer_token.get_value()}"
    elif access.username:
        headers["Authorization"] = build_basic_auth(
            access.username, access.password.get_value() if access.password else ""
        )
    return headers


def build_basic_auth(username: str, password: str) -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


def _create_tls_context(access: Transport) -> ssl.SSLContext:
    if not (access.ca_file or access.cert_file):
        return _create_default_tls_context()
    try:
        context = ssl.create_default_context(cafile=access.ca_file)
        if access.cert_file:
            context.load_cert_chain(access.cert_file, access.key_file, password="")
    except OSError as error:
        files = ", ".join(str(file) for file in (access.ca_file, access.cert_file, access.key_file) if file)
        raise PermanentError(f"cannot load the certificates in {files}: {error.strerror}") from None
    return _allow_private_authorities(context)


@cache
def _create_default_tls_context() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    context.load_default_certs()  # a company's private CA is usually in the system's trust store
    return _allow_private_authorities(context)


def _allow_private_authorities(context: ssl.SSLContext) -> ssl.SSLContext:
    """Strict verification rejects a CA certificate without key identifiers, which curl and Go accept."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def parse_retry_after(response: httpx.Response) -> float | None:
    """Return `Retry-After` in seconds, capped at an hour so that no server can delay a page for longer."""
    text = response.headers.get("Retry-After", "")
    try:
        delay_seconds = parsedate_to_datetime(text).timestamp() - time.time() if "," in text else float(text)
    except ValueError, OverflowError:
        return None
    return None if math.isnan(delay_seconds) else min(max(delay_seconds, 0.0), HOUR)


def classify_failure(name: str, outcome: httpx.Response | Exception, cause: str = "") -> ConnectorError:
    """Map a failed call to `name` to an error. `cause` is the only external text in its message."""
    cause_suffix = f": {cause}" if cause else ""
    if isinstance(outcome, httpx.Response):
        status = outcome.status_code
        message = f"{name} answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip() + cause_suffix
        if status in (408, 425, 429) or status >= 500:
            # A server, or a proxy in front of it, can return 5xx after the write has taken effect.
            error_type = ServerError if status in (500, 503) else TemporaryError
            return error_type(message, retry_after=parse_retry_after(outcome), unknown=status >= 500)
        if outcome.is_redirect:
            return PermanentError(f"{name} answered {status}, a redirect: configure the URL that it moved to")
        return PermanentError(message, status_code=status)
    if isinstance(outcome, _NOT_SENT_ERRORS):
        return TemporaryError(f"{name} cannot be reached{cause_suffix}")
    if isinstance(outcome, TimeoutError | httpx.TimeoutException):
        return TemporaryError(f"{name} did not respond before the timeout", unknown=True)
    if isinstance(outcome, httpx.LocalProtocolError | httpx.UnsupportedProtocol | httpx.InvalidURL):
        # These exceptions quote the invalid header or URL, which may be a secret.
        return PermanentError(f"the URL or credentials of {name} cannot be sent over HTTP")
    return TemporaryError(f"{name} closed the connection before it had responded{cause_suffix}", unknown=True)


class Endpoint:
    """An HTTP service. Each call is one attempt, ends within the timeout and raises only `ConnectorError`.

    `secrets` and the credentials are redacted from all response text that appears in errors.
    """

    def __init__(
        self,
        name: str,
        url: str,
        access: Transport,
        *,
        headers: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
    ) -> None:
        self.name = name
        self._url = url
        self._timeout = access.timeout
        self._headers = headers
        self._closing_tasks: set[asyncio.Task[None]] = set()
        self._client = _create_client(url, access, headers)
        self._secrets = self._list_secrets(access, secrets)

    def prepare_reload(self, access: Transport) -> Callable[[], None]:
        """Load the credentials in `access`, and return the function that switches to them."""
        client = _create_client(self._url, access, self._headers)

        def swap_client() -> None:
            task = asyncio.create_task(self._close_after_timeout(self._client))
            self._closing_tasks.add(task)
            task.add_done_callback(self._closing_tasks.discard)
            self._client = client
            # The response to a request in flight may still quote the previous credentials.
            self._secrets = self._list_secrets(access, self._secrets)

        return swap_client

    def _list_secrets(self, access: Transport, other_secrets: Iterable[str]) -> list[str]:
        secret_values = {*other_secrets, self._client.headers.get("Authorization", "").partition(" ")[2]}
        if isinstance(access, Access) and access.password:
            secret_values.add(access.password.get_value())
        return sorted(filter(None, secret_values), key=len, reverse=True)

    async def _close_after_timeout(self, client: httpx.AsyncClient) -> None:
        """The requests that are in flight on `client` have ended by then."""
        await asyncio.sleep(self._timeout)
        await client.aclose()

    async def send(self, method: str, path: str = "", *, json: Any = None, **options: Any) -> httpx.Response:
        """Return the 2xx response. `options` are passed to httpx: `params`, `data`, `content`, `headers`."""
        if json is not None:
            options["content"] = msgspec.json.encode(json)
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        url = self._url.rstrip("/") + path if path else self._url
        try:
            # httpx's timeout applies to each read, so it never expires on a response that streams slowly.
            async with asyncio.timeout(self._timeout):
                response = await self._client.request(method, url, **options)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise classify_failure(self.name, error, self.redact_text(_describe_root_cause(error))) from None
        if not response.is_success:
            raise self.classify_response(response)
        return response

    async def fetch[T](self, response_type: type[T], method: str, path: str = "", **options: Any) -> T:
        """Like `send`, but decode the JSON response as `response_type`."""
        response = await self.send(method, path, **options)
        try:
            return msgspec.json.decode(response.content, type=response_type)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            message = f"{self.name} sent a response that cannot be parsed ({self.redact_text(str(error))})"
            raise TemporaryError(f"{message}; is its URL right?", unknown=True) from None

    def classify_response(self, response: httpx.Response) -> ConnectorError:
        """Map an unsuccessful response to an error. Override it for service-specific status codes."""
        is_html = "html" in response.headers.get("Content-Type", "")
        return classify_failure(self.name, response, "" if is_html else self.redact_text(response.text))

    def redact_text(self, text: str) -> str:
        """Return external `text` as one short line, with the secrets replaced."""
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        line = format_printable_line(text, 2000)
        return line if len(line) <= 400 else line[:399] + "…"

    async def close(self) -> None:
        await self._client.aclose()


def _describe_root_cause(error: BaseException) -> str:
    """Return the operating system's error, which httpx hides behind "All connection attempts failed"."""
    while inner := error.__cause__ or error.__context__:
        if isinstance(error, ssl.SSLError):
            break
        error = inner
    return "connection refused" if isinstance(error, ConnectionRefusedError) else str(error)
