"""Runs the test cases in the front matter of runbooks."""

from collections.abc import Set

from msgspec import Struct

from burnwarden.domain.policy import Policy
from burnwarden.domain.repairs.tasks import REBOOT, TaskDefinition
from burnwarden.domain.runbooks.model import Case, Runbook, RunbookSet
from burnwarden.domain.steps.kinds import StepKind
from burnwarden.domain.units import DAY
from burnwarden.simulation.explain import simulate_alert


class CaseResult(Struct, frozen=True):
    runbook: str
    source: str
    case: str
    problem: str  # empty if the case passed


def run_runbook_tests(runbooks: RunbookSet, policy: Policy) -> list[CaseResult]:
    """Run every case, except those of a bundled runbook whose alert a user's runbook now matches."""
    return [
        CaseResult(runbook.name, runbook.source, case.name, _find_problem(runbook, case, runbooks, policy))
        for runbook in runbooks.runbooks
        for case in runbook.tests
        if runbook.source != "bundled" or runbooks.match(case.labels).source in ("bundled", "")
    ]


def _find_problem(runbook: Runbook, case: Case, runbooks: RunbookSet, policy: Policy) -> str:
    matched = runbooks.match(case.labels)
    if not case.matches:
        return "this runbook matches, and should not" if matched is runbook else ""
    if matched is not runbook:
        return f"{matched.name} is chosen instead" if matched.source else "no runbook matches these labels"
    expected = set(case.expect)
    result = simulate_alert(case, runbooks, policy, tasks=_build_tasks(runbook, case))
    if result.done == expected:
        return ""
    reasons = [f"{action.do} was skipped: {action.skipped}" for action in result.actions if action.skipped]
    reasons += [f"it waits for {reason}" for reason in result.waits]
    return "; ".join([f"expected {_format_steps(expected)}, but got {_format_steps(result.done)}", *reasons])


def _build_tasks(runbook: Runbook, case: Case) -> dict[str, TaskDefinition]:
    """A case must not depend on the site's `tasks`, so they exist exactly if it expects a repair."""
    names = [name for step in runbook.steps for name in step.tasks] if StepKind.REPAIR in case.expect else []
    return {name: TaskDefinition(name=name, timeout=DAY, reboots=name == REBOOT) for name in names}


def _format_steps(kinds: Set[str]) -> str:
    return ", ".join(kind for kind in StepKind if kind in kinds) or "no step"
