"""Runs a task as a Kubernetes Job on the cordoned node."""

import time
from contextlib import suppress

from burnwarden.config.tasks import JobTaskSettings
from burnwarden.connectors.errors import ConflictError, PermanentError
from burnwarden.connectors.executors.base import reject_expired_request
from burnwarden.connectors.executors.job_manifest import build_job
from burnwarden.connectors.executors.job_results import JobOrPod, evaluate_job, evaluate_pod
from burnwarden.connectors.executors.kubernetes_runs import RUN_LABEL, RunWatcher, build_object_name
from burnwarden.connectors.executors.node_labels import override_labels, restore_labels
from burnwarden.connectors.executors.parameters import compute_run_key
from burnwarden.connectors.kubernetes.client import Client, NotFoundError
from burnwarden.connectors.kubernetes.objects import ApiStruct
from burnwarden.domain.repairs.tasks import TaskRequest, TaskResult


class JobExecutor:
    def __init__(self, settings: JobTaskSettings, client: Client) -> None:
        self._settings, self._client = settings, client
        self._jobs_path = f"/apis/batch/v1/namespaces/{settings.namespace}/jobs"
        self._pods_path = f"/api/v1/namespaces/{settings.namespace}/pods"
        self._watcher = RunWatcher(client, settings.name)

    async def start_task(self, request: TaskRequest) -> None:
        reject_expired_request(request)
        if self._settings.definition.reboots and not request.boot_id:
            raise PermanentError(f"{request.node} reports no boot ID, so the Job could reboot it repeatedly")
        if labels := self._settings.node_labels:
            await override_labels(self._client, request.node, compute_run_key(request), labels)
        try:
            with suppress(ConflictError):  # an earlier attempt has created it
                await self._create_job(request)
        except PermanentError:
            await self._restore_node_labels(request)
            raise

    async def validate_manifest(self, request: TaskRequest) -> None:
        """Raise if the API server would reject the Job. Nothing is stored."""
        await self._create_job(request, dryRun="All")

    async def is_task_started(self, request: TaskRequest) -> bool:
        return await self._client.get(self._build_job_path(request), ApiStruct) is not None

    async def wait_for_result(self, request: TaskRequest) -> TaskResult:
        self._watcher.watch_collections([self._jobs_path, self._pods_path])
        return await self._watcher.wait_for_result(request, self._read_result)

    async def clean_up_task(self, request: TaskRequest) -> None:
        # By default the API server orphans a Job's pods, and a pending one could still start.
        with suppress(NotFoundError):
            await self._client.request(
                "DELETE", self._build_job_path(request), ApiStruct, {"propagationPolicy": "Background"}
            )
        await self._restore_node_labels(request)

    async def close(self) -> None:
        await self._watcher.close()

    async def _create_job(self, request: TaskRequest, **query: str) -> None:
        job = build_job(self._settings, request, time.time())
        await self._client.request("POST", self._jobs_path, ApiStruct, job, fieldValidation="Strict", **query)

    async def _restore_node_labels(self, request: TaskRequest) -> None:
        """Also runs without `node_labels`, which a reload may have removed since the start."""
        await restore_labels(self._client, request.node, compute_run_key(request))

    async def _read_result(self, request: TaskRequest) -> TaskResult | None:
        # The Job is read first: its pod has ended before it does, and has the exit code and the output.
        job = await self._client.get(self._build_job_path(request), JobOrPod)
        selector = f"{RUN_LABEL}={compute_run_key(request)}"
        pods: list[JobOrPod] = (
            await self._client.list(self._pods_path, JobOrPod, labelSelector=selector)
        ).items
        exit_codes, reboots = self._settings.inconclusive_exit_codes, self._settings.definition.reboots
        results = (evaluate_pod(pod, exit_codes, reboots=reboots) for pod in pods)
        return next(filter(None, results), None) or evaluate_job(job)

    def _build_job_path(self, request: TaskRequest) -> str:
        return f"{self._jobs_path}/{build_object_name(request)}"
