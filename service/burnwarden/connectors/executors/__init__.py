"""Connectors that run tasks on nodes."""

from burnwarden.config import tasks as config
from burnwarden.connectors.backend import Backend
from burnwarden.connectors.executors.base import TaskExecutor
from burnwarden.connectors.executors.webhook import WebhookExecutor


def create_executor(settings: config.TaskSettings, backend: Backend | None) -> TaskExecutor:
    """Create the executor of one task. It sends no request.

    Each backend's modules are imported on demand, because the Kubernetes client is slow to load.
    """
    if isinstance(settings, config.WebhookTaskSettings):
        return WebhookExecutor(settings)
    if isinstance(settings, config.SlurmTaskSettings):
        from burnwarden.connectors.executors.slurm_command import SlurmCommandExecutor
        from burnwarden.connectors.executors.slurm_reboot import SlurmRebootExecutor
        from burnwarden.connectors.slurm.backend import SlurmBackend

        assert isinstance(backend, SlurmBackend)
        return SlurmCommandExecutor(settings, backend) if settings.command else SlurmRebootExecutor(backend)
    from burnwarden.connectors.executors.kubernetes_job import JobExecutor
    from burnwarden.connectors.executors.kubernetes_object import ObjectExecutor
    from burnwarden.connectors.kubernetes.backend import KubernetesBackend

    assert isinstance(backend, KubernetesBackend)
    if isinstance(settings, config.JobTaskSettings):
        return JobExecutor(settings, backend.client)
    return ObjectExecutor(settings, backend.client)
