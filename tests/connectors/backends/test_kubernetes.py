import asyncio
import json

import pytest

from burnwarden.connectors.errors import ConflictError, PermanentError
from burnwarden.connectors.kubernetes import pods
from tests.support import manifests
from tests.support.waiting import async_wait_until

SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DISRUPT = "karpenter.sh/do-not-disrupt"
GPU = "nvidia.com/gpu"


@pytest.fixture
async def backend(kubernetes, connect_backend):
    return await connect_backend(kubernetes=kubernetes.config)


async def cordon_node(backend, name="a"):
    return await backend.cordon(await backend.refresh(name), 7, "too hot")


def get_marks(kubernetes, name="a"):
    metadata = kubernetes.get_node(name)["metadata"]
    return metadata.get("labels", {}), metadata.get("annotations", {})


def create_owner(kubernetes, api_version, kind, name, parent=None):
    if parent is None:  # a reference is enough, and installing a CRD takes seconds
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": f"uid-{name}"}}
    kubernetes.define_resource(api_version, kind)
    metadata = {"name": name, "ownerReferences": manifests.build_owner_references(parent)}
    return kubernetes.create({"apiVersion": api_version, "kind": kind, "metadata": metadata})


def create_controller(kubernetes, kind, name, parent=None):
    template = manifests.build_pod_template(labels={"app": name}, restart="Always")
    metadata = {"name": name, "ownerReferences": manifests.build_owner_references(parent) if parent else []}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return kubernetes.create({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})


async def test_kubectl_shows_the_cordon_its_reason_and_its_event(kubernetes, backend):
    kubernetes.add_node("a")
    await backend.record_event(await cordon_node(backend), "Cordoned", "GPU 3 is at 95 °C")
    assert "SchedulingDisabled" in kubernetes.run_kubectl("get", "nodes", "-l", "burnwarden/cordoned").stdout
    described = kubernetes.run_kubectl("describe", "node", "a").stdout
    assert "burnwarden/reason: too hot" in described
    assert "GPU 3 is at 95 °C" in described


async def test_annotations_and_events_contain_no_control_characters(kubernetes, backend):
    kubernetes.add_node("a")
    text = "gpu \x1b[2J\a3\r\n\x9b\u202eis hot"
    await backend.record_event(await backend.cordon(await backend.refresh("a"), 7, text), "Cordoned", text)
    (event,) = kubernetes.list_events("a")
    assert get_marks(kubernetes)[1]["burnwarden/reason"] == event["message"] == "gpu [2J 3 is hot"


async def test_machine_identity_boot_and_uncordoning_controller_are_read(kubernetes, backend):
    kubernetes.add_node("a", providerID="aws:///eu-west-1a/i-1")
    assert (await backend.refresh("a")).machine_id == "aws:///eu-west-1a/i-1"
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"nodeInfo": {"systemUUID": "EC2-1", "bootID": "boot-1"}, "conditions": [ready]}
    kubernetes.patch_node("a", {"status": status})
    kubernetes.cordon("a")
    kubernetes.uncordon("a")
    node = await backend.refresh("a")
    assert (node.machine_id, node.boot_id, node.booted_at) == ("ec2-1", "boot-1", 1577836800)
    assert node.uncordoned_by_controller == ""

    kubernetes.cordon("a")
    kubernetes.patch_node("a", {"metadata": {"labels": {f"{GPU}.deploy.dcgm": "paused"}}}, "driver-manager")
    kubernetes.uncordon("a", by="driver-manager")
    node = await backend.refresh("a")
    assert node.uncordoned_by_controller == "driver-manager"
    assert node.booted_at > 1577836800


@pytest.mark.parametrize("before", [{}, {SCALE_DOWN: "true"}, {SCALE_DOWN: "false", DISRUPT: "30m"}])
async def test_cordon_disables_autoscalers_and_uncordon_restores_annotations(kubernetes, backend, before):
    kubernetes.add_node("a", annotations=before)
    observed = get_marks(kubernetes)
    await cordon_node(backend)
    kubernetes.uncordon("a")
    node = await cordon_node(backend)  # over its own stale marks
    assert get_marks(kubernetes)[1].items() >= {SCALE_DOWN: "true", DISRUPT: "true"}.items()
    await backend.uncordon(node)
    assert get_marks(kubernetes) == observed


async def test_uncordon_keeps_autoscaler_annotation_changed_by_operator(kubernetes, backend):
    kubernetes.add_node("a")
    await cordon_node(backend)
    kubernetes.patch_node("a", {"metadata": {"annotations": {DISRUPT: "4h"}}})
    await backend.uncordon(await backend.refresh("a"))
    assert get_marks(kubernetes)[1][DISRUPT] == "4h"


@pytest.mark.parametrize("bare", [False, True], ids=["usual", "without-managed-fields"])
async def test_stale_marks_do_not_claim_a_later_kubectl_cordon(kubernetes, backend, bare):
    kubernetes.create(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}} if bare else manifests.build_node("a")
    )
    assert ("managedFields" in kubernetes.get_node("a")["metadata"]) != bare
    assert (await cordon_node(backend)).owner == 7
    kubernetes.run_kubectl("uncordon", "a")
    kubernetes.run_kubectl("cordon", "a")
    node = await backend.refresh("a")
    assert (node.owner, node.marked, node.cordoned_by) == (None, True, "kubectl")


async def test_cordon_co_owned_by_another_controller_is_foreign(kubernetes, backend):
    kubernetes.add_node("a")
    await cordon_node(backend)
    joined = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "spec": {"unschedulable": True}}
    kubernetes.run_kubectl(
        "apply", "--server-side", "--field-manager=repairs", "-f-", input=json.dumps(joined)
    )
    node = await backend.refresh("a")
    assert (node.owner, node.cordoned_by) == (None, "repairs")


async def test_remove_marks_on_unmarked_node_fences_late_cordon_from_other_replica(
    kubernetes, backend, connect_backend
):
    kubernetes.add_node("a")
    observed = get_marks(kubernetes)
    frozen = await connect_backend(kubernetes=kubernetes.config)
    frozen.task.cancel()
    await backend.remove_marks(await backend.refresh("a"))
    with pytest.raises(ConflictError):
        await frozen.cordon(frozen.fleet.nodes["a"], 7, "late")
    assert (kubernetes.list_cordoned(), get_marks(kubernetes)) == (set(), observed)


async def test_a_replaced_node_is_not_written_to_as_the_old_one(kubernetes, backend):
    kubernetes.add_node("a")
    old = await backend.refresh("a")
    kubernetes.delete_node("a")
    with pytest.raises(ConflictError):
        await backend.cordon(old, 7, "too hot")
    assert "a" not in backend.fleet.nodes
    kubernetes.add_node("a", gpus=4)
    new = await async_wait_until(lambda: backend.fleet.nodes.get("a"))
    assert (new.uid != old.uid, new.gpus, new.cordoned) == (True, 4, False)


async def test_a_slow_list_undoes_neither_a_write_nor_a_deletion(kubernetes, connect_backend):
    kubernetes.add_node("a")
    kubernetes.add_node("b")
    backend = await connect_backend(kubernetes=kubernetes.config | {"exporter_pods": []}, synced=False)
    real, taken, delivered = backend.client.list, asyncio.Event(), asyncio.Event()

    async def list_slowly(path, *args):
        listed = await real(path, *args)
        if path == "/api/v1/nodes":
            taken.set()
            await delivered.wait()
        return listed

    backend.client.list = list_slowly
    await taken.wait()
    await cordon_node(backend)
    await backend.refresh("b")
    kubernetes.delete_node("b")
    await backend.refresh("b")
    backend.changes.clear()
    delivered.set()
    kubernetes.add_node("c")
    await async_wait_until(lambda: "c" in backend.changes)
    assert (backend.changes, backend.fleet.nodes["a"].owner) == (["c"], 7)


async def test_only_relevant_node_updates_are_reported(kubernetes, backend):
    kubernetes.add_node("a")
    kubernetes.patch_node("a", {"metadata": {"annotations": {"unrelated": "x"}}})
    kubernetes.set_ready("a", False)
    await async_wait_until(lambda: backend.fleet.out)
    assert backend.changes == ["a", "a"]


async def test_a_node_stays_a_gpu_node_when_its_gpus_vanish(kubernetes, backend):
    kubernetes.add_node("a", labels={f"{GPU}.count": None, f"{GPU}.present": None})
    kubernetes.patch_node("a", {"status": {"capacity": {GPU: "0"}, "allocatable": {GPU: "0"}}})
    await async_wait_until(lambda: (node := backend.fleet.nodes.get("a")) and node.allocatable_gpus == 0)
    assert (backend.fleet.nodes["a"].gpus, backend.fleet.eligible) == (8, {"a"})


async def test_the_control_plane_and_planned_work_are_recognised(kubernetes, connect_backend):
    kubernetes.add_node("labelled", labels={"node-role.kubernetes.io/control-plane": ""})
    kubernetes.add_node("tainted", taints=[{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}])
    for state in ("upgrade-required", "pod-restart-required", "upgrade-failed"):
        kubernetes.add_node(state, labels={"nvidia.com/gpu-driver-upgrade-state": state})
    kubernetes.add_node("annotated", annotations={"weave.works/kured-reboot-in-progress": "now"})
    kubernetes.add_node("rebooting")
    kubernetes.cordon("rebooting", by="kured")
    fleet = (await connect_backend(kubernetes=kubernetes.config)).fleet
    assert fleet.nodes.keys() - fleet.eligible == {"labelled", "tainted"}
    planned = {name for name, node in fleet.nodes.items() if node.planned_work}
    assert planned == {"pod-restart-required", "annotated", "rebooting"}


async def test_an_exporter_pod_names_its_node_while_it_exists(kubernetes, backend):
    kubernetes.add_node("a")
    exporter = {"app": "nvidia-dcgm-exporter", "app.kubernetes.io/name": "dcgm-exporter"}
    kubernetes.add_pod("kube-state-metrics-1", "a", address="10.244.0.8")
    kubernetes.add_pod("dcgm-x7k2p", "a", labels=exporter, address="10.244.0.9")
    await async_wait_until(lambda: backend.fleet.find_candidates("10.244.0.9:9400") == ["a"])
    assert backend.fleet.pods == {"dcgm-x7k2p": {"a"}, "10.244.0.9": {"a"}}
    kubernetes.delete("/api/v1/namespaces/default/pods/dcgm-x7k2p")
    await async_wait_until(lambda: not backend.fleet.pods)


async def test_workload_is_named_by_top_level_owner_with_all_gpus(kubernetes, backend):
    kubernetes.add_node("a")
    train_job = create_owner(kubernetes, "trainer.kubeflow.org/v1alpha1", "TrainJob", "llm")
    jobset = create_owner(kubernetes, "jobset.x-k8s.io/v1alpha2", "JobSet", "llm", train_job)
    kubernetes.add_job("llm-0", ["a", "b"], owner=jobset)
    kubernetes.add_job("llm-1", ["c", "d"], owner=jobset)
    ray_job = create_owner(kubernetes, "ray.io/v1", "RayJob", "tune")
    ray = create_owner(kubernetes, "ray.io/v1", "RayCluster", "tune-x", ray_job)
    kubernetes.add_pod("head", "a", owner=ray, gpus=0, restart="Always")
    kubernetes.add_pod("worker", "b", owner=ray, gpus=7, restart="Always")
    torch = create_owner(kubernetes, "kubeflow.org/v1", "PyTorchJob", "torch")
    volcano = create_owner(kubernetes, "batch.volcano.sh/v1alpha1", "Job", "vc")
    for node in "ab":
        kubernetes.add_pod(f"torch-{node}", node, owner=torch, gpus=3)
        kubernetes.add_pod(f"vc-{node}", node, owner=volcano, gpus=2)
        kubernetes.add_pod(f"kueue-{node}", node, labels={"kueue.x-k8s.io/pod-group-name": "group"}, gpus=1)
    kubernetes.add_pod("torch-done", "c", owner=torch, phase="Succeeded")
    kubernetes.add_pod("notebook", "a", gpus=1, restart="Always")
    replicas = create_controller(
        kubernetes, "ReplicaSet", "dns-5d", create_controller(kubernetes, "Deployment", "dns")
    )
    kubernetes.add_pod("dns-5d-1", "a", owner=replicas, gpus=0, restart="Always")
    observed = await backend.list_workloads(await backend.refresh("a"))
    assert [(item.kind, item.name, item.gpus, item.nodes, item.batch) for item in observed] == [
        ("TrainJob", "default/llm", 32, 4, True),
        ("RayJob", "default/tune", 7, 2, True),
        ("PyTorchJob", "default/torch", 6, 2, True),
        ("VolcanoJob", "default/vc", 4, 2, True),
        ("PodGroup", "default/group", 2, 2, True),
        ("Pod", "default/notebook", 1, 1, False),
        ("Deployment", "default/dns", 0, 1, False),
    ]


async def test_a_kueue_pod_group_is_named_by_its_annotation_first(kubernetes, backend):
    kubernetes.add_node("a")
    key = "kueue.x-k8s.io/pod-group-name"
    kubernetes.add_pod("pretrain-0", "a", annotations={key: "pretrain"}, labels={key: "other"})
    kubernetes.add_pod("pretrain-1", "b", annotations={key: "pretrain"})
    (workload,) = await backend.list_workloads(await backend.refresh("a"))
    assert str(workload) == "PodGroup default/pretrain (16 GPUs on 2 nodes)"


async def test_a_slinky_worker_is_one_slurm_node_that_holds_gpus_until_it_is_drained(kubernetes, backend):
    node_set = create_owner(kubernetes, "slinky.slurm.net/v1beta1", "NodeSet", "workers")
    for index, node_name in enumerate("ab"):
        kubernetes.add_node(node_name)
        labels = {"nodeset.slinky.slurm.net/pod-hostname": f"slinky-{index}"}
        kubernetes.add_pod(f"worker-{index}", node_name, owner=node_set, labels=labels, restart="Always")
    await async_wait_until(lambda: backend.fleet.find_candidates("slinky-1") == ["b"])

    async def get_workload(*states):
        conditions = [{"type": f"SlurmNodeState{state}", "status": "True"} for state in states]
        kubernetes.patch_object(
            "/api/v1/namespaces/default/pods/worker-0/status", {"status": {"conditions": conditions}}
        )
        (workload,) = await backend.list_workloads(await backend.refresh("a"))
        return str(workload), workload.batch

    assert await get_workload("Drain", "Allocated") == (
        "SlurmNode default/slinky-0 (8 GPUs on 1 node)",
        False,
    )
    assert await get_workload("Drain", "Idle") == ("SlurmNode default/slinky-0 (0 GPUs on 1 node)", False)


async def test_leader_pod_workload_includes_gpus_of_owned_pods(kubernetes, backend):
    """Examples are a Spark driver and the leader of a LeaderWorkerSet group."""
    kubernetes.add_node("a")
    kubernetes.add_node("b")
    driver = kubernetes.add_pod("driver", "a", gpus=0)
    for node in "bc":
        kubernetes.add_pod(f"executor-{node}", node, owner=driver)
    for node in "ab":
        (observed,) = await backend.list_workloads(await backend.refresh(node))
        assert (observed.name, observed.gpus) == ("default/driver", 16)


async def test_eviction_leaves_daemons_and_names_what_blocks_it(kubernetes, backend, monkeypatch):
    kubernetes.add_node("a")
    kubernetes.add_pod("daemon", "a", owner=create_controller(kubernetes, "DaemonSet", "plugin"))
    kubernetes.add_pod("mirror", "a", annotations={"kubernetes.io/config.mirror": "x"})
    kubernetes.add_pod("finished", "a", phase="Succeeded")
    kubernetes.add_pod("guarded", "a", labels={"guard": "1"})
    kubernetes.add_pod("twice-guarded", "a", labels={"guard": "1", "also": "1"})
    kubernetes.add_pod("sticky", "a", finalizers=["example.com/keep"])
    kubernetes.add_job("train", ["a", "b"])
    kubernetes.add_disruption_budget("keep-training", {"guard": "1"})
    kubernetes.add_disruption_budget("second", {"also": "1"})
    node = await cordon_node(backend)
    guarded, twice = await backend.evict(node)
    assert "default/guarded" in guarded
    assert "keep-training" in guarded
    assert "more than one PodDisruptionBudget" in twice
    assert kubernetes.list_terminating() == {"sticky", "train-0"}
    assert len(await backend.list_workloads(node)) == 4
    monkeypatch.setattr(pods, "STUCK_AFTER_SECONDS", -60)
    stuck = [item for item in await backend.evict(node) if "stuck terminating" in item]
    assert [item.partition("waits for ")[2] for item in stuck] == [
        "finalizer example.com/keep",
        "its kubelet",
    ]


async def test_recreated_pod_on_another_node_is_not_evicted(kubernetes, backend):
    kubernetes.add_pod("rank-0", "a")
    (stale,) = await pods.list_pods_to_drain(backend.client, "a")
    kubernetes.delete("/api/v1/namespaces/default/pods/rank-0")
    kubernetes.add_pod("rank-0", "b")
    assert await pods.evict_pod(backend.client, stale) is None
    assert kubernetes.list_terminating() == set()


async def test_optional_permissions_can_be_left_out(kubernetes, connect_backend):
    kubernetes.add_node("a")
    kubernetes.add_job("train", ["a", "b"])
    rules = [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
    ]
    backend = await connect_backend(
        kubernetes={"kubeconfig": str(kubernetes.create_service_account("b", rules=rules))}
    )
    node = await cordon_node(backend)
    assert [str(workload) for workload in await backend.list_workloads(node)] == [
        "Job default/train (16 GPUs on 2 nodes)"
    ]
    (rejection,) = await backend.evict(node)
    assert "pods/eviction" in rejection
    with pytest.raises(PermanentError, match="events"):
        await backend.record_event(node, "Cordoned", "too hot")
    assert backend.fleet.synced
