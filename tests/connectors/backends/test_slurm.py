import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.errors import ConflictError, PermanentError, TemporaryError
from burnwarden.connectors.slurm import notation, reasons
from burnwarden.domain.hostlists import expand_hostlist
from tests.support.slurm import USER, Slurm, build_nodes
from tests.support.waiting import async_wait_until

A, B = "gpu-0000", "gpu-0001"


@pytest.fixture(params=["config", "rest_config"], ids=["scontrol", "slurmrestd"])
async def backend(request, slurm, connect_backend):
    return await connect_backend(slurm=getattr(slurm, request.param))


async def cordon_node(backend, name=A):
    return await backend.cordon(await backend.refresh(name), 7, "too hot")


async def test_the_reason_names_the_incident(backend, slurm):
    await cordon_node(backend)
    state, reason = slurm.get_states()[A]
    assert state == "drained"
    assert re.fullmatch(r"burnwarden #7: too hot \(crc \w{8}\)", reason)


@pytest.mark.parametrize("template", ["{} - keep out", "{}\nkeep out", "burnwarden #7: keep out"])
async def test_an_edited_reason_makes_the_drain_the_operators(backend, slurm, connect_backend, template):
    await cordon_node(backend)
    slurm.cordon(A, template.format(slurm.get_reason(A)))
    node = await backend.refresh(A)
    with pytest.raises(PermanentError, match="not by Burnwarden"):
        await backend.uncordon(node)
    await backend.remove_marks(node)
    node = (await connect_backend(slurm=slurm.config)).fleet.nodes[A]
    assert (node.cordoned, node.owner, node.marked) == (True, None, False)
    assert "keep out" in node.reason


async def test_a_drain_of_version_0_1_is_released(backend, slurm):
    slurm.cordon(A, "burnwarden #7: too hot")
    node = await backend.refresh(A)
    assert (node.owner, node.reason) == (7, "too hot")
    assert not (await backend.uncordon(node)).cordoned


@given(st.text(max_size=300), st.text(min_size=1, max_size=5))
def test_any_reason_is_printable_and_any_suffix_is_detected(text, suffix):
    reason = reasons.format_marked_reason(7, text)
    assert reason.isprintable()
    assert reasons.parse_reason(reason).incident_id == 7
    assert reasons.parse_reason(reason + suffix) is None


async def test_a_slinky_node_is_found_by_its_kubernetes_node(backend, slurm):
    slurm.update(A, Comment='{"namespace":"slurm","podName":"worker-0","node":"node3"}')
    slurm.update(B, Comment="node4")
    await async_wait_until(lambda: backend.fleet.find_candidates("node3") == [A])
    assert "node4" not in (await backend.refresh(B)).addresses


async def test_the_boot_time_is_read(backend, slurm):
    slurm.start_daemons(A)
    node = await async_wait_until(lambda: backend.fleet.nodes[A].booted_at and backend.fleet.nodes[A])
    assert node.booted_at == pytest.approx(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), abs=120)
    assert node.boot_id


async def test_operator_reason_transfers_drain_ownership(backend, slurm):
    owned_node = await cordon_node(backend)
    slurm.cordon(A, "none of\nburnwarden #7: its | business")
    with pytest.raises(ConflictError):
        await backend.uncordon(owned_node)
    foreign_node = await backend.remove_marks(await backend.refresh(A))
    assert (foreign_node.cordoned, foreign_node.owner) == (True, None)
    assert foreign_node.reason.startswith("none of")


async def test_the_reason_why_a_node_is_down_is_not_overwritten(backend, slurm):
    slurm.update(A, State="DOWN", Reason="Not responding")
    with pytest.raises(PermanentError):
        await cordon_node(backend)
    assert not backend.fleet.nodes[A].ready
    assert slurm.get_states()[A] == ("down", "Not responding")


async def test_a_node_that_went_down_under_our_drain_returns_to_service(backend, slurm):
    await cordon_node(backend)
    slurm.update(A, State="DOWN", Reason=slurm.get_reason(A))
    await backend.uncordon(await backend.refresh(A))
    slurm.start_daemons(A)
    await async_wait_until(lambda: A not in backend.fleet.out)


async def test_released_node_is_ready_during_ping_grace_period(backend, slurm, monkeypatch):
    """The node has no slurmd, so it never answers a ping."""
    assert (await backend.uncordon(await cordon_node(backend))).ready
    assert slurm.get_states()[A][0] == "idle*"
    monkeypatch.setattr("burnwarden.connectors.slurm.nodes.PING_GRACE_SECONDS", -60)
    assert not (await backend.refresh(A)).ready


async def test_write_with_lost_response_is_confirmed_by_read(backend, monkeypatch):
    update = backend.controller.update

    async def update_without_response(*args):
        await update(*args)
        raise TemporaryError("no answer", unknown=True)

    monkeypatch.setattr(backend.controller, "update", update_without_response)
    assert (await cordon_node(backend)).owner == 7


async def test_write_overwritten_by_operator_raises_conflict(backend, slurm, monkeypatch):
    update = backend.controller.update

    async def update_then_overwrite(*args):
        await update(*args)
        slurm.cordon(A, "mine")

    monkeypatch.setattr(backend.controller, "update", update_then_overwrite)
    with pytest.raises(ConflictError):
        await cordon_node(backend)
    assert slurm.get_reason(A) == "mine"


async def test_eviction_requeues_what_allows_it_and_cancels_the_rest(slurm, connect_backend, monkeypatch):
    monkeypatch.setenv("SQUEUE_USERS", "nobody")  # the caller's own filter must hide no job
    backend = await connect_backend(slurm=slurm.config)
    repeated = slurm.add_job("again", [A], gpus=2)
    once = slurm.add_job("once", [A], gpus=2, requeue=False)
    assert await backend.evict(await cordon_node(backend)) == []
    await async_wait_until(lambda: slurm.list_jobs() == {repeated: "PENDING", once: "CANCELLED"})


async def test_evicting_an_arrays_task_leaves_the_tasks_on_other_nodes(backend, slurm):
    slurm.start_daemons(A, B)
    others = ",".join(name for name in slurm.inventory if name not in (A, B))
    array = slurm.submit("--array=0-1", "--gres=gpu:8", f"--exclude={others}", tasks=2)
    # The last task has the array's own number, which on its own would mean all of them.
    placed = dict(row.split() for row in slurm.run("squeue", "-h", "-o%A %N").stdout.splitlines())
    node = await cordon_node(backend, placed.pop(array))
    assert [job.gpus for job in await backend.list_workloads(node)] == [8]
    await backend.evict(node)
    jobs = slurm.list_jobs()
    assert jobs.pop(array) != "RUNNING"
    assert jobs == dict.fromkeys(placed, "RUNNING")


@pytest.mark.parametrize("config_name", ["config", "rest_config"])
async def test_features_and_partitions_become_labels(start, connect_backend, config_name):
    features = ("burnwarden/canary", "rack:r7", "pool=research", "ib")
    slurm = start(Slurm(build_nodes(1, features=features) | {"later": {"State": "FUTURE"}}))
    (node,) = (await connect_backend(slurm=getattr(slurm, config_name))).fleet.nodes.values()
    expected = {"burnwarden/canary": "true", "topology.kubernetes.io/rack": "r7", "pool": "research"}
    assert node.labels.items() >= (expected | {"ib": "true", "partition/all": "true"}).items()


async def test_a_maintenance_reservation_is_planned_work(backend, slurm):
    options = ("StartTime=now", "Duration=60", f"Users={USER}", "Flags=maint", f"Nodes={A}")
    slurm.run("scontrol", "create", "reservation", *options)
    await async_wait_until(lambda: "maintenance" in backend.fleet.nodes[A].planned_work)


async def test_token_file_is_reread_and_token_is_not_logged(slurm, connect_backend, tmp_path):
    wrong = slurm.issue_token()[:-4] + "AAAA"
    (file := tmp_path / "token").write_text(wrong)
    backend = await connect_backend(slurm=slurm.restd.config | {"token_file": str(file)}, synced=False)
    with pytest.raises(TemporaryError) as caught:
        await backend.refresh(A)
    assert wrong not in str(caught.value)
    file.write_text("not a token")
    with pytest.raises(TemporaryError, match="does not hold a JWT"):
        await backend.refresh(A)
    file.write_text(f"\ufeffSLURM_JWT={slurm.issue_token()}\r\n")
    await async_wait_until(lambda: backend.fleet.synced)


async def test_api_without_node_updates_raises_permanent_error(slurm, connect_backend):
    backend = await connect_backend(slurm=slurm.restd.config)
    if slurm.restd.updates_nodes:
        assert (await cordon_node(backend)).owner == 7
    else:
        with pytest.raises(PermanentError, match=r"before Slurm 23\.02"):
            await cordon_node(backend)


async def test_missing_commands_and_files_are_named(slurm, connect_backend, tmp_path):
    backend = await connect_backend(slurm=slurm.config | {"bin_dir": str(tmp_path)}, synced=False)
    with pytest.raises(PermanentError, match=r"cannot run .*scontrol"):
        await backend.refresh(A)
    with pytest.raises(ValueError, match=r"absent\.conf does not exist"):
        await connect_backend(slurm={"conf": "absent.conf"})


def test_a_url_needs_a_token():
    with pytest.raises(ValueError, match="token_file"):
        SlurmSettings(url="http://127.0.0.1:6820")


@pytest.mark.parametrize("hostlist", ["a", "gpu-[08-11,3],b", "r[1-2]n[01-02]", "a[9-10],b[001]"])
def test_host_lists_expand_as_slurm_expands_them(slurm_server, hostlist):
    expected = slurm_server.run("scontrol", "show", "hostnames", hostlist).stdout.split()
    assert list(expand_hostlist(hostlist)) == expected


@given(st.text("aL1[],-. ", max_size=6))
def test_a_plain_name_expands_to_itself_alone(name):
    assert not notation.is_single_node_name(name) or list(expand_hostlist(name)) == [name]


@pytest.mark.parametrize(
    ("gres", "count"),
    [
        ("(null)", 0),
        ("gpu", 1),
        ("gpu:8", 8),
        ("gpu:h100:4(S:0,2-3),gpu:a100:2(S:1),shard:h100:64,nic:8", 6),
        ("gpu:nvidia_h100_80gb_hbm3_1g.10gb:56", 8),
        ("gpu:nvidia_h200_1g.35gb:32", 8),
        ("gpu:h100_3g.40gb:16", 8),
        ("gpu:h100_1g.10gb:16,gpu:h100_2g.20gb:8,gpu:h100_3g.40gb:8", 8),
    ],
)
def test_gpus_are_counted_from_gres(gres, count):
    assert notation.count_gpus(gres, ("gpu",)) == count
