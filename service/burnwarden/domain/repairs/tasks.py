"""The values that the repair logic and the task executors exchange."""

from enum import StrEnum

from msgspec import Struct

# The task names that the bundled runbooks use.
COLLECT_LOGS = "collect-logs"
GPU_RESET = "gpu-reset"
REBOOT = "reboot"
LOAD_TEST = "load-test"
BUNDLED_TASK_NAMES = (COLLECT_LOGS, GPU_RESET, REBOOT, LOAD_TEST)

MAX_OUTPUT_LENGTH = 4096  # also the limit of a container's termination message


class TaskDefinition(Struct, frozen=True, kw_only=True):
    """The part of a task's settings that decisions depend on."""

    name: str
    timeout: float  # in seconds, from the request to the result, including a reboot
    reboots: bool = False  # success also requires a new boot and a ready node
    executor: str = "webhook"  # the `type` in the settings
    # The settings that locate a started run and read its result, as JSON. They contain no secret.
    recovery_settings: str = ""


class TaskRequest(Struct, frozen=True, kw_only=True):
    """One run of a task. Every call for that run must pass the same `id`, `node` and `requested_at`."""

    id: str
    task: str
    node: str
    incident: int
    requested_at: float
    deadline: float  # Unix time after which the task must not begin
    callback_url: str = ""
    credential: str = ""  # authorizes only this run's result; only `start_task` reads it
    gpu_uuids: tuple[str, ...] = ()  # the faulty GPUs; empty means all GPUs
    gpu_count: int = 0  # the physical GPUs that the node should have
    boot_id: str = ""  # the node's boot ID before the task

    def __repr__(self) -> str:
        """Omit `credential`, which is a secret."""
        return f"TaskRequest(id={self.id!r}, task={self.task!r}, node={self.node!r})"


class TaskOutcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"  # the task gave no evidence either way; never a pass


class TaskResult(Struct, frozen=True):
    """What an executor or a callback reported. For a task that reboots, success does not prove a reboot."""

    outcome: TaskOutcome
    message: str = ""
    output: str = ""
