"""A drain reports its cost, evicts no running job without approval, and escalates when it is stuck."""

import pytest

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert, get_timeline_text
from tests.support import manifests
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert


@pytest.fixture(scope="module")
def harness(kubernetes_server):
    with ServiceHarness(kubernetes_server, kubernetes=kubernetes_server.config) as harness:
        yield harness
    kubernetes_server.reset()


def wait_for_drain(harness, node, state):
    return harness.wait_for_incident(
        node, lambda incident: incident["cordon"]["drain"]["state"] == state, state
    )


def test_wait_drain_waits_for_job_and_reports_eviction_cost(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_job("pretrain", [node, "b", "c", "d"])
    cluster.add_pod("dns", node, gpus=0, restart="Always")
    harness.cordon_by_alert(build_thermal_alert(node))

    harness.wait_for_ticket(node, "Job default/pretrain (32 GPUs on 4 nodes)")
    assert list(harness.get_incident(node)["asks"]) == ["evict"]
    cluster.patch_object(
        "/api/v1/namespaces/default/pods/pretrain-0/status", {"status": {"phase": "Succeeded"}}
    )
    assert wait_for_drain(harness, node, "done")["asks"] == {}
    assert cluster.list_terminating(node) == set()


def test_at_its_deadline_a_drain_pages_and_evicts_only_once_approved(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_job("endless", [node, "b"])
    incident = harness.cordon_by_alert(build_thermal_alert(node, hurry="gpu-thermal"))

    assert "16 GPUs" in harness.wait_for_page(node, "deadline has passed").text
    assert cluster.list_terminating(node) == set()
    harness.post(f"incidents/{incident['id']}/approve", ask="evict")
    wait_until(lambda: cluster.list_terminating(node) == {"endless-0"})
    cluster.finish_deletions(node)
    incident = wait_for_drain(harness, node, "done")
    assert "admin: Approved" in get_timeline_text(incident)
    assert incident["troubles"] == []
    assert cluster.list_terminating("b") == set()


def test_job_killing_fault_evicts_immediately_without_page(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_job("dead", [node])
    daemons = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "plugin", "uid": "1"}}
    cluster.create(manifests.build_pod("plugin", node, owner=daemons, gpus=0))
    harness.cordon_by_alert(build_xid_79_alert(node))

    wait_until(lambda: cluster.list_terminating(node) == {"dead-0"})
    cluster.finish_deletions(node)
    wait_for_drain(harness, node, "done")
    harness.wait_for_ticket(node, "Job default/dead")
    assert [pod["metadata"]["name"] for pod in cluster.list_pods(node)] == ["plugin"]
    assert harness.list_pages(node) == []


def test_blocked_drain_pages_with_disruption_budget_name_and_resumes(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_job("guarded", [node], pod_labels={"guard": "yes"})
    budget = cluster.add_disruption_budget("never-disrupt", {"guard": "yes"})
    harness.cordon_by_alert(build_xid_79_alert(node, hurry="xid-fallen-off-bus"))

    assert "default/guarded-0" in harness.wait_for_page(node, "never-disrupt").text
    assert cluster.list_terminating(node) == set()
    cluster.delete(cluster.get_object_path(budget))
    wait_until(lambda: cluster.list_terminating(node))
    cluster.finish_deletions(node)
    assert wait_for_drain(harness, node, "done")["troubles"] == []


def test_queued_drain_is_cancelled_by_manual_uncordon(harness):
    node, cluster = harness.add_node(), harness.cluster
    cluster.add_job("reprieved", [node], pod_labels={"guard": "for-now"})
    budget = cluster.add_disruption_budget("for-now", {"guard": "for-now"})
    harness.cordon_by_alert(firing := build_xid_79_alert(node))
    harness.wait_for_incident(node, lambda incident: incident["cordon"]["drain"]["blockers"])

    cluster.run_kubectl("uncordon", node)
    cluster.delete(cluster.get_object_path(budget))
    harness.wait_for_phase(node, "uncordoned")
    harness.service.send(firing)
    harness.wait_for_incident(
        node, lambda incident: all(action["state"] != "pending" for action in incident["actions"])
    )
    harness.wait_for_node_workers()
    assert (harness.is_cordoned(node), cluster.list_terminating(node), len(harness.list_incidents(node))) == (
        False,
        set(),
        1,
    )
    assert "burnwarden/" not in str(cluster.get_node(node)["metadata"]["annotations"])


def test_silent_corruption_pages_at_once_with_the_jobs_and_the_suspect_period(harness):
    node = harness.add_node()
    harness.cluster.add_job("tainted", [node, "b"])
    harness.cordon_by_alert(build_alert("GpuSilentDataCorruption", Hostname=node, severity="critical"))
    page = harness.wait_for_page(node)
    assert "default/tainted" in page.text
    assert "suspect" in page.text.lower()
    assert harness.cluster.list_terminating(node) == set()


def test_operator_can_cordon_and_drain_node(harness):
    node = harness.add_node()
    harness.cluster.add_job("in-the-way", [node])
    harness.service.run_cli("node", "cordon", node, "--reason", "new cables", "--drain", "evict")
    wait_until(lambda: harness.cluster.list_terminating(node))
    assert "new cables" in harness.cluster.get_node(node)["metadata"]["annotations"]["burnwarden/reason"]
    assert "admin: Taken out: new cables" in get_timeline_text(harness.get_incident(node))
