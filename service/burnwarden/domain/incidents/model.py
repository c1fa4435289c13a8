"""The incident model. These structs are stored as JSON, so a new field needs a default."""
# ruff: noqa: RUF012  (msgspec copies empty defaults)

from msgspec import Struct, field

from burnwarden.domain.incidents.enums import (
    ActionKind,
    ActionVerb,
    ApprovalName,
    CordonPhase,
    IncidentKind,
)
from burnwarden.domain.nodes.fleet import Node, Workload
from burnwarden.domain.notifications.model import Channel, Severity
from burnwarden.domain.repairs.model import Repair, RepairHistory, TaskRun
from burnwarden.domain.runbooks.model import IncludedSection
from burnwarden.domain.steps.kinds import StepKey, decode_step_keys
from burnwarden.domain.stored import StoredStruct

SYSTEM = "burnwarden"
UNNAMED_ALERT = "An unnamed alert"
_MAX_GROUPING_KEY_LENGTH = 100


class TimelineEntry(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    at: float
    actor: str
    kind: str
    text: str


class Action(StoredStruct, kw_only=True):
    """An operation on an external system, which an outbox worker executes."""

    kind: ActionKind
    reason: str
    skipped: str = ""  # if set, the action is recorded with this reason and not executed
    destination: str = ""
    verb: ActionVerb = ActionVerb.OPEN
    topic: str = ""  # ordering key: a notification's topic, or a drain's or health check's sequence number
    grouping_key: str = field(name="family", default="")
    alert_group: str = ""  # see `AlertRecord.group`; empty if it is about the whole incident
    include: tuple[IncludedSection, ...] = ()
    keep_open: bool = False
    drill: str = ""
    scope: str = ""


class AlertRecord(StoredStruct, kw_only=True):
    labels: dict[str, str]
    annotations: dict[str, str] = {}
    runbook: str
    starts_at: float  # by the source's clock
    since: float  # when Burnwarden received this occurrence
    resent_at: float = field(name="heard_at", default=0)  # roughly when it was last re-sent
    ends_at: float | None = None
    ended_at: float | None = None  # when Burnwarden learned that it had ended
    url: str = ""
    listable: bool = True
    omitted: int = 0  # Alertmanager listings in a row that lacked it
    silenced: bool = False
    overridden_by: str = ""  # an operator or a finished drill; the alert then causes and blocks nothing
    repaired_at: float | None = None  # when a repair overrode it; a later start is a new occurrence
    orphaned: bool = False  # its node was deleted, so the override ends when the alert ends
    drill: str = ""
    step_prefix: str = ""  # set if another alert name in the incident has the same runbook
    reported_start: float | None = None  # the occurrence's latest `startsAt`, if it is not `starts_at`
    occurrence_count: int = 1  # consecutive occurrences, each within `flapping.quiet_for` of the last
    resolved_only: bool = False  # no firing copy of this occurrence has arrived
    awaits_steps: bool = False  # its runbook has not run yet, and must run even if the alert ends
    awaits_update: bool = False  # it joined a group whose notifications do not name it yet

    @property
    def name(self) -> str:
        return self.labels.get("alertname") or UNNAMED_ALERT

    @property
    def group(self) -> str:
        """Identifies the incident's alerts that have this name and runbook. It prefixes their step names."""
        group = self.step_prefix + self.runbook
        return f"drill-{self.drill}:{group}" if self.drill else group

    @property
    def grouping_key(self) -> str:
        """The `Action.grouping_key` of its notifications."""
        return self.name[:_MAX_GROUPING_KEY_LENGTH]

    @property
    def live(self) -> bool:
        return self.ended_at is None and not self.overridden_by


class Strike(StoredStruct, kw_only=True):
    at: float
    cause: str
    detail: str  # the alert, with its GPU's UUID and XID
    dropped_at: float | None = None  # when the fault ended, if the node was never cordoned for it
    later_faults: list[Strike] = []  # other causes in the same incident; they add no strike


class Outage(StoredStruct, kw_only=True):
    number: int
    cause: str
    drill: bool = False
    dry_run: bool = False
    fault_at: float
    detected_at: float
    admitted_at: float
    started_at: float | None = None
    evicted_at: float | None = None
    drained_at: float | None = None
    repaired_at: float | None = None
    ended_at: float | None = None
    overruled_by: str = ""
    stage: str = ""
    stage_since: float = 0
    validation_seconds: float | None = None
    operator_seconds: float | None = None


class FaultSpan(StoredStruct, kw_only=True):
    number: int
    runbook: str
    cause: str
    kills_jobs: bool = False
    started_at: float
    detected_at: float
    ended_at: float | None = None


class Drain(StoredStruct, kw_only=True):
    sequence_number: int = field(name="round")
    evict: bool = False
    by_person: bool = False
    deadline: float
    evicting_since: float | None = None
    workloads: list[Workload] = []
    blockers: list[str] = []
    inspected: bool = False
    escalated: bool = False
    done: bool = False


class HealthVerification(StoredStruct, kw_only=True):
    """The results of a node's health checks since its last alert ended."""

    sequence_number: int = field(name="round")
    since: float
    soak: float
    checking: bool = False
    healthy_since: float | None = None
    checked_at: float | None = None
    detail: str = ""
    load_test: bool | None = None
    complete: bool = False


class Cordon(StoredStruct, kw_only=True):
    phase: CordonPhase
    since: float  # when the phase began
    reason: str
    cause: str
    kills_jobs: bool = False
    runbooks: list[str] = []  # the runbooks that requested it; their release conditions apply
    drill: str = ""  # the drill run; cleared when a real fault or an operator also requests the cordon
    requested_by: str = field(name="ordered_by", default="")  # the operator who requested the cordon
    held_by: str = field(name="kept_by", default="")  # the operator who holds the node out of service
    released_by: str = ""
    rollout: int = 0  # cleared when a real fault or an operator also requests the cordon
    repair_number: int = 0  # the latest repair under this cordon
    blocked_reason: str = field(name="held_because", default="")
    last_activity_at: float = field(
        name="attended_at", default=0
    )  # the time of the latest operator command or reminder
    asked_at: float = 0  # when it was requested; 0 if the guards blocked it
    was_cordoned: bool = field(name="was_out", default=False)
    was_down: bool = False  # the node was not ready while it was externally cordoned
    hardware: bool = False  # a hardware fault is among its causes
    uncordon_reverted: bool = False  # a controller's uncordon is reverted only once
    reboot_excuses_relapse: bool = False  # the latest relapse is an outage that a new boot ID explains
    lemon: bool = False
    failed_load_test: bool = False
    relapses: int = 0
    outage: Outage | None = None
    drain: Drain | None = None
    verification: HealthVerification | None = field(name="evidence", default=None)

    @property
    def is_explicitly_held(self) -> bool:
        """A rejected release also sets `held_by`, but a later repair or group release supersedes it."""
        return bool(self.held_by and self.requested_by)

    @property
    def contains(self) -> bool:
        return self.phase in (
            CordonPhase.CORDONED,
            CordonPhase.RELEASING,
            CordonPhase.SIMULATED,
            CordonPhase.EXTERNAL,
            CordonPhase.ABSENT,
        )

    @property
    def keeps_hardware_fault(self) -> bool:
        """Whether a hardware fault requires the node to be out, even after its alerts have ended."""
        return self.hardware and self.phase != CordonPhase.UNCORDONED


class NodeFacts(StoredStruct, kw_only=True):
    uid: str = ""  # empty until the label has identified one node
    machine_id: str = ""
    is_machine_id_shared: bool = False  # another machine reports it too, as clones of one image do
    renamed_to: str = ""  # the node that has inherited the machine's fault
    boot_id: str = ""
    previous_boot_id: str = ""  # another replica's cache may still have it
    boot_seen_at: float | None = None  # when `boot_id` last changed
    gpus: int = 0
    pool: str = ""
    domain: str = ""
    other_cluster: str = field(name="elsewhere", default="")  # the other cluster that the alerts name
    problem: str = ""  # why the node cannot be cordoned
    controller: str = ""  # the controller that is upgrading or rebooting the node
    controller_left_at: float = 0
    strikes: list[Strike] = []  # inherited by the node's next incident
    has_strike: bool = field(name="struck", default=False)
    repairs: RepairHistory | None = None  # also inherited
    faults: list[FaultSpan] = []  # those still open
    last_sequence_number: int = field(
        name="rounds", default=0
    )  # shared by the incident's faults, outages, drains and health checks

    def get_repair_history(self) -> RepairHistory:
        """Create the history if the node has none yet."""
        self.repairs = self.repairs or RepairHistory()
        return self.repairs

    def is_same_machine(self, node: Node) -> bool:
        if self.machine_id and node.machine_id and self.uid != (node.uid or node.name):
            return self.machine_id == node.machine_id
        return self.uid == (node.uid or node.name)

    def is_with_controller(self, now: float) -> bool:
        """Also true for 60 seconds afterwards: a controller may remove its label before it uncordons."""
        return bool(self.controller) or now < self.controller_left_at + 60


class MachineFault(StoredStruct, kw_only=True):
    """What a machine takes with it to another node name: its cordon request and its history."""

    machine_id: str
    node: str  # its previous name
    incident: int
    severity: Severity
    cordon: Cordon
    strikes: list[Strike] = []
    has_strike: bool = False
    repairs: RepairHistory | None = None


class OpenNotification(StoredStruct, kw_only=True):
    destination: str
    channel: Channel
    topic: str
    keep_open: bool = False
    drill: str = ""
    causes: list[str] = []  # the steps and escalations that keep it open; if empty, the incident does
    alert_group: str = ""


class GroupUpdates(StoredStruct, kw_only=True):
    """The rate limit state of the updates that announce an alert group's new alerts."""

    count: int = 0
    sent_at: float = 0


class Approval(StoredStruct, kw_only=True):
    approved: bool
    by: str


class Incident(StoredStruct, kw_only=True):
    id: int = 0  # 0 until stored
    key: str
    kind: IncidentKind
    subject: str
    title: str = ""
    detail: str = ""
    severity: Severity = "info"
    runbook: str = ""
    opened_at: float
    closed_at: float | None = None
    due_at: float | None = None  # when the incident's next timer is due
    drill: str = ""  # the drill run; cleared when a real alert joins the incident
    dry_run: bool = False
    alerts: dict[str, AlertRecord] = {}
    steps: list[str] = []  # the encoded `StepKey` of each completed step
    pending_approvals: dict[str, str] = field(
        name="asks", default={}
    )  # the question for each `ApprovalName` or encoded `StepKey`
    question_versions: dict[
        str, int
    ] = {}  # keyed like `pending_approvals`; kept after a request is withdrawn
    command_count: int = 0  # operator commands that decided something
    last_command: str = ""
    approvals: dict[str, Approval] = field(name="verdicts", default={})
    escalations: dict[str, str] = field(
        name="troubles", default={}
    )  # the message for each `EscalationName` or failing `ActionKind`
    wait_reasons: list[str] = field(name="waits", default=[])  # phrases that complete "waiting for ..."
    open_notifications: list[OpenNotification] = field(name="threads", default=[])
    topic_sequence: int = 0  # makes the topic, and so the key, of each later notification unique
    cluster: str | None = None  # `cluster.value` when it opened: notification keys survive a rename
    suppressed_steps: list[str] = []  # page steps that another page covers
    group_updates: dict[str, GroupUpdates] = {}  # by alert group
    frozen: list[str] = []  # scopes
    acknowledged_by: str = ""
    node: NodeFacts | None = None
    cordon: Cordon | None = None
    repairs: list[Repair] = []  # oldest first, as are the runs; only the last can be active
    task_runs: list[TaskRun] = []
    group: int | None = None
    members: int = 0  # the member count of an aggregate incident
    counted_at: float = field(name="tallied_at", default=0)
    grew_at: float = 0  # when members last joined an aggregate incident
    initial_entries: list[TimelineEntry] = field(
        name="opening", default=[]
    )  # the timeline's first entries, stored here to save an insert

    @property
    def live(self) -> bool:
        return self.closed_at is None or any(alert.ended_at is None for alert in self.alerts.values())

    @property
    def repair(self) -> Repair | None:
        return self.repairs[-1] if self.repairs else None

    @property
    def current_repair(self) -> Repair | None:
        """The latest repair, if it belongs to the current cordon."""
        repair = self.repair
        return repair if repair and self.cordon and self.cordon.repair_number == repair.number else None

    @property
    def active_task(self) -> TaskRun | None:
        return self.task_runs[-1] if self.task_runs and self.task_runs[-1].is_active else None

    @property
    def is_repairing(self) -> bool:
        """A task that cannot be stopped outlives its cancelled repair."""
        return bool(self.repairs) and (self.repairs[-1].is_active or self.active_task is not None)

    @property
    def step_keys(self) -> list[StepKey]:
        return decode_step_keys(self.steps)

    def get_group_alerts(self, alert_group: str) -> list[AlertRecord]:
        """The alerts of `alert_group`, or all alerts if it is empty. Firing alerts come first."""
        alerts = [alert for alert in self.alerts.values() if alert_group in ("", alert.group)]
        return sorted(alerts, key=lambda alert: (alert.runbook != self.runbook, not alert.live))

    @property
    def attention(self) -> bool:
        return bool(self.pending_approvals or self.escalations)

    @property
    def urgency(self) -> int:
        """The priority at the guards: operator requests, then faults that kill jobs, then severity."""
        if (cordon := self.cordon) is None:
            return 0
        approval = self.approvals.get(ApprovalName.CORDON)
        if cordon.requested_by or (approval and approval.approved):
            return OPERATOR_URGENCY
        if cordon.rollout:
            return ROLLOUT_URGENCY
        return (
            DRILL_URGENCY
            if cordon.drill
            else KILLS_JOBS_URGENCY * cordon.kills_jobs + SEVERITY_RANK[self.severity]
        )


SEVERITY_RANK: dict[Severity, int] = {"info": 1, "warning": 2, "error": 3, "critical": 4}
ROLLOUT_URGENCY, DRILL_URGENCY, KILLS_JOBS_URGENCY, OPERATOR_URGENCY = -1, 0, 10, 100
