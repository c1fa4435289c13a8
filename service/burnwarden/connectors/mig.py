"""How many MIG instances of one profile fit on a physical NVIDIA GPU."""

import re
from typing import NamedTuple

MAX_COMPUTE_SLICES = 7

_PROFILE = re.compile(r"(?<!\d)([1-7])g\.([1-9]\d{0,3})gb")
_MEMORY_IN_NAME = re.compile(r"-([1-9]\d{0,3})gb(?:-|$)")


class _Model(NamedTuple):
    memory_gb: int | None
    compute_slices: int = MAX_COMPUTE_SLICES


# The first match applies. A memory size in the name takes precedence, except for the GH200.
_MODELS = {
    "a30": _Model(24, 4),
    "rtx-pro-6000": _Model(96, 4),
    "tesla-a100": _Model(40),
    "h100-nvl": _Model(94),
    "h100": _Model(80),
    "h800": _Model(80),
    "h200": _Model(141),
    "b200": _Model(180),
    "gb200": _Model(186),
}


class Profile(NamedTuple):
    compute_slices: int
    memory_gb: int

    @property
    def max_instances(self) -> int:
        """An upper bound for every model."""
        return MAX_COMPUTE_SLICES // self.compute_slices


def find_profile(text: str) -> Profile | None:
    """The profile in a name such as `NVIDIA-H200-MIG-1g.35gb`."""
    return Profile(int(match[1]), int(match[2])) if (match := _PROFILE.search(text)) else None


def count_instances_per_gpu(model_name: str, profile: Profile) -> int | None:
    """None if `model_name` does not determine the answer."""
    name = f"-{_PROFILE.sub('', model_name.lower()).replace('_', '-')}-"
    model = next((model for key, model in _MODELS.items() if f"-{key}-" in name), _Model(None))
    # The size in a GH200's name is the memory of its CPU.
    memory = None if "-gh200-" in name else _MEMORY_IN_NAME.search(name)
    memory_gb = int(memory[1]) if memory else model.memory_gb
    if memory_gb is None:
        return None
    # Profile names round their share of the memory, in either direction.
    return max(1, min(model.compute_slices // profile.compute_slices, round(memory_gb / profile.memory_gb)))
