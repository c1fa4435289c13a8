"""The `nodes_out` and `suspect_jobs` sections that a step can include."""

from functools import partial

from burnwarden.connectors.backend import Backend
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.notifications.model import Section
from burnwarden.domain.units import format_timestamp
from burnwarden.workflows.notifications.builder import MAX_LISTED_ITEMS, truncate_lines
from burnwarden.workflows.notifications.sections import SectionProvider


def list_node_section_providers(backend: Backend | None) -> list[SectionProvider]:
    if backend is None:
        return []
    return [
        SectionProvider("nodes_out", partial(_list_nodes_out, backend)),
        SectionProvider("suspect_jobs", partial(_list_suspect_jobs, backend)),
    ]


async def _list_nodes_out(backend: Backend, _: Incident) -> Section:
    fleet, lines = backend.fleet, []
    for node in (fleet.nodes[name] for name in sorted(fleet.out)):
        actor = "Burnwarden" if node.owner is not None else node.cordoned_by or "someone else"
        state = f"cordoned by {actor}" if node.cordoned else "not ready"
        lines.append(f"{node.name}: {state}{f' ({node.reason})' if node.reason else ''}")
    heading = f"{len(lines)} of {len(fleet.eligible)} GPU nodes are out"
    return Section(heading, truncate_lines(lines, MAX_LISTED_ITEMS) or ["None"])


async def _list_suspect_jobs(backend: Backend, incident: Incident) -> Section | None:
    if (node := backend.fleet.nodes.get(incident.subject)) is None:
        return None
    workloads = await backend.list_workloads(node)
    fault_started_at = min(
        (alert.starts_at for alert in incident.alerts.values()), default=incident.opened_at
    )
    # Corruption is detected long after it starts, so all of a job's time on the node is suspect.
    since = min([fault_started_at, *(workload.started_at for workload in workloads if workload.started_at)])
    lines = [
        f"{workload}, running since {format_timestamp(workload.started_at)}"
        if workload.started_at
        else str(workload)
        for workload in workloads
    ]
    heading = f"Suspect from {format_timestamp(since)} until now"
    return Section(heading, truncate_lines(lines, MAX_LISTED_ITEMS) or ["No job is running on it"])
