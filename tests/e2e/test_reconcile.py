"""Reconciliation against a real Alertmanager pair recovers what webhooks did not deliver."""

import re
import time

import pytest

from tests.e2e.harness import ServiceHarness, build_thermal_alert, get_timeline_text
from tests.support.alertmanager import build_routing_config, create_alertmanager_pair
from tests.support.service import TOKENS
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert, to_rfc3339

INTERVAL_SECONDS = 0.3
MIN_UPTIME_SECONDS = 4


def build_routes(webhook_url):
    """Route all alerts except `team=db` to Burnwarden. Those with `lost=yes` are routed but never sent."""
    config = build_routing_config(webhook_url, token=TOKENS["webhook"], group_by=["alertname", "Hostname"])
    config["receivers"][0]["webhook_configs"][0]["max_alerts"] = 2
    config["receivers"].append({"name": "databases"})
    config["route"]["routes"] = [
        {"matchers": ["team=db"], "receiver": "databases"},
        {"matchers": ["lost=yes"], "group_wait": "1h"},
        {"matchers": ["together=yes"], "group_by": ["alertname"]},
    ]
    return config


@pytest.fixture(scope="module")
def peers():
    with create_alertmanager_pair() as pair:
        yield pair


@pytest.fixture(scope="module")
def harness(kubernetes_server, peers):
    watched = {
        "urls": [peer.url for peer in peers],
        "reconcile_every": f"{INTERVAL_SECONDS * 1000:.0f}ms",
        "min_uptime": f"{MIN_UPTIME_SECONDS}s",
        "heartbeat_timeout": "2s",
    }
    with ServiceHarness(
        kubernetes_server, kubernetes=kubernetes_server.config, alertmanager=watched
    ) as harness:
        for peer in peers:
            peer.reload(build_routes(harness.service.webhook_url))
        yield harness
    kubernetes_server.reset()


def post_alerts(peers, *alerts):
    for peer in peers:
        peer.post(*alerts)


def wait_for_reconciliations(harness, count=4):
    def count_reconciliations():
        match = re.search(r'ratio_count\{loop="reconcile"\} (\S+)', harness.service.get("/metrics"))
        return float(match[1]) if match else 0

    target_count = count_reconciliations() + count
    wait_until(
        lambda: count_reconciliations() >= target_count,
        description="reconciliations",
        interval=INTERVAL_SECONDS,
    )


def test_two_peers_and_reconciliation_give_one_incident_page_and_ticket(harness, peers):
    node = harness.add_node()
    post_alerts(peers, build_thermal_alert(node))
    harness.wait_for_ticket(node)
    wait_for_reconciliations(harness)
    assert (
        len(harness.list_incidents(node)),
        len(harness.list_pages(node)),
        len(harness.list_tickets(node)),
    ) == (
        1,
        1,
        1,
    )
    assert harness.get_incident(node)["firing"] == 1


def test_lost_webhook_is_recovered_only_if_routed_to_burnwarden(harness, peers):
    routed_node, unrouted_node = harness.add_node(), harness.add_node()
    peers[1].post(build_thermal_alert(unrouted_node, team="db"), build_thermal_alert(routed_node, lost="yes"))
    assert "found by querying Alertmanager" in get_timeline_text(harness.wait_for_phase(routed_node, "out"))
    wait_for_reconciliations(harness, 2)
    assert harness.list_incidents(unrouted_node) == []


def test_silenced_alert_causes_no_action_until_silence_ends(harness, peers):
    node = harness.add_node()
    silence = peers[0].add_silence(Hostname=node)
    wait_until(lambda: peers[1].http.get(f"/api/v2/silence/{silence}").is_success)
    post_alerts(peers, build_thermal_alert(node))
    wait_for_reconciliations(harness)
    assert (harness.is_cordoned(node), harness.list_pages(node)) == (False, [])
    peers[0].delete_silence(silence)
    harness.wait_for_phase(node, "out")


def test_a_silenced_alert_still_fires_and_its_unreported_end_is_noticed(harness, peers):
    node = harness.add_node()
    post_alerts(peers, firing := build_thermal_alert(node))
    harness.wait_for_phase(node, "out")
    silence = peers[0].add_silence(Hostname=node)
    wait_until(lambda: peers[1].http.get(f"/api/v2/silence/{silence}").is_success)
    harness.wait_for_timeline_entry(node, "now silenced")
    wait_for_reconciliations(harness)
    assert harness.get_incident(node)["waits"] == ["its alerts to end"]

    post_alerts(peers, as_resolved(firing))
    assert harness.wait_for_timeline_entry(node, "no Alertmanager lists it any more")["firing"] == 0
    assert harness.is_cordoned(node)


def test_relapse_that_resembles_stale_copy_is_confirmed_by_reconciliation(harness, peers):
    node = harness.add_node()
    post_alerts(peers, firing := build_thermal_alert(node, lost="yes"))
    harness.wait_for_phase(node, "out")
    harness.resolve(firing)
    assert harness.wait_for_timeline_entry(node, "fired again")["firing"] == 1


def test_absence_resolves_nothing_while_peer_is_down_or_starting(harness, peers):
    node = harness.add_node()
    peers[1].post(build_thermal_alert(node, lost="yes"))
    harness.wait_for_phase(node, "out")
    peers[1].kill()
    wait_for_reconciliations(harness)
    assert harness.get_incident(node)["firing"] == 1

    restarted_at = time.time()
    peers[1].start()
    incident = harness.wait_for_timeline_entry(node, "no Alertmanager lists it any more")
    assert incident["alerts"][0]["ends_at"] >= to_rfc3339(restarted_at + MIN_UPTIME_SECONDS - 0.1)


def test_a_heartbeat_opens_no_incident_and_its_absence_pages(harness, peers):
    watchdog = build_alert("Watchdog", severity="none", lost="yes")
    post_alerts(peers, watchdog)
    wait_for_reconciliations(harness, 10)  # longer than its timeout
    assert [
        incident for incident in harness.service.list_items("incidents") if "Watchdog" in incident["title"]
    ] == []

    post_alerts(peers, as_resolved(watchdog))
    page = harness.wait_for_page("Watchdog heartbeat has stopped")
    post_alerts(peers, build_alert("Watchdog", severity="none", lost="yes"))
    wait_until(lambda: not page.open)


def test_absence_resolves_nothing_while_peer_is_not_configured(harness, peers):
    harness.service.config["alertmanager"] |= {"urls": [peers[0].url]}
    harness.service.restart()
    harness.cordon_by_alert(
        build_thermal_alert(node := harness.add_node())
    )  # the peer that sent it is not in `alertmanager.urls`
    wait_for_reconciliations(harness)
    assert harness.get_incident(node)["firing"] == 1
    assert "alertmanager.urls lacks some peers" in harness.service.read_log()


def test_the_rest_of_a_truncated_webhook_is_fetched_at_once(harness, peers):
    harness.service.config["alertmanager"] |= {"reconcile_every": "1h"}
    harness.service.restart()
    nodes = [harness.add_node() for _ in range(5)]
    post_alerts(peers, *(build_thermal_alert(node, together="yes") for node in nodes))
    timelines = [get_timeline_text(harness.wait_for_phase(node, "out")) for node in nodes]
    assert sum("found by querying" in timeline for timeline in timelines) >= 3
