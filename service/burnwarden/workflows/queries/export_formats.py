"""CSV and Markdown output in which untrusted text never becomes a formula, link, tag or mention."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from burnwarden.connectors.destinations.layout import Block, Span
from burnwarden.connectors.destinations.markup import render_markdown
from burnwarden.connectors.destinations.truncation import remove_unprintable
from burnwarden.domain.scorecard.tables import ReportTable

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms
_NUMBER = re.compile(r"[-+]?\d[\d,]*(\.\d+)?%?")  # cannot be markup, so it is left unescaped


def render_csv(rows: Iterable[Iterable[object]]) -> str:
    file = io.StringIO()
    # Text is always quoted, or a spreadsheet that splits at semicolons would find new cells in it.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_to_csv_cell, row) for row in rows)
    return file.getvalue()


def _to_csv_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    line = _to_single_line(", ".join(value) if isinstance(value, list) else value)
    return f"'{line}" if line.startswith(_FORMULA_PREFIXES) else line


def _to_single_line(value: object) -> str:
    return " ".join(remove_unprintable(str(value)).split())


def escape_markdown(value: object) -> str:
    """Return one line of Markdown that renders `value` literally."""
    line = _to_single_line(value)
    return (
        line if not line or _NUMBER.fullmatch(line) else render_markdown([Block("paragraph", (Span(line),))])
    )


def render_table(headings: Sequence[str], rows: Iterable[Iterable[object]], *, empty: str = "None.") -> str:
    lines = [f"| {' | '.join(map(escape_markdown, row))} |" for row in rows]
    return (
        "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines]) if lines else empty
    )


def render_bullets(lines: Iterable[object], *, empty: str = "None.") -> str:
    return "\n".join(f"- {escape_markdown(line)}" for line in lines) or empty


def join_sections(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def render_report(title: str, tables: Iterable[ReportTable]) -> str:
    return join_sections(f"# {escape_markdown(title)}") + render_sections(tables)


def render_sections(tables: Iterable[ReportTable]) -> str:
    """Render `tables` for appending to a report's title or to its earlier sections."""
    parts = []
    for table in tables:
        body = render_table(table.headings, table.rows, empty="" if table.note else "None.")
        if not table.headings:
            body = render_bullets(line for (line,) in table.rows)
        parts += [f"## {escape_markdown(table.title)}", escape_markdown(table.note), body]
    return f"\n{join_sections(*parts)}" if parts else ""
