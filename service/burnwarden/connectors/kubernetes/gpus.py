"""Counts a node's physical GPUs from its labels and from the units that it offers to the scheduler.

A unit is a whole GPU, a MIG instance, an AMD partition or a time slice. If the number of units per GPU
is unknown, the count is a lower bound: an overcount would cordon a healthy node and prevent its release.
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from kubernetes.utils import parse_quantity

from burnwarden.connectors import mig
from burnwarden.domain.nodes.fleet import MAX_GPUS_PER_NODE, STATED_GPUS_LABEL, GpuCountSource

_PARTITION_RESOURCE = re.compile(r"nvidia\.com/mig-|amd\.com/[a-z]px_nps\d")
_INSTANCE_TYPE_COUNT_LABELS = ("karpenter.k8s.aws/instance-gpu-count", "eks.amazonaws.com/instance-gpu-count")
_REPLICA_LABELS = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")
_MAX_AMD_PARTITIONS = {"dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}


class GpuCount(NamedTuple):
    total: int = 0
    allocatable: int = 0
    source: GpuCountSource = GpuCountSource.COUNTED


class _Layout(NamedTuple):
    units_per_gpu: int
    is_exact: bool  # otherwise `units_per_gpu` is an upper bound
    labelled_units: int  # the units that `nvidia.com/gpu.count` implies


def count_schedulable_units(resources: Mapping[str, str], resource_names: tuple[str, ...]) -> int:
    """The number of GPU units in a capacity or in a container's limits."""
    return sum(
        int(parse_quantity(amount))
        for name, amount in resources.items()
        if is_gpu_resource(name, resource_names)
    )


def is_gpu_resource(name: str, resource_names: tuple[str, ...]) -> bool:
    return name.removesuffix(".shared") in resource_names or _PARTITION_RESOURCE.match(name) is not None


def count_gpus(
    labels: Mapping[str, str],
    capacity: Mapping[str, str],
    allocatable: Mapping[str, str],
    resource_names: tuple[str, ...],
) -> GpuCount:
    """The physical GPUs that the node should have, and how many of them can be scheduled."""
    offered_units, usable_units = (
        count_schedulable_units(capacity, resource_names),
        count_schedulable_units(allocatable, resource_names),
    )
    offered_names = [name for name, amount in capacity.items() if amount != "0"]
    stated_count = _parse_count(labels, STATED_GPUS_LABEL)
    layout = _read_layout(labels)
    # The label outlives the device plugin, and the capacity outlives a GPU that has fallen off the bus.
    expected_units = max(offered_units, layout.labelled_units)
    labelled_count = math.ceil(layout.labelled_units / layout.units_per_gpu)
    declared_count = stated_count or _parse_count(labels, *_INSTANCE_TYPE_COUNT_LABELS)
    known_count = declared_count or (labelled_count if layout.is_exact else 0)
    has_unlabelled_sharing = (
        any(_PARTITION_RESOURCE.match(name) for name in offered_names)
        or offered_units >= 2 * known_count * layout.units_per_gpu > 0
        # The labels and the capacity change at different times during a reconfiguration.
        or (layout.units_per_gpu > 1 and offered_units > layout.labelled_units > 0)
        or (not known_count and offered_units > MAX_GPUS_PER_NODE * layout.units_per_gpu)
        or (
            any(name.endswith(".shared") and is_gpu_resource(name, resource_names) for name in offered_names)
            and _parse_count(labels, *_REPLICA_LABELS) < 2
        )
    )
    if has_unlabelled_sharing:
        total, is_exact = known_count or 1, bool(known_count)
        allocatable_count = total * usable_units // offered_units
    elif layout.is_exact and expected_units % layout.units_per_gpu == 0:
        total, is_exact = declared_count or expected_units // layout.units_per_gpu, True
        allocatable_count = min(total, usable_units // layout.units_per_gpu)
    else:
        total, is_exact = (
            declared_count or math.ceil(expected_units / layout.units_per_gpu),
            bool(declared_count),
        )
        allocatable_count = total * usable_units // (offered_units or 1)
    if not total and (labels.get("nvidia.com/gpu.present") == "true" or _get_gke_model(labels)):
        total, is_exact = 1, False
    source = GpuCountSource.COUNTED if is_exact else GpuCountSource.LOWER_BOUND
    if is_exact and total and not known_count and layout.units_per_gpu == 1:
        source = GpuCountSource.CAPACITY
    return GpuCount(total, allocatable_count, GpuCountSource.STATED if stated_count else source)


def _read_layout(labels: Mapping[str, str]) -> _Layout:
    replicas = _parse_count(labels, *_REPLICA_LABELS) or 1
    labelled_count = _parse_count(labels, "nvidia.com/gpu.count")
    product = labels.get("nvidia.com/gpu.product", "")
    if profile := mig.find_profile(product):
        # Under the `single` strategy the count label counts instances. A custom `mig.config`, or a
        # profile with a suffix such as `+me`, may leave part of each GPU unused.
        instances = mig.count_instances_per_gpu(product, profile)
        is_exact = (
            instances is not None
            and labels.get("nvidia.com/mig.config", "all-").startswith("all-")
            and product.removesuffix("-SHARED").endswith("gb")
        )
        return _Layout((instances or profile.max_instances) * replicas, is_exact, labelled_count * replicas)
    if profile := mig.find_profile(labels.get("cloud.google.com/gke-gpu-partition-size", "")):
        instances = mig.count_instances_per_gpu(_get_gke_model(labels), profile)
        units_per_gpu = (instances or profile.max_instances) * replicas
        return _Layout(units_per_gpu, instances is not None, labelled_count * units_per_gpu)
    if partitions := _MAX_AMD_PARTITIONS.get(labels.get("amd.com/compute-memory-partition", "")[:3]):
        return _Layout(partitions, False, 0)
    return _Layout(replicas, True, labelled_count * replicas)


def _get_gke_model(labels: Mapping[str, str]) -> str:
    return labels.get("cloud.google.com/gke-accelerator", "")


def _parse_count(labels: Mapping[str, str], *keys: str) -> int:
    """The highest valid value among the labels `keys`, or 0."""
    values = (labels.get(key, "") for key in keys)
    return max((int(value) for value in values if value.isdecimal() and len(value) < 6), default=0)
