"""Differential test: one random history goes to an Alertmanager that pages directly, and to one that
sends to Burnwarden. Whenever the first opens a page, Burnwarden must have a page that names the alert.
"""

import math
import random
import time
from contextlib import ExitStack

import httpx
import pytest

from tests.e2e.actions import wait_for_actions
from tests.support.alertmanager import Alertmanager, build_routing_config
from tests.support.destinations import FakePagerDuty
from tests.support.fakes.server import Fake, Reply
from tests.support.processes import create_temporary_directory
from tests.support.service import BURNWARDEN, Service
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_alert

ALERT_NAMES = [f"Fault{letter}" for letter in "ABCDEFGHIJKL"]
TICKET_ONLY_NAME = ALERT_NAMES[0]
TICKET_ONLY_RUNBOOK = f"""---
match: '{{alertname="{TICKET_ONLY_NAME}"}}'
steps: [{{do: ticket}}]
---
# Ticket only
This can wait for working hours.
"""
# Each segment has one round with each of these, in random order, and ends with a comparison.
DISRUPTIONS = [("pager 503", "service restart", "none"), ("pager 403", "alertmanager restart", "none")]
GROUP_INTERVAL = "200ms"


class WebhookRelay(Fake):
    """Forwards webhooks to the service, and records the alerts that it acknowledged."""

    def __init__(self, service):
        super().__init__("relay")
        self.service = service
        self.statuses = {}  # by fingerprint

    def handle_request(self, request):
        try:
            response = self.service.http.post(self.service.webhook_url, json=request.json)
        except httpx.HTTPError:
            return Reply(502)
        if response.is_success:
            self.statuses |= {alert["fingerprint"]: alert["status"] for alert in request.json["alerts"]}
        return Reply(response.status_code)


def build_direct_config(pager):
    receiver = {
        "routing_key": pager.routing_key,
        "url": f"{pager.url}/v2/enqueue",
        "description": "{{ .GroupLabels.alertname }}",
    }
    config = build_routing_config(group_interval=GROUP_INTERVAL)
    return config | {"receivers": [{"name": config["route"]["receiver"], "pagerduty_configs": [receiver]}]}


def generate_label_sets(rng):
    """One occurrence of an alert: without a subject, overlapping on a node or an SLO, or a storm."""
    return rng.choice(
        [
            [{}],
            [{"node": f"node-{rng.randrange(2)}"}],
            [{"node": f"node-{index}"} for index in range(2)],
            [{"slo": "latency"}],
            [{"service": f"service-{index}"} for index in range(rng.randint(4, 8))],
        ]
    )


class Comparison(ExitStack):
    """Both routes. `missing_pages` holds the alert name of each direct page that Burnwarden did not match."""

    def __init__(self, program=BURNWARDEN):
        super().__init__()
        runbook_directory = create_temporary_directory("runbooks")
        (runbook_directory / "ticket-only.md").write_text(TICKET_ONLY_RUNBOOK)
        self.direct_pager, self.pager = (self.enter_context(FakePagerDuty()) for _ in range(2))
        self.direct_pager.is_within_limit = self.pager.is_within_limit = lambda *_: True
        config = {
            "destinations": [self.pager.build_config()],
            "runbooks": {"dir": runbook_directory},
            "outbox": {"first_retry": "100ms", "longest_retry": "300ms", "lease": "3s"},
        }
        self.service = self.enter_context(Service(config, program=program))
        self.relay = self.enter_context(WebhookRelay(self.service))
        self.alertmanagers = [
            self.enter_context(Alertmanager(build_direct_config(self.direct_pager))),
            self.enter_context(
                Alertmanager(build_routing_config(self.relay.url, group_interval=GROUP_INTERVAL))
            ),
        ]
        self.firing_by_name = {}
        self.fired_at_by_name = {name: [] for name in ALERT_NAMES}
        self.compared_count = 0
        self.missing_pages = []

    def run_history(self, seed):
        rng = random.Random(seed)
        for disruptions in DISRUPTIONS:
            for disruption in rng.sample(disruptions, len(disruptions)):
                self.run_round(rng, disruption)
            self.compare_pages()

    def run_round(self, rng, disruption):
        if disruption.startswith("pager"):
            for pager in (self.direct_pager, self.pager):
                pager.inject_failure(int(disruption.removeprefix("pager ")))
        self.toggle_alerts(rng, rng.sample(ALERT_NAMES, 6))
        self.toggle_alerts(rng, rng.sample(ALERT_NAMES, 3))  # some flap within the round
        if disruption == "service restart":
            self.service.kill()
            self.service.start()
        elif disruption == "alertmanager restart":
            for alertmanager in self.alertmanagers:
                alertmanager.kill()
                alertmanager.start()
            self.relay.statuses.clear()
            self.post_alerts([alert for alerts in self.firing_by_name.values() for alert in alerts])
        for pager in (self.direct_pager, self.pager):
            pager.clear_failure()
        wait_until(
            lambda: {page.title for page in self.direct_pager.open_pages} >= self.firing_by_name.keys(),
            description="a direct page for each firing alert",
        )

    def toggle_alerts(self, rng, names):
        changes = []
        for name in names:
            if name in self.firing_by_name:
                changes += map(as_resolved, self.firing_by_name.pop(name))
            else:
                self.fired_at_by_name[name].append(time.time())
                alerts = [
                    build_alert(name, severity="critical", **labels) for labels in generate_label_sets(rng)
                ]
                self.firing_by_name[name] = alerts
                changes += alerts
        self.post_alerts(changes)

    def post_alerts(self, alerts):
        for alertmanager in self.alertmanagers:
            alertmanager.post(*alerts)
        wait_until(
            lambda: all(self.relay.statuses.get(alert["fingerprint"]) == alert["status"] for alert in alerts),
            description="the service to acknowledge every change",
        )

    def compare_pages(self):
        wait_for_actions(self.service)
        incidents = self.service.list_items("incidents", limit=500)
        has_runbook_reason = any(incident["runbook"] == "ticket-only" for incident in incidents)
        direct_pages = self.direct_pager.pages[self.compared_count :]
        self.compared_count += len(direct_pages)
        for direct_page in direct_pages:
            name = direct_page.title
            fired_at = max(item for item in self.fired_at_by_name[name] if item < direct_page.at)
            is_still_firing = name in self.firing_by_name and fired_at == self.fired_at_by_name[name][-1]
            must_be_open_at = math.inf if is_still_firing else fired_at
            is_paged = any(
                name in page.title and self.get_resolution_time(page) >= must_be_open_at
                for page in self.pager.pages
            )
            if not (is_paged or (name == TICKET_ONLY_NAME and has_runbook_reason)):
                self.missing_pages.append(name)

    def get_resolution_time(self, page):
        resolution_times = (
            request.at
            for request in self.pager.requests
            if request.status == 202 and request.at > page.at
            if (request.json["event_action"], request.json["dedup_key"]) == ("resolve", page.key)
        )
        return min(resolution_times, default=math.inf)


@pytest.mark.parametrize("seed", [1])
def test_every_direct_page_has_a_page_that_names_its_alert(seed):
    with Comparison() as comparison:
        comparison.run_history(seed)

    assert comparison.compared_count >= len(ALERT_NAMES)
    assert comparison.missing_pages == []
