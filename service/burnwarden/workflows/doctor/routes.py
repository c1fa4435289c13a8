"""Check that Alertmanager routes the generated alerts to Burnwarden, and drill alerts nowhere else."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from burnwarden.config.destinations import AlertmanagerDestinationSettings
from burnwarden.config.settings import Settings
from burnwarden.connectors.alertmanager import Alertmanager, Silence
from burnwarden.domain.alertmanager_config import AlertmanagerConfig, build_matcher
from burnwarden.domain.notifications.model import FORWARDED_LABEL
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.domain.units import MINUTE, format_duration, format_timestamp
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.slo.burn import BURN_LABEL
from burnwarden.slo.options import SELF_LABEL
from burnwarden.slo.rules import Alert, Group
from burnwarden.workflows.doctor.findings import Finding, format_names

Labels = dict[str, str]


def build_sample_alerts(groups: Sequence[Group], external_labels: Mapping[str, str]) -> list[Labels]:
    """Return the labels with which each generated alert would reach Alertmanager."""
    return [
        {**external_labels, "alertname": rule.name, **rule.labels}
        | ({"node": "any-node"} if "$labels.node" in rule.annotations.get("summary", "") else {})
        | ({"xid": "79"} if rule.name == "GpuXidFatal" else {})
        for group in groups
        for rule in group.rules
        if isinstance(rule, Alert)
    ]


async def check_peer(
    peer: Alertmanager, settings: Settings, alerts: Sequence[Labels], runbook_set: RunbookSet
) -> AsyncIterator[Finding]:
    assert settings.alertmanager
    status, url_count = await peer.get_status(), len(settings.alertmanager.urls)
    if status.peers > url_count:
        detail = (
            f"it has {status.peers} peers, and {url_count} listed: a firing alert could count as resolved"
        )
        yield Finding(
            "warning", "peers", detail, "List each peer in `alertmanager.urls`, not a load balancer."
        )
    else:
        yield Finding("ok", "server", f"version {status.version} answers")
    try:
        config = AlertmanagerConfig(status.config)
    except DocumentError as error:
        yield Finding("warning", "routes", f"its routes cannot be checked: {error}")
        return
    if not (own_receivers := config.find_own_receivers(settings.alertmanager.receivers)):
        suggested_fix = (
            "Add the receiver that `burnwarden serve` prints, or name yours in `alertmanager.receivers`."
        )
        yield Finding("failed", "receiver", "no receiver posts to Burnwarden", suggested_fix)
        return
    findings = (
        *_check_receivers(config, own_receivers),
        *_check_delivery(
            config, own_receivers, [labels for labels in alerts if SELF_LABEL not in labels], runbook_set
        ),
        *_check_drill_route(config, own_receivers, alerts),
        _check_own_alerts(config, own_receivers, [labels for labels in alerts if SELF_LABEL in labels]),
        *_check_forwarded_pages(config, own_receivers, settings, peer.url),
        _check_heartbeat(config, own_receivers, settings.heartbeats),
        *_check_silences(await peer.list_silences(), alerts),
    )
    for finding in findings:
        yield finding


def _check_receivers(config: AlertmanagerConfig, own_receivers: set[str]) -> Iterable[Finding]:
    for name in sorted(own_receivers):
        hooks = config.receivers[name].webhooks
        hook = next((hook for hook in hooks if hook.is_ours), hooks[0])
        if not hook.http_config.keys() & {
            "authorization",
            "bearer_token",
            "bearer_token_file",
            "http_headers",
        }:
            suggested_fix = "Set http_config.authorization.credentials_file to a token with the webhook role."
            yield Finding(
                "failed", "receiver", f"{name} sends no token, so every webhook is refused", suggested_fix
            )
        elif not hook.send_resolved:
            yield Finding(
                "failed", "receiver", f"{name} does not send resolved alerts", "Set send_resolved: true."
            )
        elif hook.max_alerts:
            detail = (
                f"{name} drops all but {hook.max_alerts} alerts of a group, which must then be reconciled"
            )
            yield Finding("warning", "receiver", detail, "Remove max_alerts.")
        else:
            caveat = "; its address is hidden, so only a drill can show that it is right" * hook.is_hidden
            yield Finding("ok", "receiver", f"{name} sends a token, and resolutions{caveat}")


def _check_delivery(
    config: AlertmanagerConfig, own_receivers: set[str], alerts: Sequence[Labels], runbook_set: RunbookSet
) -> Iterable[Finding]:
    unrouted, wait_by_alert, muted = [], {}, []
    for labels in alerts:
        name = labels["alertname"]
        if not (
            routes := [route for route in config.match_routes(labels) if route.receiver in own_receivers]
        ):
            unrouted.append(name)
        elif runbook_set.match(labels).cordons:
            if (wait := min(route.group_wait or 0 for route in routes)) > MINUTE:
                wait_by_alert[name] = wait
            if all(route.mute_time_intervals or route.active_time_intervals for route in routes):
                muted.append(name)
    if unrouted:
        suggested_fix = (
            f"Add a route to {min(own_receivers)} above the others; `continue: true` lets them match as well."
        )
        yield Finding(
            "failed", "routes", f"these never reach Burnwarden: {format_names(unrouted)}", suggested_fix
        )
    else:
        yield Finding("ok", "routes", "every generated alert reaches Burnwarden")
    if wait_by_alert:
        max_wait = format_duration(max(wait_by_alert.values()))
        detail = f"a cordon waits up to {max_wait} for {format_names(wait_by_alert)}"
        yield Finding("warning", "routes", detail, "Set group_wait: 0s on Burnwarden's route.")
    if muted:
        detail = f"at some times of day, nothing is cordoned for {format_names(muted)}"
        yield Finding("warning", "routes", detail, "Remove the time intervals from Burnwarden's route.")


def _check_drill_route(
    config: AlertmanagerConfig, own_receivers: set[str], alerts: Sequence[Labels]
) -> Iterable[Finding]:
    drillable_alerts = [labels for labels in alerts if "node" in labels or BURN_LABEL in labels]
    drill_alerts = [labels | {DRILL_LABEL: "1"} for labels in drillable_alerts]
    reached = [{route.receiver for route in config.match_routes(labels)} for labels in drill_alerts]
    suggested_fix = (
        f"""Make this the first route: {{matchers: ['{DRILL_LABEL}!=""'], receiver: {min(own_receivers)}}}"""
    )
    if other_receivers := config.find_other_receivers(own_receivers, set().union(*reached)):
        yield Finding(
            "failed",
            "drill route",
            f"a drill's alerts would also go to {format_names(other_receivers)}",
            suggested_fix,
        )
    elif not all(receivers & own_receivers for receivers in reached):
        yield Finding("failed", "drill route", "a drill's alerts would not reach Burnwarden", suggested_fix)
    else:
        yield Finding("ok", "drill route", "a drill's alerts go to Burnwarden alone")
    for rule in config.inhibitions:
        sources = {tuple(map(labels.get, rule.equal)) for labels in drill_alerts if rule.is_source(labels)}
        targets = (labels for labels in alerts if rule.is_target(labels) and not rule.is_source(labels))
        if inhibited := [
            labels["alertname"] for labels in targets if tuple(map(labels.get, rule.equal)) in sources
        ]:
            suggested_fix = f"""Add '{DRILL_LABEL}=""' to that inhibit rule's source_matchers."""
            yield Finding(
                "warning",
                "drill route",
                f"a drill's alert would inhibit a real {format_names(inhibited)}",
                suggested_fix,
            )


def _check_own_alerts(
    config: AlertmanagerConfig, own_receivers: set[str], alerts: Sequence[Labels]
) -> Finding:
    undeliverable = [
        labels["alertname"]
        for labels in alerts
        if not config.find_other_receivers(
            own_receivers, {route.receiver for route in config.match_routes(labels)}
        )
    ]
    if not undeliverable:
        return Finding("ok", "own alerts", "they reach a receiver without passing through Burnwarden")
    suggested_fix = (
        f"""Route {{matchers: ['{SELF_LABEL}="true"']}} straight to your pager, above Burnwarden's route."""
    )
    return Finding(
        "warning",
        "own alerts",
        f"if Burnwarden is down, nobody is notified of {format_names(undeliverable, 3)}",
        suggested_fix,
    )


def _check_forwarded_pages(
    config: AlertmanagerConfig, own_receivers: set[str], settings: Settings, peer_url: str
) -> Iterable[Finding]:
    destination_urls = {
        url.rstrip("/")
        for destination in settings.destinations
        if isinstance(destination, AlertmanagerDestinationSettings)
        for url in destination.urls
    }
    if peer_url.rstrip("/") not in destination_urls:
        return
    labels = {
        "alertname": "Any",
        "severity": "critical",
        "burnwarden_channel": "page",
        FORWARDED_LABEL: "key",
    }
    if receivers := config.find_other_receivers(
        own_receivers, {route.receiver for route in config.match_routes(labels)}
    ):
        yield Finding("ok", "forwarded pages", f"they reach {format_names(receivers)}")
    else:
        fix = f"""Route {{matchers: ['{FORWARDED_LABEL}!=""']}} to your pager, above Burnwarden's route."""
        yield Finding("failed", "forwarded pages", "they reach only Burnwarden, which discards them", fix)


def _check_heartbeat(
    config: AlertmanagerConfig, own_receivers: set[str], heartbeats: Sequence[str]
) -> Finding:
    for name in heartbeats:
        if any(
            route.receiver in own_receivers
            for route in config.match_routes({"alertname": name, "severity": "none"})
        ):
            return Finding("ok", "heartbeat", f"{name} would reach Burnwarden, which pages once it stops")
    detail = "none reaches Burnwarden, so it cannot detect a Prometheus outage"
    return Finding("note", "heartbeat", detail, "Route an always-firing Watchdog alert to it as well.")


def _check_silences(silences: Sequence[Silence], alerts: Sequence[Labels]) -> Iterable[Finding]:
    operators = {(True, False): "=", (False, False): "!=", (True, True): "=~", (False, True): "!~"}
    for silence in silences:
        matchers = [
            build_matcher(m.name, operators[m.is_equal, m.is_regex], m.value) for m in silence.matchers
        ]
        silenced = [
            labels["alertname"] for labels in alerts if all(matcher.matches(labels) for matcher in matchers)
        ]
        if silence.active and silenced:
            end_time = format_timestamp(silence.ends_at)
            detail = f"{silence.created_by} has silenced {format_names(silenced)} until {end_time}"
            yield Finding("warning", "silences", detail, f"amtool silence expire {silence.id}")
