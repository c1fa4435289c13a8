"""The scorecard as titled tables, for the terminal and Markdown renderers."""

from collections.abc import Sequence
from typing import NamedTuple

from burnwarden.domain.scorecard.metrics import Layer, format_change, format_value
from burnwarden.domain.scorecard.model import Scorecard
from burnwarden.domain.units import format_timestamp

_MAX_ROWS = 20


class ReportTable(NamedTuple):
    title: str
    headings: Sequence[str]  # none for a plain list
    rows: Sequence[Sequence[object]]
    note: str = ""


def format_title(card: Scorecard) -> str:
    period = f"{format_timestamp(card.since.timestamp())} to {format_timestamp(card.until.timestamp())}"
    return f"Scorecard of {'all pools' if card.pool is None else f'pool {card.pool}'}, {period}"


def build_tables(card: Scorecard) -> list[ReportTable]:
    causes = [
        (
            loss.cause,
            *(
                format_value(hours, "")
                for hours in (loss.useful_gpu_hours, loss.gpu_hours, loss.node_gpu_hours, loss.job_gpu_hours)
            ),
            *([format_value(loss.cost, card.currency)] if card.currency else []),
        )
        for loss in card.causes
    ]
    cause_headings = (
        "Cause",
        "Useful GPU-h",
        "GPU-h",
        "Cordoned",
        "In jobs",
        *(["Cost"] if card.currency else []),
    )
    overruled = [
        (cordon.node, cordon.incident, cordon.cause, cordon.by, format_timestamp(cordon.at.timestamp()))
        for cordon in card.overruled
    ]
    lemons = [(lemon.node, lemon.episodes) for lemon in card.lemons]
    return [
        *(_build_layer_table(name.capitalize(), layer) for name, layer in card.layers.items()),
        ReportTable("Recoverable losses", cause_headings, causes),
        build_truncated_table(
            "Overruled cordons", ("Node", "Incident", "Cause", "By", "When"), overruled, card.overruled_total
        ),
        build_truncated_table(
            "Lemons", ("Node", "Failures"), lemons, int(card.fleet.figures["lemons"].value or 0)
        ),
    ]


def _build_layer_table(name: str, layer: Layer) -> ReportTable:
    has_data = any(
        figure.value is not None or figure.previous is not None for figure in layer.figures.values()
    )
    rows = [
        (f.label, format_value(f.value, f.unit), format_value(f.previous, f.unit), format_change(f), f.of)
        for f in layer.figures.values()
        if has_data or name == "Facility"  # facility rows explain why they have no data
    ]
    return ReportTable(name, ("Figure", "Now", "Before", "Change", "Basis"), rows, layer.note)


def build_truncated_table(
    name: str, headings: Sequence[str], rows: Sequence[Sequence[object]], total: int
) -> ReportTable:
    note = f"The first {_MAX_ROWS} of {total:,}; the JSON has more." if total > _MAX_ROWS else ""
    return ReportTable(name, headings, rows[:_MAX_ROWS], note)
