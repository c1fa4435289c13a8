"""The result of one decision: the incident's new state, its timeline entries and its actions."""

from collections.abc import Sequence

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import ActionKind, ActionVerb, EscalationName, IncidentKind
from burnwarden.domain.incidents.model import (
    SYSTEM,
    Action,
    FaultSpan,
    Incident,
    MachineFault,
    OpenNotification,
    Outage,
    TimelineEntry,
)
from burnwarden.domain.notifications.model import Channel
from burnwarden.domain.repairs.model import TaskRun
from burnwarden.domain.runbooks.model import IncludedSection
from burnwarden.domain.steps.kinds import decode_step_keys

DRY_RUN = "this is a dry run"
RETRY_HINT = "To retry it, run `burnwarden actions --state failed`, then `burnwarden actions --retry ID`."
_ACTION_KINDS_BY_CHANNEL: dict[Channel, ActionKind] = {
    "page": ActionKind.PAGE,
    "ticket": ActionKind.TICKET,
    "notify": ActionKind.NOTIFY,
}


class Decision:
    __slots__ = (
        "actions",
        "approval_requests",
        "context",
        "entries",
        "group_ready",
        "incident",
        "new_task_numbers",
        "now",
        "periods",
        "reassigned_alerts",
        "rejected_alerts",
        "replaced_machine_fault",
        "reschedule_now",
        "superseded",
        "task_runs",
    )

    def __init__(self, incident: Incident, context: DecisionContext) -> None:
        self.incident = incident
        self.context = context
        self.now = context.now
        self.entries: list[TimelineEntry] = []
        self.actions: list[Action] = []
        self.periods: dict[int, Outage | FaultSpan] = {}  # those that changed, by number
        self.task_runs: dict[int, TaskRun] = {}  # those that changed, by number
        self.new_task_numbers: tuple[int, ...] = ()
        self.approval_requests: dict[str, str] = {}
        self.reassigned_alerts: Sequence[Alert] = ()  # belong to another incident, and must be ingested again
        self.rejected_alerts: list[
            Alert
        ] = []  # exceeded the incident's size limit, so their sender must retry
        self.replaced_machine_fault: MachineFault | None = None  # stored until that machine returns
        self.group_ready = False
        self.reschedule_now = False  # the incident's waiting actions must become due now
        self.superseded = False  # a newer incident on the subject follows

    def add_timeline_entry(self, kind: str, text: str, actor: str = SYSTEM) -> None:
        self.entries.append(TimelineEntry(self.now, actor, kind, text))

    def add_action(self, kind: ActionKind, reason: str, *, skipped: str = "", topic: str = "") -> None:
        self.actions.append(Action(kind=kind, reason=reason, skipped=skipped, topic=topic))

    def record_period(self, period: Outage | FaultSpan) -> None:
        self.periods[period.number] = period

    def record_task_run(self, run: TaskRun) -> None:
        self.task_runs[run.number] = run

    def allocate_sequence_number(self) -> int:
        assert self.incident.node is not None
        self.incident.node.last_sequence_number += 1
        return self.incident.node.last_sequence_number

    def schedule_wakeup(self, due_at: float) -> None:
        if self.incident.due_at is None or due_at < self.incident.due_at:
            self.incident.due_at = due_at

    def add_wait_reason(self, description: str, until: float | None = None) -> None:
        self.incident.wait_reasons.append(description)
        if until is not None:
            self.schedule_wakeup(until)

    def schedule_recheck(self, description: str) -> None:
        # The time is rounded to the interval, so that an alert's re-send leaves the incident unchanged.
        interval = self.context.recheck_every
        self.add_wait_reason(description, (self.now // interval + 1) * interval)

    def request_approval(self, name: str, question: str, channel: Channel | None = "ticket") -> bool | None:
        """Return the operator's decision. If there is none, keep the request open and notify once."""
        if approval := self.incident.approvals.get(name):
            return approval.approved
        self.approval_requests.setdefault(
            name, question
        )  # the first caller is also the first to see the approval
        if name not in self.incident.pending_approvals:
            self.add_timeline_entry("asked", f"Approval needed. {question}")
            if channel:
                self.notify(channel, f"Approval needed. {question}")
        return None

    def escalate_problem(
        self, name: EscalationName | ActionKind, message: str, channel: Channel = "page"
    ) -> None:
        """Notify once. A page gets a new topic, because the open page may already be acknowledged."""
        if channel == "page" and self.incident.cordon and self.incident.cordon.rollout:
            channel = "ticket"  # planned work is never urgent
        if name not in self.incident.escalations:
            self.add_timeline_entry("escalated", message)
            is_paged = channel == "page" and any(
                notification.channel == "page" for notification in self.incident.open_notifications
            )
            self.notify(
                channel, message, topic=f"page-{name}" if is_paged else "", grouping_key=name, cause=name
            )
        self.incident.escalations[name] = message

    def notify(
        self,
        channel: Channel,
        reason: str,
        *,
        to: Sequence[str] = (),
        owner: str = "",
        topic: str = "",
        grouping_key: str = "",
        alert_group: str = "",
        cause: str = "",
        include: tuple[IncludedSection, ...] = (),
        keep_open: bool = False,
        drill: str = "",
        skipped: str = "",
    ) -> None:
        incident, context = self.incident, self.context
        action_kind, drill = _ACTION_KINDS_BY_CHANNEL[channel], drill or incident.drill
        # A node has one ticket and one chat thread for all its faults.
        is_per_group = (
            bool(alert_group) and not drill and (channel == "page" or incident.kind != IncidentKind.NODE)
        )
        topic = topic or (
            self._choose_topic(channel, alert_group, cause, include) if is_per_group else channel
        )
        to = to or context.routes.choose_destinations(channel, owner or self._get_owner())
        if drill:
            run = context.drills.get(drill)
            topic = f"drill-{topic}"
            to = () if run is None else to if run.destinations is None else run.destinations
        if not skipped and (context.policy.dry_run or not to):
            kind = "drill" if drill else channel
            skipped = DRY_RUN if context.policy.dry_run else f"no destination is configured for a {kind}"
        if skipped:
            self.actions.append(Action(kind=action_kind, reason=reason, skipped=skipped, drill=drill))
            return
        for destination in to:
            new_notification = OpenNotification(
                destination=destination, channel=channel, topic=topic, drill=drill
            )
            notification = self._register_notification(new_notification)
            notification.keep_open |= keep_open
            if notification is new_notification and is_per_group:
                notification.alert_group = alert_group
            has_own_lifetime = notification.causes or (
                notification is new_notification and (is_per_group or channel == "page")
            )
            if cause and has_own_lifetime and not drill and cause not in notification.causes:
                notification.causes.append(cause)
            self.actions.append(
                Action(
                    kind=action_kind,
                    reason=reason,
                    destination=destination,
                    topic=topic,
                    grouping_key=grouping_key or incident.kind,
                    alert_group=alert_group,
                    include=include,
                    keep_open=keep_open,
                    drill=drill,
                )
            )

    def list_group_notifications(self, channel: Channel, alert_group: str) -> list[OpenNotification]:
        """Return the open notifications on `channel` that report `alert_group`."""
        return [
            notification
            for notification in self.incident.open_notifications
            if notification.channel == channel
            if (
                alert_group in [key.group for key in decode_step_keys(notification.causes)]
                if notification.causes
                else notification.topic == channel
            )
        ]

    def _choose_topic(
        self, channel: Channel, alert_group: str, step: str, include: Sequence[IncludedSection]
    ) -> str:
        """Return the topic of the group's open notification, or else a topic that has never been used."""
        incident = self.incident
        for notification in self.list_group_notifications(channel, alert_group):
            # A pager hides a second trigger's details, so a step with `include` opens its own page.
            if not (include and channel == "page" and notification.causes) or step in notification.causes:
                return notification.topic
        if not incident.topic_sequence and all(
            notification.topic != channel for notification in incident.open_notifications
        ):
            return channel
        incident.topic_sequence += 1
        return f"{channel}-{incident.topic_sequence}"

    def update_notifications(self, message: str) -> None:
        """Append `message` to the open notifications."""
        for notification in self.incident.open_notifications:
            self._add_follow_up_action(notification, message, resolve=False)

    def resolve_notifications(
        self, message: str, notifications: Sequence[OpenNotification] | None = None
    ) -> None:
        for notification in list(
            self.incident.open_notifications if notifications is None else notifications
        ):
            self.incident.open_notifications.remove(notification)
            if self.incident.closed_at is None and not notification.drill:
                self.incident.topic_sequence = self.incident.topic_sequence or 1
            self._add_follow_up_action(
                notification, message, resolve=not notification.keep_open or bool(notification.drill)
            )

    def close_incident(self, message: str) -> None:
        incident = self.incident
        incident.closed_at, incident.due_at, incident.detail = self.now, None, message
        self.resolve_notifications(message)
        self.actions += [
            Action(kind=ActionKind.THAW, reason=message, scope=scope) for scope in incident.frozen
        ]
        incident.escalations, incident.wait_reasons, incident.frozen, self.approval_requests = {}, [], [], {}

    def _add_follow_up_action(self, notification: OpenNotification, message: str, *, resolve: bool) -> None:
        self.actions.append(
            Action(
                kind=_ACTION_KINDS_BY_CHANNEL[notification.channel],
                verb=ActionVerb.RESOLVE if resolve else ActionVerb.UPDATE,
                reason=message,
                destination=notification.destination,
                topic=notification.topic,
                alert_group=notification.alert_group,
                drill=notification.drill,
                skipped=DRY_RUN if self.context.policy.dry_run else "",
            )
        )

    def _register_notification(self, new_notification: OpenNotification) -> OpenNotification:
        for notification in self.incident.open_notifications:
            if (
                notification.destination == new_notification.destination
                and notification.topic == new_notification.topic
            ):
                return notification
        self.incident.open_notifications.append(new_notification)
        return new_notification

    def _get_owner(self) -> str:
        runbook = self.context.runbooks.get(self.incident.runbook)
        return runbook.owner if runbook else ""
