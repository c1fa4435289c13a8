"""Confirms a job's checkpoint from the counter `checkpoint_write_success_total` in Prometheus."""

import json
import math

from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.incidents import checkpoints
from burnwarden.domain.incidents.checkpoints import Confirmation
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.units import MINUTE

_COUNTER_NAME = "checkpoint_write_success_total"
_MAX_SCRAPE_INTERVAL_SECONDS = 2 * MINUTE  # an increase is visible only with the sample before it


async def query_confirmation(
    prometheus: Prometheus, job_id: str, cordoned_at: float, context: DecisionContext
) -> Confirmation | None:
    namespace, _, name = job_id.rpartition("/")
    matchers = [f"training_job={json.dumps(name)}", f'{DRILL_LABEL}=""']
    if namespace:
        matchers.append(f"namespace={json.dumps(namespace)}")
    age_seconds = min(max(context.now - cordoned_at, 0), checkpoints.MAX_CHECKPOINT_AGE_SECONDS)
    range_seconds = math.ceil(age_seconds + _MAX_SCRAPE_INTERVAL_SECONDS)
    result = await prometheus.query(f"{_COUNTER_NAME}{{{','.join(matchers)}}}[{range_seconds}s]")
    writers = [series.samples for series in result if context.is_local_alert(series.labels)]
    return checkpoints.find_counter_confirmation(writers, cordoned_at)
