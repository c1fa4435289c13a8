"""`burnwarden serve` under more large request bodies than its memory limit allows."""

import http.client
import json
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat
from pathlib import Path

import pytest

from tests.support.alertmanager import Alertmanager
from tests.support.service import TOKENS, Service, build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert, to_rfc3339

MIB = 1 << 20
PATH = "/webhooks/alertmanager"
# A long body timeout keeps the tests independent of machine speed.
LONG_TIMEOUT_LAUNCHER = """
import runpy
from burnwarden.api import body_limits
body_limits._TIMEOUT_SECONDS_PER_MIB = 600
runpy.run_module("burnwarden", run_name="__main__")
"""


@pytest.fixture(scope="module")
def service(start_shared):
    return start_shared(Service(program=(sys.executable, "-c", LONG_TIMEOUT_LAUNCHER)))


def read_peak_memory(service):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]) * 1024


def open_connection(service):
    return http.client.HTTPConnection(service.address, timeout=60)


def post_webhook(connection, body, **headers):
    """Unlike httpx, this client raises if it is reset while it sends."""
    connection.request("POST", PATH, body, build_auth_header("webhook") | headers)
    with connection.getresponse() as response:
        response.read()
        return response.status


def build_single_label_body(value):
    return b'{"alerts": [{"labels": {"a": "%s"}}]}' % value


@contextmanager
def fill_memory_limit(service):
    head = f"POST {PATH} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKENS['webhook']}\r\n"
    with socket.create_connection(("127.0.0.1", service.port)) as holder:
        holder.sendall(f"{head}Content-Length: {32 * MIB}\r\n\r\n".encode() + b" " * (31 * MIB))
        yield
    with closing(open_connection(service)) as connection:
        wait_until(
            lambda: post_webhook(connection, b" " * (2 * MIB)) == 400, description="the room to be given back"
        )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_large_requests_stay_far_from_the_charts_memory_limit(service):
    before = read_peak_memory(service)
    labels = json.dumps({f"😀{n}": f"😀{n}" for n in range(250)}, ensure_ascii=False).encode()
    bodies = [
        build_single_label_body(b"\\\\" * (7 * MIB) + b"\\u0000"),
        build_single_label_body(b"\\ud800ab\\u0000" * MIB),
        b'{"alerts": [%s]}' % b",".join([b'{"fingerprint": "1", "labels": %s}' % labels] * 4000),
    ]
    padded = b'{"alerts": [{"labels": {"a": "b"}}]}'.ljust(30 * MIB)

    with ExitStack() as stack, ThreadPoolExecutor(12) as pool:
        connections = [stack.enter_context(closing(open_connection(service))) for _ in range(12)]
        assert [post_webhook(connections[0], body) for body in bodies] == [200] * 3
        assert set(pool.map(post_webhook, connections, repeat(padded))) - {503} == {200}
        # An idle connection must not keep its last body.
        assert {post_webhook(connection, padded) for connection in connections} == {200}
    for nodes in ("a" * 99_000 + "[1-20000]", "a" + "[1]" * 33_000, "a" + "[1,[]" * 19_000):
        report = {"job": "a", "state": "failed", "nodes": [nodes], "started_at": to_rfc3339(time.time() - 9)}
        assert service.http.post("/api/v1/jobs", json=report).status_code == 400

    assert read_peak_memory(service) - before < 200 * MIB


def test_rejection_reaches_client_that_is_still_sending(service):
    with fill_memory_limit(service), closing(open_connection(service)) as connection:
        assert post_webhook(connection, b" " * (20 * MIB), Connection="close") == 503
        service.send(build_alert("OneFault", node="gpu-1"))


def test_alertmanager_retry_of_large_group_succeeds_once_memory_is_free(service, start):
    before = service.get("incidents", limit=1)["total"]
    alertmanager = start(
        Alertmanager(service.build_alertmanager_config(group_wait="1s", group_interval="2s"))
    )
    group = [build_alert("Fat", n=n, annotations={"log": f"{n}" + "x" * 15_000}) for n in range(600)]

    with fill_memory_limit(service):
        alertmanager.post(*group)
        wait_until(lambda: "unexpected status code 503" in alertmanager.read_log())

    wait_until(lambda: service.get("incidents", limit=1)["total"] >= before + 600)
