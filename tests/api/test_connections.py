"""Timeouts and limits of HTTP connections, on a real uvicorn server."""

import asyncio
import socket
from functools import partial

import pytest
import uvicorn

from burnwarden.api.connections import MAX_HEADER_BYTES, ConnectionLimits, LimitedHttpProtocol

REQUEST_START = b"GET / HTTP/1.1\r\nhost: test\r\n"
REQUEST = REQUEST_START + b"\r\n"


class Server:
    """Responds with 204. A request for /slow waits for `can_respond`."""

    def __init__(self, port):
        self.port = port
        self.limits = ConnectionLimits(max_connections=8, header_timeout_seconds=60)
        self.has_slow_request, self.can_respond = asyncio.Event(), asyncio.Event()
        self.writers = []

    async def __call__(self, scope, receive, send):
        if scope["path"] == "/slow":
            self.has_slow_request.set()
            await self.can_respond.wait()
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def connect(self, data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer


@pytest.fixture
async def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = Server(listener.getsockname()[1])
        protocol = partial(LimitedHttpProtocol, limits=app.limits)
        config = uvicorn.Config(
            app, http=protocol, ws="none", lifespan="off", log_config=None, timeout_keep_alive=60
        )
        running = uvicorn.Server(config)
        task = asyncio.create_task(running.serve([listener]))
        yield app
        for writer in app.writers:
            writer.transport.abort()
        app.can_respond.set()
        running.should_exit = True
        await task


async def read_status(reader):
    return int((await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 30)).split()[1])


async def is_closed(reader):
    return await asyncio.wait_for(reader.read(), 30) == b""


async def test_incomplete_requests_time_out_and_keep_alive_has_its_own_timeout(server):
    server.limits.header_timeout_seconds = 1
    idle_reader, idle_writer = await server.connect(REQUEST)
    reused_reader, reused_writer = await server.connect(REQUEST)
    assert [await read_status(idle_reader), await read_status(reused_reader)] == [204, 204]
    reused_writer.write(b"\r\n")
    silent_reader, _ = await server.connect()
    partial_reader, _ = await server.connect(REQUEST_START)
    for reader in (reused_reader, silent_reader, partial_reader):
        assert await is_closed(reader)
    idle_writer.write(REQUEST)
    assert await read_status(idle_reader) == 204


@pytest.mark.parametrize("data", [b"", REQUEST])
async def test_idle_connections_are_evicted_and_a_request_in_flight_is_not(server, data):
    slow_reader, _ = await server.connect(REQUEST.replace(b"/ ", b"/slow "))
    await server.has_slow_request.wait()
    idle_readers = []
    for _ in range(20):
        reader, _ = await server.connect(data)
        assert not data or await read_status(reader) == 204
        idle_readers.append(reader)
    assert await read_status((await server.connect(REQUEST))[0]) == 204
    assert await is_closed(idle_readers[0])
    server.can_respond.set()
    assert await read_status(slow_reader) == 204


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        (b"x: " + b"a" * 4096 + b"\r\n\r\n", 204),
        (b"x: " + b"a" * MAX_HEADER_BYTES + b"\r\n\r\n", 431),
        (b"x: " + b"a" * (2 << 20) + b"\r\n\r\n", 431),
        (b"x: a\r\n" * 20_000, 431),
    ],
    ids=["4 KiB", "just over the limit", "2 MiB", "unterminated"],
)
async def test_header_size_is_limited(server, headers, expected_status):
    reader, _ = await server.connect(REQUEST_START + headers)
    assert await read_status(reader) == expected_status
