"""The `cordon` step, which requests a cordon from the guards. `incidents/cordons.py` continues from there."""

from collections.abc import Mapping
from typing import ClassVar, override

from burnwarden.domain.incidents import alert_state, cordons, nodes
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind, EscalationName
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.runbooks.model import Step
from burnwarden.domain.steps.definition import GroupStep, StepDefinition

NODE_QUEUE, HEALTH_QUEUE = "node", "health"


class CordonStep(StepDefinition):
    queues: ClassVar[Mapping[ActionKind, str]] = {
        ActionKind.CORDON: NODE_QUEUE,
        ActionKind.UNCORDON: NODE_QUEUE,
        ActionKind.REMOVE_MARKS: NODE_QUEUE,
        ActionKind.VERIFY: HEALTH_QUEUE,
    }

    @override
    def accepts_ended_alert(self, decision: Decision, step: Step, alert: AlertRecord) -> bool:
        return False

    @override
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        incident = decision.incident
        if not (problem := nodes.get_node_problem(incident)):
            cordons.request_cordon(decision, group_step.runbook, alert)
            return True
        decision.add_action(ActionKind.CORDON, reason, skipped=problem)
        if problem != nodes.NO_CLUSTER and not (incident.node and incident.node.other_cluster):
            message = (
                f"Nothing was cordoned for {alert_state.describe_alert(alert)}: {problem}. "
                "Compare its labels with `burnwarden nodes --all`."
            )
            incident.escalations[EscalationName.UNIDENTIFIED_NODE] = message
            decision.notify(
                "page",
                message,
                grouping_key=alert.grouping_key,
                alert_group=alert.group,
                cause=group_step.name,
                drill=alert.drill,
            )
        return True
