"""The inputs of a decision other than its incident and events."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from burnwarden.domain.incidents.versions import compute_version
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.notifications.model import Channel
from burnwarden.domain.policy import Policy, Route
from burnwarden.domain.repairs.tasks import TaskDefinition
from burnwarden.domain.runbooks.model import BudgetState, RunbookSet

CLUSTER_NAME_LIMIT = 2  # two names already prove an ambiguity
PLANNED_WORK_GRACE_SECONDS = 300.0  # a node returns from planned work before its alerts resolve


class MaintenanceWindow(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Planned work on the named nodes and those with all the labels; with neither, on every node."""

    id: int
    starts_at: float
    ends_at: float
    reason: str
    by: str
    nodes: frozenset[str] = frozenset()
    labels: dict[str, str] = {}

    def covers(self, node: Node, now: float) -> bool:
        if not self.starts_at <= now < self.ends_at:
            return False
        if not self.labels:
            return not self.nodes or node.name in self.nodes
        return node.name in self.nodes or all(
            node.labels.get(label_name) == value for label_name, value in self.labels.items()
        )


class FleetControls(Struct, kw_only=True, forbid_unknown_fields=True):
    """The stored state that applies to the whole fleet."""

    paused_by: str = ""
    paused_at: float = 0
    pause_reason: str = ""
    has_blocked_cordons: bool = field(
        name="holding", default=False
    )  # a guard, and not only a pause, is blocking cordons
    windows: list[MaintenanceWindow] = []
    windows_made: int = 0
    cluster_names: list[str] = []  # the first two that alerts or series named while `cluster.value` was unset

    @property
    def pause_version(self) -> str:
        return compute_version(self.paused_by, float(self.paused_at))

    def find_active_window(self, node: Node, now: float) -> MaintenanceWindow | None:
        return next((window for window in self.windows if window.covers(node, now)), None)


class DrillRun(Struct, frozen=True, kw_only=True):
    subject: str  # the canary node or the SLO
    alert: str = ""  # the name of the alert that it makes fire
    started_at: float
    ended_at: float | None = None
    destinations: tuple[str, ...] | None = ()  # None: the production ones, marked as a drill
    scope: str = ""  # the only scope that it may freeze


class NotificationRoutes:
    """Which destinations get a page or a ticket."""

    def __init__(self, routes: Sequence[Route] = ()) -> None:
        self.all = routes
        self.renamed: Mapping[str, str] = {}  # a destination's current name, by its previous name
        self._owners = {owner for route in routes for owner in route.owners}
        self._destination_cache: dict[tuple[Channel, str], tuple[str, ...]] = {}

    def choose_destinations(self, channel: Channel, owner: str = "") -> tuple[str, ...]:
        """Return the destinations of `owner`. Fall back to those without owners, and then to all."""
        key = (channel, owner if owner in self._owners else "")
        if (destinations := self._destination_cache.get(key)) is None:
            candidates = [route for route in self.all if channel in route.handles]
            matching_routes = (
                [route for route in candidates if owner in route.owners]
                or [route for route in candidates if not route.owners]
                or candidates
            )
            destinations = self._destination_cache[key] = tuple(route.name for route in matching_routes)
        return destinations


class DecisionContext(Struct, kw_only=True):
    now: float
    policy: Policy
    runbooks: RunbookSet
    routes: NotificationRoutes
    fleet: Fleet | None  # none when no cluster is configured
    controls: FleetControls
    can_verify: bool  # a Prometheus is configured for health queries
    recheck_every: float = 15.0  # seconds between checks of a condition that no event announces
    budgets: Mapping[str, BudgetState] = {}
    drills: Mapping[str, DrillRun] = {}
    tasks: Mapping[str, TaskDefinition] = {}  # the configured tasks, by name

    @property
    def is_cluster_ambiguous(self) -> bool:
        """If so, no alert or series that has a cluster label can be attributed to a node."""
        return len(self.controls.cluster_names) >= CLUSTER_NAME_LIMIT and not self.policy.cluster.value

    def is_local_alert(self, labels: Mapping[str, str]) -> bool:
        """Whether an alert with `labels` is known to be from this cluster, and so may act on a node."""
        cluster = self.policy.cluster
        cluster_name = labels.get(cluster.label)
        return not cluster_name or (cluster.is_local(cluster_name) and not self.is_cluster_ambiguous)
