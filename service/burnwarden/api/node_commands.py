"""The node commands for a host list or a label selector. `nodes.py` has those for one node."""

from typing import Annotated

from litestar import Router, post
from litestar.params import JSONBody
from msgspec import Meta, Struct, field

from burnwarden.api.common_schemas import Injected, Reason, RequestBody
from burnwarden.api.controls import Labels
from burnwarden.api.nodes import DrainMode
from burnwarden.auth.callers import Caller
from burnwarden.domain.incidents import events
from burnwarden.workflows.incidents.bulk_commands import BulkNodeCommands, NodeResult


class NodeSelection(RequestBody, frozen=True, kw_only=True):
    nodes: Annotated[
        str, Meta(max_length=1_000_000, description="A host list.", examples=["gpu-[001-040],gpu-077"])
    ] = ""
    labels: Annotated[
        Labels, Meta(description="In place of `nodes`: the GPU nodes that have all of these.")
    ] = field(default_factory=dict)


class BulkCommand(NodeSelection, frozen=True, kw_only=True):
    reason: Annotated[str, Meta(max_length=4000, description="The reason to record.")] = ""
    wait_seconds: Annotated[
        int, Meta(ge=0, le=60, description="How long to wait for the command to take effect.")
    ] = 0


class BulkHold(BulkCommand, frozen=True, kw_only=True):
    drain: DrainMode = None


class BulkCordon(BulkHold, frozen=True, kw_only=True):
    reason: Reason


class BulkLoadTest(BulkCommand, frozen=True, kw_only=True):
    passed: bool


class NodeResults(Struct):
    results: list[NodeResult]


async def _send_command(
    bulk_commands: BulkNodeCommands, data: BulkCommand, command: events.Command
) -> NodeResults:
    return NodeResults(await bulk_commands.send_to_nodes(data.nodes, data.labels, command, data.wait_seconds))


def _build_cordon_command(caller: Caller, data: BulkHold, *, hold: bool) -> events.CordonCommand:
    return events.CordonCommand(
        by=caller.name,
        reason=data.reason.strip(),
        drain=data.drain,
        hold=hold,
        override_guards=caller.has_role("admin"),
    )


@post("/cordon", role="operator", status_code=200, operation_id="cordonNodes", summary="Cordon nodes")
async def cordon_nodes(
    bulk_commands: Injected[BulkNodeCommands], caller: Injected[Caller], data: JSONBody[BulkCordon]
) -> NodeResults:
    return await _send_command(bulk_commands, data, _build_cordon_command(caller, data, hold=False))


@post("/hold", role="operator", status_code=200, operation_id="holdNodes", summary="Hold nodes out")
async def hold_nodes(
    bulk_commands: Injected[BulkNodeCommands], caller: Injected[Caller], data: JSONBody[BulkHold]
) -> NodeResults:
    return await _send_command(bulk_commands, data, _build_cordon_command(caller, data, hold=True))


@post("/release", role="operator", status_code=200, operation_id="releaseNodes", summary="Release nodes")
async def release_nodes(
    bulk_commands: Injected[BulkNodeCommands], actor: Injected[str], data: JSONBody[BulkCommand]
) -> NodeResults:
    command = events.ReleaseCommand(by=actor, reason=data.reason.strip())
    return await _send_command(bulk_commands, data, command)


@post("/repaired", status_code=200, operation_id="markNodesRepaired", summary="Record repairs")
async def mark_nodes_repaired(
    bulk_commands: Injected[BulkNodeCommands], actor: Injected[str], data: JSONBody[BulkCommand]
) -> NodeResults:
    command = events.MarkRepairedCommand(by=actor, reason=data.reason.strip())
    return await _send_command(bulk_commands, data, command)


@post("/load-test", role="jobs", status_code=200, operation_id="reportLoadTests", summary="Report load tests")
async def report_load_tests(
    bulk_commands: Injected[BulkNodeCommands], actor: Injected[str], data: JSONBody[BulkLoadTest]
) -> NodeResults:
    command = events.LoadTestCommand(by=actor, reason=data.reason.strip(), passed=data.passed)
    return await _send_command(bulk_commands, data, command)


router = Router(
    "/api/v1/node-commands",
    route_handlers=[cordon_nodes, hold_nodes, release_nodes, mark_nodes_repaired, report_load_tests],
    tags=["Nodes"],
)
