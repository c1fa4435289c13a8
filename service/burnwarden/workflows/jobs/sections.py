"""The page and ticket sections that list job runs."""

import time
from collections import defaultdict
from functools import partial

from burnwarden.domain.filters import RunFilter
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.jobs.runs import Run
from burnwarden.domain.notifications.model import Section
from burnwarden.domain.units import DAY, format_duration, format_timestamp
from burnwarden.store import jobs
from burnwarden.store.database import Database
from burnwarden.workflows.notifications.builder import truncate_lines
from burnwarden.workflows.notifications.sections import SectionProvider

_LOOKBACK_SECONDS = DAY
_MAX_RUNS_READ = 2000
_MAX_LINES = 50


def list_job_section_providers(db: Database) -> list[SectionProvider]:
    return [
        SectionProvider("infra_failures", partial(build_infra_failures_section, db)),
        SectionProvider("suspect_jobs", partial(build_ended_jobs_section, db)),
    ]


async def build_infra_failures_section(db: Database, _: Incident) -> Section:
    """List the nodes that caused the latest infra failures, by descending failure count."""
    run_filter = RunFilter(cause="infra", since=time.time() - _LOOKBACK_SECONDS)
    async with db.read() as connection:
        runs = await jobs.list_runs(connection, run_filter, _MAX_RUNS_READ)
        total = await jobs.count_runs(connection, run_filter)
    runs_by_node: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        for node in run.verdict.nodes or ["No specific node"]:
            runs_by_node[node].append(run)
    lines = [
        f"{node}: {len(node_runs)}, most recently {node_runs[0].ending.job}. {node_runs[0].verdict.evidence}"
        for node, node_runs in sorted(runs_by_node.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
    heading = f"Nodes that caused the {total} infra failures of the last {format_duration(_LOOKBACK_SECONDS)}"
    return Section(heading, truncate_lines(lines, _MAX_LINES) or ["No infra failure is recorded"])


async def build_ended_jobs_section(db: Database, incident: Incident) -> Section | None:
    """Corruption is detected long after it starts, so jobs that have left the node are suspect too."""
    fault_start = min((alert.starts_at for alert in incident.alerts.values()), default=incident.opened_at)
    since = fault_start - _LOOKBACK_SECONDS
    run_filter = RunFilter(node=incident.subject, since=since)
    async with db.read() as connection:
        runs = await jobs.list_runs(connection, run_filter, _MAX_LINES)
        total = await jobs.count_runs(connection, run_filter)
    lines = [
        f"{termination.job} ({termination.gpus} GPUs), from {format_timestamp(termination.started_at)} "
        f"until {format_timestamp(termination.ended_at)}: {termination.outcome}"
        for termination in (run.ending for run in runs)
    ]
    heading = f"Also suspect: jobs that ended on it since {format_timestamp(since)}"
    return Section(heading, truncate_lines(lines, _MAX_LINES, total)) if runs else None
