"""Canary selection, the conditions that abort a run, and the canary's effect on the allocatable ratio."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from burnwarden.domain.drills import repairs
from burnwarden.domain.drills.runs import Run
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.nodes.guards import GuardCapacity

CANARY = {"burnwarden/canary": "true"}
_MAX_LISTED_REASONS = 3


def list_labelled_nodes(fleet: Fleet, labels: Mapping[str, str]) -> list[Node]:
    required_labels = {**labels, **CANARY}.items()
    nodes = (fleet.nodes[name] for name in fleet.eligible)
    return [node for node in nodes if all(node.labels.get(name) == value for name, value in required_labels)]


def describe_missing_canary(labels: Mapping[str, str]) -> str:
    required_labels = " and ".join(f"{name}={value}" for name, value in {**CANARY, **labels}.items())
    return f"there is no canary: no GPU node is labelled {required_labels}"


def choose_canary(
    nodes: Sequence[Node],
    context: DecisionContext,
    busy_nodes: Collection[str],
    capacities: Iterable[GuardCapacity],
) -> Node | str:
    """Return the least recently drilled eligible canary, or the reason that there is none.

    `capacities` is empty if the drill does not cordon.
    """
    last_drilled_at = {
        run.subject: run.started_at for run in sorted(context.drills.values(), key=lambda r: r.started_at)
    }
    by_name, reasons = {capacity.name: capacity for capacity in capacities}, []
    for node in sorted(nodes, key=lambda node: (last_drilled_at.get(node.name, 0), node.name)):
        names = ("the fleet", f"pool {node.labels.get(context.policy.nodes.pool_label, '')}")
        blocked_reasons = (
            by_name[name].find_blocked_reason(node.name, False, context.policy.guards.window)
            for name in names
            if name in by_name
        )
        if node.name in busy_nodes:
            reasons.append(f"{node.name} has an open incident or another drill")
        elif problem := _find_node_problem(node, context) or ("is cordoned" if node.cordoned else ""):
            reasons.append(f"{node.name} {problem}")
        elif blocked_reason := max(blocked_reasons, default=""):
            reasons.append(f"the guards block the cordon of {node.name}: {blocked_reason}")
        else:
            return node
    more = f"; and {len(reasons) - _MAX_LISTED_REASONS} more" if len(reasons) > _MAX_LISTED_REASONS else ""
    return f"no canary is usable: {'; '.join(reasons[:_MAX_LISTED_REASONS])}{more}"


def _find_node_problem(node: Node, context: DecisionContext) -> str:
    if not node.ready:
        return "is not ready"
    if node.allocatable_gpus < node.gpus:
        return f"offers {node.allocatable_gpus} of its {node.gpus} GPUs"
    if node.planned_work or context.controls.find_active_window(node, context.now):
        return "is under planned work"
    return ""


def find_skip_reason(context: DecisionContext, *, storm: bool) -> str:
    """Return the reason that no drill may run now, or "" if there is none."""
    if context.policy.dry_run:
        return "this is a dry run"
    if context.controls.paused_by:
        return f"{context.controls.paused_by} has paused node actions"
    if context.controls.has_blocked_cordons:
        return "the guards are blocking real cordons"
    return "an alert storm is in progress" if storm else ""


def find_abort_reason(run: Run, incident: Incident | None, context: DecisionContext) -> str:
    """Return the reason to abort `run` without failing its gate, or "" to continue."""
    cordon = incident.cordon if incident else None
    if cordon and cordon.drill != run.label:
        return describe_retained_cordon(run)
    if cordon and cordon.phase == CordonPhase.BLOCKED:
        return f"the guards block the cordon of {run.subject}: {cordon.blocked_reason}"
    if run.kind != "burn":
        if context.fleet is None or (node := context.fleet.nodes.get(run.subject)) is None:
            return f"{run.subject} has left the cluster"
        if node.cordoned and node.owner is None:
            return f"{node.cordoned_by or 'someone else'} has cordoned {run.subject}"
        if not repairs.is_disrupted_by_drill(incident) and (problem := _find_node_problem(node, context)):
            return f"{run.subject} {problem}"
    if incident and (incident.closed_at is not None or (run.has_passed("cordon") and cordon is None)):
        return f"incident {incident.id} ended early: {incident.detail}"
    return ""


def describe_retained_cordon(run: Run) -> str:
    return f"a real fault or an operator now keeps {run.subject} out of service"


class Allocatable:
    """The allocatable ratio computed from the fleet, with and without the canary.

    Prometheus's ratio is compared with these values, not with its own history, because other nodes change
    during a run.
    """

    def __init__(self, fleet: Fleet, canary: str) -> None:
        total = sum(fleet.nodes[name].gpus for name in fleet.eligible) or 1
        others = sum(fleet.nodes[name].allocatable_gpus for name in fleet.eligible - fleet.out - {canary})
        self.share = fleet.nodes[canary].gpus / total if canary in fleet.nodes else 0
        self.without = others / total
        self.within = self.without + self.share

    def find_matching_value(
        self, values: Iterable[float], offsets: Sequence[float], *, out: bool
    ) -> tuple[float, float] | None:
        """Return a value and an offset that match the ratio without the canary if `out`, else with it."""
        expected = self.without if out else self.within
        pairs = ((value, offset) for value in values for offset in offsets)
        return next((pair for pair in pairs if abs(pair[0] - pair[1] - expected) < self.share / 2), None)


def match_allocatable_ratio(
    run: Run, values: Sequence[float], fleets: Iterable[Allocatable], *, out: bool
) -> float | None:
    """Return a value that shows the canary cordoned if `out`, else in service.

    Prometheus lags, so any of the hop's `fleets` may match. A change of another node can make the wrong
    offset match the dip, so the other offsets remain allowed afterwards. That applies only if the ratio has
    changed: a constant ratio must not pass both hops.
    """
    for fleet in fleets:
        for value in values:
            offsets = run.offsets[:1] if value == run.dipped_to else run.offsets
            if match := fleet.find_matching_value([value], offsets, out=out):
                if out:
                    run.dipped_to, run.offsets = value, [match[1], *run.offsets]
                return value
    return None
