"""The entries of the audit log, and the limit on how many refused requests get an entry of their own."""

from enum import StrEnum

from msgspec import Struct, field

from burnwarden.domain.units import HOUR

ANONYMOUS = ""  # the actor of a request that had no valid credential


class AuditOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    REFUSED = "refused"  # nothing was changed
    FAILED = "failed"  # an internal error or an outage; nothing was changed
    PARTIAL = "partial"  # a change was committed, and the request then ended with an error


class AuditEntry(Struct, frozen=True, kw_only=True):
    id: int = 0  # 0 until it is stored
    at: float
    actor: str = ANONYMOUS
    role: str = ""
    credential: str = ""  # its kind, such as "token"
    source: str = ""  # the client's address
    interface: str = ""
    request: str = ""  # the method and the path, without the query string
    parameters: dict[str, str] = field(default_factory=dict)
    reason: str = ""
    nodes: frozenset[str] = frozenset()
    outcome: AuditOutcome = AuditOutcome.SUCCEEDED
    status: int | None = None  # None until the response has started
    detail: str = ""
    request_count: int = 1


class AuditFilter(Struct, frozen=True, kw_only=True):
    actor: str | None = None
    node: str | None = None
    outcome: AuditOutcome | None = None
    since: float | None = None
    until: float | None = None


def classify_outcome(status: int, *, has_committed: bool) -> AuditOutcome:
    if status < 400:
        return AuditOutcome.SUCCEEDED
    if has_committed:
        return AuditOutcome.PARTIAL
    return AuditOutcome.REFUSED if status < 500 else AuditOutcome.FAILED


class RefusalLimiter:
    """Counts each actor's refused requests in the current hour."""

    def __init__(self) -> None:
        self._hour = 0.0
        self._counts_by_actor: dict[str, int] = {}

    def admit_refusal(self, actor: str, now: float, limit: int) -> bool:
        """Count one refusal, and return whether it is among the first `limit` of `actor` in this hour."""
        if (hour := now // HOUR) != self._hour:
            self._hour, self._counts_by_actor = hour, {}
        count = self._counts_by_actor[actor] = self._counts_by_actor.get(actor, 0) + 1
        return count <= limit
