"""The filters that the API and the console pass to queries. A field that is None matches everything."""

from typing import Literal

from msgspec import Struct

from burnwarden.domain.incidents.enums import ActionKind, CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import Incident
from burnwarden.domain.jobs.runs import Cause
from burnwarden.domain.notifications.model import Severity

# `new` is internal to the outbox, and is listed as `pending`.
ActionState = Literal["pending", "running", "done", "skipped", "folded", "failed"]


class IncidentFilter(Struct, kw_only=True):
    state: Literal["open", "closed"] | None = None
    kind: IncidentKind | None = None
    node: str | None = None
    subject: str | None = None
    severity: Severity | None = None
    runbook: str | None = None
    cordon: CordonPhase | None = None
    attention: bool | None = None
    drill: bool | None = None
    since: float | None = None
    until: float | None = None
    aggregate: Incident | None = None  # only the open members of this aggregate incident


class ActionFilter(Struct, kw_only=True):
    state: ActionState | None = None
    kind: ActionKind | None = None
    incident: int | None = None
    destination: str | None = None


class RunFilter(Struct, frozen=True, kw_only=True):
    since: float | None = None
    until: float | None = None
    job: str | None = None
    cause: Cause | None = None
    pool: str | None = None
    node: str | None = None
    incident: int | None = None
    final: bool | None = None
