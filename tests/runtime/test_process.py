"""Probes, signals, clock steps and defaults of the running process."""

import json
import re
import resource
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.postgres import Postgres
from tests.support.programs import run_program
from tests.support.service import BURNWARDEN, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert, build_webhook

RUNBOOK = "---\nmatch: ['{alertname=\"DiskFull\"}']\nsteps: [{do: ticket}]\n---\n# Disk full\n"


@pytest.fixture(scope="module")
def service(start_shared, tmp_path_factory):
    """It has no configured tokens, and at most 128 file descriptors."""
    runbooks = {"dir": tmp_path_factory.mktemp("runbooks"), "reload_every": "1h"}
    program = ("sh", "-c", 'ulimit -n 128 && exec "$@"', "sh", *BURNWARDEN)
    service = start_shared(Service({"tokens": None, "runbooks": runbooks}, program=program))
    admin_token = (service.config["state_dir"] / "admin-token").read_text()
    service.http.headers["Authorization"] = f"Bearer {admin_token}"
    return service


def test_the_printed_receiver_can_only_send_alerts(service):
    path = json.loads(wait_until(lambda: re.search(r"credentials_file: (.*)", service.read_log()))[1])
    headers = {"Authorization": f"Bearer {Path(path).read_text()}"}
    body = build_webhook(build_alert("Odd"))
    assert service.http.post(f"{service.webhook_url}?source=a", json=body, headers=headers).status_code == 200
    assert service.http.post("/api/v1/pause", headers=headers).status_code == 403


def test_idle_connections_beyond_the_descriptor_limit_do_not_block_the_webhook(service):
    assert resource.prlimit(service.pid, resource.RLIMIT_NOFILE)[0] == 128
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", service.port)))
        client = stack.enter_context(service.create_client(None))
        response = client.post(
            service.webhook_url, json=build_webhook(build_alert("Odd")), headers=service.http.headers
        )
    assert response.status_code == 200


def test_an_unknown_query_parameter_is_rejected_with_the_nearest_name(service):
    for path in ("incidents", "nodes", "actions", "runbooks", "status", "incidents/1"):
        response = service.http.get(f"/api/v1/{path}?stat=")
        assert response.status_code == 400 and "'stat'" in response.json()["detail"], path
    assert "did you mean 'state'" in service.http.get("/api/v1/incidents?limit=1&stat=open").text
    assert service.http.get("/api/v1/incidents?limit=1&state=open").status_code == 200


def test_sighup_reloads_runbooks(service):
    (service.config["runbooks"]["dir"] / "disk-full.md").write_text(RUNBOOK)
    service.send_signal(signal.SIGHUP)
    wait_until(lambda: "disk-full" in [runbook["name"] for runbook in service.list_items("runbooks")])


def test_probes_report_a_read_only_and_a_hung_database(serve, start):
    postgres = start(Postgres())
    service = serve(database_url=postgres.get_url())
    for value, expected_status in (("on", 503), ("off", 200)):
        postgres.run_sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        postgres.run_sql("SELECT pg_reload_conf()")
        wait_until(lambda status=expected_status: service.http.get("/readyz").status_code == status)

    backend_pids = postgres.run_sql(
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'burnwarden'"
    ).split()
    with ExitStack() as stack:
        postgres.suspend()
        stack.callback(postgres.resume)
        run_program("sh", "-c", f"kill -STOP {' '.join(backend_pids)}", check=False)
        stack.callback(run_program, "sh", "-c", f"kill -CONT {' '.join(backend_pids)}", check=False)
        assert "burnwarden_database_up 0.0" in service.http.get("/metrics", timeout=10).text
        assert service.http.get("/metrics/drills", timeout=10).status_code == 200
    wait_until(lambda: "burnwarden_database_up 1.0" in service.http.get("/metrics").text)


def test_periodic_jobs_continue_after_the_clock_is_stepped_back(start, tmp_path):
    offset_file = tmp_path / "offset"
    offset_file.write_text("+0")
    environment = {
        "LD_PRELOAD": run_program("faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD").stdout.strip(),
        "FAKETIME_TIMESTAMP_FILE": offset_file,
        "FAKETIME_CACHE_DURATION": 1,
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        "FAKETIME_FORCE_MONOTONIC_FIX": 0,  # it makes timed waits on a real monotonic clock spin
    }
    service = start(Service(env=environment))

    def get_run_count():
        match = re.search(r'utilisation_ratio_count\{loop="umbrellas"\} (\d+)', service.get("/metrics"))
        return int(match[1]) if match else 0

    wait_until(get_run_count)
    offset_file.write_text("-1h")
    wait_until(lambda: "clock was stepped back" in service.read_log())
    initial_count = get_run_count()
    wait_until(lambda: get_run_count() >= initial_count + 2)
