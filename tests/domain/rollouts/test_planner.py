"""The order in which a rollout takes its nodes."""

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from burnwarden.domain.nodes.fleet import Workload
from burnwarden.domain.rollouts.planner import list_affected_jobs, plan_batches


def plan_jobs(names, max_size, *, needs_canary=True, **nodes_by_job):
    """Each character of `names`, and of a job's value, is a node."""
    workloads_by_node = defaultdict(list)
    for job, job_nodes in nodes_by_job.items():
        for name in job_nodes:
            workloads_by_node[name].append(Workload("Job", job, 8 * len(job_nodes), len(job_nodes)))
    return plan_batches(names, workloads_by_node, max_size, needs_canary=needs_canary)


def join_names(batches):
    return ["".join(batch.nodes) for batch in batches]


def test_idle_nodes_go_first_and_the_nodes_of_a_job_go_together():
    batches = plan_jobs("abcdefg", 3, large="adf", small="be")
    assert join_names(batches) == ["c", "g", "be", "adf"]
    assert [(job.name, count) for job, count in list_affected_jobs(batches)] == [("large", 1), ("small", 1)]


def test_a_job_larger_than_the_limit_is_split_into_the_fewest_batches():
    batches = plan_jobs("abcdef", 2, large="abcde")
    assert sorted(join_names(batches)) == ["ab", "cd", "e", "f"]
    assert [count for _, count in list_affected_jobs(batches)] == [3]


def test_jobs_that_share_a_node_go_together_if_they_fit():
    assert join_names(plan_jobs("abcd", 3, first="ab", second="bc")) == ["d", "abc"]
    assert join_names(plan_jobs("abcd", 2, first="ab", second="bc")) == ["d", "c", "ab"]


def test_without_an_idle_node_the_canary_comes_from_the_smallest_job():
    assert join_names(plan_jobs("abcde", 3, large="abc", small="de")) == ["d", "e", "abc"]
    assert join_names(plan_jobs("abcde", 3, needs_canary=False, large="abc", small="de")) == ["de", "abc"]


def test_a_workload_without_gpus_leaves_its_node_idle():
    (batch,) = plan_batches("a", {"a": [Workload("Deployment", "dns", 0)]}, 2, needs_canary=True)
    assert batch.jobs == ()


@given(st.lists(st.sets(st.sampled_from("abcdefghijkl"), min_size=1), max_size=6), st.integers(1, 6))
def test_every_node_is_planned_once_within_the_limit(job_nodes, max_size):
    batches = plan_jobs("abcdefghij", max_size, **{f"job{i}": sorted(n) for i, n in enumerate(job_nodes)})
    assert sorted("".join(join_names(batches))) == list("abcdefghij")
    assert len(batches[0].nodes) == 1 and all(len(batch.nodes) <= max_size for batch in batches)
    is_busy = [bool(batch.jobs) for batch in batches]
    assert is_busy == sorted(is_busy)
