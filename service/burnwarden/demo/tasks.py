"""Simulated tasks. A reboot changes the node's boot ID and ends its faults that a reboot cures."""

import asyncio
import time
from collections.abc import Callable

from burnwarden.config.tasks import JobTaskSettings
from burnwarden.demo import fleet
from burnwarden.demo.cluster import SimulatedCluster
from burnwarden.domain.repairs.tasks import (
    COLLECT_LOGS,
    GPU_RESET,
    LOAD_TEST,
    REBOOT,
    TaskOutcome,
    TaskRequest,
    TaskResult,
)

_SECONDS_BY_TASK = {COLLECT_LOGS: 2, GPU_RESET: 4, REBOOT: 8, LOAD_TEST: 5}
_CURED_FAULTS_BY_TASK = {GPU_RESET: (fleet.STUCK,), REBOOT: (fleet.STUCK, fleet.OFF_THE_BUS)}
_UNUSED_POD = {
    "spec": {"containers": [{"name": "task", "image": "simulated.invalid/task", "command": ["true"]}]}
}
SETTINGS = tuple(
    JobTaskSettings(name=name, namespace="simulated", pod=_UNUSED_POD) for name in _SECONDS_BY_TASK
)


class SimulatedExecutor:
    def __init__(
        self, cluster: SimulatedCluster, print_event: Callable[[str, str], None], speed: float
    ) -> None:
        self._cluster, self._print_event, self._speed = cluster, print_event, speed
        self._started_ids: set[str] = set()

    async def start_task(self, request: TaskRequest) -> None:
        self._started_ids.add(request.id)
        self._print_event("task", f"{request.task} starts on {request.node}")
        if request.task == REBOOT:
            self._cluster.shut_down_node(request.node)

    async def is_task_started(self, request: TaskRequest) -> bool:
        return request.id in self._started_ids

    async def wait_for_result(self, request: TaskRequest) -> TaskResult:
        await asyncio.sleep(_SECONDS_BY_TASK[request.task] / self._speed)
        for fault in self._cluster.faults:
            is_cured = fault.fault_type in _CURED_FAULTS_BY_TASK.get(request.task, ())
            if fault.node == request.node and fault.ends_at is None and is_cured:
                fault.ends_at = time.time()
        if request.task == REBOOT:
            self._cluster.boot_node(request.node, boot_id=f"boot-{request.id}")
        if request.task == LOAD_TEST and request.node in self._cluster.list_faulty_nodes():
            return TaskResult(TaskOutcome.FAILED, "the simulated node still has a fault")
        return TaskResult(TaskOutcome.SUCCEEDED, "simulated")

    async def clean_up_task(self, request: TaskRequest) -> None:
        self._started_ids.discard(request.id)

    async def close(self) -> None:
        """There is no connection."""
