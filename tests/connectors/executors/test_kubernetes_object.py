"""The statuses are those that NVSentinel's janitor and medik8s's controllers write."""

import asyncio

import pytest

from burnwarden.config.task_templates import OBJECT_TEMPLATES
from burnwarden.connectors.errors import PermanentError, TemporaryError
from tests.connectors.executors.task_requests import GPU_UUID, NODE, build_request
from tests.support.manifests import build_crd
from tests.support.waiting import wait_until

COMPLETED = {"completionTime": "2027-01-01T00:00:00Z"}


def build_status(*conditions, **fields):
    """Each condition is written as `TYPE STATUS REASON`."""
    keys = ("type", "status", "reason")
    return {"conditions": [dict(zip(keys, text.split(), strict=False)) for text in conditions]} | fields


def list_objects(cluster, template):
    return cluster.list(cluster.get_collection_path(OBJECT_TEMPLATES[template].manifest | {"metadata": {}}))


@pytest.fixture(scope="module")
def cluster(kubernetes_server):
    for template in OBJECT_TEMPLATES.values():
        definition = build_crd(template.manifest["apiVersion"], template.manifest["kind"])
        definition["spec"]["scope"] = "Namespaced" if template.is_namespaced else "Cluster"
        kubernetes_server.create(definition)
    for name in OBJECT_TEMPLATES:
        wait_until(
            lambda name=name: list_objects(kubernetes_server, name) == [], ignore=(AssertionError, KeyError)
        )
    yield kubernetes_server
    kubernetes_server.reset()


@pytest.fixture
async def load_object_executor(cluster, connect_backend, load_executor):
    backend = await connect_backend(kubernetes=cluster.config, synced=False)

    def load_one_executor(**keys):
        task = {"name": "repair", "type": "kubernetes_object", "namespace": "default"} | keys
        return load_executor(task, backend, kubernetes=cluster.config)

    return load_one_executor


STATUSES_BY_TEMPLATE = {
    "nvsentinel-reboot": [
        (build_status("SignalSent True", "NodeReady Unknown"), None),
        (build_status("ManualMode True"), None),
        (build_status("SignalSent True", "NodeReady True", **COMPLETED), "succeeded"),
        (build_status("SignalSent True", "NodeReady False Timeout", **COMPLETED), "failed"),
        (build_status("SignalSent False Failed", "NodeReady Unknown", **COMPLETED), "failed"),
    ],
    "nvsentinel-gpu-reset": [
        (build_status("Complete False", "ResetJobCompleted True"), None),
        (build_status("Complete True GPUResetSucceeded", **COMPLETED), "succeeded"),
        (build_status("Complete True ResetJobFailed", phase="Succeeded"), "failed"),
    ],
    "self-node-remediation": [
        (build_status("Processing True", "Succeeded Unknown", phase="Fencing-Completed"), None),
        (build_status("Succeeded True"), "succeeded"),
        (build_status("Succeeded False RemediationSkippedNodeNotFound"), "failed"),
        (build_status("Disabled True"), "failed"),
    ],
    "fence-agents-remediation": [
        (build_status("FenceAgentActionSucceeded True", "Succeeded Unknown"), None),
        (build_status("FenceAgentActionSucceeded True", "Succeeded True"), "succeeded"),
        (build_status("FenceAgentActionSucceeded False FenceAgentTimedOut"), "failed"),
    ],
}


@pytest.mark.parametrize("template", OBJECT_TEMPLATES)
async def test_the_outcome_follows_the_conditions(cluster, load_object_executor, template):
    executor = load_object_executor(template=template)
    for status, expected in STATUSES_BY_TEMPLATE[template]:
        request = build_request("repair")
        for _ in range(2):
            await executor.start_task(request)
        assert await executor.is_task_started(request)
        [created] = list_objects(cluster, template)
        assert NODE in (created["metadata"]["name"], created.get("spec", {}).get("nodeName"))
        waiting = asyncio.create_task(executor.wait_for_result(request))
        await asyncio.to_thread(
            cluster.patch_object, f"{cluster.get_object_path(created)}/status", {"status": status}
        )
        if expected:
            assert (await asyncio.wait_for(waiting, 30)).outcome == expected
        else:
            assert await executor._read_result(request) is None
        # An object that still waits is deleted too, so that it cannot reboot a node that is back in service.
        await executor.clean_up_task(request)
        assert list_objects(cluster, template) == []
        assert (await asyncio.wait_for(waiting, 30)).outcome == (expected or "inconclusive")


@pytest.mark.parametrize(
    ("uuids", "selector"), [((GPU_UUID,), {"uuids": [GPU_UUID]}), ((), None), ((GPU_UUID, "0"), None)]
)
async def test_a_reset_selects_the_faulty_gpus_or_all(cluster, load_object_executor, uuids, selector):
    executor = load_object_executor(template="nvsentinel-gpu-reset")
    await executor.start_task(request := build_request("repair", gpu_uuids=uuids))
    [created] = list_objects(cluster, "nvsentinel-gpu-reset")
    await executor.clean_up_task(request)
    assert created["spec"].get("selector") == selector


async def test_another_controllers_object_is_neither_followed_nor_deleted(cluster, load_object_executor):
    manifest = OBJECT_TEMPLATES["self-node-remediation"].manifest
    existing = cluster.create(manifest | {"metadata": {"name": NODE, "finalizers": ["medik8s.io/finalizer"]}})
    executor, request = load_object_executor(template="self-node-remediation"), build_request("repair")
    with pytest.raises(PermanentError, match="did not create it"):
        await executor.start_task(request)
    assert not await executor.is_task_started(request)
    await executor.clean_up_task(request)
    path = cluster.get_object_path(existing)
    assert cluster.get(path) == existing
    cluster.request("DELETE", path)
    with pytest.raises(TemporaryError, match="being deleted"):
        await executor.start_task(request)
    cluster.delete(path)


async def test_a_kind_that_is_not_served_fails_and_needs_no_cleanup(load_object_executor):
    manifest = {"apiVersion": "example.com/v1", "kind": "PowerCycle"}
    executor = load_object_executor(manifest=manifest, succeeded_when=[{"type": "Done"}])
    with pytest.raises(PermanentError, match="does not serve PowerCycle"):
        await executor.start_task(request := build_request("repair"))
    await executor.clean_up_task(request)
