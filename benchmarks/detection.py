"""The shipped rules on a real Prometheus: their evaluation time, and the time from an XID to its cordon."""

import random
import statistics
import time

import yaml

from benchmarks.cordons import watch_cordons
from benchmarks.load import format_milliseconds, print_result
from tests.support.alertmanager import Alertmanager
from tests.support.programs import ROOT, run_program
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.service import BURNWARDEN
from tests.support.waiting import wait_until

_FAULT_COUNT = 15
_GPUS_PER_NODE = 8
_EVALUATION_INTERVAL_SECONDS = 30
_HEALTHY_READINGS = {
    "DCGM_FI_DEV_GPU_TEMP_CELSIUS": 60,
    "DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS": 89,
    "DCGM_FI_DEV_XID_ERROR": 0,
    "DCGM_FI_DEV_ROW_REMAP_FAILED": 0,
    "DCGM_FI_DEV_ROW_REMAP_PENDING": 0,
    "DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL": 0,
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": 0,
    "DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL": 0,
    "DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL": 0,
}


def _format_gpu_metrics(node_names, failed_nodes=()):
    """GPU 0 of each of `failed_nodes` reports XID 79."""
    return "".join(
        f'{metric}{{hostname="{node}",gpu="{gpu}",UUID="GPU-{node}-{gpu}"}} '
        f"{79 if 'XID' in metric and gpu == 0 and node in failed_nodes else value}\n"
        for metric, value in _HEALTHY_READINGS.items()
        for node in node_names
        for gpu in range(_GPUS_PER_NODE)
    )


def _format_node_metrics(node_names):
    values = {"gpus": _GPUS_PER_NODE, "allocatable_gpus": _GPUS_PER_NODE, "ready": 1, "schedulable": 1}
    return "".join(
        f'burnwarden_node_{name}{{node="{node}"}} {value}\n'
        for name, value in values.items()
        for node in node_names
    )


def _read_chart_route():
    values = yaml.safe_load((ROOT / "deploy/helm/burnwarden/values.yaml").read_text())["alertmanagerConfig"]
    keys = {"group_by": "groupBy", "group_wait": "groupWait", "group_interval": "groupInterval"}
    return {key: values[chart_key] for key, chart_key in keys.items()}


def measure_detection(harness):
    """Each node fails while the same alert fires for all earlier ones."""
    kubernetes, rng = harness.kubernetes, random.Random(1)
    names, durations = kubernetes.names[:_FAULT_COUNT], []
    with (
        watch_cordons(kubernetes) as watch,
        harness.run_service() as service,
        ScrapeTarget(_format_gpu_metrics(names)) as exporter,
        Alertmanager(service.build_alertmanager_config(**_read_chart_route())) as alertmanager,
        Prometheus(
            targets={"dcgm": exporter.url},
            rules=run_program(*BURNWARDEN, "rules").stdout,
            alertmanagers=[alertmanager.url],
        ) as prometheus,
    ):
        wait_until(lambda: prometheus.query("burnwarden:node_reporting_gpus:count"))
        for index, name in enumerate(names):
            time.sleep(rng.random())  # a random phase of the scrape interval
            exporter.text = _format_gpu_metrics(names, names[: index + 1])
            started = time.perf_counter()
            durations.append(watch.wait_for_cordons(name) - started)
    print_result(
        "XID 79 on the exporter to cordon, with scrapes and evaluations each second",
        f"median {statistics.median(durations):.1f} s, at worst {max(durations):.1f} s",
    )


def measure_rules(harness):
    rules = run_program(*BURNWARDEN, "rules").stdout
    for node_count in (100, 1000, 10_000):
        names = [f"gpu-{index:05}" for index in range(node_count)]
        with (
            ScrapeTarget(_format_gpu_metrics(names, names[::100]) + _format_node_metrics(names)) as exporter,
            Prometheus(
                targets={"dcgm": exporter.url}, rules=rules, interval=f"{_EVALUATION_INTERVAL_SECONDS}s"
            ) as prometheus,
        ):
            wait_until(lambda prometheus=prometheus: prometheus.list_alerts(), 600, interval=1)
            time.sleep(2 * _EVALUATION_INTERVAL_SECONDS)  # so that range queries have several samples
            groups = prometheus.request("GET", "/api/v1/rules")["data"]["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
        slowest = max(groups, key=lambda group: group["evaluationTime"])
        print_result(
            f"The slowest rule group at {node_count * _GPUS_PER_NODE:,} GPUs",
            f"`{slowest['name']}`, {format_milliseconds(slowest['evaluationTime'])}",
        )
