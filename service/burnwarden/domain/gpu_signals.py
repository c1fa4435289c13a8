"""The table of GPU signals: the metrics that carry each one in dcgm-exporter and in AMD's exporter.

Rules, health queries, SLOs, drills, `doctor` and the demo take their metric names from here. A DCGM series is
named by the exporter's counters file, so one fleet or one node can publish a field under several names.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum

from msgspec import Struct, structs

# DCGM's blank values start here for 32-bit fields, and are larger for all other fields.
MIN_SENTINEL_VALUE = 0x7FFFFFF0
# A GPU shuts down well below this temperature, so a higher reading is corrupt.
MAX_TEMPERATURE_CELSIUS = 150


class Vendor(StrEnum):
    NVIDIA = "nvidia"
    AMD = "amd"


# Applies to a GPU that exports no slowdown temperature. AMD's exporter never does.
DEFAULT_SLOWDOWN_CELSIUS = {Vendor.NVIDIA: 89, Vendor.AMD: 100}


class Field(Struct, frozen=True):
    """One quantity that a driver reports. `names` are its equivalent metric names, the current one first."""

    vendor: Vendor
    names: tuple[str, ...]
    matchers: tuple[str, ...] = ()

    def build_selector(self, name: str, *matchers: str) -> str:
        joined = ",".join(filter(None, (*self.matchers, *matchers)))
        return f"{name}{{{joined}}}" if joined else name

    def normalize_labels(self, expr: str) -> str:
        """Gives each series of `expr` the GPU's index in the label `gpu`, as dcgm-exporter does."""
        return f'label_replace({expr}, "gpu", "$1", "gpu_id", "(.+)")' if self.vendor is Vendor.AMD else expr


class GpuSignal(Struct, frozen=True):
    """`valid_range` holds the PromQL comparisons that drop sentinel and impossible values."""

    name: str
    fields: tuple[Field, ...]
    valid_range: str = f"< {MIN_SENTINEL_VALUE}"

    @property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(name for field in self.fields for name in field.names)

    def filter_by_vendor(self, vendor: Vendor) -> GpuSignal:
        return structs.replace(self, fields=tuple(field for field in self.fields if field.vendor is vendor))

    def filter_by_metric(self, metric_name: str) -> GpuSignal:
        fields = (structs.replace(f, names=(metric_name,)) for f in self.fields if metric_name in f.names)
        return structs.replace(self, fields=tuple(fields))

    def split_fields(self) -> list[GpuSignal]:
        """`or` keeps one of two series with equal labels, so distinct counters must be evaluated apart."""
        return [structs.replace(self, fields=(field,)) for field in self.fields]

    def select_series(self, *matchers: str, transform: Callable[[str], str] = str) -> str:
        """PromQL for the union of `transform(selector)` over all metric names, whatever the values."""
        operands = (
            field.normalize_labels(transform(field.build_selector(name, *matchers)))
            for field in self.fields
            for name in field.names
        )
        return f"({' or '.join(operands)})"

    def select_readings(self, *matchers: str, transform: Callable[[str], str] = str) -> str:
        """Like `select_series`, without the values outside `valid_range`."""
        return self.select_series(
            *matchers, transform=lambda selector: f"{transform(selector)} {self.valid_range}"
        )


def _define_dcgm_field(*suffixes: str, prefix: str = "DCGM_FI_DEV_") -> Field:
    return Field(Vendor.NVIDIA, tuple(prefix + suffix for suffix in suffixes))


def _define_amd_field(name: str, *matchers: str) -> Field:
    # The prefix is optional in the exporter. `gpu_id` excludes unrelated metrics with these generic names.
    return Field(Vendor.AMD, (f"amd_{name}", name), ('gpu_id!=""', *matchers))


_TEMPERATURE_RANGE = f"> 0 < {MAX_TEMPERATURE_CELSIUS}"
_PRIMARY_PARTITION = 'gpu_partition_id!~"[1-9].*"'  # the sensor belongs to the physical GPU

TEMPERATURE = GpuSignal(
    "temperature",
    (
        _define_dcgm_field("GPU_TEMP_CELSIUS", "GPU_TEMP"),
        _define_amd_field("gpu_junction_temperature", _PRIMARY_PARTITION),  # MI300 and later
        _define_amd_field("gpu_edge_temperature", _PRIMARY_PARTITION),  # MI200
    ),
    _TEMPERATURE_RANGE,
)
SLOWDOWN_TEMPERATURE = GpuSignal(
    "slowdown_temperature",
    (_define_dcgm_field("GPU_TEMP_SLOWDOWN_CELSIUS", "SLOWDOWN_TEMP"),),
    _TEMPERATURE_RANGE,
)
LAST_XID = GpuSignal("last_xid", (_define_dcgm_field("XID_ERROR", "XID_ERRORS"),), "< 1000")
XID_WINDOW_COUNT = GpuSignal("xid_count", (_define_dcgm_field("XID_ERRORS_COUNT", prefix="DCGM_EXP_"),))
XID_TOTAL = GpuSignal("xid_total", (_define_dcgm_field("XID_ERRORS_TOTAL", prefix="DCGM_EXP_"),))
ROW_REMAP_FAILED = GpuSignal(
    "row_remap_failed", (_define_dcgm_field("ROW_REMAP_FAILED", "ROW_REMAP_FAILURE"),)
)
ROW_REMAP_PENDING = GpuSignal("row_remap_pending", (_define_dcgm_field("ROW_REMAP_PENDING"),))
UNCORRECTABLE_ERRORS = GpuSignal(
    "uncorrectable_errors",
    (
        _define_dcgm_field("ROW_REMAP_UNCORRECTABLE_TOTAL", "UNCORRECTABLE_REMAPPED_ROWS"),
        _define_dcgm_field("ECC_DBE_VOL_TOTAL"),
        _define_amd_field("gpu_ecc_uncorrect_total"),
    ),
)
NVLINK_RECOVERIES = GpuSignal(
    "nvlink_recoveries",
    (
        _define_dcgm_field("NVLINK_RECOVERY_ERROR_TOTAL", "NVLINK_RECOVERY_ERROR_COUNT_TOTAL"),  # to Ampere
        _define_dcgm_field("NVLINK_RECOVERY_TOTAL", "NVLINK_ERROR_DL_RECOVERY"),  # Hopper
        _define_dcgm_field("NVLINK_RECOVERY_EVENT_TOTAL", "NVLINK_COUNT_LINK_RECOVERY_EVENTS"),  # Blackwell
    ),
)
NVLINK_CORRECTED_ERRORS = GpuSignal(
    "nvlink_corrected_errors",
    (
        # To Ampere
        _define_dcgm_field("NVLINK_CRC_FLIT_ERROR_TOTAL", "NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL"),
        _define_dcgm_field("NVLINK_CRC_DATA_ERROR_TOTAL", "NVLINK_CRC_DATA_ERROR_COUNT_TOTAL"),
        _define_dcgm_field("NVLINK_REPLAY_ERROR_TOTAL", "NVLINK_REPLAY_ERROR_COUNT_TOTAL"),
        # Hopper
        _define_dcgm_field("NVLINK_CRC_ERROR_TOTAL", "NVLINK_ERROR_DL_CRC"),
        _define_dcgm_field("NVLINK_REPLAY_TOTAL", "NVLINK_ERROR_DL_REPLAY"),
    ),
)
HEALTH = GpuSignal("health", (_define_amd_field("gpu_health"),))  # 1 is healthy, 0 is unhealthy

SIGNALS = (
    TEMPERATURE,
    SLOWDOWN_TEMPERATURE,
    LAST_XID,
    XID_WINDOW_COUNT,
    XID_TOTAL,
    ROW_REMAP_FAILED,
    ROW_REMAP_PENDING,
    UNCORRECTABLE_ERRORS,
    NVLINK_RECOVERIES,
    NVLINK_CORRECTED_ERRORS,
    HEALTH,
)
SIGNALS_BY_METRIC = {name: signal for signal in SIGNALS for name in signal.metric_names}

VARIABLE_PATTERN = rf"\$(?:gpu|{'|'.join(Vendor)})_\w+"
_SIGNALS_BY_VARIABLE = {f"$gpu_{signal.name}": signal for signal in SIGNALS} | {
    f"${field.vendor}_{signal.name}": signal.filter_by_vendor(field.vendor)
    for signal in SIGNALS
    for field in signal.fields
}


def resolve_variable(variable: str) -> GpuSignal:
    """The signal that a query names as `$gpu_NAME`, `$nvidia_NAME` or `$amd_NAME`. Raises ValueError."""
    if variable not in _SIGNALS_BY_VARIABLE:
        known_variables = ", ".join(f"$gpu_{signal.name}" for signal in SIGNALS)
        raise ValueError(f"{variable[:60]} is not a GPU signal; the signals are {known_variables}")
    return _SIGNALS_BY_VARIABLE[variable]


def list_metric_names(signals: Iterable[GpuSignal]) -> list[str]:
    return [name for signal in signals for name in signal.metric_names]
