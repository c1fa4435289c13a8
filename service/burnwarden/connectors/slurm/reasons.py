"""The drain reasons that Burnwarden writes: `burnwarden #INCIDENT: TEXT (crc CHECKSUM)`.

The checksum detects an operator's edit, which transfers ownership of the drain. Version 0.1 wrote none,
so a reason without one still belongs to Burnwarden.
"""

import re
import zlib
from typing import NamedTuple

from burnwarden.connectors.slurm.controller import NodeRecord
from burnwarden.connectors.text import format_printable_line

_MARKED = re.compile(r"burnwarden #(\d{1,18}): ?(.*)", re.DOTALL)
_CHECKSUM = re.compile(r" \(crc [0-9a-f]{8}\)")
# slurmctld appends these to the reason of a node that it reboots.
_SLURM_SUFFIXES = re.compile(r"( : (reboot (requested|issued|complete|timed out)|Not responding))+\Z")
_MAX_TEXT_LENGTH = 200


class MarkedReason(NamedTuple):
    incident_id: int
    text: str
    has_checksum: bool


def format_marked_reason(incident_id: int, text: str) -> str:
    return _append_checksum(_sanitize_reason(f"burnwarden #{incident_id}: {text}"))


def format_unmarked_reason(text: str) -> str:
    return _sanitize_reason(f"left drained: {text}")


def parse_reason(reason: str) -> MarkedReason | None:
    """None unless Burnwarden wrote `reason`."""
    reason = _SLURM_SUFFIXES.sub("", reason)
    body, has_checksum = reason, _CHECKSUM.search(reason) is not None
    if has_checksum and _append_checksum(body := reason.rpartition(" (crc ")[0]) != reason:
        return None
    match = _MARKED.fullmatch(body)
    return MarkedReason(int(match[1]), match[2], has_checksum) if match else None


class EditDetector:
    """Detects an edit that leaves no checksum, by comparing each node's reason with its previous one."""

    def __init__(self) -> None:
        self._original_reasons: dict[str, str] = {}

    def is_edited(self, record: NodeRecord) -> bool:
        if (marked := parse_reason(record.reason)) is None:
            self._original_reasons.pop(record.name, None)
            return False
        reason = _SLURM_SUFFIXES.sub("", record.reason)
        if marked.has_checksum:
            self._original_reasons[record.name] = reason
        return self._original_reasons.setdefault(record.name, reason) != reason


def _append_checksum(body: str) -> str:
    return f"{body} (crc {zlib.crc32(body.encode()):08x})"


def _sanitize_reason(text: str) -> str:
    # scontrol strips a closing double quote, and operators' scripts split sinfo's output at bars.
    return format_printable_line(text, _MAX_TEXT_LENGTH).replace('"', "'").replace("|", "/")
