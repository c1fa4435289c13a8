"""The `explain` and `runbooks` commands. Both read files and need no running service."""

from typing import Any, get_args

import click
from msgspec import to_builtins

from burnwarden.cli.options import json_option, parse_labels, with_settings
from burnwarden.cli.output import print_facts, print_json, print_table, print_text
from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.domain.incidents.subjects import NODE_LABELS
from burnwarden.domain.repairs.tasks import LOAD_TEST
from burnwarden.domain.runbooks.model import BudgetState, Case, Runbook
from burnwarden.domain.runbooks.parser import MAX_FIRING_SECONDS
from burnwarden.domain.steps.kinds import NOTIFICATION_STEP_KINDS, StepKind
from burnwarden.domain.steps.registry import describe_step, describe_step_effects
from burnwarden.domain.units import Duration, format_duration
from burnwarden.domain.yaml_document import find_closest_match
from burnwarden.simulation.explain import PlannedAction, simulate_alert
from burnwarden.simulation.simulator import DEFAULT_ROUTES


@click.command("explain")
@click.argument("labels", nargs=-1, required=True, callback=parse_labels, metavar="LABEL=VALUE...")
@click.option(
    "--annotation", "annotations", multiple=True, callback=parse_labels, metavar="NAME=TEXT", help="Add one."
)
@click.option(
    "--node",
    type=click.Choice(["gpu", "cpu", "unknown", "upgrading"]),
    default="gpu",
    show_default=True,
    help="The kind of node that the alert names.",
)
@click.option(
    "--guards",
    type=click.Choice(["open", "full"]),
    default="open",
    show_default=True,
    help="Whether the guards have capacity for a cordon.",
)
@click.option(
    "--budget",
    "budgets",
    multiple=True,
    callback=parse_labels,
    metavar="NAME=STATE",
    help="By default, unknown.",
)
@json_option
@with_settings
def explain_alert(settings: Settings, labels: dict[str, str], as_json: bool, **assumptions: Any) -> None:
    """Show which runbook matches an alert with these labels, what it would do, and why.

    The service's own decision code runs on a simulated fleet, with the alert firing until the last step.
    """
    if not set(assumptions["budgets"].values()) <= set(get_args(BudgetState)):
        raise click.UsageError(f"a budget's state is one of {', '.join(get_args(BudgetState))}")
    runbook_set = load_runbooks(settings)
    runbook = runbook_set.match(labels)
    firing_seconds = min(max((step.after for step in runbook.steps), default=0), MAX_FIRING_SECONDS)
    case = Case(name="", labels=labels, firing_for=Duration(firing_seconds), **assumptions)
    routes = [destination.route for destination in settings.destinations]
    simulation = simulate_alert(case, runbook_set, settings, routes or DEFAULT_ROUTES)
    report: dict[str, Any] = {
        "runbook": runbook.name,
        "title": runbook.title,
        "source": runbook.source,
        "why": _explain_match(runbook, labels, settings),
        "passed_over": [
            candidate.name
            for candidate in runbook_set.runbooks
            if candidate is not runbook and _find_matcher(candidate, labels)
        ],
        "texts": [
            candidate.name
            for candidate in runbook_set.list_displayed_runbooks(runbook.name, case.annotations)
        ],
        "node": simulation.node,
        "actions": to_builtins(simulation.actions),
        "waits": simulation.waits,
        "release": _format_release_conditions(runbook, settings)
        if StepKind.CORDON in simulation.done
        else "",
        "notes": _list_notes(settings, runbook, simulation.actions)
        + _list_suggestions(settings, runbook, labels, simulation.node),
    }
    if as_json:
        print_json(report)
        return
    print_facts(
        [
            ("Runbook", f"{runbook.name}: {runbook.title}"),
            ("From", runbook.source),
            ("Because", report["why"]),
            ("Passed over", report["passed_over"]),
            ("Text shown", report["texts"]),
            ("Node", simulation.node and f"{simulation.node} (assumed: {case.node})"),
        ]
    )
    print_text()
    print_table(
        ["when", "do", "to", "why"], map(_format_action_row, simulation.actions), empty="Nothing is done."
    )
    print_text()
    print_facts(
        [
            *(("Waits for", wait) for wait in simulation.waits),
            ("Returns", report["release"]),
            *(("Note", note) for note in report["notes"]),
        ]
    )


@click.command("runbooks")
@click.argument("name", required=False)
@json_option
@with_settings
def show_runbooks(settings: Settings, name: str | None, as_json: bool) -> None:
    """List the active runbooks, or show the one with this NAME."""
    runbook_set = load_runbooks(settings)
    if name is None:
        sorted_runbooks = sorted(runbook_set.runbooks, key=lambda runbook: runbook.name)
        if as_json:
            print_json(
                {
                    "items": [_to_json_data(runbook) for runbook in sorted_runbooks],
                    "total": len(sorted_runbooks),
                    "next": None,
                }
            )
        else:
            rows = [
                (
                    candidate.name,
                    list(dict.fromkeys(s.do for s in candidate.steps)),
                    candidate.source,
                    candidate.title,
                )
                for candidate in sorted_runbooks
            ]
            print_table(["name", "steps", "from", "title"], rows, empty="No runbooks.")
        return
    if (runbook := runbook_set.get(name)) is None:
        suggestion = find_closest_match(name, [runbook.name for runbook in runbook_set.runbooks])
        raise click.ClickException(
            f"no runbook is named {name!r}" + (f"; did you mean {suggestion!r}?" if suggestion else "")
        )
    if as_json:
        print_json(_to_json_data(runbook))
        return
    print_facts(
        [
            ("Runbook", f"{runbook.name}: {runbook.title}"),
            ("From", runbook.source),
            ("Extends", runbook.extends),
            *(("Matches", matchers) for matchers in runbook.match),
            *((f"Step {number}", describe_step(step)) for number, step in enumerate(runbook.steps, 1)),
            ("Returns", _format_release_conditions(runbook, settings) if runbook.cordons else ""),
        ]
    )
    print_text(f"\n{runbook.text}")


def _to_json_data(runbook: Runbook) -> Any:
    """Convert `runbook` to JSON data, with durations in seconds and matchers as source text."""
    return to_builtins(
        runbook, enc_hook=lambda value: float(value) if isinstance(value, float) else str(value)
    )


def _find_matcher(runbook: Runbook, labels: dict[str, str]) -> str:
    return next((str(matchers) for matchers in runbook.match if matchers.matches(labels)), "")


def _explain_match(runbook: Runbook, labels: dict[str, str], settings: Settings) -> str:
    if labels.get("alertname") in settings.heartbeats:
        return "it is a heartbeat: it opens no incident, and its absence pages"
    if matcher := _find_matcher(runbook, labels):
        return f"the labels match {matcher}"
    return f"no runbook matches, so its severity decides ({labels.get('severity') or 'it has none'})"


def _format_action_row(action: PlannedAction) -> tuple[str, str, str, str]:
    when = f"after {format_duration(action.after)}" if action.after >= 1 else "at once"
    return (
        when,
        f"skip {action.do}" if action.skipped else action.do,
        action.target,
        action.skipped or action.reason,
    )


def _format_release_conditions(runbook: Runbook, settings: Settings) -> str:
    release = runbook.release
    has_health_check = bool(release.health and settings.prometheus)
    conditions = ["its alerts have ended"]
    if has_health_check:
        conditions.append(f"it has read healthy for {format_duration(release.soak)}")
    if release.load_test:
        conditions.append("a load test has passed")
    if runbook.fault and runbook.fault.hardware:
        conditions.append("an operator has approved, as for any hardware fault")
    elif not has_health_check:
        conditions.append(
            f"an operator has approved (there is no {'Prometheus' if release.health else 'health query'})"
        )
    description = f"when {' and '.join(conditions)}"
    task_names = settings.build_task_definitions().keys()
    can_repair = any(task in task_names for step in runbook.steps for task in step.tasks)
    if can_repair and has_health_check and LOAD_TEST in task_names:
        exception = f" and, for {release.approval_if}, an approval" if release.approval_if else ""
        repair_conditions = f"a passed load test and a healthy reading{exception}"
        return f"after its repair, with {repair_conditions}; without a repair, {description}"
    return description


def _list_notes(settings: Settings, runbook: Runbook, actions: list[PlannedAction]) -> list[str]:
    action_kinds = {action.do for action in actions if not action.skipped}
    notes = describe_step_effects(step for step in runbook.steps if step.do in action_kinds)
    if settings.dry_run:
        notes.append("dry_run is on: all of this would only be recorded.")
    if StepKind.CORDON in action_kinds and not (settings.kubernetes or settings.slurm):
        notes.append("No cluster is configured: node actions would only be recorded.")
    if action_kinds.intersection(NOTIFICATION_STEP_KINDS) and not settings.destinations:
        notes.append("No destination is configured: those shown are placeholders.")
    return notes


def _list_suggestions(settings: Settings, runbook: Runbook, labels: dict[str, str], node: str) -> list[str]:
    """Return the change that would let the alert cordon its node, if it lacks a runbook or a node label."""
    if runbook.cordons and not node:
        label_names = ", ".join(dict.fromkeys((*NODE_LABELS, *settings.nodes.alert_labels)))
        return [f"Give the alert one of the labels {label_names}, or add its label to `nodes.alert_labels`."]
    if node and not runbook.source and (name := labels.get("alertname")) and name not in settings.heartbeats:
        keys = f"`extends: NAME` and `match: '{{alertname=\"{name}\"}}'`"
        return [f"To cordon the node, add a runbook with {keys}. `burnwarden runbooks` lists the names."]
    return []
