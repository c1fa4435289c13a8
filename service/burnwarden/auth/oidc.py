"""Authenticates the identity provider's JWTs, and caches its metadata, its keys and verified tokens."""

import asyncio
import hashlib
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import structlog
from cachetools import TLRUCache
from joserfc import jwk

from burnwarden.auth import jwts
from burnwarden.auth.callers import AuthMethod, Caller
from burnwarden.config.oidc import OidcSettings
from burnwarden.connectors import oidc
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.errors import NotFoundError, UnavailableError
from burnwarden.runtime.supervisor import TaskSupervisor

log = structlog.get_logger()

# Requests without a valid credential can cause calls to the provider, so those are limited.
_MIN_FETCH_INTERVAL_SECONDS = 2
_MAX_CONCURRENT_CALLS = 32
_MAX_CACHED_TOKENS = 10_000


@dataclass(slots=True)
class _ProviderState:
    issuer: str
    metadata: oidc.ProviderMetadata | None = None
    keys: list[jwk.Key] = field(default_factory=list)
    error: str = ""  # of the latest fetch
    fetched_at: float = -math.inf  # the monotonic time at which the latest fetch ended
    requested_at: float = -math.inf  # likewise, but only for fetches that a request caused
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def _create_token_cache() -> TLRUCache[bytes, tuple[Caller, float]]:
    """Map a verified token's digest to its caller and its expiry time, until that time."""
    return TLRUCache(_MAX_CACHED_TOKENS, lambda _digest, entry, _now: entry[1], timer=time.time)


class OidcAuthenticator:
    def __init__(self, get_settings: Callable[[], OidcSettings | None]) -> None:
        """`get_settings` is called at each use, so a reload applies every key."""
        self._get_settings = get_settings
        self._state = _ProviderState("")
        self._call_count = 0
        self._cache_settings: OidcSettings | None = None
        self._verified = _create_token_cache()

    @property
    def is_enabled(self) -> bool:
        return self._get_settings() is not None

    def require_settings(self) -> OidcSettings:
        if (settings := self._get_settings()) is None:
            raise NotFoundError("single sign-on is not configured: this service has no `oidc` settings")
        return settings

    def start(self, supervisor: TaskSupervisor) -> None:
        """Fetch in the background, so that the service starts while the provider is down."""
        supervisor.run_on_wakeup("oidc", self._refresh_if_due, poll_seconds=1)

    async def authenticate_bearer(self, token: bytes) -> Caller:
        settings, digest = self.require_settings(), hashlib.sha256(token).digest()
        if settings is not self._cache_settings:
            self._cache_settings, self._verified = settings, _create_token_cache()
        verified = self._verified  # if it is replaced during the `await`, the result is not cached
        if entry := verified.get(digest):
            return entry[0]
        claims = await self.verify_token(token.decode("latin-1"), settings.audience or settings.client_id)
        caller = jwts.read_identity(claims, settings).to_caller(settings, AuthMethod.JWT)
        verified[digest] = caller, claims["exp"]
        return caller

    async def verify_token(self, token: str, audience: str, *, is_from_provider: bool = False) -> jwts.Claims:
        """An unknown key causes a fetch of the keys, which is rate limited unless `is_from_provider`."""
        settings = self.require_settings()
        state = self._get_state(settings)
        with suppress(jwts.UnknownKeyError):
            return jwts.verify_jwt(token, state.keys, settings, audience, time.time())
        await self._request_fetch(settings, is_rate_limited=not is_from_provider)
        if state.metadata is None:
            raise UnavailableError(state.error)
        return jwts.verify_jwt(token, state.keys, settings, audience, time.time())

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[oidc.ProviderClient]:
        """Yield a client. A `ConnectorError` in the block becomes an error for the caller of the request."""
        settings = self.require_settings()
        state = self._get_state(settings)
        if state.metadata is None:
            await self._request_fetch(settings, is_rate_limited=True)
        if state.metadata is None:
            raise UnavailableError(state.error)
        async with self._limit_concurrency():
            try:
                yield oidc.ProviderClient(settings, state.metadata)
            except oidc.OAuthError as error:
                raise jwts.AuthenticationError(str(error)) from None
            except ConnectorError as error:
                raise UnavailableError(str(error)) from None

    def _get_state(self, settings: OidcSettings) -> _ProviderState:
        if self._state.issuer != settings.issuer:
            self._state = _ProviderState(settings.issuer)
        return self._state

    @asynccontextmanager
    async def _limit_concurrency(self) -> AsyncIterator[None]:
        if self._call_count >= _MAX_CONCURRENT_CALLS:
            raise UnavailableError("too many requests are waiting for the identity provider")
        self._call_count += 1
        try:
            yield
        finally:
            self._call_count -= 1

    async def _request_fetch(self, settings: OidcSettings, *, is_rate_limited: bool) -> None:
        state = self._get_state(settings)
        async with self._limit_concurrency(), state.lock:
            if not is_rate_limited or time.monotonic() - state.requested_at >= _MIN_FETCH_INTERVAL_SECONDS:
                await self._fetch_provider(settings, state)
                state.requested_at = state.fetched_at

    async def _refresh_if_due(self) -> None:
        if (settings := self._get_settings()) is None:
            return
        state = self._get_state(settings)
        async with state.lock:
            if time.monotonic() - state.fetched_at >= settings.refresh_every:
                await self._fetch_provider(settings, state)

    async def _fetch_provider(self, settings: OidcSettings, state: _ProviderState) -> None:
        """After a failure, the previous metadata and keys stay in use."""
        try:
            metadata = await oidc.fetch_metadata(settings)
            keys = jwts.import_keys(await oidc.fetch_keys(settings, metadata))
        except ConnectorError as error:
            if state.error != str(error):
                log.warning("cannot fetch the identity provider's keys", cause=str(error))
            state.error = str(error)
        else:
            if [key.as_dict() for key in keys] != [key.as_dict() for key in state.keys]:
                self._verified = _create_token_cache()
            state.metadata, state.keys, state.error = metadata, keys, ""
        state.fetched_at = time.monotonic()
