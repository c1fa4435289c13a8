"""When a priority gate releases its waiters."""

import asyncio

from burnwarden.runtime.priority import PriorityGate


async def test_waiters_are_released_when_the_last_operation_ends():
    gate = PriorityGate(timeout_seconds=3600)
    for key in ("first", "second", "second"):
        gate.begin_operation(key)
    waiter = asyncio.create_task(gate.wait_until_idle())
    gate.end_operation("first")
    await asyncio.wait([waiter], timeout=0.01)
    assert not waiter.done()
    gate.end_operation("second")
    await asyncio.wait_for(waiter, 10)


async def test_continuous_operations_delay_waiters_only_until_the_first_timeout():
    gate = PriorityGate(timeout_seconds=0.01)
    gate.begin_operation("first")
    await asyncio.wait_for(gate.wait_until_idle(), 10)
    await asyncio.sleep(0.01)
    gate.begin_operation("second")
    waiter = asyncio.create_task(gate.wait_until_idle())
    await asyncio.sleep(0)
    assert waiter.done()
