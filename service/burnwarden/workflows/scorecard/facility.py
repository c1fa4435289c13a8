"""The facility layer: thermal headroom from the ledger, and the user's own queries from Prometheus."""

import asyncio
import math
import re

from burnwarden.config.jobs import FacilityQuery, ScorecardSettings
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.scorecard.metrics import Figure, Layer, compute_mean, compute_ratio
from burnwarden.slo.model import Slo
from burnwarden.slo.promql import quote_string
from burnwarden.store import scorecard
from burnwarden.store.database import Database

_POINT_COUNT = 250
_QUERY_TIMEOUT_SECONDS = 5.0  # a slow Prometheus must not delay the layers that do not need it


async def build_facility_layer(
    db: Database,
    prometheus: Prometheus | None,
    settings: ScorecardSettings,
    thermal: Slo | None,
    since: float,
    until: float,
    pool: str | None,
) -> Layer:
    queries = settings.facility
    headroom, *query_metrics = await asyncio.gather(
        _compute_thermal_headroom(db, settings.thermal_slo, thermal, since, until, pool),
        *(_query_facility_metric(prometheus, query, since, until, pool) for query in queries),
    )
    metrics = {"thermal_headroom": headroom} | dict(
        zip((query.name for query in queries), query_metrics, strict=True)
    )
    is_empty = all(metric.value is None for metric in metrics.values())
    return Layer(metrics, "No facility data is known for this period." if is_empty else "")


async def _compute_thermal_headroom(
    db: Database, slo_name: str, slo: Slo | None, since: float, until: float, pool: str | None
) -> Figure:
    label = "Thermal headroom"
    if slo is None:
        return Figure(label, None, "ratio", f"there is no SLO {slo_name}")
    async with db.read() as connection:
        good, total = await scorecard.sum_slo_events(connection, slo.name, slo.definition, since, until)
        previous_counts = await scorecard.sum_slo_events(
            connection, slo.name, slo.definition, 2 * since - until, since
        )
    scope = "" if pool is None else ", in all pools"
    basis = f"good by SLO {slo.name} / {total:,.0f} {slo.unit} observed{scope}"
    return Figure(label, compute_ratio(good, total), "ratio", basis, compute_ratio(*previous_counts))


async def _query_facility_metric(
    prometheus: Prometheus | None, definition: FacilityQuery, since: float, until: float, pool: str | None
) -> Figure:
    label = definition.title or definition.name
    if prometheus is None:
        return Figure(label, None, definition.unit, "no Prometheus is configured")
    query = definition.query.replace("$pool", quote_string(".*" if pool is None else re.escape(pool)))
    step = max((until - since) / _POINT_COUNT, 1)
    try:
        series = await asyncio.wait_for(
            prometheus.query_range(query, 2 * since - until + step / 2, until, step), _QUERY_TIMEOUT_SECONDS
        )
    except (ConnectorError, TimeoutError) as error:
        return Figure(label, None, definition.unit, f"the query failed: {str(error) or 'it timed out'}")
    samples = [
        (sample_time, value)
        for result in series
        for sample_time, value in result.samples
        if math.isfinite(value)
    ]
    coverage = min(
        len({sample_time for sample_time, _ in samples if sample_time >= since}) * step / (until - since), 1
    )
    scope = "" if pool is None or "$pool" in definition.query else ", in all pools"
    return Figure(
        label,
        compute_mean(value for sample_time, value in samples if sample_time >= since),
        definition.unit,
        f"mean over the {coverage:.0%} of the period that has data{scope}",
        compute_mean(value for sample_time, value in samples if sample_time < since),
    )
