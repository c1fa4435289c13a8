"""Limits each client's failed bearer token attempts. The state is in memory, so a failure costs no query."""

import time
from collections import OrderedDict, deque

from burnwarden.store.sign_ins import MAX_CONSECUTIVE_FAILURES, SECONDS_PER_FAILURE

_MAX_CLIENTS = 10_000
_BUCKET_SECONDS = MAX_CONSECUTIVE_FAILURES * SECONDS_PER_FAILURE


class _ClientFailures:
    __slots__ = ("expires_at", "token_hashes")

    def __init__(self) -> None:
        self.expires_at = 0.0
        self.token_hashes: deque[int] = deque(maxlen=MAX_CONSECUTIVE_FAILURES)


class FailureThrottle:
    def __init__(self) -> None:
        self._failures_by_client: OrderedDict[str, _ClientFailures] = OrderedDict()

    def record_failure(self, client: str, token: bytes) -> float:
        """Return 0, or the seconds until `client` may try another unknown token.

        A repeated token is a misconfiguration and not a guess, so it is counted once.
        """
        failures = self._failures_by_client.pop(client, None) or _ClientFailures()
        self._failures_by_client[client] = failures
        if len(self._failures_by_client) > _MAX_CLIENTS:
            self._failures_by_client.popitem(last=False)
        if hash(token) in failures.token_hashes:
            return 0
        now = time.monotonic()
        expires_at = max(failures.expires_at, now) + SECONDS_PER_FAILURE
        if (retry_after := expires_at - now - _BUCKET_SECONDS) > 0:
            return retry_after
        failures.expires_at = expires_at
        failures.token_hashes.append(hash(token))
        return 0
