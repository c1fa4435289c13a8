"""Send the events that the passage of time causes: due timers and expired alerts."""

import time
from collections.abc import Iterable

from burnwarden.domain.incidents import alert_state
from burnwarden.domain.incidents.events import AlertsExpired, Tick
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.units import HOUR
from burnwarden.runtime.scheduler import Scheduler
from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.store import incidents
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService

_BATCH_SIZE = 200


class IncidentTimers:
    def __init__(
        self, db: Database, incident_service: IncidentService, context_provider: DecisionContextProvider
    ) -> None:
        self._db = db
        self._incident_service = incident_service
        self._context_provider = context_provider

    def start(self, supervisor: TaskSupervisor, scheduler: Scheduler) -> None:
        supervisor.run_on_wakeup("timers", self.fire_due_timers, poll_seconds=0.5)
        scheduler.schedule_periodic("unheard alerts", HOUR, self._expire_alerts)
        supervisor.run_with_restart("review", self.reevaluate_incidents)

    async def fire_due_timers(self) -> None:
        while True:
            async with self._db.read() as connection:
                due_ids = await incidents.list_due_ids(connection, time.time(), _BATCH_SIZE)
            await self._send_ticks(due_ids)
            if len(due_ids) < _BATCH_SIZE:
                return

    async def reevaluate_incidents(self) -> None:
        """Decide again on each live incident that new settings or runbooks can affect."""
        is_active = not self._context_provider.policy.dry_run
        pagers = {route.name for route in self._context_provider.routes.all if "page" in route.handles}
        async for page in self._incident_service.iter_live_incidents():
            await self._send_ticks(
                incident.id
                for incident in page
                if incident.cordon
                or incident.wait_reasons
                or (incident.dry_run and is_active)
                or _is_missing_pager(incident, pagers)
            )

    async def _send_ticks(self, incident_ids: Iterable[int]) -> None:
        await self._incident_service.apply_to_incidents(
            {incident_id: [Tick()] for incident_id in incident_ids}
        )

    async def _expire_alerts(self) -> None:
        """End the alerts that no sender has repeated for `ALERT_EXPIRY_SECONDS`.

        Otherwise a lost resolution would keep its incident open and hide the alert's next occurrence.
        """
        now, has_alertmanager = time.time(), self._context_provider.settings.alertmanager is not None
        async for page in self._incident_service.iter_live_incidents():
            await self._incident_service.apply_to_incidents(
                {
                    incident.id: [AlertsExpired(expired)]
                    for incident in page
                    if (expired := alert_state.list_expired_alerts(incident, now, listed=has_alertmanager))
                }
            )
            if now - page[-1].opened_at < alert_state.ALERT_EXPIRY_SECONDS:
                return  # the incidents on later pages are newer


def _is_missing_pager(incident: Incident, pagers: set[str]) -> bool:
    """Whether `incident` has completed a page step and has no open page at one of `pagers`."""
    has_paged = any(key.kind == StepKind.PAGE for key in incident.step_keys)
    return has_paged and not pagers <= {page.destination for page in incident.open_notifications}
