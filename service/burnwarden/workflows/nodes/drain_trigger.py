"""Checks a drain as soon as a workload on its node changes, without waiting for the drain's next poll."""

import asyncio
import time

from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.units import MINUTE
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import outbox
from burnwarden.store.database import Connection, Database

# A drain that is being checked cannot be rescheduled, and that check may still have seen the workload.
_REPEAT_DELAY_SECONDS = 0.5


class DrainTrigger:
    def __init__(self, db: Database, fleet: Fleet) -> None:
        self._db = db
        self._fleet = fleet
        self._new_incident_ids: set[int] = set()
        self._wakeup = asyncio.Event()

    def start(self, supervisor: TaskSupervisor) -> None:
        self._wakeup = supervisor.run_on_wakeup("drain trigger", self._process_changes, poll_seconds=MINUTE)

    def enqueue_node(self, name: str) -> None:
        if (node := self._fleet.nodes.get(name)) and node.owner is not None:
            self._new_incident_ids.add(node.owner)
            self._wakeup.set()

    async def _process_changes(self) -> None:
        previous_ids: set[int] = set()
        while incident_ids := previous_ids | self._new_incident_ids:
            previous_ids, self._new_incident_ids = self._new_incident_ids, set()
            await self._reschedule_drains(incident_ids)
            await asyncio.sleep(_REPEAT_DELAY_SECONDS)

    async def _reschedule_drains(self, incident_ids: set[int]) -> None:
        async def reschedule_and_notify(connection: Connection) -> None:
            await outbox.reschedule_now(connection, incident_ids, time.time(), [outbox.DRAIN])
            self._db.notify(connection, outbox.DRAIN)

        await self._db.write(reschedule_and_notify)
