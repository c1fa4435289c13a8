"""Synthetic series for drills, with values that fire a generated rule or stay just below its threshold."""

from msgspec import Struct

from burnwarden.domain import gpu_signals
from burnwarden.domain.gpu_signals import GpuSignal, Vendor
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.slo.burn import DRILL_EVENTS, build_tiers
from burnwarden.slo.gates import MAX_CORRECTED_NVLINK_ERRORS, THERMAL_LIMIT_CELSIUS
from burnwarden.slo.model import Slo
from burnwarden.slo.timing import Timing


class Signal(Struct, frozen=True):
    """If `before` is set, the rule detects a change: serve `before` until it is scraped, then `value`."""

    metric: str
    labels: dict[str, str]
    value: float
    before: float | None = None


class _Reading(Struct, frozen=True):
    metric: str
    firing: float
    below: float
    before: float | None = None
    labels: dict[str, str] = {}


def _build_constant_reading(metric: str, value: float) -> _Reading:
    return _Reading(metric, value, value)


def _build_gpu_readings(
    signal: GpuSignal, firing: float, below: float, before: float | None = None
) -> list[_Reading]:
    """One synthetic GPU for each metric name, so that each name must fire an alert of its own."""
    readings = []
    for field in signal.fields:
        for name in field.names:
            index = f"drill-{name}"
            labels = (
                {"gpu_id": index} if field.vendor is Vendor.AMD else {"gpu": index, "UUID": f"GPU-{index}"}
            )
            readings.append(_Reading(name, firing, below, before, labels))
    return readings


_GPU, _PORT = {"gpu": "drill", "UUID": "GPU-drill"}, {"device": "drill", "port": "1"}
_EIGHT_GPUS = _build_constant_reading("burnwarden_node_gpus", 8)
_GATES: dict[str, list[_Reading]] = {
    # No slowdown temperature is served, as with the exporter's default configuration.
    "GpuThermalHeadroomCritical": [
        reading
        for vendor, limit in THERMAL_LIMIT_CELSIUS.items()
        for reading in _build_gpu_readings(gpu_signals.TEMPERATURE.filter_by_vendor(vendor), limit + 8, limit)
    ],
    "GpuXidFatal": _build_gpu_readings(gpu_signals.LAST_XID, 79, 13),
    "GpuXidNeedsReview": _build_gpu_readings(gpu_signals.LAST_XID, 154, 43),
    "GpuRowRemapFailure": _build_gpu_readings(gpu_signals.ROW_REMAP_FAILED, 1, 0),
    "GpuRowRemapPending": _build_gpu_readings(gpu_signals.ROW_REMAP_PENDING, 1, 0),
    "GpuUncorrectableEcc": _build_gpu_readings(gpu_signals.UNCORRECTABLE_ERRORS, 1, 0, before=0),
    "GpuNvlinkErrors": [
        *_build_gpu_readings(gpu_signals.NVLINK_RECOVERIES, 1, 0, before=0),
        *_build_gpu_readings(
            gpu_signals.NVLINK_CORRECTED_ERRORS, 5000, MAX_CORRECTED_NVLINK_ERRORS, before=0
        ),
    ],
    "AmdGpuUnhealthy": _build_gpu_readings(gpu_signals.HEALTH, 0, 1),
    "GpuSilentDataCorruption": [_Reading("gpu_silent_corruption_total", 1, 0, labels=_GPU)],
    "GpuMissing": [
        _EIGHT_GPUS,
        _build_constant_reading("burnwarden_node_ready", 1),
        _Reading("burnwarden_node_allocatable_gpus", 7, 8),
    ],
    "GpuNodeNotReady": [_EIGHT_GPUS, _Reading("burnwarden_node_ready", 0, 1)],
    "InfinibandLinkDown": [_Reading("node_infiniband_state_id", 1, 4, before=4, labels=_PORT)],
    "InfinibandLinkFlapping": [_Reading("node_infiniband_link_downed_total", 3, 2, before=0, labels=_PORT)],
}
GATES = tuple(_GATES)


def build_gate_signals(alert: str, node: str, run: str, *, firing: bool = True) -> list[Signal]:
    """Return the series for `alert`, one of `GATES`, under every metric name that its rule reads."""
    return [
        Signal(
            reading.metric,
            {"node": node, **reading.labels, DRILL_LABEL: run},
            reading.firing if firing else reading.below,
            reading.before,
        )
        for reading in _GATES[alert]
    ]


def build_slo_signals(slo: Slo, timing: Timing, run: str, *, firing: bool = True) -> list[Signal]:
    """Return series that fire all burn alerts of `slo` if `firing`, and none otherwise."""
    # The rate must reach `min_bad_events` within one step.
    total = max(100.0, 2 * slo.min_bad_events / timing.step)
    ratio = 1 if firing else 0.9 * min((tier.threshold for tier in build_tiers(slo, timing)), default=0)
    return [
        Signal(DRILL_EVENTS, {"slo": slo.name, "outcome": outcome, DRILL_LABEL: run}, value)
        for outcome, value in (("all", total), ("bad", total * ratio))
    ]
