"""Parses Slurm's node records. A node has one reason, and the writer of that reason owns the drain."""

import hashlib
import math
import re
import sys
import time

import msgspec
from msgspec import Struct, structs

from burnwarden.connectors import mig
from burnwarden.connectors.slurm import notation, reasons
from burnwarden.connectors.slurm.controller import NodeRecord
from burnwarden.domain.nodes.fleet import STATED_GPUS_LABEL, GpuCountSource, Node

PING_GRACE_SECONDS = 30.0

_FEATURE = re.compile(r"([^=:]+)[=:](.+)")
_RACK = re.compile(r"rack[-_]?\d.*")

_DRAINED_STATES = {"DRAIN", "FAIL"}
_NOT_READY_STATES = {"DOWN", "NOT_RESPONDING", "INVALID_REG", "UNKNOWN", "ERROR"}
_PLANNED_WORK_BY_STATE = {
    "MAINTENANCE": "a Slurm maintenance reservation",
    "REBOOT_ISSUED": "a Slurm reboot",
}
_POWER_SAVING_STATES = {"POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"}


class _SlinkyComment(Struct):
    node: str = ""  # the Kubernetes node that runs the Slurm node's pod


def parse_node(record: NodeRecord, gpu_gres: tuple[str, ...]) -> Node:
    states = record.states
    # A drain would overwrite the reason of a DOWN node, so that state also counts as an external cordon.
    cordoned = bool(states & _DRAINED_STATES) or ("DOWN" in states and bool(record.reason))
    marked_reason = reasons.parse_reason(record.reason) if cordoned else None
    labels = _build_labels(record, gpu_gres)
    stated_count = labels.get(STATED_GPUS_LABEL, "")
    gpus = int(stated_count) if stated_count.isdecimal() else notation.count_gpus(record.gres, gpu_gres)
    source = GpuCountSource.LOWER_BOUND if mig.find_profile(record.gres) else GpuCountSource.COUNTED
    # A node that does not resume within `ResumeTimeout` is also marked DOWN, and that is a fault.
    power_saving = bool(states & _POWER_SAVING_STATES) and "DOWN" not in states
    planned_work = next((work for state, work in _PLANNED_WORK_BY_STATE.items() if state in states), "")
    # The version covers only the fields that a write could overwrite, so job changes do not affect it.
    versioned_state = repr(("DOWN" in states, record.reason, record.reason_at) if cordoned else ())
    return Node(
        name=record.name,
        uid=record.name,
        version=hashlib.blake2s(versioned_state.encode(), digest_size=8).hexdigest(),
        gpus=gpus,
        allocatable_gpus=0 if "INVALID_REG" in states or power_saving else gpus,
        gpu_count_source=GpuCountSource.STATED if stated_count.isdecimal() else source,
        ready=not (states & _NOT_READY_STATES or power_saving),
        power_saving=power_saving,
        cordoned=cordoned,
        owner=marked_reason.incident_id if marked_reason else None,
        marked=bool(marked_reason),
        cordoned_by="burnwarden" if marked_reason else record.reason_by if cordoned else "",
        reason=marked_reason.text if marked_reason else record.reason if cordoned else "",
        planned_work="Slurm power saving" if power_saving else planned_work,
        labels=labels,
        addresses=tuple(dict.fromkeys(filter(None, (*record.addresses, _get_kubernetes_node(record))))),
        machine_id=record.name,  # Slurm has no other identity, so a re-created node is the same machine
        boot_id=str(record.booted_at or ""),
        booted_at=record.booted_at or None,
    )


def _get_kubernetes_node(record: NodeRecord) -> str:
    """Under Slinky, an exporter's alert names the Kubernetes node, which the operator puts in the comment."""
    try:
        return msgspec.json.decode(record.comment, type=_SlinkyComment).node
    except msgspec.DecodeError:
        return ""


class RecentReleases:
    """Slurm reports a newly released node as NOT_RESPONDING until it has pinged the node.

    That is not an outage if the node responded while drained. Each replica tracks this from its own polls.
    """

    def __init__(self, poll_every: float) -> None:
        self._poll_every = poll_every
        self._responded_at: dict[str, float] = {}  # when each was last seen drained and ready

    def mask_not_responding(self, record: NodeRecord) -> NodeRecord:
        name, states = record.name, record.states
        if states & _DRAINED_STATES and not states & _NOT_READY_STATES:
            self._responded_at[name] = time.monotonic()
        elif states & _DRAINED_STATES or "NOT_RESPONDING" not in states:
            self._responded_at.pop(name, None)
        elif (
            time.monotonic() < self._responded_at.get(name, -math.inf) + self._poll_every + PING_GRACE_SECONDS
        ):
            return structs.replace(record, states=states - {"NOT_RESPONDING"})
        return record


def _build_labels(record: NodeRecord, gpu_gres: tuple[str, ...]) -> dict[str, str]:
    """Use label names for which the default pool, rack and canary settings work as on Kubernetes."""
    labels = {"partition": ",".join(sorted(record.partitions))}
    labels |= {f"partition/{name}": "true" for name in record.partitions}
    if gpu_type := notation.get_gpu_type(record.gres, gpu_gres):
        labels["nvidia.com/gpu.product"] = gpu_type
    for feature in record.features:
        key, value = pair.groups() if (pair := _FEATURE.fullmatch(feature)) else (feature, "true")
        labels[key] = value
        if key == "rack" or _RACK.fullmatch(feature):
            labels.setdefault("topology.kubernetes.io/rack", value if pair else feature)
    return {sys.intern(key): sys.intern(value) for key, value in labels.items()}
