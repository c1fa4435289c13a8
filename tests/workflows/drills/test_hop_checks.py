"""The hop checks in process, with a scripted allocatable ratio."""

import time
from types import SimpleNamespace

import pytest

from burnwarden.domain.drills import runs
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.workflows.drills.runner import HopCheckFactory


class CapacityDrill:
    """A run on ten nodes of equal size, one of which a real fault has just cordoned."""

    def __init__(self):
        self.ratio = 1.0
        self.run = runs.Run(drill="d", kind="capacity", by="", label="d-1", subject="canary", started_at=0)
        self.context_provider = SimpleNamespace()
        self.set_fleet(is_canary_ready=True)
        self.checks = HopCheckFactory(
            run_incidents=None,
            context_provider=self.context_provider,
            policy=None,
            backend=None,
            prometheus=self,
            alertmanagers=(),
            admission_probe=None,
            list_known_receivers=None,
        ).build_checks(self.run)

    def set_fleet(self, *, is_canary_ready):
        others = [Node(f"n{index}", gpus=8, allocatable_gpus=8, cordoned=index == 0) for index in range(9)]
        canary = Node("canary", gpus=8, allocatable_gpus=8, ready=is_canary_ready)
        self.context_provider.fleet = Fleet([canary, *others])

    async def query(self, expression):
        return [SimpleNamespace(value=self.ratio)]

    async def check_hop(self, name, ratio, elapsed_seconds=0):
        """Return the hop's state after one check."""
        self.ratio, now = ratio, time.time()
        hop = runs.Hop(name=name, allowed=30, state="running", started_at=now - elapsed_seconds)
        self.run.hops, self.run.stopped_at = [hop], now
        runs.record_hop_result(self.run, await self.checks[name](), now)
        return hop.state


@pytest.fixture
def drill():
    return CapacityDrill()


def test_every_hop_has_a_check(drill):
    assert drill.checks.keys() == runs.HOPS.keys()


async def test_run_is_skipped_if_its_dip_was_a_real_fault_that_prometheus_saw_late(drill):
    assert await drill.check_hop("baseline", 1.0) == "passed"
    assert await drill.check_hop("dip", 0.9) == "passed"
    assert await drill.check_hop("recovery", 0.9) == "running"
    await drill.check_hop("recovery", 0.9, elapsed_seconds=31)
    assert drill.run.state == "skipped"
    assert drill.run.reason.startswith("another node changed")


@pytest.mark.parametrize(("is_canary_ready", "expected_state"), [(True, "failed"), (False, "skipped")])
async def test_stuck_ratio_fails_the_run_unless_the_canary_is_down(drill, is_canary_ready, expected_state):
    assert await drill.check_hop("baseline", 0.9) == "passed"
    assert await drill.check_hop("dip", 0.8) == "passed"
    drill.set_fleet(is_canary_ready=is_canary_ready)
    await drill.check_hop("recovery", 0.8, elapsed_seconds=31)
    assert drill.run.state == expected_state
