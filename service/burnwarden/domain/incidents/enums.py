"""The states and kinds of the incident model.

The values are stored in the database and read by other replicas, so they never change.
`public_names.py` translates those that the API, the CLI and the metrics spell differently.
"""

from enum import StrEnum


class IncidentKind(StrEnum):
    NODE = "node"
    SLO = "slo"
    ALERT = "alert"
    SYSTEM = "system"
    GROUP = "group"
    BLOCKED = "hold"
    STORM = "storm"


# An aggregate incident lists other incidents, so that the on-call engineer is paged once for all of them.
AGGREGATE_KINDS = (IncidentKind.GROUP, IncidentKind.BLOCKED, IncidentKind.STORM)


class CordonPhase(StrEnum):
    REQUESTED = "wanted"  # the guards have not evaluated it yet
    BLOCKED = "held"  # a guard or a pause delays it
    CORDONING = "cordoning"  # admitted; it reserves guard capacity from here until its release
    CORDONED = "out"
    RELEASING = "releasing"
    SIMULATED = "simulated"  # replaces CORDONED in a dry run
    EXTERNAL = "foreign"  # another user or controller has cordoned the node
    FAILED = "failed"
    UNCORDONED = "uncordoned"  # an external uncordon was accepted, and the hardware fault is unrepaired
    ABSENT = "absent"  # the node was deleted, and the machine may register again


# The phases in which Burnwarden's own cordon is, or may be, on the node.
OWNED_PHASES = (CordonPhase.CORDONING, CordonPhase.CORDONED, CordonPhase.RELEASING)
# The phases that count towards the guards' limits.
RESERVING_PHASES = (*OWNED_PHASES, CordonPhase.SIMULATED)


class GuardOutcome(StrEnum):
    ADMIT = "admit"
    BLOCK = "hold"
    EXTERNAL = "foreign"  # another user or controller has already cordoned the node


class ActionKind(StrEnum):
    CORDON = "cordon"
    UNCORDON = "uncordon"
    REMOVE_MARKS = "disown"
    DRAIN = "drain"
    REPAIR = "repair"  # one task run
    VERIFY = "verify"
    PAGE = "page"
    TICKET = "ticket"
    NOTIFY = "notify"
    FREEZE = "freeze"
    THAW = "thaw"


class ActionVerb(StrEnum):
    """What a page, ticket or notify action does to its notification."""

    OPEN = "raise"  # opens it, or adds to it if it is already open
    UPDATE = "update"  # adds to it, and never opens it
    RESOLVE = "resolve"


class ResultState(StrEnum):
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class ApprovalName(StrEnum):
    """The built-in keys of `Incident.pending_approvals`. A step with `approval: true` uses its `StepKey`."""

    CORDON = "cordon"  # cordon although a guard blocks it
    DRAIN = "drain"  # drain although node actions are paused or cordons are blocked
    EVICT = "evict"
    RELEASE = "release"


class EscalationName(StrEnum):
    """The keys of `Incident.escalations`. Any other failing action uses its `ActionKind`."""

    CORDON = "cordon"
    DRAIN = "drain"
    RELEASE = "release"
    UNIDENTIFIED_NODE = "node"  # a cordon step found no eligible node
    STUCK_PLANNED_WORK = "planned"
    SCHEDULABLE = "schedulable"  # the node is in service with an unrepaired hardware fault
    IDLE = "idle"  # the node has been cordoned for a long time without operator activity
    LEMON = "lemon"
    REPAIR_FAILED = "unrepaired"
    TOO_MANY_ALERTS = "crowded"
    INTERNAL_ERROR = "internal"


def get_escalation_name(action_kind: ActionKind) -> EscalationName | ActionKind:
    """Return the key of `Incident.escalations` that reports a failing action."""
    return EscalationName.RELEASE if action_kind == ActionKind.UNCORDON else action_kind
