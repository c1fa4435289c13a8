"""Decides whether changes to a scope are allowed, from its freezes, freeze overrides and budgets."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.errors import InvalidError
from burnwarden.domain.incidents.versions import compute_version
from burnwarden.domain.runbooks.model import BudgetState
from burnwarden.domain.units import format_duration, format_timestamp

FreezeKind = Literal["budget", "incident", "manual"]
FreezeOverrideKind = Literal["exception", "thaw"]
DRILL_SCOPE = "drill"
MAX_CHANGE_ID_LENGTH = 200
# A namespace opts in with a label whose value is the scope, so only these scopes can be enforced.
LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


class Freeze(Struct, frozen=True, kw_only=True):
    """One cause for which a scope is frozen."""

    id: int
    scope: str
    kind: FreezeKind
    cause: str  # the SLO name, the incident id, or the operator's reason
    reason: str
    author: str
    started_at: float
    expires_at: float | None = None
    ended_at: float | None = None
    ended_by: str = ""
    end_reason: str = ""

    def is_active(self, now: float) -> bool:
        return self.ended_at is None and (self.expires_at is None or now < self.expires_at)


class FreezeOverride(Struct, frozen=True, kw_only=True):
    """An exception allows changes to a frozen scope. A thaw suspends the scope's current freezes."""

    id: int
    scope: str
    kind: FreezeOverrideKind
    reason: str
    author: str
    granted_at: float
    expires_at: float
    last_freeze: int  # the id of the newest freeze that existed when it was granted
    change: str = ""  # the ID of the only change that it allows; empty if it allows every change
    revoked_at: float | None = None
    revoked_by: str = ""

    def is_active(self, now: float) -> bool:
        return self.revoked_at is None and now < self.expires_at

    def applies_to(self, freeze: Freeze) -> bool:
        """A later manual freeze takes precedence over any override."""
        return freeze.id <= self.last_freeze or (self.kind == "exception" and freeze.kind != "manual")


class PolicyDecision(Struct, frozen=True, kw_only=True):
    scope: str
    state: BudgetState
    changes_allowed: bool
    reasons: list[str]
    blocking: list[Freeze] = []
    unknown: list[str] = []  # the scope's SLOs whose state is unknown
    as_of: float | None = None  # the oldest `as_of` of the scope's budgets
    version: str = ""  # see `get_scope_version`


def get_scope_version(freezes: Sequence[Freeze], waivers: Sequence[FreezeOverride]) -> str:
    """Identifies a scope's active freezes and overrides, to bind a freeze or a thaw to them."""
    return compute_version(sorted(freeze.id for freeze in freezes), sorted(waiver.id for waiver in waivers))


def parse_change_id(text: str) -> str:
    """Strip surrounding whitespace. An empty ID is rejected, because it would allow every change."""
    change = text.strip()
    if not 0 < len(change) <= MAX_CHANGE_ID_LENGTH or not change.isprintable():
        raise InvalidError(
            f"change must be 1 to {MAX_CHANGE_ID_LENGTH} printable characters on one line, "
            f"but is {text[:MAX_CHANGE_ID_LENGTH]!r}"
        )
    return change


def is_drill_scope(scope: str) -> bool:
    return scope == DRILL_SCOPE or scope.startswith(f"{DRILL_SCOPE}-")


def get_drill_scope(scope: str) -> str:
    """Return the scope that a drill freezes instead of the real `scope`."""
    return scope if is_drill_scope(scope) else f"{DRILL_SCOPE}-{scope}".rstrip("-")


def evaluate_policy(
    scope: str,
    budgets: Sequence[Budget],
    freezes: Sequence[Freeze],
    waivers: Sequence[FreezeOverride],
    now: float,
    *,
    dry_run: bool = False,
    change: str = "",
) -> PolicyDecision:
    """`budgets`, `freezes` and `waivers` must all belong to `scope`. `change` is the ID of the change."""
    # An SLO that cannot freeze is ignored, unless none of the scope's SLOs can.
    budgets = [budget for budget in budgets if budget.objective.freezes] or budgets
    budgets_by_name = {budget.objective.name: budget for budget in budgets}
    waivers = [waiver for waiver in waivers if waiver.is_active(now)]
    freezes = [freeze for freeze in freezes if freeze.is_active(now)]

    reasons, blocking, frozen = [], [], False
    for freeze in freezes:
        budget = budgets_by_name.get(freeze.cause) if freeze.kind == "budget" else None
        text = f"SLO {freeze.cause}: {budget.describe_state(now)}" if budget else describe_freeze(freeze)
        text += f" (frozen for {format_duration(max(now - freeze.started_at, 0))})"
        covering = [
            waiver for waiver in waivers if waiver.applies_to(freeze) and waiver.change in ("", change)
        ]
        frozen |= not any(waiver.kind == "thaw" for waiver in covering)
        if dry_run and freeze.kind != "manual":
            text += "; not enforced in a dry run"
        elif not covering:
            blocking.append(freeze)
        reasons.append(text)
    for waiver in waivers:
        if any(map(waiver.applies_to, freezes)):
            verb = "thawed" if waiver.kind == "thaw" else "exception granted"
            if waiver.change:
                verb = f"exception for change {waiver.change} only, granted"
            reasons.append(
                f"{verb} by {waiver.author} until {format_timestamp(waiver.expires_at)}: {waiver.reason}"
            )

    states = {name: budget.get_state(now) for name, budget in budgets_by_name.items()}
    reasons += [
        f"SLO {name}: {budget.describe_state(now)}"
        for name, budget in budgets_by_name.items()
        if states[name] != "frozen" and (states[name] != "ok" or budget.problem)
    ]
    unknown = [name for name, state in states.items() if state == "unknown"]
    if unknown and not frozen:
        reasons.append("changes are allowed, because missing data starts no freeze")
    warning = bool(freezes) or "warning" in states.values()
    return PolicyDecision(
        scope=scope,
        state="frozen" if frozen else "warning" if warning else "unknown" if unknown else "ok",
        changes_allowed=not blocking,
        reasons=reasons,
        blocking=blocking,
        unknown=unknown,
        as_of=min((budget.as_of for budget in budgets if budget.as_of), default=None),
        version=get_scope_version(freezes, waivers),
    )


def build_stale_decision(last_known: PolicyDecision, outage_seconds: float) -> PolicyDecision:
    """Deny changes while the database is unreachable, because another replica may have frozen the scope."""
    return PolicyDecision(
        scope=last_known.scope,
        state="frozen" if last_known.state == "frozen" else "unknown",
        changes_allowed=False,
        reasons=[
            f"Burnwarden has not reached its database for {format_duration(outage_seconds)}, "
            "so it cannot allow a change",
            *map(describe_freeze, last_known.blocking),
        ],
        blocking=last_known.blocking,
        unknown=last_known.unknown,
        as_of=last_known.as_of,
        version=last_known.version,
    )


def describe_freeze(freeze: Freeze) -> str:
    """Return a description that stays constant while `freeze` is active."""
    if freeze.kind == "manual":
        until = f" until {format_timestamp(freeze.expires_at)}" if freeze.expires_at else ""
        return f"frozen by {freeze.author}{until}: {freeze.reason}"
    return f"{'SLO' if freeze.kind == 'budget' else 'incident'} {freeze.cause}: {freeze.reason}"
