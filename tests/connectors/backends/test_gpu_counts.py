"""Physical GPU counts, and what a node keeps when its GPUs or labels vanish."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnwarden.connectors.kubernetes.gpus import count_gpus, count_schedulable_units
from burnwarden.domain.nodes.fleet import Fleet, GpuCountSource, Node, NodeHistory

GPU, SHARED, AMD = "nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu"
COUNT, PRODUCT, REPLICAS = f"{GPU}.count", f"{GPU}.product", f"{GPU}.replicas"
STATED, KARPENTER = "burnwarden/gpus", "karpenter.k8s.aws/instance-gpu-count"
GKE_MODEL = "cloud.google.com/gke-accelerator"
GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"

# From NVIDIA's mig-parted configuration: the product, the profile and its instances per GPU.
MIG_LAYOUTS = [
    ("NVIDIA-A100-SXM4-40GB", "1g.5gb", 7),
    ("NVIDIA-A100-SXM4-40GB", "1g.10gb", 4),
    ("NVIDIA-A100-80GB-PCIe", "1g.10gb", 7),
    ("NVIDIA-A30", "1g.6gb", 4),
    ("NVIDIA-H100-PCIe", "1g.20gb", 4),
    ("NVIDIA-H100-80GB-HBM3", "2g.20gb", 3),
    ("NVIDIA-H200", "1g.18gb", 7),
    ("NVIDIA-H200", "1g.35gb", 4),
    ("NVIDIA-H200", "3g.71gb", 2),
    ("NVIDIA-H200", "4g.71gb", 1),
    ("NVIDIA-B200", "1g.45gb", 4),
    ("NVIDIA-GB200", "1g.47gb", 4),
    ("NVIDIA-GB200", "3g.93gb", 2),
    ("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", "1g.24gb", 4),
    ("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", "2g.48gb", 2),
]


def build_node(labels, offered, usable=None, resource=GPU):
    capacity, allocatable = {resource: str(offered)}, {resource: str(offered if usable is None else usable)}
    gpu_count = count_gpus(labels, capacity, allocatable, (GPU, AMD))
    return Node(
        "a",
        gpus=gpu_count.total,
        allocatable_gpus=gpu_count.allocatable,
        gpu_count_source=gpu_count.source,
        gpu_units=count_schedulable_units(capacity, (GPU, AMD)),
        labels=labels,
    )


def build_mig_labels(layout, gpu_count, replicas=1):
    product, profile, instances = layout
    return {
        PRODUCT: f"{product}-MIG-{profile}{'-SHARED' if replicas > 1 else ''}",
        COUNT: str(gpu_count * instances),
        REPLICAS: str(replicas),
    }


def get_counts(node):
    return node.gpus, node.allocatable_gpus


@pytest.mark.parametrize(
    ("labels", "resource", "offered", "usable", "expected"),
    [
        ({}, "cpu", 8, 8, (0, 0)),
        ({}, GPU, 8, 7, (8, 7)),
        ({}, AMD, 8, 8, (8, 8)),
        ({COUNT: "8"}, GPU, 0, 0, (8, 0)),
        ({COUNT: "7"}, GPU, 8, 7, (8, 7)),
        ({f"{GPU}.present": "true"}, "cpu", 8, 8, (1, 0)),
        ({COUNT: "8", REPLICAS: "4"}, GPU, 32, 28, (8, 7)),
        ({COUNT: "8", REPLICAS: "125"}, SHARED, "1k", "1k", (8, 8)),
        ({COUNT: "8"}, GPU, 80, 70, (8, 7)),
        ({COUNT: "8"}, "nvidia.com/mig-1g.10gb", 14, 14, (8, 8)),
        ({COUNT: "16", PRODUCT: "NVIDIA-H100-PCIe-MIG-1g.20gb", STATED: "4"}, GPU, 16, 16, (4, 4)),
        ({COUNT: "16", PRODUCT: "NVIDIA-Z1-MIG-1g.20gb", STATED: "4"}, GPU, 16, 12, (4, 3)),
        ({STATED: "8"}, GPU, 7, 7, (8, 7)),
        ({GKE_MODEL: "nvidia-l4", GKE_CLIENTS: "4"}, GPU, 8, 8, (2, 2)),
        ({GKE_MODEL: "nvidia-tesla-a100", GKE_PARTITION: "1g.5gb"}, GPU, 14, 14, (2, 2)),
        ({GKE_MODEL: "nvidia-h200-141gb", GKE_PARTITION: "1g.35gb", GKE_CLIENTS: "2"}, GPU, 64, 56, (8, 7)),
        ({KARPENTER: "8"}, SHARED, 128, 128, (8, 8)),
        ({KARPENTER: "8"}, GPU, 7, 7, (8, 7)),
        ({"amd.com/compute-memory-partition": "cpx_nps4"}, AMD, 64, 64, (8, 8)),
    ],
)
def test_physical_gpus_are_counted(labels, resource, offered, usable, expected):
    assert get_counts(build_node(labels, offered, usable, resource)) == expected


@pytest.mark.parametrize("layout", MIG_LAYOUTS, ids=str)
@pytest.mark.parametrize("replicas", [1, 3])
def test_mig_instances_are_counted_by_model(layout, replicas):
    labels, units_per_gpu = build_mig_labels(layout, 8, replicas), layout[2] * replicas
    assert get_counts(build_node(labels, 8 * units_per_gpu)) == (8, 8)
    assert get_counts(build_node(labels, 8 * units_per_gpu, 7 * units_per_gpu)) == (8, 7)


@pytest.mark.parametrize(
    ("labels", "resource", "offered"),
    [
        ({}, SHARED, 128),
        ({}, SHARED, 16),
        ({}, GPU, 56),
        ({}, AMD, 64),
        ({}, "amd.com/cpx_nps4", 64),
        ({}, "nvidia.com/mig-1g.10gb", 56),
        ({COUNT: "32", PRODUCT: "NVIDIA-Z1-MIG-1g.50gb"}, GPU, 32),
        ({COUNT: "8", PRODUCT: "NVIDIA-H200-MIG-1g.18gb.me"}, GPU, 8),
        ({COUNT: "8", PRODUCT: "NVIDIA-H200-MIG-3g.71gb", "nvidia.com/mig.config": "custom"}, GPU, 8),
    ],
)
def test_an_unknown_count_of_8_gpus_is_a_lower_bound_with_none_missing(labels, resource, offered):
    node = build_node(labels, offered, resource=resource)
    assert node.gpu_count_source is GpuCountSource.LOWER_BOUND
    assert 1 <= node.gpus == node.allocatable_gpus <= 8
    # An earlier count that equals the number of units may have counted shares, so it is not restored.
    expected_count = node.gpus if offered == 8 else 8
    assert get_counts(Fleet([build_node({}, 8)]).put(node)) == (expected_count, expected_count)


@given(
    gpu_count=st.integers(1, 8),
    configurations=st.lists(
        st.tuples(st.sampled_from(MIG_LAYOUTS), st.integers(1, 4)), min_size=2, max_size=4
    ),
    labels_change_first=st.booleans(),
)
def test_reconfigurations_leave_no_wrong_count(gpu_count, configurations, labels_change_first):
    labels, offered = {COUNT: str(gpu_count)}, gpu_count
    fleet = Fleet([build_node(labels, offered)])
    for layout, replicas in configurations:
        new_labels, new_offered = (
            build_mig_labels(layout, gpu_count, replicas),
            gpu_count * layout[2] * replicas,
        )
        fleet.put(build_node(new_labels, offered) if labels_change_first else build_node(labels, new_offered))
        labels, offered = new_labels, new_offered
        assert get_counts(fleet.put(build_node(labels, offered))) == (gpu_count, gpu_count)


@pytest.mark.parametrize(
    ("stored_count", "node", "expected"),
    [
        (8, build_node({GKE_CLIENTS: "4"}, 8), (2, 2)),
        (128, build_node({KARPENTER: "8"}, 128, resource=SHARED), (8, 8)),
        (56, build_node({COUNT: "8"}, 8), (8, 8)),
        (8, build_node({STATED: "4"}, 4), (4, 4)),
        (8, build_node({COUNT: "4"}, 4), (8, 4)),
        (8, build_node({COUNT: "4"}, 8, 4), (8, 2)),
        (8, build_node(build_mig_labels(MIG_LAYOUTS[0], 7), 49), (8, 7)),
        (8, build_node({}, 0), (8, 0)),
    ],
)
def test_a_stored_count_is_kept_unless_it_counted_shares(stored_count, node, expected):
    fleet = Fleet()
    fleet.restore_history({"a": NodeHistory(stored_count)}, PRODUCT)
    assert get_counts(fleet.put(node)) == expected


def test_a_node_keeps_its_last_pool_until_it_gets_another():
    fleet = Fleet()
    fleet.restore_history({"a": NodeHistory(8, "stored")}, PRODUCT)
    pools = [fleet.put(build_node(labels, 8)).labels[PRODUCT] for labels in ({}, {PRODUCT: "new"}, {})]
    assert pools == ["stored", "new", "new"]
    assert fleet.put(Node("a", uid="replacement", gpus=8)).labels == {}


def build_reported_fleet(node, reported_count):
    fleet = Fleet([node])
    fleet.record_reported_gpus(node.name, reported_count)
    return fleet


@given(gpu_count=st.integers(1, 8), replica_counts=st.lists(st.integers(1, 10), min_size=1, max_size=4))
def test_unlabelled_shares_are_counted_by_the_exporter_through_any_reconfiguration(gpu_count, replica_counts):
    fleet = build_reported_fleet(build_node({}, gpu_count * replica_counts[0]), gpu_count)
    assert get_counts(fleet.nodes["a"]) == (gpu_count, gpu_count)
    for replicas in replica_counts:
        assert get_counts(fleet.put(build_node({}, gpu_count * replicas))) == (gpu_count, gpu_count)


@pytest.mark.parametrize(
    ("units", "gpu_count", "offered", "usable", "expected"),
    [
        (8, 2, 8, 4, (2, 1)),
        (8, 2, 0, 0, (2, 0)),
        (8, 8, 8, 4, (8, 4)),
        (8, 8, 4, 4, (8, 4)),
        (8, 8, 7, 7, (8, 7)),
    ],
)
def test_a_lost_gpu_is_missing_whatever_the_exporter_reports_later(
    units, gpu_count, offered, usable, expected
):
    fleet = build_reported_fleet(build_node({}, units), gpu_count)
    fleet.put(build_node({}, offered, usable))
    fleet.record_reported_gpus("a", gpu_count // 2)
    assert get_counts(fleet.nodes["a"]) == expected


@pytest.mark.parametrize(
    ("node", "reported_count", "expected"),
    [
        (build_node({}, 8), 7, (8, 8)),
        (build_node({}, 8, 4), 4, (8, 4)),
        (build_node({COUNT: "8"}, 8), 4, (8, 8)),
        (build_node({}, 4), 8, (4, 4)),
    ],
    ids=["not a divisor", "unhealthy devices", "labelled", "a larger machine had this name"],
)
def test_a_report_that_sharing_cannot_explain_is_ignored(node, reported_count, expected):
    assert get_counts(build_reported_fleet(node, reported_count).nodes["a"]) == expected


@pytest.mark.parametrize(("offered", "expected"), [(2, (8, 8)), (7, (8, 7)), (0, (8, 0))])
def test_without_a_report_fewer_shares_are_not_missing_gpus(offered, expected):
    assert get_counts(Fleet([build_node({}, 8)]).put(build_node({}, offered))) == expected
