"""Wire the real service to the simulated cluster, monitoring and destinations."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from random import Random

from litestar import Litestar
from msgspec import structs

from burnwarden.app import Service
from burnwarden.config.backends import KubernetesSettings
from burnwarden.config.budgets import BudgetSettings
from burnwarden.config.drills import DrillSettings
from burnwarden.config.jobs import JobSettings
from burnwarden.config.settings import Settings
from burnwarden.connectors.factory import Connectors
from burnwarden.demo import destinations, fleet, monitoring, tasks
from burnwarden.demo.cluster import SimulatedCluster
from burnwarden.demo.jobs import JobQueue
from burnwarden.demo.ledger import SimulatedLedgerSource
from burnwarden.demo.scenario import EventPrinter, Scenario
from burnwarden.demo.seed import HistorySeeder
from burnwarden.domain.policy import ClusterName, Guards, Releases, Storms
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.units import MINUTE, Duration

LABEL = f"Demo: a simulated fleet of {fleet.SIZE} nodes"
_SOAK_SPEEDUP = 90  # 30 minutes pass in 20 seconds


def build_demo_settings(directory: Path, listen: str, speed: float) -> Settings:
    """Build the settings without reading a file or a variable, so that no real installation is touched."""
    return Settings(
        listen=listen,
        state_dir=directory,
        log_level="warning",
        cluster=ClusterName(value="simulated"),
        kubernetes=KubernetesSettings(
            kubeconfig=directory / "no-kubeconfig"
        ),  # only selects the backend kind
        prometheus=monitoring.SETTINGS,
        destinations=destinations.SETTINGS,
        tasks=tasks.SETTINGS,
        guards=Guards(window=Duration(max(2 * MINUTE / speed, 10))),
        releases=Releases(check_every=Duration(max(5 / speed, 1))),
        storms=Storms(window=Duration(MINUTE / speed)),
        budgets=BudgetSettings(
            sync_every=Duration(max(10 / speed, 2)), delay=Duration(1), gpu_hour_price=2.5
        ),
        jobs=JobSettings(attribution_delay=Duration(2)),
        drills=DrillSettings(destinations=(destinations.DRILL_DESTINATION,)),
    )


def create_demo(settings: Settings, print_event: EventPrinter, speed: float) -> Litestar:
    cluster, queue = SimulatedCluster(), JobQueue(Random(7))
    simulated_monitoring = monitoring.SimulatedMonitoring(cluster)
    simulated_destination = destinations.SimulatedDestination(print_event)
    simulated_executor = tasks.SimulatedExecutor(cluster, print_event, speed)
    connectors = Connectors(
        backend=cluster,
        prometheus=simulated_monitoring,
        destinations={destination.name: simulated_destination for destination in settings.destinations},
        create_executor=lambda *_: simulated_executor,
    )
    service = Service(settings, connectors, prometheus_source=SimulatedLedgerSource(cluster))

    @asynccontextmanager
    async def run_demo() -> AsyncIterator[None]:
        try:
            await HistorySeeder(service, cluster, queue, time.time()).seed_database()
        except BaseException:
            await service.stop()
            raise
        runbooks = service.context_provider.runbooks
        service.context_provider.replace_runbooks(_shorten_soaks(runbooks, _SOAK_SPEEDUP * speed))
        async with service.run():
            Scenario(service, cluster, simulated_monitoring, queue, print_event, speed).start()
            yield

    app = service.build_app(run_demo)
    app.state["demo"] = LABEL
    return app


def _shorten_soaks(runbook_set: RunbookSet, factor: float) -> RunbookSet:
    runbooks = (
        structs.replace(
            runbook, release=structs.replace(runbook.release, soak=Duration(runbook.release.soak / factor))
        )
        for runbook in runbook_set.runbooks
    )
    return RunbookSet(runbooks, runbook_set.severities)
