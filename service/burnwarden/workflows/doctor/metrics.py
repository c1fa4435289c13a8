"""Check that Prometheus has the series that the gates and the SLOs read."""

from collections.abc import AsyncIterator, Iterable

from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain import gpu_signals
from burnwarden.domain.gpu_signals import SIGNALS_BY_METRIC, TEMPERATURE, GpuSignal, Vendor, list_metric_names
from burnwarden.domain.nodes.fleet import Fleet
from burnwarden.domain.promql import NODE_LABELS
from burnwarden.domain.units import HOUR
from burnwarden.slo.gates import THERMAL_LIMIT_CELSIUS
from burnwarden.slo.model import Events, Slo
from burnwarden.slo.promql import REAL, extract_metric_names
from burnwarden.workflows.doctor.findings import Finding, State, format_names
from burnwarden.workflows.drills.exported_metrics import find_exported_metrics

_SCRAPE_SELF_FIX = "Scrape Burnwarden's /metrics with honor_labels: true."
_EXPORTERS = {Vendor.NVIDIA: "dcgm-exporter", Vendor.AMD: "AMD exporter"}
_ADD_METRIC = {
    Vendor.NVIDIA: "Add {} to dcgm-exporter's counters file.",
    Vendor.AMD: "Enable the field {} in the configuration of AMD's device-metrics-exporter.",
}
_XID_COUNTERS = (gpu_signals.XID_WINDOW_COUNT, gpu_signals.XID_TOTAL)

# What is undetected without any of the signals, the finding's state, and an addition to the suggested fix.
_GPU_CHECKS: tuple[tuple[str, State, tuple[GpuSignal, ...], str], ...] = (
    ("XIDs", "warning", (gpu_signals.LAST_XID, *_XID_COUNTERS),
     "Some versions show it only after the first error."),
    ("failed row remaps", "warning", (gpu_signals.ROW_REMAP_FAILED,), ""),
    ("uncorrectable ECC errors", "warning", (gpu_signals.UNCORRECTABLE_ERRORS,), ""),
    ("GPU health", "warning", (gpu_signals.HEALTH,), ""),
    ("slowdown points", "note", (gpu_signals.SLOWDOWN_TEMPERATURE,),
     f"Until then the thermal gate fires above {THERMAL_LIMIT_CELSIUS[Vendor.NVIDIA]} °C."),
    ("every XID, hidden or repeated", "note", _XID_COUNTERS, ""),
    ("pending row remaps", "note", (gpu_signals.ROW_REMAP_PENDING,), ""),
    ("NVLink errors", "note", (gpu_signals.NVLINK_RECOVERIES, gpu_signals.NVLINK_CORRECTED_ERRORS),
     "Each GPU generation has its own NVLink fields; see docs/gpu-signals.md."),
)  # fmt: skip
# What is undetected without the metric, the metric, and the suggested fix.
_OTHER_CHECKS = (
    ("InfiniBand ports", "node_infiniband_state_id", "Scrape node_exporter on the GPU nodes."),
    ("silent corruption", "gpu_silent_corruption_total", "Have your own checker export {}."),
)
_INTERMITTENT_METRICS = {"burnwarden_node_drilling", "burnwarden_node_planned"}  # their absence is normal
_FIX_BY_METRIC_PREFIX = {
    "burnwarden_": _SCRAPE_SELF_FIX,
    "job_terminations_total": _SCRAPE_SELF_FIX,
    "DCGM_": "Scrape dcgm-exporter, with these fields in its counters file.",
    "kueue_": "Scrape Kueue's controller. Volcano shows only a queue's depth, never the wait.",
    "checkpoint_": "Export both counters from the training loop, from 0 and with the same labels.",
    "training_": "Export FLOPs done, and the peak of the same GPUs, from the training loop.",
}


async def check_metrics(prometheus: Prometheus, fleet: Fleet | None) -> AsyncIterator[Finding]:
    exported = await find_exported_metrics(
        prometheus, [*SIGNALS_BY_METRIC, *(metric for _, metric, _ in _OTHER_CHECKS)]
    )
    nodes_by_vendor = {
        vendor: names for vendor in Vendor if (names := await _list_reporting_nodes(prometheus, vendor))
    }
    for vendor, names in nodes_by_vendor.items():
        yield Finding("ok", _EXPORTERS[vendor], f"{len(names)} nodes report their GPUs")
    if not nodes_by_vendor:
        detail = (
            f"there is no valid {format_names(TEMPERATURE.metric_names, 3)}:"
            " no GPU gate can fire, and no node can be released"
        )
        suggested_fix = "Run dcgm-exporter or AMD's device-metrics-exporter on each GPU node, and scrape it."
        yield Finding("failed", "dcgm-exporter", detail, suggested_fix)
    elif fleet:
        for finding in _check_node_names(set().union(*nodes_by_vendor.values()), fleet):
            yield finding
    for finding in _check_gate_inputs(exported, nodes_by_vendor):
        yield finding
    async for finding in _check_own_metrics(prometheus):
        yield finding


async def _list_reporting_nodes(prometheus: Prometheus, vendor: Vendor) -> set[str]:
    readings = TEMPERATURE.filter_by_vendor(vendor).select_readings(REAL)
    results = await prometheus.query(f"count by ({', '.join(NODE_LABELS)}) {readings}")
    return {next(filter(None, map(series.labels.get, NODE_LABELS)), "") for series in results}


def _check_gate_inputs(exported: set[str], vendors: Iterable[Vendor]) -> Iterable[Finding]:
    """Check each vendor separately, so that one vendor's metric does not hide the lack of another's."""
    detected = []
    for vendor in vendors:
        for subject, state, signals, advice in _GPU_CHECKS:
            names = list_metric_names(signal.filter_by_vendor(vendor) for signal in signals)
            if exported.intersection(names):
                detected.append(subject)
            elif names:
                # An exporter that publishes the old names may not know the current ones.
                aliases = next(f.names for f in signals[0].fields if f.vendor is vendor)
                uses_current_names = TEMPERATURE.metric_names[0] in exported
                suggested_fix = _ADD_METRIC[vendor].format(
                    aliases[0] if vendor is Vendor.NVIDIA and uses_current_names else aliases[-1]
                )
                yield Finding(
                    state, "gates", f"no metric shows {subject}", f"{suggested_fix} {advice}".strip()
                )
    for subject, metric, suggested_fix in _OTHER_CHECKS:
        if metric in exported:
            detected.append(subject)
        else:
            yield Finding("note", "gates", f"no metric shows {subject}", suggested_fix.format(metric))
    if detected:
        yield Finding("ok", "gates", f"metrics show {'; '.join(dict.fromkeys(detected))}")


def _check_node_names(names: set[str], fleet: Fleet) -> Iterable[Finding]:
    candidates_by_name = {name: fleet.find_candidates(name) for name in names}
    if unknown := [name or '""' for name, nodes in candidates_by_name.items() if len(nodes) != 1]:
        suggested_fix = (
            "Set NODE_NAME in dcgm-exporter's environment, or add a `node` label when scraping it."
        )
        yield Finding(
            "failed",
            "node names",
            f"no single node matches {format_names(unknown)}, so none is cordoned",
            suggested_fix,
        )
    else:
        yield Finding("ok", "node names", "each exporter names one known node")
    covered = {nodes[0] for nodes in candidates_by_name.values() if len(nodes) == 1}
    if (
        unmonitored := fleet.eligible
        - covered
        - {name for name in fleet.eligible if not fleet.nodes[name].ready}
    ):
        suggested_fix = "Check the GPU exporter on those nodes, and its tolerations."
        yield Finding(
            "warning", "dcgm-exporter", f"no GPU metrics come from {format_names(unmonitored)}", suggested_fix
        )


async def _check_own_metrics(prometheus: Prometheus) -> AsyncIterator[Finding]:
    if await prometheus.query('count(burnwarden_node_gpus{exported_node!=""})'):
        yield Finding(
            "failed", "own metrics", "the scrape's `node` label replaces that of the series", _SCRAPE_SELF_FIX
        )
    elif await find_exported_metrics(prometheus, ["burnwarden_runbooks_reload_ok"]):
        yield Finding("ok", "own metrics", "Burnwarden is scraped")
    else:
        detail = "Burnwarden is not scraped: no alert fires if it stops, and the job SLOs have no data"
        yield Finding("warning", "own metrics", detail, _SCRAPE_SELF_FIX)
    suggested_fix = "Scrape Burnwarden's /metrics/drills with honor_labels: true."
    try:
        targets = [
            target for target in await prometheus.list_targets() if "/metrics/drills" in target.scrape_url
        ]
    except PermanentError:
        yield Finding("note", "drill series", "this server does not list its scrape targets", suggested_fix)
        return
    if any(target.health == "up" for target in targets):
        yield Finding("ok", "drill series", "/metrics/drills is scraped")
    else:
        reason = next(
            (f"failing: {target.last_error}" for target in targets if target.last_error), "not scraped"
        )
        yield Finding(
            "warning",
            "drill series",
            f"drills cannot pass, because /metrics/drills is {reason}",
            suggested_fix,
        )


async def check_sli(prometheus: Prometheus, slo: Slo) -> Finding | None:
    """Return the problem with the SLO's data, or None if there is none."""
    sli = slo.sli
    try:
        total_series = await prometheus.query(slo.build_queries(HOUR).total)
        await prometheus.query(slo.build_queries(HOUR).good)
        if not total_series and not isinstance(sli, Events):  # scraping may have begun after the last step
            total_series = await prometheus.query(sli.total)
    except PermanentError as error:
        return Finding("failed", slo.name, f"its query fails: {error}", f"Fix it in {slo.source}.")
    if not total_series:
        queries = (sli.part.query, sli.total.query) if isinstance(sli, Events) else (sli.part, sli.total)
        names = sorted(
            (extract_metric_names(queries[0]) | extract_metric_names(queries[1])) - _INTERMITTENT_METRICS
        )
        exported = await find_exported_metrics(prometheus, names)
        absent = [name for name in names if name not in exported]
        fixes = [
            fix
            for prefix, fix in _FIX_BY_METRIC_PREFIX.items()
            if any(name.startswith(prefix) for name in absent)
        ]
        reason = (
            f"there is no {format_names(absent, 3)}"
            if absent
            else "its metrics exist, but its query matches nothing"
        )
        suggested_fix = " ".join(dict.fromkeys(fixes)) or f"Check the names and labels in {slo.source}."
        if slo.source == "bundled":
            return Finding(
                "note", slo.name, f"no data: {reason}", f"{suggested_fix} Or list it in `slos.disabled`."
            )
        return Finding("warning", slo.name, f"no data: {reason}", suggested_fix)
    if isinstance(sli, Events) and sli.part_is == "good" and total_series[0].value > 0:
        for counter in sli.part.counters:
            if counter.sign > 0 and not await prometheus.query(
                f"count(last_over_time({counter.selector}[1d]))"
            ):
                detail = f"nothing matches {counter.selector}, so every event counts as bad"
                return Finding(
                    "failed", slo.name, detail, "Check its labels; a histogram's `le` must be a bucket."
                )
    return None
