"""Kubernetes objects as the kubelet, the GPU Operator and the job controllers write them."""

import hashlib
import time

from tests.support.webhooks import to_rfc3339

_CPU_FLAGS = (
    "ADX AESNI AMXBF16 AMXINT8 AMXTILE AVX AVX2 AVX512BF16 AVX512BITALG AVX512BW AVX512CD AVX512DQ AVX512F "
    "AVX512FP16 AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VL AVX512VNNI AVX512VPOPCNTDQ AVXVNNI CLDEMOTE "
    "CMPXCHG8 FMA3 FSRM FXSR GFNI IBPB LAHF MD_CLEAR MOVBE MOVDIR64B MOVDIRI OSXSAVE SHA STIBP VAES XSAVE"
)
_DISCOVERED = {f"feature.node.kubernetes.io/cpu-cpuid.{flag}": "true" for flag in _CPU_FLAGS.split()}
_OPERANDS = ("container-toolkit", "dcgm", "dcgm-exporter", "device-plugin", "driver", "mig-manager")
_GPU_LABELS = {
    "nvidia.com/gpu.present": "true",
    "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
    "nvidia.com/gpu.family": "hopper",
    "nvidia.com/gpu.memory": "81559",
    "nvidia.com/gpu.replicas": "1",
    "nvidia.com/cuda.driver-version.full": "570.124.06",
    "nvidia.com/mig.strategy": "single",
    "nvidia.com/gpu-driver-upgrade-state": "upgrade-done",
} | {f"nvidia.com/gpu.deploy.{operand}": "true" for operand in _OPERANDS}


def _compute_digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


_IMAGES = [
    {
        "names": [
            f"images.example/ml/image-{n}@sha256:{_compute_digest(str(n))}",
            f"images.example/ml/image-{n}:v1",
        ],
        "sizeBytes": 10**9 + n,
    }
    for n in range(25)
]


def build_conditions(ready=True, *, age_seconds=0):
    now = to_rfc3339(int(time.time()) - age_seconds)
    states = dict.fromkeys(("MemoryPressure", "DiskPressure", "PIDPressure"), "False")
    states["Ready"] = "True" if ready else "Unknown"
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    return [
        {"type": kind, "status": status, "reason": f"Kubelet{kind}", "message": "posted by kubelet"} | times
        for kind, status in states.items()
    ]


def build_node(name, *, gpus=8, ready=True, labels=(), annotations=(), address=None, resources=None, **spec):
    """About 12 kB as JSON, like a real GPU node. `gpus=0` is a CPU node; a label of None is left out."""
    address = address or "10." + ".".join(str(byte) for byte in bytes.fromhex(_compute_digest(name)[:6]))
    if resources is None:
        resources = {"nvidia.com/gpu": str(gpus)} if gpus else {}
    capacity = {"cpu": "192", "memory": "2113442372Ki", "ephemeral-storage": "3Ti", "pods": "110"} | resources
    host_labels = {
        "kubernetes.io/hostname": name[:63],
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
    }
    gpu_labels = _GPU_LABELS | {"nvidia.com/gpu.count": str(gpus)} if gpus else {}
    labels = host_labels | _DISCOVERED | gpu_labels | dict(labels)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {key: value for key, value in labels.items() if value is not None},
            "annotations": {"node.alpha.kubernetes.io/ttl": "0"} | dict(annotations),
        },
        "spec": spec,
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": build_conditions(
                ready, age_seconds=3 * 86400
            ),  # a recent transition looks like a boot
            "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
            "nodeInfo": {
                "machineID": _compute_digest(name)[:32],
                "bootID": _compute_digest(f"{name} boot")[:32],
                "kubeletVersion": "v1.34.3",
                "architecture": "amd64",
            },
            "images": _IMAGES,
        },
    }


def build_owner_references(owner):
    """Owner references to an object that the API server has returned."""
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True} | identity]


def build_pod_template(*, gpus=8, labels=(), restart="Never", **spec):
    """A training pod, with the `emptyDir` that such pods use for shared memory."""
    container = {
        "name": "main",
        "image": "images.example/ml/train:v1",
        "resources": {"limits": {"nvidia.com/gpu": str(gpus)} if gpus else {}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    shared_memory = {"name": "shm", "emptyDir": {"medium": "Memory"}}
    return {
        "metadata": {"labels": dict(labels)},
        "spec": {"containers": [container], "volumes": [shared_memory], "restartPolicy": restart} | spec,
    }


def build_pod(name, node, *, namespace="default", owner=None, annotations=(), finalizers=(), **template):
    body = build_pod_template(nodeName=node, **template)
    body["metadata"] |= {
        "name": name,
        "namespace": namespace,
        "annotations": dict(annotations),
        "finalizers": list(finalizers),
        "ownerReferences": build_owner_references(owner) if owner else [],
    }
    return {"apiVersion": "v1", "kind": "Pod"} | body


def build_job(name, *, namespace="default", owner=None, labels=(), gpus=8, pods=1):
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels)}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata | {"ownerReferences": build_owner_references(owner) if owner else []},
        "spec": {"parallelism": pods, "completions": pods, "template": build_pod_template(gpus=gpus)},
    }


def build_crd(api_version, kind):
    """Accepts any content, with a status subresource."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"subresources": {"status": {}}}],
        },
    }
