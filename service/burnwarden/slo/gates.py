"""The node alerts for the bundled runbooks, and the recorded fleet series that they share.

Each rule reduces its series to one per GPU, port or node before comparing them, so MIG instances, pod labels
and replicated exporters cannot break a join. Each keeps the cluster label and the drill label. The `node`
label is derived last, on the few remaining series, because that takes seconds on every GPU of a fleet.
"""

from burnwarden.domain.gpu_signals import (
    DEFAULT_SLOWDOWN_CELSIUS,
    HEALTH,
    LAST_XID,
    NVLINK_CORRECTED_ERRORS,
    NVLINK_RECOVERIES,
    ROW_REMAP_FAILED,
    ROW_REMAP_PENDING,
    SLOWDOWN_TEMPERATURE,
    TEMPERATURE,
    UNCORRECTABLE_ERRORS,
    XID_TOTAL,
    XID_WINDOW_COUNT,
    GpuSignal,
    Vendor,
)
from burnwarden.domain.promql import DRILL_LABEL, NODE_LABELS
from burnwarden.domain.units import HOUR, MINUTE
from burnwarden.slo.promql import REAL
from burnwarden.slo.rules import Alert, Group, Record

# Classified by NVIDIA's recommended immediate action. An operator must review every other code.
FATAL_XIDS = "46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158"
QUIET_XIDS = (
    "8|11|13|25|31|32|39|40|41|60|6[89]|7[0-2]|7[5-7]|80|8[2-6]|8[89]|94|9[6-9]|10[0-5]|12[6-9]|13[0-5]|139"
    "|37|38|43|44|63|66|67|92|93|106|107|121|137|141|152|153|157|160|161"
    "|0|45"  # 45 follows every killed job
)

THERMAL_MARGIN_CELSIUS = 2
THERMAL_LIMIT_CELSIUS = {
    vendor: slowdown - THERMAL_MARGIN_CELSIUS for vendor, slowdown in DEFAULT_SLOWDOWN_CELSIUS.items()
}
MAX_CORRECTED_NVLINK_ERRORS = 1000

_XID_LOOKBACK = "5m"  # longer than the interval between two evaluations
_MAX_SILENT_RATIO = 0.02  # more silent exporters than this indicate a monitoring fault, not node faults
_NVIDIA_TEMPERATURE = TEMPERATURE.filter_by_vendor(Vendor.NVIDIA)
_UNLESS_PLANNED = "unless on (node) burnwarden_node_planned == 1"
_SILENT = "burnwarden:node_exporter_silent:info"
_GPUS, _ALLOCATABLE = "burnwarden:node_gpus:max", "burnwarden:node_allocatable_gpus:max"
_READY, _SCHEDULABLE = "burnwarden:node_ready:max", "burnwarden:node_schedulable:max"
_REPORTING, _XIDS = "burnwarden:node_reporting_gpus:count", "burnwarden:gpu_xid:showing"
_XID_SINCE = "burnwarden:gpu_xid:since_timestamp_seconds"
_REPAIRED_AT = "burnwarden:node_repaired_timestamp_seconds:max"
_XID_HISTORY_SECONDS = 20 * MINUTE  # for this long, the rule for new XIDs still reports an old one
_XID_COUNTER_OFFSET_SECONDS = 2 * MINUTE  # longer than the interval between two evaluations
# After a reboot, the GPU Operator allows its driver container 21 minutes. An alert's `for` adds to this.
_INSTALLING_DRIVER = f"({_ALLOCATABLE} == 0 and min_over_time({_READY}[20m]) == 0)"


def build_gate_group(cluster_label: str = "cluster") -> Group:
    builder = _GateRuleBuilder(cluster_label)
    return Group(
        "burnwarden-gates",
        [
            *builder.build_fleet_records(),
            *builder.build_xid_rules(),
            *builder.build_gpu_alerts(),
            *builder.build_node_alerts(),
            *builder.build_exporter_rules(),
            builder.build_unobserved_gpus_record(),
        ],
    )


def build_gpu_count_query(cluster_label: str) -> str:
    """Select the most GPUs that each node has reported: now, and in the last day if the gates are loaded."""
    return _GateRuleBuilder(cluster_label).build_gpu_count_query()


class _GateRuleBuilder:
    def __init__(self, cluster_label: str) -> None:
        self._cluster_label = cluster_label
        self._node_labels = f"node, {cluster_label}, {DRILL_LABEL}"
        self._gpu_labels = f"{self._node_labels}, gpu, UUID"
        self._port_labels = f"{self._node_labels}, device, port"
        self._exporter_labels = f"{', '.join(NODE_LABELS)}, {cluster_label}, {DRILL_LABEL}"
        self._source_labels = f"{self._exporter_labels}, gpu, UUID, device, port"

    def build_fleet_records(self) -> list[Record]:
        """Record node state from Burnwarden's own metrics, with kube-state-metrics as the fallback."""

        def build_with_fallback(primary: str, fallback: str) -> str:
            return (
                f"max by ({self._node_labels}) ({primary})"
                f"\nor on (node, {DRILL_LABEL}) max by ({self._node_labels}) ({fallback})"
            )

        capacity = 'kube_node_status_capacity{resource=~"nvidia_com_gpu|amd_com_gpu"}'
        # Lost capacity must stay in the denominator, for as long as its node exists.
        peak_capacity = (
            f"(max_over_time({capacity}[1h])"
            f" or max by ({self._node_labels}) (max_over_time({capacity}[1d:1h]))) > 0"
            ' and on (node) kube_node_status_condition{condition="Ready"}'
        )
        allocatable = 'kube_node_status_allocatable{resource=~"nvidia_com_gpu|amd_com_gpu"}'
        ready = 'kube_node_status_condition{condition="Ready",status="true"}'
        gpus, on_ready = f"{_GPUS}{{{REAL}}}", f"and on (node) {_READY}{{{REAL}}} == 1"
        in_service = f"{_ALLOCATABLE}{{{REAL}}} {on_ready} unless on (node) {_SCHEDULABLE}{{{REAL}}} == 0"
        return [
            Record(_GPUS, build_with_fallback("burnwarden_node_gpus > 0", peak_capacity)),
            Record(_ALLOCATABLE, build_with_fallback("burnwarden_node_allocatable_gpus", allocatable)),
            Record(_READY, build_with_fallback("burnwarden_node_ready", ready)),
            Record(
                _SCHEDULABLE,
                build_with_fallback("burnwarden_node_schedulable", "1 - kube_node_spec_unschedulable"),
            ),
            Record("slo:gpu_allocatable:ratio", f"(sum({in_service}) or vector(0)) / sum({gpus})"),
            Record("slo:node_ready:ratio", f"(count({gpus} {on_ready}) or vector(0)) / count({gpus})"),
            Record(_REPORTING, self._count_reporting_gpus()),
        ]

    def build_gpu_count_query(self) -> str:
        current = f'label_replace({self._count_reporting_gpus()}, "current", "yes", "", "")'
        counts = f"{current} or {self._select_daily_maximum(_REPORTING)}"
        return f"max by ({self._node_labels}) ({counts})"

    def _count_reporting_gpus(self) -> str:
        # By index: a replaced GPU's old and new UUIDs could overlap, and look like one more.
        # A GPU with a corrupt reading is still present, so the values are not validated.
        indexes = f"group by ({self._exporter_labels}, gpu) {TEMPERATURE.select_series()}"
        return _aggregate_max_by(self._node_labels, f"count by ({self._exporter_labels}) ({indexes})")

    def build_xid_rules(self) -> list[Record | Alert]:
        """The default XID gauge keeps the last code indefinitely, so only a change of code counts."""
        by_code = f"{self._gpu_labels}, xid"

        def build_xid_series(series: str) -> str:
            return f'count_values by ({self._gpu_labels}) ("xid", {_add_node_label(f"({series}) > 0")})'

        # The next code can overwrite a scraped one before the rules run. With `err_code`, each code is a
        # series of its own. Only exporters before 3.3.6 lack that label, and need the costlier subquery.
        highest = LAST_XID.select_readings(
            REAL, transform=lambda selector: f"max_over_time({selector}[{_XID_LOOKBACK}])"
        )
        unlabeled = LAST_XID.select_readings(REAL, 'err_code=""')
        sampled = f'count_values by ({self._source_labels}) ("xid", {unlabeled} > 0)'
        overwritten = _aggregate_max_by(by_code, f"max_over_time({sampled}[{_XID_LOOKBACK}:10s])")
        scraped = f"{_XIDS}\nor {build_xid_series(highest)}\nor {overwritten}"
        # A gap in scraping must not make an old code look new.
        before_gap = LAST_XID.select_readings(transform=_select_before_gap)
        earlier = (
            f"{LAST_XID.select_readings(transform=_add_offset)} or ({before_gap}"
            f" unless on (UUID, {DRILL_LABEL}) {_NVIDIA_TEMPERATURE.select_series(transform=_add_offset)})"
        )
        # The opt-in counter first appears above zero, which increase() would miss.
        counted = _aggregate_max_by(by_code, f"{XID_TOTAL.select_readings()} > 0")
        before = _aggregate_max_by(by_code, XID_TOTAL.select_series(transform=_select_earlier))
        recent = "burnwarden:gpu_xid:recent"
        new_xids = "\nor ".join(
            (
                f"(({scraped})\nunless {build_xid_series(earlier)})",
                _aggregate_max_by(by_code, f"{XID_WINDOW_COUNT.select_readings()} > 0"),
                f"({counted} unless {counted} == {before})",
            )
        )
        # A fatal code keeps firing for as long as the gauge shows it: until a reboot or a repair.
        firing = 'ALERTS{alertname="GpuXidFatal"}'
        fatal = (
            f'{recent}{{xid=~"{FATAL_XIDS}"}}\nor ({_XIDS} and on (node, UUID, xid, {DRILL_LABEL}) {firing})'
        )
        fatal = (
            f"(({fatal})\nunless on (node, {DRILL_LABEL}) {_REPAIRED_AT})"
            f"\nor ({self._select_xids_after_repair(recent, firing)})"
        )
        # The record reads its own last value, which survives a restart of the exporter.
        is_unobserved = f"unless on (UUID) {_NVIDIA_TEMPERATURE.select_series(REAL)} and on (node) {_GPUS}"
        since = (
            f"({_XID_SINCE} and {_XIDS})\nor ({_XID_SINCE} {is_unobserved})"
            f'\nor 0 * {_XIDS}{{xid=~"{FATAL_XIDS}",{REAL}}} + time()'
        )
        review = f'{recent}{{xid!~"{FATAL_XIDS}|{QUIET_XIDS}"}}'
        summary = "GPU {{ $labels.gpu }} on {{ $labels.node }} reported XID {{ $labels.xid }}"
        return [
            Record(_XIDS, build_xid_series(LAST_XID.select_readings())),
            Record(recent, new_xids),
            Record(_XID_SINCE, since),
            Record(
                _REPAIRED_AT, "max by (node) (max_over_time(burnwarden_node_repaired_timestamp_seconds[1h]))"
            ),
            _build_alert("GpuXidFatal", fatal, 0, summary),
            _build_alert("GpuXidNeedsReview", review, 0, summary, "warning"),
        ]

    def _select_xids_after_repair(self, recent: str, firing: str) -> str:
        """Select the fatal XIDs that are newer than their node's latest repair.

        A reset does not clear the gauge. The label `repaired_at` makes each result a new alert, even if the
        same code was firing before the repair.
        """
        by_code, fatal = f"{self._gpu_labels}, xid", f'xid=~"{FATAL_XIDS}",{REAL}'
        age, offset = f"time() - {_REPAIRED_AT}", f"{_XID_COUNTER_OFFSET_SECONDS:.0f}"

        def select_increase(signal: GpuSignal, is_unchanged: str) -> str:
            current = _aggregate_max_by(by_code, f"{signal.select_readings(fatal)} > 0")
            previous = signal.select_series(
                fatal, transform=lambda selector: f"last_over_time({selector}[1h] offset {offset}s)"
            )
            return f"({current} unless {current} {is_unchanged} {_aggregate_max_by(by_code, previous)})"

        counted = f"{select_increase(XID_TOTAL, '==')}\nor {select_increase(XID_WINDOW_COUNT, '<=')}"
        # After an outage of Prometheus, `_XID_SINCE` starts again, so it is used only for the first hour.
        shown = f"{_XID_SINCE} > on (node) group_left () {_REPAIRED_AT} and on (node) {age} < {HOUR:.0f}"
        new_xids = (
            f"({recent}{{{fatal}}} and on (node) {age} > {_XID_HISTORY_SECONDS:.0f}"
            f" unless {_XID_SINCE} <= on (node) group_left () {_REPAIRED_AT})"
            f"\nor ({shown})\nor (({counted}) and on (node) {age} > {offset})"
        )
        add_label = (
            f'* on (node) group_left (repaired_at) count_values by (node) ("repaired_at", {_REPAIRED_AT})'
        )
        return (
            f"group by ({by_code}) ({new_xids}) {add_label}"
            f"\nor (({recent}{{{fatal}}} or {_XIDS}{{{fatal}}}) {add_label}"
            f" and on (node, UUID, xid, repaired_at) {firing})"
        )

    def build_gpu_alerts(self) -> list[Alert]:
        gpu = "GPU {{ $labels.gpu }} on {{ $labels.node }}"
        nvidia, slowdown = _NVIDIA_TEMPERATURE.select_readings(), SLOWDOWN_TEMPERATURE.select_readings()
        amd = TEMPERATURE.filter_by_vendor(Vendor.AMD).select_readings()
        overheating = _aggregate_max_by(
            self._gpu_labels,
            f"max by ({self._source_labels}) {nvidia}"
            f"\n>= min by ({self._source_labels}) {slowdown} - {THERMAL_MARGIN_CELSIUS}"
            f"\nor ({nvidia} > {THERMAL_LIMIT_CELSIUS[Vendor.NVIDIA]}"
            f" unless on ({self._source_labels}) {slowdown})"
            f"\nor {amd} > {THERMAL_LIMIT_CELSIUS[Vendor.AMD]}",
        )
        ecc = _aggregate_max_by(self._gpu_labels, self._select_increase_above(UNCORRECTABLE_ERRORS, 0))
        # A healthy link corrects a few errors, but never needs retraining.
        links = [
            self._select_increase_above(NVLINK_RECOVERIES, 0),
            self._select_increase_above(NVLINK_CORRECTED_ERRORS, MAX_CORRECTED_NVLINK_ERRORS),
        ]
        unhealthy = _aggregate_max_by(self._gpu_labels, f"{HEALTH.select_series()} == 0")
        corruption_counter = "gpu_silent_corruption_total"
        # A checker's counter may first appear with its first failure.
        corrupt = (
            f"{_aggregate_max_by(self._gpu_labels, f'{self._build_increase(corruption_counter)} > 0')}"
            f"\nor ({_aggregate_max_by(self._gpu_labels, f'{corruption_counter} > 0')}"
            f"\nunless {_aggregate_max_by(self._gpu_labels, _select_earlier(corruption_counter))})"
        )
        failed, pending = (
            _aggregate_max_by(self._gpu_labels, f"{flag.select_readings()} > 0")
            for flag in (ROW_REMAP_FAILED, ROW_REMAP_PENDING)
        )
        return [
            _build_alert(
                "GpuThermalHeadroomCritical", overheating, 2 * MINUTE, f"{gpu} is at {{{{ $value }}}} °C"
            ),
            _build_alert("GpuRowRemapFailure", failed, MINUTE, f"{gpu} failed to remap a memory row"),
            _build_alert(
                "GpuRowRemapPending", pending, 5 * MINUTE, f"{gpu} needs a reset to remap a row", "warning"
            ),
            _build_alert("GpuUncorrectableEcc", ecc, 0, f"{gpu} had an uncorrectable memory error"),
            _build_alert(
                "GpuNvlinkErrors",
                _aggregate_max_by(self._gpu_labels, "\nor ".join(links)),
                2 * MINUTE,
                f"{gpu} has a failing NVLink",
            ),
            _build_alert(
                "AmdGpuUnhealthy", unhealthy, 2 * MINUTE, f"AMD's exporter reports {gpu} as unhealthy"
            ),
            _build_alert("GpuSilentDataCorruption", corrupt, 0, "{{ $labels.node }} computed a wrong result"),
        ]

    def build_node_alerts(self) -> list[Alert]:
        node, port = (
            "{{ $labels.node }}",
            "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.node }}",
        )
        # Each source is compared with itself: under MIG or time-slicing the scheduler counts more GPUs
        # than DCGM. A new node has no allocatable GPUs until its driver starts, which is not a loss.
        missing = (
            f"{self._select_daily_maximum(_REPORTING)} - {_REPORTING} > 0"
            f"\nor ({_GPUS} - {_ALLOCATABLE} > 0 and {_READY} == 1 and max_over_time({_ALLOCATABLE}[1h]) > 0"
            f" unless {_INSTALLING_DRIVER})"
        )
        state = "node_infiniband_state_id"
        was_active = f"max_over_time({state}[1h]) >= 4 or max_over_time({state}[1d:30m]) >= 4"
        down = _aggregate_max_by(
            self._port_labels, f"{state} < 4 and on ({self._source_labels}) ({was_active})"
        )
        flapping = _aggregate_max_by(
            self._port_labels, f"{self._build_increase('node_infiniband_link_downed_total', '30m')} >= 3"
        )
        return [
            _build_alert("GpuMissing", missing, 5 * MINUTE, f"{node} has lost {{{{ $value }}}} of its GPUs"),
            _build_alert("GpuNodeNotReady", f"{_READY} == 0 and {_GPUS}", 5 * MINUTE, f"{node} is not ready"),
            _build_alert("InfinibandLinkDown", down, 2 * MINUTE, f"{port} is down"),
            _build_alert(
                "InfinibandLinkFlapping", flapping, 0, f"{port} dropped {{{{ $value }}}} times in 30m"
            ),
        ]

    def build_exporter_rules(self) -> list[Record | Alert]:
        """These alerts require earlier data, so they do not fire for an exporter that never existed."""
        reporting = f"{_REPORTING}{{{REAL}}}"
        # The record reads its own last value, so that a node stays silent once its history has expired.
        was_reporting = (
            f"{self._select_daily_maximum(reporting)} or ({_SILENT} and on (node) {_GPUS}{{{REAL}}})"
        )
        silent = (
            f"group by ({self._node_labels}) (({was_reporting}) unless {reporting})"
            f"\nand on (node) {_READY}{{{REAL}}} == 1"
            f"\n{_UNLESS_PLANNED}\nunless on (node) {_INSTALLING_DRIVER}"
        )
        silent_count, reporting_count = (
            f"count by ({self._cluster_label}) ({series})" for series in (_SILENT, reporting)
        )
        isolated = (
            f"{_SILENT} and on ({self._cluster_label})"
            f" ({silent_count} <= clamp_min({_MAX_SILENT_RATIO} * {reporting_count}, 1))"
        )
        valid = TEMPERATURE.select_readings(REAL)
        invalid = f"{TEMPERATURE.select_series(REAL)} unless on ({self._source_labels}) {valid}"
        node_missing = (
            f"({_SILENT} and on () {reporting})\nor {_aggregate_max_by(self._node_labels, invalid)}"
        )
        # No exporter is expected if all GPU nodes are removed, powered down or under planned work.
        gpus = f"{_GPUS}{{{REAL}}}"
        none_expected = f"count({_READY}{{{REAL}}} or {gpus}) unless count({gpus} {_UNLESS_PLANNED})"
        all_missing = (
            f"count({self._select_daily_maximum(reporting)})"
            f"\nunless count({reporting})\nunless ({none_expected})"
        )
        node = "{{ $labels.node }}"
        return [
            Record(_SILENT, silent),
            _build_alert(
                "GpuExporterSilent", isolated, 15 * MINUTE, f"{node} is ready, but its GPU exporter is silent"
            ),
            _build_alert(
                "GpuMetricsMissing",
                node_missing,
                15 * MINUTE,
                f"{node} has missing or invalid GPU metrics",
                "warning",
            ),
            _build_alert("GpuExporterMissing", all_missing, 15 * MINUTE, "No node reports GPU metrics"),
        ]

    def build_unobserved_gpus_record(self) -> Record:
        counted = f"{NVLINK_RECOVERIES.select_readings()} or {NVLINK_CORRECTED_ERRORS.select_readings()}"
        unobserved = (
            f"{_NVIDIA_TEMPERATURE.select_series(REAL)} unless on ({self._source_labels}) ({counted})"
        )
        zero = f"0 * count({_REPORTING}{{{REAL}}})"
        count = f"count(group by ({self._source_labels}) ({unobserved}))"
        return Record("slo:fabric_unobserved_gpus:count", f"{count}\nor {zero}")

    def _select_increase_above(self, signal: GpuSignal, threshold: int) -> str:
        """Like `_build_increase`, for each of the signal's counters, and across a change of metric name."""
        operands = []
        for counter in signal.split_fields():
            # Sentinel values are the largest, so they cannot be the minimum beside a valid value.
            lowest = counter.select_series(transform=lambda selector: f"min_over_time({selector}[15m])")
            current = f"max by ({self._source_labels}) {counter.select_readings()}"
            operands.append(f"{current} - min by ({self._source_labels}) {lowest} > {threshold}")
        return "\nor ".join(operands)

    def _build_increase(self, counter: str, window: str = "15m") -> str:
        """Unlike increase(), this detects an increment that coincides with a change of pod labels."""
        lowest = f"min by ({self._source_labels}) (min_over_time({counter}[{window}]))"
        return f"max by ({self._source_labels}) ({counter}) - {lowest}"

    def _select_daily_maximum(self, series: str) -> str:
        """Select the maximum of the last day, without reading a day of samples for each node."""
        recent = f'label_replace(max_over_time({series}[1h]), "recent", "yes", "", "")'
        return f"max by ({self._node_labels}) ({recent} or max_over_time({series}[1d:30m]))"


def _add_node_label(series: str) -> str:
    """Sets `node` from the first node label present. The joined label keeps distinct series distinct."""
    sources = ", ".join(f'"{label}"' for label in NODE_LABELS)
    joined = f'label_join({series}, "names", "\\t", {sources})'
    return f'label_replace({joined}, "node", "$1", "names", "\\t*([^\\t]*).*")'


def _aggregate_max_by(labels: str, series: str) -> str:
    return f"max by ({labels}) ({_add_node_label(series)})"


def _select_earlier(metric: str) -> str:
    """Select the value of 15 minutes ago, or the last one before a scrape gap at that time."""
    return f"{_add_offset(metric)} or {_select_before_gap(metric)}"


def _add_offset(selector: str) -> str:
    return f"{selector} offset 15m"


def _select_before_gap(selector: str) -> str:
    return f"last_over_time({selector}[1d:3h] offset 15m)"


def _build_alert(name: str, expr: str, pending: float, summary: str, severity: str = "critical") -> Alert:
    return Alert(name, expr, pending, {"severity": severity}, {"summary": summary})
