"""Runs the service's decision function and planners on a virtual clock and in-memory state.

The simulated cluster and destinations execute every action immediately. A node has no jobs, every
task succeeds, and every health query passes. Nothing is approved unless the caller sends the command.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from msgspec import structs

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents import drains, events, releases
from burnwarden.domain.incidents.aggregate_updates import plan_aggregate_updates
from burnwarden.domain.incidents.context import DecisionContext, FleetControls, NotificationRoutes
from burnwarden.domain.incidents.decide import apply_events, decide_subject
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind, ActionVerb, ResultState
from burnwarden.domain.incidents.events import Event
from burnwarden.domain.incidents.model import Action, FaultSpan, Incident, Outage, TimelineEntry
from burnwarden.domain.incidents.subjects import BLOCKED_CORDONS, Subject, resolve_subject
from burnwarden.domain.nodes import guards
from burnwarden.domain.nodes.actions import NodeWrite, plan_node_action
from burnwarden.domain.nodes.admissions import plan_admissions
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.nodes.groups import plan_groups
from burnwarden.domain.notifications import planning
from burnwarden.domain.notifications.model import Channel
from burnwarden.domain.notifications.planning import NotificationKey, QueuedAction
from burnwarden.domain.notifications.storms import StormWindow
from burnwarden.domain.policy import Policy, Route
from burnwarden.domain.repairs.tasks import TaskDefinition
from burnwarden.domain.runbooks.model import BudgetState, RunbookSet
from burnwarden.domain.units import Duration
from burnwarden.simulation.state import IncidentStore
from burnwarden.simulation.tasks import TaskSimulator

DEFAULT_ROUTES = (
    Route(name="pager", handles=("page",)),
    Route(name="tracker", handles=("ticket",)),
    Route(name="chat", handles=("notify",)),
)
NEVER_SECONDS = 1e12
_SOAK_MARGIN_SECONDS = 1e-3  # without it, floating-point rounding can leave a soak incomplete


class RecordedAction(NamedTuple):
    at: float
    incident: Incident
    action: Action
    is_suppressed: bool = False  # not sent, because a storm or another message covers it


class _DestinationState:
    def __init__(self, route: Route) -> None:
        self.route = route
        self.storm_windows: dict[Channel, StormWindow] = defaultdict(StormWindow)
        self.known_keys: set[NotificationKey] = set()
        self.open_keys: set[NotificationKey] = set()


class Simulator:
    def __init__(
        self,
        policy: Policy,
        runbooks: RunbookSet,
        fleet: Fleet | None,
        *,
        routes: Sequence[Route] = DEFAULT_ROUTES,
        budgets: Mapping[str, BudgetState] | None = None,
        can_verify: bool = True,
        tasks: Mapping[str, TaskDefinition] | None = None,
        now: float = 0.0,
    ) -> None:
        """`tasks` replaces the tasks that `policy` configures."""
        # Health is read only at the start and end of a soak, which must not count as a gap in the data.
        policy = structs.replace(
            policy, releases=structs.replace(policy.releases, check_every=Duration(NEVER_SECONDS))
        )
        self.context = DecisionContext(
            now=now,
            policy=policy,
            runbooks=runbooks,
            routes=NotificationRoutes(routes),
            fleet=fleet,
            controls=FleetControls(),
            can_verify=can_verify,
            budgets=budgets or {},
            tasks=policy.build_task_definitions() if tasks is None else tasks,
        )
        self._store = IncidentStore()
        self.tasks = TaskSimulator(
            self.context,
            self._store,
            apply_event=self.apply_event,
            apply_to_subject=self._apply_to_subject,
            schedule_callback=self.schedule_callback,
            run_due_work=self.run_due_work,
        )
        self.incidents = self._store.by_id
        self.open = self._store.open_by_id
        self.latest = self._store.latest_by_key
        self.recorded_actions: list[RecordedAction] = []
        self.openings: list[RecordedAction] = []  # the actions that opened a page, ticket or chat thread
        self.timeline: list[tuple[Incident, TimelineEntry]] = []
        self.periods: dict[tuple[int, int], Outage | FaultSpan] = {}
        self._admissions: deque[tuple[float, str]] = deque()  # expiry time and node name
        self._guard_inputs: object = None  # of the latest evaluation
        self._outbox: list[tuple[Incident, Action]] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._timer_sequence = count()
        self._destinations = {route.name: _DestinationState(route) for route in routes}

    def receive(self, alerts: Iterable[Alert]) -> None:
        """Process `alerts` as one webhook that arrives at the current time."""
        heartbeats = self.context.policy.heartbeats
        self._assign_alerts(alert for alert in alerts if alert.labels.get("alertname") not in heartbeats)
        self.run_due_work()

    def send(self, subject: Subject, event: Event) -> None:
        self._apply_to_subject(subject, [event])
        self.run_due_work()

    def send_to_incident(self, incident: Incident, event: Event) -> None:
        if incident.closed_at is None:
            self.apply_event(incident, event)
            self.run_due_work()

    def run_until(self, end_time: float) -> None:
        while self._timers and self._timers[0][0] <= end_time:
            due_at, _, callback = heapq.heappop(self._timers)
            self.context.now = max(self.context.now, due_at)
            callback()
        self.context.now = max(self.context.now, end_time)

    def schedule_callback(self, due_at: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (due_at, next(self._timer_sequence), callback))

    def run_due_work(self) -> None:
        """Evaluate the guards, update aggregate incidents and execute actions until the outbox is empty."""
        while True:
            self._admit_cordons()
            self.tasks.admit_tasks()
            self._update_aggregates()
            if not self._outbox:
                return
            batch, self._outbox = self._outbox, []
            self._deliver_notifications(batch)
            for incident, action in batch:
                if not action.destination:
                    self.recorded_actions.append(RecordedAction(self.context.now, incident, action))
                    self.execute_action(incident, action)

    # Extension points

    def on_decision(self, decision: Decision) -> None:
        """Called after each decision, so that a subclass can collect totals or simulate operators."""

    def apply_event(self, incident: Incident, event: Event) -> None:
        previous_due_at = incident.due_at
        decision = apply_events(incident, [event], self.context)
        self._save_decision(decision, previous_due_at)
        if decision.reassigned_alerts:
            self._assign_alerts(decision.reassigned_alerts)

    def execute_action(self, incident: Incident, action: Action) -> None:
        """Execute an `action` that has no destination."""
        if action.kind in (ActionKind.CORDON, ActionKind.UNCORDON, ActionKind.REMOVE_MARKS):
            self.write_node(incident, action)
        elif action.kind == ActionKind.DRAIN and (drain := drains.get_current_drain(incident, action)):
            self.apply_event(incident, events.DrainObserved(drain.sequence_number, []))
        elif action.kind == ActionKind.REPAIR:
            self.tasks.execute_action(incident, action)
        elif action.kind == ActionKind.VERIFY and (
            verification := releases.get_current_verification(incident, action)
        ):
            healthy = events.HealthObserved(verification.sequence_number, True, "assumed")
            soak_ends_at = self.context.now + verification.soak + _SOAK_MARGIN_SECONDS
            self.schedule_callback(soak_ends_at, partial(self.send_to_incident, incident, healthy))
            self.apply_event(incident, healthy)

    def write_node(self, incident: Incident, action: Action, *, is_delayed: bool = False) -> None:
        """Make one attempt of a node `action`. With `is_delayed`, a cordon rechecks the guards first."""
        context, fleet = self.context, self.context.fleet
        if fleet is None:
            return
        node, blocked_reason = fleet.nodes.get(incident.subject), ""
        if is_delayed and action.kind == ActionKind.CORDON:
            blocked_reason = guards.recheck_admitted(
                [incident], fleet, context.policy, context.controls, self._get_guard_usage()
            )[incident.id]
        plan = plan_node_action(action, incident, node, context, blocked_reason=blocked_reason)
        if node and plan.write is NodeWrite.CORDON:
            fleet.put(structs.replace(node, cordoned=True, owner=incident.id, marked=True))
            if is_delayed:
                self._record_admission(node.name)
        elif node and plan.write is NodeWrite.UNCORDON:
            fleet.put(structs.replace(node, cordoned=False, owner=None, marked=False))
        elif node and plan.write is NodeWrite.REMOVE_MARKS:
            fleet.put(structs.replace(node, marked=False))
        self.apply_event(
            incident, events.ActionFinished(action, ResultState(plan.state), plan.detail, plan.owns_cordon)
        )

    # Decisions

    def _assign_alerts(self, alerts: Iterable[Alert]) -> None:
        alerts_by_subject: dict[Subject, list[Event]] = defaultdict(list)
        for alert in alerts:
            alerts_by_subject[resolve_subject(alert, self.context)].append(alert)
        for subject, subject_alerts in alerts_by_subject.items():
            self._apply_to_subject(subject, subject_alerts)

    def _apply_to_subject(self, subject: Subject, subject_events: list[Event]) -> None:
        latest = self.latest.get(subject.key)
        previous_due_at = latest.due_at if latest else None
        reassigned_alerts: list[Alert] = []
        for decision in decide_subject(subject, latest, subject_events, self.context):
            self._save_decision(decision, previous_due_at if decision.incident is latest else None)
            reassigned_alerts += decision.reassigned_alerts
        if reassigned_alerts:
            self._assign_alerts(reassigned_alerts)

    def _save_decision(self, decision: Decision, previous_due_at: float | None) -> None:
        incident = decision.incident
        self._store.save_incident(incident)
        self.tasks.record_runs(decision)
        if incident.due_at is not None and incident.due_at != previous_due_at:
            self.schedule_callback(incident.due_at, partial(self._fire_timer, incident, incident.due_at))
        for entry in decision.entries:
            self.timeline.append((incident, entry))
        for sequence_number, period in decision.periods.items():
            self.periods[incident.id, sequence_number] = period
        for action in decision.actions:
            if action.skipped:
                self.recorded_actions.append(RecordedAction(self.context.now, incident, action))
            else:
                self._outbox.append((incident, action))
        self.on_decision(decision)

    def _fire_timer(self, incident: Incident, due_at: float) -> None:
        if incident.due_at == due_at:
            self.send_to_incident(incident, events.Tick())

    # Guards and aggregate incidents

    def _admit_cordons(self) -> None:
        context, store, fleet = self.context, self._store, self.context.fleet
        if fleet is None or not store.cordon_requests:
            context.controls.has_blocked_cordons = False
            return
        self._expire_admissions()
        guard_inputs = (
            (store.guard_revision, fleet.revision, fleet.synced, len(self._admissions)),
            (context.policy, context.controls.paused_by),
        )
        if guard_inputs == self._guard_inputs:
            return
        self._guard_inputs = guard_inputs
        requests = sorted(store.cordon_requests.values())
        if not all(request.is_blocked for request in requests):
            self._group_incidents()
        plan = plan_admissions(requests, self._get_guard_usage(), context)
        context.controls.has_blocked_cordons = plan.has_blocked_cordons
        for incident_id, guard_decision in plan.decisions.items():
            incident = self.incidents[incident_id]
            self.apply_event(incident, guard_decision)
            if incident_id in plan.admitted_ids:
                self._record_admission(incident.subject)
        if plan.blocked_report:
            self._apply_to_subject(BLOCKED_CORDONS, [plan.blocked_report])

    def _record_admission(self, node_name: str) -> None:
        expires_at = self.context.now + self.context.policy.guards.window
        self._admissions.append((expires_at, node_name))
        self.schedule_callback(expires_at, self.run_due_work)

    def _expire_admissions(self) -> None:
        while self._admissions and self._admissions[0][0] <= self.context.now:
            self._admissions.popleft()

    def _get_guard_usage(self) -> guards.GuardUsage:
        self._expire_admissions()
        recent_nodes = [*(name for _, name in self._admissions), *self._store.unwritten_nodes.values()]
        return guards.GuardUsage(self._store.reserved_nodes.values(), recent_nodes)

    def _group_incidents(self) -> None:
        policy = self.context.policy
        for plan in plan_groups(
            self._store.list_recent_faults(self.context.now - policy.groups.window), policy
        ):
            self._apply_to_subject(plan.subject, [plan.report])
            grouped = events.Grouped(self.latest[plan.subject.key].id, plan.subject.name)
            for member_id in plan.new_member_ids:
                self.apply_event(self.incidents[member_id], grouped)

    def _update_aggregates(self) -> None:
        for aggregate in self._store.pop_changed_aggregates():
            members = self._store.list_members(aggregate)
            updates = plan_aggregate_updates(aggregate, members, len(members), self.context.now)
            for incident_id, incident_events in updates.items():
                for event in incident_events:
                    self.apply_event(self.incidents[incident_id], event)

    # Notifications

    def _deliver_notifications(self, batch: Sequence[tuple[Incident, Action]]) -> None:
        now = self.context.now
        queues: dict[str, list[QueuedAction]] = defaultdict(list)
        for index, (incident, action) in enumerate(batch):
            if action.destination:
                queues[action.destination].append(QueuedAction(index, incident.id, now, action))
        if not queues:
            return
        sent_indexes: set[int] = set()
        duplicate_indexes: set[int] = set()
        for name, queued_actions in queues.items():
            plan = self._plan_delivery(name, queued_actions)
            sent_indexes.update(queued.id for queued in plan.to_send)
            duplicate_indexes.update(queued.id for queued in plan.duplicates)
        for index, (incident, action) in enumerate(batch):
            if index in sent_indexes:
                self._send_notification(RecordedAction(now, incident, action))
            elif action.destination:
                skip_reason = planning.DUPLICATE_REASON if index in duplicate_indexes else ""
                suppressed = structs.replace(action, skipped=skip_reason)
                self.recorded_actions.append(RecordedAction(now, incident, suppressed, is_suppressed=True))

    def _plan_delivery(self, name: str, queued_actions: list[QueuedAction]) -> planning.NotificationPlan:
        if name not in self._destinations:  # a step's `to` can name a destination that has no route here
            self._destinations[name] = _DestinationState(Route(name=name, handles=()))
        destination = self._destinations[name]
        plan = planning.plan_notifications(
            queued_actions, destination.known_keys, destination.route, destination.storm_windows, self.context
        )
        destination.known_keys |= plan.new_keys
        for storm in plan.storms:
            self._apply_to_subject(storm.subject, [storm.report])
            member_ids = (member.incident_id for member in storm.members)
            self._store.add_storm_members(self.latest[storm.subject.key].id, member_ids)
        return plan

    def _send_notification(self, recorded: RecordedAction) -> None:
        action = recorded.action
        open_keys, key = (
            self._destinations[action.destination].open_keys,
            (recorded.incident.id, action.topic),
        )
        if action.verb == ActionVerb.RESOLVE:
            open_keys.discard(key)
        elif action.verb == ActionVerb.OPEN and key not in open_keys:
            open_keys.add(key)
            self.openings.append(recorded)
        self.recorded_actions.append(recorded)
