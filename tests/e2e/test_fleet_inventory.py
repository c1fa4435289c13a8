"""The running service on fleets with shared GPUs, planned transitions and powered-down nodes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.slurm.rest import RestController
from tests.e2e.harness import ServiceHarness, build_xid_79_alert
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

PRODUCT = "nvidia.com/gpu.product"
SLURM_NODES = [
    {"name": "starting", "state": ["ALLOCATED", "NOT_RESPONDING", "POWERING_UP"], "gres": "gpu:8"},
    {"name": "off", "state": ["IDLE", "CLOUD", "POWERED_DOWN"], "gres": "gpu:8"},
    {"name": "on", "state": ["IDLE"], "gres": "gpu:8"},
]
SLURM_JOBS = [
    {"job_id": job_id, "job_state": ["RUNNING"], "nodes": "on", "requeue": requeue, "batch_flag": batch}
    for job_id, requeue, batch in ((1, True, True), (2, False, True), (3, True, False))
]


@pytest.fixture
def slurmrestd(tmp_path):
    """Replies as recent versions do, and records requests. Yields the `slurm:` block and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def send_reply(self):
            resource = self.path.split("/", 3)[3]
            requests.append(f"{self.command} {resource}")
            body = {"nodes": {"nodes": SLURM_NODES}, "jobs": {"jobs": SLURM_JOBS}}.get(resource, {})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_DELETE = send_reply

        def log_message(self, *_):
            pass

    (token_file := tmp_path / "token").write_text("e30.e30.signature")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}", "token_file": token_file}, requests
        server.shutdown()


@pytest.mark.parametrize(
    ("api_version", "expected"), [("v0.0.44", "DELETE job/1"), ("v0.0.45", "GET job/1/requeue")]
)
async def test_slurmrestd_requeues_a_batch_job_that_allows_it(slurmrestd, api_version, expected):
    config, requests = slurmrestd
    controller = RestController(SlurmSettings(**config, api_version=api_version))
    for job in await controller.list_jobs("on"):
        await controller.stop(job)
    await controller.close()
    assert requests == ["GET jobs", expected, "DELETE job/2", "DELETE job/3"]


def test_a_powered_down_node_exports_no_series_that_a_gate_reads_as_a_fault(slurmrestd, start):
    config, _ = slurmrestd
    service = start(
        Service({"slurm": config | {"token_file": str(config["token_file"]), "api_version": "v0.0.45"}})
    )
    wait_until(lambda: "burnwarden_node_gpus{" in service.get("/metrics"))
    lines = service.get("/metrics").splitlines()

    def get_samples(name):
        prefix = f"burnwarden_node_{name}"
        return {line.removeprefix(prefix) for line in lines if line.startswith(prefix + "{")}

    assert get_samples("planned") == {'{node="starting"} 1', '{node="off"} 1'}
    assert get_samples("ready") == {'{node="on"} 1'}
    assert get_samples("allocatable_gpus") == {'{node="on"} 8'}


def test_planned_transitions_cause_no_cordon_and_a_pool_survives_a_restart(kubernetes):
    guards = {"max_out": "100%", "max_new": "100%", "pools": {"small": {"max_out": 1}}}
    for name in ("small-0", "small-1", "small-2"):
        kubernetes.add_node(name, labels={PRODUCT: "small"})
    kubernetes.cordon("small-0")
    with ServiceHarness(kubernetes, kubernetes=kubernetes.config, guards=guards) as harness:
        reconfiguring = harness.add_node(labels={"nvidia.com/mig.config.state": "pending"})
        taint = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
        scaling_down = harness.add_node(ready=False, taints=[taint])
        harness.service.send(
            build_alert("GpuMissing", node=reconfiguring, severity="critical"),
            build_alert("GpuNodeNotReady", node=scaling_down, severity="critical"),
        )
        harness.wait_for_node_workers()
        assert kubernetes.list_cordoned() == {"small-0"}
        address = kubernetes.get_node(reconfiguring)["status"]["addresses"][0]["address"]
        assert f'burnwarden_planned_alias{{alias="{address}"}} 1' in harness.service.get("/metrics")
        assert harness.list_pages(reconfiguring) == harness.list_pages(scaling_down) == []

        kubernetes.patch_node("small-1", {"metadata": {"labels": {PRODUCT: None}}})
        harness.service.restart()
        harness.service.send(build_xid_79_alert("small-1"))
        harness.wait_for_timeline_entry("small-1", "pool small")
        assert kubernetes.list_cordoned() == {"small-0"}
