"""Parses Node objects, and builds the patches that add and remove Burnwarden's marks.

Marks do not prove ownership: they survive a manual uncordon, and would then claim the next cordon. The
API server records in `managedFields` who set `spec.unschedulable`, so Burnwarden owns a cordon only while
it is that field's sole manager.
"""

import sys
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, field, structs

from burnwarden.connectors.kubernetes import gpus, planned_work
from burnwarden.connectors.kubernetes.objects import ApiStruct, Metadata
from burnwarden.connectors.text import format_printable_line
from burnwarden.domain.nodes.fleet import GpuCountSource, Node

MANAGER = "burnwarden"
CORDONED = "burnwarden/cordoned"  # a label, for `kubectl get nodes -l`
INCIDENT = "burnwarden/incident"
REASON = "burnwarden/reason"
FENCE = "burnwarden/fence"
# Maps each autoscaler opt-out to the annotation that saves its previous value, or "" if it had none.
OPT_OUTS = {
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": "burnwarden/was-scale-down-disabled",
    "karpenter.sh/do-not-disrupt": "burnwarden/was-do-not-disrupt",
}
_MARKS = (INCIDENT, REASON, FENCE, *OPT_OUTS.values())
_MAX_REASON_LENGTH = 1000

_CONTROL_PLANE = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master")}
_DRIVER_MANAGER = "driver-manager"
# Prefixes of the field managers that uncordon a node after their own work, whoever cordoned it.
_UNCORDONING_CONTROLLERS = (_DRIVER_MANAGER, "kured", "machine-config", "nvidia-mig-manager")
_CONTROLLER_ACTIVITY_SECONDS = 300.0


class _SpecFields(ApiStruct, frozen=True):
    unschedulable: dict[str, Raw] | None = field(name="f:unschedulable", default=None)


class _Fields(ApiStruct, frozen=True):
    spec: _SpecFields = field(name="f:spec", default=_SpecFields())


class _Managed(ApiStruct, frozen=True):
    manager: str = ""
    time: datetime | None = None
    fields_v1: _Fields = _Fields()


class _Metadata(Metadata, frozen=True):
    managed_fields: tuple[_Managed, ...] = ()


class _Taint(ApiStruct, frozen=True):
    key: str


class _Spec(ApiStruct, frozen=True):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()
    provider_id: str = field(name="providerID", default="")


class _Condition(ApiStruct, frozen=True):
    type: str
    status: str
    last_transition_time: datetime | None = None


class _NodeInfo(ApiStruct, frozen=True):
    system_uuid: str = field(name="systemUUID", default="")
    machine_id: str = field(name="machineID", default="")
    boot_id: str = field(name="bootID", default="")


class _Address(ApiStruct, frozen=True):
    address: str


class _Status(ApiStruct, frozen=True):
    capacity: Mapping[str, str] = {}
    allocatable: Mapping[str, str] = {}
    conditions: tuple[_Condition, ...] = ()
    addresses: tuple[_Address, ...] = ()
    node_info: _NodeInfo = _NodeInfo()


class NodeObject(ApiStruct, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = field(default_factory=_Status)


class NodeSnapshot(Struct, frozen=True, gc=False):
    """A node, and the state that a patch to this version of it depends on."""

    node: Node
    annotations: Mapping[str, str]  # Burnwarden's marks and the autoscaler opt-outs
    tracked: bool  # whether the API server keeps `managedFields` for it
    created_at: float
    has_device_plugin: bool  # whether the capacity names a GPU resource, even with an amount of 0
    has_usable_units: bool


def parse_node(node_object: NodeObject, gpu_resources: tuple[str, ...]) -> NodeSnapshot:
    metadata, status, cordoned = node_object.metadata, node_object.status, node_object.spec.unschedulable
    # Nodes have a hundred labels each, nearly all the same: sharing the strings saves most of the memory.
    labels = {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()}
    annotations = {
        key: metadata.annotations[key] for key in (*_MARKS, *OPT_OUTS) if key in metadata.annotations
    }
    cordon_managers = sorted(
        {entry.manager for entry in metadata.managed_fields if entry.fields_v1.spec.unschedulable is not None}
        if cordoned
        else ()
    )
    incident = annotations.get(INCIDENT, "")
    owns_cordon = cordon_managers == [MANAGER] and incident.isdecimal() and len(incident) < 19
    gpu_count = gpus.count_gpus(labels, status.capacity, status.allocatable, gpu_resources)
    taints = {taint.key for taint in node_object.spec.taints}
    ready = next(
        (entry for entry in status.conditions if (entry.type, entry.status) == ("Ready", "True")), None
    )
    node = Node(
        name=metadata.name,
        uid=metadata.uid,
        version=metadata.resource_version,
        gpus=gpu_count.total,
        allocatable_gpus=gpu_count.allocatable,
        gpu_count_source=gpu_count.source,
        gpu_units=gpus.count_schedulable_units(status.capacity, gpu_resources),
        ready=ready is not None,
        cordoned=cordoned,
        owner=int(incident) if owns_cordon else None,
        marked=CORDONED in labels or any(mark in annotations for mark in _MARKS),
        cordoned_by=", ".join([name for name in cordon_managers if name != MANAGER] or cordon_managers),
        reason=annotations.get(REASON, "") if owns_cordon else "",
        control_plane=any(role in labels or role in taints for role in _CONTROL_PLANE),
        planned_work=planned_work.find_planned_work(metadata, taints, cordon_managers),
        labels=labels,
        addresses=tuple(entry.address for entry in status.addresses),
        machine_id=_get_machine_id(node_object),
        boot_id=status.node_info.boot_id,
        booted_at=_get_boot_time(metadata, ready),
        uncordoned_by_controller="" if cordoned else _find_uncordoning_controller(metadata, time.time()),
    )
    return NodeSnapshot(
        node,
        annotations,
        tracked=bool(metadata.managed_fields),
        created_at=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0,
        has_device_plugin=any(gpus.is_gpu_resource(name, gpu_resources) for name in status.capacity),
        has_usable_units=gpus.count_schedulable_units(status.allocatable, gpu_resources) > 0,
    )


def apply_dra_count(
    snapshot: NodeSnapshot, dra_count: gpus.GpuCount | None, *, is_dra_readable: bool
) -> Node:
    """The node with the GPUs of its ResourceSlices, which its capacity does not include."""
    node = snapshot.node
    if dra_count is None:
        if is_dra_readable or snapshot.has_device_plugin:
            return node
        # Its GPUs may be in slices that cannot be read, so none is reported as missing.
        return structs.replace(node, allocatable_gpus=node.gpus)
    total, source = max(node.gpus, dra_count.total), dra_count.source
    if node.gpu_count_source is GpuCountSource.STATED:
        total, source = node.gpus, GpuCountSource.STATED
    allocatable_count = dra_count.allocatable
    if dra_count.source is GpuCountSource.LOWER_BOUND:
        allocatable_count = total * dra_count.allocatable // dra_count.total
    allocatable_count = min(total, max(allocatable_count, node.allocatable_gpus))
    return structs.replace(node, gpus=total, allocatable_gpus=allocatable_count, gpu_count_source=source)


def find_startup_work(snapshot: NodeSnapshot, now: float) -> str:
    """Describes why a GPU node offers no GPU yet. No controller marks this, so it ends with a timeout."""
    node, earliest_start = snapshot.node, now - planned_work.STARTUP_TIMEOUT_SECONDS
    if snapshot.has_usable_units:
        return ""
    if snapshot.created_at > earliest_start and not snapshot.has_device_plugin:
        return planned_work.DRIVER_INSTALL if node.ready else planned_work.NODE_STARTUP
    if node.ready and (node.booted_at or 0) > earliest_start:
        return planned_work.DRIVER_INSTALL
    return ""


def _get_machine_id(node: NodeObject) -> str:
    """The hardware's UUID comes first: a reinstall changes `machineID`, and `providerID` is set late."""
    node_info = node.status.node_info
    return node_info.system_uuid.lower() or node.spec.provider_id or node_info.machine_id


def _get_boot_time(metadata: _Metadata, ready: _Condition | None) -> float | None:
    """A Node has no boot time, but it becomes Ready after a boot, and a driver restart relabels it."""
    times = [entry.time for entry in metadata.managed_fields if entry.manager == _DRIVER_MANAGER]
    times.append(ready.last_transition_time if ready else None)
    return max((each.timestamp() for each in times if each), default=None)


def _find_uncordoning_controller(metadata: _Metadata, now: float) -> str:
    """An uncordon usually deletes the field, and `managedFields` does not record who deleted one.

    A known controller's recent write to any other field therefore counts as evidence too.
    """
    for entry in metadata.managed_fields:
        is_recent = entry.time is not None and now - entry.time.timestamp() < _CONTROLLER_ACTIVITY_SECONDS
        owns_field = entry.fields_v1.spec.unschedulable is not None
        if entry.manager.startswith(_UNCORDONING_CONTROLLERS) and (owns_field or is_recent):
            return entry.manager
    return ""


def build_cordon_patch(snapshot: NodeSnapshot, incident: int, reason: str) -> dict[str, Any]:
    reason = format_printable_line(reason, _MAX_REASON_LENGTH)
    annotations: dict[str, str | None] = {INCIDENT: str(incident), REASON: reason}
    for opt_out, backup_key in OPT_OUTS.items():
        if (value := snapshot.annotations.get(opt_out, "")) != "true":
            annotations |= {opt_out: "true", backup_key: value}
    metadata: dict[str, Any] = {"labels": {CORDONED: "true"}, "annotations": annotations}
    if not snapshot.tracked:
        # The server tracks only objects that already have `managedFields`, so create the first entry.
        entry = {"manager": MANAGER, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
        metadata["managedFields"] = [entry | {"fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
    return {"metadata": metadata, "spec": {"unschedulable": True}}


def build_unmark_patch(snapshot: NodeSnapshot) -> dict[str, Any]:
    annotations: dict[str, str | None] = dict.fromkeys(_MARKS)
    for opt_out, backup_key in OPT_OUTS.items():
        # An opt-out that another client has changed since is left unchanged.
        if backup_key in snapshot.annotations and snapshot.annotations.get(opt_out) == "true":
            annotations[opt_out] = snapshot.annotations[backup_key] or None
    return {"metadata": {"labels": {CORDONED: None}, "annotations": annotations}}
