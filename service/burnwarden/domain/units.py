"""Parsing and formatting of durations, node shares and timestamps."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from typing import Self

import promql_parser

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0
_MAX_DURATION_SECONDS = 36500 * DAY


class Duration(float):
    """Seconds, written as Prometheus writes them: `90s`, `10m`, `1h30m`, `28d`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if re.fullmatch(r"0(ms|[smhdwy])?", text):
            return cls(0)
        # The parser accepts a bare number as seconds, and panics on a very large one.
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"([0-9]{1,9}(ms|[smhdwy])){1,7}", text):
                seconds = promql_parser.parse_duration(text).total_seconds()
                if seconds <= _MAX_DURATION_SECONDS:
                    return cls(seconds)
        raise ValueError(f"{text!r} is not a duration of up to 100y; write it like 90s, 10m, 1h30m or 28d")


class Share:
    """A number of nodes: `12`, or `10%` of the fleet, rounded up."""

    __slots__ = ("amount", "percent")

    def __init__(self, text: str | int) -> None:
        stripped = str(text).strip()
        self.percent = stripped.endswith("%")
        digits = stripped.removesuffix("%").strip()
        if not (digits.replace(".", "", 1) if self.percent else digits).isdecimal():
            raise ValueError(f"{text!r} is neither a whole number of nodes nor a percentage such as 10%")
        # Exact, because 7% of 100 in floating point rounds up to 8.
        self.amount = Fraction(digits)
        if self.percent and self.amount > 100:
            raise ValueError(f"{text!r} is more than the whole fleet")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Share) and (self.amount, self.percent) == (other.amount, other.percent)

    def __hash__(self) -> int:
        return hash((self.amount, self.percent))

    def to_count(self, total: int) -> int:
        return math.ceil(self.amount * total / 100) if self.percent else int(self.amount)

    def __str__(self) -> str:
        return f"{float(self.amount):g}{'%' if self.percent else ''}"


def format_duration(seconds: float) -> str:
    """Format `seconds` with its two largest units: `2d3h`, `10m`, `45s`."""
    remainder = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, remainder = divmod(remainder, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def to_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def format_timestamp(timestamp: float) -> str:
    return to_datetime(timestamp).strftime("%Y-%m-%d %H:%M:%S UTC")
