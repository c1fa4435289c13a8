"""The parts of the OpenSLO v1 and v1alpha schemas that Burnwarden reads."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Operator = Literal["lt", "lte", "gt", "gte"]
BudgetingMethod = Literal["Occurrences", "Timeslices", "RatioTimeslices"]


class Spec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    """Rejects unknown keys, because a misspelled key would silently change what is measured."""


class Metadata(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    display_name: str = ""
    labels: dict[str, tuple[str, ...]] = {}
    annotations: dict[str, str] = {}


class Named(Struct, frozen=True):
    kind: Literal[
        "SLO", "SLI", "Service", "DataSource", "AlertPolicy", "AlertCondition", "AlertNotificationTarget"
    ]
    metadata: Metadata


class Calendar(Spec, frozen=True, kw_only=True):
    start_time: str
    time_zone: str = "UTC"


class MetricSource(Spec, frozen=True, kw_only=True):
    type: str = ""
    metric_source_ref: str = ""
    spec: dict[str, Any] = {}


class Metric(Spec, frozen=True, kw_only=True):
    metric_source: MetricSource


class RatioMetric(Spec, frozen=True, kw_only=True):
    counter: bool | None = None
    good: Metric | None = None
    bad: Metric | None = None
    total: Metric | None = None
    raw: Metric | None = None
    raw_type: Literal["success", "failure"] | None = None


class Sli(Spec, frozen=True, kw_only=True):
    description: str = ""
    threshold_metric: Metric | None = None
    ratio_metric: RatioMetric | None = None


class TimeWindow(Spec, frozen=True, kw_only=True):
    duration: str
    is_rolling: bool | None = None
    calendar: Calendar | None = None


class Goal(Spec, frozen=True, kw_only=True):
    display_name: str = ""
    op: Operator | None = None
    value: float | None = None
    target: float | None = None
    target_percent: float | None = None
    time_slice_target: Annotated[float, Meta(gt=0, le=1)] | None = None
    time_slice_window: str = ""


class Objective(Goal, frozen=True, kw_only=True):
    indicator: Any = None
    indicator_ref: str = ""
    composite_weight: float | None = None


class Slo(Spec, frozen=True, kw_only=True):
    time_window: Annotated[list[TimeWindow], Meta(min_length=1, max_length=1)]
    objectives: Annotated[list[Objective], Meta(min_length=1, max_length=100)]
    budgeting_method: BudgetingMethod = "Occurrences"
    service: str = ""
    description: str = ""
    indicator: Any = None
    indicator_ref: str = ""
    alert_policies: Any = None


class AlphaMetric(Spec, frozen=True, kw_only=True):
    source: str
    query: str
    query_type: str = "promql"
    metadata: Any = None


class AlphaRatio(Spec, frozen=True, kw_only=True):
    good: AlphaMetric
    total: AlphaMetric
    incremental: bool | None = None
    counter: bool | None = None


class AlphaIndicator(Spec, frozen=True, kw_only=True):
    threshold_metric: AlphaMetric | None = None


class AlphaWindow(Spec, frozen=True, kw_only=True):
    unit: Literal["Second", "Minute", "Hour", "Day", "Week", "Month", "Quarter", "Year"]
    count: int
    is_rolling: bool | None = None
    calendar: Calendar | None = None


class AlphaObjective(Goal, frozen=True, kw_only=True):
    ratio_metrics: AlphaRatio | None = None


class AlphaSlo(Spec, frozen=True, kw_only=True):
    time_windows: Annotated[tuple[AlphaWindow, ...], Meta(max_length=1)] = ()
    objectives: Annotated[list[AlphaObjective], Meta(min_length=1, max_length=100)]
    budgeting_method: BudgetingMethod = "Occurrences"
    service: str = ""
    description: str = ""
    indicator: AlphaIndicator = field(default_factory=AlphaIndicator)
