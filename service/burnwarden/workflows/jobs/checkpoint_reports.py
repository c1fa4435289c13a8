"""Stores the checkpoints that jobs report, and wakes the drains that wait for them."""

import time
from typing import NamedTuple

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.checkpoints import Confirmation, get_wait_start
from burnwarden.store import checkpoints, incidents, outbox
from burnwarden.store.database import Connection, Database


class RecordedCheckpoint(NamedTuple):
    completed_at: float
    waiting_nodes: list[str]


async def record_checkpoint(
    db: Database, job_id: str, actor: str, completed_at: float | None = None
) -> RecordedCheckpoint:
    """`completed_at` defaults to the current time, and is never later than that."""
    now = time.time()
    completed_at = now if completed_at is None else min(completed_at, now)

    async def write_confirmation(connection: Connection) -> RecordedCheckpoint:
        await _reject_suspect_job(connection, job_id)
        state = await checkpoints.lock_state(connection, job_id)
        state.add_confirmation(Confirmation(completed_at, completed_at, actor))
        await checkpoints.save_state(connection, state)
        if incident_ids := await checkpoints.list_waiting_incident_ids(connection, job_id):
            await outbox.reschedule_now(connection, incident_ids, now)
            db.notify(connection, outbox.DRAIN)
        waiting = (
            loaded.incident for loaded in (await incidents.load_by_id(connection, incident_ids)).values()
        )
        return RecordedCheckpoint(
            completed_at, sorted(incident.subject for incident in waiting if get_wait_start(incident))
        )

    return await db.write(write_confirmation)


async def _reject_suspect_job(connection: Connection, job_id: str) -> None:
    """This informs the caller. A drain checks all nodes of the job again before it uses a checkpoint."""
    for incident in await checkpoints.list_corruption_incidents(connection):
        drain = incident.cordon.drain if incident.cordon else None
        if drain and any(workload.job_id == job_id for workload in drain.workloads):
            raise RejectedError(
                f"the checkpoint of {job_id} was not accepted: the job runs on {incident.subject}, which is "
                f"suspected of silent corruption (incident {incident.id}); keep its earlier checkpoints"
            )
