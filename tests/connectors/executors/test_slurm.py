"""`RebootProgram` only creates a file, and `slurmd -b` then reports a boot."""

import asyncio
import re
from pathlib import Path

import pytest

from burnwarden.connectors.errors import PermanentError, TemporaryError
from burnwarden.connectors.slurm import reasons
from tests.connectors.executors.task_requests import INCIDENT, NODE, build_request
from tests.support.slurm import Slurm, build_nodes
from tests.support.waiting import async_wait_until


def start_cluster(start, resume_timeout_seconds):
    server = Slurm(build_nodes(6))
    program = server.directory / "reboot"
    program.write_text(f"#!/bin/sh\necho rebooted >> {server.directory}/reboots\n")
    program.chmod(0o755)
    with server.conf.open("a") as conf:
        conf.write(f"RebootProgram={program}\nResumeTimeout={resume_timeout_seconds}\n")
    start(server).start_daemons(*server.inventory)
    return server


@pytest.fixture(scope="module")
def shared_cluster(start_shared):
    """Each test uses its own node."""
    return start_cluster(start_shared, resume_timeout_seconds=600)


@pytest.fixture
def cluster(request, start):
    """A test that passes a `ResumeTimeout` as the parameter gets its own cluster."""
    if hasattr(request, "param"):
        return start_cluster(start, resume_timeout_seconds=request.param)
    return request.getfixturevalue("shared_cluster")


@pytest.fixture
async def backend(cluster, connect_backend):
    return await connect_backend(slurm=cluster.config)


@pytest.fixture
def load_slurm_executor(cluster, backend, load_executor):
    def load_one_executor(name="reboot", **keys):
        return load_executor({"name": name, "type": "slurm"} | keys, backend, slurm=cluster.config)

    return load_one_executor


async def drain_node(backend, name, task="reboot"):
    """Return a request for the drained node."""
    node = await backend.cordon(await backend.refresh(name), INCIDENT, "XID 79")
    return build_request(task, node=name, boot_id=node.boot_id)


def get_states(cluster, name):
    return set(re.search(r" State=(\S+)", cluster.run("scontrol", "show", "node", name).stdout)[1].split("+"))


def simulate_boot(cluster, name):
    cluster.stop_daemon(name)
    cluster.start_daemons(name, has_rebooted=True)


async def test_a_reboot_keeps_the_drain_and_its_owner(cluster, backend, load_slurm_executor):
    executor, request = load_slurm_executor(), await drain_node(backend, NODE)
    assert not await executor.is_task_started(request)
    await executor.start_task(request)
    assert await load_slurm_executor().is_task_started(request)
    await async_wait_until((cluster.directory / "reboots").exists)
    assert await executor._read_result(request) is None
    assert (await backend.refresh(NODE)).owner == INCIDENT

    simulate_boot(cluster, NODE)
    assert (await asyncio.wait_for(load_slurm_executor().wait_for_result(request), 60)).outcome == "succeeded"
    node = backend.fleet.nodes[NODE]
    assert (node.cordoned, node.owner, node.ready, node.reason) == (True, INCIDENT, True, "XID 79")
    assert node.booted_at >= int(request.requested_at)
    assert await executor.is_task_started(request)
    await executor.clean_up_task(request)
    assert get_states(cluster, NODE) == {"IDLE", "DRAIN"}
    assert not (await backend.uncordon(await backend.refresh(NODE))).cordoned


@pytest.mark.parametrize("cluster", [5], indirect=True)
async def test_a_boot_after_resume_timeout_starts_no_job(cluster, backend, load_slurm_executor):
    """No executor observes the first node, as if every replica were down."""
    executor = load_slurm_executor()
    unobserved, observed = [await drain_node(backend, name) for name in ("gpu-0001", "gpu-0002")]
    for request in (unobserved, observed):
        await executor.start_task(request)
    job = cluster.run(
        "sbatch", "--parsable", "--mem=100", "-w", unobserved.node, "--wrap=true"
    ).stdout.strip()
    waiting = asyncio.create_task(executor.wait_for_result(observed))
    await async_wait_until(lambda: "timed out" in cluster.get_reason(unobserved.node))
    await async_wait_until(
        lambda: (
            {"DOWN", "DRAIN"} <= get_states(cluster, observed.node)
            and "timed out" in cluster.get_reason(observed.node)
        )
    )
    assert await executor.is_task_started(unobserved)

    for request in (unobserved, observed):
        simulate_boot(cluster, request.node)
    assert (await asyncio.wait_for(waiting, 60)).outcome == "succeeded"
    assert backend.fleet.nodes[observed.node].owner == INCIDENT
    await async_wait_until(lambda: "DOWN" not in get_states(cluster, unobserved.node))
    cluster.add_job("later", ["gpu-0005"])  # proves that the scheduler has run since the boot
    assert cluster.list_jobs()[job] == "PENDING"
    cluster.run("scancel", job)


async def test_a_reboot_that_was_not_issued_is_cancelled(cluster, backend, load_slurm_executor):
    executor, name = load_slurm_executor(), "gpu-0003"
    with pytest.raises(PermanentError, match="not drained for incident 7"):
        await executor.start_task(build_request(node=name))
    cluster.add_job("train", [name])
    request = await drain_node(backend, name)
    with pytest.raises(TemporaryError, match="still has jobs"):
        await executor.start_task(request)
    cluster.run("scontrol", "reboot", name)  # the job keeps the request pending
    assert "REBOOT_REQUESTED" in get_states(cluster, name)
    await executor.clean_up_task(request)
    assert get_states(cluster, name) - {"MIXED", "ALLOCATED"} == {"DRAIN"}
    assert (await backend.refresh(name)).owner == INCIDENT
    assert (await executor.wait_for_result(request)).outcome == "failed"
    assert "burnwarden-cancel" not in cluster.run("scontrol", "show", "reservation").stdout


async def test_a_command_runs_on_the_drained_node(
    cluster, backend, load_slurm_executor, monkeypatch, tmp_path
):
    monkeypatch.setenv("BURNWARDEN_DATABASE_URL", "secret")
    name = "gpu-0004"
    await drain_node(backend, name)
    cases = [
        ('echo "$BURNWARDEN_TASK_NODE:$BURNWARDEN_DATABASE_URL"', "succeeded", f"{name}:"),
        ("echo 'GPU 3 failed' >&2; exit 1", "failed", "GPU 3 failed"),
        ("yes | head -c 100000 | tr -d '\\n'; exit 75", "inconclusive", "y" * 4096),
    ]
    for script, outcome, output in cases:
        executor = load_slurm_executor("load-test", command=["sh", "-c", script])
        await executor.start_task(request := build_request("load-test", node=name))
        result = await executor.wait_for_result(request)
        assert (result.outcome, result.output) == (outcome, output)
    assert get_states(cluster, name) == {"IDLE", "DRAIN"}

    pid_file = tmp_path / "pid"
    executor = load_slurm_executor("load-test", command=["sh", "-c", f"echo $$ > {pid_file}; exec sleep 100"])
    await executor.start_task(request)
    pid = await async_wait_until(lambda: pid_file.read_text().strip(), ignore=(FileNotFoundError,))
    await executor.clean_up_task(request)
    await async_wait_until(
        lambda: not Path(f"/proc/{pid}/cwd").exists(), 30, description="the command to stop"
    )

    cluster.stop_daemon(name)
    await executor.start_task(request)
    assert (await executor.wait_for_result(request)).outcome == "inconclusive"


@pytest.mark.parametrize("suffix", [" : reboot issued", " : reboot issued : reboot timed out"])
def test_only_slurms_own_suffixes_keep_the_owner(suffix):
    reason = reasons.format_marked_reason(INCIDENT, "XID 79")
    assert reasons.parse_reason(reason + suffix) == reasons.parse_reason(reason)
    assert reasons.parse_reason(f"{reason}{suffix} : keep out") is None
    assert reasons.parse_reason(f"{reason} keep out{suffix}") is None
