"""A Slurm controller that runs scontrol, squeue and scancel, without a shell."""

import asyncio
import os
import re
import secrets
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from itertools import islice

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.errors import PermanentError, TemporaryError
from burnwarden.connectors.slurm import notation
from burnwarden.connectors.slurm.controller import JobRecord, NodeRecord, State, is_permission_error
from burnwarden.domain.hostlists import expand_hostlist

_JOB_FIELDS = (
    "JobArrayID",
    "JobID",
    "State",
    "NumNodes",
    "StartTime",
    "Requeue",
    "BatchFlag",
    "UserName",
    "NodeList",
    "Name",
    "Comment",
)
# These variables would filter what the commands show, or send them to another cluster.
_INHERITED_OPTIONS = ("SQUEUE_", "SCONTROL_", "SCANCEL_", "SLURM_CLUSTERS")
_ALLOCATED_STATES_OPTION = "--states=RUNNING,SUSPENDED,CONFIGURING,COMPLETING"
_JOB_HEADER = re.compile(r"^JobId=(\d+) ", re.MULTILINE)
_ALLOCATED = re.compile(r"^ +Nodes=(\S+) .* GRES=(\S*)$", re.MULTILINE)
_SETTING = re.compile(r" (State|Gres|AvailableFeatures|Partitions|NodeAddr|NodeHostName|BootTime)=(\S*)")
_REASON = re.compile(r"(.*?)(?: \[([^@\[\]]*)@([^\]]*)\])?")
_COMMENT = re.compile(r"^   Comment=(.*)$", re.MULTILINE)
_REASON_CONTINUATION = re.compile(r"(?:\n {10}.*)*")
_MAX_CONCURRENT_COMMANDS = 8
_MAX_JOB_NODES = 65_536


class CommandController:
    def __init__(self, settings: SlurmSettings) -> None:
        if settings.conf and not settings.conf.is_file():  # each command would wait a minute for it
            raise ValueError(f"slurm.conf: {settings.conf} does not exist")
        self._settings = settings
        self._command_slots = asyncio.Semaphore(_MAX_CONCURRENT_COMMANDS)
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_INHERITED_OPTIONS)
        } | {"SLURM_TIME_FORMAT": "%s"}
        if settings.conf:
            self._environment["SLURM_CONF"] = str(settings.conf)

    async def list_nodes(self, name: str | None = None) -> list[NodeRecord]:
        # Not sinfo: its time grows with the square of the number of nodes.
        try:
            text = await self.run_command(
                "scontrol", "--all", "--local", "show", "node", *filter(None, [name])
            )
        except TemporaryError as error:
            if f"Node {name} not found" in str(error):
                return []
            raise
        records = _parse_nodes(text) if name else await asyncio.to_thread(_parse_nodes, text)
        return [record for record in records if name in (None, record.name)]

    async def update(self, name: str, state: State, reason: str = "") -> None:
        reason_arguments = [f"Reason={reason}"] if reason else []
        await self.run_command("scontrol", "update", f"NodeName={name}", f"State={state}", *reason_arguments)

    async def list_jobs(self, name: str | None = None) -> list[JobRecord]:
        rows = await self._query_jobs(_JOB_FIELDS, f"--nodelist={name}" if name else _ALLOCATED_STATES_OPTION)
        gpu_counts = {} if name or not rows else await self._count_all_job_gpus()
        return [
            JobRecord(
                id=display_id.partition("+")[0],  # the parts of a heterogeneous job stop together
                name=job_name,
                user=user,
                gpus=await self._count_job_gpus(display_id, job_id) if name else gpu_counts.get(job_id, 0),
                nodes=int(nodes) if nodes.isdecimal() else 1,
                started_at=_parse_time(started_at),
                ending=state == "COMPLETING",
                requeue=requeue == batch == "1",
                hostlist=hostlist,
                comment=comment,
            )
            for (
                display_id,
                job_id,
                state,
                nodes,
                started_at,
                requeue,
                batch,
                user,
                hostlist,
                job_name,
                comment,
            ) in rows
            if state != "PENDING"
        ]

    async def stop(self, job: JobRecord) -> None:
        await (
            self.run_command("scontrol", "requeue", job.id)
            if job.requeue
            else self.run_command("scancel", job.id)
        )

    async def read_comment(self, job_id: str) -> str:
        try:
            rows = await self._query_jobs(("Comment",), f"--jobs={job_id}")
        except TemporaryError as error:
            if "Invalid job id" in str(error):
                return ""
            raise
        return rows[0][0] if rows else ""

    async def set_comment(self, job_id: str, comment: str) -> None:
        await self.run_command("scontrol", "update", f"JobId={job_id}", f"Comment={comment}")

    async def send_signal(self, job_id: str, signal_name: str, *, is_batch_only: bool) -> None:
        target_options = ["--batch"] if is_batch_only else []
        await self.run_command("scancel", f"--signal={signal_name}", *target_options, job_id)

    async def close(self) -> None:
        pass

    async def _query_jobs(self, fields: tuple[str, ...], filter_option: str) -> list[list[str]]:
        # The delimiters are random, so that a job's name or comment cannot forge a field or a row.
        token = secrets.token_hex(8)
        separator, terminator = f"\x1f{token}", f"\x1e{token}"
        layout = f":{separator},".join(fields) + f":{terminator}"
        options = ("--noheader", "--all", "--local", f"--Format={layout}", filter_option)
        text = await self.run_command("squeue", *options)
        rows = (row.split(separator) for row in text.split(f"{terminator}\n")[:-1])
        return [row for row in rows if len(row) == len(fields)]

    async def _count_job_gpus(self, display_id: str, job_id: str) -> int:
        """Return the job's allocated GPUs. squeue reports them only if GPU accounting is enabled."""
        details = await self.run_command(
            "scontrol", "--details", "show", "job", display_id if "_" in display_id else job_id
        )
        return self._count_allocated_gpus(details)

    async def _count_all_job_gpus(self) -> dict[str, int]:
        """Return the allocated GPUs of every job by its ID, with one command."""
        text = await self.run_command("scontrol", "--all", "--local", "--details", "show", "job")
        _, *parts = _JOB_HEADER.split(text)
        return dict(zip(parts[::2], map(self._count_allocated_gpus, parts[1::2]), strict=True))

    def _count_allocated_gpus(self, details: str) -> int:
        # Bounded, since a job's name or comment can imitate such a line.
        return sum(
            notation.count_gpus(gres, self._settings.gpu_gres)
            * len(list(islice(expand_hostlist(hostlist), _MAX_JOB_NODES)))
            for hostlist, gres in _ALLOCATED.findall(details)
        )

    async def run_command(self, program: str, *arguments: str) -> str:
        settings = self._settings
        path = settings.bin_dir / program if settings.bin_dir else program
        async with self._command_slots:
            try:
                child = await asyncio.create_subprocess_exec(
                    path, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=self._environment
                )
            except (FileNotFoundError, PermissionError) as error:
                raise PermanentError(f"cannot run {path}: {error.strerror}") from None
            except OSError as error:
                raise TemporaryError(f"cannot run {path}: {error.strerror}") from None
            try:
                async with asyncio.timeout(settings.timeout):
                    output, error_output = await child.communicate()
            except TimeoutError:
                raise TemporaryError(f"{program} timed out waiting for slurmctld", unknown=True) from None
            finally:
                if child.returncode is None:
                    with suppress(ProcessLookupError):
                        child.kill()
                    await child.wait()
        if child.returncode:
            message = " ".join((error_output or output).decode(errors="replace").split())[-300:]
            if is_permission_error(message):
                raise PermanentError(f"{program} needs a Slurm administrator's rights: {message}")
            raise TemporaryError(f"{program} failed: {message}", unknown=True)
        return output.decode(errors="replace")


def _parse_nodes(text: str) -> list[NodeRecord]:
    records = []
    for block in f"\n{text}".split("\nNodeName=")[1:]:
        header, _, reason_text = block.partition("\n   Reason=")
        # The first occurrence of a key wins, because a later comment can contain any text.
        settings = {key: value for key, value in reversed(_SETTING.findall(header)) if value != "(null)"}
        first_line = reason_text.partition("\n")[0]
        reason, continuation = (
            _REASON.fullmatch(first_line),
            _REASON_CONTINUATION.match(reason_text, len(first_line)),
        )
        assert reason is not None
        assert continuation is not None
        record = NodeRecord(
            name=header.split(maxsplit=1)[0],
            states=frozenset(settings.get("State", "UNKNOWN").split("+")),
            gres=settings.get("Gres", ""),
            features=tuple(filter(None, settings.get("AvailableFeatures", "").split(","))),
            partitions=tuple(filter(None, settings.get("Partitions", "").split(","))),
            addresses=(settings.get("NodeAddr", ""), settings.get("NodeHostName", "")),
            reason=reason[1] + continuation[0].replace(" " * 10, ""),
            reason_by=reason[2] or "",
            reason_at=_parse_time(reason[3] or ""),
            booted_at=_parse_time(settings.get("BootTime", "")),
            comment=comment[1] if (comment := _COMMENT.search(block)) else "",
        )
        records.append(record)
    return records


def _parse_time(text: str) -> int:
    return int(text) if text.isdecimal() else 0
