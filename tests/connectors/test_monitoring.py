"""The Prometheus and Alertmanager clients, against the real servers."""

import math
import time

import pytest

from burnwarden.config.monitoring import Access, PrometheusSettings
from burnwarden.connectors.alertmanager import Alertmanager
from burnwarden.connectors.errors import PermanentError, TemporaryError
from burnwarden.connectors.prometheus import Prometheus
from tests.support import alertmanager, prometheus
from tests.support.processes import free_port
from tests.support.waiting import async_wait_until
from tests.support.webhooks import build_alert, compute_fingerprint

PAST = int(time.time()) - 86400
HISTORY = "".join(f'heat{{node="gpu-é"}} {70 + step} {PAST + 60 * step}\n' for step in range(3))
RULES = {"groups": [{"name": "gpu", "rules": [{"alert": "Hot", "expr": "temperature > 80", "for": "1s"}]}]}


@pytest.fixture(scope="module")
def peer(start_shared):
    return start_shared(alertmanager.Alertmanager())


@pytest.fixture(scope="module")
def server(start_shared, peer):
    target = start_shared(prometheus.ScrapeTarget('temperature{node="gpu-1"} 91'))
    return start_shared(
        prometheus.Prometheus(
            targets={"dcgm": target.url}, rules=RULES, alertmanagers=[peer.url], history=HISTORY
        )
    )


@pytest.fixture
async def metrics(server):
    client = Prometheus(PrometheusSettings(url=server.url + "/"))
    yield client
    await client.close()


@pytest.fixture
async def alerts(peer):
    client = Alertmanager(peer.url, Access())
    yield client
    await client.close()


async def test_each_kind_of_result_is_a_list_of_series(metrics):
    [instant] = await metrics.query("heat", at=PAST + 70)
    assert (instant.labels, instant.value) == ({"__name__": "heat", "node": "gpu-é"}, 71)
    [raw] = await metrics.query("heat[10m]", at=PAST + 200)
    assert raw.samples == [(PAST, 70), (PAST + 60, 71), (PAST + 120, 72)]
    [stepped] = await metrics.query_range("heat", PAST, PAST + 120, 120)
    assert stepped.samples == [(PAST, 70), (PAST + 120, 72)]
    assert await metrics.query("no_such_series") == []
    assert (await metrics.query("1 / 0"))[0].value == math.inf
    assert math.isnan((await metrics.query("vector(0) / 0"))[0].value)


@pytest.mark.parametrize(("expr", "cause"), [("sum(", "parse error"), ('"text"', "not numbers")])
async def test_invalid_query_raises_permanent_error_with_cause(metrics, expr, cause):
    with pytest.raises(PermanentError, match=cause):
        await metrics.query(expr)


async def test_prometheus_client_reads_alerts_rules_targets_and_configuration(metrics, peer):
    async def list_firing_alerts():
        return [alert for alert in await metrics.list_alerts() if alert.state == "firing"]

    [hot] = await async_wait_until(list_firing_alerts)
    assert hot.labels["node"] == "gpu-1"
    assert PAST < hot.active_at <= time.time()
    [rule] = await metrics.list_rules()
    assert (rule.name, rule.type, rule.group, rule.duration, rule.interval) == (
        "Hot",
        "alerting",
        "gpu",
        1,
        1,
    )
    assert [(target.scrape_pool, target.health) for target in await metrics.list_targets()] == [
        ("dcgm", "up")
    ]
    assert await async_wait_until(metrics.list_alertmanagers) == [peer.url]
    assert await metrics.get_retention() == 3650 * 86400
    assert (await metrics.get_flags())["web.enable-lifecycle"] == "true"
    assert "job_name: dcgm" in await metrics.get_config()


async def test_a_silenced_alert_is_still_listed(alerts, peer):
    peer.post(
        build_alert("Xid", node="gpu-2", starts_at=PAST, annotations={"a": "b"}),
        build_alert("Xid", node="gpu-3"),
    )
    silence = peer.add_silence(node="gpu-2")
    peer.delete_silence(peer.add_silence(node="gpu-3"))

    [listed] = await alerts.list_alerts(['alertname="Xid"', 'node="gpu-2"'])
    assert listed.fingerprint == compute_fingerprint(listed.labels)
    assert (listed.starts_at, listed.annotations, listed.receivers) == (PAST, {"a": "b"}, ["burnwarden"])
    assert (listed.suppressed, listed.silenced_by) == (True, [silence])
    assert [alert.suppressed for alert in await alerts.list_alerts() if alert.labels["node"] == "gpu-3"] == [
        False
    ]
    assert [(silence.id, silence.matchers[0].value) for silence in await alerts.list_silences()] == [
        (silence, "gpu-2")
    ]


async def test_alertmanager_client_reads_status(alerts):
    status = await alerts.get_status()
    assert status.ready
    assert PAST < status.started_at <= time.time()
    assert "receiver: burnwarden" in status.config


async def test_unreachable_server_raises_temporary_error():
    client = Alertmanager(f"http://127.0.0.1:{free_port()}", Access())
    with pytest.raises(TemporaryError, match="cannot be reached: connection refused") as failure:
        await client.list_alerts()
    assert not failure.value.unknown
    await client.close()
