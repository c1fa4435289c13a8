"""Evaluates a budget's state, and whether it requires a ticket, a freeze or a thaw.

Missing data never changes a freeze. A freeze starts only if the threshold is reached even when all time
without data is assumed to be error-free, and a thaw must be supported by measured data.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from burnwarden.domain.budgets.ledger import IntervalCount, compute_spent_fraction, estimate_in_flight
from burnwarden.domain.runbooks.model import BudgetState, StrictStruct
from burnwarden.domain.units import HOUR, MINUTE, Duration, format_duration

Concern = Literal["budget", "freeze"]
BURN_WINDOW_SECONDS = HOUR
_MIN_COVERAGE = 0.5  # Prometheus's default 15 days are 54% of a 28-day window
_TICKET_HYSTERESIS = 0.05  # a budget that oscillates around `warn_at` gets only one ticket
_MAX_EDITS = 10


class Percent(float):
    """A fraction, written `75%`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        digits = text.removesuffix("%").strip()
        if not text.endswith("%") or not digits.replace(".", "", 1).isdecimal():
            raise ValueError(f"{text!r} is not a percentage such as 75%")
        return cls(float(digits) / 100)

    def __str__(self) -> str:
        return f"{self * 100:g}%"


class Thresholds(StrictStruct, frozen=True, kw_only=True):
    warn_at: Percent = Percent(0.75)
    """The spent share of a budget at which its state becomes `warning`."""
    freeze_at: Percent = Percent(1.0)
    """The spent share at which its scope is frozen."""
    thaw_at: Percent = Percent(0.9)
    """The spent share at which the freeze ends."""
    min_bad_events: Annotated[int, Meta(ge=1)] = 10
    """The minimum number of bad events for a freeze, in the SLO's unit."""
    stale_after: Duration = Duration(15 * MINUTE)
    """A budget with no newer data than this is `unknown`."""

    def __post_init__(self) -> None:
        if not 0 < self.warn_at <= self.freeze_at:
            raise ValueError("`warn_at` must be above 0% and no higher than `freeze_at`")
        if self.thaw_at >= self.freeze_at:
            raise ValueError(
                "`thaw_at` is the spent share at which a freeze ends, so it must be below `freeze_at`"
            )


class Objective(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The properties of an SLO that budget evaluation needs."""

    name: str
    title: str = ""
    scope: str = ""
    owner: str = ""
    kind: str = "reliability"
    consequence: str = "freeze"
    unit: str = "events"
    by_time: bool = False
    target: float
    window: str = ""
    definition: str = ""
    in_flight: float = 0
    grain: float = 0  # the data's resolution in seconds, which is added to `stale_after`
    group_by: tuple[str, ...] = ()

    @property
    def freezes(self) -> bool:
        return self.consequence == "freeze"


class WindowTotals(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The ledger's sums over one window, after exclusions."""

    start: float
    until: float  # how far the ledger has been synced
    end: float  # later than `until` in a calendar period that is still running
    good: float = 0
    total: float = 0
    excluded_bad: float = 0
    covered: float = 0  # seconds that have data
    as_of: float | None = None  # the end of the newest data


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    at: float
    text: str


class GroupBudget(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The values of one group of a grouped SLO. The fields have the same meaning as in `Budget`."""

    name: str
    state: BudgetState
    bad: float
    total: float
    spent: float | None
    burn_rate: float | None
    coverage: float
    as_of: float | None
    ticket: bool
    thaw_coverage: float

    @property
    def remaining(self) -> float | None:
        return None if self.spent is None else round(1 - self.spent, 9)


class Budget(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    objective: Objective
    reading: WindowTotals | None = None
    good: float = 0
    bad: float = 0
    total: float = 0
    pending: float = 0  # in-flight events that started too recently to count as bad
    spent: float | None = None
    coverage: float = 0
    burn_rate: float | None = None
    exhausted_in: float | None = None
    state: BudgetState = "unknown"  # valid while the data is fresh; see `get_state`
    reason: str = "its ledger has not been synced yet"
    stale_at: float = 0
    problem: str = ""  # why the last sync failed
    ticket: bool = False
    thaw_coverage: float = 0  # a freeze stays while coverage is below this
    edits: tuple[Edit, ...] = ()
    checked_at: float = 0
    announced: tuple[Concern, ...] = ()  # the concerns that have an open incident
    # A grouped SLO has the values and the state of its worst group.
    group: str = ""  # the name of that group
    groups: tuple[GroupBudget, ...] = ()  # worst first
    overall: GroupBudget | None = None  # all groups together

    @property
    def concerns(self) -> tuple[Concern, ...]:
        return ("budget", "freeze") if self.state == "frozen" else ("budget",) if self.ticket else ()

    @property
    def as_of(self) -> float | None:
        return self.reading.as_of if self.reading else None

    @property
    def remaining(self) -> float | None:
        return None if self.spent is None else round(1 - self.spent, 9)

    def get_state(self, now: float) -> BudgetState:
        return self.state if self.state == "frozen" or now < self.stale_at else "unknown"

    def get_group_state(self, group: GroupBudget, now: float) -> BudgetState:
        return group.state if group.state == "frozen" or now < self.stale_at else "unknown"

    def describe_data_problem(self, now: float) -> str:
        """Describe stale data and the last sync error, or return "" if there is neither."""
        is_stale = self.as_of is not None and (self.problem or now >= self.stale_at)
        age = f"its newest data is {format_duration(max(now - (self.as_of or 0), 0))} old" if is_stale else ""
        return "; ".join(filter(None, (age, self.problem)))

    def describe_state(self, now: float) -> str:
        return "; ".join(filter(None, (self.reason, self.describe_data_problem(now))))


def evaluate_budget(
    objective: Objective,
    reading: WindowTotals,
    recent: Sequence[IntervalCount],
    previous: Budget | None,
    limits: Thresholds,
    now: float,
) -> Budget:
    """`recent` covers the last hour, or `objective.in_flight` seconds if that is longer."""
    previous = previous or Budget(objective=objective)
    shortfall = min(max(reading.total - reading.good, 0), reading.total)
    in_flight_counts = [count for count in recent if count.end > reading.until - objective.in_flight]
    pending = min(estimate_in_flight(in_flight_counts), shortfall)
    # Rounded, so that summing float rates cannot turn ten bad events into 9.999….
    bad, total = round(shortfall - pending, 6), round(reading.total - pending, 6)
    last_hour = [count for count in recent if count.end > reading.until - BURN_WINDOW_SECONDS]
    hour_bad = max(sum(count.total - count.good for count in last_hour) - pending, 0)
    # The total extrapolated to the whole window at the measured traffic.
    full_total = total * max((reading.end - reading.start) / reading.covered, 1) if reading.covered else 0

    remaining_events = max(full_total * (1 - objective.target) - bad, 0)
    burn_rate = compute_spent_fraction(
        hour_bad, sum(count.total for count in last_hour) - pending, objective.target
    )
    exhausted_in = 0.0 if bad and not remaining_events else None
    # A rolling window forgets old failures as fast as a burn rate of 1 adds them. A calendar window does not.
    is_calendar = reading.end > now
    if remaining_events and hour_bad > 1e-6 and (is_calendar or (burn_rate or 0) > 1):
        seconds = remaining_events / hour_bad * sum(count.end - count.start for count in last_hour)
        exhausted_in = seconds if seconds < reading.end - (now if is_calendar else reading.start) else None
    same_definition = previous.objective.definition == objective.definition
    measured = Budget(
        objective=objective,
        reading=reading,
        good=total - bad,
        bad=bad,
        total=total,
        pending=pending,
        spent=compute_spent_fraction(bad, total, objective.target),
        coverage=min(reading.covered / max(reading.until - reading.start, 1), 1),
        burn_rate=burn_rate,
        exhausted_in=exhausted_in,
        state="frozen" if previous.state == "frozen" and objective.freezes else "unknown",
        stale_at=reading.as_of + objective.grain + limits.stale_after if reading.as_of else 0,
        ticket=previous.ticket and objective.consequence != "none",
        thaw_coverage=previous.thaw_coverage if same_definition else 0,
        edits=(*previous.edits, *_list_edits(previous.objective, objective, now))[-_MAX_EDITS:],
        checked_at=now,
        announced=previous.announced,
    )
    if now >= measured.stale_at:
        return replace(measured, reason=_describe_spend(measured))
    return _apply_thresholds(
        measured, reading, compute_spent_fraction(bad, full_total, objective.target) or 0, limits
    )


def _apply_thresholds(budget: Budget, reading: WindowTotals, min_spent: float, limits: Thresholds) -> Budget:
    """`min_spent` is the spent fraction if all time without data is assumed to be error-free."""
    spent, reason = budget.spent or 0, _describe_spend(budget)
    enough_events = budget.bad >= limits.min_bad_events
    if budget.state == "frozen":
        if spent > limits.thaw_at and enough_events:
            return replace(budget, reason=f"{reason}; it thaws at {limits.thaw_at} spent")
        if budget.coverage < budget.thaw_coverage:
            return replace(
                budget, reason=f"{reason}; it stays frozen, because too much of its window has no data"
            )
    elif budget.objective.freezes and min_spent >= limits.freeze_at and enough_events:
        thaw_coverage = min(_MIN_COVERAGE, 0.9 * budget.coverage)
        reason = f"{reason}; it thaws at {limits.thaw_at} spent"
        return replace(budget, state="frozen", reason=reason, ticket=True, thaw_coverage=thaw_coverage)

    ticket = budget.ticket and spent >= limits.warn_at - _TICKET_HYSTERESIS
    if spent < limits.warn_at:
        state: BudgetState = "unknown" if budget.spent is None else "ok"
        return replace(budget, state=state, reason=reason, ticket=ticket)
    if min_spent < limits.warn_at and reading.covered < _MIN_COVERAGE * (reading.end - reading.start):
        return replace(
            budget, state="unknown", reason=f"{reason}; too little data to evaluate it", ticket=ticket
        )
    if budget.objective.freezes and spent >= limits.freeze_at:
        reason += (
            f"; no freeze yet, since the rest of the window could bring that down to {min_spent:.0%}"
            if enough_events
            else f"; no freeze on fewer than {limits.min_bad_events} bad {budget.objective.unit}"
        )
    return replace(budget, state="warning", reason=reason, ticket=budget.objective.consequence != "none")


def _describe_spend(budget: Budget) -> str:
    unit = budget.objective.unit
    if budget.spent is None:
        return f"no {unit if budget.coverage else 'data'} in its window"
    text = f"{budget.spent:.0%} of its budget is spent ({budget.bad:,.0f} bad of {budget.total:,.0f} {unit})"
    return text if budget.coverage >= 0.99 else f"{text}, with data for {budget.coverage:.1%} of its window"


def _list_edits(old: Objective, new: Objective, now: float) -> list[Edit]:
    texts = []
    if old.definition != new.definition:
        texts.append("its query changed: its counts are rebuilt from the history that the new query returns")
    if old.target != new.target:
        texts.append(
            f"its target went from {old.target * 100:g}% to {new.target * 100:g}%, for the whole window"
        )
    if old.window != new.window:
        texts.append(f"its window went from {old.window} to {new.window}")
    return [Edit(now, text) for text in texts]
