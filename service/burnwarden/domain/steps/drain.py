"""The `drain` step, which starts to empty a cordoned node. `incidents/drains.py` continues from there."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, override

from burnwarden.domain.incidents import drains, nodes
from burnwarden.domain.incidents.decision import DRY_RUN, Decision
from burnwarden.domain.incidents.enums import ActionKind, ApprovalName, CordonPhase
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.runbooks.model import Step
from burnwarden.domain.steps.definition import GroupStep, StepDefinition, StepProblem
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.units import MINUTE, format_duration

DRAIN_QUEUE = "drain"
_MAX_JOB_KILL_DELAY_SECONDS = 30 * MINUTE  # a job that runs for longer after a fault has survived it


class DrainStep(StepDefinition):
    keys = ("mode", "deadline")
    queues: ClassVar[Mapping[ActionKind, str]] = {ActionKind.DRAIN: DRAIN_QUEUE}

    @override
    def find_problem(
        self, step: Step, earlier_steps: Sequence[Step], destinations: Collection[str]
    ) -> StepProblem | None:
        if any(earlier_step.do == StepKind.CORDON for earlier_step in earlier_steps):
            return None
        return StepProblem(
            "a drain needs a cordon step before it, or new jobs would be scheduled on the node"
        )

    @override
    def describe_options(self, step: Step) -> list[str]:
        return [_describe_mode(step)]

    @override
    def describe_effect(self, step: Step) -> str:
        return f"It drains by {_describe_mode(step)}."

    @override
    def can_request_approval(self, decision: Decision) -> bool:
        cordon = decision.incident.cordon
        return cordon is not None and cordon.contains

    @override
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        incident, step, fault = decision.incident, group_step.step, group_step.runbook.fault
        if skip_reason := _get_skip_reason(decision, alert):
            decision.add_action(ActionKind.DRAIN, reason, skipped=skip_reason)
            return True
        if incident.cordon is None or incident.cordon.phase != CordonPhase.CORDONED:
            return False
        evict = step.mode == "evict"
        if not _check_fleet_controls(decision, evict=evict):
            return False
        approval = incident.approvals.get(ApprovalName.DRAIN)
        if approval and not approval.approved:
            return False
        delay = decision.now - alert.since - step.after
        is_job_unaffected = bool(fault and fault.kills_jobs) and delay > _MAX_JOB_KILL_DELAY_SECONDS
        if not evict:
            incident.approvals.pop(ApprovalName.DRAIN, None)  # it must not authorize a later eviction
        elif is_job_unaffected and not (approval or step.approval):
            evict = False
            decision.add_timeline_entry(
                "drain",
                f"The drain is {format_duration(delay)} late, so any running job has survived the fault. "
                "The drain waits for jobs instead of evicting them",
            )
        drains.start_drain(
            decision, evict=evict, deadline=step.deadline, reason=reason, is_authorized=approval is not None
        )
        return True


def _describe_mode(step: Step) -> str:
    if step.mode == "evict":
        return "evicting at once"
    return f"waiting up to {format_duration(step.deadline)} for jobs to end"


def _get_skip_reason(decision: Decision, alert: AlertRecord) -> str:
    cordon = decision.incident.cordon
    if alert.drill:
        return "a drill never drains"
    if cordon and cordon.phase == CordonPhase.SIMULATED:
        return DRY_RUN
    return nodes.get_node_problem(decision.incident)


def _check_fleet_controls(decision: Decision, *, evict: bool) -> bool:
    """Whether the drain may start. During a pause, or while cordons are blocked, it needs an approval."""
    incident, controls = decision.incident, decision.context.controls
    if not (controls.paused_by or controls.has_blocked_cordons):
        return True
    blocked_reason = drains.PAUSED_REASON if controls.paused_by else drains.BLOCKED_CORDONS_REASON
    question = f"Drain {incident.subject}{', evicting its jobs,' if evict else ''} although {blocked_reason}?"
    is_approved = decision.request_approval(ApprovalName.DRAIN, question, None)
    if is_approved is None:
        decision.schedule_recheck(f"the drain, which is suspended while {blocked_reason}")
    return bool(is_approved)
