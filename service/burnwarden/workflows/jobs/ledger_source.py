"""Count recorded job outcomes for the budget ledger."""

import math

from burnwarden.domain.budgets.ledger import Grid, IntervalCount
from burnwarden.slo.model import Slo
from burnwarden.store import jobs
from burnwarden.store.database import Database


class JobSource:
    """The ledger source of an SLO with `ledger: jobs`."""

    def __init__(self, db: Database, reread: float) -> None:
        self._db = db
        self.reread = reread

    async def ping(self) -> None:
        """Always succeeds, since the jobs are in the same database as the ledger."""

    async def count(self, slo: Slo, grid: Grid, last_data: float | None) -> list[IntervalCount]:
        async with self._db.read() as connection:
            since = (await jobs.TOTALS.read(connection)).since
            if since is None or since >= grid.end:
                return []
            job_ends = await jobs.list_job_ends(connection, grid.start, grid.end)
        good_counts, total_counts = [0] * grid.size, [0] * grid.size
        for ended_at, is_infra_failure in job_ends:
            index = min(math.ceil((ended_at - grid.start) / grid.step), grid.size) - 1
            good_counts[index] += not is_infra_failure
            total_counts[index] += 1
        intervals = zip(grid.list_end_times(), good_counts, total_counts, strict=True)
        return [
            IntervalCount(end - grid.step, end, good, total) for end, good, total in intervals if end > since
        ]
