"""Read the alerts and the fleet of a past period, as the input of a replay."""

from typing import NamedTuple

from burnwarden.simulation.replay.recording import FiringInterval
from burnwarden.store import history
from burnwarden.store.database import Database
from burnwarden.workflows.scorecard.service import get_retained_period


class AlertHistory(NamedTuple):
    since: float
    until: float
    nodes: list[history.Member]  # empty except on the first page
    intervals: list[FiringInterval]
    last_incident_id: int | None  # None on the last page


class HistoryQueries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def read_history(
        self, since: float | None, until: float | None, after_id: int | None, limit: int
    ) -> AlertHistory:
        """Read the alerts of the next `limit` incidents. The period is clipped to the retained data."""
        start, end, _ = await get_retained_period(self._db, since, until)
        async with self._db.read() as connection:
            intervals, last_id = await history.list_firing_intervals(
                connection, start, end, after_id or 0, limit
            )
            nodes = await history.list_fleet_members(connection, start, end) if after_id is None else []
        return AlertHistory(start, end, nodes, intervals, last_id)
