"""The part of a waiting drain that requests checkpoints, and evicts each job whose checkpoint is confirmed.

The preconditions are read from the database directly before each job's cluster writes. A failed request
never fails the drain, which then waits and escalates as it does for any other job.
"""

import time
from dataclasses import dataclass, field
from functools import partial

import structlog

from burnwarden.connectors.checkpoints import CheckpointConnector
from burnwarden.connectors.errors import ConflictError, ConnectorError, PermanentError, TemporaryError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.incidents import drains
from burnwarden.domain.incidents.checkpoints import (
    MAX_CHECKPOINT_AGE_SECONDS,
    CheckpointJob,
    CheckpointState,
    CheckpointStep,
    Confirmation,
    is_eviction_denied,
    plan_checkpoint_step,
)
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.model import SYSTEM, TimelineEntry
from burnwarden.domain.nodes.fleet import Node
from burnwarden.domain.units import to_datetime
from burnwarden.store import checkpoints, incidents, outbox
from burnwarden.store.database import Connection, Database
from burnwarden.store.named_documents import CONTROLS
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.jobs.checkpoint_counter import query_confirmation
from burnwarden.workflows.nodes.eviction_records import record_evictions
from burnwarden.workflows.outbox.handler import ClaimedAction

log = structlog.get_logger()


@dataclass(slots=True)
class CheckpointProgress:
    """The result of one attempt."""

    blockers: list[str] = field(default_factory=list)
    is_active: bool = False  # a checkpoint or an eviction is expected soon, so the drain polls more often
    confirmations_by_job: dict[str, Confirmation | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Plan:
    state: CheckpointState
    step: CheckpointStep | None = None  # None if nothing may be written
    message: str = ""  # explains why nothing may be written
    should_signal: bool = False


class CheckpointDrain:
    def __init__(
        self,
        db: Database,
        connector: CheckpointConnector,
        prometheus: Prometheus | None,
        context_provider: DecisionContextProvider,
    ) -> None:
        self._db = db
        self._connector = connector
        self._prometheus = prometheus
        self._context_provider = context_provider

    async def process_jobs(self, claimed: ClaimedAction, node: Node) -> CheckpointProgress:
        progress, incident_id = CheckpointProgress(), claimed.incident.id
        jobs = await self._connector.list_jobs(node)
        async with self._db.read() as connection:
            previous_messages = await checkpoints.list_wait_messages(connection, incident_id)
        if previous_messages.keys() - (job_ids := {job.id for job in jobs}):
            await self._db.write(partial(checkpoints.delete_waits, incident_id=incident_id, keep=job_ids))
        for job in jobs:
            progress.is_active |= job.is_ending
            if job.is_ending:
                continue
            message = await self._process_job(claimed, node, job, progress)
            if message and message != previous_messages.get(job.id):
                await self._db.write(
                    partial(_add_message, job_id=job.id, incident_id=incident_id, message=message)
                )
        return progress

    async def reschedule_if_confirmed(
        self, connection: Connection, incident_id: int, progress: CheckpointProgress
    ) -> None:
        """Run in the result's transaction, because a report cannot reschedule an action that is running."""
        for job_id, confirmation in sorted(progress.confirmations_by_job.items()):
            if (await checkpoints.lock_state(connection, job_id)).confirmation != confirmation:
                await outbox.reschedule_now(connection, [incident_id], time.time())

    async def _process_job(
        self,
        claimed: ClaimedAction,
        node: Node,
        job: CheckpointJob,
        progress: CheckpointProgress,
    ) -> str:
        """Return the message that describes the job's status, or an empty string if it is unchanged."""
        counted = await self._read_counter(claimed, job)
        plan = await self._db.write(partial(self._plan_step, claimed, job, counted))
        progress.confirmations_by_job[job.id] = plan.state.confirmation
        try:
            if plan.step is None:
                return plan.message
            if plan.step is CheckpointStep.EVICT:
                progress.is_active = True
                return await self._evict_job(claimed, node, job, plan.state, progress)
            assert plan.state.requested_at is not None
            progress.is_active |= time.time() - plan.state.requested_at < MAX_CHECKPOINT_AGE_SECONDS
            return await self._send_request(node, job, plan)
        except ConflictError:
            return ""  # the node's cordon has changed, which the node watcher reports

    async def _read_counter(self, claimed: ClaimedAction, job: CheckpointJob) -> Confirmation | None:
        assert claimed.incident.cordon is not None
        if self._prometheus is None:
            return None
        context = self._context_provider.build_context()
        try:
            return await query_confirmation(self._prometheus, job.id, claimed.incident.cordon.since, context)
        except ConnectorError as error:
            log.warning("cannot read the checkpoint counter", job=job.id, error=str(error))
            return None

    async def _plan_step(
        self,
        claimed: ClaimedAction,
        job: CheckpointJob,
        counted: Confirmation | None,
        connection: Connection,
    ) -> _Plan:
        incident_id = claimed.incident.id
        state = await checkpoints.lock_state(connection, job.id)
        loaded = (await incidents.load_by_id(connection, [incident_id])).get(incident_id)
        drain = drains.get_current_drain(loaded.incident, claimed.action) if loaded else None
        cordon = loaded.incident.cordon if loaded else None
        if not (loaded and drain and cordon and cordon.phase == CordonPhase.CORDONED):
            return _Plan(state)
        suspects = {incident.subject for incident in await checkpoints.list_corruption_incidents(connection)}
        suspect_nodes, is_denied = sorted(suspects & job.node_names), is_eviction_denied(loaded.incident)
        await checkpoints.save_wait(
            connection, job.id, incident_id, is_active=not (suspect_nodes or is_denied)
        )
        if suspect_nodes:
            state.confirmation = None
            await checkpoints.save_state(connection, state)
            reason = f"it runs on {suspect_nodes[0]}, which is suspected of silent corruption"
            return _Plan(state, None, f"No checkpoint of {job.id} is requested or accepted: {reason}")
        if is_denied:
            return _Plan(state, None, f"{job.id} is not evicted after a checkpoint: eviction was denied")
        if blocked_reason := drains.find_eviction_blocker(drain, await CONTROLS.read(connection)):
            return _Plan(
                state, None, f"The checkpoint and eviction of {job.id} wait, because {blocked_reason}"
            )
        if counted:
            state.add_confirmation(counted)
        now = time.time()
        step = plan_checkpoint_step(state, cordon.since, now)
        if step is CheckpointStep.REQUEST:
            state.requested_at, state.is_signalled = now, False
        # This commits before the signal is sent, so that no other drain or replica sends a second one.
        should_signal = step is not CheckpointStep.EVICT and bool(job.signal) and not state.is_signalled
        state.is_signalled |= should_signal
        await checkpoints.save_state(connection, state)
        return _Plan(state, step, should_signal=should_signal)

    async def _send_request(self, node: Node, job: CheckpointJob, plan: _Plan) -> str:
        assert plan.state.requested_at is not None
        request = (
            to_datetime(plan.state.requested_at).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        )
        failure: ConnectorError | None = None
        if job.published_request != request:
            try:
                await self._connector.publish_request(node, job, request)
            except ConnectorError as error:
                failure = error
        if plan.should_signal:
            try:
                await self._connector.send_signal(node, job)
            except ConnectorError as error:
                failure = error
                if not (isinstance(error, TemporaryError) and error.unknown):
                    await self._db.write(partial(_reset_signal, job_id=job.id))
        if isinstance(failure, ConflictError):
            raise failure
        if failure:
            return f"The checkpoint request for {job.id} failed: {failure}"
        return (
            f"Requested a checkpoint from {job.workload} at {request}. "
            f"It is evicted as soon as a checkpoint is confirmed{job.warning and f'. {job.warning}'}"
        )

    async def _evict_job(
        self,
        claimed: ClaimedAction,
        node: Node,
        job: CheckpointJob,
        state: CheckpointState,
        progress: CheckpointProgress,
    ) -> str:
        assert state.confirmation is not None
        try:
            rejections = await self._connector.evict_job(node, job)
        except PermanentError as error:
            rejections = [str(error)]
        confirmed = f"The checkpoint of {job.id} was confirmed by {state.confirmation.source}"
        if rejections:
            progress.blockers += rejections
            return f"{confirmed}, but its eviction was rejected: {rejections[0]}"
        await self._db.write(
            partial(
                record_evictions,
                incident=claimed.incident,
                workloads=[job.workload],
                evicted_at=time.time(),
                assumed_lost_seconds=self._context_provider.settings.jobs.assume_lost,
                is_after_checkpoint=True,
            )
        )
        return f"{confirmed}. Evicting {job.workload}"


async def _add_message(connection: Connection, job_id: str, incident_id: int, message: str) -> None:
    await checkpoints.save_wait_message(connection, job_id, incident_id, message)
    entry = TimelineEntry(time.time(), SYSTEM, "drain", message)
    await incidents.add_timeline_entries(connection, [(incident_id, entry)])


async def _reset_signal(connection: Connection, job_id: str) -> None:
    state = await checkpoints.lock_state(connection, job_id)
    state.is_signalled = False
    await checkpoints.save_state(connection, state)
