"""Parses an Alertmanager configuration, and evaluates its routing tree for an alert."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

from burnwarden.domain.matchers import Matchers
from burnwarden.domain.units import Duration
from burnwarden.domain.yaml_conversion import convert_document
from burnwarden.domain.yaml_document import read_document

Labels = Mapping[str, str]


class Route(Struct, frozen=True, kw_only=True):
    receiver: str = ""
    match: dict[str, str] = {}
    match_re: dict[str, str] = {}
    matchers: tuple[Matchers, ...] = ()
    continue_matching: bool = field(name="continue", default=False)
    group_wait: Duration | None = None
    mute_time_intervals: tuple[str, ...] = ()
    active_time_intervals: tuple[str, ...] = ()
    routes: tuple[Route, ...] = ()


class Inhibition(Struct, frozen=True, kw_only=True):
    source_match: dict[str, str] = {}
    source_match_re: dict[str, str] = {}
    source_matchers: tuple[Matchers, ...] = ()
    target_match: dict[str, str] = {}
    target_match_re: dict[str, str] = {}
    target_matchers: tuple[Matchers, ...] = ()
    equal: tuple[str, ...] = ()

    def is_source(self, labels: Labels) -> bool:
        return _matches_all(labels, self.source_match, self.source_match_re, self.source_matchers)

    def is_target(self, labels: Labels) -> bool:
        return _matches_all(labels, self.target_match, self.target_match_re, self.target_matchers)


class Webhook(Struct, frozen=True, kw_only=True):
    url: str = ""  # from 0.26 on, Alertmanager shows `<secret>`
    send_resolved: bool = True
    max_alerts: int = 0
    http_config: dict[str, Any] = {}

    @property
    def is_ours(self) -> bool:
        return self.url.endswith("/webhooks/alertmanager")

    @property
    def is_hidden(self) -> bool:
        return "://" not in self.url


class Receiver(NamedTuple):
    webhooks: tuple[Webhook, ...]
    integrations: int  # the count of all kinds; a receiver with none discards its alerts


class _Receiver(Struct, frozen=True):
    name: str
    webhook_configs: tuple[Webhook, ...] = ()


class _Config(Struct, frozen=True):
    route: Route
    receivers: tuple[_Receiver, ...] = ()
    inhibit_rules: tuple[Inhibition, ...] = ()


class AlertmanagerConfig:
    def __init__(self, text: str) -> None:
        """Raises DocumentError."""
        document = read_document(text, "Alertmanager's configuration")
        config = convert_document(document, _Config)
        self._root = structs.replace(
            config.route, group_wait=_inherit_duration(config.route.group_wait, Duration(30))
        )
        self.inhibitions = config.inhibit_rules
        self.receivers = {
            receiver.name: Receiver(
                receiver.webhook_configs,
                sum(len(configs or ()) for key, configs in raw_receiver.items() if key.endswith("_configs")),
            )
            for receiver, raw_receiver in zip(
                config.receivers, document.value.get("receivers") or (), strict=True
            )
        }

    def match_routes(self, labels: Labels) -> list[Route]:
        """Return the routes that deliver an alert with `labels`, with inherited settings applied."""
        return list(_iter_matching_routes(self._root, labels))

    def find_own_receivers(self, named: Collection[str]) -> set[str]:
        """Return the receivers that post to Burnwarden. One with a hidden URL is identified by its name."""
        return {
            name
            for name, receiver in self.receivers.items()
            for hook in receiver.webhooks
            if name in named or hook.is_ours or (hook.is_hidden and "burnwarden" in name.lower())
        }

    def find_other_receivers(self, ours: Collection[str], receivers: Iterable[str]) -> set[str]:
        """Return the `receivers` that deliver to any integration other than Burnwarden."""

        def count_own_webhooks(name: str) -> int:
            hooks = self.receivers[name].webhooks
            return sum(hook.is_ours or hook.is_hidden for hook in hooks) or 1 if name in ours else 0

        return {name for name in receivers if self.receivers[name].integrations > count_own_webhooks(name)}


def build_matcher(name: str, operator: str, value: str) -> Matchers:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return Matchers(f'"{name}"{operator}"{escaped}"')


def _iter_matching_routes(route: Route, labels: Labels) -> Iterator[Route]:
    has_matching_child = False
    for child in route.routes:
        if _matches_all(labels, child.match, child.match_re, child.matchers):
            has_matching_child = True
            group_wait = _inherit_duration(child.group_wait, route.group_wait)
            yield from _iter_matching_routes(
                structs.replace(child, receiver=child.receiver or route.receiver, group_wait=group_wait),
                labels,
            )
            if not child.continue_matching:
                return
    if not has_matching_child:
        yield route


def _inherit_duration(value: Duration | None, inherited: Duration | None) -> Duration | None:
    return inherited if value is None else value


def _matches_all(labels: Labels, equal: Labels, patterns: Labels, matchers: tuple[Matchers, ...]) -> bool:
    """Evaluate `matchers` and the deprecated `match` and `match_re` forms, which Alertmanager accepts."""
    return (
        all(labels.get(name, "") == value for name, value in equal.items())
        and all(build_matcher(name, "=~", pattern).matches(labels) for name, pattern in patterns.items())
        and all(matcher.matches(labels) for matcher in matchers)
    )
