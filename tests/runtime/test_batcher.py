"""Concurrent calls share a batch, which starts after each of them was made."""

import asyncio

from burnwarden.runtime.batcher import Batcher


async def test_items_that_arrive_during_a_batch_form_the_next_one_unless_they_are_cancelled():
    batches, has_started, may_finish = [], asyncio.Event(), asyncio.Event()

    async def negate_items(items):
        batches.append(items)
        has_started.set()
        await may_finish.wait()
        return [-item for item in items]

    batcher = Batcher(negate_items, max_size=3)
    first_call = asyncio.create_task(batcher.submit_item(1))
    await has_started.wait()
    calls = [asyncio.create_task(batcher.submit_item(item)) for item in (2, 3, 4, 5)]
    await asyncio.sleep(0)
    first_call.cancel()
    calls.pop(1).cancel()
    may_finish.set()

    assert await asyncio.gather(*calls) == [-2, -4, -5]
    assert batches == [[1], [2, 4], [5]]


async def test_an_outage_fails_the_whole_batch_without_a_retry():
    batches = []

    async def fail_batch(items):
        batches.append(items)
        raise ConnectionError

    batcher = Batcher(fail_batch, is_item_error=lambda error: isinstance(error, ValueError))
    results = await asyncio.gather(*map(batcher.submit_item, (1, 2)), return_exceptions=True)

    assert [type(result) for result in results] == [ConnectionError] * 2
    assert batches == [[1, 2]]
