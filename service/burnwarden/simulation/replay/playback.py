"""Feeds firing intervals to the simulator, simulates operators, and totals each node's time by state."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents import events, releases
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.model import Cordon, Incident
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import Policy, Route
from burnwarden.domain.repairs.admissions import STOPPED_REPAIRS
from burnwarden.domain.repairs.model import TaskRun
from burnwarden.domain.repairs.tasks import LOAD_TEST
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.units import DAY, HOUR, MINUTE, format_duration
from burnwarden.simulation.replay.recording import FiringInterval
from burnwarden.simulation.simulator import DEFAULT_ROUTES, NEVER_SECONDS, Simulator

# Why a node is cordoned, or `blocked` while the guards keep it in service.
NodeState = Literal["fault", "task", "soak", "approval", "lemon", "group", "blocked"]
SIMULATED_OPERATOR = "the simulated operator"
_REBOOT_SECONDS, _LOAD_TEST_SECONDS, _OTHER_TASK_SECONDS = 10 * MINUTE, 15 * MINUTE, 2 * MINUTE
TASK_ASSUMPTION = (
    f"Configured tasks succeed: a reboot in {format_duration(_REBOOT_SECONDS)}, a load test in "
    f"{format_duration(_LOAD_TEST_SECONDS)} and any other in {format_duration(_OTHER_TASK_SECONDS)}, "
    "or in half its timeout if that is shorter. They end XID alerts, and any other alert lasts as recorded."
)


class OperatorDelays(Struct, frozen=True, kw_only=True):
    """Seconds until an operator acts; infinity if nobody does."""

    approve_after: float = HOUR
    repair_after: float = 3 * DAY

    def list_assumptions(self) -> list[str]:
        def format_delay(seconds: float, suffix: str) -> str:
            return f"{format_duration(seconds)} {suffix}" if math.isfinite(seconds) else "never"

        return [
            "A release or a step that needs approval gets it, and a load test passes: "
            f"{format_delay(self.approve_after, 'after it is asked for')}.",
            "A lemon is repaired, which clears its strikes: "
            f"{format_delay(self.repair_after, 'after its last alert ends')}.",
            "Nobody approves a blocked cordon or drain, overrules one, silences an alert or plans work.",
        ]


class Setup(Struct, frozen=True, kw_only=True):
    """One side of a comparison."""

    policy: Policy
    runbooks: RunbookSet
    routes: Sequence[Route] = ()


class Playback(Simulator):
    def __init__(self, setup: Setup, nodes: Sequence[Node], delays: OperatorDelays, now: float) -> None:
        policy = replace(setup.policy, dry_run=False)
        super().__init__(
            policy,
            setup.runbooks,
            Fleet((replace(node, allocatable_gpus=node.gpus) for node in nodes), synced=True),
            routes=setup.routes or DEFAULT_ROUTES,
            now=now,
        )
        # Of the polled conditions, only `has_blocked_cordons` changes here, and `run_due_work` handles it.
        self.context.recheck_every = NEVER_SECONDS
        self.tasks.get_duration = _estimate_task_seconds
        self.seconds_by_node: dict[str, dict[NodeState, float]] = defaultdict(lambda: defaultdict(float))
        self.blocked_reasons: dict[int, str] = {}  # the first one, by incident ID
        self.lemon_ids: set[int] = set()
        self.horizon = math.inf  # nothing is known of faults after this
        self._delays = delays
        self._states: dict[int, tuple[NodeState, float]] = {}
        self._operator_tasks: dict[int, dict[str, float]] = {}  # due times, by incident ID and task
        self._had_blocked_cordons = False

    def play_intervals(self, intervals: Sequence[FiringInterval], horizon: float, until: float) -> None:
        self.horizon = horizon
        deliveries: dict[tuple[float, int], list[Alert]] = defaultdict(list)
        for start, end, alert in intervals:
            deliveries[start, 1].append(replace(alert, starts_at=start, ends_at=None))
            if end is not None:
                # At one instant, resolutions free capacity before firings, except for zero-length intervals.
                deliveries[end, 0 if end > start else 2].append(replace(alert, starts_at=start, ends_at=end))
        for (arrival_time, _), alerts in sorted(deliveries.items()):
            self.run_until(arrival_time)
            self.receive(alerts)
        self.run_until(until)
        for incident in self.open.values():
            self._record_state(incident, None, is_final=True)

    def run_due_work(self) -> None:
        super().run_due_work()
        if self._had_blocked_cordons != self.context.controls.has_blocked_cordons:
            self._had_blocked_cordons = self.context.controls.has_blocked_cordons
            for incident in (
                []
                if self._had_blocked_cordons
                else [i for i in self.open.values() if "drain" in i.pending_approvals]
            ):
                self.send_to_incident(incident, events.Tick())

    def on_decision(self, decision: Decision) -> None:
        incident = decision.incident
        cordon = incident.cordon
        if cordon and cordon.phase == CordonPhase.BLOCKED:
            self.blocked_reasons.setdefault(incident.id, cordon.blocked_reason)
        if cordon and cordon.lemon:
            self.lemon_ids.add(incident.id)
        self._record_state(incident, _get_state(incident, cordon) if cordon else None)
        due_times = self._operator_tasks.pop(incident.id, {})
        for name, delay in self._list_operator_tasks(incident).items():
            due_at = self._operator_tasks.setdefault(incident.id, {})[name] = due_times.get(
                name, self.context.now + delay
            )
            if name not in due_times and math.isfinite(due_at):
                self.schedule_callback(due_at, partial(self._run_operator_task, incident, name, due_at))

    def _record_state(self, incident: Incident, state: NodeState | None, *, is_final: bool = False) -> None:
        previous_state, since = self._states.get(incident.id, (None, 0.0))
        if previous_state == state:
            return
        if previous_state is not None:
            end = (
                min(self.context.now, self.horizon)
                if is_final or previous_state in ("fault", "blocked")
                else self.context.now
            )
            self.seconds_by_node[incident.subject][previous_state] += max(end - since, 0)
            del self._states[incident.id]
        if state is not None:
            self._states[incident.id] = (state, self.context.now)

    def _list_operator_tasks(self, incident: Incident) -> dict[str, float]:
        cordon, delays = incident.cordon, self._delays
        delays_by_task = {
            name: delays.approve_after
            for name in incident.pending_approvals
            if name not in ("cordon", "drain", "evict")
        }
        if incident.key == STOPPED_REPAIRS.key and incident.closed_at is None:
            return {"resume": delays.approve_after}
        if (
            cordon
            and cordon.verification
            and not incident.is_repairing
            and cordon.phase == CordonPhase.CORDONED
        ):
            if cordon.lemon:
                return {"repair": delays.repair_after}
            needs_load_test = any(
                runbook.release.load_test
                for name in cordon.runbooks
                if (runbook := self.context.runbooks.get(name))
            )
            if (needs_load_test or cordon.failed_load_test) and not cordon.verification.load_test:
                delays_by_task["load test"] = delays.approve_after
        return delays_by_task

    def _run_operator_task(self, incident: Incident, name: str, due_at: float) -> None:
        if self._operator_tasks.get(incident.id, {}).get(name) != due_at:
            return  # it was no longer needed
        del self._operator_tasks[incident.id][name]
        command: events.Command = events.ApprovalCommand(by=SIMULATED_OPERATOR, approved=True, ask=name)
        if name == "repair":
            command = events.MarkRepairedCommand(by=SIMULATED_OPERATOR)
        elif name == "resume":
            command = events.CloseCommand(by=SIMULATED_OPERATOR)
        elif name == "load test":
            command = events.LoadTestCommand(by=SIMULATED_OPERATOR, passed=True)
        self.send_to_incident(incident, command)


def _estimate_task_seconds(run: TaskRun) -> float:
    assert run.started_at is not None and run.deadline is not None
    seconds = (
        _REBOOT_SECONDS
        if run.reboots
        else _LOAD_TEST_SECONDS
        if run.task == LOAD_TEST
        else _OTHER_TASK_SECONDS
    )
    return min(seconds, (run.deadline - run.started_at) / 2)


def _get_state(incident: Incident, cordon: Cordon) -> NodeState | None:
    if cordon.phase != CordonPhase.CORDONED:
        return "blocked" if cordon.phase == CordonPhase.BLOCKED else None
    if incident.active_task:
        return "task"
    if (verification := cordon.verification) is None:
        return "fault"
    if (
        verification.checking
        and (verification.checked_at or 0) - (verification.healthy_since or 0) < verification.soak
    ):
        return "soak"
    return "lemon" if cordon.lemon else "group" if releases.is_ready(incident) else "approval"
