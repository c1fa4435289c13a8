"""Resolve a bearer token to a caller and a role."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Self

from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.config.access import Token, ensure_admin_token, ensure_webhook_token
from burnwarden.config.settings import Settings


class Keyring:
    def __init__(self, tokens: Iterable[Token]) -> None:
        self._replace_tokens(tokens)

    def _replace_tokens(self, tokens: Iterable[Token]) -> None:
        self.tokens = tuple(tokens)
        # Only digests are compared, so the duration of a lookup reveals nothing about any token.
        self._tokens_by_digest = {
            _hash_secret(token.token.get_value().encode()): token for token in self.tokens
        }

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Use the configured tokens, or else those that are generated in `state_dir` on first use."""
        state_dir = settings.state_dir
        return cls(settings.tokens or [ensure_admin_token(state_dir), ensure_webhook_token(state_dir)])

    def prepare_reload(self, settings: Settings) -> Callable[[], None]:
        """Return the function that replaces the tokens. Raises OSError if none can be generated."""
        tokens = self.from_settings(settings).tokens
        return lambda: self._replace_tokens(tokens)

    def find_token(self, secret: bytes) -> Token | None:
        return self._tokens_by_digest.get(_hash_secret(secret))

    def find_caller(self, secret: bytes) -> Caller | None:
        token = self.find_token(secret)
        return None if token is None else Caller(token.name, token.role, AuthMethod.TOKEN)


def _hash_secret(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
