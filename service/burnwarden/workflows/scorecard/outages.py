"""Each period in which a node was faulty or out of service, with its alerts as evidence for a vendor."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from burnwarden.domain.incidents import alert_state
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.scorecard import episodes
from burnwarden.domain.units import HOUR, to_datetime
from burnwarden.simulation.replay.history import FaultSpan
from burnwarden.store import history, incidents
from burnwarden.store.database import Database
from burnwarden.store.scorecard import Downtime
from burnwarden.workflows.queries.actions import to_optional_datetime

_BATCH_SIZE = 200


class NodeOutage(Struct, kw_only=True):
    node: str
    pool: str
    gpus: int
    incident: int
    cause: str
    fault_at: datetime
    fault_ended_at: datetime | None
    cordoned_at: Annotated[datetime | None, Meta(description="Null if the node was never taken out.")]
    returned_at: datetime | None
    fault_hours: Annotated[float | None, Meta(description="The whole of it, not cut to the period.")]
    out_hours: float
    out_gpu_hours: float
    overruled_by: str
    alerts: Annotated[list[str], Meta(description="Each with its GPU, UUID and XID, where it has them.")]


Batches = AsyncIterator[list[NodeOutage]]


async def iter_outage_batches(db: Database, downtimes: Sequence[Downtime], now: float) -> Batches:
    """Yield batches of whole nodes. A large fleet's year at once would exhaust memory and delay cordons."""
    batch: list[Downtime] = []
    for downtime in downtimes:
        if len(batch) >= _BATCH_SIZE and downtime.node != batch[-1].node:
            yield await _load_outages(db, batch, now)
            batch = []
        batch.append(downtime)
    if batch:
        yield await _load_outages(db, batch, now)


async def _load_outages(db: Database, batch: Sequence[Downtime], now: float) -> list[NodeOutage]:
    incident_ids = {downtime.incident for downtime in batch}
    async with db.read() as connection:
        loaded_by_id = await incidents.load_by_id(connection, incident_ids)
        incidents_by_id = {key: loaded.incident for key, loaded in loaded_by_id.items()}
        spans = await history.list_fault_spans(connection, incident_ids)
    return [
        _build_outage(downtime, incidents_by_id.get(downtime.incident), spans[downtime.incident], now)
        for downtime in batch
    ]


def _compute_fault_hours(downtime: Downtime, spans: Sequence[FaultSpan], now: float) -> float | None:
    """Sum the fault spans. One cordon can cover several, and the time between them is not counted."""
    if not spans:
        return None  # a manual cordon
    fault_episodes = episodes.merge_episodes((downtime.node, start, end or now) for _, start, end in spans)
    return episodes.sum_seconds(fault_episodes, downtime.fault_at, downtime.fault_ended_at or now) / HOUR


def _build_outage(
    downtime: Downtime, incident: Incident | None, spans: Sequence[FaultSpan], now: float
) -> NodeOutage:
    out_hours = ((downtime.returned_at or now) - downtime.cordoned_at) / HOUR if downtime.cordoned_at else 0
    alerts = incident.alerts.values() if incident else ()
    return NodeOutage(
        node=downtime.node,
        pool=downtime.pool,
        gpus=downtime.gpus,
        incident=downtime.incident,
        cause=downtime.cause,
        fault_at=to_datetime(downtime.fault_at),
        fault_ended_at=to_optional_datetime(downtime.fault_ended_at),
        cordoned_at=to_optional_datetime(downtime.cordoned_at),
        returned_at=to_optional_datetime(downtime.returned_at),
        fault_hours=_compute_fault_hours(downtime, spans, now),
        out_hours=out_hours,
        out_gpu_hours=out_hours * downtime.gpus,
        overruled_by=downtime.overruled_by,
        alerts=sorted({alert_state.describe_alert(alert) for alert in alerts if not alert.drill}),
    )
