"""The handler cleans up after a reload of the task settings, and after a failed start."""

from collections import defaultdict
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock

import pytest

from burnwarden.domain.incidents import events
from burnwarden.store import tasks
from burnwarden.workflows.outbox.handler import ClaimedAction
from burnwarden.workflows.repairs.task_handler import TaskHandler
from tests.domain.repairs.harness import GSP_TIMEOUT, NODE, RepairCluster


@pytest.fixture
def executors():
    return {"gpu-reset": AsyncMock()}


@pytest.fixture
def handler(executors, monkeypatch):
    monkeypatch.setattr(tasks, "load_task_ids", AsyncMock(return_value=defaultdict(int)))
    return TaskHandler(
        db=MagicMock(),
        backend=MagicMock(),
        get_executor=lambda name, _: executors[name],
        incident_service=MagicMock(),
        context_provider=MagicMock(),
        supervisor=MagicMock(),
    )


def claim_reset_action(cluster):
    cluster.fire_alerts(GSP_TIMEOUT, NODE)
    (action,) = cluster.list_actions("repair", topic=str(cluster.get_run().number))
    return ClaimedAction(SimpleNamespace(action=action), cluster.get_incident(NODE), None, paused=False)


@pytest.mark.parametrize("change", ["removed", "changed"])
async def test_the_original_executor_stops_a_task_after_a_reload(change, handler, executors):
    cluster = RepairCluster(tasks=("gpu-reset",), executor="kubernetes_job")
    claimed, original_executor = claim_reset_action(cluster), executors["gpu-reset"]
    assert (await handler.execute_action(claimed)).state == "pending"

    executors["gpu-reset"] = None if change == "removed" else AsyncMock()
    cluster.send_command(NODE, events.ReleaseCommand)
    result = await handler.execute_action(claimed)

    original_executor.clean_up_task.assert_awaited_once()
    assert result.events == [events.TaskStopped(cluster.get_run().number)]


async def test_a_job_that_is_cancelled_after_a_failed_start_is_cleaned_up(handler, executors):
    cluster = RepairCluster(tasks=("gpu-reset",), executor="kubernetes_job")
    cluster.tasks.execute_action = lambda incident, action: None
    claimed, number = claim_reset_action(cluster), cluster.get_run().number
    cluster.send_to_incident(claimed.incident, events.TaskStartAttempted(number, "hash", "first"))
    cluster.send_to_incident(claimed.incident, events.TaskNotStarted(number, "hash", "HTTP 429"))
    cluster.send_command(NODE, events.ReleaseCommand)

    assert (await handler.execute_action(claimed)).state == "skipped"
    executors["gpu-reset"].clean_up_task.assert_awaited_once()
