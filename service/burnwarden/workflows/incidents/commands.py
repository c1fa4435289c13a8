"""Operator commands from any interface. Each is committed, with its actor, before its method returns."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import structs

from burnwarden.domain.errors import InvalidError, NotFoundError, RejectedError, UnavailableError
from burnwarden.domain.incidents import events, versions
from burnwarden.domain.incidents.context import DecisionContext, FleetControls, MaintenanceWindow
from burnwarden.domain.incidents.enums import AGGREGATE_KINDS, ApprovalName, CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import Incident, TimelineEntry
from burnwarden.domain.incidents.nodes import NO_CLUSTER
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.repairs.admissions import STOPPED_REPAIRS
from burnwarden.domain.units import format_timestamp
from burnwarden.store import incidents, outbox
from burnwarden.store.database import Connection
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.incidents.unit_of_work import CONTROLS_CHANNEL, GUARDS_CHANNEL, UnitOfWork
from burnwarden.workflows.nodes.admission import require_guard_capacity

_MAX_WINDOWS = 500


class OperatorCommands:
    def __init__(self, incident_service: IncidentService, context_provider: DecisionContextProvider) -> None:
        self._context_provider = context_provider
        self._incident_service = incident_service

    async def send_to_incident(
        self,
        incident_id: int,
        command: events.Command,
        *,
        nodes: int | None = None,
        member_versions: Mapping[int, str] | None = None,
    ) -> Incident:
        """An approval or release for an aggregate incident applies to its members, at most `nodes`.

        `member_versions` has the version that the operator saw of each member's question or incident.
        """

        async def apply_command(unit_of_work: UnitOfWork) -> Incident:
            incidents_by_id = await incidents.load_by_id(unit_of_work.connection, [incident_id])
            if not incidents_by_id:
                raise NotFoundError(f"there is no incident {incident_id}; `burnwarden incidents` lists them")
            incident = incidents_by_id[incident_id].incident
            events_by_incident_id: dict[int, list[events.Event]] = {incident_id: [command]}
            if incident.kind in AGGREGATE_KINDS and isinstance(
                command, events.ApprovalCommand | events.ReleaseCommand
            ):
                events_by_incident_id = await _build_member_events(
                    unit_of_work.connection, incident, command, member_versions or {}
                )
                _check_node_count(events_by_incident_id, nodes, unit_of_work.context)
            elif incident.node is None and isinstance(command, _NODE_COMMANDS):
                raise RejectedError(f"incident {incident_id} is not about a node")
            return next(
                decision.incident
                for decision in await unit_of_work.apply_to_incidents(events_by_incident_id)
                if decision.incident.id == incident_id
            )

        return await self._incident_service.run_in_transaction(apply_command)

    async def send_to_node(self, name: str, command: events.Command) -> Incident:
        """Returns the node's latest incident, which a `CordonCommand` opens if necessary."""
        fleet = self._context_provider.fleet
        if fleet is None:
            raise RejectedError(NO_CLUSTER)
        if not fleet.loaded:
            raise UnavailableError("the nodes have not been listed yet")
        node_names = fleet.find_candidates(name)
        if len(node_names) != 1:
            raise NotFoundError(
                f"{name} could be any of {', '.join(node_names[:5])}"
                if node_names
                else f"there is no node {name}; `burnwarden nodes` lists them"
            )

        async def apply_command(unit_of_work: UnitOfWork) -> Incident:
            subject = Subject(IncidentKind.NODE, node_names[0])
            if isinstance(command, events.CordonCommand) and not command.override_guards:
                await require_guard_capacity(unit_of_work, subject.name)
            if command.version or isinstance(command, events.ReleaseCommand):
                loaded = await incidents.load_latest(unit_of_work.connection, [subject.key], lock=True)
                latest = loaded[subject.key].incident if loaded else None
                # Checked here, because the command may open the next incident.
                versions.check_incident_version(latest, command.version)
                if isinstance(command, events.ReleaseCommand) and not (latest and latest.cordon):
                    raise RejectedError(f"{subject.name} is not cordoned by Burnwarden")
            return (await unit_of_work.apply_to_subjects({subject: [structs.replace(command, version="")]}))[
                -1
            ].incident

        return await self._incident_service.run_in_transaction(apply_command)

    async def retry_action(self, action_id: int, by: str) -> Incident:
        """Queue a copy of a failed action. The failed action stays in the incident history."""

        async def apply_command(unit_of_work: UnitOfWork) -> Incident:
            if (locked_action := await outbox.lock_action(unit_of_work.connection, action_id)) is None:
                raise NotFoundError(f"there is no action {action_id}; `burnwarden actions` lists them")
            row, state = locked_action
            if state != "failed":
                raise RejectedError(f"action {action_id} is {state}; only a failed one can be retried")
            await outbox.supersede_action(unit_of_work.connection, action_id, f"failed, and {by} retried it")
            return (
                await unit_of_work.apply_to_incidents(
                    {row.incident_id: [events.RetryCommand(by=by, action=row.action)]}
                )
            )[0].incident

        return await self._incident_service.run_in_transaction(apply_command)

    async def pause_node_actions(self, by: str, reason: str = "", version: str = "") -> FleetControls:
        def apply_change(controls: FleetControls) -> str:
            _check_pause_version(controls, version)
            controls.paused_by, controls.paused_at, controls.pause_reason = by, time.time(), reason
            return f"Paused all node actions: {reason}" if reason else "Paused all node actions"

        return await self._update_controls("paused", by, apply_change)

    async def resume_node_actions(self, by: str, version: str = "") -> FleetControls:
        def apply_change(controls: FleetControls) -> str:
            _check_pause_version(controls, version)
            controls.paused_by, controls.paused_at, controls.pause_reason = "", 0, ""
            return "Resumed node actions"

        controls = await self._update_controls("resumed", by, apply_change)
        await self._incident_service.clear_system_incident(STOPPED_REPAIRS.name, f"{by} resumed the repairs")
        return controls

    async def plan_window(
        self,
        by: str,
        reason: str,
        starts_at: float,
        ends_at: float,
        nodes: Collection[str] = (),
        labels: Mapping[str, str] | None = None,
    ) -> MaintenanceWindow:
        if ends_at <= max(starts_at, time.time()):
            raise InvalidError("a maintenance window must end after it starts, and in the future")
        fleet = self._context_provider.fleet
        if fleet and fleet.loaded and (unknown_nodes := sorted(set(nodes) - fleet.nodes.keys())):
            raise InvalidError(f"there is no node {', '.join(unknown_nodes[:5])}")

        def apply_change(controls: FleetControls) -> str:
            if len(controls.windows) >= _MAX_WINDOWS:
                raise RejectedError(f"there are already {_MAX_WINDOWS} maintenance windows")
            controls.windows_made += 1
            window = MaintenanceWindow(
                id=controls.windows_made,
                starts_at=starts_at,
                ends_at=ends_at,
                reason=reason,
                by=by,
                nodes=frozenset(nodes),
                labels=dict(labels or {}),
            )
            controls.windows.append(window)
            target = (
                ", ".join([*sorted(nodes), *(f"{label}={value}" for label, value in window.labels.items())])
                or "every node"
            )
            period = f"{format_timestamp(starts_at)} to {format_timestamp(ends_at)}"
            return f"Planned window {window.id} on {target}, {period}: {reason}"

        return (await self._update_controls("maintenance", by, apply_change)).windows[-1]

    async def end_window(self, window_id: int, by: str) -> None:
        def apply_change(controls: FleetControls) -> str:
            if all(window.id != window_id for window in controls.windows):
                raise NotFoundError(
                    f"there is no active or upcoming maintenance window {window_id}; "
                    "`burnwarden maintenance list` lists them"
                )
            controls.windows = [window for window in controls.windows if window.id != window_id]
            return f"Ended window {window_id}"

        await self._update_controls("maintenance", by, apply_change)

    async def _update_controls(
        self, kind: str, by: str, apply_change: Callable[[FleetControls], str]
    ) -> FleetControls:
        async def apply_command(unit_of_work: UnitOfWork) -> FleetControls:
            connection, now = unit_of_work.connection, unit_of_work.context.now
            controls = unit_of_work.context.controls = await CONTROLS.lock(connection)
            controls.windows = [window for window in controls.windows if window.ends_at > now]
            await incidents.add_timeline_entries(
                connection, [(None, TimelineEntry(now, by, kind, apply_change(controls)))]
            )
            await CONTROLS.write(connection, controls)
            await incidents.reschedule_node_timers(connection, now)
            unit_of_work.notify_channels(CONTROLS_CHANNEL, GUARDS_CHANNEL)
            return controls

        self._context_provider.controls = controls = await self._incident_service.run_in_transaction(
            apply_command, read_controls=False
        )
        return controls


_NODE_COMMANDS = (
    events.CordonCommand,
    events.ReleaseCommand,
    events.MarkRepairedCommand,
    events.LoadTestCommand,
)


def _check_pause_version(controls: FleetControls, version: str) -> None:
    if not version or version == controls.pause_version:
        return
    state = "node actions are not paused"
    if controls.paused_by:
        reason = f" ({controls.pause_reason})" if controls.pause_reason else ""
        state = f"{controls.paused_by} paused node actions at {format_timestamp(controls.paused_at)}{reason}"
    raise RejectedError(f"command rejected: the pause has changed since it was displayed: {state}")


def _check_aggregate_version(
    aggregate: Incident, members: Sequence[Incident], name: str, version: str
) -> None:
    """Reject a command for the approval request `name` if a member made that request after `version`."""
    current_version = versions.get_aggregate_version(members, name)
    if version and not (version.isdecimal() and int(version) >= current_version):
        nodes = sorted(member.subject for member in members if name in member.pending_approvals)
        raise RejectedError(
            f"command rejected: the list of nodes has changed since it was displayed. It now has "
            f"{len(nodes)}: {', '.join(nodes[:20])}{' and more' * (len(nodes) > 20)}. "
            f"To approve: `{versions.format_approve_command(aggregate.id, name, current_version)}`"
        )


def _check_node_count(
    events_by_incident_id: Mapping[int, Sequence[events.Event]],
    max_node_count: int | None,
    context: DecisionContext,
) -> None:
    """A blocked incident can grow from one rack to the whole fleet between its page and the approval."""
    member_commands = [
        event for (event,) in events_by_incident_id.values() if not isinstance(event, events.CommentCommand)
    ]
    if max_node_count is not None:
        if len(member_commands) > max_node_count:
            raise RejectedError(
                f"command rejected: it now affects {len(member_commands)} nodes, "
                f"which exceeds nodes={max_node_count}"
            )
        return
    cordon_count = sum(
        isinstance(command, events.ApprovalCommand)
        and command.approved
        and command.override_guards
        and command.ask == ApprovalName.CORDON
        for command in member_commands
    )
    fleet_size = len(context.fleet.eligible) if context.fleet else 0
    if cordon_count > max(1, context.policy.guards.max_new.to_count(fleet_size)):
        raise RejectedError(
            f"command rejected: it would cordon {cordon_count} of {fleet_size} GPU nodes past the guards. "
            f"To confirm, add `--nodes {len(member_commands)}`, or in the API `nodes`"
        )


async def _build_member_events(
    connection: Connection,
    aggregate: Incident,
    command: events.ApprovalCommand | events.ReleaseCommand,
    member_versions: Mapping[int, str],
) -> dict[int, list[events.Event]]:
    if aggregate.kind == IncidentKind.STORM:
        raise RejectedError(
            "a storm incident only aggregates notifications; send the command to each of its incidents"
        )
    members = await incidents.list_members(connection, aggregate)
    events_by_incident_id: dict[int, list[events.Event]] = {}
    if isinstance(command, events.ReleaseCommand):
        if aggregate.kind == IncidentKind.BLOCKED:
            raise RejectedError(
                "nodes with a blocked cordon are still in service; reject the incident to cancel the cordons"
            )
        versions.check_incident_version(aggregate, command.version)
        # A node that an operator holds has a separate reason to stay out, so it is released only by name.
        events_by_incident_id = {
            member.id: [structs.replace(command, version=member_versions.get(member.id, ""))]
            for member in members
            if member.cordon
            and member.cordon.phase != CordonPhase.EXTERNAL
            and not member.cordon.is_explicitly_held
        }
        outcome = "Released"
    else:
        # An eviction is approved for many nodes at once only if the command names it.
        approval_names: list[str] = [command.ask or ApprovalName.CORDON]
        if not command.ask and aggregate.kind != IncidentKind.BLOCKED:
            approval_names.append(ApprovalName.RELEASE)
        for name in approval_names:
            _check_aggregate_version(aggregate, members, name, command.version)
        for member in members:
            if approval_name := next(
                (name for name in approval_names if name in member.pending_approvals), None
            ):
                events_by_incident_id[member.id] = [
                    structs.replace(command, ask=approval_name, version=member_versions.get(member.id, ""))
                ]
        outcome = "Approved" if command.approved else "Rejected"
    if not events_by_incident_id:
        raise RejectedError(f"no member of incident {aggregate.id} is waiting for this command")
    comment = (
        f"{outcome} for {len(events_by_incident_id)} nodes{f': {command.reason}' if command.reason else ''}"
    )
    return events_by_incident_id | {aggregate.id: [events.CommentCommand(by=command.by, reason=comment)]}
