"""Records the training time that an eviction discards, for the scorecard and for job attribution."""

from collections.abc import Iterable
from operator import attrgetter

from burnwarden.domain.incidents.checkpoints import compute_lost_seconds
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.nodes.fleet import Workload
from burnwarden.store import checkpoints
from burnwarden.store.database import Connection


async def record_evictions(
    connection: Connection,
    incident: Incident,
    workloads: Iterable[Workload],
    *,
    evicted_at: float,
    assumed_lost_seconds: float,
    is_after_checkpoint: bool,
) -> None:
    assert incident.cordon is not None
    assert incident.node is not None
    evictions = []
    for workload in sorted(workloads, key=attrgetter("job_id")):
        if not (workload.gpus and workload.batch) and not is_after_checkpoint:
            continue  # a service has no training progress to lose
        state = await checkpoints.lock_state(connection, workload.job_id)
        eviction = checkpoints.Eviction(
            job=workload.job_id,
            node=incident.subject,
            pool=incident.node.pool,
            incident_id=incident.id,
            cause=incident.cordon.cause,
            gpus=workload.gpus,
            evicted_at=evicted_at,
            lost_seconds=compute_lost_seconds(workload, state, evicted_at, assumed_lost_seconds),
            is_after_checkpoint=is_after_checkpoint,
        )
        evictions.append(eviction)
        state.evicted_at = max(evicted_at, state.evicted_at or 0)
        await checkpoints.save_state(connection, state)
    await checkpoints.add_evictions(connection, evictions)
