"""The memory limit for request bodies. The tests pass each chunk to the application directly."""

import asyncio
import json

import pytest
from litestar import Request, post

from burnwarden.api import body_limits
from burnwarden.api.application import create_api
from burnwarden.auth.tokens import Keyring
from burnwarden.runtime.memory_limiter import MIB

MAX_BODY_BYTES = 8 * MIB  # which gives 4 MiB to large bodies and 2 MiB to each smaller class


@post("/in", role="public", status_code=200, request_max_body_size=MAX_BODY_BYTES)
async def get_body_size(request: Request) -> int:
    body = await body_limits.read_body(request)
    if body.startswith(b"!"):
        raise RuntimeError
    return len(body)


@post("/other", role="public", status_code=200)
async def get_unlimited_body_size(request: Request) -> int:
    return len(await request.body())


class Call:
    def __init__(self, app, declared=None, path="/in"):
        headers = [(b"content-length", b"%d" % declared)] if declared else []
        scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": headers}
        self.incoming, self.sent = asyncio.Queue(), asyncio.Queue()
        self.task = asyncio.create_task(app(scope | {"state": {}}, self.incoming.get, self.sent.put))

    async def send_chunk(self, chunk, more=True):
        self.incoming.put_nowait({"type": "http.request", "body": chunk, "more_body": more})
        while not self.incoming.empty():
            await asyncio.sleep(0)
        return self

    async def read_response(self):
        async with asyncio.timeout(30):
            return (await self.sent.get())["status"], json.loads((await self.sent.get())["body"])


@pytest.fixture
async def start_call(monkeypatch):
    monkeypatch.setattr(body_limits, "_TIMEOUT_SECONDS_PER_MIB", 600)
    app, calls = create_api([get_body_size, get_unlimited_body_size], {}, keyring=Keyring(())), []

    def start_request(*args, **options):
        calls.append(Call(app, *args, **options))
        return calls[-1]

    yield start_request
    for call in calls:
        call.task.cancel()
    await asyncio.gather(*(call.task for call in calls), return_exceptions=True)


async def get_status(start_call, size, **options):
    return (await (await start_call(size, **options).send_chunk(bytes(size), more=False)).read_response())[0]


async def test_full_limiter_rejects_large_body_unread_and_accepts_smaller_ones(start_call):
    holder = await start_call().send_chunk(bytes(5 * MIB))

    refused, problem = await start_call(2 * MIB).read_response()

    assert (refused, "in flight" in problem["detail"]) == (503, True)
    assert await get_status(start_call, 64 << 10) == 200
    assert await get_status(start_call, MIB) == 200
    assert await (await holder.send_chunk(bytes(3 * MIB), more=False)).read_response() == (
        200,
        MAX_BODY_BYTES,
    )


async def test_largest_body_is_accepted_while_limiter_is_nearly_full(start_call):
    await start_call().send_chunk(bytes(4 * MIB))
    assert await get_status(start_call, MAX_BODY_BYTES) == 200


async def test_declared_length_reserves_no_memory(start_call):
    for _ in range(20):
        await start_call(MAX_BODY_BYTES).send_chunk(b"{")
    assert await get_status(start_call, MAX_BODY_BYTES) == 200


async def test_one_of_competing_chunked_bodies_completes(start_call):
    calls = [start_call() for _ in range(6)]
    for index in range(8):
        for call in calls:
            await call.send_chunk(bytes(MIB), more=index < 7)
    assert sorted([(await call.read_response())[0] for call in calls]) == [200, *[503] * 5]


async def test_small_bodies_are_limited_per_route(start_call):
    for _ in range(33):
        await start_call().send_chunk(bytes(64 << 10))
    assert (await start_call(10).read_response())[0] == 503
    assert await get_status(start_call, 10, path="/other") == 200


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("whole", 200), ("too long", 413), ("failure", 500), ("disconnect", 400), ("stall", 503), ("cancel", 0)],
)
async def test_reservation_is_released_however_request_ends(start_call, monkeypatch, ending, expected):
    holder = await start_call().send_chunk((b"!" if ending == "failure" else b" ") * 5 * MIB)
    assert await get_status(start_call, 2 * MIB) == 503

    if ending == "cancel":
        holder.task.cancel()
        await asyncio.wait([holder.task])
    else:
        if ending == "disconnect":
            holder.incoming.put_nowait({"type": "http.disconnect"})
        elif ending == "stall":
            monkeypatch.setattr(body_limits, "_TIMEOUT_SECONDS_PER_MIB", 0)
            await holder.send_chunk(bytes(MIB))
        else:
            await holder.send_chunk(bytes(MAX_BODY_BYTES if ending == "too long" else 1), more=False)
        assert (await holder.read_response())[0] == expected

    assert await get_status(start_call, 2 * MIB) == 200
