"""Plans which of a destination's new notifications are sent, for the service and the simulator."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import ActionVerb
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.notifications import storms
from burnwarden.domain.notifications.model import CHANNELS, Channel
from burnwarden.domain.policy import Route

UNMATCHED_REASON = "another notification covers it"
DUPLICATE_REASON = "the chat gets the same message once"

type NotificationKey = tuple[int, str]  # incident ID and topic


class QueuedAction(NamedTuple):
    id: int
    incident_id: int
    created_at: float
    action: Action

    @property
    def key(self) -> NotificationKey:
        return self.incident_id, self.action.topic


class StormPlan(NamedTuple):
    subject: Subject
    report: SystemIncidentRaised
    members: list[QueuedAction]


class NotificationPlan(Struct):
    """Each queued action is in exactly one of `to_send`, `unmatched`, `duplicates` and `storms`."""

    to_send: list[QueuedAction] = []
    unmatched: list[QueuedAction] = []  # updates and resolutions of a notification that was never sent
    duplicates: list[QueuedAction] = []
    storms: list[StormPlan] = []
    new_keys: set[NotificationKey] = set()  # of the notifications that are sent for the first time


def list_storm_channels(
    queued_actions: Iterable[QueuedAction], known_keys: Container[NotificationKey], route: Route
) -> set[Channel]:
    """Return the channels whose storm windows `plan_notifications` may read and change."""
    return {
        CHANNELS[queued.action.kind]
        for queued in queued_actions
        if queued.key not in known_keys and _is_storm_candidate(queued.action, route)
    }


def plan_notifications(
    queued_actions: Iterable[QueuedAction],
    known_keys: Container[NotificationKey],
    route: Route,
    storm_windows: Mapping[Channel, storms.StormWindow],
    context: DecisionContext,
) -> NotificationPlan:
    """Partition `queued_actions`, and add the new notifications to `storm_windows` in place.

    `known_keys` identifies the notifications that earlier plans sent to the destination.
    """
    plan = NotificationPlan()
    candidates_by_channel: dict[Channel, dict[NotificationKey, list[QueuedAction]]] = defaultdict(dict)
    messages = set()
    for queued in queued_actions:
        action, key = queued.action, queued.key
        candidates = candidates_by_channel[CHANNELS[action.kind]]
        is_known, is_opening = key in known_keys or key in plan.new_keys, action.verb == ActionVerb.OPEN
        if not (is_opening or is_known or key in candidates):
            plan.unmatched.append(queued)
            continue
        if route.deduplicates_messages:
            message = (queued.incident_id, queued.created_at, is_opening, action.reason, action.include)
            if message in messages:
                plan.duplicates.append(queued)
                continue
            messages.add(message)
        if is_known:
            plan.to_send.append(queued)
        elif key in candidates or _is_storm_candidate(action, route):
            candidates.setdefault(key, []).append(queued)
        else:
            plan.new_keys.add(key)
            plan.to_send.append(queued)
    for channel, candidates in candidates_by_channel.items():
        if candidates:
            _plan_storms(plan, candidates, route.name, channel, storm_windows[channel], context)
    return plan


def _is_storm_candidate(action: Action, route: Route) -> bool:
    return route.aggregates_storms and action.verb == ActionVerb.OPEN and storms.can_aggregate(action)


def _plan_storms(
    plan: NotificationPlan,
    candidates: Mapping[NotificationKey, list[QueuedAction]],
    destination: str,
    channel: Channel,
    window: storms.StormWindow,
    context: DecisionContext,
) -> None:
    counts = Counter(actions[0].action.grouping_key for actions in candidates.values())
    aggregated_keys = window.add_notifications(counts, context.now, context.policy.storms)
    members_by_grouping_key: dict[str, list[QueuedAction]] = defaultdict(list)
    for key, actions in candidates.items():
        if (grouping_key := actions[0].action.grouping_key) in aggregated_keys:
            members_by_grouping_key[grouping_key] += actions
        else:
            plan.new_keys.add(key)
            plan.to_send += actions
    for grouping_key, members in members_by_grouping_key.items():
        keep_open = any(member.action.keep_open for member in members)
        report = storms.build_report(grouping_key, destination, channel, keep_open=keep_open)
        plan.storms.append(StormPlan(window.get_subject(grouping_key, destination, channel), report, members))
