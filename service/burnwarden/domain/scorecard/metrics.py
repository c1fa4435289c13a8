"""A scorecard metric with its denominator, and the formulas that compute and format metrics."""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace


class Figure(Struct, frozen=True):
    label: str
    value: float | None  # None: no data, which is never read as 0 or as 100%
    unit: str  # `ratio` runs from 0 to 1, and is shown as a percentage
    of: str  # describes the denominator
    previous: float | None = None  # the value for the preceding period of the same length


Figures = dict[str, Figure]


class Layer(Struct, frozen=True):
    figures: Figures
    note: str = ""  # what is missing, or was assumed


def add_previous_values(current: Figures, previous: Mapping[str, Figure]) -> Figures:
    return {key: replace(figure, previous=previous[key].value) for key, figure in current.items()}


def clear_values(figures: Figures) -> Figures:
    return {key: replace(figure, value=None) for key, figure in figures.items()}


def compute_ratio(numerator: float | None, denominator: float | None, scale: float = 1) -> float | None:
    return numerator / denominator * scale if numerator is not None and denominator else None


def compute_job_mttf(nodes: int, failures_per_node_day: float | None) -> float | None:
    """Return the MTTF in hours, assuming that any node failure stops the job."""
    return compute_ratio(24, nodes * (failures_per_node_day or 0))


def compute_joint_availability(count: int, availability: float | None) -> float | None:
    return None if availability is None else availability**count


def compute_checkpoint_interval(checkpoint_time: float, mttf: float) -> float:
    """Young's first-order optimum, in the unit of its arguments."""
    return math.sqrt(2 * checkpoint_time * mttf)


def compute_restart_time(uptime: float | None, time_to_interrupt: float | None) -> float | None:
    """Return the mean downtime per interruption, assuming that interruptions cause all downtime."""
    return time_to_interrupt * (1 - uptime) / uptime if uptime and time_to_interrupt else None


def format_value(value: float | None, unit: str) -> str:
    if value is None:
        return "no data"
    if unit == "ratio":
        # Round down, so that a value below 1 is never shown as 100%.
        return f"{math.floor(value * 1e6) / 1e6:.4%}" if 0.9999 < value < 1 else f"{value:.2%}"
    value = round(value, 6) + 0.0  # adding 0.0 converts -0.0 to 0.0
    omit_decimals = abs(value) >= 1000 or value == round(value)
    return f"{value:,.{0 if omit_decimals else 2 if abs(value) >= 0.1 else 4}f} {unit}".rstrip()


def format_change(figure: Figure) -> str:
    if figure.value is None or figure.previous is None:
        return ""
    difference = figure.value - figure.previous
    if figure.unit == "ratio":
        return f"{difference * 100:+.2f} points"
    return f"{'-' if difference < 0 else '+'}{format_value(abs(difference), figure.unit)}"


def compute_mean(values: Iterable[float]) -> float | None:
    samples = list(values)
    return compute_ratio(math.fsum(samples), len(samples))
