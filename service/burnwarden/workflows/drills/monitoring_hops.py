"""The checks of the hops that are observed in Prometheus and Alertmanager."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from burnwarden.connectors.alertmanager import Alertmanager, ListedAlert
from burnwarden.connectors.errors import ConnectorError
from burnwarden.connectors.prometheus import Prometheus, Series
from burnwarden.domain.alertmanager_config import AlertmanagerConfig
from burnwarden.domain.alerts import Alert
from burnwarden.domain.drills import label_check
from burnwarden.domain.drills.canaries import Allocatable, describe_retained_cordon, match_allocatable_ratio
from burnwarden.domain.drills.runs import HopResult, Run, Signal
from burnwarden.domain.gpu_signals import SIGNALS_BY_METRIC
from burnwarden.domain.incidents.subjects import resolve_subject
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.yaml_document import DocumentError
from burnwarden.slo.promql import quote_string
from burnwarden.workflows.drills.exported_metrics import find_exported_metrics
from burnwarden.workflows.incidents.context_provider import DecisionContextProvider

RATIO = "slo:gpu_allocatable:ratio"
_LOAD_RULES_FIX = "Load the output of `burnwarden rules` into Prometheus."
_SCRAPE_NODES_FIX = f"Have Prometheus scrape /metrics with `honor_labels: true`. {_LOAD_RULES_FIX}"
_DEADLINE_MARGIN_SECONDS = 60.0
_NO_ALERTMANAGER = HopResult("skipped", "`alertmanager.urls` is not set")


class MonitoringHops:
    def __init__(
        self,
        run: Run,
        context_provider: DecisionContextProvider,
        prometheus: Prometheus | None,
        alertmanagers: Sequence[Alertmanager],
        list_known_receivers: Callable[[], Awaitable[set[str]]],
    ) -> None:
        self._run = run
        self._context_provider = context_provider
        self._configured_prometheus = prometheus
        self._alertmanagers = alertmanagers
        self._list_known_receivers = list_known_receivers
        self._fleet_snapshots: list[Allocatable] = []  # one for each check of the current hop
        self.checks_by_hop: dict[str, Callable[[], Awaitable[HopResult]]] = {
            "rule": self._check_rule,
            "isolation": self._check_isolation,
            "scrape": self._check_scrape,
            "alert": self._check_alert,
            "quiet": self._check_quiet,
            "route": self._check_route,
            "baseline": self._check_baseline,
            "dip": self._check_dip,
            "recovery": self._check_recovery,
        }

    @property
    def _prometheus(self) -> Prometheus:
        if self._configured_prometheus is None:
            raise ConnectorError("this replica has no Prometheus configured")
        return self._configured_prometheus

    async def _check_rule(self) -> HopResult:
        run, rules = self._run, await self._prometheus.list_rules()
        matching_rules = [
            rule
            for rule in rules
            if rule.type == "alerting"
            and run.alert.items() <= (rule.labels | {"alertname": rule.name}).items()
        ]
        if not matching_rules:
            name = run.alert.get("alertname") or f"burn alert for {run.subject}"
            return HopResult("failed", f"Prometheus has no rule {name}", _LOAD_RULES_FIX)
        for rule in matching_rules:
            if rule.health == "err":
                return HopResult(
                    "waiting", f"{rule.name} fails: {rule.last_error}", f"Fix it in {rule.file}."
                )
        if failure := await self._select_exported_signals():
            return failure
        definitions = [
            label_check.RuleDefinition(rule.name, rule.query, rule.type == "alerting") for rule in rules
        ]
        if unsafe_rules := await asyncio.to_thread(
            label_check.find_rules_dropping_label, definitions, run.signals
        ):
            return HopResult(
                "failed",
                f"{', '.join(unsafe_rules[:5])} would read the drill's series and drop its label",
                f'Keep {DRILL_LABEL} in each `by` and `on`, or leave drills out with {DRILL_LABEL}="".',
            )
        rule = min(matching_rules, key=lambda rule: rule.duration)
        run.rule_labels, run.rule_delay = (
            rule.labels | {"alertname": rule.name},
            rule.duration + rule.interval,
        )
        return HopResult("passed", f"{rule.name}, in the group {rule.group}")

    async def _select_exported_signals(self) -> HopResult | None:
        """Keep the signals whose metrics real nodes export. Return a result if the gate has no input."""
        run = self._run
        # A user's own metric may have no series until its first fault, so only GPU signals are required.
        names = {s.metric for s in run.signals if run.is_bundled_gate or s.metric in SIGNALS_BY_METRIC}
        exported = await find_exported_metrics(self._prometheus, names)
        if run.is_bundled_gate and exported:
            run.signals = [signal for signal in run.signals if signal.metric in exported]
        elif missing := names - exported:
            detail = f"no real node exports {' or '.join(sorted(missing))}, so the gate protects no node"
            return HopResult(
                "waiting", detail, "Run `burnwarden doctor`, which says how to export each metric."
            )
        return None

    async def _check_isolation(self) -> HopResult:
        if not (peers := self._alertmanagers):
            return _NO_ALERTMANAGER
        run, cluster = self._run, self._context_provider.settings.cluster
        try:
            config = await self._fetch_alertmanager_config(peers)
        except DocumentError as error:
            return HopResult("skipped", str(error))
        node_label = {"node": run.subject} if run.kind == "gate" else {}
        labels = {cluster.label: cluster.value, **node_label, **run.signals[0].labels, **run.rule_labels}
        reached = {route.receiver for route in config.match_routes(labels)}
        own_receivers = await self._find_own_receivers(config, reached)
        if not (other_receivers := ", ".join(sorted(config.find_other_receivers(own_receivers, reached)))):
            return HopResult("passed", f"it would go to {', '.join(sorted(reached))}")
        receiver = min(own_receivers, default="burnwarden")
        suggested_fix = f"""make {{matchers: ['{DRILL_LABEL}!=""'], receiver: {receiver}}} the first route"""
        if reached & own_receivers:
            return HopResult(
                "yielded",
                f"the drill's alert would also go to {other_receivers}; in Alertmanager, {suggested_fix}",
            )
        detail = f"the alert would go to {other_receivers} and not to Burnwarden, so it was not fired"
        return HopResult("failed", detail, f"Route this alert to Burnwarden, and {suggested_fix}.")

    async def _check_scrape(self) -> HopResult:
        run = self._run
        served_signals = [signal for signal in run.signals if signal.first is not None]
        for signal in served_signals:
            scraped_series = await self._query_run_series(signal.metric, signal.labels[DRILL_LABEL])
            if not scraped_series:
                suggested_fix = (
                    "Have Prometheus scrape /metrics/drills on every replica, and keep all its labels."
                )
                return HopResult("waiting", f"Prometheus has no {signal.metric} of this run", suggested_fix)
            for series in scraped_series:
                if (subject := series.labels.get(run.subject_label)) != run.subject:
                    actual = (
                        f"{run.subject_label}={subject}" if subject else f"no `{run.subject_label}` label"
                    )
                    suggested_fix = (
                        "Scrape /metrics/drills with `honor_labels: true`, and drop none of its labels."
                    )
                    return HopResult(
                        "failed", f"the scraped series has {actual}, and not {run.subject}", suggested_fix
                    )
        return HopResult("passed", ", ".join(sorted({signal.metric for signal in served_signals})))

    async def _check_alert(self) -> HopResult:
        run = self._run
        alerts = self._filter_run_alerts(await self._query_run_series("ALERTS", run.label))
        for series in alerts:
            # If the rule has a `for`, this fails the run while the alert is pending, before it is sent.
            if failure := self._check_alert_subject(
                series.labels, "Keep that label in the rule's `by` and `on`."
            ):
                return failure
        ignored = self._find_ignored_signals(alerts)
        if not ignored and any(series.labels.get("alertstate") == "firing" for series in alerts):
            return HopResult("passed", f"{run.rule_labels['alertname']} fires")
        if not ignored:
            return HopResult(
                "waiting", "the alert is pending", "Check for gaps in the scrape.", run.rule_delay
            )
        values = ", ".join(f"{signal.metric} at {signal.then:g}" for signal in ignored)
        suggested_fix = f"Check the rule's threshold and the labels that it selects. {_LOAD_RULES_FIX}"
        return HopResult("waiting", f"the rule does not react to {values}", suggested_fix)

    def _find_ignored_signals(self, alerts: Sequence[Series]) -> list[Signal]:
        """The signals that raised none of `alerts`. A bundled gate has a synthetic GPU for each metric."""
        run = self._run
        signals = [signal for signal in run.signals if signal.labels[DRILL_LABEL] == run.label]
        if not alerts:
            return signals
        indexes = {series.labels.get("gpu") for series in alerts}
        if not run.is_bundled_gate or None in indexes:
            return []
        return [s for s in signals if s.labels.get("gpu", s.labels.get("gpu_id")) not in indexes]

    async def _check_quiet(self) -> HopResult:
        """By now, the quiet series have been served for as long as the firing ones took to fire."""
        run = self._run
        window = f"{int(time.time() - run.started_at) + 60}s"
        recent_alerts = await self._prometheus.query(
            f"ALERTS{{{DRILL_LABEL}={quote_string(run.quiet_label)}}}[{window}]"
        )
        quiet_signals = (signal for signal in run.signals if signal.labels[DRILL_LABEL] == run.quiet_label)
        values = ", ".join(dict.fromkeys(f"{signal.then:g}" for signal in quiet_signals))
        # An SLO's slower alerts must stay quiet too. Another rule on a gate's metric has its own threshold.
        if fired := recent_alerts if run.kind == "burn" else self._filter_run_alerts(recent_alerts):
            detail = f"{fired[0].labels.get('alertname')} also reacts to harmless input ({values})"
            return HopResult("failed", detail, f"The rule's threshold is too low. {_LOAD_RULES_FIX}")
        return HopResult("passed", f"nothing reacts to {values}")

    async def _check_route(self) -> HopResult:
        if not (peers := self._alertmanagers):
            return _NO_ALERTMANAGER
        if not (listed := await self._list_peer_alerts()):
            suggested_fix = "Check `alerting.alertmanagers` and `alert_relabel_configs` in Prometheus."
            return HopResult("waiting", "no Alertmanager has the alert", suggested_fix)
        alert = listed[0]
        if failure := self._check_alert_subject(alert.labels, "Check `alert_relabel_configs` in Prometheus."):
            return failure
        if alert.silenced_by:
            suggested_fix = f"Expire it with `amtool silence expire {alert.silenced_by[0]}`."
            return HopResult("failed", "a silence covers the alert", suggested_fix)
        if alert.suppressed:
            suggested_fix = "Check Alertmanager's `inhibit_rules` and time intervals."
            return HopResult("failed", "the alert is inhibited or muted", suggested_fix)
        with suppress(DocumentError):
            config = await self._fetch_alertmanager_config(peers)
            own_receivers = await self._find_own_receivers(config, set(alert.receivers))
            suggested_fix = (
                "Add a route to Burnwarden's receiver, or name that receiver in `alertmanager.receivers`."
            )
            if not own_receivers.intersection(alert.receivers):
                return HopResult(
                    "failed", f"the alert goes to {', '.join(alert.receivers)} alone", suggested_fix
                )
            # The drills' own route would otherwise hide the loss of the real one.
            real_labels = {name: value for name, value in alert.labels.items() if name != DRILL_LABEL}
            if not own_receivers & (
                reached := {route.receiver for route in config.match_routes(real_labels)}
            ):
                return HopResult(
                    "failed",
                    f"a real alert like it would go to {', '.join(sorted(reached))} alone",
                    suggested_fix,
                )
        return HopResult("passed", f"to {', '.join(alert.receivers)}")

    async def is_alert_firing(self) -> bool:
        return bool(self._filter_run_alerts(await self._query_run_series("ALERTS", self._run.label)))

    async def _check_baseline(self) -> HopResult:
        if not (ratios := await self._query_ratios()):
            return HopResult("waiting", f"Prometheus has no {RATIO}", _SCRAPE_NODES_FIX)
        # Either it agrees with the fleet, or it counts other nodes too and differs by a steady amount.
        self._run.offsets = [0, *(value - self._compute_allocatable().within for value in ratios)]
        return HopResult("passed", f"{ratios[0]:.6g}")

    async def _check_dip(self) -> HopResult:
        return await self._follow_ratio(out=True)

    async def _check_recovery(self) -> HopResult:
        run, fleet = self._run, self._context_provider.fleet
        node = fleet.nodes.get(run.subject) if fleet else None
        if node and node.cordoned and node.owner != run.incident:  # cordoned again after its release
            return HopResult("yielded", describe_retained_cordon(run))
        result = await self._follow_ratio(out=False)
        if result.state == "passed" or not (reason := await self._find_inconclusive_reason()):
            return result
        # Prometheus may only be lagging, so the hop still gets its whole time to pass.
        assert run.hop is not None and run.hop.started_at is not None
        if time.time() < run.hop.started_at + run.hop.allowed:
            return HopResult("waiting", result.detail, _SCRAPE_NODES_FIX, _DEADLINE_MARGIN_SECONDS)
        return HopResult("yielded", reason)

    async def _find_inconclusive_reason(self) -> str:
        """Return why a ratio that has not recovered is no evidence of a broken rule, or ""."""
        run, fleet = self._run, self._context_provider.fleet
        if fleet and (run.subject in fleet.out or run.subject not in fleet.eligible):
            return describe_retained_cordon(run)
        # If the ratio agrees with the fleet, then the dip that was seen was that of another node.
        if self._compute_allocatable().find_matching_value(await self._query_ratios(), [0], out=False):
            return f"another node changed {RATIO} during the run, which hid the cordon of {run.subject}"
        return ""

    async def _follow_ratio(self, *, out: bool) -> HopResult:
        ratios = await self._query_ratios()
        self._fleet_snapshots.append(self._compute_allocatable())
        if (value := match_allocatable_ratio(self._run, ratios, self._fleet_snapshots, out=out)) is not None:
            self._fleet_snapshots.clear()
            return HopResult("passed", f"{'down' if out else 'back'} to {value:.6g}")
        ratio_text = f"{ratios[0]:.6g}" if ratios else "missing"
        detail = (
            f"{RATIO} is {ratio_text}, which does not show {self._run.subject} {'out' if out else 'back'}"
        )
        return HopResult("waiting", detail, _SCRAPE_NODES_FIX)

    def _compute_allocatable(self) -> Allocatable:
        assert self._context_provider.fleet is not None
        return Allocatable(self._context_provider.fleet, self._run.subject)

    async def _query_ratios(self) -> list[float]:
        return [series.value for series in await self._prometheus.query(RATIO)]

    async def _query_run_series(self, metric: str, label: str) -> list[Series]:
        return await self._prometheus.query(f"{metric}{{{DRILL_LABEL}={quote_string(label)}}}")

    def _filter_run_alerts(self, alerts: Iterable[Series]) -> list[Series]:
        return [series for series in alerts if self._run.alert.items() <= series.labels.items()]

    def _check_alert_subject(self, labels: Mapping[str, str], suggested_fix: str) -> HopResult | None:
        alert = Alert(fingerprint="", labels=dict(labels), annotations={}, starts_at=time.time())
        if (
            subject := resolve_subject(alert, self._context_provider.build_context())
        ).name == self._run.subject:
            return None
        names = f"names {subject.name}" if subject.name else "has lost its node label"
        return HopResult(
            "failed", f"the alert {names}, where it should name {self._run.subject}", suggested_fix
        )

    async def _list_peer_alerts(self) -> list[ListedAlert]:
        """Return the run's alerts from all peers that respond. Raise if none responds."""
        labels = {**self._run.alert, DRILL_LABEL: self._run.label}
        filters = [f"{name}={quote_string(value)}" for name, value in labels.items()]
        requests = (peer.list_alerts(filters) for peer in self._alertmanagers)
        responses = await asyncio.gather(*requests, return_exceptions=True)
        if isinstance(responses[0], BaseException) and not any(
            isinstance(response, list) for response in responses
        ):
            raise responses[0]
        return [alert for response in responses if isinstance(response, list) for alert in response]

    async def _fetch_alertmanager_config(self, peers: Iterable[Alertmanager]) -> AlertmanagerConfig:
        *first, last = peers
        for peer in first:
            with suppress(ConnectorError):
                return AlertmanagerConfig((await peer.get_status()).config)
        return AlertmanagerConfig((await last.get_status()).config)

    async def _find_own_receivers(self, config: AlertmanagerConfig, reached: set[str]) -> set[str]:
        """If none is known by name or from a webhook, assume that a single webhook receiver is ours."""
        known_receivers = await self._list_known_receivers()
        webhook_receivers = {name for name, receiver in config.receivers.items() if receiver.webhooks}
        settings = self._context_provider.settings.alertmanager
        own_receivers = config.find_own_receivers(
            {*known_receivers, *(settings.receivers if settings else ())}
        )
        return own_receivers or (
            reached & webhook_receivers if len(reached & webhook_receivers) == 1 else set()
        )
