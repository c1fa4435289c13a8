"""Start one worker for each outbox queue that this replica serves."""

import asyncio

from burnwarden.runtime.supervisor import TaskSupervisor
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.incidents.service import IncidentService
from burnwarden.workflows.outbox.handler import ActionHandler, QueueOptions
from burnwarden.workflows.outbox.worker import OutboxWorker
from burnwarden.workflows.system.metrics import Metrics


class OutboxDispatcher:
    def __init__(
        self,
        incident_service: IncidentService,
        context_provider: DecisionContextProvider,
        supervisor: TaskSupervisor,
        metrics: Metrics,
    ) -> None:
        self._incident_service = incident_service
        self._context_provider = context_provider
        self._supervisor = supervisor
        self._metrics = metrics
        self.served_queues: set[str] = set()
        self._workers: dict[str, OutboxWorker] = {}

    def start_worker(self, queue: QueueOptions, handler: ActionHandler) -> None:
        worker = self._workers[queue.name] = OutboxWorker(
            queue, handler, self._incident_service, self._context_provider, self._supervisor, self._metrics
        )
        worker.start()
        self.served_queues |= {queue.name, *queue.previous_names}

    def retire_worker(self, queue_name: str) -> asyncio.Task[None]:
        """Stop a worker whose queue another one takes over. The returned task ends with its last attempt."""
        return self._workers.pop(queue_name).retire()
