"""GPUs under Dynamic Resource Allocation: a node's ResourceSlices, and a pod's ResourceClaims."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import aclosing

from msgspec import Struct, field

from burnwarden.connectors.kubernetes.client import Client, RequestRejectedError, WatchChanged, WatchListed
from burnwarden.connectors.kubernetes.gpus import GpuCount
from burnwarden.connectors.kubernetes.objects import ApiStruct, Metadata
from burnwarden.domain.nodes.fleet import GpuCountSource

_API_PATH = "/apis/resource.k8s.io/v1"
# Other drivers, such as `compute-domain.nvidia.com`, publish no GPUs.
_GPU_DRIVERS = ("gpu.nvidia.com", "gpu.amd.com")
_GPU_DEVICE_CLASSES = (*_GPU_DRIVERS, "mig.nvidia.com")
_WHOLE_GPU_TYPES = ("gpu", "amdgpu")


class _Attribute(ApiStruct, frozen=True):
    string: str = ""


class _Taint(ApiStruct, frozen=True):
    effect: str = ""


class _Device(ApiStruct, frozen=True):
    name: str
    attributes: Mapping[str, _Attribute] = {}
    taints: tuple[_Taint, ...] = ()


class _Pool(ApiStruct, frozen=True):
    name: str = ""
    generation: int = 0


class _SliceSpec(ApiStruct, frozen=True):
    driver: str
    node_name: str = ""
    pool: _Pool = _Pool()
    devices: tuple[_Device, ...] = ()


class _SliceObject(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _SliceSpec


class _Slice(Struct, frozen=True, gc=False):
    """GPU ids are empty for a partition whose physical GPU is unknown."""

    name: str
    node_name: str
    pool: _Pool
    gpu_ids: frozenset[str]
    tainted_gpu_ids: frozenset[str]


class DeviceCache:
    """A watched copy of the GPU drivers' ResourceSlices."""

    def __init__(self, client: Client, on_change: Callable[[str], None]) -> None:
        self._client = client
        self._on_change = on_change
        self._slices_by_node: dict[str, dict[str, _Slice]] = {}
        self.is_loaded = False  # stays false if the API is missing or forbidden
        self.first_attempt_done = asyncio.Event()

    def count_gpus(self, node_name: str) -> GpuCount | None:
        """None if the node publishes no GPU."""
        if not (slices := self._slices_by_node.get(node_name, {}).values()):
            return None
        generations: dict[str, int] = defaultdict(int)
        for pool_slice in slices:
            generations[pool_slice.pool.name] = max(
                generations[pool_slice.pool.name], pool_slice.pool.generation
            )
        current = [
            pool_slice
            for pool_slice in slices
            if pool_slice.pool.generation == generations[pool_slice.pool.name]
        ]
        gpu_ids = frozenset[str]().union(*(pool_slice.gpu_ids for pool_slice in current))
        usable_ids = gpu_ids.difference(*(pool_slice.tainted_gpu_ids for pool_slice in current))
        source = GpuCountSource.LOWER_BOUND if "" in gpu_ids else GpuCountSource.COUNTED
        return GpuCount(len(gpu_ids), len(usable_ids), source) if gpu_ids else None

    async def watch_slices(self) -> None:
        """While the watch is disconnected, the cache keeps the last known slices."""
        path = f"{_API_PATH}/resourceslices"
        async with aclosing(self._client.watch(path, _SliceObject, _summarize_slice)) as changes:
            async for change in changes:
                if isinstance(change, WatchChanged):
                    self._apply_change(change.item, is_deleted=change.deleted)
                elif isinstance(change, WatchListed):
                    self._replace_slices(change.items)
                self.first_attempt_done.set()

    def _apply_change(self, resource_slice: _Slice, *, is_deleted: bool) -> None:
        slices = self._slices_by_node.pop(resource_slice.node_name, {})
        slices.pop(resource_slice.name, None)
        if resource_slice.gpu_ids and not is_deleted:
            slices[resource_slice.name] = resource_slice
        if slices:
            self._slices_by_node[resource_slice.node_name] = slices
        self._on_change(resource_slice.node_name)

    def _replace_slices(self, slices: Collection[_Slice]) -> None:
        node_names = set(self._slices_by_node)
        self._slices_by_node, self.is_loaded = {}, True
        for resource_slice in slices:
            if resource_slice.gpu_ids:
                self._slices_by_node.setdefault(resource_slice.node_name, {})[resource_slice.name] = (
                    resource_slice
                )
        for node_name in node_names | self._slices_by_node.keys():
            self._on_change(node_name)


def _summarize_slice(resource_slice: _SliceObject) -> _Slice:
    spec = resource_slice.spec
    gpu_ids, tainted_gpu_ids = set(), set()
    for device in spec.devices if spec.driver in _GPU_DRIVERS else ():
        attributes = {key.rpartition("/")[2]: value.string for key, value in device.attributes.items()}
        if (device_type := attributes.get("type", "gpu")) == "vfio":  # a second entry for the same GPU
            continue
        is_whole = device_type in _WHOLE_GPU_TYPES
        gpu_id = (attributes.get("uuid") or device.name) if is_whole else attributes.get("parentUUID", "")
        gpu_ids.add(gpu_id)
        if any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints):
            tainted_gpu_ids.add(gpu_id)
    name = resource_slice.metadata.name
    return _Slice(name, spec.node_name, spec.pool, frozenset(gpu_ids), frozenset(tainted_gpu_ids))


class _Selection(ApiStruct, frozen=True):
    device_class_name: str = ""
    count: int = 1


class _Request(ApiStruct, frozen=True):
    exactly: _Selection | None = None
    first_available: tuple[_Selection, ...] = ()


class _Result(ApiStruct, frozen=True):
    driver: str


class _Devices(ApiStruct, frozen=True):
    requests: tuple[_Request, ...] = ()
    results: tuple[_Result, ...] = ()


class _DeviceHolder(ApiStruct, frozen=True):
    devices: _Devices = _Devices()


class _ClaimStatus(ApiStruct, frozen=True):
    allocation: _DeviceHolder | None = None


class _Claim(ApiStruct, frozen=True):
    metadata: Metadata
    spec: _DeviceHolder = _DeviceHolder()
    status: _ClaimStatus = field(default_factory=_ClaimStatus)


async def list_claimed_gpus(client: Client, namespace: str) -> dict[str, int]:
    """The GPU count of each ResourceClaim in `namespace`, by name. Empty if they cannot be listed."""
    try:
        claims = await client.list(f"{_API_PATH}/namespaces/{namespace}/resourceclaims", _Claim, _count_claim)
    except RequestRejectedError:
        return {}
    return dict(claims.items)


def _count_claim(claim: _Claim) -> tuple[str, int]:
    if allocation := claim.status.allocation:
        return claim.metadata.name, sum(entry.driver in _GPU_DRIVERS for entry in allocation.devices.results)
    selections = (
        request.exactly or next(iter(request.first_available), _Selection())
        for request in claim.spec.devices.requests
    )
    gpu_count = sum(entry.count for entry in selections if entry.device_class_name in _GPU_DEVICE_CLASSES)
    return claim.metadata.name, gpu_count
