"""Fills a database with a year of data: a sample through the real service, then SQL copies of it."""

import json
import time

from benchmarks.harness import build_ordinary_alert, build_thermal_alert
from benchmarks.load import post_all
from tests.support.service import build_auth_header
from tests.support.waiting import wait_until
from tests.support.webhooks import as_resolved, build_webhook, to_rfc3339

_SAMPLE_SIZE = 10_000
_YEAR_SECONDS = 365 * 86400
_EMPTY_QUERY = "sum(rate(absent_total[{{.window}}]))"


def build_slo_file(count):
    """Sloth SLOs whose queries have a value at any time, so that each ledger fills its whole window."""
    slos = [
        {
            "name": f"slo-{index}",
            "objective": 99.9,
            "sli": {"raw": {"error_ratio_query": f"{_EMPTY_QUERY} or vector({index / 1e6:f})"}},
            "alerting": {"name": f"Burn{index}"},
        }
        for index in range(count)
    ]
    return json.dumps({"version": "prometheus/v1", "service": "bench", "slos": slos})


def populate_database(harness, service, nodes, alerts):
    """Create `alerts` incidents, 5% of them open, plus six incidents and fifty jobs per node."""

    def run_sql(statement):
        return harness.postgres.run_sql(statement, service.config["database_url"])

    def send_alerts(batch):
        bodies = [build_webhook(*batch[offset : offset + 100]) for offset in range(0, len(batch), 100)]
        post_all(service.webhook_url, bodies, build_auth_header("webhook"))

    sample = [build_ordinary_alert(index) for index in range(_SAMPLE_SIZE)]
    send_alerts(sample)
    send_alerts([as_resolved(alert) for alert in sample[_SAMPLE_SIZE // 20 :]])
    hot = nodes[:: len(nodes) // 40]
    send_alerts([build_thermal_alert(node, gpu) for node in hot for gpu in range(8)])
    wait_until(lambda: harness.count(service, "incidents WHERE phase = 'out'") == len(hot), 300)
    for node in hot[:20]:
        service.request("POST", f"/api/v1/nodes/{node}/release", json={"reason": "benchmark"})
    send_alerts([as_resolved(build_thermal_alert(node, gpu)) for node in hot[:20] for gpu in range(8)])
    wait_until(lambda: harness.count(service, "incidents WHERE kind = 'node' AND NOT live") == 20)
    now = time.time()
    jobs = [
        {
            "job": f"job-{n}",
            "state": "failed" if n % 9 else "succeeded",
            "nodes": nodes[n : n + 4],
            "gpus": 32,
        }
        | {"started_at": to_rfc3339(now - 9000), "ended_at": to_rfc3339(now - 3600)}
        for n in range(100)
    ]
    post_all(f"{service.url}/api/v1/jobs", jobs, build_auth_header("jobs"))
    wait_until(
        lambda: not harness.count(service, "actions WHERE finished_at IS NULL AND lane LIKE 'to/%'"), 300
    )
    wait_until(lambda: not harness.count(service, "job_runs WHERE settle_at IS NOT NULL"), 300)
    service.stop()

    def copy_rows(table, where, times, **changed):
        names = run_sql(
            f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"
        ).split()
        back = f"n * {_YEAR_SECONDS / (times + 1)}"
        values = {
            name: f"{name} - {back}" if name.endswith("_at") else f'"{name}"' for name in names
        } | changed
        values = {f'"{name}"': value for name, value in values.items() if value}
        run_sql(
            f"INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())}"
            f" FROM generate_series({times}, 1, -1) n, (SELECT * FROM {table} WHERE {where}) sample"
        )

    step, copies = _SAMPLE_SIZE * 2, alerts // _SAMPLE_SIZE - 1
    moved = {"id": "", "incident_id": f"incident_id + n * {step}"}
    ordinary_ids = "incident_id IN (SELECT id FROM incidents WHERE kind = 'alert')"
    copy_rows("actions", ordinary_ids, copies, **moved, folded_into="")
    copy_rows("timeline", ordinary_ids, copies, **moved)
    # Within the default retention, which would otherwise delete most of them.
    times = {name: f"{name} - n * {80 * 86400 / (copies + 1)}" for name in ("opened_at", "closed_at")}
    copy_rows(
        "incidents",
        "kind = 'alert'",
        copies,
        id=f"id + n * {step}",
        latest_of="latest_of || '-' || n",
        **times,
    )
    faulty = len(nodes) * 6 // 20
    ended_ids = run_sql("SELECT string_agg(id::text, ',') FROM incidents WHERE kind = 'node' AND NOT live")
    ended_filter = f"incident_id IN ({ended_ids})"

    def shift_id(column):
        return f"{column} + (n + {copies}) * {step}"

    def build_node_expression(column):
        return f"'gpu-' || lpad(((n * 20 + {column}) % {len(nodes)})::text, 4, '0')"

    def shift_timestamp(column):
        return {column: f"{column} + 7200 - n * {_YEAR_SECONDS / (faulty + 1)}"}

    id_columns = {"id": shift_id("id"), "subject": build_node_expression("id"), "latest_of": ""}
    copy_rows("incidents", f"id IN ({ended_ids})", faulty, **id_columns, **shift_timestamp("closed_at"))
    moved = {"incident_id": shift_id("incident_id")}
    for table in ("faults", "outages"):
        copy_rows(
            table,
            ended_filter,
            faulty,
            **moved,
            node=build_node_expression("incident_id"),
            **shift_timestamp("ended_at"),
        )
    copy_rows("timeline", ended_filter, faulty, **moved, id="")
    copy_rows(
        "actions", f"{ended_filter} AND finished_at IS NOT NULL", faulty, **moved, id="", folded_into=""
    )
    for table, overrides in (("job_runs", {"job": "job || '-' || n", "settle_at": ""}), ("job_states", {})):
        copy_rows(table, "true", len(nodes) // 2, id="id + n * 1000", **overrides)
    run_sql(f"UPDATE inventory SET first_seen_at = first_seen_at - {_YEAR_SECONDS}")
    run_sql("SELECT setval('incidents_id_seq', 1e9::bigint), setval('job_runs_id_seq', 1e9::bigint)")
    run_sql("VACUUM ANALYZE")
    service.start()
