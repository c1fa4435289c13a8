"""Simulated drill runs at their scheduled times. One is skipped, one fails its scrape, and the rest pass."""

from collections.abc import Iterable
from itertools import takewhile
from random import Random

from burnwarden.demo import fleet
from burnwarden.domain.drills import runs
from burnwarden.domain.drills.definition import Drill
from burnwarden.domain.drills.runs import HopResult, Run
from burnwarden.domain.units import DAY, HOUR
from burnwarden.workflows.drills.planner import DrillPlanner
from burnwarden.workflows.drills.service import SCHEDULE

_HISTORY_SECONDS = 28 * DAY
_FAILED_RUN, _SKIPPED_RUN = ("thermal-gate", 13), ("capacity", 6)  # drill name and run index
# Seconds, with a 30-second scrape and Alertmanager's default grouping.
_TYPICAL_HOP_SECONDS = {
    "scrape": 22,
    "alert": 150,
    "route": 2,
    "delivery": 30,
    "dip": 45,
    "recovery": 45,
    "resolution": 200,
}
_MISSING_SERIES = HopResult(
    "waiting", "Prometheus has none of the synthetic series", "Have Prometheus scrape /metrics/drills."
)
_ADMISSION_HOPS = ("admission", "readmission")
_NO_PROBE = HopResult("skipped", "no admission probe is installed")


def generate_drill_runs(drills: Iterable[Drill], planner: DrillPlanner, now: float, rng: Random) -> list[Run]:
    """Return the runs, oldest first."""
    drill_runs = []
    for drill in drills:
        for index, timestamp in enumerate(
            takewhile(
                lambda timestamp: timestamp < now - HOUR, drill.iter_scheduled_times(now - _HISTORY_SECONDS)
            )
        ):
            drill_runs.append(run := planner.create_run(drill, SCHEDULE, timestamp))
            if (drill.name, index) == _SKIPPED_RUN:
                runs.skip_run(run, "oncall has paused node actions")
                continue
            planner.populate_run(run, drill, drill.slo or fleet.CANARIES[index % len(fleet.CANARIES)])
            runs.start_run(run)
            while hop := run.hop:
                is_failing = hop.name == "scrape" and (drill.name, index) == _FAILED_RUN
                timestamp += (
                    hop.allowed + 1
                    if is_failing
                    else _TYPICAL_HOP_SECONDS.get(hop.name, 0.3) * rng.uniform(0.6, 1.2)
                )
                result = _NO_PROBE if hop.name in _ADMISSION_HOPS else HopResult("passed", "simulated")
                runs.record_hop_result(run, _MISSING_SERIES if is_failing else result, timestamp)
    return sorted(drill_runs, key=lambda run: run.started_at)
