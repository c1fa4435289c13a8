"""GPUs under Dynamic Resource Allocation, on a real API server."""

from tests.support.waiting import async_wait_until

API_VERSION = "resource.k8s.io/v1"
DRIVER = "gpu.nvidia.com"


def add_slice(kubernetes, name, node_name, attributes_by_device, driver=DRIVER, generation=1):
    devices = [
        {"name": device, "attributes": {key: {"string": value} for key, value in attributes.items()}}
        for device, attributes in attributes_by_device.items()
    ]
    pool = {"name": node_name, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node_name, "pool": pool, "devices": devices}
    manifest = {"apiVersion": API_VERSION, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}
    return kubernetes.create(manifest)


def build_gpus(gpu_count):
    return {f"gpu-{index}": {"type": "gpu", "uuid": f"GPU-{index}"} for index in range(gpu_count)}


def add_claim(kubernetes, name, device_class, count, status=None):
    request = {"name": "devices", "exactly": {"deviceClassName": device_class, "count": count}}
    manifest = {"apiVersion": API_VERSION, "kind": "ResourceClaim", "metadata": {"name": name}}
    kubernetes.create(manifest | {"spec": {"devices": {"requests": [request]}}}, status)


def add_server(kubernetes, name, **reference):
    kubernetes.add_pod(name, "a", gpus=0, restart="Always", resourceClaims=[{"name": "devices"} | reference])


def get_counts(backend, name):
    return backend.fleet.nodes[name].gpus, backend.fleet.nodes[name].allocatable_gpus


async def test_slices_give_the_physical_count(kubernetes, connect_backend):
    for name in ("a", "cpu"):
        kubernetes.add_node(name, gpus=0)
    instances = {f"mig-{index}": {"type": "mig", "parentUUID": f"GPU-{index % 4}"} for index in range(12)}
    add_slice(kubernetes, "a-gpus", "a", build_gpus(2) | instances)
    add_slice(kubernetes, "channels", "cpu", {"channel-0": {"type": "channel"}}, "compute-domain.nvidia.com")
    backend = await connect_backend(kubernetes=kubernetes.config)
    assert (get_counts(backend, "a"), backend.fleet.eligible) == ((4, 4), {"a"})
    assert backend.fleet.nodes["a"].planned_work == ""

    add_slice(kubernetes, "a-gpus-2", "a", build_gpus(3), generation=2)
    await async_wait_until(lambda: get_counts(backend, "a") == (4, 3))
    for name in ("a-gpus", "a-gpus-2"):
        kubernetes.delete(f"/apis/{API_VERSION}/resourceslices/{name}")
    await async_wait_until(lambda: get_counts(backend, "a") == (4, 0))


async def test_a_drain_counts_the_gpus_of_claims(kubernetes, connect_backend):
    kubernetes.add_node("a")
    results = [{"request": "devices", "driver": DRIVER, "pool": "a", "device": f"gpu-{n}"} for n in range(2)]
    add_claim(kubernetes, "requested", DRIVER, 4)
    add_claim(kubernetes, "generated", "site-class", 2, {"allocation": {"devices": {"results": results}}})
    add_claim(kubernetes, "channel", "compute-domain-default-channel.nvidia.com", 1)
    add_server(kubernetes, "inference", resourceClaimName="requested")
    add_server(kubernetes, "templated", resourceClaimTemplateName="template")
    add_server(kubernetes, "network", resourceClaimName="channel")
    status = {"resourceClaimStatuses": [{"name": "devices", "resourceClaimName": "generated"}]}
    kubernetes.patch_object("/api/v1/namespaces/default/pods/templated/status", {"status": status})
    backend = await connect_backend(kubernetes=kubernetes.config)
    workloads = await backend.list_workloads(backend.fleet.nodes["a"])
    assert {workload.name: workload.gpus for workload in workloads} == {
        "default/inference": 4,
        "default/templated": 2,
        "default/network": 0,
    }


async def test_without_permission_no_gpu_is_missing_and_a_claim_counts_as_one(kubernetes, connect_backend):
    kubernetes.add_node("a", resources={})
    add_server(kubernetes, "inference", resourceClaimName="unreadable")
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "watch"]}]
    kubeconfig = kubernetes.create_service_account("no-dra", rules=rules)
    backend = await connect_backend(kubernetes={"kubeconfig": str(kubeconfig)})
    assert get_counts(backend, "a") == (8, 8)
    assert [workload.gpus for workload in await backend.list_workloads(backend.fleet.nodes["a"])] == [1]
