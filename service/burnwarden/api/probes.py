"""Probes and metrics. They need no token."""

from litestar import Response, Router, get

from burnwarden.api.access import PUBLIC
from burnwarden.api.common_schemas import Injected
from burnwarden.domain.errors import UnavailableError
from burnwarden.workflows.system.database_probe import DatabaseProbe
from burnwarden.workflows.system.metrics import Metrics


@get("/healthz", role=PUBLIC, operation_id="getHealth", summary="Whether the process is alive")
async def get_health() -> str:
    """It does not query the database, because a restart would not fix a database outage."""
    return "ok\n"


@get("/readyz", role=PUBLIC, operation_id="getReadiness", summary="Whether alerts can be committed")
async def get_readiness(write_probe: Injected[DatabaseProbe]) -> str:
    if not await write_probe.run():
        # The cause is omitted because it names hosts and users, and this route is public.
        raise UnavailableError("the database does not commit writes")
    return "ok\n"


@get("/metrics", role=PUBLIC, operation_id="getMetrics", summary="Own metrics", media_type="text/plain")
async def get_metrics(metrics: Injected[Metrics]) -> Response[bytes]:
    return Response(await metrics.render(), media_type="text/plain; version=0.0.4")


router = Router("/", route_handlers=[get_health, get_readiness, get_metrics], tags=["Probes"])
