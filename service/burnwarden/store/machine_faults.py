"""The unrepaired faults of machines whose node name now belongs to another machine."""
# ruff: noqa: RUF012  (msgspec copies empty defaults)

from burnwarden.domain.incidents.model import MachineFault
from burnwarden.domain.stored import StoredStruct
from burnwarden.store.database import Connection
from burnwarden.store.named_documents import NamedDocument

_MAX_FAULT_COUNT = 1000  # most replaced machines never return, so the oldest faults are dropped


class ReplacedMachines(StoredStruct, kw_only=True):
    faults: list[MachineFault] = []  # oldest first


_DOCUMENT = NamedDocument("replaced-machines", ReplacedMachines)


async def list_faults(connection: Connection) -> list[MachineFault]:
    return (await _DOCUMENT.read(connection)).faults


async def add_fault(connection: Connection, fault: MachineFault) -> None:
    faults = [*(await _DOCUMENT.lock(connection)).faults, fault]
    await _DOCUMENT.write(connection, ReplacedMachines(faults=faults[-_MAX_FAULT_COUNT:]))


async def remove_fault(connection: Connection, fault: MachineFault) -> bool:
    """Return False if another replica has already removed `fault`."""
    document = await _DOCUMENT.lock(connection)
    if fault not in document.faults:
        return False
    document.faults.remove(fault)
    await _DOCUMENT.write(connection, document)
    return True
