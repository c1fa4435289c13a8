"""External observers of the webhooks that Burnwarden acknowledged and of its node writes."""

import base64
import itertools
import json
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx

from tests.support.processes import create_http_client, free_port


class Balancer:
    """A load balancer in place of a Kubernetes Service. It records when each alert was sent and answered."""

    def __init__(self):
        # By (fingerprint, status): the time of the first forwarding, and of the first 2xx response.
        self.forwarded, self.acknowledged = {}, {}
        self.rejected = {}  # the HTTP status, if Alertmanager does not retry it
        self.lock = threading.Lock()  # no webhook is forwarded while it is held
        self.replicas = []
        self._request_counter = itertools.count()
        self._client = create_http_client("", timeout=20)
        balancer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(balancer.forward_webhook(body, self.headers["Authorization"]))
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self._server.handle_error = lambda *_: None  # Alertmanager disconnects from a suspended replica
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def forward_webhook(self, body, authorization):
        replica = self.replicas[next(self._request_counter) % len(self.replicas)]
        copies = [(alert["fingerprint"], alert["status"]) for alert in json.loads(body)["alerts"]]
        self._record_minimum(self.forwarded, copies, time.time())
        try:
            response = self._client.post(
                replica.webhook_url, content=body, headers={"Authorization": authorization}
            )
        except httpx.TransportError:
            return 502
        if response.is_success:
            self._record_minimum(self.acknowledged, copies, time.time())
        elif not response.is_server_error:
            self._record_minimum(self.rejected, copies, response.status_code)
        return response.status_code

    def _record_minimum(self, values_by_copy, copies, value):
        with self.lock:
            for copy in copies:
                values_by_copy[copy] = min(value, values_by_copy.get(copy, value))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Change(NamedTuple):
    """A write to a node. One that cordoned it happened between `not_before` and `seen_at`."""

    node: str
    cordoned: bool
    not_before: float
    seen_at: float
    marks: dict  # its labels and annotations under `burnwarden/`


def _parse_change(node):
    metadata = node["metadata"]
    stamps = [
        datetime.fromisoformat(entry["time"]).timestamp()  # the API server's, rounded down to a second
        for entry in metadata.get("managedFields", ())
        if "f:unschedulable" in entry["fieldsV1"].get("f:spec", ()) and "time" in entry
    ]
    tags = metadata.get("labels", {}) | metadata.get("annotations", {})
    marks = {name: value for name, value in tags.items() if name.startswith("burnwarden/")}
    cordoned = node["spec"].get("unschedulable", False)
    return Change(metadata["name"], cordoned, max(stamps, default=0), time.time(), marks)


class NodeHistory(threading.Thread):
    """Every write to a node, read from etcd, which stays up while the API server is restarted."""

    def __init__(self, etcd):
        super().__init__(daemon=True)
        self.changes = []
        self.revision = 0  # of the last write seen
        self._etcd = etcd
        self.start()

    def run(self):
        first, past = (
            base64.b64encode(key).decode() for key in (b"/registry/minions/", b"/registry/minions0")
        )
        request = {"create_request": {"key": first, "range_end": past, "start_revision": 1}}
        try:
            with create_http_client(self._etcd.url, timeout=None).stream(
                "POST", "/v3/watch", json=request
            ) as response:
                for line in response.iter_lines():
                    for event in json.loads(line).get("result", {}).get("events", ()):
                        self.changes.append(_parse_change(json.loads(base64.b64decode(event["kv"]["value"]))))
                        self.revision = int(event["kv"]["mod_revision"])
        except httpx.TransportError:
            return  # etcd has stopped; the checker detects a premature stop
