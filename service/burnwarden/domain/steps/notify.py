"""The `page`, `ticket` and `notify` steps. Each destination has its own outbox queue."""

from collections.abc import Collection, Sequence
from typing import ClassVar, override

from burnwarden.domain.incidents import alert_groups, alert_state
from burnwarden.domain.incidents.decision import Decision
from burnwarden.domain.incidents.enums import CordonPhase, EscalationName
from burnwarden.domain.incidents.model import AlertRecord
from burnwarden.domain.notifications.model import Channel
from burnwarden.domain.runbooks.model import Step
from burnwarden.domain.steps.definition import GroupStep, StepDefinition, StepProblem
from burnwarden.domain.steps.kinds import StepKind, decode_step_keys
from burnwarden.domain.yaml_document import find_closest_match

_CORDON_FAILURE_PAGED = "the failed cordon has already paged"


class NotifyStep(StepDefinition):
    """Sends a chat message. It is also the base class of the other notification steps."""

    keys: ClassVar[tuple[str, ...]] = ("to", "include")
    channel: ClassVar[Channel] = "notify"

    @override
    def find_problem(
        self, step: Step, earlier_steps: Sequence[Step], destinations: Collection[str]
    ) -> StepProblem | None:
        for name in step.to:
            if name not in destinations:
                if suggestion := find_closest_match(name, list(destinations)):
                    hint = f"did you mean {suggestion!r}?"
                else:
                    hint = f"the destinations are {', '.join(sorted(destinations)) or 'none'}"
                return StepProblem(f"no destination is named {name!r}; {hint}", "to")
        return None

    @override
    def describe_options(self, step: Step) -> list[str]:
        options = [f"to {', '.join(step.to)}"] if step.to else []
        if step.include:
            options.append(f"listing {', '.join(step.include)}")
        if step.keep_open:
            options.append("for an operator to close")
        return options

    @override
    def accepts_ended_alert(self, decision: Decision, step: Step, alert: AlertRecord) -> bool:
        return not alert.resolved_only and _can_run_after_alert_ends(decision, step)

    @override
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        self._send_notification(decision, group_step, alert, reason, to=group_step.step.to)
        return True

    @override
    def plan_updates(
        self,
        decision: Decision,
        group_step: GroupStep,
        alerts: Sequence[AlertRecord],
        new_alerts: Sequence[AlertRecord],
    ) -> None:
        """Announce `new_alerts` at their destinations."""
        alerts_by_destination: dict[str, list[AlertRecord]] = {}
        for alert in new_alerts:
            if group_step.step.matches_labels(alert.labels):
                for destination in self._get_destinations(decision, group_step, alert):
                    alerts_by_destination.setdefault(destination, []).append(alert)
        for destination, routed_alerts in alerts_by_destination.items():
            reason = alert_groups.describe_growth(routed_alerts)
            self._send_notification(decision, group_step, routed_alerts[0], reason, to=(destination,))

    def _get_destinations(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord
    ) -> Sequence[str]:
        if alert.drill or decision.context.policy.dry_run:
            return ()
        owner = alert.labels.get("owner") or group_step.runbook.owner
        return group_step.step.to or decision.context.routes.choose_destinations(self.channel, owner)

    def _is_hardware_unchecked(self, decision: Decision, group_step: GroupStep, alert: AlertRecord) -> bool:
        return False

    def _send_notification(
        self,
        decision: Decision,
        group_step: GroupStep,
        alert: AlertRecord,
        reason: str,
        *,
        to: Sequence[str],
        skipped: str = "",
    ) -> None:
        name, step, runbook = group_step
        if is_unchecked := self._is_hardware_unchecked(decision, group_step, alert):
            reason += ". The alert ended before the node was cordoned, so the hardware is unchecked"
        decision.notify(
            self.channel,
            reason + alert_groups.describe_flapping(decision, alert),
            to=to,
            owner=alert.labels.get("owner") or runbook.owner,
            grouping_key=alert.grouping_key,
            alert_group=alert.group,
            cause=name,
            include=step.include,
            keep_open=step.keep_open or is_unchecked,
            drill=alert.drill,
            skipped=skipped,
        )


class TicketStep(NotifyStep):
    keys = (*NotifyStep.keys, "keep_open")
    channel = "ticket"

    @override
    def accepts_ended_alert(self, decision: Decision, step: Step, alert: AlertRecord) -> bool:
        return _can_run_after_alert_ends(decision, step)

    @override
    def _is_hardware_unchecked(self, decision: Decision, group_step: GroupStep, alert: AlertRecord) -> bool:
        """If a hardware fault ended before its cordon was requested, only its ticket tracks the repair."""
        cordon, runbook = decision.incident.cordon, group_step.runbook
        return (
            alert.ended_at is not None
            and bool(runbook.fault and runbook.fault.hardware)
            and not (cordon and runbook.name in cordon.runbooks)
        )


class PageStep(NotifyStep):
    """Pages, unless the page of an aggregate incident or of a failed cordon already reports the fault."""

    channel = "page"

    @override
    def plan_actions(
        self, decision: Decision, group_step: GroupStep, alert: AlertRecord, reason: str
    ) -> bool:
        if skip_reason := _get_suppression_reason(decision, group_step, alert):
            decision.incident.suppressed_steps.append(group_step.name)
        self._send_notification(
            decision, group_step, alert, reason, to=group_step.step.to, skipped=skip_reason
        )
        return True

    @override
    def plan_updates(
        self,
        decision: Decision,
        group_step: GroupStep,
        alerts: Sequence[AlertRecord],
        new_alerts: Sequence[AlertRecord],
    ) -> None:
        if new_alerts and not _is_covered_by_another_page(decision, group_step, new_alerts[0]):
            super().plan_updates(decision, group_step, alerts, new_alerts)
        for alert in alerts:
            if alert.live and group_step.step.matches_labels(alert.labels):
                self._notify_added_pagers(decision, group_step, alert)
                return

    def _notify_added_pagers(self, decision: Decision, group_step: GroupStep, alert: AlertRecord) -> None:
        """Repeat the step at each pager that has been configured since it ran."""
        paged = {page.destination for page in decision.list_group_notifications("page", alert.group)}
        added = [name for name in self._get_destinations(decision, group_step, alert) if name not in paged]
        if added and not _is_covered_by_another_page(decision, group_step, alert):
            reason = f"{alert_state.describe_alert(alert)}: {group_step.runbook.title}"
            self._send_notification(decision, group_step, alert, reason, to=added)


def _can_run_after_alert_ends(decision: Decision, step: Step) -> bool:
    """An approval is requested for an ended alert only while its node has a cordon."""
    return not step.approval or decision.incident.cordon is not None


def _is_covered_by_another_page(decision: Decision, group_step: GroupStep, alert: AlertRecord) -> bool:
    if decision.list_group_notifications("page", alert.group):
        return False
    return group_step.name in decision.incident.suppressed_steps or bool(
        _get_suppression_reason(decision, group_step, alert)
    )


def _get_suppression_reason(decision: Decision, group_step: GroupStep, alert: AlertRecord) -> str:
    """Return which other page already reports the group of `alert`, or "" if none does."""
    incident, cordon = decision.incident, decision.incident.cordon
    _, step, runbook = group_step
    if step.include or step.to or not runbook.cordons:
        return ""
    if EscalationName.UNIDENTIFIED_NODE in incident.escalations and _has_cordon_step_paged(decision, alert):
        return _CORDON_FAILURE_PAGED
    # The pages below report the fault that requested the cordon. A second fault needs its own page.
    if alert.step_prefix or (cordon and cordon.runbooks and cordon.runbooks[0] != runbook.name):
        return ""
    if incident.group:
        return f"incident {incident.group} pages for the whole group"
    if cordon and cordon.phase == CordonPhase.BLOCKED:
        return "one page lists all the blocked cordons"
    return _CORDON_FAILURE_PAGED if EscalationName.CORDON in incident.escalations else ""


def _has_cordon_step_paged(decision: Decision, alert: AlertRecord) -> bool:
    """Whether the group's cordon step has paged to report that no node could be cordoned."""
    if pages := decision.list_group_notifications("page", alert.group):
        return any(key.kind == StepKind.CORDON for page in pages for key in decode_step_keys(page.causes))
    return alert.live and bool(alert.drill or decision.context.policy.dry_run)  # these record no causes
