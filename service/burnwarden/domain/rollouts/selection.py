"""Selects the nodes that a rollout starts next, within its width, the guards and the capacity budget."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from msgspec import Struct

from burnwarden.domain.budgets.status import Budget
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.nodes import guards
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.nodes.guards import GuardCapacity
from burnwarden.domain.rollouts.model import Rollout, RolloutNodeState
from burnwarden.domain.rollouts.planner import Batch


class Selection(Struct, kw_only=True):
    start: list[str] = []
    skip: dict[str, str] = {}  # the reason, by node name
    wait_reason: str = ""


class RemainingBudget(Struct, frozen=True):
    """What remains of the capacity budget that has the least left."""

    slo: str
    gpu_seconds: float


def compute_remaining_budget(
    budgets: Iterable[Budget], fleet_gpu_count: int, now: float
) -> RemainingBudget | None:
    """`budgets` are those that cordons spend. One whose state is unknown limits nothing."""
    remaining_budgets = [
        RemainingBudget(
            budget.objective.name,
            budget.remaining
            * (1 - budget.objective.target)
            * (budget.reading.end - budget.reading.start)
            * fleet_gpu_count,
        )
        for budget in budgets
        if budget.remaining is not None and budget.reading and budget.get_state(now) != "unknown"
    ]
    return min(remaining_budgets, key=lambda remaining_budget: remaining_budget.gpu_seconds, default=None)


def find_fleet_wait_reason(context: DecisionContext) -> str:
    """Return why no rollout may start a node now, or an empty string."""
    if context.fleet is None or not context.fleet.synced:
        return "the cluster is unreachable"
    if context.controls.paused_by:
        return guards.PAUSED
    if context.controls.has_blocked_cordons:
        return "faulty nodes are waiting for the guards"
    return ""


def find_unavailable_reason(name: str, fleet: Fleet, nodes_with_cordons: Container[str]) -> str:
    """Return why a rollout cannot take the node `name` now, or an empty string."""
    if name not in fleet.eligible:
        return "it is no longer a GPU node of the cluster"
    node = fleet.nodes[name]
    if node.cordoned and node.owner is None:
        return node.describe_external_cordon()
    if node.cordoned or name in nodes_with_cordons:
        return "it is out of service for another incident"
    if node.out:
        return "it is not ready"
    return f"it is under other planned work: {node.planned_work}" if node.planned_work else ""


def select_nodes(
    rollout: Rollout,
    batches: Sequence[Batch],
    context: DecisionContext,
    *,
    pending_nodes: Container[str],
    nodes_with_cordons: Collection[str],
    capacities: Mapping[str, GuardCapacity],
    remaining_budget: RemainingBudget | None,
    node_seconds: float,
) -> Selection:
    """Select whole batches in order. The selected nodes are added to `capacities`.

    A batch is split only if no active node is left to wait for. An unavailable node is passed over, and is
    skipped when no other node is left. `node_seconds` is how long a node is expected to be out.
    """
    assert context.fleet is not None
    fleet, selection = context.fleet, Selection()
    active_count = rollout.count_nodes(RolloutNodeState.ACTIVE)
    unavailable: dict[str, str] = {}

    def reserve_nodes(names: Sequence[str]) -> str:
        """Select all of `names`, or else none and return the reason."""
        # The budget's ledger lags, so the active nodes count too.
        gpu_count = max(fleet.nodes[name].gpus for name in names)
        cost = (active_count + len(selection.start) + len(names)) * gpu_count * node_seconds
        if remaining_budget and cost > remaining_budget.gpu_seconds:
            return f"another node would overspend the error budget of {remaining_budget.slo}"
        if blocked_reason := guards.reserve_for_rollout(names, fleet, context.policy, capacities):
            return blocked_reason
        selection.start += names
        return ""

    for batch in batches:
        names = []
        for name in filter(pending_nodes.__contains__, batch.nodes):
            if reason := find_unavailable_reason(name, fleet, nodes_with_cordons):
                unavailable[name] = reason
            else:
                names.append(name)
        if not names:
            continue
        used_count = active_count + len(selection.start)
        if used_count and used_count + len(names) > rollout.width:
            break
        names = names[: rollout.width]
        reason = reserve_nodes(names)
        if reason and not used_count:
            for name in names:
                reserve_nodes([name])
        selection.wait_reason = selection.wait_reason or reason
        if reason and not context.policy.guards.pools:  # with pools, a later batch may be in another one
            break
    if not (active_count or selection.start or selection.wait_reason):
        selection.skip = unavailable
    return selection
