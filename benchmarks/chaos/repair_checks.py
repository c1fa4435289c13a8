"""Evaluates the repairs by the requests that the site's automation received, and by etcd's node writes."""

import math
from collections import Counter
from typing import NamedTuple

REPEATED_TASKS = "tasks started twice"
BUSY_TASKS = "tasks run on a node with jobs"
UNPROVEN_RETURNS = "nodes returned without evidence"


class RepairObservations(NamedTuple):
    runs: list  # of `SiteAutomation`, in order
    nodes: set  # those that only a repair or `released_at` may return
    emptied_at: dict  # when the node's job was about to end
    released_at: dict  # when an operator was about to release the node


def find_violations(repairs, changes):
    return {
        REPEATED_TASKS: _find_repeated_tasks(repairs.runs),
        BUSY_TASKS: (
            f"{run.node}: {run.task} started while its job was running"
            for run in repairs.runs
            if run.started_at < repairs.emptied_at.get(run.node, 0)
        ),
        UNPROVEN_RETURNS: _find_unproven_returns(repairs, changes),
    }


def _find_repeated_tasks(runs):
    """A repeat can also have a new id. Only the load test may run again in one incident, after a new rung."""
    if not runs:
        yield "every task: none was started"
    counts = Counter(
        (run.node, run.task, run.id if run.task == "load-test" else run.body["incident"]) for run in runs
    )
    for (node, task, _), count in counts.items():
        if count > 1:
            yield f"{node}: {task} started {count} times"


def _find_unproven_returns(repairs, changes):
    cordoned = set()
    for change in changes:
        if change.cordoned:
            cordoned.add(change.node)
        elif change.node in cordoned & repairs.nodes:
            cordoned.remove(change.node)
            runs = [
                run for run in repairs.runs if run.node == change.node and run.started_at < change.seen_at
            ]
            is_released = change.seen_at >= repairs.released_at.get(change.node, math.inf)
            if not is_released and (missing := _find_missing_evidence(runs, change.seen_at)):
                yield f"{change.node}: returned without {missing}"


def _find_missing_evidence(runs, returned_at):
    def has_passed(run):
        return run.outcome == "succeeded" and (run.reported_at or math.inf) <= returned_at

    rungs = [run for run in runs if run.task in ("gpu-reset", "reboot")]
    if not rungs or not has_passed(rungs[-1]):
        return "a successful reset or an actual reboot"
    if (
        runs[-1].task != "load-test"
        or not has_passed(runs[-1])
        or runs[-1].started_at < rungs[-1].reported_at
    ):
        return "a passed load test after its repair"
    return ""
