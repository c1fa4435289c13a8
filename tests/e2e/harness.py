"""A running service with its cluster, pager and tracker, and helpers for the end-to-end tests."""

import itertools
import json
import time
from contextlib import ExitStack

import yaml

from tests.support.destinations import FakeJira, FakePagerDuty
from tests.support.processes import create_temporary_directory
from tests.support.programs import ROOT
from tests.support.prometheus import Prometheus, ScrapeTarget
from tests.support.service import Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

SOAK_SECONDS = 1
_numbers = itertools.count()


def build_thermal_alert(node, **labels):
    return build_alert(
        "GpuThermalHeadroomCritical", **{"Hostname": node, "gpu": 3, "severity": "critical"} | labels
    )


def build_xid_79_alert(node, **labels):
    return build_alert("GpuXidFatal", Hostname=node, xid=79, severity="critical", **labels)


def _write_fast_runbooks():
    """Write the bundled runbooks with a soak of `SOAK_SECONDS`. The `hurry` label shortens drains."""
    directory = create_temporary_directory("runbooks")
    for name in ("gpu-thermal", "xid-fallen-off-bus", "node-not-ready", "silent-corruption"):
        _, front, text = (ROOT / f"runbooks/{name}.md").read_text().split("---\n", 2)
        runbook = yaml.safe_load(front) | {"tests": [], "aliases": []}
        runbook["release"]["soak"] = f"{SOAK_SECONDS}s"
        (directory / f"{name}.md").write_text(f"---\n{json.dumps(runbook)}\n---\n{text}")
        runbook |= {"match": f'{{hurry="{name}"}}', "priority": 100}
        runbook["steps"] = [s | {"deadline": "2s"} if s["do"] == "drain" else s for s in runbook["steps"]]
        (directory / f"hurried-{name}.md").write_text(f"---\n{json.dumps(runbook)}\n---\n{text}")
    return directory


class ServiceHarness(ExitStack):
    """Unless `config` overrides them, the guards allow every cordon and storms are not aggregated."""

    def __init__(self, cluster, /, *, monitored=False, **config):
        super().__init__()
        self.cluster = cluster
        self._monitored = monitored
        self._config = config
        self._readings = {}

    def __enter__(self):
        with ExitStack() as stack:
            self.pager = stack.enter_context(FakePagerDuty())
            self.tracker = stack.enter_context(FakeJira())
            self.pager.is_within_limit = lambda *_: True  # many tests share it
            config = {
                "destinations": [self.pager.build_config(), self.tracker.build_config()],
                "runbooks": {"dir": _write_fast_runbooks()},
                "guards": {"max_out": "100%", "max_new": "100%"},
                "storms": {"alike": 1000, "total": 1000},
                "releases": {"check_every": "300ms"},
            }
            if self._monitored:
                self.exporter = stack.enter_context(ScrapeTarget())
                self.prometheus = stack.enter_context(Prometheus(targets={"dcgm": self.exporter.url}))
                config["prometheus"] = {"url": self.prometheus.url}
            self.service = stack.enter_context(Service(config | self._config))
            self.push(stack.pop_all())
        return self

    # The cluster

    def add_node(self, **options):
        """Create a Kubernetes node with a unique name, and return the name once the service lists it."""
        name = f"node{next(_numbers):03}"
        self.cluster.add_node(f"{name}-spare")  # even 100% guards keep one node in service
        self.cluster.add_node(name, **options)
        wait_until(lambda: self.service.http.get(f"/api/v1/nodes/{name}").is_success, description=name)
        return name

    def is_cordoned(self, node):
        return node in self.cluster.list_cordoned()

    def set_gpu_temperatures(self, node, *degrees, label=None):
        """Set the temperatures that dcgm-exporter reports for `node`.

        Without `degrees`, remove its series.
        """
        series = 'DCGM_FI_DEV_GPU_TEMP{{Hostname="{0}",gpu="{2}",UUID="GPU-{1}-{2}"}} {3}'
        self._readings[node] = [series.format(label or node, node, *item) for item in enumerate(degrees)]
        self.exporter.text = "\n".join(itertools.chain(*self._readings.values()))

    # The service

    def post(self, path, **body):
        return self.service.request("POST", f"/api/v1/{path}", json=body or None)

    def list_incidents(self, subject):
        """Newest first."""
        return [
            incident
            for incident in self.service.list_items("incidents", limit=500)
            if incident["subject"] == subject
        ]

    def get_incident(self, subject):
        incidents = self.list_incidents(subject)
        return self.service.get(f"incidents/{incidents[0]['id']}") if incidents else None

    def wait_for_incident(self, subject, condition, description=""):
        """Wait until `condition` is true of the subject's latest incident, and return the incident."""
        last = None

        def is_satisfied():
            nonlocal last
            return (last := self.get_incident(subject)) and condition(last)

        try:
            wait_until(is_satisfied, ignore=(TypeError,), interval=0.1)
        except AssertionError:
            raise AssertionError(
                f"never saw {description or condition} in:\n{get_timeline_text(last)}"
            ) from None
        return last

    def wait_for_phase(self, node, phase):
        return self.wait_for_incident(node, lambda incident: incident["cordon"]["phase"] == phase, phase)

    def wait_for_close(self, subject):
        return self.wait_for_incident(subject, lambda incident: incident["state"] == "closed", "it closed")

    def wait_for_timeline_entry(self, subject, text):
        return self.wait_for_incident(subject, lambda incident: text in get_timeline_text(incident), text)

    def cordon_by_alert(self, firing):
        """Sends the alert, and waits for its cordon."""
        self.service.send(firing)
        return self.wait_for_phase(firing["labels"]["Hostname"], "out")

    def resolve(self, *firing):
        self.service.send(*map(as_resolved, firing))
        time.sleep(0.005)  # an alert made after this starts later, to the millisecond

    def wait_for_node_workers(self):
        """Wait until all due node work has run, so that a test can assert that no action was taken."""
        # A cordon passes through the node queue, and a manual uncordon through the node watch.
        self.cordon_by_alert(build_thermal_alert(node := self.add_node()))
        self.cluster.uncordon(node)
        self.wait_for_close(node)

    # Notifications

    def list_pages(self, title_text):
        return [page for page in self.pager.pages if title_text in page.title]

    def list_tickets(self, title_text):
        return [ticket for ticket in self.tracker.tickets if title_text in ticket.title]

    def wait_for_page(self, title_text, text=""):
        return wait_until(
            lambda: [p for p in self.list_pages(title_text) if text in p.text], description=f"a page: {text}"
        )[0]

    def wait_for_ticket(self, title_text, text=""):
        def find_tickets():
            return [
                t for t in self.list_tickets(title_text) if text in "\n".join([t.text, *map(str, t.comments)])
            ]

        return wait_until(find_tickets, description=f"a ticket: {text}")[0]


def get_timeline_text(incident):
    """Return the timeline, wait reasons, escalations and pending approvals as one string."""
    if incident is None:
        return "no incident"
    lines = [f"{line['actor']}: {line['text']}" for line in incident["timeline"]]
    return "\n".join([*lines, *incident["waits"], *incident["troubles"], *incident["asks"].values()])
