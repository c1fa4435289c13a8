"""Builds the Job of a task: pinned to its node, with one attempt and a deadline."""

import math
from typing import Any

from burnwarden.config.tasks import JobTaskSettings, merge_mappings
from burnwarden.connectors.executors.kubernetes_runs import build_object_name, build_run_metadata
from burnwarden.connectors.executors.parameters import build_environment, fill_placeholders
from burnwarden.domain.repairs.tasks import TaskRequest
from burnwarden.domain.units import DAY

EXIT_NEW_BOOT = 250
EXIT_PAST_DEADLINE = 251
# A kubelet can run a container again after a reboot, or long after the request if its image was slow to pull.
_GUARD_SCRIPT = f"""\
read -r boot_id < /proc/sys/kernel/random/boot_id
if [ -n "$BURNWARDEN_TASK_BOOT_ID" ] && [ "$boot_id" != "$BURNWARDEN_TASK_BOOT_ID" ]; then
  exit {EXIT_NEW_BOOT}
fi
[ "$(date +%s)" -lt "$BURNWARDEN_TASK_DEADLINE" ] || exit {EXIT_PAST_DEADLINE}
exec "$@"
"""


def build_job(settings: JobTaskSettings, request: TaskRequest, now: float) -> dict[str, Any]:
    pod = fill_placeholders(settings.pod, request)
    spec = {"tolerations": [{"operator": "Exists"}], "automountServiceAccountToken": False} | pod["spec"]
    if "serviceAccountName" in spec:
        spec["automountServiceAccountToken"] = pod["spec"].get("automountServiceAccountToken", True)
    spec["restartPolicy"] = "Never"
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    for container in containers:
        _prepare_container(container, request)
    _pin_to_node(spec, containers, request.node)
    metadata = build_run_metadata(request)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata | {"name": build_object_name(request)},
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": max(1, math.ceil(request.deadline - now)),
            "ttlSecondsAfterFinished": int(7 * DAY),  # only for a Job that Burnwarden never deletes
            "template": {"metadata": merge_mappings(pod.get("metadata", {}), metadata), "spec": spec},
        },
    }


def _prepare_container(container: dict[str, Any], request: TaskRequest) -> None:
    environment = build_environment(request)
    # The kubelet expands `$(NAME)` in a variable's value, and reads `$$` as `$`.
    container["env"] = [
        *({"name": name, "value": value.replace("$", "$$")} for name, value in environment.items()),
        *(variable for variable in container.get("env", ()) if variable["name"] not in environment),
    ]
    container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    if command := container.get("command"):
        container["command"] = ["/bin/sh", "-c", _GUARD_SCRIPT, "burnwarden-guard", *command]


def _pin_to_node(spec: dict[str, Any], containers: list[dict[str, Any]], node: str) -> None:
    """Use the scheduler only for a pod that requests devices.

    After a reset, that pod must wait until the GPUs are allocatable again, and a kubelet would reject it.
    """
    resources = [
        name for container in containers for name in container.get("resources", {}).get("limits", ())
    ]
    spec.pop("nodeName", None)
    if not (spec.get("resourceClaims") or any("/" in name for name in resources)):
        spec["nodeName"] = node
        return
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    spec["affinity"] = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}
    spec["tolerations"] = [*(spec["tolerations"] or ()), cordon]
