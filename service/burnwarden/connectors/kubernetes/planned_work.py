"""Recognizes the controllers' transitions during which a node or its GPUs are expected to be down."""

from collections.abc import Collection

from burnwarden.connectors.kubernetes.objects import Metadata
from burnwarden.domain.units import MINUTE

# The GPU Operator's startup probe allows the driver 21 minutes, and the device plugin starts after it.
STARTUP_TIMEOUT_SECONDS = 25 * MINUTE
NODE_STARTUP = "the startup of a new node"
DRIVER_INSTALL = "a GPU driver install"

# A node that is queued for an upgrade is still in service, and a failed upgrade is an ordinary fault.
_INACTIVE_UPGRADE_STATES = ("", "upgrade-required", "upgrade-done", "upgrade-failed")
_WORK_BY_TAINT = {
    "ToBeDeletedByClusterAutoscaler": "a cluster autoscaler scale-down",
    "karpenter.sh/disrupted": "a Karpenter disruption",
    "karpenter.sh/rebooting": "a Karpenter reboot",
    "karpenter.sh/unregistered": NODE_STARTUP,
}


def find_planned_work(
    metadata: Metadata, taint_keys: Collection[str], cordon_managers: Collection[str]
) -> str:
    """Describes the transition that a controller has marked on the node, or returns an empty string."""
    labels, annotations = metadata.labels, metadata.annotations
    upgrade_state = labels.get("nvidia.com/gpu-driver-upgrade-state", "")
    if upgrade_state not in _INACTIVE_UPGRADE_STATES:
        return "a GPU Operator driver upgrade"
    is_plugin_paused = "paused-for-driver-upgrade" in labels.get("nvidia.com/gpu.deploy.device-plugin", "")
    if is_plugin_paused and upgrade_state != "upgrade-failed":
        return DRIVER_INSTALL
    if labels.get("nvidia.com/mig.config.state") in ("pending", "rebooting"):
        return "a MIG reconfiguration"
    # kured annotates only if it is configured to, but it always cordons under its own name.
    if "weave.works/kured-reboot-in-progress" in annotations or "kured" in cordon_managers:
        return "a kured reboot"
    if annotations.get("machineconfiguration.openshift.io/state") in ("Working", "Rebooting"):
        return "a machine config update"
    if work := next((work for key, work in _WORK_BY_TAINT.items() if key in taint_keys), ""):
        return work
    if "karpenter.sh/nodepool" in labels and "karpenter.sh/initialized" not in labels:
        return NODE_STARTUP
    return ""
