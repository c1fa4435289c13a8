"""Pyrra files, lists of documents, Sloth's AlertWindows and grouped SLIs, evaluated with promtool."""

import json

import pytest
import yaml

from burnwarden.domain.promql import parse_query
from burnwarden.domain.units import DAY, HOUR
from burnwarden.domain.yaml_document import DocumentError, read_documents
from burnwarden.slo.burn import build_slo_group, build_tiers
from burnwarden.slo.catalog import read_catalog
from burnwarden.slo.grouping import MAX_GROUP_NAME_LENGTH, find_group_labels, format_group_name
from burnwarden.slo.rules import Alert
from burnwarden.slo.timing import Timing
from tests.slo.promtool import build_series, expect_firing, expect_value, run_rule_tests
from tests.slo.samples import ALPHA, OPENSLO, PYRRA, SLOTH_GROUPED

ALERT_WINDOWS = """\
apiVersion: sloth.slok.dev/v1
kind: AlertWindows
spec:
  sloPeriod: 30d
  page:
    quick: {errorBudgetPercent: 1, shortWindow: 2m, longWindow: 30m}
    slow: {errorBudgetPercent: 2, shortWindow: 15m, longWindow: 3h}
  ticket:
    quick: {errorBudgetPercent: 5, shortWindow: 1h, longWindow: 12h}
    slow: {errorBudgetPercent: 4, shortWindow: 3h, longWindow: 36h}
"""


def parse_catalog(text):
    return read_catalog(read_documents(text, "slo.yaml"))


def parse_slo(text):
    [slo] = parse_catalog(text).slos
    return slo


def build_pyrra(indicator):
    return PYRRA.partition("    ratio:")[0] + f"    {indicator}\n"


def list_alerts(slo):
    rules = build_slo_group(slo, Timing()).rules
    return [(rule.name, rule.labels["severity"]) for rule in rules if isinstance(rule, Alert)]


def expect_error_ratio(matcher, expected):
    return expect_value(f"slo:error:ratio_rate5m{{{matcher}}}", "10m", expected)


def test_pyrra_ratio_alerts_for_the_failing_group_only():
    slo = parse_slo(PYRRA)
    assert (slo.target, slo.window.seconds, slo.owner) == (0.995, 28 * DAY, "storage")
    assert slo.labels == {"team": "storage"}
    assert slo.page.annotations == {"runbook": "https://wiki.example/reads"}
    labels = {"alertname": "ErrorBudgetBurn", "bucket": "small", "burnwarden_group": "bucket=small"}
    run_rule_tests(
        [
            build_series("dataset_reads", "0+100000x20", bucket="large", result="ok"),
            build_series("dataset_reads", "0+100x20", bucket="small", result="error"),
        ],
        expect_error_ratio('bucket="large"', 0),
        expect_error_ratio('bucket="small"', 1),
        expect_firing("10m", labels | {"severity": "critical"}, labels | {"severity": "warning"}),
        slos=[slo],
        parts=["slos"],
    )


def test_pyrra_latency_counts_requests_above_the_bucket_as_bad():
    indicator = """latency: {success: {metric: 'wait_bucket{le="1"}'}, total: {metric: wait_count}}"""
    run_rule_tests(
        [build_series("wait_bucket", "0+80x20", le="1.0"), build_series("wait_count", "0+100x20")],
        expect_error_ratio("", 0.2),
        slos=[parse_slo(build_pyrra(indicator))],
        parts=["slos"],
    )


def test_pyrra_bool_gauge_counts_samples_and_keeps_a_colliding_group_label():
    run_rule_tests(
        [build_series("probe_success", 1, scope="a"), build_series("probe_success", 0, scope="b")],
        expect_error_ratio('exported_scope="a"', 0),
        expect_error_ratio('exported_scope="b"', 1),
        expect_value(
            'ALERTS{burnwarden_group="scope=b",scope="dataset-reads",alertstate="firing"}', "15m", 2
        ),
        slos=[parse_slo(build_pyrra("bool_gauge: {metric: probe_success, grouping: [scope]}"))],
        parts=["slos"],
    )


def test_only_sloth_plugins_that_change_an_slo_are_rejected():
    def parse_with_plugins(options):
        return parse_slo(f"slo_plugins: {options}\n{SLOTH_GROUPED}")

    debug_chain = "chain: [{id: sloth.dev/core/debug/v1, priority: -1, config: {msg: hello}}]"
    assert parse_with_plugins(f"{{{debug_chain}}}") == parse_slo(SLOTH_GROUPED)
    with pytest.raises(DocumentError, match="overridePrevious without"):
        parse_with_plugins(f"{{overridePrevious: true, {debug_chain}}}")
    with pytest.raises(DocumentError, match="remove 'example/correct/v1'"):
        parse_with_plugins("{chain: [{id: example/correct/v1}]}")


@pytest.mark.parametrize(
    ("alerting", "expected"),
    [
        ("{burnrates: false}", [("SLOMetricAbsent", "critical")]),
        ("{disabled: true, absent: false}", []),
        (
            "{name: Reads, absentName: NoReads, severities: {mediumBurn: high, absent: low, slowBurn: info}}",
            [*(("Reads", name) for name in ("critical", "high", "info", "warning")), ("NoReads", "low")],
        ),
    ],
)
def test_pyrra_alerting_options(alerting, expected):
    assert list_alerts(parse_slo(f"{PYRRA}  alerting: {alerting}\n")) == expected


def test_pyrra_severity_below_critical_does_not_page():
    slo = parse_slo(PYRRA + "  alerting: {severities: {mediumBurn: warning}}\n")
    assert [tier.alert for tier in build_tiers(slo, Timing())] == ["page", "ticket", "ticket", "ticket"]


def test_sloth_group_alerts_and_a_deleted_group_is_not_missing_data():
    alert = {"alertname": "admissions-failing", "queue": "small"}
    run_rule_tests(
        [
            build_series("admissions_total", "0+100000x40", queue="large", result="ok"),
            build_series("admissions_total", "0+100x40", queue="small", result="error"),
            build_series("admissions_total", "0+100x3", queue="deleted", result="ok"),
            build_series("admissions_total", "0 0 0 1+0x37", queue="one-failure", result="error"),
        ],
        expect_firing("35m", alert | {"severity": "critical"}, alert | {"severity": "warning"}),
        expect_firing("70m", "SloDataMissing", among="SloDataMissing"),
        slos=[parse_slo(SLOTH_GROUPED)],
        parts=["slos"],
    )


def test_without_clause_alerts_for_each_remaining_label_set():
    slo = parse_slo(SLOTH_GROUPED.replace("by (queue)", "without (result)"))
    assert slo.group_by == ("*", "-result")
    alerts = 'ALERTS{burnwarden_group="exported_scope=b,queue=small",alertstate="firing"}'
    run_rule_tests(
        [
            build_series("admissions_total", "0+100000x40", queue="large", result="ok"),
            build_series("admissions_total", "0+100x40", queue="small", scope="a", result="ok"),
            build_series("admissions_total", "0+100x40", queue="small", scope="b", result="error"),
            build_series("admissions_total", "0 0 0 1+0x37", queue="one-failure", result="error"),
        ],
        expect_value(f"count({alerts})", "35m", 2),
        expect_value("count(ALERTS)", "35m", 2),
        slos=[slo],
        parts=["slos"],
    )


def test_without_clause_with_no_remaining_label_names_its_group():
    assert format_group_name({"__name__": "x", "result": "ok"}, ("*", "-result")) == "{}"


def test_job_ledger_is_not_grouped():
    assert parse_slo(SLOTH_GROUPED + "    labels: {burnwarden_ledger: jobs}\n").group_by == ()


def test_raw_ratio_is_not_averaged_across_groups():
    raw = SLOTH_GROUPED.partition("      events:")[0] + "      raw: {error_ratio_query: max by (queue) (x)}\n"
    run_rule_tests(
        [build_series("x", 0, queue="a"), build_series("x", 0.5, queue="b")],
        expect_error_ratio('queue="a"', 0),
        expect_error_ratio('queue="b"', 0.5),
        slos=[parse_slo(raw)],
        parts=["slos"],
    )


def test_openslo_group_without_a_subtracted_counter_is_still_measured():
    good = "sum by (zone) (pulls_total) - sum by (zone) (failures_total)"
    text = OPENSLO.replace("sum(pulls_total)", "sum by (zone) (pulls_total)")
    run_rule_tests(
        [
            *(build_series("pulls_total", "0+10x20", zone=zone) for zone in "ab"),
            build_series("failures_total", "0+1x20", zone="b"),
        ],
        expect_error_ratio('zone="a"', 0),
        expect_error_ratio('zone="b"', 0.1),
        slos=[parse_slo(text.replace('sum(pulls_total{result="ok"})', good))],
        parts=["slos"],
    )


def test_grouping_can_be_turned_off_without_changing_the_overall_ledger():
    ungrouped = parse_slo(SLOTH_GROUPED + '    labels: {burnwarden_grouped: "false"}\n')
    assert (ungrouped.group_sli, ungrouped.definition) == (None, parse_slo(SLOTH_GROUPED).definition)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sum(max by (node) (x))", ()),
        ("(sum(x) by (b, a) > 0) or vector(0)", ("a", "b")),
        ("1 - sum by (a) (x) / sum by (a) (y)", ("a",)),
        ("sum by (a, b) (x) / on (a) sum by (a) (y)", ("a",)),
        ("sum by (a, b) (x) / ignoring (b) group_left sum by (a) (y)", ("a", "b")),
        ("histogram_quantile(0.9, sum by (le, a) (x))", ("a",)),
        ("avg_over_time(sum by (a) (x)[5m:])", ("a",)),
        ("sum without (b) (sum by (a, b) (x))", ("a",)),
        ("sum without (b) (sum(x))", ()),
        ("rate(x[5m]) / rate(y[5m])", ()),
        ("sum without (b) (sum without (a) (x))", ("*", "-a", "-b")),
        ("x / sum without (a) (y)", ("*", "-a")),
        ("sum without (a) (x) / on (b) y", ("b",)),
        ("histogram_quantile(0.9, sum without (a) (x))", ("*", "-a", "-le")),
        ('label_replace(sum by (a) (x), "b", "$1", "a", "(.*)")', ("a", "b")),
    ],
)
def test_find_group_labels(query, expected):
    assert find_group_labels(parse_query(query)) == expected


def test_group_names_are_unique_and_bounded():
    groups = [{"a": "1,b=2"}, {"a": "1", "b": "2"}, {"a": "x" * 999 + "1"}, {"a": "x" * 999 + "2"}]
    names = {format_group_name(labels, ("a", "b")) for labels in groups}
    assert len(names) == len(groups)
    assert max(map(len, names)) == MAX_GROUP_NAME_LENGTH


@pytest.mark.parametrize("serialize", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("kubectl_list", [False, True])
def test_list_of_objects_equals_separate_documents(serialize, kubectl_list):
    text = f"{OPENSLO}---\n{PYRRA}"
    items = list(yaml.safe_load_all(text))
    content = {"apiVersion": "v1", "kind": "List", "items": items} if kubectl_list else items
    assert parse_catalog(serialize(content)).slos == parse_catalog(text).slos


def test_v1alpha_without_a_window_uses_the_sloth_period():
    text = ALPHA.replace("  timeWindows: [{count: 14, unit: Day}]\n", "")
    assert parse_slo(text).window.seconds == 30 * DAY


def test_alert_windows_apply_to_slos_of_their_period():
    catalog = parse_catalog("---\n".join([ALERT_WINDOWS, SLOTH_GROUPED, PYRRA]))
    monthly, four_weekly = (build_tiers(slo, Timing()) for slo in catalog.slos)
    assert [(tier.long / HOUR, tier.factor) for tier in monthly] == [
        (0.5, 14.4),
        (3, 4.8),
        (12, 3),
        (36, 0.8),
    ]
    assert [tier.long / HOUR for tier in four_weekly] == [1, 6, 24, 72]
    [note] = parse_catalog(f"{ALERT_WINDOWS}---\n{PYRRA}").notes
    assert "no SLO in these files has a window of 30d" in note


@pytest.mark.parametrize(
    ("sample", "old", "new", "line", "cause"),
    [
        (PYRRA, "metric: dataset_reads}", "metric: sum(dataset_reads)}", 14, "series selector"),
        (PYRRA, '"99.5"', '"0.995"', 9, "percentage"),
        (PYRRA, "4w", "5m", 10, "between 1h and 366d"),
        (PYRRA, "grouping", "groupings", 15, "did you mean 'grouping'"),
        (PYRRA, "    ratio:", "    bool_gauge: {metric: up}\n    ratio:", 11, "exactly one"),
        (PYRRA, "kind: ServiceLevelObjective", "kind: SLO", 2, "use ServiceLevelObjective"),
        (ALERT_WINDOWS, "shortWindow: 2m", "shortWindow: 2h", 6, "shortWindow .2h. must be between"),
    ],
    ids=lambda part: part if isinstance(part, str) and "\n" not in part else "",
)
def test_unsupported_input_is_rejected_with_its_cause(sample, old, new, line, cause):
    with pytest.raises(DocumentError, match=f"^slo.yaml:{line}: .*{cause}"):
        parse_catalog(sample.replace(old, new))
