"""Runs a command on a drained Slurm node with `srun --no-allocate`, which leaves the node's state alone."""

import asyncio
import math
import os
import re
import time
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress

from burnwarden.config.tasks import SlurmTaskSettings
from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.executors.base import NOT_EXECUTED_EXIT_CODES, reject_expired_request
from burnwarden.connectors.executors.parameters import build_environment, compute_run_key
from burnwarden.connectors.executors.slurm_reboot import require_own_drain
from burnwarden.connectors.slurm.backend import SlurmBackend
from burnwarden.domain.repairs.tasks import MAX_OUTPUT_LENGTH, TaskOutcome, TaskRequest, TaskResult

# Without an allocation, stopping srun does not stop the command. So the wrapper stops it at the deadline, or
# when standard input is closed. Its last line distinguishes the command's exit code from srun's own.
_WRAPPER_SCRIPT = r"""
exec 3<&0
timeout -k 10 "$@" 2>&1 3<&- &
command_pid=$!
(read -r _ <&3; kill "$command_pid") > /dev/null 2>&1 &
wait "$command_pid"
exit_code=$?
kill "$!" 2> /dev/null
printf '\nburnwarden-exit-code=%s\n' "$exit_code"
"""
_EXIT_LINE = re.compile(r"(.*)\nburnwarden-exit-code=(\d+)\n", re.DOTALL)
_TIMEOUT_EXIT_CODES = (124, 137, 143)
_NODE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_INHERITED_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH")
_STOP_TIMEOUT_SECONDS = 5.0


class SlurmCommandExecutor:
    """srun is a child of this process, so only the replica that started a task can observe its result."""

    def __init__(self, settings: SlurmTaskSettings, backend: SlurmBackend) -> None:
        self._settings, self._slurm = settings, backend.settings
        self._commands = backend.create_command_controller()
        self._runs_by_key: dict[str, asyncio.Task[TaskResult]] = {}

    async def start_task(self, request: TaskRequest) -> None:
        reject_expired_request(request)
        await require_own_drain(self._commands, request)
        if (run_key := compute_run_key(request)) in self._runs_by_key:
            return
        remaining_seconds = max(1, math.ceil(request.deadline - time.time()))
        process = await self._start_srun(request, remaining_seconds)
        self._runs_by_key[run_key] = asyncio.create_task(self._collect_result(process))
        # Another replica may do the cleanup, and srun does not exit if its node hangs.
        asyncio.get_running_loop().call_later(remaining_seconds + 60, self._cancel_run, run_key)

    async def is_task_started(self, request: TaskRequest) -> bool:
        """Slurm has no record of the command, so an attempt with an unknown outcome counts as started."""
        return True

    async def wait_for_result(self, request: TaskRequest) -> TaskResult | None:
        if (run := self._runs_by_key.get(compute_run_key(request))) is None:
            return None
        await asyncio.wait([run])
        return TaskResult(TaskOutcome.INCONCLUSIVE, "srun was stopped") if run.cancelled() else run.result()

    async def clean_up_task(self, request: TaskRequest) -> None:
        if run := self._cancel_run(compute_run_key(request)):
            await asyncio.wait([run])

    async def close(self) -> None:
        await asyncio.gather(
            *filter(None, map(self._cancel_run, list(self._runs_by_key))), return_exceptions=True
        )

    def _cancel_run(self, run_key: str) -> asyncio.Task[TaskResult] | None:
        if run := self._runs_by_key.pop(run_key, None):
            run.cancel()
        return run

    async def _start_srun(self, request: TaskRequest, timeout_seconds: int) -> Process:
        # srun copies its environment to the node, and the service's own can contain secrets.
        environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        environment |= {"PATH": f"{os.environ.get('PATH', '')}:{_NODE_PATH}".lstrip(":")}
        environment |= {"SLURM_CONF": str(self._slurm.conf)} if self._slurm.conf else {}
        program = self._slurm.bin_dir / "srun" if self._slurm.bin_dir else "srun"
        options = ("--no-allocate", f"--nodelist={request.node}", "--chdir=/tmp", "--quiet")
        command = ("/bin/sh", "-c", _WRAPPER_SCRIPT, "burnwarden-task", str(timeout_seconds))
        try:
            return await asyncio.create_subprocess_exec(
                program,
                *options,
                *command,
                *self._settings.command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                env=environment | build_environment(request),
            )
        except OSError as error:
            raise PermanentError(f"cannot run {program}: {error.strerror}") from None

    async def _collect_result(self, process: Process) -> TaskResult:
        assert process.stdout
        tail = b""
        try:
            while chunk := await process.stdout.read(1 << 16):
                tail = (tail + chunk)[-2 * MAX_OUTPUT_LENGTH :]
            await process.wait()
        finally:
            await _stop_process(process)
        return self._evaluate_output(tail.decode(errors="replace").replace("\0", ""))

    def _evaluate_output(self, text: str) -> TaskResult:
        exit_line = _EXIT_LINE.match(text)
        output = (exit_line[1] if exit_line else text).strip()[-MAX_OUTPUT_LENGTH:]
        if exit_line is None:
            return TaskResult(TaskOutcome.INCONCLUSIVE, "srun ended without the command's exit code", output)
        exit_code, outcome = int(exit_line[2]), TaskOutcome.FAILED
        if exit_code == 0:
            outcome = TaskOutcome.SUCCEEDED
        elif exit_code in (
            *self._settings.inconclusive_exit_codes,
            *_TIMEOUT_EXIT_CODES,
            *NOT_EXECUTED_EXIT_CODES,
        ):
            outcome = TaskOutcome.INCONCLUSIVE
        return TaskResult(outcome, f"the command exited with code {exit_code}", output)


async def _stop_process(process: Process) -> None:
    assert process.stdin
    for request_stop in (process.stdin.close, process.terminate, process.kill):
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                request_stop()
                await asyncio.wait_for(process.wait(), _STOP_TIMEOUT_SECONDS)
