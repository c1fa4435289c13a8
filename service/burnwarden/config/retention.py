"""Retention periods for the incident history and the audit log."""

from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.units import DAY, HOUR, Duration


class RetentionSettings(StrictStruct, frozen=True, kw_only=True):
    incidents: Duration = Duration(90 * DAY)
    """For closed incidents that record no node fault, drill runs and rollouts. The minimum is 1d."""
    history: Duration = Duration(760 * DAY)
    """For faults, outages, job outcomes and budgets. The default lets a year's scorecard compare with the
    year before."""
    audit: Duration = Duration(400 * DAY)
    """For the audit log. The minimum is 1d."""
    every: Duration = Duration(HOUR)
    """How often expired records are deleted."""

    def __post_init__(self) -> None:
        if self.incidents < DAY:
            raise ValueError(
                "`incidents` must be at least 1d, or a late copy of an alert would open a new one"
            )
        if self.audit < DAY:
            raise ValueError("`audit` must be at least 1d")
        if self.history < self.incidents:
            raise ValueError("`history` must be at least as long as `incidents`")
