"""The scorecard: three layers of metrics, compared with the previous period, and the losses by cause."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, structs

from burnwarden.domain.policy import Lemons
from burnwarden.domain.scorecard import workload
from burnwarden.domain.scorecard.episodes import compute_overlap
from burnwarden.domain.scorecard.fleet import PLANNED, FleetRecord, Forecast, OutageRow
from burnwarden.domain.scorecard.metrics import Layer, add_previous_values, clear_values
from burnwarden.domain.scorecard.workload import Work
from burnwarden.domain.units import HOUR, format_timestamp, to_datetime

MAX_LISTED_ENTRIES = 1000


class Remedy(Struct, frozen=True, kw_only=True):
    """What mending a cause would give back. No hour is under two causes."""

    cause: str
    node_gpu_hours: float  # cordoned and empty
    job_gpu_hours: float  # allocated to jobs, but unproductive
    gpu_hours: float
    useful_gpu_hours: float | None  # at the period's MFU, if that is known
    cost: float | None = None  # of the GPU-hours that have a price


class Overruled(Struct, frozen=True, kw_only=True):
    """A cordon that a person lifted while its alerts still fired."""

    node: str
    incident: int
    cause: str
    by: str
    at: datetime


class Lemon(Struct, frozen=True):
    node: str
    episodes: int


class Scorecard(Struct, frozen=True, kw_only=True):
    since: datetime
    until: datetime
    pool: str | None
    pools: list[str]
    workload: Layer
    fleet: Layer
    facility: Layer
    causes: list[Remedy]
    overruled: list[Overruled]
    overruled_total: int
    lemons: list[Lemon]
    cost: Layer | None = None  # None unless a price is configured
    currency: str | None = None

    @property
    def layers(self) -> dict[str, Layer]:
        layers = {"workload": self.workload, "fleet": self.fleet, "facility": self.facility}
        return layers | {"cost": self.cost} if self.cost else layers


def build_scorecard(
    since: float,
    until: float,
    *,
    pool: str | None,
    pools: list[str],
    work: Work,
    work_before: Work,
    record: FleetRecord,
    lemons: Lemons,
    job: Forecast,
    facility: Layer,
) -> Scorecard:
    fleet_before = record.compute_metrics(2 * since - until, since, lemons, job)
    overruled = [
        Overruled(
            node=outage.node,
            incident=outage.incident,
            cause=outage.cause,
            by=outage.overruled_by,
            at=to_datetime(outage.ended_at),
        )
        for outage in record.outages
        if outage.overruled_by and outage.ended_at and since <= outage.ended_at < until
    ]
    lemon_counts = sorted(
        record.find_lemons(lemons, since, until).items(), key=lambda item: (-item[1], item[0])
    )
    return Scorecard(
        since=to_datetime(since),
        until=to_datetime(until),
        pool=pool,
        pools=pools,
        workload=Layer(
            add_previous_values(workload.compute_metrics(work), workload.compute_metrics(work_before)),
            workload.describe_coverage(work),
        ),
        fleet=Layer(
            add_previous_values(record.compute_metrics(since, until, lemons, job), fleet_before),
            record.describe_coverage(since, until),
        ),
        facility=facility,
        causes=compute_recoverable_losses(work, record.outages, since, until),
        overruled=sorted(overruled, key=lambda entry: entry.at, reverse=True)[:MAX_LISTED_ENTRIES],
        overruled_total=len(overruled),
        lemons=[Lemon(*entry) for entry in lemon_counts[:MAX_LISTED_ENTRIES]],
    )


def drop_comparison(card: Scorecard, whole_since: float) -> Scorecard:
    """Clear the previous values, which retention has made incomplete and therefore too favorable."""
    note = (
        f"Retention has deleted the history before {format_timestamp(whole_since)}, "
        "so there is nothing to compare with."
    )

    def clear_previous_values(layer: Layer) -> Layer:
        return Layer(
            add_previous_values(layer.figures, clear_values(layer.figures)), f"{layer.note} {note}".strip()
        )

    return structs.replace(
        card,
        workload=clear_previous_values(card.workload),
        fleet=clear_previous_values(card.fleet),
        cost=clear_previous_values(card.cost) if card.cost else None,
    )


def compute_recoverable_losses(
    work: Work, outages: Sequence[OutageRow], since: float, until: float
) -> list[Remedy]:
    idle: dict[str, float] = defaultdict(float)
    for outage in outages:
        if outage.cause != PLANNED:  # until the node is drained, its time is counted under its jobs
            idle[outage.cause] += outage.gpus * compute_overlap(
                outage.drained_at or outage.started_at, outage.ended_at or until, since, until
            )
    wasted = work.wasted_by_cause
    losses = []
    for cause in idle.keys() | wasted.keys():
        node_hours, job_hours = idle.get(cause, 0) / HOUR, max(wasted.get(cause, 0), 0) / HOUR
        if (hours := node_hours + job_hours) > 1e-6:
            useful = None if work.mfu is None else hours * work.mfu
            losses.append(
                Remedy(
                    cause=cause,
                    node_gpu_hours=node_hours,
                    job_gpu_hours=job_hours,
                    gpu_hours=hours,
                    useful_gpu_hours=useful,
                )
            )
    return sorted(losses, key=lambda loss: (-loss.gpu_hours, loss.cause))
