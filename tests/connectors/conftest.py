import asyncio
import json
from contextlib import suppress

import pytest

from burnwarden.config.load import load_settings
from burnwarden.connectors.kubernetes.backend import KubernetesBackend
from burnwarden.connectors.slurm.backend import SlurmBackend
from tests.support.waiting import async_wait_until


@pytest.fixture
async def connect_backend(tmp_path):
    """`await connect_backend(slurm=BLOCK)` is a running backend, whose `changes` lists what it reported."""
    started = []

    async def start_backend(*, synced=True, **config):
        (file := tmp_path / "burnwarden.yaml").write_text(json.dumps(config))
        settings = load_settings(file, {})
        backend = SlurmBackend(settings.slurm) if settings.slurm else KubernetesBackend(settings.kubernetes)
        backend.changes, backend.history = [], []

        def on_change(name):
            backend.changes.append(name)
            backend.history.append(backend.fleet.nodes.get(name))

        backend.task = asyncio.create_task(backend.run(on_change))
        started.append(backend)
        if synced:
            await async_wait_until(lambda: backend.fleet.synced, 20, description="the first listing")
        return backend

    yield start_backend
    for backend in started:
        backend.task.cancel()
        with suppress(asyncio.CancelledError):
            await backend.task
        await backend.close()
