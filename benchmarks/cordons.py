"""Latency from sending a webhook to seeing the cordon on a watch, compared with a direct patch."""

import json
import re
import ssl
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection

from benchmarks.harness import OPEN_GUARDS, build_ordinary_alert, build_thermal_alert
from benchmarks.load import compute_percentile, format_milliseconds, post_all, print_result
from tests.e2e.harness import build_xid_79_alert
from tests.support.processes import create_http_client
from tests.support.service import build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import build_webhook

_MERGE = {"Content-Type": "application/merge-patch+json"}
_CORDON = {"spec": {"unschedulable": True}}
_SEQUENTIAL_NODE_COUNT = 200
_BURST_NODE_COUNT = 1000
_REQUEST_INTERVAL_SECONDS = 0.05


class Watch(threading.Thread):
    """Records when the API server first reports each node as cordoned."""

    def __init__(self, kubernetes):
        super().__init__(daemon=True)
        self._client = create_http_client(kubernetes.url, headers=kubernetes.http.headers, timeout=None)
        self._version = kubernetes.request("GET", "/api/v1/nodes", params={"limit": 1})["metadata"][
            "resourceVersion"
        ]
        self._changed = threading.Condition()
        self._seen = {}
        self.stopping = False
        self.start()

    def run(self):
        query = {"watch": 1, "resourceVersion": self._version, "fieldSelector": "spec.unschedulable=true"}
        with (
            self._client,
            self._client.stream("GET", "/api/v1/nodes", params=query | {"timeoutSeconds": 600}) as response,
        ):
            for line in response.iter_lines():
                if self.stopping:
                    return
                with self._changed:
                    self._seen.setdefault(re.search(r'"name":"([^"]+)"', line)[1], time.perf_counter())
                    self._changed.notify_all()

    def wait_for_cordons(self, *names):
        for name in names:
            with self._changed:
                assert self._changed.wait_for(lambda name=name: name in self._seen, 120), (
                    f"{name} is not cordoned"
                )
        return max(self._seen[name] for name in names)


@contextmanager
def watch_cordons(kubernetes):
    """Yield a `Watch`, then uncordon every node and remove Burnwarden's labels and annotations."""
    sample = kubernetes.request("GET", f"/api/v1/nodes/{kubernetes.names[0]}")["metadata"]
    before = {part: sample.get(part, {}) for part in ("labels", "annotations")}
    watch = Watch(kubernetes)
    try:
        yield watch
    finally:
        watch.stopping = True
        cordoned = kubernetes.list("/api/v1/nodes", fieldSelector="spec.unschedulable=true")
        # A leftover mark would give the next service extra work while it is measured.
        marks = {
            part: {key: None for n in cordoned for key in n["metadata"].get(part, {}) if key not in retained}
            for part, retained in before.items()
        }
        undo = {"spec": {"unschedulable": None}, "metadata": marks}
        _patch_all(kubernetes, [node["metadata"]["name"] for node in cordoned], undo)


def _patch_all(kubernetes, names, patch):
    headers = _MERGE | {"Authorization": f"Bearer {kubernetes.token}"}
    urls = [f"{kubernetes.url}/api/v1/nodes/{name}" for name in names]
    post_all(None, [patch] * len(names), headers, method="PATCH", urls=urls)


def _measure_requests(watch, names, connection, request):
    """Requests are encoded before timing starts and use a plain connection, to minimize client overhead."""
    times = []
    for name in names:
        method, path, body, headers = request(name)
        content = json.dumps(body).encode()
        time.sleep(_REQUEST_INTERVAL_SECONDS)
        started = time.perf_counter()
        connection.request(method, path, content, headers)
        times.append(watch.wait_for_cordons(name) - started)
        with connection.getresponse() as response:
            response_body = response.read()
        assert response.status == 200, response_body
    return times


def _measure_patches(watch, names, kubernetes):
    headers = _MERGE | {"Authorization": f"Bearer {kubernetes.token}"}
    ssl_context = ssl.create_default_context(cafile=kubernetes.ca_file)
    with closing(HTTPSConnection(kubernetes.address, context=ssl_context)) as connection:
        return _measure_requests(
            watch, names, connection, lambda n: ("PATCH", f"/api/v1/nodes/{n}", _CORDON, headers)
        )


def measure_alerts(watch, names, service, fault=build_thermal_alert):
    path, headers = "/webhooks/alertmanager", build_auth_header("webhook")
    with closing(HTTPConnection(service.address)) as connection:
        return _measure_requests(
            watch, names, connection, lambda n: ("POST", path, build_webhook(fault(n)), headers)
        )


def format_percentiles(times):
    return (
        f"p50 {format_milliseconds(statistics.median(times))}, "
        f"p99 {format_milliseconds(compute_percentile(times, 0.99))}"
    )


def measure_latency(harness):
    kubernetes, names = harness.kubernetes, harness.kubernetes.names
    baseline_seconds, service_seconds = [], []
    for _ in range(harness.rounds):
        with watch_cordons(kubernetes) as watch:
            baseline_seconds += _measure_patches(watch, names[:_SEQUENTIAL_NODE_COUNT], kubernetes)
        with watch_cordons(kubernetes) as watch, harness.run_service(guards=OPEN_GUARDS) as service:
            measure_alerts(watch, names[-10:], service)  # connections and statements warm up
            service_seconds += measure_alerts(watch, names[:_SEQUENTIAL_NODE_COUNT], service)
    print_result(
        "Webhook to cordon, one at a time",
        f"{format_percentiles(service_seconds)}; a bare patch {format_percentiles(baseline_seconds)}",
    )


def measure_burst(harness):
    kubernetes, names = harness.kubernetes, harness.kubernetes.names[:_BURST_NODE_COUNT]
    baseline_seconds, service_seconds = [], []
    for _ in range(harness.rounds):
        with watch_cordons(kubernetes) as watch:
            started = time.perf_counter()
            _patch_all(kubernetes, names, _CORDON)
            baseline_seconds.append(watch.wait_for_cordons(*names) - started)
        with watch_cordons(kubernetes) as watch, harness.run_service(guards=OPEN_GUARDS) as service:
            body = json.dumps(build_webhook(*map(build_thermal_alert, names)))
            started = time.perf_counter()
            service.request("POST", service.webhook_url, content=body)
            service_seconds.append(watch.wait_for_cordons(*names) - started)
    baseline_seconds, service_seconds = (
        statistics.median(baseline_seconds),
        statistics.median(service_seconds),
    )
    print_result(
        f"{_BURST_NODE_COUNT:,} nodes in one burst",
        f"{service_seconds:.2f} s; a bare client {baseline_seconds:.2f} s; "
        f"{service_seconds / baseline_seconds:.1f} times",
    )


def measure_interference(harness):
    kubernetes, names = harness.kubernetes, iter(harness.kubernetes.names)
    with watch_cordons(kubernetes) as watch, harness.run_service(guards=OPEN_GUARDS) as service:

        def cordon_one():
            return measure_alerts(watch, [next(names)], service)

        cordon_one()
        for size in (100, 10_000):
            times = []
            for attempt in range(5):
                others = [build_ordinary_alert(f"{size}-{attempt}-{index}") for index in range(10_000)]
                bodies = [
                    json.dumps(build_webhook(*others[offset : offset + size]))
                    for offset in range(0, len(others), size)
                ]
                with service.create_client("webhook") as client, ThreadPoolExecutor(16) as pool:
                    flood = [pool.submit(client.post, service.webhook_url, content=body) for body in bodies]
                    while not all(sending.done() for sending in flood):
                        times += cordon_one()
                assert all(sending.result().is_success for sending in flood)
            print_result(
                f"A cordon while 10,000 alerts arrive, {size:,} a webhook",
                f"at worst {format_milliseconds(max(times))}",
            )
    with watch_cordons(kubernetes) as watch, harness.run_service(guards={"max_new": "100%"}) as service:
        dead, hot = kubernetes.names[:40], kubernetes.names[40:]
        service.send(*map(build_thermal_alert, hot))
        wait_until(lambda: not harness.count(service, "incidents WHERE phase IN ('wanted', 'cordoning')"))
        blocked_count = harness.count(service, "incidents WHERE phase = 'held'")
        times = measure_alerts(watch, dead, service, build_xid_79_alert)
        print_result(
            f"A cordon from the reserve while {blocked_count:,} are blocked",
            f"at worst {format_milliseconds(max(times))}",
        )
    with watch_cordons(kubernetes) as watch, harness.run_service(guards=OPEN_GUARDS) as service:
        service.pager.inject_failure("hang")
        service.tracker.inject_failure("hang")
        cordon_one()
        wait_until(lambda: service.pager.requests and service.tracker.requests)
        print_result(
            "A cordon while every destination hangs",
            f"at worst {format_milliseconds(max(max(cordon_one()) for _ in range(50)))}",
        )
