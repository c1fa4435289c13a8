"""Tasks on a real Slurm, from the operator's request to the recorded result."""

import pytest

from tests.support.service import Service
from tests.support.slurm import Slurm, build_nodes
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def cluster(start_shared):
    """`RebootProgram` only creates a file, and `slurmd -b` then reports a boot."""
    server = Slurm(build_nodes(3))
    program = server.directory / "reboot"
    program.write_text(f"#!/bin/sh\necho rebooted >> {server.directory}/reboots\n")
    program.chmod(0o755)
    with server.conf.open("a") as conf:
        conf.write(f"RebootProgram={program}\nResumeTimeout=600\n")
    start_shared(server).start_daemons(*server.inventory)
    return server


@pytest.fixture(scope="module")
def service(cluster, start_shared):
    command = ["sh", "-c", 'sinfo -h -n "$BURNWARDEN_TASK_NODE" -o %T; exit 1']
    config = {
        "slurm": cluster.config | {"poll_every": "1h"},
        "tasks": [
            {"name": "inspect", "type": "slurm", "command": command},
            {"name": "reboot", "type": "slurm"},
        ],
        "releases": {"check_every": "1h"},  # no stage may depend on either of these polls
    }
    service = start_shared(Service(config))
    wait_until(lambda: service.http.get("/api/v1/nodes/gpu-0000").is_success)
    return service


def start_task(service, name, node):
    return service.request("POST", "/api/v1/tasks", json={"task": name, "node": node})


def wait_for_finish(service, task):
    wait_until(lambda: service.get(f"tasks/{task['id']}")["state"] == "finished")
    return service.get(f"tasks/{task['id']}")


def test_a_command_runs_on_a_drained_node_as_soon_as_its_last_job_ends(service, cluster):
    job = cluster.submit("-wgpu-0000")
    task = start_task(service, "inspect", "gpu-0000")
    wait_until(lambda: "Waiting up to" in str(service.get(f"incidents/{task['incident']}")["timeline"]))
    assert service.get(f"tasks/{task['id']}")["state"] == "queued"

    cluster.run("scancel", job)

    task = wait_for_finish(service, task)
    assert (task["outcome"], task["output"]) == ("failed", "drained")
    assert "gpu-0000" in cluster.list_cordoned()


def test_a_reboot_succeeds_with_a_new_boot_time_and_keeps_the_drain(service, cluster):
    task = start_task(service, "reboot", "gpu-0001")
    wait_until((cluster.directory / "reboots").exists)
    assert service.get(f"tasks/{task['id']}")["outcome"] is None

    cluster.stop_daemon("gpu-0001")
    cluster.start_daemons("gpu-0001", has_rebooted=True)

    assert wait_for_finish(service, task)["outcome"] == "succeeded"
    assert (cluster.directory / "reboots").read_text() == "rebooted\n"
    assert cluster.get_states()["gpu-0001"][0] == "drained"
    assert "burnwarden" not in cluster.run("scontrol", "show", "reservation").stdout
