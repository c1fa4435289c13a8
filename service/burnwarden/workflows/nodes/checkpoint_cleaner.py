"""Removes a checkpoint request from its job once no drain waits for it, however the drains ended."""

from functools import partial

import structlog

from burnwarden.connectors.checkpoints import CheckpointConnector
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.incidents.checkpoints import get_wait_start
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import checkpoints, incidents
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

log = structlog.get_logger()
_POLL_SECONDS = 2.0


class CheckpointRequestCleaner:
    """Safe to run on every replica. A drain publishes its request again if it was removed concurrently."""

    def __init__(
        self, db: Database, connector: CheckpointConnector, context_provider: DecisionContextProvider
    ) -> None:
        self._db = db
        self._connector = connector
        self._context_provider = context_provider

    def start(self, supervisor: TaskSupervisor) -> None:
        supervisor.run_on_wakeup("checkpoint requests", self.clear_requests, poll_seconds=_POLL_SECONDS)

    async def clear_requests(self) -> None:
        if self._context_provider.settings.dry_run:
            return
        await self._delete_ended_waits()
        async with self._db.read() as connection:
            requests = await checkpoints.list_abandoned_requests(connection)
        for job_id, requested_at in requests:
            try:
                await self._connector.clear_request(job_id)
            except ConnectorError as error:
                log.warning("cannot clear a checkpoint request", job=job_id, error=str(error))
            else:
                await self._db.write(partial(_reset_request, job_id=job_id, requested_at=requested_at))

    async def _delete_ended_waits(self) -> None:
        async with self._db.read() as connection:
            incident_ids = await checkpoints.list_waiting_incident_ids(connection)
            loaded_by_id = await incidents.load_by_id(connection, incident_ids)
        for incident_id in incident_ids:
            if (loaded := loaded_by_id.get(incident_id)) is None or get_wait_start(loaded.incident) is None:
                await self._db.write(partial(checkpoints.delete_waits, incident_id=incident_id))


async def _reset_request(connection: Connection, job_id: str, requested_at: float) -> None:
    state = await checkpoints.lock_state(connection, job_id)
    if state.requested_at == requested_at:
        state.requested_at, state.is_signalled = None, False
        await checkpoints.save_state(connection, state)
