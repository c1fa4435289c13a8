"""The open incidents in triage order: those that need an operator first, and each shared cause once."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from burnwarden.domain.filters import ActionFilter, IncidentFilter
from burnwarden.domain.incidents.enums import CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import SEVERITY_RANK
from burnwarden.domain.incidents.stages import RecoveryStage
from burnwarden.workflows.queries.actions import ActionQueries, ActionView
from burnwarden.workflows.queries.incidents import IncidentQueries, IncidentView

_MAX_INCIDENTS_READ = 200
_MAX_MEMBERS = 100
_APPROVAL_WAIT_REASONS = {
    "cordon": "the guards to allow the cordon, or an admin to approve it",
    "drain": "an operator to approve the drain",
    "evict": "an operator to approve the eviction",
    "release": "an operator to approve the release",
}
_WAIT_REASONS_BY_PHASE = {
    "wanted": "the guards to evaluate the cordon",
    "blocked": "the guards to allow the cordon",
    "cordoning": "the cluster to confirm the cordon",
    "releasing": "the cluster to confirm the release",
}


class TriageItem(NamedTuple):
    incident: IncidentView
    members: list[IncidentView]  # of an aggregate incident: the newest that need an operator
    members_total: int


class Triage(NamedTuple):
    needs: list[TriageItem]
    more_needs: bool
    others: list[IncidentView]
    failed: list[ActionView]


class RepairSummary(NamedTuple):
    """The nodes that Burnwarden has out of service."""

    incidents: list[IncidentView]  # first those that progress without an operator
    counts_by_stage: Counter[RecoveryStage | None]  # of the newest `_MAX_INCIDENTS_READ` in each phase
    total: int


class TriageQueries:
    def __init__(self, incident_queries: IncidentQueries, action_queries: ActionQueries) -> None:
        self._incident_queries = incident_queries
        self._action_queries = action_queries

    async def build_triage(self, limit: int) -> Triage:
        needing_attention, total = await self._incident_queries.find_incidents(
            IncidentFilter(attention=True), None, _MAX_INCIDENTS_READ
        )
        blocked = await self._list_open_incidents(IncidentKind.BLOCKED, 1)
        groups = await self._list_open_incidents(IncidentKind.GROUP, _MAX_INCIDENTS_READ)
        aggregates = {aggregate.id: aggregate for aggregate in (*blocked, *groups)}
        # The newest groups are always candidates, since a storm can push their members past the read limit.
        candidates = {aggregate.id: aggregate for aggregate in (*blocked, *groups[:limit])}
        for incident in needing_attention:
            if not (blocked and incident.cordon and incident.cordon.phase == "blocked"):
                candidate = aggregates.get(incident.group or 0, incident)
                candidates[candidate.id] = candidate
        items: list[TriageItem] = []
        for candidate in sorted(
            candidates.values(), key=lambda view: (view.id not in aggregates, _get_sort_key(view))
        ):
            if len(items) > limit:
                break
            item = (
                await self._load_members(candidate)
                if candidate.id in aggregates
                else TriageItem(candidate, [], 0)
            )
            is_unacknowledged_group = candidate.kind == "group" and not candidate.acknowledged_by
            if candidate.attention or item.members or is_unacknowledged_group:
                items.append(item)
        listed_ids = {item.incident.id for item in items}

        # Node incidents have their own query, so that a flood of other alerts cannot hide them.
        node_incidents = await self._list_open_incidents(IncidentKind.NODE, 10 * limit)
        newest = await self._list_open_incidents(None, 10 * limit)
        others = [
            incident
            for incident in {view.id: view for view in (*groups, *node_incidents, *newest)}.values()
            if not (incident.attention or incident.id in listed_ids or incident.group in aggregates)
        ]
        failed, _ = await self._action_queries.find_actions(ActionFilter(state="failed"), None, limit)
        has_more = len(items) > limit or total > len(needing_attention)
        return Triage(items[:limit], has_more, sorted(others, key=_get_sort_key)[:limit], failed)

    async def build_repair_summary(self, limit: int) -> RepairSummary:
        views: list[IncidentView] = []
        total = 0
        for phase in (CordonPhase.CORDONING, CordonPhase.CORDONED, CordonPhase.RELEASING):
            page, count = await self._incident_queries.find_incidents(
                IncidentFilter(cordon=phase), None, _MAX_INCIDENTS_READ
            )
            views += page
            total += count
        views.sort(key=lambda view: (view.attention, _get_sort_key(view)))
        return RepairSummary(views[:limit], Counter(view.stage for view in views), total)

    async def _list_open_incidents(self, kind: IncidentKind | None, limit: int) -> list[IncidentView]:
        views, _ = await self._incident_queries.find_incidents(
            IncidentFilter(state="open", kind=kind), None, limit
        )
        return views

    async def _load_members(self, aggregate: IncidentView) -> TriageItem:
        members, total = await self._incident_queries.find_incidents(
            IncidentFilter(attention=True), None, _MAX_MEMBERS, member_of=aggregate.id
        )
        return TriageItem(aggregate, members, total)


def list_shared_approvals(members: Iterable[IncidentView]) -> dict[str, list[str]]:
    """Return, by name, the approval requests that one command on the members' aggregate would answer."""
    questions_by_name: dict[str, list[str]] = {}
    for member in sorted(members, key=lambda member: member.subject):
        for name, question in member.asks.items():
            questions_by_name.setdefault(name, []).append(question)
    return questions_by_name


def list_wait_reasons(incident: IncidentView) -> list[str]:
    """Return what a node's return to service waits for, including operators and the cluster."""
    reasons = [
        *(
            _APPROVAL_WAIT_REASONS.get(name, "an operator to approve a runbook step")
            for name in incident.asks
        ),
        *incident.waits,
    ]
    if reasons or incident.cordon is None:
        return reasons
    if incident.troubles:
        return ["an operator to resolve the escalation"]
    reason = _WAIT_REASONS_BY_PHASE.get(incident.cordon.phase)
    return [reason] if reason else []


def _get_sort_key(incident: IncidentView) -> tuple[bool, int, int]:
    return bool(incident.drill), -SEVERITY_RANK[incident.severity], -incident.id
