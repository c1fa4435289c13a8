"""Parses Slurm's node names and generic resource (GRES) lists."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from burnwarden.connectors import mig

_PLAIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_DETAILS = re.compile(r"\([^)]*\)")


def is_single_node_name(name: str) -> bool:
    """Whether Slurm interprets `name` as a single node, as opposed to a host list or `ALL`."""
    return bool(_PLAIN.fullmatch(name)) and name.upper() != "ALL"


def _parse_gres(text: str, gres_names: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """Yield the type and count of each entry, such as `gpu:h100:8(S:0-1)`, `gpu:8` or `gpu`."""
    for entry in _DETAILS.sub("", text).split(","):
        name, *rest = entry.split(":")
        if name in gres_names:
            count = int(rest.pop()) if rest and rest[-1].isdecimal() else 1
            yield (rest[0] if rest else ""), count


def count_gpus(gres: str, gres_names: tuple[str, ...]) -> int:
    """Physical GPUs. With MIG instances of mixed profiles or of an unknown model, it is a lower bound."""
    whole_count, instance_counts = 0, Counter[tuple[str, mig.Profile]]()
    for gpu_type, count in _parse_gres(gres, gres_names):
        if profile := mig.find_profile(gpu_type):
            instance_counts[gpu_type, profile] += count
        else:
            whole_count += count
    if len(instance_counts) == 1:
        (((gpu_type, profile), count),) = instance_counts.items()
        if instances_per_gpu := mig.count_instances_per_gpu(gpu_type, profile):
            return whole_count + math.ceil(count / instances_per_gpu)
    slice_count = sum(profile.compute_slices * count for (_, profile), count in instance_counts.items())
    return whole_count + math.ceil(slice_count / mig.MAX_COMPUTE_SLICES)


def get_gpu_type(gres: str, gres_names: tuple[str, ...]) -> str:
    return next((gpu_type for gpu_type, _ in _parse_gres(gres, gres_names)), "")
