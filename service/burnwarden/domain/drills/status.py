"""The status of a drill across its runs, and the incident events for a run's result."""

from msgspec import Struct

from burnwarden.domain.drills.runs import HOPS, Kind, Run
from burnwarden.domain.incidents.enums import IncidentKind
from burnwarden.domain.incidents.events import SystemIncidentCleared, SystemIncidentRaised
from burnwarden.domain.incidents.subjects import Subject
from burnwarden.domain.notifications.model import Channel


class DrillStatus(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    kind: Kind
    schedule: str
    timezone: str
    next_at: float | None
    proven_at: float | None
    overdue: bool
    failures: int  # since it last passed
    unable: str  # the reason that this installation cannot run the drill, if any
    last: Run | None


def get_run_subject(run: Run) -> Subject:
    """All failed runs of a drill share one incident."""
    return Subject(IncidentKind.SYSTEM, f"drill/{run.drill}")


def build_result_events(
    run: Run, failures: int, page_after: int
) -> list[SystemIncidentRaised | SystemIncidentCleared]:
    """Return the events for `run`, which has ended. `failures` includes this run."""
    if run.state != "failed":
        return [SystemIncidentCleared(f"Run {run.id} passed")] if run.state == "passed" else []
    failed_hops = [
        f"{hop.name} ({HOPS[hop.name]}): {hop.detail}. {hop.suggested_fix}"
        for hop in run.hops
        if hop.state == "failed"
    ]
    channels: tuple[Channel, ...] = (
        ("ticket", "page") if run.pages and failures >= page_after else ("ticket",)
    )
    return [
        SystemIncidentRaised(
            title=f"Drill {run.drill} failed at the hop {run.broken_hop}",
            detail=f"Failed hop: {' Also failed: '.join(failed_hops)} See `burnwarden drill show {run.id}`.",
            channel=channel,
            severity="critical" if "page" in channels else "error",
        )
        for channel in channels
    ]
