"""One run of a drill: its hops, and the state transitions that their results cause.

It is stored as the JSON of these types: a new field needs a default.
"""

from collections.abc import Collection, Mapping
from typing import Literal

from msgspec import Struct, field

from burnwarden.domain.incidents.context import DrillRun
from burnwarden.domain.stored import StoredStruct
from burnwarden.domain.units import MINUTE, format_duration

Kind = Literal["gate", "capacity", "burn", "repair"]
Effect = Literal["cordon", "page", "ticket", "notify", "freeze"]
State = Literal["running", "passed", "failed", "skipped"]

SCOPE = "drill"  # the only scope that a run freezes
RUN_DEADLINE_SECONDS = 30 * MINUTE
HOP_DEADLINE_SECONDS = 3 * MINUTE

# In execution order, each with what it verifies.
HOPS = {
    "rule": "Prometheus has the rule and real series for it, and no rule drops the drill's label",
    "isolation": "Alertmanager would route the alert to no other receiver",
    "scrape": "Prometheus has the synthetic series",
    "baseline": "Prometheus has the allocatable ratio",
    "alert": "The rule fires",
    "quiet": "Input below the threshold fires nothing",
    "route": "Alertmanager routes the alert to Burnwarden",
    "delivery": "The webhook arrives",
    "runbook": "The runbook plans the expected steps",
    "cordon": "The cluster shows the canary cordoned",
    "drain": "The canary has no workloads",
    "logs": "The task that collects logs succeeds",
    "repair": "The drill's task succeeds, and any reboot is observed",
    "load-test": "The load test passes",
    "health": "The canary is ready, and its readings are healthy",
    "notification": "The page or ticket is accepted",
    "freeze": "The policy refuses changes to the drill's scope",
    "admission": "The cluster's admission policy refuses a change",
    "dip": "The allocatable ratio falls",
    "release": "The cluster shows the canary back in service",
    "thaw": "The policy allows changes again",
    "readmission": "The admission policy allows a change again",
    "recovery": "The allocatable ratio recovers",
    "resolution": "The alert resolves, and Burnwarden receives the resolution",
    "cleanup": "The drill's pages and tickets are resolved",
}
_ROLLBACK_HOPS = ("release", "thaw", "readmission", "recovery", "resolution", "cleanup")
_UNCONDITIONAL_HOPS = ("release", "thaw", "cleanup")  # these run even after a failure
_CORDON_HOPS = ("baseline", "cordon", "dip", "release", "recovery")
_REPAIR_HOPS = ("drain", "logs", "repair", "load-test", "health")
_FREEZE_HOPS = ("freeze", "admission", "thaw", "readmission")
_GROUP_INTERVAL_HOPS = ("delivery", "resolution")  # these can be delayed by Alertmanager's group_interval


class HopResult(Struct, frozen=True):
    """The result of one check of a hop.

    `waiting` becomes `failed` at the deadline, so it also carries a suggested fix. `skipped` continues with
    the next hop, and `yielded` aborts the run, which then neither passes nor fails.
    """

    state: Literal["passed", "waiting", "failed", "skipped", "yielded"]
    detail: str
    suggested_fix: str = ""
    extra: float = 0  # an expected delay in seconds that extends the deadline, such as a rule's `for`


class Signal(StoredStruct, kw_only=True):
    metric: str
    labels: dict[str, str]
    first: float | None  # served until it is scraped
    then: float


class Hop(StoredStruct, kw_only=True):
    name: str
    allowed: float
    state: Literal["waiting"] | State = "waiting"
    started_at: float | None = None
    ended_at: float | None = None
    detail: str = ""
    suggested_fix: str = field(name="mend", default="")


class Run(StoredStruct, kw_only=True):
    """Contains all state needed to execute the run, so that a replica without its file can finish it."""

    id: int = 0  # 0 until stored
    drill: str
    kind: Kind
    by: str
    label: str  # the value of the drill label on its series and alerts
    state: State = "running"
    subject: str = ""  # the canary or the SLO
    subject_label: str = ""  # the series label that carries `subject`
    started_at: float
    deadline: float = 0
    stopped_at: float | None = None  # when the first rollback hop started
    ended_at: float | None = None
    reason: str = ""  # why it failed or was skipped
    broken_hop: str = ""
    suggested_fix: str = field(name="mend", default="")
    hops: list[Hop] = field(default_factory=list)
    # The labels that identify the run's alert and that alert's rule.
    alert: dict[str, str] = field(default_factory=dict)
    signals: list[Signal] = field(default_factory=list)
    is_bundled_gate: bool = False  # its signals start with every metric name, and keep those in use
    expect: tuple[Effect, ...] = ()
    destinations: tuple[str, ...] | None = ()  # None: the production ones
    task: str = ""  # what a repair drill runs before the load test
    pages: bool = False  # whether a repeated failure may page
    # Values that the hops discover during the run.
    rule_labels: dict[str, str] = field(default_factory=dict)
    rule_delay: float = 0
    incident: int | None = None
    # By how much Prometheus's allocatable ratio may differ from the fleet's own.
    offsets: list[float] = field(default_factory=list)
    dipped_to: float | None = None

    @property
    def quiet_label(self) -> str:
        """The drill label value of the control series, which stay below the threshold."""
        return f"{self.label}-quiet"

    @property
    def hop(self) -> Hop | None:
        return next((hop for hop in self.hops if hop.state == "running"), None)

    @property
    def unproven(self) -> list[Hop]:
        """The hops that were skipped because this installation lacks their prerequisites."""
        return [hop for hop in self.hops if hop.state == "skipped" and hop.started_at is not None]

    def has_passed(self, name: str) -> bool:
        return any(hop.name == name and hop.state == "passed" for hop in self.hops)

    def to_drill_contexts(self) -> dict[str, DrillRun]:
        """Return the decision inputs by label. The control series is stopped, so it causes no action."""
        return {
            label: DrillRun(
                subject=self.subject,
                alert=self.alert.get("alertname", ""),
                started_at=self.started_at,
                ended_at=ended_at,
                destinations=self.destinations,
                scope=SCOPE,
            )
            for label, ended_at in (
                (self.label, self.stopped_at),
                (self.quiet_label, self.stopped_at or self.deadline),
            )
        }


def build_hops(kind: Kind, expect: Collection[Effect], deadlines: Mapping[str, float]) -> list[Hop]:
    if kind == "capacity":
        names = [*_CORDON_HOPS, "cleanup"]
    elif kind == "repair":
        names = ["cordon", *_REPAIR_HOPS, "release", "cleanup"]
    else:
        unneeded = (
            *_REPAIR_HOPS,
            *(() if "cordon" in expect else _CORDON_HOPS),
            *(() if "freeze" in expect else _FREEZE_HOPS),
        )
        names = [name for name in HOPS if name not in unneeded]
    default_seconds = deadlines.get("hop", HOP_DEADLINE_SECONDS)
    return [
        Hop(name=n, allowed=deadlines.get(n, default_seconds * (1 + (n in _GROUP_INTERVAL_HOPS))))
        for n in names
    ]


def start_run(run: Run) -> None:
    _start_next_hop(run, run.started_at)


def skip_run(run: Run, reason: str) -> None:
    """Mark a run that has not started as skipped."""
    run.state, run.reason, run.hops, run.signals = "skipped", reason, [], []
    run.stopped_at = run.ended_at = run.started_at


def record_hop_result(run: Run, result: HopResult, now: float) -> None:
    """Apply `result` to the current hop, and start the next hop if this one has ended."""
    hop = run.hop
    assert hop is not None and hop.started_at is not None
    state, hop.detail = result.state, result.detail
    if state == "waiting":
        if now >= hop.started_at + hop.allowed + result.extra:
            hop.detail = f"after {format_duration(now - hop.started_at)}, {result.detail}"
        elif now >= run.deadline and run.stopped_at is None:
            hop.detail = (
                f"at the run's deadline of {format_duration(run.deadline - run.started_at)}, {result.detail}"
            )
        else:
            return
        state = "failed"
    hop.state, hop.ended_at = "skipped" if state == "yielded" else state, now
    if state == "failed":
        hop.suggested_fix = result.suggested_fix
        if not run.broken_hop:
            run.broken_hop, run.reason, run.suggested_fix = hop.name, hop.detail, hop.suggested_fix
    elif state == "yielded":
        run.reason = run.reason or result.detail
    _start_next_hop(run, now)


def interrupt_run(run: Run, reason: str, now: float) -> None:
    """Start the rollback, because results after a gap in the run's series would be unreliable."""
    if (hop := run.hop) is not None and hop.name in _UNCONDITIONAL_HOPS:
        hop.started_at = now  # the time without a runner does not count against the hop's deadline
        run.reason = run.reason or reason
    elif hop is not None:
        record_hop_result(run, HopResult("yielded", reason), now)


def _start_next_hop(run: Run, now: float) -> None:
    for hop in run.hops:
        if hop.state != "waiting":
            continue
        if run.reason and hop.name not in _UNCONDITIONAL_HOPS:
            hop.state = "skipped"
            continue
        if hop.name in _ROLLBACK_HOPS and run.stopped_at is None:
            run.stopped_at = now
        hop.state, hop.started_at = "running", now
        return
    run.state = "failed" if run.broken_hop else "skipped" if run.reason else "passed"
    run.ended_at, run.signals = now, []
