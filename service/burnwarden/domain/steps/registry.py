"""The definition of each step kind, and what the parser, the CLI and the outbox derive from them."""

from collections.abc import Iterable, Mapping

from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.runbooks.model import Condition, Step
from burnwarden.domain.steps.cordon import CordonStep
from burnwarden.domain.steps.definition import StepDefinition
from burnwarden.domain.steps.drain import DrainStep
from burnwarden.domain.steps.freeze import FreezeStep
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.steps.notify import NotifyStep, PageStep, TicketStep
from burnwarden.domain.steps.repair import RepairStep
from burnwarden.domain.units import format_duration

STEP_DEFINITIONS: Mapping[StepKind, StepDefinition] = {
    StepKind.CORDON: CordonStep(),
    StepKind.DRAIN: DrainStep(),
    StepKind.REPAIR: RepairStep(),
    StepKind.PAGE: PageStep(),
    StepKind.TICKET: TicketStep(),
    StepKind.NOTIFY: NotifyStep(),
    StepKind.FREEZE: FreezeStep(),
}

# An action that has a `destination` uses that destination's queue instead.
QUEUES_BY_ACTION_KIND: Mapping[ActionKind, str] = {
    action_kind: queue
    for definition in STEP_DEFINITIONS.values()
    for action_kind, queue in definition.queues.items()
}
STEP_KINDS_BY_KEY: Mapping[str, list[StepKind]] = {
    key: [kind for kind, other in STEP_DEFINITIONS.items() if key in other.keys]
    for definition in STEP_DEFINITIONS.values()
    for key in definition.keys
}


def describe_step(step: Step) -> str:
    parts = [step.do, *STEP_DEFINITIONS[step.do].describe_options(step)]
    if step.after:
        parts.append(f"after {format_duration(step.after)} of firing")
    if step.when:
        parts += _describe_condition(step.when)
    if step.approval:
        parts.append("once approved")
    return ", ".join(parts)


def describe_step_effects(steps: Iterable[Step]) -> list[str]:
    return [effect for step in steps if (effect := STEP_DEFINITIONS[step.do].describe_effect(step))]


def _describe_condition(condition: Condition) -> list[str]:
    parts = [f"if {condition.labels}"] if condition.labels else []
    if condition.contained is not None:
        parts.append(f"if the node is {'' if condition.contained else 'not '}out")
    if condition.gpu_node is not None:
        parts.append(f"if it is {'' if condition.gpu_node else 'not '}a GPU node")
    if condition.budget:
        parts.append(f"if {condition.budget.name} is {' or '.join(condition.budget.states)}")
    return parts
