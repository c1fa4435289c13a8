"""The incidents that spent a budget, and the causes of its failed jobs."""

from collections import Counter
from typing import NamedTuple

from burnwarden.domain.filters import IncidentFilter, RunFilter
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.slo.model import Slo
from burnwarden.workflows.budgets.reports import BudgetReports
from burnwarden.workflows.jobs.service import JobService
from burnwarden.workflows.queries.incidents import IncidentQueries, IncidentView

_MAX_INCIDENTS = 12
_MAX_JOB_RUNS = 2000


class BudgetAnnotation(NamedTuple):
    incident: IncidentView
    cost: float | None  # in GPU-hours or in jobs; None for an incident about the budget itself


class Explanation(NamedTuple):
    marks: list[BudgetAnnotation]  # newest first
    failed_jobs: list[tuple[str, int]] | None  # counts by fault, descending; None unless jobs spend it
    jobs_unread: int


class BudgetAnnotationQueries:
    def __init__(self, incident_queries: IncidentQueries, reports: BudgetReports, jobs: JobService) -> None:
        self._incident_queries = incident_queries
        self._reports = reports
        self._jobs = jobs

    async def explain_budget(self, slo: Slo, since: float) -> Explanation:
        annotations = []
        for incident_filter in (
            IncidentFilter(kind=IncidentKind.SLO, subject=slo.name, drill=False, since=since),
            IncidentFilter(kind=IncidentKind.SYSTEM, subject=f"budget/{slo.name}", since=since),
            IncidentFilter(kind=IncidentKind.SYSTEM, subject=f"freeze/{slo.name}", since=since),
        ):
            incidents, _ = await self._incident_queries.find_incidents(incident_filter, None, _MAX_INCIDENTS)
            annotations += [BudgetAnnotation(incident, None) for incident in incidents]

        costs: dict[int, float] = {}
        failed_jobs, unread_count = None, 0
        if slo.cordons_spend:
            charges = await self._reports.get_spend("incident", since)
            costs = {int(charge.name): charge.gpu_hours for charge in charges[:_MAX_INCIDENTS]}
        elif slo.ledger == "jobs":
            runs, total = await self._jobs.list_runs(
                RunFilter(cause="infra", final=True, since=since), _MAX_JOB_RUNS
            )
            costs = dict(
                Counter(run.verdict.incident for run in runs if run.verdict.incident).most_common(
                    _MAX_INCIDENTS
                )
            )
            failed_jobs, unread_count = (
                Counter(run.verdict.fault for run in runs).most_common(),
                total - len(runs),
            )
        incidents_by_id = await self._incident_queries.get_incident_views(costs)
        annotations += [
            BudgetAnnotation(incident, costs[incident.id]) for incident in incidents_by_id.values()
        ]
        annotations.sort(key=lambda annotation: annotation.incident.opened_at, reverse=True)
        return Explanation(annotations, failed_jobs, unread_count)
