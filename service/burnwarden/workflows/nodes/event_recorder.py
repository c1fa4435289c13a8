"""Records the Events that `kubectl describe node` shows, at a lower priority than cordons."""

import asyncio
from collections import deque

import structlog

from burnwarden.connectors.backend import Backend
from burnwarden.connectors.errors import ConnectorError
from burnwarden.domain.nodes.fleet import Node
from burnwarden.runtime.priority import PriorityGate
from burnwarden.runtime.supervisor import TaskSupervisor

log = structlog.get_logger()
_MAX_QUEUED_EVENTS = 20_000
# A longer queue is paced, so that the Events of a burst do not compete with its drains and repairs.
_MAX_UNPACED_EVENTS, _SEND_INTERVAL_SECONDS = 20, 0.1


class NodeEventRecorder:
    """A failed Event is not retried, because the incident's timeline has the same information."""

    def __init__(self, backend: Backend, cordon_gate: PriorityGate, backlog_gate: PriorityGate) -> None:
        self._backend = backend
        self._cordon_gate = cordon_gate
        self._backlog_gate = backlog_gate
        self._queue: deque[tuple[Node, str, str]] = deque(maxlen=_MAX_QUEUED_EVENTS)
        self._wakeup = asyncio.Event()

    def start(self, supervisor: TaskSupervisor) -> None:
        self._wakeup = supervisor.run_on_wakeup("node events", self._send_when_idle, poll_seconds=60)

    def enqueue_event(self, node: Node, reason: str, message: str) -> None:
        self._queue.append((node, reason, message))
        self._wakeup.set()

    async def flush(self) -> None:
        while self._queue:
            await self._send_next_event()

    async def _send_when_idle(self) -> None:
        while self._queue:
            await self._backlog_gate.wait_until_idle()
            await self._cordon_gate.wait_until_idle()
            await self._send_next_event()
            if len(self._queue) > _MAX_UNPACED_EVENTS:
                await asyncio.sleep(_SEND_INTERVAL_SECONDS)

    async def _send_next_event(self) -> None:
        if self._queue:
            node, reason, message = self._queue.popleft()
            try:
                await self._backend.record_event(node, reason, message)
            except ConnectorError as error:
                log.warning("recording a node Event failed", node=node.name, error=str(error))
