"""Authorization. A route declares its role, as in `role="read"`; a route with no role is for admins only."""

import math
from functools import cache
from typing import get_args

from litestar.exceptions import NotAuthorizedException, PermissionDeniedException, TooManyRequestsException
from litestar.handlers import BaseRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from burnwarden.api.query_parameters import reject_unknown_parameters
from burnwarden.api.standby import reject_command_on_standby
from burnwarden.auth.callers import Caller, includes_role
from burnwarden.auth.jwts import AuthenticationError
from burnwarden.auth.oidc import OidcAuthenticator
from burnwarden.auth.session_registry import get_client_key
from burnwarden.auth.throttle import FailureThrottle
from burnwarden.auth.tokens import Keyring
from burnwarden.config.access import Role
from burnwarden.domain.errors import InvalidError

PUBLIC = "public"


def authenticate_token(keyring: Keyring, token: bytes) -> Caller:
    caller = keyring.find_caller(token)
    if caller is None:
        cause = (
            "the token is not one of this service's configured tokens"
            if token
            else "a bearer token is needed"
        )
        raise NotAuthorizedException(cause, headers={"WWW-Authenticate": "Bearer"})
    return caller


def require_role(caller: Caller, *roles: str, action: str = "this") -> None:
    """Raise a 403 error that names `action`, unless the role of `caller` includes one of `roles`."""
    if caller.role not in (allowed_roles := _expand_roles(roles)):
        raise PermissionDeniedException(
            f"{caller.name!r} has the {caller.role} role; {action} needs {' or '.join(allowed_roles)}"
        )


def get_allowed_roles(handler: BaseRouteHandler) -> tuple[str, ...]:
    """Return the roles that may call `handler`, or `(PUBLIC,)`."""
    declared = handler.opt.get("role", ())
    roles = (declared,) if isinstance(declared, str) else tuple(declared)
    return (PUBLIC,) if roles == (PUBLIC,) else _expand_roles(roles)


@cache
def _expand_roles(roles: tuple[str, ...]) -> tuple[str, ...]:
    """Return the roles that include one of `roles`. `admin` is always among them."""
    return tuple(
        granted
        for granted in get_args(Role)
        if any(includes_role(granted, role) for role in (*roles, "admin"))
    )


class AuthenticationMiddleware:
    """Authorize a request to one route before its body is read.

    A route that also accepts credentials of its own declares `authenticate=`, a function of the scope and
    the token that returns a caller or None.

    This is middleware because Litestar copies the whole handler for each call of a guard.
    """

    def __init__(self, app: ASGIApp, keyring: Keyring, throttle: FailureThrottle) -> None:
        self._app, self._keyring, self._throttle = app, keyring, throttle
        self._roles: dict[BaseRouteHandler, tuple[str, ...]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = scope["route_handler"]
        if (roles := self._roles.get(handler)) is None:
            roles = self._roles[handler] = get_allowed_roles(handler)
        if PUBLIC not in roles:
            token, authenticate = _get_bearer_token(scope), handler.opt.get("authenticate")
            caller = await authenticate(scope, token) if authenticate else None
            caller = caller or self._keyring.find_caller(token) or await self._authenticate_jwt(scope, token)
            scope["user"] = caller
            require_role(caller, *roles)
        # PostgreSQL cannot store NUL characters.
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise InvalidError("the URL contains a NUL character")
        # The webhook is exempt: Alertmanager does not retry a 400, so its alerts would be lost.
        if scope["query_string"] and scope["path"].startswith("/api/"):
            reject_unknown_parameters(scope)
        if roles in (("admin",), ("operator", "admin")):
            reject_command_on_standby(scope)
        await self._app(scope, receive, send)

    async def _authenticate_jwt(self, scope: Scope, token: bytes) -> Caller:
        oidc: OidcAuthenticator | None = scope["litestar_app"].state.get("oidc")
        if oidc is None or not oidc.is_enabled or token.count(b".") != 2:
            self._throttle_failure(scope, token)
            return authenticate_token(self._keyring, token)  # raises the error for an unknown token
        try:
            return await oidc.authenticate_bearer(token)
        except AuthenticationError as error:
            raise NotAuthorizedException(str(error), headers={"WWW-Authenticate": "Bearer"}) from None

    def _throttle_failure(self, scope: Scope, token: bytes) -> None:
        """Only unknown tokens get here, so clients that share an address cannot lock each other out."""
        client = get_client_key(address[0] if (address := scope.get("client")) else "")
        if token and (retry_after := math.ceil(self._throttle.record_failure(client, token))):
            raise TooManyRequestsException(
                f"too many unknown tokens have come from this address; try again in {retry_after} s",
                headers={"Retry-After": str(retry_after)},
            )


def _get_bearer_token(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            return value[7:].strip()
    return b""
