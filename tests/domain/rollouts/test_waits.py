"""A rollout that makes no progress for long opens one ticket, which ends with the wait."""

from burnwarden.domain.incidents.events import SystemIncidentCleared
from burnwarden.domain.rollouts.model import Rollout, RolloutNodeState
from burnwarden.domain.rollouts.progress import LONG_WAIT_SECONDS, apply_wait_reason

FROZEN = "the scope cluster is frozen"


def build_rollout(active_count=0):
    return Rollout(
        id=7,
        task="firmware",
        reason="BMC 2.1",
        by="sre",
        hostlist="gpu-[1-5]",
        scope="cluster",
        max_unavailable=2,
        started_at=0,
        node_counts={RolloutNodeState.PENDING: 5 - active_count, RolloutNodeState.ACTIVE: active_count},
    )


def test_a_long_wait_is_reported_once_even_if_its_reason_changes():
    rollout = build_rollout()
    assert apply_wait_reason(rollout, "node actions are paused", 0) is None
    assert apply_wait_reason(rollout, FROZEN, LONG_WAIT_SECONDS - 1) is None

    report = apply_wait_reason(rollout, FROZEN, LONG_WAIT_SECONDS)

    assert report.channel == "ticket"
    assert f"5 of 5 nodes left, and waits because {FROZEN}" in report.detail
    assert apply_wait_reason(rollout, FROZEN, 2 * LONG_WAIT_SECONDS) is None
    assert isinstance(apply_wait_reason(rollout, "", 3 * LONG_WAIT_SECONDS), SystemIncidentCleared)
    assert apply_wait_reason(rollout, FROZEN, 4 * LONG_WAIT_SECONDS) is None


def test_a_wait_does_not_count_while_a_node_is_active_or_the_rollout_is_paused():
    busy_rollout, paused_rollout = build_rollout(active_count=1), build_rollout()
    for rollout in (busy_rollout, paused_rollout):
        apply_wait_reason(rollout, FROZEN, 0)
    paused_rollout.pause("paused by sre")
    paused_rollout.resume()

    for rollout in (busy_rollout, paused_rollout):
        assert apply_wait_reason(rollout, FROZEN, LONG_WAIT_SECONDS) is None
        assert rollout.wait_reason == FROZEN
