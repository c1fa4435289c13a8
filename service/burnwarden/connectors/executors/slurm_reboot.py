"""Reboots a drained Slurm node without returning it to service.

Only `scontrol reboot NODE` without options keeps the drain in every version: `ASAP` and `nextstate` clear
it, and `reason` replaces the text that proves its ownership.
"""

import asyncio
import re
from typing import NamedTuple

import structlog

from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.executors.base import reject_expired_request
from burnwarden.connectors.executors.parameters import compute_run_key
from burnwarden.connectors.slurm import notation, reasons
from burnwarden.connectors.slurm.backend import SlurmBackend
from burnwarden.connectors.slurm.commands import CommandController
from burnwarden.connectors.slurm.controller import NodeRecord
from burnwarden.domain.repairs.tasks import TaskOutcome, TaskRequest, TaskResult

_REBOOT_STATES = {"REBOOT_REQUESTED", "REBOOT_ISSUED"}
_POWER_SAVING_STATES = {"POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"}
_BOOT_TIME_JITTER_SECONDS = 1
_MAX_POLL_INTERVAL_SECONDS = 2.0  # Slurm has no watch
_FIRST_VERSION_THAT_KEEPS_DRAIN = (24, 5)  # and the later releases of 23.11
_CONFIG_LINE = re.compile(r"^(\w+) += (.*)$", re.MULTILINE)
log = structlog.get_logger()


class RebootConfig(NamedTuple):
    has_reboot_program: bool
    resume_timeout_seconds: int
    # After `ResumeTimeout` this version clears the drain, and `ReturnToService=2` then resumes the node.
    resumes_after_late_boot: bool


async def read_reboot_config(commands: CommandController) -> RebootConfig:
    values = dict(_CONFIG_LINE.findall(await commands.run_command("scontrol", "show", "config")))
    version = tuple(map(int, re.findall(r"\d+", values.get("SLURM_VERSION", ""))))
    resume_timeout = values.get("ResumeTimeout", "").partition(" ")[0]
    return RebootConfig(
        has_reboot_program=values.get("RebootProgram", "(null)") != "(null)",
        resume_timeout_seconds=int(resume_timeout) if resume_timeout.isdecimal() else 0,
        resumes_after_late_boot=values.get("ReturnToService") == "2"
        and version < _FIRST_VERSION_THAT_KEEPS_DRAIN,
    )


async def read_node(commands: CommandController, name: str) -> NodeRecord | None:
    if not notation.is_single_node_name(name):
        raise PermanentError(f"{name!r} is not the name of one Slurm node")
    return next(iter(await commands.list_nodes(name)), None)


async def require_own_drain(commands: CommandController, request: TaskRequest) -> NodeRecord:
    """Return the node's record. Raise unless it is drained for the request's incident and has no jobs."""
    record = await read_node(commands, request.node)
    if record is None or not _has_own_reason(record, request) or not record.states & {"DRAIN", "DOWN"}:
        raise PermanentError(f"{request.node} is not drained for incident {request.incident}")
    if record.has_jobs:
        raise TemporaryError(f"{request.node} still has jobs")
    return record


class SlurmRebootExecutor:
    def __init__(self, backend: SlurmBackend) -> None:
        self._backend, self._commands = backend, backend.create_command_controller()

    async def start_task(self, request: TaskRequest) -> None:
        reject_expired_request(request)
        config = await read_reboot_config(self._commands)
        if not config.has_reboot_program:
            raise PermanentError("slurm.conf has no RebootProgram, so Slurm cannot reboot a node")
        record = await require_own_drain(self._commands, request)
        # In both cases scontrol would ignore the request and exit with code 0.
        if record.states & _POWER_SAVING_STATES:
            raise PermanentError(f"{request.node} is in power saving, so Slurm would not reboot it")
        if record.states & _REBOOT_STATES:
            raise TemporaryError(f"an earlier reboot of {request.node} has not finished")
        await self._restore_drain(record, request)
        if config.resumes_after_late_boot:  # also protects the node while no replica can restore the drain
            await self._create_reservation(_build_reservation_argument(request, "boot"), request.node)
        await self._commands.run_command("scontrol", "reboot", request.node)

    async def is_task_started(self, request: TaskRequest) -> bool:
        record = await read_node(self._commands, request.node)
        if record is None:
            return False
        # A node that is down may have timed out while rebooting, and must not be rebooted again.
        has_timed_out = "reboot timed out" in record.reason and record.reason_at >= int(request.requested_at)
        return bool(record.states & _REBOOT_STATES) or _has_booted(record, request) or has_timed_out

    async def wait_for_result(self, request: TaskRequest) -> TaskResult:
        last_error = ""
        while True:
            try:
                if result := await self._read_result(request):
                    await self._backend.refresh(request.node)  # so that the caller sees the new boot time
                    return result
            except ConnectorError as error:
                if last_error != (last_error := str(error)):
                    log.warning("cannot read a task's result", task_id=request.id, error=last_error)
            await asyncio.sleep(min(self._backend.settings.poll_every, _MAX_POLL_INTERVAL_SECONDS))

    async def clean_up_task(self, request: TaskRequest) -> None:
        record = await read_node(self._commands, request.node)
        if record:
            await self._cancel_reboot(record, request)
            await self._restore_drain(record, request)
        if await self._has_reservation(reservation := _build_reservation_argument(request, "boot")):
            if record and "REBOOT_ISSUED" in record.states:
                raise TemporaryError(f"{request.node} stays reserved until it boots or ResumeTimeout expires")
            await self._commands.run_command("scontrol", "delete", reservation)

    async def close(self) -> None:
        pass

    async def _read_result(self, request: TaskRequest) -> TaskResult | None:
        record = await read_node(self._commands, request.node)
        if record is None:
            return TaskResult(TaskOutcome.FAILED, f"{request.node} was removed from Slurm")
        await self._restore_drain(record, request)
        if record.states & _REBOOT_STATES:
            return None
        if _has_booted(record, request):
            if "DOWN" in record.states:
                message = f"{request.node} booted, but Slurm keeps it DOWN; check ResumeTimeout in slurm.conf"
                return TaskResult(TaskOutcome.INCONCLUSIVE, message, record.reason)
            return TaskResult(TaskOutcome.SUCCEEDED, f"{request.node} reports a new boot time")
        if record.states & {"DOWN", "NOT_RESPONDING"}:
            return None  # it can still boot after `ResumeTimeout`
        return TaskResult(TaskOutcome.FAILED, f"the reboot of {request.node} was cancelled in Slurm")

    async def _restore_drain(self, record: NodeRecord, request: TaskRequest) -> None:
        """Drain the node again if Slurm cleared the flag when `ResumeTimeout` expired."""
        if "DOWN" in record.states and "DRAIN" not in record.states and _has_own_reason(record, request):
            await self._commands.update(request.node, "DRAIN", record.reason)

    async def _cancel_reboot(self, record: NodeRecord, request: TaskRequest) -> None:
        """`cancel_reboot` can also clear the drain, so the node is reserved until it is drained again."""
        reservation = _build_reservation_argument(request, "cancel")
        if "REBOOT_REQUESTED" in record.states:
            if _has_own_reason(record, request):
                await self._create_reservation(reservation, request.node)
            await self._commands.run_command("scontrol", "cancel_reboot", request.node)
        if await self._has_reservation(reservation):
            # After a crash between the two commands, the original reason is lost.
            reason = record.reason or reasons.format_marked_reason(request.incident, "reboot cancelled")
            await self._commands.update(request.node, "DRAIN", reason)
            await self._commands.run_command("scontrol", "delete", reservation)

    async def _create_reservation(self, reservation: str, node: str) -> None:
        """Keep users' jobs off `node` regardless of its drain. Idempotent."""
        if not await self._has_reservation(reservation):
            options = (
                "StartTime=now",
                "Duration=infinite",
                "Users=root",
                "Flags=IGNORE_JOBS,OVERLAP,STATIC_ALLOC",
            )
            await self._commands.run_command("scontrol", "create", reservation, f"Nodes={node}", *options)

    async def _has_reservation(self, reservation: str) -> bool:
        return f"{reservation} " in await self._commands.run_command("scontrol", "-o", "show", "reservation")


def _build_reservation_argument(request: TaskRequest, purpose: str) -> str:
    return f"ReservationName=burnwarden-{purpose}-{compute_run_key(request)}"


def _has_own_reason(record: NodeRecord, request: TaskRequest) -> bool:
    marked_reason = reasons.parse_reason(record.reason)
    return marked_reason is not None and marked_reason.incident_id == request.incident


def _has_booted(record: NodeRecord, request: TaskRequest) -> bool:
    previous_boot = int(request.boot_id) if request.boot_id.isdecimal() else 0
    return record.booted_at >= max(int(request.requested_at), previous_boot + _BOOT_TIME_JITTER_SECONDS + 1)
