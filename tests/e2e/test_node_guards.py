"""What the guards count and block, and how rejected node writes are handled."""

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert
from tests.support.waiting import wait_until

READ = {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "watch"]}
WRITE = {"apiGroups": [""], "resources": ["nodes", "events"], "verbs": ["patch", "create"]}


def test_tripped_guard_survives_restart_and_blocks_drains_but_not_releases(start, kubernetes):
    nodes = kubernetes.add_nodes(10)
    kubernetes.add_nodes(30, "cpu", gpus=0)
    kubernetes.set_ready(nodes[9], False)
    harness = start(
        ServiceHarness(kubernetes, kubernetes=kubernetes.config, guards={"max_out": "30%", "max_new": "100%"})
    )
    first, second, non_fatal, fatal = nodes[:4]
    for node in (first, second):
        harness.cordon_by_alert(build_thermal_alert(node))
    harness.service.send(build_thermal_alert(non_fatal))
    assert "at most 3 of its 10" in harness.wait_for_phase(non_fatal, "blocked")["cordon"]["blocked_reason"]
    harness.wait_for_page("cordons are blocked", non_fatal)

    harness.service.kill()
    harness.service.start()
    kubernetes.add_job("train", [fatal])
    harness.service.send(build_thermal_alert(non_fatal), build_xid_79_alert(fatal))
    harness.wait_for_phase(fatal, "blocked")
    assert kubernetes.list_cordoned() == {first, second}

    harness.post(f"nodes/{first}/release")
    incident = harness.wait_for_incident(fatal, lambda incident: "drain" in incident["asks"])
    assert (kubernetes.list_cordoned(), kubernetes.list_terminating()) == ({second, fatal}, set())
    harness.post(f"incidents/{incident['id']}/approve", ask="drain")
    wait_until(kubernetes.list_terminating)

    harness.post(f"incidents/{harness.get_incident('guards')['id']}/approve")
    harness.wait_for_phase(non_fatal, "out")
    harness.wait_for_close("guards")
    assert len(harness.list_pages("cordons are blocked")) == 1


def test_large_blocked_incident_approval_requires_node_count(start, kubernetes):
    nodes = kubernetes.add_nodes(20)
    harness = start(
        ServiceHarness(kubernetes, kubernetes=kubernetes.config, guards={"max_out": "100%", "max_new": "10%"})
    )
    harness.service.send(*map(build_thermal_alert, nodes[:5]))
    wait_until(lambda: len(harness.service.list_items("incidents", cordon="out")) == 2)
    approve = ("incident", "approve", harness.get_incident("guards")["id"])

    without_count = harness.service.run_cli(*approve, check=False)
    assert (
        without_count.returncode
        and "cordon 3 of 20" in without_count.stderr
        and "--nodes 3" in without_count.stderr
    )
    harness.service.send(build_thermal_alert(nodes[5]))
    harness.wait_for_phase(nodes[5], "blocked")
    stale_count = harness.service.run_cli(*approve, "--nodes", 3, check=False)
    assert stale_count.returncode and "4 nodes, which exceeds nodes=3" in stale_count.stderr
    assert len(harness.service.list_items("incidents", cordon="blocked")) == 4

    harness.service.run_cli(*approve, "--nodes", 4)
    wait_until(lambda: kubernetes.list_cordoned() == set(nodes[:6]))


def test_a_cordon_that_is_rejected_pages_and_can_be_retried(start, kubernetes):
    (node,) = kubernetes.add_nodes(2)[:1]
    kubeconfig = kubernetes.create_service_account("burnwarden", rules=[READ])
    releases = {"check_every": "300ms", "chase_after": "2s"}
    harness = start(ServiceHarness(kubernetes, kubernetes={"kubeconfig": kubeconfig}, releases=releases))
    harness.service.send(build_thermal_alert(node))
    assert "cannot patch" in harness.wait_for_page(node, "still in service").text

    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/default-burnwarden"
    kubernetes.patch_object(role, {"rules": [READ, WRITE]})
    wait_until(
        lambda: (
            kubernetes.run_kubectl(
                "auth", "can-i", "patch", "nodes", kubeconfig=kubeconfig, check=False
            ).returncode
            == 0
        )
    )
    (failed,) = harness.service.list_items("actions", state="failed")
    harness.post(f"actions/{failed['id']}/retry")
    harness.wait_for_phase(node, "out")
    harness.wait_for_ticket(node, "nobody has acknowledged it")  # a stalled repair gets a reminder


def test_api_server_outage_pages_and_only_still_required_actions_run_afterwards(start, kubernetes):
    faulty, recovered, relapsed, _ = kubernetes.add_nodes(4)
    harness = start(ServiceHarness(kubernetes, kubernetes=kubernetes.config, outbox={"longest_retry": "1s"}))
    harness.cordon_by_alert(build_thermal_alert(relapsed))
    kubernetes.kill()
    wait_until(lambda: "burnwarden_fleet_synced 0" in harness.service.get("/metrics"))
    harness.post(f"nodes/{relapsed}/release")
    harness.wait_for_incident(
        relapsed, lambda incident: any(action["failures"] for action in incident["actions"])
    )
    harness.post(f"nodes/{relapsed}/hold", reason="not so fast")
    harness.service.send(build_thermal_alert(faulty), build_thermal_alert(recovered))
    harness.resolve(build_thermal_alert(recovered))
    harness.wait_for_page(faulty)

    kubernetes.start()
    harness.wait_for_phase(faulty, "out")
    harness.wait_for_phase(relapsed, "out")
    assert kubernetes.list_cordoned() == {faulty, relapsed}
    assert "Released" not in [event["reason"] for event in kubernetes.list_events(relapsed)]
