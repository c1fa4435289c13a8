"""Truncates a notification to a size limit. Truncation precedes escaping, so no escape is split."""

from collections.abc import Callable
from urllib.parse import quote

from msgspec.structs import replace

from burnwarden.domain.notifications.model import Notification, Section


def count_utf16_units(text: str) -> int:
    """Return the length of `text` as Jira and Slack count it."""
    return len(text.encode("utf-16-le")) // 2


def remove_unprintable(text: str) -> str:
    """Replace control characters, lone surrogates and bidirectional marks with spaces."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character == "\n" else " "
        for character in text.replace("\r\n", "\n")
    )


def truncate_text(text: str, limit: int) -> str:
    text = remove_unprintable(text[: limit + 1])
    if count_utf16_units(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def to_single_line(text: str, limit: int) -> str:
    return truncate_text(" ".join(remove_unprintable(text[: 2 * limit]).split()), limit)


def sanitize_url(url: str) -> str:
    """Return `url` with markup characters percent-encoded, or "" unless it is a short HTTP(S) URL."""
    if not url.lower().startswith(("http://", "https://")):
        return ""
    quoted = quote(remove_unprintable(url).strip(), safe="%/:?#=&@+,;$")
    return quoted if len(quoted) <= 1000 else ""


def format_title(notification: Notification, limit: int) -> str:
    prefixes = ["[DRILL]"] if notification.drill and "[drill]" not in notification.title.lower() else []
    if notification.cluster:
        prefixes.append(f"[{to_single_line(notification.cluster, 40)}]")
    return to_single_line(
        " ".join(
            [*prefixes, to_single_line(notification.title, limit) or f"Incident {notification.incident}"]
        ),
        limit,
    )


def render_within_limit[T](
    notification: Notification, render: Callable[[Notification], T], fits: Callable[[T], bool]
) -> T:
    """Return the largest rendering that `fits`. All parts shrink in proportion, and links are kept."""
    scale = 1.0
    while not fits(rendered := render(_truncate_notification(notification, scale))) and scale > 0:
        scale = scale * 0.7 if scale > 0.001 else 0
    return rendered


def _truncate_notification(notification: Notification, scale: float) -> Notification:
    max_length = 100 + int(2000 * scale)
    max_lines = int(1000 * scale)
    return replace(
        notification,
        title=to_single_line(notification.title, 1024),
        source=to_single_line(notification.source, 255),
        cluster=to_single_line(notification.cluster, 255),
        note=truncate_text(notification.note, 100 + int(20_000 * scale)).strip(),
        facts=[
            (to_single_line(name, 100), to_single_line(value, max_length))
            for name, value in notification.facts[: min(max_lines, 50)]
        ],
        sections=[
            _truncate_section(section, max_lines, max_length)
            for section in notification.sections[: min(max_lines, 20)]
            if section.lines
        ],
        runbook=_truncate_runbook(notification.runbook, int(40_000 * scale)),
        runbook_url=sanitize_url(notification.runbook_url),
        link=sanitize_url(notification.link),
    )


def _truncate_section(section: Section, max_lines: int, max_length: int) -> Section:
    lines = [to_single_line(text, max_length) for text in section.lines[:max_lines]]
    if omitted_count := len(section.lines) - len(lines):
        lines.append(f"… and {omitted_count} more")
    return Section(to_single_line(section.heading, 100), lines)


def _truncate_runbook(text: str, limit: int) -> str:
    # Tabs are Markdown's indentation.
    truncated = remove_unprintable(text[: limit + 1].expandtabs(4)).strip()
    # Truncate at a line end, because a partial command is dangerous.
    return (
        truncated
        if len(text) <= limit
        else truncated.rpartition("\n")[0] + "\n\n… (cut short; see the incident)"
    )
