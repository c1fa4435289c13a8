"""Render the first draft of an incident's postmortem: the recorded facts, and sections to fill in."""

import time
from collections.abc import Sequence

from burnwarden.domain.filters import RunFilter
from burnwarden.domain.incidents import alert_state
from burnwarden.domain.incidents.enums import AGGREGATE_KINDS, ActionKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.jobs.runs import Run
from burnwarden.domain.scorecard.fleet import PHASES, OutageRow
from burnwarden.domain.units import HOUR, format_duration, format_timestamp
from burnwarden.store import incidents, jobs, scorecard
from burnwarden.store.database import Database
from burnwarden.workflows.queries.export_formats import (
    escape_markdown,
    join_sections,
    render_bullets,
    render_table,
)
from burnwarden.workflows.queries.incidents import IncidentDetail

_MAX_LISTED_RUNS = 100
_MAX_MEMBERS = 500
_EMPTY_SECTIONS = """\
## Root cause

_What failed, and why? What made it possible?_

## Lessons

_What went well? What went badly? Where were we lucky? Did the runbook fit?_

## Follow-up

| Action | Owner | Due |
|---|---|---|
| | | |"""


async def render_postmortem(db: Database, detail: IncidentDetail, public_url: str) -> str:
    incident_id, now = detail.id, time.time()
    async with db.read() as connection:
        incident = (await incidents.load_by_id(connection, [incident_id]))[incident_id].incident
        members = []
        if incident.kind in AGGREGATE_KINDS:
            members = await incidents.list_members(connection, incident, _MAX_MEMBERS, include_closed=True)
        cordons: list[OutageRow] = []
        runs: list[Run] = []
        failed_run_count = 0
        for covered in (incident, *members):
            cordons += await scorecard.list_incident_outages(connection, covered.id)
            run_filter = RunFilter(incident=covered.id, cause="infra")
            runs += await jobs.list_runs(connection, run_filter, _MAX_LISTED_RUNS - len(runs))
            failed_run_count += await jobs.count_runs(connection, run_filter)
        earlier = await incidents.list_earlier_incidents(connection, incident, 10) if incident.node else []
    omitted = f"{detail.timeline_omitted:,} earlier lines are left out." if detail.timeline_omitted else ""
    return join_sections(
        f"# Postmortem (draft): {escape_markdown(incident.title)}",
        render_bullets(_list_summary_lines(incident, public_url, now)),
        "## Impact",
        render_bullets(
            _list_impact_lines(detail, members, cordons, failed_run_count, now),
            empty="No cordon and no failed job is recorded for it.",
        ),
        _render_jobs_table(runs),
        *(_render_phases_table(cordon, now) for cordon in cordons if not members),
        "## Alerts",
        _render_alerts_table(members or [incident]),
        "## Timeline",
        omitted,
        render_table(
            ("When", "Who", "What"),
            ((format_timestamp(entry.at.timestamp()), entry.actor, entry.text) for entry in detail.timeline),
        ),
        "## Pages and tickets",
        render_bullets(f"{link.destination} ({link.topic}): {link.url or link.ref}" for link in detail.links),
        "## Earlier incidents on this node" if earlier else "",
        render_bullets(
            (
                f"{format_timestamp(previous.opened_at)}: {previous.title} "
                f"(incident {previous.id}). {previous.detail}"
                for previous in earlier
            ),
            empty="",
        ),
        _EMPTY_SECTIONS,
    )


def _list_summary_lines(incident: Incident, public_url: str, now: float) -> list[str]:
    closed_at, node = incident.closed_at, incident.node
    facts = {
        "Incident": f"{incident.id}, {public_url}/incidents/{incident.id}",
        "Not real": "a drill" if incident.drill else "a dry run" if incident.dry_run else "",
        "Severity": incident.severity,
        "Node": f"{incident.subject}, with {node.gpus} GPUs" if node else "",
        "Pool": node.pool if node else "",
        "Runbook": incident.runbook,
        "Opened": format_timestamp(incident.opened_at),
        "Closed": f"{format_timestamp(closed_at)}. {incident.detail}" if closed_at else "not yet",
        "Duration": format_duration((closed_at or now) - incident.opened_at),
        "Acknowledged by": incident.acknowledged_by,
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _list_impact_lines(
    detail: IncidentDetail,
    members: Sequence[Incident],
    cordons: Sequence[OutageRow],
    failed_run_count: int,
    now: float,
) -> list[str]:
    lines, total_gpu_hours = [], 0.0
    for cordon in cordons:
        out_seconds = (cordon.ended_at or now) - cordon.started_at
        overruled = f", until {cordon.overruled_by} overruled it" if cordon.overruled_by else ""
        gpu_hours = out_seconds * cordon.gpus / HOUR
        total_gpu_hours += gpu_hours
        lines.append(
            f"{cordon.node} was out for {format_duration(out_seconds)}{overruled}: {gpu_hours:,.1f} GPU-h"
        )
    lines += [f"Total: {total_gpu_hours:,.1f} GPU-h"] if len(cordons) > 1 else []
    lines += [f"Runs of jobs that it stopped: {failed_run_count:,}"] if failed_run_count else []
    frozen = sorted(
        {
            action.reason
            for action in detail.actions
            if action.kind == ActionKind.FREEZE and action.state == "done"
        }
    )
    lines += [f"Changes were frozen: {reason}" for reason in frozen]
    return lines + [f"Includes incident {member.id}: {member.title}" for member in members]


def _render_jobs_table(runs: Sequence[Run]) -> str:
    rows = [
        (
            run.ending.job,
            run.ending.gpus,
            format_timestamp(run.ending.ended_at),
            f"{run.cost / HOUR:,.1f}",
            "no" if run.final else "yes",
        )
        for run in runs
    ]
    return render_table(("Job", "GPUs", "Stopped", "GPU-h lost", "Retried"), rows, empty="")


def _render_phases_table(cordon: OutageRow, now: float) -> str:
    times = zip(PHASES.items(), cordon.compute_phase_seconds(cordon.ended_at or now), strict=True)
    return render_table(
        ("Phase", "Took", "Meaning"),
        ((name, format_duration(seconds), meaning) for (name, meaning), seconds in times),
    )


def _render_alerts_table(covered_incidents: Sequence[Incident]) -> str:
    rows = [
        (
            alert_state.describe_alert(alert) + (f" on {incident.subject}" if incident.node else ""),
            format_timestamp(alert.starts_at),
            format_timestamp(end) if (end := alert.ends_at or alert.ended_at) else "still firing",
            " ".join(alert.annotations.get(name, "")[:500] for name in ("summary", "description")).strip(),
        )
        for incident in covered_incidents
        for alert in incident.alerts.values()
    ]
    return render_table(("Alert", "Began", "Ended", "Summary"), rows)
