"""Fail the actions of queues that have no worker, because their destination or cluster was removed."""

import time

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.units import HOUR, MINUTE
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.store import outbox
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork
from burnwarden.workflows.notifications.failures import report_removal
from burnwarden.workflows.outbox.dispatcher import OutboxDispatcher

# During a rolling upgrade, an older replica does not know the queue of a new destination.
_GRACE_PERIOD_SECONDS = HOUR


class OrphanedActionCleaner:
    def __init__(self, incident_service: IncidentService, dispatcher: OutboxDispatcher) -> None:
        self._incident_service = incident_service
        self._dispatcher = dispatcher

    def start(self, scheduler: Scheduler) -> None:
        scheduler.schedule_periodic(
            "lanes", MINUTE, lambda: self._incident_service.run_in_transaction(self._fail_orphaned_actions)
        )

    async def _fail_orphaned_actions(self, unit_of_work: UnitOfWork) -> None:
        now = time.time()
        counts_by_queue = await outbox.abandon_other_queues(
            unit_of_work.connection, self._dispatcher.served_queues, now - _GRACE_PERIOD_SECONDS, now
        )
        prefix = outbox.get_destination_queue("")
        for queue in [queue for queue in counts_by_queue if queue.startswith(prefix)]:
            del counts_by_queue[queue]
            await report_removal(unit_of_work, queue.removeprefix(prefix))
        if counts_by_queue:
            event = SystemIncidentRaised(
                title="Actions failed because their cluster or Prometheus is not configured",
                detail=f"{counts_by_queue.total()} failed. `burnwarden actions --state failed` lists them.",
                channel="ticket",
            )
            await unit_of_work.apply_to_subjects({Subject(IncidentKind.SYSTEM, "abandoned"): [event]})
