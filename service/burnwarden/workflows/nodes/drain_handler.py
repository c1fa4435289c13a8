"""Waits for the workloads on a cordoned node to end, or evicts them."""

import time
from contextlib import suppress
from functools import partial
from typing import override

from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConflictError
from burnwarden.domain.incidents import drains
from burnwarden.domain.incidents.enums import CordonPhase
from burnwarden.domain.incidents.events import DrainObserved
from burnwarden.domain.nodes.actions import NO_LONGER_REQUIRED
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.nodes.checkpoint_drain import CheckpointDrain
from burnwarden.workflows.nodes.eviction_records import record_evictions
from burnwarden.workflows.outbox.handler import ActionHandler, ActionResult, ClaimedAction

_MAX_EVICTION_INTERVAL_SECONDS = 5.0


class DrainHandler(ActionHandler):
    def __init__(
        self,
        backend: Backend,
        context_provider: DecisionContextProvider,
        checkpoint_drain: CheckpointDrain | None = None,
    ) -> None:
        self._checkpoint_drain = checkpoint_drain
        self._backend = backend
        self._context_provider = context_provider

    @override
    async def execute_action(self, claimed: ClaimedAction) -> ActionResult:
        cordon, node, settings = claimed.incident.cordon, claimed.node, self._context_provider.settings
        poll_seconds = settings.releases.check_every
        retry_seconds = min(poll_seconds, _MAX_EVICTION_INTERVAL_SECONDS)
        if cordon is None or (drain := drains.get_current_drain(claimed.incident, claimed.action)) is None:
            return ActionResult("skipped", NO_LONGER_REQUIRED)
        if cordon.phase == CordonPhase.RELEASING:
            return ActionResult("pending", "the node is being released", retry_seconds)
        if cordon.phase != CordonPhase.CORDONED or node is None:
            return ActionResult("pending", "waiting for the cordon", delay=0.5)
        workloads = await self._backend.list_workloads(node)
        if not drain.evict:
            # A service without GPUs, such as a DNS replica, never ends and is unaffected by a GPU fault.
            workloads = [workload for workload in workloads if workload.batch or workload.gpus]
        observed = DrainObserved(drain.sequence_number, workloads)
        if not workloads:
            return ActionResult("done", "no job is left on the node", events=[observed])
        if not drain.evict and self._checkpoint_drain and node.owner is not None and not settings.dry_run:
            progress = await self._checkpoint_drain.process_jobs(claimed, node)
            return ActionResult(
                "pending",
                f"waiting for {len(workloads)} workloads",
                retry_seconds if progress.is_active else poll_seconds,
                [DrainObserved(drain.sequence_number, workloads, progress.blockers)],
                write=partial(
                    self._checkpoint_drain.reschedule_if_confirmed,
                    incident_id=claimed.incident.id,
                    progress=progress,
                ),
            )
        # Listing the workloads took time, so the current controls count as well as the claim's.
        is_blocked = (claimed.paused and not drain.by_person) or drains.find_eviction_blocker(
            drain, self._context_provider.controls
        )
        if not drain.evict or is_blocked or settings.dry_run:
            return ActionResult(
                "pending", f"waiting for {len(workloads)} workloads", poll_seconds, [observed]
            )
        # `evict` reads the node again, and raises `ConflictError` if it was uncordoned meanwhile.
        with suppress(ConflictError):
            if node.owner is not None:
                blockers = await self._backend.evict(node)
                observed = DrainObserved(drain.sequence_number, workloads, blockers, evicted=True)
                result = ActionResult("pending", "; ".join(blockers) or "evicting", retry_seconds, [observed])
                # After a fault that kills jobs, the fault has lost their work, and the drain has not.
                if drain.evicting_since is None and (drain.by_person or not cordon.kills_jobs):
                    result.write = partial(
                        record_evictions,
                        incident=claimed.incident,
                        workloads=workloads,
                        evicted_at=time.time(),
                        assumed_lost_seconds=settings.jobs.assume_lost,
                        is_after_checkpoint=False,
                    )
                return result
        return ActionResult("pending", "the node no longer has Burnwarden's cordon", retry_seconds)
