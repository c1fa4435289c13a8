"""The checker. It shares no code with the service, and verifies database rows against external observers.

Timestamps are compared only where one event must cause the other, on the clock that all servers share, so a
slow machine causes no false finding. The only time bound is that no webhook takes two minutes to arrive,
which would make it a relapse. Each finding starts with the name of its alert or node.
"""

import math
from collections import Counter, defaultdict
from itertools import pairwise

from benchmarks.chaos import node_checks, repair_checks
from benchmarks.chaos.harness import MAX_NEW, MAX_OUT, RESERVE, WINDOW_SECONDS
from benchmarks.chaos.node_scenarios import MACHINE_NODE, OVERRIDE_NODE

OPEN_TICKETS, STUCK = "duplicate open tickets", "actions stuck"
_MAX_ALERTS_PER_INCIDENT = 200  # an incident with this many alerts drops the resolved ones
_CHANNELS = {"critical": "page", "warning": "ticket"}


def find_violations(observations):
    """Return the list of violations for each guarantee."""
    violations = {
        "acknowledged alerts lost": [*_find_lost_alerts(observations), *_find_ignored_alerts(observations)],
        "duplicate incidents": _find_duplicate_incidents(observations),
        "pages or tickets never sent": _find_unsent_notifications(observations),
        "pages or tickets sent twice": _find_duplicate_notifications(observations),
        OPEN_TICKETS: _find_duplicate_tickets(observations),
        "cordons never made": _find_missing_cordons(observations),
        "cordons past a guard": _find_guard_violations(observations),
        "foreign cordons lifted": _find_removed_foreign_cordons(observations),
        STUCK: [*observations.unfinished, *_find_unclosed_tickets(observations)],
    }
    if observations.stale_command_status is not None:  # the node scenarios have run
        cordoned_nodes = [change.node for change, _ in iter_cordons(observations)]
        violations |= node_checks.find_violations(cordoned_nodes, observations.stale_command_status)
    if observations.repairs is not None:
        violations |= repair_checks.find_violations(observations.repairs, observations.changes)
    return {name: list(problems) for name, problems in violations.items()}


# Alerts and incidents


def _get_subject(labels):
    """Return the grouping key of an alert, computed from its labels independently of the service."""
    return labels.get("node") or " ".join(labels[n] for n in ("alertname", "batch", "item") if n in labels)


def _get_incident_name(observations, incident):
    sent = (
        observations.sent[fingerprint]
        for fingerprint in incident["alerts"]
        if fingerprint in observations.sent
    )
    return next((_get_subject(item.labels) for item in sent), incident["subject"])


def _describe_incident(observations, incident_id):
    incident = observations.incidents.get(incident_id)
    name = _get_incident_name(observations, incident) if incident else "unknown subject"
    return f"{name} (incident {incident_id})"


def _was_seen_firing(record):
    return record.get("ended_at") != record["since"]


def _find_lost_alerts(observations):
    if not observations.acknowledged:
        yield "every alert: none was acknowledged"
    records, full = defaultdict(list), set()
    for incident in observations.incidents.values():
        for fingerprint, record in incident["alerts"].items():
            records[fingerprint].append(record)
        if len(incident["alerts"]) >= _MAX_ALERTS_PER_INCIDENT:
            full.add(incident["subject"])
    for fingerprint, sent in observations.sent.items():
        subject = _get_subject(sent.labels)
        if (fingerprint in records or subject not in full) and (
            reason := _find_loss_reason(observations, fingerprint, records.get(fingerprint))
        ):
            yield f"{subject} ({fingerprint}): {reason}"


def _find_loss_reason(observations, fingerprint, records):
    _, resolved = copies = (fingerprint, "firing"), (fingerprint, "resolved")
    for copy in copies:
        if copy in observations.rejected:
            return f"answered with {observations.rejected[copy]}, which Alertmanager does not retry"
    fired, ended = (observations.acknowledged.get(copy, math.inf) for copy in copies)
    if not records:
        return "not stored" if min(fired, ended) < math.inf else ""
    # A node's next incident can inherit the record.
    first, ends = records[0], [record.get("ended_at", math.inf) for record in records]
    if not _was_seen_firing(first) and fired < observations.forwarded.get(resolved, math.inf):
        return "known only as resolved, though it was acknowledged before any resolution was sent"
    # Reconciliation would recover a dropped webhook, but only after its acknowledgement.
    if first["since"] > fired:
        return "recorded only after it was acknowledged"
    if min(ends) > ended:
        return "still stored as firing when its resolution was acknowledged"
    if max(ends) < observations.sent[fingerprint].ended_at:
        return "stored as resolved while firing"
    return ""


def _find_ignored_alerts(observations):
    """Yield a finding for each alert that was stored as firing and caused no action."""
    for incident_id, incident in observations.incidents.items():
        own_labels = [
            observations.sent[fingerprint].labels
            for fingerprint, record in incident["alerts"].items()
            if fingerprint in observations.sent
            and record["since"] >= incident["opened_at"]
            and _was_seen_firing(record)
        ]
        kinds = {
            action["kind"]
            for action in observations.actions.get(incident_id, ())
            if action["verb"] == "raise"
        }
        if len({_get_subject(labels) for labels in own_labels}) > 1:
            yield f"{_describe_incident(observations, incident_id)}: holds another subject's alert"
        elif own_labels and "node" not in own_labels[0]:
            if (expected_kind := _CHANNELS[own_labels[0]["severity"]]) not in kinds:
                yield f"{_describe_incident(observations, incident_id)}: caused no {expected_kind}"
        elif (
            own_labels
            and own_labels[0]["node"] in observations.gpu_nodes
            and not (kinds or _has_no_guard_decision(incident))
        ):
            yield f"{_describe_incident(observations, incident_id)}: caused no action"


def _has_no_guard_decision(incident):
    """A fault can be resolved before the guards evaluate it."""
    return "closed_at" not in incident or "before the node was cordoned" in incident.get("detail", "")


def _find_duplicate_incidents(observations):
    by_subject = defaultdict(list)
    for incident in observations.incidents.values():
        by_subject[
            _get_incident_name(observations, incident) if incident["alerts"] else incident["key"]
        ].append(incident)
    for subject, incidents in by_subject.items():
        seen_fingerprints = set()
        for earlier, later in pairwise(incidents):
            seen_fingerprints.update(earlier["alerts"])
            if earlier.get("closed_at", math.inf) > later["opened_at"]:
                yield f"{subject} (incident {later['id']}): open together with incident {earlier['id']}"
            # Each alert fired once, so a second incident requires a new alert.
            elif (
                later["alerts"] and seen_fingerprints.issuperset(later["alerts"]) and subject != OVERRIDE_NODE
            ):
                yield f"{subject} (incident {later['id']}): has no alert that an earlier one lacked"


# Pages and tickets


def _group_notification_actions(observations):
    """Group the page and ticket actions by (incident id, kind), then by topic."""
    actions_by_key = defaultdict(lambda: defaultdict(list))
    for incident_id, actions in observations.actions.items():
        for action in actions:
            if action["kind"] in ("page", "ticket"):
                actions_by_key[incident_id, action["kind"]][action["topic"]].append(action)
    return actions_by_key


def _filter_open_actions(actions):
    return [action for action in actions if action["verb"] == "raise"]


def _group_deliveries(notifications):
    arrived = defaultdict(list)
    for notification in notifications:
        arrived[notification.incident, notification.kind].append(notification)
    return arrived


def _find_unsent_notifications(observations):
    actions_by_key, arrived = (
        _group_notification_actions(observations),
        _group_deliveries(observations.notifications),
    )
    for (incident_id, kind), topics in actions_by_key.items():
        done = sum(
            any(a["state"] == "done" for a in _filter_open_actions(actions)) for actions in topics.values()
        )
        if (keys := len({notification.key for notification in arrived.get((incident_id, kind), ())})) < done:
            yield (f"{_describe_incident(observations, incident_id)}: {done} {kind} done, and {keys} arrived")
        for actions in topics.values():
            for earlier, action in enumerate(_filter_open_actions(actions)):
                if action["state"] == "folded" and not _has_a_storm(observations, actions_by_key, action):
                    yield (
                        f"{_describe_incident(observations, incident_id)}: "
                        f"its {kind} aggregated into no storm that has one open"
                    )
                elif action["state"] == "skipped" and not _may_be_skipped(observations, action, earlier):
                    yield (
                        f"{_describe_incident(observations, incident_id)}: "
                        f"its {kind} was skipped: {action['result']}"
                    )
    # A single ticket may be skipped, but no destination is down for a whole run.
    for kind in sorted({kind for _, kind in actions_by_key} - {kind for _, kind in arrived}):
        yield f"every {kind}: none arrived"


def _has_a_storm(observations, actions_by_key, action):
    """The storm's own page or ticket is checked for delivery like any other."""
    storm = observations.incidents.get(action["folded_into"], {})
    topics = actions_by_key.get((action["folded_into"], action["kind"]), {})
    return (
        storm.get("kind") == "storm"
        and storm.get("closed_at", math.inf) >= action["finished_at"]
        and any(
            action["state"] != "folded"
            for actions in topics.values()
            for action in _filter_open_actions(actions)
        )
    )


def _may_be_skipped(observations, action, earlier):
    incident = observations.incidents.get(action["incident"], {})
    if "destination" not in action:
        # The page for blocked cordons, or for a failed cordon, replaces the runbook's page.
        return incident.get("kind") == "node" and action["kind"] == "page"
    was_closed = incident.get("closed_at", math.inf) <= action["finished_at"]
    # A page is sent late. Only the page about a failing destination is obsolete once it recovers.
    must_arrive = action["kind"] == "page" and not incident.get("subject", "").startswith("destination/")
    return was_closed and not must_arrive and bool(action["failures"] or earlier)


def list_abandoned_deliveries(observations):
    """Count the notifications that were skipped and never arrived. Only tickets and escalations may be."""
    arrived = _group_deliveries(observations.notifications)
    return sum(
        any(
            a["state"] == "skipped" and "destination" in a
            for topic in topics.values()
            for a in _filter_open_actions(topic)
        )
        for open_notification, topics in _group_notification_actions(observations).items()
        if open_notification not in arrived
    )


def _find_duplicate_notifications(observations):
    actions_by_key = _group_notification_actions(observations)
    for (incident_id, kind), topics in actions_by_key.items():
        count = sum(len(_filter_open_actions(actions)) for actions in topics.values())
        # Other incident kinds may notify several times. A storm that grows is raised again under the same
        # topic.
        incident_kind = observations.incidents.get(incident_id, {}).get("kind")
        if (count > 1 and incident_kind == "alert") or (len(topics) > 1 and incident_kind == "storm"):
            yield (f"{_describe_incident(observations, incident_id)}: its {kind} was raised {count} times")
    for (incident_id, kind), notifications in _group_deliveries(
        n for n in observations.notifications if n.at <= observations.at
    ).items():
        opening_counts = [
            _count_expected_openings(actions)
            for actions in actions_by_key.get((incident_id, kind), {}).values()
        ]
        if (keys := len({notification.key for notification in notifications})) > (
            topics := sum(map(bool, opening_counts))
        ):
            yield (
                f"{_describe_incident(observations, incident_id)}: {topics} {kind} sent, under {keys} keys"
            )
        elif kind == "page" and len(notifications) > sum(opening_counts):
            yield (
                f"{_describe_incident(observations, incident_id)}: paged again after its page was resolved"
            )


def _count_expected_openings(actions):
    """Count the valid openings of a page: the first one, and each one after a resolution."""
    verbs = [action["verb"] for action in actions if action["claims"] and action["verb"] != "update"]
    return sum(pair == ("resolve", "raise") for pair in pairwise(["resolve", *verbs]))


def _iter_incident_tickets(observations):
    """Yield each incident's id, tickets, ticket actions, and number of excess open tickets."""
    actions_by_key = _group_notification_actions(observations)
    for (incident_id, kind), tickets in _group_deliveries(
        n for n in observations.notifications if n.at <= observations.at
    ).items():
        if kind == "ticket":
            actions = [
                action for item in actions_by_key.get((incident_id, kind), {}).values() for action in item
            ]
            incident = observations.incidents.get(incident_id, {"alerts": {}})
            # The ticket of an unverified hardware fault stays open until an operator closes it.
            stays_open = _has_job_killing_fault(observations, incident) and all(
                action["verb"] != "resolve" for action in actions
            )
            allowed = stays_open or "closed_at" not in incident
            yield incident_id, tickets, actions, sum(ticket.open for ticket in tickets) - allowed


def _find_duplicate_tickets(observations):
    for incident_id, tickets, actions, excess in _iter_incident_tickets(observations):
        attempts = sum(action["claims"] for action in _filter_open_actions(actions))
        if len(tickets) > 1 and excess > 0:
            yield (
                f"{_describe_incident(observations, incident_id)}: "
                f"{excess} of its {len(tickets)} tickets should have been closed"
            )
        elif max(Counter(ticket.key for ticket in tickets).values()) > max(attempts, 1):
            yield (
                f"{_describe_incident(observations, incident_id)}: "
                f"has a duplicate ticket that no lost attempt accounts for"
            )


def _find_unclosed_tickets(observations):
    for incident_id, tickets, _, excess in _iter_incident_tickets(observations):
        if len(tickets) == 1 and excess > 0:
            yield f"{_describe_incident(observations, incident_id)}: its ticket is open"


def count_duplicate_tickets(observations):
    keys = [notification.key for notification in observations.notifications if notification.kind == "ticket"]
    return len(keys) - len(set(keys))


# Nodes


def _has_job_killing_fault(observations, incident):
    return any(
        "xid" in observations.sent[alert].labels for alert in incident["alerts"] if alert in observations.sent
    )


def _get_owner(change):
    return int(change.marks.get("burnwarden/incident", 0))


def iter_cordons(observations):
    """Return each cordon by Burnwarden, with all the cordons in effect after it."""
    cordoned, cordons = {}, []
    for change in observations.changes:
        if not change.cordoned:
            cordoned.pop(change.node, None)
        elif change.node not in cordoned:
            cordoned[change.node] = change
            if change.node not in observations.foreign and (change.marks or change.node != MACHINE_NODE):
                cordons.append((change, list(cordoned.values())))
    return cordons


def _find_missing_cordons(observations):
    cordons = {(change.node, _get_owner(change)) for change, _ in iter_cordons(observations)}
    if not cordons:
        yield "every node: none was cordoned"
    for incident_id, incident in observations.incidents.items():
        done = any(
            (a["kind"], a["state"]) == ("cordon", "done") for a in observations.actions.get(incident_id, ())
        )
        if (
            done
            and (incident["subject"], incident_id) not in cordons
            and incident["subject"] not in observations.foreign
        ):
            yield (
                f"{_describe_incident(observations, incident_id)}: its cordon is done, and was never written"
            )


def _find_guard_violations(observations):
    faulty_since, cordons = {}, []
    for sent in observations.sent.values():
        faulty_since.setdefault(sent.labels.get("node"), sent.fired_at)
    non_fatal_ids = {
        n
        for n, item in observations.incidents.items()
        if "closed_at" in item and not _has_job_killing_fault(observations, item)
    }
    for change, cordoned in iter_cordons(observations):
        node = change.node
        cordons.append(change)
        new = {node} | {
            cordon.node for cordon in cordons if change.seen_at - cordon.not_before < WINDOW_SECONDS
        }
        # Cordons take effect out of order, so those that could have used the reserve are not counted.
        unreserved = [
            item
            for item in cordoned
            if item.node in observations.foreign or _get_owner(item) in non_fatal_ids
        ]
        if node not in observations.gpu_nodes or change.seen_at < faulty_since.get(node, math.inf):
            yield f"{node}: is no GPU node with a fault"
        elif len(cordoned) > MAX_OUT or len(new) > MAX_NEW:
            yield f"{node}: made {len(cordoned)} out and {len(new)} new"
        elif len(unreserved) > MAX_OUT - RESERVE:
            yield f"{node}: took capacity that is kept for faults that kill jobs"


def _find_removed_foreign_cordons(observations):
    for node in sorted(observations.foreign):
        changes = [change for change in observations.changes if change.node == node]
        states = [change.cordoned for change in changes]
        if not all(states[states.index(True) :]):
            yield f"{node}: was uncordoned"
        elif any(change.marks for change in changes):
            yield f"{node}: was marked as Burnwarden's"
