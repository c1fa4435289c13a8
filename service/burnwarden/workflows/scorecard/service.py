"""Scorecards, outage lists and postmortems for the API and the console."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.errors import InvalidError, NotFoundError
from burnwarden.domain.scorecard.costs import Prices, add_costs
from burnwarden.domain.scorecard.fleet import FleetRecord, Forecast
from burnwarden.domain.scorecard.model import Scorecard, build_scorecard, drop_comparison
from burnwarden.domain.scorecard.vendor_claims import VendorClaim
from burnwarden.domain.scorecard.workload import Work
from burnwarden.domain.units import DAY, format_timestamp, to_datetime
from burnwarden.slo.model import Slo
from burnwarden.store import checkpoints, costs, retention, scorecard, vendor_claims
from burnwarden.store.database import Database
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider
from burnwarden.workflows.queries.incidents import IncidentQueries
from burnwarden.workflows.scorecard.facility import build_facility_layer
from burnwarden.workflows.scorecard.outages import Batches, iter_outage_batches
from burnwarden.workflows.scorecard.postmortem import render_postmortem

DEFAULT_PERIOD_SECONDS = 28 * DAY


def resolve_period(since: float | None, until: float | None) -> tuple[float, float]:
    """Default to the last 28 days. `until` is capped at now, so that the future is not counted as good."""
    now = time.time()
    until = now if until is None else min(until, now)
    since = until - DEFAULT_PERIOD_SECONDS if since is None else since
    if since >= until:
        raise InvalidError("`since` must be before `until`, and in the past")
    return since, until


async def get_retained_period(
    db: Database, since: float | None, until: float | None
) -> tuple[float, float, float]:
    """Return the part of the period that retention has kept, and the time from which history is complete."""
    since, until = resolve_period(since, until)
    async with db.read() as connection:
        complete_since = await retention.get_complete_since(connection)
    if complete_since >= until:
        raise InvalidError(
            f"retention has deleted the history before {format_timestamp(complete_since)}; "
            "see `retention.history`"
        )
    return max(since, complete_since), until, complete_since


class ScorecardService:
    def __init__(
        self,
        db: Database,
        context_provider: DecisionContextProvider,
        incident_queries: IncidentQueries,
        slos: Mapping[str, Slo],
        prometheus: Prometheus | None = None,
    ) -> None:
        self._db = db
        self._context_provider = context_provider
        self._incident_queries = incident_queries
        self._slos = slos
        self._prometheus = prometheus

    async def build_scorecard(
        self,
        since: float | None = None,
        until: float | None = None,
        pool: str | None = None,
        job_nodes: int | None = None,
        checkpoint_time: float | None = None,
    ) -> Scorecard:
        settings = self._context_provider.settings
        since, until, complete_since = await get_retained_period(self._db, since, until)
        previous_since, pools = 2 * since - until, await self._list_pools(pool)
        thermal = self._slos.get(settings.scorecard.thermal_slo)
        work, work_before, record, facility_layer = await asyncio.gather(
            self._sum_workload(since, until, pool),
            self._sum_workload(previous_since, since, pool),
            self._load_fleet_record(previous_since - settings.lemons.window, until, pool),
            build_facility_layer(self._db, self._prometheus, settings.scorecard, thermal, since, until, pool),
        )
        job = Forecast(
            job_nodes or settings.scorecard.job_nodes,
            settings.scorecard.checkpoint_time if checkpoint_time is None else checkpoint_time,
        )
        draw = partial(
            build_scorecard, since, until, pool=pool, pools=pools, work=work, work_before=work_before
        )
        # In a thread, because computing a large fleet's year would delay cordons.
        card = await asyncio.to_thread(
            draw, record=record, lemons=settings.lemons, job=job, facility=facility_layer
        )
        prices = Prices(
            settings.budgets.gpu_hour_price, settings.budgets.pool_prices, settings.budgets.currency
        )
        if prices.is_configured:
            async with self._db.read() as connection:
                usage = await costs.sum_pool_usage(connection, since, until, pool)
                previous_usage = await costs.sum_pool_usage(connection, previous_since, since, pool)
            card = add_costs(card, usage, previous_usage, prices)
        return drop_comparison(card, complete_since) if previous_since < complete_since else card

    async def list_outages(
        self,
        since: float | None = None,
        until: float | None = None,
        *,
        node: str | None = None,
        pool: str | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> tuple[Batches, int]:
        """Return the outages that overlap the period, by node and then time, and their total count."""
        since, until = resolve_period(since, until)
        await self._list_pools(pool)
        node = self._resolve_node_name(node)
        async with self._db.read() as connection:
            downtimes, total = await scorecard.list_downtimes(
                connection, since, until, node=node, pool=pool, offset=offset, limit=limit
            )
        return iter_outage_batches(self._db, downtimes, time.time()), total

    async def build_vendor_claim(
        self,
        since: float | None = None,
        until: float | None = None,
        *,
        node: str | None = None,
        pool: str | None = None,
    ) -> VendorClaim:
        since, until, _ = await get_retained_period(self._db, since, until)
        await self._list_pools(pool)
        async with self._db.read_snapshot() as connection:
            evidence = await vendor_claims.load_evidence(
                connection, since, until, node=self._resolve_node_name(node), pool=pool
            )
        nodes = await asyncio.to_thread(
            lambda: [evidence[name].build_claim(name, since, until) for name in sorted(evidence)]
        )
        return VendorClaim(to_datetime(since), to_datetime(until), nodes)

    def _resolve_node_name(self, name: str | None) -> str | None:
        """A node that has left the cluster keeps the given `name`."""
        fleet = self._context_provider.fleet
        return names[0] if name and fleet and len(names := fleet.find_candidates(name)) == 1 else name

    async def render_postmortem(self, incident_id: int) -> str:
        detail = await self._incident_queries.get_incident_detail(incident_id)
        return await render_postmortem(self._db, detail, self._context_provider.settings.public_url)

    async def _list_pools(self, selected_pool: str | None) -> list[str]:
        """Return the pool names. Reject an unknown pool, which would otherwise look free of faults."""
        async with self._db.read() as connection:
            pools = await scorecard.list_pools(connection)
            if (
                selected_pool is None
                or selected_pool in pools
                or await scorecard.has_job_runs(connection, selected_pool)
            ):
                return [pool for pool in pools if pool]
        raise NotFoundError(
            f"there is no pool {selected_pool!r}; the pools are: {', '.join(pools[:20]) or 'none'}"
        )

    async def _sum_workload(self, since: float, until: float, pool: str | None) -> Work:
        async with self._db.read() as connection:
            work = await scorecard.sum_workload(connection, since, until, pool)
            return await checkpoints.add_eviction_totals(connection, work, since, until, pool)

    async def _load_fleet_record(self, since: float, until: float, pool: str | None) -> FleetRecord:
        async with self._db.read() as connection:
            return await scorecard.load_fleet_record(connection, since, until, pool)
