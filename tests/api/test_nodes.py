"""The node routes and their commands, on a real API server and each database."""

import json
from contextlib import nullcontext

import pytest
from click.testing import CliRunner

from burnwarden.cli.main import main
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def service(request, kubernetes_server):
    """Twenty GPU nodes, five to a rack. Each test has nodes of its own."""
    kubernetes_server.add_nodes(20, per_rack=5)
    kubernetes_server.add_node("cpu-0", gpus=0)
    on_postgres = request.param == "postgres"
    with (
        request.getfixturevalue("postgres").create_temporary_database()
        if on_postgres
        else nullcontext() as url
    ):
        guards = {"max_out": 8, "max_new": 20}
        with Service(
            {"database_url": url, "kubernetes": kubernetes_server.config, "guards": guards}
        ) as running:
            yield running
    kubernetes_server.reset()


@pytest.fixture
def run_cli(service):
    def run_cli(*args, role="admin", code=0):
        env = {"BURNWARDEN_URL": service.url, "BURNWARDEN_TOKEN": TOKENS[role]}
        result = CliRunner().invoke(main, args, env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    return run_cli


def get_node_state(service, name):
    return service.get(f"nodes/{name}")["state"]


def test_nodes_are_listed_by_name_with_filters_and_pages(service, run_cli):
    assert [node["name"] for node in service.list_items("nodes", limit=7)] == [
        f"gpu-{n:04}" for n in range(20)
    ]
    assert service.get("nodes", all=True, limit=1)["total"] == 21
    assert service.get("nodes", domain="rack-1")["total"] == 5
    assert service.get("nodes", pool="none")["total"] == 0
    assert [line.split()[:3] for line in run_cli("nodes", "--search", "0019").splitlines()] == [
        ["NODE", "STATE", "GPUS"],
        ["gpu-0019", "ready", "8/8"],
    ]


def test_hold_and_release_return_once_the_cluster_has_changed(service, run_cli, kubernetes_server):
    assert "gpu-0000 is held out" in run_cli("node", "hold", "gpu-0000", "--reason", "new cable")
    assert "gpu-0000" in kubernetes_server.list_cordoned()
    (node,) = service.list_items("nodes", state="cordoned", search="0000")
    assert (node["cordoned_by"], node["cordon"]["kept_by"]) == ("burnwarden", "admin")
    assert "new cable" in run_cli("node", "show", "gpu-0000")
    run_cli("node", "release", "gpu-0000")
    assert "gpu-0000" not in kubernetes_server.list_cordoned()
    detail = service.get("nodes/gpu-0000")
    assert (detail["state"], detail["incident"], detail["history_total"]) == ("ready", None, 1)
    assert [(outage["cause"], bool(outage["ended_at"])) for outage in detail["outages"]] == [("manual", True)]


def test_a_manual_cordon_can_drain_and_shows_the_jobs(service, run_cli, kubernetes_server):
    kubernetes_server.add_job("train", ["gpu-0001", "gpu-0002"])
    incident = json.loads(
        run_cli("node", "cordon", "gpu-0001", "--reason", "fan", "--drain", "wait", "--json")
    )
    wait_until(lambda: "default/train, 16 GPUs" in run_cli("incidents", str(incident["id"])))
    assert kubernetes_server.list_terminating() == set()
    run_cli("incident", "release", str(incident["id"]))
    wait_until(lambda: get_node_state(service, "gpu-0001") == "ready")


def test_pause_blocks_cordon_until_approved(service, run_cli):
    run_cli("pause", "--reason", "audit")
    try:
        service.send(build_alert("GpuThermalHeadroomCritical", node="gpu-0005", severity="critical"))
        wait_until(lambda: get_node_state(service, "gpu-0005") == "blocked")
        assert "paused by admin" in run_cli("status")
        (blocked_incident,) = wait_until(
            lambda: service.list_items("incidents", kind="blocked", state="open")
        )
        assert [
            item["node"] for item in service.list_items("incidents", member_of=blocked_incident["id"])
        ] == ["gpu-0005"]
        assert "on gpu-0005" in run_cli("incident", "show", str(blocked_incident["id"]))
        run_cli("incident", "approve", str(blocked_incident["id"]))
        wait_until(lambda: get_node_state(service, "gpu-0005") == "cordoned")
    finally:
        run_cli("resume")
    (guard,) = service.list_items("guards")
    assert (guard["nodes"], guard["out"], guard["max_out"], guard["reserve"], guard["room"]) == (
        20,
        1,
        8,
        2,
        5,
    )
    run_cli("node", "release", "gpu-0005")


def test_a_load_test_and_a_repair_are_recorded(service, run_cli):
    fault = build_alert("GpuSilentDataCorruption", node="gpu-0010", severity="critical")
    service.send(fault)
    wait_until(lambda: service.list_items("incidents", node="gpu-0010", cordon="out"))
    assert "counts only while" in run_cli("node", "load-test", "gpu-0010", "passed", role="jobs", code=2)
    service.send(as_resolved(fault))
    run_cli("node", "load-test", "gpu-0010", "failed", role="jobs")
    node = service.get("nodes/gpu-0010")
    assert (node["strikes"], node["cordon"]["health"]["load_test_passed"]) == (1, False)
    run_cli("node", "repaired", "gpu-0010")
    assert service.get("nodes/gpu-0010")["strike_history"] == []
    run_cli("node", "release", "gpu-0010")


def test_commands_on_foreign_ineligible_or_unknown_nodes_are_rejected(service, run_cli, kubernetes_server):
    kubernetes_server.cordon("gpu-0015")
    wait_until(lambda: get_node_state(service, "gpu-0015") == "foreign")
    assert "not cordoned by Burnwarden" in run_cli("node", "release", "gpu-0015", code=2)
    assert "not a GPU node" in run_cli("node", "hold", "cpu-0", code=2)
    assert "there is no node gpu-?" in run_cli("node", "hold", "gpu-?", code=2)
    assert "this needs operator or admin" in run_cli("node", "hold", "gpu-0016", role="read", code=2)
    assert kubernetes_server.list_cordoned() == {"gpu-0015"}
    kubernetes_server.uncordon("gpu-0015")


def test_a_host_list_gets_a_result_for_each_node(service, run_cli, kubernetes_server):
    response = service.request(
        "POST", "/api/v1/node-commands/hold", json={"nodes": "gpu-[0011-0012],cpu-0,x"}
    )
    assert [(result["node"], result["outcome"] == "rejected") for result in response["results"]] == [
        ("gpu-0011", False),
        ("gpu-0012", False),
        ("cpu-0", True),
        ("x", True),
    ]
    assert "3 of 3 nodes are held out" in run_cli("node", "hold", "gpu-[0011-0012]", "gpu-0013")
    assert kubernetes_server.list_cordoned() == {"gpu-0011", "gpu-0012", "gpu-0013"}
    assert run_cli("node", "gpu-[0012-0014]").count("cordoned") == 2
    run_cli("node", "release", "--label", "topology.kubernetes.io/rack=rack-2", code=1)  # two are in service
    assert kubernetes_server.list_cordoned() == set()


def test_an_operators_host_list_stops_at_the_guards(service, run_cli, kubernetes_server):
    with service.create_client("operator") as client:
        body = {"nodes": "gpu-[0003-0010]", "reason": "cables", "wait_seconds": 60}
        results = client.post("/api/v1/node-commands/cordon", json=body).json()["results"]
    assert [result["outcome"] for result in results] == ["done"] * 6 + ["rejected"] * 2
    assert "reserved for faults" in results[-1]["detail"]
    run_cli("node", "release", "gpu-[0003-0008]", role="operator")
    assert kubernetes_server.list_cordoned() == set()


def test_an_invalid_selection_changes_no_node(run_cli, kubernetes_server):
    assert "is not a host list" in run_cli("node", "hold", "gpu-0011,gpu-[0012", code=2)
    assert "at most 10,000 names" in run_cli("node", "hold", "gpu-[0000-99999999]", code=2)
    assert "no GPU node has the labels a=b" in run_cli("node", "hold", "--label", "a=b", code=2)
    assert "give either" in run_cli("node", "hold", code=2)
    product = kubernetes_server.get_node("gpu-0000")["metadata"]["labels"]["nvidia.com/gpu.product"]
    assert "all 20 GPU nodes" in run_cli(
        "node", "hold", "--label", f"nvidia.com/gpu.product={product}", code=2
    )
    assert kubernetes_server.list_cordoned() == set()


def test_a_window_marks_its_nodes(service, run_cli):
    add = ("maintenance", "add", "--for", "1h", "--reason", "firmware")
    assert "there is no node nope1, nope2" in run_cli(*add, "gpu-0001,nope[1-2]", code=2)
    window = json.loads(run_cli(*add, "--label", "topology.kubernetes.io/rack=rack-3", "--json"))
    assert service.get("nodes", state="planned")["total"] == 5
    assert "firmware" in run_cli("maintenance", "list")
    run_cli("maintenance", "end", str(window["id"]))
    assert service.get("nodes", state="planned")["total"] == 0


def test_test_alert_cordons_only_with_for_real(run_cli, kubernetes_server):
    labels = ("alertname=GpuThermalHeadroomCritical", "node=gpu-0017")
    assert "would cordon gpu-0017" in run_cli("test-alert", *labels, code=2)
    assert "BurnwardenTest" in run_cli("test-alert")
    assert kubernetes_server.list_cordoned() == set()
    assert "Cordon: done" in run_cli("test-alert", *labels, "--for-real")
    assert kubernetes_server.list_cordoned() == {"gpu-0017"}
    run_cli("node", "release", "gpu-0017")
