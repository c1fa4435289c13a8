"""Prometheus rules, and their serialization as a rule file or as PrometheusRule resources."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from msgspec import Struct

from burnwarden.slo.promql import format_range
from burnwarden.slo.timing import Timing

# `kubectl apply` copies a resource into an annotation of at most 256 KiB, and the Prometheus Operator
# rejects one that does not fit into a ConfigMap. The Helm chart splits at the same size.
MAX_RESOURCE_BYTES = 150_000


class Record(Struct, frozen=True):
    name: str
    expr: str
    labels: dict[str, str] = {}


class Alert(Struct, frozen=True):
    name: str
    expr: str
    pending: float
    labels: dict[str, str]
    annotations: dict[str, str]


class Group(Struct, frozen=True):
    """Rules are evaluated in order, so a rule may read the series that an earlier rule records."""

    name: str
    rules: Sequence[Record | Alert]


def escape_template(text: str) -> str:
    """Escape `text` so that Prometheus does not expand it as a template."""
    return text.replace("{{", '{{ "{{" }}')


def build_rule_file(groups: Sequence[Group], timing: Timing) -> dict[str, Any]:
    interval = {"interval": format_range(timing.interval)} if timing.interval else {}
    return {
        "groups": [
            {"name": group.name, **interval, "rules": [_serialize_rule(rule, timing) for rule in group.rules]}
            for group in groups
        ]
    }


def build_operator_resources(
    rules: Mapping[str, Any], name: str, namespace: str, labels: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Return the rule groups as PrometheusRule resources named `name`, `name-2`, `name-3` and so on."""
    chunks: list[list[Any]] = [[]]
    chunk_bytes = 0
    for group in rules["groups"]:
        group_bytes = len(json.dumps(group))
        if chunks[-1] and chunk_bytes + group_bytes > MAX_RESOURCE_BYTES:
            chunks.append([])
            chunk_bytes = 0
        chunks[-1].append(group)
        chunk_bytes += group_bytes
    metadata = {key: value for key, value in (("namespace", namespace), ("labels", dict(labels))) if value}
    return [
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": name if number == 1 else f"{name}-{number}", **metadata},
            "spec": {"groups": chunk},
        }
        for number, chunk in enumerate(chunks, start=1)
    ]


def as_yaml(content: Mapping[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


def _serialize_rule(rule: Record | Alert, timing: Timing) -> dict[str, Any]:
    if isinstance(rule, Record):
        fields = {"record": rule.name, "expr": rule.expr, "labels": rule.labels}
    else:
        pending = timing.get_pending_seconds(rule.pending)
        fields = {"alert": rule.name, "expr": rule.expr, "for": format_range(pending) if pending else ""}
        fields |= {"labels": rule.labels, "annotations": rule.annotations}
    return {key: value for key, value in fields.items() if value}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # Go and Kubernetes YAML parsers read more strings as numbers and booleans than PyYAML quotes.
    ambiguous = text[:1] in "+-.0123456789" or text.lower() in ("y", "n")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else "'" * ambiguous)


_Dumper.add_representer(str, _represent_string)
