"""Orders the nodes of a rollout so that it interrupts as few jobs as possible, each as seldom as possible."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from burnwarden.domain.nodes.fleet import Workload

type WorkloadsByNode = Mapping[str, Sequence[Workload]]
type _JobKey = tuple[str, str]


class Batch(NamedTuple):
    """Nodes that are cordoned together, because they share jobs. An idle node is a batch of one."""

    nodes: tuple[str, ...]
    jobs: tuple[Workload, ...] = ()


class AffectedJob(NamedTuple):
    workload: Workload
    interruptions: int  # the number of batches that it runs on


def plan_batches(
    node_names: Iterable[str], workloads_by_node: WorkloadsByNode, max_size: int, *, needs_canary: bool
) -> list[Batch]:
    """Return batches of at most `max_size` nodes: idle nodes, and then by size and by the GPUs interrupted.

    With `needs_canary`, the first batch has one node. Workloads without GPUs are ignored.
    """
    idle_batches: list[Batch] = []
    jobs_by_node: dict[str, dict[_JobKey, Workload]] = {}
    nodes_by_job: dict[_JobKey, list[str]] = defaultdict(list)
    for name in node_names:
        if jobs := {(job.kind, job.name): job for job in workloads_by_node.get(name, ()) if job.gpus}:
            jobs_by_node[name] = jobs
            for key in jobs:
                nodes_by_job[key].append(name)
        else:
            idle_batches.append(Batch((name,)))

    def build_batch(names: Sequence[str]) -> Batch:
        jobs = {key: job for name in names for key, job in jobs_by_node[name].items()}
        return Batch(tuple(names), tuple(jobs.values()))

    busy_batches = sorted(
        map(build_batch, _group_nodes(nodes_by_job.values(), max_size)),
        key=lambda batch: (len(batch.nodes), sum(job.gpus for job in batch.jobs), batch.nodes),
    )
    batches = idle_batches + busy_batches
    if needs_canary and batches and len(first_nodes := batches[0].nodes) > 1:
        batches[:1] = [build_batch(first_nodes[:1]), build_batch(first_nodes[1:])]
    return batches


def _group_nodes(job_nodes: Iterable[Sequence[str]], max_size: int) -> list[list[str]]:
    """Partition the nodes into groups of at most `max_size`. Larger jobs are kept together first."""
    group_by_node: dict[str, list[str]] = {}
    for names in sorted(job_nodes, key=len, reverse=True):
        groups = list({id(group): group for name in names if (group := group_by_node.get(name))}.values())
        ungrouped = [name for name in names if name not in group_by_node]
        if groups and sum(map(len, groups)) + len(ungrouped) <= max_size:
            largest = max(groups, key=len)
            added_names = [name for group in groups if group is not largest for name in group] + ungrouped
            largest += added_names
            group_by_node |= dict.fromkeys(added_names, largest)
        else:
            for chunk in batched(ungrouped, max_size, strict=False):
                new_group = list(chunk)
                group_by_node |= dict.fromkeys(chunk, new_group)
    return [sorted(group) for group in {id(group): group for group in group_by_node.values()}.values()]


def list_affected_jobs(batches: Sequence[Batch]) -> list[AffectedJob]:
    """Return the jobs on the nodes of `batches`, largest first."""
    jobs = {(job.kind, job.name): job for batch in batches for job in batch.jobs}
    counts = Counter((job.kind, job.name) for batch in batches for job in batch.jobs)
    return sorted(
        (AffectedJob(job, counts[key]) for key, job in jobs.items()),
        key=lambda affected: (-affected.workload.gpus, affected.workload.name),
    )
