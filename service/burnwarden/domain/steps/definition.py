"""The interface that each step kind implements."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple

from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.runbooks.model import Runbook, Step


class StepProblem(NamedTuple):
    message: str
    key: str = ""  # the invalid key; empty if the problem concerns the whole step


class GroupStep(NamedTuple):
    """One step of `runbook`, for one alert group."""

    name: str  # the encoded `StepKey`
    step: Step
    runbook: Runbook


class StepDefinition(ABC):
    """A step kind. The runner evaluates `when`, `after` and `approval`, which every kind accepts."""

    keys: ClassVar[tuple[str, ...]] = ()  # the other fields of `Step` that this kind accepts
    queues: ClassVar[Mapping[ActionKind, str]] = {}  # the outbox queue of each action; the names are stored

    def find_problem(
        self, step: Step, earlier_steps: Sequence[Step], destinations: Collection[str]
    ) -> StepProblem | None:
        """Validate `step` when its runbook is loaded."""
        return None

    def describe_options(self, step: Step) -> list[str]:
        """Return the phrases that follow the kind's name in `burnwarden runbooks NAME`."""
        return []

    def describe_effect(self, step: Step) -> str:
        """Return a note for `burnwarden explain`, if the action's own row omits something."""
        return ""

    def accepts_ended_alert(self, decision: Decision, step: Step, alert: AlertRecord) -> bool:
        """Whether `step` still runs for `alert`, which has ended. By default it needs a cordon."""
        return decision.incident.cordon is not None and not alert.resolved_only

    def can_request_approval(self, decision: Decision) -> bool:
        """Whether a step with `approval: true` could run now, so that its approval can be requested."""
        return True

    @abstractmethod
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        """Add the step's actions to `decision`. Return false to be called again in a later decision."""

    def plan_updates(  # noqa: B027
        self,
        decision: Decision,
        group_step: GroupStep,
        alerts: Sequence[AlertRecord],
        new_alerts: Sequence[AlertRecord],
    ) -> None:
        """Follow up a completed step. `new_alerts` are those of `alerts` that joined the group since."""
