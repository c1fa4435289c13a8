"""The repair loop with webhooks, Jobs and custom resources, on a real API server and Prometheus."""

import pytest

from tests.connectors.executors.test_kubernetes_job import (
    JOBS_PATH,
    PLUGIN,
    build_pod,
    build_status,
    create_job_pod,
)
from tests.e2e.harness import ServiceHarness, build_xid_79_alert, get_timeline_text
from tests.support.automation import NO_RESULT, SiteAutomation
from tests.support.manifests import build_crd
from tests.support.waiting import wait_until

JANITOR_API = "janitor.dgxc.nvidia.com/v1alpha1"
REBOOTS_PATH = f"/apis/{JANITOR_API}/rebootnodes"
CLUSTER_TASKS = [
    {
        "name": "firmware",
        "type": "kubernetes_job",
        "namespace": "default",
        "pod": build_pod(),
        "node_labels": {PLUGIN: "false"},
    },
    {"name": "power-cycle", "type": "kubernetes_object", "template": "nvsentinel-reboot"},
]


@pytest.fixture(scope="module")
def automation(kubernetes_server):
    with SiteAutomation(kubernetes_server) as automation:
        yield automation


@pytest.fixture(scope="module")
def harness(kubernetes_server, automation):
    definition = build_crd(JANITOR_API, "RebootNode")
    definition["spec"]["scope"] = "Cluster"
    kubernetes_server.create(definition)
    with ServiceHarness(
        kubernetes_server,
        monitored=True,
        kubernetes=kubernetes_server.config,
        tasks=automation.build_task_configs() + CLUSTER_TASKS,
        repairs={"max_concurrent": "100%"},
        releases={"check_every": "1h"},  # so that no stage can depend on this poll
        outbox={"lease": "3s", "first_retry": "100ms"},
    ) as harness:
        yield harness
    kubernetes_server.reset()


def add_healthy_node(harness, **options):
    harness.set_gpu_temperatures(node := harness.add_node(**options), *[50] * 8)
    return node


def wait_for_task(harness, node, name, state):
    return wait_until(
        lambda: harness.service.list_items("tasks", node=node, task=name, state=state),
        description=f"{name} to be {state} on {node}",
    )[0]


def test_xid_79_is_drained_rebooted_tested_and_released_with_no_manual_step(harness, automation):
    node, cluster = add_healthy_node(harness), harness.cluster
    cluster.add_job("pretrain", [node])
    harness.cordon_by_alert(build_xid_79_alert(node))
    wait_until(lambda: cluster.list_terminating(node))
    assert not automation.list_task_names(node)

    cluster.finish_deletions(node)
    incident = harness.wait_for_close(node)

    assert automation.list_task_names(node) == ["collect-logs", "reboot", "load-test"]
    assert not harness.is_cordoned(node) and not harness.list_pages(node)
    assert "load test passed" in get_timeline_text(incident)
    harness.wait_for_ticket(node, f"reboot succeeded on {node}")
    assert (
        f'burnwarden_node_repaired_timestamp_seconds{{node="{node}"}}'
        in harness.service.http.get("/metrics").text
    )


def test_a_repair_starts_when_the_last_job_of_a_waiting_drain_ends(harness, automation):
    node = add_healthy_node(harness)
    harness.cluster.add_job("finishing", [node])
    harness.service.run_cli("task", "run", "gpu-reset", node)
    harness.wait_for_timeline_entry(node, "Waiting up to")

    harness.cluster.patch_object(
        "/api/v1/namespaces/default/pods/finishing-0/status", {"status": {"phase": "Succeeded"}}
    )

    assert wait_for_task(harness, node, "gpu-reset", "finished")["outcome"] == "succeeded"
    assert harness.is_cordoned(node)


def test_a_custom_resource_reboots_a_node_of_a_rollout_and_is_deleted(harness, automation):
    node, cluster = add_healthy_node(harness), harness.cluster
    harness.post("rollouts", nodes=node, task="power-cycle", reason="BMC 2.1")
    (request,) = wait_until(lambda: cluster.list(REBOOTS_PATH), ignore=(AssertionError,))
    assert request["spec"]["nodeName"] == node and harness.is_cordoned(node)

    cluster.patch_node(node, {"status": {"nodeInfo": {"bootID": "after-the-reboot"}}}, "kubelet")
    status = {"conditions": [{"type": "NodeReady", "status": "True"}]}
    cluster.patch_object(f"{REBOOTS_PATH}/{request['metadata']['name']}/status", {"status": status})
    harness.wait_for_close(node)

    assert "NodeReady=True" in wait_for_task(harness, node, "power-cycle", "finished")["message"]
    assert automation.list_task_names(node) == ["load-test"]
    assert cluster.list(REBOOTS_PATH) == [] and not harness.is_cordoned(node)


def test_a_job_is_followed_and_cleaned_up_after_a_restart_without_its_task(harness):
    node, cluster, service = (
        add_healthy_node(harness, labels={PLUGIN: "true"}),
        harness.cluster,
        harness.service,
    )

    def get_plugin_label():
        return cluster.get(f"/api/v1/nodes/{node}")["metadata"]["labels"][PLUGIN]

    harness.post("tasks", task="firmware", node=node)
    (job,) = wait_until(
        lambda: [job for job in cluster.list(JOBS_PATH) if "firmware" in job["metadata"]["name"]]
    )
    assert (job["spec"]["template"]["spec"]["nodeName"], get_plugin_label()) == (node, "false")
    pod_path = create_job_pod(cluster, job)
    service.config["tasks"] = [task for task in service.config["tasks"] if task["name"] != "firmware"]
    service.restart()

    cluster.patch_object(f"{pod_path}/status", {"status": build_status(0, message="flashed 8 GPUs")})

    task = service.get(f"tasks/{wait_for_task(harness, node, 'firmware', 'finished')['id']}")
    assert (task["outcome"], task["output"]) == ("succeeded", "flashed 8 GPUs")
    assert job["metadata"]["name"] not in str(cluster.list(JOBS_PATH))
    assert get_plugin_label() == "true"


def test_a_refused_request_is_repeated_and_a_repeated_result_changes_nothing(harness, automation):
    node = add_healthy_node(harness)
    automation.set_outcomes(node, "reboot", NO_RESULT)
    automation.inject_failure(429, times=2)
    harness.service.send(build_xid_79_alert(node))
    run = automation.wait_for_run(node, "reboot")

    automation.send_result(run, "failed", "the BMC does not answer").raise_for_status()
    automation.send_result(run, "succeeded")

    harness.wait_for_ticket(node, "reboot failed: the BMC does not answer")
    assert wait_for_task(harness, node, "reboot", "finished")["outcome"] == "failed"
    assert automation.list_task_names(node) == ["collect-logs", "reboot"]
    assert harness.is_cordoned(node)


def test_after_kill_9_between_the_marker_and_the_start_the_request_is_not_repeated(harness, automation):
    node, service = add_healthy_node(harness), harness.service

    def is_log_request(request):
        return (request.json["node"], request.json["task"]) == (node, "collect-logs")

    automation.inject_failure("hang", when=is_log_request)
    service.send(build_xid_79_alert(node))
    wait_until(lambda: any(map(is_log_request, automation.requests)))
    service.kill()
    automation.clear_failure()
    service.start()

    # The service cannot know whether the receiver has started, so it completes the action without a request.
    harness.wait_for_incident(
        node,
        lambda incident: any(a["kind"] == "repair" and a["state"] == "done" for a in incident["actions"]),
    )
    task = wait_for_task(harness, node, "collect-logs", "running")
    harness.post(f"tasks/{task['id']}/result", outcome="inconclusive")
    harness.wait_for_close(node)

    assert sum(map(is_log_request, automation.requests)) == 1
    assert automation.list_task_names(node) == ["reboot", "load-test"]
