"""An alert cordons the correct node, pages, opens a ticket and is stored, despite other failures."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.actions import list_actions, wait_for_actions
from tests.support.alertmanager import Alertmanager
from tests.support.postgres import Postgres
from tests.support.prometheus import Prometheus
from tests.support.service import build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert, build_webhook

HOT = "GpuThermalHeadroomCritical"


def build_hot_alert(node, gpu=0):
    return build_alert(HOT, Hostname=node, gpu=gpu, severity="critical")


# 8 GPUs with 4 MIG instances each, under the GPU Operator's default strategy.
MIG_NODE_LABELS = {
    "nvidia.com/gpu.product": "NVIDIA-H200-MIG-1g.35gb",
    "nvidia.com/gpu.count": "32",
    "nvidia.com/gpu.slices.gi": "1",
    "nvidia.com/mig.strategy": "single",
}
# Only the capacity describes the GPUs of a node with these labels.
NO_GPU_LABELS = {f"nvidia.com/gpu.{name}": None for name in ("count", "replicas", "product", "present")}
SHORT_SOAK_RUNBOOK = """---
extends: gpu-thermal
release: {soak: 1s}
---
"""


def format_fleet_metrics(**celsius_by_node):
    """gpu-0000 runs an old dcgm-exporter. `celsius_by_node` sets the temperature of a node's GPU 3."""

    def get_celsius(node, index):
        return celsius_by_node.get(node, 60) if index == 3 else 60

    old, current = "DCGM_FI_DEV_GPU_TEMP{Hostname", "DCGM_FI_DEV_GPU_TEMP_CELSIUS{hostname"
    exporters = [(old, "gpu-0000", ""), (current, "gpu-0001", ""), (current, "gpu-0002", "")]
    exporters += [(current, "mig", f',GPU_I_ID="{instance}"') for instance in range(4)]
    exporters.append((current, "shared", ""))
    nvidia_series = [
        f'{prefix}="{node}",gpu="{index}",UUID="GPU-{node}-{index}"{mig_labels}}} {get_celsius(node, index)}'
        for prefix, node, mig_labels in exporters
        for index in range(4 if node == "shared" else 8)
    ]
    amd_series = [
        f'amd_gpu_{name}{{hostname="amd",gpu_id="{index}",gpu_partition_id="0"}} {value}'
        for index in range(8)
        for name, value in (("junction_temperature", get_celsius("amd", index)), ("health", 1))
    ]
    return "\n".join(nvidia_series + amd_series)


def test_a_hot_gpu_in_a_mixed_fleet_cordons_its_node_alone_pages_and_is_released_when_healthy(
    serve, start, scrape_target, postgres_url, kubernetes, pagerduty, jira, tmp_path
):
    kubernetes.add_nodes(3)
    kubernetes.add_node("mig", gpus=32, labels=MIG_NODE_LABELS)
    kubernetes.add_node("shared", gpus=16, labels=NO_GPU_LABELS)  # 4 GPUs with 4 time slices each
    kubernetes.add_node("amd", gpus=0, resources={"amd.com/gpu": "8"})
    (tmp_path / "gpu-thermal.md").write_text(SHORT_SOAK_RUNBOOK)
    prometheus = Prometheus()
    service = serve(
        database_url=postgres_url,
        kubernetes=kubernetes.config,
        prometheus={"url": prometheus.url},
        destinations=[pagerduty.build_config(), jira.build_config()],
        slos={"rules": {"for": "0s"}},
        runbooks={"dir": tmp_path},
        releases={"check_every": "300ms"},
        guards={"max_out": "75%", "max_new": "75%"},  # a wrong cordon must not be hidden by a guard
    )
    scrape_target.text = format_fleet_metrics()
    prometheus.rules = [service.run_cli("rules", "--config", service.config_file, "--only", "gates").stdout]
    prometheus.targets = {"dcgm": scrape_target.url, "burnwarden": f"{service.url}/metrics"}
    prometheus.alertmanagers = [start(Alertmanager(service.build_alertmanager_config())).url]
    start(prometheus)
    for record in ("burnwarden:node_gpus:max", "burnwarden:node_reporting_gpus:count"):
        query = f'count({record} == 8 or {record}{{node="shared"}} == 4)'
        wait_until(lambda query=query: prometheus.query_value(query) == 6, description=record)

    scrape_target.text = format_fleet_metrics(**{"gpu-0002": 93})
    wait_until(lambda: pagerduty.pages and jira.tickets, description="a page and a ticket")
    wait_for_actions(service)

    listing = kubernetes.run_kubectl("get", "node", "--no-headers").stdout.splitlines()
    assert [line.split()[0] for line in listing if "SchedulingDisabled" in line] == ["gpu-0002"]
    wait_until(lambda: kubernetes.list_events("gpu-0002"), description="an Event")
    described, _, events = kubernetes.run_kubectl("describe", "node", "gpu-0002").stdout.partition(
        "\nEvents:"
    )
    assert "burnwarden/" in described and HOT in described
    assert HOT in events

    [incident] = json.loads(service.run_cli("incidents", "--json").stdout)["items"]
    link = f"{service.url}/incidents/{incident['id']}"
    [page], [ticket] = pagerduty.pages, jira.tickets
    assert (page.title, page.triggers) == (f"{HOT} on gpu-0002 (cordoned)", 1)
    for part in ("GPU-gpu-0002-3", "93 °C", "nvidia-smi -q", "No earlier incident"):
        assert part in page.text and part in ticket.text
    assert link in page.text and link in json.dumps(ticket.fields)

    assert "gpu-0002" in service.run_cli("incidents").stdout
    output = service.run_cli("incidents", incident["id"]).stdout
    timeline = json.dumps(service.get(f"incidents/{incident['id']}"))
    for part in (HOT, "fired", "cordon", "oncall", f"/browse/{ticket.ref}"):
        assert part in output and part in timeline

    scrape_target.text = format_fleet_metrics()
    wait_until(lambda: not kubernetes.list_cordoned(), description="the release")
    wait_until(lambda: not pagerduty.open_pages, description="the page to be resolved")
    assert "passes for all 8 GPUs" in json.dumps(service.get(f"incidents/{incident['id']}"))
    assert (len(service.list_items("incidents", kind="node")), len(pagerduty.pages)) == (1, 1)
    fired = prometheus.query("count by (alertname, node) (count_over_time(ALERTS[10m]))")
    assert [series["metric"] for series in fired] == [{"alertname": HOT, "node": "gpu-0002"}]

    scrape_target.text = format_fleet_metrics(amd=101, shared=93)
    wait_until(lambda: len(pagerduty.open_pages) == 2, description="a page for each node")
    wait_until(lambda: kubernetes.list_cordoned() == {"amd", "shared"}, description="both cordons")
    scrape_target.text = format_fleet_metrics()
    wait_until(lambda: not kubernetes.list_cordoned(), description="both releases")


def test_duplicate_deliveries_to_two_replicas_give_one_incident_cordon_page_and_ticket(
    serve, postgres_url, kubernetes, pagerduty, jira
):
    kubernetes.add_nodes(20)
    destinations = [pagerduty.build_config(), jira.build_config()]
    replicas = [
        serve(database_url=postgres_url, kubernetes=kubernetes.config, destinations=destinations)
        for _ in "ab"
    ]
    alerts = [build_hot_alert("gpu-0007", gpu) for gpu in range(8)]

    # Each copy in another order, and all at once.
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: replicas[n % 2].send(*alerts[n:], *alerts[:n]), range(6)))
    wait_until(lambda: pagerduty.pages and jira.tickets, description="a page and a ticket")
    wait_for_actions(replicas[0])

    [incident] = replicas[1].list_items("incidents")
    assert len(replicas[0].get(f"incidents/{incident['id']}")["alerts"]) == 8
    assert kubernetes.list_cordoned() == {"gpu-0007"}
    assert [action["state"] for action in list_actions(replicas[0], "cordon")] == ["done"]
    assert len(wait_until(lambda: kubernetes.list_events("gpu-0007"))) == 1
    assert (len(pagerduty.requests), len(jira.tickets)) == (1, 1)


def test_400_nodes_alert_through_a_kill_and_exactly_ten_are_cordoned(
    serve, postgres_url, kubernetes, pagerduty, jira
):
    gpu, cpu = kubernetes.add_nodes(200), kubernetes.add_nodes(200, "cpu", gpus=0)
    service = serve(
        database_url=postgres_url,
        kubernetes=kubernetes.config,
        destinations=[pagerduty.build_config(), jira.build_config()],
        outbox={"lease": "5s"},
    )
    alerts = [build_hot_alert(node) for pair in zip(cpu, gpu, strict=True) for node in pair]

    # Kill it when part of the guard capacity of ten is used and more alerts have just been committed.
    service.send(*alerts[:8])
    wait_until(kubernetes.list_cordoned, interval=0.01)
    service.send(*alerts[8:200])
    service.kill()
    service.start()
    service.send(*alerts[200:])
    service.send(*alerts)

    def list_blocked_pages():
        return [page for page in pagerduty.pages if "cordons are blocked" in page.title]

    wait_until(
        lambda: list_blocked_pages() and len(list_actions(service, "cordon", "done")) >= 10,
        description="ten cordons",
        interval=0.3,
    )
    wait_for_actions(service)

    cordoned = kubernetes.list_cordoned()
    assert len(cordoned) == 10 and cordoned <= set(gpu)
    assert len(service.list_items("incidents", kind="node", limit=500)) == 400
    [page] = list_blocked_pages()
    for part in ("still in service: its cordon is blocked", "burnwarden incident approve", "nvidia-smi -q"):
        assert part in page.text
    assert len(pagerduty.pages) <= 6, [page.title for page in pagerduty.pages]
    assert len(jira.tickets) <= 5, [ticket.title for ticket in jira.tickets]


def test_cordons_do_not_wait_for_a_hanging_pager_or_a_failing_tracker(
    serve, postgres_url, kubernetes, pagerduty, jira
):
    first, *others = kubernetes.add_nodes(60)[:3]
    service = serve(
        database_url=postgres_url,
        kubernetes=kubernetes.config,
        # The hang never times out, so a cordon that waited for the page would never take effect.
        destinations=[pagerduty.build_config(timeout="1h"), jira.build_config(settle="2s")],
        outbox={"lease": "2h", "longest_retry": "1s"},
    )
    pagerduty.inject_failure("hang")
    jira.inject_failure(500)
    service.send(build_hot_alert(first))
    wait_until(lambda: pagerduty.requests and jira.requests, description="both to be tried")

    service.send(*map(build_hot_alert, others))
    wait_until(lambda: kubernetes.list_cordoned() == {first, *others}, description="three cordons")
    assert pagerduty.pages == jira.tickets == []

    pagerduty.clear_failure()
    jira.clear_failure()
    wait_until(
        lambda: len(pagerduty.pages) >= 3 and len(jira.tickets) >= 3, description="all to be delivered"
    )
    wait_for_actions(service)
    assert (len(pagerduty.pages), len(jira.tickets)) == (3, 3)


def test_a_database_that_is_down_gives_503_and_recovery_needs_no_restart(serve, start, kubernetes, pagerduty):
    kubernetes.add_nodes(4)
    database = start(Postgres())
    service = serve(
        database_url=database.get_url(), kubernetes=kubernetes.config, destinations=[pagerduty.build_config()]
    )
    alertmanager = start(Alertmanager(service.build_alertmanager_config()))

    database.kill()
    alertmanager.post(build_hot_alert("gpu-0001"))
    response = service.http.post(
        service.webhook_url,
        json=build_webhook(build_hot_alert("gpu-0003")),
        headers=build_auth_header("webhook"),
    )
    assert (response.status_code, response.headers["content-type"]) == (503, "application/problem+json")
    assert "database" in response.text
    assert [service.http.get(path).status_code for path in ("/api/v1/incidents", "/healthz")] == [503, 200]

    database.start()
    wait_until(lambda: pagerduty.pages, description="Alertmanager's retry to page")
    assert kubernetes.list_cordoned() == {"gpu-0001"}
    assert [incident["subject"] for incident in service.list_items("incidents")] == ["gpu-0001"]
    wait_until(service.is_ready)


def test_dry_run_changes_no_node_and_sends_no_notification(serve, kubernetes, pagerduty, jira, slack):
    kubernetes.add_nodes(4)
    before = kubernetes.get_node("gpu-0001")
    destinations = [pagerduty.build_config(), jira.build_config(), slack.build_config()]
    service = serve(dry_run=True, kubernetes=kubernetes.config, destinations=destinations)

    service.send(build_hot_alert("gpu-0001"))
    wait_until(lambda: list_actions(service, "ticket"))

    actions = list_actions(service)
    assert {action["kind"] for action in actions} == {"cordon", "page", "drain", "ticket"}
    assert {(action["state"], action["result"]) for action in actions} == {("skipped", "this is a dry run")}
    service.stop()
    assert kubernetes.get_node("gpu-0001") == before and kubernetes.list_events("gpu-0001") == []
    assert pagerduty.requests == jira.requests == slack.requests == []
