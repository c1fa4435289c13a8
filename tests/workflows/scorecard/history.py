"""Inserts rows of history for the reporting tests."""

from burnwarden.store.task_tables import tasks


async def add_task(harness, incident_id, task, started_at, **overrides):
    row = {"incident_id": incident_id, "number": 1, "node": "gpu-0", "task": task, "origin": "fault"}
    row |= {"stage": "repair", "state": "finished", "outcome": "failed", "ready": False, "blocked_reason": ""}
    row |= {
        "requested_at": started_at,
        "started_at": started_at,
        "finished_at": started_at + 60,
        "run": b"{}",
    }
    await harness.db.write(lambda connection: connection.execute(tasks.insert().values(row | overrides)))
