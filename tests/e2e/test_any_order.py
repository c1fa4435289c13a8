"""A seeded sequence of alerts, operator actions and crashes, checked against the API server's history."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.harness import ServiceHarness, build_thermal_alert, build_xid_79_alert
from tests.support.processes import create_http_client
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved

MAX_OUT, FOREIGN_CORDON_COUNT = 5, 2
STEPS = (
    ["fire"] * 5
    + ["resolve", "repeat", "release", "uncordon", "take over"] * 2
    + ["pause", "resume", "resume"]
)


def iter_node_history(kubernetes, version):
    """Each state of each node, until one named `end` appears."""
    query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": 200}
    client = create_http_client(kubernetes.url, headers=kubernetes.http.headers, timeout=None)
    with client, client.stream("GET", "/api/v1/nodes", params=query) as response:
        for line in response.iter_lines():
            if (node := json.loads(line)["object"])["metadata"]["name"] == "end":
                return
            yield node
    raise AssertionError("the watch ended early")


def run_random_steps(harness, nodes, rng):
    cluster, service, sent = harness.cluster, harness.service, []
    for index in range(120):
        node = rng.choice(
            sorted(cluster.list_cordoned() & set(nodes[FOREIGN_CORDON_COUNT:]))
            or nodes[FOREIGN_CORDON_COUNT:]
        )
        match "crash" if index % 50 == 49 else rng.choice(STEPS if sent else ["fire"]):
            case "fire":
                sent += [
                    rng.choice([build_thermal_alert, build_xid_79_alert])(n, gpu=index)
                    for n in rng.sample(nodes, 3)
                ]
                service.send(*sent[-3:])
            case "resolve":
                sent += [as_resolved(choice) for choice in rng.choices(sent, k=8)]
                service.send(*sent[-8:])
            case "repeat":
                service.send(*rng.choices(sent, k=4))
            case "release":
                service.http.post(f"/api/v1/nodes/{rng.choice([node, nodes[0]])}/release")
            case "pause":
                harness.post("pause", reason="a test")
            case "resume":
                service.http.post("/api/v1/resume")
            case "crash":
                service.kill()
                service.start()
            case step:
                signed = {"annotations": {"uncordoned-in-step": str(index)}}
                cluster.patch_node(node, {"metadata": signed, "spec": {"unschedulable": None}}, "kubectl")
                if step == "take over":
                    cluster.cordon(node)
        time.sleep(rng.choice([0, 0, 0.02, 0.15]))


def get_cordon_managers(node):
    managed = node["metadata"]["managedFields"]
    return {item["manager"] for item in managed if "f:unschedulable" in item["fieldsV1"].get("f:spec", {})}


def test_no_cordon_exceeds_guard_and_no_foreign_cordon_is_removed(start, kubernetes, postgres_url):
    nodes = kubernetes.add_nodes(12)
    guards = {"max_out": MAX_OUT, "max_new": "100%"}
    harness = start(
        ServiceHarness(kubernetes, kubernetes=kubernetes.config, database_url=postgres_url, guards=guards)
    )
    version = kubernetes.request("GET", "/api/v1/nodes")["metadata"]["resourceVersion"]
    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(list, iter_node_history(kubernetes, version))
        try:
            for node in nodes[:FOREIGN_CORDON_COUNT]:
                kubernetes.cordon(node)
            wait_until(lambda: harness.service.get("guards")["items"][0]["out"] == FOREIGN_CORDON_COUNT)
            run_random_steps(harness, nodes, random.Random(2))
        finally:
            kubernetes.add_node("end")

    managers_by_node, signature, peak_count = {}, {}, 0
    for node in watched.result():
        name, now = (
            node["metadata"]["name"],
            get_cordon_managers(node) if node["spec"].get("unschedulable") else set(),
        )
        signed = node["metadata"]["annotations"].get("uncordoned-in-step")
        if "kubectl" in managers_by_node.get(name, ()) and not now:
            assert signed != signature.get(name), f"a person's cordon on {name} was lifted"
        managers_by_node[name], signature[name] = now, signed
        # Later manual cordons are not counted: one can take effect between an admission and its write.
        peak_count = max(
            peak_count,
            FOREIGN_CORDON_COUNT + sum(managers == {"burnwarden"} for managers in managers_by_node.values()),
        )
    assert FOREIGN_CORDON_COUNT < peak_count <= MAX_OUT
