"""Lays out a notification as headings, paragraphs, list items and code, independently of any markup."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct
from msgspec.structs import replace

from burnwarden.connectors.destinations.truncation import remove_unprintable, sanitize_url
from burnwarden.domain.notifications.model import Notification

DRILL = "This is a drill. Nothing is broken, and nobody needs to act."

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
# A truncated URL does not match, because it would link to a different address.
_BARE_URL = re.compile(r"(\bhttps?://[\w%/:?#=&@+,;$.~-]*[\w/=])(?![\w%/:?#=&@+,;$.~-]*…)", re.ASCII)


class Span(Struct, frozen=True):
    text: str  # plain, on one line unless it is a block of code
    style: Literal["", "bold", "code"] = ""
    href: str = ""  # already passed through `sanitize_url`


class Block(Struct, frozen=True):
    kind: Literal["heading", "paragraph", "item", "code"]
    spans: tuple[Span, ...]
    depth: int = 0  # of a heading or a list item, from 0
    number: int | None = None  # of an item in a numbered list


def build_full_blocks(notification: Notification) -> list[Block]:
    """Lay out the first message: the summary, the facts, the sections and the runbook."""
    facts = [
        _build_block("item", Span(name, "bold"), *_build_text_spans(f": {value}"))
        for name, value in notification.facts
    ]
    runbook = (
        [_build_block("heading", Span("Runbook")), *_parse_runbook(notification.runbook)]
        if notification.runbook
        else []
    )
    return [
        block
        for block in (
            *_build_summary_blocks(notification),
            *facts,
            *_build_section_blocks(notification),
            *runbook,
        )
        if block.spans
    ]


def build_update_blocks(notification: Notification) -> list[Block]:
    """Lay out a follow-up message, which omits the facts and the runbook."""
    return [
        block
        for block in (*_build_summary_blocks(notification), *_build_section_blocks(notification))
        if block.spans
    ]


def _build_summary_blocks(notification: Notification) -> Iterator[Block]:
    if notification.drill:
        yield _build_block("paragraph", Span(DRILL, "bold"))
    for text in notification.note.splitlines():
        yield _build_block("paragraph", *_build_text_spans(text.strip()))
    links = [Span(f"Incident {notification.incident} in Burnwarden", href=notification.link)]
    if notification.runbook_url:
        links += [Span(" · "), Span("Runbook", href=notification.runbook_url)]
    yield _build_block("paragraph", *links)


def _build_section_blocks(notification: Notification) -> Iterator[Block]:
    for section in notification.sections:
        yield _build_block("heading", Span(section.heading))
        yield from (_build_block("item", *_build_text_spans(text)) for text in section.lines)


def _build_block(kind: Literal["heading", "paragraph", "item", "code"], *spans: Span) -> Block:
    return Block(kind, tuple(span for span in spans if span.text))


def _build_text_spans(text: str) -> list[Span]:
    """Convert untrusted `text`. A URL in it becomes a link whose text is the URL itself."""
    pieces = enumerate(_BARE_URL.split(text))
    return [Span(piece, href=sanitize_url(piece) if index % 2 else "") for index, piece in pieces]


@lru_cache(64)
def _parse_runbook(markdown: str) -> tuple[Block, ...]:
    return tuple(_convert_blocks(SyntaxTreeNode(_MARKDOWN.parse(markdown)), 0))


def _convert_blocks(parent: SyntaxTreeNode, depth: int) -> Iterator[Block]:
    for node in parent.children:
        match node.type:
            case "heading":
                yield replace(_build_block("heading", *_convert_spans(node)), depth=1)
            case "paragraph":
                yield _build_block("paragraph", *_convert_spans(node))
            case "fence" | "code_block":
                yield _build_block("code", Span(node.content.strip("\n")))
            case "bullet_list" | "ordered_list":
                yield from _convert_list(node, depth)
            case "table":
                yield from _convert_table(node)
            case _:
                yield from _convert_blocks(node, depth)


def _convert_list(items: SyntaxTreeNode, depth: int) -> Iterator[Block]:
    for number, item in enumerate(items.children, int(items.attrs.get("start", 1))):
        for index, block in enumerate(_convert_blocks(item, depth + 1)):
            if index == 0 and block.kind == "paragraph":
                yield Block("item", block.spans, depth, number if items.type == "ordered_list" else None)
            else:
                yield block


def _convert_table(table: SyntaxTreeNode) -> Iterator[Block]:
    """Convert `table` to a list, because some destinations have no tables and phones cannot show them."""
    header_cells, *rows = [row.children for part in table.children for row in part.children]
    for row in rows:
        spans: list[Span] = []
        for name, cell in zip(header_cells, row, strict=False):
            label = "".join(span.text for span in _convert_spans(name))
            spans += [
                Span("; " if spans else ""),
                Span(label, "bold"),
                Span(label and ": "),
                *_convert_spans(cell),
            ]
        yield _build_block("item", *spans)


def _convert_spans(parent: SyntaxTreeNode, inherited: Span | None = None) -> Iterator[Span]:
    inherited = inherited or Span("")
    for node in parent.children:
        match node.type:
            case "text":
                yield replace(inherited, text=remove_unprintable(node.content).replace("\n", " "))
            case "softbreak" | "hardbreak":
                yield Span(" ")
            case "code_inline":
                yield replace(inherited, text=node.content, style="code")
            case "strong" | "em":
                yield from _convert_spans(node, replace(inherited, style="bold"))
            case "link" | "image":
                url = node.attrs.get("href") or node.attrs.get("src", "")
                yield from _convert_spans(node, replace(inherited, href=sanitize_url(str(url))))
            case _:
                yield from _convert_spans(node, inherited)
