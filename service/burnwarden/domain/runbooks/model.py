"""The runbook model: its alert matchers, its steps, and the conditions for releasing the node."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from burnwarden.domain.matchers import Matchers
from burnwarden.domain.notifications.model import Severity
from burnwarden.domain.severities import Handling, Severities, normalize_severity
from burnwarden.domain.steps.kinds import NODE_STEP_KINDS, StepKey, StepKind
from burnwarden.domain.units import HOUR, MINUTE, Duration
from burnwarden.domain.xids import add_xid_label

DEFAULT_DRAIN_DEADLINE = Duration(12 * HOUR)
BudgetState = Literal["ok", "warning", "frozen", "unknown"]
IncludedSection = Literal["nodes_out", "infra_failures", "suspect_jobs"]


class StrictStruct(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of structs that users write as YAML. An unknown key is an error."""


class BudgetCondition(StrictStruct, frozen=True, kw_only=True):
    name: str
    """An SLO or a scope."""
    states: tuple[BudgetState, ...]
    """The states in which the step runs."""


class Condition(StrictStruct, frozen=True, kw_only=True):
    """Every condition that is set must be true. A step waits for that while its alert fires."""

    labels: Matchers | None = None
    """The alert's labels must match."""
    contained: bool | None = None
    """Whether the node must be out of service. With `false`, the step runs only if the node could not be
    cordoned."""
    gpu_node: bool | None = None
    """Whether the alert must identify a GPU node that can be cordoned."""
    budget: BudgetCondition | None = None
    """A budget must be in one of the given states."""


class Step(StrictStruct, frozen=True, kw_only=True):
    """Runs once for each alert group. Steps after a cordon wait a moment for its outcome."""

    do: StepKind
    """The kind of step. `drain` and `repair` need a `cordon` before them."""
    when: Condition | None = None
    """Conditions that must all be true. The step waits for them while its alert fires."""
    after: Duration = Duration(0)
    """The step runs only once the alert has fired for this long."""
    approval: bool = False
    """Whether the step waits for an operator's approval."""
    to: tuple[str, ...] = ()
    """For `page`, `ticket` and `notify`: the destinations' names. By default, they are those that handle the
    step for the alert's owner."""
    include: tuple[IncludedSection, ...] = ()
    """For `page`, `ticket` and `notify`: lists to add to the message."""
    keep_open: bool = False
    """For `ticket`: whether it stays open until an operator closes it."""
    mode: Literal["wait", "evict"] = "wait"
    """For `drain`: whether to wait for the jobs to end, or to evict them at once."""
    deadline: Duration = DEFAULT_DRAIN_DEADLINE
    """For `drain`: when it escalates. It then evicts only with an approval."""
    tasks: tuple[str, ...] = ()
    """For `repair`: the escalation ladder, such as `[gpu-reset, reboot]`."""
    scope: str = ""
    """For `freeze`: the scope. By default, it is the alert's `scope` label."""

    def matches_labels(self, labels: Mapping[str, str]) -> bool:
        return (
            self.when is None or self.when.labels is None or self.when.labels.matches(add_xid_label(labels))
        )


class Fault(StrictStruct, frozen=True, kw_only=True):
    cause: str
    """The name that lost GPU-hours and failed jobs are charged to, such as `thermal`."""
    kills_jobs: bool = False
    """Whether its cordon may use the guards' reserve, and whether it explains a job's failure."""
    hardware: bool = False
    """Whether the fault outlasts its alert. The release then needs an approval, or a repair with a passed
    load test."""
    during_planned_work: Literal["expected", "real"] = "real"
    """With `expected`, the alert causes no action during planned work."""

    @property
    def is_plain_outage(self) -> bool:
        """Whether any reboot causes this fault, without a sign of damage."""
        return self.during_planned_work == "expected" and not self.hardware


class Release(StrictStruct, frozen=True, kw_only=True):
    """`health` is PromQL that gives 1 for each healthy GPU (or node) and 0 for any other.

    In it, `on_node(METRIC)` is that metric's fresh series on the node, and `$node` its quoted name.
    Without it, an operator must approve.
    """

    health: str = ""
    """PromQL that gives 1 for each healthy GPU or node, and 0 for any other. Without it, an operator must
    approve the release."""
    per: Literal["gpu", "node"] = "gpu"
    """With `gpu`, every GPU of the node must have a series. With `node`, one series is enough."""
    soak: Duration = Duration(30 * MINUTE)
    """How long `health` must pass."""
    load_test: bool = False
    """Whether the release also needs a passed load test."""
    approval_if: Matchers | None = None
    """Alerts that match need an approval even after a repair with a passed load test."""


class Case(StrictStruct, frozen=True, kw_only=True):
    """A runbook test case: an alert, the simulated state, and the expected steps."""

    name: str
    """The name that a failure shows."""
    labels: dict[str, str]
    """The alert's labels."""
    annotations: dict[str, str] = {}
    """The alert's annotations."""
    firing_for: Duration = Duration(0)
    """How long the alert fires, up to 30d."""
    node: Literal["gpu", "cpu", "unknown", "upgrading"] = "gpu"
    """The kind of node that the alert names."""
    guards: Literal["open", "full"] = "open"
    """Whether the guards have capacity for a cordon."""
    budgets: dict[str, BudgetState] = {}
    """The states of budgets, by SLO or scope. Any other is `unknown`."""
    matches: bool = True
    """With `false`, this runbook must not be the one that is selected."""
    expect: tuple[StepKind, ...] = ()
    """The kinds of step that run, in any order, including Burnwarden's own pages. Tasks are configured only
    if it lists `repair`."""


class Runbook(StrictStruct, frozen=True, kw_only=True, dict=True):
    name: str
    title: str
    """A one-line description of the problem."""
    extends: str = ""
    """The runbook whose keys and text this one inherits."""
    match: tuple[Matchers, ...] = ()
    """Sets of matchers, any one of which selects this runbook. With none, it provides only text."""
    priority: int = 0
    """Of the runbooks that match an alert, the one with the highest priority is selected."""
    aliases: tuple[str, ...] = ()
    """Other names by which a `runbook` or `runbook_url` annotation selects this text."""
    owner: str = ""
    """Selects the destinations. An alert's `owner` label overrides it."""
    fault: Fault | None = None
    """Declares that the alert is a fault of its node."""
    during_planned_work: Literal["expected", "real"] = "real"
    """The same as `fault.during_planned_work`, for a runbook with no `fault`."""
    steps: tuple[Step, ...] = ()
    """What to do, in order."""
    release: Release = field(default_factory=Release)
    """The conditions for returning the node to service."""
    tests: tuple[Case, ...] = ()
    """Test cases, which `burnwarden check` runs."""
    text: str = ""  # the Markdown under the front matter
    source: str = ""  # the user's file, or "bundled"

    @cached_property
    def cordons(self) -> bool:
        return any(step.do == StepKind.CORDON for step in self.steps)

    @cached_property
    def acts_on_node(self) -> bool:
        """Whether its alerts belong to their node's incident, and so delay the node's release."""
        return self.fault is not None or any(step.do in NODE_STEP_KINDS for step in self.steps)

    @cached_property
    def is_expected_during_planned_work(self) -> bool:
        return "expected" in (self.during_planned_work, self.fault and self.fault.during_planned_work)


PAGE_BY_SEVERITY = Runbook(name="default-page", title="No runbook matches", steps=(Step(do=StepKind.PAGE),))
TICKET_BY_SEVERITY = Runbook(
    name="default-ticket", title="No runbook matches", steps=(Step(do=StepKind.TICKET),)
)
RECORD_ONLY = Runbook(name="default-record", title="No runbook matches")
_RUNBOOKS_BY_HANDLING = {
    Handling.PAGE: PAGE_BY_SEVERITY,
    Handling.TICKET: TICKET_BY_SEVERITY,
    Handling.RECORD: RECORD_ONLY,
}
_SEVERITIES_BY_HANDLING: dict[Handling, Severity] = {
    Handling.PAGE: "critical",
    Handling.TICKET: "warning",
    Handling.RECORD: "info",
}


class RunbookSet:
    """The loaded runbooks. Matches are ranked by priority, then user before bundled, then name."""

    def __init__(self, runbooks: Iterable[Runbook] = (), severities: Severities | None = None) -> None:
        self.severities = severities or Severities()
        self._handling_by_severity = self.severities.build_index()
        self.runbooks = sorted(runbooks, key=lambda r: (-r.priority, r.source == "bundled", r.name))
        self._runbooks_by_name = {
            r.name: r for r in (PAGE_BY_SEVERITY, TICKET_BY_SEVERITY, RECORD_ONLY, *self.runbooks)
        }
        self._runbooks_by_alias = {
            alias: r for r in self.runbooks for alias in r.aliases
        } | self._runbooks_by_name
        self._steps = {
            name: _build_named_steps(runbook, name) for name, runbook in self._runbooks_by_name.items()
        }
        self._candidates_by_alert_name: dict[str, list[tuple[str, Matchers, Runbook]]] = {}

    def get(self, name: str) -> Runbook | None:
        return self._runbooks_by_name.get(name)

    def list_named_steps(self, runbook_name: str, group: str) -> list[tuple[str, Step]]:
        """Return the runbook's steps, each with its encoded `StepKey` for the alert `group`."""
        if group == runbook_name:
            return self._steps.get(runbook_name, [])
        return _build_named_steps(self._runbooks_by_name[runbook_name], group)

    def match(self, labels: Mapping[str, str]) -> Runbook:
        """Return the runbook for an alert with `labels`. Annotations never select the steps."""
        alertname = labels.get("alertname", "")
        if (candidates := self._candidates_by_alert_name.get(alertname)) is None:
            if len(self._candidates_by_alert_name) >= 10_000:
                self._candidates_by_alert_name.clear()
            candidates = self._candidates_by_alert_name[alertname] = [
                (matchers.get_required_label(), matchers, runbook)
                for runbook in self.runbooks
                for matchers in runbook.match
                if matchers.allows_label("alertname", alertname)
            ]
        labels = add_xid_label(labels)
        for required_label, matchers, runbook in candidates:
            if (required_label in labels or not required_label) and matchers.matches(labels):
                return runbook
        return _RUNBOOKS_BY_HANDLING[self._get_handling(labels.get("severity", ""))]

    def get_severity(self, labels: Mapping[str, str]) -> Severity:
        """Return the pager severity for an alert's `severity` label."""
        label = labels.get("severity", "")
        handling = self._get_handling(label)
        is_error = handling is Handling.PAGE and label.lower() == "error"
        return "error" if is_error else _SEVERITIES_BY_HANDLING[handling]

    def _get_handling(self, severity: str) -> Handling:
        index = self._handling_by_severity
        return index.get(severity) or index.get(normalize_severity(severity), Handling.TICKET)

    def list_displayed_runbooks(self, matched: str, annotations: Mapping[str, str]) -> list[Runbook]:
        """Return the `matched` runbook, followed by those that `annotations` name."""
        annotated_names = annotations.get("runbook", "").partition(":")[0].split("/")
        url_name = annotations.get("runbook_url", "").partition("#")[0].rstrip("/").rpartition("/")[2]
        names = (matched, *(name.strip() for name in annotated_names), url_name.removesuffix(".md"))
        runbooks_by_name = {
            runbook.name: runbook
            for name in names
            if (runbook := self._runbooks_by_alias.get(name)) and runbook.text
        }
        return list(runbooks_by_name.values())


def _build_named_steps(runbook: Runbook, group: str) -> list[tuple[str, Step]]:
    step_counts: Counter[StepKind] = Counter()
    named_steps = []
    for step in runbook.steps:
        step_counts[step.do] += 1
        named_steps.append((StepKey(group, step.do, step_counts[step.do]).encode(), step))
    return named_steps
