"""A rollout on 10,000 nodes: the time to plan it, and a fault's cordon with and without it running."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.cordons import format_percentiles, measure_alerts, watch_cordons
from benchmarks.harness import OPEN_GUARDS
from benchmarks.load import print_result
from tests.support.automation import SiteAutomation
from tests.support.kubernetes import Kubernetes
from tests.support.waiting import wait_until

_NODE_COUNT = 10_000
_NODES_PER_JOB = 64
_JOB_COUNT = 125
_FAULT_COUNT = 100
_MAX_UNAVAILABLE = 100


def measure_rollouts(harness):
    with Kubernetes() as kubernetes, SiteAutomation(kubernetes) as automation:
        names = kubernetes.names = kubernetes.add_nodes(_NODE_COUNT + 2 * _FAULT_COUNT + 10)
        faulty = names[_NODE_COUNT:]

        def add_job(index):
            kubernetes.add_job(f"job-{index}", names[index * _NODES_PER_JOB :][:_NODES_PER_JOB])

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add_job, range(_JOB_COUNT)))
        with (
            watch_cordons(kubernetes) as watch,
            harness.run_service(
                cluster=False,
                kubernetes=kubernetes.config,
                guards=OPEN_GUARDS,
                tasks=automation.build_task_configs("firmware"),
            ) as service,
        ):
            wait_until(lambda: service.http.get("/api/v1/nodes?limit=1").is_success, timeout=120)
            body = {
                "nodes": f"gpu-[0000-{_NODE_COUNT - 1}]",
                "task": "firmware",
                "max_unavailable": _MAX_UNAVAILABLE,
                "reason": "benchmark",
            }
            plan_seconds = []
            for _ in range(1 + harness.rounds):
                started = time.perf_counter()
                plan = service.request("POST", "/api/v1/rollouts/plan", json=body)
                plan_seconds.append(time.perf_counter() - started)
            assert (plan["total"], len(plan["jobs"])) == (_NODE_COUNT, _JOB_COUNT)
            print_result(
                f"Planning a rollout of {_NODE_COUNT:,} nodes, {_JOB_COUNT * _NODES_PER_JOB:,} of them busy",
                f"{statistics.median(plan_seconds[1:]):.2f} s; the first time {plan_seconds[0]:.2f} s",
            )

            measure_alerts(watch, faulty[-10:], service)  # connections and statements warm up
            # Each fault adds an open incident, so half of the baseline is measured after the rollout.
            idle_seconds = measure_alerts(watch, faulty[: _FAULT_COUNT // 2], service)
            path = f"rollouts/{service.request('POST', '/api/v1/rollouts', json=body)['id']}"
            wait_until(lambda: service.get(path)["passed"] > 1, timeout=120)
            running_seconds = measure_alerts(watch, faulty[_FAULT_COUNT : 2 * _FAULT_COUNT], service)
            rollout = service.get(path)
            assert rollout["state"] == "running" and rollout["active"], rollout
            service.request("POST", f"/api/v1/{path}/abort")
            wait_until(lambda: not service.get(path)["active"], timeout=120)
            idle_seconds += measure_alerts(watch, faulty[_FAULT_COUNT // 2 : _FAULT_COUNT], service)
            print_result(
                f"Webhook to cordon while it runs ({rollout['passed']:,} nodes had passed at the end)",
                f"{format_percentiles(running_seconds)}; without it {format_percentiles(idle_seconds)}",
            )
