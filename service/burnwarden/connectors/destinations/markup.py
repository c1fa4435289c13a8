"""Renders blocks in each destination's markup, escaped so that any text is displayed literally."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from burnwarden.connectors.destinations.layout import Block, Span

Json = dict[str, Any]

# No escape stops GitHub from interpreting @names, #numbers or :emoji:, but it ignores them in code spans.
_GITHUB_WORD = re.compile(r"([\w./@#:+-]+)", re.ASCII)
_GITHUB_ACTIVE = re.compile(r"@\w|#\d|\bgh-\d|:(?!\d\d:)[\w+-]+:", re.IGNORECASE)
_MARKDOWN_SPECIAL = re.compile(r"[\\*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])")
# A list marker or a rule. `+3%` and `1.5 h` are neither, and stay unescaped.
_BLOCK_MARKER = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+](?:\s|$)|[-=][-=\s]*$))")
_ANY_SPECIAL = re.compile(r"[\\*\[\]<>&|~$#_`@:]")

# A - or _ inside a word is not markup, and is common in names.
_WIKI_SPECIAL = re.compile(r"[{}\[\]|*^~+!#]|\?(?=\?)|(?<![A-Za-z0-9])[-_]|[-_](?![A-Za-z0-9])")
# A backslash cannot escape these: another backslash, entities, and emoticons such as (x) and :D.
_WIKI_ENTITY = re.compile(r"\\|&(?=#?\w+;)|\((?=(?:[ynix/!+?*-]|on|off|flag)\))|[:;](?=-?[()PpD])")


def render_markdown(blocks: Iterable[Block]) -> str:
    """Render GitHub Flavored Markdown."""
    return _join_blocks(blocks, _render_markdown_block)


def _join_blocks(blocks: Iterable[Block], render_block: Callable[[Block], str]) -> str:
    parts, previous_kind = [], ""
    for block in blocks:
        parts += ["\n" if block.kind == previous_kind == "item" else "\n\n", render_block(block)]
        previous_kind = block.kind
    return "".join(parts[1:])


def _render_markdown_block(block: Block) -> str:
    if block.kind == "code":
        fence = _build_code_fence(block.spans[0].text, 3)
        return f"{fence}\n{block.spans[0].text}\n{fence}"
    text = "".join(map(_render_markdown_span, block.spans)).lstrip()
    text = _BLOCK_MARKER.sub(r"\1\\", text)
    if block.kind == "heading":
        return f"{'#' * (3 + block.depth)} {text}"
    if block.kind == "item":
        return f"{'    ' * block.depth}{'-' if block.number is None else f'{block.number}.'} {text}"
    return text


def _render_markdown_span(span: Span) -> str:
    if span.href == span.text:
        return f"<{span.href}>"
    if span.style == "code":
        fence = _build_code_fence(span.text, 1)
        text = f"{fence} {span.text} {fence}" if "`" in span.text else f"`{span.text}`"
    else:
        text = _escape_markdown(span.text)
        text = _wrap_text(text, "**") if span.style == "bold" else text
    return f"[{text}]({span.href})" if span.href else text


def _escape_markdown(text: str) -> str:
    if not _ANY_SPECIAL.search(text) and "gh-" not in text.lower():
        return text  # the common case; the patterns below would take seconds on a large export
    return "".join(
        f"`{piece}`"
        if index % 2 and _GITHUB_ACTIVE.search(piece)
        else _MARKDOWN_SPECIAL.sub(r"\\\g<0>", piece).replace("`", "&#96;")
        for index, piece in enumerate(_GITHUB_WORD.split(text))
    )


def _build_code_fence(code: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", code))])


def _wrap_text(text: str, delimiter: str) -> str:
    """Enclose `text` in `delimiter`. Surrounding spaces stay outside, as every markup requires."""
    stripped = text.strip()
    return text.replace(stripped, f"{delimiter}{stripped}{delimiter}", 1) if stripped else text


def render_rich_text(blocks: Iterable[Block]) -> list[Json]:
    """Render Slack rich text sections. Slack's mrkdwn cannot escape `*`, `_` or a backtick."""
    sections: list[Json] = []
    for block in blocks:
        line = [_render_slack_span(span, bold=block.kind == "heading") for span in block.spans]
        if block.kind == "item":
            bullet = "•" if block.number is None else f"{block.number}."
            line.insert(0, {"type": "text", "text": f"{'    ' * block.depth}{bullet} "})
        kind = "rich_text_preformatted" if block.kind == "code" else "rich_text_section"
        if sections and kind == sections[-1]["type"] == "rich_text_section":
            separator = "\n\n" if block.kind == "heading" else "\n"
            sections[-1]["elements"] += [{"type": "text", "text": separator}, *line]
        else:
            sections.append({"type": kind, "elements": line})
    return sections


def _render_slack_span(span: Span, *, bold: bool) -> Json:
    element: Json = {"type": "link", "url": span.href} if span.href else {"type": "text"}
    style = span.style or ("bold" if bold else "")
    return element | {"text": span.text} | ({"style": {style: True}} if style else {})


def render_wiki(blocks: Iterable[Block]) -> str:
    """Render Jira Data Center's wiki markup."""
    return _join_blocks(blocks, _render_wiki_block)


def _render_wiki_block(block: Block) -> str:
    if block.kind == "code":
        code = re.sub(r"\{(?=noformat)", "{ ", block.spans[0].text, flags=re.IGNORECASE)
        return f"{{noformat}}\n{code}\n{{noformat}}"
    text = "".join(map(_render_wiki_span, block.spans)).lstrip()
    text = re.sub(r"^(h\d|bq)\.", r"\1&#46;", text, flags=re.IGNORECASE)
    if block.kind == "heading":
        return f"h{3 + block.depth}. {text}"
    if block.kind == "item":
        # Jira would number from 1 again after each block of code.
        return f"{'*' * (1 + block.depth)} {'' if block.number is None else f'{block.number}. '}{text}"
    return text


def _render_wiki_span(span: Span) -> str:
    if span.href == span.text:
        return f"[{span.href}]"
    text = re.sub(
        f"({_WIKI_ENTITY.pattern})|{_WIKI_SPECIAL.pattern}",
        lambda special: f"&#{ord(special[0])};" if special[1] else f"\\{special[0]}",
        span.text,
    )
    if span.href:
        return f"[{text}|{span.href}]"
    return f"{{{{{text.strip()}}}}}" if span.style == "code" else _wrap_text(text, "*" if span.style else "")


def render_adf(blocks: Iterable[Block]) -> Json:
    """Render Jira Cloud's Atlassian Document Format, which never interprets text as markup."""
    content: list[Json] = []
    for block in blocks:
        text = [_render_adf_span(span) for span in block.spans]
        if block.kind == "item":
            _ensure_adf_list(content, block).append(
                _build_adf_node("listItem", [_build_adf_node("paragraph", text)])
            )
        elif block.kind == "heading":
            content.append(_build_adf_node("heading", text) | {"attrs": {"level": 3 + block.depth}})
        else:
            content.append(_build_adf_node("codeBlock" if block.kind == "code" else "paragraph", text))
    return _build_adf_node("doc", content) | {"version": 1}


def _ensure_adf_list(siblings: list[Json], item: Block) -> list[Json]:
    """Return the items of the list that `item` continues, creating the list if necessary."""
    for _ in range(item.depth):
        if siblings and siblings[-1]["type"].endswith("List"):
            siblings = siblings[-1]["content"][-1]["content"]
    kind = "bulletList" if item.number is None else "orderedList"
    if not siblings or siblings[-1]["type"] != kind:
        siblings.append(
            _build_adf_node(kind, []) | ({} if item.number is None else {"attrs": {"order": item.number}})
        )
    items: list[Json] = siblings[-1]["content"]
    return items


def _render_adf_span(span: Span) -> Json:
    marks: list[Json] = [{"type": "strong" if span.style == "bold" else "code"}] if span.style else []
    if span.href:
        marks.append({"type": "link", "attrs": {"href": span.href}})
    return {"type": "text", "text": span.text} | ({"marks": marks} if marks else {})


def _build_adf_node(kind: str, content: list[Json]) -> Json:
    return {"type": kind, "content": content}
