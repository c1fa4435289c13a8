"""Starts a drill's repair on its canary, and keeps the canary cordoned if the drill leaves it unproven."""

from burnwarden.domain.incidents import cordons
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.repairs import requests
from burnwarden.domain.repairs.model import RepairOrigin, RepairStage
from burnwarden.domain.repairs.tasks import TaskOutcome


def start_drill_repair(decision: Decision, run_id: str, task: str) -> None:
    """Without `task`, the repair only collects logs and runs the load test."""
    requests.start_repair(
        decision, origin=RepairOrigin.DRILL, tasks=[task] if task else [], reason=f"Drill {run_id}"
    )


def retain_unproven_canary(decision: Decision) -> bool:
    """Convert the cordon to a real one after an unvalidated reset or reboot, or a failed load test."""
    incident, repair = decision.incident, decision.incident.current_repair
    if repair is None or repair.stage == RepairStage.SUCCEEDED:
        return False
    if not any(
        run.stage == RepairStage.REPAIR
        or (run.stage == RepairStage.LOAD_TEST and run.outcome == TaskOutcome.FAILED)
        for run in incident.task_runs
        if run.number > repair.number and run.started_at is not None
    ):
        return False
    reason = f"A drill's repair did not validate the node. {repair.detail}".strip()
    cordons.convert_drill_cordon(decision, reason, "drill")
    decision.add_timeline_entry("repair", reason)
    decision.notify(
        "ticket",
        f"{incident.subject} stays cordoned until an operator releases it with "
        f"`burnwarden node release {incident.subject}`. {reason}",
    )
    return True
