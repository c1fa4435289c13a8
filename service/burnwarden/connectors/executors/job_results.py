"""Derives a task's result from the status of its Job and its pod."""

from collections.abc import Collection

from burnwarden.connectors.executors.base import NOT_EXECUTED_EXIT_CODES
from burnwarden.connectors.executors.job_manifest import EXIT_NEW_BOOT, EXIT_PAST_DEADLINE
from burnwarden.connectors.executors.kubernetes_runs import Condition
from burnwarden.connectors.kubernetes.objects import ApiStruct
from burnwarden.domain.repairs.tasks import MAX_OUTPUT_LENGTH, TaskOutcome, TaskResult

_LOST_CONTAINER_REASONS = ("Unknown", "ContainerStatusUnknown")
_NO_VERDICT_REASONS = ("StartError", "ContainerCannotRun", "OOMKilled", *_LOST_CONTAINER_REASONS)
_SHUTDOWN_POD_REASONS = ("Terminated", "NodeShutdown")
_SHUTDOWN_EXIT_CODES = (137, 143)  # SIGKILL and SIGTERM


class _Termination(ApiStruct, frozen=True):
    exit_code: int = 0
    reason: str = ""
    message: str = ""


class _ContainerState(ApiStruct, frozen=True):
    terminated: _Termination | None = None


class _ContainerStatus(ApiStruct, frozen=True):
    state: _ContainerState = _ContainerState()


class _Status(ApiStruct, frozen=True):
    conditions: tuple[Condition, ...] | None = None
    phase: str = ""
    reason: str = ""
    message: str = ""
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class JobOrPod(ApiStruct, frozen=True):
    status: _Status = _Status()

    def find_true_condition(self, *types: str) -> Condition | None:
        conditions = self.status.conditions or ()
        return next((entry for entry in conditions if entry.type in types and entry.status == "True"), None)


def evaluate_pod(
    pod: JobOrPod, inconclusive_exit_codes: Collection[int], *, reboots: bool
) -> TaskResult | None:
    status = pod.status
    if status.phase not in ("Succeeded", "Failed"):
        return None
    terminations = [
        container.state.terminated
        for container in (*status.container_statuses, *status.init_container_statuses)
        if container.state.terminated
    ]
    output = "\n".join(filter(None, (entry.message.strip() for entry in terminations)))[-MAX_OUTPUT_LENGTH:]
    failure = next((entry for entry in terminations if entry.exit_code), _Termination())
    disruption = pod.find_true_condition("DisruptionTarget")
    was_shut_down = (
        failure.reason in _LOST_CONTAINER_REASONS
        or (failure.exit_code in (EXIT_NEW_BOOT, *_SHUTDOWN_EXIT_CODES) and failure.reason != "OOMKilled")
        or status.reason in _SHUTDOWN_POD_REASONS
    )
    outcome = TaskOutcome.INCONCLUSIVE
    if reboots and was_shut_down:
        outcome, message = TaskOutcome.SUCCEEDED, "the pod was stopped, as it is by a reboot"
    elif disruption or status.reason:
        # This includes a pod that exits with code 0 when it is terminated before its test has finished.
        message = f"the pod was stopped or rejected: {disruption or f'{status.reason}: {status.message}'}"
    elif status.phase == "Succeeded":
        outcome, message = TaskOutcome.SUCCEEDED, "the pod exited with code 0"
    elif failure.exit_code == EXIT_NEW_BOOT:
        message = "the command did not run, because the node rebooted after the request"
    elif failure.exit_code == EXIT_PAST_DEADLINE:
        message = "the command did not run, because the pod started after the task's deadline"
    elif failure.reason in _NO_VERDICT_REASONS or not failure.exit_code:
        message = f"the pod ended without a result: {failure.reason or 'no container exited'}"
    else:
        message = f"the pod exited with code {failure.exit_code}"
        if failure.exit_code not in (
            *inconclusive_exit_codes,
            *NOT_EXECUTED_EXIT_CODES,
            *_SHUTDOWN_EXIT_CODES,
        ):
            outcome = TaskOutcome.FAILED
    return TaskResult(outcome, message, output)


def evaluate_job(job: JobOrPod | None) -> TaskResult | None:
    """Return the result of a Job that has no finished pod."""
    if job is None:
        return TaskResult(TaskOutcome.INCONCLUSIVE, "the Job was deleted before its result was read")
    if job.find_true_condition("Complete"):
        return TaskResult(TaskOutcome.SUCCEEDED, "the Job completed")
    if condition := job.find_true_condition("Failed", "FailureTarget"):
        return TaskResult(TaskOutcome.INCONCLUSIVE, f"the Job ended without an exit code: {condition}")
    return None
