"""A drill as its file declares it."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from msgspec import Meta, field

from burnwarden.domain.drills.runs import HOPS, Effect, Kind
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, Duration, to_datetime
from burnwarden.domain.yaml_document import find_closest_match

_METRIC_PATTERN = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_LABEL_PATTERN = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_MISSED_RUNS = 3


class Series(StrictStruct, frozen=True, kw_only=True):
    """A synthetic series for a custom gate. The canary's name and the run's label are added to it."""

    metric: str
    """The metric's name."""
    labels: dict[str, str] = field(default_factory=dict)
    """Its labels. The canary's name and the run's label are added."""
    firing: float
    """A value that must fire the alert."""
    below: float
    """A value that must not fire the alert."""
    before: float | None = None
    """For a rule that detects a change: a value that is served until it has been scraped."""

    def __post_init__(self) -> None:
        if not _METRIC_PATTERN.fullmatch(self.metric):
            raise ValueError(f"{self.metric!r} is not a metric's name")
        for name in self.labels:
            if name == DRILL_LABEL or not _LABEL_PATTERN.fullmatch(name):
                raise ValueError(f"a series cannot have a label named {name!r}")


class Drill(StrictStruct, frozen=True, kw_only=True):
    name: str  # the file name without its suffix
    title: str = ""
    """The description that lists show."""
    kind: Kind
    """What the drill tests."""
    alert: str = ""
    """For a gate: the name of the alert that it fires. A gate requires it."""
    series: Annotated[tuple[Series, ...], Meta(max_length=100)] = ()
    """For a gate: the synthetic series. A bundled gate needs none."""
    node_label: str = "node"
    """The label of `series` that carries the canary's name."""
    canary: dict[str, str] = field(default_factory=dict)
    """For a gate, capacity or repair drill: labels that the canary must also have."""
    task: str = ""
    """For a repair: a task that runs before the load test, such as `reboot`."""
    slo: str = ""
    """For a burn: any SLO that has a burn alert. By default, it is `checkpoint-success`."""
    expect: tuple[Effect, ...] | None = None
    """The steps that the runbook must take. By default, they are `[cordon]` for a gate, `[page, freeze]` for
    a burn, and `[ticket]` if the alert only opens one."""
    schedule: str = ""
    """A standard cron expression. Without it, the drill runs only on demand."""
    timezone: str = ""
    """The time zone of `schedule`. By default, it is `drills.timezone`."""
    overdue_after: Duration | None = None
    """By default, a drill is overdue after three scheduled times without a pass."""
    deadlines: dict[str, Duration] = field(default_factory=dict)
    """Overrides `drills.deadlines`, key by key."""
    source: str = ""  # the user's file, or "bundled"

    def __post_init__(self) -> None:
        kind_specific_keys = (
            ("alert", self.alert, ("gate",)),
            ("series", self.series, ("gate",)),
            ("canary", self.canary, ("gate", "capacity", "repair")),
            ("task", self.task, ("repair",)),
            ("slo", self.slo, ("burn",)),
            ("expect", self.expect, ("gate", "burn")),
        )
        for key, value, allowed_kinds in kind_specific_keys:
            if value and self.kind not in allowed_kinds:
                raise ValueError(f"`{key}` is for a drill of kind {' or '.join(allowed_kinds)}")
        if self.kind == "gate" and not self.alert:
            raise ValueError("a gate's drill needs `alert`, the name of the alert that it fires")
        if self.kind == "burn" and "cordon" in (self.expect or ()):
            raise ValueError("a burn drill has no node to cordon")
        if not _LABEL_PATTERN.fullmatch(self.node_label) or self.node_label == DRILL_LABEL:
            raise ValueError(f"node_label: {self.node_label!r} cannot be the name of a label")
        if len({(s.metric, *sorted(s.labels.items())) for s in self.series}) < len(self.series):
            raise ValueError("two series have the same metric and labels")
        if any(self.node_label in series.labels for series in self.series):
            raise ValueError(
                f"leave the label `{self.node_label}` out of the series: it gets the canary's name"
            )
        check_deadlines(self.deadlines)

    def iter_scheduled_times(self, after: float) -> Iterator[float]:
        """Yield the scheduled start times that are later than `after`."""
        if self.schedule:
            start = datetime.fromtimestamp(after, ZoneInfo(self.timezone or "UTC"))
            # In the repeated hour at the end of daylight saving time, cron can return a past time.
            yield from (
                timestamp for time in CronSim(self.schedule, start) if (timestamp := time.timestamp()) > after
            )

    def compute_overdue_time(self, since: float, grace: float) -> float | None:
        """`since` is when the drill last passed or was first loaded. `grace` allows a run to finish."""
        if self.overdue_after is not None:
            return since + self.overdue_after
        last = next(islice(self.iter_scheduled_times(since), _MISSED_RUNS - 1, None), None)
        return None if last is None else last + grace


Scheduled = Literal["auto", "always", "never"]


def check_schedule(text: str) -> None:
    try:
        if next(CronSim(text, to_datetime(0)), None) is None:
            raise CronSimError("It never matches")
    except CronSimError as error:
        raise ValueError(
            f"{text!r} is not a cron schedule ({str(error).lower()}); write it like '0 10 * * 1-5'"
        ) from None


def check_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone; write it like Europe/Berlin or UTC") from None


def check_deadlines(deadlines: Mapping[str, float]) -> None:
    keys = ["run", "hop", *HOPS]
    for key, seconds in deadlines.items():
        if key not in keys:
            hint = (
                f"did you mean {suggestion!r}?"
                if (suggestion := find_closest_match(key, keys))
                else f"use {', '.join(keys)}"
            )
            raise ValueError(f"deadlines: there is no hop {key!r}; {hint}")
        if not 1 <= seconds <= DAY:
            raise ValueError(f"deadlines.{key} must be from 1s to 1d")
