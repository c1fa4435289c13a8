"""Replays a recording under one configuration, and compares the outcomes of two configurations."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from burnwarden.domain.errors import InvalidError
from burnwarden.domain.incidents.enums import ActionKind, IncidentKind
from burnwarden.domain.incidents.model import Outage
from burnwarden.domain.incidents.subjects import NODE_LABELS, find_local_node_name, find_node_label
from burnwarden.domain.nodes.fleet import Fleet, Node
from burnwarden.domain.promql import DRILL_LABEL
from burnwarden.domain.scorecard import episodes
from burnwarden.domain.units import DAY, to_datetime
from burnwarden.simulation.replay.drain_modes import ReplayedDrain, list_replayed_drains
from burnwarden.simulation.replay.playback import TASK_ASSUMPTION, NodeState, OperatorDelays, Playback, Setup
from burnwarden.simulation.replay.recording import FiringInterval

_GPUS_PER_NODE = 8
_RELEASE_MARGIN_SECONDS = 2 * DAY  # for the last releases to finish, besides the operator delays
ASSUMPTIONS = (
    "An alert arrives at its startsAt, and its resolution at its endsAt.",
    "Any alert that fires on a node is fault time, whatever its runbook. Overlaps count once.",
    "A node reads healthy from the moment that its last alert ends.",
    "Nodes have no jobs, and only Burnwarden cordons them. The cluster and destinations respond immediately.",
    "Error budgets are unknown.",
    TASK_ASSUMPTION,
)


class Step(NamedTuple):
    at: float
    subject: str
    action: str
    reason: str


class ReplayTotals(Struct, frozen=True, kw_only=True):
    """The totals that depend on the configuration. The field names are keys of the JSON report."""

    incidents: int
    cordons: int
    releases: int
    drains: int
    tasks: int
    blocked_cordons: int
    pages: int
    tickets: int
    freezes: int
    lemons: int
    peak_nodes_out: int
    node_days_blocked: float  # faulty, and in service because the guards blocked the cordon
    node_days_lost: float  # cordoned: the sum of the next six
    node_days_lost_to_faults: float
    node_days_lost_to_tasks: float
    node_days_lost_to_soak: float
    node_days_lost_to_approval: float
    node_days_lost_to_lemons: float
    node_days_lost_to_groups: float


class RecordingTotals(Struct, frozen=True, kw_only=True):
    """The totals of the recording, which do not depend on the configuration."""

    since: datetime
    until: datetime
    nodes: int
    alerts: int
    unresolved_alerts: int
    fault_episodes: int
    faulty_nodes: int
    faulty_node_days: float
    peak_faulty_nodes: int


class Outcome(Struct, frozen=True, kw_only=True):
    faults: RecordingTotals
    totals: ReplayTotals
    blocked_reasons: dict[str, int]
    lemon_nodes: list[str]
    unmatched_alerts: dict[str, int]  # by name: no runbook matches them, so they cordon no node
    steps: list[Step]
    drains: list[ReplayedDrain]


def clip_to_period(
    intervals: Sequence[FiringInterval], since: float | None, until: float | None
) -> list[FiringInterval]:
    """Clip `intervals` to the period from `since` to `until`, and drop drill alerts."""
    low, high = -math.inf if since is None else since, math.inf if until is None else until
    return [
        FiringInterval(max(start, low), None if end is None or end > high else end, alert)
        for start, end, alert in intervals
        if start <= high and (end is None or end >= low) and not alert.labels.get(DRILL_LABEL)
    ]


def build_fleet(intervals: Sequence[FiringInterval], setup: Setup, size: int) -> list[Node]:
    """Return the nodes that the alerts name, padded with unnamed nodes to `size`."""
    playback = Playback(setup, [], OperatorDelays(), 0)
    context, fleet = playback.context, Fleet()
    names: set[tuple[bool, str]] = set()
    for _, _, alert in intervals:
        node_name, label = find_local_node_name(alert, context), find_node_label(alert.labels, context)
        if label and node_name:
            names.add((label[0] not in NODE_LABELS, node_name))
    # FQDNs first, so that a short name resolves to the same node.
    for _, name in sorted(names, key=lambda item: (item[0], -item[1].count("."), item[1])):
        if not fleet.find_candidates(name):
            fleet.put(Node(name, uid=name, gpus=_GPUS_PER_NODE))
    if len(fleet.nodes) > size:
        raise InvalidError(f"the alerts name {len(fleet.nodes):,} nodes, which is more than --nodes {size}")
    spares = (Node(f"(unnamed {index})", gpus=_GPUS_PER_NODE) for index in range(size - len(fleet.nodes)))
    return [*fleet.nodes.values(), *spares]


def run_replay(
    intervals: Sequence[FiringInterval],
    nodes: Sequence[Node],
    setup: Setup,
    delays: OperatorDelays,
    until: float | None = None,
) -> Outcome:
    """Without `until`, the simulation continues after the last event until pending releases finish."""
    intervals = [
        interval
        for interval in intervals
        if interval.alert.labels.get("alertname") not in setup.policy.heartbeats
    ]
    if not intervals:
        raise InvalidError("there is no alert to replay")
    since = min(interval.starts_at for interval in intervals)
    horizon = until or max(interval.ends_at or interval.starts_at for interval in intervals)
    extra_seconds = (
        delays.approve_after,
        delays.repair_after,
        setup.policy.releases.max_soak,
        _RELEASE_MARGIN_SECONDS,
    )
    playback = Playback(setup, nodes, delays, since)
    playback.play_intervals(intervals, horizon, until or horizon + sum(filter(math.isfinite, extra_seconds)))
    steps = _list_steps(playback)
    matched = ((alert, setup.runbooks.match(alert.labels)) for _, _, alert in intervals)
    unmatched = Counter(alert.labels.get("alertname", "") for alert, runbook in matched if not runbook.match)
    return Outcome(
        faults=_summarize_faults(intervals, playback, since, horizon),
        totals=_compute_totals(playback, steps),
        blocked_reasons=dict(Counter(playback.blocked_reasons.values()).most_common()),
        lemon_nodes=sorted({playback.incidents[lemon].subject for lemon in playback.lemon_ids}),
        unmatched_alerts=dict(unmatched.most_common()),
        steps=steps,
        drains=list_replayed_drains(playback),
    )


def _summarize_faults(
    intervals: Sequence[FiringInterval], playback: Playback, since: float, horizon: float
) -> RecordingTotals:
    fleet = playback.context.fleet
    assert fleet is not None
    node_intervals = (
        (find_local_node_name(alert, playback.context), start, end) for start, end, alert in intervals
    )
    fault_episodes = episodes.merge_episodes(
        (node_name, start, horizon if end is None else end)
        for node_name, start, end in node_intervals
        if node_name in fleet.eligible
    )
    return RecordingTotals(
        since=to_datetime(since),
        until=to_datetime(horizon),
        nodes=len(fleet.eligible),
        alerts=len(intervals),
        unresolved_alerts=sum(interval.ends_at is None for interval in intervals),
        fault_episodes=episodes.count_started(fault_episodes),
        faulty_nodes=len(fault_episodes),
        faulty_node_days=_to_days(episodes.sum_seconds(fault_episodes)),
        peak_faulty_nodes=episodes.find_peak(fault_episodes),
    )


def _list_steps(playback: Playback) -> list[Step]:
    node_actions = [
        recorded
        for recorded in playback.recorded_actions
        if recorded.action.kind
        in (
            ActionKind.CORDON,
            ActionKind.DRAIN,
            ActionKind.REPAIR,
            ActionKind.UNCORDON,
            ActionKind.FREEZE,
            ActionKind.THAW,
        )
    ]
    steps = [
        Step(executed_at, incident.subject, action.kind, action.reason)
        for executed_at, incident, action, _ in (*node_actions, *playback.openings)
        if not action.skipped
    ]
    steps += [
        Step(entry.at, incident.subject, "block", entry.text)
        for incident, entry in playback.timeline
        if entry.kind == "blocked"
    ]
    return sorted(steps, key=lambda step: step.at)


def _compute_totals(playback: Playback, steps: Sequence[Step]) -> ReplayTotals:
    def sum_days(*states: NodeState) -> float:
        return _to_days(
            math.fsum(
                seconds.get(state, 0) for seconds in playback.seconds_by_node.values() for state in states
            )
        )

    outages = episodes.merge_episodes(
        (playback.incidents[incident].subject, period.started_at, period.ended_at or math.inf)
        for (incident, _), period in playback.periods.items()
        if isinstance(period, Outage) and period.started_at is not None
    )
    counts = Counter(step.action for step in steps)
    return ReplayTotals(
        incidents=sum(
            incident.kind in (IncidentKind.NODE, IncidentKind.SLO, IncidentKind.ALERT)
            for incident in playback.incidents.values()
        ),
        cordons=counts["cordon"],
        releases=counts["uncordon"],
        drains=counts["drain"],
        tasks=counts["repair"],
        blocked_cordons=counts["block"],
        pages=counts["page"],
        tickets=counts["ticket"],
        freezes=counts["freeze"],
        lemons=len(playback.lemon_ids),
        peak_nodes_out=episodes.find_peak(outages),
        node_days_blocked=sum_days("blocked"),
        node_days_lost=sum_days("fault", "task", "soak", "approval", "lemon", "group"),
        node_days_lost_to_faults=sum_days("fault"),
        node_days_lost_to_tasks=sum_days("task"),
        node_days_lost_to_soak=sum_days("soak"),
        node_days_lost_to_approval=sum_days("approval"),
        node_days_lost_to_lemons=sum_days("lemon"),
        node_days_lost_to_groups=sum_days("group"),
    )


def _to_days(seconds: float) -> float:
    return round(seconds / DAY, 2)


def compute_difference(current: Outcome, proposed: Outcome) -> ReplayTotals:
    before = asdict(current.totals)
    changes = {name: round(value - before[name], 2) for name, value in asdict(proposed.totals).items()}
    return replace(current.totals, **changes)


def list_changed_steps(current: Outcome, proposed: Outcome) -> list[tuple[str, Step]]:
    """Return the steps that only one outcome has: `-` for `current`, and `+` for `proposed`."""

    def list_exclusive_steps(outcome: Outcome, other: Outcome) -> Iterator[Step]:
        other_counts = Counter((round(step.at), step.subject, step.action) for step in other.steps)
        for step in outcome.steps:
            other_counts[key := (round(step.at), step.subject, step.action)] -= 1
            if other_counts[key] < 0:
                yield step

    changes = [("-", step) for step in list_exclusive_steps(current, proposed)] + [
        ("+", step) for step in list_exclusive_steps(proposed, current)
    ]
    return sorted(changes, key=lambda change: change[1].at)
