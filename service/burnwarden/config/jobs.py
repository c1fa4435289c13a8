"""Settings for recording and attributing job terminations, and for the scorecard."""

from typing import Annotated

from msgspec import Meta

from burnwarden.domain import promql
from burnwarden.domain.jobs.runs import Timing
from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import MINUTE, Duration


class JobSettings(Timing, frozen=True, kw_only=True):
    watch: bool = True
    """Whether jobs are watched on Kubernetes."""


class FacilityQuery(StrictStruct, frozen=True, kw_only=True):
    """A PromQL query whose result is averaged over the period and over its series."""

    name: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]*$", max_length=63)]
    """The figure's name in JSON and CSV."""
    query: str
    """PromQL, in which `$pool` expands to a quoted regular expression for the requested pool."""
    title: str = ""
    """The figure's name in tables."""
    unit: str = ""
    """The figure's unit. A `ratio` is shown as a percentage."""

    def __post_init__(self) -> None:
        promql.parse_query(self.query.replace("$pool", '".*"'))


class ScorecardSettings(StrictStruct, frozen=True, kw_only=True):
    job_nodes: Annotated[int, Meta(ge=1, le=1_000_000)] = 128
    """The size of the job whose time to failure is forecast."""
    checkpoint_time: Duration = Duration(5 * MINUTE)
    """How long one checkpoint pauses that job."""
    thermal_slo: str = "thermal-headroom"
    """The SLO that provides the thermal headroom."""
    facility: Annotated[tuple[FacilityQuery, ...], Meta(max_length=20)] = ()
    """Your own figures, each averaged over the period and over its series."""

    def __post_init__(self) -> None:
        names = ["thermal_headroom", *(query.name for query in self.facility)]
        if duplicates := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two facility metrics are named {min(duplicates)}")
