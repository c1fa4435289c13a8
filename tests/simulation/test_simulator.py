"""The simulator orchestrates alerts, guards and notifications as the service does."""

import msgspec
import pytest

from burnwarden.domain.alerts import Alert, compute_fingerprint
from burnwarden.domain.incidents import events
from burnwarden.domain.policy import Guards, Policy, Route
from burnwarden.domain.units import MINUTE, Share
from burnwarden.simulation.simulator import Simulator
from tests.domain.incidents.harness import OFF_THE_BUS, START, THERMAL, Cluster, load_bundled_runbooks


def build_alert(**labels):
    return Alert(fingerprint=compute_fingerprint(labels), labels=labels, starts_at=START)


def test_alert_is_reassigned_once_its_address_identifies_a_node():
    cluster = Cluster()
    cluster.fire_alerts(THERMAL, "10.0.0.7")
    (unidentified,) = cluster.open.values()
    cluster.fleet.put(msgspec.structs.replace(cluster.fleet.nodes["gpu-7"], addresses=("10.0.0.7",)))
    cluster.send_to_incident(unidentified, events.Tick())
    assert cluster.cordoned == {"gpu-7"}


def test_blocked_cordon_shows_its_current_reason():
    cluster = Cluster(guards=Guards(max_out=Share(0)))
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    cordon = cluster.get_incident("gpu-1").cordon
    assert "at most 0" in cordon.blocked_reason
    cluster.context.controls.paused_by = "sre"
    cluster.run_due_work()
    assert cordon.blocked_reason == "node actions are paused"


@pytest.mark.parametrize(("aggregates_storms", "page_count"), [(True, 1), (False, 40)])
def test_storm_is_aggregated_unless_the_destination_groups_alerts_itself(aggregates_storms, page_count):
    route = Route(name="pager", handles=("page",), aggregates_storms=aggregates_storms)
    simulator = Simulator(Policy(), load_bundled_runbooks(), None, routes=[route], now=START)
    simulator.receive(
        build_alert(alertname="Down", severity="critical", slo=f"s{index}") for index in range(40)
    )
    assert len(simulator.openings) == page_count


@pytest.mark.parametrize(("deduplicates_messages", "message_count"), [(True, 1), (False, 2)])
def test_chat_gets_the_common_text_of_a_page_and_a_ticket_once(deduplicates_messages, message_count):
    route = Route(name="chat", handles=("page", "ticket"), deduplicates_messages=deduplicates_messages)
    simulator = Simulator(Policy(), load_bundled_runbooks(), None, routes=[route], now=START)
    simulator.receive([build_alert(alertname="IpmiFanSpeedZero", severity="critical")])
    simulator.run_until(START + MINUTE)
    assert len(simulator.openings) == message_count
