"""Timers and leases after the system clock is stepped."""

import time
from types import SimpleNamespace

import pytest

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.clock_steps import clamp_timer_starts, exclude_step_from_soak
from burnwarden.domain.incidents.model import Action
from burnwarden.domain.units import DAY, HOUR
from burnwarden.store import outbox
from burnwarden.workflows.system.clock_monitor import ClockMonitor
from tests.domain.incidents.harness import THERMAL, Cluster
from tests.workflows.system.test_reload import RUNBOOK


@pytest.fixture
def clock(monkeypatch):
    clock, get_real_time = SimpleNamespace(offset=0), time.time
    monkeypatch.setattr(time, "time", lambda: get_real_time() + clock.offset)
    return clock


async def step_clock_back(service, clock, *, is_running=True):
    """Two replicas detect the same step, or start after it."""
    clock.offset -= 0 if is_running else HOUR
    monitors = [
        ClockMonitor(service.db, service.incident_service, service.context_provider, service.scheduler)
        for _ in range(2)
    ]
    clock.offset -= HOUR if is_running else 0
    for monitor in monitors:
        await monitor.check_clock()


@pytest.mark.parametrize("is_running", [True, False])
async def test_delayed_step_runs_after_its_own_delay(service, runbook_directory, clock, is_running):
    async def list_completed_steps(elapsed_seconds):
        clock.offset += elapsed_seconds
        await service.timers.fire_due_timers()
        (incident,) = await anext(service.incident_service.iter_live_incidents("alert"))
        return incident.steps

    (runbook_directory / "example.md").write_text(RUNBOOK.format(delay="10m"))
    await service.reloader.reload_on_request()
    alert = Alert(fingerprint="1", labels={"alertname": "Example"}, starts_at=time.time())
    await service.intake.ingest_alerts([alert])
    await step_clock_back(service, clock, is_running=is_running)
    assert not await list_completed_steps(500)
    assert await list_completed_steps(101)


async def test_lease_expires_after_its_own_duration(service, clock):
    async def claim_actions(elapsed_seconds):
        clock.offset += elapsed_seconds
        return await db.write(lambda connection: outbox.claim_actions(connection, queue, time.time(), 30, 1))

    db, actions = service.db, [(1, Action(kind="drain", reason="test"))]
    (queue,) = await db.write(lambda connection: outbox.enqueue_actions(connection, actions, time.time()))
    assert await claim_actions(0)
    await step_clock_back(service, clock)
    assert not await claim_actions(10)
    assert await claim_actions(21)


@pytest.mark.parametrize("step_seconds", [-DAY, -45, 80])
def test_a_soak_keeps_its_progress_and_is_never_cut_short(step_seconds):
    cluster = Cluster()
    cluster.resolve(cluster.fire_alerts(THERMAL, "gpu-1"))
    cluster.wait(300)
    incident, now = cluster.get_incident("gpu-1"), cluster.context.now + step_seconds
    if step_seconds < 0:
        clamp_timer_starts(incident, now)
        clamp_timer_starts(incident, now)  # by another replica
    else:
        exclude_step_from_soak(incident, step_seconds, now)
    verification = incident.cordon.verification
    assert verification.checked_at <= now
    assert 300 - cluster.context.policy.releases.check_every <= now - verification.healthy_since <= 300
