"""Sends one operator command to many nodes, and reports a result for each."""

import asyncio
import time
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from burnwarden.domain.errors import NotFoundError, RejectedError, UnavailableError
from burnwarden.domain.incidents import events
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.nodes.selection import require_loaded_fleet, select_node_names
from burnwarden.store import incidents
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.commands import OperatorCommands
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

_POLL_INTERVAL_SECONDS = 0.1


class NodeOutcome(StrEnum):
    DONE = "done"
    PENDING = "pending"  # recorded, and not yet in effect in the cluster
    REJECTED = "rejected"  # not recorded


class NodeResult(Struct, kw_only=True):
    node: str
    outcome: NodeOutcome
    incident: int | None = None
    detail: Annotated[str, Meta(description="Why it was rejected, or what it waits for.")] = ""


class BulkNodeCommands:
    def __init__(
        self, db: Database, commands: OperatorCommands, context_provider: DecisionContextProvider
    ) -> None:
        self._db = db
        self._commands = commands
        self._context_provider = context_provider

    async def send_to_nodes(
        self, hostlist: str, labels: Mapping[str, str], command: events.Command, wait_seconds: float
    ) -> list[NodeResult]:
        """Record `command` for each node, and then wait up to `wait_seconds` for it to take effect.

        Each node has its own transaction, so that a long list does not delay a fault's cordon.
        """
        fleet = require_loaded_fleet(self._context_provider.fleet)
        names = select_node_names(fleet, hostlist, labels)
        if labels and isinstance(command, events.CordonCommand) and len(names) == len(fleet.eligible) > 1:
            raise RejectedError(
                f"the labels select all {len(names)} GPU nodes. To cordon them all, give a host list"
            )
        results: dict[str, NodeResult] = {}
        outage: UnavailableError | None = None
        for name in names:
            try:
                if outage:  # each further attempt would wait for its own timeout
                    raise outage
                results[name] = _build_result(await self._commands.send_to_node(name, command), command)
            except (NotFoundError, RejectedError, UnavailableError) as error:
                results[name] = NodeResult(node=name, outcome=NodeOutcome.REJECTED, detail=str(error))
                outage = UnavailableError(str(error)) if isinstance(error, UnavailableError) else None
        deadline = time.monotonic() + (0 if outage else wait_seconds)
        while time.monotonic() < deadline and (pending_ids := _list_pending_ids(results)):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS + len(pending_ids) / 5000)
            async with self._db.read() as connection:
                incidents_by_id = await incidents.load_by_id(connection, pending_ids)
            for loaded in incidents_by_id.values():
                results[loaded.incident.subject] = _build_result(loaded.incident, command)
        return list(results.values())


def _list_pending_ids(results: Mapping[str, NodeResult]) -> list[int]:
    return [
        result.incident
        for result in results.values()
        if result.incident and result.outcome == NodeOutcome.PENDING
    ]


def _build_result(incident: Incident, command: events.Command) -> NodeResult:
    cordon = incident.cordon
    match command:
        case events.CordonCommand():
            is_done = cordon is not None and cordon.phase in (CordonPhase.CORDONED, CordonPhase.EXTERNAL)
        case events.ReleaseCommand():
            is_done = cordon is None
        case _:
            is_done = True
    details = [*incident.escalations.values(), *(f"waits for {reason}" for reason in incident.wait_reasons)]
    return NodeResult(
        node=incident.subject,
        outcome=NodeOutcome.DONE if is_done else NodeOutcome.PENDING,
        incident=incident.id,
        detail="; ".join(details),
    )
