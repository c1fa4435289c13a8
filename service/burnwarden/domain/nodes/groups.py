"""Groups the incidents of nodes that fail together in one failure domain, such as a rack."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentRaised
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.policy import Policy


class RecentFault(NamedTuple):
    """An open incident whose node had a fault within `groups.window`."""

    incident_id: int
    domain: str
    group_id: int | None


class GroupPlan(NamedTuple):
    subject: Subject  # its name is the domain
    report: SystemIncidentRaised
    new_member_ids: list[int]


def plan_groups(recent_faults: Iterable[RecentFault], policy: Policy) -> list[GroupPlan]:
    """Return a plan for each domain with at least `groups.size` faulty nodes, unless all are grouped."""
    faults_by_domain: dict[str, set[RecentFault]] = defaultdict(set)
    for fault in recent_faults:
        faults_by_domain[fault.domain].add(fault)
    return [
        GroupPlan(Subject(IncidentKind.GROUP, domain), _build_group_report(domain, policy), new_member_ids)
        for domain, faults in faults_by_domain.items()
        if domain and len(faults) >= policy.groups.size
        if (new_member_ids := sorted(fault.incident_id for fault in faults if fault.group_id is None))
    ]


def _build_group_report(domain: str, policy: Policy) -> SystemIncidentRaised:
    return SystemIncidentRaised(
        title=f"Several nodes of {domain} failed together",
        detail=f"They share {policy.nodes.domain_label}={domain}, so check its cooling, power and switch. "
        f"`burnwarden nodes --domain {shlex.quote(domain)}` lists them.",
        channel="page",
        severity="critical",
    )
