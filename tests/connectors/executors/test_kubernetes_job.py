"""No kubelet or Job controller runs, so these tests write their updates."""

import asyncio
import subprocess
import time
from pathlib import Path

import msgspec
import pytest

from burnwarden.config.tasks import JobTaskSettings
from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.executors.job_manifest import build_job
from burnwarden.connectors.executors.job_results import JobOrPod, evaluate_pod
from burnwarden.connectors.kubernetes.jobs import JobWatch
from tests.connectors.executors.task_requests import GPU_UUID, NODE, build_request
from tests.support.manifests import build_owner_references
from tests.support.waiting import async_wait_until

JOBS_PATH = "/apis/batch/v1/namespaces/default/jobs"
PLUGIN, EXPORTER = "nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dcgm-exporter"


def build_pod(command=("true",), **container):
    return {
        "spec": {"containers": [{"name": "task", "image": "busybox", "command": list(command)} | container]}
    }


def build_status(exit_code, *, reason="Error", message="", **pod_status):
    state = {"terminated": {"exitCode": exit_code, "reason": reason, "message": message}}
    container = {
        "name": "task",
        "state": state,
        "image": "",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
    }
    return {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": [container]} | pod_status


def create_job_pod(cluster, job):
    """Create the pod that the Job controller would, and return its path."""
    template = job["spec"]["template"]
    owners = build_owner_references(job | {"apiVersion": "batch/v1", "kind": "Job"})
    metadata = template["metadata"] | {"name": f"{job['metadata']['name']}-x", "ownerReferences": owners}
    pod = cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    return cluster.get_object_path(pod)


@pytest.fixture
async def backend(kubernetes, connect_backend):
    kubernetes.add_node(NODE)
    yield await connect_backend(kubernetes=kubernetes.config)
    kubernetes.request("DELETE", JOBS_PATH, params={"propagationPolicy": "Background"})


@pytest.fixture
def load_job_executor(kubernetes, backend, load_executor):
    def load_one_executor(name="load-test", **keys):
        task = {"name": name, "type": "kubernetes_job", "namespace": "default", "pod": build_pod()} | keys
        return load_executor(task, backend, kubernetes=kubernetes.config)

    return load_one_executor


async def test_a_job_starts_once_reports_its_output_and_is_deleted(kubernetes, load_job_executor):
    executor, other_replica = load_job_executor(), load_job_executor()
    request = build_request("load-test")
    assert not await executor.is_task_started(request)
    await executor.start_task(request)
    await other_replica.start_task(request)
    assert await other_replica.is_task_started(request)
    [job] = kubernetes.list(JOBS_PATH)
    spec = job["spec"]["template"]["spec"]
    assert (job["spec"]["backoffLimit"], spec["restartPolicy"], spec["nodeName"]) == (0, "Never", NODE)
    assert 0 < job["spec"]["activeDeadlineSeconds"] <= 600
    assert spec["tolerations"] == [{"operator": "Exists"}]

    waiting = asyncio.create_task(other_replica.wait_for_result(request))
    pod_path = create_job_pod(kubernetes, job)
    await async_wait_until(lambda: len(other_replica._watcher._watches_by_path) == 2)
    kubernetes.patch_object(f"{pod_path}/status", {"status": build_status(1, message="GPU 3 failed")})
    result = await asyncio.wait_for(waiting, 30)  # less than the resync interval
    assert (result.outcome, result.output) == ("failed", "GPU 3 failed")

    for _ in range(2):
        await executor.clean_up_task(request)
    assert kubernetes.list(JOBS_PATH) == []  # an orphaning delete would leave it here, with a finalizer
    assert (await executor.wait_for_result(build_request("load-test"))).outcome == "inconclusive"


async def test_a_job_that_exceeds_its_deadline_is_inconclusive(kubernetes, load_job_executor):
    executor, request = load_job_executor(), build_request("load-test")
    await executor.start_task(request)
    [job] = kubernetes.list(JOBS_PATH)
    condition = {"type": "FailureTarget", "status": "True", "reason": "DeadlineExceeded"}
    kubernetes.patch_object(
        f"{JOBS_PATH}/{job['metadata']['name']}/status", {"status": {"conditions": [condition]}}
    )
    result = await executor.wait_for_result(request)
    assert result.outcome == "inconclusive"
    assert "DeadlineExceeded" in result.message


async def test_a_task_is_neither_drained_nor_recorded_as_a_job(kubernetes, backend, load_job_executor):
    await load_job_executor().start_task(build_request("load-test"))
    [job] = kubernetes.list(JOBS_PATH)
    pod_path = create_job_pod(kubernetes, job)
    kubernetes.patch_object(
        f"{pod_path}/status", {"status": {"phase": "Running", "startTime": "2027-01-01T00:00:00Z"}}
    )
    kubernetes.add_job("train", [NODE])
    kubernetes.add_pod("labelled", NODE, labels={"burnwarden/task": "load-test"})
    workloads = await backend.list_workloads(backend.fleet.nodes[NODE])
    assert {workload.name for workload in workloads} == {"default/train", "default/labelled"}

    watch = JobWatch(backend.client, ("nvidia.com/gpu",), backend.pod_cache)
    watching = asyncio.create_task(watch.run(lambda: None, lambda _: None))
    await async_wait_until(lambda: watch.synced)
    watching.cancel()
    assert [seen.job.name for seen in watch._objects["Job"].values()] == ["default/train"]
    assert len(watch._pods) == 1


async def test_a_pod_that_requests_gpus_waits_for_them_in_the_scheduler(kubernetes, load_job_executor):
    pod = build_pod(resources={"limits": {"nvidia.com/gpu": "$gpu_count"}})
    await load_job_executor(pod=pod).start_task(build_request("load-test"))
    spec = kubernetes.list(JOBS_PATH)[0]["spec"]["template"]["spec"]
    assert "nodeName" not in spec
    [term] = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert term["matchFields"] == [{"key": "metadata.name", "operator": "In", "values": [NODE]}]
    assert spec["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "8"}


async def test_node_labels_are_restored_by_any_replica(kubernetes, backend, load_job_executor):
    await backend.cordon(await backend.refresh(NODE), 7, "XID 119")
    overrides = {PLUGIN: "false", EXPORTER: "false", "absent": "false"}
    request = build_request("gpu-reset")
    for _ in range(2):
        await load_job_executor("gpu-reset", node_labels=overrides).start_task(request)
    labels = kubernetes.get_node(NODE)["metadata"]["labels"]
    assert [labels.get(key) for key in overrides] == ["false", "false", None]
    kubernetes.patch_node(NODE, {"metadata": {"labels": {EXPORTER: "paused-for-mig-change"}}})

    await load_job_executor("gpu-reset").clean_up_task(request)
    metadata = kubernetes.get_node(NODE)["metadata"]
    assert [metadata["labels"].get(key) for key in overrides] == ["true", "paused-for-mig-change", None]
    assert "burnwarden/task-labels" not in metadata["annotations"]
    assert (await backend.refresh(NODE)).owner == 7


async def test_a_rejected_job_leaves_nothing_behind(kubernetes, load_job_executor):
    executor = load_job_executor(pod=build_pod(comand=["x"]), node_labels={PLUGIN: "false"})
    with pytest.raises(PermanentError, match="comand"):
        await executor.start_task(build_request("load-test"))
    with pytest.raises(PermanentError, match="no boot ID"):
        await load_job_executor("reboot").start_task(build_request(boot_id=""))
    assert kubernetes.get_node(NODE)["metadata"]["labels"][PLUGIN] == "true"
    assert kubernetes.list(JOBS_PATH) == []


def build_container(command, request):
    settings = JobTaskSettings(name="reboot", namespace="default", pod=build_pod(command))
    return build_job(settings, request, time.time())["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({}, (0, "rebooting\n")), ({"boot_id": "an-earlier-boot"}, (250, "")), ({"deadline": 1}, (251, ""))],
)
def test_the_command_does_not_run_after_a_reboot_or_the_deadline(overrides, expected):
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    container = build_container(["echo", "rebooting"], build_request(**{"boot_id": boot_id} | overrides))
    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    process = subprocess.run(
        container["command"], env=environment, capture_output=True, text=True, check=False
    )
    assert (process.returncode, process.stdout) == expected


def test_values_are_never_inserted_into_a_script():
    request = build_request(gpu_uuids=(GPU_UUID, "x; y"), boot_id="$(OTHER)")
    container = build_container(["sh", "-c", "echo $node", "$node"], request)
    assert container["command"][-2:] == ["echo $node", NODE]
    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    assert (environment["BURNWARDEN_TASK_GPU_UUIDS"], environment["BURNWARDEN_TASK_BOOT_ID"]) == (
        "",
        "$$(OTHER)",
    )


EVICTED = [{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]


@pytest.mark.parametrize(
    ("status", "expected", "expected_for_reboot"),
    [
        ({"phase": "Running"}, None, None),
        (build_status(0), "succeeded", "succeeded"),
        (build_status(1), "failed", "failed"),
        (build_status(75), "inconclusive", "inconclusive"),
        (build_status(127), "inconclusive", "inconclusive"),
        (build_status(128, reason="StartError"), "inconclusive", "inconclusive"),
        (build_status(137, reason="OOMKilled"), "inconclusive", "inconclusive"),
        (build_status(0, conditions=EVICTED), "inconclusive", "inconclusive"),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "inconclusive", "inconclusive"),
        (build_status(251), "inconclusive", "inconclusive"),
        (build_status(250), "inconclusive", "succeeded"),
        (build_status(143), "inconclusive", "succeeded"),
        (build_status(255, reason="Unknown"), "inconclusive", "succeeded"),
    ],
)
def test_the_outcome_of_a_pod(status, expected, expected_for_reboot):
    pod = msgspec.convert({"status": status}, JobOrPod)
    results = [evaluate_pod(pod, [75], reboots=reboots) for reboots in (False, True)]
    assert [result and result.outcome for result in results] == [expected, expected_for_reboot]
