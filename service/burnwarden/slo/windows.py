"""The period that a budget covers: a rolling window or the current calendar period."""

import calendar
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from burnwarden.domain.units import DAY, format_duration


class Calendar(Struct, frozen=True):
    start: datetime  # the start of any one period, in the local time of `zone`
    zone: str = "UTC"
    months: int = 0  # the period's length in months, or 0 if it has a fixed length in seconds


class Window(Struct, frozen=True):
    seconds: float  # a calendar month counts as 30 days here, for burn factors
    calendar: Calendar | None = None

    def get_bounds(self, now: float) -> tuple[float, float]:
        """Return the start and end of the period that contains `now`. A rolling window ends at `now`."""
        if self.calendar is None:
            return now - self.seconds, now
        length = self.calendar.months * 365.25 / 12 * DAY or self.seconds
        index = int((now - self._get_period_start(self.calendar, 0)) // length)
        while self._get_period_start(self.calendar, index) > now:
            index -= 1
        while self._get_period_start(self.calendar, index + 1) <= now:
            index += 1
        return self._get_period_start(self.calendar, index), self._get_period_start(self.calendar, index + 1)

    def _get_period_start(self, definition: Calendar, index: int) -> float:
        if definition.months:
            year, month = divmod(
                definition.start.year * 12 + definition.start.month - 1 + index * definition.months, 12
            )
            day = min(definition.start.day, calendar.monthrange(year, month + 1)[1])
            local_time = definition.start.replace(year=year, month=month + 1, day=day)
        else:
            local_time = definition.start + timedelta(seconds=index * self.seconds)
        return local_time.replace(tzinfo=ZoneInfo(definition.zone)).timestamp()

    def __str__(self) -> str:
        if self.calendar is None:
            return format_duration(self.seconds)
        length = f"{self.calendar.months}M" if self.calendar.months else format_duration(self.seconds)
        return f"calendar {length} ({self.calendar.zone})"
