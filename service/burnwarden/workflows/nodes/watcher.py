"""Reconciles incidents and the inventory with external uncordons, replaced nodes and stale marks."""

import asyncio
import time

import structlog
from msgspec import structs

from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import PermanentError
from burnwarden.domain.incidents import nodes
from burnwarden.domain.incidents.enums import CordonPhase, IncidentKind
from burnwarden.domain.incidents.events import NodeObserved, Tick
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import NodeHistory
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import incidents, inventory
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import GUARDS_CHANNEL
from burnwarden.workflows.nodes.drain_trigger import DrainTrigger
from burnwarden.workflows.nodes.machine_tracker import MachineTracker

log = structlog.get_logger()
_BATCH_DELAY_SECONDS = 0.1  # a burst of changes shares one read
_BATCH_SIZE = 1000
_NODE_LIST_TIMEOUT_SECONDS = 10.0
_SWEEP_INTERVAL_SECONDS = 60.0


class NodeWatcher:
    def __init__(
        self,
        db: Database,
        backend: Backend,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        backlog_gate: PriorityGate,
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._backlog_gate = backlog_gate
        self._backend = backend
        self._fleet = backend.fleet
        self._machine_tracker = MachineTracker(db, backend.fleet, incident_service)
        self._changed_names: set[str] = set()
        self._machines: dict[str, inventory.Machine] = {}
        self._swept_at = float("-inf")
        self._wakeup = asyncio.Event()

    async def start(self, supervisor: TaskSupervisor) -> None:
        async with self._db.read() as connection:
            self._machines = await inventory.list_present_machines(connection)
        history_by_uid = {
            uid: NodeHistory(machine.gpus, machine.pool, machine.reported_gpus)
            for uid, machine in self._machines.items()
        }
        self._fleet.restore_history(history_by_uid, self._context_provider.settings.nodes.pool_label)
        drain_trigger = DrainTrigger(self._db, self._fleet)
        drain_trigger.start(supervisor)
        supervisor.run_with_restart(
            "node cache", lambda: self._backend.run(self.enqueue_node, drain_trigger.enqueue_node)
        )
        self._wakeup = supervisor.run_on_wakeup(
            "node watch", self._process_changes, poll_seconds=_SWEEP_INTERVAL_SECONDS
        )

    async def wait_for_node_list(self) -> None:
        """Return without the list after a timeout, so that an unreachable cluster delays no page."""
        deadline = time.monotonic() + _NODE_LIST_TIMEOUT_SECONDS
        while not self._fleet.loaded and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def enqueue_node(self, name: str) -> None:
        self._changed_names.add(name)
        self._wakeup.set()

    async def _process_changes(self) -> None:
        await asyncio.sleep(_BATCH_DELAY_SECONDS)
        while not self._fleet.synced:
            await asyncio.sleep(_BATCH_DELAY_SECONDS)
        await self._backlog_gate.wait_until_idle()
        if time.monotonic() - self._swept_at >= _SWEEP_INTERVAL_SECONDS:
            await self._sweep_fleet()
        while self._changed_names:
            names = [self._changed_names.pop() for _ in range(min(_BATCH_SIZE, len(self._changed_names)))]
            try:
                await self._record_machines(names)
                await self._compare_nodes(names)
                await self._machine_tracker.process_changes(names)
            except BaseException:
                self._changed_names.update(names)
                raise

    async def _sweep_fleet(self) -> None:
        """Find the changes that no watch event reports, because they happened while no replica ran."""
        fleet = self._fleet
        self._changed_names |= {node.name for node in fleet.nodes.values() if node.marked}
        self._changed_names |= {
            machine.node for machine in self._machines.values() if machine.node not in fleet.nodes
        }
        async for page in self._incident_service.iter_live_incidents(IncidentKind.NODE):
            self._changed_names |= {incident.subject for incident in page if self._has_changed(incident)}
        await self._machine_tracker.transfer_faults()
        self._swept_at = time.monotonic()
        self._db.wake_listeners([GUARDS_CHANNEL])

    def _has_changed(self, incident: Incident) -> bool:
        node, facts = self._fleet.nodes.get(incident.subject), incident.node
        if facts is None or facts.other_cluster or incident.closed_at is not None:
            return False
        if not facts.uid:
            return not facts.problem or len(self._fleet.find_candidates(incident.subject)) == 1
        if node is None or incident.is_repairing or nodes.has_drift(incident, node):
            return True
        cordon = incident.cordon
        went_down = (
            cordon is not None
            and cordon.phase == CordonPhase.EXTERNAL
            and not (node.ready or cordon.was_down)
        )
        return went_down or (node.planned_work, node.eligible) != (facts.controller, not facts.problem)

    async def _compare_nodes(self, names: list[str]) -> None:
        async with self._db.read() as connection:
            latest = await incidents.load_latest(
                connection, [Subject(IncidentKind.NODE, name).key for name in names]
            )
        open_incidents = {
            loaded.incident.subject: loaded.incident
            for loaded in latest.values()
            if loaded.incident.closed_at is None
        }
        ticks = {}
        for name in names:
            incident = open_incidents.get(name)
            if nodes.has_drift(incident, self._fleet.nodes.get(name)):
                try:
                    await self._reconcile_node(name, incident)
                except PermanentError as error:  # the next sweep retries this node
                    log.warning("reconciling a node with its incident failed", node=name, error=str(error))
            elif incident and self._has_changed(incident):
                ticks[incident.id] = [Tick()]
        await self._incident_service.apply_to_incidents(ticks)

    async def _reconcile_node(self, name: str, incident: Incident | None) -> None:
        """Read the node from the cluster first, because the cache may lack another replica's write."""
        node = await self._backend.refresh(name)
        if not nodes.has_drift(incident, node):
            return
        if incident is None and node is not None and node.owner is None:
            if not (self._context_provider.settings.dry_run or self._context_provider.controls.paused_by):
                await self._backend.remove_marks(node)
            return
        since = incident.cordon.since if incident and incident.cordon else None
        await self._incident_service.apply_events(Subject(IncidentKind.NODE, name), NodeObserved(node, since))

    async def _record_machines(self, names: list[str]) -> None:
        now, label = time.time(), self._context_provider.settings.nodes.pool_label
        present = {
            node.uid or node.name: node
            for name in names
            if (node := self._fleet.nodes.get(name)) and node.eligible
        }
        name_set = set(names)
        changed = [
            structs.replace(machine, gone_at=now)
            for uid, machine in self._machines.items()
            if machine.node in name_set and uid not in present
        ]
        for uid, node in present.items():
            previous = self._machines.get(uid)
            since = previous.first_seen_at if previous else now
            machine = inventory.Machine(uid, node.name, node.labels.get(label, ""), node.gpus, since)
            machine.reported_gpus = self._fleet.get_reported_gpus(node.name)
            if machine != previous:
                changed.append(machine)
        if changed:
            await self._db.write(lambda connection: inventory.save_machines(connection, changed))
            self._machines |= {machine.uid: machine for machine in changed}
            self._machines = {
                uid: machine for uid, machine in self._machines.items() if machine.gone_at is None
            }
