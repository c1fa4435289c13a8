"""Map an alert's `severity` label to the handling of an alert that matches no runbook."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

_SEPARATORS = str.maketrans("", "", " -_")


class Handling(StrEnum):
    PAGE = "page"
    TICKET = "ticket"
    RECORD = "record"


DEFAULT_PAGE_SEVERITIES = (
    *("critical", "crit", "page", "urgent", "emergency", "emerg", "fatal", "disaster", "error", "high"),
    *("p0", "p1", "sev0", "sev1"),
)
DEFAULT_RECORD_SEVERITIES = ("info", "informational", "none", "debug")


class Severities(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `severities` setting. An unlisted value keeps its default, so a short list loses no page."""

    page: tuple[str, ...] = ()
    """The values that page."""
    ticket: tuple[str, ...] = ()
    """The values that open a ticket."""
    record: tuple[str, ...] = ()
    """The values that are only recorded."""

    def __post_init__(self) -> None:
        self._index_configured()

    def build_index(self) -> dict[str, Handling]:
        """Return the handling for each normalized severity. A severity that is absent gets a ticket."""
        return (
            dict.fromkeys(DEFAULT_PAGE_SEVERITIES, Handling.PAGE)
            | dict.fromkeys(DEFAULT_RECORD_SEVERITIES, Handling.RECORD)
            | self._index_configured()
        )

    def _index_configured(self) -> dict[str, Handling]:
        lists: Iterable[tuple[Handling, tuple[str, ...]]] = (
            (Handling.PAGE, self.page),
            (Handling.TICKET, self.ticket),
            (Handling.RECORD, self.record),
        )
        index: dict[str, Handling] = {}
        for handling, severities in lists:
            for severity in severities:
                if (other := index.setdefault(normalize_severity(severity), handling)) is not handling:
                    raise ValueError(f"severity {severity!r} is in both {other} and {handling}; remove one")
        return index


def normalize_severity(severity: str) -> str:
    """Return one spelling for `SEV-1`, `sev_1` and `Sev 1`."""
    return severity.lower().translate(_SEPARATORS)
