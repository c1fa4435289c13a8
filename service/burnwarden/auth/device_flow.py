"""The device flow, and the refresh and revocation of its tokens, for `burnwarden login`."""

from typing import Literal

from msgspec import Struct

from burnwarden.auth import jwts
from burnwarden.auth.callers import AuthMethod
from burnwarden.auth.oidc import OidcAuthenticator
from burnwarden.config.access import Role
from burnwarden.connectors.oidc import OAuthError, ProviderTokens
from burnwarden.domain.errors import RejectedError

_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class DeviceLogin(Struct):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: int
    interval: int


class LoginCredential(Struct):
    token: str
    expires_at: float
    refresh_token: str | None
    name: str
    role: Role


class LoginResult(Struct):
    state: Literal["authorization_pending", "slow_down", "complete"]
    credential: LoginCredential | None = None


async def start_login(oidc: OidcAuthenticator) -> DeviceLogin:
    async with oidc.connect() as provider:
        if not provider.metadata.device_authorization_endpoint:
            raise RejectedError("the identity provider does not support the device flow")
        device = await provider.authorize_device()
    uri = device.verification_uri_complete or device.verification_uri or device.verification_url
    return DeviceLogin(device.device_code, device.user_code, uri, device.expires_in, device.interval)


async def redeem_grant(oidc: OidcAuthenticator, device_code: str, refresh_token: str) -> LoginResult:
    async with oidc.connect() as provider:
        try:
            if device_code:
                tokens = await provider.request_tokens(grant_type=_DEVICE_GRANT, device_code=device_code)
            else:
                tokens = await provider.request_tokens(
                    grant_type="refresh_token", refresh_token=refresh_token
                )
        except OAuthError as error:
            match error.code:
                case "authorization_pending" | "slow_down" as state:
                    return LoginResult(state)
                case _:
                    raise
    settings = oidc.require_settings()
    token, claims = await _select_bearer_token(oidc, tokens)
    caller = jwts.read_identity(claims, settings).to_caller(settings, AuthMethod.JWT)
    next_refresh_token = tokens.refresh_token or refresh_token or None
    return LoginResult(
        "complete", LoginCredential(token, claims["exp"], next_refresh_token, caller.name, caller.role)
    )


async def revoke_refresh_token(oidc: OidcAuthenticator, refresh_token: str) -> None:
    async with oidc.connect() as provider:
        if provider.metadata.revocation_endpoint:
            await provider.revoke_refresh_token(refresh_token)


async def _select_bearer_token(oidc: OidcAuthenticator, tokens: ProviderTokens) -> tuple[str, jwts.Claims]:
    """Prefer the access token. Many providers issue an opaque one, or put groups only in the ID token."""
    settings = oidc.require_settings()
    audience = settings.audience or settings.client_id
    valid_tokens, causes = [], []
    for kind, token in (("access token", tokens.access_token), ("ID token", tokens.id_token)):
        try:
            valid_tokens.append((token, await oidc.verify_token(token, audience, is_from_provider=True)))
        except jwts.AuthenticationError as error:
            causes.append(f"{kind}: {error}")
    if not valid_tokens:
        raise jwts.AuthenticationError(f"the identity provider issued no usable token ({'; '.join(causes)})")

    def rank_token(entry: tuple[str, jwts.Claims]) -> tuple[bool, bool]:
        has_groups = bool(jwts.read_identity(entry[1], settings).groups)
        return has_groups, jwts.find_claim(entry[1], settings.name_claim) is not None

    return max(valid_tokens, key=rank_token)
