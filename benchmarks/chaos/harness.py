"""The servers of a chaos run, the alert load, and a simulated operator who approves releases."""

import math
import random
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import httpx

from benchmarks.chaos.faults import LEASE_SECONDS
from benchmarks.chaos.node_scenarios import POOL, RESERVED_NODES, NodeScenarios
from benchmarks.chaos.observers import Balancer, NodeHistory
from benchmarks.chaos.repair_scenarios import (
    REPAIR_NODES,
    TASK_TIMEOUT_SECONDS,
    RepairScenarios,
    write_runbooks,
)
from tests.support.alertmanager import build_routing_config, create_alertmanager_pair
from tests.support.automation import SiteAutomation
from tests.support.destinations import FakeJira, FakePagerDuty
from tests.support.kubernetes import Kubernetes
from tests.support.postgres import Postgres
from tests.support.programs import ROOT
from tests.support.service import BURNWARDEN, TOKENS, Service
from tests.support.webhooks import as_resolved, build_alert

GPU_NODES, MAX_OUT, RESERVE, MAX_NEW, WINDOW_SECONDS = 100, 10, 2, 5, 10
_BATCH_SIZE = 250
_FIRING_SECONDS = 8
_LOTS = "ABCDEFGH"  # single alerts are named by lot, so that each sabotage has its own victims
_PAGING_LOTS = "CG"


@dataclass(slots=True)
class Sent:
    """Both timestamps are taken before the alert is posted to any Alertmanager."""

    labels: dict
    fired_at: float
    ended_at: float = math.inf


class ChaosHarness(ExitStack):
    def __init__(self, sabotage=()):
        super().__init__()
        self._sabotage = sabotage
        self.sent = {}  # by fingerprint
        self._firing = []  # (end time, alerts) for each group

    def __enter__(self):
        with ExitStack() as servers:
            self._start(servers.enter_context)
            self.push(servers.pop_all())
        return self

    def _start(self, run):
        self.postgres = run(Postgres(fsync=True))
        self.database = self.postgres.create_database()
        flags = ["--storage-media-type=application/json", "--etcd-compaction-interval=0"]
        self.kubernetes = run(Kubernetes(flags=flags))
        self.history = NodeHistory(self.kubernetes.etcd)
        self.gpu_nodes = self.kubernetes.add_nodes(GPU_NODES)
        self.cpu_nodes = self.kubernetes.add_nodes(5, "cpu", gpus=0)
        self.foreign = set(self.gpu_nodes[:2])
        for name in self.foreign:
            self.kubernetes.cordon(name)
        self.pager, self.tracker, self.balancer = run(FakePagerDuty()), run(FakeJira()), run(Balancer())
        self.tracker.lag = 1
        self.automation = run(SiteAutomation(self.kubernetes, reboot_seconds=1))
        self.scenarios, self.repairs = NodeScenarios(self), RepairScenarios(self)
        routing = build_routing_config(
            self.balancer.url, token=TOKENS["webhook"], group_by=["alertname", "batch"]
        )
        self.alertmanagers = run(create_alertmanager_pair(routing))
        config = {
            "database_url": self.database,
            "kubernetes": self.kubernetes.config,
            "alertmanager": {
                "urls": [peer.url for peer in self.alertmanagers],
                "reconcile_every": "5s",
                "min_uptime": "1s",
            },
            "destinations": [
                self.pager.build_config(timeout="2s"),
                self.tracker.build_config(timeout="2s", settle="3s"),
            ],
            "guards": {
                "max_out": "10%",
                "max_new": "5%",
                "window": f"{WINDOW_SECONDS}s",
                "pools": {POOL: {"max_out": 1}},
            },
            "outbox": {"lease": f"{LEASE_SECONDS}s", "first_retry": "200ms", "longest_retry": "2s"},
            # A short window makes the service send both single and aggregated notifications. A sabotage's
            # victims must never be aggregated.
            "storms": {"window": "3s"} | ({"total": 1000} if self._sabotage else {}),
            "releases": {"check_every": "1s", "override_for": "1s"},
            "runbooks": {"dir": write_runbooks()},
            "tasks": self.automation.build_task_configs(timeout=f"{TASK_TIMEOUT_SECONDS}s"),
            "repairs": {"max_failures": GPU_NODES},
        }
        program = (sys.executable, "-m", "benchmarks.chaos.sabotage") if self._sabotage else BURNWARDEN
        env = {"PYTHONPATH": ROOT, "SABOTAGE": ",".join(self._sabotage)} if self._sabotage else {}
        self.replicas = self.balancer.replicas = [
            run(Service(config, env=env, program=program)) for _ in range(2)
        ]
        self.automation.callback_origins = [replica.url for replica in self.replicas]

    def send_alerts(self, count, seconds, seed):
        """Send batches of alerts that each fire once, single page and ticket alerts, and node faults."""
        rng, started_at, batches = random.Random(seed), time.monotonic(), -(-count // _BATCH_SIZE)
        random_nodes = [node for node in self.gpu_nodes if node not in RESERVED_NODES | REPAIR_NODES]
        steps = max(batches, seconds * 2)
        for step in range(steps):
            time.sleep(max(0, started_at + seconds * step / steps - time.monotonic()))
            for batch in range(batches * step // steps, batches * (step + 1) // steps):
                severity = rng.choice(["critical", "warning"])
                self._fire_alerts(
                    [
                        build_alert("Flood", severity=severity, batch=batch, item=n)
                        for n in range(_BATCH_SIZE)
                    ],
                    _FIRING_SECONDS,
                )
            lot = _LOTS[step % len(_LOTS)]
            severity = "critical" if lot in _PAGING_LOTS else "warning"
            self._fire_alerts([build_alert(f"Lone{lot}{step}", severity=severity)], _FIRING_SECONDS * 2)
            if step % 4 == 0:
                nodes = [
                    *rng.sample(random_nodes, rng.choice([1, 1, 2, 12])),
                    *self.foreign,
                    self.cpu_nodes[1],
                ]
                name, overrides = rng.choice(
                    [("GpuThermalHeadroomCritical", {}), ("GpuXidFatal", {"xid": 79})]
                )
                faults = [
                    build_alert(name, severity="critical", node=node, batch=step, **overrides)
                    for node in set(nodes)
                ]
                self._fire_alerts(faults, rng.uniform(2, 12))
            self.end_alerts(time.monotonic())

    def _fire_alerts(self, alerts, duration_seconds):
        self._firing.append((time.monotonic() + duration_seconds, alerts))
        self.start_alerts(alerts)

    def start_alerts(self, alerts):
        for alert in alerts:
            self.sent.setdefault(alert["fingerprint"], Sent(alert["labels"], time.time()))
        self._post(alerts)

    def resolve_alerts(self, alerts):
        for sent in (self.sent[alert["fingerprint"]] for alert in alerts):
            sent.ended_at = min(sent.ended_at, time.time())
        # An alert that one peer has resolved and the other still lists would be a valid relapse.
        with self.balancer.lock:
            self._post([as_resolved(alert) for alert in alerts])

    def end_alerts(self, until):
        for _, alerts in [group for group in self._firing if group[0] <= until]:
            self.resolve_alerts(alerts)
        self._firing = [group for group in self._firing if group[0] > until]

    def _post(self, alerts):
        for peer in self.alertmanagers:
            peer.post(*alerts)

    def approve_releases(self, replica):
        """The run has no Prometheus, so each release needs an approval. A failed repair gets none."""
        with suppress(httpx.TransportError):
            response = replica.http.get("/api/v1/incidents", params={"cordon": "out"}, timeout=2)
            for incident in response.json()["items"] if response.is_success else ():
                if "release" in incident["asks"] and (incident["repair"] or {}).get("stage") != "failed":
                    path = f"/api/v1/incidents/{incident['id']}/approve"
                    replica.http.post(path, json={"ask": "release"}, timeout=2)

    def close_uncordoned_faults(self, replica):
        """A hardware fault that is blocked, or under another cordon, stays open until an operator ends it."""
        for phase in ("blocked", "foreign"):
            with suppress(httpx.TransportError):
                response = replica.http.get("/api/v1/incidents", params={"cordon": phase}, timeout=2)
                for incident in response.json()["items"] if response.is_success else ():
                    if not incident["firing"]:
                        replica.http.post(f"/api/v1/incidents/{incident['id']}/close", timeout=2)

    def query(self, query):
        return self.postgres.run_sql(query, self.database).splitlines()
