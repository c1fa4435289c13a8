"""Read models for the fleet status: controls, remaining guard capacity, and incident counts."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from burnwarden.domain.filters import IncidentFilter
from burnwarden.domain.incidents.context import FleetControls, MaintenanceWindow
from burnwarden.domain.nodes.guards import GuardCapacity
from burnwarden.domain.units import to_datetime
from burnwarden.store import listings, outbox
from burnwarden.store.database import Database
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.nodes import NodeFilter, NodeQueries
from burnwarden.workflows.system.reload import ConfigurationReloader


class Pause(Struct, kw_only=True):
    paused: bool
    by: str | None
    since: datetime | None
    reason: str | None
    version: Annotated[str, Meta(description="Binds a pause or a resume to this state.")]


class WindowView(Struct, kw_only=True):
    id: int
    active: bool
    starts_at: datetime
    ends_at: datetime
    reason: str
    by: str
    nodes: list[str]
    labels: dict[str, str]


class GuardView(Struct, kw_only=True):
    name: Annotated[str, Meta(description="The fleet, or a pool with limits of its own.")]
    nodes: int
    out: Annotated[int, Meta(description="Cordoned by anyone, not ready, or about to be cordoned.")]
    max_out: int
    reserve: Annotated[int, Meta(description="The part of `max_out` that is kept for faults that kill jobs.")]
    new: Annotated[int, Meta(description="Cordoned within the window.")]
    max_new: int
    window_seconds: float
    room: Annotated[int, Meta(description="How many more nodes an ordinary fault may cordon now.")]


class RunbookState(Struct, kw_only=True):
    count: int
    loaded_at: datetime
    error: Annotated[str | None, Meta(description="Why the configuration files could not be loaded.")]
    restart_required: Annotated[list[str], Meta(description="Changed keys that keep their old values.")]


class Status(Struct, kw_only=True):
    dry_run: bool
    backend: Literal["kubernetes", "slurm"] | None
    cluster: str | None
    synced: Annotated[
        bool, Meta(description="Whether the node cache is current. If not, nothing is cordoned.")
    ]
    pause: Pause
    nodes: Annotated[dict[str, int], Meta(description="GPU nodes by state.")]
    guards: list[GuardView]
    open_incidents: int
    needing_attention: int
    failed_actions: int
    oldest_overdue_seconds: Annotated[float, Meta(description="Of the actions that are late or failing.")]
    maintenance: list[WindowView]
    destinations: list[str]
    runbooks: RunbookState


def pause_view(controls: FleetControls) -> Pause:
    return Pause(
        paused=bool(controls.paused_by),
        by=controls.paused_by or None,
        since=to_datetime(controls.paused_at) if controls.paused_by else None,
        reason=controls.pause_reason or None,
        version=controls.pause_version,
    )


def to_window_view(window: MaintenanceWindow) -> WindowView:
    return WindowView(
        id=window.id,
        active=window.starts_at <= time.time() < window.ends_at,
        starts_at=to_datetime(window.starts_at),
        ends_at=to_datetime(window.ends_at),
        reason=window.reason,
        by=window.by,
        nodes=sorted(window.nodes),
        labels=window.labels,
    )


def list_window_views(controls: FleetControls) -> list[WindowView]:
    """Return the maintenance windows that have not ended."""
    return [to_window_view(window) for window in controls.windows if window.ends_at > time.time()]


class StatusQueries:
    def __init__(
        self,
        db: Database,
        context_provider: DecisionContextProvider,
        node_queries: NodeQueries,
        reloader: ConfigurationReloader,
        read_guard_capacities: Callable[[], Awaitable[list[GuardCapacity]]],
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._node_queries = node_queries
        self._reloader = reloader
        self._read_guard_capacities = read_guard_capacities

    async def read_controls(self) -> FleetControls:
        """Read the stored controls, since another replica may have changed the cached ones."""
        async with self._db.read() as connection:
            return await CONTROLS.read(connection)

    async def list_guard_views(self) -> list[GuardView]:
        views = []
        for capacity in await self._read_guard_capacities():
            ordinary_max_out = min(capacity.max_out - capacity.reserve, capacity.total - 1)
            views.append(
                GuardView(
                    name=capacity.name,
                    nodes=capacity.total,
                    out=len(capacity.out),
                    max_out=capacity.max_out,
                    reserve=capacity.reserve,
                    new=len(capacity.new),
                    max_new=capacity.max_new,
                    window_seconds=float(self._context_provider.policy.guards.window),
                    room=max(
                        0, min(ordinary_max_out - len(capacity.out), capacity.max_new - len(capacity.new))
                    ),
                )
            )
        return views

    def get_runbook_state(self) -> RunbookState:
        return RunbookState(
            count=len(self._context_provider.runbooks.runbooks),
            loaded_at=to_datetime(self._reloader.loaded_at),
            error=self._reloader.last_result.error or None,
            restart_required=self._reloader.last_result.restart_keys,
        )

    async def get_status(self) -> Status:
        settings, fleet = self._context_provider.settings, self._context_provider.fleet
        async with self._db.read() as connection:
            controls = await CONTROLS.read(connection)
            open_incidents = await listings.count_incidents(connection, IncidentFilter(state="open"))
            attention = await listings.count_incidents(connection, IncidentFilter(attention=True))
            failed, oldest = await outbox.measure_backlog(connection, time.time())
        nodes = await self._node_queries.list_node_statuses(NodeFilter()) if fleet and fleet.loaded else []
        return Status(
            dry_run=settings.dry_run,
            backend="kubernetes" if settings.kubernetes else "slurm" if settings.slurm else None,
            cluster=settings.cluster.value or None,
            synced=bool(fleet and fleet.synced),
            pause=pause_view(controls),
            nodes=dict(Counter(status.state for status in nodes).most_common()),
            guards=await self.list_guard_views(),
            open_incidents=open_incidents,
            needing_attention=attention,
            failed_actions=failed,
            oldest_overdue_seconds=round(oldest, 1),
            maintenance=list_window_views(controls),
            destinations=[destination.name for destination in settings.destinations],
            runbooks=self.get_runbook_state(),
        )
