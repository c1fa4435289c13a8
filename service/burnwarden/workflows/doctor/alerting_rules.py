"""Report which runbook each of Prometheus's alerting rules would match, and what would happen."""

import re
from collections.abc import AsyncIterator

from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.prometheus import Prometheus, Rule
from burnwarden.domain.policy import Policy
from burnwarden.domain.runbooks.model import PAGE_BY_SEVERITY, Case, RunbookSet
from burnwarden.domain.xids import has_xid_name
from burnwarden.simulation.explain import simulate_alert
from burnwarden.workflows.doctor.findings import Finding

_HARDWARE_NAME = re.compile(
    r"Xid|XID|Ecc|ECC|Edac|EDAC|^IB[A-Z]|Pcie|PCIe|Fan(?![a-z])"
    r"|(?i:nvlink|nvswitch|infiniband|rdma|remap|thermal|overheat|temperature|ipmi|dimm|hbm|fallen ?off)"
    r"|(?i:gpu.*(temp|hot|fault|error|fail|lost|missing|unhealthy|bus))"
)
_HARDWARE_SERIES = re.compile(
    r"\b(DCGM_\w*(XID|ECC|REMAP|TEMP|NVLINK)|(amd_)?gpu_(health|ecc_)|node_(edac|infiniband)_|ipmi_)"
)
_NOT_HARDWARE_NAME = re.compile(r"(?i:^pg|postgres)|Correctable")


async def check_alerting_rules(
    prometheus: Prometheus, runbook_set: RunbookSet, policy: Policy
) -> AsyncIterator[Finding]:
    try:
        rules = await prometheus.list_rules()
    except PermanentError:
        return  # `check_rules` reports a server that does not list its rules
    findings = (evaluate_rule(rule, runbook_set, policy) for rule in rules if rule.type == "alerting")
    for finding in sorted(set(findings), key=lambda finding: (finding.check, finding.detail)):
        yield finding


def evaluate_rule(rule: Rule, runbook_set: RunbookSet, policy: Policy) -> Finding:
    """Simulate the rule's alert on a GPU node, with the labels that are known before it fires."""
    if rule.name in policy.heartbeats:
        return Finding("ok", rule.name, "heartbeat: it opens no incident, and its absence pages")
    templated_names = sorted(name for name, value in rule.labels.items() if "{{" in value)
    labels = {name: value for name, value in rule.labels.items() if name not in templated_names}
    labels["alertname"] = rule.name
    runbook = runbook_set.match(labels)
    if runbook.cordons:
        labels.setdefault("node", "gpu-node")
    result = simulate_alert(Case(name=rule.name, labels=labels), runbook_set, policy)
    steps = (
        ", ".join(dict.fromkeys(action.do for action in result.actions if not action.skipped))
        or "record only"
    )
    severity = labels.get("severity") or "not set"
    detail = (
        f"runbook {runbook.name}: {steps}" if runbook.source else f"no runbook, severity {severity}: {steps}"
    )
    if templated_names:
        detail += f" (without the templated labels {', '.join(templated_names)})"
    if not runbook.source and has_xid_name(rule.name):
        detail = f"an XID runbook, if the alert has an `xid` or `err_code` label; otherwise {detail}"
        return Finding("ok" if _has_xid_label(rule) else "warning", rule.name, detail)
    if not runbook.source and _is_hardware_rule(rule):
        suggested_fix = (
            "If it proves a hardware fault, add a runbook with `extends: NAME` and "
            f"`match: '{{alertname=\"{rule.name}\"}}'`. `burnwarden runbooks` lists the names."
        )
        detail += "; it looks like a hardware alert, but cordons no node"
        return Finding("note" if runbook is PAGE_BY_SEVERITY else "warning", rule.name, detail, suggested_fix)
    return Finding("ok", rule.name, detail)


def _has_xid_label(rule: Rule) -> bool:
    """The exporter's XID series have the code as a label, which an aggregation drops unless it names it."""
    is_aggregated = re.search(r"\b(sum|max|min|avg|count|group)\s*(\(|by\b)", rule.query)
    names_code = re.search(r"(?i)\b(xid|err_code)\b", " ".join((rule.query, *rule.labels)))
    return bool(names_code or not is_aggregated)


def _is_hardware_rule(rule: Rule) -> bool:
    if _NOT_HARDWARE_NAME.search(rule.name):
        return False
    return bool(_HARDWARE_NAME.search(rule.name) or _HARDWARE_SERIES.search(rule.query))
