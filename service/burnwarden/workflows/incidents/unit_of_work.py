"""Apply events to incidents in one transaction: load, decide, and store the results with their actions."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set

import structlog

from burnwarden.domain.alerts import Alert
from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decide import apply_events, decide_subject
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import CordonPhase, EscalationName
from burnwarden.domain.incidents.events import Event, Tick
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.incidents.releases import is_ready
from burnwarden.domain.incidents.subjects import Subject, resolve_subject
from burnwarden.domain.incidents.undecodable import redirect_events
from burnwarden.domain.units import MINUTE
from burnwarden.store import audit, incidents, machine_faults, outbox
from burnwarden.store.database import Connection, Database

log = structlog.get_logger()
CONTROLS_CHANNEL = "controls"  # notified when the fleet controls change
GUARDS_CHANNEL = "guards"  # notified when a cordon request needs a guard evaluation
TASKS_CHANNEL = "task admissions"  # notified when a task run changes
GROUPS_CHANNEL = "groups"  # notified when a node is ready for release and waits for its group
ROLLOUTS_CHANNEL = "rollouts"  # notified when a rollout or the incident of one of its nodes changes


class UnitOfWork:
    """One database transaction, and the context for the decisions that are made in it."""

    def __init__(self, db: Database, connection: Connection, context: DecisionContext) -> None:
        self._db = db
        self.connection = connection
        self.context = context
        self._saved_incidents: dict[int, Incident] = {}

    def notify_channels(self, *channels: str) -> None:
        """Wake the subscribers of `channels`, on every replica, when this transaction commits."""
        self._db.notify(self.connection, *channels)

    def cancel_notification(self, channel: str) -> None:
        self._db.cancel_notify(self.connection, channel)

    async def apply_to_subjects(self, events_by_subject: Mapping[Subject, Iterable[Event]]) -> list[Decision]:
        """Apply events to each subject's latest incident. An event may open a new incident."""
        if not events_by_subject:
            return []
        keys = {subject: subject.key for subject in events_by_subject}
        incidents_by_key, undecodable_ids = await incidents.lock_latest(self.connection, keys.values())
        self.context.now = time.time()  # read after locking, so that an incident's timestamps never decrease
        changes: list[tuple[Decision, incidents.LoadedIncident | None]] = []
        redirected_events: dict[Subject, list[Event]] = {}
        for subject, events in events_by_subject.items():
            if undecodable_ids and keys[subject] in undecodable_ids:
                for target, event in redirect_events(subject, undecodable_ids[keys[subject]], events):
                    redirected_events.setdefault(target, []).append(event)
                continue
            loaded = incidents_by_key.get(keys[subject])
            for decision in decide_subject(
                subject, loaded.incident if loaded else None, events, self.context
            ):
                changes.append((decision, loaded))
                loaded = None
        return await self._save_decisions(changes) + await self.apply_to_subjects(redirected_events)

    async def apply_to_incidents(
        self, events_by_incident_id: Mapping[int, Iterable[Event]]
    ) -> list[Decision]:
        incidents_by_id = await incidents.load_by_id(self.connection, events_by_incident_id.keys(), lock=True)
        self.context.now = time.time()
        return await self._save_decisions(
            [
                (self._apply_events(loaded, events_by_incident_id[incident_id]), loaded)
                for incident_id, loaded in incidents_by_id.items()
            ]
        )

    async def correct_timers(
        self, incident_ids: Collection[int], correct: Callable[[Incident, float], None]
    ) -> None:
        """Call `correct(incident, now)` on each incident after a clock step, and store the result."""
        incidents_by_id = await incidents.load_by_id(self.connection, incident_ids, lock=True)
        self.context.now = time.time()
        for loaded in incidents_by_id.values():
            correct(loaded.incident, self.context.now)
        await self._save_decisions(
            [(self._apply_events(loaded, [Tick()]), loaded) for loaded in incidents_by_id.values()]
        )

    def _apply_events(self, loaded: incidents.LoadedIncident, events: Iterable[Event]) -> Decision:
        """Escalate an unexpected exception, so that it does not stop the batch's other timers and cordons."""
        try:
            return apply_events(loaded.incident, events, self.context)
        except RejectedError:
            raise
        except Exception:
            log.exception("failed to apply events to an incident", incident=loaded.incident.id)
            decision = Decision(incidents.decode_incident(loaded.incident.id, loaded.stored), self.context)
            decision.escalate_problem(
                EscalationName.INTERNAL_ERROR, "Burnwarden failed to process this incident; see its log"
            )
            decision.incident.due_at = self.context.now + MINUTE
            return decision

    async def lock_incidents(self, incident_ids: Collection[int]) -> list[Incident]:
        incidents_by_id = await incidents.load_by_id(self.connection, incident_ids, lock=True)
        return [loaded.incident for loaded in incidents_by_id.values()]

    async def load_incidents(self, incident_ids: Set[int]) -> dict[int, Incident]:
        """Return incidents by ID without locking them. Changes to them are not stored."""
        incidents_by_id = await incidents.load_by_id(
            self.connection, incident_ids - self._saved_incidents.keys()
        )
        return self._saved_incidents | {
            incident_id: loaded.incident for incident_id, loaded in incidents_by_id.items()
        }

    async def _save_decisions(
        self, changes: Sequence[tuple[Decision, incidents.LoadedIncident | None]]
    ) -> list[Decision]:
        connection, now = self.connection, self.context.now
        await incidents.save_decisions(connection, changes)
        decisions = [decision for decision, _ in changes]
        if audit_record := audit.get_current_record():
            audit_record.note_decisions(decisions)
        channels = await outbox.enqueue_actions(
            connection,
            ((decision.incident.id, action) for decision in decisions for action in decision.actions),
            now,
        )
        rescheduled_ids: list[int] = []
        reassigned_alerts: dict[Subject, list[Alert]] = defaultdict(list)
        for decision in decisions:
            self._saved_incidents[decision.incident.id] = decision.incident
            if (cordon := decision.incident.cordon) is not None and (
                cordon.phase == CordonPhase.REQUESTED
                or (cordon.phase == CordonPhase.BLOCKED and decision.entries)
            ):
                channels.add(GUARDS_CHANNEL)
            if decision.incident.group and not decision.group_ready and is_ready(decision.incident):
                channels.add(GROUPS_CHANNEL)
            if decision.task_runs:
                channels.add(TASKS_CHANNEL)
            if decision.entries and (repair := decision.incident.repair) and repair.rollout:
                channels.add(ROLLOUTS_CHANNEL)
            if decision.replaced_machine_fault:
                await machine_faults.add_fault(connection, decision.replaced_machine_fault)
            if decision.reschedule_now:
                rescheduled_ids.append(decision.incident.id)
            for alert in decision.reassigned_alerts:
                reassigned_alerts[resolve_subject(alert, self.context)].append(alert)
        if rescheduled_ids:
            await outbox.reschedule_now(connection, rescheduled_ids, now)
            channels |= {outbox.DRAIN, outbox.HEALTH, outbox.TASK}
        self.notify_channels(*channels)
        await self.apply_to_subjects(reassigned_alerts)
        return decisions
