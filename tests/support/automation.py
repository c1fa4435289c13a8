"""A site's automation behind `webhook` tasks: it accepts a request, acts on the node, and calls back."""

import ssl
import threading
import time
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from tests.support import manifests
from tests.support.fakes.server import Fake, Reply, require_condition
from tests.support.processes import create_http_client
from tests.support.waiting import wait_until

TASK_NAMES = ("collect-logs", "gpu-reset", "reboot", "load-test")
NO_RESULT = "no result"  # the task is accepted, and the test sends the callback
NO_REBOOT = "no reboot"  # the task reports success without changing the node
_REQUIRED_KEYS = {"id", "task", "node", "incident", "callback_url"}
_RETRY_INTERVAL_SECONDS = 0.25


@dataclass
class TaskRun:
    """One accepted request. A repeated request is a second `TaskRun`, as in automation without a lock."""

    id: object
    task: str
    node: str
    body: dict
    outcome: str
    started_at: float
    booted_at: float | None = None  # just before the new boot ID was written
    reported_at: float | None = None  # just before the first callback was sent
    callback_status: int | None = None


class SiteAutomation(Fake):
    """Every task succeeds unless `set_outcomes` changes that. `reboot` changes the node's boot ID.

    on_start: called with each `TaskRun` before it acts on the node.
    on_repair: called with each successful reset or reboot before its callback, to end the node's alerts.
    callback_origins: base URLs to try in turn instead of the one in `callback_url`, like a load balancer.
    """

    def __init__(self, kubernetes, *, reboot_seconds=0, on_start=None, on_repair=None):
        super().__init__("automation")
        self.runs = []
        self.callback_origins = []
        self.on_start, self.on_repair = on_start, on_repair
        self._kubernetes, self._reboot_seconds = kubernetes, reboot_seconds
        self._outcomes = defaultdict(deque)
        self._stopping = threading.Event()
        self._client = create_http_client("", timeout=20)

    def build_task_configs(self, *names, **overrides):
        """Return the `tasks:` block for `names`, by default the four that the bundled runbooks use."""
        common = {"type": "webhook", "url": f"{self.url}/tasks"}
        return [{"name": name} | common | overrides for name in names or TASK_NAMES]

    def set_outcomes(self, node, task, *outcomes):
        """Set the outcomes of the next runs of `task` on `node`: API values, `NO_RESULT` or `NO_REBOOT`."""
        self._outcomes[node, task].extend(outcomes)

    def list_task_names(self, node):
        return [run.task for run in self.runs if run.node == node]

    def wait_for_run(self, node, task):
        """Return the latest run of `task` on `node`, once there is one."""
        return wait_until(
            lambda: [run for run in self.runs if (run.node, run.task) == (node, task)],
            description=f"{task} to start on {node}",
        )[-1]

    def send_result(self, run, outcome, message="", *, origin=""):
        """Send one callback with the task's own credential, and return the response."""
        url = run.body["callback_url"]
        return self._client.post(
            origin + urlsplit(url).path if origin else url,
            json={"outcome": outcome, "message": message},
            headers={"Authorization": f"Bearer {run.body['callback_token']}"},
        )

    def handle_request(self, request):
        body = request.json
        require_condition(request.method == "POST", "the method must be POST", 405)
        require_condition(body.keys() >= _REQUIRED_KEYS, f"the body needs {sorted(_REQUIRED_KEYS)}")
        outcomes = self._outcomes[body["node"], body["task"]]
        outcome = outcomes.popleft() if outcomes else "succeeded"
        run = TaskRun(body["id"], body["task"], body["node"], body, outcome, request.at)
        self.runs.append(run)
        threading.Thread(target=self._execute_run, args=(run,), daemon=True).start()
        return Reply(202)

    def __exit__(self, *details):
        self._stopping.set()
        super().__exit__(*details)

    def _execute_run(self, run):
        if self.on_start:
            self._retry_call(self.on_start, run)
        if run.outcome == NO_RESULT:
            return
        if run.outcome == "succeeded" and run.task == "reboot":
            self._reboot_node(run)
        if run.outcome == "succeeded" and run.task in ("gpu-reset", "reboot") and self.on_repair:
            self._retry_call(self.on_repair, run)
        run.reported_at = time.time()
        self._retry_call(self._deliver_result, run)

    def _reboot_node(self, run):
        self._retry_call(self._kubernetes.set_ready, run.node, False)
        self._stopping.wait(self._reboot_seconds)
        status = {"conditions": manifests.build_conditions(), "nodeInfo": {"bootID": str(uuid.uuid4())}}
        run.booted_at = time.time()
        self._retry_call(self._kubernetes.patch_node, run.node, {"status": status}, "kubelet")

    def _deliver_result(self, run):
        outcome = "succeeded" if run.outcome == NO_REBOOT else run.outcome
        # Rotate the list, so that a retry goes to another replica.
        origins = self.callback_origins = self.callback_origins[1:] + self.callback_origins[:1]
        message = f"{run.task} {outcome} on {run.node}"
        response = self.send_result(run, outcome, message, origin=origins[0] if origins else "")
        assert not response.is_server_error, response.text
        run.callback_status = response.status_code

    def _retry_call(self, function, *arguments):
        """Repeat the call through an outage of the cluster or the service, until this server exits."""
        while not self._stopping.is_set():
            try:
                return function(*arguments)
            except httpx.HTTPError, ssl.SSLError, AssertionError, RuntimeError:
                self._stopping.wait(_RETRY_INTERVAL_SECONDS)
        return None
