"""Builds the content of a page or ticket from the incident's state at the time of delivery."""

import asyncio
import hashlib
from collections.abc import Awaitable, Iterable, Sequence
from statistics import mode
from typing import cast

import structlog
from msgspec.structs import replace

from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.errors import UnavailableError
from burnwarden.domain.incidents import alert_groups, alert_state, versions
from burnwarden.domain.incidents.enums import (
    AGGREGATE_KINDS,
    ActionKind,
    ActionVerb,
    CordonPhase,
    IncidentKind,
)
from burnwarden.domain.incidents.model import Action, AlertRecord, Incident
from burnwarden.domain.notifications.model import Channel, Notification, Section
from burnwarden.domain.runbooks.model import IncludedSection
from burnwarden.domain.units import format_duration, format_timestamp
from burnwarden.store import incidents, outbox
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.notifications import failures
from burnwarden.workflows.notifications.sections import SectionRegistry

log = structlog.get_logger()
MAX_LISTED_ITEMS = 500
_MAX_LISTED_ALERTS = 20
_MAX_EARLIER_INCIDENTS = 10
_SECTION_TIMEOUT_SECONDS = 3.0
_PHASE_DESCRIPTIONS = {
    CordonPhase.REQUESTED: "not cordoned yet",
    CordonPhase.BLOCKED: "still in service: its cordon is blocked",
    CordonPhase.CORDONING: "being cordoned",
    CordonPhase.CORDONED: "cordoned",
    CordonPhase.RELEASING: "being released",
    CordonPhase.SIMULATED: "in service: this is a dry run",
    CordonPhase.EXTERNAL: "cordoned by someone else",
    CordonPhase.UNCORDONED: "in service with an unrepaired hardware fault",
    CordonPhase.ABSENT: "not registered in the cluster",
    CordonPhase.FAILED: "still in service: its cordon failed",
}


def build_notification_key(incident: Incident, topic: str, default_cluster: str) -> str:
    """Unique across clusters, and across databases that have used the same incident ID."""
    cluster = default_cluster if incident.cluster is None else incident.cluster
    identity = f"{cluster}\n{incident.key}\n{incident.opened_at!r}\n{topic}"
    return f"burnwarden-{incident.id}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


class NotificationBuilder:
    def __init__(
        self, db: Database, context_provider: DecisionContextProvider, section_registry: SectionRegistry
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._section_registry = section_registry

    def build_key(self, incident: Incident, topic: str) -> str:
        return build_notification_key(incident, topic, self._context_provider.settings.cluster.value)

    def build_minimal(
        self, incident: Incident, topic: str, channel: Channel, event: str, note: str
    ) -> Notification:
        settings, key = self._context_provider.settings, self.build_key(incident, topic)
        return Notification(
            key=key,
            event_id=f"{key}-{event}",
            channel=channel,
            incident=incident.id,
            title=incident.title,
            # A page step must notify the on-call engineer, whatever the alert's own severity.
            severity="critical" if channel == "page" else incident.severity,
            source=incident.subject,
            cluster=settings.cluster.value,
            note=note,
            facts=_list_facts(incident, incident.runbook),
            link=f"{settings.public_url}/incidents/{incident.id}",
        )

    async def build_full(self, incident: Incident, row: outbox.ActionRecord) -> Notification:
        """Build an opening notification, for a reader who has no context."""
        action = row.action
        alerts = incident.get_group_alerts(action.alert_group)
        annotations = alerts[0].annotations if alerts else {}
        members, total = await self._list_members(incident)
        # An aggregate incident has no runbook, and shows the most common one of its members.
        runbook = mode(member.runbook for member in members) if members else _get_runbook(incident, action)
        displayed_runbooks = self._context_provider.runbooks.list_displayed_runbooks(runbook, annotations)
        drain = incident.cordon.drain if incident.cordon else None
        sections = [
            _build_attention_section(incident, action.reason, members),
            *await self._build_included_sections(incident, action.include),
            _list_alerts("Alerts", alerts),
            _list_alerts("Other alerts in this incident", _get_other_alerts(incident, action)),
            Section(
                "Jobs on the node",
                truncate_lines([str(job) for job in drain.workloads] if drain else [], _MAX_LISTED_ALERTS),
            ),
            _build_member_section(members, total),
            await self._build_history_section(incident),
        ]
        notification = self._build_with_sections(incident, row, sections)
        return replace(
            notification,
            title=_build_title(incident, action, members, total),
            facts=[*notification.facts, *(_list_source_facts(alerts[0]) if alerts else ())],
            runbook="\n\n".join(displayed.text for displayed in displayed_runbooks),
            runbook_url=annotations.get("runbook_url", ""),
        )

    async def build_follow_up(self, incident: Incident, row: outbox.ActionRecord) -> Notification:
        """Build an update or a resolution, with only the sections that may have changed."""
        sections = await self._build_included_sections(incident, row.action.include)
        action, runbook_text = row.action, ""
        if action.verb == ActionVerb.OPEN:
            members = (await self._list_members(incident))[0] if incident.kind == IncidentKind.BLOCKED else []
            sections.append(_build_attention_section(incident, action.reason, members))
            if alerts := action.alert_group and incident.get_group_alerts(action.alert_group):
                sections.append(_list_alerts("Alerts", alerts))
                # A second fault in a node's ticket brings its own runbook; a group that grows does not.
                if len(alerts) == 1 and alerts[0].occurrence_count == 1:
                    runbooks = self._context_provider.runbooks.list_displayed_runbooks(
                        alerts[0].runbook, alerts[0].annotations
                    )
                    runbook_text = "\n\n".join(runbook.text for runbook in runbooks)
        elif incident.closed_at is None:
            sections.append(_build_member_section(*await self._list_members(incident)))
        return replace(self._build_with_sections(incident, row, sections), runbook=runbook_text)

    def _build_with_sections(
        self, incident: Incident, row: outbox.ActionRecord, sections: Iterable[Section | None]
    ) -> Notification:
        action = row.action
        notification = self.build_minimal(
            incident, action.topic, cast(Channel, action.kind), str(row.id), action.reason
        )
        return replace(
            notification,
            title=_get_group_title(incident, action),
            facts=_list_facts(incident, _get_runbook(incident, action)),
            sections=[section for section in sections if section and section.lines],
            drill=bool(action.drill),
        )

    async def _list_members(self, incident: Incident) -> tuple[list[Incident], int]:
        """Return up to `MAX_LISTED_ITEMS` open members of an aggregate incident, and their total count."""
        if incident.kind not in AGGREGATE_KINDS:
            return [], 0
        async with self._db.read() as connection:
            members = await incidents.list_members(connection, incident, MAX_LISTED_ITEMS)
            return members, await incidents.count_members(connection, incident)

    async def _build_history_section(self, incident: Incident) -> Section | None:
        if incident.node and incident.node.uid:
            async with self._db.read() as connection:
                earlier = await incidents.list_earlier_incidents(connection, incident, _MAX_EARLIER_INCIDENTS)
            lines = [
                f"{format_timestamp(past.opened_at)}: {past.title} (incident {past.id}). {past.detail}"
                for past in earlier
            ]
            return Section("Earlier incidents on this node", lines or ["No earlier incident"])
        if failures.is_delivery_failure(incident):
            async with self._db.read() as connection:
                return await failures.list_undelivered_section(connection, incident)
        return None

    async def _build_included_sections(
        self, incident: Incident, names: Sequence[IncludedSection]
    ) -> list[Section | None]:
        providers = self._section_registry.list_providers(names)
        builds = (_await_section(provider.name, provider.build_section(incident)) for provider in providers)
        return list(await asyncio.gather(*builds))


async def _await_section(name: IncludedSection, section: Awaitable[Section | None]) -> Section | None:
    """Await `section`. A failure becomes a line of text, so that it cannot prevent the delivery."""
    try:
        return await asyncio.wait_for(section, _SECTION_TIMEOUT_SECONDS)
    except (ConnectorError, UnavailableError, TimeoutError) as error:
        reason = str(error) or f"timed out after {_SECTION_TIMEOUT_SECONDS:g} s"
    except Exception:
        log.exception("building a notification section failed", section=name)
        reason = "an internal error; see the log"
    return Section(name.replace("_", " ").capitalize(), [f"Could not be listed: {reason}"])


def _build_title(incident: Incident, action: Action, members: Sequence[Incident], member_count: int) -> str:
    """A page may be read as its title alone, so the title includes the escalation, the state or the size."""
    title = _get_group_title(incident, action)
    if action.kind != ActionKind.PAGE:
        return title
    if members and incident.kind in (IncidentKind.GROUP, IncidentKind.BLOCKED):
        return f"{title} ({_summarize_members(members, member_count)})"
    if action.reason in incident.escalations.values():
        return f"{title}: {action.reason.splitlines()[0][:200]}"
    return f"{title} ({_PHASE_DESCRIPTIONS[incident.cordon.phase]})" if incident.cordon else title


def _summarize_members(members: Sequence[Incident], member_count: int) -> str:
    """Return the node count and the most common alert, such as `16 nodes so far: InfinibandLinkDown`."""
    size = f"{member_count:,} node{'s' * (member_count != 1)} so far"
    alert_names = [alert.name for member in members for alert in member.alerts.values()]
    if not alert_names:
        return size
    return f"{size}: {mode(alert_names)[:100]}{' and other alerts' * (len(set(alert_names)) > 1)}"


def _find_group_alert(incident: Incident, action: Action) -> AlertRecord | None:
    alerts = incident.alerts.values() if action.alert_group else ()
    return next((alert for alert in alerts if alert.group == action.alert_group), None)


def _get_group_title(incident: Incident, action: Action) -> str:
    """Name the alert group of `action`, which need not be the one that the incident is named after."""
    is_lemon_ticket = action.kind != ActionKind.PAGE and incident.cordon is not None and incident.cordon.lemon
    if (
        incident.kind == IncidentKind.ALERT
        or is_lemon_ticket
        or not (alert := _find_group_alert(incident, action))
    ):
        return incident.title
    return f"{alert.name} on {incident.subject}"[:300]


def _get_runbook(incident: Incident, action: Action) -> str:
    alert = _find_group_alert(incident, action)
    return alert.runbook if alert else incident.runbook


def _get_other_alerts(incident: Incident, action: Action) -> list[AlertRecord]:
    alerts = incident.alerts.values() if action.alert_group else ()
    return [alert for alert in alerts if alert.live and alert.group != action.alert_group]


def _list_alerts(heading: str, alerts: Sequence[AlertRecord]) -> Section:
    """Each line has the labels that distinguish its alert from the others of the same name."""
    listed = alerts[:_MAX_LISTED_ALERTS]
    lines = []
    for alert in listed:
        peers = [other.labels for other in listed if other.name == alert.name]
        distinct_labels = [
            f"{name}={value[:200]}"
            for name, value in alert.labels.items()
            if any(labels.get(name) != value for labels in peers)
        ]
        lines.append(_describe_alert(alert) + (f" [{', '.join(distinct_labels)}]" if distinct_labels else ""))
    return Section(heading, truncate_lines(lines, _MAX_LISTED_ALERTS, len(alerts)))


def _build_attention_section(incident: Incident, message: str, members: Sequence[Incident]) -> Section:
    lines = [
        *incident.pending_approvals.values(),
        *(text for text in incident.escalations.values() if text != message),
    ]
    commands = versions.format_approve_commands(incident, members)
    lines += [
        f"To approve, run: {command} (to reject, replace `approve` with `reject`)" for command in commands
    ]
    return Section("Needs an operator", lines)


def _build_member_section(members: list[Incident], total: int) -> Section:
    lines = [
        f"{member.title} (incident {member.id}){f': {_describe_cordon_state(member)}' if member.node else ''}"
        for member in members
    ]
    return Section(f"Open incidents: {total}", truncate_lines(lines, MAX_LISTED_ITEMS, total))


def _describe_cordon_state(incident: Incident) -> str:
    if incident.cordon:
        return _PHASE_DESCRIPTIONS[incident.cordon.phase]
    problem = incident.node.problem if incident.node else ""
    return f"not cordoned: {problem}" if problem else "not cordoned"


def _list_source_facts(alert: AlertRecord) -> list[tuple[str, str]]:
    labels = alert_groups.format_labels(alert)
    facts = {"Labels": labels, "Graph": alert.url, "Dashboard": alert.annotations.get("dashboard_url", "")}
    return [(name, value) for name, value in facts.items() if value]


def _list_facts(incident: Incident, runbook: str) -> list[tuple[str, str]]:
    facts = {"Opened": format_timestamp(incident.opened_at), "Runbook name": runbook}
    if node := incident.node:
        facts |= {
            "Node": incident.subject,
            "State": _describe_cordon_state(incident),
            "Pool": node.pool,
            "Domain": node.domain,
        }
        facts["Recent faults"] = str(len(node.strikes) or "")
    if incident.closed_at is not None:
        facts["Lasted"] = format_duration(incident.closed_at - incident.opened_at)
    facts["Acknowledged by"] = incident.acknowledged_by
    return [(name, value) for name, value in facts.items() if value]


def _describe_alert(alert: AlertRecord) -> str:
    state = (
        f"ended {format_timestamp(alert.ends_at)}"
        if alert.ends_at
        else f"firing since {format_timestamp(alert.starts_at)}"
    )
    summary = " ".join(
        alert.annotations[name][:500]
        for name in ("summary", "description", "message")
        if name in alert.annotations
    )
    return f"{alert_state.describe_alert(alert)}, {state}{f': {summary}' if summary else ''}"


def truncate_lines(lines: list[str], limit: int, total: int | None = None) -> list[str]:
    omitted_count = (total or len(lines)) - limit
    return [*lines[:limit], f"and {omitted_count} more"] if omitted_count > 0 else lines
