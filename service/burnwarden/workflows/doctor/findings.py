"""The result of one doctor check."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

# "failed": a configured feature will not work. "note": an optional feature is not in use.
State = Literal["ok", "note", "warning", "failed"]


class Finding(Struct, frozen=True):
    state: State
    check: str
    detail: str
    suggested_fix: str = field(default="", name="mend")


def format_names(names: Iterable[str], limit: int = 5) -> str:
    sorted_names = sorted(set(names))
    omitted_count = len(sorted_names) - limit
    return ", ".join(sorted_names[:limit]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
