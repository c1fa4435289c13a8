"""Open the transactions in which incidents change. `unit_of_work.py` does the work inside them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import Event, SystemIncidentCleared, SystemIncidentRaised
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.store import incidents
from burnwarden.store.database import Connection, Database
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

_PAGE_SIZE = 500


class IncidentService:
    def __init__(self, db: Database, context_provider: DecisionContextProvider) -> None:
        self._db = db
        self._context_provider = context_provider

    async def run_in_transaction[T](
        self, operation: Callable[[UnitOfWork], Awaitable[T]], *, read_controls: bool = True
    ) -> T:
        """Run `operation` in one transaction, and again if it conflicts with another transaction.

        Without `read_controls`, decisions use the cached fleet controls, which saves one query.
        """

        async def run_operation(connection: Connection) -> T:
            controls = await CONTROLS.read(connection) if read_controls else None
            return await operation(
                UnitOfWork(self._db, connection, self._context_provider.build_context(controls))
            )

        return await self._db.write(run_operation)

    async def apply_events(self, subject: Subject, *events: Event) -> Incident | None:
        """Apply `events` in a transaction of their own, and return the latest incident of `subject`."""
        decisions = await self.run_in_transaction(
            lambda unit_of_work: unit_of_work.apply_to_subjects({subject: events})
        )
        return decisions[-1].incident if decisions else None

    async def apply_to_incidents(self, events_by_incident_id: Mapping[int, Iterable[Event]]) -> None:
        """Apply the events in a transaction of their own, if there are any."""
        if events_by_incident_id:
            await self.run_in_transaction(
                lambda unit_of_work: unit_of_work.apply_to_incidents(events_by_incident_id)
            )

    async def raise_system_incident(self, name: str, event: SystemIncidentRaised) -> Incident | None:
        """Open an incident about Burnwarden itself, or update the open one that has this `name`."""
        return await self.apply_events(Subject(IncidentKind.SYSTEM, name), event)

    async def clear_system_incident(self, name: str, reason: str) -> None:
        await self.apply_events(Subject(IncidentKind.SYSTEM, name), SystemIncidentCleared(reason))

    async def iter_live_incidents(self, kind: IncidentKind | None = None) -> AsyncIterator[list[Incident]]:
        """Yield the incidents that are open or still have firing alerts, in pages ordered by ID.

        No connection is held between pages.
        """
        last_id = 0
        while True:
            async with self._db.read() as connection:
                page = await incidents.list_live_after(connection, last_id, _PAGE_SIZE, kind)
            if not page:
                return
            yield page
            last_id = page[-1].id

    async def refresh_controls(self) -> None:
        """Update the cached fleet controls from the database."""
        async with self._db.read() as connection:
            self._context_provider.controls = await CONTROLS.read(connection)
