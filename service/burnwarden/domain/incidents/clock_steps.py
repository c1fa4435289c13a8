"""Correct an incident's timers after the system clock was stepped."""

from burnwarden.domain.incidents.model import Cordon, Incident


def clamp_timer_starts(incident: Incident, now: float) -> None:
    """Set each time that starts a timer, and is later than `now`, to `now`.

    Such a timer then runs for its own duration, however large the step was. Subtracting the step would be
    exact, but would end a soak early if several replicas did so, or if only one replica's clock had changed.
    """
    incident.opened_at = min(incident.opened_at, now)
    incident.counted_at = min(incident.counted_at, now)
    incident.grew_at = min(incident.grew_at, now)
    for record in incident.alerts.values():
        record.since, record.resent_at = min(record.since, now), min(record.resent_at, now)
        record.ended_at = _clamp_optional(record.ended_at, now)
    for updates in incident.group_updates.values():
        updates.sent_at = min(updates.sent_at, now)
    if incident.node:
        incident.node.controller_left_at = min(incident.node.controller_left_at, now)
    if repair := incident.repair:
        repair.stage_since = min(repair.stage_since, now)
        repair.cured_until = _clamp_optional(repair.cured_until, now)
    if (run := incident.active_task) and run.deadline is not None and run.started_at is not None:
        run.deadline -= max(run.started_at - now, 0)
        run.started_at = min(run.started_at, now)
    if incident.cordon:
        _clamp_cordon(incident.cordon, now)


def exclude_step_from_soak(incident: Incident, step_seconds: float, now: float) -> None:
    """After a forward step of the clock. If several replicas do this, the soak only gets longer."""
    verification = incident.cordon.verification if incident.cordon else None
    if verification and verification.healthy_since is not None:
        verification.healthy_since = min(verification.healthy_since + step_seconds, now)


def _clamp_cordon(cordon: Cordon, now: float) -> None:
    if drain := cordon.drain:
        # A drain stores no start time, but it cannot have started before its cordon took effect.
        drain.deadline -= max(cordon.since - now, 0)
        drain.evicting_since = _clamp_optional(drain.evicting_since, now)
    if verification := cordon.verification:
        verification.since = min(verification.since, now)
        if verification.healthy_since is not None and verification.checked_at is not None:
            # The two times move together, which preserves the part of the soak that checks have proven.
            verification.healthy_since -= max(verification.checked_at - now, 0)
        verification.checked_at = _clamp_optional(verification.checked_at, now)
    cordon.since, cordon.last_activity_at = min(cordon.since, now), min(cordon.last_activity_at, now)


def _clamp_optional(timestamp: float | None, now: float) -> float | None:
    return None if timestamp is None else min(timestamp, now)
