"""Plans one attempt of a cordon, uncordon or mark removal, for the service and the simulator.

Every write is conditional on the node's version. A write that changes the version therefore fences
earlier attempts: the cluster rejects any of them that is still in flight.
"""

from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from burnwarden.domain.incidents import cordons, releases
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.decision import DRY_RUN
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.incidents.model import Action, Incident
from burnwarden.domain.nodes.fleet import Node

NO_LONGER_REQUIRED = "no longer required"


class NodeWrite(Enum):
    CORDON = auto()
    UNCORDON = auto()
    REMOVE_MARKS = auto()
    FENCE_RELEASE = auto()  # rewrites the cordon's reason, which changes the node's version


class NodeActionPlan(Struct, frozen=True):
    state: Literal["done", "skipped"]  # the action's result if `write` succeeds
    detail: str = ""
    write: NodeWrite | None = None
    owns_cordon: bool = False
    # The result depends on the cached node, and no conditional write would detect that it is stale.
    verifies_cache: bool = False


def plan_node_action(
    action: Action,
    incident: Incident,
    node: Node | None,
    context: DecisionContext,
    *,
    is_retry: bool = False,
    blocked_reason: str = "",
) -> NodeActionPlan:
    """`blocked_reason` is the result of the guards' recheck of a cordon, and empty if they allow it."""
    expected_uid = incident.node.uid if incident.node else ""
    if node is None or expected_uid not in ("", node.uid or node.name):
        return NodeActionPlan("skipped", "the node is no longer in the cluster")
    if context.policy.dry_run:
        return NodeActionPlan("skipped", DRY_RUN, owns_cordon=node.owner is not None)
    if action.kind == ActionKind.CORDON:
        return _plan_cordon(incident, node, context, is_retry, blocked_reason)
    if action.kind == ActionKind.UNCORDON:
        return _plan_uncordon(incident, node, context, is_retry)
    return _plan_mark_removal(node)


def _plan_cordon(
    incident: Incident, node: Node, context: DecisionContext, is_retry: bool, blocked_reason: str
) -> NodeActionPlan:
    if node.owner is not None or (is_retry and node.marked and not node.cordoned):
        # An earlier attempt took effect. If the node was uncordoned since, the node watcher reports that.
        return NodeActionPlan("done", owns_cordon=True, verifies_cache=True)
    if node.cordoned:
        skip_reason = node.describe_external_cordon()
    elif blocked_reason or not cordons.is_still_required(
        incident, paused=bool(context.controls.paused_by), context=context
    ):
        skip_reason = blocked_reason or NO_LONGER_REQUIRED
    else:
        return NodeActionPlan("done", write=NodeWrite.CORDON, owns_cordon=True)
    if is_retry:
        # The reservation may be freed only after earlier attempts are fenced.
        return NodeActionPlan("skipped", skip_reason, NodeWrite.REMOVE_MARKS)
    return NodeActionPlan("skipped", skip_reason, verifies_cache=node.cordoned)


def _plan_uncordon(
    incident: Incident, node: Node, context: DecisionContext, is_retry: bool
) -> NodeActionPlan:
    if node.owner is None:
        write = NodeWrite.REMOVE_MARKS if node.marked else None
        if node.cordoned:
            detail = f"The cordon now belongs to {node.cordoned_by or 'someone else'}"
            return NodeActionPlan("skipped", detail, write, verifies_cache=True)
        return NodeActionPlan("done", "it was already back in service", write, verifies_cache=True)
    if not releases.is_still_required(incident, node, context):
        write = NodeWrite.FENCE_RELEASE if is_retry else None
        return NodeActionPlan("skipped", NO_LONGER_REQUIRED, write, owns_cordon=True)
    return NodeActionPlan("done", write=NodeWrite.UNCORDON)


def _plan_mark_removal(node: Node) -> NodeActionPlan:
    if node.owner is None and node.marked:
        return NodeActionPlan("done", write=NodeWrite.REMOVE_MARKS)
    return NodeActionPlan(
        "skipped", "no stale marks are left", owns_cordon=node.owner is not None, verifies_cache=True
    )
