"""Template filters that format times, numbers, links and Markdown."""

import re
import time
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from markupsafe import Markup

from burnwarden.domain.hostlists import format_hostlist
from burnwarden.domain.scorecard.metrics import format_change, format_value
from burnwarden.domain.units import HOUR, MINUTE, format_duration, format_timestamp, to_datetime
from burnwarden.workflows.queries.triage import list_shared_approvals, list_wait_reasons

_HTTP_URL = re.compile(r"https?://[^\s/]", re.IGNORECASE)


def get_safe_url(url: str | None) -> str:
    """Return `url` if it is an HTTP(S) URL, and else "". Alerts and runbooks can contain any scheme."""
    return url if url and _HTTP_URL.match(url) else ""


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(get_safe_url(url)) or url.startswith("mailto:")


_MARKDOWN = _Markdown("commonmark", {"html": False}).enable("table").disable("image")


@lru_cache(maxsize=256)
def render_markdown(text: str) -> Markup:
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # column alignment, which the Content Security Policy would block
        if token.type == "table_open":  # a wide table scrolls, so the keyboard must reach it
            token.attrs["tabindex"] = 0
        if token.type in ("heading_open", "heading_close"):  # below the page's own headings
            token.tag = f"h{min(max(int(token.tag[1]) + 1, 3), 6)}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def to_sentence(text: str) -> str:
    """Capitalize a message, which is written in lower case to follow a colon."""
    first_word = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first_word.isalpha() and first_word.islower() else text


def render_code_spans(text: str) -> Markup:
    """Escape `text`, and render its `backticked` parts as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        parts = [text]
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def _to_seconds(moment: datetime | float) -> float:
    return moment.timestamp() if isinstance(moment, datetime) else moment


def _render_time(moment: float, text: str) -> Markup:
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        to_datetime(moment).isoformat(timespec="seconds"), format_timestamp(moment), text
    )


def format_elapsed(seconds: float) -> str:
    if 0 < seconds < 10:
        return f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{seconds:.1f}s"
    return format_duration(max(seconds, 0))


def render_relative_time(moment: datetime | float) -> Markup:
    age_seconds = time.time() - _to_seconds(moment)
    magnitude = abs(age_seconds)
    text = format_duration(magnitude // MINUTE * MINUTE if MINUTE <= magnitude < HOUR else magnitude)
    return _render_time(_to_seconds(moment), f"{text} ago" if age_seconds >= 0 else f"in {text}")


def render_clock_time(moment: datetime | float) -> Markup:
    """Render a time in UTC, with its date unless that is today."""
    then, today = to_datetime(_to_seconds(moment)), to_datetime(time.time()).date()
    day = "" if then.date() == today else f"{then:%b} {then.day} "
    return _render_time(_to_seconds(moment), f"{day}{then:%H:%M:%S}")


def format_percent(fraction: float | None) -> str:
    """Format a fraction as a percentage. A value below 1 is never rounded up to 100%."""
    if fraction is None:
        return "no data"
    return f"{min(round(fraction * 100), 99 if fraction < 1 else 100):,}%".replace("-", "\N{MINUS SIGN}")


def format_svg_width(part: float | None, whole: float = 1) -> str:
    """Format a width for an SVG attribute, since the Content Security Policy blocks inline styles."""
    return f"{min(max((part or 0) / whole, 0), 1) if whole else 0:.2%}"


def quote_path_segment(name: str) -> str:
    return quote(name, safe="")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


FILTERS: dict[str, Callable[..., Any]] = {
    "safe_url": get_safe_url,
    "markdown": render_markdown,
    "sentence": to_sentence,
    "code_spans": render_code_spans,
    "duration": format_elapsed,
    "relative_time": render_relative_time,
    "clock_time": render_clock_time,
    "percent": format_percent,
    "svg_width": format_svg_width,
    "count_of": format_count,
    "metric_value": format_value,
    "change": format_change,
    "number": lambda value: f"{value:,.0f}",
    "segment": quote_path_segment,
    "shared_approvals": list_shared_approvals,
    "wait_reasons": list_wait_reasons,
    "hostlist": format_hostlist,
}
