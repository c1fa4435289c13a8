"""Export the stored job totals as Prometheus counters."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from burnwarden.domain.jobs.runs import Cause, Totals
from burnwarden.store import jobs
from burnwarden.store.database import Database


class JobCounters(Collector):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._totals = Totals()

    async def refresh_totals(self) -> None:
        async with self._db.read() as connection:
            self._totals = await jobs.TOTALS.read(connection)

    def collect(self) -> Iterator[Metric]:
        totals = self._totals
        terminations = CounterMetricFamily("job_terminations", "GPU jobs that have ended.", labels=["cause"])
        interruptions = CounterMetricFamily(
            "job_interruptions", "Runs that did not succeed, whether or not retried.", labels=["cause"]
        )
        # Every cause is exported from zero, or `increase()` would miss its first job.
        for cause in get_args(Cause):
            terminations.add_metric([cause], totals.terminations.get(cause, 0))
            if cause != "succeeded":
                interruptions.add_metric([cause], totals.interruptions.get(cause, 0))
        yield from (terminations, interruptions)
        yield CounterMetricFamily(
            "gpu_busy_seconds", "GPU time allocated to runs that have ended.", totals.busy
        )
