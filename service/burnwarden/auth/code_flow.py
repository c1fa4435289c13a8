"""The authorization code flow with PKCE, for the console."""

import hashlib
import hmac
import re
import secrets
from base64 import urlsafe_b64encode
from typing import NamedTuple, Self
from urllib.parse import quote, unquote, urlencode

from burnwarden.auth import jwts
from burnwarden.auth.oidc import OidcAuthenticator
from burnwarden.domain.units import MINUTE

LIFETIME_SECONDS = 10 * MINUTE
_MAX_NEXT_PAGE_LENGTH = 1000  # a cookie has at most 4096 bytes, and encoding can triple the length
_COOKIE_PATTERN = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})\.([!-~]*)")


class SignInAttempt(NamedTuple):
    """Stored only in the browser's cookie, so that any replica can finish the flow."""

    expires_at: int
    secret: str
    next_page: str

    @classmethod
    def create(cls, next_page: str, now: float) -> Self:
        next_page = next_page if len(next_page) <= _MAX_NEXT_PAGE_LENGTH else ""
        return cls(int(now + LIFETIME_SECONDS), secrets.token_hex(32), next_page)

    @classmethod
    def from_cookie(cls, cookie: str, state: str, now: float) -> Self | None:
        """Return the attempt in `cookie`, if it has not expired and `state` belongs to it."""
        if not (match := _COOKIE_PATTERN.fullmatch(cookie)):
            return None
        attempt = cls(int(match[1]), match[2], unquote(match[3]))
        is_current = now < attempt.expires_at < now + 2 * LIFETIME_SECONDS
        return attempt if is_current and hmac.compare_digest(state.encode(), attempt.state.encode()) else None

    def to_cookie(self) -> str:
        return f"{self.expires_at}.{self.secret}.{quote(self.next_page, safe='')}"

    @property
    def state(self) -> str:
        return self._derive_value("state")

    @property
    def nonce(self) -> str:
        return self._derive_value("nonce")

    @property
    def verifier(self) -> str:
        return self._derive_value("verifier")

    def _derive_value(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), f"{purpose} {self.expires_at}".encode(), "sha256").hexdigest()


async def build_authorization_url(
    authenticator: OidcAuthenticator, attempt: SignInAttempt, redirect_uri: str
) -> str:
    challenge = urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest(), padded=False)
    async with authenticator.connect() as provider:
        parameters = {
            "response_type": "code",
            "client_id": authenticator.require_settings().client_id,
            "redirect_uri": redirect_uri,
            "scope": provider.build_scope(),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        endpoint = provider.metadata.authorization_endpoint
    return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(parameters)}"


async def redeem_code(
    authenticator: OidcAuthenticator, attempt: SignInAttempt, redirect_uri: str, code: str
) -> jwts.Identity:
    settings = authenticator.require_settings()
    async with authenticator.connect() as provider:
        tokens = await provider.request_tokens(
            grant_type="authorization_code",
            code=code,
            redirect_uri=redirect_uri,
            code_verifier=attempt.verifier,
        )
        claims = await authenticator.verify_token(tokens.id_token, settings.client_id, is_from_provider=True)
        if (
            claims.get("nonce") != attempt.nonce
            or claims.get("azp", settings.client_id) != settings.client_id
        ):
            raise jwts.AuthenticationError("the ID token's nonce or azp claim belongs to another sign-in")
        # In the code flow, a provider may return the claims of a scope only from its UserInfo endpoint.
        if jwts.find_claim(claims, settings.groups_claim) is None and provider.metadata.userinfo_endpoint:
            user_claims = await provider.fetch_user_claims(tokens.access_token)
            if user_claims.get("sub") == claims["sub"]:
                claims = user_claims | claims
    return jwts.read_identity(claims, settings)
