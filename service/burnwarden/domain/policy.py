"""The settings that decisions depend on."""

from typing import Annotated

from msgspec import Meta, field

from burnwarden.domain.notifications.model import Channel
from burnwarden.domain.repairs.tasks import TaskDefinition
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, HOUR, MINUTE, Duration, Share

Positive = Annotated[int, Meta(ge=1)]


class PoolLimits(StrictStruct, frozen=True, kw_only=True):
    max_out: Share | None = None
    """By default, it is `guards.max_out`, applied to the pool."""
    max_new: Share | None = None
    """By default, it is `guards.max_new`, applied to the pool."""


class Guards(StrictStruct, frozen=True, kw_only=True):
    max_out: Share = Share("10%")
    """The maximum number of GPU nodes out of service, including those that anyone has cordoned and those that
    are not ready."""
    max_new: Share = Share("5%")
    """The maximum number of nodes that Burnwarden cordons within `window`."""
    window: Duration = Duration(10 * MINUTE)
    """The period of `max_new`."""
    pools: dict[str, PoolLimits] = field(default_factory=dict)
    """Additional limits by pool, such as `{NVIDIA-H100-80GB-HBM3: {max_out: 4}}`."""


class ClusterName(StrictStruct, frozen=True, kw_only=True):
    label: str = "cluster"
    """The label in which alerts and series name their cluster."""
    value: str = ""
    """This cluster's name. An alert that names another cluster affects no node and freezes no scope."""
    previous_values: tuple[str, ...] = ()
    """Earlier names that still identify this cluster."""

    def is_local(self, name: str) -> bool:
        """Whether the label value `name` identifies this cluster. An empty `name` or `value` does."""
        return not name or not self.value or name == self.value or name in self.previous_values


class Nodes(StrictStruct, frozen=True, kw_only=True):
    alert_labels: tuple[str, ...] = ("nodename", "node_name", "kubernetes_node", "host", "instance")
    """The alert labels that may name a node. They are tried in order, after `node`, `Hostname` and
    `hostname`."""
    pool_label: str = "nvidia.com/gpu.product"
    """The node label that names its pool."""
    domain_label: str = "topology.kubernetes.io/rack"
    """The node label that names its failure domain, such as a rack or a zone."""


class Groups(StrictStruct, frozen=True, kw_only=True):
    """`size` nodes of one failure domain that fail within `window` are treated as having a common cause."""

    size: Annotated[int, Meta(ge=2)] = 3
    """The number of failed nodes in one failure domain that makes a group."""
    window: Duration = Duration(10 * MINUTE)
    """The period in which they must fail."""


class Lemons(StrictStruct, frozen=True, kw_only=True):
    strikes: Positive = 3
    """The number of strikes that makes a node a lemon."""
    window: Duration = Duration(28 * DAY)
    """The period in which strikes count."""


class Releases(StrictStruct, frozen=True, kw_only=True):
    check_every: Duration = Duration(30)
    """How often health queries run and drains are checked."""
    max_soak: Duration = Duration(DAY)
    """The maximum soak. A soak doubles with each relapse and each earlier strike."""
    chase_after: Duration = Duration(DAY)
    """A reminder is sent for a node that has been out this long with no activity on its incident."""
    override_for: Duration = Duration(HOUR)
    """How long an overridden alert stays overridden after it ends, if it returns with the same `startsAt`."""


class Repairs(StrictStruct, frozen=True, kw_only=True):
    max_concurrent: Share = Share("5%")
    """The maximum number of tasks that run at once in the fleet."""
    max_concurrent_per_rack: Share = Share("25%")
    """The maximum number of tasks that run at once in one failure domain."""
    max_attempts: Positive = 3
    """The maximum number of attempts on one node in 24 hours. Beyond that, its repair fails."""
    recovery_timeout: Duration = Duration(30 * MINUTE)
    """How long a node may take after a task to be ready, and then for its alerts to end and its readings to
    be healthy."""
    max_failures: Positive = 3
    """Repairs stop when those of this many nodes fail within `failure_window`, unless more have succeeded
    than failed."""
    failure_window: Duration = Duration(6 * HOUR)
    """The period of `max_failures`."""


class Storms(StrictStruct, frozen=True, kw_only=True):
    """Above these counts in `window`, a destination gets one page or ticket that aggregates the rest."""

    alike: Positive = 3
    """Beyond this many pages or tickets with one alert name, the rest are aggregated."""
    total: Positive = 20
    """Beyond this many of any name, each name is aggregated from its third."""
    window: Duration = Duration(10 * MINUTE)
    """The period in which they are counted, for each destination."""


class Flapping(StrictStruct, frozen=True, kw_only=True):
    """From this many occurrences of one alert, its notifications stay open until it stops recurring."""

    occurrences: Annotated[int, Meta(ge=2)] = 3
    """An alert is flapping from this many occurrences."""
    quiet_for: Duration = Duration(10 * MINUTE)
    """A longer gap between occurrences resets the count, and resolves the notifications."""


class Route(StrictStruct, frozen=True, kw_only=True):
    """The routing settings of a destination."""

    name: str
    handles: tuple[Channel, ...]  # if empty, it is used only when a step or the drill settings name it
    owners: tuple[str, ...] = ()
    aggregates_storms: bool = True
    deduplicates_messages: bool = False  # a page and a ticket with the same text become one message


class Policy(StrictStruct, frozen=True, kw_only=True):
    cluster: ClusterName = field(default_factory=ClusterName)
    """The name of the cluster that this instance serves."""
    guards: Guards = field(default_factory=Guards)
    """The limits on automatic cordons."""
    nodes: Nodes = field(default_factory=Nodes)
    """How alerts and labels identify nodes, pools and failure domains."""
    groups: Groups = field(default_factory=Groups)
    """When nodes that fail together become one group, with one page."""
    lemons: Lemons = field(default_factory=Lemons)
    """When a node that keeps failing stays out until an operator returns it."""
    releases: Releases = field(default_factory=Releases)
    """The timing of health checks, soaks and reminders."""
    repairs: Repairs = field(default_factory=Repairs)
    """The limits on tasks."""
    storms: Storms = field(default_factory=Storms)
    """When pages and tickets are aggregated."""
    flapping: Flapping = field(default_factory=Flapping)
    """When a recurring alert keeps its page and ticket open."""
    heartbeats: tuple[str, ...] = ("Watchdog", "DeadMansSwitch")
    """The names of alerts that always fire. They open no incident, and their absence pages."""
    dry_run: bool = False
    """Decide and record, but change no cluster and notify nobody."""

    def build_task_definitions(self) -> dict[str, TaskDefinition]:
        """Return the configured tasks by name. Only the full settings have any."""
        return {}
