"""The backend contract, tested on Kubernetes, on Slurm's commands and on slurmrestd."""

import asyncio
from itertools import groupby

import pytest
from msgspec import structs

from burnwarden.connectors.errors import ConflictError, ConnectorError, PermanentError
from burnwarden.domain.nodes.fleet import Node
from tests.support.waiting import async_wait_until

A, B, C = "gpu-0000", "gpu-0001", "gpu-0002"


@pytest.fixture(params=["kubernetes", "scontrol", "slurmrestd"])
def kind(request):
    return request.param


@pytest.fixture
def cluster(request, kind):
    if kind != "kubernetes":
        return request.getfixturevalue("slurm")
    cluster = request.getfixturevalue("kubernetes")
    cluster.add_nodes(12, per_rack=4)
    cluster.add_nodes(2, "cpu", gpus=0)
    return cluster


@pytest.fixture
def config(kind, cluster):
    if kind == "kubernetes":
        return {"kubernetes": cluster.config}
    return {"slurm": cluster.config if kind == "scontrol" else cluster.rest_config}


@pytest.fixture
async def backend(connect_backend, config):
    return await connect_backend(**config)


def wait_for_node(backend, name, condition):
    return async_wait_until(lambda: condition(node := backend.fleet.nodes[name]) and node)


async def cordon_node(backend, name=A, incident=7, reason="too hot"):
    return await backend.cordon(await backend.refresh(name), incident, reason)


async def test_the_fleet_is_listed_with_its_gpus_and_racks(backend):
    fleet = backend.fleet
    assert sorted(backend.changes) == sorted(fleet.nodes)
    assert (len(fleet.nodes), len(fleet.eligible), fleet.out) == (14, 12, set())
    node = fleet.nodes["gpu-0005"]
    assert (node.gpus, node.allocatable_gpus, node.ready, node.cordoned) == (8, 8, True, False)
    assert node.labels["topology.kubernetes.io/rack"] == "rack-1"
    assert "h100" in node.labels["nvidia.com/gpu.product"].lower()


async def test_cordon_is_owned_until_uncordon(backend, cluster):
    node = await cordon_node(backend)
    assert (node.cordoned, node.owner, node.marked, node.reason) == (True, 7, True, "too hot")
    assert backend.fleet.nodes[A] == node
    assert backend.fleet.out == cluster.list_cordoned() == {A}
    await backend.record_event(node, "Cordoned", "too hot")
    node = await backend.uncordon(node)
    assert (node.cordoned, node.owner, node.marked) == (False, None, False)
    assert backend.fleet.nodes[A] == node
    assert cluster.list_cordoned() == set()


async def test_ownership_is_in_the_cluster_and_survives_a_restart(backend, connect_backend, config):
    await cordon_node(backend)
    assert (await connect_backend(**config)).fleet.nodes[A].owner == 7


async def test_foreign_cordon_is_neither_claimed_nor_removed(backend, cluster):
    cluster.cordon(A)
    foreign_node = await wait_for_node(backend, A, lambda node: node.cordoned)
    assert foreign_node.owner is None
    assert foreign_node.cordoned_by
    assert backend.changes.count(A) == 2
    with pytest.raises(PermanentError, match="not by Burnwarden"):
        await backend.uncordon(foreign_node)
    with pytest.raises(PermanentError, match="not by Burnwarden"):
        await backend.cordon(foreign_node, 7, "too hot")
    after = await backend.remove_marks(foreign_node)
    assert (after.cordoned, after.cordoned_by, after.reason) == (
        True,
        foreign_node.cordoned_by,
        foreign_node.reason,
    )


async def test_cordon_recreated_by_operator_is_foreign(backend, cluster):
    owned_node = await cordon_node(backend)
    cluster.uncordon(A)
    cluster.cordon(A)
    with pytest.raises(ConflictError):
        await backend.uncordon(owned_node)
    assert (await backend.refresh(A)).owner is None
    assert cluster.list_cordoned() == {A}


async def test_cordon_from_stale_node_conflicts_with_operator_cordon(backend, cluster):
    stale = backend.fleet.nodes[A]
    cluster.cordon(A)
    with pytest.raises(ConflictError):
        await backend.cordon(stale, 7, "too hot")
    assert not (await backend.refresh(A)).marked


async def test_remove_marks_keeps_cordon(backend, cluster):
    node = await backend.remove_marks(await cordon_node(backend))
    assert (node.cordoned, node.owner, node.marked) == (True, None, False)
    assert cluster.list_cordoned() == {A}


async def test_concurrent_cordons_from_one_version_have_one_winner(backend):
    node = backend.fleet.nodes[A]
    results = await asyncio.gather(*(backend.cordon(node, n, "hot") for n in (1, 2)), return_exceptions=True)
    (winner,) = [result for result in results if isinstance(result, Node)]
    assert sum(isinstance(result, ConflictError) for result in results) == 1
    assert (await backend.refresh(A)).owner == winner.owner


async def test_node_cache_never_regresses_after_write(backend):
    async def toggle_cordon(name):
        for incident in range(1, 5):
            node = await backend.cordon(backend.fleet.nodes[name], incident, "hot")
            await asyncio.sleep(0.03)
            assert backend.fleet.nodes[name].owner == incident
            await backend.uncordon(node)
            await asyncio.sleep(0.03)
            assert not backend.fleet.nodes[name].cordoned

    await asyncio.gather(*map(toggle_cordon, (A, B, C)))
    for name in (A, B, C):
        owners = groupby(node.owner for node in backend.history if node.name == name)
        assert [owner for owner, _ in owners] == [None, 1, None, 2, None, 3, None, 4, None]


async def test_reason_text_is_not_interpreted(backend, cluster):
    node = await cordon_node(backend, reason=f'é" State=DOWN NodeName={B}; $(id) | x\ny\x00' + "z" * 5000)
    assert node.reason.startswith("é")
    assert f"State=DOWN NodeName={B}; $(id)" in node.reason
    assert (node.owner, node.ready, cluster.list_cordoned()) == (7, True, {A})


async def test_multi_node_name_cordons_nothing(backend, cluster):
    for name in ("ALL", "all", "gpu[1-99]", "gpu-[0000-0003]", f"{A},{B}", "a,b", "", "absent", "--all"):
        assert await backend.refresh(name) is None
        with pytest.raises(ConnectorError):
            await backend.cordon(structs.replace(backend.fleet.nodes[A], name=name), 7, "hot")
    assert cluster.list_cordoned() == set()


async def test_workload_cost_spans_nodes_and_eviction_requires_owned_cordon(backend, cluster, kind):
    if kind != "kubernetes":
        cluster.start_daemons(A, B, C)
    cluster.add_job("pretrain", [A, B], gpus=4)
    cluster.add_job("elsewhere", [C])
    (job,) = await backend.list_workloads(backend.fleet.nodes[A])
    assert "pretrain" in job.name
    assert (job.gpus, job.nodes, job.batch) == (8, 2, True)
    assert job.started_at > 1e9
    workloads_by_node = await backend.list_all_workloads()
    assert workloads_by_node.keys() == {A, B, C}
    assert workloads_by_node[A] == workloads_by_node[B] == [job] != workloads_by_node[C]
    with pytest.raises(PermanentError, match="not cordoned"):
        await backend.evict(backend.fleet.nodes[A])

    node = await cordon_node(backend)
    cluster.uncordon(A)
    with pytest.raises(ConflictError):
        await backend.evict(node)
    assert kind != "kubernetes" or not cluster.list_terminating()
    assert len(await backend.list_workloads(node)) == 1

    node = await cordon_node(backend)
    assert await backend.evict(node) == []
    if kind == "kubernetes":
        cluster.finish_deletions()

    async def is_drained():
        return not await backend.list_workloads(node)

    await async_wait_until(is_drained, interval=0.2)
    assert len(await backend.list_workloads(backend.fleet.nodes[C])) == 1


async def test_backend_detects_outage_and_recovers(connect_backend, config, cluster):
    ((key, block),) = config.items()
    quick = {"timeout": "2s"} | ({"watch_timeout": "1s"} if key == "kubernetes" else {})
    backend = await connect_backend(**{key: block | quick})
    cluster.suspend()
    await async_wait_until(lambda: not backend.fleet.synced)
    assert backend.fleet.loaded
    assert len(backend.fleet.nodes) == 14
    cluster.resume()
    cluster.cordon(B)
    await async_wait_until(lambda: backend.fleet.synced and backend.fleet.out == {B})
