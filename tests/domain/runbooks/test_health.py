"""The bundled health queries, on a real Prometheus with only the default exporters' series."""

import pytest

from burnwarden.config.runbooks import load_library
from burnwarden.config.settings import RunbookSettings
from burnwarden.domain.policy import ClusterName
from burnwarden.domain.runbooks.health_query import (
    SOURCE_LABEL,
    build_health_query,
    build_source_query,
    evaluate_health,
    list_series_sources,
    validate_health_query,
)
from burnwarden.domain.runbooks.model import Release
from tests.support.prometheus import Prometheus

NOW = 1_700_000_000
LIBRARY = load_library(RunbookSettings(), ())
BY_GPU = [
    runbook.name for runbook in LIBRARY.runbooks if runbook.release.health and runbook.release.per == "gpu"
]
TEMPERATURE, STATE = "DCGM_FI_DEV_GPU_TEMP", "node_infiniband_state_id"
CURRENT_TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP_CELSIUS"
ODD_NAME = 'a.b|"c\\d'


def build_samples(metric, value, *, until=0, rising=0, **labels):
    """Twenty minutes of one series, which ends `until` seconds ago."""
    pairs = ",".join(
        '{}="{}"'.format(k, str(v).replace("\\", "\\\\").replace('"', '\\"')) for k, v in labels.items()
    )
    times = range(NOW - 1200, NOW - until + 1, 30)
    return [
        f"{metric}{{{pairs}}} {value + rising * step} {timestamp}" for step, timestamp in enumerate(times)
    ]


def build_gpu(host, index, value=60, metric=TEMPERATURE, spelling="Hostname", **overrides):
    return build_samples(metric, value, gpu=index, UUID=f"GPU-{index}", **{spelling: host}, **overrides)


def build_port(host, device, state=4, metric=STATE, **overrides):
    return build_samples(metric, state, instance=f"{host}:9100", device=device, port=1, **overrides)


def build_amd_gpu(host, index, value, metric, partition=0, **options):
    labels = {"gpu_id": index, "gpu_partition_id": partition, "serial_number": f"serial-{index}"}
    return build_samples(metric, value, hostname=host, **labels, **options)


def build_amd_pair(host, value=60, metric="amd_gpu_junction_temperature"):
    return build_amd_gpu(host, 0, value, metric) + build_amd_gpu(host, 1, value, metric)


def build_gpu_pair(host, **overrides):
    return build_gpu(host, 0, **overrides) + build_gpu(host, 1, **overrides)


HISTORY = [
    *(build_gpu_pair(spelling, spelling=spelling) for spelling in ("node", "Hostname", "hostname")),
    build_gpu_pair(ODD_NAME),
    build_gpu_pair("silent", until=180),
    build_gpu_pair("slow-exporter")
    + build_gpu("slow-exporter", 1, 1, "DCGM_FI_DEV_ROW_REMAP_PENDING", until=60),
    build_gpu_pair("replaced-exporter") + build_gpu_pair("replaced-exporter", pod="old", until=180),
    build_gpu_pair("named-otherwise", node="someone-else"),
    build_gpu_pair("only-drilled", burnwarden_drill="7"),
    build_gpu_pair("drilled") + build_gpu("drilled", 9, 99, burnwarden_drill="7"),
    build_gpu("one-in-two-slices", 0, GPU_I_ID=1) + build_gpu("one-in-two-slices", 0, GPU_I_ID=2),
    build_gpu("warm", 0) + build_gpu("warm", 1, 85),
    build_gpu_pair("high-limit", value=88)
    + build_gpu_pair("high-limit", value=95, metric="DCGM_FI_DEV_SLOWDOWN_TEMP"),
    build_gpu_pair("remap") + build_gpu("remap", 1, 1, "DCGM_FI_DEV_ROW_REMAP_FAILURE"),
    build_gpu_pair("noisy")
    + build_gpu("noisy", 0, 0, "DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", rising=5),
    build_gpu_pair("current", metric=CURRENT_TEMPERATURE, spelling="hostname"),
    build_gpu("mixed", 0) + build_gpu("mixed", 1, metric=CURRENT_TEMPERATURE),
    build_gpu_pair("both") + build_gpu_pair("both", metric=CURRENT_TEMPERATURE, spelling="hostname"),
    build_gpu("one-under-both-names", 0) + build_gpu("one-under-both-names", 0, metric=CURRENT_TEMPERATURE),
    build_gpu("corrupt", 0) + build_gpu("corrupt", 1, 644245923),
    build_gpu("zero", 0) + build_gpu("zero", 1, 0),
    build_gpu_pair("blank-flag")
    + build_gpu_pair("blank-flag", value=0x7FFFFFF2, metric="DCGM_FI_DEV_ROW_REMAP_FAILURE"),
    build_gpu_pair("blank-limit", value=88)
    + build_gpu_pair("blank-limit", value=0x7FFFFFF0, metric="DCGM_FI_DEV_SLOWDOWN_TEMP"),
    build_gpu_pair("current-remap") + build_gpu("current-remap", 1, 1, "DCGM_FI_DEV_ROW_REMAP_FAILED"),
    build_gpu_pair("hopper") + build_gpu_pair("hopper", value=3, metric="DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL"),
    build_gpu("hopper", 1, 0, "DCGM_FI_DEV_NVLINK_REPLAY_TOTAL", rising=5),
    build_amd_pair("amd", 92) + build_amd_pair("amd", 1, "amd_gpu_health"),
    build_amd_pair("amd-unprefixed", metric="gpu_edge_temperature"),
    build_amd_pair("amd-warm", 96),
    build_amd_pair("amd-unhealthy") + build_amd_gpu("amd-unhealthy", 1, 0, "amd_gpu_health"),
    build_amd_gpu("amd-partitioned", 0, 60, "gpu_junction_temperature"),
    build_amd_gpu("amd-partitioned", 1, 60, "gpu_junction_temperature", partition=1),
    build_port("10.0.0.1", "up") + build_port("10.0.0.1", "uncabled", 1),
    build_port("10.0.0.2", "up") + build_port("10.0.0.2", "vanished", until=600),
    build_port("10.0.0.3", "up")
    + build_port("10.0.0.3", "up", 0, "node_infiniband_link_downed_total", rising=1),
]


@pytest.fixture(scope="module")
def check_health(start_shared):
    prometheus = start_shared(Prometheus(history="\n".join(line for lines in HISTORY for line in lines)))

    def check_health(release, *names, not_before=None):
        """Also assert that omitting the sources without series does not change the result."""
        release = LIBRARY.get(release).release if isinstance(release, str) else release
        sources = list_series_sources(release)
        listed = prometheus.query(build_source_query(sources, names, "cluster"), NOW) if sources else []
        existing_sources = {sources[int(series["metric"][SOURCE_LABEL])] for series in listed}
        result, pruned_result = (
            prometheus.query(
                build_health_query(release, names, existing_sources=option, not_before=not_before), NOW
            )
            for option in (None, existing_sources)
        )
        assert sorted(map(str, pruned_result)) == sorted(map(str, result))
        return evaluate_health(
            release, [(series["metric"], float(series["value"][1])) for series in result], 2
        )

    return check_health


@pytest.mark.parametrize("runbook", BY_GPU)
def test_health_check_needs_fresh_non_drill_data_for_every_gpu_of_node(check_health, runbook):
    for node in ("node", "Hostname", "hostname", "drilled", ODD_NAME):
        assert check_health(runbook, node) == (True, "the health query passes for all 2 GPUs")
    for node in ("unknown", "silent", "named-otherwise", "only-drilled", ".*", "x|node", "no.e"):
        assert check_health(runbook, node) == (False, "the health query returned no fresh data")
    assert check_health(runbook, "one-in-two-slices") == (False, "the health query covers 1 of 2 GPUs")


@pytest.mark.parametrize("runbook", BY_GPU)
def test_bundled_queries_read_every_exporter_and_count_each_valid_gpu_once(check_health, runbook):
    for node in ("current", "mixed", "both", "amd", "amd-unprefixed"):
        assert check_health(runbook, node) == (True, "the health query passes for all 2 GPUs"), node
    for node in ("one-under-both-names", "corrupt", "zero", "amd-partitioned"):
        assert check_health(runbook, node) == (False, "the health query covers 1 of 2 GPUs"), node


@pytest.mark.parametrize("metric", [TEMPERATURE, CURRENT_TEMPERATURE])
def test_a_dcgm_name_in_a_users_query_selects_the_field_under_either_name(check_health, metric):
    release = Release(health=f'count(on_node({metric}{{gpu!=""}}) < 70) == bool 2', per="node")
    for node in ("Hostname", "current", "mixed", "both"):
        assert check_health(release, node)[0], node
    for node in ("warm", "zero", "amd"):
        assert not check_health(release, node)[0], node


@pytest.mark.parametrize(
    ("node", "repair_age_seconds", "expected_detail"),
    [
        ("Hostname", 1, "passes for all 2 GPUs"),
        ("Hostname", -1, "no fresh data"),
        ("slow-exporter", 30, "no fresh data"),
        ("slow-exporter", 90, "fails for GPU 1"),
        ("replaced-exporter", 30, "passes for all 2 GPUs"),
    ],
)
def test_every_reading_must_be_later_than_the_repair(check_health, node, repair_age_seconds, expected_detail):
    assert expected_detail in check_health("xid-gpu-reset", node, not_before=NOW - repair_age_seconds)[1]


def test_a_range_keeps_the_sources_that_have_no_current_series():
    release = Release(health="max_over_time(on_node(errors)[1d:1m]) or on_node(up)", per="node")
    assert "errors{" in build_health_query(release, ["gpu-1"], existing_sources=())


def test_an_unknown_signal_is_rejected_with_the_known_ones():
    with pytest.raises(
        ValueError, match=r"\$gpu_temp is not a GPU signal; the signals are \$gpu_temperature"
    ):
        validate_health_query(Release(health="on_node($gpu_temp) > bool 0"))


@pytest.mark.parametrize(
    ("runbook", "names", "failing"),
    [
        ("gpu-thermal", ["warm"], "GPU 1"),
        ("gpu-thermal", ["high-limit"], None),
        ("xid-gpu-reset", ["remap"], "GPU 1"),
        ("nvlink-errors", ["noisy"], "GPU 0"),
        ("gpu-thermal", ["blank-limit"], "GPU 0, GPU 1"),
        ("gpu-thermal", ["amd-warm"], "GPU 0, GPU 1"),
        ("xid-gpu-reset", ["blank-flag"], None),
        ("xid-gpu-reset", ["current-remap"], "GPU 1"),
        ("nvlink-errors", ["hopper"], "GPU 1"),
        ("amd-gpu-unhealthy", ["amd-unhealthy"], "GPU 1"),
        ("infiniband-link", ["gpu-1", "10.0.0.1"], None),
        ("infiniband-link", ["gpu-2", "10.0.0.2"], "the node"),
        ("infiniband-link", ["gpu-3", "10.0.0.3"], "the node"),
    ],
)
def test_persistent_fault_fails_health_check(check_health, runbook, names, failing):
    healthy, reason = check_health(runbook, *names)
    assert healthy == (failing is None)
    assert healthy or reason == f"the health query fails for {failing}"


def test_a_users_query_can_name_the_node_itself(check_health):
    release = Release(health=f"{TEMPERATURE}{{Hostname=$node}} < bool 70  # not on_node(this) or $node")
    assert check_health(release, ODD_NAME)[0]
    assert not check_health(release, "warm")[0]


def test_health_result_without_gpu_label_or_with_nan_is_unhealthy():
    assert not evaluate_health(Release(), [({}, 1)], 1)[0]
    assert not evaluate_health(Release(per="node"), [({}, float("nan"))], 1)[0]


def test_node_placeholder_excludes_the_series_of_other_clusters():
    release = Release(health='label_replace(min(up{nodename = $node}), "a", $node, "", "")', per="node")
    query = build_health_query(release, ["gpu-1"], ClusterName(value="eu-1"))
    assert query == 'label_replace(min(up{nodename = "gpu-1",cluster=~"eu-1|"}), "a", "gpu-1", "", "")'
