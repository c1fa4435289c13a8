"""Alerts committed per second, compared with Alerta."""

import statistics

from benchmarks.alerta import Alerta
from benchmarks.harness import build_ordinary_alert, build_thermal_alert
from benchmarks.load import NUMBER, post_all, print_result, run_wrk
from tests.support.service import build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import build_webhook


def build_new_alerts(size):
    return build_webhook(*(build_ordinary_alert(f"{NUMBER}{index:03}") for index in range(size)))


def post_webhooks(harness, service, body):
    answered, rate = run_wrk(
        service.webhook_url, harness.seconds, headers=build_auth_header("webhook"), body=body
    )
    return answered * len(body["alerts"]), rate * len(body["alerts"])


def _measure_burnwarden(harness, size):
    with harness.run_service() as service:
        answered, rate = post_webhooks(harness, service, build_new_alerts(size))
        assert harness.count(service, "incidents") >= answered
        assert harness.count(service, "actions WHERE kind = 'page' AND state <> 'skipped'") >= answered
    return rate


def _measure_alerta(harness, size):
    with harness.postgres.create_temporary_database() as database, Alerta(database) as alerta:
        answered, rate = run_wrk(
            f"{alerta.url}/webhooks/prometheus", harness.seconds, body=build_new_alerts(size)
        )
        assert int(harness.postgres.run_sql("SELECT count(*) FROM alerts", database)) >= answered * size
    return rate * size


def measure_intake(harness):
    for size in (1, 100):
        rounds = [
            (_measure_burnwarden(harness, size), _measure_alerta(harness, size))
            for _ in range(harness.rounds)
        ]
        service_rate, alerta_rate = map(statistics.median, zip(*rounds, strict=True))
        print_result(
            f"New alerts, {size} a webhook",
            f"{service_rate:,.0f}/s; Alerta {alerta_rate:,.0f}/s; {service_rate / alerta_rate:.1f} times",
        )


def _measure_single_delivery(harness, alerts, size, incidents):
    bodies = [build_webhook(*alerts[offset : offset + size]) for offset in range(0, len(alerts), size)]
    with harness.run_service() as service:
        service.request("POST", "/api/v1/pause", json={"reason": "the benchmark measures intake alone"})
        seconds = post_all(service.webhook_url, bodies, build_auth_header("webhook"))
        assert harness.count(service, "incidents WHERE kind IN ('node', 'alert')") == incidents
    return len(alerts) / seconds


def measure_faults(harness):
    """A node fails only once, so the baseline sends the same number of other alerts once each."""
    nodes = harness.kubernetes.names
    hot = [build_thermal_alert(node, gpu) for node in nodes for gpu in range(8)]
    others = [build_ordinary_alert(index) for index in range(len(hot))]
    for size in (8, 96):
        rounds = [
            (
                _measure_single_delivery(harness, hot, size, len(nodes)),
                _measure_single_delivery(harness, others, size, len(others)),
            )
            for _ in range(harness.rounds)
        ]
        service_rate, new = map(statistics.median, zip(*rounds, strict=True))
        print_result(
            f"Thermal alerts, eight a node, {size} a webhook",
            f"{service_rate:,.0f}/s; new alerts {new:,.0f}/s",
        )


def measure_repeats(harness):
    with harness.run_service() as service:
        for size in (1, 100):
            body = build_webhook(*(build_ordinary_alert(f"{size}-{index}") for index in range(size)))
            service.send(*body["alerts"])
            wait_until(lambda: not harness.count(service, "actions WHERE finished_at IS NULL"))
            rows = [harness.count(service, table) for table in ("incidents", "actions", "timeline")]
            _, rate = post_webhooks(harness, service, body)
            added = sum(
                harness.count(service, table) for table in ("incidents", "actions", "timeline")
            ) - sum(rows)
            print_result(f"Re-sends, {size} a webhook", f"{rate:,.0f}/s; {added} rows added")


def measure_sqlite(harness):
    for size in (1, 100):
        with harness.run_service(database_url=None) as service:
            print_result(
                f"New alerts on SQLite, {size} a webhook",
                f"{post_webhooks(harness, service, build_new_alerts(size))[1]:,.0f}/s",
            )
