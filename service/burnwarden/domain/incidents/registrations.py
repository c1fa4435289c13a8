"""Follows a machine through the deletion and re-registration of its node, under any name."""

from copy import deepcopy

from burnwarden.domain.incidents import alert_state, cordons
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ApprovalName, CordonPhase
from burnwarden.domain.incidents.model import Cordon, Incident, MachineFault, NodeFacts
from burnwarden.domain.nodes.fleet import Fleet, Node


def has_changed(incident: Incident, node: Node | None) -> bool:
    """Whether the node was deleted, replaced or registered again since the incident last saw it."""
    facts = incident.node
    assert facts is not None
    if incident.cordon and incident.cordon.phase == CordonPhase.ABSENT:
        return not _is_undecided(facts, node)
    return bool(facts.uid) and (node is None or facts.uid != (node.uid or node.name))


def apply_registration(decision: Decision, node: Node | None) -> None:
    facts, cordon = decision.incident.node, decision.incident.cordon
    assert facts is not None
    if _is_undecided(facts, node) and _has_machine_fault(decision.incident):
        cordons.mark_absent(decision)
    elif node is not None and facts.is_same_machine(node):
        facts.uid = node.uid or node.name
        decision.add_timeline_entry("node", f"Machine {facts.machine_id} has registered again")
        if cordon and cordon.phase == CordonPhase.RELEASING:
            cordons.finish_cordon(decision, "The node is back in service")
        elif cordon and cordon.phase != CordonPhase.UNCORDONED:
            cordons.request_again(decision)
    else:
        decision.replaced_machine_fault = build_machine_fault(decision.incident)
        _reset_node(decision, "deleted" if node is None else "replaced by a new node of the same name")


def _is_undecided(facts: NodeFacts, node: Node | None) -> bool:
    """A new node reports its identity, and then its GPUs, some time after it is created."""
    if node is None:
        return True
    return not node.eligible if facts.is_same_machine(node) else not (node.machine_id or node.ready)


def _has_machine_fault(incident: Incident) -> bool:
    """Whether the incident's cordon applies to the machine, and so outlives its node."""
    facts, cordon = incident.node, incident.cordon
    if facts is None or cordon is None or not facts.machine_id or facts.renamed_to:
        return False
    is_released = cordon.phase == CordonPhase.RELEASING or bool(cordon.released_by)
    return not is_released and bool(cordon.hardware or cordon.lemon or cordon.held_by)


def _reset_node(decision: Decision, change: str) -> None:
    facts = decision.incident.node
    assert facts is not None
    alert_state.override_firing_alerts(decision, f"its node, which was {change}", orphaned=True)
    facts.strikes, facts.uid, facts.machine_id, facts.boot_id = [], "", "", ""
    facts.repairs, facts.renamed_to = None, ""
    cordons.finish_cordon(decision, f"The node was {change}")


def build_machine_fault(incident: Incident) -> MachineFault | None:
    """Return what the incident's machine would take to another node name, if anything."""
    facts, cordon = incident.node, incident.cordon
    if facts is None or cordon is None or facts.is_machine_id_shared or not _has_machine_fault(incident):
        return None
    request = Cordon(
        phase=CordonPhase.REQUESTED, since=cordon.since, reason=cordon.reason, cause=cordon.cause
    )
    _merge_cordon_causes(request, cordon)
    return MachineFault(
        machine_id=facts.machine_id,
        node=incident.subject,
        incident=incident.id,
        severity=incident.severity,
        cordon=request,
        strikes=list(facts.strikes),
        has_strike=facts.has_strike,
        repairs=deepcopy(facts.repairs),
    )


def find_new_name(fault: MachineFault, fleet: Fleet) -> str | None:
    """Return the only ready node that is the machine of `fault`. Its previous Node object may still exist."""
    match [node for node in fleet.find_machine_nodes(fault.machine_id) if node.ready]:
        case [node] if node.eligible:
            return node.name
    return None


def apply_rename(decision: Decision, new_name: str) -> None:
    incident, facts, cordon = decision.incident, decision.incident.node, decision.incident.cordon
    assert facts is not None and cordon is not None
    cordons.keep_hardware_tickets_open(incident, cordon)
    change = f"registered again as {new_name}, whose incident now has its fault"
    if cordon.phase == CordonPhase.ABSENT:
        _reset_node(decision, change)
    else:  # the cordon stays on the previous Node object until that is deleted
        facts.renamed_to = new_name
        decision.add_timeline_entry("node", f"The node was {change}")
        decision.update_notifications(f"The node was {change}")


def inherit_fault(decision: Decision, fault: MachineFault) -> None:
    incident, facts = decision.incident, decision.incident.node
    assert facts is not None
    if (cordon := incident.cordon) is None:
        cordon = incident.cordon = deepcopy(fault.cordon)
        cordon.since = decision.now
        incident.title = f"{incident.subject} is the faulty machine that was {fault.node}"[:300]
        incident.runbook, incident.severity = next(iter(cordon.runbooks), incident.runbook), fault.severity
    else:
        cordons.convert_drill_cordon(decision, fault.cordon.reason, fault.cordon.cause)
        _merge_cordon_causes(cordon, fault.cordon)
        cordon.released_by, cordon.verification = "", None
        incident.approvals.pop(ApprovalName.RELEASE, None)
        if cordon.phase in (CordonPhase.UNCORDONED, CordonPhase.ABSENT):
            cordons.request_again(decision)
    facts.strikes = [strike for strike in fault.strikes if strike not in facts.strikes] + facts.strikes
    facts.has_strike, facts.renamed_to = facts.has_strike or fault.has_strike, ""
    facts.repairs = facts.repairs or fault.repairs
    message = (
        f"Machine {fault.machine_id} was the node {fault.node}, and incident {fault.incident} had not "
        f"returned it to service ({fault.cordon.reason})"
    )
    decision.add_timeline_entry("node", message)
    decision.notify("ticket", message)


def _merge_cordon_causes(target: Cordon, source: Cordon) -> None:
    target.runbooks = list(dict.fromkeys([*target.runbooks, *source.runbooks]))
    target.requested_by = target.requested_by or source.requested_by
    target.held_by = target.held_by or source.held_by
    target.kills_jobs |= source.kills_jobs
    target.hardware |= source.hardware
    target.lemon |= source.lemon
    target.failed_load_test |= source.failed_load_test
    target.was_cordoned = True  # so the request stays although the node has no alert
