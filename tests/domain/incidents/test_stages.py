"""A node's stage on its way back to service, and the scorecard's split of its time out."""

from pytest import approx

from burnwarden.domain.incidents import events, stages
from burnwarden.domain.scorecard.fleet import OutageRow
from tests.domain.incidents.harness import OFF_THE_BUS
from tests.domain.repairs.harness import NODE, RepairCluster


def start_repair():
    cluster = RepairCluster()
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    incident = cluster.get_incident(NODE)
    return cluster, incident, incident.cordon.outage


def test_tasks_count_as_repair_and_the_load_test_as_validation():
    cluster, incident, outage = start_repair()
    assert stages.get_stage(incident) == "repair"
    cluster.wait(600)
    cluster.pass_tasks("collect-logs", "reboot")
    assert stages.get_stage(incident) == "test"
    cluster.wait(300)
    cluster.pass_tasks("load-test")
    assert stages.get_stage(incident) is None
    assert (outage.validation_seconds, outage.operator_seconds) == (approx(301), 0)


def test_the_time_after_a_failed_repair_counts_as_waiting_for_an_operator():
    cluster, incident, outage = start_repair()
    cluster.pass_tasks("collect-logs", "reboot")
    cluster.report_result("failed")
    cluster.wait(7200)
    assert stages.get_stage(incident) == "repair"
    cluster.send_command(NODE, events.ReleaseCommand)
    assert (outage.validation_seconds, outage.operator_seconds) == (approx(1), approx(7200))


def test_drain_that_waits_for_approval_is_the_drain_stage_and_counts_as_waiting_for_an_operator():
    cluster = RepairCluster(tasks=())
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts(OFF_THE_BUS, NODE)
    cluster.send_command(NODE, events.ApprovalCommand, approved=True, ask="cordon")
    incident = cluster.get_incident(NODE)
    assert "drain" in incident.pending_approvals and stages.get_stage(incident) == "drain"
    assert incident.cordon.outage.stage == "operator"


def test_a_soak_counts_as_validation_until_only_the_approval_is_missing():
    cluster = RepairCluster(tasks=())
    cluster.resolve(cluster.fire_alerts(OFF_THE_BUS, NODE))
    incident = cluster.get_incident(NODE)
    outage, soak = incident.cordon.outage, incident.cordon.verification.soak
    assert stages.get_stage(incident) == "test" and "release" in incident.pending_approvals
    cluster.wait(soak + 3600)
    assert stages.get_stage(incident) == "return"
    assert stages.compute_stage_totals(outage, cluster.context.now) == approx((soak, 3600), abs=60)


def test_the_phases_sum_to_the_outage_even_if_the_totals_overlap_the_drain():
    row = OutageRow(NODE, 1, 8, "xid", "", 0, 10, 30, 100, 700, 1000)
    assert row.compute_phase_seconds(1000) == [10, 20, 70, 600, 300, 0]
    measured = row._replace(validation_seconds=200, operator_seconds=400)
    assert measured.compute_phase_seconds(1000) == [10, 20, 70, 300, 200, 400]
    assert measured._replace(drained_at=500).compute_phase_seconds(1000) == [10, 20, 470, 0, 100, 400]
