"""With `cluster.value` unset, detects that the alerts or series of several clusters arrive here."""

from collections.abc import Iterable, Mapping

from burnwarden.domain.incidents.context import CLUSTER_NAME_LIMIT, DecisionContext
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.incidents.subjects import Subject

AMBIGUITY_SUBJECT = Subject(IncidentKind.SYSTEM, "cluster-name")
_MAX_NAME_LENGTH = 200


def is_detecting(context: DecisionContext) -> bool:
    """Whether cluster labels must still be inspected."""
    has_nodes = context.fleet is not None
    return (
        has_nodes
        and not context.policy.cluster.value
        and len(context.controls.cluster_names) < CLUSTER_NAME_LIMIT
    )


def find_new_names(label_sets: Iterable[Mapping[str, str]], context: DecisionContext) -> list[str]:
    if not is_detecting(context):
        return []
    label, known_names = context.policy.cluster.label, context.controls.cluster_names
    names = dict.fromkeys(labels[label][:_MAX_NAME_LENGTH] for labels in label_sets if label in labels)
    return [name for name in names if name and name not in known_names]


def build_ambiguity_report(context: DecisionContext) -> SystemIncidentRaised:
    label, (first_name, second_name) = context.policy.cluster.label, context.controls.cluster_names
    return SystemIncidentRaised(
        title="Several clusters report to this Burnwarden: set cluster.value",
        detail=f"Alerts or series carry both {label}={first_name} and {label}={second_name}. Until "
        f"`cluster.value` names this cluster, no alert with a {label} label cordons a node, and no series "
        "with one counts as evidence of health. Set `cluster.value`, and restart Burnwarden.",
        channel="page",
        severity="critical",
    )
