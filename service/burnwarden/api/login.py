"""The device flow of `burnwarden login`. The service relays it, so the CLI needs no client secret."""

from typing import Annotated, Any

from litestar import Request, Router, post
from litestar.params import JSONBody
from msgspec import Meta

from burnwarden.api.access import PUBLIC
from burnwarden.api.common_schemas import Injected, RequestBody
from burnwarden.auth import device_flow
from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.auth.device_flow import DeviceLogin, LoginResult
from burnwarden.auth.oidc import OidcAuthenticator
from burnwarden.domain.errors import InvalidError

ProviderSecret = Annotated[str, Meta(max_length=16_000)]


class LoginGrant(RequestBody, frozen=True, kw_only=True):
    device_code: ProviderSecret = ""
    refresh_token: ProviderSecret = ""


class LoginRevocation(RequestBody, frozen=True, kw_only=True):
    refresh_token: ProviderSecret


@post("/device", status_code=200, operation_id="startLogin", summary="Start a device flow sign-in")
async def start_login(oidc: Injected[OidcAuthenticator]) -> DeviceLogin:
    return await device_flow.start_login(oidc)


@post("/token", status_code=200, operation_id="redeemLogin", summary="Finish or refresh a sign-in")
async def redeem_login(
    request: Request[Any, Any, Any], oidc: Injected[OidcAuthenticator], data: JSONBody[LoginGrant]
) -> LoginResult:
    """With `device_code`, repeat the request every `interval` seconds until `state` is `complete`."""
    if bool(data.device_code) == bool(data.refresh_token):
        raise InvalidError("give either `device_code` or `refresh_token`")
    result = await device_flow.redeem_grant(oidc, data.device_code, data.refresh_token)
    if credential := result.credential:
        request.scope["user"] = Caller(credential.name, credential.role, AuthMethod.JWT)
    return result


@post("/revoke", status_code=204, operation_id="revokeLogin", summary="Revoke a refresh token")
async def revoke_login(oidc: Injected[OidcAuthenticator], data: JSONBody[LoginRevocation]) -> None:
    await device_flow.revoke_refresh_token(oidc, data.refresh_token)


router = Router(
    "/api/v1/login",
    route_handlers=[start_login, redeem_login, revoke_login],
    opt={"role": PUBLIC},
    tags=["Sign-in"],
)
