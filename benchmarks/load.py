"""Load generators and timing statistics."""

import asyncio
import itertools
import json
import re
import statistics
import time
from pathlib import Path

import aiohttp
import uvloop

from tests.support.processes import create_temporary_directory
from tests.support.programs import run_program

CONNECTIONS = 16
NUMBER = "@N@"
_runs = itertools.count(1)


def run_wrk(url, seconds, *, headers=(), body=None):
    """Return the request count and the requests per second. Any rejected request fails the benchmark."""
    command = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s"]
    command += [f"-H{name}: {value}" for name, value in dict(headers).items()]
    if body is None:
        command.append(url)
    else:
        file = create_temporary_directory("load") / "body.json"
        file.write_text(json.dumps(body, separators=(",", ":")))
        script = Path(__file__).with_name("webhooks.lua")
        command += ["-HContent-Type: application/json", "-s", script, url, "--", file, f"{next(_runs):03}"]
    report = run_program("wrk", *command).stdout
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return int(re.search(r"(\d+) requests in", report)[1]), float(
        re.search(r"Requests/sec:\s+(\S+)", report)[1]
    )


def measure_seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure_median(work, times=5):
    return statistics.median(measure_seconds(work) for _ in range(times))


def compute_percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def format_milliseconds(seconds):
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:,.1f} ms" if seconds < 0.1 else f"{seconds * 1000:,.0f} ms"


def read_resident_mib(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def print_result(work, figure):
    print(f"| {work} | {figure} |", flush=True)


def post_all(url, bodies, headers, *, method="POST", urls=None):
    """Send each body once over `CONNECTIONS` connections, and return the elapsed seconds."""
    work = iter(
        [(urls[index] if urls else url, json.dumps(body).encode()) for index, body in enumerate(bodies)]
    )

    async def send_bodies(session):
        for target, body in work:
            async with session.request(method, target, data=body, ssl=False) as response:
                assert response.status < 300, await response.text()
                await response.read()

    async def measure_all():
        async with aiohttp.ClientSession(headers={"Content-Type": "application/json"} | headers) as session:
            started = time.perf_counter()
            await asyncio.gather(*(send_bodies(session) for _ in range(CONNECTIONS)))
            return time.perf_counter() - started

    return uvloop.run(measure_all())
