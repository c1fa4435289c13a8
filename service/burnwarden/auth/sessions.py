"""Signed credentials derived from a token: the session and known-browser cookies, and a sign-in link's code.

Each is signed with its token, so every replica can verify it, and removing a token ends its sessions.
`session_registry.py` revokes a single credential.
"""

import hmac
import re
import secrets
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.config.access import Token
from burnwarden.domain.units import DAY, MINUTE

Purpose = Literal["session", "link", "browser"]
LIFETIME_SECONDS: dict[Purpose, float] = {"session": 7 * DAY, "link": 10 * MINUTE, "browser": 365 * DAY}
ROLES = ("read", "operator", "admin")
_CREDENTIAL_PATTERN = re.compile(r"(([0-9]{1,15})-[0-9a-f]{32})-([0-9a-f]{64})")


class Credential(NamedTuple):
    token: Token
    claim: str
    expires_at: float

    @property
    def caller(self) -> Caller:
        return Caller(self.token.name, self.token.role, AuthMethod.TOKEN_SESSION)

    @property
    def csrf(self) -> str:
        return _compute_signature(self.token, "csrf", self.claim)


def issue_credential(token: Token, purpose: Purpose, now: float) -> str:
    claim = f"{(now + LIFETIME_SECONDS[purpose]) * 1000:.0f}-{secrets.token_hex(16)}"
    return f"{claim}-{_compute_signature(token, purpose, claim)}"


def verify_credential(text: str, tokens: Iterable[Token], purpose: Purpose, now: float) -> Credential | None:
    if not (match := _CREDENTIAL_PATTERN.fullmatch(text)) or (expires_at := int(match[2]) / 1000) <= now:
        return None
    for token in tokens:
        if token.role in ROLES and hmac.compare_digest(
            match[3], _compute_signature(token, purpose, match[1])
        ):
            return Credential(token, match[1], expires_at)
    return None


def build_sign_in_link(base_url: str, token: Token) -> str:
    """Return a single-use link. Browsers do not send a URL fragment, so no proxy logs the code."""
    return f"{base_url}/login#{issue_credential(token, 'link', time.time())}"


def _compute_signature(token: Token, purpose: str, claim: str) -> str:
    return hmac.new(
        token.token.get_value().encode(), f"console {purpose} {claim}".encode(), "sha256"
    ).hexdigest()
