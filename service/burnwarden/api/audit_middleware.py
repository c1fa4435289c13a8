"""Records every state-changing request to the API or the console. A route needs no code for it."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from urllib.parse import parse_qsl

import msgspec
from litestar import Request
from litestar.types import ASGIApp, Message, Receive, ReceiveMessage, Scope, Send
from msgspec import structs

from burnwarden.api import problems
from burnwarden.domain.audit import ANONYMOUS, AuditEntry, classify_outcome
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.hostlists import parse_hostlist
from burnwarden.workflows.system.audit_log import AuditLog, RequestRecord, use_record

# These submit data or ask a question, at high rates. Only a rejected credential or body is recorded.
DATA_OPERATIONS = frozenset({"receiveAlerts", "reportJob", "reportCheckpoint", "askForFlagger"})
_REFUSED_DATA_STATUSES = (400, 401, 403, 413, 429)
_SIGN_IN_CALLBACK_PATH = "/login/callback"  # the only GET that changes state
_DEVICE_SIGN_IN_PREFIX = "/api/v1/login/"  # polled until a token is issued
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# Only these fields of a body are stored, so that a credential in any other field never is.
_REASON_FIELDS = ("reason", "text", "message")
_PARAMETER_FIELDS = (
    *("scope", "slo", "change", "task", "outcome", "cause", "ask", "drain", "passed", "for_real"),
    *("duration", "lasts", "starts_at", "ends_at", "all_nodes", "max_unavailable"),
)
_MAX_BODY_BYTES = 1 << 20
_BODY_TIMEOUT_SECONDS = 1.0
_MAX_NODES = 20_000
_MAX_NAME_LENGTH = 253
_MAX_REASON_LENGTH = 4000
_MAX_DETAIL_LENGTH = 500
_MIN_REDACTED_LENGTH = 8  # a shorter token would match ordinary words
_MAX_ID = 2**63 - 1


class AuditMiddleware:
    """Wrap one route, outside AuthenticationMiddleware."""

    def __init__(self, app: ASGIApp, audit_log: AuditLog) -> None:
        self._app, self._audit_log = app, audit_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = scope["route_handler"]
        if scope.get("method") in _SAFE_METHODS and scope["path"] != _SIGN_IN_CALLBACK_PATH:
            await self._app(scope, receive, send)
        elif getattr(handler, "operation_id", None) in DATA_OPERATIONS:
            await self._serve_data_request(scope, receive, send)
        else:
            await self._serve_command(scope, receive, send)

    async def _serve_data_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            problems.note_error(scope, *problems.classify_error(Request(scope), error))
            raise
        finally:
            status, detail = problems.get_noted_error(scope) or (200, "")
            if status in _REFUSED_DATA_STATUSES:
                request = _AuditedRequest(scope, receive, self._audit_log)
                outcome = classify_outcome(status, has_committed=False)
                detail = request.sanitize_text(detail, _MAX_DETAIL_LENGTH)
                await self._audit_log.finish_entry(
                    structs.replace(request.build_entry(), status=status, outcome=outcome, detail=detail)
                )

    async def _serve_command(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = _AuditedRequest(scope, receive, self._audit_log)
        is_finished = False

        async def finish_entry(response_status: int) -> None:
            nonlocal is_finished
            is_finished = True
            if scope["path"].startswith(_DEVICE_SIGN_IN_PREFIX) and "user" not in scope:
                return
            # The console answers some errors with a redirect.
            is_signed_out = response_status == 303 and "user" not in scope
            default_error = (401, "not signed in") if is_signed_out else (response_status, "")
            error_status, detail = problems.get_noted_error(scope) or default_error
            if error_status >= 400:
                problems.note_error(scope, error_status, detail)
            await request.read_remaining_body()
            entry = structs.replace(
                record.build_entry(),
                status=response_status,
                outcome=classify_outcome(error_status, has_committed=record.committed_entry is not None),
                detail=request.sanitize_text(detail, _MAX_DETAIL_LENGTH),
            )
            await self._audit_log.finish_entry(entry, record.committed_entry, request.incident_id)

        async def send_after_entry(message: Message) -> None:
            """A client that has the response can also read its entry."""
            if message["type"] == "http.response.start":
                await finish_entry(message["status"])
            await send(message)

        record = RequestRecord(request.build_entry)
        with use_record(record):
            try:
                await self._app(scope, request.receive_message, send_after_entry)
            except Exception as error:  # from other middleware; a handler's errors are responses by now
                if not is_finished:
                    status, detail = problems.classify_error(Request(scope), error)
                    problems.note_error(scope, status, detail)
                    await finish_entry(status)
                raise
            finally:
                request.release_body()


class _AuditedRequest:
    def __init__(self, scope: Scope, receive: Receive, audit_log: AuditLog) -> None:
        self._scope, self._receive, self._audit_log = scope, receive, audit_log
        self._started_at = time.time()
        self._body = bytearray()
        self._has_more_body = True
        self._was_body_requested = False

    async def receive_message(self) -> ReceiveMessage:
        self._was_body_requested = True
        message = await self._receive()
        if message["type"] == "http.request" and len(self._body) <= _MAX_BODY_BYTES:
            self._body += message["body"]
        self._has_more_body = bool(message.get("more_body")) and len(self._body) <= _MAX_BODY_BYTES
        return message

    async def read_remaining_body(self) -> None:
        """A known caller with the wrong role is refused before the body, which has the reason, is read."""
        noted_error = problems.get_noted_error(self._scope)
        is_too_large = noted_error is not None and noted_error[0] == 413  # its body is drained later
        if "user" in self._scope and not (self._was_body_requested or is_too_large):
            with suppress(TimeoutError):
                async with asyncio.timeout(_BODY_TIMEOUT_SECONDS):
                    while self._has_more_body:
                        await self.receive_message()

    def release_body(self) -> None:
        """A background task that the request started keeps this object alive, through its context."""
        self._body.clear()

    @property
    def incident_id(self) -> int | None:
        incident_id = self._scope["path_params"].get("id") if "/incidents/" in self._scope["path"] else None
        return incident_id if isinstance(incident_id, int) and 0 < incident_id <= _MAX_ID else None

    def build_entry(self) -> AuditEntry:
        scope = self._scope
        caller, client = scope.get("user"), scope.get("client")
        is_refused_anonymously = caller is None and problems.get_noted_error(scope) is not None
        fields = {} if is_refused_anonymously else self._parse_body()
        reason = next((fields[name] for name in _REASON_FIELDS if isinstance(fields.get(name), str)), "")
        node_names = islice(self._iter_node_names(fields), 1 if is_refused_anonymously else _MAX_NODES)
        return AuditEntry(
            at=self._started_at,
            actor=caller.name if caller else ANONYMOUS,
            role=caller.role if caller else "",
            credential=caller.method if caller else "",
            source=self.sanitize_text(client[0] if client else "", _MAX_NAME_LENGTH),
            interface="api" if scope["path"].startswith(("/api/", "/webhooks/")) else "console",
            request=self.sanitize_text(f"{scope.get('method')} {scope['path']}", _MAX_DETAIL_LENGTH),
            parameters={
                name: self.sanitize_text(_format_value(fields[name]), _MAX_NAME_LENGTH)
                for name in _PARAMETER_FIELDS
                if isinstance(fields.get(name), str | int | float) and fields[name] != ""
            },
            reason=self.sanitize_text(str(reason).strip(), _MAX_REASON_LENGTH),
            nodes=frozenset(
                self._audit_log.resolve_node_name(self.sanitize_text(name, _MAX_NAME_LENGTH))
                for name in node_names
                if name
            ),
        )

    def _parse_body(self) -> Mapping[str, object]:
        """Return the fields of a JSON object or a form, or no fields if the body is invalid."""
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            if self._body.lstrip().startswith(b"{"):
                return msgspec.json.decode(self._body, type=dict[str, object])
            return dict(parse_qsl(self._body.decode(), max_num_fields=100))
        return {}

    def _iter_node_names(self, fields: Mapping[str, object]) -> Iterator[str]:
        """Yield the nodes that the request names. Each value may be a host list."""
        values = [fields.get("node"), fields.get("nodes")]
        if "/nodes/" in self._scope["path"]:
            values.append(self._scope["path_params"].get("name"))
        for value in values:
            for hostlist in value if isinstance(value, list) else [value]:
                if isinstance(hostlist, str):
                    yield from _expand_or_keep(hostlist)

    def sanitize_text(self, text: str, max_length: int) -> str:
        """Remove tokens, and the characters that PostgreSQL cannot store."""
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        return text[:max_length].replace("\0", "").encode(errors="replace").decode()

    @cached_property
    def _secrets(self) -> list[str]:
        keyring = self._scope["litestar_app"].state["keyring"]
        bearer_token = Request(self._scope).headers.get("authorization", "")[len("Bearer ") :].strip()
        # An unknown bearer token is the client's own text, with which it could hide the path.
        secrets = [token.token.get_value() for token in keyring.tokens]
        secrets += [bearer_token] if "user" in self._scope else []
        return [secret for secret in secrets if len(secret) >= _MIN_REDACTED_LENGTH]


def _expand_or_keep(hostlist: str) -> Sequence[str]:
    try:
        return parse_hostlist(hostlist)
    except InvalidError, ValueError:
        return [hostlist]


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
