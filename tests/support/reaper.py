"""Kills a test run's servers and removes its directories after the run has exited.

The run writes `+ITEM` and `-ITEM` lines to standard input, where an item is a process group or a directory.
The pipe closes even on `kill -9`, when no exit handler would run.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress


def main():
    items = set()
    for line in sys.stdin:
        (items.add if line[0] == "+" else items.discard)(line[1:-1])
    groups = {item for item in items if item.isdigit()}
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(int(group), signal.SIGKILL)
    for directory in items - groups:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main()
