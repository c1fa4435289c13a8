"""Eight weeks of faults, run through the real decision code on a virtual clock with a simulated operator."""

import math
from collections import defaultdict
from functools import partial
from random import Random

from msgspec import structs

from burnwarden.demo import fleet
from burnwarden.demo.fleet import Fault
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.incidents.model import Action, Incident, TimelineEntry
from burnwarden.domain.units import DAY, HOUR, MINUTE
from burnwarden.simulation.replay.playback import OperatorDelays, Playback, Setup
from burnwarden.simulation.replay.recording import FiringInterval

DURATION_SECONDS = 56 * DAY  # the scorecard compares four weeks with the four before
ONCALL = "oncall"
# Rack number and days ago. Together they exhaust the fabric's budget, until the first leaves its window.
SWITCH_FAILURES = ((7, 50.4), (2, 25.2))
_FAULTS_PER_DAY = 1.5
# Fault type, relative frequency, and mean hours to repair.
_FAULT_DISTRIBUTION = (
    (fleet.HEAT, 5, 1),
    (fleet.OFF_THE_BUS, 3, 20),
    (fleet.STUCK, 3, 2),
    (fleet.ECC, 3, 14),
    (fleet.REMAP, 1, 40),
    (fleet.NVLINK, 2, 26),
    (fleet.DOWN, 2, 3),
    (fleet.LINK, 2, 5),
)
# Alert, summary, days ago, hours.
_OTHER_ALERTS = (
    ("CheckpointSuccessLow", "Checkpoint writes to the shared file system are failing", 17.3, 0.8),
    ("SchedulerQueueWaitHigh", "Jobs in the queue tuning wait too long for GPUs", 33.6, 9),
    ("SchedulerQueueWaitHigh", "Jobs in the queue research wait too long for GPUs", 9.1, 6),
    ("MfuRegression", "pretrain/moe-70b is down to an MFU of 31%", 4.4, 11),
)


def generate_faults(now: float, rng: Random) -> list[Fault]:
    """Return faults by start time. Two nodes stay cordoned: a lemon, and one that awaits approval."""
    faults = [
        Fault(fleet.LEMON, fleet.STUCK, now - 19.2 * DAY, now - 19.1 * DAY, gpu=6),
        Fault(fleet.LEMON, fleet.ECC, now - 8.5 * DAY, now - 8.2 * DAY, gpu=6),
        Fault(fleet.LEMON, fleet.OFF_THE_BUS, now - 21 * HOUR, now - 17 * HOUR, gpu=6),
        Fault(fleet.REPAIRED, fleet.NVLINK, now - 19 * HOUR, now - 40 * MINUTE, gpu=1),
    ]
    for rack_number, days in SWITCH_FAILURES:
        timestamp = now - days * DAY
        faults += [
            Fault(node, fleet.LINK, timestamp, timestamp + 5.5 * HOUR, links=fleet.GPUS)
            for node in fleet.list_rack_nodes(rack_number)
        ]
    scenario_nodes = {
        fleet.HOT,
        fleet.LEMON,
        fleet.REPAIRED,
        *fleet.CANARIES,
        *fleet.list_rack_nodes(fleet.FAILING_RACK),
    }
    other_nodes = [name for name in fleet.NAMES if name not in scenario_nodes]
    timestamp = now - DURATION_SECONDS
    while (timestamp := timestamp + rng.expovariate(_FAULTS_PER_DAY / DAY)) < now - 4 * HOUR:
        ((fault_type, _, hours),) = rng.choices(
            _FAULT_DISTRIBUTION, [weight for _, weight, _ in _FAULT_DISTRIBUTION]
        )
        end = min(timestamp + hours * HOUR * rng.uniform(0.3, 1.7), now - 3.5 * HOUR)
        faults.append(Fault(rng.choice(other_nodes), fault_type, timestamp, end, rng.randrange(fleet.GPUS)))
    return sorted(faults, key=lambda fault: fault.starts_at)


class SimulatedHistory(Playback):
    def __init__(self, setup: Setup, now: float, rng: Random) -> None:
        super().__init__(
            setup, fleet.build_nodes(), OperatorDelays(approve_after=50 * MINUTE), now - DURATION_SECONDS
        )
        self._rng, self._until = rng, now
        self._paged_incident_ids: set[int] = set()
        self.entry_batches: dict[int, list[list[TimelineEntry]]] = defaultdict(
            list
        )  # of each decision, by incident

    def simulate_faults(self, faults: list[Fault]) -> None:
        intervals = [FiringInterval(fault.starts_at, fault.ends_at, fault.alert) for fault in faults]
        for name, summary, days, hours in _OTHER_ALERTS:
            timestamp = self._until - days * DAY
            alert = fleet.build_alert({"alertname": name, "severity": "warning"}, summary, timestamp)
            intervals.append(FiringInterval(timestamp, timestamp + hours * HOUR, alert))
        self.play_intervals(intervals, math.inf, self._until)

    def on_decision(self, decision: Decision) -> None:
        super().on_decision(decision)
        incident = decision.incident
        self.entry_batches[incident.id].append(decision.entries)
        if incident.id not in self._paged_incident_ids and any(
            action.kind == ActionKind.PAGE for action in decision.actions
        ):
            self._paged_incident_ids.add(incident.id)
            timestamp = self.context.now + self._rng.uniform(1, 9) * MINUTE
            self.schedule_callback(
                timestamp, partial(self.send_to_incident, incident, events.AcknowledgeCommand())
            )

    def apply_event(self, incident: Incident, event: events.Event) -> None:
        if isinstance(event, events.Command):
            event = structs.replace(event, by=ONCALL)
        elif isinstance(event, events.HealthObserved):
            event = structs.replace(event, detail="simulated health data")
        super().apply_event(incident, event)

    def execute_action(self, incident: Incident, action: Action) -> None:
        """Delay a cordon by the cluster's latency, and a drain by the time that its jobs need."""
        carry_out = partial(super().execute_action, incident, action)

        def finish_action() -> None:
            carry_out()
            self.run_due_work()

        if action.kind == ActionKind.CORDON:
            self.schedule_callback(self.context.now + self._rng.uniform(0.1, 0.6), finish_action)
        elif action.kind == ActionKind.DRAIN:
            self.schedule_callback(self.context.now + self._rng.uniform(1, 15) * MINUTE, finish_action)
        else:
            carry_out()
