"""The time from a fault's alert until its node is back in service, through a reboot and a load test."""

import json
import statistics
import threading
import time
from collections import defaultdict
from itertools import pairwise

from benchmarks.harness import OPEN_GUARDS
from benchmarks.load import compute_percentile, print_result
from tests.e2e.harness import build_xid_79_alert
from tests.support.automation import SiteAutomation
from tests.support.kubernetes import Kubernetes
from tests.support.processes import create_http_client
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved

_NODE_COUNT, _GPUS_PER_NODE, _NODES_PER_RACK = 200, 8, 16
_REBOOT_SECONDS = 5
_TIMEOUT_SECONDS = 300
_OPEN_REPAIR_LIMITS = {"max_concurrent": "100%", "max_concurrent_per_rack": "100%"}
_EXPECTED_TASKS = ["collect-logs", "reboot", "load-test"]


class CordonWatch(threading.Thread):
    """Records when the API server reports each node's cordon, and its uncordon."""

    def __init__(self, kubernetes):
        super().__init__(daemon=True)
        self._client = create_http_client(kubernetes.url, headers=kubernetes.http.headers, timeout=None)
        self._version = kubernetes.get("/api/v1/nodes?limit=1")["metadata"]["resourceVersion"]
        self.cordoned_at, self.returned_at = {}, {}
        self.start()

    def run(self):
        with self._client:
            while len(self.returned_at) < _NODE_COUNT:  # the API server closes a watch that falls behind
                self._follow_watch()

    def _follow_watch(self):
        query = {"watch": 1, "resourceVersion": self._version, "fieldSelector": "spec.unschedulable=true"}
        with self._client.stream("GET", "/api/v1/nodes", params=query) as response:
            for event in map(json.loads, response.raise_for_status().iter_lines()):
                assert event["type"] != "ERROR", event
                metadata = event["object"]["metadata"]
                self._version = metadata["resourceVersion"]
                # A node that stops matching the selector is reported as deleted.
                times = self.returned_at if event["type"] == "DELETED" else self.cordoned_at
                times.setdefault(metadata["name"], time.time())
                if len(self.returned_at) == _NODE_COUNT:
                    return


def _render_healthy_readings(names):
    return "\n".join(
        f'DCGM_FI_DEV_GPU_TEMP{{Hostname="{name}",gpu="{gpu}",UUID="GPU-{name}-{gpu}"}} 45'
        for name in names
        for gpu in range(_GPUS_PER_NODE)
    )


def _repair_fleet(harness, kubernetes, prometheus, names):
    """Send XID 79 for all `names` at once. Return each node's timestamps by stage, in order."""
    alerts = {name: build_xid_79_alert(name) for name in names}
    with (
        SiteAutomation(kubernetes, reboot_seconds=_REBOOT_SECONDS) as automation,
        harness.run_service(
            cluster=False,
            kubernetes=kubernetes.config,
            prometheus={"url": prometheus.url},
            guards=OPEN_GUARDS,
            repairs=_OPEN_REPAIR_LIMITS,
            tasks=automation.build_task_configs(),
        ) as service,
    ):
        # A new database first backfills a month of each error budget, which is no part of a repair.
        budget_count = len(service.list_items("budgets"))
        wait_until(
            lambda: harness.count(service, "budgets") >= budget_count, interval=0.5, timeout=_TIMEOUT_SECONDS
        )
        automation.on_repair = lambda run: service.send(as_resolved(alerts[run.node]))
        watch, sent_at = CordonWatch(kubernetes), time.time()
        service.send(*alerts.values())
        watch.join(_TIMEOUT_SECONDS)
        remaining = sorted(alerts.keys() - watch.returned_at.keys())
        assert not remaining, f"{len(remaining)} nodes are still out: {service.get(f'nodes/{remaining[0]}')}"
    runs_by_node = defaultdict(list)
    for run in automation.runs:
        runs_by_node[run.node].append(run)
    timestamps_by_node = []
    for name in names:
        assert [run.task for run in runs_by_node[name]] == _EXPECTED_TASKS, runs_by_node[name]
        logs, reboot, load_test = runs_by_node[name]
        timestamps_by_node.append(
            {
                "alert": sent_at,
                "cordon": watch.cordoned_at[name],
                "drain": logs.started_at,
                "logs": reboot.started_at,
                "reboot": reboot.booted_at,
                "boot to test": load_test.started_at,
                "test to return": watch.returned_at[name],
            }
        )
    return timestamps_by_node


def measure_repairs(harness):
    samples = []
    # A cluster of its own, because a reboot would look recent to the benchmarks that follow.
    with Kubernetes() as kubernetes:
        kubernetes.add_node("spare")  # even 100% guards keep one node in service
        names = kubernetes.add_nodes(_NODE_COUNT, per_rack=_NODES_PER_RACK)
        with (
            ScrapeTarget(_render_healthy_readings(names)) as exporter,
            Prometheus(targets={"dcgm": exporter.url}) as prometheus,
        ):
            wait_until(lambda: prometheus.query("DCGM_FI_DEV_GPU_TEMP"), description="the first scrape")
            for _ in range(harness.rounds):
                samples += _repair_fleet(harness, kubernetes, prometheus, names)
    totals = [sample["test to return"] - sample["alert"] for sample in samples]
    print_result(
        f"{_NODE_COUNT} nodes from alert to back in service, with a {_REBOOT_SECONDS} s reboot",
        f"median {statistics.median(totals):.1f} s, p99 {compute_percentile(totals, 0.99):.1f} s",
    )
    print_result(
        "The median of each stage of those repairs",
        ", ".join(
            f"{stage} {statistics.median(sample[stage] - sample[previous] for sample in samples):.1f} s"
            for previous, stage in pairwise(samples[0])
        ),
    )
