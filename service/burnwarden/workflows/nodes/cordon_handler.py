"""Admits cordons, and executes the cordon, uncordon and mark removal actions of the node queue."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import assert_never, override

from msgspec import structs

from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConflictError, TemporaryError
from burnwarden.domain.incidents import releases
from burnwarden.domain.incidents.enums import ActionKind
from burnwarden.domain.nodes.actions import NodeWrite, plan_node_action
from burnwarden.domain.nodes.fleet import Node
from burnwarden.runtime.priority import PriorityGate
from burnwarden.store import outbox
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.unit_of_work import GUARDS_CHANNEL, UnitOfWork
from burnwarden.workflows.nodes.admission import Admission, recheck_guards
from burnwarden.workflows.nodes.event_recorder import NodeEventRecorder
from burnwarden.workflows.nodes.health_handler import HealthCheckHandler
from burnwarden.workflows.outbox.handler import (
    ActionHandler,
    ActionResult,
    ClaimedAction,
    FinishedAttempt,
    QueueOptions,
)
from burnwarden.workflows.system.metrics import Metrics

NODE_QUEUE = QueueOptions(
    outbox.NODE,
    concurrency=48,
    max_lease_seconds=10.0,  # writes are fenced, so another replica can safely take over early
    locks_controls=True,
    extra_channels=(GUARDS_CHANNEL,),
)
_ADMISSION_KEY, _BACKLOG_KEY = "admission", "backlog"  # operations in the priority gates


class CordonHandler(ActionHandler):
    """Admission runs in the claim's transaction, which saves each cordon one commit."""

    def __init__(
        self,
        *,
        db: Database,
        backend: Backend,
        context_provider: DecisionContextProvider,
        health_handler: HealthCheckHandler | None,
        event_recorder: NodeEventRecorder,
        enqueue_node: Callable[[str], None],
        cordon_gate: PriorityGate,
        backlog_gate: PriorityGate,
        metrics: Metrics,
    ) -> None:
        """`enqueue_node(name)` makes the node watcher compare a node with its incident."""
        self._db = db
        self._backend = backend
        self._context_provider = context_provider
        self._health_handler = health_handler
        self._event_recorder = event_recorder
        self._enqueue_node = enqueue_node
        self._cordon_gate = cordon_gate
        self._backlog_gate = backlog_gate
        self._metrics = metrics
        self._admission = Admission(enqueue_node)
        self._wakeup_timer: asyncio.TimerHandle | None = None
        self._admitted_ids: set[int] = set()  # by the current transaction
        self._blocked_reasons: dict[int, str] = {}  # by incident ID, for claimed cordons; empty if allowed
        self._controls = context_provider.controls  # as the latest claim read them
        self._has_backlog = False
        db.listen(GUARDS_CHANNEL, self._request_admission)

    def _request_admission(self) -> None:
        self._admission.request_evaluation()
        self._cordon_gate.begin_operation(_ADMISSION_KEY)

    @override
    async def before_claim(self, unit_of_work: UnitOfWork) -> None:
        self._admitted_ids = set()
        if self._admission.is_evaluation_due():
            self._admitted_ids = await self._admission.admit_cordons(unit_of_work)

    @override
    async def after_claim(
        self, unit_of_work: UnitOfWork, claims: Sequence[ClaimedAction], *, has_backlog: bool
    ) -> None:
        """A cordon that this transaction admitted needs no second evaluation, and so no further query."""
        self._controls, self._has_backlog = unit_of_work.context.controls, has_backlog
        if not has_backlog:
            unit_of_work.cancel_notification(outbox.NODE)  # an empty batch would delay the claimed cordons
        delayed_incidents = []
        for incident in (claimed.incident for claimed in claims if claimed.action.kind == ActionKind.CORDON):
            if incident.id in self._admitted_ids:
                self._blocked_reasons[incident.id] = ""
            else:
                self._blocked_reasons.pop(incident.id, None)
                delayed_incidents.append(incident)
        if delayed_incidents:
            self._blocked_reasons |= await recheck_guards(unit_of_work, delayed_incidents)

    @override
    def after_commit(self, attempts: Sequence[FinishedAttempt], claims: Sequence[ClaimedAction]) -> None:
        for claimed in claims:
            if claimed.action.kind == ActionKind.CORDON:
                self._cordon_gate.begin_operation(claimed.row.id)
        self._cordon_gate.end_operation(_ADMISSION_KEY)
        if self._has_backlog:
            self._backlog_gate.begin_operation(_BACKLOG_KEY)
        else:
            self._backlog_gate.end_operation(_BACKLOG_KEY)
        self._has_backlog = False
        if (delay_seconds := self._admission.finish_batch()) is not None:
            if self._wakeup_timer:
                self._wakeup_timer.cancel()
            self._wakeup_timer = asyncio.get_running_loop().call_later(
                delay_seconds, self._db.wake_listeners, [outbox.NODE]
            )
        # The watcher ignores external changes to a node while a write to it is in flight.
        for attempt in attempts:
            self._enqueue_node(attempt.claimed.incident.subject)

    @override
    async def before_shutdown(self) -> None:
        await self._event_recorder.flush()

    @override
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        node_name = claimed.incident.subject
        try:
            if not self._backend.fleet.loaded:
                return ActionResult("pending", "the nodes have not been listed yet", delay=0.5)
            if claimed.node is None and await self._backend.refresh(node_name) is not None:
                return ActionResult("pending")
            return await self._execute_plan(claimed)
        except ConflictError:
            await self._backend.refresh(node_name)
            delay_seconds = min(0.01 * claimed.row.claims, 1)
            return ActionResult("pending", "the node changed; deciding again", delay=delay_seconds)
        finally:
            self._cordon_gate.end_operation(claimed.row.id)

    async def _execute_plan(self, claimed: ClaimedAction) -> ActionResult:
        action, incident, node = claimed.action, claimed.incident, claimed.node
        # A standby replica's `policy` hides its own `dry_run`, which must still prevent a write.
        context = structs.replace(
            self._context_provider.build_context(self._controls), policy=self._context_provider.settings
        )
        is_cordon = action.kind == ActionKind.CORDON
        blocked_reason = self._blocked_reasons.pop(incident.id, None) if is_cordon else None
        plan = plan_node_action(
            action,
            incident,
            node,
            context,
            is_retry=claimed.row.claims > 1,
            blocked_reason=blocked_reason or "",
        )
        if plan.write is NodeWrite.CORDON and blocked_reason is None:
            raise TemporaryError("the node cache is not in sync, so the guards cannot be evaluated")
        if (
            plan.write is NodeWrite.UNCORDON
            and self._health_handler
            and (verification := releases.get_evidence_to_confirm(incident, context))
        ):
            health = await self._health_handler.read_health(claimed, verification)
            if not health.healthy:
                # The reading is committed first, because the write that withdraws the release may fail.
                return ActionResult("pending", health.detail, events=[health])
        if node is not None:
            if plan.verifies_cache:
                await self._verify_cached_node(node)
            if plan.write is not None:
                await self._write_node(plan.write, claimed, node)
            elif is_cordon and plan.state == "done":  # an earlier attempt took effect
                self._record_event(node, "Cordoned", claimed)
        return ActionResult(plan.state, plan.detail, owns_cordon=plan.owns_cordon)

    async def _write_node(self, write: NodeWrite, claimed: ClaimedAction, node: Node) -> None:
        incident = claimed.incident
        match write:
            case NodeWrite.CORDON:
                node = await self._backend.cordon(node, incident.id, claimed.action.reason)
                # The latency SLO excludes drills, and cordons that the guards blocked (`asked_at` is 0).
                if (cordon := incident.cordon) and cordon.asked_at and not cordon.drill:
                    self._metrics.cordon_latency.observe(time.time() - cordon.asked_at)
                self._record_event(node, "Cordoned", claimed)
            case NodeWrite.UNCORDON:
                self._record_event(await self._backend.uncordon(node), "Released", claimed)
            case NodeWrite.REMOVE_MARKS:
                await self._backend.remove_marks(node)
            case NodeWrite.FENCE_RELEASE:
                reason = f"Release {claimed.row.id} was withdrawn. {node.reason}"
                await self._backend.cordon(node, incident.id, reason)
            case _:
                assert_never(write)

    async def _verify_cached_node(self, cached: Node) -> None:
        current = await self._backend.refresh(cached.name)
        expected = (cached.cordoned, cached.owner, cached.marked)
        if current is None or (current.cordoned, current.owner, current.marked) != expected:
            raise ConflictError(f"node {cached.name} changed after it was cached")

    def _record_event(self, node: Node, reason: str, claimed: ClaimedAction) -> None:
        message = f"Incident {claimed.incident.id}: {claimed.action.reason}"
        self._event_recorder.enqueue_event(node, reason, message)
