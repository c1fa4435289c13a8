"""Find the incidents of a drill run, and end the run's effects on them."""

from burnwarden.domain.drills import effects
from burnwarden.domain.drills.effects import Attempt
from burnwarden.domain.drills.runs import Run
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import DrillEnded
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.store import drills, incidents
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.service import IncidentService


class RunIncidents:
    def __init__(self, db: Database, incident_service: IncidentService) -> None:
        self._db = db
        self._incident_service = incident_service

    async def find_incident(self, run: Run) -> Incident | None:
        """Return `run.incident` once it is set, and until then any open incident on the run's canary."""
        async with self._db.read() as connection:
            if run.incident:
                loaded = (await incidents.load_by_id(connection, [run.incident])).get(run.incident)
                return loaded.incident if loaded else None
            keys = [] if run.kind == "burn" else [Subject(IncidentKind.NODE, run.subject).key]
            latest = (await incidents.load_latest(connection, keys)).values()
        return next((loaded.incident for loaded in latest if loaded.incident.closed_at is None), None)

    async def list_incidents(self, run: Run) -> list[Incident]:
        """Return them oldest first. `run.incident` is included even if a real fault has taken it over."""
        subject = (
            Subject(IncidentKind.SLO, run.subject, run.label)
            if run.kind == "burn"
            else Subject(IncidentKind.NODE, run.subject)
        )
        async with self._db.read() as connection:
            drill_incidents = await drills.list_drill_incidents(connection)
            latest = await incidents.load_latest(connection, [subject.key])
            linked = await incidents.load_by_id(connection, [run.incident] if run.incident else [])
        candidates = [*drill_incidents, *(loaded.incident for loaded in latest.values())]
        by_id = {incident.id: incident for incident in candidates if effects.belongs_to_run(run, incident)}
        by_id |= {incident_id: loaded.incident for incident_id, loaded in linked.items()}
        return [by_id[incident_id] for incident_id in sorted(by_id)]

    async def end_effects(self, run: Run) -> list[Incident]:
        """End the run's alerts, notifications and cordon. Return the incidents as they were. Idempotent."""
        run_incidents = await self.list_incidents(run)
        await self._incident_service.apply_to_incidents(
            {
                incident.id: [DrillEnded(run.label)]
                for incident in run_incidents
                if effects.has_open_effects(run, incident)
            }
        )
        return run_incidents

    async def list_attempts(self, incident_ids: list[int]) -> list[Attempt]:
        async with self._db.read() as connection:
            return [
                attempt
                for incident_id in incident_ids
                for attempt in await drills.list_attempts(connection, incident_id)
            ]
