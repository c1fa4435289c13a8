"""A replay's result, as JSON and as tables."""

from collections.abc import Sequence
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from burnwarden.domain.scorecard.tables import ReportTable, build_truncated_table
from burnwarden.domain.units import format_timestamp, to_datetime
from burnwarden.simulation.replay.outcome import Outcome, Step, compute_difference, list_changed_steps

_LABELS = {
    "blocked_cordons": "Cordons blocked",
    "node_days_blocked": "Node-days faulty and in service, while blocked",
    "node_days_lost": "Node-days lost",
    "node_days_lost_to_faults": "... while an alert fired",
    "node_days_lost_to_tasks": "... to repair tasks",
    "node_days_lost_to_soak": "... to soaks",
    "node_days_lost_to_approval": "... waiting for approval",
    "node_days_lost_to_lemons": "... as lemons, waiting for repair",
    "node_days_lost_to_groups": "... waiting for the rest of a group",
}


def build_json_report(
    current: Outcome, proposed: Outcome | None, assumptions: Sequence[str], *, steps: bool
) -> Any:
    def serialize_outcome(outcome: Outcome) -> dict[str, Any]:
        details = {
            "blocked_reasons": outcome.blocked_reasons,
            "lemon_nodes": outcome.lemon_nodes,
            "unmatched_alerts": outcome.unmatched_alerts,
        }
        return (
            asdict(outcome.totals)
            | details
            | ({"steps": list(map(_serialize_step, outcome.steps))} if steps else {})
        )

    data = asdict(current.faults) | serialize_outcome(current) | {"assumptions": assumptions}
    if proposed:
        changes = [
            {"change": sign} | _serialize_step(step) for sign, step in list_changed_steps(current, proposed)
        ]
        data |= {
            "proposed": serialize_outcome(proposed),
            "difference": compute_difference(current, proposed),
            "changes": changes,
        }
    return to_builtins(data)


def _serialize_step(step: Step) -> dict[str, Any]:
    return step._asdict() | {"at": to_datetime(step.at)}


def format_title(outcome: Outcome) -> str:
    faults = outcome.faults
    period = f"{format_timestamp(faults.since.timestamp())} to {format_timestamp(faults.until.timestamp())}"
    return f"Replay of {faults.alerts:,} alerts on a fleet of {faults.nodes:,} nodes, {period}"


def build_tables(
    current: Outcome, proposed: Outcome | None, assumptions: Sequence[str], *, steps: bool
) -> list[ReportTable]:
    faults, sides = current.faults, [current, proposed] if proposed else [current]
    columns = ("Current", "Proposed") if proposed else ("Count",)
    recording = {
        "Fault episodes": faults.fault_episodes,
        "Nodes with a fault": faults.faulty_nodes,
        "Faulty node-days": f"{faults.faulty_node_days:,.2f}",
        "Most nodes faulty at once": faults.peak_faulty_nodes,
        "Alerts never resolved": faults.unresolved_alerts,
    }
    tables = [
        ReportTable("The recording", ("Figure", "Value"), list(recording.items())),
        _build_totals_table(current, proposed),
    ]
    for name, heading, counts_by_side in (
        ("Why cordons were blocked", "Reason", [side.blocked_reasons for side in sides]),
        ("No runbook matches, so no node is cordoned", "Alert", [side.unmatched_alerts for side in sides]),
    ):
        if keys := list(dict.fromkeys(key for counts in counts_by_side for key in counts)):
            rows = [(key, *(counts.get(key, 0) for counts in counts_by_side)) for key in keys]
            tables.append(build_truncated_table(name, (heading, *columns), rows, len(rows)))
    headings = ("When", "Subject", "Action", "Why")
    if proposed:
        rows = [
            ({"-": "no longer", "+": "new"}[sign], *_format_row(step))
            for sign, step in list_changed_steps(current, proposed)
        ]
        name, change_headings = "Steps that differ", ("Change", *headings)
        tables.append(
            ReportTable(name, change_headings, rows)
            if steps
            else build_truncated_table(name, change_headings, rows, len(rows))
        )
    elif steps:
        tables.append(ReportTable("Steps", headings, list(map(_format_row, current.steps))))
    return [*tables, ReportTable("Assumptions", (), [(line,) for line in assumptions])]


def _build_totals_table(current: Outcome, proposed: Outcome | None) -> ReportTable:
    rows = []
    for name, value in asdict(current.totals).items():
        row = [_LABELS.get(name, name.replace("_", " ").capitalize()), _format_number(value)]
        if proposed:
            change = asdict(compute_difference(current, proposed))[name]
            row += [
                _format_number(asdict(proposed.totals)[name]),
                f"{'+' * (change > 0)}{_format_number(change)}" if change else "",
            ]
        rows.append(row)
    headings = ("Figure", "Current", "Proposed", "Change") if proposed else ("Figure", "Value")
    return ReportTable("What would have been done", headings, rows)


def _format_number(value: float) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"


def _format_row(step: Step) -> tuple[str, ...]:
    return format_timestamp(step.at), step.subject, step.action, step.reason.partition("\n")[0]
