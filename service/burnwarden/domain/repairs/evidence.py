"""What a repair proves for the release of its node, and which outages its tasks explain."""

from burnwarden.domain.incidents.context import PLANNED_WORK_GRACE_SECONDS
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.repairs.model import STARTED_STATES, RepairOrigin, RepairStage
from burnwarden.domain.runbooks.model import Release
from burnwarden.domain.xids import add_xid_label

# For a node that has no runbook: every GPU answers, and none is unhealthy or has a failed or pending remap.
DEFAULT_HEALTH_RULE = Release(
    health="0 * max by (UUID, gpu) (on_node($gpu_row_remap_failed) > 0 or on_node($gpu_row_remap_pending) > 0"
    " or on_node($gpu_health) == 0) or max by (UUID, gpu) (on_node($gpu_temperature)) > bool 0"
)


def list_cured_runbooks(incident: Incident) -> list[str]:
    """Return the runbooks whose soak and approval a passed load test replaces."""
    repair = incident.current_repair
    is_passed = (
        repair and repair.is_tested and repair.stage in (RepairStage.HEALTH_CHECK, RepairStage.SUCCEEDED)
    )
    return repair.runbooks if repair and is_passed else []


def has_passed_load_test(incident: Incident) -> bool:
    """Whether a load test task has passed since the node's latest fault."""
    repair, cordon = incident.current_repair, incident.cordon
    if repair is None or cordon is None or not repair.is_tested:
        return False
    if repair.origin == RepairOrigin.FAULT:
        return set(cordon.runbooks) <= set(repair.runbooks)
    return all(alert.since <= repair.requested_at for alert in incident.alerts.values())


def find_repair_time(incident: Incident) -> float | None:
    """Return when the latest rung of the current repair took effect. Earlier readings prove nothing."""
    if (repair := incident.current_repair) is None:
        return None
    rung_times = (
        run.rebooted_at or run.finished_at
        for run in reversed(incident.task_runs)
        if run.number > repair.number and run.stage == RepairStage.REPAIR and run.started_at is not None
    )
    return next(rung_times, None)


def get_approval_reason(decision: Decision) -> str:
    """Return why the repair or the fault requires an operator's approval, whatever the evidence."""
    incident, cordon, repair = decision.incident, decision.incident.cordon, decision.incident.current_repair
    assert cordon is not None
    if repair and repair.stage == RepairStage.FAILED:
        return "Its repair failed"
    if repair and repair.follows_failure:
        return "An earlier repair failed"
    if repair and repair.is_repeat:
        return "The same fault was repaired before, and has returned"
    for alert in incident.alerts.values():
        runbook = decision.context.runbooks.get(alert.runbook) if alert.runbook in cordon.runbooks else None
        matchers = runbook.release.approval_if if runbook else None
        if matchers and matchers.matches(add_xid_label(alert.labels)):
            return "It had a hardware fault" if cordon.hardware else "Its runbook requires an approval"
    return ""


def describe_task_outage(decision: Decision) -> str:
    """Describe the task that explains an outage of the node now, if there is one."""
    incident, facts = decision.incident, decision.incident.node
    if (run := incident.active_task) and run.stage == RepairStage.REPAIR and run.state in STARTED_STATES:
        return f"task {run.task}"
    if facts is None or facts.repairs is None:
        return ""
    ended_at, repair = facts.repairs.outage_ended_at, incident.current_repair
    if repair and repair.is_active and ended_at >= repair.requested_at:
        return "the node to recover from its task"
    # An alert about the task's outage can be delivered after the repair has ended.
    if decision.now < ended_at + PLANNED_WORK_GRACE_SECONDS and all(
        alert.starts_at <= ended_at or incident.cordon is not None
        for alert in incident.alerts.values()
        if alert.live
    ):
        return "the node to recover from its task"
    return ""
