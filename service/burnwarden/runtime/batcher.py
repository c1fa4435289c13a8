"""Combine concurrent calls into batches, so that a burst needs few round trips and a single call no delay."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context

type _Call[Item, Result] = tuple[Item, asyncio.Future[Result]]


class Batcher[Item, Result]:
    """Runs one batch at a time. The items that arrive meanwhile form the next batch.

    A batch therefore always starts after its items were submitted, and never returns an older reading.
    """

    def __init__(
        self,
        process_batch: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        *,
        is_item_error: Callable[[Exception], bool] = lambda _: False,
        max_size: int = 200,
    ) -> None:
        """`process_batch` returns one result for each item, in order.

        If `is_item_error` is true for its exception, each item is processed again in a batch of its own.
        """
        self._process_batch = process_batch
        self._is_item_error = is_item_error
        self._max_size = max_size
        self._pending_calls: list[_Call[Item, Result]] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit_item(self, item: Item) -> Result:
        """If the caller is cancelled before its batch starts, `item` is not processed."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._pending_calls.append((item, future))
        if self._worker is None or self._worker.done():
            # An empty context, because the worker serves all callers and not only this one.
            self._worker = asyncio.create_task(self._process_pending_calls(), context=Context())
        return await future

    async def _process_pending_calls(self) -> None:
        while calls := self._pending_calls[: self._max_size]:
            del self._pending_calls[: self._max_size]
            await self._process_calls(calls)

    async def _process_calls(self, calls: list[_Call[Item, Result]]) -> None:
        if not (calls := [(item, future) for item, future in calls if not future.done()]):
            return
        try:
            results = await self._process_batch([item for item, _ in calls])
        except Exception as error:
            for call in calls:
                if len(calls) > 1 and self._is_item_error(error):
                    await self._process_calls([call])
                elif not call[1].done():
                    call[1].set_exception(error)
        else:
            for (_, future), result in zip(calls, results, strict=True):
                if not future.done():
                    future.set_result(result)
