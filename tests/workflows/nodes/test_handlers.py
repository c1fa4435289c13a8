"""The drain and health handlers recheck their preconditions on every attempt."""

from types import SimpleNamespace

import pytest
from msgspec import structs

from burnwarden.domain.incidents import releases
from burnwarden.domain.nodes.fleet import Workload
from burnwarden.domain.runbooks.model import Release
from burnwarden.workflows.nodes.drain_handler import DrainHandler
from burnwarden.workflows.nodes.health_handler import HealthCheckHandler
from burnwarden.workflows.outbox.handler import ClaimedAction
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL, Cluster


class CordonOnlyCluster(Cluster):
    """Leaves drains and health checks to the handler under test."""

    def execute_action(self, incident, action):
        if action.kind not in ("drain", "verify"):
            super().execute_action(incident, action)

    def claim_action(self, kind):
        row = SimpleNamespace(action=self.list_actions(kind)[-1])
        return ClaimedAction(row, self.get_incident("gpu-1"), self.fleet.nodes["gpu-1"], paused=False)

    def build_context_provider(self):
        context = self.context
        return SimpleNamespace(
            settings=context.policy, controls=context.controls, build_context=lambda: context
        )


class BusyBackend:
    """Its only job survives every eviction."""

    def __init__(self):
        self.eviction_count = 0
        self.on_list = lambda: None

    async def list_workloads(self, node):
        self.on_list()
        return [Workload("Job", "train/big", gpus=8)]

    async def evict(self, node):
        self.eviction_count += 1
        return ["a disruption budget"]


@pytest.mark.parametrize("change", ["none", "paused at claim", "paused since", "blocked", "uncordoned"])
async def test_retried_eviction_rechecks_its_preconditions(change):
    cluster, backend = CordonOnlyCluster(), BusyBackend()
    cluster.fire_alerts(OFF_THE_BUS, "gpu-1")
    handler = DrainHandler(backend, cluster.build_context_provider())
    first_result = await handler.execute_action(cluster.claim_action("drain"))
    cluster.send_to_incident(cluster.get_incident("gpu-1"), *first_result.events)
    assert backend.eviction_count == 1

    retry, controls = cluster.claim_action("drain"), cluster.context.controls
    match change:
        case "paused at claim":
            retry.paused = True
        case "paused since":
            backend.on_list = lambda: setattr(controls, "paused_by", "sre")
        case "blocked":
            controls.has_blocked_cordons = True
        case "uncordoned":
            retry.node = structs.replace(retry.node, cordoned=False, owner=None)

    assert (await handler.execute_action(retry)).state == "pending"
    assert backend.eviction_count == (2 if change == "none" else 1)


@pytest.mark.parametrize(("cluster_names", "is_healthy"), [(["eu-1"], True), (["eu-1", "us-1"], False)])
async def test_aggregated_node_query_is_no_evidence_while_the_cluster_is_ambiguous(
    cluster_names, is_healthy, monkeypatch
):
    async def return_aggregated_series(query):
        return [SimpleNamespace(labels={}, value=1.0)]

    async def ignore_names(label_sets):
        pass

    cluster = CordonOnlyCluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.context.controls.cluster_names = cluster_names
    rule = Release(health="min(up{nodename=$node})", per="node")
    monkeypatch.setattr(releases, "list_health_rules", lambda *_: [rule])
    handler = HealthCheckHandler(
        SimpleNamespace(query=return_aggregated_series),
        SimpleNamespace(record_names=ignore_names),
        cluster.build_context_provider(),
    )

    (reading,) = (await handler.execute_action(cluster.claim_action("verify"))).events

    assert reading.healthy is is_healthy
    assert ("set cluster.value" in reading.detail) is not is_healthy
