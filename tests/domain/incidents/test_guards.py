"""Cordon guards, and the number of pages in a storm."""

from msgspec import structs

from burnwarden.domain.incidents import events
from burnwarden.domain.policy import Guards, PoolLimits
from burnwarden.domain.units import Share
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL, Cluster, list_gpu_nodes


def test_storm_cordons_stop_at_rate_limit_then_at_reserve():
    cluster = Cluster(200)
    cluster.fire_alerts(THERMAL, *list_gpu_nodes(150))
    assert len(cluster.cordoned) == 10
    assert sorted(incident.kind for incident in cluster.list_opened("page")) == ["hold", "storm"]
    cluster.wait(599)
    assert len(cluster.cordoned) == 10
    cluster.wait(3600)
    assert len(cluster.cordoned) == 15
    cluster.fire_alerts(OFF_THE_BUS, *list_gpu_nodes(150, 160))
    assert len(cluster.cordoned) == 20


def test_most_severe_fault_is_cordoned_first_when_capacity_frees():
    cluster = Cluster(20, guards=Guards(max_out=Share("50%"), max_new=Share(1)))
    for labels, node in ((THERMAL, "gpu-0"), (THERMAL, "gpu-1"), (OFF_THE_BUS, "gpu-2")):
        cluster.fire_alerts(labels, node)
    cluster.wait(601)
    assert cluster.cordoned == {"gpu-0", "gpu-2"}


def test_externally_unavailable_nodes_count_once_toward_guard():
    cluster = Cluster(30, guards=Guards(max_new=Share(9)))
    cluster.change_node("gpu-0", cordoned=True, ready=False)
    cluster.change_node("gpu-1", ready=False)
    cluster.fire_alerts(THERMAL, "gpu-2", "gpu-3")
    assert cluster.cordoned == {"gpu-0", "gpu-2"}
    cluster.fire_alerts(THERMAL, "gpu-1")
    assert "gpu-1" in cluster.cordoned


def test_last_node_is_never_cordoned():
    cluster = Cluster(2, guards=Guards(max_out=Share("100%"), max_new=Share("100%")))
    cluster.fire_alerts(OFF_THE_BUS, "gpu-0", "gpu-1")
    assert len(cluster.cordoned) == 1


def test_a_pool_has_its_own_limit():
    cluster = Cluster(guards=Guards(pools={"old": PoolLimits(max_out=Share(1))}))
    cluster.fire_alerts(THERMAL, "gpu-0", "gpu-1", "gpu-50", "gpu-51")
    assert cluster.cordoned == {"gpu-0", "gpu-50", "gpu-51"}


def test_percentages_round_up_exactly():
    assert [
        Share("7%").to_count(100),
        Share("5%").to_count(21),
        Share("0%").to_count(9),
        Share(3).to_count(9),
    ] == [7, 2, 0, 3]


def test_blocked_cordon_is_dropped_and_blocked_incident_closes_when_alert_ends():
    cluster = Cluster(20)
    cluster.fire_alerts(THERMAL, "gpu-0")
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(3600)
    assert cluster.cordoned == {"gpu-0"}
    assert [incident.subject for incident in cluster.open.values()] == ["gpu-0"]


def test_operator_can_approve_or_reject_blocked_cordon():
    cluster = Cluster(20)
    alerts = cluster.fire_alerts(THERMAL, *list_gpu_nodes(3))
    cluster.send_command("gpu-1", events.ApprovalCommand, approved=True)
    cluster.send_command("gpu-2", events.ApprovalCommand, approved=False)
    cluster.receive(alerts)
    assert cluster.cordoned == {"gpu-0", "gpu-1"}
    assert cluster.get_incident("gpu-2").closed_at is not None


def test_drain_needs_approval_while_cordons_are_blocked():
    cluster = Cluster(20)
    cluster.fire_alerts(OFF_THE_BUS, *list_gpu_nodes(2))
    assert not cluster.list_actions("drain")
    cluster.send_command("gpu-0", events.ApprovalCommand, approved=True)
    assert len(cluster.list_actions("drain")) == 1


def test_guards_never_block_release():
    cluster = Cluster(20)
    first, *_ = cluster.fire_alerts(THERMAL, *list_gpu_nodes(10))
    cluster.wait(700)
    cluster.resolve([first])
    cluster.wait(1801)
    assert "gpu-0" not in cluster.cordoned


def test_pause_blocks_automatic_cordons_and_releases_but_not_operator_commands():
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-0"))
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts(THERMAL, "gpu-1")
    cluster.send_command("gpu-2", events.CordonCommand, reason="fans")
    cluster.wait(3600)
    assert cluster.cordoned == {"gpu-0", "gpu-2"}
    cluster.context.controls.paused_by = ""
    cluster.wait(30)
    assert cluster.cordoned == {"gpu-1", "gpu-2"}


def test_dry_run_records_guard_decisions_and_active_mode_applies_them():
    cluster = Cluster(20, dry_run=True)
    alerts = cluster.fire_alerts(THERMAL, *list_gpu_nodes(2))
    assert [cluster.get_incident(node).cordon.phase for node in list_gpu_nodes(2)] == ["simulated", "held"]
    assert all(taken.action.skipped for taken in cluster.recorded_actions)
    cluster.context.policy = structs.replace(cluster.context.policy, dry_run=False)
    cluster.receive(alerts)
    cluster.wait(601)
    assert "gpu-0" in cluster.cordoned
    assert cluster.get_incident("gpu-0") in cluster.list_opened("page")


def test_rack_failure_pages_once_adds_no_strikes_and_releases_nodes_together():
    cluster = Cluster(per_rack=10)
    alerts = cluster.fire_alerts(THERMAL, *list_gpu_nodes(4))
    (page,) = cluster.list_opened("page")
    assert "r0" in page.title
    assert not any(cluster.get_incident(node).node.strikes for node in list_gpu_nodes(4))
    cluster.resolve(alerts[:3])
    cluster.wait(3600)
    assert len(cluster.cordoned) == 4
    cluster.resolve(alerts[3:])
    cluster.wait(1801)
    assert not cluster.cordoned
    assert not cluster.open


def test_a_rack_that_fails_again_while_its_group_is_open_pages_again():
    cluster = Cluster(200, per_rack=10)
    cluster.fire_alerts(THERMAL, *list_gpu_nodes(3))
    cluster.wait(60)
    cluster.fire_alerts(THERMAL, "gpu-3")
    assert len(cluster.list_opened("page")) == 1
    cluster.wait(3600)
    cluster.fire_alerts(THERMAL, *list_gpu_nodes(4, 7))
    assert [incident.kind for incident in cluster.list_opened("page")] == ["group", "group"]


def test_unrelated_alerts_each_page_regardless_of_their_number():
    cluster = Cluster()
    names = [f"Alert{index}" for index in range(100)]
    for name in names:
        cluster.fire_alerts({"alertname": name, "severity": "critical"})
    assert [incident.subject for incident in cluster.list_opened("page")] == names
