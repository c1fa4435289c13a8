"""An APScheduler trigger with standard cron semantics.

`CronTrigger` counts weekdays from Monday, and requires both the day and the weekday to match.
"""

from datetime import datetime

from apscheduler.triggers.base import BaseTrigger

from burnwarden.domain.drills.definition import Drill
from burnwarden.domain.units import to_datetime


class DrillTrigger(BaseTrigger):  # type: ignore[misc]
    def __init__(self, drill: Drill) -> None:
        self._drill = drill
        self.fired_at = 0.0  # the scheduled time, which is the same on every replica

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        if previous_fire_time is not None:
            self.fired_at = previous_fire_time.timestamp()
        fire_time = next(self._drill.iter_scheduled_times((previous_fire_time or now).timestamp()), None)
        return None if fire_time is None else to_datetime(fire_time)
