"""Counts from real Prometheus and VictoriaMetrics servers, against the differences of their samples."""

import random

import pytest

from burnwarden.config.monitoring import PrometheusSettings
from burnwarden.connectors.prometheus import Prometheus as Client
from burnwarden.domain.budgets.ledger import Grid
from burnwarden.domain.policy import ClusterName
from burnwarden.domain.units import HOUR
from burnwarden.slo.model import Count, Events, Sampled
from burnwarden.workflows.budgets.sources import PrometheusSource
from tests.slo.promtool import SLOS
from tests.support.prometheus import Prometheus
from tests.support.victoria_metrics import VictoriaMetrics
from tests.workflows.budgets.harness import T0, build_count, build_slo, compute_increase, render_openmetrics

END = T0 + 12 * HOUR
GRID = Grid(T0, 300, 144)


def generate_irregular_samples(seed):
    """Crash loops, pauses, late starts, and scrapes that fall on the ends of intervals."""
    rng = random.Random(seed)
    step = rng.choice([2, 15, 30, 60])
    timestamp, value, samples = T0 + rng.choice([-HOUR, 0, 4 * HOUR + 7.123]), rng.randrange(10**6), []
    while timestamp < END - seed % 2 * 3 * HOUR:
        samples.append((timestamp, value))
        value = (0 if rng.random() < 0.02 else value) + rng.choice([0, 0, 1, 5, 400])
        timestamp += step * (rng.randrange(1, 150) if rng.random() < 0.005 else 1)
    return samples


def build_minute_samples(value, start=T0 - HOUR, end=END):
    return [(timestamp, value(n)) for n, timestamp in enumerate(range(int(start), int(end) + 1, 60))]


SPECIAL_LABELS = ("", r',path="/a (b)|c.*"', r',path="é \"\\"')
IRREGULAR_SERIES = {
    f'hostile_total{{n="{seed}"{SPECIAL_LABELS[seed % 3]}}}': generate_irregular_samples(seed)
    for seed in range(12)
}
SERIES = IRREGULAR_SERIES | {
    'requests_total{code="500"}': build_minute_samples(lambda n: n),
    'shared_total{cause="infra",pod="a"}': build_minute_samples(lambda n: n, end=T0 + 8 * HOUR),
    'shared_total{cause="infra",pod="b"}': build_minute_samples(lambda n: n + 180, start=T0 + 2 * HOUR),
    'kueue_admission_wait_time_seconds_count{cluster="here"}': build_minute_samples(lambda n: n),
    'kueue_admission_wait_time_seconds_bucket{cluster="here",le="640"}': build_minute_samples(lambda n: n),
    'kueue_admission_wait_time_seconds_count{cluster="other"}': build_minute_samples(lambda n: n),
    'burnwarden_node_gpus{node="a"}': build_minute_samples(lambda n: 8),
    'burnwarden_node_ready{node="a"}': build_minute_samples(lambda n: 1),
    'burnwarden_node_gpus{node="b",cluster="other"}': build_minute_samples(lambda n: 8),
    'ready{node="a"}': build_minute_samples(lambda n: 1),
    'ready{node="b"}': build_minute_samples(lambda n: int(not 100 <= n < 130)),
}


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def prometheus(request, start_shared):
    if request.param == "prometheus":
        return start_shared(Prometheus(history=render_openmetrics(SERIES)))
    server = start_shared(VictoriaMetrics())
    server.import_samples(SERIES)
    return server


@pytest.fixture
async def count_events(prometheus):
    client = Client(PrometheusSettings(url=prometheus.url))

    async def count_events(objective, grid=GRID, cluster=None):
        counts = await PrometheusSource(client, cluster).count(objective, grid, None)
        return (sum(t.good for t in counts), sum(t.total for t in counts)) if counts else None

    yield count_events
    await client.close()


async def test_counter_increase_is_exact(count_events):
    increases = [compute_increase(samples, T0, END) for samples in IRREGULAR_SERIES.values()]
    for seed, expected in enumerate(increases[:4]):
        assert await count_events(build_slo(part="none_total", total=f'hostile_total{{n="{seed}"}}')) == (
            expected,
            expected,
        )
    assert await count_events(build_slo(part='hostile_total{n="3"}', total="hostile_total")) == (
        sum(increases) - increases[3],
        sum(increases),
    )


async def test_another_cluster_spends_no_bundled_budget(count_events):
    grid, cluster = Grid(T0, 300, 2), ClusterName(value="here")
    counts = {name: await count_events(slo, grid, cluster) for name, slo in SLOS.items()}
    for name in ("node-readiness", "queue-wait"):
        assert counts[name] == (10, 10)
        assert await count_events(SLOS[name], grid) == (10, 20)


async def test_partial_interval_count_is_exact(count_events):
    start = T0 + 5 * HOUR
    expected = sum(compute_increase(samples, start, start + 175) for samples in IRREGULAR_SERIES.values())
    assert (await count_events(build_slo(part="none_total", total="hostile_total"), Grid(start, 175, 1)))[
        1
    ] == expected


async def test_replicas_of_one_total_count_once(count_events):
    sli = Events(build_count("none_total"), "bad", build_count("shared_total", same_by=("cause",)))
    assert await count_events(build_slo(sli=sli)) == (720, 720)


async def test_missing_good_metric_is_no_data_unless_only_its_labels_differ(count_events):
    assert await count_events(
        build_slo(part='requests_total{code="200"}', part_is="good", total="requests_total")
    ) == (
        0,
        720,
    )
    assert (
        await count_events(build_slo(part="misspelt_total", part_is="good", total="requests_total")) is None
    )
    by_label = {"part": '{__name__="misspelt.total"}', "total": '{__name__="requests_total"}'}
    assert await count_events(build_slo(part_is="good", **by_label)) is None
    assert await count_events(build_slo(part="requests_total", total="misspelt_total")) is None


async def test_a_state_is_counted_once_a_minute(count_events):
    assert await count_events(build_slo(sli=Sampled("sum(ready)", "good", "count(ready)"))) == (
        1440 - 30,
        1440,
    )


async def test_other_queries_are_evaluated_unchanged(count_events):
    doubled = Count("2 * sum(rate(requests_total[{{.window}}]))", per_second=True)
    assert await count_events(
        build_slo(sli=Events(build_count("none_total"), "bad", doubled))
    ) == pytest.approx((1440, 1440))
