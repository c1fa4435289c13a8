"""Read models for incidents: the summary in a list, and the details of one."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from burnwarden.domain.errors import InvalidError, NotFoundError, RejectedError
from burnwarden.domain.filters import ActionFilter, IncidentFilter
from burnwarden.domain.incidents import stages, versions
from burnwarden.domain.incidents.enums import AGGREGATE_KINDS, CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import AlertRecord, Cordon, Incident
from burnwarden.domain.incidents.public_names import PublicKind, PublicPhase, to_public_kind, to_public_phase
from burnwarden.domain.incidents.stages import RecoveryStage
from burnwarden.domain.notifications.model import Severity
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.units import to_datetime
from burnwarden.store import incidents, listings, tasks, undecodable
from burnwarden.store.database import Connection, Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.actions import (
    ActionView,
    Line,
    to_action_line,
    to_action_view,
    to_entry_line,
    to_optional_datetime,
)
from burnwarden.workflows.queries.tasks import RepairView, TaskView, to_repair_view, to_task_view

_MAX_LINES = 500
_MAX_MEMBERS = 100
_MAX_TASKS = 100


class WorkloadView(Struct, kw_only=True):
    kind: str
    name: str
    gpus: Annotated[int, Meta(description="Across all of its nodes: what evicting it would stop.")]
    nodes: int
    started_at: datetime | None


class DrainView(Struct, kw_only=True):
    state: Literal["waiting", "evicting", "done"]
    deadline: datetime
    workloads: list[WorkloadView]
    blockers: list[str]


class HealthView(Struct, kw_only=True):
    soak_seconds: float
    healthy_since: datetime | None
    checked_at: datetime | None
    detail: str
    load_test_passed: bool | None


class CordonView(Struct, kw_only=True):
    phase: PublicPhase
    since: datetime
    reason: str
    cause: str
    blocked_reason: Annotated[str | None, Meta(description="Why the guards or a pause block the cordon.")]
    ordered_by: str | None
    kept_by: Annotated[str | None, Meta(description="Who holds the node out until it is released by hand.")]
    released_by: str | None
    lemon: bool
    relapses: int
    drain: DrainView | None
    health: HealthView | None


class IncidentView(Struct, kw_only=True):
    id: int
    state: Literal["open", "closed"]
    kind: PublicKind
    subject: str
    node: str | None
    title: str
    detail: Annotated[str, Meta(description="Of a closed incident, how it ended.")]
    severity: Severity
    runbook: str | None
    alertnames: list[str]
    firing: Annotated[int, Meta(description="How many of its alerts still fire.")]
    opened_at: datetime
    closed_at: datetime | None
    acknowledged_by: str | None
    attention: Annotated[bool, Meta(description="Whether `asks` or `troubles` has an entry.")]
    asks: Annotated[dict[str, str], Meta(description="Pending approval requests, by name.")]
    ask_versions: Annotated[dict[str, str], Meta(description="Binds an approval to its question, by name.")]
    version: Annotated[str, Meta(description="Binds any other command to this state.")]
    troubles: Annotated[list[str], Meta(description="Escalations that need an operator.")]
    waits: Annotated[list[str], Meta(description="What Burnwarden is waiting for.")]
    cordon: CordonView | None
    stage: Annotated[
        RecoveryStage | None, Meta(description="How far its node is on its way back to service.")
    ]
    repair: Annotated[RepairView | None, Meta(description="Its latest repair.")]
    group: int | None
    drill: str | None
    dry_run: bool


class AlertView(Struct, kw_only=True):
    fingerprint: str
    name: str
    state: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str]
    runbook: str
    starts_at: datetime
    ends_at: datetime | None
    occurrences: Annotated[int, Meta(description="Consecutive occurrences within `flapping.quiet_for`.")]
    silenced: bool
    overridden_by: str | None
    url: Annotated[str | None, Meta(description="As the sender gave it: check its scheme before linking.")]


class Link(Struct, kw_only=True):
    destination: str
    topic: str
    ref: str
    url: str | None


class RunbookText(Struct, kw_only=True):
    name: str
    title: str
    text: Annotated[str, Meta(description="Markdown.")]


class IncidentDetail(IncidentView, kw_only=True):
    alerts: list[AlertView]
    timeline: Annotated[list[Line], Meta(description="Oldest first, with a line for each action.")]
    timeline_omitted: Annotated[int, Meta(description="Older lines, left to the `log` and `actions` lists.")]
    actions: list[ActionView]
    tasks: Annotated[list[TaskView], Meta(description="Its newest 100 task runs, oldest first.")]
    tasks_total: int
    links: Annotated[list[Link], Meta(description="The pages and tickets that it opened.")]
    runbooks: list[RunbookText]
    members: Annotated[list[IncidentView], Meta(description="Of an aggregate incident: the newest 100.")]
    members_total: int


def to_incident_view(incident: Incident) -> IncidentView:
    return IncidentView(**_build_summary_fields(incident))


class IncidentQueries:
    def __init__(self, db: Database, context_provider: DecisionContextProvider) -> None:
        self._db = db
        self._context_provider = context_provider

    async def find_incidents(
        self,
        incident_filter: IncidentFilter,
        before: int | None,
        limit: int,
        *,
        member_of: int | None = None,
    ) -> tuple[list[IncidentView], int]:
        """Return one page, newest first, and the total incident_id of matches."""
        async with self._db.read() as connection:
            if member_of is not None:
                incident_filter.aggregate = await _load_incident(connection, member_of)
                if incident_filter.aggregate.kind not in AGGREGATE_KINDS:
                    raise InvalidError(f"incident {member_of} is not of the kind group, blocked or storm")
            page, total = await listings.find_incidents(connection, incident_filter, before, limit)
        return [to_incident_view(incident) for incident in page], total

    async def get_incident_views(self, ids: Collection[int]) -> dict[int, IncidentView]:
        """Omit the `ids` whose incidents were deleted or cannot be decoded."""
        async with self._db.read() as connection:
            loaded_by_id = await incidents.load_by_id(connection, ids)
        return {
            incident_id: to_incident_view(loaded.incident) for incident_id, loaded in loaded_by_id.items()
        }

    async def get_incident_detail(self, incident_id: int) -> IncidentDetail:
        async with self._db.read_snapshot() as connection:
            incident = await _load_incident(connection, incident_id)
            lines, line_count = await listings.find_timeline_entries(
                connection, incident_id, None, _MAX_LINES
            )
            rows, action_count = await listings.find_actions(
                connection, ActionFilter(incident=incident_id), None, _MAX_LINES
            )
            task_records, task_count = (
                await tasks.list_tasks(
                    connection, tasks.TaskFilter(incident_id=incident_id), None, _MAX_TASKS
                )
                if incident.task_runs
                else ([], 0)
            )
            links = await listings.list_links(connection, incident_id)
            members, member_count = (
                await listings.find_incidents(
                    connection, IncidentFilter(aggregate=incident), None, _MAX_MEMBERS
                )
                if incident.kind in AGGREGATE_KINDS and incident.closed_at is None
                else ([], 0)
            )
        actions = [to_action_view(row) for row in reversed(rows)]
        entries = [*incident.initial_entries, *(entry for _, entry in reversed(lines))]
        return IncidentDetail(
            **_build_summary_fields(incident),
            alerts=[_to_alert_view(fingerprint, record) for fingerprint, record in incident.alerts.items()],
            timeline=sorted(
                [*map(to_entry_line, entries), *map(to_action_line, actions)], key=lambda line: line.at
            ),
            timeline_omitted=line_count - len(lines) + action_count - len(rows),
            actions=actions,
            tasks=[to_task_view(record) for record in reversed(task_records)],
            tasks_total=task_count,
            links=[
                Link(
                    destination=link.lane.partition("/")[2],
                    topic=link.topic,
                    ref=link.ref,
                    url=link.url or None,
                )
                for link in links
            ],
            runbooks=_list_runbook_texts(incident, self._context_provider.runbooks),
            members=[to_incident_view(member) for member in members],
            members_total=member_count,
        )


async def _load_incident(connection: Connection, incident_id: int) -> Incident:
    if loaded := (await incidents.load_by_id(connection, [incident_id])).get(incident_id):
        return loaded.incident
    if await undecodable.check_row(connection, undecodable.RowKey("incidents", str(incident_id))):
        raise RejectedError(
            f"incident {incident_id} exists but cannot be decoded; "
            "repair or delete it as docs/data-model.md describes"
        )
    raise NotFoundError(f"there is no incident {incident_id}; `burnwarden incidents` lists them")


def _build_summary_fields(incident: Incident) -> dict[str, Any]:
    alerts = incident.alerts.values()
    return {
        "id": incident.id,
        "state": "open" if incident.closed_at is None else "closed",
        "kind": to_public_kind(IncidentKind(incident.kind)),
        "subject": incident.subject,
        "node": incident.subject if incident.kind == IncidentKind.NODE else None,
        "title": incident.title,
        "detail": incident.detail,
        "severity": incident.severity,
        "runbook": incident.runbook or None,
        "alertnames": sorted({alert.name for alert in alerts}),
        "firing": sum(alert.ended_at is None for alert in alerts),
        "opened_at": to_datetime(incident.opened_at),
        "closed_at": to_optional_datetime(incident.closed_at),
        "acknowledged_by": incident.acknowledged_by or None,
        "attention": incident.attention,
        "asks": incident.pending_approvals,
        "ask_versions": {
            name: versions.get_question_version(incident, name) for name in incident.pending_approvals
        },
        "version": versions.get_incident_version(incident),
        "troubles": list(incident.escalations.values()),
        "waits": incident.wait_reasons,
        "cordon": to_cordon_view(incident.cordon) if incident.cordon else None,
        "stage": stages.get_stage(incident),
        "repair": to_repair_view(incident.repair) if incident.repair else None,
        "group": incident.group,
        "drill": incident.drill or None,
        "dry_run": incident.dry_run,
    }


def to_cordon_view(cordon: Cordon) -> CordonView:
    view = CordonView(
        phase=to_public_phase(CordonPhase(cordon.phase)),
        since=to_datetime(cordon.since),
        reason=cordon.reason,
        cause=cordon.cause,
        blocked_reason=cordon.blocked_reason or None,
        ordered_by=cordon.requested_by or None,
        kept_by=cordon.held_by or None,
        released_by=cordon.released_by or None,
        lemon=cordon.lemon,
        relapses=cordon.relapses,
        drain=None,
        health=None,
    )
    if drain := cordon.drain:
        view.drain = DrainView(
            state="done" if drain.done else "evicting" if drain.evict else "waiting",
            deadline=to_datetime(drain.deadline),
            workloads=[
                WorkloadView(
                    kind=workload.kind,
                    name=workload.name,
                    gpus=workload.gpus,
                    nodes=workload.nodes,
                    started_at=to_optional_datetime(workload.started_at),
                )
                for workload in drain.workloads
            ],
            blockers=drain.blockers,
        )
    if verification := cordon.verification:
        view.health = HealthView(
            soak_seconds=verification.soak,
            healthy_since=to_optional_datetime(verification.healthy_since),
            checked_at=to_optional_datetime(verification.checked_at),
            detail=verification.detail,
            load_test_passed=verification.load_test,
        )
    return view


def _to_alert_view(fingerprint: str, record: AlertRecord) -> AlertView:
    return AlertView(
        fingerprint=fingerprint,
        name=record.name,
        state="firing" if record.ended_at is None else "resolved",
        labels=record.labels,
        annotations=record.annotations,
        runbook=record.runbook,
        starts_at=to_datetime(record.starts_at),
        ends_at=to_optional_datetime(record.ends_at or record.ended_at),
        occurrences=max(record.occurrence_count, 1),
        silenced=record.silenced,
        overridden_by=record.overridden_by or None,
        url=record.url or None,
    )


def _list_runbook_texts(incident: Incident, runbook_set: RunbookSet) -> list[RunbookText]:
    runbooks = runbook_set.list_displayed_runbooks(incident.runbook, {})
    for alert in incident.alerts.values():
        runbooks += runbook_set.list_displayed_runbooks(alert.runbook, alert.annotations)
    return list(
        {
            runbook.name: RunbookText(name=runbook.name, title=runbook.title, text=runbook.text)
            for runbook in runbooks
        }.values()
    )
