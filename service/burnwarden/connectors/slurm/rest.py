"""A Slurm controller that uses slurmrestd. The types accept every API version from v0.0.38 on."""

import re
from base64 import urlsafe_b64decode
from typing import Any

import httpx
import msgspec
from msgspec import Raw, Struct

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.errors import ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.http import Endpoint, classify_failure
from burnwarden.connectors.slurm import notation
from burnwarden.connectors.slurm.controller import JobRecord, NodeRecord, State, is_permission_error
from burnwarden.domain.hostlists import expand_hostlist

_NODES_PATH = re.compile(r"/slurm/v0\.0\.(\d+)/nodes/?")
_JWT = re.compile(r"[\w=-]+\.([\w=-]+)\.[\w=-]+", re.ASCII)
_MIN_VERSION_TO_UPDATE_NODES = 39
_MIN_VERSION_TO_UPDATE_JOBS = 39
_MIN_VERSION_TO_SELECT_SIGNAL_TARGET = 40  # earlier versions signal the batch script and all steps
_MIN_VERSION_TO_REQUEUE_JOBS = 45
_ALLOCATED_STATES = {"RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING"}
_NO_SUCH_NODE = re.compile("Invalid node name specified|Failure to query node")


class _Claims(Struct):
    sun: str = ""  # Slurm user name


class _Number(Struct):
    set: bool = True
    number: int = 0


_OptionalNumber = int | _Number | None
_StringList = str | list[str] | None


class _ReplyError(Struct):
    error: str = ""
    description: str = ""


class _Reply(Struct):
    errors: list[_ReplyError] = []


class _Specification(_Reply):
    paths: dict[str, Raw] = {}


class _Node(Struct):
    name: str | None = None
    state: _StringList = None
    state_flags: _StringList = None
    gres: str | None = None
    features: _StringList = None
    partitions: _StringList = None
    address: str | None = None
    hostname: str | None = None
    reason: str | None = None
    reason_set_by_user: str | None = None
    reason_changed_at: _OptionalNumber = None
    boot_time: _OptionalNumber = None
    comment: str | None = None


class _Nodes(_Reply):
    nodes: list[_Node] = []


class _Job(Struct):
    job_id: int
    job_state: _StringList = None
    array_job_id: _OptionalNumber = None
    array_task_id: _OptionalNumber = None
    het_job_id: _OptionalNumber = None
    name: str = ""
    user_name: str = ""
    nodes: str = ""
    gres_detail: list[str] = []
    start_time: _OptionalNumber = None
    requeue: bool = False
    batch_flag: bool = False
    comment: str | None = None

    @property
    def display_id(self) -> str:
        if array_id := _parse_number(self.array_job_id):
            return f"{array_id}_{_parse_number(self.array_task_id)}"
        return str(_parse_number(self.het_job_id) or self.job_id)


class _Jobs(_Reply):
    jobs: list[_Job] = []


class _Slurmrestd(Endpoint):
    def classify_response(self, response: httpx.Response) -> ConnectorError:
        """slurmrestd returns 500 for nearly every error, and gives the cause only in the body."""
        if response.status_code in (401, 511):
            # Temporary, because the job that renews the token may only be late.
            return TemporaryError("slurmrestd refused the token; has it expired?")
        try:
            cause = self.format_errors(msgspec.json.decode(response.content, type=_Reply))
        except msgspec.DecodeError:
            return super().classify_response(response)
        if is_permission_error(cause):
            return PermanentError(f"the token's user needs a Slurm administrator's rights: {cause}")
        return classify_failure(self.name, response, cause)

    def format_errors(self, reply: _Reply) -> str:
        return self.redact_text("; ".join(f"{error.error} {error.description}" for error in reply.errors))


class RestController:
    def __init__(self, settings: SlurmSettings) -> None:
        self._settings = settings
        self._endpoint = _Slurmrestd("slurmrestd", settings.url, settings)
        self._version = 0

    async def list_nodes(self, name: str | None = None) -> list[NodeRecord]:
        try:
            reply = await self._call_api(_Nodes, "GET", f"node/{name}" if name else "nodes")
        except ConnectorError as error:
            if not _NO_SUCH_NODE.search(str(error)):
                raise
            reply = await self._call_api(_Nodes, "GET", "nodes")  # other failures have the same message
        return [
            NodeRecord(
                name=node.name,
                states=frozenset(
                    word.upper() for word in (*_parse_list(node.state), *_parse_list(node.state_flags))
                ),
                gres=node.gres or "",
                features=_parse_list(node.features),
                partitions=_parse_list(node.partitions),
                addresses=(node.address or "", node.hostname or ""),
                reason=node.reason or "",
                reason_by=node.reason_set_by_user or "",
                reason_at=_parse_number(node.reason_changed_at),
                booted_at=_parse_number(node.boot_time),
                comment=node.comment or "",
            )
            for node in reply.nodes
            if node.name and name in (None, node.name)
        ]

    async def update(self, name: str, state: State, reason: str = "") -> None:
        if await self._get_api_version() < _MIN_VERSION_TO_UPDATE_NODES:
            raise PermanentError(
                "slurmrestd cannot drain nodes before Slurm 23.02; remove slurm.url to use scontrol"
            )
        reason_field = {"reason": reason} if reason else {}
        await self._call_api(_Reply, "POST", f"node/{name}", json={"state": [state], **reason_field})

    async def list_jobs(self, name: str | None = None) -> list[JobRecord]:
        records, can_requeue = [], await self._get_api_version() >= _MIN_VERSION_TO_REQUEUE_JOBS
        for job in (await self._call_api(_Jobs, "GET", "jobs")).jobs:
            states = set(_parse_list(job.job_state))
            if states & _ALLOCATED_STATES and name in (None, *(hosts := list(expand_hostlist(job.nodes)))):
                record = JobRecord(
                    id=job.display_id,
                    name=job.name,
                    user=job.user_name,
                    gpus=sum(notation.count_gpus(gres, self._settings.gpu_gres) for gres in job.gres_detail),
                    nodes=len(hosts),
                    started_at=_parse_number(job.start_time),
                    ending="COMPLETING" in states,
                    requeue=can_requeue and job.requeue and job.batch_flag,
                    hostlist=job.nodes,
                    comment=job.comment or "",
                )
                records.append(record)
        return records

    async def stop(self, job: JobRecord) -> None:
        if job.requeue:
            # This GET changes state. It is sent once, and the drain lists the jobs again before a retry.
            await self._call_api(_Reply, "GET", f"job/{job.id}/requeue")
        else:
            await self._call_api(_Reply, "DELETE", f"job/{job.id}")

    async def read_comment(self, job_id: str) -> str:
        for job in (await self._call_api(_Jobs, "GET", "jobs")).jobs:
            is_unfinished = not {"PENDING", *_ALLOCATED_STATES}.isdisjoint(_parse_list(job.job_state))
            if job.display_id == job_id and is_unfinished:
                return job.comment or ""
        return ""

    async def set_comment(self, job_id: str, comment: str) -> None:
        if (version := await self._get_api_version()) < _MIN_VERSION_TO_UPDATE_JOBS:
            raise PermanentError(
                "slurmrestd cannot update a job before Slurm 23.02; remove slurm.url to use scontrol"
            )
        update = {"comment": comment}
        body = {"job": update} if version == _MIN_VERSION_TO_UPDATE_JOBS else update
        await self._call_api(_Reply, "POST", f"job/{job_id}", json=body)

    async def send_signal(self, job_id: str, signal_name: str, *, is_batch_only: bool) -> None:
        if await self._get_api_version() < _MIN_VERSION_TO_SELECT_SIGNAL_TARGET:
            raise PermanentError(
                "before Slurm 23.11, slurmrestd signals every process of a job; "
                "remove slurm.url to use scancel"
            )
        parameters = {"signal": f"SIG{signal_name}"} | ({"flags": "BATCH_JOB"} if is_batch_only else {})
        await self._call_api(_Reply, "DELETE", f"job/{job_id}", params=parameters)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _get_api_version(self) -> int:
        if self._settings.api_version:
            return int(self._settings.api_version.rpartition(".")[2])
        if not self._version:
            paths = (await self._fetch_reply(_Specification, "GET", "/openapi/v3")).paths
            versions = [int(path_match[1]) for path in paths if (path_match := _NODES_PATH.fullmatch(path))]
            if not versions:
                raise PermanentError("slurmrestd does not serve slurmctld's API; see its -s option")
            self._version = max(versions)
        return self._version

    async def _call_api[T: _Reply](self, reply_type: type[T], method: str, path: str, **options: Any) -> T:
        try:
            return await self._fetch_reply(
                reply_type, method, f"/slurm/v0.0.{await self._get_api_version()}/{path}", **options
            )
        except PermanentError:
            self._version = 0  # a Slurm upgrade may have removed this API version
            raise

    async def _fetch_reply[T: _Reply](self, reply_type: type[T], method: str, path: str, **options: Any) -> T:
        reply = await self._endpoint.fetch(
            reply_type, method, path, headers=self._build_auth_headers(), **options
        )
        if reply.errors:
            raise TemporaryError(f"slurmrestd reported: {self._endpoint.format_errors(reply)}", unknown=True)
        return reply

    def _build_auth_headers(self) -> dict[str, str]:
        file, user = self._settings.token_file, self._settings.user
        try:
            text = file.read_text("utf-8-sig", errors="replace") if file else ""
        except OSError as error:
            raise TemporaryError(f"cannot read the Slurm token in {file}: {error.strerror}") from None
        token = text.strip().removeprefix("SLURM_JWT=")  # as `scontrol token` prints it
        try:
            if not (parts := _JWT.fullmatch(token)):
                raise ValueError
            user = user or msgspec.json.decode(urlsafe_b64decode(parts[1]), type=_Claims).sun
        except ValueError, msgspec.DecodeError:
            raise TemporaryError(f"{file} does not hold a JWT") from None
        return {"X-SLURM-USER-TOKEN": token} | ({"X-SLURM-USER-NAME": user} if user else {})


def _parse_list(value: _StringList) -> tuple[str, ...]:
    return tuple(filter(None, value.split(",") if isinstance(value, str) else value or ()))


def _parse_number(value: _OptionalNumber) -> int:
    if isinstance(value, _Number):
        return value.number if value.set else 0
    return value or 0
