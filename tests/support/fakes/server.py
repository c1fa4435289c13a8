"""The base of all fakes: an HTTP server on loopback with a request log and failure injection."""

import json
import math
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.processes import free_port


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    at: float = field(default_factory=time.time)
    status: int | None = None  # None until it is answered

    @property
    def json(self):
        require_condition(self.headers.get_content_type() == "application/json", "the body must be JSON", 415)
        return json.loads(self.body)


@dataclass
class Reply:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


class RejectedRequestError(Exception):
    def __init__(self, reason, status):
        super().__init__(reason)
        self.status = status


def require_condition(condition, reason, status=400):
    if not condition:
        raise RejectedRequestError(reason, status)


def count_utf16_units(text):
    """Return the length of `text` as Java and JavaScript count it."""
    return len(text.encode("utf-16-le")) // 2


@dataclass
class _Fault:
    how: int | str
    times: float
    when: object
    headers: dict
    body: object


class Fake:
    """`requests` logs every request. `refused` has an error message for each one that violated the API."""

    def __init__(self, name):
        self.name = name
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = []
        self.refused = []
        self._fault = None
        self._failure_cleared = threading.Event()
        self._lock = threading.RLock()
        self._server = None
        self._connections = set()

    def build_config(self, **overrides):
        """Return this fake's entry for the `destinations` configuration."""
        return {"name": self.name} | self.get_settings() | overrides

    def inject_failure(
        self, how, *, times=math.inf, when=None, retry_after=None, headers=(), body="injected fault"
    ):
        """Fails the next `times` requests that match `when(request)`, or all until `clear_failure`.

        a status   answers with it, and does nothing
        "hang"     does nothing and does not answer
        "drop"     does the work, then closes the connection
        "stall"    does the work, then does not answer
        "refuse"   stops listening
        """
        assert isinstance(how, int) or how in ("hang", "drop", "stall", "refuse"), how
        if how == "refuse":
            self.stop()
            return
        headers = dict(headers) | ({} if retry_after is None else {"Retry-After": str(retry_after)})
        self._fault = _Fault(how, times, when or (lambda _: True), headers, body)

    def clear_failure(self):
        """Stop injecting the failure, and close the hanging connections."""
        self._release()
        return self if self._server else self.start()

    def get_settings(self):
        raise NotImplementedError

    def handle_request(self, request):
        raise NotImplementedError

    def build_error_body(self, rejection):
        return str(rejection)

    def is_within_limit(self, count, seconds, counted=lambda _: True):
        """Return whether fewer than `count` requests succeeded in the last `seconds`."""
        since = time.time() - seconds
        succeeded = (
            request for request in self.requests if request.at > since and 200 <= (request.status or 0) < 300
        )
        return sum(1 for item in succeeded if counted(item)) < count

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.fake = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        self._release()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self if self._server else self.start()

    def __exit__(self, *_):
        self.stop()

    def _release(self):
        with self._lock:
            self._fault = None
            self._failure_cleared.set()
            self._failure_cleared = threading.Event()

    def _serve(self, request):
        """Return the reply, or None to close the connection without one."""
        with self._lock:
            self.requests.append(request)
            fault, failure_cleared, how = self._fault, self._failure_cleared, None
            if fault and fault.times > 0 and fault.when(request):
                fault.times -= 1
                how = fault.how
            if how is None:
                response = self._handle_or_reject(request)
            elif isinstance(how, int):
                response = Reply(how, fault.body, fault.headers)
            else:
                response = None
                if how != "hang":
                    self._handle_or_reject(request)
            request.status = response and response.status
        if how in ("hang", "stall"):
            failure_cleared.wait()
        return response

    def _handle_or_reject(self, request):
        try:
            return self.handle_request(request)
        except RejectedRequestError as error:
            rejection = error
        except (KeyError, TypeError, ValueError) as error:
            rejection = RejectedRequestError(f"malformed request: {error!r}", 400)
        self.refused.append(f"{request.method} {request.path}: {rejection}")
        return Reply(rejection.status, self.build_error_body(rejection))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.fake._connections.add(self.connection)
        with suppress(OSError):  # the client disconnected or was killed
            super().handle()
        self.server.fake._connections.discard(self.connection)

    def serve(self):
        url = urlsplit(self.path)
        size = int(self.headers.get("Content-Length", 0))
        request = Request(
            self.command, url.path, dict(parse_qsl(url.query)), self.headers, self.rfile.read(size)
        )
        response = self.server.fake._serve(request) if len(request.body) == size else None
        if response is None:
            self.close_connection = True
            return
        plain = isinstance(response.body, str)
        body = (response.body if plain else json.dumps(response.body)).encode()
        self.send_response(response.status)
        headers = {"Content-Type": "text/plain" if plain else "application/json", "Content-Length": len(body)}
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
