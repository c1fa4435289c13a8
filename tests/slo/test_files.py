"""SLO files are parsed correctly, or rejected with file, line and cause."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnwarden.config.slos import SloSettings, load_slos
from burnwarden.domain.promql import parse_query
from burnwarden.domain.yaml_document import DocumentError, read_documents
from burnwarden.slo.burn import build_tiers
from burnwarden.slo.catalog import read_catalog
from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.model import Counter, Counters
from burnwarden.slo.promql import extract_metric_names
from burnwarden.slo.timing import Timing
from burnwarden.slo.windows import Calendar, Window
from tests.slo.promtool import (
    SLOS,
    build_gpu_series,
    build_series,
    expect_firing,
    expect_sli,
    expect_value,
    run_rule_tests,
)
from tests.slo.samples import ALL, ALPHA, OPENSLO, SLOTH, SLOTH_RESOURCE, THRESHOLD
from tests.support.mutations import generate_mutations

DAY = 86400


def read_slos(text):
    return read_catalog(read_documents(text, "slo.yaml")).slos


def build_ratio_slo(good, total, counter="true"):
    """The OpenSLO sample with other queries."""
    text = OPENSLO.replace('sum(pulls_total{result="ok"})', f"'{good}'").replace(
        "sum(pulls_total)", f"'{total}'"
    )
    return read_slos(text.replace("counter: true", f"counter: {counter}"))[0]


def test_the_bundled_slos_are_those_of_a_gpu_cluster():
    stated = {name: (slo.target, slo.budget, slo.consequence, slo.scope) for name, slo in SLOS.items()}
    assert stated == {
        "gpu-allocatable": (0.98, "capacity", "page", "cluster"),
        "node-readiness": (0.99, "reliability", "freeze", "cluster"),
        "fabric-health": (0.999, "reliability", "freeze", "cluster"),
        "thermal-headroom": (0.999, "reliability", "page", "cluster"),
        "job-success": (0.99, "reliability", "freeze", "training-platform"),
        "checkpoint-success": (0.999, "reliability", "freeze", "training-platform"),
        "queue-wait": (0.95, "capacity", "ticket", "training-platform"),
        "mfu": (0.95, "efficiency", "ticket", "training-platform"),
        "burnwarden-cordon-fast": (0.99, "reliability", "freeze", "burnwarden"),
        "burnwarden-cordon-late": (0.999, "reliability", "freeze", "burnwarden"),
        "burnwarden-loops": (0.99, "reliability", "page", "burnwarden"),
        "burnwarden-phases": (0.95, "reliability", "ticket", "burnwarden"),
    }
    assert {slo.window for slo in SLOS.values()} == {Window(28 * DAY)}


def test_openslo_with_references():
    (slo,) = read_slos(OPENSLO)
    assert (slo.name, slo.title, slo.target, slo.window) == (
        "image-pulls",
        "Téléchargements",
        0.999,
        Window(28 * DAY),
    )
    assert (slo.owner, slo.scope, slo.consequence) == ("registry", "images", "freeze")
    assert slo.counters == Counters((Counter('pulls_total{result="ok"}'),), (Counter("pulls_total"),))


def test_each_objective_has_its_own_budget():
    high, other = read_slos(THRESHOLD)
    assert [(slo.name, slo.target) for slo in (high, other)] == [
        ("start-high-priority", 0.999),
        ("start-lt-60", 0.95),
    ]
    starts = [build_series("start_seconds", seconds, queue=seconds) for seconds in (5, 30, 60, 61)]
    starts.append(build_series("start_seconds", "NaN NaN NaN", queue="idle"))
    run_rule_tests(
        starts,
        expect_sli(high.name, "2m", 0.25),
        expect_sli(other.name, "2m", 0.5),
        slos=[high, other],
        parts=["slos"],
    )


def test_v1alpha():
    (slo,) = read_slos(ALPHA)
    assert (slo.name, slo.target, slo.window, slo.scope) == ("reads", 0.99, Window(14 * DAY), "store")
    assert [tier.factor for tier in build_tiers(slo, Timing())] == [6.72, 2.8, 1.4, 1]


def test_sloth_file_and_resource_are_equivalent():
    writes, cache = read_slos(SLOTH)
    assert read_slos(SLOTH_RESOURCE) == (writes,)
    assert [tier.factor for tier in build_tiers(writes, Timing())] == [14.4, 6, 3, 1]
    assert (cache.weighted_by_time, cache.consequence, writes.weighted_by_time) == (True, "ticket", False)


def test_sloths_alerts_keep_their_names_labels_and_templates():
    page = {"alertname": "StoreWritesFailing", "severity": "wake", "sloth_severity": "page", "tier": "1"}
    ticket = page | {"severity": "warning", "sloth_severity": "ticket"}
    run_rule_tests(
        [
            build_series("writes_total", "0+90x20", code=200),
            build_series("writes_total", "0+10x20", code=500),
        ],
        expect_sli("store-writes", "10m", 0.9),
        expect_firing("10m", page, ticket),
        expect_value('ALERTS{sloth_service="store",owner="storage",alertstate="firing"}', "10m", 2),
        slos=read_slos(SLOTH),
        parts=["slos"],
    )


def test_a_bare_ratio_alerts_although_it_has_no_events_to_count():
    run_rule_tests(
        [build_series("miss_ratio", 0.3)],
        expect_sli("store-cache", "4m", 0.7),
        expect_firing("4m", "ErrorBudgetBurnSlow"),
        slos=read_slos(SLOTH),
        parts=["slos"],
    )


@pytest.mark.parametrize(
    ("method", "expected"), [("Occurrences", 1090 / 1100), ("RatioTimeslices", 0.95), ("Timeslices", 0.5)]
)
def test_budgeting_methods_weight_busy_and_quiet_slices_differently(method, expected):
    slices = "target: 0.999\n      timeSliceWindow: 10m\n      timeSliceTarget: 0.95"
    (slo,) = read_slos(OPENSLO.replace("Occurrences", method).replace("target: 0.999", slices))
    counts = slo.build_queries(1200)
    run_rule_tests(
        [
            build_series("pulls_total", "0 0 0+125x8 1009+9x9", result="ok"),
            build_series("pulls_total", "0+0x10 1+1x9", result="no"),
        ],
        expect_value(f"({counts.good}) / ({counts.total})", "20m", expected),
        slos=[slo],
        parts=["slos"],
    )


@pytest.mark.parametrize(
    ("good", "total", "counter"),
    [
        ("ok_total", "all_total", "true"),
        ("sum(ok_total)", "sum by (a) (all_total)", ""),
        ("sum(rate(ok_total[5m]))", "sum(rate(all_total[5m]))", "true"),
        ("sum(increase(ok_total[1h]))", "sum(increase(all_total[1h]))", "false"),
        ("sum(rate(ok_total[{{.window}}])) or vector(0)", "sum(increase(all_total[{{.window}}]))", "true"),
        ("sum(rate(all_total[{{.window}}])) - sum(rate(bad_total[{{.window}}]))", "sum(all_total)", "true"),
        ("sum(rate(ok_total[{{.window}}]) > 0)", "sum(rate(all_total[{{.window}}]) > 0)", "true"),
        ("sum(rate(ok_total[2m]) > 0)", "sum(increase(all_total[3m]) > 0)", "true"),
    ],
)
def test_every_counter_expression_gives_event_count(good, total, counter):
    counts = build_ratio_slo(good, total, counter).build_queries(600)
    counters = [
        build_series(f"{name}_total", f"0+{step}x30") for name, step in (("ok", 9), ("bad", 1), ("all", 10))
    ]
    run_rule_tests(
        counters, expect_value(counts.good, "20m", 90), expect_value(counts.total, "20m", 100), parts=["self"]
    )


def test_a_selector_keeps_its_quotes_and_backslashes():
    selector = r'ok_total{path=~"/a\\.b\"c"}'
    assert build_ratio_slo(selector, "all_total").counters.good == (Counter(selector),)


def test_quoted_prometheus_3_names_keep_quotes():
    slo = build_ratio_slo(
        'max by ("k8s.zone", a) ({"pulls.ok_total", "http.code"="200"})', '{"pulls_total"}', ""
    )
    selector = '{__name__="pulls.ok_total","http.code"="200"}'
    assert slo.counters.good == (Counter(selector, same_by=('"k8s.zone"', "a")),)
    assert extract_metric_names(slo.build_queries(60).good) == {"pulls.ok_total", "pulls_total"}


def test_bucket_matches_integer_and_float_bounds():
    """Prometheus 3 stores as 1.0 what an exporter, and Prometheus 2, call 1."""
    slo = build_ratio_slo('sum(wait_bucket{le="1"})', 'sum(wait_bucket{le = "10.0", role="1"})')
    buckets = [build_series("wait_bucket", "0+1x30", le=le) for le in ("1", "1.0", "100", "1.05")]
    buckets += [build_series("wait_bucket", "0+5x30", le=le, role=1) for le in ("10", "10.0")]
    counts = slo.build_queries(600)
    run_rule_tests(
        buckets, expect_value(counts.good, "20m", 20), expect_value(counts.total, "20m", 100), parts=["self"]
    )


def test_a_users_slo_on_a_gates_metric_leaves_drills_out():
    slo = build_ratio_slo(
        "count(DCGM_FI_DEV_GPU_TEMP < 80)", 'count(DCGM_FI_DEV_GPU_TEMP {gpu!=""})', "false"
    )
    temperatures = [
        build_gpu_series("DCGM_FI_DEV_GPU_TEMP", 60),
        build_gpu_series("DCGM_FI_DEV_GPU_TEMP", 95, burnwarden_drill="7"),
    ]
    run_rule_tests(temperatures, expect_sli(slo.name, "1m", 1), slos=[slo], parts=["slos"])


def test_definition_hash_changes_only_with_measured_query():
    def get_definition(old="", new=""):
        return read_slos(OPENSLO.replace(old, new))[0].definition

    assert (
        get_definition()
        == get_definition("0.999", "0.9")
        == get_definition("4w", "1w")
        == get_definition("sum(p", "sum( p")
    )
    assert (
        len(
            {
                get_definition(),
                get_definition('"ok"', '"fine"'),
                get_definition("Occurrences", "RatioTimeslices"),
            }
        )
        == 3
    )


def test_low_target_still_alerts_on_outage():
    (slo,) = read_slos(OPENSLO.replace("0.999", "0.8"))
    assert max(tier.threshold for tier in build_tiers(slo, Timing())) == pytest.approx(0.95)


def test_calendar_months_follow_the_zones_clock_and_short_months():
    window = read_slos(THRESHOLD)[0].window
    start, end = window.get_bounds(datetime.fromisoformat("2025-03-15T12:00Z").timestamp())
    assert start == datetime.fromisoformat("2025-02-28T00:00+01:00").timestamp()
    assert end == datetime.fromisoformat("2025-03-31T00:00+02:00").timestamp()


@given(st.floats(1e9, 4e9), st.sampled_from([(DAY, 0), (7 * DAY, 0), (30 * DAY, 1), (90 * DAY, 3)]))
def test_calendar_periods_contain_timestamp_and_are_contiguous(now, length):
    window = Window(
        length[0], Calendar(datetime.fromisoformat("2024-01-31 02:30"), "America/New_York", length[1])
    )
    start, end = window.get_bounds(now)
    assert start <= now < end == window.get_bounds(end)[0]


@pytest.mark.parametrize(
    ("sample", "old", "new", "line", "cause"),
    [
        (OPENSLO, "  type: Prometheus\n  conn", "  type: Datadog\n  conn", 5, "'Datadog' is not supported"),
        (OPENSLO, "indicatorRef: pulls", "indicatorRef: pull", 36, "did you mean 'pulls'"),
        (OPENSLO, "0.999", "99.9", 42, "target is a fraction"),
        (OPENSLO, "0.999", "0.9\n      compositeWeight: 2", 42, "composite"),
        (OPENSLO, "4w", "1m", 38, "m is minutes"),
        (OPENSLO, "isRolling: true", "isRolling: false", 39, "has a calendar"),
        (OPENSLO, "Occurrences", "Timeslices", 42, "timeSliceTarget"),
        (OPENSLO, "budgetingMethod", "budgetMethod", 40, "did you mean 'budgetingMethod'"),
        (OPENSLO, "burnwarden/scope", "burnwarden/scop", 33, "did you mean 'scope'"),
        (
            OPENSLO,
            "scope: images",
            "budget: capacity\n    burnwarden/consequence: freeze",
            34,
            "does not restore capacity",
        ),
        (OPENSLO, "scope: images", "scope: a b", 33, "scope: use"),
        (OPENSLO, "sum(pulls_total)", "sum(pulls_total", 23, "not valid PromQL"),
        (OPENSLO, "sum(pulls_total)", "pulls_total[5m]", 23, "instant vector"),
        (OPENSLO, "sum(pulls_total)", "avg(pulls_total)", 12, "resets"),
        pytest.param(OPENSLO, "sum(pulls_total)", "(" * 9999 + "x" + ")" * 9999, 23, "nested", id="deep"),
        pytest.param(OPENSLO, "sum(pulls_total)", "x + " * 9999 + "x", 23, "operators", id="long"),
        (THRESHOLD, "Europe/Paris", "Paris", 14, "time zone"),
        (THRESHOLD, "op: lt, ", "", 18, "op and value"),
        (ALPHA, "good: {source: prometheus", "good: {source: splunk", 11, "'splunk' is not supported"),
        (ALPHA, "openslo/v1alpha", "n9/v1alpha", 1, "not supported"),
        (SLOTH, "      raw:\n", "      plugin:\n", 21, "plugins"),
        (SLOTH, "slos:", "slo_plugins: {chain: [{id: x}]}\nslos:", 4, "plugins"),
        (SLOTH, "99.9", "0.999", 6, "percentage"),
        (SLOTH, "99.9", "100", 6, "no budget"),
        (SLOTH, "{{ .window }}", "{{ .period }}", 9, "the only template"),
        (SLOTH, "sloth_service }}", "sloth_service", 16, "does not close"),
        (SLOTH, "name: cache", "name: writes", 18, "already an SLO named 'store-writes', at slo.yaml:5"),
    ],
    ids=lambda part: part if isinstance(part, str) and "\n" not in part else "",
)
def test_unmeasurable_slo_is_rejected_with_line_and_cause(sample, old, new, line, cause):
    with pytest.raises(DocumentError, match=f"^slo.yaml:{line}: .*{cause}"):
        read_slos(sample.replace(old, new))


@pytest.mark.parametrize("sample", ALL, ids=range(len(ALL)))
def test_a_file_saved_on_windows_reads_the_same(sample):
    assert read_slos(("\ufeff" + sample).replace("\n", "\r\n").encode()) == read_slos(sample)


@settings(max_examples=600)
@given(generate_mutations(ALL))
def test_mutated_file_is_rejected_with_line_or_gives_valid_rules(text):
    try:
        catalog = read_catalog(read_documents(text, "slo.yaml"))
    except DocumentError as error:
        assert error.line
        return
    for group in build_rule_groups(catalog, Timing(), parts=["slos"]):
        for rule in group.rules:
            parse_query(rule.expr)
    for slo in catalog.slos:
        start, end = slo.window.get_bounds(1.8e9)
        assert start <= 1.8e9 <= end


def test_a_directory_adds_and_replaces_by_name_and_references_cross_its_files(tmp_path):
    shared, _, slo = OPENSLO.rpartition("---\n")
    (tmp_path / "shared.yml").write_text(shared)
    (tmp_path / "mine.yaml").write_text(slo.replace("image-pulls", "mfu"))
    chosen = SloSettings(dir=tmp_path, disabled=("queue-wait",), targets={"gpu-allocatable": 97.1})
    slos = {slo.name: slo for slo in load_slos(chosen).slos}
    assert set(SLOS) - set(slos) == {"queue-wait"}
    assert (slos["mfu"].source, slos["gpu-allocatable"].target) == (str(tmp_path / "mine.yaml"), 0.971)
    assert [slo.name for slo in load_slos(SloSettings(dir=tmp_path, bundled=False)).slos] == ["mfu"]


def test_a_setting_for_an_unknown_slo_is_rejected():
    with pytest.raises(DocumentError, match="did you mean 'job-success'"):
        load_slos(SloSettings(targets={"job-sucess": 99}))
