"""Injects faults into two replicas under load, and exits with 1 if a guarantee was violated."""

import argparse
import sys

from benchmarks.chaos.run import run_chaos
from benchmarks.chaos.sabotage import SABOTAGES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--alerts", type=int, default=150_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seconds", type=int, default=300, help="over which the alerts and faults are spread")
parser.add_argument(
    "--recovery", type=int, default=180, help="seconds allowed for everything to end afterwards"
)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--sabotage", nargs="+", default=(), choices=SABOTAGES, help="break the service on purpose"
)
report = run_chaos(**vars(parser.parse_args()))

for name, count in (
    *sorted(report.faults.items()),
    ("faults in all", report.faults.total()),
    *report.counts.items(),
):
    print(f"{count:>9,}  {name}")
print()
for name, findings in report.violations.items():
    print(f"{len(findings):>9,}  {name}", *findings[:10], sep="\n           ")
print(
    f"{len(report.errors):>9,}  errors logged",
    *(line[-600:] for line in report.errors[:10]),
    sep="\n           ",
)
sys.exit(any(report.violations.values()))
