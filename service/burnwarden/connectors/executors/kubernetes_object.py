"""Runs a task by creating another controller's custom resource and following its conditions."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from burnwarden.config.task_templates import ConditionPattern
from burnwarden.config.tasks import ObjectTaskSettings, merge_mappings
from burnwarden.connectors.errors import ConflictError, PermanentError, TemporaryError
from burnwarden.connectors.executors.base import reject_expired_request
from burnwarden.connectors.executors.kubernetes_runs import (
    RUN_LABEL,
    Condition,
    RunWatcher,
    build_object_name,
    build_run_metadata,
)
from burnwarden.connectors.executors.parameters import compute_run_key, fill_placeholders
from burnwarden.connectors.kubernetes.client import Client, NotFoundError
from burnwarden.connectors.kubernetes.objects import ApiStruct, Metadata
from burnwarden.domain.repairs.tasks import MAX_OUTPUT_LENGTH, TaskOutcome, TaskRequest, TaskResult


class UnusableKindError(PermanentError):
    """The cluster does not serve the kind, or the settings lack its namespace. No such object can exist."""


class ApiResource(ApiStruct, frozen=True):
    name: str
    kind: str
    namespaced: bool = False


class _ApiResourceList(ApiStruct, frozen=True):
    resources: tuple[ApiResource, ...] = ()


class _Status(ApiStruct, frozen=True):
    conditions: tuple[Condition, ...] | None = None
    completion_time: str | None = None


class _CustomObject(ApiStruct, frozen=True):
    metadata: Metadata
    status: _Status = _Status()

    def belongs_to(self, request: TaskRequest) -> bool:
        return self.metadata.labels.get(RUN_LABEL) == compute_run_key(request)


class ObjectExecutor:
    def __init__(self, settings: ObjectTaskSettings, client: Client) -> None:
        self._settings, self._client = settings, client
        self._template = settings.resolve_template()
        self._kind: str = self._template.manifest["kind"]
        self._api_version: str = self._template.manifest["apiVersion"]
        self._api_path = f"/{'apis' if '/' in self._api_version else 'api'}/{self._api_version}"
        self._resource: ApiResource | None = None
        self._watcher = RunWatcher(client, settings.name)

    async def start_task(self, request: TaskRequest) -> None:
        reject_expired_request(request)
        try:
            await self._create_object(request)
        except ConflictError:
            existing = await self._client.get(await self._build_object_path(request), _CustomObject)
            if existing is None or existing.metadata.deletion_timestamp:
                raise TemporaryError(
                    f"the previous {self._kind} of {request.node} is being deleted"
                ) from None
            if not existing.belongs_to(request):
                raise PermanentError(
                    f"{self._kind} {existing.metadata.name} already exists, and this task did not create it"
                ) from None

    async def is_task_started(self, request: TaskRequest) -> bool:
        return await self._read_own_object(request) is not None

    async def wait_for_result(self, request: TaskRequest) -> TaskResult:
        return await self._watcher.wait_for_result(request, self._read_result)

    async def clean_up_task(self, request: TaskRequest) -> None:
        """Delete the object: a waiting one could act later, and medik8s keeps its taints while it exists."""
        if existing := await self._read_own_object(request):
            options = {"propagationPolicy": "Background", "preconditions": {"uid": existing.metadata.uid}}
            with suppress(NotFoundError, ConflictError):
                await self._client.request(
                    "DELETE", await self._build_object_path(request), ApiStruct, options
                )

    async def close(self) -> None:
        await self._watcher.close()

    async def discover_resource(self) -> ApiResource:
        if self._resource is None:
            listing = await self._client.get(self._api_path, _ApiResourceList) or _ApiResourceList()
            matches = (
                entry for entry in listing.resources if entry.kind == self._kind and "/" not in entry.name
            )
            if (resource := next(matches, None)) is None:
                raise UnusableKindError(f"the cluster does not serve {self._kind} in {self._api_version}")
            if resource.namespaced and not self._settings.namespace:
                raise UnusableKindError(f"{self._kind} is namespaced, so the task needs `namespace`")
            self._resource = resource
        return self._resource

    async def _create_object(self, request: TaskRequest) -> None:
        path, manifest = await self._build_collection_path(), self._build_manifest(request)
        # Otherwise a misspelled selector would be dropped silently.
        await self._client.request("POST", path, ApiStruct, manifest, fieldValidation="Strict")

    def _build_manifest(self, request: TaskRequest) -> dict[str, Any]:
        manifest = fill_placeholders(self._template.manifest, request)
        metadata = {"name": build_object_name(request)} | manifest.get("metadata", {})
        return manifest | {"metadata": merge_mappings(metadata, build_run_metadata(request))}

    async def _build_collection_path(self) -> str:
        resource = await self.discover_resource()
        scope = f"/namespaces/{self._settings.namespace}" if resource.namespaced else ""
        return f"{self._api_path}{scope}/{resource.name}"

    async def _build_object_path(self, request: TaskRequest) -> str:
        name = str(self._build_manifest(request)["metadata"]["name"])
        return f"{await self._build_collection_path()}/{quote(name, safe='')}"

    async def _read_own_object(self, request: TaskRequest) -> _CustomObject | None:
        try:
            existing = await self._client.get(await self._build_object_path(request), _CustomObject)
        except UnusableKindError:
            return None
        return existing if existing and existing.belongs_to(request) else None

    async def _read_result(self, request: TaskRequest) -> TaskResult | None:
        self._watcher.watch_collections([await self._build_collection_path()])
        if (existing := await self._read_own_object(request)) is None:
            return TaskResult(
                TaskOutcome.INCONCLUSIVE, f"the {self._kind} was deleted before it had a result"
            )
        conditions = existing.status.conditions or ()
        output = "\n".join(map(str, conditions))[-MAX_OUTPUT_LENGTH:]
        if condition := _find_match(conditions, self._template.succeeded_when):
            return TaskResult(TaskOutcome.SUCCEEDED, f"the {self._kind} reports {condition}", output)
        if condition := _find_match(conditions, self._template.failed_when):
            return TaskResult(TaskOutcome.FAILED, f"the {self._kind} reports {condition}", output)
        if existing.status.completion_time:
            return TaskResult(TaskOutcome.FAILED, f"the {self._kind} completed without success", output)
        return None


def _find_match(conditions: Sequence[Condition], patterns: Sequence[ConditionPattern]) -> Condition | None:
    matches = (
        condition
        for pattern in patterns
        for condition in conditions
        if (condition.type, condition.status.lower()) == (pattern.type, pattern.status.lower())
        and pattern.reason in ("", condition.reason)
    )
    return next(matches, None)
