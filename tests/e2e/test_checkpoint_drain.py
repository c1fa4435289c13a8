"""A waiting drain requests a checkpoint, and evicts the job once a checkpoint is confirmed."""

import sys
import time

import pytest
import yaml

from tests.e2e.harness import ServiceHarness, build_thermal_alert, get_timeline_text
from tests.support.processes import Process, free_port
from tests.support.programs import ROOT, require_program
from tests.support.service import TOKENS, Service, clean_environment
from tests.support.slurm import Slurm, build_nodes
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert, to_rfc3339

EXAMPLES = ROOT / "examples/checkpoints"
OPT_IN = {"burnwarden/evict-after-checkpoint": "true"}
# This loop replaces train.py in the Slurm test, which then need not import PyTorch again.
LOOP_WITHOUT_TORCH = """
import pathlib, sys, time
from checkpoint_requests import CheckpointRequests
requests = CheckpointRequests()
pathlib.Path(sys.argv[1] + ".started").touch()
while True:
    time.sleep(0.02)
    if requests.poll_request():
        with open(sys.argv[1], "a") as stream:
            print("saved", file=stream)
        requests.confirm_checkpoint()
"""


@pytest.fixture(scope="module")
def harness(kubernetes_server, postgres):
    config = {"kubernetes": kubernetes_server.config, "database_url": postgres.create_database()}
    with ServiceHarness(kubernetes_server, monitored=True, **config) as harness:
        yield harness
    kubernetes_server.reset()


def add_opted_in_job(cluster, name, nodes, **options):
    job = cluster.add_job(name, nodes, **options)
    cluster.patch_object(cluster.get_object_path(job), {"metadata": {"annotations": OPT_IN}})


def get_requests(cluster, job_name):
    """Return the request annotation of each of the job's pods."""
    return [
        pod["metadata"].get("annotations", {}).get("burnwarden/checkpoint-requested")
        for pod in cluster.list_pods()
        if pod["metadata"]["name"].rpartition("-")[0] == job_name
    ]


def report_checkpoint(service, job, **fields):
    headers = {"Authorization": f"Bearer {TOKENS['jobs']}"}
    return service.http.post("/api/v1/jobs/checkpoints", json={"job": job} | fields, headers=headers)


def build_job_environment(service):
    return {"BURNWARDEN_URL": service.url, "BURNWARDEN_TOKEN": TOKENS["jobs"], "PYTHONPATH": str(EXAMPLES)}


def test_only_the_confirmed_job_is_evicted_and_its_request_is_cleared(harness):
    node, cluster = harness.add_node(), harness.cluster
    add_opted_in_job(cluster, "wide", [node, "healthy"])
    cluster.add_job("neighbour", [node])
    assert report_checkpoint(harness.service, "default/wide").json()["waiting_nodes"] == []
    before_cordon = to_rfc3339(time.time())
    harness.cordon_by_alert(build_thermal_alert(node))

    harness.wait_for_timeline_entry(node, "Requested a checkpoint from Job default/wide")
    assert all(get_requests(cluster, "wide"))
    assert get_requests(cluster, "neighbour") == [None]
    report_checkpoint(harness.service, "default/wide", completed_at=before_cordon).raise_for_status()
    report_checkpoint(harness.service, "default/neighbour").raise_for_status()
    harness.wait_for_node_workers()
    assert cluster.list_terminating(node) == set()

    assert node in harness.service.run_cli("job", "checkpoint", "default/wide", role="jobs").stdout
    harness.wait_for_timeline_entry(node, "The checkpoint of default/wide was confirmed")
    assert (cluster.list_terminating(node), cluster.list_terminating("healthy")) == ({"wide-0"}, set())
    cluster.finish_deletions(node)
    wait_until(lambda: get_requests(cluster, "wide") == [None])
    assert harness.get_incident(node)["cordon"]["drain"]["state"] == "waiting"


def test_job_on_two_drained_nodes_has_one_request_until_both_are_released(harness):
    first, second, cluster = harness.add_node(), harness.add_node(), harness.cluster
    add_opted_in_job(cluster, "spanning", [first, second])
    harness.cordon_by_alert(build_thermal_alert(first))
    harness.wait_for_timeline_entry(first, "Requested a checkpoint")
    request = get_requests(cluster, "spanning")[0]
    harness.cordon_by_alert(build_thermal_alert(second))
    harness.wait_for_timeline_entry(second, f"at {request}")

    harness.post(f"nodes/{first}/release", reason="false alarm")
    harness.wait_for_close(first)
    assert get_requests(cluster, "spanning") == [request, request]
    cluster.uncordon(second)
    wait_until(lambda: get_requests(cluster, "spanning") == [None, None])
    assert cluster.list_terminating(first) | cluster.list_terminating(second) == set()


def test_corruption_on_any_node_of_the_job_withdraws_the_request(harness):
    hot, suspect, cluster = harness.add_node(), harness.add_node(), harness.cluster
    add_opted_in_job(cluster, "tainted", [hot, suspect])
    harness.cordon_by_alert(build_thermal_alert(hot))
    wait_until(lambda: all(get_requests(cluster, "tainted")))

    harness.cordon_by_alert(build_alert("GpuSilentDataCorruption", Hostname=suspect, severity="critical"))
    for node in (hot, suspect):
        harness.wait_for_timeline_entry(node, "No checkpoint of default/tainted is requested or accepted")
    wait_until(lambda: get_requests(cluster, "tainted") == [None, None])
    response = report_checkpoint(harness.service, "default/tainted")
    assert (response.status_code, "silent corruption" in response.text) == (409, True)
    assert "Requested a checkpoint" not in get_timeline_text(harness.get_incident(suspect))
    assert cluster.list_terminating(hot) | cluster.list_terminating(suspect) == set()


def test_pause_delays_the_eviction(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_pod("paused-0", node, annotations=OPT_IN)
    harness.cordon_by_alert(build_thermal_alert(node))
    harness.wait_for_timeline_entry(node, "Requested a checkpoint")
    assert "checkpoint-signal" not in get_timeline_text(harness.get_incident(node))
    harness.post("pause", reason="investigating")
    try:
        report_checkpoint(harness.service, "default/paused-0").raise_for_status()
        harness.wait_for_timeline_entry(node, "node actions are paused")
        assert cluster.list_terminating(node) == set()
    finally:
        harness.post("resume")
    wait_until(lambda: cluster.list_terminating(node) == {"paused-0"})


def test_a_job_that_names_a_signal_gets_the_annotation_and_a_warning(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_pod("signalled-0", node, annotations=OPT_IN | {"burnwarden/checkpoint-signal": "USR1"})
    harness.cordon_by_alert(build_thermal_alert(node))

    harness.wait_for_timeline_entry(node, "burnwarden/checkpoint-signal has no effect")
    assert all(get_requests(cluster, "signalled"))


def test_counter_confirms_a_checkpoint(harness):
    node, cluster = harness.add_node(), harness.cluster
    add_opted_in_job(cluster, "counted", [node])
    series = 'checkpoint_write_success_total{namespace="default",training_job="counted"}'
    harness.exporter.text = f"{series} 4\n"
    harness.cordon_by_alert(build_thermal_alert(node))
    harness.wait_for_timeline_entry(node, "Requested a checkpoint")
    requested_at = time.time()
    wait_until(lambda: (harness.prometheus.query_value(f"timestamp({series})") or 0) > requested_at)
    assert cluster.list_terminating(node) == set()

    harness.exporter.text = f"{series} 5\n"
    harness.wait_for_timeline_entry(node, "confirmed by the checkpoint counter")
    assert cluster.list_terminating(node) == {"counted-0"}


@pytest.mark.parametrize("job", ["pretrain", "default/", "7; scancel 8", "default/a\n"])
def test_malformed_job_id_is_rejected(harness, job):
    assert report_checkpoint(harness.service, job).status_code == 400


def test_training_example_saves_a_checkpoint_and_is_evicted(harness, start, tmp_path):
    torch_python = require_program(str(ROOT / ".tools/torch/bin/python"))
    node, cluster = harness.add_node(), harness.cluster
    manifest = yaml.safe_load((EXAMPLES / "job.yaml").read_text())
    manifest["metadata"]["namespace"] = "default"
    cluster.add_pod("pretrain-0", node, owner=cluster.create(manifest))
    request_file, checkpoint_file = tmp_path / "request", tmp_path / "pretrain.pt"
    command, rank_count = [torch_python, EXAMPLES / "train.py", checkpoint_file], 2
    environment = clean_environment(
        CHECKPOINT_JOB_ID="default/pretrain",
        CHECKPOINT_REQUEST_FILE=request_file,
        GLOO_SOCKET_IFNAME="lo",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=free_port(),
        OMP_NUM_THREADS=1,
        WORLD_SIZE=rank_count,
        **build_job_environment(harness.service),
    )
    # The workers of torchrun would leave the process group, and outlive the test.
    for rank in range(rank_count):
        start(Process(f"rank-{rank}", command, env=environment | {"RANK": str(rank)}))
    harness.cordon_by_alert(build_thermal_alert(node))

    # There is no kubelet, so the test writes the file of the downward API.
    request_file.write_text(wait_until(lambda: get_requests(cluster, "pretrain")[0]))
    wait_until(lambda: cluster.list_terminating(node) == {"pretrain-0"}, timeout=180)
    assert checkpoint_file.stat().st_size


def test_report_to_another_replica_evicts_the_job(harness):
    node = harness.add_node()
    add_opted_in_job(harness.cluster, "replicated", [node])
    harness.cordon_by_alert(build_thermal_alert(node))
    harness.wait_for_timeline_entry(node, "Requested a checkpoint")
    config = {
        key: value for key, value in harness.service.config.items() if key not in ("listen", "state_dir")
    }
    with Service(config) as replica:
        assert report_checkpoint(replica, "default/replicated").json()["waiting_nodes"] == [node]
        wait_until(lambda: harness.cluster.list_terminating(node) == {"replicated-0"})


def test_scorecard_counts_an_eviction_on_every_gpu_of_the_job(harness):
    def get_lost_gpu_hours():
        return harness.service.get("scorecard")["workload"]["figures"]["drain_lost_gpu_hours"]["value"] or 0

    node, previous_hours = harness.add_node(), get_lost_gpu_hours()
    harness.cluster.add_job("unsaved", [node, "b", "c"], gpus=1000)
    checkpoint_at = time.time()
    report_checkpoint(harness.service, "default/unsaved").raise_for_status()
    reported_at = time.time()
    harness.cordon_by_alert(build_thermal_alert(node))
    incident = harness.wait_for_incident(node, lambda incident: "evict" in incident["asks"])
    min_seconds = time.time() - reported_at
    harness.post(f"incidents/{incident['id']}/approve", ask="evict")
    harness.wait_for_timeline_entry(node, "Evicting Job default/unsaved")
    lost_seconds = (get_lost_gpu_hours() - previous_hours) * 3600 / 3000
    assert min_seconds <= lost_seconds <= time.time() - checkpoint_at


def test_slurm_jobs_are_signalled_only_on_request_and_requeued(start, tmp_path):
    nodes, checkpoint_file = ["gpu-0000", "gpu-0001"], tmp_path / "checkpoint"
    # Every node has a slurmd. One without it stops responding, and then counts against the guards.
    slurm = start(Slurm(build_nodes(3)))
    slurm.start_daemons(*slurm.inventory)

    def get_comment(job):
        return slurm.run("squeue", "-h", "-j", job, "-o%k").stdout.strip()

    with ServiceHarness(slurm, slurm=slurm.config) as harness:
        exports = ",".join(f"{key}={value}" for key, value in build_job_environment(harness.service).items())
        options = ["--parsable", "--mem=100", "-N2", f"-w{','.join(nodes)}", f"--export=ALL,{exports}"]
        # Only the first task saves, as rank 0 does in train.py.
        loop = f"import os, time\nif os.environ['SLURM_PROCID'] != '0': time.sleep(300)\n{LOOP_WITHOUT_TORCH}"
        script = [EXAMPLES / "train.sbatch", sys.executable, "-c", loop, checkpoint_file]
        example_job = slurm.run("sbatch", *options, "--gres=gpu:4", *script).stdout.strip()
        comment = "team=a; burnwarden/evict-after-checkpoint=true"
        polling_job = slurm.submit("-wgpu-0000", "--requeue", f"--comment={comment}")
        other_job = slurm.submit("-wgpu-0000", "--requeue")
        wait_until((tmp_path / "checkpoint.started").exists)
        harness.service.send(*map(build_thermal_alert, nodes))

        wait_until(lambda: slurm.list_jobs()[example_job] == "PENDING")
        assert checkpoint_file.read_text() == "saved\n"
        wait_until(lambda: get_comment(polling_job).startswith(f"{comment} burnwarden/checkpoint-requested="))
        wait_until(lambda: "checkpoint-requested" not in get_comment(example_job))
        assert slurm.list_jobs()[polling_job] == "RUNNING"

        report_checkpoint(harness.service, polling_job).raise_for_status()
        wait_until(
            lambda: slurm.list_jobs()[polling_job] == "PENDING" and get_comment(polling_job) == comment
        )
        assert slurm.list_jobs()[other_job] == "RUNNING"

        # The run is attributed to the eviction, and loses only the seconds since its checkpoint.
        run = {"state": "PREEMPTED", "started_at": to_rfc3339(time.time() - 7200), "nodes": ["gpu-0000"]}
        harness.wait_for_timeline_entry("gpu-0000", f"Evicting Slurm job {polling_job} ")
        evicted_run, other_run = (harness.post("jobs", job=job, **run) for job in (polling_job, other_job))
        assert (evicted_run["cause"], other_run["cause"]) == ("infra", "preempted")
        assert evicted_run["gpu_hours"]["lost"] < other_run["gpu_hours"]["lost"] / 2
