"""Evaluates the effects of a drill's alert, from its incident and that incident's actions."""

from collections.abc import Sequence
from typing import NamedTuple

from burnwarden.domain.drills.runs import HopResult, Run
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import ActionKind, ActionVerb
from burnwarden.domain.incidents.model import Action, AlertRecord, Incident
from burnwarden.domain.steps.kinds import StepKind

_CHANNELS = ("page", "ticket", "notify")


class Attempt(NamedTuple):
    """An action with its outbox state."""

    id: int
    action: Action
    state: str
    result: str
    finished: bool


def find_run_alert(run: Run, incident: Incident) -> AlertRecord | None:
    records = incident.alerts.values()
    return next(
        (
            record
            for record in records
            if record.drill == run.label and run.alert.items() <= record.labels.items()
        ),
        None,
    )


def belongs_to_run(run: Run, incident: Incident) -> bool:
    labels = {incident.drill, *(record.drill for record in incident.alerts.values())}
    return run.label in labels or (incident.cordon is not None and incident.cordon.drill == run.label)


def has_open_effects(run: Run, incident: Incident) -> bool:
    """Whether `incident` still has a live alert, an open notification or an unreleased cordon of `run`."""
    cordon = incident.cordon
    return incident.closed_at is None and (
        any(record.drill == run.label and record.live for record in incident.alerts.values())
        or any(notification.drill == run.label for notification in incident.open_notifications)
        or (cordon is not None and cordon.drill == run.label and not cordon.released_by)
    )


def check_runbook(run: Run, incident: Incident, context: DecisionContext) -> HopResult:
    record = find_run_alert(run, incident)
    assert record is not None
    suggested_fix = f"See `burnwarden explain alertname={record.name}`."
    if incident.node and incident.node.problem:
        suggested_fix = "Compare `cluster` in the configuration with Prometheus's external labels."
        return HopResult("failed", f"the node cannot be cordoned: {incident.node.problem}", suggested_fix)
    steps = runbook.steps if (runbook := context.runbooks.get(record.runbook)) else ()
    if missing := [effect for effect in run.expect if all(step.do != effect for step in steps)]:
        detail = (
            f"{record.name} matched the runbook {record.runbook}, which has no {' or '.join(missing)} step"
        )
        return HopResult(
            "failed", detail, f"{suggested_fix} If that is intended, change the drill's `expect`."
        )
    if "cordon" in run.expect and incident.cordon is None:
        wait_suffix = f": it waits for {', '.join(incident.wait_reasons)}" if incident.wait_reasons else ""
        cordons = [step for step in steps if step.do == StepKind.CORDON]
        for budget in (step.when.budget for step in cordons if step.when and step.when.budget):
            if (state := context.budgets.get(budget.name, "unknown")) not in budget.states:
                return HopResult("yielded", f"the runbook does not cordon while {budget.name} is {state}")
        delay = max(step.after for step in cordons)
        detail = f"the runbook {record.runbook} has not requested its cordon{wait_suffix}"
        return HopResult("waiting", detail, f"Check the step's `when` and `approval`. {suggested_fix}", delay)
    return HopResult("passed", f"{record.runbook}, in incident {incident.id}")


def find_action_failure(attempts: Sequence[Attempt], kind: str, suggested_fix: str) -> HopResult | None:
    """Return the failure of the latest action of `kind`, or None if it has not failed."""
    last = next((attempt for attempt in reversed(attempts) if attempt.action.kind == kind), None)
    if last is None or last.state in ("done", "skipped") or not last.result:
        return None
    return HopResult(
        "failed" if last.finished else "waiting", f"the {kind} fails: {last.result}", suggested_fix
    )


def check_notification(run: Run, attempts: Sequence[Attempt]) -> HopResult:
    notifications = [a for a in _list_notifications(run, attempts) if a.action.verb == ActionVerb.OPEN]
    for attempt in notifications:
        if attempt.state != "done" and (destination := attempt.action.destination):
            error_suffix = f": {attempt.result}" if attempt.result else ""
            return HopResult(
                "failed" if attempt.finished else "waiting",
                f"{destination} has not accepted the {attempt.action.kind}{error_suffix}",
                f"Check the address and the key or token of the destination {destination}.",
            )
    opened_kinds = {attempt.action.kind for attempt in notifications}
    if missing := [effect for effect in run.expect if effect in _CHANNELS and effect not in opened_kinds]:
        detail = f"the runbook has sent no {' or '.join(missing)}"
        return HopResult("waiting", detail, "Check the step's `when`, `after` and `approval`.")
    if sent := sorted(
        {f"{a.action.destination} accepted the {a.action.kind}" for a in notifications if a.state == "done"}
    ):
        return HopResult("passed", "; ".join(sent))
    if not notifications:
        return HopResult("skipped", "the runbook sends no notification")
    if run.destinations is None:
        return HopResult(
            "failed", "no destination receives the runbook's pages or tickets", "Add one to `destinations`."
        )
    return HopResult(
        "skipped", "no drill destination is set: see `drills.destinations` and `drills.production`"
    )


def check_cleanup(run: Run, attempts: Sequence[Attempt]) -> HopResult:
    resolved, notifications = set(), _list_notifications(run, attempts)
    failing_destinations = {
        a.action.destination
        for a in notifications
        if a.action.verb == ActionVerb.OPEN and a.result and not a.finished
    }
    for attempt in notifications:
        destination, kind = attempt.action.destination, attempt.action.kind
        if attempt.action.verb != ActionVerb.RESOLVE or attempt.state == "skipped":
            continue
        if attempt.state == "done":
            resolved.add(f"the {kind} at {destination}")
        elif (
            run.broken_hop == "notification" or destination in failing_destinations
        ) and not attempt.finished:
            # Waiting for a destination that is known to be down would only delay the run's failure report.
            return HopResult(
                "skipped", f"notifications to {destination} are resolved when it is reachable again"
            )
        else:
            error_suffix = f": {attempt.result}" if attempt.result else ""
            suggested_fix = f"Resolve it manually, and check the destination {destination}."
            return HopResult(
                "failed" if attempt.finished else "waiting",
                f"the {kind} at {destination} is open{error_suffix}",
                suggested_fix,
            )
    return HopResult(
        "passed", f"resolved {' and '.join(sorted(resolved))}" if resolved else "no page or ticket is open"
    )


def list_obsolete_failures(run: Run, incident: Incident, attempts: Sequence[Attempt]) -> list[int]:
    """Return the ids of failed actions that need no retry or page, because the run's failure reports them."""
    return [
        attempt.id
        for attempt in attempts
        if attempt.state == "failed"
        and (
            attempt.action.drill == run.label
            or (attempt.action.kind == ActionKind.CORDON and incident.drill == run.label)
        )
    ]


def _list_notifications(run: Run, attempts: Sequence[Attempt]) -> list[Attempt]:
    return [
        attempt
        for attempt in attempts
        if attempt.action.kind in _CHANNELS and attempt.action.drill == run.label
    ]
