"""One scenario for each node safety rule. They run on reserved nodes, concurrently with the faults.

A scenario waits until the service has made any decision, and asserts nothing. The checker
evaluates the writes that etcd recorded.
"""

import time
from contextlib import suppress

import httpx

from tests.support.waiting import wait_until
from tests.support.webhooks import build_alert, build_webhook
from tests.support.write_failures import install_failing_webhook, reject_writes

RETRY_NODE, MACHINE_NODE, UNCORDON_NODE, OVERRIDE_NODE, VERSION_NODE = (
    f"gpu-00{index}" for index in (90, 93, 94, 95, 96)
)
POOL, POOL_NODES = "scenario", (RETRY_NODE, "gpu-0091", "gpu-0098")
RESERVED_NODES = {*POOL_NODES, MACHINE_NODE, UNCORDON_NODE, OVERRIDE_NODE, VERSION_NODE}
_TIMEOUT_SECONDS = 240
_OCCURRENCE_GAP_SECONDS = 3


class ScenarioClient:
    """Requests to the service and the cluster that are retried through the injected faults."""

    def __init__(self, harness):
        self._harness, self._kubernetes = harness, harness.kubernetes

    def _resolve(self, node, firing):
        self._harness.resolve_alerts([firing])
        self._wait_for_incident(node, lambda incident: not incident["firing"])

    def _wait_for_phase(self, node, *phases):
        return self._wait_for_incident(node, lambda incident: _get_phase(incident) in phases)

    def _wait_for_incident(self, node, condition):
        def find_incident(replica):
            incidents = replica.get("incidents", node=node, limit=1)["items"]
            return incidents and condition(incidents[0]) and incidents[0]

        return self._call_any_replica(find_incident)

    def _post(self, path, body):
        """Returns the first status below 500."""

        def post_to_replica(replica):
            status = replica.http.post(path, json=body).status_code
            return status < 500 and status

        return self._call_any_replica(post_to_replica)

    def _call_any_replica(self, request):
        def try_each_replica():
            for replica in self._harness.replicas:
                with suppress(httpx.HTTPError, AssertionError):
                    return request(replica)
            return None

        return self._retry(try_each_replica)

    def _write(self, write, *arguments):
        self._retry(lambda: write(*arguments) or True)

    def _retry(self, attempt):
        return wait_until(attempt, _TIMEOUT_SECONDS, ignore=(httpx.HTTPError, AssertionError), interval=0.25)


class NodeScenarios(ScenarioClient):
    def __init__(self, harness):
        super().__init__(harness)
        self.stale_command_status = None
        for node in POOL_NODES:
            self._kubernetes.patch_node(node, {"metadata": {"labels": {"nvidia.com/gpu.product": POOL}}})
        install_failing_webhook(self._kubernetes, harness.balancer.url, RETRY_NODE)
        self._kubernetes.cordon(MACHINE_NODE)

    def list_scenarios(self):
        return [
            self._fill_pool_during_cordon,
            self._remove_foreign_cordon,
            self._uncordon_twice_after_boot,
            self._fire_again_after_release,
            self._send_stale_release,
        ]

    def _fill_pool_during_cordon(self):
        firing, other_node = self._fire_alert(RETRY_NODE), POOL_NODES[1]
        self._wait_for_phase(RETRY_NODE, "cordoning")
        self._write(self._kubernetes.set_ready, other_node, False)
        for replica in self._harness.replicas:
            self._retry(lambda replica=replica: not replica.get(f"nodes/{other_node}")["ready"])
        self._write(reject_writes, self._kubernetes, RETRY_NODE, False)
        self._wait_for_phase(RETRY_NODE, "blocked", "out")
        self._clean_up(RETRY_NODE, firing)
        self._write(self._kubernetes.set_ready, other_node, True)

    def _remove_foreign_cordon(self):
        firing = self._fire_alert(MACHINE_NODE)
        self._wait_for_phase(MACHINE_NODE, "foreign")
        self._resolve(MACHINE_NODE, firing)
        self._write(self._kubernetes.uncordon, MACHINE_NODE)
        self._wait_for_phase(MACHINE_NODE, "out", None)

    def _uncordon_twice_after_boot(self):
        firing = self._fire_alert(UNCORDON_NODE)
        self._wait_for_phase(UNCORDON_NODE, "out")
        self._write(self._kubernetes.set_ready, UNCORDON_NODE, True)  # a new transition to Ready
        if self._uncordon(UNCORDON_NODE) == "out" and self._uncordon(UNCORDON_NODE) == "uncordoned":
            self._retry(lambda: any("unrepaired" in page.text for page in self._harness.pager.pages))
        self._clean_up(UNCORDON_NODE, firing)

    def _fire_again_after_release(self):
        firing = self._fire_alert(OVERRIDE_NODE)
        self._wait_for_phase(OVERRIDE_NODE, "out")
        self._clean_up(OVERRIDE_NODE, firing)
        time.sleep(_OCCURRENCE_GAP_SECONDS)
        firing = self._fire_alert(OVERRIDE_NODE)
        # Once a replica has acknowledged a copy, the incident shows whether the occurrence counted.
        self._post("/webhooks/alertmanager", build_webhook(firing))
        self._wait_for_phase(OVERRIDE_NODE, "out", None)
        self._clean_up(OVERRIDE_NODE, firing)

    def _send_stale_release(self):
        firing = self._fire_alert(VERSION_NODE)
        version = self._wait_for_phase(VERSION_NODE, "out")["version"]
        self._post(f"/api/v1/nodes/{VERSION_NODE}/hold", {})
        self.stale_command_status = self._post(f"/api/v1/nodes/{VERSION_NODE}/release", {"version": version})
        self._clean_up(VERSION_NODE, firing)

    def _fire_alert(self, node):
        firing = build_alert("GpuXidFatal", severity="critical", node=node, batch=node, xid=79)
        self._harness.start_alerts([firing])
        return firing

    def _uncordon(self, node):
        """Returns the phase in which the service's reaction ends."""
        cordoned_since = self._wait_for_phase(node, "out")["cordon"]["since"]
        self._write(self._kubernetes.uncordon, node)
        self._wait_for_incident(node, lambda item: (item["cordon"] or {}).get("since") != cordoned_since)
        return _get_phase(self._wait_for_phase(node, "out", "uncordoned", None))

    def _clean_up(self, node, firing):
        self._post(f"/api/v1/nodes/{node}/release", {})
        self._wait_for_phase(node, None)
        self._resolve(node, firing)


def _get_phase(incident):
    return incident["cordon"] and incident["cordon"]["phase"]
