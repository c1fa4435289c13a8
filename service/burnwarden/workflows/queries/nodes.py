"""Read models for nodes: their state in the cluster, joined with their incidents."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from burnwarden.domain.errors import NotFoundError, UnavailableError
from burnwarden.domain.filters import IncidentFilter
from burnwarden.domain.incidents import lemons, versions
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import Incident, Strike
from burnwarden.domain.incidents.nodes import NO_CLUSTER
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.nodes.selection import has_labels
from burnwarden.domain.units import to_datetime
from burnwarden.store import incidents, listings
from burnwarden.store.database import Database
from burnwarden.store.listings import OpenNodeIncident
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.actions import to_optional_datetime
from burnwarden.workflows.queries.incidents import CordonView, IncidentView, to_cordon_view, to_incident_view

NodeState = Literal[
    "cordoned",  # by Burnwarden
    "planned",  # in a maintenance window, a driver upgrade or a reboot
    "foreign",  # cordoned by someone else
    "not-ready",
    "blocked",  # faulty and still in service, because its cordon is blocked
    "alerting",  # in service, with an open incident
    "ready",
]
_MAX_HISTORY_INCIDENTS = 50


class NodeFilter(Struct, kw_only=True):
    state: NodeState | None = None
    pool: str | None = None
    domain: str | None = None
    search: str | None = None  # part of the name
    attention: bool | None = None
    names: frozenset[str] | None = None
    labels: dict[str, str] = {}
    all: bool = False  # include the nodes that are not eligible for cordons


class NodeStatus(NamedTuple):
    """Cheap enough to build for every node of a large fleet."""

    node: Node
    state: NodeState
    incident: OpenNodeIncident | None


class NodeView(Struct, kw_only=True):
    name: str
    state: NodeState
    ready: bool
    cordoned: bool
    cordoned_by: str | None
    reason: str | None
    planned_work: str | None
    gpus: int
    allocatable_gpus: int
    pool: str | None
    domain: str | None
    incident: Annotated[int | None, Meta(description="Its open incident.")]
    attention: bool
    strikes: Annotated[int, Meta(description="Separate faults within the lemons' window.")]
    cordon: CordonView | None
    version: Annotated[str, Meta(description="Binds a command to this state.")]


class StrikeView(Struct, kw_only=True):
    at: datetime
    cause: str
    detail: str


class TimeOut(Struct, kw_only=True):
    incident: int
    cause: str
    drill: bool
    started_at: datetime
    ended_at: datetime | None


class NodeDetail(NodeView, kw_only=True):
    labels: dict[str, str]
    addresses: list[str]
    strike_history: list[StrikeView]
    history: Annotated[list[IncidentView], Meta(description="Its newest 50 incidents.")]
    history_total: int
    outages: Annotated[list[TimeOut], Meta(description="The times that it was out for those incidents.")]


class NodeQueries:
    def __init__(self, db: Database, context_provider: DecisionContextProvider) -> None:
        self._db = db
        self._context_provider = context_provider

    async def list_node_statuses(self, node_filter: NodeFilter) -> list[NodeStatus]:
        """Return the matching nodes sorted by name, or none if no cluster is configured."""
        if self._context_provider.fleet is None:
            return []
        fleet = _require_loaded(self._context_provider.fleet)
        async with self._db.read() as connection:
            open_incident_by_node = await listings.list_open_node_incidents(connection)
        context = self._context_provider.build_context()
        labels, search = context.policy.nodes, (node_filter.search or "").lower()
        statuses = []
        for name in sorted(fleet.nodes if node_filter.all else fleet.eligible):
            node, incident = fleet.nodes[name], open_incident_by_node.get(name)
            if (
                search in name.lower()
                and (node_filter.names is None or name in node_filter.names)
                and has_labels(node, node_filter.labels)
                and node_filter.pool in (None, node.labels.get(labels.pool_label, ""))
                and node_filter.domain in (None, node.labels.get(labels.domain_label, ""))
                and node_filter.attention in (None, bool(incident and incident.attention))
                and node_filter.state in (None, state := _compute_state(node, incident, context))
            ):
                statuses.append(NodeStatus(node, state, incident))
        return statuses

    async def find_nodes(
        self, node_filter: NodeFilter, after: str | None, limit: int
    ) -> tuple[list[NodeView], int]:
        statuses = await self.list_node_statuses(node_filter)
        page = [status for status in statuses if status.node.name > (after or "")][:limit]
        async with self._db.read() as connection:
            latest = await incidents.load_latest(
                connection, [_build_subject_key(status.node) for status in page]
            )
        context = self._context_provider.build_context()
        latest_by_node = {loaded.incident.subject: loaded.incident for loaded in latest.values()}
        return [
            NodeView(**_build_summary_fields(node, latest_by_node.get(node.name), context))
            for node, *_ in page
        ], len(statuses)

    async def get_node_detail(self, name: str) -> NodeDetail:
        """`name` may be any alias by which an alert can identify the node."""
        if self._context_provider.fleet is None:
            raise NotFoundError(NO_CLUSTER)
        if len(names := _require_loaded(self._context_provider.fleet).find_candidates(name)) != 1:
            raise NotFoundError(
                f"{name} could be any of {', '.join(names[:5])}"
                if names
                else f"there is no node {name}; `burnwarden nodes` lists them"
            )
        node = self._context_provider.fleet.nodes[names[0]]
        async with self._db.read_snapshot() as connection:
            history, total = await listings.find_incidents(
                connection, IncidentFilter(node=node.name), None, _MAX_HISTORY_INCIDENTS
            )
            outages = await listings.list_outages(connection, [incident.id for incident in history])
        latest = next((incident for incident in history if incident.key == _build_subject_key(node)), None)
        context = self._context_provider.build_context()
        return NodeDetail(
            **_build_summary_fields(node, latest, context),
            labels=dict(node.labels),
            addresses=list(node.addresses),
            strike_history=[
                StrikeView(at=to_datetime(fault.at), cause=fault.cause, detail=fault.detail)
                for fault in lemons.list_faults(_list_recent_strikes(node, latest, context))
            ],
            history=[to_incident_view(incident) for incident in history],
            history_total=total,
            outages=[
                TimeOut(
                    incident=row.incident_id,
                    cause=row.cause,
                    drill=row.drill,
                    started_at=to_datetime(row.started_at),
                    ended_at=to_optional_datetime(row.ended_at),
                )
                for row in outages
            ],
        )


def _require_loaded(fleet: Fleet) -> Fleet:
    if not fleet.loaded:
        raise UnavailableError("the nodes have not been listed yet")
    return fleet


def _build_subject_key(node: Node) -> str:
    return Subject(IncidentKind.NODE, node.name).key


def _describe_planned_work(node: Node, context: DecisionContext) -> str:
    window = context.controls.find_active_window(node, context.now) if context.controls.windows else None
    return f"maintenance window {window.id} ({window.reason})" if window else node.planned_work


def _compute_state(node: Node, incident: OpenNodeIncident | None, context: DecisionContext) -> NodeState:
    if node.cordoned and node.owner is not None:
        return "cordoned"
    if incident and incident.phase == CordonPhase.BLOCKED and not node.cordoned:
        return "blocked"
    if _describe_planned_work(node, context):
        return "planned"
    if node.out:
        return "foreign" if node.cordoned else "not-ready"
    return "alerting" if incident else "ready"


def _list_recent_strikes(node: Node, latest: Incident | None, context: DecisionContext) -> list[Strike]:
    """Return the strikes in the lemon window. A replacement with the same name inherits none."""
    if latest is None or latest.node is None or not latest.node.is_same_machine(node):
        return []
    return [
        strike for strike in latest.node.strikes if context.now - strike.at < context.policy.lemons.window
    ]


def _build_summary_fields(node: Node, latest: Incident | None, context: DecisionContext) -> dict[str, Any]:
    current = latest if latest and latest.closed_at is None else None
    cordon = current.cordon if current else None
    open_incident = (
        OpenNodeIncident(current.id, cordon.phase if cordon else None, current.attention) if current else None
    )
    owns_cordon = node.owner is not None
    return {
        "name": node.name,
        "state": _compute_state(node, open_incident, context),
        "ready": node.ready,
        "cordoned": node.cordoned,
        "cordoned_by": ("burnwarden" if owns_cordon else node.cordoned_by or "someone else")
        if node.cordoned
        else None,
        "reason": node.reason or None,
        "planned_work": _describe_planned_work(node, context) or None,
        "gpus": node.gpus,
        "allocatable_gpus": node.allocatable_gpus,
        "pool": node.labels.get(context.policy.nodes.pool_label),
        "domain": node.labels.get(context.policy.nodes.domain_label),
        "incident": current.id if current else None,
        "attention": bool(current and current.attention),
        "strikes": len(_list_recent_strikes(node, latest, context)),
        "cordon": to_cordon_view(cordon) if cordon else None,
        "version": versions.get_incident_version(latest),
    }
