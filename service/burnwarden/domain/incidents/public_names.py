"""Translates between stored values and their names in the API, the CLI, the console and the metrics.

In public, "hold" only means that an operator keeps a node out of service. A guard's delay is `blocked`,
although it is stored as `held` or `hold`: an older replica cannot decode a new value, and the subject key
`hold/guards` is part of the deduplication key of an open page.
"""

from typing import Literal, cast

from burnwarden.domain.incidents.enums import CordonPhase, IncidentKind
from burnwarden.domain.incidents.model import TimelineEntry

PublicPhase = Literal[
    "wanted",
    "blocked",
    "cordoning",
    "out",
    "releasing",
    "simulated",
    "foreign",
    "failed",
    "uncordoned",
    "absent",
]
PublicKind = Literal["node", "slo", "alert", "system", "group", "blocked", "storm"]
_OLD_BLOCKED_TEXT, _BLOCKED_TEXT = "The cordon is held", "The cordon is blocked"


def to_public_phase(phase: CordonPhase) -> PublicPhase:
    return "blocked" if phase == CordonPhase.BLOCKED else cast(PublicPhase, str(phase))


def parse_public_phase(name: PublicPhase) -> CordonPhase:
    return CordonPhase.BLOCKED if name == "blocked" else CordonPhase(name)


def to_public_kind(kind: IncidentKind) -> PublicKind:
    return "blocked" if kind == IncidentKind.BLOCKED else cast(PublicKind, str(kind))


def parse_public_kind(name: PublicKind) -> IncidentKind:
    return IncidentKind.BLOCKED if name == "blocked" else IncidentKind(name)


def to_public_entry(entry: TimelineEntry) -> TimelineEntry:
    """Rewrite a guard entry of storage format 1, which has the same `kind` as an operator's hold."""
    if entry.kind != "held" or not entry.text.startswith(_OLD_BLOCKED_TEXT):
        return entry
    text = _BLOCKED_TEXT + entry.text.removeprefix(_OLD_BLOCKED_TEXT)
    return TimelineEntry(entry.at, entry.actor, "blocked", text)
