"""The events that `decide.py` applies to an incident."""

from typing import Literal

from msgspec import Struct

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.enums import GuardOutcome, ResultState
from burnwarden.domain.incidents.model import SYSTEM, Action, MachineFault
from burnwarden.domain.nodes.fleet import Node, Workload
from burnwarden.domain.notifications.model import Channel, Severity
from burnwarden.domain.repairs.tasks import TaskResult
from burnwarden.domain.runbooks.model import IncludedSection


class Tick(Struct):
    """A timer is due, or the `DecisionContext` has changed."""


class AlertsMissing(Struct):
    """Every Alertmanager peer responded at time `at`, and none listed `fingerprints`."""

    fingerprints: list[str]
    at: float


class AlertsExpired(Struct):
    """These alerts have not been re-sent for days, and no Alertmanager can be queried for them."""

    fingerprints: list[str]


class SystemIncidentRaised(Struct, kw_only=True):
    """Opens or updates an incident that no alert causes. Repeating it sends no second notification."""

    title: str
    channel: Channel
    detail: str = ""
    severity: Severity = "warning"
    owner: str = ""
    to: tuple[str, ...] = ()
    include: tuple[IncludedSection, ...] = ()
    keep_open: bool = False


class SystemIncidentCleared(Struct):
    reason: str


class MemberCountUpdated(Struct):
    """The number of open incidents that an aggregate incident now lists."""

    members: int


class GuardDecision(Struct):
    """The result of evaluating the guards for a cordon request."""

    outcome: GuardOutcome
    reason: str = ""


class Grouped(Struct):
    group: int
    domain: str


class GroupReady(Struct):
    """Every node of the group meets its release conditions."""


class ActionFinished(Struct):
    """`owns_cordon` is whether Burnwarden's cordon was on the node after the action."""

    action: Action
    state: ResultState
    detail: str = ""
    owns_cordon: bool = False


class ActionStalled(Struct):
    """An action has been failing for too long, and is still being retried."""

    action: Action
    error: str


class NodeObserved(Struct):
    """An uncached read of the node, made during the cordon phase that began at `since`."""

    node: Node | None
    since: float | None


class MachineRenamed(Struct):
    """The incident's machine has registered as the node `new_name`, which inherits its fault."""

    new_name: str


class MachineFaultInherited(Struct):
    fault: MachineFault


class DrainObserved(Struct):
    sequence_number: int
    workloads: list[Workload]
    blockers: list[str] = []
    evicted: bool = False


class HealthObserved(Struct):
    sequence_number: int
    healthy: bool
    detail: str


class JobFailureAttributed(Struct):
    """A job's failure was attributed to this node."""

    job: str
    at: float


class DrillCordonRequested(Struct):
    """A drill requests a cordon of its canary node, subject to the guards."""

    run: str
    starts_repair: bool = False
    task: str = ""  # the repair's only rung, if it has one


class DrillEnded(Struct):
    run: str


class RolloutStepRequested(Struct, kw_only=True):
    """Take the node through cordon, drain, `task`, load test, health check and release, as planned work."""

    rollout: int
    task: str
    by: str
    reason: str = ""
    evict: bool = False  # evict the node's jobs instead of waiting for them


class RolloutStepCancelled(Struct):
    rollout: int


class TaskAdmission(Struct):
    """The result of evaluating the concurrency limits for the task run `number`."""

    number: int
    blocked_reason: str = ""


class TaskStartAttempted(Struct):
    """Requests the attempt marker. The node was empty and had Burnwarden's cordon just before."""

    number: int
    credential_hash: str
    boot_id: str


class TaskAccepted(Struct):
    number: int


class TaskNotStarted(Struct):
    """The attempt with `credential_hash` has certainly started nothing."""

    number: int
    credential_hash: str = ""
    error: str = ""
    is_permanent: bool = False
    workloads: list[Workload] = []  # those that were found on the node


class TaskReported(Struct):
    number: int
    result: TaskResult
    by: str = SYSTEM


class TaskStopped(Struct):
    """The executor has confirmed that nothing of the run is left."""

    number: int


TaskEvent = TaskAdmission | TaskStartAttempted | TaskAccepted | TaskNotStarted | TaskReported | TaskStopped


class BaseCommand(Struct, kw_only=True):
    """An operator command. `commands.py` applies its subclasses."""

    by: str = SYSTEM
    reason: str = ""
    version: str = ""  # of the question or incident that the operator saw; empty for the current one


class AcknowledgeCommand(BaseCommand, kw_only=True):
    pass


class CommentCommand(BaseCommand, kw_only=True):
    pass


class ApprovalCommand(BaseCommand, kw_only=True):
    approved: bool
    ask: str = ""  # the approval's name; optional if only one approval is pending
    override_guards: bool = True  # if false, it cannot approve a blocked cordon


class CloseCommand(BaseCommand, kw_only=True):
    pass


class RetryCommand(BaseCommand, kw_only=True):
    action: Action


class CordonCommand(BaseCommand, kw_only=True):
    hold: bool = False  # if true, only a `ReleaseCommand` returns the node, and an approval does not
    drain: Literal["wait", "evict"] | None = None
    override_guards: bool = True  # if false, it is rejected when the cordon would exceed a guard's limit


class RunTaskCommand(CordonCommand, kw_only=True):
    """Cordons the node if Burnwarden has not, and runs `task` once the node is empty."""

    task: str


class ReleaseCommand(BaseCommand, kw_only=True):
    pass


class MarkRepairedCommand(BaseCommand, kw_only=True):
    pass


class LoadTestCommand(BaseCommand, kw_only=True):
    passed: bool


Command = (
    AcknowledgeCommand
    | CommentCommand
    | ApprovalCommand
    | CloseCommand
    | RetryCommand
    | CordonCommand
    | ReleaseCommand
    | MarkRepairedCommand
    | LoadTestCommand
)
# These are ignored if the incident is closed.
OpenIncidentEvent = (
    Tick
    | SystemIncidentRaised
    | SystemIncidentCleared
    | MemberCountUpdated
    | GuardDecision
    | Grouped
    | GroupReady
    | ActionFinished
    | ActionStalled
    | NodeObserved
    | MachineRenamed
    | MachineFaultInherited
    | DrainObserved
    | HealthObserved
    | JobFailureAttributed
    | DrillCordonRequested
    | DrillEnded
    | RolloutStepRequested
    | RolloutStepCancelled
    | TaskEvent
)
Event = Alert | AlertsMissing | AlertsExpired | Command | OpenIncidentEvent
