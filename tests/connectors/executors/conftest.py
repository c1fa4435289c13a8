import json

import pytest

from burnwarden.config.load import load_settings
from burnwarden.connectors.executors import create_executor


@pytest.fixture
async def load_executor(tmp_path):
    """`load_executor(TASK, backend, slurm=BLOCK)` is the executor of a task, read as the service reads it."""
    executors = []

    def load_one_executor(task, backend=None, **config):
        (file := tmp_path / "tasks.yaml").write_text(json.dumps(config | {"tasks": [task]}))
        executors.append(create_executor(load_settings(file, {}).tasks[0], backend))
        return executors[-1]

    yield load_one_executor
    for executor in executors:
        await executor.close()
