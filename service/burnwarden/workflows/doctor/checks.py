"""Run every doctor check: configuration, destinations, cluster, Prometheus and Alertmanager."""

import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, suppress

from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.config.slos import load_slos
from burnwarden.connectors.alertmanager import Alertmanager
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.factory import connect_backend
from burnwarden.connectors.prometheus import Prometheus
from burnwarden.domain.incidents.context import NotificationRoutes
from burnwarden.domain.yaml_document import DocumentError, read_document
from burnwarden.slo.generate import build_rule_groups
from burnwarden.slo.model import Slo
from burnwarden.workflows.budgets.sources import PrometheusSource
from burnwarden.workflows.doctor.alerting_rules import check_alerting_rules
from burnwarden.workflows.doctor.cluster import check_cluster
from burnwarden.workflows.doctor.findings import Finding
from burnwarden.workflows.doctor.health_queries import check_health_queries
from burnwarden.workflows.doctor.history import check_history
from burnwarden.workflows.doctor.metrics import check_metrics, check_sli
from burnwarden.workflows.doctor.routes import build_sample_alerts, check_peer
from burnwarden.workflows.doctor.rules import check_rules
from burnwarden.workflows.doctor.tasks import check_tasks
from burnwarden.workflows.doctor.trackers import check_trackers

type AreaFinding = tuple[str, Finding]


async def run_checks(settings: Settings, *, history: bool = True) -> AsyncIterator[AreaFinding]:
    """Yield each finding with its area. An unreachable server is one finding and stops no other check."""
    backend, runbook_set = connect_backend(settings), load_runbooks(settings)
    catalog, timing = load_slos(settings.slos), settings.slos.rules
    rules = build_rule_groups(catalog, timing, settings.cluster.label)
    for finding in _check_configuration(settings):
        yield "configuration", finding
    async for finding in check_trackers(settings.destinations):
        yield "destinations", finding
    async with AsyncExitStack() as stack:
        if backend:
            stack.push_async_callback(backend.close)
            config_key = "slurm" if settings.slurm else "kubernetes"
            async for area_finding in _report_connector_error(
                "cluster", config_key, check_cluster(settings, backend)
            ):
                yield area_finding
        async for finding in check_tasks(settings, backend):
            yield "tasks", finding
        fleet = backend.fleet if backend and backend.fleet.loaded else None
        external_labels: dict[str, str] = {}
        if settings.prometheus:
            prometheus = Prometheus(settings.prometheus)
            stack.push_async_callback(prometheus.close)
            checks_by_area = {
                "metrics": check_metrics(prometheus, fleet),
                "rules": check_rules(prometheus, rules, timing, runbook_set),
                "alerts": check_alerting_rules(prometheus, runbook_set, settings),
                "releases": check_health_queries(prometheus, fleet, runbook_set, settings.cluster),
                "slos": _check_slos(prometheus, settings, catalog.slos, history),
            }
            try:
                await prometheus.query("1")
            except ConnectorError as error:
                yield "metrics", _build_unreachable_finding("prometheus", error)
            else:
                external_labels = await _fetch_external_labels(prometheus)
                for finding in _check_cluster_label(settings, external_labels):
                    yield "metrics", finding
                for area, checks in checks_by_area.items():
                    async for area_finding in _report_connector_error(area, "prometheus", checks):
                        yield area_finding
        if settings.alertmanager:
            alerts = build_sample_alerts(rules, external_labels)
            for peer_number, url in enumerate(settings.alertmanager.urls, 1):
                peer = Alertmanager(url, settings.alertmanager)
                stack.push_async_callback(peer.close)
                area = "alertmanager" + f" {peer_number}" * (len(settings.alertmanager.urls) > 1)
                async for area_finding in _report_connector_error(
                    area, "alertmanager", check_peer(peer, settings, alerts, runbook_set)
                ):
                    yield area_finding


async def _report_connector_error(
    area: str, config_key: str, checks: AsyncIterator[Finding]
) -> AsyncIterator[AreaFinding]:
    try:
        async for finding in checks:
            yield area, finding
    except ConnectorError as error:
        yield area, _build_unreachable_finding(config_key, error)


def _build_unreachable_finding(config_key: str, error: ConnectorError) -> Finding:
    return Finding(
        "failed", "server", str(error), f"Check the address and the credentials under `{config_key}`."
    )


def _check_configuration(settings: Settings) -> Iterable[Finding]:
    optional_sections = (
        (
            settings.kubernetes or settings.slurm,
            "cluster",
            "no node is ever cordoned",
            "`kubernetes` or `slurm`",
        ),
        (
            settings.prometheus,
            "prometheus",
            "budgets are unknown, and each release needs an operator",
            "`prometheus.url`",
        ),
        (settings.alertmanager, "alertmanager", "a lost webhook is never recovered", "`alertmanager.urls`"),
    )
    for section, check, effect, config_key in optional_sections:
        if not section:
            yield Finding("warning", check, f"none is configured, so {effect}", f"Set {config_key}.")
    routes = NotificationRoutes([destination.route for destination in settings.destinations])
    for channel in ("page", "ticket"):
        if destination_names := routes.choose_destinations(channel):
            yield Finding("ok", f"{channel}s", f"they go to {', '.join(destination_names)}")
        else:
            yield Finding(
                "warning", f"{channel}s", "no destination receives them", "Add one under `destinations`."
            )
    if settings.dry_run:
        yield Finding(
            "note", "dry run", "decisions are only recorded", "Set `dry_run: false` to act on them."
        )


async def _fetch_external_labels(prometheus: Prometheus) -> dict[str, str]:
    """Return the external labels, on which routes may match. Only Prometheus itself shows them."""
    with suppress(ConnectorError, DocumentError):
        labels = read_document(await prometheus.get_config(), "Prometheus").get("global", "external_labels")
        if labels and isinstance(labels.content, dict):
            return {name: value.text or "" for name, value in labels.content.items()}
    return {}


def _check_cluster_label(settings: Settings, external_labels: dict[str, str]) -> Iterable[Finding]:
    label, value = settings.cluster.label, settings.cluster.value
    if value and external_labels.get(label, value) != value:
        detail = (
            f"Prometheus's alerts have {label}={external_labels[label]}, so they count as another cluster's"
        )
        yield Finding("failed", "cluster label", detail, f"`cluster.value` is {value}; make the two agree.")


async def _check_slos(
    prometheus: Prometheus, settings: Settings, slos: Sequence[Slo], history: bool
) -> AsyncIterator[Finding]:
    now, retention = time.time(), await prometheus.get_retention()
    for slo in slos:
        if problem := await check_sli(prometheus, slo):
            yield problem
        elif not history:
            yield Finding("ok", slo.name, "it has data")
        else:
            try:
                source = PrometheusSource(prometheus, settings.cluster)
                yield await check_history(source, slo, settings.budgets, now, retention)
            except ConnectorError as error:
                yield Finding("warning", slo.name, f"its history could not be read: {error}")
