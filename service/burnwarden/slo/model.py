"""The format-independent model of an SLO, and the PromQL that counts its events."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from burnwarden.domain.units import MINUTE
from burnwarden.slo.promql import aggregate, format_range, substitute_window
from burnwarden.slo.revisions import resolve_definition
from burnwarden.slo.timing import BurnWindow
from burnwarden.slo.windows import Window

Method = Literal["occurrences", "timeslices", "ratio_timeslices"]
BudgetKind = Literal["reliability", "capacity", "efficiency"]
Consequence = Literal["freeze", "page", "ticket", "none"]  # each also permits the later ones


class Counter(Struct, frozen=True):
    """Raw counter series whose reset-adjusted increase, multiplied by `sign`, is one term of a count.

    With `same_by`, series with equal values of those labels are replicas, and their maximum is used.
    """

    selector: str
    sign: int = 1
    same_by: tuple[str, ...] | None = None


class Counters(Struct, frozen=True):
    good: tuple[Counter, ...]
    total: tuple[Counter, ...]


class Queries(Struct, frozen=True):
    """Each query returns one series for each group, or no series where there is no data."""

    good: str
    total: str


class Count(Struct, frozen=True):
    query: str  # with `{{.window}}`
    per_second: bool = False  # a rate, rather than the number of events in the window
    counters: tuple[Counter, ...] = ()  # empty when the query is more than a sum of counters

    def build_rate_query(self, seconds: float, group_by: tuple[str, ...] = ()) -> str:
        query = aggregate("sum", substitute_window(self.query, seconds), group_by)
        return query if self.per_second else f"{query} / {seconds:.12g}"

    def build_count_query(self, seconds: float, group_by: tuple[str, ...] = ()) -> str:
        query = aggregate("sum", substitute_window(self.query, seconds), group_by)
        return f"{query} * {seconds:.12g}" if self.per_second else query


class Events(Struct, frozen=True):
    """An SLI that counts discrete events, such as jobs or writes."""

    part: Count
    part_is: Literal["good", "bad"]
    total: Count
    in_flight: float = 0  # the maximum delay in seconds between an event's count in `total` and in `part`
    group_by: tuple[str, ...] = ()

    def build_queries(self, seconds: float) -> Queries:
        part, total = (count.build_count_query(seconds, self.group_by) for count in (self.part, self.total))
        return _build_good_and_total(part, self.part_is, total)


class Sampled(Struct, frozen=True):
    """An SLI that is sampled once per `step`, such as GPUs in service, a time slice or a raw ratio."""

    part: str  # each query gives at most one series for each group, with only the `group_by` labels
    part_is: Literal["good", "bad"]
    total: str
    step: float = MINUTE
    by_time: bool = False  # `total` is 1, so every step has the same weight regardless of traffic
    group_by: tuple[str, ...] = ()

    def build_queries(self, seconds: float) -> Queries:
        # Prometheus 2 includes both ends of a range, which would count a sample in two intervals.
        steps = f"[{format_range(seconds - 0.001)}:{format_range(min(self.step, seconds))}]"
        # The comparison drops NaN samples, which would make the whole sum NaN.
        part, total = (f"sum_over_time(({query} >= 0){steps})" for query in (self.part, self.total))
        return _build_good_and_total(part, self.part_is, total)


Sli = Events | Sampled


def _build_good_and_total(part: str, part_is: str, total: str) -> Queries:
    """`part` defaults to zero, because an outcome's series often appears only after its first event."""
    part = f"({part} or 0 * {total})"
    return Queries(part if part_is == "good" else f"{total} - {part}", total)


class Alerting(Struct, frozen=True):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    disabled: bool = False


class Slo(Struct, frozen=True, kw_only=True):
    name: str
    target: float  # a fraction, above 0 and below 1
    window: Window
    sli: Sli  # all groups together
    group_sli: Sli | None = None  # the same indicator with one series for each group, if it is grouped
    method: Method = "occurrences"
    title: str = ""
    description: str = ""
    service: str = ""
    budget: BudgetKind = "reliability"
    owner: str = ""
    scope: str = ""
    consequence: Consequence = "freeze"
    unit: str = "events"  # what good and total count: jobs, GPU-minutes...
    ledger: Literal["prometheus", "jobs"] = "prometheus"  # jobs: counted from the recorded job outcomes
    cordons_spend: bool = False  # cordoned GPU-hours are attributed to this budget's spend
    intermittent: bool = False  # its series exist only while work runs, so their absence is normal
    labels: dict[str, str] = {}  # for its alerts
    min_bad_events: int = 5  # no burn alert fires for fewer bad events
    page: Alerting = Alerting()
    ticket: Alerting = Alerting()
    missing_data: Alerting = Alerting()
    burn_windows: tuple[BurnWindow, ...] = ()  # replace the configured windows
    burn_severities: tuple[str, ...] = ()  # by burn window index; an empty string keeps the default
    below_target_alert: str = ""  # the name of an alert that fires while the SLI is below the target
    source: str = ""  # the user's file, or "bundled"

    @property
    def may_freeze(self) -> bool:
        return self.consequence == "freeze"

    @property
    def may_page(self) -> bool:
        return self.consequence in ("freeze", "page")

    @property
    def may_ticket(self) -> bool:
        return self.consequence != "none"

    @property
    def weighted_by_time(self) -> bool:
        return isinstance(self.sli, Sampled) and self.sli.by_time

    @property
    def definition(self) -> str:
        """The ledger key. It depends on the queries and the ledger type, not on the target or the window."""
        digest = hashlib.sha256(msgspec.json.encode((self.build_queries(3600), self.ledger))).hexdigest()
        return resolve_definition(digest[:16])

    @property
    def group_by(self) -> tuple[str, ...]:
        return self.group_sli.group_by if self.group_sli else ()

    @property
    def group_definition(self) -> str:
        """The `definition` of the groups' ledgers, or an empty string if the SLO is not grouped."""
        return msgspec.structs.replace(self, sli=self.group_sli).definition if self.group_sli else ""

    @property
    def counters(self) -> Counters | None:
        """The raw counters, if known. Their sample differences are exact, unlike `increase()`."""
        sli = self.sli
        if isinstance(sli, Sampled) or not (sli.part.counters and sli.total.counters):
            return None
        if sli.part_is == "good":
            return Counters(sli.part.counters, sli.total.counters)
        negated = tuple(
            Counter(counter.selector, -counter.sign, counter.same_by) for counter in sli.part.counters
        )
        return Counters(sli.total.counters + negated, sli.total.counters)

    @property
    def in_flight(self) -> float:
        """The seconds for which an event may be in `total` and not yet in `good` without counting as bad."""
        return self.sli.in_flight if isinstance(self.sli, Events) else 0

    def build_queries(self, seconds: float) -> Queries:
        """Return queries for the `seconds` before the evaluation time. They need no recording rule."""
        return self.sli.build_queries(seconds)


class Trend(Struct, frozen=True, kw_only=True):
    """A recorded ratio that has no target, and therefore no budget and no alert."""

    name: str
    record: str
    numerator: str  # with `{{.window}}`
    denominator: str
    description: str = ""
    source: str = ""


class Catalog(Struct, frozen=True):
    slos: tuple[Slo, ...] = ()
    trends: tuple[Trend, ...] = ()
    notes: tuple[str, ...] = ()  # warnings about settings in the files that are ignored
