"""The simulated fleet: its racks, fault types and job slots."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from burnwarden.domain.alerts import Alert, compute_fingerprint
from burnwarden.domain.drills.canaries import CANARY
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.policy import Nodes
from burnwarden.domain.units import HOUR

RACKS, RACK_SIZE, GPUS = 16, 16, 8  # a node has a fabric link for each GPU
SIZE = RACKS * RACK_SIZE
POOLS = ("NVIDIA-H100-80GB-HBM3", "NVIDIA-H200")


def list_rack_nodes(rack_number: int) -> list[str]:
    return [f"sim-r{rack_number:02}-n{index:02}" for index in range(1, RACK_SIZE + 1)]


NAMES = [name for rack_number in range(1, RACKS + 1) for name in list_rack_nodes(rack_number)]
CANARIES = list_rack_nodes(16)[-2:]
# Nodes that the scenario uses. They get no random faults.
HOT, FAILING_RACK, LEMON, REPAIRED = list_rack_nodes(12)[4], 11, list_rack_nodes(14)[8], list_rack_nodes(6)[2]


def build_nodes() -> list[Node]:
    labels = Nodes()
    return [
        Node(
            name=name,
            uid=f"uid-{name}",
            gpus=GPUS,
            allocatable_gpus=GPUS,
            labels={
                labels.domain_label: f"rack-{rack_number:02}",
                labels.pool_label: POOLS[rack_number <= 4],
                **(CANARY if name in CANARIES else {}),
            },
        )
        for rack_number in range(1, RACKS + 1)
        for name in list_rack_nodes(rack_number)
    ]


class FaultType(NamedTuple):
    labels: Mapping[str, str]
    summary: str
    kills_jobs: bool = False


def _define_fault_type(alert: str, summary: str, *, kills_jobs: bool = False, **labels: str) -> FaultType:
    return FaultType({"alertname": alert, "severity": "critical", **labels}, summary, kills_jobs)


HEAT = _define_fault_type("GpuThermalHeadroomCritical", "GPU {gpu} on {node} is at 91 °C")
OFF_THE_BUS = _define_fault_type(
    "GpuXidFatal", "GPU {gpu} on {node} reported XID 79", kills_jobs=True, xid="79"
)
STUCK = _define_fault_type("GpuXidFatal", "GPU {gpu} on {node} reported XID 119", kills_jobs=True, xid="119")
ECC = _define_fault_type(
    "GpuUncorrectableEcc", "GPU {gpu} on {node} had an uncorrectable memory error", kills_jobs=True
)
REMAP = _define_fault_type("GpuRowRemapFailure", "GPU {gpu} on {node} failed to remap a memory row")
NVLINK = _define_fault_type("GpuNvlinkErrors", "GPU {gpu} on {node} has a failing NVLink")
DOWN = _define_fault_type("GpuNodeNotReady", "{node} is not ready", kills_jobs=True)
LINK = _define_fault_type(
    "InfinibandLinkDown", "mlx5_0 port 1 on {node} is down", kills_jobs=True, device="mlx5_0", port="1"
)


@dataclass
class Fault:
    node: str
    fault_type: FaultType
    starts_at: float
    ends_at: float | None = None
    gpu: int = 3
    links: int = 1  # the number of fabric links that a link fault takes down

    @property
    def alert(self) -> Alert:
        labels = {**self.fault_type.labels, "node": self.node}
        if "{gpu}" in self.fault_type.summary:
            labels["gpu"] = str(self.gpu)
        summary = self.fault_type.summary.format(gpu=self.gpu, node=self.node)
        return build_alert(labels, summary, self.starts_at, self.ends_at)


def build_alert(
    labels: dict[str, str], summary: str, starts_at: float, ends_at: float | None = None
) -> Alert:
    return Alert(
        fingerprint=compute_fingerprint(labels),
        labels=labels,
        annotations={"summary": summary},
        starts_at=starts_at,
        ends_at=ends_at,
    )


class Slot(NamedTuple):
    """A fixed set of nodes that runs one job after another."""

    project: str
    nodes: list[str]
    mean_job_hours: float
    requeues: bool  # whether a job restarts from its checkpoint after a fault

    @property
    def mean_job_seconds(self) -> float:
        return self.mean_job_hours * HOUR


def build_slots() -> list[Slot]:
    def split_racks(racks: range, size: int) -> list[list[str]]:
        names = [name for rack_number in racks for name in list_rack_nodes(rack_number)]
        return list(map(list, batched(names, size, strict=False)))

    return [
        *(Slot("pretrain/llm-400b", names, 120, True) for names in split_racks(range(1, 5), 64)),
        *(Slot("pretrain/moe-70b", names, 60, True) for names in split_racks(range(5, 9), 32)),
        *(Slot("vision/video-gen", names, 30, True) for names in split_racks(range(9, 11), 16)),
        *(Slot("research/ablation", names, 10, False) for names in split_racks(range(11, 12), 2)),
        *(Slot("tuning/finetune", names, 12, False) for names in split_racks(range(12, 17), 4)),
    ]
