"""Lists, pages, commands, memory and periodic tasks on a large database, and on one a tenth of its size."""

import re
import sys
import time
from functools import partial

import yaml

from benchmarks import dataset
from benchmarks.intake import build_new_alerts, post_webhooks
from benchmarks.load import (
    format_milliseconds,
    measure_median,
    measure_seconds,
    print_result,
    read_resident_mib,
)
from benchmarks.loops import measure_next_run
from tests.support.kubernetes import Kubernetes
from tests.support.processes import create_temporary_directory, free_port
from tests.support.programs import ROOT
from tests.support.prometheus import Prometheus
from tests.support.service import TOKENS
from tests.support.waiting import wait_until
from tests.support.webhooks import to_rfc3339

_SOAK_ROUNDS = 13
# Every GET route of the API is timed. These tables supply path parameters and additional filters.
_PATH_PARAMETERS = {
    "budgets/{name}": "bench-slo-7",
    "budgets/{name}/history": "bench-slo-7",
    "drill-runs/{id}": None,  # a primary key lookup, and the dataset has no drill
    "drills/{name}": "thermal-gate",
    "incidents/{id}": "{incident}",
    "incidents/{id}/postmortem": "{incident}",
    "jobs/{id}": "1",
    "nodes/{name}": "gpu-0000",
    "policy/{name}": "cluster",
    "rollouts/{id}": "1",
    "rollouts/{id}/nodes": "1",
    "runbooks/{name}": "gpu-thermal",
    "tasks/{id}": None,  # a primary key lookup, and the dataset has no task run
}
_FILTERS = {
    "incidents": (
        *("state=open", "state=closed", "severity=warning", "runbook=gpu-thermal", "node=gpu-0000"),
        *("attention=true", "kind=alert", "kind=node", "since=2020-01-01T00:00:00Z", "drill=false"),
    ),
    "actions": ("state=failed", "state=done", "kind=cordon", "destination=oncall"),
    "jobs": ("cause=user", "node=gpu-0000"),
}
_EXPORTS = ("outages.csv", "outages.md")  # unpaged: every outage of the period
_PAGES = (
    *("/", "/incidents", "/incidents?show=all", "/incidents/{incident}", "/fleet", "/nodes/gpu-0000"),
    *("/budgets", "/budgets/bench-slo-7", "/drills", "/scorecard"),
    *("/audit", "/maintenance", "/rollouts", "/rollouts/1"),
)
_COMMANDS = (
    *("--help", "status", "incidents", "incident {incident}", "actions", "nodes", "node gpu-0000"),
    *("maintenance list", "may-deploy cluster", "budgets", "budget bench-slo-7", "freezes", "runbooks"),
    *("drill list", "job list", "scorecard", "outages", "postmortem {incident}"),
    *("audit", "task list", "rollout list", "rollout status 1", "vendor-claim"),
)


def _iter_api_paths():
    described = yaml.safe_load((ROOT / "openapi.yaml").read_text())["paths"]
    for path in (path.removeprefix("/api/v1/") for path, verbs in described.items() if "get" in verbs):
        if "{" in path:
            if name := _PATH_PARAMETERS[path]:
                yield re.sub(r"{\w+}", name, path)
        elif not path.startswith("/") and path not in _EXPORTS:
            yield path
            yield from (f"{path}?{query}" for query in _FILTERS.get(path, ()))


def measure_scale(harness):
    results = {}
    with Kubernetes() as kubernetes:
        for tenths in (1, 10):
            kubernetes.reset()
            nodes = kubernetes.add_nodes(1000 * tenths, per_rack=18)
            for work, result in _measure_fleet(harness, kubernetes, nodes, tenths):
                results.setdefault(work, []).append(result)
    for work, (small, large) in results.items():
        print_result(work, f"{large}; at a tenth of the size, {small}")


def _measure_fleet(harness, kubernetes, nodes, tenths):
    slos = create_temporary_directory("slos") / "slos.yaml"
    slos.write_text(dataset.build_slo_file(20 * tenths))
    with Prometheus() as prometheus:
        config = {
            "kubernetes": kubernetes.config,
            "prometheus": {"url": prometheus.url},
            "slos": {"files": [slos]},
            "groups": {"size": 100},
            "tasks": [{"name": "firmware", "type": "webhook", "url": f"http://127.0.0.1:{free_port()}"}],
        }
        with harness.run_service(**config) as service:
            yield (
                "Backfill of every ledger at first start",
                format_milliseconds(measure_seconds(lambda: _wait_for_backfill(service, 20 * tenths))),
            )
            dataset.populate_database(harness, service, nodes, 100_000 * tenths)
            yield (
                "Start-up, until ready",
                format_milliseconds((service.stop(), measure_seconds(service.start))[1]),
            )
            time.sleep(20)  # let the start-up tasks finish
            yield "Budget sync", format_milliseconds(measure_next_run(service, "budgets", 60))
            _start_waiting_rollout(service, nodes)
            yield from _measure_reads(service)
            yield "Reload of changed guards", format_milliseconds(_measure_reload(service))
            yield "`rules`", format_milliseconds(measure_median(lambda: service.run_cli("rules", slos), 3))
            yield "Resident memory", _measure_memory(harness, service)


def _start_waiting_rollout(service, nodes):
    service.request("POST", "/api/v1/pause", json={"reason": "the rollout must start no node"})
    rollout = {"nodes": f"gpu-[0000-{len(nodes) - 1:04}]", "task": "firmware", "max_unavailable": 10}
    service.request("POST", "/api/v1/rollouts", json=rollout | {"reason": "benchmark"})


def _measure_reload(service):
    service.config["guards"] = {"max_out": "11%"}
    service.write_config()
    return measure_seconds(lambda: service.request("POST", "/api/v1/reload"))


def _wait_for_backfill(service, count):
    def is_backfilled():
        budgets = [budget for budget in service.list_items("budgets") if budget["name"].startswith("bench")]
        time.sleep(0.5)
        return sum(budget["coverage"] > 0.4 for budget in budgets) == count

    wait_until(is_backfilled, 900)


def _report_slowest(names, work, times=5):
    durations = {name: measure_median(partial(work, name), times) for name in names}
    worst = max(durations, key=durations.get)
    print(
        *(f"{format_milliseconds(seconds):>12}  {name}" for name, seconds in durations.items()),
        sep="\n",
        file=sys.stderr,
    )
    return f"the slowest of {len(durations)} is `{worst}`, {format_milliseconds(durations[worst])}"


def _measure_reads(service):
    incident = service.get("incidents", node="gpu-0000", state="closed")["items"][-1]["id"]
    year = {"since": to_rfc3339(time.time() - 365 * 86400)}

    def fill_placeholders(names):
        return [name.format(incident=incident) for name in names]

    def get_api_path(path, **query):
        service.http.get(f"/api/v1/{path}", params=query or None).raise_for_status()

    yield "API reads", _report_slowest(fill_placeholders(_iter_api_paths()), get_api_path)
    yield (
        "A year's scorecard",
        format_milliseconds(measure_median(lambda: get_api_path("scorecard", **year), 3)),
    )
    yield "Export of four weeks' outages", _report_slowest(_EXPORTS, get_api_path)
    yield "Export of a year's outages", _report_slowest(_EXPORTS, partial(get_api_path, **year), 1)
    yield "`/metrics`", format_milliseconds(measure_median(lambda: service.get("/metrics")))
    with service.create_client(None) as browser:
        _sign_in(browser)
        yield (
            "Console pages",
            _report_slowest(fill_placeholders(_PAGES), lambda path: browser.get(path).raise_for_status()),
        )
    yield (
        "Commands, start-up included",
        _report_slowest(fill_placeholders(_COMMANDS), lambda line: service.run_cli(*line.split()), 3),
    )


def _sign_in(browser):
    form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', browser.get("/login").text))
    browser.post("/login", data=form | {"token": TOKENS["admin"]})


def _measure_memory(harness, service):
    """Measure resident memory under maximum intake, with a scrape between rounds."""
    readings = []
    for _ in range(_SOAK_ROUNDS):
        post_webhooks(harness, service, build_new_alerts(100))
        service.get("/metrics")
        readings.append(read_resident_mib(service))
    seconds = (_SOAK_ROUNDS - 1) * harness.seconds
    return f"{readings[0]:.0f} MiB, and {readings[-1]:.0f} MiB after {seconds} s more of full intake"
