"""The server-side state of sign-in: single sign-on sessions, revocations and throttling."""

import asyncio
import hashlib
import ipaddress
import re
import secrets
import time
from typing import NamedTuple

from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.auth.code_flow import SignInAttempt
from burnwarden.auth.jwts import AuthenticationError, Identity
from burnwarden.auth.sessions import Credential
from burnwarden.config.oidc import OidcSettings
from burnwarden.store import oidc_sessions, sign_ins
from burnwarden.store.database import Connection, Database

_OIDC_COOKIE_PATTERN = re.compile(r"oidc-([0-9]{1,12})-[0-9a-f]{64}")


class OidcCredential(NamedTuple):
    caller: Caller
    digest: str
    expires_at: float
    csrf: str


class SessionRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Attempts need no credential, so they may use only one of the connections that intake needs.
        self._attempt_lock = asyncio.Lock()

    async def redeem_link(self, link: Credential) -> None:
        """Raise AuthenticationError if `link` has already been used."""
        await self._database.write(lambda connection: _redeem_claim(connection, link.claim, link.expires_at))

    async def create_oidc_session(
        self, attempt: SignInAttempt, identity: Identity, settings: OidcSettings
    ) -> str:
        """Return the session cookie. Raise AuthenticationError if `attempt` has already been used."""
        now = time.time()
        expires_at = int(now + settings.session_lifetime)
        cookie = f"oidc-{expires_at}-{secrets.token_hex(32)}"
        session = oidc_sessions.OidcSession(settings.issuer, identity.name, identity.groups)

        async def add_session(connection: Connection) -> None:
            await _redeem_claim(connection, attempt.state, attempt.expires_at)
            await oidc_sessions.add_session(connection, _hash_cookie(cookie), expires_at, session, now)

        await self._database.write(add_session)
        return cookie

    async def find_oidc_session(self, cookie: str, settings: OidcSettings) -> OidcCredential | None:
        """The role follows the current `settings`, so a reload also applies to open sessions."""
        if (
            not (match := _OIDC_COOKIE_PATTERN.fullmatch(cookie))
            or (expires_at := int(match[1])) <= time.time()
        ):
            return None
        digest = _hash_cookie(cookie)
        async with self._database.read() as connection:
            session = await oidc_sessions.find_session(connection, digest, expires_at)
        if not (
            session
            and session.issuer == settings.issuer
            and (role := settings.roles.find_role(session.groups))
        ):
            return None
        caller = Caller(session.name, role, AuthMethod.OIDC_SESSION)
        return OidcCredential(caller, digest, expires_at, csrf=_hash_cookie(f"csrf {cookie}"))

    async def end_session(self, session: Credential | OidcCredential) -> None:
        if isinstance(session, Credential):
            await self._database.write(
                lambda connection: sign_ins.revoke_session(
                    connection, session.claim, session.expires_at, time.time()
                )
            )
        else:
            await self._database.write(
                lambda connection: oidc_sessions.delete_session(
                    connection, session.digest, session.expires_at
                )
            )

    async def is_revoked(self, session: Credential) -> bool:
        async with self._database.read() as connection:
            return await sign_ins.is_session_revoked(connection, session.claim)

    async def admit_attempt(self, address: str, *, is_valid: bool) -> float:
        """Return 0, or the seconds until the client at `address` may try again."""
        client = get_client_key(address)
        async with self._attempt_lock:
            # Anyone can cause this write, so the entry of a failed attempt is left to the limit on refusals.
            return await self._database.write(
                lambda connection: sign_ins.admit_attempt(connection, client, time.time(), is_valid=is_valid),
                is_audited=False,
            )


async def _redeem_claim(connection: Connection, claim: str, expires_at: float) -> None:
    """Mark a single-use value as used. The error for a second use rolls the transaction back."""
    if not await sign_ins.revoke_session(connection, claim, expires_at, time.time()):
        raise AuthenticationError("that sign-in has already been used")


def _hash_cookie(cookie: str) -> str:
    return hashlib.sha256(cookie.encode()).hexdigest()


def get_client_key(address: str) -> str:
    """Return an IPv4 address, or the /64 network of an IPv6 address, since one host can use all of it."""
    try:
        parsed_address = ipaddress.ip_address(address)
    except ValueError:
        return "unknown"
    if isinstance(parsed_address, ipaddress.IPv4Address):
        return str(parsed_address)
    return str(parsed_address.ipv4_mapped or ipaddress.IPv6Network((int(parsed_address), 64), strict=False))
