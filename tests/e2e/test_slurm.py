"""The same service, runbooks and guards on a real Slurm."""

import pytest

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert
from tests.support.alertmanager import Alertmanager
from tests.support.slurm import build_nodes
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved


@pytest.fixture(scope="module")
def harness(slurm_server):
    slurm_server.start().start_daemons(*build_nodes(12))
    with ServiceHarness(
        slurm_server, monitored=True, slurm=slurm_server.config, groups={"size": 99}
    ) as harness:
        yield harness
    slurm_server.reset()


def test_a_label_that_means_many_nodes_drains_nothing(harness):
    before = harness.cluster.list_cordoned()
    labels = ("ALL", "gpu[1-99]", "gpu-[0000-0003]", "a,b", "gpu-0000,gpu-0001")
    harness.service.send(*map(build_xid_79_alert, labels))
    for label in labels:
        harness.wait_for_page(label, "Nothing was cordoned")
        assert harness.service.http.post(f"/api/v1/nodes/{label}/hold").status_code == 404
    assert harness.cluster.list_cordoned() == before


def test_hot_node_is_drained_waits_for_job_and_is_released_when_healthy(harness, start):
    slurm, node = harness.cluster, "gpu-0000"
    job = slurm.add_job("pretrain", [node, "gpu-0001"])
    alertmanager = start(Alertmanager(harness.service.build_alertmanager_config()))
    alertmanager.post(firing := build_thermal_alert(node))

    incident, page = harness.wait_for_phase(node, "out"), harness.wait_for_page(f"on {node} ")
    state, reason = slurm.get_states()[node]
    assert state == "draining"
    assert reason.startswith(f"burnwarden #{incident['id']}: GpuThermalHeadroomCritical")
    harness.wait_for_ticket(node, "16 GPUs on 2 nodes")
    metrics = harness.service.get("/metrics")
    for series in ("gpus", 8), ("allocatable_gpus", 8), ("ready", 1), ("schedulable", 0):
        assert 'burnwarden_node_{1}{{node="{0}"}} {2}\n'.format(node, *series) in metrics

    harness.set_gpu_temperatures(node, *[60] * 8)
    alertmanager.post(as_resolved(firing))
    harness.wait_for_close(node)
    wait_until(lambda: not page.open)
    assert (harness.is_cordoned(node), slurm.get_reason(node), slurm.list_jobs()[job]) == (
        False,
        "none",
        "RUNNING",
    )


def test_a_fault_that_killed_the_job_requeues_it(harness):
    job = harness.cluster.add_job("dead", ["gpu-0002"])
    harness.cordon_by_alert(build_xid_79_alert("gpu-0002"))
    harness.wait_for_incident("gpu-0002", lambda incident: incident["cordon"]["drain"]["state"] == "done")
    assert harness.cluster.list_jobs()[job] == "PENDING"


def test_foreign_drain_reason_is_neither_overwritten_nor_cleared(harness):
    slurm, before, taken_over = harness.cluster, "gpu-0004", "gpu-0005"
    slurm.cordon(before, "disk swap")
    harness.service.send(*(firing := [build_thermal_alert(before), build_thermal_alert(taken_over)]))
    harness.wait_for_phase(before, "foreign")
    harness.wait_for_phase(taken_over, "out")
    slurm.cordon(taken_over, "mine now")
    harness.wait_for_phase(taken_over, "foreign")
    harness.resolve(*firing)
    for node, reason in ((before, "disk swap"), (taken_over, "mine now")):
        harness.wait_for_close(node)
        assert slurm.get_states()[node] == ("drained", reason)


def test_manually_resumed_node_stays_in_service(harness):
    harness.cordon_by_alert(firing := build_thermal_alert("gpu-0006"))
    harness.cluster.update("gpu-0006", State="RESUME")
    assert "Uncordoned manually" in harness.wait_for_close("gpu-0006")["detail"]
    harness.service.send(firing)
    harness.cordon_by_alert(build_thermal_alert("gpu-0007"))
    assert not harness.is_cordoned("gpu-0006")


def test_recovered_node_with_active_fault_is_drained(harness):
    slurm, node = harness.cluster, "gpu-0008"
    slurm.stop_daemon(node)
    slurm.update(node, State="DOWN", Reason="Not responding")
    harness.service.send(build_xid_79_alert(node))
    harness.wait_for_phase(node, "foreign")
    assert slurm.get_reason(node) == "Not responding"
    slurm.start_daemons(node)
    harness.wait_for_phase(node, "out")
