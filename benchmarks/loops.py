"""Durations of reconciliation, replay and start-up, on small and large inputs."""

import json
import random
import re
import time

from benchmarks.harness import build_ordinary_alert, build_thermal_alert
from benchmarks.load import format_milliseconds, measure_median, measure_seconds, print_result
from tests.support.alertmanager import Alertmanager
from tests.support.processes import create_temporary_directory
from tests.support.programs import run_program
from tests.support.service import BURNWARDEN, Service, clean_environment
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_webhook, to_rfc3339

_INTERVAL_SECONDS = 10
_YEAR_SECONDS = 365 * 86400


def _read_loop_metrics(service, loop):
    """Return the run count of the periodic task `loop`, and the sum of its utilisation ratios."""
    matches = re.findall(
        rf'loop_utilisation_ratio_(?:count|sum){{loop="{loop}"}} (\S+)', service.get("/metrics")
    )
    return tuple(map(float, matches)) or (0, 0)


def measure_next_run(service, loop, every):
    """Return the duration in seconds of the task's next run, from the service's metrics."""
    count, total = _read_loop_metrics(service, loop)
    wait_until(lambda: _read_loop_metrics(service, loop)[0] > count, 600, interval=1)
    new_count, new_total = _read_loop_metrics(service, loop)
    return (new_total - total) / (new_count - count) * every


def measure_reconcile(harness):
    for count in (500, 50_000):
        # The receiver has no webhook, so every alert is one that was lost.
        routing = {"route": {"receiver": "burnwarden"}, "receivers": [{"name": "burnwarden"}]}
        with Alertmanager(routing) as peer:
            for first in range(0, count, 500):
                peer.post(*map(build_ordinary_alert, range(first, first + 500)))
            config = {"urls": [peer.url], "reconcile_every": f"{_INTERVAL_SECONDS}s", "min_uptime": "1s"}
            with harness.run_service(cluster=False, alertmanager=config) as service:
                wait_until(lambda: _read_loop_metrics(service, "reconcile")[0], 600)
                first = _read_loop_metrics(service, "reconcile")[1] * _INTERVAL_SECONDS
                assert harness.count(service, "incidents WHERE kind = 'alert'") == count
                later = measure_next_run(service, "reconcile", _INTERVAL_SECONDS)
        print_result(
            f"Reconcile {count:,} alerts",
            f"{format_milliseconds(later)}; {format_milliseconds(first)} when every one was lost",
        )


def measure_replay(harness):
    for nodes, faults in ((400, 600), (10_000, 60_000)):
        rng, file = random.Random(1), create_temporary_directory("replay") / "alerts.jsonl"
        with file.open("w") as lines:
            for _ in range(faults):
                start = time.time() - rng.uniform(0.1, 1.1) * _YEAR_SECONDS
                firing = build_thermal_alert(f"gpu-{rng.randrange(nodes)}", rng.randrange(8))
                firing["startsAt"] = to_rfc3339(start)
                for alert in (firing, as_resolved(firing, start + rng.expovariate(1 / 86400))):
                    print(json.dumps(build_webhook(alert)), file=lines)
        command = (*BURNWARDEN, "replay", file, "--nodes", nodes, "--json")
        seconds = measure_seconds(
            lambda command=command: run_program(*command, env=clean_environment(), timeout=600)
        )
        print_result(f"`replay` a year of {faults:,} faults on {nodes:,} nodes", format_milliseconds(seconds))


def measure_startup(harness):
    def start_and_stop():
        with Service():
            pass

    print_result(
        "Start and stop on a new SQLite database", format_milliseconds(measure_median(start_and_stop, 3))
    )
