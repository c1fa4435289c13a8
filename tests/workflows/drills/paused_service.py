"""The service, except that a run of the drill `at-HOP` pauses when that hop has a result.

The hop's effects have then happened but are not yet stored, which is the worst case for a crash.
"""

import asyncio

from burnwarden.cli.main import main
from burnwarden.store import drills
from burnwarden.workflows.drills.runner import DrillRunner

check_hop = DrillRunner._check_hop


async def check_then_pause(self, name):
    result = await check_hop(self, name)
    if self.run.drill == f"at-{name}" and result.state not in ("waiting", "yielded") and not self.run.reason:
        self.run.hop.detail = "parked"
        await self.save_progress()
        await asyncio.Event().wait()
    return result


async def has_no_abandoned_runs(*_):
    """On a busy machine the test's short leases can expire, which must not end a run before the crash."""
    return False


if __name__ == "__main__":
    drills.has_abandoned_runs = has_no_abandoned_runs
    DrillRunner._check_hop = check_then_pause
    main()
