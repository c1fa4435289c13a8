"""Evaluates the guards, which limit how many nodes are out of service and how fast they are cordoned."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from burnwarden.domain.incidents.context import FleetControls
from burnwarden.domain.incidents.enums import GuardOutcome
from burnwarden.domain.incidents.events import GuardDecision
from burnwarden.domain.incidents.model import KILLS_JOBS_URGENCY, OPERATOR_URGENCY, ROLLOUT_URGENCY, Incident
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.policy import Policy
from burnwarden.domain.units import format_duration

PAUSED = "node actions are paused"
_FLEET_KEY = ""


class CordonRequest(NamedTuple):
    incident_id: int
    node_name: str
    urgency: int
    is_blocked: bool = False
    blocked_reason: str = ""  # the reason that the incident already shows, if the caller knows it


class GuardUsage(NamedTuple):
    reserved_nodes: Collection[str]  # admitted and not yet released
    recent_nodes: Collection[str]  # cordoned within `guards.window`, or admitted and not yet written


class GuardCapacity(Struct, kw_only=True):
    """The limits of the fleet or of one pool, and how much of each is used."""

    name: str
    total: int
    max_out: int
    max_new: int
    out: set[str]  # cordoned by anyone, not ready, or reserved
    new: set[str]

    @property
    def reserve(self) -> int:
        """The part of `max_out` that only faults that kill jobs may use."""
        return self.max_out // 4

    @property
    def rollout_limit(self) -> int:
        """How many nodes may be out after a rollout's cordon.

        It leaves the reserve for faults, or one cordon where `max_out` is too small to have a reserve.
        """
        limit = self.max_out - self.reserve if self.reserve or self.max_out < 2 else self.max_out - 1
        return min(limit, self.total - 1)

    def find_rollout_blocked_reason(self, node_names: Collection[str]) -> str:
        """Return the limit that a rollout's cordons would exceed. `max_new` does not apply to them."""
        if len(self.out) + sum(name not in self.out for name in node_names) <= self.rollout_limit:
            return ""
        return (
            f"a rollout may cordon only while at most {self.rollout_limit} of the {self.total} GPU nodes "
            f"of {self.name} would be out (guards.max_out, less the capacity kept for faults)"
        )

    def find_blocked_reason(self, node_name: str, kills_jobs: bool, window_seconds: float) -> str:
        """Return the limit that cordoning `node_name` would exceed, or an empty string."""
        out_count = len(self.out) + (node_name not in self.out)
        if out_count > self.max_out:
            return f"{self.name} may have at most {self.max_out} of its {self.total} GPU nodes out"
        if out_count >= self.total:
            return f"it is the last GPU node in service in {self.name}"
        if not kills_jobs and out_count > self.max_out - self.reserve:
            return f"the last {self.reserve} cordons in {self.name} are reserved for faults that kill jobs"
        if len(self.new) + (node_name not in self.new) > self.max_new:
            window = format_duration(window_seconds)
            return f"{self.name} may have at most {self.max_new} nodes newly cordoned in {window}"
        return ""


def compute_capacities(fleet: Fleet, policy: Policy, usage: GuardUsage) -> dict[str, GuardCapacity]:
    """Return the capacities by pool name. The first entry, with an empty name, is the whole fleet."""
    guards, fleet_size = policy.guards, len(fleet.eligible)
    out_nodes = fleet.out | fleet.eligible.intersection(usage.reserved_nodes)
    recent_nodes = set(usage.recent_nodes)
    capacities = {
        _FLEET_KEY: GuardCapacity(
            name="the fleet",
            total=fleet_size,
            max_out=guards.max_out.to_count(fleet_size),
            max_new=guards.max_new.to_count(fleet_size),
            out=out_nodes,
            new=recent_nodes,
        )
    }
    for pool, limits in guards.pools.items():
        pool_nodes = fleet.find_eligible_nodes(policy.nodes.pool_label, pool)
        capacities[pool] = GuardCapacity(
            name=f"pool {pool}",
            total=len(pool_nodes),
            max_out=(limits.max_out or guards.max_out).to_count(len(pool_nodes)),
            max_new=(limits.max_new or guards.max_new).to_count(len(pool_nodes)),
            out=out_nodes & pool_nodes,
            new=recent_nodes & pool_nodes,
        )
    return capacities


def evaluate_guards(
    requests: Iterable[CordonRequest],
    fleet: Fleet,
    policy: Policy,
    controls: FleetControls,
    usage: GuardUsage,
) -> dict[int, GuardDecision]:
    """Decide `requests` in order of urgency, and return the decisions by incident ID.

    A request gets no decision while its node is missing or ineligible, or the node cache is out of sync.
    """
    decisions: dict[int, GuardDecision] = {}
    if not fleet.synced:
        return decisions
    capacities_by_pool = compute_capacities(fleet, policy, usage)
    for request in sorted(requests, key=lambda request: (-request.urgency, request.incident_id)):
        if request.node_name not in fleet.eligible:
            continue
        node = fleet.nodes[request.node_name]
        if node.cordoned and node.owner is None:
            decisions[request.incident_id] = GuardDecision(
                GuardOutcome.EXTERNAL, node.describe_external_cordon()
            )
            continue
        pools = {_FLEET_KEY, node.labels.get(policy.nodes.pool_label, "")}
        capacities = [capacities_by_pool[pool] for pool in pools if pool in capacities_by_pool]
        if request.urgency >= OPERATOR_URGENCY:
            blocked_reason = ""
        elif controls.paused_by:
            blocked_reason = PAUSED
        elif request.urgency == ROLLOUT_URGENCY:
            blocked_reason = max(capacity.find_rollout_blocked_reason([node.name]) for capacity in capacities)
        else:
            blocked_reason = max(
                capacity.find_blocked_reason(
                    node.name, request.urgency >= KILLS_JOBS_URGENCY, policy.guards.window
                )
                for capacity in capacities
            )
        if blocked_reason:
            decisions[request.incident_id] = GuardDecision(GuardOutcome.BLOCK, blocked_reason)
            continue
        decisions[request.incident_id] = GuardDecision(GuardOutcome.ADMIT)
        for capacity in capacities:
            capacity.out.add(node.name)
            if request.urgency != ROLLOUT_URGENCY:
                capacity.new.add(node.name)
    return decisions


def reserve_for_rollout(
    node_names: Collection[str], fleet: Fleet, policy: Policy, capacities: Mapping[str, GuardCapacity]
) -> str:
    """Count all `node_names` as out in `capacities`, or else count none and return the blocked reason."""
    names_by_pool = {_FLEET_KEY: list(node_names)}
    for name in node_names:
        if (pool := fleet.nodes[name].labels.get(policy.nodes.pool_label)) and pool in capacities:
            names_by_pool.setdefault(pool, []).append(name)
    for pool, names in names_by_pool.items():
        if blocked_reason := capacities[pool].find_rollout_blocked_reason(names):
            return blocked_reason
    for pool, names in names_by_pool.items():
        capacities[pool].out.update(names)
    return ""


def find_exceeded_limit(
    node_name: str, fleet: Fleet, policy: Policy, usage: GuardUsage, *, kills_jobs: bool
) -> str:
    """Return the limit that a manual cordon of `node_name` would exceed. A pause does not apply to it."""
    if (
        node_name not in fleet.eligible
        or fleet.nodes[node_name].cordoned
        or node_name in usage.reserved_nodes
    ):
        return ""
    pools = {_FLEET_KEY, fleet.nodes[node_name].labels.get(policy.nodes.pool_label, "")}
    return max(
        capacity.find_blocked_reason(node_name, kills_jobs, policy.guards.window)
        for pool, capacity in compute_capacities(fleet, policy, usage).items()
        if pool in pools
    )


def recheck_admitted(
    admitted: Iterable[Incident], fleet: Fleet, policy: Policy, controls: FleetControls, usage: GuardUsage
) -> dict[int, str]:
    """Return the blocked reason of each admitted but unwritten cordon; empty if it may be written.

    Every reservation still counts, because an earlier attempt of any of them may yet take effect.
    """
    requests = [CordonRequest(incident.id, incident.subject, incident.urgency) for incident in admitted]
    decisions = evaluate_guards(requests, fleet, policy, controls, usage)
    return {
        request.incident_id: decision.reason
        if (decision := decisions.get(request.incident_id))
        else f"{request.node_name} is no longer an eligible GPU node"
        for request in requests
    }
