"""Check that Prometheus runs the rules that `burnwarden rules` prints, and report the alerts firing now."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence

import promql_parser
from promql_parser import Expr, MatrixSelector, NumberLiteral, SubqueryExpr

from burnwarden.connectors.errors import PermanentError
from burnwarden.connectors.prometheus import Prometheus, Rule
from burnwarden.domain.promql import DRILL_LABEL, NODE_LABELS, parse_query
from burnwarden.domain.runbooks.model import RunbookSet
from burnwarden.slo.burn import BURN_LABEL
from burnwarden.slo.promql import list_selectors
from burnwarden.slo.rules import Alert, Group, Record
from burnwarden.slo.timing import Timing
from burnwarden.workflows.doctor.findings import Finding, format_names

_LOAD_RULES_FIX = (
    "Load the output of `burnwarden rules` (with the Operator: --format operator), and reload Prometheus."
)
_GATE_GROUP_NAMES = ("burnwarden-gates", "burnwarden-training")  # the output of `rules --only gates`
# Query fragments of commonly published rules that can never fire, with the reason.
_BROKEN_QUERY_FRAGMENTS = {
    "DCGM_FI_DEV_GPU_TEMP_SLOWDOWN": "no DCGM field has that name",
    "DCGM_FI_DEV_XID_ERRORS[": "it is a gauge of the last code, and has no increase",
    'kueue_admission_wait_time_seconds_bucket{le="600"': "Kueue has no such bucket",
}


async def check_rules(
    prometheus: Prometheus, groups: Sequence[Group], timing: Timing, runbook_set: RunbookSet
) -> AsyncIterator[Finding]:
    try:
        loaded = await prometheus.list_rules()
        alerts = await prometheus.list_alerts()
        peers = await prometheus.list_alertmanagers()
    except PermanentError as error:
        yield Finding("note", "rules", f"this server does not show its rules ({error})", _LOAD_RULES_FIX)
        return
    if own_gates := _list_replacement_gates(loaded, runbook_set):
        names = format_names(own_gates)
        detail = f"the bundled gates are not loaded, so only your own alerts cordon nodes: {names}"
        suggested_fix = "To detect other faults and missing exporters, load `burnwarden rules --only gates`."
        yield Finding("note", "rules", detail, suggested_fix)
        groups = [group for group in groups if group.name not in _GATE_GROUP_NAMES]
    for finding in _compare_rules(groups, loaded, timing):
        yield finding
    if peers:
        yield Finding("ok", "alerting", f"Prometheus sends to {format_names(peers)}")
    else:
        suggested_fix = (
            "List every Alertmanager peer under `alerting.alertmanagers` in Prometheus's configuration."
        )
        yield Finding(
            "failed", "alerting", "Prometheus has no Alertmanager to send its alerts to", suggested_fix
        )
    faulty = [
        f"{next(filter(None, map(alert.labels.get, NODE_LABELS)), '?')} ({alert.labels.get('alertname')})"
        for alert in alerts
        if alert.state == "firing"
        and DRILL_LABEL not in alert.labels
        and runbook_set.match(alert.labels).cordons
    ]
    if faulty:
        suggested_fix = "If these nodes are healthy, fix the rule or start with `dry_run: true`."
        yield Finding("warning", "firing now", f"alerts would cordon {format_names(faulty)}", suggested_fix)


def _list_replacement_gates(loaded: Sequence[Rule], runbook_set: RunbookSet) -> list[str]:
    """Return the names of the site's own alerts that cordon, unless the bundled gates are loaded too."""
    if any(rule.group in _GATE_GROUP_NAMES for rule in loaded):
        return []
    return sorted(
        {
            rule.name
            for rule in loaded
            if rule.type == "alerting" and runbook_set.match(rule.labels | {"alertname": rule.name}).cordons
        }
    )


def _compare_rules(groups: Sequence[Group], loaded: Sequence[Rule], timing: Timing) -> Iterable[Finding]:
    loaded_by_key = {(rule.group, rule.name, rule.labels.get(BURN_LABEL)): rule for rule in loaded}
    missing, stale, rule_count = [], [], 0
    for group in groups:
        matches = [
            loaded_by_key.get((group.name, rule.name, rule.labels.get(BURN_LABEL))) for rule in group.rules
        ]
        rule_count += len(matches)
        if not any(matches):
            missing.append(group.name)
            continue
        for expected, rule in zip(group.rules, matches, strict=True):
            if rule is None:
                missing.append(f"{expected.name} in {group.name}")
            elif not _is_equivalent(expected, rule, timing):
                stale.append(f"{expected.name} in {group.name}")
    if missing:
        yield Finding("failed", "rules", f"not loaded: {format_names(missing)}", _LOAD_RULES_FIX)
    if stale:
        yield Finding(
            "warning",
            "rules",
            f"these differ from what the configuration gives: {format_names(stale)}",
            _LOAD_RULES_FIX,
        )
    if not missing and not stale:
        yield Finding("ok", "rules", f"all {rule_count} are loaded and current")
    names = {group.name for group in groups}
    for rule in loaded:
        if rule.group in names and rule.health == "err":
            yield Finding("failed", "rules", f"{rule.name} in {rule.group} fails: {rule.last_error}")
    other_rules = [rule for rule in loaded if not rule.group.startswith("burnwarden-")]
    generated = {rule.name for group in groups for rule in group.rules}
    if duplicates := [f"{rule.name} in {rule.group}" for rule in other_rules if rule.name in generated]:
        suggested_fix = "Remove them: two rules of one name alert twice, or overwrite each other's series."
        yield Finding(
            "warning", "other rules", f"the generated rules replace {format_names(duplicates)}", suggested_fix
        )
    for rule in other_rules:
        for fragment, reason in _BROKEN_QUERY_FRAGMENTS.items():
            if fragment in rule.query.replace("_SLOWDOWN_CELSIUS", ""):
                detail = f"{rule.name} in {rule.group} reads {fragment.rstrip('[')}, but {reason}"
                yield Finding("warning", "other rules", detail, "Use the generated rule instead.")


def _is_equivalent(expected: Record | Alert, rule: Rule, timing: Timing) -> bool:
    pending = timing.get_pending_seconds(expected.pending) if isinstance(expected, Alert) else 0
    try:
        return (
            rule.duration == pending
            and expected.labels.items() <= rule.labels.items()
            and _extract_query_terms(expected.expr) == _extract_query_terms(rule.query)
        )
    except ValueError:
        return False


def _extract_query_terms(query: str) -> Counter[object]:
    """Return the selectors, numbers and ranges of `query`. Prometheus reformats rules, so texts differ."""
    tree = parse_query(query)
    terms: Counter[object] = Counter(
        (selector.name, *sorted((m.name, str(m.op), m.value) for m in selector.matchers.matchers))
        for selector in list_selectors(tree)
    )

    def count_term(node: Expr) -> None:
        if isinstance(node, NumberLiteral | MatrixSelector | SubqueryExpr):
            terms[node.val if isinstance(node, NumberLiteral) else node.range] += 1

    promql_parser.walk(tree, count_term)
    return terms
