"""Which states of a Kubernetes or Slurm node are planned work."""

import time

import msgspec
import pytest

from burnwarden.connectors.kubernetes import backend as kubernetes_backend
from burnwarden.connectors.kubernetes import nodes as kubernetes_nodes
from burnwarden.connectors.kubernetes import planned_work
from burnwarden.connectors.slurm import nodes as slurm_nodes
from burnwarden.connectors.slurm.controller import NodeRecord
from tests.support import manifests
from tests.support.waiting import async_wait_until
from tests.support.webhooks import to_rfc3339

GPU = "nvidia.com/gpu"
MIG_STATE, MACHINE_CONFIG_STATE = "nvidia.com/mig.config.state", "machineconfiguration.openshift.io/state"
PAUSED_PLUGIN = {f"{GPU}.deploy.device-plugin": "paused-for-driver-upgrade"}


def read_node(manifest):
    return kubernetes_nodes.parse_node(msgspec.convert(manifest, kubernetes_nodes.NodeObject), (GPU,))


@pytest.mark.parametrize(
    ("options", "is_planned"),
    [
        ({}, False),
        ({"labels": {MIG_STATE: "pending"}}, True),
        ({"labels": {MIG_STATE: "rebooting"}}, True),
        ({"labels": {MIG_STATE: "failed"}}, False),
        ({"labels": PAUSED_PLUGIN}, True),
        ({"labels": PAUSED_PLUGIN | {"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}}, False),
        ({"annotations": {MACHINE_CONFIG_STATE: "Working"}}, True),
        ({"annotations": {MACHINE_CONFIG_STATE: "Degraded"}}, False),
        ({"taints": [{"key": "ToBeDeletedByClusterAutoscaler"}]}, True),
        ({"taints": [{"key": "DeletionCandidateOfClusterAutoscaler"}]}, False),
        ({"taints": [{"key": "karpenter.sh/disrupted"}]}, True),
        ({"taints": [{"key": "karpenter.sh/unregistered"}]}, True),
        ({"labels": {"karpenter.sh/nodepool": "gpu"}, "resources": {}}, True),
        ({"labels": {"karpenter.sh/nodepool": "gpu", "karpenter.sh/initialized": "true"}}, False),
    ],
    ids=str,
)
def test_controller_marks_are_recognized(options, is_planned):
    assert bool(read_node(manifests.build_node("a", **options)).node.planned_work) == is_planned


@pytest.mark.parametrize(
    ("age_minutes", "ready", "resources", "expected"),
    [
        (1, False, {}, planned_work.NODE_STARTUP),
        (20, True, {}, planned_work.DRIVER_INSTALL),
        (20, True, {GPU: "0"}, planned_work.DRIVER_INSTALL),
        (30, False, {}, ""),
        (30, True, {GPU: "0"}, ""),
        (1, True, {GPU: "7"}, ""),
        (1, False, {GPU: "8"}, ""),
    ],
)
def test_a_node_without_gpus_is_starting_until_the_timeout(age_minutes, ready, resources, expected):
    manifest = manifests.build_node("a", ready=ready, resources=resources)
    now = time.time()
    started_at = to_rfc3339(int(now - age_minutes * 60))
    manifest["metadata"]["creationTimestamp"] = started_at
    manifest["status"]["conditions"][-1]["lastTransitionTime"] = started_at
    assert kubernetes_nodes.find_startup_work(read_node(manifest), now) == expected


async def test_a_driver_install_expires_without_a_change_to_the_node(
    kubernetes, connect_backend, monkeypatch
):
    monkeypatch.setattr(kubernetes_backend, "STARTUP_CHECK_INTERVAL_SECONDS", 0.05)
    kubernetes.add_node("gpu", resources={GPU: "0"})
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": to_rfc3339(int(time.time()))}
    kubernetes.patch_node("gpu", {"status": {"conditions": [ready]}})
    kubernetes.add_node("cpu", gpus=0)
    backend = await connect_backend(kubernetes=kubernetes.config)
    work_by_name = {name: node.planned_work for name, node in backend.fleet.nodes.items()}
    assert work_by_name == {"gpu": planned_work.DRIVER_INSTALL, "cpu": ""}
    backend.changes.clear()
    monkeypatch.setattr(planned_work, "STARTUP_TIMEOUT_SECONDS", -60)
    await async_wait_until(lambda: backend.changes == ["gpu"])
    assert backend.fleet.nodes["gpu"].planned_work == ""


@pytest.mark.parametrize(
    ("states", "is_planned", "is_out"),
    [
        ("ALLOCATED+CLOUD+NOT_RESPONDING+POWERING_UP", True, False),
        ("IDLE+CLOUD+POWERING_DOWN", True, False),
        ("IDLE+CLOUD+POWERED_DOWN", True, False),
        ("IDLE+DRAIN+POWERED_DOWN", True, True),
        ("DOWN+CLOUD+POWERED_DOWN", False, True),
        ("ALLOCATED+POWER_DOWN", False, False),
        ("DOWN+REBOOT_ISSUED", True, True),
    ],
)
def test_slurm_power_saving_is_planned_and_uses_no_guard_capacity(states, is_planned, is_out):
    record = NodeRecord("a", frozenset(states.split("+")), "gpu:8", (), (), (), "", "", 0)
    node = slurm_nodes.parse_node(record, ("gpu",))
    assert (bool(node.planned_work), node.out) == (is_planned, is_out)
