"""A private Alertmanager, alone or as a highly available pair."""

import json
import time
from contextlib import contextmanager

from tests.support.processes import HttpServer, free_port
from tests.support.programs import require_program, run_program
from tests.support.waiting import wait_until
from tests.support.webhooks import NEVER, to_rfc3339


def run_amtool(*args, **options):
    return run_program("amtool", *args, **options)


def build_routing_config(*urls, token="", **route):
    """Return a configuration that sends every alert to `urls` without delay.

    `route` overrides the root route.
    """
    access = {"http_config": {"authorization": {"credentials": token}}} if token else {}
    hooks = [{"url": url, "send_resolved": True} | access for url in urls]
    timing = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": "1h"}
    return {
        "route": {"receiver": "burnwarden", "group_by": ["alertname"]} | timing | route,
        "receivers": [{"name": "burnwarden", "webhook_configs": hooks}],
    }


class Alertmanager(HttpServer):
    """`config` is a dict or YAML text; by default alerts are kept and sent nowhere."""

    def __init__(self, config=None, *, flags=("--cluster.listen-address=",)):
        self._program = require_program("alertmanager")
        super().__init__("alertmanager")
        self.config = config or build_routing_config()
        self.flags = list(flags)

    def build_command(self):
        return [
            self._program,
            f"--config.file={self._write_config()}",
            f"--storage.path={self.directory / 'data'}",
            f"--web.listen-address={self.address}",
            f"--web.external-url={self.url}",
            *self.flags,
        ]

    def reload(self, config=None):
        self.config = config or self.config
        self._write_config()
        self.request("POST", "/-/reload")

    def post(self, *alerts):
        """Post alerts from `build_alert` or `as_resolved`, as Prometheus would."""
        fields = ("labels", "annotations", "startsAt", "endsAt", "generatorURL")
        body = [{key: alert[key] for key in fields if alert.get(key, NEVER) != NEVER} for alert in alerts]
        self.request("POST", "/api/v2/alerts", json=body)

    def list_alerts(self, **filters):
        return self.request("GET", "/api/v2/alerts", params=filters)

    def add_silence(self, seconds=3600, **labels):
        """Silences alerts with these labels, and returns the silence's id."""
        now = time.time()
        body = {
            "matchers": [{"name": name, "value": value, "isRegex": False} for name, value in labels.items()],
            "startsAt": to_rfc3339(now),
            "endsAt": to_rfc3339(now + seconds),
            "createdBy": "tests",
            "comment": "silenced by a test",
        }
        return self.request("POST", "/api/v2/silences", json=body)["silenceID"]

    def delete_silence(self, silence_id):
        self.request("DELETE", f"/api/v2/silence/{silence_id}")

    def _write_config(self):
        file = self.directory / "alertmanager.yml"
        file.write_text(self.config if isinstance(self.config, str) else json.dumps(self.config))
        return file


@contextmanager
def create_alertmanager_pair(config=None):
    """Yield two clustered Alertmanagers. Post each alert to both, as Prometheus does."""
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]

    def create_peer(own_address, peer_address):
        flags = {
            "listen-address": own_address,
            "advertise-address": own_address,
            "peer": peer_address,
            "peer-timeout": "1s",
            "gossip-interval": "50ms",
            "reconnect-interval": "1s",
        }
        return Alertmanager(config, flags=[f"--cluster.{name}={value}" for name, value in flags.items()])

    def is_ready(server):
        cluster = server.request("GET", "/api/v2/status")["cluster"]
        return cluster["status"] == "ready" and len(cluster["peers"]) == 2

    with create_peer(*addresses) as first, create_peer(*reversed(addresses)) as second:
        wait_until(lambda: is_ready(first) and is_ready(second), description="the pair to settle")
        yield first, second
