"""Queries the history for replay: the alerts of a period, and the fleet at its end."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import func, or_, select

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.simulation.replay.history import FaultSpan, to_firing_intervals
from burnwarden.simulation.replay.recording import FiringInterval
from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.incidents import decode_rows
from burnwarden.store.tables import faults, incidents, inventory


class Member(NamedTuple):
    name: str
    gpus: int
    pool: str
    domain: str


async def list_firing_intervals(
    connection: Connection, since: float, until: float, after: int, limit: int
) -> tuple[list[FiringInterval], int | None]:
    """Return the intervals of the next `limit` incidents, and the last id if there may be more."""
    c, f = incidents.c, faults.c
    # An alert that was detected late started before its incident opened.
    began_earlier = c.id.in_(select(f.incident_id).where(f.started_at < until, f.detected_at >= until))
    query = select(c.id, c.state).where(
        c.id > after,
        c.kind.in_((IncidentKind.NODE, IncidentKind.SLO, IncidentKind.ALERT)),
        or_(c.opened_at < until, began_earlier),
        or_(c.closed_at.is_(None), c.closed_at >= since, c.live),
    )
    rows = (await connection.execute(query.order_by(c.id).limit(limit))).all()
    decoded = decode_rows(rows)
    spans = await list_fault_spans(connection, [incident.id for incident in decoded])
    intervals = [
        interval for incident in decoded for interval in to_firing_intervals(incident, spans[incident.id])
    ]
    return intervals, rows[-1].id if len(rows) == limit else None


async def list_fault_spans(connection: Connection, ids: Collection[int]) -> dict[int, list[FaultSpan]]:
    """Return the spans by incident id. An incident without faults maps to an empty list."""
    f, spans = faults.c, defaultdict(list)
    query = select(f.incident_id, f.runbook, f.started_at, f.ended_at)
    for row in await connection.execute(query.where(dialect.build_in_clause(connection, f.incident_id, ids))):
        spans[row.incident_id].append((row.runbook, row.started_at, row.ended_at))
    return spans


async def list_fleet_members(connection: Connection, since: float, until: float) -> list[Member]:
    """Return the nodes present at `until`, and the removed nodes that had a fault in the period."""
    i, f = inventory.c, faults.c
    fault_domains = select(f.node, func.max(f.domain)).where(
        f.started_at < until, func.coalesce(f.ended_at, since) >= since
    )
    domains = dict((await connection.execute(fault_domains.group_by(f.node))).all())
    rows = (await connection.execute(select(i.node, i.gpus, i.pool, i.first_seen_at, i.gone_at))).all()
    # For a period before the inventory began, its first node list is the best estimate.
    reference_time = max([until, min((row.first_seen_at for row in rows), default=0) + 600])
    members = {
        node: Member(node, gpus, pool, domains.get(node, ""))
        for node, gpus, pool, first_seen_at, gone_at in rows
        if node in domains or (first_seen_at <= reference_time and (gone_at is None or gone_at >= until))
    }
    return sorted(members.values())
