"""Create the clients of the external systems that the settings name."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from burnwarden.config.settings import Settings
from burnwarden.connectors.alertmanager import Alertmanager
from burnwarden.connectors.backend import Backend
from burnwarden.connectors.destinations import create_destination
from burnwarden.connectors.destinations.alertmanager import AlertmanagerPeers
from burnwarden.connectors.destinations.base import Destination
from burnwarden.connectors.executors import create_executor
from burnwarden.connectors.executors.cache import ExecutorFactory
from burnwarden.connectors.prometheus import Prometheus

# Only the configured backend is imported, because the Kubernetes client is slow to load.
lazy from burnwarden.connectors.kubernetes.backend import KubernetesBackend
lazy from burnwarden.connectors.kubernetes.freeze import FreezeMap
lazy from burnwarden.connectors.kubernetes.jobs import JobWatch
lazy from burnwarden.connectors.kubernetes.probe import probe_admission
lazy from burnwarden.connectors.slurm.backend import SlurmBackend


class KubernetesFeatures:
    """The optional connectors that need the Kubernetes API. Each is None if it is not in use.

    A dataclass would evaluate these annotations, and so resolve the lazy imports.
    """

    freeze_map: FreezeMap | None = None
    job_watch: JobWatch | None = None
    admission_probe: Callable[[], Awaitable[str]] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Connectors:
    backend: Backend | None = None
    kubernetes: KubernetesFeatures = field(default_factory=KubernetesFeatures)
    prometheus: Prometheus | None = None
    alertmanagers: Sequence[Alertmanager] = ()
    destinations: Mapping[str, Destination | AlertmanagerPeers] = field(default_factory=dict)
    create_executor: ExecutorFactory = create_executor

    def prepare_monitoring_reload(self, settings: Settings) -> Callable[[], None]:
        """Load the credentials of Prometheus and Alertmanager, and return the function that applies them."""
        swaps = []
        if self.prometheus and settings.prometheus:
            swaps.append(self.prometheus.prepare_reload(settings.prometheus))
        if settings.alertmanager:
            swaps += [peer.prepare_reload(settings.alertmanager) for peer in self.alertmanagers]

        def swap_credentials() -> None:
            for swap in swaps:
                swap()

        return swap_credentials

    async def close(self) -> None:
        for connector in (self.backend, self.prometheus, *self.alertmanagers, *self.destinations.values()):
            if connector is not None:
                await connector.close()


def create_connectors(settings: Settings) -> Connectors:
    backend, alertmanager = connect_backend(settings), settings.alertmanager
    return Connectors(
        backend=backend,
        kubernetes=_connect_kubernetes_features(settings, backend),
        prometheus=Prometheus(settings.prometheus) if settings.prometheus else None,
        alertmanagers=[Alertmanager(url, alertmanager) for url in alertmanager.urls] if alertmanager else (),
        destinations={
            destination.name: create_destination(destination) for destination in settings.destinations
        },
    )


def connect_backend(settings: Settings) -> Backend | None:
    if settings.kubernetes:
        return KubernetesBackend(settings.kubernetes)
    if settings.slurm:
        return SlurmBackend(settings.slurm)
    return None


def _connect_kubernetes_features(settings: Settings, backend: Backend | None) -> KubernetesFeatures:
    features, admission = KubernetesFeatures(), settings.budgets.admission
    if settings.kubernetes and isinstance(backend, KubernetesBackend):
        if admission.enabled and not settings.dry_run:
            features.freeze_map = FreezeMap(backend.client, admission)
        if admission.enabled and (deployment := settings.drills.admission_probe):
            features.admission_probe = partial(probe_admission, backend.client, deployment)
        if settings.jobs.watch:
            features.job_watch = JobWatch(
                backend.client, settings.kubernetes.gpu_resources, backend.pod_cache
            )
    return features
