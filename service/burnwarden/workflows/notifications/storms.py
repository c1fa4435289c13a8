"""Stores the plan for a destination's new actions: each is sent, skipped or aggregated into a storm."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from burnwarden.domain.notifications import planning
from burnwarden.domain.notifications.planning import QueuedAction
from burnwarden.domain.notifications.storms import StormWindow
from burnwarden.domain.policy import Route
from burnwarden.store import deliveries, dialect, outbox
from burnwarden.store.named_documents import NamedDocument
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

BATCH_SIZE = 2000


class PartitionCounts(NamedTuple):
    total: int = 0
    aggregated: int = 0


async def partition_notifications(
    unit_of_work: UnitOfWork, route: Route, queues: Sequence[str]
) -> PartitionCounts:
    """`queues` are the destination's queues, under its current and previous names."""
    connection, queue = unit_of_work.connection, outbox.get_destination_queue(route.name)
    await dialect.acquire_lock(connection, queue)
    if not (rows := await outbox.list_unpartitioned(connection, queue, BATCH_SIZE)):
        return PartitionCounts()
    records = await deliveries.load_records(connection, queues, {row.incident_id for row in rows})
    queued_actions = [QueuedAction(row.id, row.incident_id, row.created_at, row.action) for row in rows]
    documents = {
        channel: NamedDocument(f"storms/{route.name}/{channel}", StormWindow)
        for channel in planning.list_storm_channels(queued_actions, records, route)
    }
    windows = {channel: await document.read(connection) for channel, document in documents.items()}
    plan = planning.plan_notifications(queued_actions, records, route, windows, unit_of_work.context)
    for channel, document in documents.items():
        await document.write(connection, windows[channel])
    for storm in plan.storms:
        await _aggregate_storm(unit_of_work, storm)
    await deliveries.save_records(
        connection,
        [deliveries.DeliveryRecord(incident_id, queue, topic) for incident_id, topic in plan.new_keys],
    )
    await outbox.set_state(connection, _list_ids(plan.to_send), "pending")
    now = unit_of_work.context.now
    for skipped, reason in (
        (plan.unmatched, planning.UNMATCHED_REASON),
        (plan.duplicates, planning.DUPLICATE_REASON),
    ):
        await outbox.set_state(connection, _list_ids(skipped), "skipped", now=now, result=reason)
    return PartitionCounts(len(rows), sum(len(storm.members) for storm in plan.storms))


async def _aggregate_storm(unit_of_work: UnitOfWork, storm: planning.StormPlan) -> None:
    decisions = await unit_of_work.apply_to_subjects({storm.subject: [storm.report]})
    storm_id = decisions[-1].incident.id
    await outbox.set_state(
        unit_of_work.connection,
        _list_ids(storm.members),
        "folded",
        now=unit_of_work.context.now,
        result=f"listed in incident {storm_id}",
        folded_into=storm_id,
    )


def _list_ids(queued_actions: Iterable[QueuedAction]) -> list[int]:
    return [queued.id for queued in queued_actions]
