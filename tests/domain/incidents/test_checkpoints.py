"""When a checkpoint is requested, when it permits an eviction, and what an eviction loses."""

import pytest

from burnwarden.domain.incidents.checkpoints import (
    CheckpointState,
    CheckpointStep,
    Confirmation,
    compute_lost_seconds,
    find_counter_confirmation,
    plan_checkpoint_step,
)
from burnwarden.domain.nodes.fleet import Workload

CORDONED_AT = 1000


def build_state(interval=None, **fields):
    return CheckpointState(job="ml/a", confirmation=interval and Confirmation(*interval, "job"), **fields)


@pytest.mark.parametrize(
    ("interval", "requested_at", "now", "expected"),
    [
        pytest.param(None, None, 1001, CheckpointStep.REQUEST, id="first attempt"),
        pytest.param(None, 1001, 90_000, CheckpointStep.WAIT, id="no answer"),
        pytest.param((999, 999), 1001, 1010, CheckpointStep.WAIT, id="before the cordon"),
        pytest.param((1002, 1002), None, 1010, CheckpointStep.EVICT, id="before the request"),
        pytest.param((1005, 1005), 1001, 1010, CheckpointStep.EVICT, id="answered"),
        pytest.param((1005, 1005), 1001, 1700, CheckpointStep.REQUEST, id="too old"),
        pytest.param((1005, 1005), 1700, 1710, CheckpointStep.WAIT, id="requested again"),
        pytest.param((995, 1010), 1001, 1011, CheckpointStep.REQUEST, id="scrapes around the cordon"),
    ],
)
def test_next_step(interval, requested_at, now, expected):
    assert (
        plan_checkpoint_step(build_state(interval, requested_at=requested_at), CORDONED_AT, now) is expected
    )


@pytest.mark.parametrize(
    ("writers", "expected"),
    [
        pytest.param([], None, id="no series"),
        pytest.param([[(1010, 1)]], None, id="new series"),
        pytest.param([[(1010, 7), (1020, 1)]], None, id="reset"),
        pytest.param([[(1010, 1), (1020, 2)], [(1010, 1), (1020, 1)]], None, id="one shard is missing"),
        pytest.param([[(1010, 1), (1020, 2)], [(1015, 1), (1025, 2)]], (1010, 1020), id="every shard"),
        pytest.param([[(1010, 1), (1020, 2)], [(980, 5), (990, 5)]], (1010, 1020), id="earlier run"),
    ],
)
def test_counter_confirms_only_when_every_writer_has_increased(writers, expected):
    confirmation = find_counter_confirmation(writers, CORDONED_AT)
    assert (confirmation and confirmation[:2]) == expected


@pytest.mark.parametrize(
    ("state", "started_at", "expected"),
    [
        pytest.param(build_state((5000, 5000)), 100, 4000, id="since the checkpoint"),
        pytest.param(build_state(), 100, 1800, id="assumed"),
        pytest.param(build_state((5000, 5000)), 8700, 300, id="checkpoint of an earlier run"),
        pytest.param(build_state((5000, 5000), evicted_at=8999), 100, 1, id="second node of the job"),
    ],
)
def test_lost_time(state, started_at, expected):
    assert (
        compute_lost_seconds(Workload("Job", "ml/a", 8, started_at=started_at), state, 9000, 1800) == expected
    )
