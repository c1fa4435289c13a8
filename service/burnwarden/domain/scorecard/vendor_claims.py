"""A node's evidence for a vendor claim: its downtime, hardware identifiers, XIDs and repair attempts."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from burnwarden.domain.scorecard.episodes import Period, compute_overlap, merge_periods
from burnwarden.domain.units import HOUR
from burnwarden.domain.xids import find_xid

_SERIAL_LABELS = frozenset(("DCGM_FI_DEV_SERIAL", "serial", "serial_number", "gpu_serial", "product_serial"))
_UUID_LABELS = frozenset(("UUID", "uuid", "gpu_uuid"))


class RepairAttempt(Struct, frozen=True, gc=False):
    incident: int
    task: str
    started_at: datetime
    outcome: Annotated[str | None, Meta(description="Null while the task is running.")]


class NodeClaim(Struct, frozen=True, kw_only=True):
    node: str
    pool: str
    gpus: int
    downtime_hours: Annotated[float, Meta(description="Faulty or cordoned for a fault, within the period.")]
    downtime_gpu_hours: float
    fault_hours: float
    cordoned_hours: float
    causes: list[str]
    serial_numbers: list[str]
    gpu_uuids: list[str]
    xids: list[str]
    incidents: list[int]
    repair_attempts: list[RepairAttempt]


class VendorClaim(Struct, frozen=True):
    since: datetime
    until: datetime
    nodes: Annotated[list[NodeClaim], Meta(description="Each node with downtime or a fault, by name.")]


class NodeEvidence(Struct):
    """Accumulates the history of one node."""

    pool: str
    gpus: int
    faults: list[Period] = []
    cordons: list[Period] = []
    causes: set[str] = set()
    incident_ids: set[int] = set()
    serial_numbers: set[str] = set()
    gpu_uuids: set[str] = set()
    xids: set[str] = set()
    repair_attempts: list[RepairAttempt] = []

    def add_alert(self, labels: Mapping[str, str]) -> None:
        self.serial_numbers.update(labels[name] for name in _SERIAL_LABELS if labels.get(name))
        self.gpu_uuids.update(labels[name] for name in _UUID_LABELS if labels.get(name))
        if xid := find_xid(labels):
            self.xids.add(xid)

    def build_claim(self, node: str, since: float, until: float) -> NodeClaim:
        def sum_hours(periods: Iterable[Period]) -> float:
            return sum(compute_overlap(*period, since, until) for period in merge_periods(periods)) / HOUR

        downtime_hours = sum_hours(self.faults + self.cordons)
        return NodeClaim(
            node=node,
            pool=self.pool,
            gpus=self.gpus,
            downtime_hours=downtime_hours,
            downtime_gpu_hours=downtime_hours * self.gpus,
            fault_hours=sum_hours(self.faults),
            cordoned_hours=sum_hours(self.cordons),
            causes=sorted(self.causes),
            serial_numbers=sorted(self.serial_numbers),
            gpu_uuids=sorted(self.gpu_uuids),
            xids=sorted(self.xids, key=lambda xid: (len(xid), xid)),
            incidents=sorted(self.incident_ids),
            repair_attempts=self.repair_attempts,
        )
