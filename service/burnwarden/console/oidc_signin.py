"""Single sign-on: the redirect to the identity provider, and its callback."""

import time

from litestar import Response, get
from litestar.params import FromQuery

from burnwarden.api.common_schemas import Injected
from burnwarden.auth import code_flow
from burnwarden.auth.callers import AuthMethod
from burnwarden.auth.jwts import AuthenticationError
from burnwarden.auth.oidc import OidcAuthenticator
from burnwarden.auth.session_registry import SessionRegistry
from burnwarden.console import signin
from burnwarden.console.formats import to_sentence
from burnwarden.console.rendering import HEADERS, ConsoleRequest, Html, build_redirect
from burnwarden.domain.errors import ForbiddenError, UnavailableError


@get("/login/oidc")
async def start_sign_in(
    request: ConsoleRequest, oidc: Injected[OidcAuthenticator], next: FromQuery[str] = ""
) -> Html:
    attempt = code_flow.SignInAttempt.create(next, time.time())
    try:
        url = await code_flow.build_authorization_url(oidc, attempt, _get_redirect_uri(request))
    except UnavailableError as error:
        return await _render_failure(request, next, error)
    response = Response("", status_code=303, headers=HEADERS | {"Location": url})
    return signin.set_cookie(
        request,
        response,
        attempt.to_cookie(),
        code_flow.LIFETIME_SECONDS,
        suffix=_get_cookie_suffix(attempt.state),
    )


@get("/login/callback")
async def finish_sign_in(
    request: ConsoleRequest, oidc: Injected[OidcAuthenticator], session_registry: Injected[SessionRegistry]
) -> Html:
    settings, parameters = oidc.require_settings(), request.query_params
    state = parameters.get("state", "")
    suffix = _get_cookie_suffix(state)
    attempt = code_flow.SignInAttempt.from_cookie(signin.get_cookie(request, suffix), state, time.time())
    if attempt is None:
        return await signin.render_login_form(
            request, "", "That sign-in has expired, has been used, or was started in another browser."
        )
    try:
        if not (code := parameters.get("code")):
            cause = parameters.get("error_description") or parameters.get("error") or "no code"
            raise AuthenticationError(f"the identity provider rejected the sign-in: {cause[:300]}")
        identity = await code_flow.redeem_code(oidc, attempt, _get_redirect_uri(request), code)
        request.scope["user"] = identity.to_caller(settings, AuthMethod.OIDC_SESSION)
        cookie = await session_registry.create_oidc_session(attempt, identity, settings)
    except (ForbiddenError, UnavailableError) as error:
        response = await _render_failure(request, attempt.next_page, error)
    else:
        response = build_redirect(request, signin.to_local_path(attempt.next_page))
        signin.set_cookie(request, response, cookie, settings.session_lifetime)
    return signin.set_cookie(request, response, "", 0, suffix=suffix)


async def _render_failure(request: ConsoleRequest, next_page: str, error: Exception) -> Html:
    response = await signin.render_login_form(request, next_page, to_sentence(str(error)))
    if isinstance(error, UnavailableError):
        response.status_code = 503
    return response


def _get_redirect_uri(request: ConsoleRequest) -> str:
    return f"{signin.get_settings(request).public_url}/login/callback"


def _get_cookie_suffix(state: str) -> str:
    """Each attempt has its own cookie, so that sign-ins in several tabs do not overwrite each other."""
    return f"-oidc-{state[:8]}"


ROUTES = (start_sign_in, finish_sign_in)
