"""Pure job logic: attribution, merging of reports into runs, and runs derived from pods."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.jobs import runs
from burnwarden.domain.jobs.attribution import FaultInterval, attribute_termination, group_by_node
from burnwarden.domain.jobs.pod_intervals import Interruption, Job, PodInterval, list_terminations
from burnwarden.domain.jobs.runs import RunTermination, Times, Timing
from burnwarden.domain.jobs.states import read_state
from burnwarden.domain.units import DAY, HOUR, MINUTE

END = 100 * HOUR


def build_termination(state="failed", start=END - 5 * HOUR, end=END, **overrides):
    outcome, sign, requeued = read_state(state)
    defaults = {"job": "train", "gpus": 16, "nodes": ["a", "b"], "sign": sign, "requeued": requeued}
    return RunTermination(outcome=outcome, started_at=start, ended_at=end, **defaults | overrides)


def build_fault(start, end=None, node="a"):
    return FaultInterval(node, 7, "xid", END + start, None if end is None else END + end)


def build_eviction(start, end=None):
    return build_fault(start, end)._replace(eviction=True, cause="thermal")


@pytest.mark.parametrize(
    ("state", "faults", "cause", "expected_text"),
    [
        ("COMPLETED", [build_fault(-60)], "succeeded", "ran to completion"),
        ("FAILED", [], "user", "no job-killing fault on its 2 nodes"),
        ("FAILED", [build_fault(-60)], "infra", "on a was alerted 1m before"),
        ("FAILED", [build_fault(9 * MINUTE)], "infra", "9m after"),
        ("FAILED", [build_fault(11 * MINUTE)], "user", "no job-killing"),
        ("FAILED", [build_fault(-25 * MINUTE, -25 * MINUTE)], "infra", "25m before"),
        ("FAILED", [build_fault(-2 * HOUR, -HOUR)], "user", "no job-killing"),
        ("TIMEOUT", [build_fault(-2 * HOUR)], "infra", "2h before"),
        ("FAILED", [build_fault(-60, node="elsewhere")], "user", "no job-killing"),
        ("OUT_OF_MEMORY", [build_fault(-60)], "user", "out of memory"),
        ("NODE_FAIL", [], "infra", "lost a node"),
        ("PREEMPTED", [build_fault(-60)], "preempted", "preempted"),
        ("CANCELLED by 1000", [build_fault(-60)], "cancelled", "cancelled"),
        ("CANCELLED+", [build_eviction(-30, 5)], "infra", "evicted it from a"),
        ("PREEMPTED", [build_eviction(1)], "infra", "evicted"),
        ("CANCELLED", [build_eviction(-3 * HOUR, -2 * HOUR)], "cancelled", "cancelled"),
        ("CANCELLED", [build_eviction(-6 * HOUR)], "cancelled", "cancelled"),
    ],
)
def test_a_run_is_attributed_with_evidence(state, faults, cause, expected_text):
    attribution = attribute_termination(build_termination(state), group_by_node(faults), Timing())
    assert attribution.cause == cause
    assert expected_text in attribution.evidence


def test_fault_that_ended_before_run_start_is_not_its_cause():
    short = build_termination(start=END - MINUTE)
    assert (
        attribute_termination(short, group_by_node([build_fault(-10 * MINUTE, -5 * MINUTE)]), Timing()).cause
        == "user"
    )


def test_a_lost_node_is_named_only_when_it_is_known():
    assert attribute_termination(build_termination("NODE_FAIL"), {}, Timing()).nodes == ()
    assert attribute_termination(build_termination("NODE_FAIL", failed_on=["b"]), {}, Timing()).nodes == ["b"]
    assert attribute_termination(build_termination("NODE_FAIL", nodes=["a"]), {}, Timing()).nodes == ["a"]


def test_non_terminal_state_is_rejected():
    with pytest.raises(InvalidError, match="'RUNNING' is not how a run ends"):
        read_state("RUNNING")


@pytest.mark.parametrize(
    ("termination", "expected_text"),
    [
        (build_termination(start=END + 1), "start before it ends"),
        (build_termination(end=END + HOUR), "1h from now"),
        (build_termination(gpus=0), "only GPU jobs"),
        (build_termination("succeeded", requeued=True), "not requeued"),
        (build_termination(times=Times(productive=4 * HOUR, lost=2 * HOUR)), "count each second once"),
    ],
)
def test_an_impossible_report_is_rejected(termination, expected_text):
    with pytest.raises(InvalidError, match=expected_text):
        runs.validate_termination(termination, END)


def merge_runs(*terminations):
    merged = []
    for termination in terminations:
        runs.merge_termination(merged, termination)
    runs.compute_gpu_time(merged, Timing())
    return sorted(merged, key=lambda run: run.ending.ended_at)


def test_epilog_reports_merge_into_one_run_and_failure_takes_precedence():
    (run,) = merge_runs(
        build_termination("NODE_FAIL", nodes=["a"]),
        build_termination("COMPLETED", end=END + 9, nodes=["b"]),
        build_termination(),
    )
    assert (run.ending.sign, run.ending.outcome, run.ending.nodes) == ("node-lost", "failed", ["a", "b"])


@given(st.permutations(range(3)), st.lists(st.integers(0, 2), max_size=4))
def test_retries_make_one_job_in_any_order_and_with_any_repeats(order, repeats):
    attempts = [
        build_termination("NODE_FAIL", 0, HOUR),
        build_termination("FAILED", 2 * HOUR, 3 * HOUR),
        build_termination("COMPLETED", 3 * HOUR, DAY),
    ]
    actual = merge_runs(*(attempts[index] for index in [*order, *repeats]))
    assert [(run.ending, run.final) for run in actual] == list(
        zip(attempts, (False, False, True), strict=True)
    )
    assert [run.account.queue for run in actual] == [0, 16 * HOUR, 0]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (build_termination("COMPLETED", 0, HOUR), build_termination("COMPLETED", 2 * HOUR, 3 * HOUR)),
        (build_termination("FAILED", 0, HOUR), build_termination("COMPLETED", 9 * DAY, 10 * DAY)),
        (
            build_termination("FAILED", 0, HOUR, uid="1"),
            build_termination("COMPLETED", HOUR, 2 * HOUR, uid="2"),
        ),
    ],
)
def test_reused_job_name_is_new_job(first, second):
    assert [run.final for run in merge_runs(first, second)] == [True, True]


@pytest.mark.parametrize("order", [1, -1])
def test_wrapper_times_merge_into_watched_run(order):
    seen = build_termination(uid="1", requeued=True, times=Times(queue=60))
    reported = build_termination(
        "succeeded", END - 5 * HOUR + 30, END - 2, gpus=8, times=Times(checkpoint=600, mfu=0.4)
    )
    (run,) = merge_runs(*[seen, reported][::order])
    assert run.ending == replace(seen, times=Times(queue=60, checkpoint=600, mfu=0.4))
    assert not run.final


def test_a_watch_that_missed_an_interruption_counts_no_time_twice():
    first, last = merge_runs(
        build_termination("FAILED", 0, HOUR, uid="1", requeued=True),
        build_termination("COMPLETED", 0, DAY, uid="1"),
    )
    assert (first.final, last.final, last.ending.started_at) == (False, True, HOUR)


_PART = st.none() | st.floats(0, 4 * HOUR)


@given(_PART, _PART, _PART, _PART)
def test_each_second_of_a_run_is_counted_once(productive, restart, checkpoint, lost):
    (run,) = merge_runs(
        build_termination(
            times=Times(productive=productive, restart=restart, checkpoint=checkpoint, lost=lost)
        )
    )
    parts = astuple(run.account)[1:]
    assert min(parts) >= 0
    assert sum(parts) == pytest.approx(16 * 5 * HOUR)


def build_pod(node, start, end=None, outcome="failed", sign=""):
    interruptions = (
        {Interruption(end, outcome, sign, node=node, since=start)} if end and outcome != "succeeded" else ()
    )
    return PodInterval(node, 8, start, end, frozenset(interruptions))


def summarize_terminations(intervals, end=None, stops=()):
    job = Job("1", "ml/train", "Job", created_at=40, end=end and Interruption(*end), stops=frozenset(stops))
    return [
        (e.outcome, e.sign, e.started_at, e.ended_at, e.gpus, e.requeued)
        for e in list_terminations(job, intervals)
    ]


def test_gang_rank_failures_count_as_one_interruption():
    gang = [build_pod("a", 100, 1000), build_pod("b", 100, 1600), build_pod("c", 100, 1300, sign="node-lost")]
    assert summarize_terminations(gang) == [("failed", "node-lost", 100, 1000, 24, True)]
    assert summarize_terminations(gang, (1601, "failed")) == [("failed", "node-lost", 100, 1000, 24, False)]
    repeated = [build_pod(node, 2000, 9000, "succeeded") for node in "abd"]
    assert summarize_terminations(gang + repeated, (9000, "succeeded"))[1:] == [
        ("succeeded", "", 2000, 9000, 24, False)
    ]


def test_a_retry_that_fails_at_once_is_a_second_interruption():
    assert [
        run[3:]
        for run in summarize_terminations(
            [build_pod("a", 100, 110), build_pod("b", 120, 130)], (131, "failed")
        )
    ] == [
        (110, 8, True),
        (130, 8, False),
    ]


def test_a_retry_that_is_over_within_a_second_ran_only_on_its_own_node():
    job = Job("1", "ml/train", "Job", created_at=40, end=Interruption(120, "succeeded"))
    actual = list_terminations(job, [build_pod("a", 100, 110), build_pod("b", 120, 120, "succeeded")])
    assert [termination.nodes for termination in actual] == [["a"], ["b"]]


def test_pods_with_same_second_boundaries_are_assigned_to_correct_run():
    def list_run_nodes(*intervals):
        return [
            termination.nodes
            for termination in list_terminations(
                Job("1", "j", "Job", 40, end=Interruption(120, "succeeded")), intervals
            )
        ]

    assert list_run_nodes(build_pod("a", 100, 110), build_pod("b", 110, 120, "succeeded")) == [["a"], ["b"]]
    assert list_run_nodes(build_pod("a", 100, 100, "succeeded"), build_pod("b", 100, 120, "succeeded")) == [
        ["a", "b"]
    ]


def test_sequential_pods_count_gpus_once():
    intervals = [build_pod("a", start, start + 100, "succeeded") for start in range(100, 1100, 100)]
    assert summarize_terminations(intervals, (1100, "succeeded")) == [("succeeded", "", 100, 1100, 8, False)]


def test_pod_cleanup_after_job_end_is_not_interruption():
    assert summarize_terminations([build_pod("a", 100, 501, "cancelled")], (500, "succeeded")) == [
        ("succeeded", "", 100, 500, 8, False)
    ]
    assert summarize_terminations([build_pod("a", 100, 500, "cancelled")], (502, "failed")) == [
        ("failed", "", 100, 500, 8, False)
    ]


def test_preemption_takes_precedence_over_pod_deletions():
    intervals = [build_pod("a", 100, 502, "cancelled"), build_pod("b", 100, 499, "cancelled")]
    assert summarize_terminations(intervals, stops=[Interruption(500, "preempted")]) == [
        ("preempted", "", 100, 499, 16, True)
    ]


def test_a_job_without_gpus_or_without_a_start_has_no_runs():
    assert summarize_terminations([PodInterval("a", 0, 100, 200)], (200, "succeeded")) == []
    assert summarize_terminations([], (200, "cancelled")) == []


def test_a_job_that_starts_suspended_was_not_interrupted():
    stops = [Interruption(40, "cancelled"), Interruption(100, "cancelled")]
    assert summarize_terminations([build_pod("a", 100, 500, "succeeded")], (500, "succeeded"), stops) == [
        ("succeeded", "", 100, 500, 8, False)
    ]
