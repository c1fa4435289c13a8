"""Changing the configuration of a running service."""

import signal

import pytest

from tests.e2e.harness import ServiceHarness
from tests.support.automation import NO_RESULT, SiteAutomation
from tests.support.fakes.server import Fake, Reply
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert


@pytest.fixture(scope="module")
def service(start_shared):
    return start_shared(Service({"runbooks": {"reload_every": "1h"}}))


def reload_with(service, **config):
    service.config |= config
    service.write_config()
    return service.request("POST", "/api/v1/reload")


def get_status_code(service, token):
    return service.http.get("/api/v1/status", headers={"Authorization": f"Bearer {token}"}).status_code


def test_restart_keys_are_named_and_other_keys_are_applied(service):
    report = reload_with(service, dry_run=True, guards={"max_out": "20%"})
    assert (report["error"], report["changed"], report["restart_required"]) == (None, ["guards"], ["dry_run"])
    assert service.get("status")["dry_run"] is False
    report = reload_with(service, dry_run=None)
    assert (report["changed"], report["restart_required"]) == ([], [])


def test_invalid_file_applies_nothing_and_opens_an_incident(service):
    tokens = [*service.config["tokens"], {"name": "new", "role": "read", "token": "new-token"}]
    assert "no-such-slo" in reload_with(service, tokens=tokens, slos={"disabled": ["no-such-slo"]})["error"]
    assert get_status_code(service, "new-token") == 401
    assert "burnwarden_config_last_reload_successful 0" in service.http.get("/metrics").text
    assert "invalid" in service.list_items("incidents", state="open", kind="system")[0]["title"]
    assert service.get("audit", limit=1)["items"][0]["outcome"] == "refused"

    service.config["slos"] = None
    service.write_config()
    service.send_signal(signal.SIGHUP)
    wait_until(lambda: get_status_code(service, "new-token") == 200)
    wait_until(lambda: not service.list_items("incidents", state="open", kind="system"))


def test_emptied_file_is_rejected(service):
    service.config_file.write_text("")
    assert "empty" in service.request("POST", "/api/v1/reload")["error"]
    assert reload_with(service)["error"] is None


def test_slos_and_drills_are_replaced(service):
    def list_names():
        return [{item["name"] for item in service.list_items(path)} for path in ("budgets", "drills")]

    slos, drills = list_names()
    reload_with(service, slos={"disabled": [min(slos)]}, drills={"disabled": [min(drills)]})
    assert list_names() == [slos - {min(slos)}, drills - {min(drills)}]
    reload_with(service, slos=None, drills=None)
    assert list_names() == [slos, drills]


@pytest.mark.parametrize("change", ["removed", "renamed", "changed"])
def test_open_page_is_resolved_after_its_destination_changes(service, pagerduty, change):
    def list_results():
        actions = service.list_items("actions", incident=incident_id, kind="page")
        return {(action["verb"], action["state"]) for action in actions}

    pager = pagerduty.build_config(name=change)
    reload_with(service, destinations=[pager])
    alert = build_alert(f"Example_{change}", severity="critical")
    service.send(alert)
    incident_id = service.list_items("incidents", subject=f"Example_{change}")[0]["id"]
    wait_until(lambda: ("raise", "done") in list_results())

    replacements = {
        "removed": [],
        "renamed": [pager | {"name": "new"}],
        "changed": [pager | {"timeout": "9s"}],
    }
    assert reload_with(service, destinations=replacements[change])["changed"] == ["destinations"]
    service.request("POST", f"/api/v1/incidents/{incident_id}/close")
    wait_until(lambda: ("resolve", "done") in list_results())


def test_swapped_secret_volume_rotates_a_token(serve, tmp_path):
    def publish_token(token):
        (tmp_path / f"..{token}").mkdir()
        (tmp_path / f"..{token}" / "token").write_text(token)
        (tmp_path / "..data_tmp").symlink_to(f"..{token}")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish_token("first")
    (tmp_path / "token").symlink_to("..data/token")
    tokens = [{"name": "mounted", "role": "read", "token_file": tmp_path / "token"}]
    service = serve(tokens=tokens, runbooks={"reload_every": "1s"})
    assert get_status_code(service, "first") == 200
    publish_token("second")
    wait_until(lambda: get_status_code(service, "second") == 200)
    assert get_status_code(service, "first") == 401


class UnavailableServer(Fake):
    """Only records the requests."""

    def handle_request(self, request):
        return Reply(503)

    def list_credentials(self, path):
        return [request.headers["Authorization"] for request in self.requests if path in request.path]


def test_monitoring_credentials_are_replaced_but_never_sent_to_a_previous_url(serve, start, tmp_path):
    def has_both_credentials(expected):
        return all(expected in server.list_credentials(path) for path in ("/api/v1/", "/api/v2/"))

    server = start(UnavailableServer("monitoring"))
    (token_file := tmp_path / "token").write_text("first")
    access = {"bearer_token_file": token_file}
    service = serve(
        prometheus=access | {"url": server.url},
        alertmanager=access | {"urls": [server.url], "reconcile_every": "1s"},
        runbooks={"reload_every": "1h"},
    )
    wait_until(lambda: has_both_credentials("Bearer first"))
    token_file.write_text("second")
    report = reload_with(service)
    assert (report["changed"], report["restart_required"]) == (["alertmanager", "prometheus"], [])
    wait_until(lambda: has_both_credentials("Bearer second"))

    token_file.write_text("third")
    report = reload_with(service, prometheus=access | {"url": f"{server.url}/other"})
    assert (report["changed"], report["restart_required"]) == (["alertmanager"], ["prometheus"])
    wait_until(lambda: "Bearer third" in server.list_credentials("/api/v2/"))
    assert "Bearer third" not in server.list_credentials("/api/v1/")


def test_changed_task_applies_to_the_next_run_and_a_running_one_finishes(kubernetes):
    with (
        SiteAutomation(kubernetes) as first,
        SiteAutomation(kubernetes) as second,
        ServiceHarness(
            kubernetes,
            kubernetes=kubernetes.config,
            tasks=first.build_task_configs("load-test"),
            repairs={"max_concurrent": "100%"},
        ) as harness,
    ):
        first.set_outcomes(node := harness.add_node(), "load-test", NO_RESULT)
        harness.post("tasks", task="load-test", node=node)
        run = first.wait_for_run(node, "load-test")
        report = reload_with(harness.service, tasks=second.build_task_configs("load-test", "added"))
        assert report["changed"] == ["tasks"]
        for task in ("load-test", "added"):
            harness.post("tasks", task=task, node=(other_node := harness.add_node()))
            second.wait_for_run(other_node, task)
        assert first.send_result(run, "succeeded").json()["outcome"] == "succeeded"
        assert (first.runs, second.list_task_names(node)) == ([run], [])


def test_replicas_that_reload_in_turn_deliver_each_page_once(serve, postgres_url, pagerduty):
    def send_alert(replica, name):
        replica.send(alert := build_alert(name, severity="critical"))
        wait_until(lambda: name in str(pagerduty.open_pages))
        return alert

    config = {"database_url": postgres_url, "destinations": [pagerduty.build_config(name="old")]}
    first, second = (serve(config, runbooks={"reload_every": "1h"}) for _ in range(2))
    send_alert(first, "Before")
    destinations = [pagerduty.build_config(name="new")]
    assert reload_with(first, destinations=destinations)["changed"] == ["destinations"]
    send_alert(first, "OnReloaded")
    send_alert(second, "OnStale")
    assert reload_with(second, destinations=destinations)["changed"] == ["destinations"]
    for incident in second.list_items("incidents", state="open"):
        second.request("POST", f"/api/v1/incidents/{incident['id']}/close")
    wait_until(lambda: not pagerduty.open_pages)
    verbs = sorted(request.json["event_action"] for request in pagerduty.requests)
    assert verbs == ["resolve"] * 3 + ["trigger"] * 3
