"""The custom resources of other repair controllers, and the conditions that report their results."""

from typing import Any, Literal

from msgspec import Struct

from burnwarden.domain.runbooks.model import StrictStruct

TemplateName = Literal[
    "nvsentinel-reboot", "nvsentinel-gpu-reset", "self-node-remediation", "fence-agents-remediation"
]


class ConditionPattern(StrictStruct, frozen=True, kw_only=True):
    type: str
    """The condition's type."""
    status: str = "True"
    """Its status, in any letter case."""
    reason: str = ""
    """Its reason. By default, any reason matches."""


class ObjectTemplate(Struct, frozen=True, kw_only=True):
    manifest: dict[str, Any] = {}
    succeeded_when: tuple[ConditionPattern, ...] = ()
    failed_when: tuple[ConditionPattern, ...] = ()
    reboots: bool = False
    is_namespaced: bool = False


_JANITOR_API = "janitor.dgxc.nvidia.com/v1alpha1"

OBJECT_TEMPLATES: dict[TemplateName, ObjectTemplate] = {
    # A failure is reported only by `status.completionTime`, which the executor checks for every kind.
    "nvsentinel-reboot": ObjectTemplate(
        manifest={"apiVersion": _JANITOR_API, "kind": "RebootNode", "spec": {"nodeName": "$node"}},
        succeeded_when=(ConditionPattern(type="RebootCompleted"), ConditionPattern(type="NodeReady")),
        reboots=True,
    ),
    # `Complete` also follows a failure, and releases before 1.33 have no `Succeeded`.
    "nvsentinel-gpu-reset": ObjectTemplate(
        manifest={
            "apiVersion": _JANITOR_API,
            "kind": "GPUReset",
            "spec": {"nodeName": "$node", "selector": {"uuids": "$gpu_uuids"}},
        },
        succeeded_when=(
            ConditionPattern(type="Succeeded"),
            ConditionPattern(type="Complete", reason="GPUResetSucceeded"),
        ),
        failed_when=(ConditionPattern(type="Complete"),),
    ),
    # medik8s's objects are named after the node. Their success is only a timer or an agent's exit code.
    "self-node-remediation": ObjectTemplate(
        manifest={
            "apiVersion": "self-node-remediation.medik8s.io/v1alpha1",
            "kind": "SelfNodeRemediation",
            "metadata": {"name": "$node"},
            "spec": {"remediationStrategy": "Automatic"},
        },
        succeeded_when=(ConditionPattern(type="Succeeded"),),
        failed_when=(ConditionPattern(type="Succeeded", status="False"), ConditionPattern(type="Disabled")),
        reboots=True,
        is_namespaced=True,
    ),
    "fence-agents-remediation": ObjectTemplate(
        manifest={
            "apiVersion": "fence-agents-remediation.medik8s.io/v1alpha1",
            "kind": "FenceAgentsRemediation",
            "metadata": {"name": "$node"},
        },
        succeeded_when=(ConditionPattern(type="Succeeded"),),
        failed_when=(
            ConditionPattern(type="Succeeded", status="False"),
            ConditionPattern(type="FenceAgentActionSucceeded", status="False"),
        ),
        reboots=True,
        is_namespaced=True,
    ),
}
