"""The cached nodes of the cluster, and the lookup of a node by the value of an alert label."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum, auto

from msgspec import Struct, structs

STATED_GPUS_LABEL = "burnwarden/gpus"
MAX_GPUS_PER_NODE = 16  # a higher count that no label confirms is a count of shares


class GpuCountSource(Enum):
    STATED = auto()  # by an operator, with `STATED_GPUS_LABEL`
    COUNTED = auto()
    CAPACITY = auto()  # no label confirms the count, so it may be a count of shares
    LOWER_BOUND = auto()  # the count is unknown, and `allocatable_gpus / gpus` is the healthy share


_UNCERTAIN_SOURCES = (GpuCountSource.CAPACITY, GpuCountSource.LOWER_BOUND)


class Node(Struct, frozen=True, gc=False):
    name: str
    uid: str = ""  # changes when the node is replaced under the same name
    version: str = ""  # the cluster rejects a write if the node's version has changed
    gpus: int = 0  # physical GPUs
    allocatable_gpus: int = 0
    ready: bool = True
    cordoned: bool = False
    owner: int | None = None  # the incident that owns the cordon, if its marks prove that
    marked: bool = False  # has Burnwarden's labels or annotations, even stale ones
    cordoned_by: str = ""
    reason: str = ""
    control_plane: bool = False
    planned_work: str = ""  # describes the transition that explains an outage of the node
    labels: Mapping[str, str] = {}
    addresses: tuple[str, ...] = ()  # IP addresses and host names
    machine_id: str = ""  # identifies the machine across re-registrations; empty if unknown
    boot_id: str = ""  # changes with every boot; empty if unknown
    booted_at: float | None = None  # time of the latest evidence of a boot or a driver restart
    uncordoned_by_controller: str = ""  # the known controller that made the node schedulable, if any
    gpu_count_source: GpuCountSource = GpuCountSource.COUNTED
    gpu_units: int = 0  # what the scheduler counts: GPUs, MIG instances or time slices
    power_saving: bool = False  # the scheduler has powered it down, and powers it up on demand

    @property
    def eligible(self) -> bool:
        return self.gpus > 0 and not self.control_plane

    @property
    def out(self) -> bool:
        return self.cordoned or not (self.ready or self.power_saving)

    @property
    def boot_time(self) -> float | None:
        """Set if `boot_id` is the boot time, as on Slurm. It varies by a second between reports of a boot."""
        return self.booted_at if self.booted_at is not None and self.boot_id == str(self.booted_at) else None

    def describe_external_cordon(self) -> str:
        return f"{self.cordoned_by or 'someone else'} has it cordoned"


class NodeHistory(Struct, frozen=True, gc=False):
    """The values that are restored when a node stops reporting its GPUs or its pool label."""

    gpus: int = 0
    pool: str = ""
    reported_gpus: int = 0  # the most GPUs that its exporter has reported; 0 if that was never needed


class Workload(Struct, frozen=True, forbid_unknown_fields=True):
    """A top-level job that runs on a node, with its total size."""

    kind: str
    name: str  # namespace/name, or Slurm's job id
    gpus: int  # across all of its nodes
    nodes: int = 1
    started_at: float | None = None
    batch: bool = True  # ends by itself, unlike a Deployment, so it can be waited for

    @property
    def job_id(self) -> str:
        """`name` without the description that follows a Slurm job ID."""
        return self.name.partition(" ")[0]

    def __str__(self) -> str:
        return f"{self.kind} {self.name} ({self.gpus} GPUs on {self.nodes} node{'s' * (self.nodes != 1)})"


class Fleet:
    """The node cache. Only a backend modifies it."""

    def __init__(self, nodes: Iterable[Node] = (), *, synced: bool = False) -> None:
        self.synced = synced  # false while the watch is broken: guards then admit nothing
        self.loaded = synced  # true after the first sync, when node names can be resolved
        self.revision = 0  # incremented by every change of a node
        self.nodes: dict[str, Node] = {}
        self.eligible: set[str] = set()
        self.out: set[str] = set()  # eligible nodes that are cordoned or not ready
        self.pods: dict[str, set[str]] = {}  # exporter pod name or address -> nodes
        self._history_by_uid: dict[str, NodeHistory] = {}
        self._uncertain_nodes: dict[str, Node] = {}  # as the backend stored them, if their count is unknown
        self._pool_label = ""
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._names_by_machine_id: dict[str, set[str]] = defaultdict(set)
        self._eligible_by_label: dict[str, dict[str, set[str]]] = {}  # by label name and value
        for node in nodes:
            self.put(node)

    def mark_synced(self, synced: bool) -> None:
        self.synced = synced
        self.loaded |= synced

    def put(self, node: Node) -> Node:
        """Store a node. It keeps its highest GPU count and its last pool, even if it loses them."""
        uid = node.uid or node.name
        history = self._history_by_uid.get(uid, NodeHistory())
        backend_node, node = node, _correct_gpu_count(node, history)
        if history.pool and self._pool_label not in node.labels:
            node = structs.replace(node, labels={**node.labels, self._pool_label: history.pool})
        self.remove(node.name)
        self.revision += 1
        pool = node.labels.get(self._pool_label, "")
        self._history_by_uid[uid] = NodeHistory(node.gpus, pool, history.reported_gpus)
        if node.gpu_count_source in _UNCERTAIN_SOURCES:
            self._uncertain_nodes[node.name] = backend_node
        self.nodes[node.name] = node
        if node.machine_id:
            self._names_by_machine_id[node.machine_id].add(node.name)
        for alias in _list_aliases(node):
            self._aliases[alias].add(node.name)
        if node.eligible:
            self.eligible.add(node.name)
            for label, names_by_value in self._eligible_by_label.items():
                names_by_value[node.labels.get(label, "")].add(node.name)
            if node.out:
                self.out.add(node.name)
        return node

    def remove(self, name: str) -> None:
        if (node := self.nodes.pop(name, None)) is None:
            return
        self.revision += 1
        self.eligible.discard(name)
        self._uncertain_nodes.pop(name, None)
        if node.machine_id:
            _remove_from_index(self._names_by_machine_id, node.machine_id, name)
        for label, names_by_value in self._eligible_by_label.items():
            names_by_value[node.labels.get(label, "")].discard(name)
        self.out.discard(name)
        for alias in _list_aliases(node):
            _remove_from_index(self._aliases, alias, name)

    def restore_history(self, history_by_uid: Mapping[str, NodeHistory], pool_label: str) -> None:
        """Load what was seen before this process started. `pool_label` is the label that nodes keep."""
        self._pool_label = pool_label
        self._history_by_uid |= history_by_uid
        for node in list(self.nodes.values()):
            self.put(self._uncertain_nodes.get(node.name, node))

    def list_uncertain_nodes(self) -> list[str]:
        """Return the nodes whose physical GPUs only their exporter can count."""
        return [name for name, node in self._uncertain_nodes.items() if node.gpu_units]

    def get_reported_gpus(self, name: str) -> int:
        return self._history_by_uid[self.nodes[name].uid or name].reported_gpus

    def record_reported_gpus(self, name: str, gpu_count: int) -> bool:
        """Record that the exporter of node `name` reports `gpu_count` GPUs. Return whether that is new."""
        node = self._uncertain_nodes.get(name)
        if node is None or node.allocatable_gpus < node.gpus:  # the report may lack the unhealthy GPUs
            return False
        if not self.get_reported_gpus(name) < gpu_count <= min(node.gpu_units, MAX_GPUS_PER_NODE):
            return False
        uid = node.uid or name
        self._history_by_uid[uid] = structs.replace(self._history_by_uid[uid], reported_gpus=gpu_count)
        self.put(node)
        return True

    def find_eligible_nodes(self, label: str, value: str) -> set[str]:
        """Return the eligible nodes with `label` set to `value`. The first call for `label` indexes it."""
        if label not in self._eligible_by_label:
            names_by_value = self._eligible_by_label[label] = defaultdict(set)
            for name in self.eligible:
                names_by_value[self.nodes[name].labels.get(label, "")].add(name)
        return self._eligible_by_label[label][value]

    def find_machine_nodes(self, machine_id: str) -> list[Node]:
        return [self.nodes[name] for name in self._names_by_machine_id.get(machine_id, ())]

    def find_candidates(self, label: str) -> list[str]:
        """Return every node that the value `label` can identify. Callers act only on a unique match."""
        if label in self.nodes:
            return [label]
        host = _parse_host(label)
        if host in self.nodes:
            return [host]
        short_name = host.partition(".")[0]
        if short_name == "localhost" or host in ("127.0.0.1", "::1"):
            return []
        node_names = self._aliases.get(host) or self.pods.get(host)
        if not node_names and short_name in self._aliases and not _is_address(host):
            # An FQDN matches a node that has only a short name, but never a node in another domain.
            node_names = {
                name
                for name in self._aliases[short_name]
                if "." not in name
                and not any(
                    other.lower().startswith(f"{short_name}.") for other in self.nodes[name].addresses
                )
            }
        return sorted(name for name in node_names if name in self.nodes) if node_names else []


def _correct_gpu_count(node: Node, history: NodeHistory) -> Node:
    """Every GPU has the same number of shares, so a count of shares is a multiple of the physical count."""
    units, reported_count = node.gpu_units, history.reported_gpus
    if node.gpu_count_source not in _UNCERTAIN_SOURCES or not (node.gpus and units):
        return _restore_gpu_count(node, history.gpus)
    lower_bound = node.gpus if node.gpu_count_source is GpuCountSource.LOWER_BOUND else 1
    if reported_count >= lower_bound and units % reported_count == 0:
        if history.gpus < reported_count or history.gpus % reported_count == 0:
            return _scale_gpu_count(node, reported_count)
    elif not reported_count and history.gpus > node.gpus == units and history.gpus % units == 0:
        # Fewer shares for each GPU look the same as lost GPUs, which the exporter's own gate detects.
        return _scale_gpu_count(node, history.gpus)
    return _restore_gpu_count(node, max(history.gpus, reported_count))


def _scale_gpu_count(node: Node, gpu_count: int) -> Node:
    allocatable_count = gpu_count * node.allocatable_gpus // node.gpus
    return structs.replace(node, gpus=gpu_count, allocatable_gpus=allocatable_count)


def _restore_gpu_count(node: Node, previous_count: int) -> Node:
    if previous_count <= node.gpus or node.gpu_count_source is GpuCountSource.STATED:
        return node
    # Shares are miscounted as GPUs until the labels that describe them appear, and version 0.1 stored
    # such counts.
    counted_shares = previous_count == node.gpu_units or previous_count > MAX_GPUS_PER_NODE >= node.gpus
    if counted_shares and node.allocatable_gpus == node.gpus > 0:
        return node
    if node.gpu_count_source is GpuCountSource.LOWER_BOUND and node.gpus:
        return _scale_gpu_count(node, previous_count)
    return structs.replace(node, gpus=previous_count)


def _remove_from_index(index: dict[str, set[str]], key: str, name: str) -> None:
    index[key].discard(name)
    if not index[key]:
        del index[key]


def _list_aliases(node: Node) -> set[str]:
    names = {name.lower() for name in (node.name, *node.addresses)}
    return names | {name.partition(".")[0] for name in names if not _is_address(name)}


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def _parse_host(label: str) -> str:
    """Return the lowercase host of `label`, without the port that `instance` labels have."""
    host, _, port = label.rpartition(":")
    if not (port.isdigit() and (":" not in host or host.startswith("["))) or not host:
        host = label
    elif host.startswith("["):
        host = host[1:].removesuffix("]")
    return host.lower().removesuffix(".")
