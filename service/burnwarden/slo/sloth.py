"""Reads Sloth's `prometheus/v1` files and its PrometheusServiceLevel resource."""

from collections.abc import Iterator
from typing import Any

from msgspec import field

from burnwarden.domain.runbooks.model import StrictStruct
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import Document
from burnwarden.slo.indicators import build_bare_ratio_sli, build_ratio_sli
from burnwarden.slo.model import Alerting, Sli, Slo
from burnwarden.slo.options import (
    apply_options,
    check_alert_name,
    check_templates,
    locate_errors,
    parse_target_percent,
    read_options,
    read_query,
    sanitize_alert_labels,
)
from burnwarden.slo.windows import Window

# The resource uses camelCase keys where the plain file uses snake_case.
_RESOURCE_KEYS = {
    "errorQuery": "error_query",
    "totalQuery": "total_query",
    "errorRatioQuery": "error_ratio_query",
    "pageAlert": "page_alert",
    "ticketAlert": "ticket_alert",
    "sloPlugins": "slo_plugins",
}
_PLUGIN_ERROR = "Sloth plugins are Go programs, which Burnwarden cannot run"
_ALERT_PLUGIN = "sloth.dev/core/alert_rules/v1"
# These validate, log, or write Sloth's own rules. None changes what is measured or when an alert fires.
_IGNORED_PLUGINS = {
    *(f"sloth.dev/core/{name}/v1" for name in ("alert_rules", "metadata_rules", "sli_rules")),
    *(f"sloth.dev/core/{name}/v1" for name in ("debug", "noop", "validate")),
    *(f"sloth.dev/contrib/{name}/v1" for name in ("info_labels", "rule_intervals")),
    "sloth.dev/contrib/validate_victoria_metrics/v1",
}


class _Plugin(StrictStruct, frozen=True, kw_only=True):
    id: str
    priority: int = 0
    config: Any = None


class _PluginChain(StrictStruct, frozen=True, kw_only=True):
    override_previous: bool = field(name="overridePrevious", default=False)
    chain: tuple[_Plugin, ...] = ()


class _Events(StrictStruct, frozen=True, kw_only=True):
    error_query: str
    total_query: str


class _Raw(StrictStruct, frozen=True, kw_only=True):
    error_ratio_query: str


class _Sli(StrictStruct, frozen=True, kw_only=True):
    events: _Events | None = None
    raw: _Raw | None = None
    plugin: Any = None


class _Alert(StrictStruct, frozen=True, kw_only=True):
    disable: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class _Alerting(StrictStruct, frozen=True, kw_only=True):
    name: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    page_alert: _Alert = field(default_factory=_Alert)
    ticket_alert: _Alert = field(default_factory=_Alert)


class _Slo(StrictStruct, frozen=True, kw_only=True):
    name: str
    objective: float
    sli: _Sli
    description: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    plugins: _PluginChain = field(default_factory=_PluginChain)
    alerting: _Alerting = field(default_factory=_Alerting)


class _Spec(StrictStruct, frozen=True, kw_only=True):
    service: str
    slos: list[_Slo]
    version: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    slo_plugins: _PluginChain = field(default_factory=_PluginChain)


def read_sloth(document: Document, period: float) -> Iterator[tuple[Slo, Document]]:
    """Yield each SLO with its document. Sloth files have no period, so `period` is their window."""
    body = document.get("spec") if document.get("apiVersion") else document
    if body is None:
        raise document.build_error("'spec' is missing")
    body = _normalize_keys(body)
    spec = convert_document(body, _Spec)
    _check_plugins(spec.slo_plugins, body, "slo_plugins")
    if not spec.slos:
        raise body.build_error("slos: the list is empty", "slos")
    for index, slo_spec in enumerate(spec.slos):
        slo_document = body.get("slos", index) or body
        _check_plugins(slo_spec.plugins, slo_document, "plugins")
        check_templates(body.get("labels"), slo_document.get("labels"), slo_document.get("alerting"))
        check_alert_name(slo_spec.alerting.name, slo_document, "alerting", "name")
        options = read_options(
            slo_document,
            document.get("metadata", "annotations"),
            body.get("labels"),
            slo_document.get("labels"),
        )
        name = f"{spec.service}-{slo_spec.name}"
        sloth_labels = {"sloth_id": name, "sloth_service": spec.service, "sloth_slo": slo_spec.name}
        slo = Slo(
            name=name,
            title=slo_spec.name,
            description=slo_spec.description.strip(),
            service=spec.service,
            target=parse_target_percent(slo_spec.objective, slo_document, "objective"),
            window=Window(period),
            sli=_build_sli(slo_spec.sli, slo_document.get("sli") or slo_document, grouped=False),
            group_sli=_build_sli(
                slo_spec.sli, slo_document.get("sli") or slo_document, grouped=options.grouped
            ),
            labels=sanitize_alert_labels(spec.labels | slo_spec.labels) | sloth_labels,
            page=_build_alerting(slo_spec.alerting, slo_spec.alerting.page_alert, "page"),
            ticket=_build_alerting(slo_spec.alerting, slo_spec.alerting.ticket_alert, "ticket"),
            source=document.source,
        )
        yield apply_options(slo, options, slo_document), slo_document


def _check_plugins(plugins: _PluginChain, document: Document, key: str) -> None:
    for index, plugin in enumerate(plugins.chain):
        if plugin.id not in _IGNORED_PLUGINS:
            raise document.build_error(f"{_PLUGIN_ERROR}; remove {plugin.id[:100]!r}", key, "chain", index)
    if plugins.override_previous and all(plugin.id != _ALERT_PLUGIN for plugin in plugins.chain):
        raise document.build_error(
            f"overridePrevious without {_ALERT_PLUGIN} is not supported; to have no alerts, set `disable` "
            "in page_alert and ticket_alert",
            key,
        )


def _normalize_keys(document: Document) -> Document:
    content = document.content
    if isinstance(content, list):
        content = [_normalize_keys(child) for child in content]
    elif isinstance(content, dict):
        content = {
            _RESOURCE_KEYS.get(key, key): child
            if key in ("labels", "annotations")
            else _normalize_keys(child)
            for key, child in content.items()
        }
    return Document(document.origin, document.first_line, content, document.text)


def _build_sli(sli: _Sli, document: Document, *, grouped: bool) -> Sli:
    if sli.plugin is not None:
        raise document.build_error(
            f"{_PLUGIN_ERROR}; write the SLI's queries under `events` or `raw`", "plugin"
        )
    if sli.raw and not sli.events:
        ratio = read_query(sli.raw.error_ratio_query, document, "raw", "error_ratio_query")
        with locate_errors(document, "raw"):
            return build_bare_ratio_sli(ratio, "bad", grouped=grouped)
    if sli.raw or not sli.events:
        raise document.build_error("sli: give exactly one of events and raw")
    errors = read_query(sli.events.error_query, document, "events", "error_query")
    total = read_query(sli.events.total_query, document, "events", "total_query")
    # Sloth divides the queries unchanged, so a bare selector is a gauge regardless of its name.
    with locate_errors(document, "events"):
        return build_ratio_sli(errors, "bad", total, counter=False, grouped=grouped)


def _build_alerting(shared: _Alerting, alert: _Alert, severity: str) -> Alerting:
    return Alerting(
        name=shared.name,
        labels=sanitize_alert_labels(shared.labels | alert.labels) | {"sloth_severity": severity},
        annotations=sanitize_alert_labels(shared.annotations | alert.annotations),
        disabled=alert.disable,
    )
