"""An approval covers only its own request, and a node's strikes count only its own faults."""

from burnwarden.domain.incidents import drains, events
from burnwarden.domain.nodes.fleet import Fleet, Node, Workload
from burnwarden.domain.units import DAY, HOUR
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL, Cluster, list_gpu_nodes

JOB = Workload("JobSet", "train/big", gpus=4096, nodes=512)


class BusyCluster(Cluster):
    """Every node runs a job that does not end."""

    def execute_action(self, incident, action):
        if action.kind != "drain":
            super().execute_action(incident, action)
        elif drain := drains.get_current_drain(incident, action):
            self.apply_event(incident, events.DrainObserved(drain.sequence_number, [JOB]))

    def is_evicting(self, node):
        return self.get_incident(node).cordon.drain.evict

    def reboot_node(self, node):
        self.change_node(node, planned_work="kured")
        self.change_node(node, planned_work="", cordoned=False, owner=None)


def test_an_approved_eviction_does_not_cover_the_jobs_of_a_later_drain():
    cluster = BusyCluster()
    cluster.fire_alerts(THERMAL, "gpu-1")
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True, ask="evict")
    assert cluster.is_evicting("gpu-1")
    cluster.reboot_node("gpu-1")
    assert not cluster.is_evicting("gpu-1")


def test_wait_drain_approval_does_not_authorize_eviction_while_paused():
    cluster = BusyCluster()
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts(THERMAL, "gpu-1")
    for ask in ("cordon", "drain"):
        cluster.send_command("gpu-1", events.ApprovalCommand, approved=True, ask=ask)
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    assert not cluster.is_evicting("gpu-1")
    assert "evict" in cluster.get_incident("gpu-1").pending_approvals["drain"]
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True, ask="drain")
    assert cluster.is_evicting("gpu-1")


def test_approval_bypasses_guards_only_once():
    cluster = BusyCluster(10)
    cluster.fire_alerts(THERMAL, "gpu-0", "gpu-1")
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True, ask="cordon")
    cluster.reboot_node("gpu-1")
    assert cluster.cordoned == {"gpu-0"}


def test_drain_long_after_fault_needs_approval_to_evict():
    cluster = BusyCluster()
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cluster.wait(6 * HOUR)
    cluster.context.controls.paused_by = ""
    cluster.fire_alerts(OFF_THE_BUS, "gpu-2")
    assert (cluster.is_evicting("gpu-1"), cluster.is_evicting("gpu-2")) == (False, True)
    assert "4096 GPUs" in cluster.get_incident("gpu-1").pending_approvals["evict"]


def test_drain_stays_current_while_release_is_pending():
    cluster = BusyCluster()
    cluster.fire_alerts(THERMAL, "gpu-1")
    incident = cluster.get_incident("gpu-1")
    action = events.Action(kind="drain", reason="", topic=str(incident.cordon.drain.sequence_number))
    incident.cordon.phase = "releasing"
    assert drains.get_current_drain(incident, action)


def test_repair_does_not_cover_later_fault():
    cluster = Cluster()
    first = cluster.fire_alerts(OFF_THE_BUS, "gpu-1", gpu="0")
    cluster.send_command("gpu-1", events.MarkRepairedCommand)
    cluster.resolve(first + cluster.fire_alerts(OFF_THE_BUS, "gpu-1", gpu="5"))
    cluster.wait(12 * HOUR)
    assert list(cluster.get_incident("gpu-1").pending_approvals) == ["release"]


def test_failed_load_test_blocks_release_even_if_runbook_requires_none():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.send_command("gpu-1", events.LoadTestCommand, passed=False)
    cluster.resolve(cluster.fire_alerts({"alertname": "KubeNodeNotReady"}, "gpu-1"))
    cluster.wait(12 * HOUR)
    assert cluster.cordoned
    cluster.send_command("gpu-1", events.LoadTestCommand, passed=True)
    assert not cluster.cordoned


def test_flapping_fault_on_uncordoned_node_counts_as_one_strike():
    cluster = Cluster(dry_run=True)
    for wait in (600, 3000, 3000, DAY):
        cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
        cluster.wait(wait)
    assert len(cluster.get_incident("gpu-1").node.strikes) == 1
    cluster.fire_alerts(THERMAL, "gpu-1")
    assert len(cluster.get_incident("gpu-1").node.strikes) == 2


def test_rack_fault_does_not_count_as_third_lemon_strike():
    cluster = Cluster(per_rack=4)
    for _ in range(2):
        cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-0"))
        cluster.wait(DAY)
    for node in list_gpu_nodes(3):
        cluster.fire_alerts(THERMAL, node)
    assert cluster.get_incident("gpu-0").title == "GpuThermalHeadroomCritical on gpu-0"


def test_replacement_node_is_cordoned_only_for_its_own_fault():
    cluster = Cluster()
    old = cluster.fire_alerts(THERMAL, "gpu-1")
    cluster.change_node("gpu-1", uid="another", cordoned=False, owner=None, marked=False)
    cluster.receive(old)
    assert not cluster.cordoned
    cluster.resolve(old)
    cluster.wait(600)
    cluster.fire_alerts(THERMAL, "gpu-1")
    assert cluster.cordoned


def test_hostname_in_another_domain_does_not_match_node():
    fleet = Fleet([Node("gpu-1", addresses=("gpu-1.east.example", "10.0.0.1"))])
    assert fleet.find_candidates("gpu-1.east.example:9400") == ["gpu-1"]
    assert fleet.find_candidates("gpu-1.west.example") == []


def test_hold_cordons_node_after_foreign_cordon_is_removed():
    cluster = Cluster()
    cluster.change_node("gpu-1", cordoned=True)
    cluster.send_command("gpu-1", events.CordonCommand, hold=True)
    cluster.change_node("gpu-1", cordoned=False)
    assert cluster.fleet.nodes["gpu-1"].owner
    cluster.change_node("gpu-1", cordoned=False, owner=None)
    assert not (cluster.cordoned or cluster.open)
