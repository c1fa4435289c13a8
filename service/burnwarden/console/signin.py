"""Sign-in, sign-out, and the session check that guards every other page."""

import hmac
import math
import re
import time
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from litestar import Request, get, post
from litestar.connection import ASGIConnection
from litestar.exceptions import PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.params import FromQuery, URLEncodedBody
from msgspec import Struct

from burnwarden.api.access import require_role
from burnwarden.api.common_schemas import Injected
from burnwarden.api.standby import reject_command_on_standby
from burnwarden.auth import sessions
from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.auth.jwts import AuthenticationError
from burnwarden.auth.session_registry import OidcCredential, SessionRegistry
from burnwarden.auth.tokens import Keyring
from burnwarden.config.access import ADMIN_TOKEN_FILE, MIN_TOKEN_LENGTH, Token
from burnwarden.config.settings import Settings
from burnwarden.console.rendering import ConsoleRequest, Html, SignedOutError, build_redirect, render_page

_LOCAL_PATH_PATTERN = re.compile(r"/([a-z][a-z-]*(/[\w%~:@+-][\w.%~:@+-]*)*/?)?(\?[!-~]*)?", re.ASCII)
_BROWSER_SUFFIX = "-browser"


class SignInForm(Struct):
    token: str = ""
    code: str = ""
    next: str = ""


async def require_session(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    """Require a session. A POST also requires its CSRF token and the handler's `form_role`."""
    request: ConsoleRequest = Request(connection.scope, connection.receive)
    if (session := await _get_session(request)) is None:
        raise SignedOutError
    connection.scope["user"], connection.scope["auth"] = session.caller, session
    if request.method != "POST":
        return
    _reject_cross_site_request(request)
    csrf_token = parse_qs((await request.body()).decode("latin-1")).get("csrf", [""])[0]
    if not hmac.compare_digest(csrf_token.encode(), session.csrf.encode()):
        raise PermissionDeniedException("this form is from another session; reload the page and try again")
    require_role(session.caller, handler.opt.get("form_role", "admin"))
    reject_command_on_standby(connection.scope)


@get("/login")
async def show_login_page(request: ConsoleRequest, next: FromQuery[str] = "") -> Html:
    if next and await _get_session(request):
        return build_redirect(request, to_local_path(next))
    return await render_login_form(request, next)


@post("/login")
async def sign_in(
    request: ConsoleRequest,
    session_registry: Injected[SessionRegistry],
    keyring: Injected[Keyring],
    data: URLEncodedBody[SignInForm],
) -> Html:
    _reject_cross_site_request(request)
    if data.code:
        # A link works once. Its signature cannot be guessed, so it is not throttled.
        link = sessions.verify_credential(data.code, keyring.tokens, "link", time.time())
        if link is None or not await _redeem_link(request, session_registry, link):
            if await _get_session(request):  # the same user has opened the link again
                return build_redirect(request, "")
            return await render_login_form(
                request, data.next, "That link has expired or been used. Sign in with a token."
            )
        return _start_session(request, link.token, data.next)
    token = keyring.find_token(data.token.strip().encode())
    address = request.client.host if request.client else ""
    if not (token and _is_exempt_from_throttling(request, token)) and (
        retry_after := math.ceil(await session_registry.admit_attempt(address, is_valid=token is not None))
    ):
        problem = f"Too many sign-in attempts have failed. Try again in {retry_after} s."
        response = await render_login_form(request, data.next, problem)
        response.status_code = 429
        response.set_header("Retry-After", str(retry_after))
        return response
    if token is None:
        return await render_login_form(request, data.next, "That token is not one of this service's.")
    if token.role not in sessions.ROLES:
        return await render_login_form(
            request, data.next, f"That token has the {token.role} role. Use read, operator or admin."
        )
    return _start_session(request, token, data.next)


async def _redeem_link(
    request: ConsoleRequest, session_registry: SessionRegistry, link: sessions.Credential
) -> bool:
    """Return False if `link` has been used. The caller is set first, for the transaction's audit entry."""
    request.scope["user"] = link.caller
    try:
        await session_registry.redeem_link(link)
    except AuthenticationError:
        del request.scope["user"]  # type: ignore[misc]
        return False
    return True


def _start_session(request: ConsoleRequest, token: Token, next_page: str) -> Html:
    request.scope["user"] = Caller(token.name, token.role, AuthMethod.TOKEN_SESSION)
    response = build_redirect(request, to_local_path(next_page))
    if _is_guessable(token):
        cookie = sessions.issue_credential(token, "browser", time.time())
        set_cookie(request, response, cookie, sessions.LIFETIME_SECONDS["browser"], suffix=_BROWSER_SUFFIX)
    cookie = sessions.issue_credential(token, "session", time.time())
    return set_cookie(request, response, cookie, sessions.LIFETIME_SECONDS["session"])


def _is_exempt_from_throttling(request: ConsoleRequest, token: Token) -> bool:
    """Clients behind a proxy share one limit, so the failures of one must not lock out the others.

    An exemption reveals that a guess is correct, so a guessable token has one only in a browser that used it.
    """
    cookie = get_cookie(request, _BROWSER_SUFFIX)
    return (
        not _is_guessable(token)
        or sessions.verify_credential(cookie, [token], "browser", time.time()) is not None
    )


def _is_guessable(token: Token) -> bool:
    return len(token.token.get_value()) < MIN_TOKEN_LENGTH


@post("/logout", form_role="read")
async def sign_out(request: ConsoleRequest, session_registry: Injected[SessionRegistry]) -> Html:
    await session_registry.end_session(request.auth)
    return set_cookie(request, build_redirect(request, "login"), "", 0)


async def render_login_form(request: ConsoleRequest, next_page: str, problem: str = "") -> Html:
    settings = get_settings(request)
    # This page is public, so the token's path is shown only to a client on the same machine.
    is_local = request.url.hostname in ("127.0.0.1", "localhost", "::1") and bool(
        request.client and request.client.host in ("127.0.0.1", "::1")
    )
    token_file = (
        settings.state_dir.absolute() / ADMIN_TOKEN_FILE if is_local and not settings.tokens else None
    )
    return await render_page(
        request,
        "login.html",
        status=403 if problem else 200,
        next=next_page,
        problem=problem,
        token_file=token_file,
        # The attempt's cookie must be set on the host that receives the provider's callback.
        oidc_url=settings.oidc and f"{settings.public_url}/login/oidc?{urlencode({'next': next_page})}",
    )


async def _get_session(request: ConsoleRequest) -> sessions.Credential | OidcCredential | None:
    cookie = get_cookie(request)
    session = sessions.verify_credential(cookie, request.app.state["keyring"].tokens, "session", time.time())
    session_registry: SessionRegistry = request.app.state["session_registry"]
    if session is not None:
        return None if await session_registry.is_revoked(session) else session
    oidc_settings = get_settings(request).oidc
    return await session_registry.find_oidc_session(cookie, oidc_settings) if oidc_settings else None


def get_settings(request: ConsoleRequest) -> Settings:
    settings: Settings = request.app.state["context_provider"].settings
    return settings


def get_cookie(request: ConsoleRequest, suffix: str = "") -> str:
    return request.cookies.get(_get_cookie_name(request) + suffix, "")


def set_cookie(
    request: ConsoleRequest, response: Html, value: str, lifetime_seconds: float, *, suffix: str = ""
) -> Html:
    # With SameSite=Strict, a link from a page or ticket would always require a new sign-in.
    response.set_cookie(
        _get_cookie_name(request) + suffix,
        value,
        max_age=int(lifetime_seconds),
        httponly=True,
        samesite="lax",
        secure=_is_https(request),
    )
    return response


def _get_cookie_name(request: ConsoleRequest) -> str:
    """Browsers share cookies between ports, so the demo uses its own name and ends no real session."""
    name = "burnwarden-demo" if request.app.state.get("demo") else "burnwarden"
    return f"__Host-{name}" if _is_https(request) else name


def _is_https(request: ConsoleRequest) -> bool:
    public_url = urlsplit(get_settings(request).public_url)
    is_forwarded_https = request.headers.get("x-forwarded-proto", "").startswith("https")
    return is_forwarded_https or (
        public_url.scheme == "https" and request.headers.get("host") == public_url.netloc
    )


def _reject_cross_site_request(request: ConsoleRequest) -> None:
    if site := request.headers.get("sec-fetch-site"):
        is_same_origin = site in ("same-origin", "none")
    else:  # browsers send that header only to https and to loopback
        origin = request.headers.get("origin")
        hosts = (request.headers.get("host"), urlsplit(get_settings(request).public_url).netloc)
        is_same_origin = origin is None or origin.partition("://")[2] in hosts
    if not is_same_origin:
        raise PermissionDeniedException("this form was sent from another site")


def to_local_path(next_page: str) -> str:
    return next_page[1:] if _LOCAL_PATH_PATTERN.fullmatch(next_page) else ""
