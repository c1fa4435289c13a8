"""A second cluster name appears while `cluster.value` is unset, after an alert has opened its incident."""

import pytest
from msgspec import structs

from burnwarden.domain.incidents import cordons, events
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.runbooks.parser import read_runbook
from tests.domain.incidents.harness import OFF_THE_BUS, THERMAL, Cluster


def block_cordon(labels, **extra_labels):
    cluster = Cluster()
    cluster.context.controls.paused_by = "sre"
    cluster.fire_alerts(labels, "gpu-1", **extra_labels)
    assert cluster.get_incident("gpu-1").cordon.phase == CordonPhase.BLOCKED
    return cluster


def resume_with_two_cluster_names(cluster):
    cluster.context.controls.cluster_names = ["east", "west"]
    cluster.context.controls.paused_by = ""
    cluster.send(Subject("node", "gpu-1"), events.Tick())
    cluster.wait(60)


@pytest.mark.parametrize("labels", [THERMAL, OFF_THE_BUS])
def test_blocked_cordon_of_labelled_alert_is_withdrawn_and_pages(labels):
    cluster = block_cordon(labels, cluster="east")
    resume_with_two_cluster_names(cluster)
    assert cluster.cordoned == set()
    assert cluster.get_incident("gpu-1") in cluster.list_opened("page")


def test_blocked_cordon_of_unlabelled_alert_proceeds():
    cluster = block_cordon(THERMAL)
    resume_with_two_cluster_names(cluster)
    assert cluster.cordoned == {"gpu-1"}


@pytest.mark.parametrize(("cluster_value", "expected_nodes"), [("east", {"gpu-1"}), ("west", set())])
def test_withdrawn_cordon_returns_only_if_cluster_value_names_its_cluster(cluster_value, expected_nodes):
    cluster = block_cordon(THERMAL, cluster="east")
    resume_with_two_cluster_names(cluster)
    policy = cluster.context.policy
    cluster.context.policy = structs.replace(
        policy, cluster=structs.replace(policy.cluster, value=cluster_value)
    )
    cluster.send(Subject("node", "gpu-1"), events.Tick())
    assert cluster.cordoned == expected_nodes


def test_admitted_cordon_is_not_written():
    cluster = block_cordon(THERMAL, cluster="east")
    incident, context = cluster.get_incident("gpu-1"), cluster.context
    incident.cordon.phase = CordonPhase.CORDONING
    assert cordons.is_still_required(incident, paused=False, context=context)
    context.controls.cluster_names = ["east", "west"]
    assert not cordons.is_still_required(incident, paused=False, context=context)


@pytest.mark.parametrize(("cluster_names", "drain_count"), [(["east"], 1), (["east", "west"], 0)])
def test_delayed_drain_runs_only_while_the_cluster_is_unambiguous(cluster_names, drain_count):
    steps = "[{do: cordon}, {do: drain, mode: evict, after: 10m}]"
    runbook = read_runbook(f"---\nmatch: ['{{alertname=\"Hot\"}}']\nsteps: {steps}\n---\n", "hot", "test", [])
    cluster = Cluster(library=RunbookSet([runbook]))
    cluster.fire_alerts({"alertname": "Hot"}, "gpu-1", cluster="east")
    cluster.context.controls.cluster_names = cluster_names
    cluster.wait(1200)
    assert len(cluster.list_actions("drain")) == drain_count
