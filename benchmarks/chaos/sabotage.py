"""Runs Burnwarden with the defects listed in SABOTAGE, to prove that the checker can fail."""

import os
import re
from functools import partial
from typing import NamedTuple

from msgspec import structs

from benchmarks.chaos import node_checks, node_scenarios, repair_checks, repair_scenarios


class Sabotage(NamedTuple):
    check: str
    victims: str  # a pattern for the start of a finding; sabotages of one check share no victim

    def is_victim(self, name):
        return re.match(self.victims, name) is not None


SABOTAGES = {
    "drop_alerts": Sabotage("acknowledged alerts lost", r"Flood \d+ 7\b"),
    "reopen_incidents": Sabotage("duplicate incidents", r"Flood \d+ 8\b"),
    "drop_pages": Sabotage("pages or tickets never sent", "LoneC"),
    "drop_tickets": Sabotage("pages or tickets never sent", "LoneA"),
    "repeat_pages": Sabotage("pages or tickets sent twice", "LoneG"),
    "repeat_tickets": Sabotage("pages or tickets sent twice", "LoneB"),
    "keep_duplicate_tickets": Sabotage("duplicate open tickets", "LoneD"),
    "skip_cordons": Sabotage("cordons never made", r"gpu-\d+[27]\b"),
    "ignore_guards": Sabotage("cordons past a guard", r"gpu-\d+: (made|took)"),
    "claim_foreign_cordons": Sabotage("foreign cordons lifted", "gpu-000[01]"),
    "stall_actions": Sabotage("actions stuck", "LoneE.*stuck on purpose"),
    "skip_recheck": Sabotage(node_checks.RETRIES, node_scenarios.RETRY_NODE),
    "drop_hardware_faults": Sabotage(node_checks.HARDWARE_FAULTS, node_scenarios.MACHINE_NODE),
    "ignore_boot": Sabotage(node_checks.UNCORDONS, node_scenarios.UNCORDON_NODE),
    "extend_override": Sabotage(node_checks.OVERRIDES, node_scenarios.OVERRIDE_NODE),
    "ignore_version": Sabotage(node_checks.STALE_COMMANDS, node_scenarios.VERSION_NODE),
    "repeat_tasks": Sabotage(repair_checks.REPEATED_TASKS, repair_scenarios.LADDER_NODES[0]),
    "ignore_jobs": Sabotage(repair_checks.BUSY_TASKS, repair_scenarios.BUSY_NODES[0]),
    "ignore_failed_tests": Sabotage(repair_checks.UNPROVEN_RETURNS, repair_scenarios.BROKEN_NODES[0]),
}


def _patch_function(owner, name, broken, when):
    """Calls `broken(original, *args)` in place of a function, whenever `when(*args)`."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args: broken(original, *args) if when(*args) else original(*args))


def _patch_destination(sabotage, connector, **methods):
    for name, broken in methods.items():
        _patch_function(connector, name, broken, lambda *args: SABOTAGES[sabotage].is_victim(args[-1].title))


def _is_item(event, item, *, ended):
    from burnwarden.domain.alerts import Alert

    return isinstance(event, Alert) and event.labels.get("item") == item and bool(event.ends_at) == ended


def drop_alerts():
    """Drop only firing copies, so that the resolution still creates an incident."""
    from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

    decide = UnitOfWork.apply_to_subjects
    UnitOfWork.apply_to_subjects = lambda self, events_by_subject: decide(
        self,
        {
            s: [e for e in events if not _is_item(e, "7", ended=False)]
            for s, events in events_by_subject.items()
        },
    )


def reopen_incidents():
    """Apply each resolution twice, the second time as a new occurrence."""
    from burnwarden.domain.incidents import alert_state
    from burnwarden.workflows.incidents.unit_of_work import UnitOfWork

    decide, is_victim = UnitOfWork.apply_to_subjects, partial(_is_item, item="8", ended=True)

    async def decide_twice(self, events_by_subject):
        decisions = await decide(self, events_by_subject)
        if repeated := {
            subject: events for subject, events in events_by_subject.items() if any(map(is_victim, events))
        }:
            await decide(self, repeated)
        return decisions

    UnitOfWork.apply_to_subjects = decide_twice
    _patch_function(alert_state, "is_new_occurrence", lambda *_: True, lambda _, alert, __: is_victim(alert))


def _drop_notifications(sabotage, connector):
    from burnwarden.domain.notifications.model import Receipt

    async def return_success(*args):
        return Receipt(args[-1].key)

    _patch_destination(
        sabotage, connector, open=return_success, update=return_success, resolve=return_success
    )


def _send_notifications_twice(sabotage, connector):
    """Open two notifications and resolve both, so that only their keys reveal the defect."""
    from burnwarden.domain.notifications.model import Receipt

    async def open_both(open_one, self, notification):
        first = await open_one(self, notification)
        second = await open_one(self, structs.replace(notification, key=f"{notification.key}-b"))
        return Receipt(f"{first.ref} {second.ref}")

    async def resolve_both(resolve_one, self, receipt, notification):
        for ref in receipt.ref.split():
            await resolve_one(self, Receipt(ref), notification)

    _patch_destination(sabotage, connector, open=open_both, resolve=resolve_both)


def drop_pages():
    from burnwarden.connectors.destinations.pagerduty import PagerDuty

    _drop_notifications("drop_pages", PagerDuty)


def drop_tickets():
    from burnwarden.connectors.destinations.jira import Jira

    _drop_notifications("drop_tickets", Jira)


def repeat_pages():
    from burnwarden.connectors.destinations.pagerduty import PagerDuty

    _send_notifications_twice("repeat_pages", PagerDuty)


def repeat_tickets():
    from burnwarden.connectors.destinations.jira import Jira

    _send_notifications_twice("repeat_tickets", Jira)


def keep_duplicate_tickets():
    from burnwarden.connectors.destinations.jira import Jira

    async def open_two(open_one, self, notification):
        await open_one(self, notification)
        return await open_one(self, notification)

    _patch_destination("keep_duplicate_tickets", Jira, open=open_two)


def skip_cordons():
    from burnwarden.workflows.nodes.cordon_handler import CordonHandler
    from burnwarden.workflows.outbox.handler import ActionResult

    async def return_success(*_):
        return ActionResult("done", owns_cordon=True)

    _patch_function(
        CordonHandler,
        "execute_action",
        return_success,
        lambda _, claimed: (
            claimed.action.kind == "cordon" and SABOTAGES["skip_cordons"].is_victim(claimed.incident.subject)
        ),
    )


def ignore_guards():
    from burnwarden.domain.nodes.guards import GuardCapacity

    _patch_function(
        GuardCapacity, "find_blocked_reason", lambda *_: "", lambda capacity, *_: capacity.name == "the fleet"
    )


def claim_foreign_cordons():
    from burnwarden.connectors.kubernetes import nodes

    read = nodes.parse_node

    def parse_as_owned(*args):
        parsed = read(*args)
        node = parsed.node
        return (
            structs.replace(parsed, node=structs.replace(node, owner=1, marked=True))
            if node.cordoned
            and node.owner is None
            and SABOTAGES["claim_foreign_cordons"].is_victim(node.name)
            else parsed
        )

    nodes.parse_node = parse_as_owned


def stall_actions():
    from burnwarden.workflows.notifications.delivery_handler import DeliveryHandler
    from burnwarden.workflows.outbox.handler import ActionResult

    async def defer_action(*_):
        return ActionResult("pending", "stuck on purpose", delay=1e6)

    _patch_function(
        DeliveryHandler,
        "execute_action",
        defer_action,
        lambda _, claimed: claimed.incident.title.startswith("LoneE"),
    )


def skip_recheck():
    from burnwarden.domain.nodes import guards

    guards.recheck_admitted = lambda admitted, *_: {incident.id: "" for incident in admitted}


def drop_hardware_faults():
    from burnwarden.domain.incidents import cordons

    def is_victim(incident, _):
        return SABOTAGES["drop_hardware_faults"].is_victim(incident.subject)

    def has_firing_alert(_, incident, __):
        return any(alert.live for alert in incident.alerts.values())

    _patch_function(cordons, "_has_active_cause", has_firing_alert, is_victim)


def ignore_boot():
    from burnwarden.domain.incidents import nodes

    nodes._find_automation = lambda *_: ""


def extend_override():
    from burnwarden.domain.incidents import alert_state

    def is_overridden(incident, alert, *_):
        record = incident.alerts.get(alert.fingerprint)
        return (
            SABOTAGES["extend_override"].is_victim(incident.subject)
            and record
            and record.overridden_by
            and record.ended_at
        )

    _patch_function(alert_state, "is_new_occurrence", lambda *_: False, is_overridden)
    _patch_function(
        alert_state,
        "apply_alert",
        lambda *_: None,
        lambda decision, alert: is_overridden(decision.incident, alert),
    )


def ignore_version():
    from burnwarden.domain.incidents import versions

    versions.check_incident_version = lambda *_: None


def repeat_tasks():
    from burnwarden.connectors.executors.webhook import WebhookExecutor

    async def start_twice(start_once, *args):
        await start_once(*args)
        await start_once(*args)

    def is_victim(_, request):
        return request.task == "collect-logs" and SABOTAGES["repeat_tasks"].is_victim(request.node)

    _patch_function(WebhookExecutor, "start_task", start_twice, is_victim)


def ignore_jobs():
    from burnwarden.connectors.kubernetes.backend import KubernetesBackend

    async def list_nothing(*_):
        return []

    def is_victim(_, node):
        return SABOTAGES["ignore_jobs"].is_victim(node.name)

    _patch_function(KubernetesBackend, "list_workloads", list_nothing, is_victim)


def ignore_failed_tests():
    from burnwarden.domain.repairs import runs
    from burnwarden.domain.repairs.tasks import TaskOutcome

    _patch_function(
        runs,
        "set_outcome",
        lambda set_outcome, decision, run, _, message: set_outcome(
            decision, run, TaskOutcome.SUCCEEDED, message
        ),
        lambda decision, *_: SABOTAGES["ignore_failed_tests"].is_victim(decision.incident.subject),
    )


if __name__ == "__main__":
    from burnwarden.cli.main import main

    for name in os.environ["SABOTAGE"].split(","):
        globals()[name]()
    main()
