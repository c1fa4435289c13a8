"""Which processes may share a database, and what they share through it."""

import re

import pytest

from burnwarden.domain.errors import RejectedError
from burnwarden.domain.policy import ClusterName
from burnwarden.workflows.system.database_owner import claim_database
from tests.support.pgbouncer import PgBouncer
from tests.support.service import TOKENS, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert

THERMAL_ALERT = "GpuThermalHeadroomCritical"


def get_startup_error(**config):
    service = Service(config)
    result = service.run_cli("serve", "--config", service.write_config(), check=False)
    service.close()
    assert result.returncode and "Traceback" not in result.stderr
    return " ".join(result.stderr.split())


async def test_a_database_belongs_to_the_first_cluster_that_names_itself(db):
    for name in ("", "prod-a", "prod-a"):
        await claim_database(db, ClusterName(value=name))
    for name in ("prod-b", ""):
        with pytest.raises(RejectedError, match="belongs to cluster 'prod-a'"):
            await claim_database(db, ClusterName(value=name))
    await claim_database(db, ClusterName(value="prod-b", previous_values=("prod-a",)))
    with pytest.raises(RejectedError, match="belongs to cluster 'prod-b'"):
        await claim_database(db, ClusterName(value="prod-a"))


def test_a_second_process_and_another_cluster_cannot_serve_a_sqlite_file(serve):
    service = serve(cluster={"value": "prod-a"})
    state_directory = service.config["state_dir"]
    assert "another Burnwarden process" in get_startup_error(state_dir=state_directory)
    service.kill()
    assert "previous_values" in get_startup_error(state_dir=state_directory, cluster={"value": "prod-b"})


@pytest.mark.empty_database
def test_an_active_and_a_dry_run_replica_behind_pgbouncer(serve, start, postgres, postgres_url, kubernetes):
    nodes = kubernetes.add_nodes(20)
    url = start(PgBouncer(postgres)).get_url(postgres_url)
    standby = serve(database_url=url, kubernetes=kubernetes.config, dry_run=True)
    xid_labels = {"alertname": "GpuXidFatal", "xid": "79", "node": nodes[0]}
    standby.request("POST", "/api/v1/test-alert", json={"labels": xid_labels})
    active = serve(database_url=url, kubernetes=kubernetes.config)
    assert active.list_items("incidents", state="open", node=nodes[0]) == []

    browser = standby.create_client(None)
    browser.post("/login", data={"token": TOKENS["admin"]})
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/drills").text)[1]
    thermal_labels = {"alertname": THERMAL_ALERT, "severity": "critical", "Hostname": nodes[1]}
    for response in (
        standby.http.post("/api/v1/test-alert", json={"labels": thermal_labels}),
        standby.http.post(f"/api/v1/nodes/{nodes[1]}/cordon", json={"reason": "test"}),
        standby.http.post("/api/v1/resume"),
        browser.post(f"/nodes/{nodes[1]}/hold", data={"csrf": csrf, "reason": "test"}),
    ):
        assert response.status_code == 409 and "active replica" in response.text

    standby.send(build_alert(THERMAL_ALERT, Hostname=nodes[2], severity="critical"))
    assert list(wait_until(kubernetes.list_cordoned)) == [nodes[2]]
    standby.request("POST", "/api/v1/pause")

    cookie = {"Cookie": f"burnwarden={browser.cookies['burnwarden']}"}
    assert active.http.get("/incidents", headers=cookie).status_code == 200
    assert browser.post("/logout", data={"csrf": csrf}).status_code == 303
    for replica in (active, standby):
        assert replica.http.get("/incidents", headers=cookie).next_request.url.path == "/login"

    def sign_in(replica, token, address="192.0.2.1"):
        return replica.http.post("/login", data={"token": token}, headers={"X-Forwarded-For": address})

    assert [sign_in(standby, "wrong").status_code for _ in range(10)] == [403] * 10
    throttled = next(filter(lambda r: r.status_code == 429, (sign_in(active, "wrong") for _ in range(9))))
    assert int(throttled.headers["Retry-After"]) > 0
    assert sign_in(active, "wrong", "192.0.2.2").status_code == 403
    assert sign_in(active, TOKENS["admin"]).status_code == 303
    for replica in (active, standby):
        assert "Traceback" not in replica.read_log() and "prepared statement" not in replica.read_log()
