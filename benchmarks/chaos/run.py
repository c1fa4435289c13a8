"""One chaos run: concurrent load and faults, a recovery period, then the checker."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.chaos import checks, observations
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.harness import ChaosHarness

_IDLE_POLL_COUNT = 3  # consecutive polls that find no unfinished work


class Report(NamedTuple):
    faults: Counter
    counts: dict
    violations: dict
    errors: list  # from the service's log; outages are logged as warnings, so each error is a bug


def run_chaos(*, alerts, faults, seconds, seed, recovery, sabotage=(), should_stop=None):
    """A sabotaged service may never become idle, so `should_stop(violations)` can end the wait early."""
    with ChaosHarness(sabotage) as harness, ThreadPoolExecutor(12) as pool:
        injector = Faults(harness, seed)
        work = [pool.submit(harness.send_alerts, alerts, seconds, seed)]
        work += [pool.submit(injector.run, faults, seconds)] if faults else []
        work += map(pool.submit, harness.scenarios.list_scenarios())
        work += map(pool.submit, harness.repairs.list_scenarios(seconds))
        while not all(item.done() for item in work):
            if work[0].done():  # otherwise the last random faults could fill the guards and block a scenario
                harness.end_alerts(time.monotonic())
            for replica in harness.replicas:
                harness.approve_releases(replica)
                time.sleep(0.5)
        for item in work:
            item.result()
        harness.end_alerts(float("inf"))
        observed, violations = _wait_and_check(harness, recovery, should_stop)
        counts = {
            "alerts sent": len(observed.sent),
            "alerts acknowledged": len({fingerprint for fingerprint, _ in observed.acknowledged}),
            "alerts acknowledged while firing": sum(
                status == "firing" for _, status in observed.acknowledged
            ),
            "cordons": len(checks.iter_cordons(observed)),
            "tasks": len(harness.automation.runs),
            "pages": len(harness.pager.pages),
            "tickets": len(harness.tracker.tickets),
            "tickets made twice": checks.count_duplicate_tickets(observed),
            "tickets and escalations skipped when their incident closed": checks.list_abandoned_deliveries(
                observed
            ),
        }
        errors = [
            line for r in harness.replicas for line in r.read_log().splitlines() if '"level": "error"' in line
        ]
        return Report(Counter(injector.done), counts, violations, errors)


def _wait_and_check(harness, recovery, should_stop):
    deadline, idle_count = time.monotonic() + recovery, 0
    while True:
        harness.approve_releases(harness.replicas[0])
        harness.close_uncordoned_faults(harness.replicas[0])
        time.sleep(1)
        unfinished, is_timed_out = observations.list_unfinished_work(harness), time.monotonic() > deadline
        idle_count = 0 if unfinished else idle_count + 1
        if idle_count >= _IDLE_POLL_COUNT or is_timed_out or should_stop:
            observed = observations.collect_observations(harness, unfinished)
            violations = checks.find_violations(observed)
            # Duplicate tickets are closed by a periodic task, which has no action row to wait for.
            is_idle = idle_count >= _IDLE_POLL_COUNT and not (
                violations[checks.STUCK] or violations[checks.OPEN_TICKETS]
            )
            if is_idle or is_timed_out or (should_stop and should_stop(violations)):
                return observed, violations
