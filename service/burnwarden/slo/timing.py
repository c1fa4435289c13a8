"""The evaluation interval, pending time and burn windows of the generated rules."""

from typing import Annotated, Literal

from msgspec import Meta, field

from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, HOUR, MINUTE, Duration


class BurnWindow(StrictStruct, frozen=True, kw_only=True):
    """Alert when the fraction `spends` of the budget is spent in `long`, at the same rate in `short`."""

    alert: Literal["page", "ticket"]
    """Whether this window pages or opens a ticket."""
    long: Duration
    """The window in which the budget is spent."""
    short: Duration
    """The window that shows that it is still being spent."""
    spends: Annotated[float, Meta(gt=0, le=1)] = 0.02
    """The fraction of the budget that must be spent in `long`."""
    factor: Annotated[float, Meta(gt=0)] | None = None
    """A burn rate that replaces the one derived from `spends`."""

    def __post_init__(self) -> None:
        if not 1 <= self.short <= self.long:
            raise ValueError("short must be at least 1s, and no longer than long")


# From the chapter "Alerting on SLOs" of the SRE Workbook.
WORKBOOK = (
    BurnWindow(alert="page", long=Duration(HOUR), short=Duration(5 * MINUTE), spends=0.02),
    BurnWindow(alert="page", long=Duration(6 * HOUR), short=Duration(30 * MINUTE), spends=0.05),
    BurnWindow(alert="ticket", long=Duration(DAY), short=Duration(2 * HOUR), spends=0.1),
    BurnWindow(alert="ticket", long=Duration(3 * DAY), short=Duration(6 * HOUR), spends=0.1),
)


class Timing(StrictStruct, frozen=True, kw_only=True):
    interval: Duration | None = None
    """The evaluation interval of the rule groups. By default, it is Prometheus's own."""
    pending: Duration | None = field(name="for", default=None)
    """Replaces the `for` of every alert."""
    burn_windows: Annotated[tuple[BurnWindow, ...], Meta(min_length=1)] = WORKBOOK
    """By default, 2% in 1h and 5% in 6h page, and 10% in 1d and 10% in 3d open a ticket. Their short windows
    are 5m, 30m, 2h and 6h."""

    def get_pending_seconds(self, default_seconds: float) -> float:
        return default_seconds if self.pending is None else self.pending

    @property
    def rate_window(self) -> float:
        return min(window.short for window in self.burn_windows)

    @property
    def step(self) -> float:
        """The interval in seconds at which the recorded rates are sampled to count events."""
        return min(MINUTE, max(1, self.rate_window // 5))
