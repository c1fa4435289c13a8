"""Gathers the inputs of the pure rollout planner: workloads, guard capacities, freezes and budgets."""

import asyncio
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from burnwarden.connectors.backend import Backend
from burnwarden.domain.errors import InvalidError, RejectedError
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import RESERVING_PHASES, CordonPhase
from burnwarden.domain.incidents.nodes import NO_CLUSTER
from burnwarden.domain.nodes import guards
from burnwarden.domain.repairs.tasks import LOAD_TEST
from burnwarden.domain.rollouts import selection
from burnwarden.domain.rollouts.model import Rollout, RolloutNodeState
from burnwarden.domain.rollouts.planner import Batch, plan_batches
from burnwarden.slo.model import Slo
from burnwarden.store import incidents
from burnwarden.store.database import Database
from burnwarden.workflows.budgets.cache import PolicyCache
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

_FALLBACK_SCOPE = "cluster"
_COUNTED_PHASES = (*RESERVING_PHASES, CordonPhase.REQUESTED)


class _GuardSnapshot(NamedTuple):
    capacities: dict[str, guards.GuardCapacity]
    nodes_with_cordons: set[str]


class RolloutPlanner:
    def __init__(
        self,
        db: Database,
        backend: Backend | None,
        context_provider: DecisionContextProvider,
        policy: PolicyCache,
        slos: Collection[Slo],
    ) -> None:
        self._db = db
        self._backend = backend
        self._context_provider = context_provider
        self._policy = policy
        self._capacity_slos = [slo for slo in slos if slo.cordons_spend]

    def resolve_scope(self, scope: str) -> str:
        """Return `scope` if it exists. The default is the scope of the capacity budget."""
        if not scope:
            return next((slo.scope for slo in self._capacity_slos if slo.scope), _FALLBACK_SCOPE)
        self._policy.require_scope(scope)
        return scope

    def estimate_node_seconds(self, rollout: Rollout) -> float:
        """Return the mean duration of the nodes that passed. Until one has, use the tasks' timeouts."""
        if passed_count := rollout.count_nodes(RolloutNodeState.PASSED):
            return rollout.passed_seconds / passed_count
        timeouts = self._get_task_timeouts()
        return sum(timeouts.get(name, 0) for name in {rollout.task, LOAD_TEST})

    def require_task(self, name: str) -> None:
        if name not in (names := self._get_task_timeouts()):
            raise InvalidError(f"there is no task {name!r}; the tasks are: {', '.join(names) or 'none'}")

    def _get_task_timeouts(self) -> dict[str, float]:
        return {name: task.timeout for name, task in self._context_provider.build_context().tasks.items()}

    def find_wait_reason(self, rollout: Rollout) -> str:
        """Return why `rollout` may start no node now, whichever node is next."""
        if reason := selection.find_fleet_wait_reason(self._context_provider.build_context()):
            return reason
        if rollout.task not in self._get_task_timeouts():
            return f"the task {rollout.task} is no longer configured"
        decision = self._policy.evaluate_scope(rollout.scope)
        if decision.changes_allowed:
            return ""
        return f"the scope {rollout.scope} is frozen; see `burnwarden may-deploy {rollout.scope}`"

    async def plan_batches(self, rollout: Rollout, node_names: Collection[str]) -> list[Batch]:
        """Read the workloads of the whole cluster once, and order `node_names` by them."""
        if self._backend is None:
            raise RejectedError(NO_CLUSTER)
        workloads_by_node = await self._backend.list_all_workloads()
        return await asyncio.to_thread(
            plan_batches,
            node_names,
            workloads_by_node,
            self.compute_max_width(rollout),
            needs_canary=not rollout.count_nodes(RolloutNodeState.PASSED),
        )

    def compute_max_width(self, rollout: Rollout) -> int:
        """Return `max_unavailable`, or the guards' limit for an otherwise healthy fleet if that is lower."""
        context = self._context_provider.build_context()
        assert context.fleet is not None
        capacities = guards.compute_capacities(context.fleet, context.policy, guards.GuardUsage((), ()))
        return max(min(rollout.max_unavailable, next(iter(capacities.values())).rollout_limit), 1)

    async def select_nodes(
        self, rollout: Rollout, batches: list[Batch], pending_nodes: Mapping[str, int]
    ) -> selection.Selection:
        context = self._context_provider.build_context()
        snapshot = await self._read_guards(context)
        return selection.select_nodes(
            rollout,
            batches,
            context,
            pending_nodes=pending_nodes,
            nodes_with_cordons=snapshot.nodes_with_cordons,
            capacities=snapshot.capacities,
            remaining_budget=None if rollout.ignore_budget else self.compute_remaining_budget(),
            node_seconds=self.estimate_node_seconds(rollout),
        )

    def compute_remaining_budget(self) -> selection.RemainingBudget | None:
        fleet = self._context_provider.fleet
        assert fleet is not None
        return selection.compute_remaining_budget(
            (self._policy.budgets[slo.name] for slo in self._capacity_slos),
            sum(fleet.nodes[name].gpus for name in fleet.eligible),
            time.time(),
        )

    async def _read_guards(self, context: DecisionContext) -> _GuardSnapshot:
        """Also count requested cordons, so that a rollout requests only what admission will admit."""
        assert context.fleet is not None
        async with self._db.read() as connection:
            reservations = await incidents.list_reservations(connection)
        reserved_nodes = [item.node for item in reservations if item.phase in _COUNTED_PHASES]
        return _GuardSnapshot(
            guards.compute_capacities(context.fleet, context.policy, guards.GuardUsage(reserved_nodes, ())),
            {item.node for item in reservations},
        )
