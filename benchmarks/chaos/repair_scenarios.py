"""Repairs that run on reserved nodes, concurrently with the faults. They assert nothing themselves."""

import json
import time
from functools import partial

import yaml

from benchmarks.chaos.node_scenarios import ScenarioClient
from tests.support.automation import NO_REBOOT
from tests.support.processes import create_temporary_directory
from tests.support.programs import ROOT
from tests.support.webhooks import build_alert

# Each round uses new nodes, because a repeated fault would need an operator.
LADDER_NODES, BUSY_NODES, BROKEN_NODES = (
    [f"gpu-00{index}" for index in indexes]
    for indexes in ((80, 84, 70, 74), (81, 85, 71, 75), (83, 86, 73, 76))
)
REPAIR_NODES = {*LADDER_NODES, *BUSY_NODES, *BROKEN_NODES}
TASK_TIMEOUT_SECONDS = 10
_ROUND_SECONDS = 30
_TERMINATION_SECONDS = 3


def write_runbooks():
    """Remove the repair step from XID 79, which the other scenarios use to keep a node cordoned."""
    directory = create_temporary_directory("runbooks")
    _, front_matter, text = (ROOT / "runbooks/xid-fallen-off-bus.md").read_text().split("---\n", 2)
    runbook = yaml.safe_load(front_matter) | {"tests": []}
    runbook["steps"] = [step for step in runbook["steps"] if step["do"] != "repair"]
    (directory / "xid-fallen-off-bus.md").write_text(f"---\n{json.dumps(runbook)}\n---\n{text}")
    return directory


class RepairScenarios(ScenarioClient):
    def __init__(self, harness):
        super().__init__(harness)
        # By node. Each timestamp is taken before the request that it describes.
        self.emptied_at, self.released_at = {}, {}
        for node in BUSY_NODES:
            self._kubernetes.add_job(f"train-{node}", [node])
            self.emptied_at[node] = float("inf")
        for node in LADDER_NODES + BROKEN_NODES:
            harness.automation.set_outcomes(node, "load-test", "failed")
        for node in BROKEN_NODES:
            harness.automation.set_outcomes(node, "reboot", NO_REBOOT)

    def list_scenarios(self, seconds):
        round_count = max(1, min(seconds // _ROUND_SECONDS, len(LADDER_NODES)))
        return [
            partial(self._run_rounds, nodes[:round_count], seconds / round_count)
            for nodes in (LADDER_NODES, BUSY_NODES, BROKEN_NODES)
        ]

    def _run_rounds(self, nodes, interval_seconds):
        started_at = time.monotonic()
        for index, node in enumerate(nodes):
            time.sleep(max(0, started_at + index * interval_seconds - time.monotonic()))
            self._repair_node(node)

    def _repair_node(self, node):
        firing = build_alert("GpuXidFatal", severity="critical", node=node, batch=node, xid=119)
        self._harness.start_alerts([firing])
        if node in BUSY_NODES:
            self._end_job_slowly(node)
        incident = self._wait_for_incident(node, lambda item: item["state"] == "closed" or _has_failed(item))
        if incident["state"] == "open":
            self.released_at[node] = time.time()
            self._post(f"/api/v1/nodes/{node}/release", {})
            self._wait_for_phase(node, None)
        self._resolve(node, firing)

    def _end_job_slowly(self, node):
        automation = self._harness.automation
        # The job also ends without an eviction, which waits while the guards block other cordons.
        self._wait_for_incident(node, lambda item: _list_workloads(item) or automation.list_task_names(node))
        time.sleep(_TERMINATION_SECONDS)
        self.emptied_at[node] = time.time()
        self._write(self._delete_pods, node)

    def _delete_pods(self, node):
        for pod in self._kubernetes.list_pods(node):
            self._kubernetes.delete(
                self._kubernetes.get_object_path(pod | {"apiVersion": "v1", "kind": "Pod"})
            )
        assert not self._kubernetes.list_pods(node)


def _list_workloads(incident):
    return incident["cordon"] and incident["cordon"]["drain"] and incident["cordon"]["drain"]["workloads"]


def _has_failed(incident):
    return incident["repair"] is not None and incident["repair"]["stage"] == "failed"
