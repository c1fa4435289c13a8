"""Renders the synthetic series of active runs for Prometheus to scrape."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from burnwarden.domain.drills.runs import Run, Signal

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def list_served_signals(run: Run, now: float) -> list[tuple[Signal, float]]:
    """Return the signals with their current values.

    No firing value is served until a scrape has shown that Prometheus keeps the drill label.
    """
    if run.stopped_at is not None or now >= run.deadline:
        return []
    if run.has_passed("baseline" if "cordon" in run.expect else "scrape"):
        return [(signal, signal.then) for signal in run.signals]
    if run.has_passed("scrape") or (run.hop is not None and run.hop.name == "scrape"):
        return [(signal, signal.first) for signal in run.signals if signal.first is not None]
    return []


def render_exposition(runs: Iterable[Run], now: float) -> str:
    """Render Prometheus's text format. It depends only on `runs`, so all replicas serve the same series."""
    lines: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        for signal, value in list_served_signals(run, now):
            lines[signal.metric].append(f"{signal.metric}{_format_labels(signal.labels)} {value!r}\n")
    return "".join(f"# TYPE {metric} gauge\n{''.join(sorted(lines[metric]))}" for metric in sorted(lines))


def _format_labels(labels: Mapping[str, str]) -> str:
    return "{" + ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in labels.items()) + "}"
