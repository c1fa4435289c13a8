"""Check that each configured task could start, without starting one."""

import os
import shutil
import time
from collections.abc import AsyncIterator

from burnwarden.config.settings import Settings
from burnwarden.config.tasks import (
    JobTaskSettings,
    ObjectTaskSettings,
    SlurmTaskSettings,
    WebhookTaskSettings,
)
from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.executors import create_executor
from burnwarden.domain.repairs.tasks import BUNDLED_TASK_NAMES, TaskRequest
from burnwarden.domain.units import MINUTE, format_duration
from burnwarden.workflows.doctor.findings import Finding

_OBJECT_VERBS = ("create", "get", "list", "watch", "delete")
_MIN_RESUME_TIMEOUT_SECONDS = 10 * MINUTE  # the boot time of a GPU server


async def check_tasks(settings: Settings, backend: Backend | None) -> AsyncIterator[Finding]:
    configured_names = {task.name for task in settings.tasks}
    if missing_names := [name for name in BUNDLED_TASK_NAMES if name not in configured_names]:
        detail = f"not configured, so the bundled runbooks skip them: {', '.join(missing_names)}"
        yield Finding("note", "bundled names", detail, "See docs/tasks.md.")
    for task in settings.tasks:
        try:
            if isinstance(task, WebhookTaskSettings):
                yield await _check_webhook(task, settings)
            elif isinstance(task, SlurmTaskSettings):
                yield await _check_slurm_task(task, backend)
            else:
                yield await _check_kubernetes_task(task, settings, backend)
        except ConnectorError as error:
            yield Finding(
                "failed", task.name, str(error), "Correct the task under `tasks`; see docs/tasks.md."
            )


async def _check_webhook(task: WebhookTaskSettings, settings: Settings) -> Finding:
    await create_executor(task, None).close()  # loads the certificates
    if not settings.external_url:
        detail = f"its callback URL starts with {settings.public_url}, which another host may not reach"
        return Finding("warning", task.name, detail, "Set `external_url`.")
    if not (task.secret or task.bearer_token or task.cert_file):
        detail = "its requests are not signed, so the receiver cannot authenticate them"
        return Finding("warning", task.name, detail, "Set `secret_file` or `bearer_token_file`.")
    return Finding("ok", task.name, "its settings are valid; no request was sent")


async def _check_slurm_task(task: SlurmTaskSettings, backend: Backend | None) -> Finding:
    from burnwarden.connectors.executors.slurm_reboot import read_reboot_config
    from burnwarden.connectors.slurm.backend import SlurmBackend

    assert isinstance(backend, SlurmBackend)
    if task.command:
        if shutil.which("srun", path=backend.settings.bin_dir) is None:
            return Finding("failed", task.name, "srun was not found", "Install it, or set `slurm.bin_dir`.")
        if os.geteuid() != 0:
            detail = "`srun --no-allocate` works only for root and SlurmUser"
            return Finding("note", task.name, detail, "Check that the service runs as SlurmUser.")
        return Finding("ok", task.name, "srun is installed")
    config = await read_reboot_config(backend.create_command_controller())
    if not config.has_reboot_program:
        return Finding("failed", task.name, "Slurm has no RebootProgram", "Set RebootProgram in slurm.conf.")
    if config.resume_timeout_seconds < min(task.timeout, _MIN_RESUME_TIMEOUT_SECONDS):
        resume_timeout = format_duration(config.resume_timeout_seconds)
        detail = f"Slurm marks a node DOWN if its reboot takes longer than {resume_timeout}"
        return Finding("warning", task.name, detail, "Raise ResumeTimeout in slurm.conf above the boot time.")
    return Finding("ok", task.name, "Slurm has a RebootProgram")


async def _check_kubernetes_task(
    task: JobTaskSettings | ObjectTaskSettings, settings: Settings, backend: Backend | None
) -> Finding:
    # Imported here, because the client is slow to load and a Slurm site never needs it.
    from burnwarden.connectors.executors.kubernetes_job import JobExecutor
    from burnwarden.connectors.executors.kubernetes_object import ObjectExecutor
    from burnwarden.connectors.kubernetes.backend import KubernetesBackend
    from burnwarden.connectors.kubernetes.permissions import Permission, is_allowed

    assert isinstance(backend, KubernetesBackend)
    if isinstance(task, JobTaskSettings):
        permissions = [
            Permission(verb, "jobs", group="batch", namespace=task.namespace) for verb in _OBJECT_VERBS
        ]
        permissions += [Permission(verb, "pods", namespace=task.namespace) for verb in ("list", "watch")]
    else:
        resource = await ObjectExecutor(task, backend.client).discover_resource()
        group = task.resolve_template().manifest["apiVersion"].rpartition("/")[0]
        namespace = task.namespace if resource.namespaced else ""
        permissions = [
            Permission(verb, resource.name, group=group, namespace=namespace) for verb in _OBJECT_VERBS
        ]
    if missing := [str(entry) for entry in permissions if not await is_allowed(backend.client, entry)]:
        suggested_fix = f"Grant it: {'; '.join(missing)}."
        return Finding(
            "note" if settings.dry_run else "failed", task.name, "it may not run the task", suggested_fix
        )
    if isinstance(task, ObjectTaskSettings):
        return Finding("ok", task.name, f"the cluster serves {resource.kind}, and it may create one")
    now = time.time()
    request = TaskRequest(
        id="doctor",
        task=task.name,
        node="doctor",
        incident=0,
        requested_at=now,
        deadline=now + task.timeout,
        gpu_count=1,
    )
    await JobExecutor(task, backend.client).validate_manifest(request)
    return Finding("ok", task.name, "the API server accepts its Job in a dry run")
