"""Each replica's cache of all budgets and freezes, so that a policy decision needs no database query."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from burnwarden.domain.budgets.freezes import (
    Freeze,
    FreezeOverride,
    PolicyDecision,
    build_stale_decision,
    evaluate_policy,
    is_drill_scope,
)
from burnwarden.domain.budgets.status import Budget, Objective
from burnwarden.domain.errors import NotFoundError
from burnwarden.domain.runbooks.model import BudgetState
from burnwarden.store import budgets, freezes
from burnwarden.store.database import Database

BUDGETS_CHANNEL = "budgets"
_MAX_SCOPE_LENGTH = 253
_DECISION_TTL_SECONDS = 0.2  # a decision also changes without a write, when data ages or a waiver expires


class PolicyCache:
    def __init__(
        self,
        db: Database,
        objectives: Iterable[Objective],
        list_other_scopes: Callable[[], Collection[str]],
        *,
        trust_for: float,
        dry_run: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._db, self._list_other_scopes, self._clock = db, list_other_scopes, clock
        self._max_age_seconds, self._dry_run = trust_for, dry_run
        self.budgets: dict[str, Budget] = {}
        self.replace_objectives(objectives)
        self.freezes: list[Freeze] = []
        self._waivers: list[FreezeOverride] = []
        self.scopes: set[str] = set()
        self._loaded_at = time.monotonic() - trust_for
        self._load_lock = asyncio.Lock()
        self._decisions: dict[str, PolicyDecision] = {}
        self._decisions_expire_at = 0.0

    def replace_objectives(self, objectives: Iterable[Objective]) -> None:
        """An SLO keeps its cached budget until its next evaluation, so that a reload lifts no freeze."""
        objectives = sorted(objectives, key=lambda objective: objective.name)
        self.budgets = {
            objective.name: self.budgets.get(objective.name) or Budget(objective=objective)
            for objective in objectives
        }
        self._slo_names_by_scope: dict[str, list[str]] = defaultdict(list)
        for objective in objectives:
            if objective.scope:
                self._slo_names_by_scope[objective.scope].append(objective.name)

    async def load(self) -> None:
        """Load everything that was committed before this call."""
        async with self._load_lock:
            started_at = time.monotonic()
            async with self._db.read() as connection:
                stored = await budgets.list_budgets(connection)
                waivers = await freezes.list_active_waivers(connection, self._clock())
                active_freezes = await freezes.list_active_freezes(connection, self._clock())
            self.freezes = active_freezes
            self.budgets = {name: stored.get(name, budget) for name, budget in self.budgets.items()}
            self.scopes = {
                *self._slo_names_by_scope,
                *self._list_other_scopes(),
                *(f.scope for f in self.freezes),
            }
            self._waivers, self._loaded_at, self._decisions_expire_at = waivers, started_at, 0

    @property
    def age_seconds(self) -> float:
        """Seconds since the start of the last successful load."""
        return time.monotonic() - self._loaded_at

    def require_scope(self, scope: str) -> None:
        if scope not in self.scopes and not (is_drill_scope(scope) and len(scope) <= _MAX_SCOPE_LENGTH):
            scope_names = ", ".join(sorted(self.scopes)[:20]) or "none"
            raise NotFoundError(
                f"there is no scope {scope[:_MAX_SCOPE_LENGTH]!r}; the scopes are: {scope_names}"
            )

    def get_decision(self, scope: str, change: str = "") -> PolicyDecision:
        """`change` is the ID of the change to decide on. Only the decision without an ID is cached."""
        if change := change.strip():
            self.require_scope(scope)
            return self.evaluate_scope(scope, change)
        if (now := time.monotonic()) > self._decisions_expire_at:
            self._decisions, self._decisions_expire_at = {}, now + _DECISION_TTL_SECONDS
        if (decision := self._decisions.get(scope)) is None:
            self.require_scope(scope)
            decision = self._decisions[scope] = self.evaluate_scope(scope)
        return decision

    def evaluate_scope(self, scope: str, change: str = "") -> PolicyDecision:
        """Return a newly computed decision, even if `scope` is unknown."""
        decision = evaluate_policy(
            scope,
            [self.budgets[name] for name in self._slo_names_by_scope.get(scope, ())],
            [freeze for freeze in self.freezes if freeze.scope == scope],
            [waiver for waiver in self._waivers if waiver.scope == scope],
            self._clock(),
            dry_run=self._dry_run,
            change=change,
        )
        return (
            decision
            if self.age_seconds < self._max_age_seconds
            else build_stale_decision(decision, self.age_seconds)
        )

    def list_allowed_changes(self, scope: str) -> list[str]:
        """Return the IDs of the changes that have their own exception, and that no freeze blocks."""
        changes = {waiver.change for waiver in self._waivers if waiver.scope == scope and waiver.change}
        return sorted(change for change in changes if not self.evaluate_scope(scope, change).blocking)

    def list_decisions(self) -> list[PolicyDecision]:
        return [self.get_decision(scope) for scope in sorted(self.scopes)]

    def get_states(self) -> dict[str, BudgetState]:
        """Return the state of each SLO and scope by name. If both have the same name, the scope is used."""
        now = self._clock()
        slo_states = {name: budget.get_state(now) for name, budget in self.budgets.items()}
        return slo_states | {decision.scope: decision.state for decision in self.list_decisions()}
