"""Burnwarden's own metrics, and the state of each GPU node for SLIs."""

import time
from collections.abc import Callable, Iterable

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from burnwarden.domain.incidents.enums import RESERVING_PHASES, CordonPhase
from burnwarden.domain.incidents.model import DRILL_URGENCY
from burnwarden.domain.incidents.public_names import to_public_phase
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.repairs.model import STARTED_STATES
from burnwarden.store import incidents, outbox, tasks
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.system.database_probe import DatabaseProbe
from burnwarden.workflows.system.task_metrics import TaskMetrics


class Metrics:
    def __init__(self, db: Database, context_provider: DecisionContextProvider) -> None:
        self._db = db
        self._context_provider = context_provider
        self._drill_nodes: set[str] = set()
        self._task_nodes: set[str] = set()
        self._repair_times: dict[str, float] = {}
        self._database_probe = DatabaseProbe(self._read_database_gauges)
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._task_metrics = TaskMetrics(registry)

        def create_gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"burnwarden_{name}", description, labels, registry=registry)

        def create_histogram(
            name: str, description: str, buckets: Iterable[float], *labels: str
        ) -> Histogram:
            return Histogram(
                f"burnwarden_{name}", description, labels, buckets=tuple(buckets), registry=registry
            )

        self.alerts = Counter("burnwarden_alerts", "Alerts committed, re-sends included", registry=registry)
        self.actions = Counter(
            "burnwarden_actions", "Attempts at actions", ("kind", "outcome"), registry=registry
        )
        self.cordon_latency = create_histogram(
            "cordon_latency_seconds",
            "Time from an alert's arrival to its cordon",
            (0.01, 0.05, 0.25, 1, 5, 60),
        )
        self.loops = create_histogram(
            "loop_utilisation_ratio", "A scheduled job's duration over its interval", (0.1, 0.5, 1), "loop"
        )
        self.phases = create_histogram(
            "phase_seconds", "The duration of internal phases", (0.005, 0.05, 0.25, 1, 5), "phase"
        )
        self._failed_actions = create_gauge(
            "actions_failed", "Actions that failed permanently and have not been retried"
        )
        self._oldest_action_age = create_gauge(
            "outbox_oldest_seconds", "Age of the oldest action that is overdue or failing"
        )
        self._database_up = create_gauge("database_up", "Whether the database answered this scrape")
        self._cordons = create_gauge("cordons", "Cordons by phase", "phase")
        if (fleet := context_provider.fleet) is not None:
            create_gauge("fleet_synced", "Whether the node cache is current").set_function(
                lambda: fleet.synced
            )
        create_gauge("paused", "Whether node actions are paused").set_function(
            lambda: bool(context_provider.controls.paused_by)
        )
        create_gauge("dry_run", "Whether this is a dry run").set(context_provider.policy.dry_run)

    def observe_loop_utilisation(self, job_name: str, ratio: float) -> None:
        self.loops.labels(job_name).observe(ratio)

    async def render(self) -> bytes:
        """Return the body of `/metrics`, even while the database is down or hangs."""
        self._database_up.set(await self._database_probe.run())
        return generate_latest(self.registry) + self._render_node_metrics().encode()

    async def _read_database_gauges(self) -> None:
        async with self._db.read() as connection:
            failed_count, oldest_seconds = await outbox.measure_backlog(connection, time.time())
            reservations = await incidents.list_reservations(connection)
            await self._task_metrics.update_gauges(connection, time.time())
            active_tasks = await tasks.list_active_tasks(connection)
            since = time.time() - self._context_provider.policy.lemons.window
            self._repair_times = await tasks.list_repair_times(connection, since)
        self._task_nodes = {task.node for task in active_tasks if task.state in STARTED_STATES}
        self._drill_nodes = {
            reservation.node
            for reservation in reservations
            if reservation.urgency == DRILL_URGENCY and reservation.phase in RESERVING_PHASES
        }
        self._failed_actions.set(failed_count)
        self._oldest_action_age.set(oldest_seconds)
        for phase in CordonPhase:
            self._cordons.labels(to_public_phase(phase)).set(
                sum(reservation.phase == phase for reservation in reservations)
            )

    def _render_node_metrics(self) -> str:
        """Format the series directly, because the client library takes almost a second for 10,000 nodes."""
        fleet, controls, now = self._context_provider.fleet, self._context_provider.controls, time.time()
        if fleet is None or not fleet.synced:
            return ""  # stale values would report failed nodes as healthy
        nodes = [(fleet.nodes[name], msgspec.json.encode(name).decode()) for name in fleet.eligible]
        planned_names = {
            node.name
            for node, _ in nodes
            if node.planned_work or node.name in self._task_nodes or controls.find_active_window(node, now)
        }
        series: tuple[tuple[str, str, Callable[[Node], int | None]], ...] = (
            ("gpus", "GPUs that the node should have", lambda node: node.gpus),
            # A node can stay powered down for weeks, and a value of 0 would keep an alert firing that long.
            (
                "allocatable_gpus",
                "GPUs that the node offers",
                lambda node: None if node.power_saving else node.allocatable_gpus,
            ),
            ("ready", "Whether the node is ready", lambda node: None if node.power_saving else node.ready),
            ("schedulable", "Whether the node is not cordoned", lambda node: not node.cordoned),
            ("planned", "Present during planned work", lambda node: node.name in planned_names or None),
            (
                "repaired_timestamp_seconds",
                "When the node's latest successful reset or reboot started",
                lambda node: int(self._repair_times.get(node.name, 0)) or None,
            ),
            (
                "drilling",
                "Present while a drill uses the node",
                lambda node: node.name in self._drill_nodes or None,
            ),
        )
        lines = []
        for name, description, get_value in series:
            metric = f"burnwarden_node_{name}"
            lines += [f"# HELP {metric} {description}\n", f"# TYPE {metric} gauge\n"]
            lines += [
                f"{metric}{{node={quoted_name}}} {value:d}\n"
                for node, quoted_name in nodes
                if (value := get_value(node)) is not None
            ]
        return "".join(lines) + _render_planned_aliases(fleet, planned_names)


def _render_planned_aliases(fleet: Fleet, planned_names: set[str]) -> str:
    """An exporter's series may identify its node only by an address, which PromQL cannot resolve."""
    metric = "burnwarden_planned_alias"
    aliases = {address for name in planned_names for address in fleet.nodes[name].addresses}
    if planned_names:
        aliases |= {alias for alias, node_names in fleet.pods.items() if node_names <= planned_names}
    # In `instance`, an IPv6 address is in brackets.
    labels = (msgspec.json.encode(f"[{alias}]" if ":" in alias else alias).decode() for alias in aliases)
    header = (
        f"# HELP {metric} An address or exporter pod of a node under planned work\n# TYPE {metric} gauge\n"
    )
    return header + "".join(f"{metric}{{alias={label}}} 1\n" for label in labels)
