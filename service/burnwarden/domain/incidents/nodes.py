"""Associates an incident with a node, and applies the changes that others make to that node."""

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents import cordons, registrations
from burnwarden.domain.incidents.context import PLANNED_WORK_GRACE_SECONDS
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind, CordonPhase, EscalationName
from burnwarden.domain.incidents.events import NodeObserved
from burnwarden.domain.incidents.model import Cordon, Incident, NodeFacts
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.units import MINUTE

NO_CLUSTER = "no cluster is configured"
_BOOT_TIME_TOLERANCE_SECONDS = 2
_RECENT_BOOT_SECONDS = 15 * MINUTE  # a driver container can take minutes to build, and uncordons afterwards


def identify_node(decision: Decision) -> Node | None:
    """Return the incident's node. If the subject matches no single eligible node, set `NodeFacts.problem`."""
    incident, facts, fleet = decision.incident, decision.incident.node, decision.context.fleet
    assert facts is not None
    if facts.other_cluster or fleet is None:
        facts.problem = (
            f"the alert is from cluster {facts.other_cluster}" if facts.other_cluster else NO_CLUSTER
        )
        if facts.other_cluster and decision.context.is_cluster_ambiguous:
            facts.problem += ", and cluster.value does not say which cluster this is"
        return None
    if not fleet.loaded:
        decision.schedule_recheck("the first list of nodes")
        return None
    if (node := fleet.nodes.get(incident.subject)) is None:
        if not facts.uid:
            _resolve_unknown_node(decision, fleet.find_candidates(incident.subject))
        return None
    if facts.uid and facts.uid != (node.uid or node.name):
        return None  # the node was replaced or the cache is stale; an uncached read will decide
    problem = (
        ""
        if node.eligible
        else f"{node.name} is {'in the control plane' if node.control_plane else 'not a GPU node'}"
    )
    if facts.problem and not problem:
        cordons.reset_node_steps(incident)
        incident.escalations.pop(EscalationName.UNIDENTIFIED_NODE, None)
    labels = decision.context.policy.nodes
    facts.uid, facts.gpus, facts.problem = node.uid or node.name, node.gpus, problem
    facts.pool, facts.domain = (
        node.labels.get(labels.pool_label, ""),
        node.labels.get(labels.domain_label, ""),
    )
    if node.machine_id and node.machine_id != facts.machine_id:
        facts.machine_id = node.machine_id
        other_nodes = (other for other in fleet.find_machine_nodes(node.machine_id) if other is not node)
        facts.is_machine_id_shared = any(other.ready for other in other_nodes)
    _track_controller(decision, node)
    _track_boot(decision, node)
    if incident.cordon and incident.cordon.phase == CordonPhase.EXTERNAL and not node.ready:
        incident.cordon.was_down = True
    return node


def get_node_problem(incident: Incident) -> str:
    """Return why no step can act on the incident's node, or "" if steps can."""
    return incident.node.problem if incident.node else "the alert names no node"


def _resolve_unknown_node(decision: Decision, candidates: list[str]) -> None:
    incident = decision.incident
    assert incident.node is not None
    if len(candidates) == 1:
        decision.add_timeline_entry(
            "node",
            f"{incident.subject} was identified as {candidates[0]}, and the alerts moved to its incident",
        )
        decision.reassigned_alerts = [
            Alert(
                fingerprint=fingerprint,
                labels=record.labels,
                annotations=record.annotations,
                starts_at=record.starts_at,
                url=record.url,
                listable=record.listable,
            )
            for fingerprint, record in incident.alerts.items()
            if record.live
        ]
        incident.alerts, incident.cordon = {}, None
    elif candidates:
        incident.node.problem = f"{incident.subject} could be any of {', '.join(candidates[:5])}"
    else:
        incident.node.problem = f"{incident.subject} is not a known node"


def _track_controller(decision: Decision, node: Node) -> None:
    facts = decision.incident.node
    assert facts is not None
    if (run := decision.incident.active_task) and run.reboots and run.started_at is not None:
        return  # Slurm reports Burnwarden's own reboot as planned work
    if facts.controller and not node.planned_work:
        facts.controller_left_at = decision.now
    facts.controller = node.planned_work


def _track_boot(decision: Decision, node: Node) -> None:
    facts, cordon = decision.incident.node, decision.incident.cordon
    assert facts is not None
    if not _is_later_boot(facts, node):
        return
    if facts.boot_id:
        facts.boot_seen_at = node.booted_at if node.ready and node.booted_at else decision.now
        decision.add_timeline_entry("node", "The node has rebooted")
        if cordon and cordon.reboot_excuses_relapse:
            cordon.relapses, cordon.reboot_excuses_relapse = max(cordon.relapses - 1, 0), False
            decision.add_timeline_entry(
                "health", "The reboot explains the outage, so it does not count as a relapse"
            )
    facts.previous_boot_id, facts.boot_id = facts.boot_id, node.boot_id


def _is_later_boot(facts: NodeFacts, node: Node) -> bool:
    if node.boot_time is not None and facts.boot_id.isdecimal():
        return node.boot_time > int(facts.boot_id) + _BOOT_TIME_TOLERANCE_SECONDS
    return node.boot_id not in ("", facts.boot_id, facts.previous_boot_id)


def has_rebooted_recently(facts: NodeFacts, now: float) -> bool:
    return facts.boot_seen_at is not None and now - facts.boot_seen_at < _RECENT_BOOT_SECONDS


def describe_planned_work(decision: Decision, node: Node | None) -> str:
    """Describe the planned work that explains an outage of `node` now, if there is any."""
    facts = decision.incident.node
    if node is None or facts is None:
        return ""
    if window := decision.context.controls.find_active_window(node, decision.now):
        return f"maintenance window {window.id} ({window.reason})"
    if facts.controller_left_at and decision.now < facts.controller_left_at + PLANNED_WORK_GRACE_SECONDS:
        return facts.controller or "the node to settle after planned work"
    return facts.controller


def has_drift(incident: Incident | None, node: Node | None) -> bool:
    """Whether the cached `node` contradicts `incident`, which requires an uncached read."""
    if incident is None or incident.node is None:
        return node is not None and node.marked
    cordon = incident.cordon
    if registrations.has_changed(incident, node):
        return True
    if node is None:
        return False
    match cordon and cordon.phase:
        case CordonPhase.CORDONED:
            return node.owner is None
        case CordonPhase.EXTERNAL:
            return not node.cordoned or node.marked
        case CordonPhase.RELEASING:
            return not node.cordoned and EscalationName.RELEASE in incident.escalations
        case CordonPhase.CORDONING | CordonPhase.ABSENT:
            return False
        case _:
            return node.marked


def apply_node_observation(decision: Decision, event: NodeObserved) -> None:
    incident, facts, cordon, node = (
        decision.incident,
        decision.incident.node,
        decision.incident.cordon,
        event.node,
    )
    assert facts is not None
    if event.since != (cordon.since if cordon else None) or not has_drift(incident, node):
        return
    if node is None or registrations.has_changed(incident, node):
        registrations.apply_registration(decision, node)
        return
    _track_controller(decision, node)
    _track_boot(decision, node)
    if node.owner is not None:
        cordons.adopt_cordon(decision, node)
        return
    if node.marked and not decision.context.policy.dry_run:
        decision.add_action(
            ActionKind.REMOVE_MARKS, "The node still has Burnwarden's marks without its cordon"
        )
    if cordon is None or cordon.phase not in (
        CordonPhase.CORDONED,
        CordonPhase.EXTERNAL,
        CordonPhase.RELEASING,
    ):
        return
    if cordon.phase == CordonPhase.RELEASING:
        cordons.finish_cordon(decision, "The node is back in service")
    elif node.cordoned:
        if cordon.phase == CordonPhase.CORDONED:
            cordons.transfer_cordon(decision, node.cordoned_by or "someone else")
    else:
        _apply_uncordon(decision, cordon, node)


def _apply_uncordon(decision: Decision, cordon: Cordon, node: Node) -> None:
    """Revert or accept an uncordon that Burnwarden did not make."""
    if cordon.released_by:
        reason = ""
    elif cordon.phase == CordonPhase.EXTERNAL and cordon.held_by:
        reason = f"The other cordon was removed, but {cordon.held_by} still holds the node out"
    elif cordon.phase == CordonPhase.EXTERNAL and cordon.hardware:
        reason = "The other cordon was removed, but the hardware fault is unrepaired"
    elif cordon.phase == CordonPhase.EXTERNAL and cordon.was_down:
        # Slurm and reboot controllers uncordon a node as soon as it responds, regardless of other faults.
        reason = "The node is up again while its fault is still firing, so it is cordoned again"
    elif not cordon.uncordon_reverted and (automation := _find_automation(decision, node)):
        cordon.uncordon_reverted = True
        reason = (
            f"Uncordoned {automation}, so presumably not by an operator. A second uncordon will be accepted"
        )
    else:
        reason = ""
    if reason:
        decision.add_timeline_entry("node", reason)
        cordons.request_again(decision)
    else:
        cordons.accept_uncordon(decision, "someone in the cluster")


def _find_automation(decision: Decision, node: Node) -> str:
    """Describes the evidence that a controller uncordoned `node`. Empty if there is none."""
    facts, now = decision.incident.node, decision.now
    assert facts is not None
    if facts.is_with_controller(now):
        return f"during planned work ({facts.controller or 'just finished'})"
    if node.uncordoned_by_controller:
        return f"by {node.uncordoned_by_controller}"
    has_restarted = node.booted_at is not None and now - node.booted_at < _RECENT_BOOT_SECONDS
    return (
        "just after a boot or a driver restart" if has_restarted or has_rebooted_recently(facts, now) else ""
    )
