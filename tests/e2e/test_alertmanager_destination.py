"""The `alertmanager` destination, against real Alertmanagers."""

from tests.e2e.actions import list_actions, wait_for_actions
from tests.support.alertmanager import Alertmanager
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

MARKER = "burnwarden_notification"


def build_destination(*peers):
    urls = [peer.url for peer in peers]
    return {"name": "routed", "type": "alertmanager", "urls": urls, "resend_every": "300ms"}


def list_forwarded(peer):
    return [alert for alert in peer.list_alerts() if MARKER in alert["labels"]]


def test_alert_survives_restarts_and_is_resolved_at_every_peer_by_another_replica(start, postgres_url):
    first_peer, second_peer = peers = [start(Alertmanager()) for _ in range(2)]
    config = {"database_url": postgres_url, "destinations": [build_destination(*peers)]}
    service = start(Service(config))
    second_peer.kill()
    firing = build_alert("DiskFull", severity="page", team="storage", annotations={"summary": "99% used"})
    service.send(firing)
    wait_for_actions(service)
    [forwarded] = list_forwarded(first_peer)
    expected_labels = {"alertname": "DiskFull", "team": "storage", "severity": "critical"}
    assert forwarded["labels"].items() >= expected_labels.items()
    assert "99% used" in forwarded["annotations"]["summary"]
    assert forwarded["generatorURL"] == f"{service.url}/incidents/1"

    service.kill()
    first_peer.kill()
    for peer in peers:
        peer.start()
    replica = start(Service(config | {"destinations": [build_destination(*peers) | {"name": "renamed"}]}))
    for peer in peers:
        [restored] = wait_until(lambda peer=peer: list_forwarded(peer))
        assert (restored["labels"], restored["startsAt"]) == (forwarded["labels"], forwarded["startsAt"])

    replica.send(as_resolved(firing))
    wait_until(lambda: not any(map(list_forwarded, peers)), description="the resolution at both peers")


def test_catch_all_route_causes_no_loop_and_a_late_page_outlives_its_resolution(start):
    peer = Alertmanager()
    service = Service(
        {
            "destinations": [build_destination(peer)],
            "alertmanager": {"urls": [peer.url], "reconcile_every": "200ms", "min_uptime": "1s"},
            "outbox": {"first_retry": "100ms", "longest_retry": "200ms"},
        }
    )
    peer.config = service.build_alertmanager_config(group_by=["..."])
    start(service)
    service.send(missed := build_alert("UpsOnBattery", severity="critical"))
    wait_until(lambda: "cannot be reached" in list_actions(service, "page")[0]["result"])
    service.send(as_resolved(missed))
    start(peer)
    wait_for_actions(service)
    [late_page] = list_forwarded(peer)
    assert "(missed)" in late_page["annotations"]["summary"]

    # Alertmanager routes the late page back to the webhook before it sends this alert's resolution.
    peer.post(later := build_alert("Later", severity="info"))
    wait_until(lambda: service.list_items("incidents", subject="Later"))
    peer.post(as_resolved(later))
    wait_until(lambda: service.list_items("incidents", subject="Later", state="closed"))
    # Only reconciliation can close this one, so it proves that the late page was listed too.
    service.send(build_alert("Unlisted", severity="info"))
    wait_until(lambda: service.list_items("incidents", subject="Unlisted", state="closed"))

    subjects = sorted(incident["subject"] for incident in service.list_items("incidents", kind="alert"))
    assert subjects == ["Later", "Unlisted", "UpsOnBattery"]
