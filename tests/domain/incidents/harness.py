"""A simulated fleet with the bundled runbooks, and helpers for the incident scenarios."""

from functools import cache

from msgspec import structs

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings
from burnwarden.domain.alerts import Alert, compute_fingerprint
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.policy import Nodes, Policy
from burnwarden.simulation.simulator import Simulator

START = 1_800_000_000.0
THERMAL = {"alertname": "GpuThermalHeadroomCritical", "severity": "critical"}
OFF_THE_BUS = {"alertname": "GpuXidFatal", "severity": "critical", "xid": "79"}
MISSING = {"alertname": "GpuMissing", "severity": "critical"}


@cache
def load_bundled_runbooks():
    return load_library(RunbookSettings(), [])


class Cluster(Simulator):
    def __init__(self, gpu_nodes=100, *, per_rack=None, library=None, can_verify=True, **policy):
        def build_labels(index):
            rack = {Nodes().domain_label: f"r{index // per_rack}"} if per_rack else {}
            return rack | {Nodes().pool_label: "old" if index < 10 else "new"}

        nodes = [Node(f"gpu-{n}", uid=f"uid-{n}", gpus=8, labels=build_labels(n)) for n in range(gpu_nodes)]
        nodes += [Node("cpu-0", uid="cpu"), Node("master", uid="master", gpus=8, control_plane=True)]
        self.fleet = Fleet(nodes, synced=True)
        library = library or load_bundled_runbooks()
        super().__init__(Policy(**policy), library, self.fleet, can_verify=can_verify, now=START)

    def build_alert(self, labels, node=None, **overrides):
        labels = labels | ({"node": node} if node else {}) | overrides
        return Alert(fingerprint=compute_fingerprint(labels), labels=labels, starts_at=self.context.now)

    def fire_alerts(self, labels, *nodes, **overrides):
        alerts = [self.build_alert(labels, node, **overrides) for node in nodes or [None]]
        self.receive(alerts)
        return alerts

    def resolve(self, alerts):
        self.receive([structs.replace(alert, ends_at=self.context.now) for alert in alerts])

    def wait(self, seconds):
        self.run_until(self.context.now + seconds)

    def send_command(self, node, command, **fields):
        self.send(Subject("node", node), command(by="sre", **fields))

    def change_node(self, name, **fields):
        """Apply an external change to a node, and send the observation to its incident."""
        self._send_observation(name, self.fleet.put(structs.replace(self.fleet.nodes[name], **fields)))

    def delete_node(self, name):
        node = self.fleet.nodes[name]
        self.fleet.remove(name)
        self._send_observation(name, None)
        return node

    def register_node(self, deleted_node, **fields):
        """Creates a schedulable node with the name and machine of `deleted_node`, and a new UID."""
        defaults = {"uid": f"{deleted_node.uid}+", "cordoned": False, "owner": None, "marked": False}
        self._send_observation(
            deleted_node.name, self.fleet.put(structs.replace(deleted_node, **defaults | fields))
        )

    def _send_observation(self, name, node):
        incident = self.latest.get(f"node/{name}")
        since = incident.cordon.since if incident and incident.cordon else None
        self.send(Subject("node", name), events.NodeObserved(node, since))

    def get_incident(self, node):
        return self.latest[f"node/{node}"]

    @property
    def cordoned(self):
        return {node.name for node in self.fleet.nodes.values() if node.cordoned}

    def list_opened(self, channel):
        """Return the incident of each page or ticket that was sent to a destination."""
        return list(
            {
                (taken.incident.id, taken.action.topic): taken.incident
                for taken in self.recorded_actions
                if (taken.action.kind, taken.action.verb) == (channel, "raise")
                and not (taken.is_suppressed or taken.action.skipped)
            }.values()
        )

    def list_actions(self, kind, **fields):
        return [
            taken.action
            for taken in self.recorded_actions
            if taken.action.kind == kind and all(getattr(taken.action, k) == v for k, v in fields.items())
        ]


def list_gpu_nodes(*span):
    return [f"gpu-{index}" for index in range(*span)]
