"""Update the aggregate incidents (group, blocked and storm) from the state of their members."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial

from burnwarden.domain.incidents.aggregate_updates import plan_aggregate_updates
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.releases import delays_group, is_ready
from burnwarden.domain.incidents.system_incidents import is_member_count_due
from burnwarden.domain.units import HOUR
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import incidents
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import GROUPS_CHANNEL, UnitOfWork

_THROTTLE_SECONDS = 0.1  # each pass reads every member, so a burst of ready nodes shares one


class AggregateUpdater:
    def __init__(self, db: Database, incident_service: IncidentService) -> None:
        self._db = db
        self._incident_service = incident_service

    def start(self, supervisor: TaskSupervisor, scheduler: Scheduler) -> None:
        scheduler.schedule_periodic("umbrellas", 2, self._update_aggregates)
        supervisor.run_on_wakeup(
            "group releases", self._release_groups, channels=[GROUPS_CHANNEL], poll_seconds=HOUR
        )

    async def _release_groups(self) -> None:
        await self._update_aggregates()
        await asyncio.sleep(_THROTTLE_SECONDS)

    async def _update_aggregates(self) -> None:
        """A group that still waits for a member needs no transaction, which is the usual case."""
        async with self._db.read() as connection:
            aggregates, now = await incidents.list_open_aggregates(connection), time.time()
            members_by_group_id = await incidents.load_group_members(
                connection, [aggregate.id for aggregate in aggregates if aggregate.kind == IncidentKind.GROUP]
            )
            aggregate_ids = [
                aggregate.id
                for aggregate in aggregates
                if is_member_count_due(aggregate, now)
                or _may_release_or_close(members_by_group_id.get(aggregate.id, ()))
            ]
        for aggregate_id in aggregate_ids:
            await self._incident_service.run_in_transaction(partial(_update_aggregate, aggregate_id))


def _may_release_or_close(members: Iterable[Incident]) -> bool:
    """Consumes `members` only up to the first one that delays the group."""
    ready_flags = []
    for member in members:
        if delays_group(member):
            return False
        ready_flags.append(is_ready(member))
    return any(ready_flags) or not ready_flags


async def _update_aggregate(aggregate_id: int, unit_of_work: UnitOfWork) -> None:
    # A transaction that adds a member takes the same lock, so the members cannot change meanwhile.
    (aggregate,) = await unit_of_work.lock_incidents([aggregate_id])
    connection, now = unit_of_work.connection, unit_of_work.context.now
    members = await incidents.list_members(
        connection, aggregate, None if aggregate.kind == IncidentKind.GROUP else 1
    )
    member_count = len(members)
    if members and is_member_count_due(aggregate, now):
        member_count = await incidents.count_members(connection, aggregate)
    await unit_of_work.apply_to_incidents(plan_aggregate_updates(aggregate, members, member_count, now))
