"""Transitions between dry run and active mode.

A rolling update that changes `dry_run` runs both kinds of replica on one database for a while. As long
as an active replica is alive, a dry-run replica is on standby: it decides on alerts as an active one would,
executes no action and rejects commands. Otherwise it would record the active replica's work as skipped.
"""

import asyncio
import time

from msgspec import Struct, field

from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store.database import Connection, Database
from burnwarden.store.named_documents import NamedDocument
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.intake.send_test_alert import end_dry_run_tests

_HEARTBEAT_INTERVAL_SECONDS = 1.0
_HEARTBEAT_TIMEOUT_SECONDS = 10.0


class ReplicaHeartbeats(Struct, forbid_unknown_fields=True):
    """The time of the latest heartbeat from a replica in each mode."""

    active_at: float = field(name="armed_at", default=0)
    dry_run_at: float = field(name="dry_at", default=0)


_HEARTBEATS = NamedDocument("replicas", ReplicaHeartbeats)


class ReplicaModeMonitor:
    def __init__(
        self, db: Database, incident_service: IncidentService, context_provider: DecisionContextProvider
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider

    async def start(self, supervisor: TaskSupervisor) -> None:
        is_active = not self._context_provider.settings.dry_run
        if self._db.shared:
            heartbeats = await self._update_mode()
            supervisor.run_on_wakeup(
                "replica mode", self._update_mode, poll_seconds=_HEARTBEAT_INTERVAL_SECONDS
            )
            if is_active and _is_recent(heartbeats.dry_run_at):
                await asyncio.sleep(2 * _HEARTBEAT_INTERVAL_SECONDS)  # until those replicas are on standby
        if is_active:
            await end_dry_run_tests(self._incident_service)

    async def _update_mode(self) -> ReplicaHeartbeats:
        heartbeats = await self._db.write(self._write_heartbeat)
        is_dry_run = self._context_provider.settings.dry_run
        self._context_provider.set_standby(is_dry_run and _is_recent(heartbeats.active_at))
        return heartbeats

    async def _write_heartbeat(self, connection: Connection) -> ReplicaHeartbeats:
        heartbeats, now = await _HEARTBEATS.lock(connection), time.time()
        if self._context_provider.settings.dry_run:
            # A heartbeat from before a backward clock step would otherwise stay recent for the whole step.
            heartbeats.active_at, heartbeats.dry_run_at = min(heartbeats.active_at, now), now
        else:
            heartbeats.active_at = now
        await _HEARTBEATS.write(connection, heartbeats)
        return heartbeats


def _is_recent(heartbeat_at: float) -> bool:
    return time.time() - heartbeat_at < _HEARTBEAT_TIMEOUT_SECONDS
