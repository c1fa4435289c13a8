"""Resolves an alert's subject, which identifies the incident that the alert belongs to."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from burnwarden.domain.alerts import Alert
from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.promql import DRILL_LABEL

NODE_LABELS = ("node", "Hostname", "hostname")
_MAX_NAME_LENGTH = 253  # the limit for a node name; it also fits in a database index entry
_CLOCK_SKEW_SECONDS = 60.0
_DRILL_ALERT_GRACE_SECONDS = 3600.0


class Subject(NamedTuple):
    kind: IncidentKind
    name: str
    namespace: str = ""  # another cluster or a drill run; separates it from the real subject of that name

    @property
    def key(self) -> str:
        return f"{self.kind}@{self.namespace}/{self.name}" if self.namespace else f"{self.kind}/{self.name}"


BLOCKED_CORDONS = Subject(IncidentKind.BLOCKED, "guards")


def resolve_subject(alert: Alert, context: DecisionContext) -> Subject:
    """Return the subject of `alert`: the node that its runbook acts on, its SLO, or its own alert group."""
    labels, cluster = alert.labels, context.policy.cluster
    cluster_name = labels.get(cluster.label, "")
    namespace = "" if cluster.is_local(cluster_name) else _truncate_name(cluster_name)
    slo = _get_slo(labels)
    if (label := find_node_label(labels, context)) is not None:
        runbook = context.runbooks.match(labels)
        if runbook.acts_on_node or DRILL_LABEL in labels:
            node_namespace = _truncate_name(cluster_name) if context.is_cluster_ambiguous else namespace
            subject, is_about_node = _get_node_subject(label, node_namespace, context)
            is_relevant = runbook.acts_on_node or find_drill_run(alert, subject.name, context)
            if runbook.cordons or (is_relevant and is_about_node and not slo):
                return subject
    if slo:
        return Subject(
            IncidentKind.SLO, _truncate_name(slo), namespace or find_drill_run(alert, slo, context)
        )
    return _get_alert_subject(alert, context) if label else Subject(IncidentKind.ALERT, alert.fingerprint)


def list_previous_subjects(
    alert: Alert, subject: Subject, context: DecisionContext, last_node: str
) -> list[Subject]:
    """Return the subjects other than `subject` that may have `alert` already.

    A subject changes with the runbooks, the cluster's name, the known nodes, or an upgrade from format 1.
    `last_node` is the node that the alert's pod or address last identified.
    """
    labels, is_firing = alert.labels, alert.ends_at is None
    if is_firing and subject.kind == IncidentKind.NODE and not subject.namespace:
        return []  # a fault must reach its node's incident, whichever other incident has it
    label = find_node_label(labels, context)
    if is_firing and subject.name == alert.fingerprint and not (label and context.fleet):
        return []  # the common case: it has no SLO and no host, and identifies no node
    cluster_name = _truncate_name(labels.get(context.policy.cluster.label, ""))
    subjects = []
    for namespace in dict.fromkeys(("", cluster_name)):
        if slo := _get_slo(labels):
            subjects.append(Subject(IncidentKind.SLO, _truncate_name(slo), namespace))
        if label is not None:
            node_subject, is_about_node = _get_node_subject(label, namespace, context)
            if is_about_node or not is_firing:
                subjects.append(node_subject)
            if not is_firing:
                subjects.append(Subject(IncidentKind.NODE, _truncate_name(label[1]), namespace))
    if last_node:
        subjects.append(Subject(IncidentKind.NODE, last_node))
    if label is not None:
        subjects += [_get_alert_subject(alert, context), Subject(IncidentKind.ALERT, alert.fingerprint)]
    return [other for other in dict.fromkeys(subjects) if other != subject]


def find_local_node_name(alert: Alert, context: DecisionContext) -> str:
    """Return the node of this cluster that `alert` is about, even if its runbook does not act on it."""
    subject, labels, cluster = resolve_subject(alert, context), alert.labels, context.policy.cluster
    label = find_node_label(labels, context)
    if label and subject.kind == IncidentKind.ALERT and cluster.is_local(labels.get(cluster.label, "")):
        subject, is_about_node = _get_node_subject(label, "", context)
        return subject.name if is_about_node else ""
    return subject.name if subject.kind == IncidentKind.NODE and not subject.namespace else ""


def get_group_host(labels: Mapping[str, str], context: DecisionContext) -> str:
    """Return the host by which alerts that act on no node are grouped, or "" if they name none."""
    if (label := find_node_label(labels, context)) is None:
        return ""
    # `instance` is on most alerts, and one exporter can report on many unrelated things.
    return label[1] if label[0] != "instance" or "gpu" in labels or "UUID" in labels else ""


def _get_alert_subject(alert: Alert, context: DecisionContext) -> Subject:
    """It depends on the labels alone, so that it is the same for every copy of `alert`."""
    labels = alert.labels
    if not (host := get_group_host(labels, context)):
        return Subject(IncidentKind.ALERT, alert.fingerprint)
    cluster_name = labels.get(context.policy.cluster.label, "")
    return Subject(IncidentKind.ALERT, _truncate_name(f"{labels.get('alertname', '')}/{host}/{cluster_name}"))


def _get_node_subject(
    label: tuple[str, str], namespace: str, context: DecisionContext
) -> tuple[Subject, bool]:
    """Return the subject for a node label, and whether that label certainly means a node."""
    name, value = label
    nodes = context.fleet.find_candidates(value) if context.fleet and not namespace else ()
    subject = Subject(IncidentKind.NODE, nodes[0] if len(nodes) == 1 else _truncate_name(value), namespace)
    return subject, name in NODE_LABELS or len(nodes) == 1


def _get_slo(labels: Mapping[str, str]) -> str:
    return labels.get("sloth_id") or labels.get("slo", "")


def find_node_label(labels: Mapping[str, str], context: DecisionContext) -> tuple[str, str] | None:
    """Return the name and value of the first node label present, even if its value matches no node."""
    for names in (NODE_LABELS, context.policy.nodes.alert_labels):
        for name in names:
            if value := labels.get(name):
                return name, value
    return None


def find_drill_run(alert: Alert, subject: str, context: DecisionContext) -> str:
    """Return the ID of the drill run that caused `alert`, or "" unless ID, subject and time all match."""
    run_id = alert.labels.get(DRILL_LABEL, "")
    if (run := context.drills.get(run_id)) is None:
        return ""
    # An alert whose node label was dropped by relabelling still belongs to the drill, and must not page.
    is_unlabelled = (
        run.alert == alert.labels.get("alertname") and find_node_label(alert.labels, context) is None
    )
    if run.subject != subject and not is_unlabelled:
        return ""
    is_too_late = run.ended_at is not None and alert.starts_at > run.ended_at + _DRILL_ALERT_GRACE_SECONDS
    return "" if alert.starts_at < run.started_at - _CLOCK_SKEW_SECONDS or is_too_late else run_id


def _truncate_name(name: str) -> str:
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[:200]}…{hashlib.sha256(name.encode()).hexdigest()[:16]}"
