"""Passes a request's values to a task as data: in variables, or as whole values of a manifest."""

import hashlib
import re
from typing import Any

from burnwarden.domain.repairs.tasks import TaskRequest

_GPU_UUID = re.compile(r"GPU-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def compute_run_key(request: TaskRequest) -> str:
    """Identify the run in a cluster. `id` alone could repeat in another database or after a restore."""
    identity = f"{request.id}\n{request.node}\n{int(request.requested_at)}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def list_gpu_uuids(request: TaskRequest) -> list[str]:
    """The UUIDs come from alert labels. If any is malformed, return none, which selects all GPUs."""
    return list(request.gpu_uuids) if all(map(_GPU_UUID.fullmatch, request.gpu_uuids)) else []


def build_environment(request: TaskRequest) -> dict[str, str]:
    return {
        "BURNWARDEN_TASK": request.task,
        "BURNWARDEN_TASK_ID": request.id,
        "BURNWARDEN_TASK_NODE": request.node,
        "BURNWARDEN_TASK_INCIDENT": str(request.incident),
        "BURNWARDEN_TASK_GPU_UUIDS": ",".join(list_gpu_uuids(request)),
        "BURNWARDEN_TASK_GPU_COUNT": str(request.gpu_count),
        "BURNWARDEN_TASK_BOOT_ID": request.boot_id,
        "BURNWARDEN_TASK_DEADLINE": str(int(request.deadline)),
    }


def fill_placeholders(manifest: dict[str, Any], request: TaskRequest) -> dict[str, Any]:
    """Return a copy of `manifest` in which each value that is exactly a placeholder is replaced.

    Nothing is inserted into a longer string, so no value can become part of a script.
    """
    values = {
        "$id": request.id,
        "$node": request.node,
        "$incident": str(request.incident),
        "$gpu_count": str(request.gpu_count),
        "$gpu_uuids": list_gpu_uuids(request),
    }

    def fill_value(value: Any) -> Any:
        if isinstance(value, list):
            return [fill_value(item) for item in value]
        if isinstance(value, dict):
            filled = {key: fill_value(item) for key, item in value.items()}
            # Omit an empty `$gpu_uuids`, and a mapping that contained nothing else.
            return {key: item for key, item in filled.items() if item not in ([], {}) or not value[key]}
        return values.get(value, value) if isinstance(value, str) else value

    filled_manifest: dict[str, Any] = fill_value(manifest)
    return filled_manifest
