"""Prints a Markdown table of results: `python -m benchmarks [NAME...]`."""

import argparse
import os
import platform

from benchmarks import cordons, detection, intake, loops, policy, repairs, rollouts, scale
from benchmarks.harness import BenchmarkHarness

BENCHMARKS = {
    run.__name__.removeprefix("measure_"): run
    for run in (
        *(intake.measure_intake, intake.measure_faults, intake.measure_repeats, intake.measure_sqlite),
        *(cordons.measure_latency, cordons.measure_burst, cordons.measure_interference),
        *(detection.measure_detection, detection.measure_rules),
        repairs.measure_repairs,
        policy.measure_policy,
        *(loops.measure_reconcile, loops.measure_replay, loops.measure_startup),
        rollouts.measure_rollouts,
        scale.measure_scale,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; by default all"
    )
    parser.add_argument("--seconds", type=int, default=10, help="length of each run under load")
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many runs is given")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured |\n|---|---|")
    with BenchmarkHarness(options.seconds, options.rounds) as harness:
        for name in options.names or BENCHMARKS:
            BENCHMARKS[name](harness)


main()
