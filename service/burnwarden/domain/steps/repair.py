"""The `repair` step, which runs an escalation ladder of tasks. `repairs/ladder.py` continues from there."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, override

from burnwarden.domain.incidents import nodes
from burnwarden.domain.incidents.decision import DRY_RUN, Decision
from burnwarden.domain.incidents.enums import ActionKind, CordonPhase
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.repairs import requests
from burnwarden.domain.repairs.tasks import COLLECT_LOGS, LOAD_TEST
from burnwarden.domain.runbooks.model import Step
from burnwarden.domain.steps.definition import GroupStep, StepDefinition, StepProblem
from burnwarden.domain.steps.kinds import StepKind

TASK_QUEUE = "task"


class RepairStep(StepDefinition):
    keys = ("tasks",)
    queues: ClassVar[Mapping[ActionKind, str]] = {ActionKind.REPAIR: TASK_QUEUE}

    @override
    def find_problem(
        self, step: Step, earlier_steps: Sequence[Step], destinations: Collection[str]
    ) -> StepProblem | None:
        if not any(earlier_step.do == StepKind.CORDON for earlier_step in earlier_steps):
            return StepProblem("a repair needs a cordon step before it")
        if not step.tasks:
            return StepProblem("a repair needs its ladder, such as `tasks: [gpu-reset, reboot]`")
        if {COLLECT_LOGS, LOAD_TEST} & set(step.tasks):
            message = f"{COLLECT_LOGS} and {LOAD_TEST} are part of every repair; remove them from the ladder"
            return StepProblem(message, "tasks")
        if len(set(step.tasks)) < len(step.tasks):
            return StepProblem("each task can be in the ladder only once", "tasks")
        return None

    @override
    def describe_options(self, step: Step) -> list[str]:
        return [f"with {', then '.join(step.tasks)}"]

    @override
    def describe_effect(self, step: Step) -> str:
        return f"It repairs with {', then if that fails '.join(step.tasks)}, once the node is empty."

    @override
    def can_request_approval(self, decision: Decision) -> bool:
        cordon = decision.incident.cordon
        return bool(decision.context.tasks) and cordon is not None and cordon.contains

    @override
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        cordon, step, runbook_name = decision.incident.cordon, group_step.step, group_step.runbook.name
        if skip_reason := _get_skip_reason(decision, step, alert):
            decision.add_action(ActionKind.REPAIR, reason, skipped=skip_reason)
            return True
        if cordon is None or cordon.phase != CordonPhase.CORDONED or runbook_name not in cordon.runbooks:
            return False
        tasks = [task for task in step.tasks if task in decision.context.tasks]
        if not requests.request_fault_repair(decision, runbook_name, tasks, reason):
            return False
        for task in step.tasks:
            if task not in tasks:
                decision.add_action(ActionKind.REPAIR, reason, skipped=f"no task named {task} is configured")
        return True


def _get_skip_reason(decision: Decision, step: Step, alert: AlertRecord) -> str:
    cordon = decision.incident.cordon
    if alert.drill:
        return "a drill's alert starts no repair"
    if decision.context.tasks.keys().isdisjoint((COLLECT_LOGS, *step.tasks)):
        return f"no task named {' or '.join(step.tasks)} is configured"
    if cordon and cordon.phase == CordonPhase.SIMULATED:
        return DRY_RUN
    return nodes.get_node_problem(decision.incident)
