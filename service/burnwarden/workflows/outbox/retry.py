"""Decide whether and when a failed action runs again."""

import random
import time
from dataclasses import dataclass
from math import inf

from burnwarden.config.settings import OutboxSettings
from burnwarden.connectors.errors import TemporaryError
from burnwarden.domain.errors import UnavailableError
from burnwarden.store.outbox import ActionRecord


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    settings: OutboxSettings

    def is_retryable(self, row: ActionRecord, error: Exception) -> bool:
        return isinstance(error, TemporaryError | UnavailableError) and not self.is_exhausted(row)

    def is_exhausted(self, row: ActionRecord) -> bool:
        return _has_failed_for(row, self.settings.give_up_after)

    def is_escalation_due(self, row: ActionRecord) -> bool:
        return _has_failed_for(row, self.settings.escalate_after)

    def compute_delay(self, row: ActionRecord, error: Exception, *, max_delay_seconds: float = inf) -> float:
        """Exponential backoff with jitter. Only a `Retry-After` header can exceed `max_delay_seconds`."""
        backoff_seconds = min(
            self.settings.first_retry * 2 ** min(row.failures, 30),
            self.settings.longest_retry,
            max_delay_seconds,
        )
        retry_after = error.retry_after if isinstance(error, TemporaryError) else None
        return max(backoff_seconds * random.uniform(0.75, 1), retry_after or 0)


def _has_failed_for(row: ActionRecord, duration_seconds: float) -> bool:
    return row.failing_since is not None and time.time() - row.failing_since >= duration_seconds
