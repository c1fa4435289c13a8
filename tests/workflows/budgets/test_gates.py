"""Freezes through the API and CLI of two replicas, as operators and deploy tools use them."""

import json
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.postgres import Postgres
from tests.support.prometheus import Prometheus
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert
from tests.workflows.budgets.cluster import GATES

SCOPE = "training-platform"
RUNBOOK = """---
title: The fabric is partitioned
match: '{alertname="FabricPartitioned"}'
steps:
  - {do: freeze}
---
"""
WAITING_RUNBOOK = """---
title: Follows the network
match: '{alertname="StorageSlow"}'
steps:
  - {do: freeze, scope: storage, when: {budget: {name: network, states: [frozen]}}}
---
"""


def read_example(name):
    return yaml.safe_load((GATES / name).read_text())


@pytest.fixture(scope="module")
def database(start_shared):
    return start_shared(Postgres())


@pytest.fixture(scope="module")
def replicas(start_shared, database, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runbooks")
    (directory / "partition.md").write_text(RUNBOOK)
    (directory / "storage.md").write_text(WAITING_RUNBOOK)
    config = {
        "database_url": database.create_database(),
        "runbooks": {"dir": directory},
        "budgets": {"trust_cache_for": "5s", "scopes": ["network"]},
    }
    return [start_shared(Service(config)) for _ in range(2)]


@pytest.fixture
def service(replicas):
    yield replicas[0]
    replicas[0].request("POST", "/api/v1/thaws", json={"scope": SCOPE, "reason": "the test is over"})


def freeze_scope(service):
    service.request("POST", "/api/v1/freezes", json={"scope": SCOPE, "reason": "audit"})


def is_allowed(service, scope=SCOPE):
    return service.get(f"policy/{scope}")["changes_allowed"]


def test_manual_freeze_is_visible_on_every_replica_and_kept_in_history(service, replicas):
    service.run_cli("freeze", SCOPE, "--reason", "café \x1b[2J audit")
    assert not is_allowed(service)
    wait_until(lambda: not is_allowed(replicas[1]))
    rejection = replicas[1].run_cli("may-deploy", SCOPE, role="read", check=False)
    assert rejection.returncode == 1
    assert r"frozen by admin: café \x1b[2J audit" in rejection.stdout
    replicas[1].run_cli("thaw", SCOPE, "--reason", "done")
    wait_until(lambda: is_allowed(service))
    assert "No freezes" in service.run_cli("freezes").stdout
    [record] = json.loads(service.run_cli("freezes", "--all", "--json", "--limit", "1").stdout)["items"]
    assert (record["active"], record["ended_by"], record["end_reason"]) == (False, "admin", "done")


def test_with_no_data_changes_are_allowed_unless_strict(service):
    result = service.run_cli("may-deploy", SCOPE)
    assert f"{SCOPE}: unknown, changes are allowed" in result.stdout
    assert service.run_cli("may-deploy", SCOPE, "--strict", check=False).returncode == 2
    assert service.run_cli("may-deploy", "trainig", check=False).returncode == 2
    assert service.http.get("/api/v1/policy/trainig").status_code == 404
    assert {item["remaining"] for item in service.list_items("budgets", limit=5)} == {None}
    assert "no Prometheus is configured" in service.run_cli("budgets").stderr


def test_a_period_is_excluded_and_counted_again(service):
    result = service.run_cli(
        "budget", "exclude", "node-readiness", "--since", "2h", "--reason", "rack move", "--json"
    )
    assert "by admin: rack move" in service.run_cli("budget", "node-readiness").stdout
    service.run_cli("budget", "include", "node-readiness", str(json.loads(result.stdout)["id"]))
    assert service.get("budgets/node-readiness")["exclusions"] == []
    assert "No cordons" in service.run_cli("budget", "spend", "--by", "node").stdout


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("freezes", {"scope": "nowhere", "reason": "x"}, 404),
        ("freezes", {"scope": SCOPE, "reason": " "}, 400),
        ("freezes", {"scope": SCOPE, "reason": "x", "duration": "soon"}, 400),
        ("exceptions", {"scope": SCOPE, "reason": "x", "duration": "1y"}, 400),
        ("exceptions", {"scope": SCOPE, "reason": "x", "change": " "}, 400),
        ("exceptions", {"scope": SCOPE, "reason": "x", "change": "a\nb"}, 400),
        ("exceptions", {"scope": SCOPE, "reason": "x", "change": "a" * 201}, 400),
        ("exceptions", {"scope": SCOPE, "reason": "x", "change": 7}, 400),
        ("freezes", {"scope": SCOPE, "reason": "x", "change": "7"}, 400),
    ],
)
def test_invalid_request_changes_nothing(service, path, body, status):
    assert service.http.post(f"/api/v1/{path}", json=body).status_code == status
    assert service.list_items("freezes", active=True) == service.list_items("exceptions", active=True) == []


def test_freeze_thaw_and_exception_require_admin(service):
    with service.create_client("read") as reader:
        for path in ("freezes", "thaws", "exceptions"):
            assert reader.post(f"/api/v1/{path}", json={"scope": SCOPE, "reason": "x"}).status_code == 403


def test_a_runbook_freezes_until_its_incident_closes_and_others_can_depend_on_that(service):
    partition, slow = build_alert("FabricPartitioned", scope="network"), build_alert("StorageSlow")
    service.send(partition)
    wait_until(lambda: not is_allowed(service, "network"))
    [record] = service.list_items("freezes", scope="network")
    assert (record["kind"], record["incident"] > 0) == ("incident", True)
    service.send(slow)
    wait_until(lambda: not is_allowed(service, "storage"))
    service.send(as_resolved(partition), as_resolved(slow))
    wait_until(lambda: is_allowed(service, "network") and is_allowed(service, "storage"))


def test_runbook_freeze_of_unknown_scope_logs_error(service, replicas):
    service.send(build_alert("FabricPartitioned", scope="netwrok"))
    wait_until(lambda: any("there is no scope 'netwrok'" in replica.read_log() for replica in replicas))
    assert service.list_items("freezes", scope="netwrok") == []


def test_argo_cd_hook_fails_permanently_only_during_freeze(service):
    job = read_example("argocd-presync.yaml")["spec"]
    _, *arguments = job["template"]["spec"]["containers"][0]["command"]
    assert service.run_cli(*arguments, role="read").returncode == 0
    freeze_scope(service)
    code = service.run_cli(*arguments, role="read", check=False).returncode
    assert [code] == job["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"]


def test_argo_rollouts_check_returns_200_with_json_decision(service):
    web = read_example("argo-rollouts.yaml")["spec"]["metrics"][0]["provider"]["web"]
    path = urlsplit(web["url"]).path.replace("{{args.scope}}", SCOPE)
    headers = {
        header["key"]: header["value"]
        .replace("{{args.token}}", TOKENS["read"])
        .replace("{{args.change}}", "")
        for header in web["headers"]
    }
    field = web["jsonPath"].strip("{$.}")
    assert service.request("GET", path, headers=headers)[field] is True
    freeze_scope(service)
    assert service.request("GET", path, headers=headers)[field] is False


def test_flagger_hook_returns_decision_as_status_and_reads_token_from_body(service):
    def list_statuses(token):
        with service.create_client(None) as flagger:
            body = {"name": "launcher", "namespace": "prod", "phase": "Waiting", "checksum": "85d557f47b"}
            return {
                flagger.post(
                    urlsplit(hook["url"]).path,
                    json=body | {"metadata": dict.fromkeys(hook["metadata"], token)},
                ).status_code
                for hook in read_example("flagger.yaml")["spec"]["analysis"]["webhooks"]
            }

    assert [list_statuses(token) for token in (TOKENS["read"], TOKENS["webhook"], "")] == [
        {200},
        {403},
        {401},
    ]
    freeze_scope(service)
    assert list_statuses(TOKENS["read"]) == {423}


def check_api_gate(service, change):
    return service.get(f"policy/{SCOPE}", change=change)["changes_allowed"]


def check_argo_cd_gate(service, change):
    container = read_example("argocd-presync.yaml")["spec"]["template"]["spec"]["containers"][0]
    [variable] = [entry["name"] for entry in container["env"] if "burnwarden/change" in str(entry)]
    arguments = [argument.replace(f"$({variable})", change) for argument in container["command"][1:]]
    return {0: True, 1: False}[service.run_cli(*arguments, role="read", check=False).returncode]


def check_argo_rollouts_gate(service, change):
    web = read_example("argo-rollouts.yaml")["spec"]["metrics"][0]["provider"]["web"]
    headers = {
        header["key"]: header["value"]
        .replace("{{args.token}}", TOKENS["read"])
        .replace("{{args.change}}", change)
        .encode()
        for header in web["headers"]
    }
    path = urlsplit(web["url"]).path.replace("{{args.scope}}", SCOPE)
    return service.request("GET", path, headers=headers)["changes_allowed"]


def check_flagger_gate(service, change):
    values = {"token": TOKENS["read"], "change": change}
    [status] = {
        service.http.post(
            urlsplit(hook["url"]).path, json={"metadata": {key: values[key] for key in hook["metadata"]}}
        ).status_code
        for hook in read_example("flagger.yaml")["spec"]["analysis"]["webhooks"]
    }
    return {200: True, 423: False}[status]


@pytest.mark.parametrize(("change", "other_change"), [("007", "7"), ("fix/café #1&a=b+c%20", "fix/café")])
def test_exception_for_one_change_allows_only_that_change_at_every_gate(service, change, other_change):
    freeze_scope(service)
    output = service.run_cli("exception", SCOPE, "--change", change, "--reason", "rollback").stdout
    assert f"allows change {change} until" in output
    [exception] = service.list_items("exceptions", active=True)
    assert exception["change"] == change
    for check_gate in (check_api_gate, check_argo_cd_gate, check_argo_rollouts_gate, check_flagger_gate):
        assert [check_gate(service, text) for text in (change, other_change, "")] == [True, False, False]
    freeze_scope(service)
    assert not check_api_gate(service, change)
    service.request("DELETE", f"/api/v1/exceptions/{exception['id']}")


def test_exception_without_change_allows_every_change(service):
    freeze_scope(service)
    exception = service.request("POST", "/api/v1/exceptions", json={"scope": SCOPE, "reason": "rollback"})
    assert (exception["change"], is_allowed(service), check_api_gate(service, "7")) == (None, True, True)
    service.request("DELETE", f"/api/v1/exceptions/{exception['id']}")


def test_replica_without_database_denies_changes(service, database):
    assert is_allowed(service)
    database.stop()
    try:
        wait_until(lambda: not is_allowed(service))
        result = service.run_cli("may-deploy", SCOPE, check=False)
        assert (result.returncode, "has not reached its database" in result.stdout) == (2, True)
    finally:
        database.start()
    wait_until(lambda: is_allowed(service))


def test_resolution_during_prometheus_outage_does_not_end_freeze(serve, start, tmp_path):
    (tmp_path / "partition.md").write_text(RUNBOOK)
    prometheus = start(Prometheus())
    service = serve(runbooks={"dir": tmp_path}, prometheus={"url": prometheus.url})
    firing = build_alert("FabricPartitioned", scope="cluster")
    service.send(firing)
    wait_until(lambda: not service.get("policy/cluster")["changes_allowed"])

    def has_thaw_result(expected_text):
        return any(
            expected_text in (action["result"] or "") for action in service.list_items("actions", kind="thaw")
        )

    prometheus.stop()
    service.send(as_resolved(firing))
    wait_until(lambda: has_thaw_result("may have ended only because"))
    prometheus.start()
    wait_until(lambda: has_thaw_result("Prometheus is back"))
    assert not service.get("policy/cluster")["changes_allowed"]
