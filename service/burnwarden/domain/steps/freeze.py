"""The `freeze` step, which freezes a scope until the incident closes."""

from collections.abc import Mapping
from typing import ClassVar, override

from burnwarden.domain.incidents.decision import DRY_RUN, Decision
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.incidents.model import Action, AlertRecord
from burnwarden.domain.runbooks.model import Step
from burnwarden.domain.steps.definition import GroupStep, StepDefinition

FREEZE_QUEUE = "freeze"


class FreezeStep(StepDefinition):
    keys = ("scope",)
    queues: ClassVar[Mapping[ActionKind, str]] = {
        ActionKind.FREEZE: FREEZE_QUEUE,
        ActionKind.THAW: FREEZE_QUEUE,
    }

    @override
    def describe_options(self, step: Step) -> list[str]:
        return [f"scope {step.scope}"] if step.scope else []

    @override
    def accepts_ended_alert(self, decision: Decision, step: Step, alert: AlertRecord) -> bool:
        return False

    @override
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        context = decision.context
        scope = group_step.step.scope or alert.labels.get("scope", "")
        if alert.drill:
            run = context.drills.get(alert.drill)
            scope = run.scope if run else ""
        skip_reason = "" if scope else "the alert names no scope"
        cluster = context.policy.cluster
        if not cluster.is_local(cluster_name := alert.labels.get(cluster.label, "")):
            skip_reason = f"the alert is from cluster {cluster_name[:200]}"
        elif context.policy.dry_run:
            skip_reason = DRY_RUN
        decision.actions.append(
            Action(kind=ActionKind.FREEZE, reason=reason, scope=scope, skipped=skip_reason, drill=alert.drill)
        )
        if not skip_reason and scope not in decision.incident.frozen:
            decision.incident.frozen.append(scope)
        return True
