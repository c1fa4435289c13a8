"""Moves a machine's unrepaired fault to the node name under which the machine has registered again."""

from collections.abc import Iterable
from functools import partial

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import MachineFaultInherited, MachineRenamed
from burnwarden.domain.incidents.model import MachineFault
from burnwarden.domain.incidents.registrations import build_machine_fault, find_new_name
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.store import incidents, machine_faults
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork


class MachineTracker:
    def __init__(self, db: Database, fleet: Fleet, incident_service: IncidentService) -> None:
        self._db = db
        self._fleet = fleet
        self._incident_service = incident_service
        self._registrations: dict[str, tuple[str, str, bool]] = {}  # UID, machine ID and readiness, by name

    async def process_changes(self, names: Iterable[str]) -> None:
        """Transfer faults if one of the nodes `names` has appeared, gone, or changed its readiness."""
        registrations = {
            name: (node.uid, node.machine_id, node.ready)
            if (node := self._fleet.nodes.get(name)) and node.eligible
            else None
            for name in names
        }
        if all(self._registrations.get(name) == value for name, value in registrations.items()):
            return
        await self.transfer_faults()
        for name, value in registrations.items():
            if value:
                self._registrations[name] = value
            else:
                self._registrations.pop(name, None)

    async def transfer_faults(self) -> None:
        async with self._db.read() as connection:
            unavailable_ids = [
                reservation.incident
                for reservation in await incidents.list_reservations(connection)
                if self._may_have_new_name(reservation.node)
            ]
            incidents_by_id = await incidents.load_by_id(connection, unavailable_ids)
            replaced_faults = await machine_faults.list_faults(connection)
        open_faults = [build_machine_fault(loaded.incident) for loaded in incidents_by_id.values()]
        for transfer, faults in (
            (self._transfer_open, open_faults),
            (self._transfer_replaced, replaced_faults),
        ):
            for fault in faults:
                if fault and (new_name := find_new_name(fault, self._fleet)):
                    await self._incident_service.run_in_transaction(partial(transfer, fault, new_name))

    def _may_have_new_name(self, name: str) -> bool:
        """A node that is only rebooting has no second Node object, so its incident need not be loaded."""
        node = self._fleet.nodes.get(name)
        return node is None or (not node.ready and len(self._fleet.find_machine_nodes(node.machine_id)) > 1)

    async def _transfer_open(self, fault: MachineFault, new_name: str, unit_of_work: UnitOfWork) -> None:
        for incident in await unit_of_work.lock_incidents([fault.incident]):
            current_fault = build_machine_fault(incident)  # None if it was cleared or transferred since
            if current_fault and new_name != incident.subject:
                await unit_of_work.apply_to_incidents({incident.id: [MachineRenamed(new_name)]})
                await _apply_fault(current_fault, new_name, unit_of_work)

    async def _transfer_replaced(self, fault: MachineFault, new_name: str, unit_of_work: UnitOfWork) -> None:
        if await machine_faults.remove_fault(unit_of_work.connection, fault):
            await _apply_fault(fault, new_name, unit_of_work)


async def _apply_fault(fault: MachineFault, node_name: str, unit_of_work: UnitOfWork) -> None:
    subject = Subject(IncidentKind.NODE, node_name)
    await unit_of_work.apply_to_subjects({subject: [MachineFaultInherited(fault)]})
