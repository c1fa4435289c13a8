"""Plans the events that follow from evaluating the guards, for the service and the simulator."""

from collections.abc import Collection

from msgspec import Struct

from burnwarden.domain.incidents.context import DecisionContext
from burnwarden.domain.incidents.enums import GuardOutcome
from burnwarden.domain.incidents.events import GuardDecision, SystemIncidentRaised
from burnwarden.domain.incidents.model import DRILL_URGENCY, ROLLOUT_URGENCY
from burnwarden.domain.nodes import guards
from burnwarden.domain.nodes.guards import CordonRequest, GuardUsage


class AdmissionPlan(Struct, kw_only=True):
    decisions: dict[int, GuardDecision] = {}  # by incident ID; only those that change the incident
    admitted_ids: set[int] = set()
    blocked_reasons: dict[int, str] = {}  # by incident ID
    has_blocked_cordons: bool = False  # by a limit, as opposed to a pause
    blocked_report: SystemIncidentRaised | None = None  # for the subject `BLOCKED_CORDONS`


def plan_admissions(
    requests: Collection[CordonRequest], usage: GuardUsage, context: DecisionContext
) -> AdmissionPlan:
    plan = AdmissionPlan()
    if context.fleet is None or not requests:
        return plan
    decisions = guards.evaluate_guards(requests, context.fleet, context.policy, context.controls, usage)
    for request in requests:
        if (decision := decisions.get(request.incident_id)) is None:
            continue
        if decision.outcome == GuardOutcome.ADMIT:
            plan.admitted_ids.add(request.incident_id)
        elif decision.outcome == GuardOutcome.BLOCK:
            plan.blocked_reasons[request.incident_id] = decision.reason
            if request.urgency not in (DRILL_URGENCY, ROLLOUT_URGENCY):  # these must not page
                plan.has_blocked_cordons |= decision.reason != guards.PAUSED
                plan.blocked_report = plan.blocked_report or _build_blocked_report(decision.reason)
            if request.is_blocked and request.blocked_reason == decision.reason:
                continue
        plan.decisions[request.incident_id] = decision
    return plan


def _build_blocked_report(reason: str) -> SystemIncidentRaised:
    return SystemIncidentRaised(
        title="Faulty nodes are still in service, because their cordons are blocked",
        detail=f"{reason[0].upper()}{reason[1:]}. The nodes are cordoned, the most urgent first, as soon as "
        "the guards allow it. Approving this incident overrides the guards for every cordon that is "
        "blocked at that time. `burnwarden status` shows the guards' capacity.",
        channel="page",
        severity="critical",
    )
