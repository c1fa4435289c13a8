"""In any order of events, no cordon exceeds a guard and no foreign cordon is removed."""

import contextlib
import random

import msgspec
import pytest
from msgspec import structs

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.policy import Guards
from burnwarden.domain.units import HOUR, Share
from tests.domain.incidents.harness import MISSING, OFF_THE_BUS, THERMAL, Cluster, list_gpu_nodes

NODES, MAX_OUT, MAX_NEW, WINDOW_SECONDS = 12, 4, 2, 600
DISK = {"alertname": "DiskFull", "severity": "critical"}


class CheckedCluster(Cluster):
    """Checks each node write against its own independent counts."""

    def __init__(self):
        super().__init__(NODES, per_rack=4, guards=Guards(max_out=Share(MAX_OUT), max_new=Share(MAX_NEW)))
        self.foreign_cordons, self.allowed, self.automatic, self.sent = set(), set(), [], []
        self.by_others = False
        self.context.recheck_every = 120
        self._put, self.fleet.put = self.fleet.put, self.check_write

    def check_write(self, node):
        before = self.fleet.nodes[node.name]
        if not self.by_others and before.cordoned and not node.cordoned:
            assert node.name not in self.foreign_cordons
        if not self.by_others and node.cordoned and not before.cordoned and node.name not in self.allowed:
            assert node.gpus and not node.control_plane
            assert not self.context.controls.paused_by
            out = {n.name for n in self.fleet.nodes.values() if n.cordoned or not n.ready} | {node.name}
            assert len(out) <= MAX_OUT
            self.automatic.append((self.context.now, node.name))
            assert (
                len(
                    {
                        name
                        for timestamp, name in self.automatic
                        if self.context.now - timestamp < WINDOW_SECONDS
                    }
                )
                <= MAX_NEW
            )
        self.by_others = False
        return self._put(node)

    def change_node(self, name, **fields):
        self.by_others = True
        super().change_node(name, **fields)

    def restart(self):
        """Round-trip every incident through JSON, so that only stored state survives."""
        for old in list(self.incidents.values()):
            new = msgspec.json.decode(msgspec.json.encode(old), type=Incident)
            for name in Incident.__struct_fields__:
                setattr(old, name, getattr(new, name))

    def run_random_step(self, rng):
        name = rng.choice(list_gpu_nodes(NODES))
        node = self.fleet.nodes[name]
        match rng.randrange(15):
            case 0 | 1 | 2:
                names = rng.sample([*list_gpu_nodes(NODES), "cpu-0", "master"], rng.randint(1, 5))
                self.sent += self.fire_alerts(rng.choice([THERMAL, OFF_THE_BUS, MISSING, DISK]), *names)
            case 3 | 4 if self.sent:
                ended = [structs.replace(a, ends_at=self.context.now) for a in rng.choices(self.sent, k=6)]
                self.receive(ended)
                self.sent += ended
            case 5 if self.sent:
                self.receive(rng.choices(self.sent, k=3))
            case 6 | 7:
                self.wait(rng.choice([1, 100, 601, 4000]))
            case 8:
                self.foreign_cordons.discard(name)
                self.change_node(name, cordoned=False, owner=None)
            case 9:
                self.foreign_cordons.add(name)
                self.change_node(name, cordoned=True, owner=None)
            case 10:
                self.change_node(name, ready=not node.ready or rng.random() < 0.5)
            case 11:
                self.change_node(name, planned_work="" if node.planned_work else "kured")
            case 12:
                self.send_random_command(name, rng)
            case 13:
                self.context.controls.paused_by = "sre" if rng.random() < 0.3 else ""
            case 14:
                self.restart()
        self.allowed &= {i.subject for i in self.open.values() if i.cordon}

    def send_random_command(self, name, rng):
        command, fields = rng.choice(
            [
                (events.ReleaseCommand, {}),
                (events.MarkRepairedCommand, {}),
                (events.CloseCommand, {}),
                (events.CordonCommand, {"hold": rng.random() < 0.5}),
                (events.ApprovalCommand, {"approved": rng.random() < 0.7}),
            ]
        )
        incident = self.latest.get(f"node/{name}")
        if command is events.CordonCommand or (
            fields.get("approved") and incident and "cordon" in incident.pending_approvals
        ):
            self.allowed.add(name)
        with contextlib.suppress(RejectedError):
            self.send_command(name, command, **fields)


@pytest.mark.parametrize("seed", range(40))
def test_random_events_preserve_guards_and_ownership_and_all_incidents_close(seed):
    rng, cluster = random.Random(seed), CheckedCluster()
    for _ in range(250):
        cluster.run_random_step(rng)
        owned_nodes = {node.name for node in cluster.fleet.nodes.values() if node.owner}
        assert owned_nodes == {
            i.subject for i in cluster.open.values() if i.cordon and i.cordon.phase == "out"
        }
        for incident in cluster.open.values():
            if (
                any(a.live and a.name == "DiskFull" for a in incident.alerts.values())
                and not incident.wait_reasons
            ):
                assert any(
                    open_notification.channel == "page" for open_notification in incident.open_notifications
                )
    assert cluster.automatic

    cluster.context.controls.paused_by = ""
    for name in list_gpu_nodes(NODES):
        cluster.change_node(name, planned_work="")
    cluster.resolve(cluster.sent)
    cluster.wait(HOUR)
    for incident in [i for i in cluster.open.values() if i.cordon]:
        if incident.cordon:
            cluster.send_command(
                incident.subject,
                events.CloseCommand
                if incident.cordon.phase == "foreign" and not incident.cordon.requested_by
                else events.ReleaseCommand,
            )
    assert cluster.cordoned == cluster.foreign_cordons
    assert not cluster.open
    assert all(period.ended_at is not None for period in cluster.periods.values())
