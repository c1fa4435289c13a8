"""Read models for actions and timeline entries."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from burnwarden.domain.filters import ActionFilter, ActionState
from burnwarden.domain.incidents.enums import ActionKind, ActionVerb
from burnwarden.domain.incidents.model import SYSTEM, TimelineEntry
from burnwarden.domain.incidents.public_names import to_public_entry
from burnwarden.domain.units import to_datetime
from burnwarden.store import listings
from burnwarden.store.database import Database
from burnwarden.store.listings import ActionRow

_DISPLAY_NAMES: dict[str, str] = {
    ActionKind.REMOVE_MARKS: "removal of Burnwarden's marks",
    ActionKind.REPAIR: "task request",
    ActionKind.VERIFY: "health check",
    ActionKind.NOTIFY: "message",
}
_NOTIFICATION_KINDS = (ActionKind.PAGE, ActionKind.TICKET, ActionKind.NOTIFY)


class ActionView(Struct, kw_only=True):
    id: int
    incident: int
    kind: ActionKind
    verb: Annotated[ActionVerb | None, Meta(description="For a page, a ticket or a message.")]
    destination: str | None
    state: ActionState
    reason: Annotated[str, Meta(description="Why the action was planned.")]
    result: Annotated[str, Meta(description="The outcome, or why the action was skipped.")]
    failures: int
    folded_into: Annotated[int | None, Meta(description="The storm whose page or ticket lists it.")]
    created_at: datetime
    next_try_at: datetime | None
    finished_at: datetime | None


class Line(Struct, kw_only=True):
    at: datetime
    actor: str
    kind: str
    text: str
    action: Annotated[int | None, Meta(description="Set when the line is about an action.")] = None
    state: ActionState | None = None


def to_optional_datetime(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else to_datetime(timestamp)


def to_action_view(row: ActionRow) -> ActionView:
    action = row.action
    return ActionView(
        id=row.id,
        incident=row.incident_id,
        kind=ActionKind(action.kind),
        verb=ActionVerb(action.verb) if action.kind in _NOTIFICATION_KINDS else None,
        destination=action.destination or None,
        state="pending" if row.state == "new" else row.state,
        reason=action.reason,
        result=row.result,
        failures=row.failures,
        folded_into=row.folded_into,
        created_at=to_datetime(row.created_at),
        next_try_at=to_datetime(row.due_at) if row.state == "pending" else None,
        finished_at=to_optional_datetime(row.finished_at),
    )


def to_entry_line(entry: TimelineEntry) -> Line:
    entry = to_public_entry(entry)
    return Line(at=to_datetime(entry.at), actor=entry.actor, kind=entry.kind, text=entry.text)


def to_action_line(action: ActionView) -> Line:
    """Return a line such as `Page to oncall: done. Why: GpuMissing on gpu-7`."""
    description = _DISPLAY_NAMES.get(action.kind) or str(action.kind)
    if action.verb in (ActionVerb.UPDATE, ActionVerb.RESOLVE):
        description = f"{'update' if action.verb == ActionVerb.UPDATE else 'resolution'} of the {description}"
    target = f" to {action.destination}" if action.destination else ""
    state = "not carried out" if action.state == "skipped" else action.state
    result = f" ({action.result})" if action.result else ""
    reason = "; ".join(line.rstrip(":") for line in action.reason.splitlines() if line)
    return Line(
        at=action.finished_at or action.created_at,
        actor=SYSTEM,
        kind=action.kind,
        text=f"{description[0].upper()}{description[1:]}{target}: {state}{result}. Why: {reason}",
        action=action.id,
        state=action.state,
    )


class ActionQueries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def find_actions(
        self, action_filter: ActionFilter, before: int | None, limit: int
    ) -> tuple[list[ActionView], int]:
        """Return one page, newest first, and the total number of matches."""
        async with self._db.read() as connection:
            rows, total = await listings.find_actions(connection, action_filter, before, limit)
        return [to_action_view(row) for row in rows], total

    async def find_timeline_entries(
        self, incident_id: int | None, before: int | None, limit: int
    ) -> tuple[list[tuple[int, Line]], int]:
        """Return timeline entries with their IDs. Without `incident_id`, those of the fleet controls."""
        async with self._db.read() as connection:
            rows, total = await listings.find_timeline_entries(connection, incident_id, before, limit)
        return [(line_id, to_entry_line(entry)) for line_id, entry in rows], total
