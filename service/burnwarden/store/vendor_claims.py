"""Loads the evidence for a vendor claim. Drills, dry runs and planned work are excluded."""

from collections.abc import Collection
from itertools import batched
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Table, exists, func, select

from burnwarden.domain.repairs.model import RepairOrigin, RepairStage
from burnwarden.domain.scorecard.fleet import PLANNED
from burnwarden.domain.scorecard.vendor_claims import NodeEvidence, RepairAttempt
from burnwarden.domain.units import to_datetime
from burnwarden.store import dialect
from burnwarden.store.database import Connection
from burnwarden.store.scorecard import IS_REAL_OUTAGE, build_overlap_filter, build_pool_filter
from burnwarden.store.tables import faults, incidents, outages
from burnwarden.store.task_tables import tasks
from burnwarden.store.undecodable import RowKey, record_row

_BATCH_SIZE = 1000


class _Alert(Struct, gc=False):
    labels: dict[str, str]
    drill: str = ""


class _IncidentAlerts(Struct, gc=False):
    """The part of an incident document that exports need. It decodes faster than the whole."""

    alerts: dict[str, _Alert] = {}


_decode_alerts = msgspec.json.Decoder(_IncidentAlerts).decode


async def list_alert_labels(
    connection: Connection, incident_ids: Collection[int]
) -> dict[int, list[dict[str, str]]]:
    """Return the labels of each incident's real alerts. A missing or undecodable incident is omitted."""
    c, labels_by_id = incidents.c, {}
    query = select(c.id, c.state).where(dialect.build_in_clause(connection, c.id, incident_ids))
    for incident_id, state in (await connection.execute(query)).all():
        try:
            alerts = _decode_alerts(state).alerts.values()
        except msgspec.DecodeError, UnicodeDecodeError:
            record_row(RowKey(incidents.name, str(incident_id)))
        else:
            labels_by_id[incident_id] = [alert.labels for alert in alerts if not alert.drill]
    return labels_by_id


async def load_evidence(
    connection: Connection, since: float, until: float, *, node: str | None, pool: str | None
) -> dict[str, NodeEvidence]:
    """Return the evidence of each node that was faulty, or cordoned for a fault, in the period."""
    evidence_by_node: dict[str, NodeEvidence] = {}
    evidence_by_incident_id: dict[int, NodeEvidence] = {}
    o = outages.c
    is_for_fault = (
        *IS_REAL_OUTAGE,
        o.cause.not_in((PLANNED, RepairOrigin.ROLLOUT.value, "manual")),
        exists().where(faults.c.incident_id == o.incident_id),
    )
    sources: list[tuple[Table, tuple[Any, ...]]] = [(faults, ()), (outages, is_for_fault)]
    for table, conditions in sources:
        c = table.c
        query = select(
            c.node, c.pool, c.gpus, c.incident_id, c.cause, c.started_at, func.coalesce(c.ended_at, until)
        ).where(*conditions, *build_overlap_filter(table, since, until), *build_pool_filter(table, pool))
        rows = await connection.execute(query if node is None else query.where(c.node == node))
        for name, node_pool, gpus, incident_id, cause, start, end in rows.all():
            if (evidence := evidence_by_node.get(name)) is None:
                evidence = evidence_by_node[name] = NodeEvidence(node_pool, gpus)
            (evidence.faults if table is faults else evidence.cordons).append((start, end))
            evidence.causes.add(cause)
            evidence.incident_ids.add(incident_id)
            evidence_by_incident_id[incident_id] = evidence

    for incident_ids in batched(sorted(evidence_by_incident_id), _BATCH_SIZE, strict=False):
        for incident_id, label_sets in (await list_alert_labels(connection, incident_ids)).items():
            for labels in label_sets:
                evidence_by_incident_id[incident_id].add_alert(labels)

    t = tasks.c
    attempts = select(t.incident_id, t.task, t.started_at, t.outcome).where(
        t.stage == RepairStage.REPAIR.value,
        t.origin.in_((RepairOrigin.FAULT.value, RepairOrigin.OPERATOR.value)),
        t.started_at >= since,
        t.started_at < until,
        *(() if node is None else (t.node == node,)),
    )
    for incident_id, task, started_at, outcome in (await connection.execute(attempts.order_by(t.id))).all():
        if evidence := evidence_by_incident_id.get(incident_id):
            evidence.repair_attempts.append(
                RepairAttempt(incident_id, task, to_datetime(started_at), outcome)
            )
    return evidence_by_node
