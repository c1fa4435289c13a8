"""Terminal output. Alert and comment text is untrusted, so control characters are escaped."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

lazy from burnwarden.domain.units import format_duration

# Control characters, bidirectional text overrides and lone surrogates.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(("failed", "frozen", "critical", "lemon", "firing"), "red"),
    **dict.fromkeys(("blocked", "warning", "unknown", "paused", "cordoned", "waiting"), "yellow"),
    **dict.fromkeys(("ok", "done", "passed", "ready"), "green"),
}


def escape_line(value: object) -> str:
    """Return `value` as one printable line, with control characters escaped."""
    return _UNSAFE_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def print_text(text: object = "", *, err: bool = False, **style: Any) -> None:
    """Print multi-line text. `style` is passed to `click.style`."""
    lines = str(text).replace("\r\n", "\n").expandtabs(4).split("\n")
    escaped = "\n".join(map(escape_line, lines))
    click.echo(click.style(escaped, **style) if style else escaped, err=err)


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "None.", truncate: bool = True
) -> None:
    """Print aligned columns, one line per row. `truncate` fits the last column to the terminal width."""
    cells = [[_format_cell(value) for value in row] for row in rows]
    if not cells:
        print_text(empty)
        return
    titles = [heading.upper() for heading in headings]
    widths = [max(map(len, column)) for column in zip(titles, *cells, strict=True)]
    if truncate and sys.stdout.isatty():
        widths[-1] = max(30, shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths))
    lines = [click.style("  ".join(map(str.ljust, titles, widths, strict=True)).rstrip(), bold=True)]
    lines += ["  ".join(map(_fit_cell, row, widths, strict=True)).rstrip() for row in cells]
    click.echo("\n".join(lines))


def print_page(
    page: Mapping[str, Any],
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    empty: str,
    as_json: bool,
) -> None:
    """Print one `page` of a list: as JSON, or as a table of `rows` with a hint if more pages follow."""
    if as_json:
        print_json(page)
    else:
        print_table(headings, rows, empty=empty)
        print_more(page)


def print_facts(facts: Iterable[tuple[str, object]]) -> None:
    """Print `name  value` lines, omitting empty values."""
    cells = [
        (escape_line(name), _format_cell(value)) for name, value in facts if value not in (None, "", [], {})
    ]
    width = max((len(name) for name, _ in cells), default=0)
    for name, value in cells:
        click.echo(f"{click.style(name.ljust(width), dim=True)}  {_fit_cell(value, len(value))}")


def print_more(page: Mapping[str, Any]) -> None:
    """Print a hint to stderr if `page` is not the last page."""
    if page["next"]:
        print_text(f"{len(page['items']):,} of {page['total']:,} shown; --limit 0 shows all.", err=True)


def format_time(time: str | None) -> str:
    """Format an ISO 8601 time in UTC, to the second."""
    return f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M:%S}Z" if time else ""


def format_relative_time(time: str | None) -> str:
    """Format an ISO 8601 time as `3h12m ago` or `in 5m`."""
    if not time:
        return ""
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    return f"{format_duration(max(seconds, 0))} ago" if seconds > -1 else f"in {format_duration(-seconds)}"


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return "-" if value is None or value == "" else escape_line(value)


def _fit_cell(cell: str, width: int) -> str:
    if len(cell) > width:
        return cell[: width - 1] + "…"
    return (click.style(cell, fg=_COLOURS[cell]) if cell in _COLOURS else cell) + " " * (width - len(cell))
