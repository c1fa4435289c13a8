"""Simulates one alert on an idle fleet, for `burnwarden explain`, `doctor` and runbook tests."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.enums import ActionVerb
from burnwarden.domain.incidents.subjects import find_node_label
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import Guards, Policy, Route
from burnwarden.domain.repairs.tasks import TaskDefinition
from burnwarden.domain.runbooks.model import Case, Runbook, RunbookSet
from burnwarden.domain.steps.kinds import NODE_STEP_KINDS, StepKind
from burnwarden.domain.steps.runner import CORDON_OUTCOME_TIMEOUT_SECONDS
from burnwarden.domain.units import Share
from burnwarden.simulation.simulator import DEFAULT_ROUTES, Simulator

_START_TIME = 1e9
_OTHER_NODE_COUNT = 99


class PlannedAction(Struct, frozen=True):
    """The field names are keys in the output of `explain --json`."""

    after: float  # seconds from the alert's arrival
    do: str
    target: str  # the destination, the node or the scope
    reason: str
    skipped: str  # why the action would be recorded without being executed


class SimulatedAlert(Struct, frozen=True):
    runbook: Runbook
    node: str  # the value of the alert's node label
    actions: list[PlannedAction]
    waits: list[str]  # the wait reasons and approval requests that remain at the end

    @property
    def done(self) -> set[str]:
        """The kinds of the actions that would be executed."""
        return {action.do for action in self.actions if not action.skipped}


def simulate_alert(
    case: Case,
    runbooks: RunbookSet,
    policy: Policy,
    routes: Sequence[Route] = DEFAULT_ROUTES,
    tasks: Mapping[str, TaskDefinition] | None = None,
) -> SimulatedAlert:
    """Simulate the alert of `case`. The guard limits and the dry run setting of `policy` are ignored."""
    guards = Guards(max_out=Share(0)) if case.guards == "full" else Guards()
    other_nodes = (Node(f"\0{index}", gpus=8, allocatable_gpus=8) for index in range(_OTHER_NODE_COUNT))
    fleet = Fleet(other_nodes, synced=True)
    policy = structs.replace(policy, guards=guards, dry_run=False)
    simulator = Simulator(
        policy, runbooks, fleet, routes=routes, budgets=case.budgets, tasks=tasks, now=_START_TIME
    )
    _, node_name = find_node_label(case.labels, simulator.context) or ("", "")
    if node_name and case.node != "unknown":
        gpu_count = 0 if case.node == "cpu" else 8
        planned_work = "a driver upgrade" if case.node == "upgrading" else ""
        fleet.put(Node(node_name, gpus=gpu_count, allocatable_gpus=gpu_count, planned_work=planned_work))
    alert = Alert(
        fingerprint="0" * 16, labels=case.labels, annotations=case.annotations, starts_at=_START_TIME
    )
    simulator.receive([alert])
    simulator.run_until(_START_TIME + max(case.firing_for, CORDON_OUTCOME_TIMEOUT_SECONDS))
    actions = [
        PlannedAction(
            after=executed_at - _START_TIME,
            do=action.kind,
            target=node_name
            if StepKind(action.kind) in NODE_STEP_KINDS
            else action.destination or action.scope,
            reason=action.reason,
            skipped=action.skipped,
        )
        for executed_at, _, action, _ in simulator.recorded_actions
        if action.kind in StepKind and action.verb == ActionVerb.OPEN
    ]
    wait_reasons = [
        reason
        for incident in simulator.open.values()
        for reason in (
            *incident.wait_reasons,
            *(f"approval: {question}" for question in incident.pending_approvals.values()),
        )
    ]
    return SimulatedAlert(runbooks.match(case.labels), node_name, actions, wait_reasons)
