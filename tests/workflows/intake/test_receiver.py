"""Intake backpressure when the database is slow."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest

from burnwarden.app import Service
from burnwarden.config.settings import Settings
from burnwarden.connectors.factory import Connectors
from burnwarden.domain.errors import UnavailableError
from burnwarden.workflows.intake import receiver
from tests.support.webhooks import as_resolved, build_alert, build_webhook


@pytest.fixture
async def service(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver, "_CAPACITY_BYTES", (500_000,) * 3)
    service = Service(Settings(state_dir=tmp_path), Connectors())
    await service.db.migrate()
    yield service
    await service.stop()


@asynccontextmanager
async def stall_database(service):
    has_started, can_continue = asyncio.Event(), asyncio.Event()

    async def block_writer(_):
        has_started.set()
        await can_continue.wait()

    stalling = asyncio.create_task(service.db.write(block_writer))
    await has_started.wait()
    try:
        yield
    finally:
        can_continue.set()
        await stalling


def send_alerts(service, name, count):
    body = json.dumps(build_webhook(*(build_alert(name, n=n) for n in range(count)))).encode()
    return asyncio.create_task(service.intake.receive_webhook(body))


async def list_stored_incidents(service):
    return [
        incident async for page in service.incident_service.iter_live_incidents("alert") for incident in page
    ]


async def test_full_backlog_rejects_large_webhook_and_accepts_small_one(service):
    async with stall_database(service):
        waiting = send_alerts(service, "Early", 1000)
        with pytest.raises(UnavailableError, match="waiting to be committed"):
            await send_alerts(service, "Late", 1000)
        small = send_alerts(service, "Small", 8)

    assert (await waiting, await small, await send_alerts(service, "Late", 1000)) == (1000, 8, 1000)
    assert len(await list_stored_incidents(service)) == 2008


async def test_backlog_counts_alerts_until_commit_even_after_request_timeout(service, monkeypatch):
    async with stall_database(service):
        with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="in time"):
            patch.setattr(receiver, "_COMMIT_TIMEOUT_SECONDS", 0)
            await send_alerts(service, "Early", 1000)
        with pytest.raises(UnavailableError, match="waiting to be committed"):
            await send_alerts(service, "Late", 1000)

    await send_alerts(service, "Small", 1)
    assert await send_alerts(service, "Late", 1000) == 1000
    assert len(await list_stored_incidents(service)) == 2001


async def test_cancelled_webhook_releases_its_backlog(service):
    cancelled = send_alerts(service, "Early", 2000)
    await asyncio.sleep(0)
    cancelled.cancel()
    assert await send_alerts(service, "Late", 1000) == 1000
    assert len(await list_stored_incidents(service)) == 1000


async def test_packed_alerts_are_stored_unchanged(service, monkeypatch):
    monkeypatch.setattr(receiver, "_MAX_DECODED_BYTES", 0)
    starts_at = int(time.time()) - 60.5
    sent = build_alert("Packed", annotations={"summary": "é😀"}, starts_at=starts_at)
    await service.intake.receive_webhook(json.dumps(build_webhook(sent)).encode())
    (record,) = (await list_stored_incidents(service))[0].alerts.values()
    assert (record.labels, record.annotations) == (sent["labels"], sent["annotations"])
    assert record.starts_at == starts_at


@pytest.mark.parametrize(("padding", "fit"), [(0, 2000), (16_000, 249)])
async def test_full_incident_rejects_only_further_alerts_of_same_name(service, padding, fit):
    async def receive_alerts(*alerts):
        return await service.intake.receive_webhook(json.dumps(build_webhook(*alerts)).encode())

    async def get_node_incident():
        return await anext(
            i async for page in service.incident_service.iter_live_incidents("node") for i in page
        )

    annotations = {"text": "x" * padding}
    many_alerts = [
        build_alert("KubeNodeNotReady", node="gpu-1", n=n, annotations=annotations) for n in range(fit + 3)
    ]
    fault = build_alert("GpuThermalHeadroomCritical", node="gpu-1")
    with pytest.raises(UnavailableError, match="3 alerts were rejected"):
        await receive_alerts(*many_alerts, fault, build_alert("Elsewhere"))
    incident = await get_node_incident()
    assert len(incident.alerts) == fit + 1 and fault["fingerprint"] in incident.alerts
    assert "crowded" in incident.escalations and len(await list_stored_incidents(service)) == 1

    await receive_alerts(*map(as_resolved, many_alerts[:4]), *many_alerts[4:])
    assert {alert["fingerprint"] for alert in many_alerts[4:]} <= (await get_node_incident()).alerts.keys()
