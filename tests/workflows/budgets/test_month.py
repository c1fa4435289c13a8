"""Four weeks of traffic, a freeze and a thaw, on real Prometheus, PostgreSQL and kube-apiserver."""

import time
from datetime import datetime

import pytest

from burnwarden.domain.units import DAY, HOUR
from tests.support.prometheus import Prometheus
from tests.support.waiting import wait_until
from tests.workflows.budgets.cluster import CONFIG_MAP, install_policy, is_change_denied, set_image
from tests.workflows.budgets.harness import compute_increase, generate_uneven_traffic, render_openmetrics

SLO = """
apiVersion: openslo/v1
kind: SLO
metadata:
  name: launches
  annotations: {burnwarden/scope: platform, burnwarden/consequence: freeze}
spec:
  service: launcher
  budgetingMethod: Occurrences
  timeWindow: [{duration: 28d, isRolling: true}]
  objectives: [{target: 0.99}]
  indicator:
    metadata: {name: launches}
    spec:
      ratioMetric:
        counter: true
        good:
          metricSource: {type: Prometheus, spec: {query: 'sum(launches_total{outcome="ok"})'}}
        total:
          metricSource: {type: Prometheus, spec: {query: sum(launches_total)}}
"""


def parse_timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def test_a_month_of_traffic_then_a_freeze_an_exception_and_a_thaw(
    start, serve, scrape_target, kubernetes, postgres_url, jira, tmp_path
):
    def set_counters(ok, failed):
        scrape_target.text = (
            f'launches_total{{outcome="ok"}} {ok}\nlaunches_total{{outcome="failed"}} {failed}'
        )

    def wait_for_state(state):
        wait_until(
            lambda: service.get("policy/platform")["state"] == state, description=f"the scope to be {state}"
        )

    def may_deploy():
        return service.run_cli("may-deploy", "platform", role="read", check=False)

    now = time.time()
    gap = (now - 11 * DAY, now - 11 * DAY + 9 * HOUR)
    traffic = generate_uneven_traffic(int(now - 29 * DAY), now - 60, gap)
    for outcome in ("ok", "failed"):  # one pod is scraped again an interval after the other
        traffic["b", outcome] = [item for item in traffic["b", outcome] if not 0 <= item[0] - gap[1] < 300]
    history = {
        f'launches_total{{pod="{pod}",outcome="{kind}"}}': samples for (pod, kind), samples in traffic.items()
    }
    set_counters(0, 0)
    prometheus = start(
        Prometheus(history=render_openmetrics(history), targets={"launcher": scrape_target.url})
    )
    install_policy(kubernetes)
    (tmp_path / "launches.yaml").write_text(SLO)
    service = serve(
        database_url=postgres_url,
        prometheus={"url": prometheus.url},
        kubernetes=kubernetes.config,
        destinations=[jira.build_config()],
        slos={"bundled": False, "dir": tmp_path},
        budgets={"sync_every": "1s", "delay": "1s"},
    )

    wait_for_state("ok")
    budget = service.get("budgets/launches")
    window = (parse_timestamp(budget["window_start"]) // 300 * 300, parse_timestamp(budget["window_end"]))
    for field, outcome in (("good", "ok"), ("bad", "failed")):
        assert budget[field] == sum(compute_increase(traffic[pod, outcome], *window) for pod in "ab") > 1000
    [reported] = budget["gaps"]
    assert (parse_timestamp(reported["start"]), parse_timestamp(reported["end"])) == pytest.approx(
        gap, abs=600
    )
    assert budget["coverage"] == pytest.approx(1 - 9 * HOUR / (28 * DAY), abs=0.001)
    assert may_deploy().returncode == 0
    assert set_image(kubernetes, "app:2").returncode == 0

    wait_until(lambda: prometheus.query('launches_total{job="launcher"}'), description="the first scrape")
    set_counters(0, 10_000)
    wait_for_state("frozen")
    rejection = may_deploy()
    assert (rejection.returncode, "SLO launches" in rejection.stdout) == (1, True)
    wait_until(lambda: is_change_denied(kubernetes))
    assert "of its budget is spent" in set_image(kubernetes, "app:3").stderr
    wait_until(lambda: len(jira.open_tickets) == 2)

    granted = service.run_cli("exception", "platform", "--reason", "the fix")
    assert may_deploy().returncode == 0
    wait_until(lambda: set_image(kubernetes, "app:3").returncode == 0)
    service.run_cli("exception", "--revoke", granted.stdout.split()[1])
    wait_until(lambda: is_change_denied(kubernetes))

    prometheus.stop()
    wait_until(lambda: service.get("budgets/launches")["problem"])
    rejection = may_deploy()
    assert (rejection.returncode, "its newest data is" in rejection.stdout) == (1, True)
    age = service.get("policy/platform")["data_age_seconds"]
    wait_until(lambda: service.get("policy/platform")["data_age_seconds"] > age)
    assert is_change_denied(kubernetes)

    set_counters(5_000_000, 10_000)
    prometheus.start()
    wait_for_state("ok")
    wait_until(lambda: not is_change_denied(kubernetes))
    assert not kubernetes.get(CONFIG_MAP).get("data")
    wait_until(lambda: not jira.open_tickets)
    assert len(jira.tickets) == 2

    assert "No data" in service.run_cli("budget", "launches").stdout
    days = service.run_cli("budget", "history", "launches").stdout.splitlines()
    assert len(days) > 28
    assert (
        'burnwarden_budget_remaining_ratio{scope="platform",slo="launches"} 0.'
        in service.http.get("/metrics").text
    )
