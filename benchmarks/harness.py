"""The servers that the benchmarks share, and Burnwarden in its default configuration."""

from contextlib import ExitStack, contextmanager
from functools import cached_property

from tests.support.destinations import FakeJira, FakePagerDuty
from tests.support.kubernetes import Kubernetes
from tests.support.postgres import Postgres
from tests.support.service import Service
from tests.support.webhooks import build_alert

FLEET_SIZE = 2048
OPEN_GUARDS = {"max_out": "100%", "max_new": "100%"}


class BenchmarkHarness(ExitStack):
    def __init__(self, seconds, rounds):
        super().__init__()
        self.seconds, self.rounds = seconds, rounds

    @cached_property
    def postgres(self):
        return self.enter_context(Postgres(fsync=True))

    @cached_property
    def kubernetes(self):
        server = self.enter_context(Kubernetes())
        server.names = server.add_nodes(FLEET_SIZE)
        return server

    @contextmanager
    def run_service(self, *, cluster=True, **config):
        """Yield a service with tokens, the bundled runbooks, a pager, a tracker and a new database."""
        with (
            FakePagerDuty() as pager,
            FakeJira() as tracker,
            self.postgres.create_temporary_database() as database,
        ):
            shipped = {
                "database_url": database,
                "kubernetes": self.kubernetes.config if cluster else None,
                "destinations": [pager.build_config(), tracker.build_config()],
            }
            with Service(shipped | config) as service:
                service.pager, service.tracker = pager, tracker
                yield service

    def count(self, service, rows):
        return int(self.postgres.run_sql(f"SELECT count(*) FROM {rows}", service.config["database_url"]))


def build_ordinary_alert(alert_id):
    """An alert of eight labels and three annotations that is its own incident, and pages."""
    alert = build_alert(
        "ServiceErrorRateHigh",
        severity="critical",
        instance=f"api-{alert_id}.svc.example:8080",
        job="api",
        namespace="serving",
        service="gateway",
        environment="Production",
        team="platform",
        annotations={
            "summary": "More than 5% of requests fail",
            "description": f"api-{alert_id} has answered 7.3% of requests with an error for ten minutes.",
            "runbook_url": "https://runbooks.example/service-errors",
        },
    )
    return alert | {"fingerprint": str(alert_id)}


def build_thermal_alert(node, gpu=0, **labels):
    return build_alert(
        "GpuThermalHeadroomCritical",
        severity="critical",
        Hostname=node,
        gpu=gpu,
        UUID=f"GPU-{node}-{gpu}",
        modelName="NVIDIA H100 80GB HBM3",
        job="dcgm-exporter",
        instance=f"{node}:9400",
        annotations={
            "summary": "A GPU is within 2 degrees of slowdown",
            "description": f"GPU {gpu} of {node} has been at 88 degrees for two minutes.",
            "runbook": "gpu-health-gating: cordon and drain",
        },
        **labels,
    )
