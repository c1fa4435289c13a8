"""Collects the checker's input: the observers' records, the tables, and the fakes' requests."""

import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.chaos.repair_checks import RepairObservations
from benchmarks.chaos.repair_scenarios import REPAIR_NODES
from tests.support.waiting import wait_until

# A single statement reads both tables from one snapshot.
_STATE_QUERY = """
SELECT json_build_array('incident', id, convert_from(state, 'UTF8')::json) FROM incidents
UNION ALL
SELECT json_build_array('action', id, json_build_object(
    'incident', incident_id, 'state', state, 'result', result, 'finished_at', finished_at, 'claims', claims,
    'failures', failures, 'folded_into', folded_into, 'action', convert_from(action, 'UTF8')::json
)) FROM actions
"""
_UNFINISHED_QUERY = """
SELECT format('%s: %s %s is %s: %s', subject, a.kind, a.id, a.state, to_json(result))
FROM actions a LEFT JOIN incidents i ON i.id = incident_id WHERE finished_at IS NULL OR a.state = 'failed'
UNION ALL
SELECT format('%s: incident %s is open', subject, id) FROM incidents WHERE closed_at IS NULL
"""


class DeliveredNotification(NamedTuple):
    """A page or ticket that a fake received."""

    kind: str
    incident: int  # the incident id in its text
    key: str
    at: float
    open: bool


@dataclass
class Observations:
    """The service keeps running during collection, so the order matters.

    Acknowledgements are collected before the tables are read, and deliveries and node writes afterwards.
    """

    at: float  # just before the tables were read
    sent: dict
    forwarded: dict
    acknowledged: dict
    rejected: dict
    incidents: dict  # by id, in order
    actions: dict  # each incident's, in order
    notifications: list
    changes: list
    gpu_nodes: set
    foreign: set
    unfinished: list
    stale_command_status: int | None = None
    repairs: RepairObservations | None = None


def collect_observations(harness, unfinished):
    """`unfinished` is the latest result of `list_unfinished_work`."""
    balancer = harness.balancer
    with balancer.lock:
        timestamps = dict(balancer.forwarded), dict(balancer.acknowledged), dict(balancer.rejected)
    timestamp, incidents, actions = time.time(), {}, defaultdict(list)
    for table, row_id, row in sorted(map(json.loads, harness.query(_STATE_QUERY)), key=lambda item: item[1]):
        if table == "incident":
            incidents[row_id] = {"alerts": {}} | row | {"id": row_id}
        else:
            actions[row["incident"]].append({"verb": "raise", "topic": ""} | row.pop("action") | row)
    notifications = [
        *(
            DeliveredNotification("page", _parse_incident_id(p.text), p.key, p.at, p.open)
            for p in harness.pager.pages
        ),
        *(
            DeliveredNotification("ticket", _parse_incident_id(t.text), " ".join(t.labels), t.at, t.open)
            for t in harness.tracker.tickets
        ),
    ]
    nodes = _list_node_changes(harness), set(harness.gpu_nodes), harness.foreign
    return Observations(
        timestamp,
        harness.sent,
        *timestamps,
        incidents,
        dict(actions),
        notifications,
        *nodes,
        unfinished,
        harness.scenarios.stale_command_status,
        RepairObservations(
            list(harness.automation.runs),
            REPAIR_NODES,
            harness.repairs.emptied_at,
            harness.repairs.released_at,
        ),
    )


def _parse_incident_id(text):
    match = re.search(r"Incident (\d+) in Burnwarden", text)
    return int(match[1]) if match else 0


def _list_node_changes(harness):
    """Write a marker and wait for it on the watch, which proves that all earlier writes have arrived."""
    node = harness.kubernetes.patch_node(
        "cpu-0000", {"metadata": {"labels": {"touched": str(time.time_ns())}}}
    )
    revision = int(node["metadata"]["resourceVersion"])
    wait_until(lambda: harness.history.revision >= revision, description="the history of nodes to catch up")
    return list(harness.history.changes)


def list_unfinished_work(harness):
    """List pending work. There must be none once all alerts are resolved and all releases approved."""
    latest = {
        change.node: change for change in _list_node_changes(harness) if change.node not in harness.foreign
    }
    return [
        *harness.query(_UNFINISHED_QUERY),
        *(f"{page.title}: its page is open" for page in harness.pager.open_pages),
        *(
            f"{node}: still cordoned or marked"
            for node, last in latest.items()
            if last.cordoned or last.marks
        ),
    ]
