"""The chart's task templates. Their scripts run against stand-ins for the node's programs."""

import json
import os
import subprocess

import pytest
import yaml

from burnwarden.config.load import load_settings
from burnwarden.connectors.kubernetes.backend import KubernetesBackend
from burnwarden.workflows.doctor.tasks import check_tasks
from tests.deploy.chart import filter_by_kind, render_chart

ENABLED = {key: {"enabled": True} for key in ("collectLogs", "gpuReset", "reboot", "loadTest")}
OBJECT_TASK = {"name": "power-cycle", "type": "kubernetes_object", "template": "nvsentinel-reboot"}


@pytest.fixture(scope="module")
def objects():
    return render_chart(dryRun=False, tasks=ENABLED, config={"tasks": [OBJECT_TASK]})


@pytest.fixture(scope="module")
def tasks(objects):
    return yaml.safe_load(filter_by_kind(objects, "ConfigMap")[0]["data"]["burnwarden.yaml"])["tasks"]


def list_task_roles(objects):
    roles = filter_by_kind(objects, "Role") + filter_by_kind(objects, "ClusterRole")
    return [role for role in roles if role["metadata"]["name"].endswith(":tasks")]


def test_only_enabled_tasks_get_permissions(objects):
    resources_by_namespace = {
        role["metadata"].get("namespace"): [name for rule in role["rules"] for name in rule["resources"]]
        for role in list_task_roles(objects)
    }
    assert resources_by_namespace == {"burnwarden-tasks": ["jobs", "pods"], None: ["rebootnodes"]}
    assert list_task_roles(render_chart(tasks=ENABLED)) == []
    assert filter_by_kind(render_chart(dryRun=False), "Namespace") == []


async def test_the_doctor_checks_the_templates_with_the_charts_permissions(
    kubernetes, objects, tasks, tmp_path
):
    kubernetes.add_namespace("burnwarden-tasks")
    kubeconfig = kubernetes.create_service_account("doctor", rules=list_task_roles(objects)[0]["rules"])
    for task in tasks:  # the test's API server does not allow privileged containers
        for container in task.get("pod", {}).get("spec", {}).get("containers", ()):
            container["securityContext"].pop("privileged", None)
    unknown_kind = {"manifest": {"apiVersion": "example.com/v1", "kind": "Cycle"}}
    config = {"tasks": [tasks[0] | unknown_kind, *tasks[1:]]}

    async def list_states(kubeconfig):
        (file := tmp_path / "burnwarden.yaml").write_text(
            json.dumps(config | {"kubernetes": {"kubeconfig": str(kubeconfig)}})
        )
        settings = load_settings(file, {})
        backend = KubernetesBackend(settings.kubernetes)
        states = [finding.state async for finding in check_tasks(settings, backend)]
        await backend.close()
        return states

    assert await list_states(kubeconfig) == ["failed", "ok", "ok", "ok", "ok"]
    assert await list_states(kubernetes.create_service_account("nobody")) == ["failed"] * 5


@pytest.fixture
def run_script(tasks, tmp_path):
    def run_one_script(name, **programs):
        """`programs` are shell scripts by name. Return the exit code and the termination message."""
        for program, script in ({"chroot": 'shift; "$@"', "sleep": ""} | programs).items():
            (file := tmp_path / program.replace("_", "-")).write_text(f"#!/bin/sh\n{script}\n")
            file.chmod(0o755)
        [container] = next(task for task in tasks if task["name"] == name)["pod"]["spec"]["containers"]
        environment = {variable["name"]: variable["value"] for variable in container["env"]}
        environment |= {
            "PATH": f"{tmp_path}:{os.defpath}",
            "HOST_ROOT": tmp_path,
            "MESSAGE_FILE": tmp_path / "message",
        }
        environment |= {f"BURNWARDEN_TASK_{key}": "8" for key in ("ID", "NODE", "GPU_COUNT", "GPU_UUIDS")}
        process = subprocess.run(
            container["command"], env=environment, cwd=tmp_path, check=False, capture_output=True
        )
        return process.returncode, (tmp_path / "message").read_text().strip()

    return run_one_script


@pytest.mark.parametrize(
    ("result", "exit_code", "expected"),
    [("Pass", 0, 0), ("Skip", 0, 75), ("Fail", 226, 1), ("Skip", 222, 75)],
)
def test_the_load_test_passes_only_if_a_hardware_test_did(run_script, result, exit_code, expected):
    dcgmi = f"echo '| software   | Pass |'; echo '| memory     | {result} |'; exit {exit_code}"
    actual, message = run_script("load-test", nv_hostengine="", dcgmi=dcgmi)
    assert actual == expected
    assert f"memory | {result}" in message


def test_the_reset_waits_for_clients_and_restores_persistence_mode(run_script, tmp_path):
    nvidia_smi = """case $2 in
      --query-gpu*) echo 'GPU-1, Enabled' ;;
      --persistence-mode=0) touch disabled ;;
      --persistence-mode=1) touch restored ;;
      --gpu-reset) if [ -e disabled ] && [ -e waited ]; then echo 'All done.'
        else touch waited; echo 'In use by another client'; exit 255; fi ;;
    esac"""
    assert run_script("gpu-reset", nvidia_smi=nvidia_smi) == (0, "All done.")
    assert (tmp_path / "restored").exists()
    assert run_script("gpu-reset", nvidia_smi="echo 'Not Supported'; exit 3") == (1, "Not Supported")


def test_the_report_is_stored_on_the_hosts_disk(run_script, tmp_path):
    chroot = 'mkdir "$1/tmp"; touch "$1$5.gz"'
    exit_code, message = run_script("collect-logs", chroot=chroot, dmesg="echo 'NVRM: Xid (PCI:0): 79'")
    assert (exit_code, message.splitlines()[0]) == (0, "NVRM: Xid (PCI:0): 79")
    assert (tmp_path / "var/log/burnwarden/nvidia-bug-report-8.log.gz").exists()
