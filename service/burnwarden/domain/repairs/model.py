"""The state of repairs and task runs. These structs are stored as JSON, so a new field needs a default."""
# ruff: noqa: RUF012  (msgspec copies empty defaults)

from enum import StrEnum

from burnwarden.domain.repairs.tasks import TaskOutcome
from burnwarden.domain.stored import StoredStruct


class RepairOrigin(StrEnum):
    FAULT = "fault"  # a runbook's `repair` step
    OPERATOR = "operator"  # `burnwarden task run`: one task, with no load test and no release
    ROLLOUT = "rollout"
    DRILL = "drill"


class RepairStage(StrEnum):
    DRAIN = "drain"  # until the first task is ready to start
    COLLECT_LOGS = "collect-logs"
    REPAIR = "repair"
    LOAD_TEST = "load-test"
    HEALTH_CHECK = "health-check"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL_STAGES = (RepairStage.SUCCEEDED, RepairStage.FAILED, RepairStage.CANCELLED)


class TaskState(StrEnum):
    QUEUED = "queued"  # waits for its preconditions, and then for the concurrency limits
    ADMITTED = "admitted"  # counts towards the concurrency limits from here until it is finished
    RUNNING = "running"  # the attempt marker is committed, so the task may have started
    STOPPING = "stopping"  # has its outcome; the executor has yet to confirm that nothing is left running
    FINISHED = "finished"
    CANCELLED = "cancelled"  # never started


UNSTARTED_STATES = (TaskState.QUEUED, TaskState.ADMITTED)
STARTED_STATES = (TaskState.RUNNING, TaskState.STOPPING)


class TaskRun(StoredStruct, kw_only=True):
    """One run of a task on an incident's node."""

    number: int  # unique within the incident
    task: str
    origin: RepairOrigin
    stage: RepairStage  # the stage of the repair that this run executes
    state: TaskState = TaskState.QUEUED
    outcome: TaskOutcome | None = None
    message: str = ""
    output: str = ""
    requested_by: str
    reason: str = ""
    requested_at: float
    started_at: float | None = None
    finished_at: float | None = None
    first_attempt_at: float | None = None  # set if an attempt to start it has failed
    deadline: float | None = None  # for the start while it is admitted, and then for the result
    is_ready: bool = False  # queued, and its preconditions are true
    blocked_reason: str = ""  # the limit that delays it
    executor: str = ""
    recovery_settings: str = ""  # as in `TaskDefinition`, at the start
    reboots: bool = False
    is_accepted: bool = False  # the executor has confirmed the start
    credential_hash: str = ""
    boot_id: str = ""  # before the start
    rebooted_at: float | None = None  # when the new boot was first observed
    reported_outcome: TaskOutcome | None = None  # a reboot's success also has to be observed
    timed_out: bool = False
    repair_outcome: RepairStage | None = None  # set on the last run of a fault's repair
    repair_ended_at: float | None = None

    @property
    def is_active(self) -> bool:
        return self.state not in (TaskState.FINISHED, TaskState.CANCELLED)

    @property
    def has_succeeded(self) -> bool:
        return self.outcome == TaskOutcome.SUCCEEDED

    @property
    def uses_callback(self) -> bool:
        """If so, Burnwarden can neither observe nor stop the task."""
        return self.executor == "webhook"

    def describe_outcome(self) -> str:
        outcome = "timed out" if self.timed_out else self.outcome or self.state
        outcome = "was inconclusive" if outcome == TaskOutcome.INCONCLUSIVE else outcome
        return f"{self.task} {outcome}{f': {self.message}' if self.message else ''}"


class Repair(StoredStruct, kw_only=True):
    """An escalation ladder of tasks. Each rung is validated by a load test and a health check."""

    number: int  # unique within the incident, and lower than the numbers of its task runs
    origin: RepairOrigin
    tasks: list[str] = []  # the ladder's configured tasks, in order
    tried_tasks: list[str] = []
    runbooks: list[str] = []  # those whose faults every task of the ladder can cure
    rollout: int = 0
    requested_by: str
    reason: str = ""
    requested_at: float
    ended_at: float | None = None
    stage: RepairStage = RepairStage.DRAIN
    stage_since: float
    cured_until: float | None = None  # the current rung cures only the alerts received by this time
    is_tested: bool = False  # the load test has passed after the current rung
    is_repeat: bool = False  # the node had the same fault repaired within `lemons.window`
    follows_failure: bool = False  # an earlier repair under the same cordon failed
    ignores_hold: bool = False  # an operator requested it for a node that was already held
    detail: str = ""  # why it ended

    @property
    def is_active(self) -> bool:
        return self.stage not in FINAL_STAGES

    @property
    def has_validation_started(self) -> bool:
        return self.stage in (RepairStage.LOAD_TEST, RepairStage.HEALTH_CHECK)

    @property
    def rung(self) -> str:
        """The task of the current rung, or an empty string before the first."""
        return self.tried_tasks[-1] if self.tried_tasks else ""


class RepairHistory(StoredStruct, kw_only=True):
    """What a node's next incident inherits from its repairs."""

    attempt_times: list[float] = []  # of the rungs that ran for faults in the last day
    repaired_at_by_runbook: dict[str, float] = {}
    outage_ended_at: float = 0  # when the latest task that can cause an outage ended
